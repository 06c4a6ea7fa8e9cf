"""Trains a tagger, as a task for `fit`."""

import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Unpack

import numpy as np

from w2v.corpus.settings import DEFAULT_SETTINGS, CorpusSettings
from w2v.errors import W2VError, format_message, require
from w2v.io import Location
from w2v.nn import Floats, Ids
from w2v.nn.fitting import Shard, Validation, fit
from w2v.nn.kernel import softmax
from w2v.nn.parameters import Parameters, Tape, count_values, initialize_parameters
from w2v.nn.pool import compute_shard_count
from w2v.nn.recurrent import Cell, Sequences
from w2v.runtime.log import get_logger
from w2v.runtime.resources import apply_limits, require_memory
from w2v.runtime.threads import resolve_thread_count
from w2v.tagging.bio import Span, TaggedSentence, collect_labels
from w2v.tagging.conll import Columns, Tagged, format_source_name, load_tagged_sentences
from w2v.tagging.lexicon import UNSEEN_WITH_VECTOR, Lexicon
from w2v.tagging.settings import TaggerSettings
from w2v.tagging.tagger import Tagger, Windows, decode_sentences
from w2v.training.pretrained import PretrainedVectors
from w2v.vectors import WordVectors
lazy from w2v.keywords import AfterEpoch, TaggerKeywords

MAX_LABELS = 2000
MIN_HELD_OUT_SENTENCES = 10  # the F1 of fewer is mostly noise
MIN_SHARD_TOKENS = 150  # below this, synchronization costs more than a thread saves
LOSS_WEIGHT = 1e-3  # the loss breaks ties in F1, which is constant early and on small sets
BYTES_PER_PARAMETER = 24  # the value, its best, two moments and two threads' gradients

log = get_logger(__name__)


@apply_limits
def train_tagger(
    source: Tagged,
    settings: TaggerSettings | None = None,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    vectors: Location | WordVectors | None = None,
    valid: Tagged | None = None,
    columns: Columns | None = None,
    after_epoch: AfterEpoch[Tagger] | None = None,
    **overrides: Unpack[TaggerKeywords],
) -> Tagger:
    """Train on CoNLL files or on tagged sentences.

    The epoch that does best on `valid`, or else on a held-out part of `source`, is kept.
    """
    require(not corpus_settings.normalize, "a tagger's corpus_settings cannot normalize its tokens")
    if vectors is not None:
        pretrained = PretrainedVectors.load(vectors)
        pretrained.check_size(overrides.setdefault("size", pretrained.vectors.size))
        vectors = pretrained.vectors
    settings = replace(settings or TaggerSettings(), **overrides)
    task = create_task(source, settings, vectors, valid, columns, corpus_settings.encoding)
    count, remedy = count_values(task.parameters), format_message(t"lower `hidden` or `layers`")
    require_memory(count * BYTES_PER_PARAMETER, "this network", remedy)
    log.info("Parameters: %d", count)
    initialize_parameters(task.parameters, settings.seed)
    threads = compute_shard_count(
        resolve_thread_count(settings.threads), task.batch_size, MIN_SHARD_TOKENS
    )
    fit(task, settings.resolve_fit_settings(task.token_count), threads, after_epoch=after_epoch)
    return task.model


