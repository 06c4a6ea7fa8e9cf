"""Trains a feed-forward or recurrent language model, as a task for `fit`."""

import math
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Unpack

import numpy as np

from w2v.corpus import (
    NEWLINE,
    CorpusSettings,
    EncodedCorpus,
    Source,
    encode_corpus,
    resolve_sources,
)
from w2v.corpus.settings import DEFAULT_SETTINGS
from w2v.errors import W2VError, format_message, require
from w2v.io import Location
from w2v.lm.language_model import END, START, UNK, is_predicted, select_model_words
from w2v.lm.neural.model import NeuralModel
from w2v.lm.neural.network import Architecture, Network, PassageBatch
from w2v.lm.neural.settings import NeuralSettings, ResolvedSettings
from w2v.lm.scoring import EMPTY_SCORE, TextScore, create_no_words_error, read_batches, score_batch
from w2v.nn import Floats, Ids, Indices
from w2v.nn.fitting import Shard, Validation, fit
from w2v.nn.parameters import Tape, count_values, initialize_parameters
from w2v.nn.pool import compute_shard_count
from w2v.nn.recurrent import Recurrent
from w2v.nn.softmax import compute_log_frequencies
from w2v.runtime.log import get_logger
from w2v.runtime.resources import apply_limits, require_memory
from w2v.runtime.threads import resolve_thread_count
from w2v.storage.checkpoints import Checkpoint, CheckpointManager
from w2v.training.config import open_checkpoint, resume_normalization
from w2v.training.pretrained import PretrainedVectors
from w2v.vectors import WordVectors
lazy from w2v.keywords import AfterEpoch, NeuralKeywords

MAX_WINDOWS = 32  # in a segment of the text; the recurrent state is carried through them
MIN_SEGMENTS = 20  # segments shrink until each passage of a batch gets this many in an epoch
HOLD_OUT_INTERVAL = 20  # in segments
MIN_HELD_OUT_TOKENS, MAX_HELD_OUT_TOKENS = 200, 100_000
MIN_SHARD_TOKENS = 128  # below this, merging a thread's gradient costs more than the thread saves

log = get_logger(__name__)


@apply_limits
def train_neural(
    source: Source,
    settings: NeuralSettings | None = None,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    valid: Source | None = None,
    vectors: Location | WordVectors | None = None,
    checkpoint: Checkpoint | None = None,
    after_epoch: AfterEpoch[NeuralModel] | None = None,
    **overrides: Unpack[NeuralKeywords],
) -> NeuralModel:
    """Train on text with one sentence a line, starting from word `vectors` if there are any.

    The result is the epoch that does best on `valid`, or else on a held-out part of the text.
    """
    settings, threads = (
        replace(settings or NeuralSettings(), **overrides),
        resolve_thread_count(threads),
    )
    require(vectors is not None or not settings.freeze, t"`freeze=True` needs `vectors`")
    manager, sources, corpus_settings = open_checkpoint(checkpoint, source, corpus_settings)
    pretrained = None if vectors is None else PretrainedVectors.load(vectors, settings.freeze)
    if pretrained:
        pretrained.check_size(settings.size)
        if corpus_settings.normalize:
            corpus_settings = corpus_settings.inherit_normalization(pretrained.vectors.normalize)
    corpus_settings = resume_normalization(manager, corpus_settings)
    with encode_corpus(sources, corpus_settings, threads) as corpus:
        vocabulary = corpus.build_vocabulary(settings.min_count, settings.max_vocab)
        saved = manager and manager.read_vocabulary((vocabulary.words, vocabulary.counts))
        words, id_map = select_model_words(corpus, vocabulary, saved[0] if saved else ())
        if manager:
            manager.check_fingerprint(digests={"corpus": corpus.fingerprint})
        text = TrainingText(corpus, words, id_map)
        size = pretrained.vectors.size if pretrained else None
        resolved = settings.resolve(text.counts, text.token_count, size)
        if manager:
            resolved = _resume_settings(manager, settings, resolved)
        _check_memory(resolved.architecture, resolved.batch_size, threads)

        network = Network(resolved.architecture)
        network.output.initialize_bias(text.counts)
        model = NeuralModel(
            words, text.counts, network, corpus_settings.normalize, settings.lone < 1
        )
        initialize_parameters(model.parameters, settings.seed)
        frozen = _load_pretrained(model, pretrained, manager) if pretrained else None
        del pretrained  # `_check_memory` does not count it
        valid_batches = [] if valid is None else _read_valid(model, valid, corpus_settings)
        if manager:
            table = network.embedding.table.values
            digests = {
                "validation text": zlib.crc32(b"".join(batch.data for batch in valid_batches)),
                "set of vectors": None if vectors is None else zlib.crc32(table.data),
            }
            manager.check_fingerprint(digests=digests)
            manager.record(resolved, (model.row_words, text.counts))

        task = NextWordTask(model, text, resolved, valid_batches)
        log.info("Vocab size: %d", len(text.counts))
        log.info(
            t"Training {count_values(task.parameters):,} parameters on {task.token_count:,} tokens"
            t" with `iter={resolved.iter}` `alpha={resolved.alpha:.3g}`"
            t" `batch={resolved.batch_size}` `dropout={resolved.dropout:g}`"
            t" `classes={len(resolved.architecture.class_edges[1:])}`"
        )
        fit(task, resolved, threads, manager, after_epoch, carried={"states": task.states})
    if frozen:
        _unscale_frozen_rows(network, *frozen)
    return model


