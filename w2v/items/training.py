"""What a saved model keeps of its sessions, in tensors beside its vectors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import EncodedCorpus
from w2v.corpus.lines import MaskedCorpus, read_line_blocks
from w2v.corpus.tokens import MARK_COUNT
from w2v.items.cooccurrences import Cooccurrences
from w2v.items.ranker import DEFAULT_WEIGHTS, Ranker
from w2v.items.sessions import (
    Items,
    Offsets,
    Sessions,
    compute_sketch,
    merge_sketches,
    read_sessions,
)
from w2v.runtime.log import get_logger
from w2v.vectors import WordVectors

type Tensors = Mapping[str, NDArray[Any]]

# WEIGHTS has a row for sessions of one item, and a row for longer ones.
SKETCH, WEIGHTS, SAMPLE_SIZE = "sessions.sketch", "ranker.weights", "ranker.sample_size"
COOCCURRENCES = tuple(f"cooccurrences.{field.name}" for field in fields(Cooccurrences))
# The ranker's sample takes at most this many last items, and this fraction of all tokens.
MAX_SAMPLE_SIZE, MAX_SAMPLE_FRACTION = 5000, 0.05
MAX_SAMPLE_LENGTH = 1000  # the latest items of a sampled session

log = get_logger(__name__)


class Model(Protocol):
    """A `Word2Vec`."""

    extra_tensors: Tensors

    def vectors(self) -> WordVectors: ...


def read_item_tensors(model: Model | WordVectors) -> Tensors:
    """Those that `model` was trained or saved with, if any."""
    if not isinstance(model, WordVectors):
        return model.extra_tensors or read_item_tensors(model.vectors())
    file, names = model.saved_model, (SKETCH, WEIGHTS, SAMPLE_SIZE, *COOCCURRENCES)
    return {name: file.read_tensor(name) for name in names if name in file} if file else {}


def unpack_cooccurrences(tensors: Tensors, item_count: int) -> Cooccurrences:
    if WEIGHTS not in tensors:
        return Cooccurrences.create_empty(item_count)
    return Cooccurrences(*(tensors[name] for name in COOCCURRENCES)).resize(item_count)


def build_item_tensors(
    corpus: EncodedCorpus,
    row_map: Items,
    row_count: int,
    old: Tensors,
    seed: int,
    train_vectors: Callable[[EncodedCorpus], WordVectors] | None,
) -> Tensors:
    """`old` with the sessions of `corpus` added. Without `train_vectors`, only the sketch.

    `row_map` has each id's row in the model, or -1. `train_vectors` trains such rows on a corpus.
    """

    def read_rows(source: EncodedCorpus) -> Iterator[Sessions]:
        return (sessions.map_items(row_map) for sessions in read_sessions(source))

    tensors = dict(old)
    tensors[SKETCH] = compute_sketch(read_rows(corpus))
    if SKETCH in old:  # an update may repeat the old sessions
        tensors[SKETCH] = merge_sketches(old[SKETCH], tensors[SKETCH], np.maximum)
    if not train_vectors:
        return tensors
    base = unpack_cooccurrences(old, row_count)
    tensors.setdefault(WEIGHTS, np.stack([DEFAULT_WEIGHTS] * 2))
    tensors.setdefault(SAMPLE_SIZE, np.zeros(1, np.int64))
    positions = _sample_last_positions(corpus, row_map, seed)
    # An update may repeat answers that `old` has counted, so it refits only on a larger sample.
    if len(positions) > tensors[SAMPLE_SIZE][0]:
        log.info("Fitting the ranker to the last items of %d sessions", len(positions))
        masked = MaskedCorpus(corpus, positions)
        vectors = train_vectors(masked)
        ranker = Ranker(vectors, base.add_sessions(partial(read_rows, masked)), DEFAULT_WEIGHTS)
        sample = _read_sessions_until(corpus, positions).map_items(row_map)
        queries = sample.select_items(sample.ages == 1), sample.remove_last_items()
        answers = sample.get_items_at_age(0)
        weights = np.stack([ranker.fit_weights(sessions, answers) for sessions in queries])
        tensors |= {WEIGHTS: weights, SAMPLE_SIZE: np.array([len(positions)])}
        del vectors, ranker
    cooccurrences = base.add_sessions(partial(read_rows, corpus))
    return tensors | dict(zip(COOCCURRENCES, vars(cooccurrences).values(), strict=True))


def _sample_last_positions(corpus: EncodedCorpus, row_map: Items, seed: int) -> Offsets:
    """The ascending positions of the last items of random lines that end in two different rows."""
    size = min(MAX_SAMPLE_SIZE, int(MAX_SAMPLE_FRACTION * corpus.length))
    random, start = np.random.default_rng(seed), 0
    positions, keys = np.empty(0, np.int64), np.empty(0)
    for ids in read_line_blocks(corpus):
        marks = np.flatnonzero(ids < MARK_COUNT)
        last = marks[np.diff(marks, prepend=-1) > 2] - 1
        queries, answers = row_map[ids[last - 1]], row_map[ids[last]]
        last = last[(queries >= 0) & (answers >= 0) & (queries != answers)]
        keys = np.append(keys, random.random(len(last)))
        kept = np.argsort(keys)[:size]
        positions, keys = np.append(positions, start + last)[kept], keys[kept]
        start += len(ids)
    return np.sort(positions)


def _read_sessions_until(corpus: EncodedCorpus, positions: Offsets) -> Sessions:
    sessions = []
    for position in positions.tolist():
        ids = np.empty(min(position + 1, MAX_SAMPLE_LENGTH), np.uint32)
        corpus.read_into(position + 1 - len(ids), ids)
        sessions.append(ids[np.flatnonzero(ids < MARK_COUNT).max(initial=-1) + 1 :].tolist())
    return Sessions.from_lists(sessions)
