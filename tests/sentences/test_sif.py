import itertools
import random
from collections import Counter

import numpy as np
import pytest

from w2v import SentenceEncoder, Sif, Vocabulary, W2VError, WordVectors
from w2v.sentences.sif import describe_non_zipf_order

RANDOM = random.Random(1)
# Rarer words are longer, as in any language.
MADE_UP = list(
    dict.fromkeys(
        "".join(RANDOM.choices("abcdefgéXYZ", k=rank.bit_length() // 2 + RANDOM.randint(0, 3)))
        for rank in range(4, 3000)
    )
)
ENGLISH = ["the", "of", "and", "in", "to", "is", "for", "that", "with", "it", *MADE_UP]
IDS = [str(number) for number in RANDOM.sample(range(100_000), 2000)]


def shuffle_words(words):
    return random.Random(2).sample(words, len(words))


def sort_by_count(key, tokens):
    counts = Counter(tokens)
    return sorted(counts, key=lambda word: (-counts[word], key(word)))


def create_random_vectors(words, **options):
    return WordVectors(words, np.random.default_rng(0).normal(size=(len(words), 4)), **options)


@pytest.mark.parametrize(
    ("words", "order"),
    [
        (sorted(ENGLISH), "alphabetical"),
        (sorted(ENGLISH, reverse=True), "alphabetical"),
        (sorted(ENGLISH, key=lambda word: word.lower().replace("é", "e")), "alphabetical"),
        (["<unk>", "<pad>", *sorted(MADE_UP), "added", "Later"], "alphabetical"),
        (sorted(ENGLISH[:20]), "alphabetical"),
        (sorted(IDS, key=int), "ids"),
        ([f"item{number}" for number in range(500)], "ids"),
        ([f"w{rank}" for rank in range(500)], "ids"),
        (["sku1", "sku2", "sku3"], "ids"),
        (MADE_UP[::-1], "rising"),
        (shuffle_words(ENGLISH), "not in order"),
        (IDS, "ids"),
        (IDS[:3], "ids"),
        (sorted(IDS, key=len), "ids"),
        ([f"SKU-{number}" for number in IDS], "ids"),
        ([f"{int(number) * 9973:x}" for number in IDS], "ids"),
        (shuffle_words([f"w{rank}" for rank in range(500)]), "ids"),
        (["".join(RANDOM.choices("abcdefXYZ", k=8)) for _ in range(300)], "ids"),
        (shuffle_words([f"user:{word}" for word in MADE_UP]), "ids"),
        (shuffle_words([word.upper() for word in MADE_UP if word.isascii()]), "ids"),
    ],
)
def test_other_orders_are_described(words, order):
    assert order in describe_non_zipf_order(words)


@pytest.mark.parametrize(
    "words",
    [
        ENGLISH,
        MADE_UP,
        [*MADE_UP, *ENGLISH[:10]],  # another language that quotes English
        [word.upper() for word in ENGLISH],
        [*ENGLISH, *IDS[:500]],
        shuffle_words([chr(code) for code in range(0xAC00, 0xAD00)]),
        ["a", "b", "c", "d"],
        sort_by_count(str, ENGLISH + RANDOM.choices(ENGLISH[:100], range(100, 0, -1), k=3000)),
    ],
)
def test_the_order_of_frequency_is_accepted(words):
    assert describe_non_zipf_order(words) is None


def test_sif_needs_counts_for_words_in_another_order():
    words = list(map("".join, itertools.product("abcd", repeat=3)))
    with pytest.raises(W2VError, match=r"numerical order; give `vocabulary`"):
        Sif.from_counts(create_random_vectors(words))
    with pytest.raises(W2VError, match="`vocabulary`"):
        SentenceEncoder(create_random_vectors(words)).fitted(["aaa abc"])
    counts = np.arange(1, len(words) + 1)
    vocabulary = Vocabulary(["</s>", *words], np.array([0, *counts]))
    expected = 1e-3 / (1e-3 + counts / counts.sum())
    assert Sif.from_counts(create_random_vectors(words, counts=counts)).weights == pytest.approx(
        expected
    )
    assert Sif.from_counts(create_random_vectors(words), vocabulary).weights == pytest.approx(
        expected
    )


def test_sif_needs_counts_for_integer_tokens():
    with pytest.raises(W2VError, match="are ids"):
        Sif.from_counts(create_random_vectors([30, 4, 17]))
    vocabulary = Vocabulary(["</s>", "4", "17"], np.array([0, 3, 1]))
    sif = Sif.from_counts(create_random_vectors([30, 4, 17]), vocabulary, smoothing=0.25)
    assert sif.weights.tolist() == [1, 0.25, 0.5]
