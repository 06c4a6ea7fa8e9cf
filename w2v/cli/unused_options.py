"""Warns about the flags that were typed but have no effect in this run.

A rule's predicate takes `run`: the command's parameters, overridden by the resolved settings.
`run.explicit` holds the parameters that the user typed.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import click
from click.core import ParameterSource

from w2v.cli.streams import find_semeval_files
from w2v.runtime.log import get_logger
lazy from w2v.vectors.formats.writing import VectorOutput

log = get_logger(__name__)


# The flags (separated by spaces, or after "all but" those that still have an effect), the end of
# the sentence "-flag has no effect ...", and the predicate.
type Rule = tuple[str, str, Callable[[Any], object]]


def _has_no_network(run: Any) -> bool:
    """With -discount 0 a network's method reads as an n-gram model's does, so either counts."""
    marker = "less the prior" if run.discount else "language model"
    return not any(marker in method for method in run.methods)


def _get_output_format(run: Any) -> str | None:
    return run.output and VectorOutput(run.output, run.binary, run.header, run.precision).format


def _create_normalize_rule(origin: str) -> Rule:
    reason = f"since {origin} comes from normalised text"
    # `-normalize 1` accepts the rules of a file that has either.
    return (
        "-normalize",
        reason,
        lambda run: run.normalize and run.explicit["normalize"] not in ("full", run.normalize),
    )


CHECKPOINT: Rule = ("-checkpoint-interval", "without -checkpoint", lambda run: not run.checkpoint)
VECTOR_OUTPUT: list[Rule] = [
    ("-binary", "on a .npy file", lambda run: run.binary and _get_output_format(run) == "npy"),
    ("-header", "on a .npy or .w2v file", lambda run: _get_output_format(run) in ("npy", "model")),
]
ONE_MODEL = "with only one model"

RULES = frozendict[str, list[Rule]](
    {
        "train": [
            (
                "all but -train -save-vocab -read-vocab -min-count -max-vocab -init -encoding"
                " -field -normalize -temp-dir -threads -distributed -phrases -read-phrases"
                " -holdout -group-by -order-by",
                "when only the vocabulary is written",
                lambda run: not (run.output or run.save_context or run.save_model),
            ),
            CHECKPOINT,
            ("-eval-kind", "without -eval", lambda run: not run.questions),
            ("-minn", "with -maxn 0", lambda run: run.minn and not run.maxn),
            ("-bucket", "without subwords, which -maxn turns on", lambda run: not run.maxn),
            ("-negative", "with -softmax 1", lambda run: run.softmax and run.negative > 0),
            (
                "-ns-exponent",
                "without negative sampling",
                lambda run: run.softmax or run.negative <= 0,
            ),
            ("-fixed-window", "with -window 1", lambda run: run.window == 1),
            ("-whiten", "with -freeze 1", lambda run: run.freeze),
            (
                "-add-context -whiten -smooth",
                "on the context vectors",
                lambda run: not (run.output or run.save_model or run.questions),
            ),
            (
                "-binary",
                "when no vector file is written",
                lambda run: (run.classes or not run.output) and not run.save_context,
            ),
            _create_normalize_rule("-init"),
        ],
        "train-sentences": [
            CHECKPOINT,
            _create_normalize_rule("-init"),
            (
                "-batch -scale -adagrad -near-negatives",
                "with -model fastsent",
                lambda run: run.model == "fastsent",
            ),
        ],
        "train-lm": [
            CHECKPOINT,
            (
                "-classes",
                "since -shortlist holds all the words",
                lambda run: run.classes == 0 and run.explicit.get("classes"),
            ),
            (
                "-shortlist",
                "with the full softmax",
                lambda run: run.classes == 0 and not run.explicit.get("classes"),
            ),
        ],
        "train-tagger": [
            ("-valid-share", "with -valid", lambda run: run.valid and run.valid_share),
            (
                "-patience",
                "with nothing to validate on",
                lambda run: run.patience and not (run.valid or run.valid_share),
            ),
        ],
        "phrases": [
            (
                "-field -encoding -normalize -temp-dir -threads",
                "with -read-phrases and no -output",
                lambda run: run.read_phrases and not run.output,
            ),
            _create_normalize_rule("-read-phrases"),
        ],
        "convert": VECTOR_OUTPUT,
        "align": [
            *VECTOR_OUTPUT,
            ("-encoding", "without -dictionary", lambda run: not run.dictionary),
        ],
        "plot": [("-top", "when words are given", lambda run: run.words)],
        "eval-questions": [
            ("-limit", "above THRESHOLD", lambda run: 0 < run.threshold < (run.limit or 0)),
            ("THRESHOLD", "above -limit", lambda run: 0 < (run.limit or 0) < run.threshold),
        ],
        "eval-sts": [
            ("-fit", "with -fit-each 1", lambda run: run.fit_each),
            (
                "-columns",
                "on SemEval's directories",
                lambda run: all(map(find_semeval_files, run.locations)),
            ),
        ],
        "eval-completion": [
            ("-weights -folds", ONE_MODEL, lambda run: len(run.models) == 1),
            ("-discount", "without a neural language model", _has_no_network),
        ],
        "perplexity": [
            ("-weights", ONE_MODEL, lambda run: len(run.files) == 2),
            ("-carry", "on a model that sees each line alone", lambda run: not run.carries),
            _create_normalize_rule("the model"),
        ],
    }
)


def warn_unused_options(**resolved_settings: Any) -> None:
    """Log each unused flag once. `resolved_settings` are those that a preset or model may change.

    It runs after every command. A slow command also calls it as soon as the settings are known.
    """
    ctx = click.get_current_context()
    settings = ctx.meta.setdefault("resolved settings", {})
    settings |= resolved_settings
    reported = ctx.meta.setdefault("unused flags", set())
    explicit = {
        name: value
        for name, value in ctx.params.items()
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }
    run = SimpleNamespace(ctx.params | settings, explicit=explicit)
    # Scripts often spell out `-hs 0` or `-binary 0`. Turning off what is off needs no warning.
    active_flags = [
        param.opts[0] if isinstance(param, click.Option) else param.human_readable_name
        for param in ctx.command.params
        if param.name in explicit
        and (explicit[param.name] or getattr(run, param.name) or _is_on_by_default(param))
    ]
    for flags, reason, predicate in RULES.get(ctx.command.name or "", []):
        is_inverted = flags.startswith("all but")
        covered = [flag for flag in active_flags if (flag in flags.split()) != is_inverted]
        if (unused := [flag for flag in covered if flag not in reported]) and predicate(run):
            verb = "has" if len(unused) == 1 else "have"
            log.warning("%s %s no effect %s", ", ".join(unused), verb, reason)
            reported.update(unused)


def _is_on_by_default(param: click.Parameter) -> bool:
    return isinstance(param.default, int | float) and param.default != 0
