import gzip
import random

import pytest

from w2v.errors import W2VError
from w2v.io import open_input, open_output

SUFFIXES = [".gz", ".bz2", ".xz", ".zst"]
DATA = random.Random(1).randbytes(300_000)


def read(location):
    with open_input(location) as stream:
        return stream.read()


def write_compressed(path):
    with open_output(path) as output:
        output.write(DATA)
    return path.read_bytes()


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".GZ"])
def test_compressed_files_may_be_concatenated(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    compressed = write_compressed(path)
    path.write_bytes(compressed * 2)
    assert compressed != DATA
    assert read(path) == DATA * 2


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:100_000], "is cut short"),
        (lambda data: data[:5000] + b"junk" + data[5004:], "cannot be unpacked"),
        (lambda data: data + b"junk" + data, "cannot be unpacked"),
        (lambda data: b"plain text under the wrong name", "cannot be unpacked"),
    ],
)
def test_damage_is_never_taken_for_the_end(tmp_path, suffix, damage, cause):
    path = tmp_path / f"a{suffix}"
    path.write_bytes(damage(write_compressed(path)))
    with pytest.raises(W2VError, match=f"a{suffix}: {cause}"):
        read(path)


def test_a_readers_own_errors_are_not_called_damage(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a\nb\n"))
    with (
        pytest.raises(ValueError, match="invalid literal"),
        open_input(tmp_path / "a.gz") as stream,
    ):
        int(stream.readline())


@pytest.mark.parametrize(("name", "cause"), [("gone.gz", "No such file"), ("", "Is a directory")])
def test_a_path_that_is_no_file(tmp_path, name, cause):
    with pytest.raises(W2VError, match=f"{tmp_path / name}: {cause}"):
        read(tmp_path / name)
