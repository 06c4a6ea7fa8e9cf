from w2v.cli.flags import FILE, add_setting_flag, debug_flag, declare_command, flag
from w2v.cli.options.corpus import corpus_settings_flags, threads_flag, train_flag
from w2v.corpus import CorpusSettings, Sources, count_words
from w2v.io import check_outputs, save_results
from w2v.io.table_output import check_table_output
from w2v.runtime.log import get_logger
from w2v.training.settings import RunSettings

log = get_logger(__name__)


@declare_command("w2v build-vocab -train corpus.txt -output vocab.txt -min-count 10")
@train_flag
@flag("output", type=FILE, metavar="VOCAB", required=True, help="The vocabulary file to write.")
@add_setting_flag(RunSettings, "min_count")
@add_setting_flag(RunSettings, "max_vocab")
@corpus_settings_flags
@threads_flag
@debug_flag
def command(
    source: Sources,
    output: str,
    min_count: int,
    max_vocab: int | None,
    corpus_settings: CorpusSettings,
    threads: int,
) -> None:
    """Count the words of a corpus.

    Each line of the result has a word and its count: first </s>, which counts the lines, then
    the most frequent word. A name that ends in .csv, .tsv, .json, .jsonl or .parquet selects
    that format. `train -read-vocab` reads them all.
    """
    check_outputs([output], source.files)
    check_table_output(output)
    vocabulary = count_words(
        source, corpus_settings, threads, min_count=min_count, max_vocab=max_vocab
    )
    save_results(
        [(output, vocabulary.save)], corpus_settings.temp_directory, ignore_broken_pipe=True
    )
    log.info("Vocab size: %d\nWords in train file: %d", len(vocabulary), vocabulary.counts.sum())
