"""Compresses and decompresses by suffix.

The readers accept what `gzip -t`, `bzip2 -t`, `xz -t` and `zstd --long=31 -t` accept. Python's
file classes accept more: an empty file, a run of zeros between gzip members, and a damaged second
bzip2 or xz stream, whose data they drop.
"""

import io
import re
from collections.abc import Callable
from typing import IO, Any, BinaryIO
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zlib
lazy from compression import zstd

from w2v.io.locations import Location, get_suffix
from w2v.io.signatures import BINARY_SIGNATURES, Format, check_format
from w2v.runtime.log import get_logger

READ_BYTES = 1 << 16  # input and output; above this, malloc unmaps and faults pages on each call
MAGIC_BYTES = 6  # enough to identify any of the formats
BZIP2_BLOCK_MAGIC = b"1AY&SY"

log = get_logger(__name__)


def _open_zstd_writer(stream: BinaryIO) -> Any:
    options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
    return zstd.ZstdFile(stream, "wb", options=options)


COMPRESSORS = frozendict[str, Callable[[BinaryIO], Any]](
    {
        # With no name or time in the header, equal data gives equal bytes.
        ".gz": lambda stream: gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0),
        ".bz2": lambda stream: bz2.BZ2File(stream, "wb"),
        ".xz": lambda stream: lzma.LZMAFile(stream, "wb"),  # noqa: SIM115
        ".zst": _open_zstd_writer,
    }
)


def get_compressor(location: Location) -> Callable[[BinaryIO], Any] | None:
    """Return the function that wraps a stream in a compressor, which never closes the stream."""
    return COMPRESSORS.get(get_suffix(location))


class DecompressingReader(io.RawIOBase):
    """Reads concatenated compressed streams. Raises EOFError if the last is truncated."""

    format: str
    magic: bytes  # a regular expression for a stream's first bytes

    def __init__(self, source: IO[bytes], name: str) -> None:
        self._source, self._name = source, name
        self._pending = b""  # read from `source`, and not yet passed to a decompressor
        self._decompressor: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while (self._decompressor and not self._decompressor.eof) or self._begin_stream():
            chunk = self._read_chunk() if self._decompressor.needs_input else b""
            data = self._decompressor.decompress(chunk, min(len(buffer), READ_BYTES))
            if self._decompressor.eof:
                self._pending = self._decompressor.unused_data
            if data:
                buffer[: len(data)] = data
                return len(data)
        return 0

    def _create_decompressor(self) -> Any:
        """Return an object like `bz2.BZ2Decompressor`, for the next stream."""
        raise NotImplementedError

    def _skip_padding(self) -> None:
        """Skip what the format allows after a stream."""

    def _begin_stream(self) -> bool:
        if self._decompressor:
            self._skip_padding()
            if not self._peek():
                return False
        if not re.match(self.magic, head := self._peek()):
            if self._decompressor:
                raise ValueError(f"other data follows the {self.format} data")
            check_format(self._pending, self._name, f"{self.format} data", [Format.NUL_BYTES])
            raise ValueError(f"it is not {self.format} data") if head else EOFError
        self._decompressor = self._create_decompressor()
        return True

    def _peek(self) -> bytes:
        if len(self._pending) < MAGIC_BYTES:
            self._pending += self._source.read(READ_BYTES)
        return self._pending[:MAGIC_BYTES]

    def _read_chunk(self) -> bytes:
        chunk, self._pending = self._pending or self._source.read(READ_BYTES), b""
        if not chunk:
            raise EOFError
        return chunk

    def _skip_zeros(self) -> int:
        zero_count = 0
        while self._peek().startswith(b"\0"):
            chunk = self._read_chunk()
            self._pending = chunk.lstrip(b"\0")
            zero_count += len(chunk) - len(self._pending)
        return zero_count


class GzipReader(DecompressingReader):
    format, magic = "gzip", BINARY_SIGNATURES[Format.GZIP]

    def _create_decompressor(self, wbits: int = 31) -> Any:
        # The gzip module's class. The public `decompressobj` has another interface, 10% slower.
        return zlib._ZlibDecompressor(wbits)  # type: ignore[attr-defined]

    def _skip_padding(self) -> None:
        if self._skip_zeros() and self._peek():
            raise ValueError(f"zeros interrupt the {self.format} data")


class DeflateReader(GzipReader):
    """HTTP's `deflate`, which servers send with or without zlib's header."""

    format, magic = "deflate", rb"(?s:.)"

    def _create_decompressor(self, wbits: int = 15) -> Any:
        return super()._create_decompressor(wbits if self._peek()[0] & 0x0F == 8 else -wbits)


class Bzip2Reader(DecompressingReader):
    format, magic = "bzip2", rb"BZh[1-9]|(B|BZ|BZh)\Z"

    def _create_decompressor(self) -> Any:
        return bz2.BZ2Decompressor()

    def _skip_padding(self) -> None:
        """Ignore trailing garbage as bzip2 does, but fail if it holds a compressed block."""
        if re.match(self.magic, self._peek()):
            return
        self._skip_zeros()
        garbage_bytes, overlap = 0, b""
        while self._peek():
            if BZIP2_BLOCK_MAGIC in overlap + (chunk := self._read_chunk()):
                raise ValueError("a later bzip2 stream is damaged")
            garbage_bytes, overlap = garbage_bytes + len(chunk), chunk[-MAGIC_BYTES:]
        if garbage_bytes:
            log.warning("%s: ignoring %d bytes after the bzip2 data", self._name, garbage_bytes)


class XzReader(DecompressingReader):
    format, magic = "xz", BINARY_SIGNATURES[Format.XZ] + rb"|\x5d\0\0"  # or the .lzma format

    def _create_decompressor(self) -> Any:
        self._is_lzma = not self._decompressor and self._peek().startswith(b"\x5d")
        return lzma.LZMADecompressor(lzma.FORMAT_ALONE if self._is_lzma else lzma.FORMAT_XZ)

    def _skip_padding(self) -> None:
        if self._is_lzma and self._peek():
            raise ValueError("other data follows the lzma data")
        if self._skip_zeros() % 4:
            raise ValueError("the padding after an xz stream is not a multiple of 4 bytes")


class ZstdReader(DecompressingReader):
    format, magic = "zstd", BINARY_SIGNATURES[Format.ZSTD]

    def _create_decompressor(self) -> Any:
        return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


DECOMPRESSORS = frozendict[str, type[DecompressingReader]](
    {".gz": GzipReader, ".bz2": Bzip2Reader, ".xz": XzReader, ".zst": ZstdReader}
    # tar's short forms of .tar.gz and the like
    | {".tgz": GzipReader, ".txz": XzReader, ".tzst": ZstdReader}
    | {".tbz": Bzip2Reader, ".tbz2": Bzip2Reader}
)
CONTENT_ENCODINGS = frozendict(
    {cls.format: cls for cls in (*DECOMPRESSORS.values(), DeflateReader)}
)
