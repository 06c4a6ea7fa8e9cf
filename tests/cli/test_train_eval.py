"""`train -eval`, and the last line of the log on a small corpus."""

import os
import random
import re
from pathlib import Path

import pytest

import w2v
from w2v import Evaluator, W2VError

TRAIN = "train -output out -size 8 -iter 2 -sample 0 -min-count 1 -seed 1 -threads 1"
PROSE = (
    "the cat sat on the carpet and a dog ran to the garden in the morning\n"
    "it is a pleasure to be at the seaside in the summer\nwe walked to the harbour\n"
)


def write_sessions(name, lengths=(2, 3, 4, 5, 6, 7), seed=1):
    rng = random.Random(seed)
    starts = (rng.randrange(40) * 5 for _ in range(300))
    lines = [[start + rng.randrange(9) for _ in range(rng.choice(lengths))] for start in starts]
    Path(name).write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    return lines


def detect_kind(content, has_sessions=False):
    Path("file").write_text(content)
    evaluator = Evaluator("file")
    evaluator.read_file(w2v.corpus.Sources(), w2v.CorpusSettings(), has_sessions)
    return evaluator.kind


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("a b c d\n", "analogies"),
        (": ids\n1 2 3 4\n", "analogies"),
        ("id,word1,word2,word3,word4\n1,a,b,c,d\n2,b,c,d,e\n", "analogies"),
        ("a b 7\nc d 2\n", "pairs"),
        ("word1\tword2\tpos\tscore\na\tb\tN\t7\nc\td\tV\t2\n", "pairs"),
        ("word1;word2;score\na;b;7,5\nc;d;2,1\n", "pairs"),
        ("11 12 0.5\n13 14 0.25\n", "pairs"),
        ("item1 item2 score\n11 12 5\n13 14 2\n", "pairs"),
        ("11 12\n13 14 15\n16 17 18 19\n", "sessions"),
        ("i1 i2 i3 i4\ni2 i3 i4 i5\ni1 i2\n", "sessions"),
        ("teapot kettle\ncup kettle teapot\ncup jug tray spoon kettle\n", "sessions"),
        ("1 2 3 4 5 6\n2 3 4 5 6 7\n", "sessions"),
    ],
)
def test_the_kind_is_detected(run, content, kind):
    assert detect_kind(content) == kind


@pytest.mark.parametrize(
    ("content", "has_sessions", "message"),
    [
        ("11 12 5\n13 14 2\n", False, "can be read as pairs or sessions"),
        ("1 2 3 4\n5 6 7 8\n", False, "can be read as analogies or sessions"),
        ("a b c d\n", True, "can be read as analogies or sessions"),
        (": one\na b c d\na b c\n", False, "line 3: expected four words"),
        ("a b c d\nb c d e\na b c\n", False, "line 3: expected four words"),
        ("a b 1.5\nc d high\ne f 2.5\n", True, "line 2: the score 'high' is not a number"),
        ("a b\nc d\n", False, "expected analogies of four words, pairs with a rating"),
        ("a b c 1.5 2.5\nd e f 2.5 3.5\n", False, "line 1: .*; keep only the columns"),
        (PROSE, False, "is running text"),
        ("\n", False, "is empty"),
    ],
)
def test_a_wrong_or_ambiguous_file_is_refused(run, content, has_sessions, message):
    with pytest.raises(W2VError, match=f"file: {message}"):
        detect_kind(content, has_sessions)


def test_pairs_get_the_scores_of_eval_pairs(run):
    reader, writer = os.pipe()
    pairs = "a b 1\nb c 3\na f 2\nd e 5\na z 1\n"
    Path("pairs").write_text(pairs)
    with open(writer, "w") as file:
        file.write(pairs)
    with open(reader):
        log = run(f"{TRAIN} -train text -eval /dev/fd/{reader} -debug 0")
    expected = w2v.evaluate_pairs(w2v.WordVectors.load("out"), "pairs")
    line = r"epoch=1 .*\nepoch=2 spearman=(\S+) pearson=(\S+) scored=4/5\n"
    actual = list(map(float, re.fullmatch(line, log).groups()))
    assert actual == pytest.approx([expected.spearman, expected.pearson], abs=1e-3)


def test_sessions_get_the_scores_of_eval_next(run):
    write_sessions("sessions")
    evaluator = Evaluator("sessions")
    vectors = w2v.train("sessions", size=8, iter=20, sample=0, holdout=1, evaluator=evaluator)
    expected = w2v.evaluate_next(vectors, "sessions")
    assert [scores["epoch"] for scores in evaluator.scores] == list(range(1, 21))
    keys = ("hit_rate", "ndcg", "scored", "total")
    assert evaluator.scores[-1] == {"epoch": 20} | {key: getattr(expected, key) for key in keys}
    assert expected.hit_rate > 20


def test_events_are_read_as_the_corpus_is_and_a_plain_file_is_not(run):
    sessions = write_sessions("sessions")
    events = [f"u{user},{item}\n" for user, items in enumerate(sessions) for item in items]
    Path("events.csv").write_text("".join(["user,item\n", *events]))
    line = f"{TRAIN} -train events.csv -field item -group-by user -holdout 1 -debug 0 -eval"
    log = run(f"{line} events.csv")
    assert "epoch=2 hit_rate=" in log
    assert run(f"{line} sessions") == log


def test_eval_kind_resolves_an_ambiguity(run):
    write_sessions("sessions")
    write_sessions("triples", lengths=[3], seed=2)
    with pytest.raises(W2VError, match="say which with -eval-kind"):
        run(f"{TRAIN} -train sessions -eval triples")
    assert "hit_rate=" in run(f"{TRAIN} -train sessions -eval triples -eval-kind sessions")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sessions", "train with -holdout 1"),
        ("part", "train with -holdout 1"),
        ("other", "no session ends in two items that the vocabulary has"),
        ("pairs", "has both words of 0 of its 2 pairs"),
    ],
)
def test_a_useless_file_is_refused_before_training(run, capfd, name, message):
    write_sessions("sessions")
    Path("part").write_text("".join(Path("sessions").read_text().splitlines(True)[:50]))
    Path("other").write_text("900 901\n902 903 904\n")
    Path("pairs").write_text("a b 1\nc d 2\n")
    with pytest.raises(W2VError, match=message):
        run(f"{TRAIN} -train sessions -eval {name}")
    assert "epoch=" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("flags", "presets"),
    [
        ("-train prose -phrases 1", ["best"]),
        ("-train sessions", ["items"]),
        ("-train text -holdout 1", ["items"]),
        ("-train walks", ["graph"]),
        ("-train text", ["best", "items", "graph"]),
        ("-train walks -cbow 0", []),
        ("-train prose -iter 10", []),
        ("-train prose -preset fast", []),
        ("-train text -init vectors -size 2", []),
    ],
)
def test_the_last_line_names_the_preset_for_a_small_corpus(run, flags, presets):
    Path("prose").write_text(PROSE)
    write_sessions("sessions")
    write_sessions("walks", lengths=[12])
    assert re.findall(r"-preset (\w+)", run(f"{TRAIN} {flags}").splitlines()[-1]) == presets


def test_a_million_words_get_no_advice(run):
    Path("large").write_text("a b c d e f g h i j\n" * 100_000)
    assert "preset" not in run("train -train large -output out -size 2 -iter 1 -threads 1")
