"""The same calls give the same results on gensim's classes and on ours."""

import inspect

import numpy as np
import pytest

from w2v.gensim import models

SETUP = """
text = [[f"w{number}" for number in line] for line in numbers]
def counts(model):
    return sorted((key, model.wv.get_vecattr(key, "count")) for key in model.wv.key_to_index)
def updated(model): model.build_vocab([["w1", "new"] * 9, ["w2"]], update=True); return model
"""
CALLS = """
counts(Word2Vec(text, epochs=1))
counts(Word2Vec(text, epochs=1, max_final_vocab=10))
counts(updated(Word2Vec(text, epochs=1)))
""".strip().splitlines()


@pytest.fixture(scope="module")
def names(gensim):
    inputs = {"numbers": np.random.default_rng(1).geometric(0.1, (50, 10)).tolist()}
    gensim.run(SETUP, **inputs)
    exec(SETUP, names := vars(models) | inputs)
    return names


def flatten(result):
    if isinstance(result, dict):
        return flatten(sorted(result.items()))
    if isinstance(result, list | tuple | np.ndarray):
        return [leaf for part in result for leaf in flatten(part)]
    return [result]


@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_gensims_result(gensim, names, call):
    assert flatten(eval(call, names)) == pytest.approx(flatten(gensim.evaluate(call)), abs=1e-5)


@pytest.mark.parametrize("name", ["Word2Vec", "FastText", "KeyedVectors"])
def test_the_arguments_and_defaults_are_gensims(gensim, name):
    defaults = (
        f"[(p.name, p.default) for p in inspect.signature(models.{name}).parameters.values()]"
    )
    gensim.run("import inspect; from gensim import models")
    assert eval(defaults, {"inspect": inspect, "models": models}) == gensim.evaluate(defaults)


def test_each_side_reads_the_others_fasttext_model(gensim, tmp_path):
    text, words = [["кошка", "cat", "고양이"]] * 9, ["кошка", "кошки", "고양", "cats"]
    ours = models.FastText(text, vector_size=8, bucket=500, sample=0)
    models.fasttext.save_facebook_model(ours, path := str(tmp_path / "model.bin"))
    gensim.run("from gensim.models import fasttext", text=text, words=words, path=path)
    assert np.allclose(
        gensim.evaluate("fasttext.load_facebook_model(path).wv[words]"), ours.wv[words], atol=1e-6
    )
    gensim.run("peer_model = fasttext.FastText(text, vector_size=8, bucket=500)")
    gensim.run("fasttext.save_facebook_model(peer_model, path)")
    loaded = models.fasttext.load_facebook_vectors(path)
    assert np.allclose(loaded[words], gensim.evaluate("peer_model.wv[words]"), atol=1e-6)
