"""The `w2v` program: finds a command, runs it and reports its failure in one line."""

import atexit
import gc
import io
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import click

from w2v import __version__
from w2v.cli.signals import Terminated, block_signals, is_distributed, raise_terminated
from w2v.errors import SettingError, W2VError, parameter_formatter, sanitize_message
lazy from w2v.cli.classic import run_classic
lazy from w2v.cli.suggestions import suggest_command
lazy from w2v.runtime.kernel import get_kernel_name

# Each command is `command` in the module of its name, or `run_NAME` in commands/queries.py.
# The summaries are here so that `w2v --help` imports none of them.
SECTIONS = frozendict(
    {
        "Prepare text": {
            "build-vocab": "Count the words of a corpus.",
            "phrases": "Join words that go together, such as new_york.",
            "walks": "Write random walks on a graph, to train node vectors on.",
        },
        "Train": {
            "train": "Train word vectors with CBOW or skip-gram.",
            "train-sentences": "Train word vectors that average into sentence vectors.",
            "train-lm": "Train a language model.",
            "train-tagger": "Train a tagger of spans, such as opinions or names.",
            "train-lsa": "Make word vectors by latent semantic analysis.",
        },
        "Use vectors": {
            "distance": "List the nearest words.",
            "analogy": "Answer: A is to B as C is to what?",
            "recommend": "Recommend the next items for a session.",
            "similarity": "Print the cosine of two words.",
            "odd-one-out": "Find the word that does not belong in a list.",
            "lengths": "List the vectors with the smallest and the largest norms.",
            "info": "Say what a model, checkpoint or vector file holds.",
            "convert": "Write vectors in another format, or some of them.",
            "align": "Rotate vectors onto others, and list the words that moved.",
            "plot": "Draw words on a plane.",
            "embed": "Turn sentences into vectors.",
            "tag": "Mark spans in sentences with a tagger.",
        },
        "Evaluate": {
            "eval-questions": "Score vectors on analogy questions.",
            "eval-pairs": "Compare cosines with people's ratings of word pairs.",
            "eval-sts": "Compare cosines with people's ratings of sentence pairs.",
            "eval-next": "Score recommendations on the last item of each session.",
            "eval-completion": "Choose the missing word of each sentence among candidates.",
            "perplexity": "Score a text, or each of its lines, with language models.",
            "eval-tags": "Score a tagger's spans against the true ones.",
        },
        "Set up": {
            "link": "Put w2v in a directory under the names of the classic programs.",
        },
    }
)
SUMMARIES = {name: text for section in SECTIONS.values() for name, text in section.items()}
QUERY_COMMANDS = ("distance", "analogy", "similarity", "odd-one-out", "lengths")
# The command that each classic program runs.
CLASSIC_PROGRAMS = frozendict(
    {
        "word2vec": "train",
        "word2phrase": "phrases",
        "distance": "distance",
        "word-analogy": "analogy",
        "compute-accuracy": "eval-questions",
    }
)

# The Python parameters whose flags have other names.
FLAG_NAMES = frozendict(source="train", thresholds="threshold", vocabulary="read-vocab")


