import numpy as np
import pytest

from w2v.vectors import Subwords, WordVectors
from w2v.vectors.subwords import Ngrams

BUCKETS = 2**31 - 1


def hash_fnv(text):
    state = 2166136261
    for byte in text.encode():
        state = (state ^ byte) * 16777619 % 2**32
    return state % BUCKETS


@pytest.mark.parametrize(
    ("word", "minn", "maxn", "nfd", "expected"),
    [
        ("cat", 3, 4, False, ["<ca", "<cat", "cat", "cat>", "at>"]),
        ("é語", 1, 2, False, ["<é", "é", "é語", "語", "語>"]),
        ("한", 4, 4, True, ["<\u1112\u1161\u11ab", "\u1112\u1161\u11ab>"]),
        ("a", 4, 6, False, []),
    ],
)
def test_words_are_cut_between_characters(word, minn, maxn, nfd, expected):
    starts, actual = Ngrams(minn, maxn, BUCKETS, nfd).hash_words(["other", word])
    assert actual[starts[1] : starts[2]].tolist() == [hash_fnv(gram) for gram in expected]


def test_unseen_words_are_the_mean_of_their_known_ngrams():
    ngrams = Ngrams(3, 3, BUCKETS, nfd=False)
    grams = sorted(["<ca", "cat", "at>"], key=hash_fnv)
    padded = np.random.default_rng(1).random((3, 16), np.float32)
    subwords = Subwords(ngrams, np.array(list(map(hash_fnv, grams)), np.uint32), padded, size=5)
    vectors = WordVectors(["cat"], np.ones((1, 5)), normalize=True, subwords=subwords)
    row = dict(zip(grams, padded[:, :5], strict=True))

    actual = vectors.get_many(["dog", "Cats", "", "CAT!", "hat", "zzz", "hat"])
    assert list(actual) == ["Cats", "CAT!", "hat"]
    expected = [(row["<ca"] + row["cat"]) / 2, np.ones(5), row["at>"]]
    np.testing.assert_allclose(list(actual.values()), expected)
    np.testing.assert_array_equal(vectors["Cats"], actual["Cats"])
