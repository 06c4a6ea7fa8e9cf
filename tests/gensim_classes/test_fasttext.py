import numpy as np
import pytest

import w2v
from w2v.gensim import FastText, load_facebook_model, load_facebook_vectors, save_facebook_model
from w2v.gensim.models.fasttext import FastTextKeyedVectors, ft_ngram_hashes


@pytest.fixture
def model(sentences, small):
    return FastText([*sentences, ["кошка", "cat"]], bucket=5000, **small)


def test_an_unseen_word_gets_the_vector_of_its_ngrams(model):
    wv = model.wv
    assert "horses" in wv and not wv.has_index_for("horses")
    assert wv.most_similar("horses")[0][0] in ("cat", "dog", "horse", "cow")
    assert not wv[""].any()


def test_the_whole_table_of_ngrams_changes_no_answer_until_it_is_written_to(model):
    wv, before = model.wv, model.wv[["horse", "horses"]]
    assert wv.vectors_ngrams.shape == (5000, 8)
    assert np.array_equal(wv[["horse", "horses"]], before)
    wv.vectors_ngrams[:] = 0
    wv.adjust_vectors()
    assert wv["cat"] == pytest.approx(wv.vectors_vocab[wv.get_index("cat")] / 7)  # 6 n-grams


def test_an_update_keeps_what_was_learned_and_what_was_added(model):
    model.wv["<pad>"], horse = np.ones(8), model.wv["horse"].copy()
    model.build_vocab([["horses", "cat"]], update=True)
    assert np.array_equal(model.wv["horse"], horse)
    assert model.wv["<pad>"] == pytest.approx(1, abs=0.1)
    assert model.wv.similarity("horse", "horses") > 0.9


def test_every_file_gives_the_same_vectors_and_trains_on(model, sentences, tmp_path):
    words = ["cat", "horses", "кошка", "кошки"]
    model.save(tmp_path / "model")
    save_facebook_model(model, tmp_path / "model.bin.gz")
    assert np.array_equal(load_facebook_vectors(tmp_path / "model.bin.gz")[words], model.wv[words])
    served = w2v.WordVectors.load(tmp_path / "model")
    assert served.similarity("кошки", "cat") == pytest.approx(model.wv.similarity("кошки", "cat"))
    for loaded in (
        FastText.load(tmp_path / "model"),
        load_facebook_model(tmp_path / "model.bin.gz"),
    ):
        assert np.array_equal(loaded.wv[words], model.wv[words])
        assert np.array_equal(loaded.syn1neg, model.syn1neg)
        loaded.train(sentences, total_examples=300, epochs=1)
        assert 0.9 < loaded.wv.cosine_similarities(model.wv["cat"], [loaded.wv["cat"]])[0] < 1


def test_a_damaged_bin_is_named(model, tmp_path):
    save_facebook_model(model, path := tmp_path / "model.bin")
    whole = path.read_bytes()
    for data, cause in [
        (whole[:-1], "a fastText model that is cut short: the output matrix"),
        (whole[:100], "a fastText model that is cut short: the dictionary"),
        (b"4 2\n" + b"word 1 2\n" * 40, "not a fastText model"),
    ]:
        path.write_bytes(data)
        with pytest.raises(w2v.W2VError, match=rf"model\.bin: is {cause}"):
            load_facebook_model(path)


def test_without_ngrams_an_unseen_word_is_unknown(sentences, small):
    with pytest.raises(KeyError):
        FastText(sentences, max_n=0, **small).wv["horses"]
    with pytest.raises(NotImplementedError, match="word_ngrams"):
        FastText(word_ngrams=2)


def test_the_memory_estimate_counts_the_ngrams(model):
    wv = model.wv
    arrays = wv.vectors, wv.vectors_vocab, wv.vectors_ngrams, model.syn1neg
    report = model.estimate_memory()
    assert report["total"] - report["vocab"] == sum(array.nbytes for array in arrays)


def test_the_hashes_index_the_rows_of_an_unseen_word(model):
    rows = model.wv.vectors_ngrams[ft_ngram_hashes("кошки", 3, 6, 5000)]
    assert rows.mean(axis=0) == pytest.approx(model.wv["кошки"], abs=1e-6)
    assert model.wv.buckets_word[model.wv.get_index("cat")].tolist() == ft_ngram_hashes(
        "cat", 3, 6, 5000
    )


def test_a_subclass_selects_the_rows_of_each_key(sentences, small):
    class RowByLength(FastTextKeyedVectors):
        def recalc_char_ngram_buckets(self):
            self.buckets_word = [[len(key)] for key in self.index_to_key]

    model = FastText(bucket=10, **small)
    wv = model.wv = RowByLength(8, 0, 0, 10)
    model.build_vocab(sentences)
    before = wv.vectors_ngrams.copy()
    model.train(sentences, total_examples=300, epochs=1)
    assert np.flatnonzero((wv.vectors_ngrams != before).any(axis=1)).tolist() == [3, 4, 5]
    own_row = wv.vectors_vocab[wv.get_index("cat")]
    assert wv["cat"] == pytest.approx((own_row + wv.vectors_ngrams[3]) / 2)


def test_the_constructors_callbacks_are_an_attribute():
    assert FastText(callbacks=(callbacks := [object()])).callbacks is callbacks


@pytest.mark.parametrize("changes", [{"window": 5.0}, {"sample": 1.0}, {"negative": 0}])
def test_a_bin_loads_whatever_its_training_arguments(model, tmp_path, changes):
    vars(model).update(changes)
    with open(path := tmp_path / "model.bin", "wb") as file:
        save_facebook_model(model, file)
    assert np.array_equal(FastText.load_fasttext_format(path).wv.vectors, model.wv.vectors)
