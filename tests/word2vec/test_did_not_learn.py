"""Runs and words that have not been trained are reported."""

import logging

import numpy as np
import pytest

from w2v import CorpusSettings, Vocabulary, W2VError, count_words, train, train_model
from w2v import train_sentences as train_for_sentences
from w2v.corpus.tokens import split_words
from w2v.training import weights
from w2v.training.trainer import Trainer

NORMALIZE = CorpusSettings(normalize=True)
RAW = [split_words("The train to Paris left London on Monday morning with the mail")] * 200
PUNCTUATED = [split_words("one, two three four five. one two, three four five")] * 200


def format_listing(*words):
    return Vocabulary(["</s>", *words], np.full(len(words) + 1, 100))


@pytest.mark.parametrize("settings", [{}, {"cbow": False}, {"hs": True, "negative": 0}], ids=str)
def test_no_epoch_that_is_worse_than_no_training_gives_vectors(topics, caplog, settings):
    def get_loss(alpha):
        with caplog.at_level(logging.INFO, "w2v"):
            train(topics, size=16, iter=1, seed=1, alpha=alpha, **settings)
        return float(caplog.text.rpartition("loss=")[2].split()[0])

    untrained, low, high = get_loss(1e-9), 0.05, 4
    for _ in range(7):
        alpha = (low * high) ** 0.5
        try:
            assert get_loss(alpha) < 1.06 * untrained
            low = alpha
        except W2VError as error:
            assert "`alpha`" in str(error)
            high = alpha
    assert 0.05 < low < high < 4


def test_an_update_may_find_its_text_surprising(topics):
    model = train_model(topics, size=16)
    text = [[f"t{topic}w1", f"t{topic + 1}w2"] for topic in range(24)] * 20
    assert len(train(text, init=model, iter=1, sample=0)) == len(model.vocabulary)


@pytest.mark.parametrize(
    "settings", [{}, {"hs": True}, {"preset": "best", "sample": 0}, {"maxn": 4}], ids=str
)
def test_a_given_word_that_never_occurs_is_zero(topics, tmp_path, settings):
    counted = count_words(topics)
    options = Vocabulary([*counted.words, "zzz"], np.append(counted.counts, 1000))
    model = train_model(topics, vocabulary=options, size=16, iter=1, **settings)
    vectors = model.vectors()
    assert [word for word in vectors if not vectors[word].any()] == ["zzz"]
    assert not train([["t1w1", "t1w2"]] * 9, init=model, sample=0)["zzz"].any()
    assert train([["t1w1", "zzz"]] * 9, init=model, sample=0)["zzz"].any()


@pytest.mark.parametrize("model", ["siamese", "fastsent"])
def test_it_is_zero_for_sentences_too(topics, model):
    options = format_listing("t1w1", "t1w2", "t1w3", "zzz")
    vectors = train_for_sentences(topics, vocabulary=options, model=model, size=8, iter=1, sample=0)
    assert [word for word in vectors if not vectors[word].any()] == ["zzz"]


@pytest.mark.parametrize("text", [RAW, PUNCTUATED])
def test_a_vocabulary_of_the_other_normalisation_is_refused(text):
    with pytest.raises(W2VError, match="the vocabulary is normalised and the text is not"):
        train(text, vocabulary=count_words(text, NORMALIZE))
    with pytest.raises(W2VError, match="the text is normalised and the vocabulary is not"):
        train(text, vocabulary=count_words(text), corpus_settings=NORMALIZE)


def test_a_vocabulary_that_is_small_on_purpose_trains(caplog):
    with caplog.at_level(logging.INFO, "w2v"):
        vectors = train(RAW, vocabulary=format_listing("train", "left", "mail", "<unk>"), sample=0)
    assert vectors["train"].any()
    assert "covers 25.0% of the text" in caplog.text
    counted = count_words(RAW)
    lower = [entry for entry, word in enumerate(counted.words) if word.islower()]
    options = Vocabulary([counted.words[entry] for entry in lower], counted.counts[lower])
    assert train(RAW, vocabulary=options, sample=0).words == options.words


def test_a_vocabulary_with_a_dotted_i_still_meets_its_word():
    dotted, text = "İzmir".lower(), [["İzmir", "Ankara"]] * 50
    vectors = train(
        text, vocabulary=format_listing(dotted, "ankara"), corpus_settings=NORMALIZE, sample=0
    )
    assert vectors[dotted].any()


def test_a_result_that_would_not_fit_is_refused_before_training(topics, monkeypatch):
    requested = []
    monkeypatch.setattr(weights, "measure_used_memory", lambda: 0)
    monkeypatch.setattr(weights, "require_memory", lambda needed, *_: requested.append(needed))

    def check_and_run(trainer, after_epoch, run=Trainer.run):
        result = trainer._objective.model.vectors()
        assert (
            requested[-1] - weights.BLAS_BYTES
            > 2 * result.vectors.nbytes + result.subwords.rows.nbytes
        )
        run(trainer, after_epoch)

    monkeypatch.setattr(Trainer, "run", check_and_run)
    train(topics, preset="fast", iter=1)
    assert len(requested) == 2


@pytest.mark.parametrize("size", [16, 20])
def test_vectors_stay_as_they_were_while_training_goes_on(topics, size):
    retained = []

    def keep(model, _):
        retained.extend(
            (item, item.vectors.copy()) for item in (model.vectors(), model.context_vectors())
        )

    train(topics, size=size, iter=2, after_epoch=keep)
    assert all(np.array_equal(vectors.vectors, then) for vectors, then in retained)
    assert not np.array_equal(retained[0][1], retained[2][1])
