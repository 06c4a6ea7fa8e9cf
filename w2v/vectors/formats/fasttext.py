"""Reads and writes fastText's .bin. Reading leaves the matrices in the file.

`ComposedRows` computes the word vectors from them on demand.

A model holds its settings, its dictionary, the input matrix and the output matrix, in that order.
The input matrix has a row for each word and then one for each bucket of n-grams.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from struct import Struct
from typing import Any, BinaryIO, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import to_bytes
from w2v.errors import TruncatedFileError, W2VError
from w2v.io.random_access import RandomAccessFile
from w2v.runtime.resources import count_allowed_cores, require_memory
from w2v.runtime.threads import resolve_thread_count
from w2v.vectors._geometry import add_to_rows
from w2v.vectors._word_list import WordList
from w2v.vectors.blocks import parallel_for, split_row_blocks
from w2v.vectors.formats._records import find_dictionary_entries
from w2v.vectors.formats.layout import MAX_ROW_BYTES, MAX_SIZE
from w2v.vectors.formats.reading import read_rows, require_row_memory
from w2v.vectors.geometry import LazyRows, Matrix, RowIndex, compute_row_norms
from w2v.vectors.subwords import MAX_NGRAM_LENGTH, Ngrams, Subwords

MAGIC = (793712314).to_bytes(4, "little")
# Models from before 2017 have no magic number. Small settings, a loss and a kind of model start it.
OLD_START = re.compile(rb"(?:..\0\0){3}...\0(?:..\0\0){2}(?:[\x01-\x04]\0\0\0){2}", re.DOTALL)
VERSIONS = (11, 12)
CBOW, SKIP_GRAM, SUPERVISED = 1, 2, 3
HIERARCHICAL_SOFTMAX, NEGATIVE_SAMPLING = 1, 2

START = Struct("<4si")  # the magic number and the version
ARGUMENTS = Struct("<12id")
SIZES = Struct("<3iq")  # entries, words, labels, and the tokens of the training text
PRUNED = Struct("<q")  # the bucket count after quantisation, or -1
ENTRY_END = Struct("<xqb")  # after a word: a NUL, its count, and whether it is a label
QUANTISED = Struct("<?")
SHAPE = Struct("<2Q")


class Arguments(NamedTuple):
    """The settings of training, in fastText's order and under its names."""

    dim: int
    ws: int
    epoch: int
    min_count: int
    neg: int
    word_ngrams: int
    loss: int
    model: int
    bucket: int
    minn: int
    maxn: int
    lr_update_rate: int
    t: float


def is_fasttext(head: bytes) -> bool:
    return head.startswith(MAGIC) or OLD_START.match(head) is not None


class StoredRows(LazyRows):
    """A float32 matrix in the file. It has no checksums, so each read checks the values."""

    def __init__(self, file: RandomAccessFile, start: int, rows: int, size: int) -> None:
        self.file, self._start, self.shape = file, start, (rows, size)

    def slice_rows(self, first: int, count: int) -> StoredRows:
        size = self.shape[1]
        return StoredRows(self.file, self._start + 4 * size * first, count, size)

    def __getitem__(self, rows: RowIndex) -> Matrix:
        numbers = self.to_row_numbers(rows)
        if isinstance(rows, slice):
            subject = f"{self.file.name}: a matrix of {len(numbers):,} rows of {self.shape[1]}"
            require_memory(4 * len(numbers) * self.shape[1], subject, "use its .vec file")
        values = self.read_unchecked(numbers)
        if not np.isfinite(values).all():
            raise W2VError(f"{self.file.name}: expected finite numbers, found NaN or infinity")
        return values

    def read_unchecked(self, rows: NDArray[np.integer[Any]]) -> Matrix:
        size = self.shape[1]
        return read_rows(self.file, self._start + 4 * size * rows.astype(np.int64), size)


@dataclass(frozen=True)
class FastTextModel:
    version: int | None  # None in the oldest layout
    arguments: Arguments
    words: WordList
    counts: NDArray[np.int64]
    tokens: int
    input: StoredRows  # the own row of every word, whatever the limit, and then the buckets
    output: StoredRows

    @property
    def is_classifier(self) -> bool:
        return self.arguments.model == SUPERVISED

    @property
    def subwords(self) -> Subwords | None:
        arguments = self.arguments
        if not (arguments.bucket and arguments.maxn):
            return None
        ngrams = Ngrams(arguments.minn, arguments.maxn, arguments.bucket, nfd=False, signed=True)
        table = self.input.slice_rows(len(self.input) - arguments.bucket, arguments.bucket)
        return Subwords(ngrams, np.arange(arguments.bucket, dtype=np.uint32), table, arguments.dim)


