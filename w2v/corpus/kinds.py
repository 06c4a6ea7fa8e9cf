"""Tells natural language from sessions and walks, by the first lines of a corpus."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from w2v.io.tables import is_majority

type CorpusKind = Literal["text", "sessions", "walks"]

MIN_WALK_LENGTH = 10
# In any language frequent words are short, so the mean token is shorter than the mean word.
MAX_TEXT_LENGTH_RATIO = 0.92
MIN_TEXT_HAPAX_FRACTION = 0.3  # of the words, those that occur once
DIGIT = re.compile(r"\d")


def detect_corpus_kind(lines: Sequence[Sequence[str]]) -> CorpusKind | None:
    """None if the tokens are neither ids nor the words of a language, or are too few to tell."""
    if not (counts := Counter(token for line in lines for token in line)):
        return None
    lengths = list(map(len, counts))
    if 2 * sum(count for token, count in counts.items() if DIGIT.search(token)) > counts.total():
        walk_length = max(MIN_WALK_LENGTH, *map(len, lines))
        is_walks = len(lines) > 1 and is_majority(lambda line: len(line) == walk_length, lines)
        return "walks" if is_walks else "sessions"
    mean_token_length = np.average(lengths, weights=list(counts.values()))
    is_text = mean_token_length < MAX_TEXT_LENGTH_RATIO * np.mean(lengths)
    hapax_count = sum(count == 1 for count in counts.values())
    return "text" if is_text and hapax_count >= MIN_TEXT_HAPAX_FRACTION * len(counts) else None
