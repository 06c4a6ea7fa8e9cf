"""The part of `KeyedVectors` that stores keys, vectors and attributes, which callers may modify."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from sys import getrefcount
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from w2v.gensim.errors import RemovedAttribute, RenamedAttribute, ReservedAttribute
from w2v.vectors import UnknownWordError, VectorIndex, normalize_rows
from w2v.word2vec import HuffmanTree

REAL = np.float32
INTEGERS = int, np.integer
KEY_TYPES = str, int, np.integer, bytes
Key = Any  # anything hashable
Vector = NDArray[Any]


class KeyedRows:
    # Libraries copy and serialize `__dict__`, so it has gensim's names and no cache.
    __slots__ = ("__dict__", "__weakref__", "_index", "_writer_count")
    _index: VectorIndex | None
    _writer_count: int
    _tree: HuffmanTree | None = None  # of hierarchical softmax; its first leaf is no key

    vocab = ReservedAttribute("key_to_index, index_to_key and get_vecattr(key, 'count')")
    index2word, index2entity = RenamedAttribute("index_to_key"), RenamedAttribute("index_to_key")
    syn0 = RemovedAttribute("vectors")
    syn0norm = RemovedAttribute("get_normed_vectors()")
    vectors_norm = RemovedAttribute("get_normed_vectors()")
    add = RemovedAttribute("add_vectors")
    accuracy = RemovedAttribute("evaluate_word_analogies")

    def __init__(
        self, vector_size: int, count: int = 0, dtype: DTypeLike = REAL, mapfile_path: object = None
    ) -> None:
        self.vector_size = vector_size
        self.index_to_key: list[Key] = [None] * count
        self.key_to_index: dict[Key, int] = {}
        self.next_index = 0  # the first row that `add_vector` may find free
        self.expandos: dict[str, NDArray[Any]] = {}  # each attribute's value for each row
        self.vectors_lockf = np.ones(1, REAL)
        self.vectors = np.zeros((count, vector_size), dtype)
        self.__dict__["norms"], self.mapfile_path = None, mapfile_path

    @property
    def _vectors(self) -> NDArray[Any]:
        """The matrix, for reading only."""
        try:
            matrix: NDArray[Any] = self.__dict__["vectors"]
        except KeyError:  # a pickle's state may have the private name
            matrix = self.__dict__["vectors"] = self.__dict__.pop("_vectors")
        return matrix

    @property
    def vectors(self) -> NDArray[Any]:
        """The caller may write to it, so each use drops the cached norms."""
        self._index = None
        return self._vectors

    @vectors.setter
    def vectors(self, vectors: ArrayLike) -> None:
        self.__dict__["vectors"], self._index = np.asanyarray(vectors), None

    def _get_vector_index(self) -> VectorIndex:
        if getattr(self, "_writer_count", 0):
            return VectorIndex(self._vectors, detect_writes=False)
        if (index := getattr(self, "_index", None)) is None:
            index = self._index = VectorIndex(self._vectors, detect_writes=False)
        return index

    @contextmanager
    def _bypass_cache(self) -> Iterator[None]:
        """While a trainer writes to the matrix, queries cache nothing and writes are in place."""
        self._writer_count, self._index = getattr(self, "_writer_count", 0) + 1, None
        try:
            yield
        finally:
            self._index = None
            self._writer_count -= 1

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __str__(self) -> str:
        return f"{type(self).__name__}<vector_size={self.vector_size}, {len(self)} keys>"

    def _set_keys(self, keys: Iterable[Key]) -> None:
        self.index_to_key = list(keys)
        self.key_to_index = {key: row for row, key in enumerate(self.index_to_key)}

    def get_index(self, key: Key, default: int | None = None) -> int:
        """A key's row. An integer is a row number, unless `key_to_index` has integer keys."""
        if (row := self.key_to_index.get(key)) is not None:
            return row
        if isinstance(key, INTEGERS) and 0 <= key < len(self):
            has_implicit_keys = len(self.key_to_index) < len(self)  # Doc2Vec's integer tags
            if has_implicit_keys or not isinstance(self.index_to_key[0], INTEGERS):
                return int(key)
        if default is None:
            raise UnknownWordError(key)
        return default

    def has_index_for(self, key: Key) -> bool:
        return self.get_index(key, -1) >= 0

    def __contains__(self, key: Key) -> bool:
        return key in self.key_to_index or (not isinstance(key, str) and self.has_index_for(key))

    def _is_one_key(self, keys: Any) -> bool:
        if isinstance(keys, KEY_TYPES):
            return True
        try:
            return keys in self.key_to_index
        except TypeError:  # unhashable
            return False

    def __getitem__(self, keys: Any) -> Vector:
        """A key's vector, or for several keys a matrix."""
        if isinstance(keys, str) or (type(keys) is not list and self._is_one_key(keys)):
            return self.get_vector(keys)
        if not (keys := list(keys)):
            raise ValueError("expected at least one key")
        return self._stack_vectors(keys)

    def get_vector(self, key: Key, norm: bool = False) -> Vector:
        row = self.key_to_index.get(key)
        vector: Vector = self._get_fallback_vector(key) if row is None else self._vectors[row]
        if norm:
            vector = normalize_vector(vector)
        if row is not None or not isinstance(key, str):  # a composed vector stays writable
            vector.setflags(False)  # type: ignore[call-arg]  # `write=False` is slower
        return vector

    word_vec = get_vector

    def _get_fallback_vector(self, key: Key) -> Vector:
        """The vector for an argument that is not in `key_to_index`."""
        vector: Vector = self._vectors[self.get_index(key)]
        return vector

    def _as_vector(self, term: Any, norm: bool) -> Vector:
        return term if isinstance(term, np.ndarray) else self.get_vector(term, norm)

    def _stack_vectors(self, terms: Sequence[Any], norm: bool = False) -> Vector:
        """A row for each key or vector. `norm` leaves the vectors as they are."""
        try:
            rows: Vector = self._vectors.take([self.key_to_index[key] for key in terms], 0)
        except KeyError, TypeError:
            return np.array([self._as_vector(term, norm) for term in terms])
        return normalize_matrix(rows) if norm else rows

    def __setitem__(self, keys: Any, weights: ArrayLike) -> None:
        if not isinstance(keys, list | np.ndarray) and np.size(weights) == self._vectors.shape[1]:
            keys, weights = [keys], np.reshape(weights, (1, -1))
        self.add_vectors(keys, weights, replace=True)

    def add_vector(self, key: Key, vector: ArrayLike) -> int:
        """Fill a row that the constructor's `count` left free, or else append a new key."""
        row = self.next_index
        if row < len(self) and self.index_to_key[row] is None:
            self.vectors[row] = vector
            self.index_to_key[row], self.key_to_index[key] = key, row
        else:
            row = len(self)
            self.add_vectors([key], np.reshape(vector, (1, -1)))
        self.next_index = row + 1
        return self.key_to_index[key]

    def add_vectors(
        self,
        keys: Any,
        weights: ArrayLike,
        extras: Mapping[str, Sequence[Any]] | None = None,
        replace: bool = False,
    ) -> None:
        """Append the new keys. Known ones change only with `replace`. `extras` are attributes."""
        matrix, size = np.asarray(weights, self._vectors.dtype), self._vectors.shape[1]
        if isinstance(keys, KEY_TYPES):
            keys, matrix = [keys], matrix.reshape(1, -1)
        keys, known = list(keys), self.key_to_index
        if matrix.shape != (len(keys), size) and (keys or matrix.size):
            error_type = ValueError if matrix.shape[:1] == (len(keys),) else IndexError
            raise error_type(
                f"expected {size} values for each of {len(keys)} keys, found shape {matrix.shape}"
            )
        new = [index for index, key in enumerate(keys) if key not in known]
        replaced = [index for index, key in enumerate(keys) if key in known] if replace else []
        if new:
            added = matrix if len(new) == len(keys) else matrix[new]
            self.vectors = np.concatenate([self._vectors, added])
            self._append_keys([keys[index] for index in new])
        if replaced:
            self._detach_vectors()
            self.vectors[[known[keys[index]] for index in replaced]] = matrix[replaced]
        for attr, values in (extras or {}).items():
            for index in new + replaced:
                self.set_vecattr(keys[index], attr, values[index])

    def _detach_vectors(self) -> None:
        """Copy a shared matrix, so that a vector that a caller holds keeps its values."""
        matrix = self.vectors
        # Its own references are `__dict__`, `matrix` and the argument.
        is_shared = matrix.base is not None or getrefcount(self._vectors) > 3
        if (is_shared and not getattr(self, "_writer_count", 0)) or not matrix.flags.writeable:
            self.vectors = np.array(matrix)

    def resize_vectors(self, seed: int = 0) -> None:
        """Give each of `index_to_key` a row. New rows are random."""
        self.vectors = prep_vectors((len(self), self.vector_size), self._vectors, seed)
        self.allocate_vecattrs()

    def _append_keys(self, keys: Sequence[Key]) -> None:
        self.key_to_index |= {key: row for row, key in enumerate(keys, len(self))}
        self.index_to_key += keys
        self.allocate_vecattrs()

    def allocate_vecattrs(
        self, attrs: Sequence[str] | None = None, types: Sequence[DTypeLike] | None = None
    ) -> None:
        """Give these attributes, or all that exist, a value for each row."""
        for index, attr in enumerate(list(self.expandos) if attrs is None else attrs):
            dtype = np.dtype(float if types is None else types[index])
            dtype = dtype if dtype.kind in "biufc" else np.dtype(object)
            values = self.expandos[attr] if attr in self.expandos else np.zeros(0, dtype)
            if types is not None and not _can_store(dtype, stored := np.asarray(values).dtype):
                raise TypeError(f"the attribute {attr} has type {stored}, not {types[index]}")
            self.expandos[attr] = resize_rows(values, len(self))

    def set_vecattr(self, key: Key, attr: str, val: Any) -> None:
        self.allocate_vecattrs([attr], [type(val)])
        self.expandos[attr][self.get_index(key)] = val

    def get_vecattr(self, key: Key, attr: str) -> Any:
        row = self.get_index(key)
        if (tree := self._tree) and attr in ("code", "point") and attr not in self.expandos:
            path = slice(*tree.starts[row + 1 : row + 3])
            return (tree.labels if attr == "code" else tree.nodes)[path]
        return self.expandos[attr][row]

    def _get_counts(self) -> NDArray[np.int64]:
        """0 for a key that was never counted."""
        return resize_rows(self.expandos.get("count", np.zeros(0)), len(self)).astype(np.int64)

    def sort_by_descending_frequency(self) -> None:
        """Of keys with equal counts, the later comes first."""
        if not len(self):
            return
        self.allocate_vecattrs()
        order = np.argsort(self.expandos["count"], kind="stable")[::-1]
        self._reorder(order)
        self._set_keys(self.index_to_key[row] for row in order.tolist())
        self.expandos = {attr: values[order] for attr, values in self.expandos.items()}

    def _reorder(self, order: NDArray[np.intp]) -> None:
        if len(self._vectors):  # a model has keys before it has vectors
            self.vectors = self._vectors[order]

    @property
    def norms(self) -> Vector:
        norms = self._get_vector_index().norms if len(self) else np.zeros(0)
        return norms.astype(get_float_dtype(self._vectors))

    @norms.setter
    def norms(self, _: object) -> None:
        self._index = None

    def fill_norms(self, force: bool = False) -> None:
        """Call it with `force` after writing through an earlier reference to `vectors`."""
        if force:
            self._index = None

    def get_normed_vectors(self) -> Vector:
        return normalize_matrix(self._vectors)

    def unit_normalize_all(self) -> None:
        np.copyto(self.vectors, self.get_normed_vectors())

    def init_sims(self, replace: bool = False) -> None:
        if replace:
            self.unit_normalize_all()


