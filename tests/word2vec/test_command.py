"""`w2v train` as users run it."""

import os
import pty
import re
import resource
import signal
import termios
from contextlib import suppress

import numpy as np
import pytest

from w2v import WordVectors
from w2v.runtime.kernel import list_supported_kernels

QUICK = ["-size", 8, "-iter", 1]


@pytest.mark.parametrize("binary", [0, 1])
def test_long_words_of_any_script_come_back_whole(w2v, tmp_path, binary):
    words = ["한국어", "я" * 75, "語" * 50, "x" * 2**20]
    (tmp_path / "text").write_text((" ".join(words) + "\n") * 5)
    flags = ["-output", "out", "-binary", binary, "-sample", 0, "-debug", 0]
    result = w2v("train", "-train", "text", *QUICK, *flags, env={"LC_ALL": "C"})
    assert result.stdout == result.stderr == ""
    assert WordVectors.load(tmp_path / "out").words == ["</s>", *words]


def test_all_outputs_of_one_run_agree(w2v, topics, tmp_path):
    (tmp_path / "questions").write_text(": one\nt1w1 t1w2 t2w1 t2w2\n")
    result = w2v(
        *["train", "-train", topics, "-size", 8, "-iter", 2, "-max-vocab", 500, "-output", "out"],
        *["-save-vocab", "vocab", "-save-context", "context", "-save-model", "model"],
        *["-eval", "questions"],
    )
    vectors, context, model = (WordVectors.load(tmp_path / n) for n in ("out", "context", "model"))
    assert len(vectors) == 501
    assert vectors.words == context.words == (tmp_path / "vocab").read_text().split()[::2]
    assert np.array_equal(model.vectors, vectors.vectors)
    assert not np.array_equal(context.vectors, vectors.vectors)
    assert result.stdout == ""
    assert "\r" not in result.stderr
    assert re.findall(r"(?m)^epoch=(\d)/2 loss=\S+ alpha=\S+ ", result.stderr) == ["1", "2"]
    assert re.findall(r"(?m)^epoch=(\d) accuracy=.* scored=1/1$", result.stderr) == ["1", "2"]


def test_a_pipe_and_a_saved_vocabulary_give_the_same_bytes(w2v, topics):
    flags = ["train", "-size", 8, "-iter", 20, "-seed", 4, "-output", "-", "-binary", 1]
    direct = w2v(*flags, "-train", topics, input=b"", env={"PYTHONHASHSEED": "1"})
    w2v("train", "-train", topics, "-save-vocab", "vocab")
    piped = w2v(*flags, "-train", "-", "-read-vocab", "vocab", input=topics.read_bytes())
    assert direct.stdout == piped.stdout


def test_classes_take_the_place_of_vectors(w2v, topics):
    lines = w2v("train", "-train", topics, "-size", 20, "-classes", 50, "-output", "-").stdout
    classes = dict(line.split(" ") for line in lines.splitlines())
    assert len(classes) == 1501
    assert set(classes.values()) <= set(map(str, range(50)))
    assert len({(word.split("w")[0], group) for word, group in classes.items()}) < 120


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["-sise", 3], 2, "no such flag: -sise; did you mean -size?"),
        (["-size", "1e2"], 2, "-size"),
        (["-size"], 2, "-size needs a value"),
        (["-negative", 0], 2, "leave nothing to train"),
        (["-min-count", 10**6], 1, "no word reaches -min-count"),
        (["-alpha", 1000], 1, "diverged"),
        (["-hs", 1, "-negative", 0, "-save-context", "context"], 2, "-save-context"),
        (["-save-model", "missing/model"], 1, "missing/model: No such file"),
        (["-freeze", 1], 2, "needs -init"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(w2v, topics, tmp_path, flags, status, message):
    assert message in w2v.refuses("train", "-train", topics, "-output", "o", *flags, status=status)
    assert not os.listdir(tmp_path)


def test_the_corpus_is_never_an_output(w2v, topics):
    before = topics.read_bytes()
    assert "is also an input" in w2v.refuses("train", "-train", topics.parent, "-output", topics)
    assert topics.read_bytes() == before


def run_with_limit(kind, limit):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (limit, limit))}


def test_a_model_too_big_for_memory_is_refused(w2v, topics):
    flags = ["train", "-train", topics, "-output", "out", "-size", 100_000, "-hs", 1]
    assert "GB of memory" in w2v.refuses(*flags, **run_with_limit(resource.RLIMIT_AS, 10**9))


