"""Expected results are those of the format's own program with -t, unless a comment differs."""

import bz2
import gzip
import lzma
from compression import zstd

import pytest

from w2v.errors import W2VError
from w2v.io import compression, open_input

COMPRESS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstd.compress}
FIRST, SECOND = b"one\n" * 50, b"two\n"
SKIPPABLE = b"\x5e\x2a\x4d\x18\3\0\0\0abc"


@pytest.fixture(params=[7, compression.READ_BYTES])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "READ_BYTES", request.param)

    def read(suffix, data):
        (path := tmp_path / f"a{suffix}").write_bytes(data)
        with open_input(path) as stream:
            return stream.read()

    return read


@pytest.mark.parametrize("suffix", COMPRESS)
@pytest.mark.parametrize(
    ("padding", "tail", "accepted_by"),
    [
        (b"", b"", ".gz .bz2 .xz .zst"),
        (b"", bytes(512), ".gz .bz2 .xz"),
        (b"", bytes(3), ".gz .bz2"),
        (b"", b"\n", ".bz2"),
        (b"", bytes(4) + b"garbage", ".bz2"),
        (bytes(12), b"", ".xz"),  # bzip2 would drop the second stream as garbage
        (bytes(5), b"", ""),  # and here too
        (SKIPPABLE, SKIPPABLE, ".zst"),
    ],
)
def test_padding_between_and_after_streams(read, suffix, padding, tail, accepted_by):
    compress = COMPRESS[suffix]
    data = compress(FIRST) + padding + compress(b"") + compress(SECOND) + tail
    if suffix in accepted_by:
        assert read(suffix, data) == FIRST + SECOND
    else:
        with pytest.raises(W2VError, match=f"a{suffix}: cannot be unpacked"):
            read(suffix, data)


@pytest.mark.parametrize("suffix", COMPRESS)
def test_every_truncation_of_the_last_stream_is_refused(read, suffix):
    first, last = COMPRESS[suffix](FIRST), COMPRESS[suffix](SECOND)
    for length in range(1, len(last)):
        with pytest.raises(W2VError):
            read(suffix, first + last[:length])


@pytest.mark.parametrize("suffix", COMPRESS)
def test_an_empty_or_zero_filled_file_is_refused(read, suffix):
    assert read(suffix, COMPRESS[suffix](b"")) == b""
    with pytest.raises(W2VError, match="is cut short"):
        read(suffix, b"")
    with pytest.raises(W2VError, match=r"it is not \w+ data"):
        read(suffix, bytes(4096))


def test_garbage_after_bzip2_is_logged(read, caplog):
    assert read(".bz2", bz2.compress(FIRST) + b"some garbage") == FIRST
    assert "a.bz2: ignoring 12 bytes" in caplog.text


def test_the_longest_zstd_window(read):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    assert read(".zst", SKIPPABLE + compressor.compress(FIRST) + compressor.flush()) == FIRST


def test_the_lzma_format_has_one_stream(read):
    legacy = lzma.compress(FIRST, lzma.FORMAT_ALONE)
    assert read(".xz", legacy) == FIRST
    with pytest.raises(W2VError, match="other data follows"):
        read(".xz", legacy * 2)
