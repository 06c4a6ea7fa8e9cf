"""A fastText model gives the vectors that gensim's loader gives."""

import numpy as np
import pytest

from tests.vectors.fasttext_files import UNSEEN, WORDS, build_model_bytes
from w2v import WordVectors


@pytest.mark.parametrize("version", [None, 11, 12])
def test_known_and_unseen_words_agree(gensim, tmp_path, version):
    (path := tmp_path / "model.bin").write_bytes(build_model_bytes(version))
    words = [word for word in WORDS + UNSEEN if word.isprintable()]  # gensim respells the others
    gensim.run("from gensim.models.fasttext import load_facebook_vectors")
    expected = gensim.evaluate("load_facebook_vectors(path)[words]", path=str(path), words=words)
    np.testing.assert_allclose(WordVectors.load(path)[words], expected, atol=1e-5)
