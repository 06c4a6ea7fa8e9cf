import pickle

import numpy as np
import pytest

import w2v
from w2v import Query, UnknownWordError, Word2Vec, WordVectors

# Two cliques of five nodes. No node's number is that of its row.
WALKS = np.random.default_rng(0).integers(5, size=(400, 20)) + np.arange(400)[:, None] % 2 * 100
NODES = {*range(5), *range(100, 105)}
FAST = {"size": 8, "sample": 0, "threads": 1, "iter": 3, "seed": 1}


@pytest.fixture(scope="module")
def model():
    return w2v.train_model(WALKS, **FAST)


def check(vectors):
    assert set(vectors.words) == set(vectors) == {"</s>", *NODES}
    assert {type(word) for word in vectors.words[1:]} == {int}
    for node in (1, np.int32(1), 103):
        row = vectors.words.index(node)
        assert node in vectors
        assert (vectors.row(node), vectors.word(row)) == (row, node)
        assert np.array_equal(vectors[node], vectors.vectors[row])
        assert np.array_equal(vectors[np.array([node])][0], vectors.vectors[row])
        clique = {other for other in NODES if abs(other - node) < 5} - {node}
        assert {word for word, _ in vectors.nearest(node, top=4)} == clique


def test_integers_come_back_as_integers(model, tmp_path):
    model.save(path := tmp_path / "model.w2v")
    Word2Vec.load(path).save(again := tmp_path / "again.w2v")
    vectors = model.vectors()
    for item in (vectors, WordVectors.load(again), pickle.loads(pickle.dumps(vectors))):
        check(item)
    check(WordVectors(vectors.words, vectors.vectors).select(vectors.words).in_memory())


def test_every_kind_of_list_trains_alike(model):
    for walks in (WALKS.tolist(), map(list, WALKS), WALKS.astype(str)):
        assert np.array_equal(w2v.train(walks, **FAST).vectors, model.vectors().vectors)


def test_an_integer_is_a_row_only_where_the_words_are_strings(model):
    vectors = model.vectors()
    with pytest.raises(UnknownWordError, match="7"):
        vectors.nearest(7)
    spelled = WordVectors(vectors.spellings, vectors.vectors)
    with pytest.raises(w2v.W2VError, match="7 is ambiguous"):
        spelled.nearest(7)
    assert spelled.nearest(w2v.Row(7)) == spelled.nearest(spelled.words[7])
    named = WordVectors([f"w{word}" for word in vectors.spellings], vectors.vectors)
    assert named.nearest(7) == named.nearest(named.words[7])


def test_candidates_are_words(model):
    vectors = model.vectors()
    for candidates in ([2, 3], np.array([2, 3, 7]), range(2, 4), vectors.rows([2, 3])):
        (answer,) = vectors.answer([Query.near([1])], candidates=candidates)
        assert {word for word, _ in answer} == {2, 3}


def test_training_goes_on_from_integers(model, tmp_path):
    model.save(path := tmp_path / "model.w2v")
    for init in (path, model, model.vectors()):
        vectors = w2v.train([[0, 1, -9]] * 9, init=init, threads=1)
        assert vectors.words == [*model.vectors().words, -9]


def test_names_and_integers_mix_and_are_saved(tmp_path):
    tokens = [17, "oat milk", "\n", "007"]
    w2v.train_model([tokens] * 9, **FAST).save(path := tmp_path / "model.w2v")
    vectors = w2v.train([tokens], init=path, threads=1)
    assert vectors.words == ["</s>", *tokens]
    assert np.array_equal(vectors[tokens], vectors.vectors[1:])
