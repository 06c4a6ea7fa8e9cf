from functools import partial
from typing import Any

from w2v.cli.flags import (
    FILE,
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
from w2v.corpus import CorpusSettings, Sources, Vocabulary
from w2v.io import check_outputs, save_results
from w2v.io.table_output import check_table_output
from w2v.sentences.settings import SentenceSettings
from w2v.sentences.training import train_sentences
from w2v.storage.checkpoints import Checkpoint
from w2v.vectors.formats.opening import list_input_files
from w2v.vectors.formats.writing import VectorOutput


@declare_command(
    "w2v train-sentences -train novels.txt -output vectors.bin -binary 1\n"
    "w2v train-sentences -train novels.txt -output better.bin -binary 1 -init skip-gram.bin",
    groups={
        "Input and output": "-train -output -binary -init",
        "Reading the text": (
            "-field -encoding -normalize -min-count -max-vocab -read-vocab -save-vocab"
        ),
        "Training": "-model -size -iter -alpha -negative -sample -seed -repeatable",
        "Siamese CBOW only": "-batch -scale -adagrad -near-negatives",
    },
)
@train_flag
@flag("output", type=FILE, metavar="VECTORS", required=True, help="The vector file to write.")
@add_setting_flags(SentenceSettings)
@binary_flag
@vocabulary_flags
@threads_flag
@init_flag
@add_checkpoint_flags
@corpus_settings_flags
@debug_flag
def command(
    source: Sources,
    output: str,
    binary: bool | None,
    init: str | None,
    checkpoint: Checkpoint | None,
    read_vocab: str | None,
    save_vocab: str | None,
    corpus_settings: CorpusSettings,
    **settings: Any,
) -> None:
    """Train word vectors whose plain mean is a good sentence vector.

    The corpus has one sentence on each line, in order. An empty line or a new file starts a new
    document. Use the result with `w2v embed`.
    """
    inputs = [*source.files, *filter(None, [read_vocab]), *list_input_files(init)]
    target = VectorOutput(output, binary)
    check_table_output(save_vocab)
    check_outputs([*target.files, save_vocab, checkpoint.location if checkpoint else None], inputs)
    save = partial(save_results, temp_directory=corpus_settings.temp_directory)

    def before_training(vocabulary: Vocabulary) -> None:
        target.check_words(vocabulary.words)
        warn_unused_options()
        save([(save_vocab, vocabulary.save)])

    vectors = train_sentences(
        source,
        corpus_settings=corpus_settings,
        vocabulary=Vocabulary.load(read_vocab) if read_vocab else None,
        init=init,
        checkpoint=checkpoint,
        before_training=before_training,
        **select_explicit_values(settings),
    )
    save([(output, partial(vectors.save, binary=binary))])
    warn_unused_options(normalize=vectors.normalize)
