"""A word2vec model: its words, its tables of weights, the vectors that they give, and its file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import SENTENCE_END, Vocabulary
from w2v.corpus._words import release_freed_memory
from w2v.corpus.phrases.kept import KeptPhrases
from w2v.errors import W2VError, require
from w2v.io import Location, get_display_name
from w2v.runtime.log import get_logger
from w2v.runtime.resources import count_usable_cores
from w2v.settings import NormalizeOption, resolve_normalization
from w2v.storage.container import save_model
from w2v.training.config import TrainingConfig
from w2v.training.corpus import TrainingCorpus
from w2v.training.pretrained import Indices
from w2v.training.pretrained_space import PretrainedSpaceTransform, transform_context
from w2v.training.results import (
    FREQUENT_WORD_COUNT,
    add_context,
    build_word_vectors,
    whiten_vectors,
)
from w2v.training.sampling import fill_uniform
from w2v.training.weights import LINE_FLOATS, Weights
from w2v.vectors import WordVectors
from w2v.vectors.blocks import build_matrix_blockwise
from w2v.vectors.geometry import Matrix
from w2v.vectors.subwords import SharedNgrams, Subwords, smooth
from w2v.vectors.whitening import can_whiten
from w2v.word2vec.huffman import HuffmanTree
from w2v.word2vec.plan import TrainingPlan, make_plan, measure_corpus
from w2v.word2vec.settings import TrainSettings
from w2v.word2vec.subwords import SubwordIds

KIND = "word2vec model"
WORD_OUTPUTS = ("context", "topics")  # the output tables that have a row for each word
# What a file may hold for further training, besides the result.
TRAINING_TENSORS = (
    "input",
    *WORD_OUTPUTS,
    "subwords",
    "positions",
    "tree",
    "leaf_links",
    "inner_links",
)
RESULT_TENSORS = ("words", "counts", "vectors", "buckets", "phrases", "phrase_scores")
MAX_SOFTMAX_WORDS = 100_000

log = get_logger(__name__)


class Word2Vec:
    """The table `input`, and any of `subwords`, `context`, `topics`, `tree` and `positions`.

    Given a `corpus`, the model has a `plan` for it, in which `stored_plan` overrides values.
    A model that was loaded answers with `loaded`, its file's vectors.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: TrainSettings,
        *,
        corpus: TrainingCorpus | None = None,
        stored_plan: Mapping[str, Any] = frozendict(),
        normalize: NormalizeOption = False,
        integers: bool = False,
        phrases: KeptPhrases | None = None,
        row_order: Indices | None = None,
        frozen: NDArray[np.bool_] | None = None,
        tree: HuffmanTree | None = None,
        transform: PretrainedSpaceTransform | None = None,
        loaded: WordVectors | None = None,
        subword_ids: SubwordIds | None = None,
    ) -> None:
        word_count, ngrams = len(vocabulary), settings.ngrams
        require(
            not settings.softmax or word_count <= MAX_SOFTMAX_WORDS,
            t"`softmax=True` takes up to {MAX_SOFTMAX_WORDS:,} words and there are {word_count:,};"
            t" set `max_vocab`, or use negative sampling",
        )
        self.vocabulary, self.settings = vocabulary, settings
        self.normalize = resolve_normalization(normalize)
        self.integers, self.phrases, self.row_order = integers, phrases, row_order
        self.frozen = np.zeros(word_count, bool) if frozen is None else frozen
        self._transform, self._loaded, self._is_training = transform, loaded, False
        self.losses: list[float] = []  # the mean of each epoch; the file has none
        self.extra_tensors: Mapping[str, NDArray[Any]] = {}  # saved too, such as a recommender's
        self.subword_ids = self.tree = self._shared_ngrams = None
        row_counts = {"input": word_count}
        if ngrams and settings.smooth:
            self._shared_ngrams = SharedNgrams(vocabulary.words, ngrams)
        elif ngrams:
            lacks_ngrams = self.frozen | (np.arange(word_count) == 0)
            self.subword_ids = subword_ids or SubwordIds(
                *ngrams.hash_words(vocabulary.words), lacks_ngrams
            )
            row_counts["subwords"] = len(self.subword_ids.buckets)
        if settings.has_context:
            row_counts["context"] = word_count
        if settings.topic_weight:
            row_counts["topics"] = word_count
        if settings.hs:
            self.tree = tree or HuffmanTree.from_counts(vocabulary.counts)
            row_counts["tree"] = len(self.tree.inner_links)
        if settings.position_weights:
            row_counts["positions"] = 2 * settings.window + 1
        padding_columns = LINE_FLOATS if settings.adagrad else 0
        max_derived_rows = 2 * word_count if self.subword_ids else 0
        self.weights = Weights(settings.size, row_counts, padding_columns, max_derived_rows)
        self.plan: TrainingPlan | None = None
        if corpus:
            statistics = measure_corpus(
                corpus, vocabulary, settings.sample, self.tree, self.subword_ids
            )
            # The merge damping is not stored, and must be derived from the stored rate.
            planned = replace(settings, alpha=stored_plan.get("rate", settings.alpha))
            self.plan = make_plan(planned, statistics, count_usable_cores()).restore(stored_plan)
        if settings.whiten and not can_whiten(self.weights["input"][:FREQUENT_WORD_COUNT]):
            log.info(t"`whiten` leaves the directions alone: too few words for this `size`")

    @classmethod
    def create(cls, config: TrainingConfig[TrainSettings], **warm_start: Any) -> Self:
        """A model for a run, with random starting values."""
        model = cls(
            config.vocabulary,
            config.settings,
            corpus=config.corpus,
            stored_plan=config.stored_plan,
            normalize=config.normalize,
            integers=config.integers,
            phrases=config.phrases,
            row_order=config.row_order,
            **warm_start,
        )
        model.initialize_weights()
        return model

    @classmethod
    def load(cls, location: Location) -> Self:
        """Read a model that `save` or `w2v train -save-model` wrote."""
        loaded = WordVectors.load(location)
        file, words = loaded.saved_model, loaded.spellings
        if not file or file.kind != KIND:
            raise W2VError(f"{get_display_name(location)}: is not a {KIND}; use WordVectors.load")
        # The file's rows are in the order of the result, where a word may repeat or precede </s>.
        index_of = {word: index for index, word in enumerate(dict.fromkeys([SENTENCE_END, *words]))}
        row_order = np.array([index_of[word] for word in words], np.intp)
        _, first_rows = np.unique(row_order, return_index=True)
        settings, tree = TrainSettings(**file.details["settings"]), None
        if settings.hs:
            tree = HuffmanTree(
                file.read_tensor("leaf_links")[first_rows], file.read_tensor("inner_links")
            )
        model = cls(
            Vocabulary(list(index_of), file.read_tensor("counts")[first_rows]),
            settings,
            normalize=loaded.normalize,
            integers=loaded.integers,
            phrases=loaded.phrases,
            row_order=row_order,
            tree=tree,
            loaded=loaded,
        )
        for table in model.weights.rows.keys() - {"input"}:
            rows = file.read_tensor(table)[:, : settings.size]
            model.weights[table][:] = rows[first_rows] if table in WORD_OUTPUTS else rows
        # The file omits the input vectors where they equal the result.
        inputs = file.read_tensor("input" if "input" in file else "vectors")[first_rows]
        model.set_input_vectors(np.arange(len(inputs)), inputs[:, : settings.size])
        return model

    def initialize_weights(self) -> None:
        """Give the words and n-grams random rows. Output rows start at zero."""
        weights = self.weights
        assert self.plan
        inputs = weights.matrix[: weights.rows.get("subwords", weights.rows["input"]).stop]
        fill_uniform(inputs[:, : weights.size], self.plan.init_range, self.settings.effective_seed)
        if "positions" in weights:
            weights["positions"][:] = 1

    def clear_rows(self, is_unseen: NDArray[np.bool_]) -> None:
        """Zero the random rows of words that the text lacks, and of n-grams that only they have."""
        if is_unseen.any():
            self.weights["input"][is_unseen] = 0
            if self.subword_ids:
                self.weights["subwords"][self.count_row_uses("subwords", 1.0 - is_unseen) == 0] = 0

    @contextmanager
    def enter_training(self) -> Iterator[None]:
        """Within the block, results share no memory with the weights."""
        self._is_training = True
        yield
        self._is_training = False

    def get_input_vectors(self) -> Matrix:
        """Each word's row, or with subwords the mean of its row and its n-grams' rows."""
        if self.subword_ids is None:
            return self.weights["input"]
        rows = self.weights.matrix[:, : self.settings.size]
        return self.subword_ids.compose(rows, np.arange(len(self.vocabulary)))

    def set_input_vectors(self, indices: Indices, vectors: Matrix) -> None:
        """With subwords, the words' own rows make up the difference."""
        if self.subword_ids is not None:
            self.weights["input"][indices] = 0
            counts = self.subword_ids.counts[indices, None].astype(np.float32)
            vectors = (vectors - self.get_input_vectors()[indices]) * counts
        self.weights["input"][indices] = vectors

    def count_row_uses(self, table: str, word_counts: NDArray[np.float64]) -> NDArray[np.float64]:
        """How often a text with `word_counts` uses each row of `table`, negatives aside."""
        if table == "subwords" and self.subword_ids:
            part_counts = np.repeat(word_counts, self.subword_ids.counts)
            rows = self.weights.rows[table]
            return np.bincount(self.subword_ids.rows, part_counts, rows.stop)[rows]
        if table == "tree" and self.tree:
            return self.tree.sum_subtrees(word_counts)
        if table == "positions":
            return np.full(len(self.weights[table]), word_counts.sum())
        return word_counts

    def vectors(self) -> WordVectors:
        """The result of training so far, which further training does not change."""
        if self._loaded is not None:
            return self._loaded
        vectors = self._build_word_vectors(*self._compute_result())
        vectors.losses = self.losses.copy()
        return vectors

    def release_as_vectors(self, keep_outputs: bool = False) -> WordVectors:
        """Like `vectors`, but free the tables to make room. The model is then invalid.

        With `keep_outputs`, it can still `save` with this result, and give `context_vectors`.
        """
        for table in ["tree", "topics", *([] if self.settings.add_context else ["context"])]:
            if table in self.weights and not keep_outputs:
                self.weights.discard(table)
        release_freed_memory()
        if self._loaded is not None or not self._is_result_input:
            return self.vectors()
        vectors = self._build_word_vectors(self.weights.release_table("input"))
        vectors.losses = self.losses.copy()
        return vectors

    def context_vectors(self) -> WordVectors:
        """Each word's output row. After a start from a vector file, it is in that file's space."""
        require(self.settings.has_context, t"`negative=0` gives no context vectors")
        if not self._is_shifted:
            return self._build_word_vectors(self.weights["context"].copy())
        inputs = self.get_input_vectors()
        inputs = inputs if self.row_order is None else inputs[self.row_order[:FREQUENT_WORD_COUNT]]
        context = transform_context(self.weights["context"], inputs, self.vectors().vectors)
        return self._build_word_vectors(context)

    def estimate_postprocessing_bytes(self, for_release: bool) -> int:
        """The most memory that `vectors` or `release_as_vectors`, and then `save`, add."""
        # The result, and one other matrix at a time: its directions, the inputs or the context.
        row_count = len(self.vocabulary) * (int(not for_release) if self._is_result_input else 2)
        if self.row_order is not None:
            row_count += 2 * len(self.row_order)
        if self._shared_ngrams:
            row_count += len(self._shared_ngrams.buckets)
        return row_count * self.settings.size * 4

    @property
    def _is_postprocessed(self) -> bool:
        """Whether the result differs from the input vectors."""
        settings = self.settings
        return bool(settings.add_context or settings.whiten or settings.smooth or self._transform)

    @property
    def _is_result_input(self) -> bool:
        """Whether the result equals the table `input`."""
        return not (self._is_postprocessed or self.subword_ids)

    @property
    def _is_shifted(self) -> bool:
        """Whether the weights are in another space than the result."""
        if self._loaded is not None and self._loaded.saved_model:
            return bool(self._loaded.saved_model.details.get("lifted"))
        return bool(self._transform and self._transform.is_shifted)

    def _compute_result(self) -> tuple[Matrix, Subwords | None]:
        """The post-processed vectors in the vocabulary's order, and their subwords."""
        settings, transform = self.settings, self._transform
        vectors, subwords = self.get_input_vectors(), None
        if not self.subword_ids:
            vectors = build_matrix_blockwise(vectors.__getitem__, *vectors.shape)
        if self._is_result_input:
            return vectors, None
        # A word that was never trained has no direction, and must not get one here.
        is_trained = vectors.any(axis=1)
        if settings.add_context:
            is_changed = is_trained & (~self.frozen | (transform is not None))
            add_context(vectors, self.weights["context"], settings.add_context, is_changed)
        if settings.whiten and not self.frozen.any():
            whiten_vectors(vectors, settings.whiten, is_trained)
        if transform:
            transform.inverse_transform(vectors)
        weights = transform.interpolation_weights if transform else ~self.frozen
        vectors[~is_trained & (weights > 0)] = 0
        if settings.ngrams and self.subword_ids:
            rows = self.weights["subwords"]
            rows = rows.copy() if self._is_training else rows
            subwords = Subwords(settings.ngrams, self.subword_ids.buckets, rows, settings.size)
        elif self._shared_ngrams:
            subwords, reliability = self._shared_ngrams.derive(vectors)
            strength = reliability * settings.smooth
            if reliability < 1 and not self._is_training:
                log.info(
                    t"`smooth` counts as {strength:.2g},"
                    t" since spelling says little about these tokens"
                )
            smooth(self.vocabulary.words, vectors, subwords, strength * weights.astype(np.float64))
        return vectors, subwords

    def _build_word_vectors(self, rows: Matrix, subwords: Subwords | None = None) -> WordVectors:
        options = self.row_order, self.normalize, self.integers, self.phrases
        return build_word_vectors(rows, self.vocabulary, *options, subwords)

    def save(self, location: Location, result: WordVectors | None = None) -> None:
        """Write all that queries and further training use. `result` is `vectors()`, if at hand."""
        save_model(location, KIND, *self.serialize(result or self.vectors()))

    def serialize(self, result: WordVectors) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The details and tensors of the model's file."""
        if self._loaded is not None and (file := self._loaded.saved_model):
            names = [name for name in (*TRAINING_TENSORS, *RESULT_TENSORS) if name in file]
            names += file.details.get("extra_tensors", [])
            details = {key: value for key, value in file.details.items() if key != "version"}
            return details, {name: file.read_tensor(name) for name in names}
        # With their padding, since the file's writer would copy rows that are not contiguous.
        tensors: dict[str, NDArray[Any]] = {
            name: self.weights.matrix[rows] for name, rows in self.weights.rows.items()
        }
        own_rows = tensors.pop("input")
        if self._is_postprocessed:
            tensors["input"] = self.get_input_vectors() if self.subword_ids else own_rows
        tensors["counts"] = self.vocabulary.counts
        if self.tree:
            tensors |= {"leaf_links": self.tree.leaf_links, "inner_links": self.tree.inner_links}
        if self.row_order is not None:
            for name in tensors.keys() & {"input", *WORD_OUTPUTS, "counts", "leaf_links"}:
                tensors[name] = tensors[name][self.row_order]
        tensors |= {"words": result.serialize_words(), "vectors": result.vectors}
        details = {
            "size": self.settings.size,
            "normalize": self.normalize,
            "integers": self.integers,
            "settings": self.settings.get_model_settings(),
            "plan": self.plan and self.plan.to_dict(),
            "lifted": self._is_shifted,
        }
        if result.phrases is not None:
            phrase_details, phrase_tensors = result.phrases.serialize()
            details, tensors = details | phrase_details, tensors | phrase_tensors
        if subwords := result.subwords:
            tensors.setdefault("subwords", subwords.rows)
            tensors["buckets"], details["ngrams"] = subwords.buckets, asdict(subwords.ngrams)
        if self.extra_tensors:
            details["extra_tensors"] = sorted(self.extra_tensors)
            tensors |= self.extra_tensors
        return details, tensors
