"""Random access to input files, with detection of concurrent writes, and to temporary files.

Files are read, never mapped: accessing a mapping past the end of a truncated file raises SIGBUS,
which only a process-wide signal handler could catch.
"""

import os
import shutil
import stat
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Self

lazy import numpy as np
lazy from numpy.typing import NDArray

from w2v.errors import W2VError
from w2v.io.locations import translate_os_errors
from w2v.runtime.resources import get_temp_directory


class RandomAccessFile:
    """The file behind a stream. It outlives the stream, and any renaming or removal."""

    def __init__(self, name: str, stream: BinaryIO) -> None:
        self.name, self.descriptor = name, os.dup(stream.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        self._path, self._status = os.path.abspath(name), os.fstat(self.descriptor)
        self.size = self._status.st_size

    @classmethod
    def from_regular_file(cls, name: str, stream: BinaryIO, position: int = 0) -> Self | None:
        """Return None unless `stream` is an uncompressed local file at offset `position`."""
        try:
            mode, offset = os.fstat(stream.fileno()).st_mode, stream.tell()
        except OSError:  # a download or a decompressed stream has no descriptor, a pipe no offset
            return None
        return cls(name, stream) if stat.S_ISREG(mode) and offset == position else None

    @classmethod
    def from_stream(cls, name: str, head: bytes, rest: BinaryIO) -> Self:
        """Like `of`, but copy a pipe, a download or a compressed file to a temporary file."""
        with translate_os_errors(name):
            if file := cls.from_regular_file(name, rest, len(head)):
                return file
            with tempfile.TemporaryFile(dir=get_temp_directory()) as copy:
                copy.write(head)
                shutil.copyfileobj(rest, copy)
                copy.flush()
                return cls(name, copy)

    def read(self, start: int, count: int) -> NDArray[np.uint8]:
        data = np.empty(count, np.uint8)
        self.read_into(start, data.data)
        return data

    def read_into(self, start: int, target: memoryview) -> None:
        """Fill `target` from within the file's first `size` bytes. Safe in threads and forks."""
        offset = 0
        while offset < len(target):
            try:
                count = os.preadv(self.descriptor, [target[offset:]], start + offset)
            except OSError:
                with translate_os_errors(self.name):
                    raise
            if not count:
                raise self.create_modified_error()
            offset += count

    def check(self) -> None:
        """Call after reading. A write sets the mtime before the data, so no change is missed."""
        current, original = os.fstat(self.descriptor), self._status
        if (current.st_size, current.st_mtime_ns) != (original.st_size, original.st_mtime_ns):
            raise self.create_modified_error()
        # `cp -p` can put the old mtime back, but not the old ctime.
        if current.st_ctime_ns != original.st_ctime_ns and self._has_same_metadata():
            raise self.create_modified_error()

    def create_modified_error(self) -> W2VError:
        return W2VError(
            f"{self.name}: was changed while in use; open it again,"
            " and replace such a file by renaming a new one over it"
        )

    def _has_same_metadata(self) -> bool:
        """False after mv, rm, ln, chmod or chown, which change the ctime but not the content."""
        try:
            current, original = os.stat(self._path), self._status
        except OSError:
            return False
        fields = ("st_dev", "st_ino", "st_nlink", "st_mode", "st_uid", "st_gid")
        return all(getattr(current, field) == getattr(original, field) for field in fields)


@contextmanager
def detect_modification(name: str, stream: BinaryIO) -> Iterator[RandomAccessFile | None]:
    """Fail if the file behind an unread stream, if there is one, changes during the block."""
    file = RandomAccessFile.from_regular_file(name, stream)
    try:
        yield file
    except W2VError:
        if file:
            file.check()  # a modification explains the error, so report that
        raise
    if file:
        file.check()


class ScratchFile:
    """An unnamed temporary file, so that nothing remains after any kind of exit."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        with self._translate_errors():
            self.stream = tempfile.TemporaryFile(buffering=0, dir=directory)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.stream.close()

    def append(self, data: bytes | memoryview) -> None:
        with self._translate_errors():
            remaining = _as_bytes(memoryview(data))
            while remaining:
                remaining = remaining[self.stream.write(remaining) :]

    def write_at(self, offset: int, data: memoryview) -> None:
        """Thread-safe."""
        with self._translate_errors():
            remaining = _as_bytes(data)
            while remaining:
                count = os.pwrite(self.stream.fileno(), remaining, offset)
                remaining, offset = remaining[count:], offset + count

    def read_into(self, offset: int, target: memoryview) -> None:
        with self._translate_errors():
            remaining = _as_bytes(target)
            while remaining:
                if not (count := os.preadv(self.stream.fileno(), [remaining], offset)):
                    raise OSError("unexpected end of file")
                remaining, offset = remaining[count:], offset + count

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise W2VError(
                t"{self._directory}: cannot hold the temporary copy of the corpus"
                t" ({error.strerror or error}); name another directory with `temp_dir`"
            ) from error


def _as_bytes(view: memoryview) -> memoryview:
    return view.cast("B") if view.nbytes else memoryview(b"")  # an empty view cannot be cast
