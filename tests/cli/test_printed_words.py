"""Answers name the words that were composed, and no word breaks a table or controls a terminal."""

import csv
import io
import json
import logging
import os
import pty
import re

import numpy as np
import pytest
from click.testing import CliRunner

from w2v import WordVectors, evaluate_pairs
from w2v.cli.commands import convert, eval_questions, eval_sts
from w2v.cli.commands.queries import (
    run_analogy,
    run_distance,
    run_lengths,
    run_odd_one_out,
    run_similarity,
)
from w2v.io import write_lines
from w2v.io.table_output import TEXT, format_rows
from w2v.io.terminal import Terminal
from w2v.storage.container import pack_words, save_model
from w2v.vectors.subwords import Ngrams

SPECIAL_WORDS = [
    "esc\x1b[2J",
    "del\x7f",
    "csi\x9b",
    "nel\x85",
    "line\u2028",
    "feed\f",
    '"open',
    "tab\tbed",
]
WORDS = ["paris", "rome", "oslo", *SPECIAL_WORDS]
CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ngrams = {"minn": 3, "maxn": 4, "bucket": 2**20, "nfd": False}
    buckets = np.unique(Ngrams(**ngrams).hash_words(["paris", "rome"])[1])
    rows = np.random.default_rng(0).normal(size=(len(WORDS) + len(buckets), 4)).astype(np.float32)
    tensors = {"words": pack_words(WORDS), "vectors": rows[: len(WORDS)]}
    tensors |= {"subwords": rows[len(WORDS) :], "buckets": buckets}
    save_model("m", "word model", {"size": 4, "ngrams": ngrams}, tensors)


@pytest.fixture(autouse=True)
def restored_log():
    """A command sets the log up for its whole process."""
    log = logging.getLogger("w2v")
    level, handlers = log.level, log.handlers[:]
    yield
    log.setLevel(level)
    log.handlers = handlers


def run(command, *arguments):
    return CliRunner().invoke(command, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("command", "query"),
    [
        (run_distance, "parisian"),
        (run_distance, "rome -minus parisian"),
        (run_analogy, "rome parisian parisian"),
        (run_similarity, "rome parisian"),
        (run_odd_one_out, "rome oslo parisian"),
    ],
)
def test_answers_name_their_composed_words(command, query):
    as_json = run(command, "m", *query.split(), "-format", "json")
    assert (json.loads(as_json.stdout)["composed"], as_json.stderr) == (["parisian"], "")
    assert run(command, "m", *query.split()).stderr == "w2v: composed from n-grams: parisian\n"
    known = query.replace("parisian", "paris").split()
    assert json.loads(run(command, "m", *known, "-format", "json").stdout)["composed"] == []
    assert run(command, "m", *known).stderr == ""


def test_a_program_can_tell_composed_words(tmp_path):
    vectors = WordVectors.load("m")
    assert vectors.composed(["paris", "romeo", "xyz", "romeo"]) == ["romeo"]
    (tmp_path / "pairs").write_text("paris rome 1\nParisian oslo 2\nromeo xyz 3\n")
    assert evaluate_pairs(vectors, "pairs").composed == ("parisian",)


@pytest.mark.parametrize(
    ("command", "arguments", "rows", "columns"),
    [
        (run_distance, [SPECIAL_WORDS[0]], len(WORDS) - 1, 3),
        (run_analogy, ['"open', *SPECIAL_WORDS[2:4]], len(WORDS) - 3, 3),
        (run_similarity, [SPECIAL_WORDS[4], '"open', "-format", "tsv"], 1, 3),
        (run_odd_one_out, [*SPECIAL_WORDS[:3], "-format", "tsv"], 1, 2),
        (run_odd_one_out, SPECIAL_WORDS[:3], 1, 1),
        (run_lengths, [], 2 * len(WORDS), 3),
    ],
)
def test_tables_keep_their_shape(command, arguments, rows, columns):
    text = run(command, "m", *arguments).stdout
    assert not CONTROL.search(text)
    assert [line.count("\t") + 1 for line in text.splitlines()] == [columns] * rows
    assert list(map(len, csv.reader(io.StringIO(text), "excel-tab"))) == [columns] * rows


@pytest.mark.parametrize(("command", "arguments"), [(run_distance, ["a"]), (run_lengths, [])])
def test_tables_restore_quotes_and_escape_formulas(tmp_path, command, arguments):
    words = ["a", '"quoted"', "-ing", "=1+1", "@SUM(A1)"]
    WordVectors(words, np.eye(5, dtype=np.float32) + 1).save(tmp_path / "v.w2v")
    rows = csv.reader(io.StringIO(run(command, "v.w2v", *arguments).stdout), "excel-tab")
    assert {row[1] for row in rows} - {"a"} == {'"quoted"', "-ing", r"\x3d1+1", r"\x40SUM(A1)"}


def test_json_has_the_exact_words_without_control_characters():
    text = run(run_distance, "m", "paris", "-format", "json").stdout
    assert not CONTROL.search(text)
    assert {match["word"] for match in json.loads(text)["results"]} == set(WORDS[1:])


def test_the_classic_table_and_its_messages_are_escaped():
    assert "esc\\x1b[2J\t\t" in run(run_distance, "m", "paris", "-format", "classic").stdout
    unknown = run(run_distance, "m", "x\x1b[2J", "-format", "classic")
    assert "x\\x1b[2J" in unknown.stdout
    assert "x\\x1b[2J" in unknown.stderr


def test_names_of_sections_and_sets_are_escaped(tmp_path):
    (tmp_path / "questions").write_text(": a\x1bb\nparis rome oslo paris\n")
    result = run(
        eval_questions.command, "m", "-questions", "questions", "-wrong", "wrong", "-debug", "0"
    )
    assert result.stdout.startswith("a\\x1bb:\n")
    assert (tmp_path / "wrong").read_text().startswith("a\\x1bb\tparis\t")
    (tmp_path / "a\x1bb.tsv").write_text("paris\trome\t1\noslo\trome\t2\n")
    table = run(eval_sts.command, "m", "a\x1bb.tsv", "-debug", "0").stdout
    assert "a\\x1bb" in table


def test_ordinary_words_pass_unchanged():
    words = ["a\\tb", "\\", "no\xa0break", "می\u200cروم", "cut\udcd0"]
    assert format_rows([TEXT] * len(words), [words]) == "\t".join(words) + "\n"


def test_convert_names_its_composed_words():
    assert "n-grams: romeo\n" in run(convert.command, "m", "out", "rome", "romeo").stderr


def test_a_file_that_is_written_to_a_terminal_is_escaped():
    screen, terminal = pty.openpty()
    write_lines(os.ttyname(terminal), ["a\x1b[2J 5"])
    assert os.read(screen, 100) == b"a\\x1b[2J 5\r\n"
    os.close(screen)
    os.close(terminal)


def test_a_terminal_gets_text_however_it_is_chunked():
    screen = io.BytesIO()
    with Terminal(screen) as terminal:
        terminal.writelines(bytes([byte]) for byte in "사\x1b\x9b\t1\n".encode() + b"\x9b\xd0")
    assert screen.getvalue().decode() == "사\\x1b\\x9b\t1\n\\udc9b\\udcd0"
