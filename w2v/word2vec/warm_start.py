"""Continued training of word2vec: what a model or a vector file brings to a new run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from w2v.corpus import SENTENCE_END
from w2v.io import Location, open_input
from w2v.runtime.log import get_logger
from w2v.training.config import TrainingConfig
from w2v.training.pretrained import Indices, PretrainedVectors, UpdateCounts, interpolate_rows
from w2v.training.pretrained_space import PretrainedSpaceTransform
from w2v.vectors import WordVectors, is_pickle
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.whitening import can_whiten
from w2v.word2vec.huffman import HuffmanTree
from w2v.word2vec.model import KIND, TRAINING_TENSORS, WORD_OUTPUTS, Word2Vec
from w2v.word2vec.presets import SMOOTH
from w2v.word2vec.settings import TrainSettings
lazy from w2v.vectors.formats.gensim_pickles import SavedObject, read_gensim_pickle
lazy from w2v.vectors.formats.gensim_vectors import (
    convert_gensim_tree,
    open_word_vectors,
    read_settings,
)

type Init = Location | WordVectors | Word2Vec
type Config = TrainingConfig[TrainSettings]

log = get_logger(__name__)


def load_warm_start(init: Init, freeze: bool = False) -> WarmStart:
    details: Mapping[str, Any] = {}
    tables: Mapping[str, Any] = {}
    if isinstance(init, Word2Vec):
        start = PretrainedVectors("the given model", init.vectors())
        details, tables = init.serialize(start.vectors)
    else:
        start = PretrainedVectors.load(init)
        file = start.vectors.saved_model
        # The other tables do not fit a model of which only the first rows were loaded.
        if file and file.kind == KIND and file.get_shape("vectors")[0] == len(start.vectors):
            details = file.details
            tables = {name: file.get_lazy_tensor(name) for name in TRAINING_TENSORS if name in file}
        elif not isinstance(init, WordVectors) and (saved := _open_gensim_model(init)):
            return _convert_gensim_model(saved, start, bool(freeze))
    if details.get("lifted") and not freeze:
        tables = {}  # they were trained in a transformed space, and are invalid for `vectors`
    return WarmStart(start.name, start.vectors, bool(freeze), details, tables)


def _open_gensim_model(location: Location) -> SavedObject | None:
    if not os.path.isfile(location):  # a pipe cannot be read again
        return None
    with open_input(location) as stream:
        head = stream.read(16)
        saved = read_gensim_pickle(location, head, stream) if is_pickle(head) else None
    return saved if saved and saved.kind in ("Word2Vec", "FastText") else None


def _convert_gensim_model(saved: SavedObject, start: PretrainedVectors, freeze: bool) -> WarmStart:
    vectors, expandos = start.vectors, open_word_vectors(saved).expandos
    settings, tables = read_settings(saved) | {"size": vectors.size}, dict[str, Any]()
    for table, name in ("context", "syn1neg"), ("tree", "syn1"):
        if saved.attributes.get(name) is not None:
            matrix = saved.open_matrix(name, vectors.size)
            tables |= {table: matrix} if len(matrix) == len(vectors) else {}
    if (nodes := tables.pop("tree", None)) is not None and expandos.keys() >= {"code", "point"}:
        links = convert_gensim_tree(expandos["code"], expandos["point"])
        if links and len(links[0]) == len(vectors) == len(set(vectors.spellings)):
            tables |= {"tree": nodes[:][-2::-1], "leaf_links": links[0], "inner_links": links[1]}
    if tables and (old := vectors.subwords):
        # Our hash differs outside ASCII, so each n-gram's row moves to its bucket under ours.
        words = [word for word in vectors.spellings if word != SENTENCE_END]
        ngrams, old_buckets = replace(old.ngrams, signed=False), old.ngrams.hash_words(words)[1]
        has_row = np.isin(old_buckets, old.buckets)
        buckets, first = np.unique(ngrams.hash_words(words)[1][has_row], return_index=True)
        rows = old.table[np.searchsorted(old.buckets, old_buckets[has_row][first])]
        vectors.subwords, tables["subwords"] = (
            replace(old, ngrams=ngrams, buckets=buckets, table=rows),
            rows,
        )
        settings |= {"minn": ngrams.minn, "maxn": ngrams.maxn, "bucket": ngrams.bucket}
    details = {"settings": settings, "is_gensim": True} if tables else {}
    return WarmStart(start.name, vectors, freeze, details, tables)


@dataclass(frozen=True)
class WarmStart(PretrainedVectors):
    """Pretrained vectors, with the other tables of their word2vec model if they have one."""

    details: Mapping[str, Any] = frozendict()
    tables: Mapping[str, Any] = frozendict()  # arrays, or tensors that are read as they are sliced

    @cached_property
    def settings(self) -> TrainSettings:
        """What the new run inherits unless it is told otherwise."""
        return TrainSettings(**self.details.get("settings", {"size": self.vectors.size}))

    @property
    def _is_shifted(self) -> bool:
        return bool(self.details.get("lifted")) or not self.tables

    def _needs_transform(self, config: Config) -> bool:
        if self.freeze:
            is_other_space = self._is_shifted or self.settings.whiten
            is_needed = is_other_space and can_whiten(self.vectors.vectors)
        else:
            is_needed = self._is_shifted and config.transform_pretrained
        return bool(is_needed and self.vectors.lengths.any())

    def _compute_rate_scale(self, update: UpdateCounts) -> float:
        """The starting rate, relative to a new model's. New output rows need the full rate."""
        return (1 + update.new_fraction) / 2 if self.tables else 1

    def adapt_settings(self, settings: TrainSettings, config: Config) -> TrainSettings:
        """Lower the rate for an update, and derive the n-grams that cannot be trained."""
        if update := config.update:
            settings = replace(settings, alpha=settings.rate * self._compute_rate_scale(update))
            update.log_rate(settings.rate)
        old = self.vectors.subwords
        are_trained = self.settings.trains_subwords and "subwords" in self.tables
        has_ngrams = are_trained and old and old.ngrams == settings.ngrams
        # N-grams that only the new text trains would tie the new words to each other alone.
        is_isolated = self._needs_transform(config) or (self.freeze and not has_ngrams)
        if settings.trains_subwords and is_isolated:
            log.info(
                t"{self.name} has no trainable n-gram rows for `minn={settings.minn}` and"
                t" `maxn={settings.maxn}`, so all are derived: `smooth={SMOOTH:g}`"
            )
            return replace(settings, smooth=SMOOTH)
        return settings

    def create_model(self, config: Config) -> tuple[Word2Vec, WeightInterpolator | None, bool]:
        """The model, what limits its change, and whether it has pretrained output rows."""
        indices, update, tables = config.pretrained_indices, config.update, self.tables
        assert indices is not None
        frozen, tree, transform = np.zeros(len(config.vocabulary), bool), None, None
        frozen[indices] = self.freeze
        if config.settings.hs and "tree" in tables:
            old_tree = HuffmanTree(tables["leaf_links"][:], tables["inner_links"][:])
            tree = old_tree.extend(config.vocabulary.counts, indices)
        rate_scale = self._compute_rate_scale(update) if update else 1
        if self._needs_transform(config):
            weights = (~frozen & (config.corpus.corpus_counts > 0)).astype(np.float32)
            if update:
                weights = update.compute_weights(update.old, update.new, rate_scale)
            transform = PretrainedSpaceTransform.create(self, indices, weights, self._is_shifted)
        # Context rows trained without a logit offset, by gensim or with subwords, keep none.
        old_plan = self.details.get("plan") or {}
        lacks_offset = not old_plan.get("logit_offset")
        has_subwords = self.settings.trains_subwords and config.settings.trains_subwords
        if "context" in tables and lacks_offset and (has_subwords or "is_gensim" in self.details):
            config = replace(config, stored_plan={"logit_offset": 0, **config.stored_plan})
        if "context" in tables and config.settings.cbow:  # their logits depend on the exponent
            scale = {"exponent_scale": old_plan.get("exponent_scale", 1)}
            config = replace(config, stored_plan={**scale, **config.stored_plan})
        model = Word2Vec.create(config, frozen=frozen, tree=tree, transform=transform)
        restored = self._restore_tables(model, indices)
        self._restore_inputs(model, indices, transform)
        if not (update and tables):
            return model, None, bool(restored)
        return model, WeightInterpolator(model, update, restored, rate_scale), bool(restored)

    def _restore_tables(self, model: Word2Vec, indices: Indices) -> set[str]:
        """Copy in every table but `input` that the model can use, and return their names."""
        weights, old = model.weights, self.vectors.subwords
        target_rows = dict.fromkeys(WORD_OUTPUTS, indices)
        if "tree" in weights:
            old_count = len(np.unique(indices))
            target_rows["tree"] = np.arange(old_count - 1) + len(model.vocabulary) - old_count
        if model.settings.window == self.settings.window and "positions" in weights:
            target_rows["positions"] = np.arange(len(weights["positions"]))
        if old and model.subword_ids and old.ngrams == model.settings.ngrams:
            target_rows["subwords"] = np.searchsorted(model.subword_ids.buckets, old.buckets)
        restored = {table for table in target_rows if table in self.tables and table in weights}
        for table in restored:
            rows = target_rows[table]
            for block in split_row_blocks(len(rows), weights.size):
                weights[table][rows[block]] = self.tables[table][block][:, : weights.size]
        return restored

    def _restore_inputs(
        self, model: Word2Vec, indices: Indices, transform: PretrainedSpaceTransform | None
    ) -> None:
        if transform and not self.tables:
            model.set_input_vectors(transform.indices, transform.transform_to_training_space())
        else:
            inputs = self.vectors.vectors
            if "input" in self.tables and (transform or not self.freeze):
                inputs = self.tables["input"][:][:, : self.vectors.size]
            # Reversed, so that the first row of a repeated word wins.
            model.set_input_vectors(indices[::-1], inputs[::-1])
        if transform and transform.is_shifted:
            transform.shift_new_rows(model.weights["input"])


