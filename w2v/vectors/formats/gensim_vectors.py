"""The vectors, counts, n-grams and Huffman tree in a saved object of any gensim version."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import to_bytes
from w2v.errors import W2VError
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.formats._unpickling import Placeholder
from w2v.vectors.formats.gensim_pickles import SavedObject
from w2v.vectors.geometry import Matrix
from w2v.vectors.subwords import MAX_NGRAM_LENGTH, Ngrams, Subwords

FNV_OFFSET, FNV_PRIME = 2166136261, 16777619
MAX_TREE_DEPTH = 100  # positive 64-bit counts give no deeper tree


def open_word_vectors(saved: SavedObject) -> SavedVectors:
    """The word vectors of a model, or of a `KeyedVectors`."""
    if saved.kind in (None, "Phrases", "FrozenPhrases"):
        raise W2VError(
            f"{saved.name}: is a Python pickle of type {saved.class_name}, not a vector file or"
            " gensim's word vectors; load it in Python, and save its matrix with numpy.save"
        )
    return SavedVectors(saved.get_child("wv"))


def read_settings(saved: SavedObject) -> dict[str, Any]:
    """The settings that define a model, under w2v's names."""
    names = ("window", "sample", "negative", "ns_exponent", "hs", "sg", "shrink_windows")
    settings = {name: value for name in names if (value := saved.get_number(name)) is not None}
    if settings:
        settings["cbow"] = not settings.pop("sg", False)
        settings["fixed_window"] = not settings.pop("shrink_windows", True)
        settings["hs"] = bool(settings.get("hs"))
        settings["negative"] = max(int(settings.get("negative", 0)), 0)
    return settings


