"""Opens the files of a corpus in turn and checks their formats. An archive is a directory."""

import codecs
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO, BinaryIO, NamedTuple, Self, cast
lazy import tarfile
lazy from zipfile import ZipFile, ZipInfo

from w2v.corpus.delta_lake import describe_table, match_table_metadata
from w2v.corpus.settings import CorpusSettings
from w2v.corpus.sources import Sources, check_html_shards, select_data_paths
from w2v.errors import Message, W2VError
from w2v.io import get_display_name, open_input
from w2v.io.inputs import open_decompressed, translate_decompression_errors, wrap_reader
from w2v.io.locations import get_suffix, has_html_suffix
from w2v.io.random_access import RandomAccessFile, ScratchFile
from w2v.io.signatures import HEAD_BYTES as HEAD_BYTES
from w2v.io.signatures import TAR_BLOCK_BYTES, Format, check_format, create_format_error
from w2v.runtime.log import get_logger
from w2v.runtime.resources import get_temp_directory

CHUNK_BYTES = 1 << 18
PROBE_BYTES, READ_AHEAD_BYTES = 1 << 10, 64 << 20
RANGE_END = re.compile(rb"[ \t\n]")  # a carriage return may belong to the next byte


class ByteRange(NamedTuple):
    file: RandomAccessFile
    start: int
    stop: int

    def read(self) -> bytes:
        """Safe on any thread, even after the file's stream is closed."""
        count, descriptor = self.stop - self.start, self.file.descriptor
        # The kernel would not read ahead, since it takes the threads' reads to be random.
        os.posix_fadvise(descriptor, self.start + READ_AHEAD_BYTES, count, os.POSIX_FADV_WILLNEED)
        return self.file.read(self.start, count).tobytes()


