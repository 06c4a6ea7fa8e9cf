"""The set-up that the trainers share: from parameters, a warm start and a checkpoint to one value.

A `communicator` is None unless the run is one rank of an MPI job.
"""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import CorpusSettings, Source, Sources, Vocabulary, encode_corpus, resolve_sources
from w2v.corpus.encoded import EncodedCorpus, WordCounts, count_tokens
from w2v.corpus.lines import has_line_of_length, remove_last_tokens
from w2v.corpus.phrases.kept import KeptPhrases
from w2v.corpus.phrases.learning import (
    PhraseModel,
    Phrases,
    PhraseSettings,
    join_phrases,
    resolve_phrase_model,
)
from w2v.corpus.sources import exclude_checkpoint
from w2v.corpus.tokens import MARK_COUNT, SENTENCE_END
from w2v.errors import W2VError, require
from w2v.runtime.kernel import get_kernel_name
from w2v.runtime.log import get_logger
from w2v.settings import NormalizeOption
from w2v.storage.checkpoints import Checkpoint, CheckpointManager, read_checkpoint
from w2v.storage.container import pack_words
from w2v.training.corpus import TrainingCorpus, check_normalization, count_occurrences
from w2v.training.pretrained import Indices, PretrainedVectors, UpdateCounts
from w2v.training.settings import RunSettings
lazy from w2v.training.mpi import corpus as mpi_corpus
lazy from w2v.training.mpi.communicator import Communicator, join_job, silence_other_ranks

# A resumed run takes these from its own parameters.
ENVIRONMENT_FIELDS = ("threads", "repeatable", "seed")

log = get_logger(__name__)


@dataclass(frozen=True)
class TrainingConfig[Settings: RunSettings]:
    """Everything that a run resolves before it builds its model. Close `corpus.encoded` after."""

    settings: Settings
    corpus: TrainingCorpus
    vocabulary: Vocabulary  # that of `corpus`, with all that the text adds to pretrained counts
    normalize: NormalizeOption
    integers: bool  # whether the words that spell integers were given as integers
    phrases: KeptPhrases | None  # those that were joined in the corpus
    is_unseen: NDArray[np.bool_]  # the words with neither text nor a pretrained direction
    checkpoint: CheckpointManager | None
    stored_plan: Mapping[str, Any]  # what a resumed run takes in place of its own plan's values
    # For a warm start alone.
    pretrained_indices: Indices | None = None  # the vocabulary index of each pretrained row
    row_order: Indices | None = None  # the index of each row of the result, if they differ
    update: UpdateCounts | None = None  # None if old rows keep their whole change
    transform_pretrained: bool = True  # whether they may train in a space of their own


@contextmanager
def open_communicator(distributed: bool) -> Iterator[Communicator | None]:
    if not distributed:
        yield None
        return
    communicator = join_job()
    with silence_other_ranks(communicator):
        yield communicator


def open_checkpoint(
    checkpoint: Checkpoint | None,
    source: Source,
    corpus_settings: CorpusSettings,
    communicator: Communicator | None = None,
) -> tuple[CheckpointManager | None, Sources, CorpusSettings]:
    """Also returns the sources without the checkpoint's file, and how the saved run read them."""
    sources = exclude_checkpoint(source, checkpoint)
    if not checkpoint:
        return None, sources, corpus_settings
    saved = _call_on_root(communicator, partial(read_checkpoint, checkpoint))
    manager = CheckpointManager(checkpoint, saved)
    manager.check_fingerprint({"field": corpus_settings.field})
    keep_dotted_i = manager.resolve_option("keep_dotted_i", False)
    return manager, sources, replace(corpus_settings, keep_dotted_i=keep_dotted_i)


def resume_normalization(
    manager: CheckpointManager | None, corpus_settings: CorpusSettings
) -> CorpusSettings:
    """A run that normalises keeps the rules that it began with."""
    if not (manager and corpus_settings.normalize):
        return corpus_settings
    recorded = manager.resolve_option("normalize", corpus_settings.normalize)
    return corpus_settings.inherit_normalization(recorded)


