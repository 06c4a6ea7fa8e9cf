import gzip
import os
import signal
from pathlib import Path

import pytest

from w2v import Vocabulary, W2VError, count_words

TEXT = "b a b\nc a b\n"


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    (tmp_path / "text").write_text(TEXT)


def test_shards_as_a_shell_expands_them(w2v, tmp_path):
    (tmp_path / "more.gz").write_bytes(gzip.compress(b"D, d"))
    result = w2v(
        *("build-vocab", "-train", "text", "more.gz", "-normalize", 1, "-train", "-"),
        *("-output", "-", "-min-count", 2, "-max-vocab", 3),
        input="e e",
    )
    assert result.stdout == "</s> 4\nb 3\na 2\nd 2\n"
    assert result.stderr == "Vocab size: 4\nWords in train file: 11\n"


def test_long_words_survive_the_c_locale(w2v):
    word = "слово漢" * 20
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ("-train", "/dev/stdin", "-output", "-", "-debug", 0)
    result = w2v("build-vocab", *arguments, input=f"{word} " * 5, env=env)
    assert (result.stdout, result.stderr) == (f"</s> 1\n{word} 5\n", "")


def test_an_output_among_the_shards_is_refused(w2v, tmp_path):
    assert "also an input" in w2v.refuses("build-vocab", "-train", ".", "-output", "text")
    assert (tmp_path / "text").read_text() == TEXT


def test_no_frequent_word_leaves_no_file(w2v, tmp_path):
    assert "-min-count 5" in w2v.refuses("build-vocab", "-train", "text", "-output", "vocab")
    assert os.listdir(tmp_path) == ["text"]


def test_a_stray_url_is_quoted_without_its_password(w2v):
    arguments = ("-train", "text", "-output", "vocab", "http://me:hunter2@127.0.0.1/a?key=hunter2")
    assert "hunter2" not in w2v.refuses("build-vocab", *arguments, status=2)


def test_ctrl_c_stops_a_read_that_waits(w2v, tmp_path):
    with w2v.start("build-vocab", "-train", "-", "-output", "vocab", "-threads", 2) as process:
        process.stdin.write(b"word " * 300_000)  # more than a pipe holds, so reading has begun
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == -signal.SIGINT
        assert not process.stderr.read().strip()
    assert os.listdir(tmp_path) == ["text"]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("v.txt", b"</s> 2\n"),
        ("v.csv", b"word,count\n"),
        ("v.tsv", b"word\tcount\n"),
        ("v.json", b'[\n{"word": "</s>"'),
        ("v.parquet", b"PAR1"),
    ],
)
def test_the_suffix_selects_the_format(run, name, start):
    Path("odd").write_text('"a b,c =1+1 \\x3d\n"a\n')
    run(f"build-vocab -train odd -min-count 1 -output {name}")
    assert Path(name).read_bytes().startswith(start)
    assert Vocabulary.load(name) == count_words("odd")


def test_a_suffix_of_another_format_is_refused(run):
    with pytest.raises(W2VError, match=r"cannot be written as \.xlsx"):
        run("build-vocab -train text -output v.xlsx")
