import json
import os

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

import w2v as api
from w2v import MixSettings, NgramSettings, W2VError, WordVectors, evaluate_completion
from w2v.evaluation.completion import Question
from w2v.evaluation.completion.choices import (
    ModelScores,
    fit_held_out_weights,
    fit_weights,
    mix_models,
)
from w2v.training.sampling import compute_keep_probabilities

LINES = ["the dog barked at night", "the cat purred by day", "the hen laid an egg"]
QUESTIONS = [
    Question("1", "The ___ barked, at night.", ["cat", "dog", "hen"], 1),
    Question("2", "The ___ purred by day!", ["Cat", "dog", "hen"], 0),
    Question("3", "The old hen laid an ___", ["night", "day", "egg"], 2),
]
TEXT = [line.split() for line in LINES] * 200


@pytest.fixture(scope="module")
def ngram():
    rare = [["the", f"beast{n}", "barked"] for n in range(1000)]
    return api.train_ngram(TEXT + rare, NgramSettings(order=3, min_count=2))


def train_skip_gram(**changes):
    return api.train_model(TEXT, **{"cbow": False, "size": 10, "sample": 0.02, "seed": 1} | changes)


def score_question(model, question=QUESTIONS[0]):
    return evaluate_completion([model], [question]).opinions[0].scores[0]


def test_a_language_model_scores_the_completed_sentence(ngram):
    lines = [["the", word, "barked", "at", "night"] for word in QUESTIONS[0].candidates]
    expected = [api.score_text(ngram, [line]).log_probability for line in lines]
    np.testing.assert_allclose(score_question(ngram), expected, rtol=1e-6)
    assert evaluate_completion([ngram], QUESTIONS).accuracy == 100


def test_a_network_s_score_is_less_the_candidate_s_own_frequency(tmp_path):
    api.train_neural(TEXT, api.NeuralSettings(size=8, iter=1), threads=1).save(tmp_path / "lm")
    model = api.load_language_model(tmp_path / "lm")
    question = Question("1", "___ barked", ["the", "dog", "yak"])
    plain = evaluate_completion([model], [question], discount=False).opinions[0].scores[0]
    assert plain[1] == pytest.approx(api.score_text(model, [["dog", "barked"]]).log_probability)
    priors = np.log10([3 / 18, 1 / 18, np.nan])
    np.testing.assert_allclose(score_question(tmp_path / "lm", question), plain - priors, atol=1e-5)


def test_an_unknown_candidate_never_wins_by_the_probability_of_unk(ngram):
    unknown, known = (api.score_text(ngram, [["the", w, "barked"]]) for w in ("aardvark", "egg"))
    assert unknown.log_probability > known.log_probability
    question = Question("1", "the ___ barked", ["aardvark", "<unk>", "...", "egg"])
    result = evaluate_completion([ngram], [question])
    assert (result.choices, result.opinions[0].unknown, result.accuracy) == ([3], 3, None)


def test_vectors_score_the_mean_cosine():
    words = ["barked", "night", "cat", "dog"]
    vectors = WordVectors(words, np.random.default_rng(0).normal(size=(4, 5)))
    means = [np.mean([vectors.similarity(c, w) for w in words[:2]]) for c in words[2:]]
    np.testing.assert_allclose(score_question(vectors), [*means, np.nan], atol=1e-6)


def compute_log_probabilities(model, word):
    """Of every word, from one input. Negative sampling gives log odds."""
    row = model.get_input_vectors()[model.vocabulary.words.index(word)]
    if tree := model.tree:
        right = expit(model.weights["tree"][tree.nodes] @ row)
        logs = np.add.reduceat(np.log(np.where(tree.labels, right, 1 - right)), tree.starts[:-1])
        assert np.exp(logs).sum() == pytest.approx(1, abs=1e-4)
        return logs
    logits = model.weights["context"] @ row
    return np.insert(log_softmax(logits[1:]), 0, 0) if model.settings.softmax else logits


@pytest.mark.parametrize(
    "changes",
    [{}, {"hs": True, "negative": 0}, {"softmax": True}, {"add_context": 1}, {"maxn": 4}],
)
def test_skip_gram_predicts_the_other_words_from_the_candidate(changes, tmp_path):
    model = train_skip_gram(**changes)
    others = [model.vocabulary.words.index(word) for word in ("the", "barked", "at", "night")]
    weights = compute_keep_probabilities(model.vocabulary.counts, 0.02)[others]
    expected = [
        np.average(compute_log_probabilities(model, word)[others], weights=weights)
        for word in QUESTIONS[0].candidates
    ]
    model.save(tmp_path / "model")
    for source in (model, tmp_path / "model"):
        np.testing.assert_allclose(score_question(source), expected, atol=1e-4)
    assert evaluate_completion([model], QUESTIONS).accuracy == 100