@pytest.mark.parametrize("flag", ["-output", "-save-model"])
def test_a_full_disk_leaves_the_old_file(w2v, topics, tmp_path, flag):
    (tmp_path / "out").write_text("old")
    flags = ["train", "-train", topics, "-iter", 1, "-size", 200, flag, "out"]
    assert "File too large" in w2v.refuses(*flags, **run_with_limit(resource.RLIMIT_FSIZE, 10**6))
    assert os.listdir(tmp_path) == ["out"]
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_behind_standard_output_is_reported(w2v, topics, tmp_path, unbuffered):
    flags = ["train", "-train", topics, "-iter", 1, "-size", 80, "-output", "-"]
    options = {
        "env": {"PYTHONUNBUFFERED": unbuffered},
        **run_with_limit(resource.RLIMIT_FSIZE, 10**6),
    }
    with open(tmp_path / "out", "wb") as out:
        assert "standard output: File too large" in w2v.refuses(*flags, stdout=out, **options)


def test_ctrl_c_ends_the_run_quietly(w2v, topics, tmp_path):
    with w2v.start("train", "-train", topics, "-output", "out", "-iter", 10**6) as process:
        next(line for line in process.stderr if line.startswith(b"epoch="))
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == -signal.SIGINT
    assert not os.listdir(tmp_path)


def test_a_terminal_gets_a_progress_bar(w2v, topics):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    shown = b""
    flags = ["train", "-train", topics, "-output", "out", "-iter", 10**4]
    with w2v.start(*flags, stderr=terminal) as process, suppress(OSError):
        os.close(terminal)
        while not re.search(rb"\rtraining.* words/s.*alpha=.*loss=.* left", shown):
            shown += os.read(screen, 4096)
        process.terminate()
    os.close(screen)
    assert process.returncode == -signal.SIGTERM


def test_the_version_names_the_kernel_in_use(w2v):
    last = list_supported_kernels()[-1]
    assert f"({last} kernel)" in w2v("--version", env={"W2V_KERNEL": last}).stdout
    assert "runs only" in w2v.refuses("--version", env={"W2V_KERNEL": "abacus"})


def test_a_checkpoint_in_the_corpus_directory_is_not_text(w2v, topics, tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/text").symlink_to(topics)
    command = ["train", "-train", "corpus", *QUICK, "-output", "out", "-checkpoint"]
    w2v(*command, "corpus/run.ckpt")
    assert "nothing is trained again" in w2v(*command, "corpus/run.ckpt").stderr
    before = topics.read_bytes()
    assert "is also an input" in w2v.refuses(*command, "corpus/text")
    assert (tmp_path / "corpus/text").read_bytes() == before


def test_a_vocabulary_alone_needs_no_training_after_init(w2v, tmp_path):
    (tmp_path / "old").write_text("1 2\nancient 0.5 1\n")
    (tmp_path / "text").write_text("new ancient\n" * 5 + "rare\n")
    result = w2v("train", "-train", "text", "-init", "old", "-save-vocab", "vocab")
    assert "epoch" not in result.stderr
    assert (tmp_path / "vocab").read_text() == "</s> 6\nancient 5\nnew 5\n"


def test_a_classic_output_keeps_its_phrase_table_beside_it(w2v, tmp_path):
    lines = (f"new york w{index % 97} w{index % 89}\n" for index in range(500))
    (tmp_path / "corpus.txt").write_text("".join(lines))
    flags = ["train", "-train", "corpus.txt", "-size", 4, "-iter", 1, "-seed", 1, "-sample", 0]
    assert "a.txt.phrases.tsv" in w2v(*flags, "-phrases", 2, "-output", "a.txt").stderr
    w2v(*flags, "-read-phrases", "a.txt.phrases.tsv", "-output", "b.txt")
    assert "\nnew_york " in (tmp_path / "a.txt").read_text()
    assert (tmp_path / "b.txt").read_text() == (tmp_path / "a.txt").read_text()
    assert not (tmp_path / "b.txt.phrases.tsv").exists()


@pytest.mark.parametrize("name", ["v.npy", "v.PARQUET", "v.json", "v.csv.gz"])
def test_an_output_whose_name_says_another_format_is_refused(w2v, topics, tmp_path, name):
    assert name in w2v.refuses("train", "-train", topics, "-output", name, status=2)
    assert not (tmp_path / name).exists()
