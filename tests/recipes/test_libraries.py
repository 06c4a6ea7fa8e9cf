"""The recipes that hand vectors to a Python library."""

import numpy as np
import pytest
import torch


def test_spacy_gives_the_neighbours_of_distance(recipe, vectors, distance, escape_word, capsys):
    nlp = recipe("spaCy").run()["nlp"]
    assert float(capsys.readouterr().out) == pytest.approx(
        vectors.similarity("paris", "rome"), abs=1e-6
    )
    matrix = np.array([nlp.vocab[escape_word(word)].vector for word in vectors.words])
    assert np.array_equal(matrix, vectors.vectors)
    assert np.array_equal(nlp("to paris")[1].vector, vectors["paris"])
    keys, _, _ = nlp.vocab.vectors.most_similar(vectors[list(distance)], n=11)
    for word, neighbor_keys in zip(distance, keys.tolist(), strict=True):
        assert {nlp.vocab.strings[key] for key in neighbor_keys} == {
            *map(escape_word, [word, *distance[word]])
        }


def test_the_pytorch_layer_holds_each_words_vector(recipe, vectors):
    names = recipe("PyTorch").run()
    assert names["batch"].shape == (2, 4, vectors.size)
    batch = names["embedding"](names["encode"]([vectors.words, ["unheard-of"], []]))
    known, unknown, empty = batch.detach().numpy()
    assert np.array_equal(known, vectors.vectors)
    assert unknown[0] == pytest.approx(vectors.vectors.mean(0), abs=1e-6)
    assert not unknown[1:].any() and not empty.any()


def test_the_pytorch_layer_trains_the_words_of_a_batch_and_not_its_padding(recipe):
    names = recipe("PyTorch").run()
    weight = names["embedding"].weight
    before = weight.detach().clone()
    names["batch"].sum().backward()
    torch.optim.SGD([weight], lr=0.1).step()
    updated_rows = (weight != before).any(1).nonzero().ravel().tolist()
    assert updated_rows == sorted(
        names["ids"][word] for word in ["the", "king", "of", "france", "paris"]
    )


def test_faiss_gives_the_neighbours_of_distance(recipe, vectors, distance):
    nearest = recipe("Faiss").run()["nearest"]
    for word, expected in distance.items():
        assert dict(nearest(word)) == pytest.approx(expected, abs=1e-5)
    # Faiss fills an answer that is too long with the row -1.
    all_words = [word for word, _ in nearest("paris", top=2 * len(vectors))]
    assert len(all_words) == len(set(all_words))


def test_numpy_alone_reads_every_word_and_value(recipe, vectors):
    names = recipe("Plain NumPy").run()
    assert names["words"] == vectors.words
    assert np.array_equal(names["matrix"], vectors.vectors)
