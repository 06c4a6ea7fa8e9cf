"""Reads a path, a URL or standard input as bytes, as lines or as one text."""

import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import IO, Any, BinaryIO

from w2v.errors import SettingError, W2VError
from w2v.io.compression import CONTENT_ENCODINGS, DECOMPRESSORS, DecompressingReader
from w2v.io.locations import (
    STANDARD_STREAM,
    Location,
    get_display_name,
    get_suffix,
    is_remote,
    translate_os_errors,
)
from w2v.io.signatures import HEAD_BYTES, Format, check_format
lazy from w2v.io.remote import open_download, translate_remote_errors

MAX_LIST_BYTES = 256 << 20


@contextmanager
def open_input(location: Location) -> Iterator[BinaryIO]:
    """Open a path, a URL or `-`, decompressed if its suffix names a compression."""
    path, name = os.fspath(location), get_display_name(location)
    with translate_os_errors(name), ExitStack() as stack:
        if path == STANDARD_STREAM:
            yield sys.stdin.buffer
        elif is_remote(path):
            yield stack.enter_context(_open_remote(path, name))
        else:
            yield open_decompressed(stack.enter_context(open(path, "rb")), path, name)


@contextmanager
def _open_remote(url: str, name: str) -> Iterator[BinaryIO]:
    download = open_download(url)
    with download.body:
        stream = wrap_reader(download.body, partial(translate_remote_errors, url))
        last_reader = None
        for encoding in reversed(re.findall(r"[\w-]+", download.content_encoding.lower())):
            if encoding in ("br", "compress", "x-compress"):
                raise W2VError(f"{name}: has the Content-Encoding {encoding}; unpack it first")
            # Other values, such as identity, aws-chunked and utf-8, leave the bytes as they are.
            if reader_class := CONTENT_ENCODINGS.get(encoding.removeprefix("x-")):
                stream, last_reader = _decompress(stream, reader_class, name), reader_class
        head = stream.peek()
        download.check_not_html(head, name)
        # Many servers send a .gz file as it is, with Content-Encoding gzip. Some gzip it again.
        suffix_reader = DECOMPRESSORS.get(get_suffix(url))
        if last_reader and last_reader is suffix_reader and not re.match(last_reader.magic, head):
            yield stream
        else:
            yield open_decompressed(stream, url, name)


def open_decompressed(stream: BinaryIO, path: str, name: str) -> BinaryIO:
    """Return `stream`, decompressed if the suffix of `path` names a compression."""
    reader_class = DECOMPRESSORS.get(get_suffix(path))
    return _decompress(stream, reader_class, name) if reader_class else stream


def _decompress(
    stream: IO[bytes], reader_class: type[DecompressingReader], name: str
) -> io.BufferedReader:
    reader = io.BufferedReader(reader_class(stream, name))
    return wrap_reader(reader, partial(translate_decompression_errors, name))


def read_text(location: Location, expected: str = "a list") -> str:
    """Read a small file, with no byte-order mark and with LF for any line end."""
    with open_input(location) as source:
        data, name = source.read(HEAD_BYTES), get_display_name(location)
        check_format(data, name, expected)
        data += source.read(MAX_LIST_BYTES + 1 - len(data))
    if len(data) > MAX_LIST_BYTES:
        raise W2VError(f"{name}: is over {MAX_LIST_BYTES >> 20} MB, the limit for a list")
    if b"\0" in data:
        raise W2VError(f"{name}: is UTF-16 or a binary file; save it as UTF-8 text")
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()


@contextmanager
def translate_decompression_errors(name: str) -> Iterator[None]:
    """Turn a decompression failure into a W2VError. Each library has its own exceptions."""
    try:
        yield
    except W2VError, MemoryError:
        raise
    except EOFError as error:
        raise W2VError(f"{name}: is cut short; copy or download it again") from error
    except Exception as error:
        raise W2VError(f"{name}: cannot be unpacked ({error})") from error


Guard = Callable[[], AbstractContextManager[None]]


def wrap_reader(stream: IO[bytes], guard: Guard) -> io.BufferedReader:
    """Return a reader that runs each read under `guard`, but not the caller's own code."""
    return io.BufferedReader(_GuardedReader(stream, guard))


class _GuardedReader(io.RawIOBase):
    def __init__(self, stream: Any, guard: Guard) -> None:
        self._stream, self._guard = stream, guard

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._guard():
            return int(self._stream.readinto(buffer))


MAX_LINE_LENGTH = 4 << 20  # characters
NUL_MESSAGE = (
    t"is UTF-16 or binary; save it as UTF-8, or for questions, pairs or tags add `encoding`"
)


def stream_lines(
    location: Location,
    encoding: str | None = None,
    expected: str = "a table or a list",
    accept: Collection[Format] = (),
) -> Iterator[str]:
    """Yield the lines of a text file, or of a format in `accept`. See `check_format`.

    Without an `encoding`, bytes that are not UTF-8 are preserved, as in a corpus.
    """
    check_encoding(encoding)
    name, number = get_display_name(location), 0
    with open_input(location) as source:
        reader = wrap_reader(source, nullcontext)  # since the wrapper would close standard input
        check_format(reader.peek(), name, expected, (*accept, Format.NUL_BYTES), encoding=encoding)
        errors = "strict" if encoding else "surrogateescape"
        text = io.TextIOWrapper(reader, encoding or "utf-8", errors)
        try:
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH), ""), 1):
                if number == 1 and "\0" in line:
                    raise W2VError(t"{name}: line 1: {NUL_MESSAGE}")
                if len(line) == MAX_LINE_LENGTH:
                    raise W2VError(f"{name}: line {number}: is over 4 MB, the limit for a row")
                yield line.removesuffix("\n").removeprefix("\ufeff" * (number == 1))
        except UnicodeDecodeError as error:
            number += 1 + error.object.count(b"\n", 0, error.start)
            message = f"{name}: line {number}: is not {encoding} ({error.reason})"
            raise W2VError(message) from error


def check_encoding(encoding: str | None) -> None:
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except LookupError, ValueError:
        message = t"`encoding={encoding}` is not known; try utf-16, cp1252 or cp949"
        raise SettingError(message) from None
