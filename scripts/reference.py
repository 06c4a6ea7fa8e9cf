"""Writes docs/commands.md from the commands' own help. Usage: python -m scripts.reference"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from w2v.cli import SECTIONS, program
from w2v.cli.flags import ClassicCommand

PAGE = Path(__file__).parent.parent / "docs/commands.md"
INTRODUCTION = """\
# Commands and flags

<!-- `make reference` writes this page from the commands' help. Edit that instead. -->

A flag is one dash or two, a name and a value. `-` in place of a file means standard input or
output. `w2v COMMAND --help` prints a command's part of this page.

| | Commands |
| --- | --- |
"""


def build_page() -> str:
    contents = [
        f"| {title} | {', '.join(f'[`{name}`](#{name})' for name in names)} |"
        for title, names in SECTIONS.items()
    ]
    root = click.Context(program, info_name="w2v")
    sections = [
        line for name in program.list_commands(root) for line in generate_section(root, name)
    ]
    return INTRODUCTION + "\n".join([*contents, *sections, ""])


def generate_section(root: click.Context, name: str) -> Iterator[str]:
    command = program.get_command(root, name)
    assert isinstance(command, ClassicCommand)
    context = click.Context(command, root, name)
    yield f"\n## {name}\n"
    yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`\n"
    yield escape_markdown(inspect.cleandoc(command.help or "").replace("\b\n", ""))
    yield f"\n```sh\n{command.example}\n```"
    for title, options in command.group_flags(context).items():
        if rows := [format_row(context, flag) for flag in options if not flag.is_flag]:
            yield f"\n**{title}**\n" if command.groups else ""
            yield "| Flag | Default | Meaning |\n| --- | --- | --- |"
            yield from rows


def format_row(context: click.Context, flag: click.Option) -> str:
    extra = flag.get_help_extra(context)
    default = extra.get("required") or extra.get("default", "").strip("()")
    usage = f"`{flag.opts[0]} {flag.make_metavar(context)}`"
    cells = [usage, escape_markdown(default), escape_markdown(flag.help or "")]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def escape_markdown(text: str) -> str:
    """Help is plain text, in which only `code` means what it does in Markdown."""
    return re.sub(r"(`[^`]*`)|[<*$]", lambda match: match[1] or f"\\{match[0]}", text)


if __name__ == "__main__":
    PAGE.write_text(build_page(), "utf-8")