def resolve_config[Settings: RunSettings](
    source: Source,
    settings: Settings,
    corpus_settings: CorpusSettings,
    *,
    vocabulary: Vocabulary | None = None,
    phrases: Phrases | None = None,
    pretrained: PretrainedVectors | None = None,
    interpolate_updates: bool = True,
    checkpoint: Checkpoint | None = None,
    communicator: Communicator | None = None,
    preset_fields: Collection[str] | None = None,
    adapt_settings: Callable[[TrainingConfig[Settings], Collection[str]], Settings] | None = None,
    holdout: int = 0,
    needs_pairs: bool = False,
) -> TrainingConfig[Settings]:
    """Read the corpus, after every check that can fail without it.

    `adapt_settings` returns the final settings, and may fit the fields that it is given to the
    corpus. These are `preset_fields`, unless a checkpoint has their values. Each line loses its
    last `holdout` tokens. With `needs_pairs`, some line must keep two.
    """
    manager, sources, corpus_settings = open_checkpoint(
        checkpoint, source, corpus_settings, communicator
    )
    phrase_model, corpus_settings = _resolve_text(settings, corpus_settings, phrases, pretrained)
    corpus_settings = resume_normalization(manager, corpus_settings)
    saved = manager.saved if manager else {}
    if manager:
        _check_parameters(manager, settings, preset_fields, phrase_model, vocabulary, pretrained)
        manager.check_fingerprint({"distributed": communicator is not None})
    if saved and preset_fields:
        settings = replace(settings, **{name: saved["parameters"][name] for name in preset_fields})

    def build_vocabulary(selected: Vocabulary) -> Vocabulary:
        if manager and saved:
            old = (pretrained.vectors.spellings, pretrained.counts) if pretrained else None
            read = partial(manager.read_vocabulary, (selected.words, selected.counts), old)
            if stored := _call_on_root(communicator, read):
                return Vocabulary(list(stored[0]), stored[1])
        return pretrained.join_vocabulary(selected) if pretrained else selected

    def resolve_option(name: str, default: bool) -> bool:
        return manager.resolve_option(name, default) if manager else default

    corpus, joined_phrases, integers, distinct_count = _read_corpus(
        sources,
        settings,
        corpus_settings,
        vocabulary and vocabulary.trimmed(settings.min_count, settings.max_vocab),
        build_vocabulary,
        phrase_model,
        communicator,
        holdout,
        needs_pairs,
        is_warm_start=pretrained is not None,
        is_resumed=bool(saved),
        with_fingerprint=manager is not None,
    )
    with ExitStack() as on_failure:
        on_failure.enter_context(corpus.encoded)
        is_unseen = np.append(False, corpus.corpus_counts[1:] == 0)
        config = TrainingConfig(
            settings=settings,
            corpus=corpus,
            vocabulary=corpus.vocabulary,
            normalize=corpus_settings.normalize,
            integers=integers or bool(pretrained and pretrained.vectors.integers),
            phrases=joined_phrases,
            is_unseen=is_unseen,
            checkpoint=manager,
            stored_plan=saved.get("plan") or {},
        )
        if pretrained:
            config = _add_warm_start(
                config,
                pretrained,
                distinct_count,
                resolve_option("interpolate_updates", interpolate_updates),
                resolve_option("keep_row_numbers", True),
                resolve_option("transform_pretrained", True),
            )
        if vocabulary and (unseen_count := np.count_nonzero(config.is_unseen)):
            log.info("%d of its words never occur, and are not trained", unseen_count)
        if stored := saved.get("settings"):
            names = {field.name for field in fields(settings)} - {*ENVIRONMENT_FIELDS}
            settings = replace(settings, **{name: stored[name] for name in names & stored.keys()})
            config = replace(config, settings=settings, vocabulary=corpus.vocabulary)
        elif adapt_settings:
            settings = adapt_settings(config, () if saved else preset_fields or ())
            config = replace(config, settings=settings)
        if manager:
            manager.check_fingerprint(
                {name: getattr(settings, name) for name in preset_fields or ()},
                {
                    "corpus": corpus.encoded.fingerprint,
                    "vocabulary": _compute_digest(corpus.vocabulary.words, corpus.sampling_counts),
                },
            )
        on_failure.pop_all()
    return config


def resolve_vocabulary(
    source: Source,
    settings: RunSettings,
    corpus_settings: CorpusSettings,
    *,
    vocabulary: Vocabulary | None,
    phrases: Phrases | None,
    pretrained: PretrainedVectors | None,
    communicator: Communicator | None,
    holdout: int = 0,
) -> Vocabulary:
    """The vocabulary of `resolve_config`. Only phrases and `holdout` make it encode the corpus."""
    if holdout or phrases is not None or (pretrained and pretrained.vectors.phrases is not None):
        options: dict[str, Any] = {"pretrained": pretrained, "communicator": communicator}
        options["holdout"] = holdout
        corpus = resolve_config(
            source, settings, corpus_settings, vocabulary=vocabulary, phrases=phrases, **options
        ).corpus
        corpus.encoded.close()
        return corpus.vocabulary
    _, corpus_settings = _resolve_text(settings, corpus_settings, None, pretrained)
    if vocabulary:
        vocabulary = vocabulary.trimmed(settings.min_count, settings.max_vocab)
    else:
        sources = resolve_sources(source)
        if communicator:
            counts = mpi_corpus.count_words(communicator, sources, corpus_settings, settings)
        else:
            counts = count_tokens(sources, corpus_settings, settings.threads)
        vocabulary = _select_words(counts, settings, pretrained is not None)
    vocabulary = pretrained.join_vocabulary(vocabulary) if pretrained else vocabulary
    log.info("Vocab size: %d\nWords in train file: %d", len(vocabulary), vocabulary.counts.sum())
    return vocabulary


