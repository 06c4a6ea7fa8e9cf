import copy
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from w2v import W2VError, WordVectors
from w2v.gensim import CallbackAny2Vec, Doc2Vec, TaggedDocument, TaggedLineDocument

MODES = [
    {},
    {"dm_mean": 0},
    {"dm_concat": 1, "window": 1},
    {"dm": 0},
    {"dm": 0, "window": 0},
    {"dm": 0, "dbow_words": 1},
    {"dm": 0, "hs": 1, "negative": 0},
]


@pytest.fixture(scope="module")
def documents(sentences):
    return [TaggedDocument(words, [index]) for index, words in enumerate(sentences)]


@pytest.fixture
def small(small):
    return small | {"epochs": 2}


def train_again(model, documents, **options):
    model.train(documents, total_examples=1, epochs=2, **options)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_trained_and_inferred_vectors_find_their_topic(small, mode):
    words = np.random.default_rng(0).integers(10, size=(210, 20))
    lines = [[f"{index % 10}-{word}" for word in line] for index, line in enumerate(words)]
    documents = [TaggedDocument(line, [index]) for index, line in enumerate(lines[:200])]
    model = Doc2Vec(documents, alpha=0.05, **small | mode | {"epochs": 30})
    outputs = np.copy(model.syn1 if model.hs else model.syn1neg)
    for queries in range(10), map(model.infer_vector, lines[200:]):
        topics = np.array([model.dv.most_similar([query])[0][0] % 10 for query in queries])
        assert np.mean(topics == range(10)) >= 0.7  # by chance, 0.1
    same, other = (model.similarity_unseen_docs(lines[200], line) for line in lines[:2])
    assert same > other
    assert_array_equal(model.syn1 if model.hs else model.syn1neg, outputs)


@pytest.mark.parametrize("dbow_words", [0, 1])
def test_dbow_trains_the_words_only_with_dbow_words(documents, small, dbow_words):
    model = Doc2Vec(dm=0, dbow_words=dbow_words, **small)
    model.build_vocab(documents)
    start = model.wv.vectors.copy()
    train_again(model, documents)
    assert np.array_equal(model.wv.vectors, start) != dbow_words


def test_integer_tags_are_rows_and_other_tags_follow(small):
    documents = [TaggedDocument(["a", "b"], ["x", np.int64(2)]), TaggedDocument(["a"], ["y", "x"])]
    model = Doc2Vec(documents, **small)
    assert model.dv.index_to_key == [0, 1, 2, "x", "y"]
    assert model.dv.key_to_index == {"x": 3, "y": 4}
    assert [model.dv.get_vecattr("x", name) for name in ("doc_count", "word_count")] == [2, 3]
    assert_array_equal(model[["a", "y", 2]], [model.wv["a"], model.dv["y"], model.dv[2]])


def test_an_update_keeps_each_tags_vector(small):
    model = Doc2Vec([TaggedDocument(["a", "b"], [0, "x"])], **small)
    expected = model.dv[[0, "x"]]
    model.build_vocab([TaggedDocument(["c"], [2, "y", "x"])], update=True)
    assert model.dv.index_to_key == [0, 1, 2, "x", "y"]
    assert model.dv.get_vecattr("x", "doc_count") == 2
    assert_array_equal(model.dv[[0, "x"]], expected)
    assert model.infer_vector(["c"]).shape == (8,)


@pytest.mark.parametrize("word_count", [3, 9000])
def test_each_document_trains_only_its_own_tags(documents, small, word_count):
    """Long documents span several segments. Empty and unknown ones must not shift the others."""
    model = Doc2Vec(documents, dm=0, **small)
    model.dv.vectors_lockf = np.float32(np.arange(len(documents)) != 7)
    start, words = model.dv.vectors.copy(), ["cat"] * word_count
    lines = [[], ["?"] * word_count, words, [], ["red"], words, ["?"], words, words]
    tags = [[0], [1], [2], [3], [4], [], [6], [7], [8, "unknown", 1000, -1]]
    train_again(model, list(map(TaggedDocument, lines, tags, strict=True)))
    assert np.flatnonzero((model.dv.vectors != start).any(axis=1)).tolist() == [2, 4, 8]


