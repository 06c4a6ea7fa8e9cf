"""Both sides of each row in the manual's table of queries give the same result."""

import re
from pathlib import Path

import numpy as np
import pytest

import w2v

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/migrating.md"
ROWS = re.findall(r"\| `(.*)` \| `(.*)` \|", re.split("### Queries|### Where", PAGE.read_text())[1])


@pytest.fixture(scope="module")
def vectors(gensim):
    quoted = re.findall(r'"([a-z ]+)"', " ".join(w2v_code for _, w2v_code in ROWS))
    words = [*sorted(set(" ".join(quoted).split())), *(f"word{row}" for row in range(500))]
    values = np.random.default_rng(1).standard_normal((len(words), 16), np.float32)
    gensim.run("kv = KeyedVectors(16); kv.add_vectors(words, values)", words=words, values=values)
    return w2v.WordVectors(words, values)


def flatten(result):
    return np.array(result, object).ravel().tolist()


@pytest.mark.parametrize(("gensim_code", "w2v_code"), ROWS)
def test_a_query_gives_gensims_result(gensim, vectors, gensim_code, w2v_code):
    result = eval(w2v_code, {"w2v": w2v, "vectors": vectors})
    assert flatten(result) == pytest.approx(flatten(gensim.evaluate(gensim_code)), abs=1e-6)
