"""Identifies a vector file by its first bytes, and reads it with the reader of its format."""

import os
import re
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple
lazy from base64 import b64decode

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import to_bytes, to_text
from w2v.errors import TruncatedFileError, W2VError, require
from w2v.io import Location, get_display_name, open_input
from w2v.io.random_access import RandomAccessFile, detect_modification
from w2v.io.signatures import Format, check_format, is_pickle
from w2v.runtime.log import get_logger
from w2v.storage.container import LINE_BREAK_IN_WORD, ModelFile, is_model, open_model
from w2v.storage.tensors import StoredTensor
from w2v.vectors._word_list import WordList
from w2v.vectors.formats.fasttext import ComposedRows, is_fasttext, read_fasttext
from w2v.vectors.formats.layout import (
    MAX_ROW_BYTES,
    MAX_SIZE,
    Layout,
    detect_layout,
    parse_npy_header,
)
from w2v.vectors.formats.list_tables import ListTable, detect_list_table, read_list_table
from w2v.vectors.formats.parquet import is_directory, list_parts, open_parts, read_parquet
from w2v.vectors.formats.precision import open_stored_rows
from w2v.vectors.formats.reading import RowReader, index_binary_rows, require_row_memory
from w2v.vectors.formats.word_lists import find_word_list, read_row_words
from w2v.vectors.geometry import RowSource
from w2v.vectors.subwords import Subwords
lazy from w2v.vectors.formats.gensim_pickles import (
    SavedObject,
    find_sidecar_files,
    read_gensim_pickle,
)
lazy from w2v.vectors.formats.gensim_vectors import open_word_vectors

_EXPORT = "save a table of the words and then their values, as CSV or Parquet"
REMEDIES = frozendict.fromkeys([Format.JSON, Format.JSON_LINES, Format.ARROW], _EXPORT) | {
    Format.PICKLE: "load it in Python, and save its matrix with numpy.save",
    Format.NPZ: "unpack it first, and list the words of NAME.npy in NAME.words.txt",
}
BASE64_PREFIX = "B64:"  # deeplearning4j's
BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}[=A-Za-z0-9+/])")
SAMPLE_WORD_COUNT = 500

log = get_logger(__name__)


class Contents(NamedTuple):
    words: WordList
    rows: RowSource
    counts: NDArray[np.int64] | None = None
    subwords: Subwords | None = None
    model: ModelFile | None = None


class NpyHeader(NamedTuple):
    row_count: int
    size: int
    dtype: np.dtype[Any]
    is_column_major: bool
    start: int


def identify_vectors(name: str, head: bytes) -> Format | Layout | ListTable:
    """The format of a vector file with a signature, or else its layout. Refuses other files."""
    if is_fasttext(head):  # the oldest models have no signature
        return Format.FASTTEXT
    if is_model(head):
        return Format.CONTAINER
    if is_pickle(head):
        return Format.PICKLE
    accepted = Format.NPY, Format.PARQUET, Format.BINARY_VECTORS, Format.NUL_BYTES
    file_format = check_format(head, name, "a vector file", accepted, remedies=REMEDIES)
    if file_format in (Format.NPY, Format.PARQUET):
        return file_format
    return (not file_format and detect_list_table(name, head)) or detect_layout(name, head)


