"""Commands on a model whose words are phrases, names with spaces or integers."""

import json
import random
import shlex
from pathlib import Path

import pytest

from w2v import WordVectors, train_model
from w2v.cli import program

FAST = {"size": 8, "iter": 1, "threads": 1, "seed": 1}
NAMES = [["new", "york"], ["hong", "kong"], ["new", "york", "times"], ["oat milk"], ["new"]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    generator = random.Random(1)
    names = [[node] for node in range(40)] * 2 + NAMES + [["york"], ["times"]]
    lines = [
        [token for name in generator.choices(names, k=8) for token in name] for _ in range(600)
    ]
    path = tmp_path_factory.mktemp("queries") / "model.w2v"
    train_model(lines, phrases=(8, 4), **FAST).save(path)
    return path


@pytest.mark.parametrize(
    ("command", "typed", "query"),
    [
        ("distance", "new york", ["new_york"]),
        ("distance", "'new york times' 7", ["new_york_times", "7"]),
        ("distance", "'oat milk'", ["oat milk"]),
        ("similarity", "'new york' times", ["new_york", "times"]),
        ("similarity", "new york hong kong", ["new_york", "hong_kong"]),
        ("similarity", "new york", ["new", "york"]),
        ("analogy", "1 hong kong 2", ["1", "hong_kong", "2"]),
    ],
)
@pytest.mark.usefixtures("run")
def test_the_words_of_a_query(model, command, typed, query, capfd):
    program.main(shlex.split(f"{command} {model} {typed} -format json"), standalone_mode=False)
    assert json.loads(capfd.readouterr().out)["query"] == query


def test_tabs_separate_the_names_of_a_piped_query(model, w2v):
    result = w2v("similarity", model, input="oat milk\tnew york\nhong kong 3\n")
    pairs = [line.split("\t")[:2] for line in result.stdout.splitlines()]
    assert pairs == [["oat milk", "new_york"], ["hong_kong", "3"]]


def test_training_from_a_pipe_keeps_the_table(w2v, run):
    text = "".join(f"new york w{i % 30} w{i % 23}\n" for i in range(200))
    flags = "-phrases 2 -save-model model -save-phrases table -size 4 -iter 1"
    w2v("train", "-train", "-", *flags.split(), input=text)
    assert "new york" in WordVectors.load("model")
    Path("more").write_text(text)
    run("train -train more -read-phrases table -save-vocab words")
    assert "\nnew_york 200\n" in Path("words").read_text()


@pytest.mark.parametrize("line", ["distance {} 7 -top 99", "lengths {} -top 99"])
@pytest.mark.usefixtures("run")
def test_integer_words_are_printed(model, line, capfd):
    program.main(line.format(model).split(), standalone_mode=False)
    assert "\t12\t" in capfd.readouterr().out