@pytest.mark.parametrize("separator", [" ", "\N{NO-BREAK SPACE}"])
def test_a_files_tags_are_its_line_numbers(tmp_path, small, separator):
    text = f"a b\r\n\nb{separator}c\n  \n" + "c " * 12_000 + "\na c"
    (path := tmp_path / "text.txt").write_text(text, newline="")
    documents = list(TaggedLineDocument(path))
    assert documents[:3] == [(["a", "b"], [0]), ([], [1]), (["b", "c"], [2])]
    assert list(TaggedLineDocument(io.BytesIO(text.encode()))) == documents
    expected = Doc2Vec(documents, **small)
    for source in {"corpus_file": path}, {"documents": TaggedLineDocument(path)}:
        model = Doc2Vec(**source | small)
        assert (len(model.dv), model.corpus_count) == (6, 6)
        assert_array_equal(model.dv.vectors, expected.dv.vectors)


def test_a_generator_and_an_iterable_train_like_a_list(documents, small):
    class Documents:
        def __iter__(self):
            return iter(documents)

    expected = Doc2Vec(documents, **small).dv.vectors
    for source in iter(documents), Documents():
        assert_array_equal(Doc2Vec(source, **small).dv.vectors, expected)


def test_a_callback_sees_and_may_replace_the_tag_vectors(documents, small):
    norms = []

    class Callback(CallbackAny2Vec):
        def on_epoch_end(self, model):
            norms.append(model.dv.norms.mean())
            assert model.infer_vector(["cat"]).any()
            model.dv.vectors = np.zeros((len(documents), 8))

    Doc2Vec(documents, callbacks=[Callback()], **small)
    assert len(norms) == 2
    assert all(norms)


@pytest.mark.parametrize("mode", [{"hs": 1}, {"dm_concat": 1}, {"dm": 0, "dbow_words": 1}], ids=str)
def test_a_saved_model_infers_and_trains_like_the_original(tmp_path, documents, small, mode):
    documents = [TaggedDocument(words, tags if tags[0] else ["x"]) for words, tags in documents]
    model = Doc2Vec(documents, **small | mode)
    inferred = model.infer_vector(["cat", "red"])
    model.save(path := tmp_path / "model")
    assert list(WordVectors.load(path)) == model.wv.index_to_key
    copies = [Doc2Vec.load(path), Doc2Vec.load(path, mmap="r"), copy.deepcopy(model)]
    train_again(model, documents)
    for loaded in [*copies, pickle.loads(pickle.dumps(copies[0]))]:
        assert (loaded.dv.index_to_key, loaded.dv.key_to_index) == ([*range(300), "x"], {"x": 300})
        assert_array_equal(loaded.infer_vector(["cat", "red"]), inferred)
        train_again(loaded, documents)
        assert_allclose(loaded.dv.vectors, model.dv.vectors)


def test_save_word2vec_format_prefixes_the_tags(tmp_path, small):
    model = Doc2Vec([TaggedDocument(["a"], [0, "x"])], **small)
    model.save_word2vec_format(path := tmp_path / "vectors.txt", doctag_vec=True)
    assert sorted(WordVectors.load(path)) == ["*dt_0", "*dt_x", "a"]


def test_inference_follows_changed_settings_and_checks_the_arrays(documents, small):
    model = Doc2Vec(documents, **small)
    first = model.infer_vector(["cat", "dog", "?"])
    model.negative = 1
    assert not np.allclose(model.infer_vector(["cat", "dog", "?"]), first)
    assert abs(model.infer_vector([])).max() < 1 / 8
    model.syn1neg = model.syn1neg[:2]
    with pytest.raises(ValueError, match="syn1neg must have the shape"):
        model.infer_vector(["cat"])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Doc2Vec([]), RuntimeError, "vocabulary is empty"),
        (lambda: Doc2Vec().infer_vector(["a"]), RuntimeError, "vocabulary is empty"),
        (lambda: Doc2Vec().infer_vector("a b"), TypeError, "list of words"),
        (lambda: Doc2Vec([["a", "b"]]), AttributeError, "TaggedDocument"),
        (lambda: Doc2Vec([TaggedDocument(["a"], [10**12])]), W2VError, "integer tag"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
