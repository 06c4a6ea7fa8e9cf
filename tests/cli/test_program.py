import os
from functools import partial

import click
import pytest

from w2v.cli import program


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "v").write_text("cat 1 0\ndog 1 1\n")


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("-train v", "give a command before -train, as in `w2v train -train ...`"),
        ("-threshold 5 -train v", "`w2v phrases -threshold ...`"),
        ("word2phrase -train v", "use `w2v phrases` with the same arguments"),
    ],
)
def test_a_classic_command_line_is_told_the_command(w2v, line, hint):
    assert hint in w2v.refuses(*line.split(), status=2)


def test_a_list_may_start_after_an_equals_sign(w2v):
    counted = w2v("build-vocab", "-train=v", "v", "-min-count", 2, "-output", "-")
    assert "cat 2\n" in counted.stdout


def test_a_closed_input_is_empty(w2v):
    assert w2v("distance", "v", preexec_fn=partial(os.close, 0)).stdout == ""


def test_a_closed_output_is_a_failure(w2v):
    message = w2v.refuses("distance", "v", "cat", preexec_fn=partial(os.close, 1))
    assert message == "w2v: standard output: Bad file descriptor"


def test_a_failed_write_to_a_buffered_output_is_reported_once(w2v):
    with open("/dev/full", "wb") as full:
        message = w2v.refuses("distance", "v", "cat", stdout=full, env={"PYTHONUNBUFFERED": ""})
    assert message == "w2v: standard output: No space left on device"


@pytest.mark.parametrize("fault", ["full disk", "closed pipe", "closed stream"])
def test_a_log_that_cannot_be_written_changes_nothing(w2v, tmp_path, fault):
    (tmp_path / "a.txt").write_text("a a\n")
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "wb") as full, open(writer, "wb") as pipe:
        options = {
            "full disk": {"stderr": full},
            "closed pipe": {"stderr": pipe},
            "closed stream": {"preexec_fn": lambda: os.close(2)},
        }[fault]
        for flags, status in [(["-min-count", 1], 0), (["-min-count", "x"], 2)]:
            with w2v.start(
                "build-vocab", "-train", "a.txt", "-output", "v", *flags, **options
            ) as run:
                assert run.wait(60) == status
    assert (tmp_path / "v").read_text() == "</s> 1\na 2\n"


def test_a_usage_error_is_sanitized(w2v):
    message = w2v.refuses("me:SECRET@host\x1b[2J", status=2)
    assert message == r"w2v: no such command: me:***@host\x1b[2J; `w2v --help` lists the commands"


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("name", ["", "train", "distance"])
def test_help_is_a_command(capfd, name):
    program.main([*name.split(), "--help"], "w2v", standalone_mode=False)
    expected = capfd.readouterr().out
    program.main(["help", *name.split()], "w2v", standalone_mode=False)
    assert capfd.readouterr().out == expected
    assert expected.startswith(f"Usage: w2v {name}")


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("train -epochs", "-iter?"),
        ("train-lm -epoch", "-iter?"),
        ("train -sg", "-cbow? `-sg 1` is `-cbow 0`"),
        ("train --shrink_windows=0", "-fixed-window? `--shrink_windows 0` is `-fixed-window 1`"),
        ("build-vocab -input", "-train?"),
        ("train -vector_size", "-size?"),
        ("train -t", "-sample?"),
        ("train -minCount", "-min-count?"),
        ("train --min_n", "-minn?"),
        ("train -pretrainedVectors", "-init?"),
        ("train-tagger -pretrainedVectors", "-vectors?"),
        ("distance -topn", "-top?"),
        ("train -widnow", "-window?"),
        ("train -save", "-save-vocab or -save-phrases or -save-context or -save-model?"),
        ("skipgram", "train -cbow 0?"),
    ],
)
def test_an_unknown_name_leads_to_ours(run, line, hint):
    with pytest.raises(click.UsageError) as error:
        run(line)
    assert error.value.message.partition("; did you mean ")[2] == hint


@pytest.mark.parametrize(
    "line",
    [
        *["train -min_alpha", "train -cbow_mean", "train -lrUpdateRate", "train -minCountLabel"],
        *["train -top", "train -limit", "train-lsa -lower", "train-lsa -epochs", "train-lm -sg"],
        *["build-vocab -minn", "build-vocab -save-vocab", "distance -input", "distance -thread"],
    ],
)
def test_an_unrelated_flag_is_never_suggested(run, line):
    with pytest.raises(click.UsageError, match=f"; `.* {line.split()[0]} --help` lists the flags$"):
        run(line)


def test_a_repeated_input_is_refused(run):
    with pytest.raises(click.UsageError, match="-candidates reads one file, but was given a and b"):
        run("distance vectors a -candidates a --candidates=b")


def test_the_last_of_other_repeated_flags_counts(run, tmp_path):
    log = run("build-vocab -train text -output first -min-count 999 -min-count 1 -output last")
    assert "-output first is not written" in log
    assert not (tmp_path / "first").exists()
    assert "a 200" in (tmp_path / "last").read_text()
