"""Selects the format of a vector file from its name, and writes vectors and classes in blocks."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import BinaryIO, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from w2v.errors import SettingError, W2VError, require
from w2v.io import Location, get_display_name, open_output, write_lines
from w2v.io.locations import STANDARD_STREAM
from w2v.io.table_output import INTEGER, TEXT, VECTOR, check_table_output, write_table
from w2v.runtime.log import get_logger
from w2v.runtime.threads import parallel_map
from w2v.vectors._word_list import WordList
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.formats._records import format_rows
from w2v.vectors.formats.layout import MAX_ROW_BYTES, Layout, detect_layout
from w2v.vectors.formats.precision import PRECISIONS, Precision
from w2v.vectors.formats.word_lists import WORD_LIST_SUFFIX, parse_row_words, split_name
from w2v.vectors.geometry import Matrix, compute_row_norms

type Format = Literal["text", "binary", "npy", "model", "csv", "tsv", "parquet", "json"]

SUFFIX_FORMATS: frozendict[str, Format] = frozendict(
    {
        ".txt": "text",
        ".vec": "text",
        ".bin": "binary",
        ".npy": "npy",
        ".w2v": "model",
        ".safetensors": "model",
        ".csv": "csv",
        ".tsv": "tsv",
        ".parquet": "parquet",
        ".json": "json",
    }
)
TABLE_FORMATS: tuple[Format, ...] = ("csv", "tsv", "parquet")
VECTOR_FORMATS: tuple[Format, ...] = ("text", "binary", "npy", "model", *TABLE_FORMATS)
# Text under one of these suffixes would fail only later, in the program that expects that format.
UNSUPPORTED_SUFFIX = re.compile(
    r"\.(7z|ann|annoy|arrow|avro|ckpt|db|duckdb|faiss|feather|fifu|ftz|gensim|gguf|h5|hdf5?|html"
    r"|index|joblib|jsonl|keras|kv|lance|lz4|magnitude|mat|model|msgpack|mtx|ndjson|npz|ods|onnx"
    r"|orc|pb|pickle|pkl|pq|pth?|rar|rds|sql|sqlite3?|tar|tfrecord|tgz|wordvectors|xlsx?|xml"
    r"|ya?ml|zarr)"
)
NON_CLASSIC_SUFFIXES = (".npy", ".parquet", ".json", ".csv")
BLOCK_VALUE_COUNT = 1 << 17

log = get_logger(__name__)


def detect_output_format(location: Location, supported: Collection[Format]) -> Format:
    """The format that the suffix of `location` names, by default text. It must be `supported`."""
    _, suffix = split_name(location)
    output_format = SUFFIX_FORMATS.get(suffix, "text")
    if output_format not in supported or UNSUPPORTED_SUFFIX.fullmatch(suffix):
        suffixes = ", ".join(key for key, value in SUFFIX_FORMATS.items() if value in supported)
        raise SettingError(
            f"{get_display_name(location)}: w2v writes no {suffix} files for these vectors;"
            f" end the name in one of {suffixes}"
        )
    if output_format == "parquet":
        check_table_output(location)
    return output_format


def check_classic_name(location: Location) -> None:
    """Refuse a name that promises another format, for an output that is always a classic file."""
    if (suffix := split_name(location)[1]) in NON_CLASSIC_SUFFIXES:
        raise SettingError(
            t"{get_display_name(location)}: `output` is a classic file, not {suffix}; end the name"
            t" in .txt or .bin, and then make a .npy, .parquet or .csv file with w2v convert"
        )


class VectorOutput:
    """The format and files of one output. Construct it before any work, since it validates.

    The suffix of `location` selects the format. A `binary` other than None selects a classic
    format instead, except for .npy, and with `prefer_name` only if the suffix names no other.
    """

    def __init__(
        self,
        location: Location,
        binary: bool | None = None,
        header: bool = True,
        precision: Precision | None = None,
        prefer_name: bool = False,
    ) -> None:
        name, (stem, suffix) = get_display_name(location), split_name(location)
        if prefer_name and detect_output_format(location, VECTOR_FORMATS) not in ("text", "binary"):
            binary = None
        self.location, self.binary = location, binary
        self.header, self.precision = header, precision
        self.format: Format
        if precision is not None:
            require(precision in PRECISIONS, t"`precision` must be float32, float16 or int8")
            require(binary is None, t"`precision` writes a .w2v file, so leave out `binary`")
            require(
                SUFFIX_FORMATS.get(suffix, "model") == "model"
                and not UNSUPPORTED_SUFFIX.fullmatch(suffix),
                t"{name}: `precision` writes w2v's own format; end the name in .w2v",
            )
            self.format = "model"
        elif binary is None or suffix == ".npy":
            self.format = detect_output_format(location, VECTOR_FORMATS)
        else:
            self.format = "binary" if binary else "text"
        require(
            header or self.format not in ("binary", *TABLE_FORMATS),
            t"`header=False` is for text; a {self.format} file needs its header",
        )
        self.files = [location, stem + WORD_LIST_SUFFIX] if self.format == "npy" else [location]

    def check_words(self, words: WordList | Sequence[str]) -> None:
        """Refuse a word that could not be read back from this format."""
        if self.format in ("text", "binary"):
            check_words(self.location, words, self.format == "binary")
        elif self.format == "npy":
            _check_word_list(self.files[1], words)
        elif self.format == "parquet" and (
            bad := re.search(".*[\udc80-\udcff].*", "\n".join(words))
        ):
            raise W2VError(
                f"{get_display_name(self.location)}: Parquet holds only UTF-8 text, which the word"
                f" {bad[0][:60]!r} is not; end the name in .tsv or .w2v"
            )

    def write_rows(self, words: WordList, vectors: Matrix) -> None:
        """Write any format but "model", which holds more than words and vectors."""
        if self.format == "npy":
            write_npy(self.location, self.files[1], words, vectors)
        elif self.format in TABLE_FORMATS:
            _check_values(self.location, words, vectors)
            _write_vector_table(self.location, words, vectors)
        else:
            write_vectors(self.location, words, vectors, self.format == "binary", self.header)


def write_vectors(
    location: Location, words: WordList, vectors: Matrix, binary: bool, header: bool
) -> None:
    """Write a classic format, or without `header` GloVe's, whose lines do not end in a space."""
    check_words(location, words, binary)
    _check_values(location, words, vectors)
    name = get_display_name(location, "standard output")
    blocks = split_row_blocks(len(vectors), vectors.shape[1], BLOCK_VALUE_COUNT)

    def format_block(block: slice) -> memoryview:
        return format_rows(words, block.start, vectors[block], binary, header)

    if not header and os.fspath(location) != STANDARD_STREAM:
        _check_headerless_text(name, map(format_block, blocks), vectors.shape[1])
    with open_output(location) as output:
        if header:
            output.write(b"%d %d\n" % vectors.shape)
        output.writelines(parallel_map(format_block, blocks))
    warn_about_spaces(name, words)


