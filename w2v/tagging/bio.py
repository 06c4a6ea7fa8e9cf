"""BIO tags, and the spans that they mark: B begins a span, I continues it and O is outside.

Other schemes are read too. They add E or L for a span's last token, and S or U for a single one.
The letter may also follow the label, as in PER_B, and `-` may stand for O. CoNLL-U keeps the tag
among other features, as in `SpaceAfter=No|name=B-PER`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from w2v.errors import W2VError

OUTSIDE = "O"
_BARE_TAG = r"[O-]|([BIESLUM])(?:[-_](\S.*?))?|([^\s=]+)[-_]([BIESLUM])"
_FEATURES = r"\w{1,40}=.{0,400}"
TAG = re.compile(
    rf"(?:(?:{_FEATURES}\|)?(?:name|ner?)=)?(?:{_BARE_TAG})(?:\|{_FEATURES})?",
    re.IGNORECASE | re.ASCII,
)
# The letters that leave a span open, and those that continue one. M is the I of BMES.
OPEN, CONTINUING = "BIM", "IMEL"


class Span(NamedTuple):
    start: int
    end: int  # the token after the last
    label: str  # empty in a tag set of plain B, I and O


class TaggedSentence(NamedTuple):
    tokens: Sequence[str]
    tags: Sequence[str]

    @property
    def spans(self) -> list[Span]:
        return find_spans(self.tags)


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str]:
    """A tag's letter and its label."""
    if not (parts := TAG.fullmatch(tag)):
        raise W2VError(f"{tag[:40]!r} is not a BIO, BIOES or BILOU tag, such as O or B-LABEL")
    return (parts[1] or parts[4] or OUTSIDE).upper(), parts[2] or parts[3] or ""


def join_tag(position: str, label: str) -> str:
    return f"{position}-{label}" if label else position


def list_tags(labels: Iterable[str]) -> list[str]:
    """O, then B and I of each label. A tag's id is its index in this list."""
    return [OUTSIDE, *(join_tag(position, label) for label in labels for position in "BI")]


@lru_cache(maxsize=1 << 16)
def _is_continuation(previous: str, tag: str) -> bool:
    """An I that continues nothing begins a span, so IOB1 and IOB2 read alike."""
    (previous_position, open_label), (position, label) = split_tag(previous), split_tag(tag)
    is_same_label = label.casefold() == open_label.casefold()
    return previous_position in OPEN and position in CONTINUING and is_same_label


def find_spans(tags: Sequence[str]) -> list[Span]:
    spans, start = [], 0
    continuations = map(_is_continuation, tags, [*tags[1:], OUTSIDE], strict=False)
    for end, is_continued in enumerate(continuations, 1):
        if not is_continued:
            position, label = split_tag(tags[start])
            if position != OUTSIDE:
                spans.append(Span(start, end, label))
            start = end
    return spans


def unify_labels(
    sentences: Iterable[TaggedSentence], known: Iterable[str] = ()
) -> list[TaggedSentence]:
    """Write every span in B and I. Labels that differ only in case get their first spelling."""
    spellings = {label.casefold(): label for label in known}

    @cache
    def normalize_tag(previous: str, tag: str) -> str:
        position, label = split_tag(tag)
        if position == OUTSIDE:
            return OUTSIDE
        label = spellings.setdefault(label.casefold(), label)
        return join_tag("I" if _is_continuation(previous, tag) else "B", label)

    unified = []
    for number, (tokens, tags) in enumerate(sentences, 1):
        if len(tokens) != len(tags):
            raise W2VError(f"sentence {number}: has {len(tokens)} tokens and {len(tags)} tags")
        bio_tags = list(map(normalize_tag, [OUTSIDE, *tags], tags, strict=False))
        unified.append(TaggedSentence(tokens, bio_tags))
    return unified


def collect_labels(sentences: Iterable[TaggedSentence]) -> list[str]:
    tags = {tag for sentence in sentences for tag in sentence.tags}
    return sorted({label for position, label in map(split_tag, tags) if position != OUTSIDE})
