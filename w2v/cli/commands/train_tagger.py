from typing import Any

from w2v.cli.flags import (
    FILE,
    add_count_flag,
    add_setting_flags,
    check_standard_input,
    debug_flag,
    declare_command,
    flag,
    select_explicit_values,
)
from w2v.cli.options.corpus import columns_flag, encoding_flag, threads_flag
from w2v.cli.unused_options import warn_unused_options
from w2v.corpus import CorpusSettings, resolve_sources
from w2v.errors import require
from w2v.io import check_outputs, save_results
from w2v.io.table_output import check_model_output
from w2v.tagging.conll import Columns
from w2v.tagging.settings import TaggerSettings
from w2v.tagging.training import train_tagger
from w2v.vectors import WordVectors
from w2v.vectors.formats.opening import list_input_files


@declare_command(
    "w2v train-tagger -train reviews.tsv -vectors vectors.bin -output reviews.tagger\n"
    "w2v train-tagger -train eng.train -valid eng.testa -columns 1 3 -output chunks.tagger",
    groups={
        "Input and output": "-train -valid -valid-share -columns -encoding -output",
        "Word vectors": "-vectors -limit -freeze -size",
        "Shape of the network": "-cell -layers -hidden -bidirectional",
        "Training": "-iter -patience -alpha -batch -dropout -word-dropout -clip -decay -seed",
    },
)
@flag(
    "train",
    type=FILE,
    metavar="TAGGED...",
    multiple=True,
    required=True,
    help="The tagged sentences to learn: files, directories or patterns.",
)
@flag("valid", type=FILE, metavar="TAGGED", help="Tagged sentences that choose the best epoch.")
@columns_flag
@encoding_flag
@flag("output", type=FILE, metavar="MODEL", required=True, help="The tagger to write.")
@flag("vectors", type=FILE, metavar="VECTORS", help="Word vectors to start from.")
@add_count_flag("limit", 0, help="Take only the first N words of -vectors.")
@add_setting_flags(TaggerSettings)
@threads_flag
@debug_flag
def command(
    train: tuple[str, ...],
    valid: str | None,
    columns: Columns | None,
    encoding: str | None,
    output: str,
    vectors: str | None,
    limit: int | None,
    **settings: Any,
) -> None:
    """Train a recurrent network to mark spans of words, such as opinions, names or phrases.

    TAGGED has a token and its BIO tag on each line, and an empty line after each sentence.
    """
    files = resolve_sources(train).files
    inputs = [*files, *filter(None, [valid]), *list_input_files(vectors)]
    check_standard_input(*inputs)
    require(limit is None or vectors is not None, "-limit needs -vectors")
    check_outputs([output], inputs)
    check_model_output(output)
    warn_unused_options()
    corpus_settings = CorpusSettings(encoding)
    loaded = None if vectors is None else WordVectors.load(vectors, limit)
    keywords: dict[str, Any] = {"vectors": loaded, "valid": valid, "columns": columns}
    tagger = train_tagger(
        files, corpus_settings=corpus_settings, **keywords | select_explicit_values(settings)
    )
    save_results([(output, tagger.save)], corpus_settings.temp_directory)
