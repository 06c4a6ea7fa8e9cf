"""Trains word vectors whose plain mean is a good sentence vector."""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

import numpy as np

from w2v.corpus import CorpusSettings, EncodedCorpus, Source, Vocabulary
from w2v.corpus.settings import DEFAULT_SETTINGS
from w2v.corpus.tokens import LINE_END, MARK_COUNT
from w2v.errors import W2VError
from w2v.runtime.resources import apply_limits
from w2v.sentences.fastsent import FastSentObjective
from w2v.sentences.settings import SentenceSettings
from w2v.sentences.siamese import SiameseObjective
from w2v.storage.checkpoints import Checkpoint
from w2v.training.config import resolve_config
from w2v.training.results import build_word_vectors
from w2v.training.trainer import Trainer
from w2v.vectors import WordVectors
from w2v.word2vec.warm_start import Init, load_warm_start
lazy from w2v.keywords import AfterEpoch, SentenceKeywords

# `</s>` ends a line too, so with a line break after it, it leaves an empty one.
LAYOUT_ADVICE = (
    "put one sentence on each line, in order and without </s>,"
    " with empty lines only between documents"
)


@apply_limits
def train_sentences(
    source: Source,
    settings: SentenceSettings | None = None,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    vocabulary: Vocabulary | None = None,
    init: Init | None = None,
    checkpoint: Checkpoint | None = None,
    before_training: Callable[[Vocabulary], None] | None = None,
    after_epoch: AfterEpoch[WordVectors] | None = None,
    **changes: Unpack[SentenceKeywords],
) -> WordVectors:
    """Train on sentences in their order.

    `source` is paths with a sentence a line, or an iterable of token lists. An empty sentence or
    a new file starts a new document. `vocabulary` replaces counting. `init` is vectors
    to start from, whose words are kept.
    """
    pretrained = None if init is None else load_warm_start(init)
    if settings is None:
        settings = (
            SentenceSettings(size=pretrained.vectors.size) if pretrained else SentenceSettings()
        )
    settings = replace(settings, **changes)
    config = resolve_config(
        source,
        settings,
        corpus_settings,
        vocabulary=vocabulary,
        pretrained=pretrained,
        interpolate_updates=settings.alpha is None,
        checkpoint=checkpoint,
    )
    with config.corpus.encoded as corpus:
        _require_adjacent_lines(corpus)
        _require_short_lines(corpus, settings)
        if before_training:
            before_training(config.corpus.vocabulary)
        objective_class = SiameseObjective if settings.model == "siamese" else FastSentObjective
        objective = objective_class(config, pretrained)
        inputs = objective.weights["input"]
        objective.weights.check_postprocessing_memory(inputs.nbytes * (2 if pretrained else 1))
        del pretrained, init  # frees the pretrained vectors
        inputs[config.is_unseen] = 0
        trainer = Trainer(objective, corpus, config.settings)
        if config.checkpoint:
            trainer.resume(config.checkpoint, config.vocabulary)

        def build_result() -> WordVectors:
            options = config.row_order, config.normalize, config.integers, config.phrases
            vectors = build_word_vectors(objective.compute_result(), config.vocabulary, *options)
            vectors.losses = trainer.state.losses.copy()
            return vectors

        trainer.run(after_epoch and (lambda epoch: after_epoch(build_result(), epoch)))
    if not trainer.state.has_predictions:
        raise W2VError(
            t"too few adjacent sentences keep a word, so nothing was learned;"
            t" {LAYOUT_ADVICE}, or lower `min_count`, or try `sample=0`"
        )
    return build_result()


def _require_adjacent_lines(corpus: EncodedCorpus) -> None:
    ids = np.empty(0, np.uint32)
    for block in corpus.read_blocks():
        ids = np.concatenate([ids[-2:], block])
        is_word = ids >= MARK_COUNT
        if np.any(is_word[:-2] & (ids[1:-1] == LINE_END) & is_word[2:]):
            return
    raise W2VError(f"the corpus has no two adjacent sentences; {LAYOUT_ADVICE}")


def _require_short_lines(corpus: EncodedCorpus, settings: SentenceSettings) -> None:
    """Refuse a corpus with over 3/4 of its tokens in lines longer than `max_line_length`."""
    max_length, short_token_count, line_length = settings.max_line_length, 0, 0
    for ids in corpus.read_blocks():
        ends = np.flatnonzero(ids < MARK_COUNT)
        lengths = np.diff(ends, prepend=-1 - line_length)  # with the line end
        line_length = len(ids) - 1 - int(ends[-1]) if len(ends) else line_length + len(ids)
        short_token_count += int(lengths[lengths <= max_length + 1].sum())
        if 4 * short_token_count >= corpus.length:
            return
    raise W2VError(
        t"most of the corpus is in lines of over {max_length:,} words, from which"
        t" `model={settings.model}` learns nothing; split the text into one sentence on each line,"
        t" with an empty line between documents"
    )
