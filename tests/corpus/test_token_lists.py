import numpy as np
import pytest

from w2v import W2VError
from w2v.corpus import CorpusSettings, count_words, encode_corpus, learn_phrases
from w2v.corpus._token_lines import TokenLines

ODD_TOKENS = [
    "oat milk",
    " lead",
    "a\tb",
    "\n",
    "\r\n",
    "caf\xe9 noir",
    "x" * 300 + " y",
    "\udcff .",
]


def test_tokens_keep_their_white_space():
    assert count_words([ODD_TOKENS, ["oat", "milk"]]).words == ["</s>", *ODD_TOKENS, "oat", "milk"]


@pytest.mark.parametrize("only", [None, ODD_TOKENS])
def test_such_tokens_find_their_entries(only):
    with encode_corpus([ODD_TOKENS], only=only) as corpus:
        entries = corpus.build_id_map(corpus.build_vocabulary(1))[next(corpus.read_blocks())]
    assert entries.tolist() == [*range(1, len(ODD_TOKENS) + 1), 0]


def test_normalising_treats_tokens_as_text():
    words = count_words([["New York", "A\tb!"]], CorpusSettings(normalize=True)).words
    assert words == ["</s>", "new", "york", "a", "b"]


def test_written_text_has_one_word_for_each_token(tmp_path):
    learn_phrases([["oat milk", "tea"]], tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text().split() == ["oat_milk", "tea"]


@pytest.mark.parametrize(
    ("sentence", "line"),
    [
        ([], b"\n"),
        ([0, -7, 2**63 - 1, -(2**63), 2**70], b"0 -7 %d %d %d\n" % (2**63 - 1, -(2**63), 2**70)),
        (np.array([3, 2**64 - 1], np.uint64), b"3 %d\n" % (2**64 - 1)),
        ((np.int8(-3), np.str_("user"), np.uint32(4)), b"-3 user 4\n"),
        (np.arange(6).reshape(3, 2)[:, 1], b"1 3 5\n"),
        (np.array(["a", "\xe9"]), "a \xe9\n".encode()),
        (range(2), b"0 1\n"),
    ],
)
def test_the_line_of_a_list(sentence, line):
    lines = TokenLines()
    lines.add(sentence)
    assert (len(lines), lines.take(), lines.take()) == (len(line), line, b"")


@pytest.mark.parametrize(
    ("sentences", "cause"),
    [
        ([["a"], [1.0]], "sentence 2: .* a string or an integer, not 1.0"),
        ([[True]], "not True"),
        ([["a", None]], "not None"),
        ([[b"a"]], "not b'a'"),
        (np.zeros((2, 2, 2), int), "sentence 1: is not a list of words"),
        ([1, 2], "sentence 1: is not a list of words"),
        ([[1], ["a"], ["2"]], "sentence 3: some tokens are integers .* such as '2'"),
    ],
)
def test_other_tokens_are_refused(sentences, cause):
    with pytest.raises(W2VError, match=cause):
        count_words(sentences)
