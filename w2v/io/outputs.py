"""Writes results atomically, and to a fallback directory if their output fails.

A local file is written in a hidden staging directory beside it, and then renamed.
"""

import errno
import fcntl
import glob
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, cast

from w2v.errors import W2VError
from w2v.io.compression import get_compressor
from w2v.io.locations import (
    STANDARD_STREAM,
    STDERR,
    STDIN,
    STDOUT,
    Location,
    find_descriptor,
    get_display_name,
    get_file_identity,
    get_suffix,
    is_remote,
    is_replaceable,
    translate_os_errors,
)
from w2v.io.terminal import Terminal
from w2v.runtime.resources import get_temp_directory, read_mounts
lazy from w2v.io.remote import check_upload, open_upload

LINES_PER_WRITE = 1 << 16
WRITE_BACK_BYTES = 4 << 20
# A running writer locks this file, so an unlocked staging directory is stale.
LOCK_NAME = ".lock"
MAX_PREFIX_BYTES = 120  # of the file's name in the directory's; some file systems allow only 143
SAVE_ERRORS = (W2VError, OSError, MemoryError)

type SaveFunction = Callable[[Location], object]


def check_outputs(
    outputs: Iterable[Location | None],
    inputs: Iterable[Location] = (),
    update: tuple[Location | None, Location | None] = (None, None),
) -> None:
    """Raise W2VError, before any work, if an output cannot be written or would destroy other data.

    `update` is (old, new): one more input, and one more output that may replace it.
    """
    old, new = update
    roles = {get_file_identity(STANDARD_STREAM, STDIN): "the standard input"}
    if old:
        roles[start := get_file_identity(old, STDIN)] = "an input"
        if (
            new
            and get_file_identity(new, STDOUT) == start
            and (is_replaceable(new) or is_remote(new))
        ):
            del roles[start]
    roles |= {get_file_identity(source, STDIN): "an input" for source in inputs}
    # An output may append to these streams, but must not replace the file that they go to.
    streams = {
        get_file_identity(STANDARD_STREAM, STDOUT): "the standard output",
        get_file_identity(STANDARD_STREAM, STDERR): "the standard error",
    }
    for path in (os.fspath(output) for output in [*outputs, new] if output is not None):
        name, target = get_display_name(path, "standard output"), get_file_identity(path, STDOUT)
        role = roles.get(target) or (is_replaceable(path) and streams.get(target))
        if role and path != os.devnull:
            raise W2VError(f"{name}: is also {role} of this command; choose another output")
        roles[target] = "another output"
        with translate_os_errors(name):
            _check_writable(path, name)


def _check_writable(path: str, name: str) -> None:
    if not path:
        raise W2VError("the name of an output is empty")
    if get_suffix(path) == ".zip":
        raise W2VError(f"{name}: w2v writes no zip files; end the name in .gz, .bz2, .xz or .zst")
    if is_remote(path):
        check_upload(path)
    elif (descriptor := find_descriptor(path, STDOUT)) is not None:
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise W2VError(f"{name}: is not open for writing")
    else:
        if os.path.isdir(path) or path.endswith(os.sep):
            raise W2VError(f"{name}: is a directory; name a file to write")
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise W2VError(f"{name}: is read-only")
        if Path(path).is_socket():
            raise W2VError(f"{name}: is a socket; name a file to write")
        if is_replaceable(path):
            _check_replaceable(path)


@contextmanager
def open_output(location: Location) -> Iterator[BinaryIO]:
    """Write a path, a URL or `-`, compressed if its suffix names a compression."""
    path = os.fspath(location)
    with translate_os_errors(get_display_name(path, "standard output")), ExitStack() as stack:
        stream: BinaryIO
        if path == STANDARD_STREAM:
            stream = sys.stdout.buffer
            if isinstance(stream, io.RawIOBase):
                # Under PYTHONUNBUFFERED, a write may take only a part and report no error.
                stream = stack.enter_context(open(stream.fileno(), "wb", closefd=False))
        elif is_remote(path):
            stream = stack.enter_context(open_upload(path))
        elif is_replaceable(path):
            staged = stack.enter_context(_replace_atomically(path))
            stream = stack.enter_context(open_staged(staged))
        elif (descriptor := find_descriptor(path, STDOUT)) is not None:
            # Reopening a descriptor by name would truncate its file.
            stream = stack.enter_context(open(descriptor, "wb", closefd=False))
        else:
            stream = stack.enter_context(open(path, "ab"))
        if stream.isatty():
            stream = cast(BinaryIO, stack.enter_context(Terminal(stream)))
        compressor = get_compressor(path)
        yield stack.enter_context(compressor(stream)) if compressor else stream
        stream.flush()


def write_lines(location: Location, lines: Iterable[str]) -> None:
    remaining = iter(lines)
    with open_output(location) as output:
        while batch := list(islice(remaining, LINES_PER_WRITE)):
            output.write("\n".join([*batch, ""]).encode("utf-8", "surrogateescape"))


@contextmanager
def stage_path(location: Location) -> Iterator[str]:
    """Yield a local path for a library that cannot write to a stream. It becomes `location`."""
    name = os.fspath(location)
    with translate_os_errors(get_display_name(name, "standard output")):
        if is_replaceable(name) and not get_compressor(name):
            with _replace_atomically(name) as staged:
                yield staged
        else:
            with tempfile.TemporaryDirectory(dir=get_temp_directory()) as directory:
                yield (staged := os.path.join(directory, "output"))
                with open(staged, "rb") as source, open_output(name) as target:
                    shutil.copyfileobj(source, target)


