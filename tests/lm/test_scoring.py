from itertools import repeat

import numpy as np
import pytest

from w2v import CorpusSettings, Mixture, W2VError, score_lines, score_text, train_ngram
from w2v.lm import LanguageModel


class Unigrams(LanguageModel):
    """A minimal language model."""

    words = ("</s>", "<unk>", "<s>", "a")
    normalize = False

    def log_probabilities(self, ids):
        return np.float32([-1, -4, -99, -2])[ids]


def tabulate_scores(*arguments, **options):
    return np.hstack([np.array(batch) for batch in score_lines(*arguments, **options)]).T


def test_each_line_gets_its_score_tokens_and_unknown_words():
    lines = [["a", "a"], [], ["a", "new"], ["<unk>"], ["<s>", "a", "</s>"], ["a", "</s>", "a"]]
    assert tabulate_scores(Unigrams(), lines).tolist() == [
        [-5, 3, 0, 0],
        [0, 0, 0, 0],
        [-7, 3, 1, -4],
        [-5, 2, 0, 0],
        [-3, 2, 0, 0],
        [-6, 4, 0, 0],
    ]


def test_a_text_is_scored_with_and_without_its_unknown_words():
    score = score_text(Unigrams(), [["a", "new"], [], ["a"]])
    assert (score.tokens, score.unknown, score.unknown_rate) == (5, 1, 20)
    assert (score.perplexity, score.known_perplexity) == pytest.approx((100, 10**1.5))


def test_a_line_scores_the_same_wherever_it_stands(model, make_sentences):
    lines = make_sentences(50, seed=2, words=80)
    alone = np.vstack([tabulate_scores(model, [line], threads=1) for line in lines])
    np.testing.assert_array_equal(
        tabulate_scores(model, lines * 900, threads=3), np.tile(alone, (900, 1))
    )


def test_scores_come_before_the_text_ends(model):
    assert next(score_lines(model, repeat(["w1", "w2"]))).tokens[0] == 3


def test_a_text_without_words_has_no_perplexity(model, tmp_path):
    (tmp_path / "empty").write_text("\n\n")
    with pytest.raises(W2VError, match="empty: holds no words"):
        score_text(model, tmp_path / "empty")
    assert tabulate_scores(model, tmp_path / "empty").tolist() == [[0] * 4] * 2


@pytest.mark.parametrize("ids", [[3], [-1, 0], [10**6, 0]])
def test_ids_outside_the_model_or_without_an_end_are_refused(ids, model):
    with pytest.raises((ValueError, IndexError)):
        model.log_probabilities(np.int32(ids))


def test_a_mixture_is_the_weighted_mean(model, make_sentences, next_words):
    other = train_ngram(make_sentences(400)[::-1] * 2)
    one, two = next_words(model, ["w1"]), next_words(other, ["w1"])
    expected = {word: 0.75 * one[word] + 0.25 * two[word] for word in one}
    assert next_words(Mixture([model, other], [3, 1]), ["w1"]) == pytest.approx(expected, 1e-4)


def test_a_mixture_of_different_vocabularies_sums_to_one(model, next_words):
    mixture = Mixture([model, train_ngram([["w1", "x", "y"]])])
    for context in [[], ["w1"], ["x", "w2"], ["new"]]:
        assert sum(next_words(mixture, context).values()) == pytest.approx(1, abs=1e-5)
    assert score_text(mixture, [["w2", "x", "new"]]).unknown == 1


def test_a_model_of_weight_zero_plays_no_part(model):
    text = [["w1", "a"]]
    assert score_text(Mixture([model, Unigrams()], [1, 0]), text) == score_text(model, text)


@pytest.mark.parametrize("weights", [[1], [0, 0], [-1, 2], [np.nan, 1], [np.inf, 1]])
def test_bad_weights_are_refused(weights, model):
    with pytest.raises(W2VError, match="`weights`"):
        Mixture([model, model], weights)


def test_models_that_split_text_differently_do_not_mix(model):
    normalizing = train_ngram([["a"]], corpus_settings=CorpusSettings(normalize=True))
    with pytest.raises(W2VError, match="`normalize`"):
        Mixture([model, normalizing])
