"""Which files of a directory, a pattern or an archive are text."""

import gzip
import io
import logging
import stat
import zipfile

import pytest

from w2v.corpus import resolve_sources
from w2v.errors import W2VError

JOB = {
    "_notes.txt": "notes",
    "_started_early.txt": "early",
    "day=1/part-00000": "part",
    **dict.fromkeys(["_SUCCESS", "_committed_42", "_started_42", "day=1_$folder$"], "junk"),
    **dict.fromkeys(["_temporary/0/part-00000", "day=1/.part-00000.crc", "a.crc"], "junk"),
}


def create_zip(*members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def words(read):
    return lambda source: [word for word in read(source) if word != "</s>"]


@pytest.fixture
def job(tmp_path, write):
    for name, content in JOB.items():
        write(f"job/{name}", content)
    return tmp_path / "job"


def test_a_jobs_bookkeeping_is_no_text_however_it_is_reached(job, write, words, caplog):
    caplog.set_level(logging.INFO, "w2v")
    shell_expansion = sorted(job.iterdir())
    for source in (
        job,
        job / "*",
        job / "**",
        shell_expansion,
        write("a.zip", create_zip(*JOB.items())),
    ):
        caplog.clear()
        assert words(source) == ["notes", "early", "part"]
        assert "_SUCCESS" in caplog.text
    assert words(job / "**/part-*") == ["part"]


@pytest.mark.parametrize("name", ["_SUCCESS", "_temporary", "_temporary/*/part-*", "a.crc"])
def test_an_explicitly_named_file_is_read(job, words, name):
    assert words([job / name, job / "_notes.txt"]) == ["junk", "notes"]


def test_every_member_of_a_zip_is_read_once(write, words):
    names = ["../up", "./here", "/root", "a/../b", "same", "same", "sub\\.DS_Store", "../.hidden"]
    with pytest.warns(UserWarning, match="Duplicate name"):
        content = create_zip(*((name, str(number)) for number, name in enumerate(names)))
    assert sorted(words(write("a.zip", content))) == list("012345")


def test_a_zip_may_hold_compressed_shards_and_links(write, words, caplog):
    link = zipfile.ZipInfo("latest")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    content = create_zip(("a.gz", gzip.compress(b"one")), (link, "a.gz"))
    assert words(write("a.zip", content)) == ["one"]
    assert "skipping latest, which is a link" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (create_zip(("a", "one")) + create_zip(("b", "two")), "its index omits some files"),
        (create_zip(("a/", ""), (".a", "one")), "holds no files"),
        (create_zip(("a.gz", "")), "a.gz: is cut short"),
    ],
    ids=["joined", "empty", "cut"],
)
def test_a_zip_that_would_lose_text_is_refused(write, words, content, cause):
    with pytest.raises(W2VError, match=f"a.zip: {cause}"):
        words([write("a.txt", "one"), write("a.zip", content)])


def test_a_shell_pattern_over_partitions_leaves_out_unfinished_attempts(tmp_path):
    done, attempt = tmp_path / "lang=en/part-0", tmp_path / "_temporary/0/part-0"
    for path in (done, attempt):
        path.parent.mkdir(parents=True)
        path.write_text("a\n")
    assert resolve_sources(tmp_path.glob("*/*")).files == (str(done),)
    assert resolve_sources([attempt, done]).files == (str(attempt), str(done))
    assert resolve_sources(tmp_path.glob("_temporary/*")).files == (str(attempt),)


LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"
PAGE = "<!DOCTYPE html>\n<p>Sign in"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.txt", LFS_POINTER, "is a Git LFS pointer"),
        ("b.txt.gz", LFS_POINTER, "is a Git LFS pointer"),
        ("b.zip", LFS_POINTER, "is a Git LFS pointer"),
        ("b.txt", PAGE, "is an HTML page"),
        ("b.xz", PAGE, "is an HTML page"),
        ("index.html", PAGE, "holds the HTML page index.html"),
    ],
)
def test_a_pointer_or_a_page_among_shards_is_refused(write, words, name, content, cause):
    write("shards/a.txt", "one")
    directory = write(f"shards/{name}", content).parent
    archive = write("a.zip", create_zip(("a.txt", "one"), (name, content)))
    for source in (directory, directory / "*", archive):
        with pytest.raises(W2VError, match=cause):
            words(source)


def test_markup_is_read_under_an_html_name(write, words):
    pages = [write(f"pages/{name}", "<html> one") for name in ("a.html", "b.HTM")]
    assert words(pages[0].parent) == ["<html>", "one"] * 2
    assert words([write("a.txt", "two"), pages[0]]) == ["two", "<html>", "one"]


def test_the_dvc_pointer_of_a_fetched_file_is_skipped(write, words):
    directory = write("data/a.txt.dvc", "outs:\n- md5: 0a\n  size: 3\n  path: a.txt\n").parent
    with pytest.raises(W2VError, match="is a DVC pointer"):
        words(directory)
    write("data/a.txt", "one")
    assert words(directory) == ["one"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.zip", "a"])
def test_a_workbook_is_not_unpacked(write, words, name):
    content = create_zip(("[Content_Types].xml", "<Types/>"), ("xl/workbook.xml", "<workbook/>"))
    with pytest.raises(W2VError, match=r"is a spreadsheet workbook.*save the sheet as CSV"):
        words(write(name, content))


def test_a_workbook_is_recognised_by_any_member(write, words):
    content = create_zip(("customXml/item1.xml", "<a/>"), ("[Content_Types].xml", "<Types/>"))
    with pytest.raises(W2VError, match="is a spreadsheet workbook"):
        words(write("a.zip", content))
