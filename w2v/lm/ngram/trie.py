"""The n-grams of a back-off model as sorted arrays, in memory or in a model file."""

from collections.abc import Sequence
from itertools import pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.errors import W2VError
from w2v.lm.language_model import END, START, UNK, UNK_SPELLINGS, Floats, Ids
from w2v.lm.ngram._trie import NOT_FOUND, Step, bincount
from w2v.runtime.threads import ThreadPool, resolve_thread_count
from w2v.storage.container import ModelFile
from w2v.storage.tensors import StoredTensor

Nodes = NDArray[np.uint32]
Indices = NDArray[np.int64]

MAX_NODES = 2**32 - 2
LOG_ZERO = -99.0  # as ARPA files spell it
NO_BACKOFFS, NO_CHILDREN = np.empty(0, np.float32), np.empty(0, np.uint32)
# The cost of searching in the file, per call and per token, in bytes of sequential reading.
CALL_BYTES, TOKEN_BYTES = 2 << 20, 64 << 10
SMALL_BYTES = 16 << 20  # a smaller model is loaded at once


class Level(NamedTuple):
    """The n-grams of one length, sorted by their ids. A node is an index in this order.

    The n-grams that continue node i are the next level's from `children[i]` to `children[i + 1]`.
    A unigram's node is its word's id. The last level has no back-off weights and no children.
    """

    last_words: Ids
    log_probabilities: Floats
    log_backoffs: Floats = NO_BACKOFFS
    children: Nodes = NO_CHILDREN


FIELD_TYPES = dict(zip(Level._fields, map(np.dtype, ["i4", "f4", "f4", "u4"]), strict=True))


class StoredLevel(NamedTuple):
    """The fields of a `Level`."""

    last_words: StoredTensor
    log_probabilities: StoredTensor
    log_backoffs: StoredTensor
    children: StoredTensor

    def load(self) -> Level:
        return Level(*(tensor[:] for tensor in self))