def open_vectors(
    location: Location, limit: int | None, in_place: bool, word_list: Location | None
) -> Contents:
    name = get_display_name(location)
    has_own_words = t"{name}: has words of its own, so it takes no `word_list`"
    if is_directory(location):
        require(not word_list, has_own_words)
        return _check_encoding(name, Contents(*read_parquet(name, open_parts(location), limit)[:2]))
    with open_input(location) as stream, detect_modification(name, stream) as file:
        head = stream.read(MAX_ROW_BYTES)
        kind = identify_vectors(name, head)
        if _is_matrix(kind):
            if kind is Format.NPY:
                read_npy_header(name, head)  # report a bad array before a missing word list
            word_list = word_list or find_word_list(location)
            rows, row_count = _read_matrix(name, head, stream, kind, limit, in_place)
            words, counts = read_row_words(word_list, name, row_count, len(rows))
            return _check_encoding(get_display_name(word_list), Contents(words, rows, counts))
        require(not word_list, has_own_words)
        if isinstance(kind, Layout):
            lazy_rows = index_binary_rows(file, kind, limit) if in_place and file else None
            contents = Contents(*(lazy_rows or RowReader(name, head, stream, kind, limit).read()))
        elif isinstance(kind, ListTable):
            contents = Contents(*read_list_table(name, head, stream, kind, limit))
        elif kind is Format.PARQUET:
            parts = [RandomAccessFile.from_stream(name, head, stream)]
            contents = Contents(*read_parquet(name, parts, limit)[:2])
        elif kind is Format.FASTTEXT:
            contents = _read_fasttext(
                RandomAccessFile.from_stream(name, head, stream), limit, in_place
            )
        elif kind is Format.PICKLE:
            contents = _read_gensim(read_gensim_pickle(location, head, stream), limit, in_place)
        else:
            with open_model(location, opened=(head, stream)) as model:
                return _read_model(model, limit)
        return _check_encoding(name, contents)


def list_input_files(location: str | None) -> list[str]:
    """`location`, and then the other files that opening it reads. No output may replace them."""
    if location is None:
        return []
    with suppress(W2VError):  # opening the vectors reports the error
        if os.path.isdir(location):
            return [location, *list_parts(location)]
        if os.path.isfile(location):
            with open_input(location) as stream:
                if is_pickle(stream.read(16)):
                    return [location, *find_sidecar_files(location)]
        if os.path.isfile(location) and (word_list := find_word_list(location)):
            with open_input(location) as stream:
                if _is_matrix(identify_vectors(location, stream.read(MAX_ROW_BYTES))):
                    return [location, word_list]
    return [location]


