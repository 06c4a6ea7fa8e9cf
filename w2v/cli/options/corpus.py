"""The flags of every command that reads a corpus."""

from functools import wraps
from typing import Any

import click

from w2v.cli.flags import (
    FILE,
    SWITCH,
    Callback,
    add_count_flag,
    add_setting_flag,
    flag,
    stack_decorators,
)
from w2v.corpus import CorpusSettings, resolve_sources
from w2v.corpus.sources import exclude_checkpoint
from w2v.errors import require
from w2v.runtime.resources import apply_limits, count_usable_cores, set_limits
lazy from w2v.storage.checkpoints import DEFAULT_INTERVAL, Checkpoint

train_flag = flag(
    "train",
    "source",
    type=FILE,
    metavar="TEXT...",
    multiple=True,
    required=True,
    callback=lambda ctx, _param, names: names if ctx.resilient_parsing else resolve_sources(names),
    help="The corpus: files, directories, patterns, URLs or -, plain, compressed, zip or tar.",
)
encoding_flag = add_setting_flag(CorpusSettings, "encoding")
field_flag = add_setting_flag(
    CorpusSettings,
    "field",
    type=str,
    multiple=True,
    callback=lambda _ctx, _param, names: CorpusSettings(field=names).field,
)


def _take_one(_ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> str | None:
    require(len(names) < 2, f"{param.opts[0]} takes one field")
    return names[0] if names else None


event_flags = stack_decorators(
    *(
        add_setting_flag(CorpusSettings, name, multiple=True, callback=_take_one)
        for name in ("group_by", "order_by")
    )
)


def threads_flag(command: Callback) -> Callback:
    """Add `-threads`, which limits all that the command does."""
    return add_count_flag(
        "threads",
        1,
        default=count_usable_cores,
        show_default="the cores that this process may use",
        help="Threads to work with.",
    )(apply_limits(command))


def corpus_settings_flags(command: Callback) -> Callback:
    """Add the flags of `CorpusSettings`, passed as `corpus_settings`."""

    @field_flag
    @event_flags
    @encoding_flag
    @add_setting_flag(CorpusSettings, "normalize")
    @add_setting_flag(CorpusSettings, "temp_dir", type=click.Path(file_okay=False))
    @wraps(command)
    def gather_settings(**options: Any) -> None:
        names = ("field", "group_by", "order_by", "encoding", "normalize", "temp_dir")
        settings = CorpusSettings(**{name: options.pop(name) for name in names})
        with set_limits(temp_dir=settings.temp_directory):
            command(corpus_settings=settings, **options)

    return gather_settings


binary_flag = flag(
    "binary",
    type=SWITCH,
    show_default="by the file's name, but 0 for the -output of `train`",
    help="1 writes binary vectors, 0 text.",
)
vocabulary_flags = stack_decorators(
    flag("read-vocab", type=FILE, metavar="VOCAB", help="Take words and counts from this file."),
    flag("save-vocab", type=FILE, metavar="VOCAB", help="Write the vocabulary here."),
)
init_flag = flag("init", type=FILE, help="Start from this model or vector file.")


def add_checkpoint_flags(command: Callback) -> Callback:
    """Add `-checkpoint` and `-checkpoint-interval`, passed together as `checkpoint`."""

    @flag(
        "checkpoint",
        type=FILE,
        help="Save the run here periodically, and resume from here if the file exists.",
    )
    @flag(
        "checkpoint-interval",
        default=DEFAULT_INTERVAL,
        metavar="SECONDS",
        help="The time between checkpoints.",
    )
    @wraps(command)
    def gather(checkpoint: str | None, checkpoint_interval: float, **others: Any) -> None:
        settings = None if checkpoint is None else Checkpoint(checkpoint, checkpoint_interval)
        if settings:
            others["source"] = exclude_checkpoint(others["source"], settings)
        command(checkpoint=settings, **others)

    return gather


columns_flag = flag(
    "columns",
    type=(int, int),
    metavar="TOKEN TAG",
    show_default="by the header and the values",
    help="The columns of the token and its tag, from 1.",
)
