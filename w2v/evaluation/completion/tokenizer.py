"""Tokenizes a question to match a model's vocabulary, however its corpus was tokenized."""

import unicodedata
from collections.abc import Container
from functools import cache
from itertools import chain
from typing import NamedTuple

from w2v.corpus.normalize import JOINERS
from w2v.corpus.tokens import lower_case, normalize_text, split_words
from w2v.evaluation.completion.questions import Question
from w2v.settings import NormalizeOption
from w2v.vectors import WordVectors

KnownWords = Container[str] | WordVectors

PLAIN_JOINERS = str.maketrans(JOINERS)
MAX_SPLIT_WORD_LENGTH = 100


class Cloze(NamedTuple):
    """A question as words. A candidate may be several, or none."""

    before: list[str]
    after: list[str]
    candidates: list[list[str]]


class VocabularyTokenizer:
    """Takes each word as written, else in lower case, else split at its punctuation.

    Punctuation that the vocabulary lacks is dropped. Words that it lacks stay. `normalize` is
    how the model's text was normalised.
    """

    def __init__(self, vocabulary: KnownWords, normalize: NormalizeOption = False) -> None:
        self._vocabulary, self._normalize = vocabulary, normalize
        self._split_word = cache(self._split_word_uncached)

    def tokenize_question(self, question: Question) -> Cloze:
        before, after, *candidates = map(self.tokenize, [*question.sides, *question.candidates])
        return Cloze(before, after, candidates)

    def tokenize(self, text: str) -> list[str]:
        """The tokens of `text`, with the model's phrases joined."""
        words = split_words(normalize_text(text, self._normalize) if self._normalize else text)
        words = [*chain.from_iterable(map(self._split_word, words))]
        known = self._vocabulary
        return known.join_phrases(words) if isinstance(known, WordVectors) else words

    def _find_known_form(self, word: str) -> str | None:
        plain = word.translate(PLAIN_JOINERS)
        forms = word, plain, lower_case(word), lower_case(plain)
        return next((form for form in forms if form in self._vocabulary), None)

    def _split_word_uncached(self, word: str) -> list[str]:
        if form := self._find_known_form(word):
            return [form]
        if (parts := word.split()) != [word]:  # at no-break spaces and the like
            return [*chain.from_iterable(map(self._split_word, parts))]
        mark_indices = [
            i for i, letter in enumerate(word) if unicodedata.category(letter)[0] in "PS"
        ]
        if not mark_indices or len(word) > MAX_SPLIT_WORD_LENGTH:
            return [word]
        if len(word) == 1:
            return []
        # Split off outer marks first. An inner mark stays with the right part, as in `'s`.
        split_index = mark_indices[-1]
        if mark_indices[0] == 0:
            # A known word may start with its mark, as in `.net,`.
            starts = (i for i in reversed(mark_indices) if word[1:i] and word[i - 1].isalnum())
            split_index = next((i for i in starts if self._find_known_form(word[:i])), 1)
        return self._split_word(word[:split_index]) + self._split_word(word[split_index:])
