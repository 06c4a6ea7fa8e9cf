import json

import pytest

from w2v import Mixture, load_language_model, score_text, train_ngram

TEXT = "the cat sat\nthe dog sat\nthe cat ran\n"


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "text").write_text(TEXT)
    train_ngram(tmp_path / "text").save(tmp_path / "model")


def test_a_trained_model_scores_text_as_the_library_does(w2v, tmp_path):
    trained = w2v("train-lm", "-model", "ngram", "-train", "text", "-valid", "text", "-output", "m")
    score = score_text(load_language_model(tmp_path / "model"), tmp_path / "text")
    assert f"Validation perplexity: {score.perplexity:.2f}" in trained.stderr
    result = json.loads(w2v("perplexity", "m", "text", "-format", "json").stdout)
    assert (result["perplexity"], result["tokens"], result["unknown"]) == (score.perplexity, 12, 0)


def test_arpa_text_goes_through_pipes(w2v):
    flags = ["-train", "-", "-output", "-", "-arpa", 1, "-order", 2]
    arpa = w2v("train-lm", *flags, input=TEXT).stdout
    assert arpa.startswith("\\data\\\nngram 1=8\nngram 2=8\n\n\\1-grams:\n")
    assert "Unknown: 0.00 %  (0 / 12 tokens)" in w2v("perplexity", "-", "text", input=arpa).stdout


def test_each_line_gets_a_row(w2v):
    command, text = ["perplexity", "model", "-", "-lines", 1], "the cat sat\n\nthe yak sat"
    rows = [row.split("\t") for row in w2v(*command, input=text).stdout.splitlines()]
    assert [row[2:] for row in rows] == [["4", "0"], ["0", "0"], ["4", "1"]]
    assert float(rows[0][0]) > float(rows[2][0])
    objects = map(json.loads, w2v(*command, "-format", "json", input=text).stdout.splitlines())
    expected = [
        pytest.approx(float(rows[0][1]), 1e-4),
        None,
        pytest.approx(float(rows[2][1]), 1e-4),
    ]
    assert [line["perplexity"] for line in objects] == expected


def test_several_models_are_mixed_by_their_weights(w2v, tmp_path):
    other = train_ngram([["the", "yak"]])
    other.save(tmp_path / "other.arpa")
    mixture = Mixture([load_language_model(tmp_path / "model"), other], [0.8, 0.2])
    printed = w2v("perplexity", "model", "other.arpa", "text", "-weights", "0.8,0.2").stdout
    assert f"Perplexity: {score_text(mixture, tmp_path / 'text').perplexity:.2f}\n" in printed


def test_a_neural_model_scores_text_and_serves_as_word_vectors(w2v):
    flags = ["-train", "text", "-valid", "-", "-output", "m", "-size", 8, "-checkpoint", "run"]
    log = w2v("train-lm", "-model", "rnn", *flags, input=TEXT).stderr
    whole, alone = (w2v("perplexity", "m", "text", "-carry", carry).stdout for carry in (1, 0))
    assert f"validation perplexity {whole.split()[1]} " in log and "Saved checkpoint run" in log
    assert whole != alone
    assert w2v("convert", "m", "-").stdout.startswith("7 8\n</s> ")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("perplexity text model", 1, "text: is not a language model"),
        ("perplexity model -", 1, "standard input: holds no words"),
        ("perplexity model", 2, "give a MODEL and then a TEXT"),
        ("perplexity - -", 2, "only one input"),
        ("perplexity model text -weights 1,2", 2, "one number for each"),
        ("perplexity model text -weights half", 2, "'half' is not numbers"),
        ("train-lm -train text -valid absent -output m", 1, "absent: No such file"),
        ("train-lm -train text -output text", 1, "is also an input"),
        ("train-lm -train text -output m -cell tanh", 2, "-cell does not apply to -model ngram"),
        ("train-lm -model rnn -train text -output m.arpa.gz", 2, "ARPA holds only -model ngram"),
        ("train-lm -train text -output m.arpa -arpa 0", 2, "-arpa 0 needs an -output not named"),
        ("train-lm -model rnn -train - -output m.json", 1, "cannot be written as .json"),
        ("train-lm -model nnlm -train - -output m", 1, "no words"),
    ],
)
def test_mistakes_get_one_line(command, status, message, w2v):
    assert message in w2v.refuses(*command.split(), status=status)