def open_staged(path: str) -> BinaryIO:
    """Open a staged file with early write-back, so that the final fsync has little to do."""
    return io.BufferedWriter(_WriteBackFile(path, "wb"))


class _WriteBackFile(io.FileIO):
    _write_back_offset = 0

    def write(self, data: Any) -> int:
        written = super().write(data)
        start, end = self._write_back_offset, self.tell()
        if end - start >= WRITE_BACK_BYTES:
            # Linux starts to write these pages, and drops none of them since they are still dirty.
            os.posix_fadvise(self.fileno(), start, end - start, os.POSIX_FADV_DONTNEED)
            self._write_back_offset = end
        return written


@contextmanager
def _replace_atomically(name: str) -> Iterator[str]:
    """Yield a path whose file replaces the file `name` if the `with` block succeeds."""
    target = Path(os.path.realpath(name))
    _remove_stale_directories(target)
    with _stage_file(target) as staged:
        yield str(staged)


def _check_replaceable(name: str) -> None:
    """Take each step of `_replace_atomically` without changing the file."""
    target = Path(os.path.realpath(name))
    with _stage_file(target, dry_run=True) as staged:
        staged.write_bytes(b"\n")  # detects a disk that is already full
    # os.path.ismount misses a bind mount within one file system.
    if any(mount.mount_point == str(target) for mount in read_mounts()):
        raise OSError(errno.EBUSY, "is a mount point and cannot be replaced; mount its directory")
    try:
        # rmdir needs the same permissions as a rename, and Linux checks them before the type.
        with suppress(NotADirectoryError, FileNotFoundError):
            target.rmdir()
    except PermissionError as error:
        cause = "cannot be replaced: it is locked, or another user's in a sticky directory"
        raise OSError(error.errno, cause) from error


@contextmanager
def _stage_file(target: Path, dry_run: bool = False) -> Iterator[Path]:
    """Yield a new file that then replaces `target`, with its mode, unless this is a `dry_run`."""
    with _create_staging_directory(target) as directory:
        staged = directory / target.name
        staged.touch()
        mode = (target if target.exists() else staged).stat().st_mode
        yield staged
        with staged.open("rb") as written:
            os.fsync(written.fileno())
        if staged.stat().st_mode != mode:  # some file systems have one mode and refuse chmod
            staged.chmod(mode)
        staged.replace(directory / "dry-run" if dry_run else target)


@contextmanager
def _create_staging_directory(target: Path) -> Iterator[Path]:
    with ExitStack() as stack:
        while True:  # until it is locked, another writer may remove it as stale
            directory = Path(tempfile.mkdtemp("", _get_staging_prefix(target), target.parent))
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            with suppress(FileNotFoundError):
                lock = stack.enter_context((directory / LOCK_NAME).open("ab"))
                with suppress(OSError):  # without locks, nothing is removed as stale
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if (directory / LOCK_NAME).exists():
                    break
        yield directory


def _remove_stale_directories(target: Path) -> None:
    for directory in target.parent.glob(glob.escape(_get_staging_prefix(target)) + "*"):
        with suppress(OSError):
            with (directory / LOCK_NAME).open("ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(directory, ignore_errors=True)
            directory.rmdir()  # NFS keeps a file for as long as it is open


def _get_staging_prefix(target: Path) -> str:
    return f".{os.fsencode(target.name)[:MAX_PREFIX_BYTES].decode(errors='ignore')}.partial-"


def save_results(
    results: Iterable[tuple[Location | None, SaveFunction]],
    temp_directory: str,
    *,
    ignore_broken_pipe: bool = False,
) -> None:
    """Save each result that has an output. Then raise one error that names any fallback paths.

    With `ignore_broken_pipe`, a closed pipe, as after `| head`, gets no fallback copy.
    """
    messages, closed_pipe = [], None
    for output, save in results:
        if output is None:
            continue
        try:
            save(output)
        except SAVE_ERRORS as error:
            if ignore_broken_pipe and isinstance(error, BrokenPipeError):
                closed_pipe = error
                continue
            failure = _describe_failure(output, error)
        else:
            continue
        # Outside the `except`, because the error's traceback holds the failed save's memory.
        path = _save_fallback(output, save, temp_directory)
        outcome = f"the result is in {path} instead" if path else "no fallback directory is usable"
        messages.append(f"{failure}; {outcome}")
    if messages:
        raise W2VError(". ".join(messages))
    if closed_pipe:
        raise closed_pipe


def _save_fallback(output: Location, save: SaveFunction, temp_directory: str) -> str | None:
    """Save in a new directory under the output's name, whose suffix may select the format."""
    name = os.path.basename(get_display_name(output, "output"))
    output_directory = is_replaceable(output) and os.path.dirname(output)
    # Temporary directories come last, since a cluster empties them after the job. None is /tmp.
    for parent in [output_directory or os.curdir, os.curdir, temp_directory, None]:
        with suppress(*SAVE_ERRORS):
            directory = tempfile.mkdtemp(prefix="w2v-rescued-", dir=parent)
            try:
                save(path := os.path.join(directory, name))
            except BaseException:
                shutil.rmtree(directory, ignore_errors=True)
                raise
            return path
    return None


def _describe_failure(output: Location, error: Exception) -> str:
    if isinstance(error, W2VError):
        return str(error)
    cause = error.strerror or error if isinstance(error, OSError) else "out of memory"
    return f"{get_display_name(output, 'standard output')}: {cause}"
