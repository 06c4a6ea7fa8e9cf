import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from w2v import SentenceEncoder, W2VError, WordVectors, train_model
from w2v.gensim.models import FastText, KeyedVectors
from w2v.sentences import documents
from w2v.sklearn import TextEmbedder

RANDOM = np.random.default_rng(1)
TOPICS = [
    ["card", "payment", "declined", "refund", "charge", "merchant"],
    ["password", "login", "locked", "reset", "username", "forgot"],
]
LABELS = np.arange(40) % 2
TEXTS = [f"My {' '.join(RANDOM.choice(TOPICS[label], 3))}, please!" for label in LABELS]
VECTORS = WordVectors([*TOPICS[0], *TOPICS[1]], RANDOM.normal(size=(12, 8)).astype(np.float32))


def create_embedder(**options):
    return TextEmbedder(**{"size": 33, "random_state": 0, "threads": 1} | options)


@pytest.fixture(scope="module")
def fitted():
    return create_embedder().fit(TEXTS)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
        "check_valid_tag_types",
        "check_transformers_unfitted",
    ],
)
def test_the_checks_of_scikit_learn_that_need_no_numeric_input_pass(check):
    getattr(estimator_checks, check)("TextEmbedder", TextEmbedder())


def test_rows_are_unit_vectors_that_separate_the_topics(fitted):
    rows = fitted.transform(TEXTS)
    assert (rows.shape, rows.dtype) == ((40, 33), np.float32)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    cosines, is_same = rows @ rows.T, LABELS[:, None] == LABELS
    assert cosines[is_same].mean() > cosines[~is_same].mean() + 0.5
    assert list(fitted.get_feature_names_out()) == [f"textembedder{n}" for n in range(33)]


def test_a_misspelt_word_is_near_its_word_and_an_unknown_text_is_zero(fitted):
    rows = fitted.transform(["PASSWORDS", "password", "merchant", "", "?!", "qqq", None, np.nan])
    assert rows[0] @ rows[1] > max(0.7, rows[0] @ rows[2])
    assert not rows[3:].any()
    assert fitted.transform([]).shape == (0, 33)


def test_any_container_of_texts_gives_the_same_rows(fitted):
    expected = fitted.transform(TEXTS)
    array = np.array(TEXTS)
    for texts in (iter(TEXTS), tuple(TEXTS), array, array[:, None], map(str.encode, TEXTS)):
        assert np.array_equal(fitted.transform(texts), expected)
    assert np.array_equal(create_embedder().fit_transform(iter(TEXTS)), expected)
    assert not np.array_equal(create_embedder(random_state=1).fit_transform(TEXTS), expected)
    assert np.array_equal(*fitted.transform(["card\r\nrefund \ud83d", "card refund \ufffd"]))


def test_pandas_output_keeps_the_index():
    series = pd.Series([*TEXTS[:2], pd.NA], index=[7, 5, 6], dtype="string")
    embedder = TextEmbedder(VECTORS).set_output(transform="pandas")
    for frame in (embedder.fit_transform(series), embedder.transform(series.to_frame())):
        assert frame.any(axis=1).to_dict() == {7: True, 5: True, 6: False}


def test_a_pickle_keeps_the_fit_and_a_clone_drops_it(fitted):
    texts = [*TEXTS, "passwords"]
    restored = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(restored.transform(texts), fitted.transform(texts))
    with pytest.raises(NotFittedError):
        clone(fitted).transform(TEXTS)


def test_given_vectors_are_pooled_by_idf_and_never_copied(tmp_path):
    expected = SentenceEncoder(VECTORS).fitted(TEXTS, pooling="idf").embed(TEXTS)
    VECTORS.save(path := tmp_path / "vectors.w2v")
    embedders = [TextEmbedder(vectors).fit(TEXTS) for vectors in (VECTORS, path, str(path))]
    assert clone(embedders[0]).vectors is VECTORS
    pickles = list(map(pickle.dumps, embedders))
    path.unlink()
    for data in pickles:
        assert np.array_equal(pickle.loads(data).transform(TEXTS), expected)


def test_a_model_and_keyed_vectors_give_the_rows_of_their_vectors():
    model = train_model([text.split() for text in TEXTS], size=8, min_count=1, threads=1)
    keyed = KeyedVectors(8)
    keyed.add_vectors(model.vectors().words, model.vectors().vectors)
    expected = TextEmbedder(model.vectors()).fit_transform(TEXTS)
    for vectors in (model, keyed):
        assert np.array_equal(TextEmbedder(vectors).fit_transform(TEXTS), expected)


def test_a_fasttext_model_keeps_its_subwords():
    lines = [text.split() for text in TEXTS]
    model = FastText(lines, vector_size=8, min_count=1, bucket=999, epochs=1, workers=1)
    rows = TextEmbedder(model).fit(TEXTS).transform(["passwords"])
    assert np.linalg.norm(rows) == pytest.approx(1)


def test_a_grid_search_runs_in_parallel():
    pipeline = make_pipeline(create_embedder(), LogisticRegression())
    search = GridSearchCV(pipeline, {"textembedder__vectors": [None, VECTORS]}, cv=2, n_jobs=2)
    with parallel_config("threading"):
        search.fit(TEXTS, LABELS)
    assert search.best_score_ == 1
    assert search.predict(["I forgot my login", "Refund the charge"]).tolist() == [1, 0]


@pytest.mark.parametrize(
    "texts",
    [["cat"], ["cat", "dog", ""], ["a b"] * 3, ["고양이 한 마리"], ["half an emoji \ud83d"]],
)
def test_a_tiny_corpus_is_fitted(texts):
    rows = create_embedder().fit_transform(texts)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), list(map(bool, texts)), atol=1e-5)


def test_a_large_corpus_is_sampled(monkeypatch):
    monkeypatch.setattr(documents, "MAX_CHARACTERS", 300)
    texts = [f"first{index} second{index}" for index in range(100, 400)]
    words = create_embedder().fit(texts).encoder_.vectors.words
    assert 30 < len(words) < 40
    assert any(word.startswith("first3") for word in words)


@pytest.mark.parametrize(
    ("options", "texts", "message"),
    [
        ({}, "one text", "not one string"),
        ({}, [], "has no texts"),
        ({}, ["", "?"], "none of the 2 texts has a word"),
        ({}, ["a b", ["a", "b"]], r"X\[1\] must be a string"),
        ({}, np.array([["a", "b"]]), "one column"),
        ({"size": 1}, TEXTS, "`size` must be"),
        ({"whiten": "yes"}, TEXTS, "`whiten` must be"),
        ({"vectors": [1]}, TEXTS, "`vectors` must be"),
        ({"vectors": VECTORS}, ["yak"], "no known word"),
    ],
)
def test_invalid_input_is_refused(options, texts, message):
    with pytest.raises(W2VError, match=message):
        create_embedder(**options).fit(texts)


def test_the_import_names_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "w2v.sklearn")
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        importlib.import_module("w2v.sklearn")
