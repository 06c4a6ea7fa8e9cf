"""Reads what gensim's `save` wrote: a pickle, and the sidecar files of its large arrays.

Every version of gensim is presented with the attribute names of gensim 4.
"""

import io
import math
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO, Any, NamedTuple, cast
lazy import glob
lazy import zipfile
lazy from compression import zstd

import numpy as np
from numpy.typing import NDArray

from w2v.errors import TruncatedFileError, W2VError
from w2v.io import Location, get_display_name, is_remote
from w2v.io.compression import DECOMPRESSORS
from w2v.io.inputs import translate_decompression_errors
from w2v.io.locations import STANDARD_STREAM, get_suffix, translate_os_errors
from w2v.io.random_access import RandomAccessFile
from w2v.runtime.resources import require_memory
from w2v.storage.tensors import StoredTensor
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.formats._unpickling import Budget, Placeholder, Unpickler
from w2v.vectors.formats.layout import MAX_SIZE, parse_npy_header

type Array = NDArray[Any] | StoredTensor

RENAMED_ATTRIBUTES = frozendict(
    index2word="index_to_key",
    index2entity="index_to_key",
    syn0="vectors",
    syn0_lockf="vectors_lockf",
    syn0_vocab="vectors_vocab",
    syn0_ngrams="vectors_ngrams",
    syn0_all="vectors_ngrams",
    doctag_syn0="vectors_docs",
    index2doctag="offset2doctag",
    docvecs="dv",
    iter="epochs",
)
# Attributes that `SavedVectors` reads, and caches and helpers that mean nothing outside gensim.
INTERNAL_ATTRIBUTE = re.compile(
    r"__.*|(vectors|syn0|doctag_syn0)(_vocab|_ngrams|_all|_docs)?(_lockf|_?norm)?|syn1(neg)?|wv|dv"
    r"|index_to_key|key_to_index|vocab|expandos|norms|doctags|offset2doctag|max_rawint|hash2index"
    r"|ngrams|ngrams_word|buckets_word|compatible_hash|num_ngram_vectors|cum_table|neg_labels"
    r"|random|hashfxn|callbacks|load|load_(fasttext|word2vec)_format"
)
ATTRIBUTE_NAME = re.compile(r"\w{1,200}")
NPY_HEADER_BYTES = 1 << 16


class Sidecar(NamedTuple):
    """An array in the file named after the model and `suffix`, such as `.wv.vectors`."""

    suffix: str


@dataclass(frozen=True)
class _Source:
    name: str
    path: str | None  # None for a pipe or a download, which has no sidecars
    mmap: str | None
    budget: Budget


def read_gensim_pickle(
    location: Location, head: bytes, stream: IO[bytes], mmap: str | None = None
) -> SavedObject:
    """`head` was already read from `stream`. Sidecars are opened on demand, with `mmap`."""
    name, path, budget = get_display_name(location), os.fspath(location), Budget()
    is_file = path != STANDARD_STREAM and not is_remote(path) and os.path.isfile(path)
    budget.add_input(os.path.getsize(path) if is_file else 0)
    pending = [head] if head else []

    def read_chunk(byte_count: int) -> bytes:
        chunk = pending.pop() if pending else stream.read(byte_count)
        if not is_file:  # the stored size is unknown, so estimate it
            budget.add_input(len(zstd.compress(chunk, 1)))
        return chunk

    unpickler = Unpickler(read_chunk, budget)
    try:
        root = unpickler.load()
    except W2VError:
        raise
    except EOFError:
        raise TruncatedFileError(
            f"{name}: is a pickle that is cut short after byte {unpickler.position:,}"
        ) from None
    except ValueError as error:
        raise W2VError(
            f"{name}: is a pickle that cannot be read at byte {unpickler.position:,}: {error}"
        ) from error
    return SavedObject(
        root, _Source(name, os.path.abspath(path) if is_file else None, mmap, budget)
    )


def parse_pickle(data: bytes) -> Any:
    """The value of an uncompressed pickle. Raises EOFError or ValueError if it is damaged."""
    budget = Budget()
    budget.add_input(len(data))
    return Unpickler(io.BytesIO(data).read, budget).load()


