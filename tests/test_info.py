"""`w2v info`, on the files of every stored version and on each layout of vectors."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from w2v import Checkpoint, W2VError, WordVectors, count_words, load_language_model, train_model
from w2v.info import describe_file
from w2v.storage.container import save_model

FIXTURES = Path(__file__).parent / "fixtures"
VERSIONS = [FIXTURES / "version1", FIXTURES / "version2"]


def describe_shape(location):
    facts = describe_file(location)
    return facts["kind"], facts["words"], facts["size"]


@pytest.mark.parametrize("directory", VERSIONS, ids=lambda directory: directory.name)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("plain.w2v", ("word2vec model", 32, 6)),
        ("preset.w2v", ("word2vec model", 32, 6)),
        ("ngram.lm", ("back-off n-gram model", 34, None)),
        ("rnn.lm", ("neural language model", 33, 6)),
        ("places.tagger", ("tagger", 32, 6)),
        ("plain.sif", ("SIF fit", 32, 6)),
        ("train.ckpt", ("checkpoint", None, 6)),
        ("siamese.ckpt", ("checkpoint", None, 6)),
        ("rnn.ckpt", ("checkpoint", 33, 6)),
        ("phrases.tsv", ("phrase table", None, None)),
    ],
)
def test_stored_files(directory, name, expected):
    assert describe_shape(directory / name) == expected


def test_the_releases_files_have_settings_and_no_plan():
    model, checkpoint = (describe_file(VERSIONS[0] / name) for name in ("tree.w2v", "train.ckpt"))
    assert (model["settings"]["hs"], model["plan"]) == (True, None)
    assert (checkpoint["settings"]["min_count"], checkpoint["plan"]) == (5, None)
    assert checkpoint["progress"]["tokens_done"] == 1664


def test_a_new_model_and_its_checkpoint_have_the_plan(tmp_path):
    checkpoint = Checkpoint(tmp_path / "run")
    train_model(FIXTURES / "text.txt", size=6, iter=2, checkpoint=checkpoint).save(tmp_path / "m")
    model, run = describe_file(tmp_path / "m"), describe_file(tmp_path / "run")
    assert model["plan"]["model"] == "CBOW"
    assert model["plan"] == run["plan"]
    assert run["progress"]["epochs_done"] == run["progress"]["epochs"] == 2


@pytest.mark.parametrize("name", ["vectors", "vectors.gz"])
@pytest.mark.parametrize("binary", [False, True])
def test_vector_files(tmp_path, name, binary):
    WordVectors.load(VERSIONS[0] / "plain.w2v").save(tmp_path / name, binary=binary)
    assert describe_shape(tmp_path / name) == ("word vectors", 32, 6)
    assert describe_file(tmp_path / name)["layout"] == ("binary" if binary else "text")


@pytest.mark.parametrize(
    ("text", "words", "size"),
    [
        ("a 1 2\n\nb 3 4", 2, 2),
        ("a 1 2\rb 3 4\r", 2, 2),
        ("word,x,y\r\na,1,2\r\n,,\r\n", 1, 2),
        ("2 1\na 0.5\nb 1.5\n", 2, 1),
        ("word 0.5 0.25 0.125\n \n" * 250_000, 250_000, 3),
    ],
    ids=["blank line", "CR", "table", "one value", "longer than the head"],
)
def test_rows_are_counted_in_any_text(tmp_path, text, words, size):
    (tmp_path / "v").write_bytes(text.encode())
    assert describe_shape(tmp_path / "v") == ("word vectors", words, size)


def test_only_the_start_of_a_file_with_a_header_is_read(tmp_path):
    rows = b"word " + np.full(100, 0.1, np.float32).tobytes() + b"\n"
    (tmp_path / "v.gz").write_bytes(gzip.compress(b"20000 100\n" + rows * 20_000, 1)[:-9])
    assert describe_shape(tmp_path / "v.gz") == ("word vectors", 20_000, 100)


def test_vocabularies_phrases_and_arpa_files(tmp_path):
    vocabulary = count_words(FIXTURES / "text.txt")
    vocabulary.save(tmp_path / "vocab")
    assert describe_shape(tmp_path / "vocab") == ("vocabulary", len(vocabulary), None)
    (tmp_path / "phrases").write_text(
        "pass\tleft\tright\toccurrences\tscore\n# -normalize 1\n1\tnew\tyork\t20\t26.7\n"
    )
    assert describe_file(tmp_path / "phrases")["phrases"] == 1
    load_language_model(VERSIONS[0] / "ngram.lm").save(tmp_path / "lm.arpa")
    assert describe_file(tmp_path / "lm.arpa")["ngrams"] == [34, 122, 244]


@pytest.mark.parametrize(
    "data",
    [b"", b"the cat sat\n", b"Chapter 1\nIt was dark.\n", b"\x93NUMPY", b"3 2\na 1 2\n", bytes(99)],
)
def test_other_files_are_refused(tmp_path, data):
    (tmp_path / "other").write_bytes(data)
    with pytest.raises(W2VError, match="other: "):
        describe_file(tmp_path / "other")


def test_a_checkpoint_without_its_details_is_refused(tmp_path):
    save_model(tmp_path / "odd", "checkpoint", {}, {})
    with pytest.raises(W2VError, match="odd: is damaged"):
        describe_file(tmp_path / "odd")


def test_the_command_prints_text_or_json_and_reads_a_pipe(w2v):
    model = VERSIONS[0] / "plain.w2v"
    text = w2v("info", model).stdout
    assert text.startswith("kind: word2vec model\nwords: 32\nsize: 6\n")
    assert "\nsettings:\n  add-context: 0\n" in text
    piped = w2v("info", "-", "-format", "json", input=model.read_bytes())
    assert json.loads(piped.stdout) == describe_file(model)


def test_the_command_refuses_in_one_line(w2v):
    refusal = w2v.run("info", "-", input="A Title\nChapter 1\nIt was dark.\n")
    assert (refusal.returncode, refusal.stderr.count("\n")) == (1, 1)
