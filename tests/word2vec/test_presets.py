"""Presets scale with the corpus, and a checkpoint stores the resolved settings."""

import numpy as np
import pytest

from w2v import Checkpoint, TrainSettings, Vocabulary, W2VError, Word2Vec, train, train_model
from w2v.training.corpus import compute_frequencies
from w2v.word2vec.presets import apply_overrides, find_preset_fields, scale_to_corpus


def make_zipf_vocabulary(tokens, spell=str):
    """The vocabulary of a text of about so many words."""
    ranks = np.arange(1, int(20 * tokens**0.5))
    counts = np.maximum(tokens / ranks / (1 / ranks).sum(), 1).astype(np.int64)
    return Vocabulary(["</s>", *map(spell, ranks.tolist())], np.append(1, counts))


def spell_in_hangul(number):
    return chr(0xAC00 + number % 1000) + chr(0xAC00 + number // 1000)


def fit_preset(name, vocabulary, **overrides):
    settings = apply_overrides(TrainSettings(), name, **overrides)
    fields = find_preset_fields(name, settings, overrides)
    return scale_to_corpus(name, settings, fields, vocabulary.words, vocabulary.counts)


@pytest.mark.parametrize("name", ["fast", "best", "items", "graph"])
def test_a_corpus_of_the_usual_size_gets_the_preset_as_it_stands(name):
    assert fit_preset(name, make_zipf_vocabulary(16.1e6)) == apply_overrides(TrainSettings(), name)


@pytest.mark.parametrize(("tokens", "epochs"), [(4e6, 4), (1e6, 8), (1e4, 16)])
def test_a_small_corpus_gets_more_epochs(tokens, epochs):
    assert fit_preset("fast", make_zipf_vocabulary(tokens)).iter == epochs


def test_a_large_corpus_spares_more_of_its_frequent_words():
    assert [fit_preset("best", make_zipf_vocabulary(tokens)).sample for tokens in (32e6, 1e9)] == [
        3.5e-5,
        2.5e-5,
    ]


def test_a_small_corpus_is_not_thinned_away():
    vocabulary = make_zipf_vocabulary(1e4)
    retained = compute_frequencies(vocabulary.counts, fit_preset("best", vocabulary).sample).sum()
    assert 0.7 <= retained < 0.8


def test_syllables_get_short_ngrams_unless_they_are_split():
    korean = fit_preset("best", make_zipf_vocabulary(1e6, spell_in_hangul))
    assert (korean.minn, korean.maxn, korean.smooth) == (2, 4, 0.8)
    assert fit_preset("best", make_zipf_vocabulary(1e6, spell_in_hangul), nfd=True).maxn == 7


def test_given_flags_stay_even_where_they_equal_the_presets():
    settings = fit_preset(
        "fast", make_zipf_vocabulary(1e4, spell_in_hangul), iter=2, sample=1e-4, minn=4
    )
    assert (settings.iter, settings.sample, settings.minn, settings.maxn) == (2, 1e-4, 4, 4)


def test_a_checkpoint_resumes_with_its_fitted_settings_and_no_other_preset(topics, tmp_path):
    run = {"size": 8, "seed": 1, "threads": 1}
    uninterrupted = train(topics, preset="fast", **run)
    run["checkpoint"] = Checkpoint(tmp_path / "run")
    train(topics, preset="fast", after_epoch=lambda model, epoch: epoch == 3, **run)
    for other in ({"preset": "best"}, {"preset": "fast", "smooth": 0.3}):
        with pytest.raises(W2VError, match="was saved with"):
            train(topics, **other, **run)
    assert np.array_equal(train(topics, preset="fast", **run).vectors, uninterrupted.vectors)


def test_a_trial_runs_checkpoint_is_not_taken_for_the_whole_preset(topics, tmp_path):
    run = {"preset": "fast", "size": 8, "checkpoint": Checkpoint(tmp_path / "run")}
    train(topics, iter=1, **run)
    with pytest.raises(W2VError, match="another choice of settings beside the preset"):
        train(topics, **run)


def test_a_given_vocabulary_does_not_hide_a_small_corpus():
    text, huge = [["1", "2", "3"]] * 50, make_zipf_vocabulary(1e9)
    assert train_model(text, preset="fast", size=4, vocabulary=huge, sample=0).settings.iter == 16


@pytest.mark.parametrize(("name", "keeps_positions"), [("best", True), ("items", False)])
def test_a_preset_updates_a_model_with_position_weights(topics, name, keeps_positions):
    old = train_model(topics, position_weights=True, window=3, size=8, iter=1)
    new = train_model(topics, init=old, preset=name, iter=1)
    assert (new.settings.window, "positions" in new.weights) == (3, keeps_positions)


@pytest.mark.parametrize("name", ["best", "items"])
def test_a_preset_learns_from_few_tokens(topics, purity, name):
    assert purity(train(topics, preset=name, size=16, iter=3)) > 0.95


def test_the_best_presets_model_is_saved_whole_and_updates(topics, tmp_path):
    model = train_model(topics, preset="best", size=8, iter=1)
    model.save(tmp_path / "model")
    assert model.weights["topics"].any()
    assert np.array_equal(Word2Vec.load(tmp_path / "model").weights.matrix, model.weights.matrix)

    def has_the_old_rows(update):
        old = len(model.vocabulary)
        assert np.array_equal(update.weights["topics"][:old], model.weights["topics"])

    text = [["t3w1", "novel", "t3w2"]] * 50
    updated = train(text, init=tmp_path / "model", sample=0, before_training=has_the_old_rows)
    assert "novel" in updated.words
    assert updated["t3w1000"].any()
