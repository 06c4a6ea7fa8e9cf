import json

import numpy as np
import pytest
from scipy import stats

from w2v import SentenceEncoder, W2VError, WordVectors, evaluate_sts
from w2v.evaluation.ratings import RatedPairs, read_sts_sets
from w2v.evaluation.sts import compute_wilcoxon_p, count_wins

WORDS = ["cat", "dog", "cow", "car"]
GOOD = WordVectors(WORDS, np.array([[1, 0], [4, 3], [3, 4], [0, 2]], np.float32))
POOR = WordVectors(WORDS, np.array([[1, 0], [0, 1], [1, 9], [2, 1]], np.float32))
INPUT = 'A cat.\t"Dog\ncat\tcat\ncat\tcow\nCAT\tcar\n'
SCORES = "4\n\n3.0\n0\n"


def write_semeval(directory, pairs=INPUT, scores=SCORES):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "STS.input.a.b.txt").write_bytes(pairs.encode())
    (directory / "STS.gs.a.b.txt").write_bytes(scores.encode())
    (directory / "STS.input.a.LICENSE").write_text("Not a set.")
    return directory


@pytest.mark.parametrize(
    ("pairs", "scores"),
    [
        (INPUT, SCORES),
        ("\ufeff" + INPUT.replace("\n", "\r\n"), "\ufeff4,0\r\n \r\n3\r\n0"),
        (INPUT + "\n", SCORES + "\n\n"),
    ],
)
def test_semeval_directories_are_read_as_they_are(tmp_path, pairs, scores):
    write_semeval(tmp_path / "2015", pairs, scores)
    (result,) = evaluate_sts(GOOD, tmp_path).sets
    assert (result.name, result.scored, result.unrated) == ("2015/a.b", 3, 1)
    assert (result.pearson, result.coverage) == pytest.approx((1, 100 * 6 / 7))


@pytest.mark.parametrize(
    "text",
    [
        'first\tsecond\tscore\nYes, a cat\t"Dog\t4\n#cat\tcar\t0.5\n',
        '4\tYes, a cat\t"Dog\n0.5\t#cat\tcar\n',
        '"Yes, a cat","""Dog",4\r\n#cat,car,0.5\r\n',
    ],
)
def test_tables_keep_their_commas_and_stray_quotes(tmp_path, text):
    (tmp_path / "set.tsv").write_bytes(text.encode())
    (rated,) = read_sts_sets([tmp_path, tmp_path / "set.tsv"])
    assert (rated.pairs, rated.ratings) == ([("Yes, a cat", '"Dog'), ("#cat", "car")], [4, 0.5])


@pytest.mark.parametrize(
    ("pairs", "scores", "cause"),
    [
        (INPUT, "4\n3\n0\n", "has 3 lines for the 4 of"),
        (INPUT, SCORES + "1\n", "has 5 lines for the 4 of"),
        (INPUT, "4\n\nhigh\n0\n", "line 3: the score 'high'"),
        (INPUT, "\n" * 4, "no pair with a score"),
        (INPUT.replace("\t", " "), SCORES, "line 1: expected two sentences"),
        ("x\ty\n" * 4, SCORES, "know none of its words"),
    ],
)
def test_bad_sets_are_refused_by_cause(tmp_path, pairs, scores, cause):
    with pytest.raises(W2VError, match=cause):
        evaluate_sts(GOOD, write_semeval(tmp_path, pairs, scores))


@pytest.mark.parametrize("sources", ["", "\tforum\tnews"])
def test_a_tab_inside_a_sentence_is_refused(tmp_path, sources):
    lines = [f"{pair}{sources}\n" for pair in ["cat\tdog", "cat\tcar", "a\tcat\tcow"]]
    with pytest.raises(W2VError, match=r"line 3: .*none inside, and found \d columns"):
        read_sts_sets(write_semeval(tmp_path, "".join(lines), "4\n0\n3\n"))


def test_a_directory_without_sets_is_refused(tmp_path):
    with pytest.raises(W2VError, match="holds no STS"):
        read_sts_sets(tmp_path)


def test_a_sentence_with_no_known_word_stays_in_with_cosine_zero():
    rated = RatedPairs("set", [("cat", "dog"), ("cat", "yak")], [4, 1])
    (result,) = evaluate_sts(GOOD, [rated]).sets
    assert (result.scored, result.empty, result.cosines[1]) == (2, 1, 0)


def test_fitting_to_each_set_uses_its_own_sentences():
    vectors = WordVectors(WORDS, np.random.default_rng(1).normal(size=(4, 5)))
    rated = RatedPairs("set", [("cat", "dog"), ("cat cow", "car")], [4, 1])
    fitted = SentenceEncoder(vectors).fitted(["cat", "dog", "cat cow", "car"])
    (result,) = evaluate_sts(vectors, [rated], fit_each=True).sets
    assert list(result.cosines) == [fitted.similarity(*pair) for pair in rated.pairs]


def test_systems_are_compared_by_wins_and_signed_ranks(tmp_path):
    good, poor = (evaluate_sts(vectors, write_semeval(tmp_path)) for vectors in (GOOD, POOR))
    assert (count_wins([poor, good]), count_wins([good, good])) == ([0, 1], [0, 0])
    expected = stats.wilcoxon(good.sets[0].cosines, poor.sets[0].cosines).pvalue
    assert compute_wilcoxon_p(good.sets[0], poor.sets[0]) == pytest.approx(expected)
    assert compute_wilcoxon_p(good.sets[0], good.sets[0]) == 1


def test_an_undefined_correlation_makes_the_mean_undefined_and_never_wins(w2v, tmp_path):
    constant = WordVectors(WORDS, np.ones((4, 2)))
    systems = [
        evaluate_sts(vectors, write_semeval(tmp_path / "sts/a")) for vectors in (constant, POOR)
    ]
    assert count_wins(systems) == [0, 1]
    GOOD.save(tmp_path / "good.txt")
    write_semeval(tmp_path / "sts/b", scores="1\n1\n1\n1\n")
    report = json.loads(w2v("eval-sts", "good.txt", "sts", "-format", "json").stdout)
    assert [scores["pearson"] for scores in report["sets"]] == [pytest.approx(1), None]
    assert (report["pearson"], report["spearman"]) == (None, None)


def test_the_command_shows_systems_side_by_side(w2v, tmp_path):
    GOOD.save(tmp_path / "good.txt")
    POOR.save(tmp_path / "poor.txt")
    write_semeval(tmp_path / "sts/2014")
    write_semeval(tmp_path / "sts/2015", scores="0\n\n1\n4\n")
    arguments = ["eval-sts", "good.txt", "sts", "-compare", "poor.txt"]
    report = json.loads(w2v(*arguments, "-format", "json").stdout)
    assert [scores["pearson"] for scores in report["sets"]] == pytest.approx([1, -1])
    assert (report["pearson"], report["spearman"]) == pytest.approx((0, 0), abs=1e-6)
    assert (report["wins"], report["compared"][0]["wins"]) == (1, 1)
    table = w2v(*arguments).stdout.splitlines()
    assert table[3].split()[:5] == ["2014/a.b", "3", "1", "1.0000", "1.0000"]
    assert table[-1].split() == ["Wins", "1", "1"]
