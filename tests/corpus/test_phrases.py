import csv
from collections import Counter
from itertools import pairwise

import pytest

from w2v.corpus import (
    CorpusSettings,
    Phrase,
    PhraseSettings,
    PhraseTable,
    apply_phrases,
    encoded,
    learn_phrases,
)
from w2v.corpus.phrases import joining
from w2v.errors import SettingError, W2VError
from w2v.runtime import resources


def run_reference_pass(lines, min_count, threshold, strongest_first=False):
    """The scores and the joined lines, computed the slow and obvious way."""
    words = Counter(word for line in lines for word in line)
    pairs = Counter(pair for line in lines for pair in pairwise(line))
    total = words.total()
    scores = {
        (a, b): (n - min_count) * total / (words[a] * words[b]) for (a, b), n in pairs.items()
    }
    scores = {pair: score for pair, score in scores.items() if score > threshold}
    joined = []
    for line in map(list, lines):
        candidates = [(i, scores[pair]) for i, pair in enumerate(pairwise(line)) if pair in scores]
        used = set()
        for i, _ in sorted(candidates, key=lambda entry: -entry[1] * strongest_first):
            if used.isdisjoint([i, i + 1]):
                used |= {i, i + 1}
                line[i : i + 2] = [f"{line[i]}_{line[i + 1]}", None]
        joined.append(list(filter(None, line)))
    return scores, joined


def read_lines(path):
    return [line.split() for line in path.read_text("utf-8").splitlines()]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "joined.txt"


@pytest.fixture
def lines(zipf_lines, monkeypatch):
    monkeypatch.setattr(encoded, "BLOCK_IDS", 997)
    return zipf_lines[:2000]


@pytest.mark.parametrize(
    ("min_count", "threshold", "threads", "strongest_first"),
    [(5, 0.5, 1, False), (1, 0, 3, False), (0, 30, 2, False), (3, 0.6, 2, True)],
)
def test_a_pass_matches_the_reference(
    lines, output, min_count, threshold, threads, strongest_first
):
    settings = PhraseSettings((threshold,), min_count, strongest_first)
    (phrases,) = learn_phrases(lines, output, settings, threads=threads).passes
    scores, joined = run_reference_pass(lines, min_count, threshold, strongest_first)
    assert len(scores) > 10
    assert {(p.left, p.right): p.score for p in phrases} == pytest.approx(scores)
    assert [p.score for p in phrases] == sorted((p.score for p in phrases), reverse=True)
    assert read_lines(output) == joined


def test_passes_equal_runs_and_the_table_repeats_them(lines, output, tmp_path):
    lines = [*lines, ["w1é_w2éé"] * 3]  # a phrase that is already a word
    table = learn_phrases(lines, output, PhraseSettings((0.7, 0.5), min_count=2))
    _, once = run_reference_pass(lines, 2, 0.7)
    scores, twice = run_reference_pass(once, 2, 0.5)
    assert {(p.left, p.right): p.score for p in table.passes[1]} == pytest.approx(scores)
    assert read_lines(output) == twice != once
    table.save(tmp_path / "table")
    apply_phrases(PhraseTable.load(tmp_path / "table"), lines, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == output.read_bytes()


def test_the_table_does_not_depend_on_threads(lines):
    settings = PhraseSettings((1,), min_count=0)
    assert learn_phrases(lines, None, settings, threads=1) == learn_phrases(
        lines, None, settings, threads=5
    )


def test_the_classic_layout_with_long_words_and_chance_pairs(output):
    long = "x" * (1 << 20)
    lines = [["new", "york", f"w{i}"] for i in range(200)] + [["by", "chance"]] * 2
    learn_phrases([*lines, [], ["new"], ["york", long, long]], output, PhraseSettings((2,)))
    expected = "".join(f" new_york w{i}\n" for i in range(200)) + " by chance\n" * 2
    assert output.read_text() == f"{expected}\n new\n york {long} {long}\n"


def test_a_chain_longer_than_a_block_joins_two_by_two(monkeypatch, output):
    monkeypatch.setattr(encoded, "BLOCK_IDS", 7)
    monkeypatch.setattr(joining, "MAX_CHAIN_LENGTH", 10)
    apply_phrases(PhraseTable([[Phrase("a", "a", 1, 1)]]), [["b", *"a" * 41]], output)
    assert read_lines(output) == [["b", *["a_a"] * 20, "a"]]


def test_a_table_remembers_its_switches(tmp_path, output):
    phrases = [Phrase("york", "times", 9, 200.0), Phrase("new", "york", 9, 100.0)]
    table = PhraseTable([[], phrases], normalize=True, strongest_first=True)
    table.save(tmp_path / "table")
    assert PhraseTable.load(tmp_path / "table") == table
    apply_phrases(table, [["New", "York", "Times!"]], output)
    assert read_lines(output) == [["new", "york_times"]]
    assert table.above([100]).passes == [[], phrases[:1]]
    assert learn_phrases([["A"]], corpus_settings=CorpusSettings(normalize=True)).normalize


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("new york\n", "line 1: expected PASS LEFT RIGHT"),
        ("1 a b 3 1,5\n", "line 1: expected"),
        ("1 a b 3 nan\n", "line 1: expected"),
        ("\n0 a b 3 1\n", "line 2: the pass must be"),
        ("1 a </s> 3 1\n", "line 1: </s> ends a line"),
    ],
)
def test_a_bad_table_is_refused(write, content, cause):
    with pytest.raises(W2VError, match=f"table: {cause}"):
        PhraseTable.load(write("table", content))