def read_fasttext(file: RandomAccessFile, limit: int | None = None) -> FastTextModel:
    """Read the settings and the first `limit` words, and find the matrices."""
    return _Parser(file).parse(limit)


class _Parser:
    def __init__(self, file: RandomAccessFile) -> None:
        self._file, self._position = file, 0

    def parse(self, limit: int | None) -> FastTextModel:
        if not is_fasttext(self._file.read(0, min(ARGUMENTS.size, self._file.size)).tobytes()):
            self._fail("is not a fastText model")
        magic, version = self._unpack(START, "the settings")
        if magic != MAGIC:
            version, self._position = None, 0
        elif version not in VERSIONS:
            self._fail(f"is a fastText model of version {version}, and w2v reads 11 and 12")
        arguments = Arguments(*self._unpack(ARGUMENTS, "the settings"))
        if not (1 <= arguments.dim <= MAX_SIZE and 0 <= arguments.maxn <= MAX_NGRAM_LENGTH):
            self._fail(f"is damaged: it has dim {arguments.dim} and maxn {arguments.maxn}")
        entries, count, labels, tokens = self._unpack(SIZES, "the dictionary")
        if entries != count + labels or min(count, labels, arguments.bucket) < 0:
            self._fail("is damaged: its counts do not add up")
        if not count:
            self._fail("holds no vectors")
        pruned = self._unpack(PRUNED, "the dictionary")[0] if version else -1
        words, counts = self._read_dictionary(entries, min(count, limit or count))
        if pruned >= 0 or (version and self._unpack(QUANTISED, "the input matrix")[0]):
            self._fail("is a quantised fastText model; use the .vec file of the full one")
        inputs = self._locate_matrix("the input matrix", count + arguments.bucket, arguments.dim)
        self._position += QUANTISED.size if version else 0  # ignored unless the input is quantised
        output_row_count = labels if arguments.model == SUPERVISED else count
        outputs = self._locate_matrix("the output matrix", output_row_count, arguments.dim)
        return FastTextModel(version, arguments, words, counts, tokens, inputs, outputs)

    def _read_dictionary(self, entries: int, limit: int) -> tuple[WordList, NDArray[np.int64]]:
        self._require_bytes(entries * ENTRY_END.size, "the dictionary")
        words, counts, entry_index = WordList(), np.empty(entries, np.int64), 0
        while entry_index < entries:
            self._require_bytes(ENTRY_END.size, "the dictionary")
            length = min(MAX_ROW_BYTES, self._file.size - self._position)
            data = self._file.read(self._position, length).data
            entry_count, byte_count = find_dictionary_entries(
                data, words, limit, counts[entry_index:]
            )
            if not entry_count:
                self._fail(
                    f"is damaged or cut short: word {entry_index + 1} of {entries} has no end"
                )
            entry_index, self._position = entry_index + entry_count, self._position + byte_count
        if (counts < 0).any():
            self._fail(f"is damaged: word {counts.argmin() + 1} has a negative count")
        return words, counts[:limit]

    def _locate_matrix(self, part: str, rows: int, size: int) -> StoredRows:
        if (shape := self._unpack(SHAPE, part)) != (rows, size):
            self._fail(f"is damaged: {part} is {shape[0]} x {shape[1]}, and not {rows} x {size}")
        self._require_bytes(4 * rows * size, part)
        matrix = StoredRows(self._file, self._position, rows, size)
        self._position += 4 * rows * size
        return matrix

    def _unpack(self, layout: Struct, part: str) -> tuple[Any, ...]:
        self._require_bytes(layout.size, part)
        self._position += layout.size
        return layout.unpack(self._file.read(self._position - layout.size, layout.size).data)

    def _require_bytes(self, length: int, part: str) -> None:
        if (end := self._position + length) > self._file.size:
            self._fail(
                f"is a fastText model that is cut short: {part} needs {end:,} bytes,"
                f" and there are {self._file.size:,}",
                TruncatedFileError,
            )

    def _fail(self, cause: str, error_type: type[W2VError] = W2VError) -> NoReturn:
        self._file.check()
        raise error_type(f"{self._file.name}: {cause}")