def warn_about_spaces(name: str, words: WordList) -> None:
    if rows_with_spaces := words.find_rows_containing(" "):
        message = "%s: a tab follows the words with spaces, such as %r; gensim cannot read those"
        log.warning(message, name, words[rows_with_spaces[0]][:40])


def format_values(vectors: Matrix, delimiter: bytes = b" ") -> bytes:
    """One line per row, with the fewest digits that restore each value."""
    # The lines of a vector file whose words are empty, without the space that follows each word.
    lines = format_rows(WordList([""] * len(vectors)), 0, vectors, False, False)
    return bytes(lines[1:]).replace(b"\n ", b"\n").replace(b" ", delimiter)


def _write_vector_table(location: Location, words: WordList, vectors: Matrix) -> None:
    has_ids = words.integers and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word) for word in words)
    columns = {"word": INTEGER if has_ids else TEXT, "vector": VECTOR}
    rows = zip(map(int, words) if has_ids else words, vectors, strict=True)
    write_table(location, columns, rows, reversible=True)


def write_npy(location: Location, word_list: Location, words: WordList, vectors: Matrix) -> None:
    _check_word_list(word_list, words)
    _check_values(location, words, vectors)
    with open_output(location) as output:
        write_npy_header(output, vectors.shape)
        for block in split_row_blocks(*vectors.shape):
            output.write(vectors[block].tobytes())
        # Write the list before the matrix is renamed, so that a failure leaves both old files.
        output.flush()
        write_lines(word_list, words)


def write_npy_header(output: BinaryIO, shape: tuple[int, ...]) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(output, header)


def write_classes(location: Location, words: WordList, classes: Iterable[int]) -> None:
    check_words(location, words, binary=False)
    write_lines(location, map("{} {}".format, words, classes, strict=True))


def check_words(location: Location, words: WordList | Sequence[str], binary: bool) -> None:
    """Refuse a word that could not be read back from the classic format."""
    words = _check_separators(location, words, b" \n" if binary else b"\t\r\n")
    for row in words.find_rows_containing(" "):
        if words[row] != words[row].strip(" "):
            _refuse_word(location, words, row)


def _check_word_list(location: Location, words: WordList | Sequence[str]) -> None:
    lines = list(_check_separators(location, words, b"\r\n"))
    if parse_row_words(lines, len(lines))[0] != lines:
        raise W2VError(
            f"{get_display_name(location)}: words such as {lines[0][:40]!r} would be read back as"
            " the rows of a table; write a .w2v file"
        )


def _check_headerless_text(name: str, blocks: Iterable[memoryview], size: int) -> None:
    """Without a header, numeric words could be read as values, and quoted words as cells."""
    head = b""
    for block in blocks:
        head += block
        if (layout := detect_layout(name, head[:MAX_ROW_BYTES])).has_words:
            break
        if len(head) >= MAX_ROW_BYTES:
            break
    if layout != Layout(size, None, 0):
        raise W2VError(
            t"{name}: its words would be read as numbers or unquoted; leave out `header=False`"
        )


def _check_separators(
    location: Location, words: WordList | Sequence[str], separators: bytes
) -> WordList:
    words = words if isinstance(words, WordList) else WordList(words)
    if (row := words.find_unwritable_row(separators)) is not None:
        _refuse_word(location, words, row)
    return words


def _refuse_word(location: Location, words: WordList, row: int) -> NoReturn:
    word = words[row]
    is_name = word and word.isprintable() and word == word.strip()
    remedy = t"text (`binary=False`) holds it, as does" if is_name else t"any word fits in"
    raise W2VError(
        t"{get_display_name(location, 'standard output')}: row {row + 1}: the format cannot hold"
        t" the word {word[:60]!r}, which {'has white space in it' if word else 'is empty'};"
        t" {remedy} a .w2v file"
    )


def _check_values(location: Location, words: WordList, vectors: Matrix) -> None:
    require_finite(get_display_name(location, "standard output"), words, compute_row_norms(vectors))


def require_finite(name: str, words: WordList, norms: NDArray[np.float64]) -> None:
    if not (is_finite := np.isfinite(norms)).all():
        row = int(is_finite.argmin())
        raise W2VError(
            f"{name}: row {row + 1} ({words[row][:40]!r}): expected finite numbers,"
            " found NaN or infinity"
        )
