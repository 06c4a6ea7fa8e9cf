import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import w2v
from w2v import CorpusSettings, PhraseSettings, PhraseTable, W2VError, Word2Vec, WordVectors
from w2v.corpus import text as reading
from w2v.storage.checkpoints import Checkpoint
from w2v.storage.container import save_model

FAST = {"size": 8, "iter": 1, "threads": 1, "seed": 1}
THRESHOLDS = (8, 4)
NAMES = ["hong kong", "new york times", "new york", "St. Paul"]


def generate_lines(seed, count=600):
    draw = random.Random(seed)
    words = [f"w{number}" for number in range(40)] * 2 + NAMES + ["new", "times"]
    return [" ".join(draw.choices(words, k=8)) for _ in range(count)]


def split_lines(seed):
    return [line.split() for line in generate_lines(seed)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A model with phrases, and the same steps taken by hand."""
    directory = tmp_path_factory.mktemp("phrases")
    for name, seed in ("old", 1), ("new", 2):
        (directory / name).write_text("\n".join(generate_lines(seed)) + "\n")
    w2v.train_model(directory / "old", phrases=THRESHOLDS, **FAST).save(directory / "model.w2v")
    settings = PhraseSettings(THRESHOLDS)
    table = w2v.learn_phrases(directory / "old", directory / "old-joined", settings)
    table.save(directory / "table")
    w2v.apply_phrases(table, directory / "new", directory / "new-joined")
    w2v.train_model(directory / "old-joined", **FAST).save(directory / "plain.w2v")
    return directory


def assert_same(actual, reference):
    assert actual.words == reference.words
    assert np.array_equal(actual.vectors, reference.vectors)


def test_it_trains_as_on_the_joined_text(directory, tmp_path):
    vectors, table = (
        WordVectors.load(directory / "model.w2v"),
        PhraseTable.load(directory / "table"),
    )
    assert {"hong_kong", "new_york_times"} <= set(vectors)
    assert_same(vectors, WordVectors.load(directory / "plain.w2v"))
    assert_same(vectors, w2v.train(iter(split_lines(1)), phrases=table, **FAST))
    Word2Vec.load(directory / "model.w2v").save(tmp_path / "again.w2v")
    assert WordVectors.load(tmp_path / "again.w2v").phrases.table == table


def test_words_that_are_always_joined_get_no_row(directory):
    assert "hong" not in w2v.train(directory / "old", phrases=8, min_count=0, **FAST)


def test_a_given_vocabulary_is_that_of_the_joined_text(directory):
    pretrained = w2v.count_words(directory / "old-joined")
    vectors = w2v.train(directory / "old", phrases=THRESHOLDS, vocabulary=pretrained, **FAST)
    assert_same(vectors, WordVectors.load(directory / "plain.w2v"))


@pytest.mark.parametrize("train", [w2v.train, w2v.train_sentences])
def test_an_update_joins_the_old_phrases(directory, train):
    updated = train(directory / "new", init=directory / "model.w2v", **FAST)
    assert_same(updated, train(directory / "new-joined", init=directory / "plain.w2v", **FAST))
    assert updated.phrases.table == PhraseTable.load(directory / "table")


def test_an_update_finds_no_other_phrases(directory):
    init = directory / "model.w2v"
    updated = w2v.train(directory / "new", init=init, phrases=0.1, **FAST)
    assert_same(updated, w2v.train(directory / "new", init=init, **FAST))
    with pytest.raises(W2VError, match="phrases of its own"):
        w2v.train(directory / "new", init=init, phrases=updated.phrases.table.above([30]))


def test_a_checkpoint_resumes_with_the_same_phrases_only(directory, tmp_path):
    flags = FAST | {"iter": 2, "phrases": THRESHOLDS}
    checkpoint = Checkpoint(tmp_path / "run")
    w2v.train(directory / "old", checkpoint=checkpoint, after_epoch=lambda *_: True, **flags)
    with pytest.raises(W2VError, match="`phrases=8,4`, not unset"):
        w2v.train(directory / "old", checkpoint=checkpoint, **flags | {"phrases": None})
    resumed = w2v.train(directory / "old", checkpoint=checkpoint, **flags)
    assert_same(resumed, w2v.train(directory / "old", **flags))
    assert "hong kong" in resumed


@pytest.mark.parametrize("maxn", [0, 4])
def test_sentences_are_joined_as_in_training(directory, monkeypatch, maxn):
    vectors = w2v.train(directory / "old", phrases=THRESHOLDS, maxn=maxn, max_vocab=44, **FAST)
    plain = WordVectors(vectors.words, vectors.vectors, subwords=vectors.subwords)
    manual = w2v.SentenceEncoder(plain, normalize=False)
    expected = manual.embed((directory / "new-joined").read_text().splitlines())
    monkeypatch.setattr(reading, "BLOCK_BYTES", 97)  # so that blocks end inside phrases
    encoder = pickle.loads(pickle.dumps(w2v.SentenceEncoder(vectors)))
    assert np.array_equal(
        np.vstack([b.values for b in encoder.stream(directory / "new")]), expected
    )


def test_a_phrase_is_found_whatever_its_case_and_punctuation(directory):
    reading = CorpusSettings(normalize=True)
    vectors = w2v.train(directory / "old", phrases=THRESHOLDS, corpus_settings=reading, **FAST)
    (sentence,) = w2v.SentenceEncoder(vectors).embed(["Hong Kong!"])
    assert np.array_equal(sentence, vectors["hong_kong"])
    assert vectors.nearest("New York Times") == vectors.nearest("new_york_times")
    assert vectors.join_phrases(["W1", "St.", "Paul", "?"]) == ["W1", "st_paul", "?"]
    assert "kong hong" not in vectors


@pytest.mark.parametrize("phrases", ["200,100", True, [-1], [], [[1]]])
def test_odd_thresholds_are_refused(phrases):
    with pytest.raises(W2VError, match=r"phrases|passes"):
        w2v.train([["a"]], phrases=phrases)


def test_a_damaged_table_is_refused(directory, tmp_path):
    details, tensors = Word2Vec.load(directory / "model.w2v").serialize(None)
    tensors["phrases"] = tensors["phrases"][:-1]
    save_model(tmp_path / "cut.w2v", "word2vec model", details, tensors)
    with pytest.raises(W2VError, match="its phrases cannot be read"):
        WordVectors.load(tmp_path / "cut.w2v")


def test_a_stored_model_keeps_its_phrases_and_tokens():
    """It was trained on [["new", "york"]] * 9 + [[7, "oat milk", "\\n"]] * 5 with phrases=1."""
    vectors = WordVectors.load(Path(__file__).parents[1] / "fixtures/version2/phrases.w2v")
    assert vectors.words == ["</s>", "new_york", 7, "oat milk", "\n"]
    assert vectors.phrases.table.passes == [[("new", "york", 9, (9 - 5) * 33 / (9 * 9))]]
    assert vectors.row("new york") == 1
