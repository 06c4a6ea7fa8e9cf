import gzip
import io
import lzma
import tarfile

import pytest

from w2v import CorpusSettings, W2VError
from w2v.corpus import read_blocks, resolve_sources
from w2v.corpus.partitioning import partition_sources

FILES = {"./b/2.gz": gzip.compress(b"two"), "./._a": b"\0\5", "./a": b"one", "./_SUCCESS": b""}


def create_tar(files, mode="w"):
    """A value is a file's content, or a link's type and target."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (member.type, member.linkname), content = content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def read_bytes(source, **settings):
    return b"".join(block.text for block in read_blocks(source, CorpusSettings(**settings)))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.tar", "w"),
        ("unnamed", "w"),
        ("a.tar.gz", "w:gz"),
        ("a.tgz", "w:gz"),
        ("a.tbz2", "w:bz2"),
        ("a.tar.xz", "w:xz"),
        ("a.tar.zst", "w:zst"),
    ],
)
def test_a_tar_reads_as_its_directory(tmp_path, write, name, mode):
    for path, content in FILES.items():
        write(f"directory/{path}", content)
    archive = write(name, create_tar(FILES, mode))
    assert list(read_blocks(archive)) == list(read_blocks(tmp_path / "directory"))
    assert read_bytes(archive) == b"one\ntwo\n"


def test_a_hard_link_is_a_file_and_a_symbolic_one_is_skipped(write, caplog):
    files = {"a": b"one", "b": (tarfile.LNKTYPE, "a"), "c": (tarfile.SYMTYPE, "a")}
    assert read_bytes(write("a.tar", create_tar(files))) == b"one\none\n"
    assert "skipping c, which is a link" in caplog.text


def test_a_tar_may_hold_archives_and_records(write):
    content = create_tar({"part.xz": lzma.compress(create_tar({"a": b'{"text": "one"}'}))})
    assert read_bytes(write("a.tar", content), field="text") == b"one\n"
    with pytest.raises(W2VError, match=r"a\.tar: part\.xz: a: holds JSON lines"):
        read_bytes(write("a.tar", content))
    for _ in range(3):
        content = create_tar({"inner": content})
    with pytest.raises(W2VError, match="inside 4 other archives"):
        read_bytes(write("a.tar", content))


def test_one_rank_reads_a_tar(write):
    partitions = partition_sources(
        resolve_sources(write("a.tar", create_tar({"a": b"x\n" * 9999}))), CorpusSettings(), 3
    )
    assert list(map(read_bytes, partitions)) == [b"x\n" * 9999, b"", b""]


INTACT_TAR = create_tar({"a": b"one", "b": b"two"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (INTACT_TAR[:514], "is cut short"),
        (INTACT_TAR[:1024], "is cut short"),
        (INTACT_TAR[:1100], "is cut short"),
        (INTACT_TAR[:1024] + b"c" + INTACT_TAR[1025:], "a header is damaged"),
        (INTACT_TAR + INTACT_TAR, "several tar files were joined"),
        (create_tar({".a": b"one"}), "holds no files"),
        (create_tar({"b": (tarfile.LNKTYPE, "a")}), "b is a link to a file that it lacks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tar_that_would_lose_text_is_refused(write, content, cause):
    with pytest.raises(W2VError, match=rf"a\.tar: .*{cause}"):
        read_bytes(write("a.tar", content))