def _resume_settings(
    manager: CheckpointManager, settings: NeuralSettings, resolved: ResolvedSettings
) -> ResolvedSettings:
    """The checkpoint's settings, or else `resolved`. Refuses a checkpoint of other `settings`."""
    if "architecture" in (saved := manager.saved.get("settings") or {}):
        shape = saved["architecture"] | {"class_edges": tuple(saved["architecture"]["class_edges"])}
        resolved = ResolvedSettings(**saved | {"architecture": Architecture(**shape)})
    schedule = {"iter": settings.iter or resolved.iter, "alpha": settings.alpha or resolved.alpha}
    manager.check_fingerprint(asdict(settings) | schedule)
    return resolved


def _load_pretrained(
    model: NeuralModel, pretrained: PretrainedVectors, manager: CheckpointManager | None
) -> tuple[Floats, float] | None:
    """Copy scaled vectors into the input table. If they are frozen, return them and the scale.

    Words without a vector keep their random rows, and are never frozen.
    """
    embedding = model.network.embedding
    table, is_known = embedding.table.values, np.zeros(len(model.counts), np.bool_)
    initial_deviation = table.std()
    for row, word in enumerate(model.row_words):
        # The classic trainers never update the row of </s>.
        if row != END and (vector := pretrained.vectors.get(word)) is not None:
            table[row], is_known[row] = vector, True
    rows = table[is_known]
    if not rows.any():
        raise W2VError(f"{pretrained.name}: has a vector for none of the corpus's words")
    log.info("%s has vectors for %d of %d words", pretrained.name, len(rows), len(table))
    # Rows with a large norm would saturate the first layer, and the softmax if it is tied to them.
    scale = float(2 * initial_deviation / math.sqrt(np.square(rows, dtype=float).mean()))
    if manager:
        scale = manager.resolve_option("embedding_scale", scale)
    table[is_known] *= scale
    if not pretrained.freeze:
        return None
    embedding.frozen = is_known
    return rows, scale


def _unscale_frozen_rows(network: Network, rows: Floats, scale: float) -> None:
    """Move `scale` from the input table into the first layer, which leaves the outputs alone."""
    table, first = network.embedding.table.values, network.stack[0]
    table /= scale
    table[network.embedding.frozen] = rows
    weights = first.input_weights if isinstance(first, Recurrent) else first.weights
    weights.values *= scale


def _read_valid(model: NeuralModel, valid: Source, settings: CorpusSettings) -> list[Ids]:
    sources = resolve_sources(valid)
    batches = list(read_batches(model, sources, settings, carry=True))
    if all(np.isin(batch, [NEWLINE, END, START]).all() for batch in batches):
        raise create_no_words_error(sources)
    return batches


def _check_memory(shape: Architecture, batch: int, threads: int) -> None:
    gates = shape.hidden * (4 if shape.cell == "lstm" else 1)
    inputs = shape.context * shape.size
    layers = gates * (inputs + shape.hidden * (2 * shape.layers - 1))
    tables = shape.words * (shape.size + (0 if shape.tie else shape.hidden))
    # The values, Adam's two moments, the best epoch's values, and a gradient for each thread.
    weights = (layers + tables) * (4 + compute_shard_count(threads, batch, MIN_SHARD_TOKENS))
    logits = shape.class_edges[0] + len(shape.class_edges) if shape.class_edges else shape.words
    activations = batch * (logits + 4 * inputs + shape.layers * (gates + 4 * shape.hidden))
    remedy = format_message(t"lower `size`, `hidden`, `batch` or `max_vocab`")
    require_memory(4 * (weights + activations), "training this network", remedy)