def create_task(
    train: Tagged,
    settings: TaggerSettings,
    vectors: WordVectors | None = None,
    valid: Tagged | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> TaggingTask:
    require(vectors is not None or not settings.freeze, t"`freeze=True` needs `vectors`")
    sentences = load_tagged_sentences(train, columns, encoding=encoding)
    labels = collect_labels(sentences)
    if not 0 < len(labels) <= MAX_LABELS:
        raise W2VError(
            f"{format_source_name(train)}: has {len(labels):,} labels besides O;"
            f" a tagger learns from 1 to {MAX_LABELS:,}"
        )
    if valid is None:
        sentences, held_out = _hold_out(sentences, settings)
    else:
        held_out = load_tagged_sentences(valid, columns, labels, encoding)
        if not set(labels) & set(collect_labels(held_out)):
            raise W2VError(
                f"{format_source_name(valid)}: has no span with a label"
                f" of {format_source_name(train)}"
            )
    tokens = chain.from_iterable(sentence.tokens for sentence in sentences)
    lexicon = Lexicon.from_tokens(tokens, settings.size, vectors, settings.freeze)
    return TaggingTask(Tagger(settings, labels, lexicon), settings, sentences, held_out)


def _hold_out(
    sentences: list[TaggedSentence], settings: TaggerSettings
) -> tuple[list[TaggedSentence], list[TaggedSentence]]:
    count = int(settings.valid_share * len(sentences))
    if count < MIN_HELD_OUT_SENTENCES:
        if settings.valid_share:
            log.info("Too few sentences to hold some out, so every epoch will run")
        return sentences, []
    order = np.random.default_rng(settings.seed).permutation(len(sentences))
    shuffled = [sentences[index] for index in order]
    return shuffled[count:], shuffled[:count]


class Dataset:
    """Tagged sentences, encoded for the network."""

    def __init__(self, tagger: Tagger, sentences: Sequence[TaggedSentence]) -> None:
        self.sentences = [sentence.tokens for sentence in sentences]
        self.encoded = tagger.lexicon.encode(self.sentences)
        tag_ids = {tag: index for index, tag in enumerate(tagger.tags)}
        tags = chain.from_iterable(sentence.tags for sentence in sentences)
        self.targets: Ids = np.array([tag_ids.get(tag, 0) for tag in tags], np.int32)


class TaggingTask:
    def __init__(
        self,
        tagger: Tagger,
        settings: TaggerSettings,
        sentences: Sequence[TaggedSentence],
        held_out: Sequence[TaggedSentence],
    ) -> None:
        self.model, self._word_dropout = tagger, settings.word_dropout
        self.train, self.held_out = Dataset(tagger, sentences), Dataset(tagger, held_out)
        self._true_spans = _collect_spans(held_out)
        self.parameters: Parameters = tagger.network.get_parameters()
        self.cell: Cell = settings.cell
        self.token_count, self.untrained_loss = len(self.train.targets), math.log(len(tagger.tags))
        self.batch_size = settings.resolve_batch_size(self.token_count)
        self.dropout = settings.resolve_dropout(self.token_count)
        counts = len(sentences), len(held_out), self.token_count
        log.info("Sentences: %d to train on and %d to validate on; tokens: %d", *counts)
        if tagger.lexicon.vectors:
            encoded = self.train.encoded
            coverage = np.mean(encoded.distinct.unseen[encoded.tokens] == UNSEEN_WITH_VECTOR)
            level = logging.INFO if coverage > 0.5 else logging.WARNING
            log.log(level, "Training tokens that the vectors know: %.1f%%", 100 * coverage)

    def generate_batches(self, rng: np.random.Generator, threads: int) -> Iterator[Sequence[Shard]]:
        for batch in Windows.from_lengths(self.train.encoded.lengths).split(self.batch_size, rng):
            shards = range(min(threads, len(batch.lengths)))
            yield [partial(self._run_shard, batch.take(slice(k, None, threads))) for k in shards]

    def _run_shard(self, windows: Windows, tape: Tape) -> Floats:
        indices, encoded = windows.get_indices(), self.train.encoded
        features = encoded.distinct.take(encoded.tokens[indices])
        features = features.apply_word_dropout(self._word_dropout, tape.rng)
        sequences, targets = Sequences(windows.lengths), self.train.targets[indices]
        return self.model.network(features, sequences, targets, self.dropout, tape)

    def validate(self, pool: Executor, threads: int) -> Validation | None:
        if not self.held_out.sentences:
            return None
        return self.evaluate(self.model.compute_logits(self.held_out.encoded, pool))

    def evaluate(self, logits: Floats) -> Validation:
        """The exact F1 and the loss of `logits` for the held-out tokens."""
        spans = _collect_spans(decode_sentences(self.held_out.sentences, logits, self.model.tags))
        f1 = 200 * len(spans & self._true_spans) / max(len(spans) + len(self._true_spans), 1)
        loss = -float(softmax(logits, np.zeros_like(logits[0]), self.held_out.targets, None).mean())
        return Validation(f1 - LOSS_WEIGHT * loss, f"loss {loss:.4f}, F1 {f1:.2f}")


def _collect_spans(sentences: Sequence[TaggedSentence]) -> set[tuple[int, Span]]:
    return {(number, span) for number, sentence in enumerate(sentences) for span in sentence.spans}
