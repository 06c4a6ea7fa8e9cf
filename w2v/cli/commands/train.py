from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from w2v.cli.flags import (
    FILE,
    NUMBERS,
    SWITCH,
    add_count_flag,
    add_setting_flags,
    debug_flag,
    declare_command,
    flag,
    select_explicit_values,
)
from w2v.cli.options.corpus import (
    add_checkpoint_flags,
    binary_flag,
    corpus_settings_flags,
    init_flag,
    threads_flag,
    train_flag,
    vocabulary_flags,
)
from w2v.cli.unused_options import warn_unused_options
from w2v.corpus import CorpusSettings, PhraseTable, Sources, Vocabulary
from w2v.corpus._words import use_single_malloc_arena
from w2v.errors import require, sanitize_message
from w2v.evaluation.evaluator import KINDS, Evaluator, Kind
from w2v.io import Location, check_outputs, get_display_name, is_remote, save_results
from w2v.io.locations import is_replaceable
from w2v.io.table_output import check_model_output, check_table_output
from w2v.runtime.log import get_logger
from w2v.storage.checkpoints import Checkpoint
from w2v.training.results import build_word_list
from w2v.vectors.formats.opening import list_input_files
from w2v.vectors.formats.writing import VectorOutput, check_classic_name, check_words
from w2v.word2vec.model import Word2Vec
from w2v.word2vec.presets import PRESETS
from w2v.word2vec.settings import TrainSettings
from w2v.word2vec.training import find_vocabulary, train_model
lazy from w2v.training.mpi.communicator import join_job

PHRASE_TABLE_SUFFIX = ".phrases.tsv"
NO_PHRASES = "-save-phrases needs -phrases, or an -init model that has them"

log = get_logger(__name__)


