import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from w2v import W2VError, WordVectors
from w2v.cli import CLASSIC_PROGRAMS
from w2v.cli.commands.link import write_launchers

ROOT = Path(__file__).parents[2]
TRAIN = "./word2vec -train text -size 4 -iter 1 -sample 0"


@pytest.fixture
def sh(tmp_path):
    """Runs a line of a script, in a directory with the five programs."""
    write_launchers(str(tmp_path))
    (tmp_path / "text").write_text("a b c d e f\n" * 200)
    (tmp_path / "v").write_text("a 1 0\nb 1 1\nc 0 1\nd -1 1\ne 1 -1\n")
    (tmp_path / "click.py").write_text("raise SystemExit('the working directory was imported')")

    def run(line, status=0):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "error"}
        result = subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment, capture_output=True
        )
        assert result.returncode == status, result.stderr
        return result.stdout.decode(), result.stderr.decode()

    return run


def test_link_makes_the_directory_and_five_programs(w2v, tmp_path):
    paths = w2v("link", "new/bin").stdout.split()
    assert paths == [f"new/bin/{name}" for name in CLASSIC_PROGRAMS]
    assert all(os.access(tmp_path / path, os.X_OK) for path in paths)


def test_link_replaces_its_own_scripts_for_another_python(tmp_path, monkeypatch):
    interpreter = tmp_path / "it's a $python"
    interpreter.write_text("#!/bin/sh\necho started\n")
    interpreter.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", str(interpreter))
        script, *_ = write_launchers(str(tmp_path))
    assert subprocess.check_output([script]) == b"started\n"
    write_launchers(str(tmp_path))
    assert sys.executable in script.read_text()


@pytest.mark.parametrize("kind", ["program", "edited", "prefixed", "link", "directory"])
def test_link_writes_nothing_if_another_file_has_the_name(tmp_path, kind):
    launcher_text = write_launchers(str(tmp_path / "first"))[2].read_text()
    (other := tmp_path / "bin/distance").parent.mkdir()
    {
        "program": lambda: other.write_bytes(b"\x7fELF\xff"),
        "edited": lambda: other.write_text(launcher_text + "echo done\n"),
        "prefixed": lambda: other.write_text(launcher_text.replace("exec ", "exec nice ")),
        "link": lambda: other.symlink_to("nowhere"),
        "directory": other.mkdir,
    }[kind]()
    before = other.lstat()
    with pytest.raises(W2VError, match="bin: already has distance, which"):
        write_launchers(str(other.parent))
    assert list(other.parent.iterdir()) == [other]
    assert (other.lstat().st_ino, other.lstat().st_size) == (before.st_ino, before.st_size)


def test_word2vec_prints_the_classic_reports(sh):
    out, err = sh(f"{TRAIN} -output out -threads 20")
    assert re.fullmatch(
        r"Starting training using file text\n(\d+K\r)*Vocab size: 7\nWords in train file: 1400\n"
        r"(\rAlpha: 0\.\d{6}  Progress: \d+\.\d\d%  Words/thread/sec: \d+\.\d\dk  )+\n",
        out,
    )
    assert "Progress: 100.00%" in out
    assert "Plan" not in err


def test_the_first_of_a_repeated_flag_counts(sh, tmp_path):
    out, err = sh(f"{TRAIN} -output out -size 9 -debug 0 -train v")
    assert out == "Starting training using file text\n"
    assert "-size 9 is ignored" in err
    assert WordVectors.load(tmp_path / "out").vectors.shape == (7, 4)


def test_reports_stay_out_of_the_results_and_the_corpus(sh, tmp_path):
    out, err = sh("./word2vec -train text -save-vocab /dev/stdout -debug 1")
    assert out == "".join(f"{word} 200\n" for word in ["</s>", *"abcdef"])
    assert err == "Starting training using file text\nVocab size: 7\nWords in train file: 1400\n"
    assert "is also an input" in sh(f"{TRAIN} -output out >> text", status=1)[1]
    assert (tmp_path / "text").read_text() == "a b c d e f\n" * 200


def test_word2phrase_prints_the_classic_reports(sh, tmp_path):
    out, _ = sh("./word2phrase -train text -output out -threshold 1 -debug 1")
    assert out == (
        "Starting training using file text\n"
        "\nVocab size (unigrams + bigrams): 11\nWords in train file: 1200\n"
    )
    assert (tmp_path / "out").read_text() == " a_b c_d e_f\n" * 200


def test_distance_prompts_in_a_pipe_and_survives_an_unknown_word(sh):
    out, _ = sh("printf 'zebra\\na\\nEXIT\\n' | ./distance v")
    _, unknown, answer, rest = out.split("Enter word or sentence (EXIT to break): ")
    assert unknown == "\nWord: zebra  Position in vocabulary: -1\nOut of dictionary word!\n"
    assert (f"\n{'b':>50}\t\t0.707107\n" in answer, rest) == (True, "")


def test_word_analogy_takes_three_words_and_excludes_the_rest(sh):
    out, _ = sh("printf 'a b\\na b c\\na b c d\\n' | ./word-analogy v")
    _, two, three, four, _ = out.split("Enter three words (EXIT to break): ")
    assert two.startswith("Only 2 words were entered.. three words are needed at the input")
    rows = [answer.partition("-\n")[2].splitlines() for answer in (three, four)]
    assert [row.split()[0] for row in rows[0]] == ["d", "e"]
    assert rows[1] == rows[0][1:]


def test_compute_accuracy_prints_the_classic_report_alone(sh):
    out, err = sh("printf ': one\\na b c d\\na b c e\\n' | ./compute-accuracy v 4")
    assert out.startswith("one:\nACCURACY TOP1: 100.00 %  (1 / 1)\n")
    assert (out.splitlines()[-1], err) == ("Questions seen / total: 1 2   50.00 % ", "")


def test_only_the_classic_names_answer_with_the_sentence_end(sh, w2v, tmp_path):
    (tmp_path / "v").write_text("</s> -1 2\na 1 0\nb 1 1\nc 0 1\nd 1 -1\n")
    (tmp_path / "click.py").unlink()
    (tmp_path / "questions").write_text(": one\na b c d\n")
    assert "</s>\t\t" in sh("./distance v c")[0]
    assert "</s>" not in w2v("distance", "v", "c", "-format", "classic").stdout
    assert "(0 / 1)" in sh("./compute-accuracy v < questions")[0]