class WeightInterpolator:
    """Keeps a model's rows from before an update, to interpolate towards them afterwards."""

    def __init__(
        self, model: Word2Vec, update: UpdateCounts, tables: set[str], rate_scale: float
    ) -> None:
        """`tables` are the pretrained ones other than `input`."""
        self._model, row_weights = model, np.ones(len(model.weights.matrix), np.float32)
        # The rows of words that the text lacks do not change, unless all words share them.
        is_shared = model.subword_ids is not None or model.settings.softmax
        for table in tables:
            old, new = (model.count_row_uses(table, counts) for counts in (update.old, update.new))
            changes = (old > 0) & ((new > 0) | is_shared)
            table_weights = update.compute_weights(old, new, rate_scale)
            row_weights[model.weights.rows[table]][changes] = table_weights[changes]
        self._rows = np.flatnonzero(row_weights < 1)
        self._row_weights, self._old_rows = (
            row_weights[self._rows],
            model.weights.matrix[self._rows],
        )
        # A word with subwords changes with any of its n-grams, so its whole vector is kept.
        self._words = np.flatnonzero((update.new > 0) | is_shared)
        self._word_weights = update.compute_weights(update.old, update.new, rate_scale)[self._words]
        self._old_vectors = model.get_input_vectors()[self._words]

    def interpolate_weights(self) -> None:
        model, matrix = self._model, self._model.weights.matrix
        vectors = model.get_input_vectors()[self._words]
        for block in split_row_blocks(*vectors.shape):
            old, weights = self._old_vectors[block], self._word_weights[block]
            vectors[block] = interpolate_rows(old, vectors[block], weights)
        for block in split_row_blocks(*self._old_rows.shape):
            rows, old = self._rows[block], self._old_rows[block]
            matrix[rows] = interpolate_rows(old, matrix[rows], self._row_weights[block])
        model.set_input_vectors(self._words, vectors)

    @contextmanager
    def use_interpolated_weights(self) -> Iterator[None]:
        """Within the block, the model is as it would be if training ended now."""
        matrix = self._model.weights.matrix
        trained = matrix.copy()
        try:
            self.interpolate_weights()
            yield
        finally:
            matrix[:] = trained