def write_fasttext(
    stream: BinaryIO,
    arguments: Arguments,
    counts: Sequence[tuple[str, int]],
    tokens: int,
    inputs: Matrix,
    outputs: Matrix,
) -> None:
    stream.write(START.pack(MAGIC, VERSIONS[-1]) + ARGUMENTS.pack(*arguments))
    stream.write(SIZES.pack(len(counts), len(counts), 0, tokens) + PRUNED.pack(-1))
    for word, count in counts:
        stream.write(to_bytes(word) + ENTRY_END.pack(count, 0))
    for matrix in (inputs, outputs):
        stream.write(QUANTISED.pack(False) + SHAPE.pack(*matrix.shape))
        for block in split_row_blocks(*matrix.shape):
            stream.write(matrix[block].astype("<f4", copy=False).tobytes())


# The number of words that a thread composes in one pass over the n-gram rows.
MIN_BLOCK_WORDS, MAX_BLOCK_WORDS = 1 << 13, 1 << 19
ROWS_PER_READ = 1 << 13


class ComposedRows(LazyRows):
    """The word vectors: each is the mean of the word's own row and the rows of its n-grams.

    A look-up composes only its words. A search composes all words, once.
    """

    def __init__(self, model: FastTextModel) -> None:
        subwords = model.subwords
        self._words, self._input = model.words, model.input
        self._ngrams = subwords.ngrams if subwords else None
        self.shape = (len(model.words), model.arguments.dim)

    def __getitem__(self, rows: RowIndex) -> Matrix:
        if "_vectors_and_norms" in vars(self) or isinstance(rows, slice):
            return self._vectors_and_norms[0][rows]
        numbers = self.to_row_numbers(rows)
        vectors = np.empty((*numbers.shape, self.shape[1]), np.float32)
        self._compose(numbers.ravel(), vectors.reshape(-1, self.shape[1]))
        return vectors

    def compute_norms(self) -> NDArray[np.float64]:
        return self._vectors_and_norms[1]

    @cached_property
    def _vectors_and_norms(self) -> tuple[Matrix, NDArray[np.float64]]:
        count, size = self.shape
        require_row_memory(self._input.file.name, count, size)
        vectors, lengths = np.empty(self.shape, np.float32), np.empty(count)

        def compose(block: slice) -> None:
            lengths[block] = self._compose(self.to_row_numbers(block), vectors[block])

        threads = resolve_thread_count(count_allowed_cores())
        blocks = threads * -(-count // (threads * MAX_BLOCK_WORDS))
        parallel_for(compose, split_row_blocks(count, 1, max(-(-count // blocks), MIN_BLOCK_WORDS)))
        return vectors, lengths

    def _compose(self, rows: NDArray[np.int64], vectors: Matrix) -> NDArray[np.float64]:
        """Fill `vectors`, and return their norms."""
        words = [self._words[row] for row in rows.tolist()]
        terms, counts = self._list_terms(words, rows)
        vectors[:] = 0
        for first in range(0, len(terms), ROWS_PER_READ):
            word_indices, sources = terms[first : first + ROWS_PER_READ].T
            is_new = np.append(True, sources[1:] != sources[:-1])
            values = self._input.read_unchecked(sources[is_new])
            add_to_rows(vectors, word_indices, values, np.cumsum(is_new) - 1)
        vectors /= counts[:, None]
        if not (is_finite := np.isfinite(lengths := compute_row_norms(vectors))).all():
            raise W2VError(
                f"{self._input.file.name}: the word {words[is_finite.argmin()][:40]!r}:"
                " expected finite numbers, found NaN or infinity"
            )
        return lengths

    def _list_terms(
        self, words: Sequence[str], rows: NDArray[np.int64]
    ) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
        """The (word index, input row) pairs to sum, and the number of pairs of each word.

        They are sorted by input row, so a row that many words share is read only once.
        """
        indices, counts = np.arange(len(words), dtype=np.uint32), np.zeros(len(words), np.int64)
        sources = np.empty(0, np.uint32)
        if self._ngrams:
            starts, sources = self._ngrams.hash_words(words)
            sources += len(self._input) - self._ngrams.bucket
            counts = np.diff(starts)
        terms = np.empty((len(words) + len(sources), 2), np.uint32)
        own, shared = terms[: len(words)].T, terms[len(words) :].T
        own[0], own[1], shared[0], shared[1] = indices, rows, np.repeat(indices, counts), sources
        terms.view("<u8").ravel().sort()
        return terms, (counts + 1).astype(np.float32)
