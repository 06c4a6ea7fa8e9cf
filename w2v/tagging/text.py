"""The tagger's text input and output: reading and tokenizing lines, and formatting the results."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from w2v.corpus import CorpusSettings, Source, read_blocks, resolve_sources, split_words
from w2v.corpus.text import BLOCK_BYTES, read_records
from w2v.corpus.tokens import to_text
from w2v.errors import escape_unprintable
from w2v.io.table_output import TEXT, format_rows
from w2v.runtime.resources import require_memory
from w2v.tagging.bio import TaggedSentence
from w2v.tagging.offsets import TaggedText

ANSI_COLORS = (32, 36, 33, 35, 34, 31)
# The bytes that a line's tokens, logits and output take, per byte of the line.
MEMORY_PER_BYTE = 60

PUNCTUATION = """!"'(),.:;?[]{}«»“”‘’…¿¡"""
MARK = re.compile(r"\.+|.")
CLITIC = re.compile(r"(?:n['’]t|['’](?:s|d|m|ll|re|ve))$", re.IGNORECASE)


def split_punctuation(line: str) -> list[str]:
    """Split off the punctuation around words, and English clitics as treebanks do: is n't."""
    tokens = []
    for word in split_words(line):
        if word.isalnum() or CLITIC.match(word):
            tokens.append(word)
            continue
        end = len(word.rstrip(PUNCTUATION))
        start = end - len(word[:end].lstrip(PUNCTUATION))
        core = split_words(CLITIC.sub(r" \g<0>", word[start:end]))
        tokens += [*MARK.findall(word[:start]), *core, *MARK.findall(word[end:])]
    return tokens


def read_sentences(
    source: Source, encoding: str | None = None, field: str | Sequence[str] | None = None
) -> Iterator[Sequence[str | Sequence[str]]]:
    """Batches of lines, or of records' texts or tokens, empty ones included, as they arrive."""
    settings = CorpusSettings(encoding, field=field)
    return _read_lines(source, settings) if field is None else _read_fields(source, settings)


def _read_fields(source: Source, settings: CorpusSettings) -> Iterator[list[str | Sequence[str]]]:
    for name, batches in read_records(resolve_sources(source), settings, eager=True):
        for values in filter(None, batches):
            max_length = max(len(value or "") for value in values)
            if max_length > BLOCK_BYTES:
                require_memory(max_length * MEMORY_PER_BYTE, f"{name}: a record", "split its text")
            yield [v if isinstance(v, str) else list(map(str, v or ())) for v in values]


def _read_lines(source: Source, settings: CorpusSettings) -> Iterator[list[str]]:
    pending, line_count = bytearray(), 0
    for block in read_blocks(source, settings, eager=True):
        end = 1 + max(block.text.rfind(b"\n"), block.text.rfind(b"\r"))
        if end:
            lines = (bytes(pending) + block.text[:end]).splitlines()
            yield list(map(to_text, lines))
            pending, line_count = bytearray(), line_count + len(lines)
        pending += block.text[end:]
        if not end:
            remedy = "put each sentence on its own line"
            require_memory(len(pending) * MEMORY_PER_BYTE, f"line {line_count + 1}", remedy)


def format_conll(sentences: Sequence[TaggedSentence]) -> str:
    """One row per token, and an empty line after each sentence."""
    rows = chain.from_iterable(zip(*sentence, strict=True) for sentence in sentences)
    lines = iter(format_rows([TEXT, TEXT], rows).split("\n"))
    return "".join(["\n".join([*islice(lines, len(tags)), ""]) + "\n" for _, tags in sentences])


def as_record(sentence: TaggedText) -> dict[str, Any]:
    spans = [span._asdict() | vars(span) for span in sentence.spans]
    return {**sentence._asdict(), "spans": spans}


def format_highlighted(sentence: TaggedSentence, labels: Sequence[str], color: bool) -> str:
    """One line for a terminal, with each span as [LABEL its words]."""
    words = list(map(escape_unprintable, sentence.tokens))
    for start, end, label in sentence.spans:
        on, off = f"\x1b[1;{ANSI_COLORS[labels.index(label) % len(ANSI_COLORS)]}m", "\x1b[0m"
        opening = f"[{escape_unprintable(label)} " if label else "["
        words[start] = on * color + opening + words[start]
        words[end - 1] += "]" + off * color
    return " ".join(words) + "\n"
