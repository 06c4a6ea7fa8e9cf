"""Raw text: entities, NFC, URLs and emoji."""

import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v import CorpusSettings, SentenceEncoder, W2VError, WordVectors, count_words, normalize_text
from w2v.corpus.normalize import COMPOSING_LETTERS, PunctuatedWords, separate_words
from w2v.corpus.text import BLOCK_BYTES
from w2v.corpus.tokens import normalize_block

SELECTOR = "\N{VARIATION SELECTOR-16}"
FAMILY, HEART, RAINBOW_FLAG = "👨\u200d👩\u200d👧", "❤\ufe0f", "🏳\ufe0f\u200d🌈"
WALES = "🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"
EMOJI = ["😊", "👍🏽", FAMILY, HEART, "❤", RAINBOW_FLAG, WALES, "🇺🇸", "™", "★", "👩🏿\u200d🚀"]
EMOJI += ["1\ufe0f\u20e3", "#\ufe0f\u20e3", "7\u20e3"]
CASES = {
    "Fish &amp; chips &lt;3 &QUOT;ok&quot": "fish chips 3 ok",
    "It&#39;s it&#x2019;s it&#146;s it&apos;s": "it's it's it's it's",
    "it&amp;#39;s a&amp;amp;b &amp;amp;quot;c &amp;#x200B;": "it's a b c",
    "CAF&Eacute; cafe&#769; a&nbsp;b": "café café a b",
    "hi&#128522; &#55357;&#56842; &#55357;a &#56842;b": "hi 😊 😊 a b",
    "AT&T AT&amp;T R&D; this&not that &bogus; &#; &#xg;": "at t at t r d this not that bogus xg",
    "a&#10;b&NewLine;c&#13;d&#1;e": "a b c d e",
    "see http://t.co/Ab1?x=1&amp;y=2, HTTPS://EXAMPLE.COM/A now": "see now",
    "read:https://a.b/c gluedhttp://a.b ftp://a.b/c s3://bucket/key": "read glued",
    "WWW.Example.com/a (www.a.org)b awww.so cute": "b awww so cute",
    "[text](http://a.b/c_(d)_e)more <http://a.b>x": "text more x",
    'href="http://a.b/c">link http:&#x2F;&#x2F;a.b&nbsp;word': "href link word",
    "wow pic.twitter.com/Ab bit.ly/x node.js/react amazon.com": "wow node js react amazon com",
    "http://a.b/Москва и http://a.b/c这是 http://a.b😊 https://t…": "и 这是 😊",
    "the http protocol: 3://": "the http protocol 3",
    "Vie\u0302\u0323t \u1112\u1161\u11ab I\u0307 İ J\u030c \u212b": "việt 한 i i ǰ å",
    "well-😊 a-1\ufe0f\u20e3 😊's": "well 😊 a 1\u20e3 😊 s",
    "a\ufe0fb \ufe0f 👍\u200d \u200d \u20e3 ❤\ufe0e ❤\ufe0f\ufe0f": "ab 👍 ❤ ❤",
    "☝\ufe0f🏽 🤷\u200d♂\ufe0f 🏽\ufe0f🏽": "☝🏽 🤷\u200d♂ 🏽 🏽",
    "ΟΔΟΣ😊 25°C": "οδος 😊 25°c",
}
PIECES = [*CASES, *EMOJI, *"aZ9 -'_.:/&#;\n\u0301\u00ad\u200dé", "word " * 7]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@pytest.mark.parametrize(("text", "expected"), CASES.items(), ids=range(len(CASES)))
def test_raw_text(text, expected):
    assert normalize_text(text) == expected


def test_each_emoji_is_one_token_without_its_selector():
    for first in EMOJI:
        for second in EMOJI:
            expected = f"a {first} {second} b".replace(SELECTOR, "")
            assert normalize_text(f"A{first}{second}b") == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["❤"], [0, 0, 0]), ([HEART], [0, 0, 0]), ([HEART, "❤"], [0, 1, 1])],
)
def test_vectors_may_spell_an_emoji_with_its_selector(words, expected):
    rows = np.eye(2)[: len(words)]
    actual = SentenceEncoder(WordVectors(words, rows)).embed([HEART, "❤", f"love{HEART}"])
    np.testing.assert_array_equal(actual, rows[expected])


def test_basic_handles_only_case_and_punctuation():
    text = "Thanks😊 &amp; Cafe\u0301 http://t.co"
    assert normalize_text(text, "basic") == "thanks😊 amp cafe\u0301 http t co"
    with pytest.raises(W2VError, match="must be 0, 1 or basic, not 'old'"):
        CorpusSettings(normalize="old")


def test_every_character_that_composes_is_known():
    for code in range(0x20000):
        decomposed = unicodedata.normalize("NFD", chr(code))
        if unicodedata.normalize("NFC", decomposed) == chr(code):
            for part in decomposed[1:]:
                assert unicodedata.category(part)[0] == "M" or ord(part) in COMPOSING_LETTERS


@given(texts)
def test_a_block_is_normalised_as_its_words_are(text):
    """Short words take the scalar loops, and long text the vectorized ones."""
    for normalize in ("basic", "full"):
        lines = normalize_block(text.encode(), normalize).decode().split("\n")
        expected = [
            " ".join(normalize_text(word, normalize) for word in line.split(" ")).split()
            for line in text.split("\n")
        ]
        assert [line.split() for line in lines] == expected


def test_a_block_boundary_splits_no_entity_or_url(tmp_path):
    post = "Thanks😊 http://t.co/a&amp;b caf&eacute; "
    count = 3 * BLOCK_BYTES // len(post)
    (tmp_path / "posts.txt").write_text(post * count)
    vocabulary = count_words(tmp_path / "posts.txt", CorpusSettings(normalize=True), min_count=1)
    assert vocabulary.words[1:] == ["thanks", "😊", "café"]
    assert vocabulary.counts[1:].tolist() == [count] * 3


def test_known_words_stay_as_written():
    known = PunctuatedWords(
        ["at&t", "&lt;3", "cafe\u0301", "www.a.org", "t.co", "hi😊", "👍"], True
    )
    text = "AT&amp;T &lt;3 cafe\u0301, the\u0301 www.a.org http://t.co/x hi😊 ho😊 👍🏽"
    expected = "AT&T &lt;3 cafe\u0301 thé www.a.org hi😊 ho 😊 👍🏽"
    assert separate_words(text, True, known).split() == expected.split()
