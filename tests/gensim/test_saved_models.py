"""What the real gensim saves, now and in its old versions, opens with the same contents."""

from pathlib import Path

import numpy as np
import pytest

from w2v import WordVectors
from w2v.gensim import KeyedVectors, Word2Vec

SETUP = """
import logging
from gensim.models import FastText
from gensim.test.utils import datapath
logging.disable()
sentences = [line.split() for line in open(datapath("lee_background.cor"))][:60]

def summarize(model):
    wv = getattr(model, "wv", model)
    counts = [int(wv.get_vecattr(key, "count")) for key in wv.index_to_key]
    outputs = {name: getattr(model, name) for name in ("syn1neg", "syn1") if hasattr(model, name)}
    return list(wv.index_to_key), wv.vectors, counts, outputs

def summarize_file(path):
    try:
        return summarize(KeyedVectors.load(path))
    except Exception:
        return None
"""
OLD_MODELS = (
    *("old_?2v_models/*.mdl", "word2vec_[3o]*", "word2vec_pre_kv_*py*", "w2v-lee-*", "*.w2v"),
    *("d2v-lee-*", "doc2vec_old*", "*_tag_doc_*", "old_keyedvectors_*"),
    *("fasttext_old*", "ft_*", "lee_fasttext", "compatible-hash-*"),
)


@pytest.fixture(scope="module", autouse=True)
def define_helpers(gensim):
    gensim.run(SETUP)


def assert_same_contents(path, summary):
    keys, vectors, counts, outputs = summary
    model, core = KeyedVectors.load(path), WordVectors.load(path)
    wv = getattr(model, "wv", model)
    assert wv.index_to_key == list(core.words) == keys
    assert [wv.get_vecattr(key, "count") for key in keys] == core.counts.tolist() == counts
    assert np.allclose([wv.vectors, core.vectors], vectors, atol=1e-6)
    for name, expected in outputs.items():
        assert np.array_equal(getattr(model, name), expected)


def test_the_old_models_in_gensims_test_data_open(gensim):
    directory = Path(gensim.evaluate("datapath('')"))
    paths = [p for pattern in OLD_MODELS for p in directory.glob(pattern) if p.suffix != ".npy"]
    compared_count = 0
    for path in paths:
        model = KeyedVectors.load(path)
        assert len(getattr(model, "wv", model)) == len(WordVectors.load(path)) > 0
        if summary := gensim.evaluate("summarize_file(path)", path=str(path)):
            assert_same_contents(path, summary)
            compared_count += 1
    assert len(paths) >= 65
    assert compared_count >= 5


@pytest.mark.parametrize("name", ["model", "model.gz", "model.bz2"])
@pytest.mark.parametrize(
    "arguments", ["", "sep_limit=1", "pickle_protocol=2", "pickle_protocol=5, separately=[]"]
)
def test_a_new_model_opens(gensim, name, arguments, tmp_path):
    for create in "Word2Vec(sentences[:9], hs=1,", "FastText(sentences[:9], bucket=999,":
        path = str(tmp_path / name)
        gensim.run(f"model = {create} vector_size=8, epochs=1)")
        for saved in "model", "model.wv":
            gensim.run(f"{saved}.save(path, {arguments})", path=path)
            assert_same_contents(path, gensim.evaluate(f"summarize({saved})"))
    expected = gensim.evaluate("model.wv['невиданный']")
    assert KeyedVectors.load(path)["невиданный"] == pytest.approx(expected, abs=1e-6)
    assert WordVectors.load(path)["невиданный"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "arguments", ["sg=0", "sg=1", "hs=1, negative=0", "sg=1, hs=1, negative=0"]
)
def test_training_resumes_where_gensim_stopped(gensim, arguments, tmp_path):
    """One more epoch at a low rate moves the vectors no further than in gensim."""
    path = str(tmp_path / "model")
    gensim.run(f"model = Word2Vec(sentences, vector_size=16, epochs=40, workers=1, {arguments})")
    gensim.run("model.save(path)", path=path)
    model, sentences = Word2Vec.load(path), gensim.evaluate("sentences")
    before = model.wv.vectors.copy()
    options = {"total_examples": 60, "epochs": 1, "start_alpha": 0.002, "end_alpha": 0.002}
    gensim.run("model.train(sentences, **options)", options=options)
    model.train(sentences, **options)
    expected_change = np.linalg.norm(gensim.evaluate("model.wv.vectors") - before)
    assert 0 < np.linalg.norm(model.wv.vectors - before) < 2 * expected_change
    if model.hs:
        expected = gensim.evaluate("model.syn1[model.wv.get_vecattr('police', 'point')]")
        actual = model.syn1[model.wv.get_vecattr("police", "point")][-len(expected) :]
        assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)
