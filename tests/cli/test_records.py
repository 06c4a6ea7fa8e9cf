import json
from pathlib import Path

import numpy as np
import pytest

from w2v import W2VError, WordVectors, load_language_model

VALUES = ["A,\nb", None, "", ["c", "a,"], "d"]


@pytest.fixture(autouse=True)
def files(run):
    write_records("corpus", [{"text": "a b c d e f", "title": "a b"}] * 200)
    write_records("queries", [{"text": value} for value in VALUES])


def write_records(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize(
    "command",
    [
        "build-vocab",
        "phrases",
        "train -size 4 -iter 1 -sample 0 -seed 1",
        "train-lsa -size 1",
        "train-sentences -size 4 -iter 1 -sample 0 -seed 1",
        "train-lm -model ngram",
    ],
)
def test_commands_give_the_same_from_records_as_from_text(run, command):
    if command.startswith("train-lsa"):
        Path("text").write_text("a b\nc d a\ne b\n" * 9)
        write_records("corpus", [{"text": line} for line in Path("text").read_text().splitlines()])
    run(f"{command} -threads 1 -train text -output plain")
    run(f"{command} -threads 1 -train corpus -field text -output from_records")
    assert Path("from_records").read_bytes() == Path("plain").read_bytes()


def test_a_checkpoint_knows_its_field(run):
    command = "train -train corpus -output out -size 4 -iter 1 -sample 0 -checkpoint state"
    run(f"{command} -field text")
    with pytest.raises(W2VError, match="was saved with -field text, not title"):
        run(f"{command} -field title")


def test_arpa_cannot_hold_a_token_with_a_space(run):
    write_records("corpus", [{"basket": ["oat milk", "tea"]}] * 9)
    with pytest.raises(W2VError, match="cannot hold the word 'oat milk'"):
        run("train-lm -model ngram -train corpus -field basket -output baskets.arpa")


def test_embed_gives_a_row_for_each_record(run):
    run("embed vectors queries -field text -output rows.npy")
    assert np.load("rows.npy").tolist() == [[1, 0.5], [0, 0], [0, 0], [0, 1], [-1, 1]]
    run("embed vectors queries -field text -pooling sif -fit corpus -output rows.npy")
    assert len(np.load("rows.npy")) == len(VALUES)


def test_perplexity_gives_a_line_for_each_record(w2v, run):
    run("train-lm -model ngram -train text -output model")
    scores = w2v("perplexity", "model", "queries", "-field", "text", "-lines", 1)
    assert [line.split("\t")[2] for line in scores.stdout.splitlines()] == ["3", "0", "0", "3", "2"]


def test_tag_gives_offsets_in_each_record(run):
    run("train-tagger -train tagged -output model -iter 60 -valid-share 0 -threads 1")
    write_records("queries", [{"text": value} for value in [" b\r\n a", None, ["b", "a"]]])
    run("tag model queries -field text -format json -output tags")
    results = map(json.loads, Path("tags").read_text().splitlines())
    offsets = [
        [(span["start_char"], span["end_char"]) for span in result["spans"]] for result in results
    ]
    assert offsets == [[(5, 6)], [], [(2, 3)]]


@pytest.mark.parametrize(
    ("command", "work", "remedy"),
    [
        ("train -binary 1", "training.trainer.Trainer.__init__", "-binary 0"),
        ("train-sentences -binary 1", "training.trainer.Trainer.__init__", "-binary 0"),
        ("train-lsa -size 1 -binary 1", "lsa._decompose", "-binary 0"),
        ("train-lm -arpa 1", "lm.ngram.kneser_ney._estimate", "-arpa 0"),
    ],
)
def test_names_with_spaces_are_refused_early_and_the_remedy_works(
    run, monkeypatch, command, work, remedy
):
    write_records("baskets", [{"items": ["oat milk", "tea"]}, {"items": ["tea", "cup"]}] * 200)
    line = f"{command} -train baskets -field items -output out"
    with monkeypatch.context() as patch:
        patch.setattr(f"w2v.{work}", None)
        with pytest.raises(W2VError, match=f"'oat milk'.*{remedy}"):
            run(line)
    run(line.replace(remedy[:-1] + "1", remedy))
    load = load_language_model if "-lm" in command else WordVectors.load
    assert "oat milk" in load("out").words


def test_a_repeated_field_gives_one_result_for_each_record(run):
    write_records("queries", [{"title": "a", "text": "c"}, {"text": ["d"]}, {}])
    run("embed vectors queries -field title -field text -output rows.npy")
    expected = WordVectors.load("vectors")
    rows = [expected[["a", "c"]].mean(axis=0), expected["d"], [0, 0]]
    np.testing.assert_allclose(np.load("rows.npy"), rows)
    run("train-tagger -train tagged -output model -iter 1 -valid-share 0 -threads 1")
    run("tag model queries -field title -field text -format json -output tags")
    results = map(json.loads, Path("tags").read_text().splitlines())
    assert [result["tokens"] for result in results] == [["a", "c"], ["d"], []]


def test_a_checkpoint_resumes_with_several_fields(run):
    command = "train -train corpus -output out -size 4 -iter 1 -sample 0 -checkpoint state"
    for _ in range(2):
        run(f"{command} -field title -field text")
    with pytest.raises(W2VError, match="was saved with -field"):
        run(f"{command} -field text")