@pytest.mark.parametrize("thresholds", [(), (-1,), (float("nan"),), (1,) * 21])
def test_bad_thresholds_are_refused(thresholds):
    with pytest.raises(SettingError):
        PhraseSettings(thresholds)


def test_too_many_pairs_name_the_remedy(monkeypatch, lines):
    monkeypatch.setattr(resources, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(resources, "get_memory_limit", lambda: 100_000)
    with pytest.raises(W2VError, match=r"distinct pairs .*raise `min_count`"):
        learn_phrases(lines, None, PhraseSettings((0,), min_count=0))


def test_names_with_spaces_come_back_as_they_were_saved(tmp_path):
    table = PhraseTable([[Phrase("Oat Milk, 1 l", '"mug" ', 9, 2.5)]])
    table.save(tmp_path / "table")
    assert PhraseTable.load(tmp_path / "table") == table


ODD_WORDS = ['"so', "a,b", " a\tb\n", "=1+1", "@a(", "\\x3d1", "C:\\temp\\", "\x1b", "#", "é"]


@pytest.mark.parametrize("name", ["t", "t.tsv", "t.csv.gz", "t.json", "t.jsonl", "t.parquet"])
@pytest.mark.parametrize("switches", [(False, False), (True, False), (False, True)])
def test_every_format_restores_every_word(tmp_path, name, switches):
    phrases = [Phrase(word, word, 9, 1 / rank) for rank, word in enumerate(ODD_WORDS, 1)]
    table = PhraseTable([phrases, [], phrases[:1]], *switches)
    table.save(tmp_path / name)
    assert PhraseTable.load(tmp_path / name) == table


@pytest.mark.parametrize("name", ["t", "t.csv", "t.json", "t.parquet"])
def test_an_empty_table_is_restored(tmp_path, name):
    PhraseTable([[]]).save(tmp_path / name)
    assert PhraseTable.load(tmp_path / name).passes == []


@pytest.mark.parametrize(("name", "delimiter"), [("t.tsv", "\t"), ("t.csv", ",")])
def test_a_csv_reader_gets_the_words(tmp_path, name, delimiter):
    phrases = [Phrase('"so', "a,b", 9, 3.0), Phrase("=1+1", "C:\\temp", 8, 2.5)]
    PhraseTable([phrases], normalize=True).save(tmp_path / name)
    with open(tmp_path / name, newline="") as file:
        assert list(csv.reader(file, delimiter=delimiter)) == [
            ["pass (escaped)", "left", "right", "occurrences", "score"],
            ["# -normalize full", "", "", "", ""],
            ["1", '"so', "a,b", "9", "3.0"],
            ["1", "\\x3d1+1", "C:\\temp", "8", "2.5"],
        ]


@pytest.mark.parametrize("name", ["t.tsv", "t.json"])
def test_cells_under_the_plain_header_are_literal(write, name):
    rows = 'pass\tleft\tright\toccurrences\tscore\n1\t"so\twhat"\t9\t3\n1\t\\x3d1\t"a b"\t8\t2\n'
    expected = [Phrase('"so', 'what"', 9, 3), Phrase("\\x3d1", '"a b"', 8, 2)]
    assert PhraseTable.load(write(name, rows)).passes == [expected]


@pytest.mark.parametrize(("text", "table"), [("a.csv", None), (None, "a.xlsx")])
def test_a_suffix_of_another_format_is_refused_before_reading(tmp_path, text, table):
    with pytest.raises(W2VError, match="cannot be written as"):
        learn_phrases([None], text and tmp_path / text, save_table=table and tmp_path / table)


@pytest.mark.parametrize("name", ["pass", "pass (escaped)"])
def test_a_table_that_a_spreadsheet_saved(write, name):
    rows = f'{name};left;right;occurrences;score\r\n# -normalize full;;;;\r\n1;"a;b";c;9;150,5\r\n'
    expected = PhraseTable([[Phrase("a;b", "c", 9, 150.5)]], normalize=True)
    assert PhraseTable.load(write("table.csv", rows)) == expected
