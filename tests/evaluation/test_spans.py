import pytest

from w2v import W2VError, score_spans


def test_the_three_measures_on_a_worked_example():
    true = [["B-A", "I-A", "I-A", "I-A", "O", "B-A"], ["B-B", "O", "B-A"]]
    predicted = [["B-A", "O", "B-A", "I-A", "I-A", "B-A"], ["B-A", "O", "O"]]
    scores = score_spans(true, predicted)
    a = scores.labels["A"]
    assert (a.true_spans, a.predicted_spans) == (3, 4)
    assert a.exact == pytest.approx((25, 100 / 3, 200 / 7))
    assert a.overlap == pytest.approx((75, 200 / 3, 1200 / 17))
    assert a.proportional[:2] == pytest.approx((100 * (1 + 2 / 3 + 1) / 4, 100 * (3 / 4 + 1) / 3))
    assert scores.labels["B"] == ((0, 0, 0), (0, 0, 0), (0, 0, 0), 1, 0)
    assert scores.f1 == pytest.approx(25)


def test_iob1_and_iob2_mark_the_same_spans():
    assert score_spans([["I-A", "B-A", "I-B"]], [["B-A", "B-A", "B-B"]]).f1 == 100


def test_spans_end_with_their_sentence():
    assert score_spans([["B-A"], ["I-A"]], [["B-A"], ["O"]]).total.exact[:2] == (100, 50)


def test_no_spans_score_zero():
    assert score_spans([["O"]], [["O"]]).f1 == 0


def test_lengths_must_agree():
    with pytest.raises(W2VError, match="lengths"):
        score_spans([["O"]], [["O", "O"]])