class StoredLevels(Sequence[Level]):
    """Levels that stay in their file while little text is scored.

    The first indexing reads and validates all of them, and closes the file.
    """

    def __init__(self, file: ModelFile, word_count: int, threads: int | None) -> None:
        self._name, self._word_count, self._threads = file.name, word_count, threads
        order = file.details.get("order")
        self._stored = [
            StoredLevel(*(file.get_lazy_tensor(f"{length}.{field}") for field in FIELD_TYPES))
            for length in range(1, 1 + order if isinstance(order, int) else 0)
        ]
        if not self._have_valid_shapes():
            raise create_corrupt_trie_error(self._name)
        self.sizes = [len(level.last_words) for level in self._stored]
        self._loaded: list[Level] = []
        self._lock = Lock()
        # Once searches have cost as much as reading the whole model, it is read whole.
        self._budget_bytes = sum(tensor.nbytes for level in self._stored for tensor in level)
        if self._budget_bytes < SMALL_BYTES:
            self._read()

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> Any:
        return (self._loaded or self._read())[index]

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the arrays, since the open file cannot go to another process."""
        return list, (self[:],)

    def score_in_file(self, ids: Ids) -> Floats | None:
        """The scores of `add_contexts`, or None once loading all levels is faster."""
        self._budget_bytes -= CALL_BYTES + TOKEN_BYTES * len(ids)
        if self._budget_bytes < 0 or not (levels := self._stored):
            return None
        scores, indices = levels[0].log_probabilities[ids], np.arange(len(ids))
        contexts = np.roll(ids, 1).astype(np.int64)
        contexts[contexts == END] = START
        for shorter, longer in pairwise(levels):
            nodes, hit = self._find(shorter, longer, contexts, ids[indices])
            scores[indices[hit]] = longer.log_probabilities[nodes[hit]]
            missed_indices, missed_contexts = indices[~hit], contexts[~hit]
            scores[missed_indices] += shorter.log_backoffs[missed_contexts]
            continues = hit & (ids[indices] != END)
            indices, contexts = indices[continues] + 1, nodes[continues]
        if not np.isfinite(scores).all():
            raise create_corrupt_trie_error(self._name)
        return scores

    def _find(
        self, shorter: StoredLevel, longer: StoredLevel, parents: Indices, words: Ids
    ) -> tuple[Indices, NDArray[np.bool_]]:
        """The node that continues each parent with its word, and whether there is one."""
        nodes, stops = shorter.children[np.array([parents, parents + 1])].astype(np.int64)
        sizes = stops - nodes
        if (sizes < 0).any() or (stops > len(longer.last_words)).any():
            raise create_corrupt_trie_error(self._name)
        while len(active := np.flatnonzero(sizes > 1)):
            half = sizes[active] // 2
            nodes[active] += half * (longer.last_words[nodes[active] + half] <= words[active])
            sizes[active] -= half
        hit = sizes > 0
        hit[hit] = longer.last_words[nodes[hit]] == words[hit]
        return nodes, hit

    def _have_valid_shapes(self) -> bool:
        levels = self._stored
        return (
            bool(levels)
            and len(levels[0].last_words) == self._word_count
            and all(
                (tensor.dtype, len(tensor.shape)) == (dtype, 1)
                for level in levels
                for tensor, dtype in zip(level, FIELD_TYPES.values(), strict=True)
            )
            and all(len(level.last_words) == len(level.log_probabilities) for level in levels)
            and all(
                len(level.last_words) == len(level.log_backoffs) == len(level.children) - 1
                for level in levels[:-1]
            )
        )

    def _read(self) -> list[Level]:
        """Copy the levels: the compiled walk checks no bounds, and a file can change."""
        with self._lock:
            if self._loaded:
                return self._loaded
            # Not `map_in_order`, whose threads would wait for the semaphore held by scoring.
            with ThreadPool(resolve_thread_count(self._threads)) as pool:
                levels = list(pool.map(StoredLevel.load, self._stored))
            if not _are_valid(levels, self._word_count):
                raise create_corrupt_trie_error(self._name)
            self._loaded, self._stored = levels, []
        return levels


def create_corrupt_trie_error(name: str) -> W2VError:
    return W2VError(f"{name}: is damaged: the offsets, shapes or values of its n-grams are invalid")


def compute_child_offsets(parents: Nodes, parent_count: int) -> Nodes:
    """`Level.children`, from the parent of each node of the next level."""
    offsets = np.zeros(parent_count + 1, np.uint32)
    np.cumsum(bincount(parents, parent_count), out=offsets[1:], dtype=np.uint32)
    return offsets


def _are_valid(levels: Sequence[Level], word_count: int) -> bool:
    """Whether the compiled loops, which check no bounds, can search levels of valid shapes."""
    return (
        all(_has_valid_values(level, word_count) for level in levels)
        and np.array_equal(levels[0].last_words, np.arange(word_count))
        and all(_has_valid_offsets(*pair) for pair in pairwise(levels))
    )


def _has_valid_values(level: Level, word_count: int) -> bool:
    return bool(
        level.last_words.view(np.uint32).max(initial=0) < word_count
        and np.isfinite(level.log_probabilities).all()
        and np.isfinite(level.log_backoffs).all()
    )


def _has_valid_offsets(shorter: Level, longer: Level) -> bool:
    children = shorter.children
    return bool(
        (children[0], children[-1]) == (0, len(longer.last_words))
        and (children[:-1] <= children[1:]).all()
    )


def merge_unk_spellings(
    words: Sequence[str], levels: Sequence[Level]
) -> tuple[Sequence[str], Sequence[Level]]:
    """Merge `<UNK>` and its like into `<unk>`, since other toolkits read them as one word.

    `<unk>` gets their summed probability, and the continuations of the likeliest. No other word's
    probability changes, so the back-off weights stay valid.
    """
    is_unk = np.array([word in UNK_SPELLINGS for word in words])
    if len(unks := np.flatnonzero(is_unk)) == 1:
        return words, levels
    is_retained = ~is_unk | (np.arange(len(words)) == UNK)
    new_ids = np.where(is_unk, UNK, is_retained.cumsum() - 1).astype(np.int32)
    is_context = ~is_unk
    is_context[unks[levels[0].log_probabilities[unks].argmax()]] = True

    merged: list[Level] = []
    # The new node of each old node of the level before, or -1 if its continuations are dropped.
    new_nodes = np.zeros(1, np.int64)
    for length, level in enumerate(levels, 1):
        parents = new_nodes.repeat(np.diff(levels[length - 2].children) if merged else len(words))
        nodes = np.flatnonzero(parents >= 0)
        last = level.last_words[nodes]
        keys = parents[nodes] * len(words) + new_ids[last]
        order = np.lexsort([~is_context[last], keys])
        nodes = nodes[order[np.unique(keys[order], return_index=True)[1]]]
        if not len(nodes):
            merged[-1] = Level(merged[-1].last_words, merged[-1].log_probabilities)
            break
        last, logs = level.last_words[nodes], level.log_probabilities[nodes]
        ngrams = get_ngrams(levels[:length], nodes[is_unk[last]])
        total = np.zeros(len(ngrams))
        for unk in unks:
            ngrams[:, -1] = unk
            total += 10.0 ** _score_ngrams(levels, ngrams).astype(np.float64)
        logs[is_unk[last]] = np.log10(total.clip(max=1))
        if merged:
            children = compute_child_offsets(
                parents[nodes].astype(np.uint32), len(merged[-1].last_words)
            )
            merged[-1] = merged[-1]._replace(children=children)
        merged.append(Level(new_ids[last], logs))
        if length < len(levels):
            backoffs = np.where(is_context[last], level.log_backoffs[nodes], np.float32(0))
            merged[-1] = merged[-1]._replace(log_backoffs=backoffs)
        new_nodes = np.full(len(level.last_words), -1)
        new_nodes[nodes] = np.where(is_context[last], np.arange(len(nodes)), -1)
    return [word for word, keep in zip(words, is_retained, strict=True) if keep], merged


def get_ngrams(levels: Sequence[Level], nodes: NDArray[np.intp]) -> Ids:
    """The word ids of `nodes` of the last level, one row per node."""
    columns = [levels[-1].last_words[nodes]]
    for level in reversed(levels[:-1]):
        nodes = level.children.searchsorted(nodes, "right") - 1
        columns.append(level.last_words[nodes])
    return np.column_stack(columns[::-1])


def _score_ngrams(levels: Sequence[Level], ngrams: Ids) -> Floats:
    """log10 P(last word | the others) for each row, backing off from unlisted n-grams."""
    length = ngrams.shape[1]
    if length == 1:
        return levels[0].log_probabilities[ngrams[:, 0]]
    logs = _score_ngrams(levels, ngrams[:, 1:])
    rows, contexts = _find_nodes(levels, ngrams[:, :-1])
    logs[rows] += levels[length - 2].log_backoffs[contexts]
    rows, nodes = _find_nodes(levels, ngrams)
    logs[rows] = levels[length - 1].log_probabilities[nodes]
    return logs


def _find_nodes(levels: Sequence[Level], ngrams: Ids) -> tuple[NDArray[np.intp], Nodes]:
    """The rows that are listed n-grams, and their nodes."""
    rows, nodes = np.arange(len(ngrams)), ngrams[:, 0].astype(np.uint32)
    for column, pair in enumerate(pairwise(levels[: ngrams.shape[1]]), 1):
        nodes = Step(*pair).find(nodes, ngrams[rows, column])
        rows, nodes = rows[nodes != NOT_FOUND], nodes[nodes != NOT_FOUND]
    return rows, nodes