def test_subwords_score_an_unseen_candidate():
    assert np.isfinite(
        score_question(train_skip_gram(maxn=4), Question("1", "dog ___", ["barks", "hen"]))
    ).all()


def test_each_kind_of_file_is_identified_by_its_content(ngram, tmp_path):
    paths = [tmp_path / name for name in ("a.gz", "b", "c", "d", "e")]
    ngram.save(paths[0])
    ngram.save(paths[1], arpa=True)
    train_skip_gram().save(paths[2])
    train_skip_gram(cbow=True).save(paths[3])
    train_skip_gram().vectors().save(paths[4])
    methods = [opinion.method for opinion in evaluate_completion(paths, QUESTIONS).opinions]
    assert methods == ["language model"] * 2 + ["skip-gram"] + ["mean cosine"] * 2


def test_a_pipe_and_a_model_of_other_words_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(W2VError, match="not a pipe"):
        evaluate_completion([tmp_path / "pipe"], QUESTIONS)
    with pytest.raises(W2VError, match="knows none of the candidates"):
        evaluate_completion([WordVectors(["새"], np.ones((1, 2)))], QUESTIONS)


def mix_scores(tables, settings=None, candidates="abc"):
    questions = [Question(str(n), "___", candidates) for n in range(len(tables[0]))]
    opinions = [ModelScores("", "", np.array(table, float)) for table in tables]
    return mix_models(opinions, questions, settings).choices


def test_a_mix_ignores_the_scale_and_offset_of_each_model():
    first, second = np.random.default_rng(0).normal(size=(2, 50, 3))
    both = mix_scores([first, second])
    assert both == mix_scores([first * 1000, second + np.arange(50)[:, None]])
    assert mix_scores([first]) != both != mix_scores([second])
    assert mix_scores([first, second], MixSettings([0, -1])) == second.argmin(axis=1).tolist()


def test_a_model_abstains_on_a_word_that_only_others_know():
    assert mix_scores([[[np.nan, 1, 1]], [[2, 1, 0]]]) == [0]
    assert mix_scores([[[np.nan, 1, 0]], [[np.nan, 0, 1.0]]]) != [0]


def test_the_order_of_candidates_breaks_no_tie():
    assert (mix_scores([[[1, 1, 1]]], None, "abc"), mix_scores([[[1, 1, 1]]], None, "cba")) == (
        [0],
        [2],
    )


def test_fitted_weights_are_those_of_a_general_optimiser():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(200, 4, 3))
    answers = (table @ [2, -1, 0] + rng.gumbel(size=(200, 4))).argmax(axis=1)

    def compute_loss(weights):
        return weights @ weights / 2 - log_softmax(table @ weights, 1)[range(200), answers].sum()

    np.testing.assert_allclose(
        fit_weights(table, answers), minimize(compute_loss, [0] * 3).x, atol=1e-3
    )


def test_a_question_s_weights_do_not_depend_on_its_answer():
    table, answers = np.random.default_rng(0).normal(size=(20, 3, 2)), np.zeros(20, int)
    before = fit_held_out_weights(table, answers, 4)
    answers[5] = 1
    unchanged = (fit_held_out_weights(table, answers, 4) == before).all(axis=1)
    assert np.flatnonzero(unchanged).tolist() == [1, 5, 9, 13, 17]


@pytest.mark.parametrize(
    "invalid",
    [
        {"weights": [1, 1]},
        {"weights": [0]},
        {"folds": 1},
        {"folds": 4},
        {"weights": [1], "folds": 2},
    ],
)
def test_bad_settings_are_refused_before_a_model_is_read(invalid):
    with pytest.raises(ValueError, match=r"`weights`|`folds`"):
        evaluate_completion(["missing"], QUESTIONS, MixSettings(**invalid))


def test_the_command_prints_choices_or_accuracy(w2v, ngram, tmp_path):
    ngram.save(tmp_path / "lm")
    train_skip_gram().save(tmp_path / "sg")
    rows = ["\t".join([q.id, q.sentence, *q.candidates]) + "\n" for q in QUESTIONS]
    (tmp_path / "q").write_text("".join(rows))
    (tmp_path / "a").write_text("1,b\n2,a\n3,a\n")
    command = ["eval-completion", "lm", "sg", "-questions", "q"]
    assert w2v(*command).stdout == "1\tb\tdog\n2\ta\tCat\n3\tc\tegg\n"
    assert w2v(*command, "-answers", "a").stdout.endswith("Accuracy: 66.67 %  (2 / 3)\n")
    result = json.loads(w2v(*command, "-answers", "a", "-folds", 3, "-format", "json").stdout)
    assert result["accuracy"] == pytest.approx(100 * result["right"] / 3)
    assert [model["method"] for model in result["models"]] == ["language model", "skip-gram"]
    assert "-folds needs -answers" in w2v.refuses(*command, "-folds", 3, status=2)
