import gzip
import os
import re
import weakref
from pathlib import Path

import pytest

from w2v.errors import W2VError
from w2v.io import save_results, write_lines


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def save(location):
    write_lines(location, ["result"])


def parse_fallback_paths(failure):
    return [Path(path) for path in re.findall(r"the result is in (\S+)", str(failure.value))]


def test_each_failed_output_gets_a_fallback_and_the_others_are_written(tmp_path):
    with pytest.raises(W2VError, match=r"gone/a.gz: No such file.*/dev/full: No space") as failure:
        save_results([(name, save) for name in ("gone/a.gz", None, "/dev/full", "b")], tmp_path)
    compressed, plain = parse_fallback_paths(failure)
    assert gzip.decompress(compressed.read_bytes()) == plain.read_bytes() == b"result\n"
    assert Path("b").read_bytes() == b"result\n"
    assert compressed.parent.parent == plain.parent.parent == Path.cwd()


def test_a_failed_save_frees_its_memory_before_the_next_try(tmp_path):
    copies, copy_counts = weakref.WeakValueDictionary(), []

    def save_a_copy(location):
        copy_counts.append(len(copies))
        copies[location] = copy = {"result"}
        write_lines(location, copy)

    with pytest.raises(W2VError, match="the result is in"):
        save_results([("/dev/full", save_a_copy)], tmp_path)
    assert copy_counts == [0, 0]


def test_the_temporary_directory_is_used_if_the_working_directory_is_deleted(tmp_path):
    (tmp_path / "work").rmdir()
    with pytest.raises(W2VError) as failure:
        save_results([("a", save)], tmp_path)
    [path] = parse_fallback_paths(failure)
    assert (path.parent.parent, path.read_text()) == (tmp_path, "result\n")


def test_a_result_that_fits_nowhere_leaves_nothing(tmp_path):
    def save_too_large(location):
        write_lines(location, (bytes(1 << 60).decode() for _ in "a"))

    with pytest.raises(W2VError, match="a: out of memory; no fallback directory is usable"):
        save_results([("a", save_too_large)], tmp_path)
    assert (os.listdir(), os.listdir(tmp_path)) == ([], ["work"])


def test_a_closed_pipe_loses_no_result(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    results = [(f"/dev/fd/{writer}", save), ("b", save)]
    with pytest.raises(BrokenPipeError):
        save_results(results, tmp_path, ignore_broken_pipe=True)
    assert (os.listdir(), Path("b").read_text()) == (["b"], "result\n")
    with pytest.raises(W2VError, match="Broken pipe") as failure:
        save_results(results, tmp_path)
    os.close(writer)
    assert parse_fallback_paths(failure)[0].read_text() == "result\n"
