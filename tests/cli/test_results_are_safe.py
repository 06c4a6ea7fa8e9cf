"""No command destroys its inputs or loses its results."""

import re
import resource
from functools import partial
from pathlib import Path

import pytest

from w2v import WordVectors
from w2v.errors import W2VError

TRAIN = "train -train text -sample 0 -iter 1 -size 8 -threads 1"
COUNT = "build-vocab -min-count 1 -train"


@pytest.mark.parametrize(
    "line",
    [
        f"{TRAIN} -output",
        f"{TRAIN} -classes 2 -output",
        f"{TRAIN} -save-context",
        f"{TRAIN} -save-model",
        f"{TRAIN} -save-vocab",
        "train-sentences -train text -iter 1 -size 8 -threads 1 -output",
        "train-lsa -train vectors -min-count 1 -size 2 -output",
        "train-lm -train text -arpa 1 -output",
        "train-lm -model rnn -train text -iter 1 -size 8 -threads 1 -output",
        "train-tagger -train tagged -iter 1 -size 4 -hidden 4 -output",
        "build-vocab -train text -output",
        "phrases -train text -output",
        "phrases -train text -save-phrases",
    ],
)
def test_a_result_that_cannot_be_saved_goes_to_a_fallback_directory(run, line):
    run(f"{line} expected")
    with pytest.raises(W2VError, match="/dev/full: No space left") as failure:
        run(f"{line} /dev/full")
    [fallback_path] = re.findall(r"the result is in (\S+)", str(failure.value))
    assert Path(fallback_path).read_bytes() == Path("expected").read_bytes() != b""


def test_one_failing_output_does_not_cost_the_others(run):
    with pytest.raises(W2VError, match="No space left"):
        run(f"{TRAIN} -output /dev/full -save-context context -save-model model")
    assert len(WordVectors.load("context")) == len(WordVectors.load("model")) == 7


def test_a_save_that_fails_everywhere_leaves_only_the_old_file(run, w2v, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000))
    line = f"{TRAIN} -size 2000 -output vectors -temp-dir ."
    assert "vectors: File too large" in w2v.refuses(*line.split(), preexec_fn=limit)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("command", ["train", "train-sentences"])
def test_a_word_that_cannot_be_written_is_refused_before_training(run, command):
    Path("start").write_bytes(b"1 1\nnew\tyork \0\0\x80?\n")
    with pytest.raises(W2VError, match="the format cannot hold"):
        run(f"{command} -train text -init start -output o -checkpoint c")
    assert not Path("c").exists()


def test_a_file_among_the_sentences_of_fit_is_an_input(run):
    with pytest.raises(W2VError, match="questions: is also an input"):
        run("embed vectors text -pooling sif -fit 'quest*' -output questions")
    assert Path("questions").read_text() == "a b c d\n"


def test_a_failure_of_eval_does_not_end_the_run(run, monkeypatch):
    monkeypatch.setattr("w2v.evaluation.evaluator.evaluate_analogies", lambda *_: bytes(1 << 60))
    assert "could not score epoch 1: out of memory" in run(f"{TRAIN} -output o -eval questions")
    assert len(WordVectors.load("o")) == 7


def test_eval_survives_a_full_log(run, w2v):
    line = f"{TRAIN} -output o -eval questions"
    with open("/dev/full", "wb") as full, w2v.start(*line.split(), stderr=full) as process:
        process.wait()
    assert len(WordVectors.load("o")) == 7


def test_a_model_is_updated_in_place(run):
    run(f"{TRAIN} -save-model model")
    run(f"{TRAIN} -init model -save-model expected")
    first = Path("model").read_bytes()
    with open("model", "rb") as reader:
        run(f"{TRAIN} -init model -save-model ./model")
        assert reader.read() == first
    assert Path("model").read_bytes() == Path("expected").read_bytes() != first
    with pytest.raises(W2VError, match="model: is also an input"):
        run(f"{TRAIN} -init model -output model")
    assert Path("model").read_bytes() == Path("expected").read_bytes()


@pytest.mark.parametrize(
    ("line", "stream", "file"),
    [
        (f"{COUNT} - -output text", "stdin", "text"),
        (f"{COUNT} text -output -", "stdout", "text"),
        (f"{COUNT} text -output vectors", "stdout", "vectors"),
        (f"{COUNT} text -output vectors", "stderr", "vectors"),
        (f"{COUNT} . -output o", "stderr", "text"),
        (f"{TRAIN} -output o -checkpoint vectors", "stderr", "vectors"),
        ("distance vectors a", "stdout", "vectors"),
        ("eval-questions vectors -questions questions", "stdout", "questions"),
    ],
)
def test_a_redirected_file_is_not_destroyed(run, w2v, line, stream, file):
    before = Path(file).read_bytes()
    with (
        open(file, "rb" if stream == "stdin" else "ab") as stream_file,
        w2v.start(*line.split(), **{stream: stream_file}) as process,
    ):
        output = b"".join(filter(None, process.communicate()))
    after = Path(file).read_bytes()
    assert before
    assert after[: len(before)] == before
    added = after[len(before) :]
    assert process.returncode == 1
    assert re.fullmatch(rb"w2v: .*: is also .*\n", output + added)
    assert not added or (stream == "stderr" and line.endswith(f"-output {file}"))  # only the log


@pytest.mark.parametrize(("source", "log"), [("job", "nohup.out"), ("job/*", "train_log.txt")])
def test_the_log_of_this_run_is_not_text(run, w2v, source, log):
    Path("job").mkdir()
    Path("job/other.log").write_text("a a\n")
    Path("job", log).write_text("an earlier run\n")
    with (
        open(f"job/{log}", "ab") as stream_file,
        w2v.start(
            *f"{COUNT} {source} -output o".split(), stdout=stream_file, stderr=stream_file
        ) as process,
    ):
        assert process.wait() == 0
    assert Path("o").read_text() == "</s> 1\na 2\n"
    assert f"bookkeeping: job/{log}" in Path("job", log).read_text()


def test_a_fallback_directory_is_not_text(run):
    run(f"{COUNT} . -output .expected")
    with pytest.raises(W2VError, match="the result is in"):
        run(f"{TRAIN} -output /dev/full")
    run(f"{COUNT} . -output .again")
    assert Path(".again").read_text() == Path(".expected").read_text() != ""


def test_a_named_standard_output_is_appended_to(run, w2v):
    with open("questions", "ab") as stream_file:
        w2v(*f"{COUNT} text -output /dev/stdout".split(), stdout=stream_file)
    assert Path("questions").read_text().startswith("a b c d\n</s> 200\n")
