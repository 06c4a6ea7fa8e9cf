"""Trains CBOW and skip-gram models: from text to vocabulary, weights and vectors."""

from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from math import ceil
from numbers import Integral
from typing import Any, Protocol, Unpack

import numpy as np

from w2v.corpus import CorpusSettings, EncodedCorpus, Source, Sources, Vocabulary, resolve_sources
from w2v.corpus._words import release_freed_memory
from w2v.corpus.phrases.learning import Phrases
from w2v.corpus.settings import DEFAULT_SETTINGS
from w2v.errors import W2VError, require
from w2v.runtime.log import get_logger
from w2v.runtime.resources import apply_limits, set_limits
from w2v.storage.checkpoints import Checkpoint
from w2v.training.config import open_communicator, resolve_config, resolve_vocabulary
from w2v.training.corpus import TrainingCorpus, warn_about_subsampling
from w2v.training.trainer import Trainer
from w2v.vectors import WordVectors
from w2v.word2vec.model import Word2Vec
from w2v.word2vec.objective import WordObjective
from w2v.word2vec.plan import MIN_BATCH_SEGMENTS, compute_min_batch_chunk
from w2v.word2vec.presets import (
    apply_overrides,
    find_preset_fields,
    scale_to_corpus,
    suggest_preset,
)
from w2v.word2vec.settings import TrainSettings
from w2v.word2vec.warm_start import Config, Init, WarmStart, WeightInterpolator, load_warm_start
lazy from w2v.items.sessions import Sketch, compute_sketch, read_sessions
lazy from w2v.items.training import WEIGHTS, Tensors, build_item_tensors, read_item_tensors
lazy from w2v.keywords import AfterEpoch, TrainKeywords
lazy from w2v.training.mpi.communicator import Communicator
lazy from w2v.training.mpi.trainer import RankTrainer, limit_thread_count

# The vectors that the ranker is fitted with rank as well after this fraction of the epochs.
RANKER_EPOCH_FRACTION = 0.25

log = get_logger(__name__)


class EpochScorer(Protocol):
    """What a run calls on a `w2v.Evaluator`, in this order."""

    def read_file(self, corpus: Sources, settings: CorpusSettings, has_sessions: bool) -> None: ...
    def check_model(self, model: Word2Vec, compute_sketch: Callable[[], Sketch] | None) -> None: ...
    def score_epoch(self, model: Word2Vec, epoch: int) -> None: ...


@apply_limits
def train(
    source: Source,
    settings: TrainSettings | None = None,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    vocabulary: Vocabulary | None = None,
    phrases: Phrases | None = None,
    init: Init | None = None,
    freeze: bool = False,
    holdout: int = 0,
    checkpoint: Checkpoint | None = None,
    distributed: bool = False,
    before_training: Callable[[Word2Vec], None] | None = None,
    after_epoch: AfterEpoch[Word2Vec] | None = None,
    evaluator: EpochScorer | None = None,
    **changes: Unpack[TrainKeywords],
) -> WordVectors:
    """Train on paths or on an iterable of token lists, and keep only the vectors of the model.

    The arguments are `train_model`'s, without those that say what a model is kept for.
    """
    return train_model(
        source,
        settings,
        corpus_settings=corpus_settings,
        vocabulary=vocabulary,
        phrases=phrases,
        init=init,
        freeze=freeze,
        holdout=holdout,
        recommender=False,
        for_release=True,
        checkpoint=checkpoint,
        distributed=distributed,
        before_training=before_training,
        after_epoch=after_epoch,
        evaluator=evaluator,
        **changes,
    ).release_as_vectors()


