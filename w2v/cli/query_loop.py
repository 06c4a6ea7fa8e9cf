"""Reads queries from the arguments, a prompt or a pipe, and prints their answers."""

import codecs
import io
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from w2v.cli.words import (
    Fields,
    Words,
    decode_fields,
    describe_unknown,
    find_unknown_words,
    generate_tokenizations,
    print_warning,
    report_composed_words,
    split_arguments,
    strip_fields,
)
from w2v.corpus.tokens import to_bytes
from w2v.errors import SettingError, W2VError, require, truncate_text
from w2v.io import open_output
from w2v.io.locations import STANDARD_STREAM
from w2v.io.table_output import format_json_line, print_text
from w2v.vectors import WordVectors

EXIT_QUERY = ["EXIT"]
READ_BYTES = 1 << 16
MAX_LINE_LENGTH = 1 << 22


class QueryLoop[Answer](ABC):
    """Answers a command's queries. A query that fails is reported, and the rest continue."""

    vectors: WordVectors
    prompt = ""
    extra_words: Sequence[str] = ()  # that flags add to every query

    def __init__(self, output_format: str) -> None:
        self.output_format = output_format

    @abstractmethod
    def check_word_count(self, words: Words) -> None:
        """Raise `SettingError` for the wrong number of words."""

    @abstractmethod
    def answer_queries(self, queries: list[Words]) -> Iterable[Answer]: ...

    @abstractmethod
    def format_answer(self, words: Words, answer: Answer | None) -> str:
        """The text for standard output. `answer` is None if the query failed."""

    def resolve_flags(self) -> None:  # noqa: B027
        """Look up the words that flags name, once the vectors are loaded."""

    def run(self, location: str, limit: int | None, arguments: Sequence[str]) -> None:
        if fields := decode_fields(arguments):
            # Too many words may turn out to be phrases, but too few are refused before loading.
            words = split_arguments(arguments)
            if all(self._describe_word_count(words[:count]) for count in range(len(words), 0, -1)):
                self.check_word_count(words)
        else:
            require(not arguments, "the query is empty")
            require(location != "-", "standard input holds the vectors; give words as arguments")
        is_interactive = not fields and sys.stdin.isatty()
        # At a prompt, many single queries follow, and they run faster in memory than mapped.
        self.vectors = WordVectors.load(location, limit, mapped=not is_interactive)
        self.vectors.use_spellings()
        if fields:
            self.check_word_count(self._tokenize(fields))
        self.resolve_flags()
        if is_interactive:
            for query in _read_typed_queries(self.prompt):
                self._print_answers([query])
            return
        prompt = "" if fields else self.prompt
        print_text(prompt)
        batches = [[fields]] if fields else _read_piped_queries()
        successes = [self._print_answers(batch, prompt) for batch in batches]
        if not all(successes):
            click.get_current_context().exit(1)

    def format_json(self, words: Words, **fields: Any) -> str:
        unknown = find_unknown_words(self.vectors, words)
        composed = self.vectors.composed([*words, *self.extra_words])
        record = {"query": words, **fields, "unknown": unknown, "composed": composed}
        return format_json_line(record)

    def _tokenize(self, fields: Fields) -> Words:
        """The first tokenization with a valid number of words, or else the last."""
        for words in generate_tokenizations(self.vectors, fields):
            if not self._describe_word_count(words):
                break
        return words

    def _describe_word_count(self, words: Words) -> str:
        """The error message for the wrong number of words, or "" for a valid number."""
        try:
            self.check_word_count(words)
        except SettingError as error:
            return f"{truncate_text(' '.join(words), 80)}: {error}"
        return ""

    def _print_answers(self, batch: list[Fields], prompt: str = "") -> bool:
        """Return whether every query was answered."""
        queries = [(words, self._validate_query(words)) for words in map(self._tokenize, batch)]
        answers = iter(self.answer_queries([words for words, is_valid in queries if is_valid]))
        with open_output(STANDARD_STREAM) as output:
            for words, is_valid in queries:
                answer = next(answers) if is_valid else None
                output.write(to_bytes(self.format_answer(words, answer) + prompt))
        return all(is_valid for _, is_valid in queries)

    def _validate_query(self, words: Words) -> bool:
        if message := self._describe_word_count(words) or describe_unknown(self.vectors, words):
            print_warning(message)
        elif self.output_format != "json":
            report_composed_words(self.vectors, [*words, *self.extra_words])
        return not message


def _read_typed_queries(prompt: str) -> Iterator[Fields]:
    with suppress(ImportError):
        import_module("readline")  # gives `input` line editing and history
    sys.stdin.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    try:
        while (fields := strip_fields(input(prompt).split("\t"))) != EXIT_QUERY:
            if fields:
                yield fields
    except EOFError:
        print_text("\n" if prompt else "")


def _read_piped_queries() -> Iterator[list[Fields]]:
    """Batches of the lines that have arrived, so that a program that waits gets its answer."""
    for lines in read_available_lines():
        queries = [fields for line in lines if (fields := strip_fields(line.split("\t")))]
        if EXIT_QUERY in queries:
            yield queries[: queries.index(EXIT_QUERY)]
            return
        yield queries


def read_available_lines() -> Iterator[list[str]]:
    """The lines of standard input, in batches of those that have arrived."""
    utf8_decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
    decoder = io.IncrementalNewlineDecoder(utf8_decoder, translate=True)
    partial_line = ""
    while data := os.read(sys.stdin.fileno(), READ_BYTES):
        *lines, partial_line = (partial_line + decoder.decode(data)).split("\n")
        if b"\0" in data or len(partial_line) > MAX_LINE_LENGTH:
            raise W2VError(
                f"standard input: expected UTF-8 text in lines of up to {MAX_LINE_LENGTH:,} letters"
            )
        yield lines
    if last_line := partial_line + decoder.decode(b"", final=True):
        yield [last_line.removesuffix("\n")]