class SavedVectors:
    """The keys, rows and per-key attributes of a `KeyedVectors`, checked against each other.

    `rows` is `vectors`, or if `is_composed` then `vectors_vocab`: gensim 4 saves only the parts
    of a fastText model's vectors.
    """

    def __init__(self, saved: SavedObject) -> None:
        self.saved, attributes = saved, saved.attributes
        has_ngrams = attributes.get("vectors_ngrams") is not None and "max_n" in attributes
        self._has_current_hash = bool(saved.get_number("compatible_hash"))
        self.is_composed = attributes.get("vectors") is None and "vectors_vocab" in attributes
        name = "vectors_vocab" if self.is_composed else "vectors"
        with saved.translate_errors():
            if "vectors_docs" in attributes and "doctags" in attributes:  # before gensim 4
                self.rows = saved.open_matrix("vectors_docs")
                tags = _require_list(attributes["offset2doctag"], "offset2doctag")
                saved.budget.charge(100 * len(self.rows))
                self.keys = [*range(len(self.rows) - len(tags)), *tags]
            else:
                self.rows = saved.open_matrix(name)
                self.keys = _require_list(attributes.get("index_to_key"), "index_to_key")
            self.size: int = self.rows.shape[1]
            if len(self.rows) != len(self.keys):
                raise ValueError(f"it has {len(self.keys):,} keys and {len(self.rows):,} vectors")
            # Callers may build the same table again, without a time limit.
            self.key_to_index = dict(zip(saved.budget.iterate_keys(self.keys), count()))
            for key in self.keys:
                if isinstance(key, Placeholder):
                    raise ValueError(f"a key is an instance of the class {key.name[:80]}")
            self.expandos = self._read_expandos()
            self.subwords = self._read_subwords() if has_ngrams else None

    def get_counts(self) -> NDArray[np.int64] | None:
        counts = self.expandos.get("count")
        if counts is None or counts.dtype.kind not in "fiu":
            return None
        return np.asarray(np.clip(np.nan_to_num(counts.astype(float)), 0, 2**53), np.int64)

    def compose_vectors(self, row_count: int) -> Matrix:
        """The first vectors as float32, each averaged with its key's n-gram rows, if any."""
        vectors = np.empty((row_count, self.size), np.float32)
        subwords = self.subwords if self.is_composed else None
        with np.errstate(all="ignore"):  # the caller reports a row that is not finite
            for block in split_row_blocks(row_count, self.size):
                rows = vectors[block]
                rows[:] = self.rows[block.start : block.start + len(rows)]
                if subwords:
                    words = list(map(str, self.keys[block.start : block.start + len(rows)]))
                    sums, counts = subwords.sum_ngram_rows(words, count_missing=True)
                    rows[:] = (rows + sums) / (counts[:, None] + 1).astype(np.float32)
        return vectors

    def read_own_rows(self) -> NDArray[Any]:
        """`vectors_vocab`. If the file has the vectors, the rows that compose to exactly those."""
        rows = self.saved.load_array(self.rows)
        if self.is_composed or not self.subwords:
            return rows
        sums, counts = self.subwords.sum_ngram_rows(list(map(str, self.keys)), count_missing=True)
        with np.errstate(all="ignore"):
            return np.asarray(rows * (counts[:, None] + 1).astype(np.float32) - sums, np.float32)

    def _read_expandos(self) -> dict[str, NDArray[Any]]:
        attributes, key_count = self.saved.attributes, len(self.keys)
        if (expandos := attributes.get("expandos")) is None:
            return self._convert_vocab(attributes.get("vocab") or {})
        for name, values in expandos.items():
            if not (isinstance(name, str) and isinstance(values, np.ndarray) and values.ndim == 1):
                raise ValueError("`expandos` holds a value that is not an array")
        self.saved.budget.charge(sum(key_count * values.itemsize for values in expandos.values()))
        # gensim extends an attribute only when it is next set.
        return {
            name: np.concatenate([array[:key_count], np.zeros_like(array, shape=padding)])
            for name, array in expandos.items()
            for padding in [max(key_count - len(array), 0)]
        }

    def _convert_vocab(self, vocab: dict[Any, Any]) -> dict[str, NDArray[Any]]:
        """gensim 3 has an object for each key, which holds its attributes."""
        entries = map(vocab.get, self.saved.budget.iterate_keys(self.keys))
        states: list[dict[Any, Any]] = [entry.state if entry else {} for entry in entries]
        self.saved.budget.charge(8 * sum(map(len, states)))
        names = dict.fromkeys(name for state in states for name in state if type(name) is str)
        self.saved.budget.charge(24 * len(names) * len(states))
        expandos: dict[str, NDArray[Any]] = {}
        for name in filter("index".__ne__, names):
            values = [state.get(name) for state in states]
            are_numbers = all(isinstance(value, int | float | np.number | None) for value in values)
            expandos[name] = (
                np.array([value or 0 for value in values])
                if are_numbers
                else np.fromiter(values, object)
            )
        return expandos

    def _read_subwords(self) -> Subwords | None:
        saved = self.saved
        min_n, max_n = (int(saved.get_number(name)) for name in ("min_n", "max_n"))
        if max_n < (min_n := max(min_n, 1)) or saved.get_number("bucket") == 0:
            return None
        table = saved.open_matrix("vectors_ngrams", self.size)
        bucket = int(
            saved.get_number("bucket") or (len(table) if self._has_current_hash else 2_000_000)
        )
        if not (max_n <= MAX_NGRAM_LENGTH and 0 < bucket < 2**31):
            raise ValueError(f"it has max_n={max_n} and bucket={bucket}")
        words, ngrams = list(map(str, self.keys)), Ngrams(min_n, max_n, bucket, False, signed=True)
        saved.budget.charge((16 + self.size / 4) * (max_n - min_n + 1) * sum(map(len, words)))
        if table.dtype != np.float32:
            table = table[:].astype(np.float32)
        if self._has_current_hash and not saved.attributes.get("hash2index"):
            if len(table) != bucket:
                raise ValueError(f"it has bucket={bucket:,} and {len(table):,} n-gram vectors")
            is_inline = isinstance(table, np.ndarray)
            table = np.ascontiguousarray(table) if is_inline else table
            return Subwords(ngrams, np.arange(bucket, dtype=np.uint32), table, self.size)
        buckets, rows = self._map_buckets(words, ngrams)
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(table):
            raise ValueError(f"an n-gram's row is not among the {len(table):,} that it has")
        saved.budget.charge(4 * len(rows) * self.size)
        return Subwords(ngrams, buckets.astype(np.uint32), table[:][rows], self.size)

    def _map_buckets(
        self, words: list[str], ngrams: Ngrams
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The buckets in use and their rows. Before gensim 3.7, only those had a row.

        The hash also read code points, where fastText's reads bytes. So an n-gram that is not
        ASCII moves to its bucket under fastText's hash.
        """
        attributes, bucket = self.saved.attributes, ngrams.bucket
        row_by_bucket = {**(attributes.get("hash2index") or {})}
        row_by_ngram = attributes.get("ngrams") or {}  # before gensim 3.3
        if not (row_by_ngram or self._has_current_hash):
            padded = [f"<{word}>" for word in words if not word.isascii()]
            lengths = range(ngrams.minn, ngrams.maxn + 1)
            self.saved.budget.charge((100 + 8 * ngrams.maxn) * len(lengths) * sum(map(len, padded)))
            unique = dict.fromkeys(
                word[i : i + n]
                for word in padded
                for n in lengths
                for i in range(len(word) - n + 1)
            )
            hashes = _compute_fnv_hashes(np.array(list(unique), "U"), np.uint32) % bucket
            pairs = zip(unique, map(row_by_bucket.get, hashes.tolist()), strict=True)
            row_by_ngram = {ngram: row for ngram, row in pairs if row is not None}
        if any(len(ngram) > ngrams.maxn for ngram in row_by_ngram):
            raise ValueError(f"an n-gram is longer than max_n={ngrams.maxn}")
        encoded = np.array(list(map(to_bytes, row_by_ngram)), "S")
        hashes = _compute_fnv_hashes(encoded, np.int8) % bucket
        row_by_bucket |= zip(hashes.tolist(), row_by_ngram.values(), strict=True)
        buckets = np.fromiter(row_by_bucket, np.int64)
        order = np.argsort(buckets)
        order = order[(buckets[order] >= 0) & (buckets[order] < bucket)]
        return buckets[order], np.fromiter(row_by_bucket.values(), np.int64)[order]


def _compute_fnv_hashes(strings: NDArray[Any], unit: type[np.integer[Any]]) -> NDArray[np.uint32]:
    """32-bit FNV-1a of each string of an array, read as values of type `unit`."""
    hashes = np.full(len(strings), FNV_OFFSET, np.uint32)
    for column in strings[:, None].view(unit).T:
        hashes = np.where(column, (hashes ^ column.astype(np.uint32)) * FNV_PRIME, hashes)
    return hashes


def convert_gensim_tree(
    codes: NDArray[Any], points: NDArray[Any]
) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    """`HuffmanTree`'s leaf and inner links for each key's path, or None if they form no tree.

    gensim numbers the inner nodes towards the root, so node n has row `len(codes) - 2 - n` of
    `syn1`. Its code 0 is our label 1.
    """
    if not len(codes) == len(points) > 1 or not all(map(_is_path, codes, points, strict=True)):
        return None
    lengths = np.fromiter(map(len, codes), np.int64)
    ends, node_count = np.cumsum(lengths), len(codes) - 1
    nodes = node_count - 1 - np.concatenate(list(points)).astype(np.int64)
    links = 2 * nodes + (np.concatenate(list(codes)) == 0)
    steps = np.delete(np.arange(len(nodes)), ends - 1)  # from an inner node to the next
    children, inner_links = nodes[steps + 1], np.zeros(node_count, np.int64)
    if (
        nodes[ends - lengths].any()
        or not ((nodes[steps] < children) & (children < node_count)).all()
    ):
        return None
    inner_links[children] = links[steps]
    return (links[ends - 1], inner_links) if (inner_links[children] == links[steps]).all() else None


def _is_path(code: Any, point: Any) -> bool:
    if not (isinstance(code, np.ndarray) and isinstance(point, np.ndarray)):
        return False
    are_integers = code.dtype.kind in "iu" and point.dtype.kind in "iu"
    return (
        are_integers
        and code.shape == point.shape == (code.size,)
        and 0 < code.size <= MAX_TREE_DEPTH
    )


def _require_list(value: Any, name: str) -> list[Any]:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return value.tolist()  # type: ignore[no-any-return]
    if not isinstance(value, list | tuple):
        raise ValueError(f"`{name}` is not a list")
    return list(value)
