"""gensim's tokenizers, text conversions and trim rules."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

lazy from smart_open import open as open

from w2v.gensim.corpora import RULE_DEFAULT as RULE_DEFAULT
from w2v.gensim.corpora import RULE_DISCARD as RULE_DISCARD
from w2v.gensim.corpora import RULE_KEEP as RULE_KEEP
from w2v.gensim.corpora import TrimRule, trim_tokens
from w2v.gensim.errors import reraise_os_errors
from w2v.gensim.missing import create_getattr
from w2v.io import Location, write_lines

type Text = str | bytes

ALPHABETIC_RUN = re.compile(r"[^\W\d]+")  # letters and underscores

__getattr__ = create_getattr(__name__)


@dataclass
class RepeatCorpus:
    """The first `reps` items of `corpus` repeated without end."""

    corpus: Iterable[Any]
    reps: int

    def __iter__(self) -> Iterator[Any]:
        return islice(cycle(self.corpus), self.reps)


def to_unicode(text: Text, encoding: str = "utf8", errors: str = "strict") -> str:
    return text if isinstance(text, str) else str(text, encoding, errors)


def to_utf8(text: Text, errors: str = "strict", encoding: str = "utf8") -> bytes:
    return to_unicode(text, encoding, errors).encode()


any2unicode, any2utf8 = to_unicode, to_utf8


def deaccent(text: Text) -> str:
    """Remove the nonspacing marks of each character's canonical decomposition."""
    if (text := to_unicode(text)).isascii():
        return text
    characters = unicodedata.normalize("NFD", text)
    bases = (character for character in characters if unicodedata.category(character) != "Mn")
    return unicodedata.normalize("NFC", "".join(bases))


def simple_tokenize(text: str) -> Iterator[str]:
    yield from ALPHABETIC_RUN.findall(text)


def tokenize(
    text: Text,
    lowercase: bool = False,
    deacc: bool = False,
    encoding: str = "utf8",
    errors: str = "strict",
    to_lower: bool = False,
    lower: bool = False,
) -> Iterator[str]:
    """The runs of letters and underscores. `to_lower` and `lower` are aliases of `lowercase`."""
    text = to_unicode(text, encoding, errors)
    text = text.lower() if lowercase or to_lower or lower else text
    return simple_tokenize(deaccent(text) if deacc else text)


def simple_preprocess(
    doc: Text, deacc: bool = False, min_len: int = 2, max_len: int = 15
) -> list[str]:
    """The lower-case tokens of `min_len` to `max_len` characters that do not start with `_`."""
    tokens = tokenize(doc, lowercase=True, deacc=deacc, errors="ignore")
    return [token for token in tokens if min_len <= len(token) <= max_len and token[0] != "_"]


def keep_vocab_item(
    word: Any, count: int, min_count: int, trim_rule: TrimRule | None = None
) -> bool:
    return bool(trim_tokens({word: count}, min_count, None, None, trim_rule)[0])


def prune_vocab(vocab: dict[Any, int], min_reduce: int, trim_rule: TrimRule | None = None) -> int:
    """Remove the entries with a count below `min_reduce`, and return the sum of their counts."""
    retained, _ = trim_tokens(vocab, min_reduce, None, None, trim_rule)
    removed_count = sum(vocab.values()) - sum(retained.values())
    vocab.clear()
    vocab.update(retained)
    return removed_count


@reraise_os_errors()
def save_as_line_sentence(corpus: Iterable[Iterable[str]], filename: Location) -> None:
    """Write each sentence as a line, for `corpus_file` and `LineSentence`."""
    write_lines(filename, map(" ".join, corpus))