@dataclass(frozen=True)
class OpenFile:
    stream: IO[bytes]  # just after `head`
    head: bytes
    path: str
    name: str  # for messages
    settings: CorpusSettings
    # An MPI rank's byte range. A file that cannot be split goes whole to the rank with start = 0.
    start: int = 0
    stop: int | None = None
    format: Format | None = None  # PARQUET, JSON_LINES, JSON, or None for plain text

    @classmethod
    def from_stream(
        cls, stream: IO[bytes], path: str, name: str, settings: CorpusSettings, eager: bool = False
    ) -> Self:
        """Read the head. With `eager`, do not block for a second line."""
        head = _read_available_lines(stream) if eager else stream.read(HEAD_BYTES)
        return cls(stream, head, path, name, settings)

    def read_utf8(self, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        """Yield the whole file in UTF-8, without a byte-order mark."""
        chunks = self._to_utf8(chain([self.head], self._read_chunks(size)))
        return chain([next(chunks).removeprefix(codecs.BOM_UTF8)], chunks)

    def read_utf8_range(
        self, start: int, stop: int | None, size: int = CHUNK_BYTES
    ) -> Iterator[bytes]:
        bom_bytes = len(codecs.BOM_UTF8) if self.head.startswith(codecs.BOM_UTF8) else 0
        start = self.stream.seek(start or bom_bytes)
        if stop is None:
            return self._to_utf8(self._read_chunks(size), start)
        sizes = (min(size, stop - offset) for offset in range(start, stop, size))
        return self._to_utf8(map(self.stream.read, sizes), start)

    def split_ranges(self, size: int) -> Iterator[ByteRange]:
        """Ranges of about `size` bytes that end between words, if this is a local UTF-8 file.

        They cover only a prefix of the text, and `read_utf8_range` reads the rest.
        """
        stream = cast(BinaryIO, self.stream)
        file = RandomAccessFile.from_regular_file(self.name, stream, len(self.head))
        if not file or self.settings.encoding:
            return
        start = self.start or len(codecs.BOM_UTF8) * self.head.startswith(codecs.BOM_UTF8)
        while (offset := start + size) + PROBE_BYTES < (self.stop or file.size):
            if not (separator := RANGE_END.search(file.read(offset, PROBE_BYTES).data)):
                return
            yield ByteRange(file, start, start := offset + separator.end())

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Yield the file at offset 0, or a temporary copy if it is compressed, piped or remote."""
        with ExitStack() as stack:
            stream = self.stream
            if not stream.seekable() or stream.tell() != len(self.head):
                copy = stack.enter_context(ScratchFile(get_temp_directory(self.settings.temp_dir)))
                for chunk in chain([self.head], self._read_chunks(CHUNK_BYTES)):
                    copy.append(chunk)
                stream = copy.stream
            stream.seek(0)
            yield stream

    def _read_chunks(self, size: int) -> Iterator[bytes]:
        # Unlike read, which loops without looking at signals, read1 lets Ctrl-C stop a slow pipe.
        return iter(partial(self.stream.read1, size), b"")  # type: ignore[attr-defined]

    def _to_utf8(self, chunks: Iterator[bytes], offset: int = 0) -> Iterator[bytes]:
        encoding = self.settings.encoding
        return _transcode(chunks, self.name, encoding, offset) if encoding else chunks


def _read_available_lines(stream: IO[bytes]) -> bytes:
    head: bytes = stream.read1(HEAD_BYTES)  # type: ignore[attr-defined]
    return head if head.endswith(b"\n") else head + stream.readline(HEAD_BYTES - len(head))


def _transcode(chunks: Iterable[bytes], name: str, encoding: str, offset: int) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            offset += len(chunk)
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError as error:
        offset += error.start - len(error.object)
        raise W2VError(f"{name}: byte {offset:,} is not {encoding} ({error.reason})") from error
    except UnicodeError as error:
        raise W2VError(f"{name}: is not {encoding} ({error})") from error


ZIP_ENCRYPTED_FLAG = 1
ZIP_MEMBER_MAGIC = b"PK\x03\x04"
MAX_NESTING = 4  # an archive can contain itself
ACCEPTED_FORMATS = (Format.TAR, Format.PARQUET, Format.JSON_LINES, Format.JSON)
OFFICE_MEMBERS = frozenset({"[Content_Types].xml", "META-INF/manifest.xml"})
REMEDIES: frozendict[Format, Message] = frozendict(
    {
        Format.HTML: "download the file itself or, to read the markup, end its name in .html",
        Format.ZIP: "unpack it, or give it a name that ends in .zip",
        Format.NUL_BYTES: t"if it is text, add `encoding=utf-16`, `encoding=utf-32` or its own",
    }
)

log = get_logger(__name__)

# Each member's bytes, with its path.
type Members = Generator[tuple[IO[bytes], str]]


def open_files(
    sources: Sources, settings: CorpusSettings, eager: bool = False
) -> Generator[OpenFile]:
    """Yield each file or archive member, open until the next is requested."""
    for number, path in enumerate(sources.files, 1):
        start = sources.start if number == 1 else 0
        stop = sources.stop if number == len(sources.files) else None
        with open_input(path) as stream:
            file = OpenFile.from_stream(stream, path, get_display_name(path), settings, eager)
            yield from _open_members(replace(file, start=start, stop=stop))


def _open_members(file: OpenFile, depth: int = 0) -> Iterator[OpenFile]:
    is_zip = get_suffix(file.path) == ".zip"
    accept = [*ACCEPTED_FORMATS, *([Format.ZIP, Format.NUL_BYTES] if is_zip else [])]
    accept += [Format.HTML] if has_html_suffix(file.path) else []
    encoding = file.settings.encoding
    file_format = check_format(
        file.head, file.name, "a corpus", accept, encoding=encoding, remedies=REMEDIES
    )
    if not (is_zip or file_format is Format.TAR):
        yield replace(file, format=None if file_format is Format.HTML else file_format)
        return
    if file.start:
        return
    if depth == MAX_NESTING:
        raise W2VError(f"{file.name}: is inside {MAX_NESTING} other archives; unpack it first")
    read_members = _read_zip_members if is_zip else _read_tar_members
    with file.open_seekable() as stream, closing(read_members(stream, file.name)) as members:
        for member, path in members:
            name = f"{file.name}: {path}"
            reader = wrap_reader(member, partial(translate_decompression_errors, file.name))
            content = open_decompressed(reader, path, name)
            yield from _open_members(
                OpenFile.from_stream(content, path, name, file.settings), depth + 1
            )


def _read_zip_members(stream: IO[bytes], name: str) -> Members:
    with translate_decompression_errors(name), ZipFile(stream) as archive:
        members = {member.header_offset: member for member in archive.infolist()}
        if not OFFICE_MEMBERS.isdisjoint(paths := archive.namelist()):
            is_document = any(path.startswith(("word/", "ppt/")) for path in paths)
            file_format = Format.DOCUMENT if is_document else Format.WORKBOOK
            raise create_format_error(file_format, name, "a corpus")
        stream.seek(0)
        if 0 not in members and stream.read(len(ZIP_MEMBER_MAGIC)) == ZIP_MEMBER_MAGIC:
            raise W2VError(f"{name}: its index omits some files, as when zip files are joined")
        by_path: dict[str, list[ZipInfo]] = defaultdict(list)  # appending may repeat a path
        for member in members.values():
            if stat.S_ISLNK(member.external_attr >> 16):
                _log_skipped_link(name, member.filename)
            elif member.file_size or not member.is_dir():
                by_path[member.filename].append(member)
        for path in _select_members(list(by_path), name):
            for member in by_path[path]:
                if member.flag_bits & ZIP_ENCRYPTED_FLAG:
                    raise W2VError(f"{name}: needs a password; unpack it first")
                with archive.open(member) as content:
                    yield content, path


def _read_tar_members(stream: IO[bytes], name: str) -> Members:
    with (
        translate_decompression_errors(name),
        tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as archive,
    ):
        by_path: dict[str, tarfile.TarInfo] = {}
        for member in _read_tar_headers(archive, stream):
            path = posixpath.normpath(member.name)
            if member.issym():
                _log_skipped_link(name, path)
            elif member.islnk():
                if not (target := by_path.get(posixpath.normpath(member.linkname))):
                    raise W2VError(f"{name}: {path} is a link to a file that it lacks")
                by_path[path] = target
            elif member.isfile():
                if path in by_path:
                    log.warning("%s: holds %s again; as in unpacking, the last counts", name, path)
                by_path[path] = member
        for path in _select_members(list(by_path), name):
            content = archive.extractfile(by_path[path])
            assert content
            with content:
                yield content, path


def _read_tar_headers(archive: tarfile.TarFile, stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    try:
        yield from archive
    except tarfile.ReadError:
        if stream.read(1):
            raise
        raise EOFError from None
    # tarfile takes a missing or damaged header for the end, which is really all zeros.
    offset = archive.offset
    stream.seek(offset)
    for chunk in iter(partial(stream.read, CHUNK_BYTES), b""):
        if stream.tell() >= offset + TAR_BLOCK_BYTES and chunk.strip(b"\0"):
            raise ValueError("a header is damaged, or several tar files were joined")
    if stream.tell() < offset + TAR_BLOCK_BYTES:
        raise EOFError


def _log_skipped_link(name: str, path: str) -> None:
    log.warning("%s: skipping %s, which is a link", name, path)


def _select_members(paths: list[str], name: str) -> list[str]:
    if table := next(filter(None, map(match_table_metadata, paths)), None):
        raise W2VError(f"{name}: holds {describe_table(table)}; unpack it first")
    if not (data_paths := select_data_paths(paths, f"{name}: ")):
        raise W2VError(f"{name}: holds no files")
    check_html_shards(data_paths, name)
    return data_paths
