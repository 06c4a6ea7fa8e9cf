"""Keeps every command from printing or logging into one of its own inputs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from w2v.errors import W2VError
from w2v.io import is_remote
from w2v.io.locations import STANDARD_STREAM, STDERR, STDIN, STDOUT, get_file_identity
lazy from w2v.corpus import Sources, resolve_sources

OUTPUT_PREFIXES = ("output", "save_", "wrong")


def is_output_parameter(name: str | None) -> bool:
    return (name or "").startswith(OUTPUT_PREFIXES)


def check_streams(ctx: click.Context, prints: bool = False) -> None:
    """Refuse a redirection such as `>> corpus.txt`. A command that `prints` has a report too."""
    prints |= "output" not in ctx.params  # else `check_outputs` is told where the results go
    streams = [STDOUT, STDERR] if prints else [STDERR]
    if not (redirected := [stream for stream in streams if os.path.isfile(stream)]):
        return
    inputs = {get_file_identity(file, STDIN) for file in [STANDARD_STREAM, *_list_input_files(ctx)]}
    for stream in reversed(redirected):
        if get_file_identity(STANDARD_STREAM, stream) in inputs:
            if stream == STDERR and os.fstat(STDERR).st_size:
                _redirect_stderr(to_output=get_file_identity(STANDARD_STREAM, STDOUT) not in inputs)
            name = "standard output" if stream == STDOUT else "standard error"
            raise W2VError(f"{name}: is also an input of this command; redirect it elsewhere")


def is_stdout_an_output(ctx: click.Context) -> bool:
    """Whether one of the command's outputs is standard output, so it cannot hold a report."""
    files = [file for name, file in ctx.params.items() if is_output_parameter(name) and file]
    return get_file_identity(STANDARD_STREAM, STDOUT) in [
        get_file_identity(file, STDOUT) for file in files
    ]


def _redirect_stderr(to_output: bool) -> None:
    """The refusal itself must not end up in the input."""
    os.dup2(STDOUT if to_output else os.open(os.devnull, os.O_WRONLY), STDERR)


def _list_input_files(ctx: click.Context) -> Iterator[str]:
    for param in ctx.command.params:
        value = ctx.params.get(param.name or "")
        if not value or param.type.name != "file" or is_output_parameter(param.name):
            continue
        if isinstance(value, Sources):
            yield from value.files
            continue
        is_sts_set = ctx.command.name == "eval-sts" and isinstance(param, click.Argument)
        for name in [value] if isinstance(value, str) else value:
            if is_sts_set and (semeval_files := find_semeval_files(name)):
                yield from semeval_files
            elif not is_remote(name):
                with suppress(W2VError):  # the command reports the error itself
                    yield from resolve_sources(name).files


def find_semeval_files(directory: str) -> list[str]:
    """SemEval's files under `directory`. If there are any, `eval-sts` reads only those."""
    return [str(path) for path in Path(directory).rglob("STS*.*.*.txt")]