def _call_on_root[Result](
    communicator: Communicator | None, function: Callable[[], Result]
) -> Result:
    if not communicator:
        return function()
    return communicator.bcast(function() if communicator.is_root else None)


def _resolve_text(
    settings: RunSettings,
    corpus_settings: CorpusSettings,
    phrases: Phrases | None,
    pretrained: PretrainedVectors | None,
) -> tuple[PhraseModel, CorpusSettings]:
    """The phrases to join, and the corpus settings with the normalisation that the run needs."""
    get_kernel_name()  # refuses an invalid W2V_KERNEL
    model = resolve_phrase_model(phrases, pretrained.vectors.phrases if pretrained else None)
    if pretrained:
        pretrained.check_size(settings.size)
    of_phrases = model.normalize if isinstance(model, KeptPhrases) else False
    of_vectors = pretrained.vectors.normalize if pretrained else False
    require(
        not (of_phrases and of_vectors) or of_phrases == of_vectors,
        t"the phrase table has `normalize={of_phrases}` and `init` has `normalize={of_vectors}`;"
        t" learn the phrases again with `normalize={of_vectors}`",
    )
    return model, corpus_settings.inherit_normalization(of_vectors, of_phrases)


def _check_parameters(
    manager: CheckpointManager,
    settings: RunSettings,
    preset_fields: Collection[str] | None,
    phrases: PhraseModel,
    vocabulary: Vocabulary | None,
    pretrained: PretrainedVectors | None,
) -> None:
    """Compare the part of the fingerprint that does not depend on the corpus."""
    if preset_fields is not None:
        choice = " ".join(sorted(preset_fields))
        manager.check_fingerprint(digests={"choice of settings beside the preset": choice})
    excluded = {*ENVIRONMENT_FIELDS, *(preset_fields or ())}
    parameters = {name: value for name, value in asdict(settings).items() if name not in excluded}
    # Any other difference in the phrases shows in the fingerprint of the joined corpus.
    thresholds = phrases.thresholds if isinstance(phrases, PhraseSettings) else ()
    parameters["phrases"] = ",".join(f"{threshold:g}" for threshold in thresholds) or None
    digests = {
        "starting point": pretrained and pretrained.compute_digest(),
        "vocabulary list": vocabulary and _compute_digest(vocabulary.words, vocabulary.counts),
    }
    manager.check_fingerprint(parameters | {"seed": settings.effective_seed}, digests)


def _compute_digest(words: list[str], counts: NDArray[np.int64]) -> int:
    return zlib.crc32(counts.tobytes(), zlib.crc32(pack_words(words).data))


def _select_words(counts: WordCounts, settings: RunSettings, is_warm_start: bool) -> Vocabulary:
    # Unlike a new model, a warm start needs no word to reach min_count.
    if is_warm_start and counts.counts[MARK_COUNT:].max() < settings.min_count:
        return Vocabulary([SENTENCE_END], counts.counts[:MARK_COUNT].sum()[None])
    return counts.build_vocabulary(settings.min_count, settings.max_vocab)


def _prepare_lines(
    encoded: EncodedCorpus, holdout: int, needs_pairs: bool, communicator: Communicator | None
) -> None:
    def has_line(min_length: int) -> bool:
        is_found = has_line_of_length(encoded, min_length)
        return any(communicator.allgather(is_found)) if communicator else is_found

    if needs_pairs and has_line(1) and not has_line(2):
        raise W2VError(
            t"every line of the corpus has one token, so there is nothing to learn; put a sentence"
            t" or a session on each line, or make sessions from a table of events with `group_by`"
        )
    if holdout:
        if not has_line(holdout + 2):
            raise W2VError(t"`holdout={holdout}` leaves no line of the corpus with two tokens")
        remove_last_tokens(encoded, holdout)


