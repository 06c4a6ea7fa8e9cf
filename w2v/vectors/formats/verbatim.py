"""Classic vector files by gensim's rules: only a space ends a word, and any value is allowed."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Any, BinaryIO, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from w2v.corpus.tokens import to_bytes, to_text
from w2v.errors import require
from w2v.io import Location, get_display_name, open_input, open_output
from w2v.io.compression import get_compressor
from w2v.io.locations import is_stream
from w2v.runtime.threads import parallel_map
from w2v.vectors._word_list import WordList
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.formats._records import format_rows
from w2v.vectors.formats.layout import MAX_ROW_BYTES, MAX_SIZE, NUMBER, Layout, detect_layout
from w2v.vectors.formats.opening import identify_vectors
from w2v.vectors.formats.reading import RowReader
from w2v.vectors.formats.writing import BLOCK_VALUE_COUNT, check_words, warn_about_spaces
from w2v.vectors.word_vectors import WordVectors

type File = Location | IO[Any]

HEADER = re.compile(r"\s*(\d{1,18})\s+(\d{1,18})\s*", re.ASCII)


def _resolve_file(file: File) -> tuple[str | None, str]:
    """The path or URL, which is None for an open file, and the name for messages."""
    if not isinstance(file, str | os.PathLike):
        return None, str(getattr(file, "name", type(file).__name__))
    path = os.path.expanduser(os.fspath(file).removeprefix("file://"))
    return path, get_display_name(path)


@contextmanager
def open_file(file: File, mode: str = "rb") -> Iterator[BinaryIO]:
    """Open a path or a URL in the mode rb, wb or ab. An open file is used, and left open."""
    path, _ = _resolve_file(file)
    with ExitStack() as stack:
        if path is None:
            if not hasattr(file, "read" if mode == "rb" else "write"):
                raise TypeError(f"expected a path, a URL or an open file, found {file!r}")
            stream = cast(BinaryIO, getattr(file, "buffer", file))
            if mode != "rb":
                stack.callback(stream.flush)
        elif mode == "ab":
            stream = stack.enter_context(open(path, "ab"))
            if compressor := get_compressor(path):
                stream = stack.enter_context(compressor(stream))
        else:
            stream = stack.enter_context((open_input if mode == "rb" else open_output)(path))
        yield stream


def read_verbatim(
    file: File, binary: bool, no_header: bool, limit: int | None, dtype: DTypeLike
) -> tuple[list[Any], NDArray[Any], NDArray[np.int64] | None]:
    """The words, the matrix and any counts. Other formats are read as by `WordVectors.load`.

    `binary` and `no_header` apply unless the content contradicts them.
    """
    require(limit is None or limit >= 0, t"`limit` must not be negative")
    path, name = _resolve_file(file)
    if not (path and os.path.isdir(path) and os.listdir(path)):  # Parquet's parts
        with open_file(file) as stream:
            head = stream.read(MAX_ROW_BYTES)
            if layout := _select_layout(name, head, binary, no_header):
                is_double = np.dtype(dtype) == np.float64 and not layout.binary
                reader = RowReader(name, head, stream, layout, limit, True, is_double)
                words, matrix = reader.read()
                rows = slice(layout.row_count)  # without GloVe's uncounted last row
                return list(words)[rows], matrix[rows].astype(dtype, copy=False), None
        can_reopen = path is not None and not is_stream(path)
        require(can_reopen, f"{name}: this format is read only from a path or a URL")
    loaded = WordVectors.load(path or name, limit)
    return loaded.words, loaded.vectors.astype(dtype, copy=False), loaded.counts


def _select_layout(name: str, head: bytes, binary: bool, no_header: bool) -> Layout | None:
    """None unless `head` starts a classic file or a table with words."""
    first, second = map(to_text, [*head.split(b"\n", 2), b""][:2])
    header = HEADER.fullmatch(first)
    if header and not (no_header and len(second.split()) == 2):
        row_count, size = int(header[1]), int(header[2])
        require(1 <= size <= MAX_SIZE, f"{name}: expected 1 to {MAX_SIZE:,} values, found {size}")
        layout = Layout(size, row_count, len(first) + 1)
        if not row_count or _are_numbers(second.split()[-size:], size):
            return layout
        is_binary = binary or detect_layout(name, head).binary
        return replace(layout, binary=True, line_end=b"") if is_binary else layout
    values = first.rstrip().split(" ")[1:]
    is_row = 0 < len(values) <= MAX_SIZE and _are_numbers(values, len(values))
    if no_header and is_row and not first.startswith("\ufeff"):
        return Layout(len(values), None, 0)
    kind = identify_vectors(name, head)
    return kind if isinstance(kind, Layout) and kind.has_words and not kind.row_count else None


def _are_numbers(fields: list[str], count: int) -> bool:
    return len(fields) == count and all(map(NUMBER.fullmatch, fields))


def write_verbatim(
    file: File, mode: str, header: str, words: Sequence[str], matrix: NDArray[Any], binary: bool
) -> None:
    """Write the bytes that gensim writes. Refuse a word that would corrupt the file."""
    word_list, (_, name) = WordList(words), _resolve_file(file)
    if word_list.find_rows_containing(" ") or (not binary and word_list.find_rows_containing("\n")):
        check_words(name, word_list, binary)
        warn_about_spaces(name, word_list)

    def format_block(block: slice) -> bytes | memoryview:
        if binary or matrix.dtype == np.float32:
            rows = np.ascontiguousarray(matrix[block], np.float32)
            return format_rows(word_list, block.start, rows, binary, False, verbatim=True)
        lines = (
            f"{word}{'\t' if ' ' in word else ' '}{' '.join(map(str, row))}\n"
            for word, row in zip(words[block], matrix[block], strict=True)
        )
        return to_bytes("".join(lines))

    blocks = split_row_blocks(len(matrix), matrix.shape[1], BLOCK_VALUE_COUNT)
    with open_file(file, mode) as output:
        output.write(header.encode())
        output.writelines(parallel_map(format_block, blocks))
