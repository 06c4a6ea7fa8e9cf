"""Runs a command under a classic program's name, with that program's reports and flag rules."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

import click

from w2v.cli.commands.queries import AnalogyLoop, DistanceLoop
from w2v.cli.flags import Callback
from w2v.cli.streams import check_streams, is_stdout_an_output
from w2v.cli.words import Words, print_warning
from w2v.errors import sanitize_message
from w2v.io import get_display_name
from w2v.io.locations import STDERR, STDOUT
from w2v.runtime.progress import redirect_progress
from w2v.vectors import Neighbor, Query, WordVectors

EXAMPLES = frozendict(
    {
        "word2vec": "-train text8 -output vectors.bin -size 200 -binary 1",
        "word2phrase": "-train text8 -output text8-phrase -threshold 200",
        "distance": "vectors.bin",
        "word-analogy": "vectors.bin",
        "compute-accuracy": "vectors.bin 30000 < questions-words.txt",
    }
)
REFRESH_SECONDS = 0.2
# By program and stage. Each count is in thousands of words.
COUNTER_FORMATS = frozendict(
    {
        ("word2vec", "reading"): "{}K\r",
        ("word2phrase", "reading"): "Words processed: {}K\r",
        ("word2phrase", "writing"): "Words written: {}K\r",
    }
)


def run_classic(name: str, command: click.Command, args: list[str]) -> Any:
    """Run `command`, with all of its flags, as the program `name`."""
    command, callback = copy(command), command.callback
    assert callback
    command.epilog = f"\b\nExample:\n  ./{name} {EXAMPLES[name]}"
    command.context_settings = {"help_option_names": ["-h", "-help", "--help"]}
    WordVectors.include_sentence_end = True  # the classic programs may answer with </s>
    if name == "compute-accuracy":
        command.callback = partial(_run_without_summary, callback)
    elif name in ("distance", "word-analogy"):
        loop_class = DistanceLoop if name == "distance" else WordAnalogyLoop
        command.callback = partial(_run_query_loop, loop_class)
    else:
        command.callback = partial(_run_with_reports, name, callback)
        args = list(_drop_repeated_flags(command, args))
    return command.main(args, prog_name=name, standalone_mode=False)


def _drop_repeated_flags(command: click.Command, args: list[str]) -> Iterator[str]:
    """Scripts put "$@" before their own flags, since in the classic programs the first counts."""
    flags = {
        spelling for param in command.params if param.name != "field" for spelling in param.opts
    }
    seen, remaining = set(), iter(args)
    for argument in remaining:
        if argument in seen and (value := next(remaining, None)) is not None:
            print_warning(f"{argument} {value} is ignored, since {argument} was given before")
            continue
        if argument in flags:
            seen.add(argument)
        yield argument


def _run_with_reports(name: str, callback: Callback, /, **flags: Any) -> None:
    ctx = click.get_current_context()
    check_streams(ctx, prints=True)
    reporter = Reporter(name, STDERR if is_stdout_an_output(ctx) else STDOUT)
    logging.getLogger("w2v").handlers = [reporter]
    corpus_name = sanitize_message(get_display_name(flags["source"].files[0]))
    reporter.write(f"Starting training using file {corpus_name}\n")
    try:
        with redirect_progress(reporter.report_progress):
            callback(**flags)
    finally:
        reporter.end_line()


def _run_query_loop(
    loop_class: type[DistanceLoop], vectors: str, limit: int | None, words: Words, **flags: Any
) -> None:
    flags["output_format"] = flags["output_format"] or "classic"
    with suppress(click.exceptions.Exit):  # an unknown word does not change the exit status
        loop_class(**flags).run(vectors, limit, words)


def _run_without_summary(callback: Callback, /, **flags: Any) -> None:
    logger = logging.getLogger("w2v")
    logger.setLevel(max(logger.level, logging.WARNING))
    callback(**flags)


class WordAnalogyLoop(AnalogyLoop):
    """Words after the third are only excluded from the answer."""

    def create_query(self, words: Words) -> Query:
        weights = Query.analogy(words[:3]).weights
        return Query(words, [*weights, *[0.0] * len(words[3:])])

    def format_answer(self, words: Words, answer: list[Neighbor] | None) -> str:
        if len(words) < 3 and self.output_format == "classic":
            return (
                f"Only {len(words)} words were entered.."
                " three words are needed at the input to perform the calculation\n"
            )
        return super().format_answer(words, answer)


class Reporter(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes the classic log and progress lines to `descriptor`, and warnings to standard error."""

    def __init__(self, program: str, descriptor: int) -> None:
        super().__init__()
        self._program, self._descriptor = program, descriptor
        self._refresh_time, self._is_line_open = time.monotonic(), False
        self._start_cpu_time = time.process_time()

    def write(self, text: str) -> None:
        self._is_line_open = not text.endswith(("\n", "\r"))
        with suppress(OSError):  # a failed report must not lose the result
            os.write(self._descriptor, os.fsencode(text))

    def end_line(self) -> None:
        if self._is_line_open:
            self.write("\n")

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.end_line()
            super().emit(record)
        elif (message := record.getMessage()).startswith("Vocab size"):
            self.write(f"\n{message}\n" if self._program == "word2phrase" else f"{message}\n")
            self._start_cpu_time = time.process_time()

    def report_progress(
        self, stage: str, count: int, total: int | None, metrics: Mapping[str, str]
    ) -> None:
        if time.monotonic() < self._refresh_time + REFRESH_SECONDS and count != total:
            return
        self._refresh_time = time.monotonic()
        if counter_format := COUNTER_FORMATS.get((self._program, stage)):
            self.write(counter_format.format(count // 1000))
        elif stage == "training" and total:
            speed = count / 1000 / (time.process_time() - self._start_cpu_time)
            self.write(
                f"\rAlpha: {metrics['alpha']}  Progress: {100 * count / total:.2f}%"
                f"  Words/thread/sec: {speed:.2f}k  "
            )
