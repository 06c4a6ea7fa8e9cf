from dataclasses import fields
from functools import partial
from typing import Any

import click

from w2v.cli.flags import (
    FILE,
    SWITCH,
    add_setting_flag,
    add_setting_flags,
    check_standard_input,
    debug_flag,
    declare_command,
    flag,
    select_explicit_values,
)
from w2v.cli.options.corpus import (
    add_checkpoint_flags,
    corpus_settings_flags,
    threads_flag,
    train_flag,
)
from w2v.cli.unused_options import warn_unused_options
from w2v.corpus import CorpusSettings, Sources, Vocabulary, resolve_sources
from w2v.errors import require
from w2v.io import check_outputs, save_results
from w2v.io.table_output import check_model_output
from w2v.lm import NgramSettings, score_text, train_ngram
from w2v.lm.neural.settings import NeuralSettings
from w2v.lm.neural.training import train_neural
from w2v.lm.ngram.arpa import check_arpa_words
from w2v.lm.ngram.model import is_named_arpa
from w2v.runtime.log import get_logger
from w2v.settings import format_flag
from w2v.storage.checkpoints import Checkpoint
from w2v.vectors.formats.opening import list_input_files

NEURAL_FLAGS = {field.name for field in fields(NeuralSettings)} | {"vectors", "checkpoint"}
FLAGS_OF_MODEL = frozendict(
    ngram={field.name for field in fields(NgramSettings)} | {"arpa"},
    nnlm=NEURAL_FLAGS - {"cell", "bptt"},
    rnn=NEURAL_FLAGS - {"order"},
)

log = get_logger(__name__)


@declare_command(
    "w2v train-lm -model ngram -train corpus.txt -valid held-out.txt -output corpus.lm\n"
    "w2v train-lm -model ngram -order 3 -train corpus.txt -output corpus.arpa.gz\n"
    "w2v train-lm -model rnn -train corpus.txt -valid held-out.txt -output lstm.lm\n"
    "w2v train-lm -model nnlm -train corpus.txt -vectors vectors.bin -freeze 1 -output nnlm.lm",
    groups={
        "The model and its files": "-model -order -train -valid -output -arpa",
        "Reading the text": "-field -encoding -normalize -min-count -max-vocab",
        "Shape of a network": "-cell -size -hidden -layers -tie -classes -shortlist",
        "Training a network": "-vectors -freeze -iter -alpha -batch -bptt -dropout -lone -clip"
        " -decay -patience -seed -checkpoint -checkpoint-interval",
    },
)
@flag(
    "model",
    type=click.Choice(list(FLAGS_OF_MODEL)),
    default="ngram",
    help="Interpolated modified Kneser-Ney, a feed-forward network or a recurrent one.",
)
@train_flag
@flag(
    "valid",
    type=FILE,
    metavar="TEXT",
    help="Held-out text, whose perplexity is logged. A network keeps the epoch that does best on"
    " it, or else on a fraction of -train.",
)
@flag("output", type=FILE, metavar="MODEL", required=True, help="The model to write.")
@flag(
    "arpa",
    type=SWITCH,
    show_default="1 for an -output *.arpa or *.arpa.gz",
    help="ngram: 1 writes ARPA text for other tools, and 0 a file that loads faster.",
)
@add_setting_flag(
    NgramSettings,
    "order",
    show_default=f"{NgramSettings.order} for ngram, {NeuralSettings.order} for nnlm",
)
@add_setting_flag(NgramSettings, "min_count")
@add_setting_flag(
    NgramSettings, "max_vocab", show_default=f"all for ngram, else {NeuralSettings.max_vocab}"
)
@add_setting_flags(NeuralSettings)
@flag("vectors", type=FILE, metavar="VECTORS", help="Start from these word vectors.")
@corpus_settings_flags
@threads_flag
@debug_flag
@add_checkpoint_flags
def command(
    model: Any,
    source: Sources,
    valid: str | None,
    output: str,
    corpus_settings: CorpusSettings,
    threads: int,
    **options: Any,
) -> None:
    """Train a language model on text with one sentence a line. `perplexity` scores with it.

    The file of a network (nnlm or rnn) can also be read as word vectors.
    """
    overrides = select_explicit_values(options)
    for name in overrides:
        require(
            name in FLAGS_OF_MODEL[model], f"{format_flag(name)} does not apply to -model {model}"
        )
    valid_sources = resolve_sources(valid) if valid else None
    vectors = overrides.pop("vectors", None)
    checkpoint: Checkpoint | None = overrides.pop("checkpoint", None)
    inputs = [
        *source.files,
        *(valid_sources.files if valid_sources else []),
        *list_input_files(vectors),
    ]
    check_standard_input(*inputs)
    check_outputs([output, *([checkpoint.location] if checkpoint else [])], inputs)
    arpa = overrides.pop("arpa", is_named_arpa(output))
    require(model == "ngram" or not arpa, "ARPA holds only -model ngram; choose another -output")
    require(arpa or not is_named_arpa(output), "-arpa 0 needs an -output not named *.arpa")
    check_model_output(output)
    warn_unused_options()
    if model != "ngram":
        settings = NeuralSettings(model, **overrides)
        extras = {"valid": valid_sources, "vectors": vectors, "checkpoint": checkpoint}
        trained = train_neural(
            source, settings, corpus_settings=corpus_settings, threads=threads, **extras
        )
        save_results([(output, trained.save)], corpus_settings.temp_directory)
        warn_unused_options(classes=len(trained.network.architecture.class_edges[1:]))
        return

    def check_words(vocabulary: Vocabulary) -> None:
        check_arpa_words(output, vocabulary.words)

    ngrams = train_ngram(
        source,
        NgramSettings(**overrides),
        corpus_settings=corpus_settings,
        threads=threads,
        before_training=check_words if arpa else None,
    )
    save = partial(ngrams.save, arpa=arpa, threads=threads)
    save_results([(output, save)], corpus_settings.temp_directory)
    if valid_sources:
        score = score_text(ngrams, valid_sources, corpus_settings, threads)
        log.info(
            "Validation perplexity: %.2f (%.2f %% unknown)", score.perplexity, score.unknown_rate
        )
