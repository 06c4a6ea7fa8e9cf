"""Suggests our flag or command for one that is mistyped, or that belongs to gensim or fastText."""

import difflib
import re
from collections.abc import Collection

# Maps the names of gensim's and fastText's parameters, in lower case and without separators, to
# our equivalent flags. Names that differ from ours only in case or separators need no entry.
EQUIVALENT_FLAGS = frozendict(
    {
        "input sentences corpusfile corpusiterable": "-train",
        "dim vectorsize": "-size",
        "epoch epochs": "-iter",
        "thread workers": "-threads",
        "lr startalpha learningrate": "-alpha",
        "ws windowsize": "-window",
        "neg": "-negative",
        "t": "-sample",
        "maxfinalvocab maxvocabsize": "-max-vocab",
        "pretrainedvectors update": "-init -vectors",
        "fvocab": "-read-vocab",
        "topn k": "-top",
        "negative": "-minus",
        "restrictvocab cutoff": "-limit",
        "verbose": "-debug",
        "sg model": "-cbow",
        "loss": "-hs",
        "shrinkwindows": "-fixed-window",
        "saveoutput": "-save-context",
        "lockf": "-freeze",
        "caseinsensitive": "-case-sensitive",
        "noheader writeheader": "-header",
    }
)
# How a value maps, where it differs. `{}` is the flag as it was typed.
VALUE_MAPPINGS = frozendict(
    sg="`{} 1` is `-cbow 0`",
    model="`{} skipgram` is `-cbow 0`",
    loss="`{0} hs` is `-hs 1 -negative 0`, `{0} softmax` is `-softmax 1`, and ns is the default",
    shrinkwindows="`{} 0` is `-fixed-window 1`",
    saveoutput="It takes the name of a file",
    update="It takes the name of the model to continue from",
    maxvocabsize="It limits the final vocabulary, and counting is always exact",
    lockf="`{} 0` is `-freeze 1`",
    caseinsensitive="`{} 0` is `-case-sensitive 1`",
    noheader="`{} 1` is `-header 0`",
)
# fastText's commands.
EQUIVALENT_COMMANDS = frozendict(skipgram="train -cbow 0", cbow="train", nn="distance")
MIN_FUZZY_LENGTH = 4  # shorter names are one edit from too many others


def suggest_flag(typed: str, flags: Collection[str]) -> str:
    """A "did you mean" clause that names some of `flags`, or "" if none is related to `typed`."""
    key = _normalize_name(typed)
    equivalents = [ours for names, ours in EQUIVALENT_FLAGS.items() if key in names.split()]
    if matches := [flag for flag in flags if _normalize_name(flag) == key]:
        mapping = ""
    elif equivalents:
        matches = [flag for flag in equivalents[0].split() if flag in flags]
        mapping = VALUE_MAPPINGS.get(key, "").format(typed)
    else:
        matches, mapping = [flag for flag in flags if _is_typo(key, _normalize_name(flag))], ""
    return f"did you mean {' or '.join(matches)}? {mapping}".rstrip() if matches else ""


def suggest_command(typed: str, commands: Collection[str]) -> str:
    """A "did you mean" clause, or "" if none of `commands` is close to `typed`."""
    matches = difflib.get_close_matches(typed.lower(), commands, n=1)
    match = EQUIVALENT_COMMANDS.get(typed, matches[0] if matches else "")
    return match and f"did you mean {match}?"


def _normalize_name(flag: str) -> str:
    return re.sub("[-_]", "", flag).lower()


def _is_typo(typed: str, name: str) -> bool:
    """Whether `typed` is a prefix of `name`, or has one letter added, missing, wrong or moved."""
    if len(typed) < MIN_FUZZY_LENGTH or typed[0] != name[0]:
        return False
    return name.startswith(typed) or bool(_list_deletions(typed) & _list_deletions(name))


def _list_deletions(name: str) -> set[str]:
    """`name`, and `name` without each of its letters."""
    return {name[:index] + name[index + 1 :] for index in range(len(name) + 1)}