def train_model(
    source: Source,
    settings: TrainSettings | None = None,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    vocabulary: Vocabulary | None = None,
    phrases: Phrases | None = None,
    init: Init | None = None,
    freeze: bool = False,
    holdout: int = 0,
    checkpoint: Checkpoint | None = None,
    distributed: bool = False,
    before_training: Callable[[Word2Vec], None] | None = None,
    after_epoch: AfterEpoch[Word2Vec] | None = None,
    evaluator: EpochScorer | None = None,
    recommender: bool = True,
    for_release: bool = False,
    **changes: Unpack[TrainKeywords],
) -> Word2Vec:
    """Train a whole model. `changes` are a `preset` and fields of `TrainSettings`.

    `vocabulary` replaces counting. `phrases` are thresholds such as (200, 100), or a table; the
    model keeps what they join. `init` is a model, vectors or the file of either, whose words are
    kept, and with `freeze` unchanged. With `distributed`, all ranks of an MPI job make this call
    and get the same model, and the callbacks run on rank 0 alone. An `evaluator` scores each
    epoch, before `after_epoch` is called.

    Each line loses its last `holdout` tokens. The preset "items", or an `init` that had it, adds
    what `Recommender` needs to the model, unless `recommender` is False. With `for_release`, the
    check of memory assumes that `release_as_vectors` will give the result.
    """
    require(isinstance(holdout, Integral) and holdout >= 0, t"`holdout` must be 0, 1, 2...")
    threads = changes.get("threads", settings.threads if settings else None)
    preset = changes.get("preset")
    has_explicit_rate = changes.get("alpha", not preset and settings and settings.alpha)
    with (
        set_limits(threads, corpus_settings.temp_dir),
        open_communicator(distributed) as communicator,
    ):
        sources = resolve_sources(source)
        is_root = not communicator or communicator.is_root
        has_sessions = bool(holdout or corpus_settings.group_by)
        if evaluator and is_root:
            evaluator.read_file(sources, corpus_settings, has_sessions or preset == "items")
        requested, start = _resolve_settings(settings, changes, sources, init, freeze, communicator)
        config = resolve_config(
            sources,
            requested,
            corpus_settings,
            vocabulary=vocabulary,
            phrases=phrases,
            pretrained=start,
            interpolate_updates=not has_explicit_rate,
            checkpoint=checkpoint,
            communicator=communicator,
            preset_fields=find_preset_fields(preset, requested, changes) if preset else None,
            adapt_settings=partial(_adapt_settings, preset, start),
            holdout=holdout,
            needs_pairs=True,
        )
        with config.corpus.encoded:
            warn_about_subsampling(config.corpus.sampling_counts, config.settings.sample)
            model, interpolator, has_old_outputs = _create_model(config, start)
            add_item_tensors = None
            if recommender:
                add_item_tensors = _prepare_recommender(config, init, start, preset, has_sessions)
            if add_item_tensors and communicator:
                log.info(t"With `distributed=True`, the model recommends by cosine alone")
                add_item_tensors = None
            advice = None
            if not (preset or start or communicator):
                advice = suggest_preset(config.settings, config.corpus, has_sessions)
            del start, init  # frees the pretrained vectors
            if not add_item_tensors:
                config.corpus.encoded.release_words()
            objective = WordObjective(model, config.corpus)
            model.clear_rows(config.is_unseen)
            with model.enter_training():
                if evaluator and is_root:
                    sketch = None if communicator else partial(_sketch_sessions, config.corpus)
                    evaluator.check_model(model, sketch)
                if before_training and is_root:
                    before_training(model)
                trainer = _create_trainer(objective, config, communicator, has_old_outputs)
                # This touches all rows, so it follows the temporary arrays of planning.
                result_bytes = model.estimate_postprocessing_bytes(for_release)
                model.weights.check_postprocessing_memory(result_bytes)

                def call_after_epoch(epoch: int) -> object:
                    model.losses[:] = trainer.state.losses
                    with interpolator.use_interpolated_weights() if interpolator else nullcontext():
                        if evaluator:
                            evaluator.score_epoch(model, epoch)
                        return after_epoch and after_epoch(model, epoch)

                trainer.run(call_after_epoch if after_epoch or evaluator else None)
            if not trainer.state.has_predictions:
                raise W2VError(
                    t"no line of the corpus keeps two words, so nothing was learned;"
                    t" lower `min_count`, or try `sample=0`"
                )
            if add_item_tensors:
                model.extra_tensors = add_item_tensors()
        if interpolator:
            interpolator.interpolate_weights()
    model.losses[:] = trainer.state.losses
    if advice:
        log.info(advice)
    return model


@apply_limits
def find_vocabulary(
    source: Source,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    vocabulary: Vocabulary | None = None,
    phrases: Phrases | None = None,
    init: Init | None = None,
    holdout: int = 0,
    distributed: bool = False,
    **changes: Any,
) -> Vocabulary:
    """The vocabulary that `train_model` would have with these options, without the training."""
    with open_communicator(distributed) as communicator:
        sources = resolve_sources(source)
        settings, start = _resolve_settings(None, changes, sources, init, False, communicator)
        return resolve_vocabulary(
            sources,
            settings,
            corpus_settings,
            vocabulary=vocabulary,
            phrases=phrases,
            pretrained=start,
            communicator=communicator,
            holdout=holdout,
        )