class SavedObject:
    """A gensim object as data.

    `attributes` holds plain values, arrays, a `Sidecar` for an array in another file, and a
    `Placeholder` for anything else. A value may share its items exponentially often, so check
    its type before printing, comparing or converting it.
    """

    def __init__(self, value: Any, source: _Source, suffix: str = "") -> None:
        self.name, self.budget = source.name, source.budget
        self._source, self._suffix = source, suffix
        is_object = isinstance(value, Placeholder)
        self.class_name: str = value.name[:80] if is_object else type(value).__name__
        self._state = value.state if is_object and isinstance(value.state, dict) else {}
        with self.translate_errors():
            self.attributes = self._list_attributes(value, suffix)
            for part in ("vocabulary", "trainables"):  # gensim 3.3 to 3.8
                if isinstance(self.attributes.get(part), Placeholder):
                    nested = self._list_attributes(self.attributes.pop(part), f"{suffix}.{part}")
                    self.attributes = nested | self.attributes

    @staticmethod
    def _list_attributes(value: Any, suffix: str) -> dict[str, Any]:
        if not (isinstance(value, Placeholder) and isinstance(value.state, dict)):
            return {}
        attributes = {name: item for name, item in value.state.items() if type(name) is str}
        for name in filter(ATTRIBUTE_NAME.fullmatch, attributes.get("__ignoreds", ())):
            attributes.setdefault(name, None)
        for name in attributes.get("__numpys", ()):
            if not ATTRIBUTE_NAME.fullmatch(name):
                raise ValueError(f"{name[:40]!r} is not a valid name for a sidecar array")
            attributes[name] = Sidecar(f"{suffix}.{name}")
        for old, new in RENAMED_ATTRIBUTES.items():
            if (item := attributes.pop(old, None)) is not None and attributes.get(new) is None:
                attributes[new] = item
        return attributes

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Report a missing attribute, or one of the wrong type, as damage to the file."""
        try:
            yield
        except W2VError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            cause = error if type(error) is ValueError else "an attribute has the wrong type"
            raise W2VError(f"{self.name}: its {self.class_name} cannot be read: {cause}") from error

    @cached_property
    def kind(self) -> str | None:
        """The class of gensim 4 that this object is an instance of, if it is one that w2v has."""
        names = self.attributes.keys()
        if "window" in names and names & {"wv", "index_to_key"}:
            has_ngrams = "max_n" in self.get_child("wv").attributes
            return "Doc2Vec" if "dv" in names else "FastText" if has_ngrams else "Word2Vec"
        if names >= {"index_to_key", "vectors"} and not self.class_name.startswith("Poincare"):
            return "FastTextKeyedVectors" if "max_n" in names else "KeyedVectors"
        if "threshold" in names and names & {"phrasegrams", "vocab"}:
            return "FrozenPhrases" if "phrasegrams" in names else "Phrases"
        return None

    def get_child(self, name: str) -> SavedObject:
        """The object in an attribute. Before gensim 1.0, a model was its own `wv`."""
        if name == "wv" and name not in self.attributes:
            return self
        # gensim 3 named the sidecars of `dv` after `docvecs`.
        is_renamed = name == "dv" and "docvecs" in self._state
        suffix = f"{self._suffix}.{'docvecs' if is_renamed else name}"
        child = SavedObject(self.attributes.get(name), self._source, suffix)
        if "bucket" in self.attributes:  # gensim 3's FastText
            child.attributes.setdefault("bucket", self.attributes["bucket"])
        return child

    def get_number(self, name: str) -> Any:
        """An attribute as a Python bool, int or float, or None if it is anything else."""
        value = self.attributes.get(name)
        value = value.item() if isinstance(value, np.number | np.bool_) else value
        return value if isinstance(value, int | float) and abs(value) < 2**64 else None

    def read_attributes(self) -> dict[str, Any]:
        """The settings and the user's own attributes: all but the weights and gensim's helpers."""
        return {
            name: self.read_array(name) if isinstance(value, Sidecar) else value
            for name, value in self.attributes.items()
            if not INTERNAL_ATTRIBUTE.fullmatch(name)
        }

    def open_array(self, name: str) -> Array | None:
        """None if the attribute is no array. A .npy sidecar is read only as it is indexed."""
        if isinstance(value := self.attributes.get(name), Sidecar):
            with self.translate_errors():
                return self._open_sidecar(value)
        return value if isinstance(value, np.ndarray) else None

    def read_array(self, name: str) -> NDArray[Any] | None:
        return None if (array := self.open_array(name)) is None else self.load_array(array)

    def load_array(self, array: Any) -> NDArray[Any]:
        """Read the result of `open_array` into memory, or map it if `mmap` was given."""
        if not isinstance(array, StoredTensor):
            return cast("NDArray[Any]", array)
        if self._source.mmap:
            return array.map(self._source.mmap)
        require_memory(array.nbytes, f"{self.name}: an array of shape {array.shape}", "map it")
        return array[:]

    def open_matrix(self, name: str, size: int | None = None) -> Array:
        """An array that must be a matrix of numbers, with `size` columns if that is given."""
        if (matrix := self.open_array(name)) is None:
            raise W2VError(f"{self.name}: its {self.class_name} was saved without `{name}`")
        shape, sizes = matrix.shape, [size] if size else range(1, MAX_SIZE + 1)
        if len(shape) != 2 or matrix.dtype.kind not in "fiu" or shape[1] not in sizes:
            raise W2VError(
                f"{self.name}: expected `{name}` to be a matrix of numbers with"
                f" {size or f'1 to {MAX_SIZE:,}'} columns, found {matrix.dtype.name} {shape}"
            )
        return matrix

    def _open_sidecar(self, sidecar: Sidecar) -> Array:
        if (model_path := self._source.path) is None:
            raise W2VError(
                f"{self.name}: needs its sidecar file, which ends in {sidecar.suffix}.npy or .npz;"
                " put both in one local directory"
            )
        candidates = _list_sidecar_paths(model_path, sidecar.suffix)
        path = next(filter(os.path.exists, candidates), candidates[0])
        name = os.path.join(os.path.dirname(self.name), os.path.basename(path))
        with translate_os_errors(name):
            if not stat.S_ISREG((status := os.stat(path)).st_mode):
                raise W2VError(f"{name}: is not a regular file")
            self.budget.add_input(status.st_size)
            with open(path, "rb") as stream:
                if path.endswith(".npz"):
                    return self._read_npz(name, stream)
                file = RandomAccessFile(name, stream)
                head = stream.read(NPY_HEADER_BYTES)
        return StoredTensor(file, "the array", *_locate_array(name, head, file.size))

    def _read_npz(self, name: str, stream: IO[bytes]) -> NDArray[Any]:
        if self._source.mmap:
            raise W2VError(f"{name}: is compressed, so it cannot be mapped") from OSError(
                None, "a compressed array cannot be mapped; load it with mmap=None", name
            )
        guard = partial(translate_decompression_errors, name)
        with guard():
            archive = zipfile.ZipFile(stream)
            entry = archive.getinfo("val.npy")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("NumPy does not use its compression method")
            member = archive.open(entry)
            head = member.read(NPY_HEADER_BYTES)
        start, dtype, shape = _locate_array(name, head, entry.file_size)
        self.budget.charge(2 * entry.file_size)
        require_memory(entry.file_size, name, "unpack it, and map it")
        data = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
        with guard():
            member.seek(start)
            for block in split_row_blocks(len(data), 1):
                if member.readinto(data[block].data) < len(data[block]):  # type: ignore[attr-defined]
                    raise EOFError
        return data.view(dtype).reshape(shape)


def find_sidecar_files(model_path: str) -> list[str]:
    """The files beside a model that are named like the sidecars of its weights."""
    patterns = _list_sidecar_paths(glob.escape(model_path), ".*")
    paths = (path for pattern in patterns for path in glob.glob(pattern))
    return [path for path in paths if INTERNAL_ATTRIBUTE.fullmatch(path.split(".")[-2])]


def _list_sidecar_paths(model_path: str, suffix: str) -> list[str]:
    """gensim's own choice first. The user may have compressed or unpacked the model since."""
    if get_suffix(model_path) in DECOMPRESSORS:
        stem = os.path.splitext(model_path)[0]
        return [f"{model_path}{suffix}.npz", f"{model_path}{suffix}.npy", f"{stem}{suffix}.npy"]
    return [
        f"{model_path}{suffix}.npy",
        *(f"{model_path}{end}{suffix}.npz" for end in (".gz", ".bz2")),
    ]


def _locate_array(
    name: str, head: bytes, file_size: int
) -> tuple[int, np.dtype[Any], tuple[int, ...]]:
    shape, is_column_major, dtype, start = parse_npy_header(name, head)
    is_plain = dtype.itemsize and not (dtype.hasobject or dtype.shape or is_column_major)
    if not (is_plain and shape and 0 <= min(shape) <= max(shape) <= max(file_size, MAX_SIZE)):
        raise W2VError(f"{name}: expected a row-major array of values, found {dtype.name} {shape}")
    if (end := start + math.prod(shape) * dtype.itemsize) > file_size:
        raise TruncatedFileError(
            f"{name}: is cut short: expected {end:,} bytes, found {file_size:,}"
        )
    return start, dtype, shape
