"""Continued training."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

from w2v import CorpusSettings, W2VError, Word2Vec, WordVectors, train, train_model

MODELS = [
    {},
    {"cbow": False, "hs": True},
    {"maxn": 4, "add_context": True},
    {"position_weights": True, "window": 3},
]


def make_update_corpus(topics):
    """Some of the old text, with one new word 50 times in topic 3 and another once."""
    lines = [line.split() for line in topics.read_text().splitlines()[:3000]]
    for line in [line for line in lines if line[0].startswith("t3w")][:50]:
        line[5] = "novel"
    return [*lines, ["once", "t1w1"]]


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_new_words_join_a_saved_model(topics, tmp_path, caplog, settings):
    old = train_model(topics, size=20, iter=3, **settings)
    old.save(tmp_path / "model")
    with caplog.at_level(logging.INFO, "w2v"):
        new = train_model(make_update_corpus(topics), init=tmp_path / "model", iter=10)
    assert new.settings.get_model_settings() == old.settings.get_model_settings()
    assert set(new.vocabulary.words) == {*old.vocabulary.words, "novel"}
    assert new.vectors().nearest("novel")[0].word.startswith("t3w")
    assert "1 new words added, and 1 left out as under `min_count`" in caplog.text


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_every_table_is_carried_over(topics, tmp_path, settings):
    old = train_model(topics, size=20, iter=1, **settings)
    old.save(tmp_path / "model")
    new = train_model(make_update_corpus(topics), init=tmp_path / "model", iter=1, alpha=1e-12)
    indices = [new.vocabulary.words.index(word) for word in old.vocabulary.words]
    assert_allclose(new.vectors().vectors[indices], old.vectors().vectors, atol=1e-5)
    assert_allclose(new.weights["context"][indices], old.weights["context"], atol=1e-6)
    if old.tree:
        assert_allclose(new.weights["tree"][1:], old.weights["tree"], atol=1e-6)
    if old.subword_ids:
        assert_allclose(new.vectors()["t13w999"], old.vectors()["t13w999"], atol=1e-6)
    if "positions" in old.weights:
        assert_allclose(new.weights["positions"], old.weights["positions"])


def test_a_text_without_new_or_frequent_words_is_enough(topics):
    old = train(topics, size=8, iter=1)
    new = train([["t1w1", "t2w2", "unknown"]], init=old, sample=0)
    assert set(new) == set(old)
    assert not np.array_equal(new["t1w1"], old["t1w1"])
    assert np.array_equal(new["t5w5"], old["t5w5"])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("settings", [*MODELS, {"seed": 1}], ids=str)
def test_frozen_rows_come_out_bit_for_bit(topics, purity, tmp_path, settings, binary):
    old = train(topics, size=20, iter=2)
    pretrained = WordVectors([*old.words[1:100], "absent"], old.vectors[1:101].copy())
    pretrained.vectors[0, :2] = -0.0, 1e-42
    pretrained.save(tmp_path / "given", binary)
    new = train(topics, init=tmp_path / "given", freeze=True, iter=12, **settings)
    assert new.words[:101] == [*pretrained.words, "</s>"]
    assert new.vectors[:100].tobytes() == pretrained.vectors.tobytes()
    assert purity(new) > 0.9


@pytest.fixture(scope="module")
def published(topics):
    """Centred vectors of length 1 that lack two words of each topic, and those words."""
    complete = train(topics, size=20, iter=3, whiten=1)
    missing = [f"t{topic}w{word}" for topic in range(25) for word in (25, 45)]
    words = [word for word in complete if word not in missing]
    return WordVectors(words, np.array([complete[word] for word in words])), missing


def assert_in_topic(result, pretrained, new_words):
    assert all(np.array_equal(result[word], pretrained[word]) for word in pretrained)
    same_topic = [result.similarity(word, word.split("w")[0] + "w6") for word in new_words]
    other_topics = [result.similarity(a, b) for a, b in zip(new_words, new_words[2:], strict=False)]
    assert np.mean(same_topic) > 0.85
    assert np.mean(other_topics) < 0.1
    assert np.linalg.norm([result[word] for word in new_words], axis=1) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("settings", [{}, {"cbow": False, "add_context": 1}], ids=str)
def test_new_words_do_not_clump_beside_frozen_plain_vectors(topics, published, settings):
    pretrained, missing = published
    assert_in_topic(
        train(topics, init=pretrained, freeze=True, iter=2, **settings), pretrained, missing
    )


def test_a_model_of_frozen_plain_vectors_goes_on_in_their_space(topics, published, tmp_path):
    pretrained, missing = published
    train_model(topics, init=pretrained, freeze=True, iter=2).save(tmp_path / "model")
    frozen = train(make_update_corpus(topics), init=tmp_path / "model", freeze=True, iter=10)
    assert_in_topic(frozen, pretrained, missing)
    assert frozen.similarity("novel", "t3w6") > 0.8
    unfrozen = train(topics, init=tmp_path / "model", iter=1, alpha=1e-12)
    assert_allclose([unfrozen[word] for word in pretrained], pretrained.vectors, atol=1e-6)


def test_the_first_row_of_a_repeated_word_is_the_frozen_one(topics):
    rows = np.random.default_rng(0).standard_normal((41, 4), np.float32)
    pretrained = WordVectors([*(f"t1w{k}" for k in range(40)), "t1w0"], rows)
    assert np.array_equal(
        train(topics, init=pretrained, freeze=True, iter=1).vectors[:40], rows[:40]
    )


@pytest.mark.parametrize("settings", [*MODELS, {"whiten": 0.3, "smooth": 0.5}], ids=str)
def test_a_model_in_memory_serves_as_its_file_does(topics, tmp_path, settings):
    old = train_model(topics, size=20, iter=1, **settings)
    old.save(tmp_path / "model")
    before, text = old.weights.matrix.copy(), make_update_corpus(topics)
    direct, by_file = (train(text, init=init, iter=1, seed=2) for init in (old, tmp_path / "model"))
    assert np.array_equal(direct.vectors, by_file.vectors)
    assert np.array_equal(old.weights.matrix, before)


def test_a_preset_keeps_the_size_of_the_given_vectors(topics):
    assert train(topics, init=WordVectors(["a"], np.ones((1, 8))), preset="fast", iter=1).size == 8


def test_another_size_is_refused(topics):
    with pytest.raises(W2VError, match="has vectors of size 8, not `size=9`"):
        train(topics, init=WordVectors(["a"], np.ones((1, 8))), size=9)


def test_a_given_word_with_a_line_break_is_saved_whole(topics, tmp_path):
    train_model(topics, init=WordVectors(["a\nb"], np.ones((1, 8))), iter=1).save(tmp_path / "m")
    assert WordVectors.load(tmp_path / "m").words[0] == "a\nb"


def test_a_model_remembers_that_its_text_was_normalized(tmp_path):
    text = [["Red,", "Green!"]] * 20
    model = train_model(text, corpus_settings=CorpusSettings(normalize=True), sample=0)
    model.save(tmp_path / "model")
    assert train(text, init=tmp_path / "model").words == ["</s>", "red", "green"]


def test_the_first_rows_of_a_model_serve_as_plain_vectors(topics, tmp_path):
    train_model(topics, size=8, iter=1, hs=True, maxn=4, add_context=True).save(tmp_path / "model")
    first = WordVectors.load(tmp_path / "model", limit=20)
    new = train(make_update_corpus(topics), init=first, iter=1, alpha=1e-12)
    assert_allclose([new[word] for word in first], first.vectors, atol=1e-6)


@pytest.mark.parametrize("words", [["b", "a"], ["b", "</s>", "a"], ["b", "a", "b", "c"]], ids=str)
@pytest.mark.parametrize("settings", [{}, {"hs": True}, {"freeze": True}], ids=str)
def test_old_words_keep_their_row_numbers_through_two_updates(tmp_path, words, settings):
    pretrained = WordVectors(words, np.random.default_rng(0).standard_normal((len(words), 4)))
    first = train_model([["new", "new", "a", "b"]] * 50, init=pretrained, sample=0, **settings)
    first.save(tmp_path / "model")
    old = first.vectors()
    assert old.words[: len(words)] == words
    assert old.words[-1] == "new"
    second = train([["newer"] * 9 + ["a"]] * 50, init=tmp_path / "model", iter=1, alpha=1e-12)
    assert second.words == [*old.words, "newer"]
    assert_allclose(second.vectors[:-1], old.vectors, atol=1e-5)


def test_all_occurrences_of_an_old_word_are_counted():
    old = train([["a", "b"]] * 10, sample=0, size=4)
    new = train([["b", "c"]] * 2 + [["c", "d"]] * 20, init=old)
    assert dict(zip(new.words, new.counts, strict=True)) == {
        "</s>": 32, "a": 10, "b": 12, "c": 22, "d": 20
    }  # fmt: skip


def test_a_word_stored_with_a_dotted_i_is_trained_further():
    dotted = "İzmir".lower()
    pretrained = WordVectors([dotted, "ankara"], np.eye(2), normalize=True)
    new = train([["İzmir", "Ankara"]] * 50, init=pretrained, sample=0)
    assert new.words == [dotted, "ankara", "</s>"]
    assert new.counts[0] == 50


@pytest.mark.parametrize("freeze", [False, True])
def test_ngrams_that_the_start_lacks_are_derived_from_all_words(topics, published, freeze):
    pretrained, missing = published
    model = train_model(topics, init=pretrained, freeze=freeze, iter=2, maxn=5)
    result = model.vectors()
    assert not model.settings.trains_subwords
    assert result.nearest("t13w999")[0].word.startswith("t13w")
    assert (
        np.mean([result.similarity(a, b) for a, b in zip(missing, missing[2:], strict=False)]) < 0.2
    )


def test_the_log_names_the_flags_that_came_from_the_model(topics, caplog):
    old = train_model(topics, size=8, iter=1, cbow=False, window=2, negative=3)
    with caplog.at_level(logging.INFO, "w2v"):
        train(make_update_corpus(topics), init=old, iter=1, negative=4)
    assert "Flags from the given model: `size=8` `cbow=False` `window=2`\n" in caplog.text


@pytest.mark.parametrize("freeze", [False, True])
def test_context_vectors_are_in_the_space_of_a_vector_file(topics, tmp_path, freeze):
    initial = train(topics, size=8, seed=1, sample=0)
    margins = []
    for scale in (0.01, 1, 100):
        init = WordVectors(initial.words, initial.vectors * scale)
        model = train_model(topics, init=init, freeze=freeze, seed=1, sample=0, iter=2)
        context = model.context_vectors()
        margins.append(model.vectors()["t0w0"] @ (context["t0w1"] - context["t1w1"]))
    assert margins[0] > 1
    assert margins == pytest.approx([margins[0]] * 3, rel=0.05)
    model.save(tmp_path / "model.w2v")
    loaded = Word2Vec.load(tmp_path / "model.w2v").context_vectors()
    np.testing.assert_array_equal(loaded.vectors, context.vectors)