def _resolve_settings(
    settings: TrainSettings | None,
    changes: Mapping[str, Any],
    sources: Sources,
    init: Init | None,
    freeze: bool,
    communicator: Communicator | None,
) -> tuple[TrainSettings, WarmStart | None]:
    """In rising precedence: the defaults, those of `init`, `settings`, the preset, `changes`."""
    require(init is not None or not freeze, t"`freeze=True` needs `init`")
    if communicator:
        communicator.check_inputs([*sources.files, init])
    start = None if init is None else load_warm_start(init, freeze)
    if start and changes.get("preset"):
        window = {"window": start.settings.window} if start.settings.position_weights else {}
        changes = {"size": start.vectors.size, **window, **changes}
    resolved = apply_overrides(
        settings or (start.settings if start else TrainSettings()), **changes
    )
    if start and not settings:
        old, new = asdict(start.settings), asdict(resolved)
        names = [name for name in old if old[name] == new[name] and name not in changes]
        if inherited := resolved.format_parameters(names):
            log.info("Flags from %s: %s", start.name, inherited)
    return limit_thread_count(communicator, resolved) if communicator else resolved, start


def _adapt_settings(
    preset: str | None, start: WarmStart | None, config: Config, preset_fields: Collection[str]
) -> TrainSettings:
    """Fit `preset_fields` to the corpus, and then the settings to the warm start."""
    settings, corpus = config.settings, config.corpus
    if preset:
        counts = corpus.vocabulary.counts if start else corpus.corpus_counts
        settings = scale_to_corpus(preset, settings, preset_fields, corpus.vocabulary.words, counts)
        log.info("Preset %s: %s", preset, settings.format_parameters())
    return start.adapt_settings(settings, config) if start else settings


def _prepare_recommender(
    config: Config,
    init: Init | None,
    start: WarmStart | None,
    preset: str | None,
    has_sessions: bool,
) -> Callable[[], Tensors] | None:
    """A function that builds the model's `extra_tensors`, or None if the run needs none."""
    old = read_item_tensors(init if isinstance(init, Word2Vec) else start.vectors) if start else {}
    if not (preset == "items" or old or has_sessions):
        return None
    order = np.arange(len(config.vocabulary)) if config.row_order is None else config.row_order
    _, rows = np.unique(order, return_index=True)
    row_map = np.where(config.corpus.id_map > 0, rows[config.corpus.id_map], -1).astype(np.int32)
    train_vectors = None
    if preset == "items" or WEIGHTS in old:
        train_vectors = partial(_train_ranker_vectors, config, start)
    arguments = row_map, len(order), old, config.settings.effective_seed, train_vectors
    return partial(build_item_tensors, config.corpus.encoded, *arguments)


def _sketch_sessions(corpus: TrainingCorpus) -> Sketch:
    """The sketch of the corpus's lines, with each item as its index in the vocabulary."""
    indices = np.where(corpus.id_map > 0, corpus.id_map, -1).astype(np.int32)
    return compute_sketch(lines.map_items(indices) for lines in read_sessions(corpus.encoded))


def _train_ranker_vectors(
    config: Config, start: WarmStart | None, encoded: EncodedCorpus
) -> WordVectors:
    """Repeat the run on `encoded`, with fewer epochs."""
    settings = replace(config.settings, iter=ceil(config.settings.iter * RANKER_EPOCH_FRACTION))
    corpus = replace(config.corpus, encoded=encoded)
    config = replace(config, settings=settings, corpus=corpus, checkpoint=None)
    model, interpolator, _ = _create_model(config, start)
    model.clear_rows(config.is_unseen)
    objective = WordObjective(model, corpus)
    derived_rows = objective.deferred_words
    Trainer(objective, encoded, settings, derived_rows=derived_rows, check_epoch_loss=False).run()
    if interpolator:
        interpolator.interpolate_weights()
    return model.release_as_vectors()


def _create_model(
    config: Config, start: WarmStart | None
) -> tuple[Word2Vec, WeightInterpolator | None, bool]:
    return start.create_model(config) if start else (Word2Vec.create(config), None, False)


def _create_trainer(
    objective: WordObjective,
    config: Config,
    communicator: Communicator | None,
    has_old_outputs: bool,
) -> Trainer:
    settings = config.settings
    create_trainer: Callable[..., Trainer] = Trainer
    if communicator:
        create_trainer = partial(RankTrainer, communicator, settings.decay, settings.adagrad)
        if objective.plan.batch_negatives:
            create_trainer = partial(
                create_trainer,
                min_chunk_tokens=compute_min_batch_chunk(settings),
                min_segment_count=MIN_BATCH_SEGMENTS,
            )
    trainer = create_trainer(
        objective,
        config.corpus.encoded,
        settings,
        derived_rows=objective.deferred_words,
        # Pretrained outputs may give new text a higher loss than untrained ones do.
        check_epoch_loss=not has_old_outputs or settings.rate > settings.default_rate,
    )
    objective.release_rates()
    release_freed_memory()
    if config.checkpoint:
        trainer.resume(config.checkpoint, config.vocabulary)
    return trainer