def _can_store(value_dtype: np.dtype[Any], array_dtype: np.dtype[Any]) -> bool:
    are_integers = {value_dtype.kind, array_dtype.kind} <= {"i", "u"}
    return are_integers or np.can_cast(value_dtype, array_dtype, "same_kind")


def get_float_dtype(array: NDArray[Any]) -> np.dtype[Any]:
    """The type of what is computed from `array`: its own, or float64 for integers."""
    return array.dtype if array.dtype.kind == "f" else np.dtype(np.float64)


def normalize_matrix(matrix: NDArray[Any]) -> Vector:
    """A copy whose rows have norm 1. A zero row stays zero."""
    if matrix.dtype == REAL:
        return normalize_rows(np.ascontiguousarray(matrix))
    norms = np.linalg.norm(matrix.astype(np.float64, copy=False), axis=1, keepdims=True)
    return np.asarray(matrix / np.where(norms, norms, 1), get_float_dtype(matrix))


def normalize_vector(vector: ArrayLike) -> Vector:
    result: Vector = normalize_matrix(np.asarray(vector)[None])[0]
    return result


def prep_vectors(
    target_shape: tuple[int, int],
    prior_vectors: NDArray[Any] | None = None,
    seed: int = 0,
    dtype: Any = REAL,
) -> NDArray[Any]:
    """`prior_vectors`, extended to `target_shape` by uniform values within 1 / size of zero."""
    prior = np.zeros((0, 0)) if prior_vectors is None else prior_vectors
    if prior.shape == target_shape:
        return prior
    matrix = (np.random.default_rng(seed).random(target_shape, dtype) * 2 - 1) / target_shape[1]
    matrix[: len(prior), : prior.shape[1]] = prior
    return np.asarray(matrix)


def resize_rows(array: NDArray[Any], row_count: int) -> NDArray[Any]:
    """The array itself if it has `row_count` rows, or else a truncated or zero-padded copy."""
    if len(array) == row_count:
        return array
    resized = np.zeros((row_count, *array.shape[1:]), array.dtype)
    resized[: len(array)] = array[:row_count]
    return resized