def _check_encoding(name: str, contents: Contents) -> Contents:
    """Warn if a sample of the words is in Base64 or not UTF-8, and decode those marked B64:."""
    words = contents.words
    sample = [words[row] for row in range(0, len(words), len(words) // SAMPLE_WORD_COUNT + 1)]
    if all(word.startswith(BASE64_PREFIX) for word in sample):
        log.warning("%s: its words are in Base64, and were decoded", name)
        try:
            codes = (word.removeprefix(BASE64_PREFIX) for word in words)
            decoded = WordList(to_text(b64decode(code, validate=True)) for code in codes)
        except ValueError as error:
            raise W2VError(f"{name}: has a word that is not valid Base64 ({error})") from error
        return contents._replace(words=decoded)
    if len(sample) > 2 and all(map(_is_base64_text, sample)):
        log.warning("%s: its words, such as %r, seem to be in Base64", name, sample[0][:40])
    non_ascii = [word for word in sample if not word.isascii()]
    invalid = [word for word in non_ascii if re.search("[\udc80-\udcff]", word)]
    # A single invalid word was truncated in the middle of a character.
    if len(invalid) > 1 and 2 * len(invalid) > len(non_ascii):
        message = "%s: its words, such as %r, are not UTF-8; convert it as text with iconv -t UTF-8"
        log.warning(message, name, invalid[0][:40].encode(errors="surrogateescape"))
    return contents


def _is_base64_text(word: str) -> bool:
    return bool(BASE64.fullmatch(word)) and to_text(b64decode(word)).isprintable()


def _is_matrix(kind: Format | Layout | ListTable) -> bool:
    return kind is Format.NPY or (isinstance(kind, Layout) and not kind.has_words)


def read_npy_header(name: str, head: bytes) -> NpyHeader:
    shape, is_column_major, dtype, start = parse_npy_header(name, head)
    if len(shape) != 2 or dtype.kind not in "fiu" or shape[0] < 1 or not 1 <= shape[1] <= MAX_SIZE:
        raise W2VError(
            f"{name}: expected a matrix of numbers with 1 to {MAX_SIZE:,} columns,"
            f" found a NumPy array of {dtype.name} with shape {shape}"
        )
    return NpyHeader(int(shape[0]), int(shape[1]), dtype, is_column_major, start)


def _read_matrix(
    name: str,
    head: bytes,
    stream: BinaryIO,
    kind: Format | Layout | ListTable,
    limit: int | None,
    in_place: bool,
) -> tuple[RowSource, int]:
    """The first `limit` rows, and the total row count, which the word list must match."""
    if isinstance(kind, Layout):
        _, matrix = RowReader(name, head, stream, kind, None).read()
        return matrix[:limit], len(matrix)
    total, size, dtype, is_column_major, start = read_npy_header(name, head)
    file, row_count = RandomAccessFile.from_stream(name, head, stream), min(total, limit or total)
    shape = (size, total) if is_column_major else (row_count, size)
    if (end := start + shape[0] * shape[1] * dtype.itemsize) > file.size:
        raise TruncatedFileError(
            f"{name}: is cut short: expected {end:,} bytes, found {file.size:,}"
        )
    tensor = StoredTensor(file, "the matrix", start, dtype, shape)
    if in_place and dtype == np.float32 and not is_column_major:
        return tensor, total
    require_row_memory(name, row_count, size)
    matrix = np.empty((row_count, size), np.float32)
    with np.errstate(all="ignore"):  # the caller reports a row that is not finite
        tensor.read_into(matrix.T if is_column_major else matrix)
    return matrix, total


def _read_fasttext(file: RandomAccessFile, limit: int | None, in_place: bool) -> Contents:
    model = read_fasttext(file, limit)
    if model.is_classifier:
        raise W2VError(f"{file.name}: is a supervised fastText model; use its .vec file")
    rows = ComposedRows(model)
    return Contents(model.words, rows if in_place else rows[:], model.counts, model.subwords)


def _read_gensim(saved: SavedObject, limit: int | None, in_place: bool) -> Contents:
    vectors = open_word_vectors(saved)
    keys, rows, counts = vectors.keys[:limit], vectors.rows, vectors.get_counts()
    while keys and keys[-1] is None:  # rows that were allocated and never filled
        keys.pop()
    if not keys:
        raise W2VError(f"{saved.name}: holds no vectors")
    with saved.translate_errors():
        words = WordList(
            int(key) if isinstance(key, int | np.integer) else str(key) for key in keys
        )
        is_final = len(keys) == len(rows) and rows.dtype == np.float32 and not vectors.is_composed
        if not (is_final and (in_place or isinstance(rows, np.ndarray))):
            require_row_memory(saved.name, len(keys), vectors.size)
            rows = vectors.compose_vectors(len(keys))
    return Contents(words, rows, None if counts is None else counts[: len(keys)], vectors.subwords)


def _read_model(model: ModelFile, limit: int | None) -> Contents:
    if "words" not in model or "vectors" not in model:
        raise W2VError(f"{model.name}: is a {model.kind}, which holds no word vectors")
    text, integers = model.read_tensor("words").tobytes(), bool(model.details.get("integers"))
    if to_bytes(LINE_BREAK_IN_WORD) in text:
        words = WordList(model.read_words()[:limit], integers)
    else:
        words = WordList.from_text(text, ord("\n"), limit or len(text) + 1, integers)
    del text
    tensor = open_stored_rows(model, "vectors")
    size = model.details.get("size", tensor.shape[1])
    if type(size) is not int or not 0 < size <= tensor.shape[1] or len(words) > len(tensor):
        raise W2VError(f"{model.name}: is damaged: vectors has shape {tensor.shape}")
    rows = np.empty((len(words), size), np.float32)
    tensor.read_into(rows)
    counts = (
        model.get_lazy_tensor("counts")[: len(words)].astype(np.int64)
        if "counts" in model
        else None
    )
    return Contents(words, rows, counts, Subwords.from_model(model), model)
