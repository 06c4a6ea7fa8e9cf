"""Splits a query into words, and reports the words that are outside the vocabulary."""

import os
from collections.abc import Iterable, Iterator, Sequence

import click

from w2v.corpus.tokens import SEPARATORS, split_words, to_text
from w2v.errors import W2VError, sanitize_message, truncate_text
from w2v.vectors import WordVectors

type Words = list[str]
type Fields = list[str]  # a query as it was typed: its arguments, or its tab-separated parts

MAX_LISTED_WORD_COUNT = 20


def split_arguments(arguments: Iterable[str]) -> Words:
    """Decode as UTF-8 whatever the locale, and split as a corpus is split."""
    return split_words(" ".join(decode_fields(arguments)))


def decode_fields(arguments: Iterable[str]) -> Fields:
    return strip_fields(to_text(os.fsencode(argument)) for argument in arguments)


def strip_fields(texts: Iterable[str]) -> Fields:
    return [field for text in texts if (field := text.strip(SEPARATORS))]


def split_fields(vectors: WordVectors, fields: Fields) -> Words:
    """A field is one key with spaces if `vectors` has it, else words with phrases joined."""
    words = []
    for field in fields:
        joined = vectors.join_phrases(split_words(field))
        words += [field] if len(joined) > 1 and field in vectors else joined
    return words


def generate_tokenizations(vectors: WordVectors, fields: Fields) -> Iterator[Words]:
    """The word lists that a query may mean, the likeliest first."""
    words = split_words(" ".join(fields))
    # Quotes and tabs group words. Without any, all adjacent words may form phrases.
    yield vectors.join_phrases(words) if words == fields else split_fields(vectors, fields)
    yield words


def find_unknown_words(vectors: WordVectors, words: Words) -> Words:
    unique_words = dict.fromkeys(words)
    return [word for word in unique_words if word not in vectors and vectors.get(word) is None]


def describe_unknown(vectors: WordVectors, words: Words) -> str:
    """A message with similar keys, or "" if every word is known."""
    descriptions = []
    for word in find_unknown_words(vectors, words):
        similar_keys = ", ".join(vectors.close_spellings(word))
        hint = similar_keys and f" (did you mean {similar_keys}?)"
        descriptions.append(truncate_text(word, 80) + hint)
    return f"unknown word: {'; '.join(descriptions)}" if descriptions else ""


def require_known_words(vectors: WordVectors, words: Words) -> None:
    if message := describe_unknown(vectors, words):
        raise W2VError(message)


def describe_composed(composed: Sequence[str]) -> str:
    listed = " ".join(truncate_text(word, 80) for word in composed[:MAX_LISTED_WORD_COUNT])
    omitted_count = len(composed) - MAX_LISTED_WORD_COUNT
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return f"composed from n-grams: {listed}{suffix}"


def report_composed_words(vectors: WordVectors, words: Iterable[str]) -> None:
    if composed := vectors.composed(words):
        print_warning(describe_composed(composed))


def print_warning(text: str) -> None:
    click.echo(f"w2v: {sanitize_message(text)}", err=True)
