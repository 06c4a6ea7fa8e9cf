from functools import partial
from typing import Any

from w2v.cli.flags import FILE, SWITCH, add_setting_flags, debug_flag, declare_command, flag
from w2v.cli.options.corpus import corpus_settings_flags, threads_flag, train_flag
from w2v.corpus import CorpusSettings, Sources
from w2v.io import check_outputs, save_results
from w2v.lsa import LsaSettings, train_lsa
from w2v.vectors.formats.writing import VectorOutput


@declare_command("w2v train-lsa -train novels.txt -output lsa.bin -size 300")
@train_flag
@flag(
    "output",
    type=FILE,
    metavar="VECTORS",
    required=True,
    help="The vector file; its suffix sets the format.",
)
@flag("binary", type=SWITCH, help="1 writes binary vectors and 0 text. The default is 1 for *.bin.")
@add_setting_flags(LsaSettings)
@threads_flag
@corpus_settings_flags
@debug_flag
def command(
    source: Sources,
    output: str,
    binary: bool | None,
    threads: int,
    corpus_settings: CorpusSettings,
    **options: Any,
) -> None:
    """Make word vectors by latent semantic analysis: the SVD of the word-by-sentence matrix.

    The corpus has one sentence, or one document, on each line.
    """
    settings = LsaSettings(**options)
    target = VectorOutput(output, binary, prefer_name=True)
    check_outputs(target.files, source.files)
    vectors = train_lsa(
        source,
        settings,
        corpus_settings=corpus_settings,
        threads=threads,
        before_training=lambda vocabulary: target.check_words(vocabulary.words[1:]),
    )
    save_results(
        [(output, partial(vectors.save, binary=target.binary))], corpus_settings.temp_directory
    )
