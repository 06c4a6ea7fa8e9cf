import numpy as np

from w2v import Vocabulary, WordVectors, train_sentences

TEXT = "".join(f"The w{k % 7}, and w{k % 3}.\n" for k in range(60))
COMMAND = ("train-sentences", "-train", "-", "-output", "vectors.bin")


def test_flags_reach_the_papers_settings(w2v, tmp_path):
    paper = {"scale": 1, "negative": 2, "batch": 100, "adagrad": 0, "near_negatives": 0, "iter": 1}
    flags = [
        part for name, value in paper.items() for part in (f"-{name.replace('_', '-')}", value)
    ]
    result = w2v(*COMMAND, *flags, "-binary", 1, "-seed", 3, "-save-vocab", "vocab", input=TEXT)
    assert "epoch=1/1" in result.stderr and not result.stdout

    written = WordVectors.load(tmp_path / "vectors.bin")
    expected = train_sentences(map(str.split, TEXT.splitlines()), seed=3, **paper)
    assert written.words == expected.words == Vocabulary.load(tmp_path / "vocab").words
    assert written.size == 300
    np.testing.assert_array_equal(written.vectors, expected.vectors)


def test_fastsent_starts_from_a_vector_file_and_normalises(w2v, tmp_path):
    WordVectors(["the", "elsewhere"], np.eye(2, 6)).save(tmp_path / "start.txt")
    w2v(
        *COMMAND,
        "-model",
        "fastsent",
        "-init",
        "start.txt",
        "-normalize",
        1,
        "-sample",
        0,
        input=TEXT,
    )
    written = WordVectors.load(tmp_path / "vectors.bin")
    assert written.size == 6 and {"elsewhere", "w6"} < set(written.words)


def test_one_long_line_gets_one_message_and_no_file(w2v, tmp_path):
    assert "no two adjacent sentences" in w2v.refuses(*COMMAND, input=TEXT.replace("\n", " "))
    assert not list(tmp_path.iterdir())


def test_the_corpus_is_never_overwritten(w2v, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    assert w2v.run("train-sentences", "-train", "text", "-output", "text").returncode != 0
    assert (tmp_path / "text").read_text() == TEXT
