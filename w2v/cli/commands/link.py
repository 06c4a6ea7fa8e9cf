"""Writes the shell scripts that start w2v under the classic programs' names.

They are not symbolic links, since the classic demos begin with `make`. It would take a link's
modification time from its target, and might overwrite it with the compiled C program.
"""

import os
import re
import shlex
import sys
from pathlib import Path

import click

from w2v.cli import CLASSIC_PROGRAMS
from w2v.cli.flags import declare_command
from w2v.errors import W2VError
from w2v.io import check_outputs, is_remote, open_output
from w2v.io.locations import STANDARD_STREAM
from w2v.io.table_output import print_text
from w2v.io.terminal import escape_controls

SCRIPT_PREFIX = "#!/bin/sh\n# Written by `w2v link`. Run that again if w2v moves.\nexec "
# Without -P, a module in the working directory would be imported instead of ours.
SCRIPT_SUFFIX = """ -P -c 'from w2v.cli import main; main("{}")' "$@"\n"""
SHELL_WORD = r"""(?:[^\s'"]|'[^']*'|"'")+"""
MAX_SCRIPT_BYTES = 1 << 16


@declare_command("w2v link .\n./word2vec -train text8 -output vectors.bin -size 200 -binary 1")
@click.argument("directory", type=click.Path(file_okay=False, readable=False))
def command(directory: str) -> None:
    """Put word2vec, word2phrase, distance, word-analogy and compute-accuracy in DIRECTORY.

    They run w2v with the arguments, prompts and reports of the classic programs, so that scripts
    for those run unedited. If another file has one of these names, nothing is written.
    """
    print_text("".join(f"{escape_controls(str(path))}\n" for path in write_launchers(directory)))


def write_launchers(directory: str) -> list[Path]:
    """Write all five, or none if another file has one of their names."""
    if directory in ("", STANDARD_STREAM) or is_remote(directory):
        raise W2VError(f"{directory or repr(directory)}: is not the name of a local directory")
    paths = [Path(directory, name) for name in CLASSIC_PROGRAMS]
    conflicts = [path.name for path in paths if os.path.lexists(path) and not _is_launcher(path)]
    if conflicts:
        raise W2VError(
            f"{directory}: already has {', '.join(conflicts)}, which `w2v link` did not write;"
            " move those files, or choose another directory"
        )
    os.makedirs(directory, exist_ok=True)
    check_outputs(paths)
    for path in paths:
        script = SCRIPT_PREFIX + shlex.quote(sys.executable) + SCRIPT_SUFFIX.format(path.name)
        with open_output(path) as output:
            output.write(os.fsencode(script))
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)  # execute permission wherever it is readable
    return paths


def _is_launcher(path: Path) -> bool:
    """Whether `path` is as we wrote it, for any Python. An edited script belongs to the user."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_SCRIPT_BYTES:
        return False
    pattern = re.escape(SCRIPT_PREFIX) + SHELL_WORD + re.escape(SCRIPT_SUFFIX.format(path.name))
    return bool(re.fullmatch(pattern, os.fsdecode(path.read_bytes())))