def _read_corpus(
    sources: Sources,
    settings: RunSettings,
    corpus_settings: CorpusSettings,
    listed: Vocabulary | None,
    build_vocabulary: Callable[[Vocabulary], Vocabulary],
    phrase_model: PhraseModel,
    communicator: Communicator | None,
    holdout: int,
    needs_pairs: bool,
    is_warm_start: bool,
    is_resumed: bool,
    with_fingerprint: bool,
) -> tuple[TrainingCorpus, KeptPhrases | None, bool, int]:
    """The corpus, its phrases, whether it has integer tokens, and its number of distinct words.

    With a `listed` vocabulary, that number is 0 and other words are not counted.
    """
    normalize, threads = corpus_settings.normalize, settings.threads
    vocabulary = listed and build_vocabulary(listed)
    only = vocabulary.words[1:] if vocabulary and phrase_model is None else None
    with ExitStack() as cleanup:
        if communicator:
            require(
                not holdout or phrase_model is None,
                t"`holdout` with phrases needs `distributed=False`",
            )
            encoded, phrases = mpi_corpus.encode_partition(
                communicator, sources, corpus_settings, threads, only, phrase_model, cleanup
            )
            _prepare_lines(encoded, holdout, needs_pairs, communicator)
        else:
            encoded = cleanup.enter_context(
                encode_corpus(
                    sources, corpus_settings, threads, only=only, with_fingerprint=with_fingerprint
                )
            )
            _prepare_lines(encoded, holdout, needs_pairs, None)
            phrases = join_phrases(encoded, phrase_model, normalize, threads)
        totals, distinct_count = encoded.word_counts, 0
        if not vocabulary:
            distinct_count = len(totals.counts) - MARK_COUNT
            if communicator:
                totals, distinct_count = mpi_corpus.sum_counts(
                    communicator, totals, sources, settings
                )
            vocabulary = build_vocabulary(_select_words(totals, settings, is_warm_start))
        id_map = encoded.build_id_map(vocabulary)
        counts = count_occurrences(encoded, id_map, len(vocabulary))
        token_count, head = int(encoded.counts[MARK_COUNT:].sum()), encoded.word_counts.sample
        if communicator:
            digest = _compute_digest(vocabulary.words, vocabulary.counts)
            communicator.require_equal(digest, t"`vocabulary` or `init` file")
            counts, head = communicator.allreduce(counts), communicator.bcast(head)
            token_count = sum(communicator.allgather(token_count))
        if listed:
            if not is_resumed:
                count_of = dict(zip(vocabulary.words, counts.tolist(), strict=True))
                check_normalization(listed, count_of, head, normalize)
            coverage = 100 * counts[1:].sum() / max(token_count, 1)
            log.info("The vocabulary covers %.1f%% of the text", coverage)
        if not (counts[1:].any() or is_resumed):  # there the fingerprint names the cause
            raise W2VError("no word of the corpus is in the vocabulary that was given")
        log.info("Vocab size: %d\nWords in train file: %d", len(vocabulary), counts.sum())
        # A listed vocabulary's counts hold, but a word of the corpus needs at least 1.
        sampling_counts = counts if is_warm_start else np.maximum(vocabulary.counts, counts > 0)
        if np.array_equal(counts, vocabulary.counts):  # as usual, and one array saves memory
            counts = sampling_counts = vocabulary.counts
        corpus = TrainingCorpus(encoded, vocabulary, id_map, counts, sampling_counts)
        if communicator:
            corpus = mpi_corpus.scatter_corpus(communicator, corpus, corpus_settings, settings)
        else:
            cleanup.pop_all()
    return corpus, phrases, encoded.word_counts.integers, distinct_count


def _add_warm_start[Settings: RunSettings](
    config: TrainingConfig[Settings],
    pretrained: PretrainedVectors,
    distinct_count: int,
    interpolate_updates: bool,
    keep_row_numbers: bool,
    transform_pretrained: bool,
) -> TrainingConfig[Settings]:
    joined, counts = config.corpus.vocabulary, config.corpus.corpus_counts
    indices = pretrained.find_indices(joined)
    old_words = np.setdiff1d(indices, 0)
    log.info(
        t"Starting from {pretrained.name}: {len(old_words)} words, of which the corpus has"
        t" {np.count_nonzero(counts[old_words])}; {len(joined) - 1 - len(old_words)} new words"
        t" added, and {distinct_count and distinct_count - np.count_nonzero(counts[1:])} left out"
        t" as under `min_count` or over `max_vocab`"
    )
    row_order = None
    if keep_row_numbers and not np.array_equal(indices, np.arange(len(indices))):
        row_order = np.concatenate([indices, np.setdiff1d(np.arange(len(joined)), indices)])
    is_unseen = config.is_unseen.copy()
    is_unseen[indices[pretrained.vectors.lengths > 0]] = False
    total_counts = pretrained.scatter_counts(indices, len(joined)) + counts
    is_update = interpolate_updates and not pretrained.freeze
    return replace(
        config,
        vocabulary=Vocabulary(joined.words, np.maximum(joined.counts, total_counts)),
        is_unseen=is_unseen,
        pretrained_indices=indices,
        row_order=row_order,
        update=pretrained.count_update(indices, counts) if is_update else None,
        transform_pretrained=transform_pretrained,
    )
