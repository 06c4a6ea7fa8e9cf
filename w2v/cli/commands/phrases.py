from dataclasses import replace
from typing import Any

from w2v.cli.flags import (
    FILE,
    add_setting_flag,
    debug_flag,
    declare_command,
    flag,
    select_explicit_values,
)
from w2v.cli.options.corpus import corpus_settings_flags, threads_flag, train_flag
from w2v.cli.unused_options import warn_unused_options
from w2v.corpus import (
    CorpusSettings,
    PhraseSettings,
    PhraseTable,
    Sources,
    apply_phrases,
    learn_phrases,
)
from w2v.corpus.phrases.learning import check_phrase_outputs
from w2v.errors import require


@declare_command(
    "w2v phrases -train corpus.txt -output joined.txt -threshold 200,100"
    " -save-phrases phrases.tsv\n"
    "w2v phrases -train new.txt -output new-joined.txt -read-phrases phrases.tsv"
)
@train_flag
@flag("output", type=FILE, metavar="TEXT", help="Where to write the text with its phrases joined.")
@add_setting_flag(PhraseSettings, "thresholds", spelled="threshold")
@add_setting_flag(PhraseSettings, "min_count")
@add_setting_flag(PhraseSettings, "strongest_first")
@flag("save-phrases", type=FILE, metavar="TABLE", help="Write the phrases with their scores.")
@flag(
    "read-phrases",
    type=FILE,
    metavar="TABLE",
    help="Join the phrases of a saved table and find none. A -threshold selects among them.",
)
@corpus_settings_flags
@threads_flag
@debug_flag
def command(
    source: Sources,
    output: str | None,
    save_phrases: str | None,
    read_phrases: str | None,
    corpus_settings: CorpusSettings,
    threads: int,
    **options: Any,
) -> None:
    """Join words that go together, such as new_york.

    A pair scores (its count - min-count) x words / (count of the left x count of the right).
    """
    require(bool(output or save_phrases), "give -output, -save-phrases or both")
    settings, explicit = PhraseSettings(**options), select_explicit_values(options)
    check_phrase_outputs(output, save_phrases, [*source.files, *filter(None, [read_phrases])])
    if read_phrases is None:
        learn_phrases(source, output, settings, corpus_settings, threads, save_table=save_phrases)
        return
    require("min_count" not in explicit, "-read-phrases finds none, so it takes no -min-count")
    table = PhraseTable.load(read_phrases)
    if "thresholds" in explicit:
        table = table.above(settings.thresholds)
    if "strongest_first" in explicit:
        table = replace(table, strongest_first=settings.strongest_first)
    warn_unused_options(normalize=table.normalize or corpus_settings.normalize)
    if output:
        apply_phrases(table, source, output, corpus_settings, threads, save_table=save_phrases)
    elif save_phrases:
        table.save(save_phrases)
