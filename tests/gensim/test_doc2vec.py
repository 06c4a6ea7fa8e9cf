"""`Doc2Vec` beside gensim's."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gensim.differential import call, choose, compare_program, fill, limit_examples
from w2v.gensim import Doc2Vec, TaggedDocument

SETUP = """
TaggedDocument, TaggedLineDocument = doc2vec.TaggedDocument, doc2vec.TaggedLineDocument
texts = [text.split() for text in ["a b c a", "b c d", "", "a a e", "c"]]
def tag(get_tags): return [TaggedDocument(words, get_tags(i)) for i, words in enumerate(texts)]
Path("text").write_text("\\n".join(map(" ".join, texts)))
"""
DOCUMENTS = choose(
    "tag(lambda i: [i])",
    "tag(lambda i: np.array([2 * i]))",
    "tag(lambda i: (f'doc{i}', 'all'))",
    "tag(lambda i: [f'doc{i % 2}', i])",
    "TaggedLineDocument('text')",
    "corpus_file='text'",
)
CONSTRUCTOR = call(
    "Doc2Vec",
    DOCUMENTS,
    choose("vector_size=np.int64(4), workers=1, epochs=1"),
    choose("min_count=1", "min_count=2"),
    **dict.fromkeys(["dm", "dbow_words", "dm_concat", "hs"], choose("0", "1")),
    window=choose("1", "3"),
)
TAG = choose("0", "np.int64(1)", "'doc1'", "'all'", "'a'", "'?'")
QUERY = choose(
    fill("model[{}].shape", TAG),
    fill("{} in model.dv", TAG),
    fill("model.dv.get_index({})", TAG),
    fill("model.dv.get_vecattr('doc1', {})", choose("'doc_count'", "'word_count'")),
    fill("len(model.dv.most_similar([{}]))", TAG),
    fill("model.infer_vector({}).shape", choose("['a', '?']", "[]", "'a b'", "('c',), epochs=1")),
    "model.estimate_memory()",
    "str(model), model.dm, model.dbow, model.layer1_size",
    "model.train(tag(lambda i: [i]), total_examples=5, epochs=1) and None",
)
STATE = """(model.dv.index_to_key, model.dv.key_to_index, model.dv.vectors.shape,
    model.wv.index_to_key, model.syn1neg.shape, model.corpus_count, model.corpus_total_words)"""


@limit_examples(15)
@given(constructor=CONSTRUCTOR, lines=st.lists(QUERY, max_size=6))
def test_calls_agree(gensim, constructor, lines):
    compare_program(gensim, f"{SETUP}model = {constructor}", ["None", *lines], state=STATE)


@pytest.mark.parametrize(
    "arguments", ["dm=0", "hs=1, negative=0", "cbow_mean=0", "dm_concat=1, window=2"]
)
def test_gensims_saved_model_infers_the_same_vectors(gensim, arguments, tmp_path):
    gensim.run(
        f"""
from gensim.models.doc2vec import Doc2Vec, TaggedLineDocument
from gensim.test.utils import datapath
documents = list(TaggedLineDocument(datapath("lee_background.cor")))[:30]
model = Doc2Vec(documents, vector_size=16, min_count=2, epochs=20, workers=1, {arguments})
model.save(path)
""",
        path=(path := str(tmp_path / "model")),
    )
    model, words = Doc2Vec.load(path), gensim.evaluate("documents[0].words")
    assert np.array_equal(model.dv.vectors, gensim.evaluate("model.dv.vectors"))
    expected = gensim.evaluate("model.infer_vector(documents[0].words)")
    assert np.linalg.norm(model.infer_vector(words) - expected) < 0.3 * np.linalg.norm(expected)


def test_old_models_infer_and_train(gensim):
    gensim.run("from gensim.test.utils import datapath")
    directory = Path(gensim.evaluate("datapath('')"))
    for path in (paths := sorted(directory.glob("old_d2v_models/*.mdl"))):
        model = Doc2Vec.load(path)
        words, before = model.wv.index_to_key * 10, model.dv.vectors.copy()
        assert len(model.dv.most_similar([model.infer_vector(words)])) == 2
        model.sample = 0
        model.train([TaggedDocument(words, [0])], total_examples=1, epochs=2)
        assert (model.dv.vectors != before).any(axis=1).tolist() == [True, False]
    assert len(paths) > 15
