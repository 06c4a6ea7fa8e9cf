"""Doc2Vec (Le and Mikolov, 2014): CBOW with one more input row for each tag of a line."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, override

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2v.corpus import EncodedCorpus
from w2v.corpus.tokens import MARK_COUNT
from w2v.training.corpus import TrainingCorpus
from w2v.training.negatives import Negatives, compute_negative_weights
from w2v.training.row_cache import RowCache
from w2v.training.sampling import compute_keep_probabilities, compute_thresholds
from w2v.training.worker import MultiTaskWorker, RateSwitchedWorker, Worker
from w2v.vectors.geometry import Matrix
from w2v.word2vec.blocks import CbowBlocks
from w2v.word2vec.documents import DocumentWorker, UnpaddedWordRows, VectorInferrer
from w2v.word2vec.huffman import HuffmanTree
from w2v.word2vec.inputs import TagRows, WordRows
from w2v.word2vec.model import Word2Vec
from w2v.word2vec.objective import WordObjective
from w2v.word2vec.settings import TrainSettings

# Tags subsample this fraction of the plan's levels of the tree. With all of them, a paragraph's
# second half finds its first at less than half the mean reciprocal rank.
SUBSAMPLED_LEVEL_FRACTION = 0.4


@dataclass(frozen=True)
class InputLayout:
    """How tags and window form the hidden vector. In the mode "dbow", a tag does so alone."""

    mode: Literal["dbow", "mean", "sum", "concat"]
    size: int
    window: int
    fixed_window: bool
    tag_count: int = 1  # of each document, in the mode "concat"
    padding_row: int = 0  # the word row that "concat" takes beyond a document's ends

    @property
    def radius(self) -> int:
        return 0 if self.mode == "dbow" else self.window

    @property
    def has_fixed_radius(self) -> bool:
        return self.fixed_window or self.mode == "concat" or not self.radius

    @property
    def hidden_size(self) -> int:
        return self.size * (self.tag_count + 2 * self.window if self.mode == "concat" else 1)


class DocumentTags(NamedTuple):
    """Line i ends at `line_ends[i]`, and has the rows `tags[tag_starts[i]:tag_starts[i + 1]]`."""

    line_ends: NDArray[np.int64]
    tag_starts: NDArray[np.int64]
    tags: NDArray[np.int32]

    @classmethod
    def create(cls, corpus: EncodedCorpus, tag_counts: ArrayLike, tags: ArrayLike) -> Self:
        """`tags` lists each line's in turn. Those below 0 are left out."""
        line_ends, start = [], 0
        for ids in corpus.read_blocks():
            line_ends.append(start + np.flatnonzero(ids < MARK_COUNT))
            start += len(ids)
        rows = np.asarray(tags, np.int32)
        known_counts = np.append(0, np.cumsum(rows >= 0))
        starts = known_counts[np.append(0, np.cumsum(tag_counts))]
        documents = cls(np.concatenate(line_ends), starts, rows[rows >= 0])
        assert len(documents.line_ends) == len(starts) - 1
        return documents


class DocumentObjective(WordObjective):
    """A skip-gram `model` also trains its words, after the tags of each chunk.

    `tag_vectors` is updated in place, and so is `word_vectors`, which "concat" takes in place of
    the model's input table. Neither is part of `weights`, so several workers are not repeatable.
    """

    def __init__(
        self,
        model: Word2Vec,
        corpus: TrainingCorpus,
        layout: InputLayout,
        documents: DocumentTags,
        tag_vectors: Matrix,
        tag_rate_scales: NDArray[np.float32],
        word_vectors: Matrix | None = None,
    ) -> None:
        assert model.plan
        # Tags train on plain draws by `ns_exponent`, as inference does.
        model.plan = replace(model.plan, batch_negatives=0, pooled_negatives=0, exponent_scale=1)
        super().__init__(model, corpus)
        self._word_objective = None if model.settings.cbow else WordObjective(model, corpus)
        level_count = int(SUBSAMPLED_LEVEL_FRACTION * self.plan.subsampled_levels)
        self.plan = replace(self.plan, subsampled_levels=level_count)
        self.window, self.fixed_window = layout.radius, layout.has_fixed_radius
        self._layout, self._word_vectors = layout, word_vectors
        self._tag_arguments = documents, tag_vectors, tag_rate_scales
        has_single_tags = bool((np.diff(documents.tag_starts) <= 1).all())
        self._fits_blocks = layout.mode == "mean" or (layout.mode == "dbow" and has_single_tags)
        if layout.mode == "concat" or (layout.mode == "dbow" and not self._word_objective):
            self._tables.remove("input")

    @override
    def create_worker(self, cache: RowCache, token_count: int) -> Worker:
        plan, layout = self.plan, self._layout
        # Frozen rows are not prefetched, and "dbow" reads none.
        frozen = self.model.frozen | (layout.mode == "dbow")
        inputs = (
            WordRows(cache, frozen, token_count)
            if self._word_vectors is None
            else UnpaddedWordRows(cache, frozen, token_count, self._word_vectors)
        )
        losses = [self._create_loss(name, cache, token_count) for name in plan.losses]
        tags = TagRows(*self._tag_arguments, token_count)
        worker: Worker = DocumentWorker(cache, inputs, losses, self, tags, layout)
        if self._fits_blocks and plan.step == "blocks":
            blocks = CbowBlocks(cache, inputs, losses, self, plan, None, tags)
            worker = RateSwitchedWorker(worker, blocks, plan.highest_block_rate)
        if words := self._word_objective:
            return MultiTaskWorker(worker, words.create_worker(cache, token_count), 1)
        return worker


def create_inferrer(
    layout: InputLayout,
    settings: TrainSettings,
    word_counts: NDArray[np.int64],
    tree: HuffmanTree | None,
    logit_offset: float,
) -> VectorInferrer:
    """`word_counts` has no entry for `</s>`."""
    counts, negatives = np.append(0, np.maximum(word_counts, 1)), None
    if settings.negative > 0:
        weights = compute_negative_weights(counts, settings.ns_exponent)
        negatives = Negatives(weights, settings.negative, pool=0, reuse=1, offset=logit_offset)
    thresholds = compute_thresholds(compute_keep_probabilities(counts, settings.sample))
    return VectorInferrer(layout, thresholds, negatives, tree)