@declare_command(
    "w2v train -train corpus.txt -output vectors.bin -cbow 1 -size 300 -binary 1\n"
    "w2v train -train 'shards/*.gz' -output vectors.txt -preset best -checkpoint run.ckpt",
    groups={
        "Classic word2vec flags": "-train -output -size -window -sample -hs -negative -threads"
        " -iter -min-count -alpha -classes -debug -binary -save-vocab -read-vocab -cbow",
        "Reading the text": "-field -group-by -order-by -encoding -normalize -max-vocab -holdout"
        " -temp-dir",
        "Phrases": "-phrases -save-phrases -read-phrases",
        "Training": "-preset -algorithm -seed -repeatable -fixed-window -ns-exponent -softmax"
        " -position-weights -topic-weight -optimizer -decay -init-range",
        "Subwords": "-minn -maxn -bucket -nfd -smooth",
        "Results": "-save-model -save-context -add-context -whiten -eval -eval-kind",
        "Updates and long runs": "-init -freeze -checkpoint -checkpoint-interval -distributed",
    },
)
@train_flag
@flag("output", type=FILE, metavar="VECTORS", help="The vector file to write.")
@flag("preset", type=click.Choice(list(PRESETS)), help="Tuned settings, which flags override.")
@add_setting_flags(TrainSettings)
@binary_flag
@vocabulary_flags
@add_count_flag("holdout", 0, default=0, help="Leave out each line's last N tokens, for eval-next.")
@flag(
    "phrases",
    type=NUMBERS,
    metavar="SCORE[,...]",
    help="First join phrases such as new_york, with a pass for each threshold. Try 200,100.",
)
@flag("save-phrases", type=FILE, metavar="TABLE", help="Write the phrases that were joined.")
@flag("read-phrases", type=FILE, metavar="TABLE", help="Join the phrases of this table.")
@threads_flag
@init_flag
@add_checkpoint_flags
@flag("freeze", type=SWITCH, default=0, help="1 keeps the vectors of -init as they are.")
@flag("distributed", type=SWITCH, default=0, help="1 trains on all ranks of mpiexec or srun.")
@add_count_flag(
    "classes", 0, default=0, help="Write N word classes to -output in place of vectors."
)
@flag("save-context", type=FILE, metavar="VECTORS", help="Write the context vectors here.")
@flag("save-model", type=FILE, metavar="MODEL", help="Write the whole model here.")
@flag(
    "eval",
    "questions",
    type=FILE,
    metavar="FILE",
    help="Score these analogies, rated word pairs or sessions each epoch.",
)
@flag("eval-kind", type=click.Choice(KINDS), show_default="detected", help="What -eval holds.")
@corpus_settings_flags
@debug_flag
def command(
    source: Sources,
    output: str | None,
    preset: str | None,
    binary: bool | None,
    init: str | None,
    freeze: bool,
    holdout: int,
    checkpoint: Checkpoint | None,
    distributed: bool,
    classes: int,
    read_vocab: str | None,
    save_vocab: str | None,
    phrases: tuple[float, ...] | None,
    save_phrases: str | None,
    read_phrases: str | None,
    save_context: str | None,
    save_model: str | None,
    questions: str | None,
    eval_kind: Kind | None,
    corpus_settings: CorpusSettings,
    **settings: Any,
) -> None:
    """Train word vectors with CBOW or skip-gram.

    The corpus is words between spaces, with a sentence or a paragraph on each line.
    docs/training.md explains the line of the log that starts with `Plan:`.
    """
    results = [output, save_context, save_model]
    require(any([*results, save_vocab]), "nothing to write; give -output or -save-vocab")
    require(bool(output) or not classes, "-classes needs -output")
    require(not (phrases and read_phrases), "-phrases and -read-phrases exclude each other")
    require(
        any(results) or not save_phrases,
        "-save-phrases needs -output or -save-model; `w2v phrases` finds them without training",
    )
    require(any([phrases, read_phrases, init]) or not save_phrases, NO_PHRASES)
    if output:
        check_classic_name(output)
    context = VectorOutput(save_context, binary, prefer_name=True) if save_context else None
    check_model_output(save_model)
    check_table_output(save_vocab)
    check_table_output(save_phrases)
    if corpus_settings.field is None:  # DuckDB and Arrow allocate on many threads at once
        use_single_malloc_arena()
    is_root = True
    if distributed:
        communicator = join_job()
        communicator.check_inputs([read_vocab, read_phrases])
        is_root = communicator.is_root
    inputs = [*source.files, *filter(None, [read_vocab, read_phrases, questions])]
    inputs += list_input_files(init)[1:]  # the list of its words
    outputs: list[Location | None] = [output, save_vocab, save_phrases]
    outputs += [*(context.files if context else []), checkpoint.location if checkpoint else None]
    # A classic file cannot hold the phrases, so unless another file does, they go beside it.
    phrase_table = None
    is_file = output and (is_replaceable(output) or is_remote(output))
    if is_file and not any([save_model, save_phrases, read_phrases, classes]):
        phrase_table = f"{output}{PHRASE_TABLE_SUFFIX}"
    if is_root:
        check_outputs([*outputs, phrase_table if phrases else None], inputs, (init, save_model))
    options: dict[str, Any] = select_explicit_values(settings) | {
        "corpus_settings": corpus_settings,
        "vocabulary": Vocabulary.load(read_vocab) if read_vocab else None,
        "phrases": PhraseTable.load(read_phrases) if read_phrases else phrases,
        "init": init,
        "holdout": holdout,
        "distributed": distributed,
        "preset": preset,
    }
    save = partial(save_results, temp_directory=corpus_settings.temp_directory)

    if save_vocab and not any(results):
        vocabulary = find_vocabulary(source, **options)
        if is_root:
            save([(save_vocab, vocabulary.save)], ignore_broken_pipe=True)
        return

    def before_training(model: Word2Vec) -> None:
        require(model.settings.has_context or not save_context, "-save-context needs -negative")
        require(model.phrases is not None or not save_phrases, NO_PHRASES)
        # The tokens of a list may have spaces in them.
        words = build_word_list(model.vocabulary)
        if output:
            check_words(output, words, bool(binary and not classes))
        if context:
            context.check_words(words)
        warn_unused_options(**asdict(model.settings), normalize=model.normalize)
        save([(save_vocab, model.vocabulary.save)])
        if save_phrases and model.phrases is not None:
            save([(save_phrases, model.phrases.table.save)])
        elif phrase_table and model.phrases is not None:
            check_outputs([*outputs, phrase_table], inputs)
            log.info("The phrases go to %s; -read-phrases joins them in new text", phrase_table)
        elif phrases and not save_model:
            log.info("Only -save-model and -save-phrases keep the phrases for new text")

    more = f" and {len(source.files) - 1} more" if len(source.files) > 1 else ""
    log.info("Starting training using file %s%s", get_display_name(source.files[0]), more)
    model = train_model(
        source,
        freeze=freeze,
        recommender=bool(save_model),
        for_release=not save_context,
        checkpoint=checkpoint,
        before_training=before_training,
        evaluator=Evaluator(questions, eval_kind, _print_scores) if questions else None,
        **options,
    )
    if not is_root:
        return
    result = model.release_as_vectors(keep_outputs=bool(save_context or save_model))

    def save_output(location: Location) -> None:
        if classes:
            result.save_classes(location, classes)
        else:
            result.save(location, bool(binary))

    def save_context_vectors(location: Location) -> None:
        model.context_vectors().save(location, context.binary if context else None)

    def save_phrase_table(location: Location) -> None:
        if model.phrases is not None:
            model.phrases.table.save(location)

    save(
        [
            (output, save_output),
            (phrase_table, save_phrase_table),
            (save_context, save_context_vectors),
            (save_model, lambda location: model.save(location, result)),
        ]
    )


def _print_scores(line: str) -> None:
    """Print the scores of -eval, whatever -debug is. An unwritable log must not end the run."""
    with suppress(OSError):
        click.echo(sanitize_message(line), err=True)
