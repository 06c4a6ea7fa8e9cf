"""gensim reads what we write."""

import numpy as np
import pytest

from w2v import WordVectors


def load_in_gensim(gensim, path, binary):
    load = "kv = KeyedVectors.load_word2vec_format(path, binary=binary)"
    gensim.run(load, path=str(path), binary=binary)
    return gensim.evaluate("kv.index_to_key, kv.vectors")


@pytest.mark.parametrize("binary", [False, True])
def test_any_finite_value_comes_back_exactly(gensim, tmp_path, binary):
    bits = np.random.default_rng(0).integers(0, 1 << 32, (3000, 64), np.uint32)
    values = np.nan_to_num(bits.view(np.float32))[:, :50]
    words = [f"한국어{row}" for row in range(len(values))]
    WordVectors(words, values).save(tmp_path / "vectors", binary)
    their_words, their_values = load_in_gensim(gensim, tmp_path / "vectors", binary)
    assert their_words == words
    assert their_values.tobytes() == values.tobytes()


@pytest.mark.parametrize("binary", [0, 1])
def test_long_words_of_any_script_load(gensim, w2v, tmp_path, binary):
    words = ["한국어", "я" * 75, "語" * 50, "x" * 2**20]
    (tmp_path / "text").write_text((" ".join(words) + "\n") * 5)
    flags = ["-output", "out", "-binary", binary, "-sample", 0, "-size", 8, "-iter", 1]
    w2v("train", "-train", "text", *flags, env={"LC_ALL": "C"})
    their_words, their_values = load_in_gensim(gensim, tmp_path / "out", binary)
    assert their_words == ["</s>", *words]
    assert np.array_equal(their_values, WordVectors.load(tmp_path / "out").vectors)
