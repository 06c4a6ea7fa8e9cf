import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.corpus import NEWLINE, UNKNOWN, WordIndex, normalize_text, split_words
from w2v.corpus.tokens import to_text

PIECES = [b" ", b"\t", b"\r", b"\n", b"\0", b"\x0b", b"\xa0", b"a", b"b", b"12345678", b"x" * 61]


@given(st.lists(st.sampled_from(PIECES), max_size=400).map(b"".join))
def test_tokens_match_a_regular_expression(text):
    tokens = re.findall(rb"\r\n?|\n|[^ \t\r\n]+", text)
    words = sorted(set(split_words(to_text(text))))
    expected = [NEWLINE if t[0] in b"\r\n" else words.index(to_text(t)) for t in tokens]
    assert WordIndex(words).encode(text).tolist() == expected


def test_words_that_differ_in_one_byte_or_in_length_stay_apart():
    words = [stem * n for stem in "a\0" for n in range(1, 30)]
    words += ["a" * i + "b" + "a" * (n - i) for n in range(30) for i in range(n + 1)]
    assert WordIndex(words).encode(" ".join(words).encode()).tolist() == list(range(len(words)))


def test_an_index_gives_the_first_position_of_a_word():
    index = WordIndex(["b", "two words", "", "a", "b", "</s>"])
    assert index.encode(b"a b two </s>\n").tolist() == [3, 0, UNKNOWN, 5, NEWLINE]
    assert WordIndex([]).encode(b"a </s>").tolist() == [UNKNOWN, UNKNOWN]
    assert index.encode(b"").tolist() == []


def test_an_index_can_normalise():
    index = WordIndex(["it's", "here"], normalize=True)
    assert index.encode("It’s HERE!\r\n".encode()).tolist() == [0, 1, NEWLINE]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, World!", "hello world"),
        (
            "'Tis the dogs' well-known--or not- rock’n’roll",
            "tis the dogs well-known or not rock'n'roll",
        ),
        ("New_York _italic_ a/b 3.14 $5 x+y", "new_york italic a b 3 14 5 x y"),
        ("«Привет», — ΟΔΟΣ.", "привет οδος"),
        ("你好，世界。「서울」의", "你好 世界 서울 의"),
        ("नमस्ते। दुनिया", "नमस्ते दुनिया"),
        ("Cafe\u0301-bar", "café-bar"),
        ("می\u200cخواهم؟", "می\u200cخواهم"),
        ("hy\u00adphen\u00a0no\u200bbreak \u200fmark", "hyphen no break mark"),
        ("Nice 😀!", "nice 😀"),
        ("Caf\udce9.", "caf\udce9"),
        ("-", ""),
        ("", ""),
    ],
)
def test_normalising(text, expected):
    assert normalize_text(text) == expected


@given(st.text(max_size=30))
def test_normalising_twice_changes_nothing(text):
    assert normalize_text(normalize_text(text)) == normalize_text(text)
