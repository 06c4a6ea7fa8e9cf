"""A word is the same word in every command."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2v
from w2v import SentenceEncoder, Sif, Vocabulary, WordVectors
from w2v.corpus import PhraseTable, WordIndex, apply_phrases
from w2v.corpus.normalize import PunctuatedWords, separate_words
from w2v.evaluation.completion.tokenizer import VocabularyTokenizer
from w2v.evaluation.lookup import find_rows
from w2v.lm import Mixture
from w2v.tagging.lexicon import RESERVED, Lexicon

WORDS = ["c", "c++", "c#", ".net", "net", "u.s.", "u", "s", ",", ":)", "3.", "3", "14", "a\xa0b"]
DOTTED = "İzmir".lower()


def create_one_hot(words, **options):
    return WordVectors(words, np.eye(len(words)), **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("c++ c# c", "c++ c# c"),
        ("C++, (C#).", "c++ c#"),
        ("c++/c# c++-based c--", "c++ c# c++ c"),
        ("“.NET”, c.net", ".net c net"),
        ("U.S., u.s", "u.s. u s"),
        ("c , c, :) ?!", "c , c :)"),
        ("3.14 3.", "3 14 3."),
        ("a\xa0b c\xa0u", "a\xa0b c u"),
    ],
)
def test_embed_keeps_the_punctuation_of_known_words(text, words):
    vectors = create_one_hot(WORDS)
    expected = vectors[words.split(" ")].mean(axis=0)
    np.testing.assert_allclose(SentenceEncoder(vectors).embed([text])[0], expected, atol=1e-6)


@given(st.text("aİ+-’\xad\xa0, \n😀"), st.lists(st.text("aİ+-’\xad\xa0,😀", min_size=1)))
def test_no_known_token_and_no_line_is_lost(text, words):
    known = [*words, *text.replace("\n", " ").split(" ")[::2]]
    result = separate_words(text, True, PunctuatedWords(known, True))
    for before, after in zip(text.split("\n"), result.split("\n"), strict=True):
        assert set(before.split(" ")) & set(known) <= {"", *after.split(" ")}
    assert separate_words(text, True, PunctuatedWords(["z+"], True)) == separate_words(text, True)


@pytest.mark.parametrize(
    ("token", "word"),
    [
        ("C++", "c++"),
        ("c++,", "c++"),
        ("(C#).", "c#"),
        (".NET,", ".net"),
        ("(U.S.),", "u.s."),
        ("a\xa0b", "a\xa0b"),
        ("İZMİR", "izmir"),
    ],
)
def test_completion_and_the_tagger_find_the_same_word(token, word):
    vectors = create_one_hot([*(word for word in WORDS if word != ","), "izmir"])
    assert VocabularyTokenizer(vectors).tokenize(token) == [word]
    rows = Lexicon(vectors.size, vectors, [], []).encode([[token]]).distinct.vectors
    assert vectors.word(rows.argmax()) == word


def test_the_turkish_capital_lowers_to_a_plain_i():
    assert w2v.normalize_text("İZMİR İzmir I\u0307zmir") == "izmir izmir izmir"
    assert WordIndex(["izmir"], normalize=True).encode("İzmir".encode()).tolist() == [0]


@pytest.mark.parametrize("stored", ["izmir", DOTTED])
@pytest.mark.parametrize("query", ["izmir", DOTTED, "İzmir", "İZMİR"])
def test_either_lower_case_is_found(stored, query):
    vectors = create_one_hot(["a", stored, stored + "++"], normalize=True)
    assert vectors.row(query) == 1
    assert find_rows([query], vectors, case_sensitive=False) == {query: 1}
    assert SentenceEncoder(vectors).embed([query, "İzmir++,"]).argmax(axis=1).tolist() == [1, 2]
    sif = Sif.from_counts(vectors, Vocabulary(["</s>", query], np.array([0, 9])))
    assert (sif.weights < 1).tolist() == [False, True, False]


def test_both_lower_cases_keep_their_own_rows():
    words = [DOTTED, "izmir"]
    assert create_one_hot(words).rows(words).tolist() == [0, 1]
    assert WordIndex(words).encode(" ".join(words).encode()).tolist() == [0, 1]


def test_a_language_model_finds_its_dotted_words():
    model = w2v.train_ngram([[DOTTED, "a"], ["a", "b"]])
    for scorer in (model, Mixture([model, model])):
        score = w2v.score_text(scorer, [["İzmir", "a"]], w2v.CorpusSettings(normalize=True))
        expected = w2v.score_text(model, [[DOTTED, "a"]]).log_probability
        assert (score.unknown, score.log_probability) == (0, pytest.approx(expected))


def test_a_tagger_finds_its_dotted_words_and_features():
    features = Lexicon(1, None, [DOTTED], ["^" + DOTTED[:3]]).encode([["İzmir"]]).distinct
    assert (features.words[0], features.orthography[0, -1]) == (RESERVED, RESERVED)


def test_a_phrase_table_joins_its_dotted_words(tmp_path):
    rows = f"# -normalize 1\n1 {DOTTED} port 9 200\n2 {DOTTED}_port tax 5 100\n"
    (tmp_path / "table").write_text(rows)
    table = PhraseTable.load(tmp_path / "table")
    apply_phrases(table, [["İzmir", "port", "tax"]], tmp_path / "joined")
    assert (tmp_path / "joined").read_text().split() == ["izmir_port_tax"]


def test_counts_choose_among_casings():
    words = ["Apple", "apple"]
    assert find_rows(["APPLE"], create_one_hot(words), False) == {"APPLE": 0}
    assert find_rows(["APPLE"], create_one_hot(words, counts=np.array([1, 9])), False) == {
        "APPLE": 1
    }
