import csv
import json
import os
import pty

import pytest
from pyarrow.parquet import read_table

from w2v import Tagger, read_tagged
from w2v.cli.commands import tag, train_tagger
from w2v.errors import W2VError
from w2v.tagging.text import format_conll


@pytest.fixture
def files(tmp_path, sentences, unseen, vectors, tagger):
    (tmp_path / "train.tsv").write_text(format_conll(sentences))
    (tmp_path / "test.tsv").write_text(format_conll(unseen))
    vectors.save(tmp_path / "vectors.txt")
    tagger.save(tmp_path / "model")


pytestmark = pytest.mark.usefixtures("files")


def test_a_trained_tagger_stands_alone(w2v, tmp_path):
    small = ["-hidden", 12, "-iter", 10]
    w2v("train-tagger", "-train", "train.tsv", "-vectors", "vectors.txt", "-output", "new", *small)
    (tmp_path / "vectors.txt").unlink()
    scores = json.loads(w2v("eval-tags", "new", "test.tsv", "-format", "json").stdout)
    assert 90 < scores["f1"] == scores["exact"]["f1"] <= scores["overlap"]["f1"]
    table = w2v("eval-tags", "new", "test.tsv").stdout.splitlines()
    assert [row.split()[0] for row in table[2:]] == ["FOOD", "OPINION", "All"]
    assert table[2].split()[5] == f"{scores['labels']['FOOD']['f1']:.2f}"


def test_every_training_file_is_learned(w2v, tmp_path):
    (tmp_path / "a.tsv").write_text("soup\tB-FOOD\nis\tO")
    (tmp_path / "b.csv").write_text("Rome,B-PLACE\ntea,b-food\n")
    (tmp_path / "c.txt").write_text("Ann B-NAME\n")
    files = ["-train", "a.tsv", "b.csv", "-train", "c.txt"]
    run = w2v("train-tagger", *files, "-output", "new", "-hidden", 2, "-iter", 1)
    assert "Sentences: 3 to train on" in run.stderr
    assert Tagger.load(tmp_path / "new").labels == ["FOOD", "NAME", "PLACE"]


def test_each_line_is_answered_before_the_next_is_sent(w2v):
    with w2v.start("tag", "model", "-format", "json", "-tokenize", 1) as process:
        answers = []
        for line in (b"lola very gola lume!\n", b"\n", b"\xff bola\n"):
            process.stdin.write(line)
            process.stdin.flush()
            answers.append(json.loads(process.stdout.readline()))
        process.stdin.close()
        assert process.wait() == 0
    span = {"start": 1, "end": 3, "label": "OPINION", "start_char": 5, "end_char": 14}
    assert answers[0]["spans"][0] == span | {"text": "very gola"}
    assert [answer["tokens"][-2:] for answer in answers] == [["lume", "!"], [], ["\udcff", "bola"]]


def test_a_pipe_gets_columns_and_a_terminal_gets_color(w2v):
    assert w2v("tag", "model", "-debug", 0, input="lola bola").stdout == "lola\tO\nbola\tB-FOOD\n\n"
    screen, terminal = pty.openpty()
    w2v("tag", "model", input="lola bola", stdout=terminal, env={"NO_COLOR": ""})
    assert os.read(screen, 100) == b"lola \x1b[1;32m[FOOD bola]\x1b[0m\r\n"
    os.close(screen)
    os.close(terminal)


LINES = ['" lola 5" bola , "quoted" ; #', "", "=1+1 very gola +(x) | O"]


@pytest.fixture
def run_tag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("\n".join(LINES))
    return lambda *flags: tag.command.main(["model", "text", *flags], standalone_mode=False)


@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a", "\t"), ("a.CSV", ",")])
def test_a_csv_reader_and_read_tagged_get_every_token(name, delimiter, run_tag, tagger, tmp_path):
    run_tag("-output", name)
    lines = (tmp_path / name).read_text().splitlines()
    tokens = [row[-2] for row in csv.reader(lines, delimiter=delimiter, strict=True) if row]
    escaped = " ".join(LINES).replace("=", r"\x3d").replace("+(", r"\x2b(")
    assert tokens == ["token"] * (delimiter == ",") + escaped.split()
    assert read_tagged(name) == tagger.tag(filter(None, LINES))


def test_the_suffix_selects_json_or_parquet(run_tag, tagger, tmp_path):
    for name in ("a.json", "a.jsonl", "a.parquet"):
        run_tag("-output", name)
    records = json.loads((tmp_path / "a.json").read_text())
    assert records == list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    assert [(record["tokens"], record["tags"]) for record in records] == tagger.tag(LINES)
    assert read_table("a.parquet").to_pydict() == {
        "sentence": [1] * 8 + [3] * 6,
        "token": " ".join(LINES).split(),
        "tag": records[0]["tags"] + records[2]["tags"],
    }


@pytest.mark.parametrize(
    "flags",
    ["a.xlsx", "a.npy", "a.json -format conll", "a.tsv -format json", "a.csv.gz -format highlight"],
)
def test_a_suffix_of_another_format_is_refused(flags, run_tag, tmp_path):
    (tmp_path / "model").write_text("is never loaded")
    with pytest.raises(W2VError, match="cannot be written as"):
        run_tag("-output", *flags.split())
    assert not list(tmp_path.glob("a.*"))


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "npy", "TSV.gz"])
def test_a_tagger_is_not_saved_under_the_name_of_a_table(suffix, tmp_path):
    flags = ["-train", f"{tmp_path}/vectors.txt", "-output", f"{tmp_path}/a.{suffix}"]
    with pytest.raises(W2VError, match="cannot be written as"):
        train_tagger.command.main(flags, standalone_mode=False)


def test_bad_input_gets_one_line(w2v, tmp_path):
    (tmp_path / "bad.tsv").write_text("a\tO\nb\n")
    assert "bad.tsv: line 2" in w2v.refuses("train-tagger", "-train", "bad.tsv", "-output", "new")
    assert not (tmp_path / "new").exists()
    assert "vectors.txt: is not a tagger" in w2v.refuses("tag", "vectors.txt")