class TrainingText:
    """The corpus on disk, which is read as segments of one length in random order."""

    def __init__(self, corpus: EncodedCorpus, words: list[str], id_map: Ids) -> None:
        self.corpus, self._ids = corpus, id_map
        counts = np.bincount(self._ids, corpus.counts, len(words)).astype(np.int64)
        if not (counts[UNK] or counts[START + 1 :].any()):
            raise W2VError("the corpus holds no words but <s> and </s>")
        # If the text has no <unk>, a word seen once becomes <unk> half the time, to train its row.
        self._may_be_unk = (counts == 1) & (np.arange(len(words)) > START) & (counts[UNK] == 0)
        counts[END] = self.token_count = 0  # both count only predicted tokens
        previous = np.array([END], np.int32)
        for block in corpus.read_blocks():
            ids = np.concatenate([previous, id_map.take(block)])
            targets, previous = ids[1:][is_predicted(ids)[1:]], ids[ids != START][-1:]
            self.token_count += len(targets)
            counts[END] += np.count_nonzero(targets == END)
        counts[UNK] += self._may_be_unk.sum() // 2
        self.counts: Indices = np.delete(counts, START)

    def read_passages(
        self, segments: Indices, length: int, context: int, lone: float, rng: np.random.Generator
    ) -> PassageBatch:
        """Read the segments at these offsets, each after `context` tokens of context.

        The context is reset before a fraction `lone` of the lines.
        """
        offsets = np.maximum(segments - context, 0)
        sizes = np.minimum(segments + length, self.corpus.length) - offsets
        stops = sizes.cumsum()
        corpus_ids = np.empty(stops[-1], np.uint32)
        for offset, buffer in zip(offsets.tolist(), np.split(corpus_ids, stops[:-1]), strict=True):
            self.corpus.read_into(offset, buffer)
        ids = self._ids.take(corpus_ids)
        predicted = is_predicted(ids)
        new_index = np.append(0, predicted.cumsum())
        starts = new_index[stops - sizes + segments - offsets]
        ids = ids[predicted]
        ids[self._may_be_unk[ids] & (rng.random(len(ids)) < 0.5)] = UNK
        line_starts = np.flatnonzero(ids == END) + 1
        reset_lines = line_starts[rng.random(len(line_starts)) < lone]
        resets = np.concatenate([new_index[stops - sizes], reset_lines])
        return PassageBatch(ids, starts, new_index[stops] - starts, resets)


class NextWordTask:
    """Validates on the batches in `valid`, or else on held-out segments of `text`."""

    def __init__(
        self, model: NeuralModel, text: TrainingText, settings: ResolvedSettings, valid: list[Ids]
    ) -> None:
        self.model, self._text, self._settings, self._valid = model, text, settings, valid
        self.parameters, self.cell = model.parameters, settings.architecture.cell
        self.states = model.network.create_states(settings.passage_count)
        self._context = settings.architecture.context
        windows = min(max(text.token_count // (settings.batch_size * MIN_SEGMENTS), 1), MAX_WINDOWS)
        self._length = windows * settings.step_count

        segments = np.arange(0, text.corpus.length, self._length)
        interval = max(HOLD_OUT_INTERVAL, text.token_count // MAX_HELD_OUT_TOKENS)
        is_held_out = np.zeros(len(segments), np.bool_)
        if not valid and settings.patience and text.token_count >= interval * MIN_HELD_OUT_TOKENS:
            is_held_out[interval // 2 :: interval] = True
        self._segments, self._held_out = segments[~is_held_out], segments[is_held_out]
        self.token_count = math.ceil(text.token_count * len(self._segments) / len(segments))
        # The initial biases give the unigram loss. The first batch's loss may be lower by chance.
        log_frequencies = compute_log_frequencies(text.counts + 1)
        self.untrained_loss = -float(np.average(log_frequencies, weights=text.counts))

    def generate_batches(self, rng: np.random.Generator, threads: int) -> Iterator[Sequence[Shard]]:
        settings, text = self._settings, self._text
        threads = compute_shard_count(threads, settings.batch_size, MIN_SHARD_TOKENS)
        group_count = math.ceil(len(self._segments) / settings.passage_count)
        for segments in np.array_split(rng.permutation(self._segments), group_count):
            passages = text.read_passages(segments, self._length, self._context, settings.lone, rng)
            shard_count = min(threads, len(segments))
            edges = (np.arange(shard_count + 1) * len(segments) // shard_count).tolist()
            for step in range(0, passages.lengths.max(), settings.step_count):
                yield [
                    partial(self._run_shard, passages, slice(start, stop), step)
                    for start, stop in pairwise(edges)
                    if passages.lengths[start:stop].max() > step
                ]

    def _run_shard(self, passages: PassageBatch, selected: slice, step: int, tape: Tape) -> Floats:
        states = self.states[:, selected]
        if not step:
            states[:] = 0
        window = passages.get_window(selected, step, self._settings.step_count, self._context)
        return self.model.network(window, states, tape, self._settings.dropout)

    def validate(self, pool: Executor, threads: int) -> Validation | None:
        if self._valid:
            batches = pool.map(partial(score_batch, self.model, True), self._valid)
            score = reduce(TextScore.add_lines, batches, EMPTY_SCORE)
            summary = f"perplexity {score.perplexity:.2f} ({score.unknown_rate:.2f} % unknown)"
            return Validation(score.log_probability, summary)
        parts = [part for part in np.array_split(self._held_out, threads) if len(part)]
        total, count = np.sum([(0, 0), *pool.map(self._score_segments, parts)], axis=0)
        if not count:
            return None
        summary = f"perplexity {np.exp(-total / count):.2f} on {count:.0f} held-out tokens"
        return Validation(float(total), summary)

    def _score_segments(self, segments: Indices) -> tuple[float, int]:
        lone, rng = float(not self.model.carries), np.random.default_rng(0)
        passages = self._text.read_passages(segments, self._length, self._context, lone, rng)
        return self.model.score_passages(passages).sum(dtype=float), int(passages.lengths.sum())