def format_as_flag(name: str, value: str) -> str:
    """Spell a parameter of a message as a flag, as in `-min-count 5` or `-normalize 1`."""
    value = {"True": "1", "False": "0"}.get(value, value)
    return f"-{FLAG_NAMES.get(name, name.replace('_', '-'))} {value}".rstrip()


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load_command(cmd_name) if cmd_name in SUMMARIES else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] == ["help"] and not ctx.resilient_parsing:
            args = [*(name for name in args[1:2] if name != "help"), "--help"]
        # Click would read the `-train` of a classic command line as `-t`.
        known = ["--", *(spelling for flag in self.get_params(ctx) for spelling in flag.opts)]
        if args and args[0].startswith("-") and args[0] not in known and not ctx.resilient_parsing:
            name = "phrases" if "-threshold" in args else "train"
            example = f"`w2v {name} {args[0]} ...`" if "-train" in args else f"`w2v {name}`"
            ctx.fail(f"give a command before {args[0]}, as in {example}; `w2v --help` lists them")
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in SUMMARIES and not ctx.resilient_parsing:
            hint = suggest_command(args[0], SUMMARIES) or "`w2v --help` lists the commands"
            if name := CLASSIC_PROGRAMS.get(args[0]):
                hint = f"use `w2v {name}` with the same arguments, or `w2v link` for this name"
            ctx.fail(f"no such command: {args[0]}; {hint}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, SUMMARIES))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])


def _load_command(name: str) -> click.Command:
    _limit_blas_threads()
    gc.disable()  # imports leave no garbage, so collecting only delays the start
    identifier = name.replace("-", "_")
    is_query = name in QUERY_COMMANDS
    module = import_module(f"w2v.cli.commands.{'queries' if is_query else identifier}")
    command: click.Command = getattr(module, f"run_{identifier}" if is_query else "command")
    gc.freeze()
    gc.enable()
    command.name, command.short_help = name, SUMMARIES[name]
    return command


def _limit_blas_threads() -> None:
    """Call before NumPy loads. Our threads split the matrix products, so OpenBLAS needs none."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def _print_version(ctx: click.Context, _: click.Parameter, is_requested: bool) -> None:
    if is_requested:
        click.echo(f"w2v {__version__} ({get_kernel_name()} kernel)")
        ctx.exit()


@click.group(
    cls=Program,
    context_settings={"help_option_names": ["-h", "-help", "--help"], "max_content_width": 100},
    epilog="Run `w2v COMMAND --help` for a command's flags and an example.",
)
@click.option(
    "-version",
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and the vector kernel in use.",
)
def program() -> None:
    """Train and use word vectors, with the flags and files of the classic word2vec tools."""


def _replace_closed_streams() -> None:
    """Python sets a closed stream to None. Make reading it give nothing, and writing fail."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDONLY), mode, closefd=False))


class _LossyFile(io.FileIO):
    """Discards the data that a full disk or a closed pipe rejects."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)
        return len(data)


def _make_stderr_lossy() -> None:
    """A failed write to standard error must not lose the result or change the exit status."""
    lossy = io.BufferedWriter(_LossyFile(sys.stderr.fileno(), "w", closefd=False))
    sys.stderr = io.TextIOWrapper(
        lossy, sys.stderr.encoding, "backslashreplace", line_buffering=True
    )


def main(name: str = "w2v") -> NoReturn:
    """Run as `w2v`, or as a classic program. The scripts of `w2v link` pass their names."""
    _replace_closed_streams()
    _make_stderr_lossy()
    parameter_formatter.set(format_as_flag)
    signal.signal(signal.SIGTERM, raise_terminated)
    if is_distributed(sys.argv):
        block_signals()
    atexit.register(gc.freeze)  # skips the last garbage collection, which only delays the exit
    try:
        if name in CLASSIC_PROGRAMS:
            command = _load_command(CLASSIC_PROGRAMS[name])  # before `run_classic` loads NumPy
            sys.exit(run_classic(name, command, sys.argv[1:]))
        sys.exit(program.main(prog_name=name, standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(0)
    except click.ClickException as error:
        _exit_with_error(
            " ".join(map(str.strip, error.format_message().split("\n"))), error.exit_code
        )
    except W2VError as error:
        _exit_with_error(str(error), 2 if isinstance(error, SettingError) else 1)
    except MemoryError:
        _exit_with_error("out of memory", 1)
    except OSError as error:
        _exit_with_error(f"{error.filename or 'standard output'}: {error.strerror or error}", 1)
    except (click.Abort, KeyboardInterrupt) as error:
        if isinstance(error.__cause__, EOFError):  # which Click takes for Ctrl-D at a prompt
            _exit_with_error("an input ended too early", 1)
        # Dying of the signal tells a calling shell to stop its script too.
        terminated = isinstance(error.__cause__ or error, Terminated)
        cause = signal.SIGTERM if terminated else signal.SIGINT
        signal.signal(cause, signal.SIG_DFL)
        os.kill(os.getpid(), cause)
        sys.exit(128 + cause)


def _exit_with_error(message: str, status: int) -> NoReturn:
    with suppress(OSError):
        sys.stdout.close()  # or Python would try a failed write again as it exits, and report it
    click.echo(f"w2v: {sanitize_message(message)}", err=True)
    sys.exit(status)
