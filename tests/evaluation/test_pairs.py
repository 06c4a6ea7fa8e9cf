import json

import numpy as np
import pytest
from scipy import stats

from w2v import W2VError, WordVectors, evaluate_pairs
from w2v.evaluation.pairs import compute_correlations
from w2v.evaluation.ratings import RatedPairs, read_pairs

MATRIX = np.array([[1, 0], [4, 3], [3, 4], [0, 2], [0, 0]], np.float32)
VECTORS = WordVectors(["cat", "dog", "cow", "car", "zero"], MATRIX)
CLEAN = "cat\tdog\t7.5\ncat\tcar\t1\n"


def test_correlations_match_scipy_with_ties():
    first, second = np.random.default_rng(1).integers(0, 6, (2, 80))
    expected = stats.pearsonr(first, second)[0], stats.spearmanr(first, second)[0]
    assert compute_correlations(first, second) == pytest.approx(expected)
    assert np.isnan(compute_correlations(first, np.ones(80))).all()


def test_the_correlation_of_parallel_vectors_is_undefined(w2v, tmp_path):
    WordVectors([*"abcd"], np.outer([1, 3, 7, 0.1], [0.3, 0.7, 1.1])).save(tmp_path / "v.txt")
    (tmp_path / "pairs").write_text("a b 1\na c 2\nb d 3\nc d 4\n")
    report = json.loads(w2v("eval-pairs", "v.txt", "pairs", "-format", "json").stdout)
    assert (report["spearman"], report["pearson"], report["scored"]) == (None, None, 4)
    assert w2v("eval-pairs", "v.txt", "pairs").stdout.startswith("Spearman: undefined\n")


def test_unknown_pairs_are_skipped_and_a_zero_vector_scores_zero():
    pairs = [("Cat", "dog"), ("cat", "cow"), ("cat", "zero"), ("cat", "yak")]
    scores = evaluate_pairs(VECTORS, RatedPairs("set", pairs, [8, 6, 0, 3]))
    assert (scores.scored, scores.total, scores.coverage) == (3, 4, 75)
    assert (scores.pearson, scores.spearman) == pytest.approx((1, 1))


def test_subwords_answer_for_unseen_words():
    class Plurals:
        def compose(self, words):
            return [VECTORS.get(word.removesuffix("s")) for word in words]

    vectors = WordVectors(VECTORS.words, MATRIX, subwords=Plurals())
    pairs = [("cats", "dogs"), ("cat", "cars"), ("cat", "yaks")]
    scores = evaluate_pairs(vectors, RatedPairs("set", pairs, [8, 1, 3]))
    assert (scores.scored, scores.spearman) == (2, pytest.approx(1))


def test_a_set_without_known_pairs_is_an_error():
    with pytest.raises(W2VError, match="both words in 0 of its 1 pairs"):
        evaluate_pairs(VECTORS, RatedPairs("set", [("yak", "gnu")], [1]))


@pytest.mark.parametrize(
    "text",
    [
        "# Word 1\tWord 2\tHuman (mean)\n" + CLEAN,
        "\ufeffword 1,word 2,score\r\ncat,dog,7.5\r\n,,\r\ncat,car,1",
        "Ratings, first round\n\na;b;score\ncat;dog;7,5\ncat;car;1\n",
        '"cat","dog","7,5"\n"cat","car","1"\n',
        "cat  dog 7.5\rcat car\t1\r",
        "7.5\tcat\tdog\n1\tcat\tcar\n",
        "a\tb\tmean\tsd\ncat\tdog\t7.5\t9\ncat\tcar\t1\t2\n",
        '"cat" "dog" 7.5\n"cat" "car" 1\n',
        ",word1,word2,similarity\n0,cat,dog,7.5\n1,cat,car,1\n2,,,\n",
        ",Unnamed: 0,x,y,z\n0,40,cat,dog,7.5\n1,17,cat,car,1\n",
        "0,1,2\ncat,dog,7.5\ncat,car,1\n",
        ",0,1,2\n0,cat,dog,7.5\n1,cat,car,1\n",
        '"sd" "word1" "word2" "score"\n"4" 2 "cat" "dog" 7.5\n"2" 3 "cat" "car" 1\n"3" NA NA NA NA',
        'word1,word2,score,"a\nnote"\ncat,dog,7.5,"two\nlines"\ncat,car,1,"a \\"b\\""\n',
    ],
)
def test_pairs_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "pairs").write_bytes(text.encode())
    rated = read_pairs(tmp_path / "pairs")
    assert (rated.pairs, rated.ratings) == ([("cat", "dog"), ("cat", "car")], [7.5, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "cat\tcow\thigh\n", "line 3: the score 'high' is not a number"),
        (CLEAN + "cat\tcow\tinf\n", "line 3: the score 'inf'"),
        (CLEAN + "cat\n", "line 3: expected a pair"),
        ("cat\tdog\t7.5\t9\ncat\tcar\t1\t2\n", "line 1: .*'cat', 'dog', '7.5', '9'.* `columns="),
        ("cat\tdog\tN\t7.5\n", "line 1: .* `columns="),
        ("cat,cow,6\ncat,car,1\ncat,dog,7,5\n", "line 3: expected 3 columns.*; quote any cell"),
        ("cat\tcow\t#DIV/0!\n" + CLEAN, "line 1: the score '#DIV/0!'"),
        ("word1\tword2\tscore\ncat\tcow\thigh\n" + CLEAN, "line 2: the score 'high'"),
        (CLEAN + 'cat\t"sea\n', "line 3: expected a pair"),
        ("word1,word2,score\n", "has no rows [^`]*$"),
        ("Ratings\n,a,b,c\n0,,,\n", "has no rows"),
        ("", "is empty"),
    ],
)
def test_bad_pairs_are_refused_by_cause(tmp_path, text, cause):
    (tmp_path / "pairs").write_text(text)
    with pytest.raises(W2VError, match=cause):
        read_pairs(tmp_path / "pairs")


def test_pairs_without_a_score_are_counted_wherever_they_stand(tmp_path):
    (tmp_path / "pairs").write_text("cat\tcow\t\n" + CLEAN + "dog\tcow\tNA\n")
    assert read_pairs(tmp_path / "pairs").unrated == 2


def test_the_command_reads_selected_columns(w2v, tmp_path):
    VECTORS.save(tmp_path / "vectors.txt")
    (tmp_path / "pairs.csv").write_text("1,cat,dog,8\n2,cat,cow,6\n3,cat,yak,3\n4,dog,cow,\n")
    arguments = ["eval-pairs", "vectors.txt", "pairs.csv", "-columns", 2, 3, 4]
    assert w2v(*arguments).stdout == (
        "Spearman: 1.0000\nPearson: 1.0000\nCoverage: 66.67 %  (2 / 3 pairs)\n"
        "Pairs without a score: 1\n"
    )
    report = json.loads(w2v(*arguments, "-format", "json").stdout)
    assert [report[key] for key in ("spearman", "pearson", "scored", "total")] == pytest.approx(
        [1, 1, 2, 3]
    )
