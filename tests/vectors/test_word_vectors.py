import pickle

import numpy as np
import pytest

from w2v import Query, WordVectors
from w2v.errors import SettingError
from w2v.storage.container import pack_words, save_model
from w2v.vectors import Row

WORDS = ["man", "woman", "king", "queen", "Apple"]
VALUES = np.float32([[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 1], [-1, -1, -3]])
ROYAL = WordVectors(WORDS, VALUES)


def test_it_behaves_as_a_collection_of_words():
    assert (len(ROYAL), list(ROYAL), "king" in ROYAL, "King" in ROYAL) == (5, WORDS, True, False)
    assert pickle.loads(pickle.dumps(ROYAL))["king"].tolist() == [1, 0, 1]
    with pytest.raises(KeyError, match="unknown word: pear"):
        ROYAL["pear"]


def test_a_list_of_words_gives_a_matrix():
    assert ROYAL[["king", np.str_("man")]].tolist() == [[1, 0, 1], [1, 0, 0]]
    with pytest.raises(KeyError, match="unknown word: pear"):
        ROYAL["king", "pear"]
    with pytest.raises(TypeError, match="a word must be a str, not int"):
        ROYAL[0]


@pytest.mark.parametrize("form", ["mapped", "model"])
def test_vectors_with_an_open_file_can_be_sent_to_another_process(tmp_path, form):
    if form == "mapped":
        ROYAL.save(tmp_path / "file", binary=True)
    else:
        save_model(tmp_path / "file", "any", {}, {"words": pack_words(WORDS), "vectors": VALUES})
    sent = pickle.loads(pickle.dumps(WordVectors.load(tmp_path / "file", mapped=True)))
    assert sent.nearest("king") == ROYAL.nearest("king")


@pytest.mark.parametrize(
    "matrix_argument",
    [np.hstack([VALUES, VALUES])[:, :3], np.asfortranarray(VALUES), VALUES[::-1].copy()[::-1]],
)
def test_the_matrix_is_c_contiguous_whatever_was_given(matrix_argument):
    matrix = WordVectors(WORDS, matrix_argument).vectors
    assert matrix.flags.c_contiguous
    assert np.array_equal(matrix, VALUES)


def test_the_matrix_can_be_changed_for_new_vectors():
    vectors = WordVectors(WORDS, VALUES.copy())
    vectors.vectors[:] *= 2
    assert WordVectors(WORDS, vectors.vectors).lengths == pytest.approx(2 * ROYAL.lengths)


def test_a_words_vector_is_the_callers_own():
    for vector in (ROYAL["king"], ROYAL.get("king"), ROYAL.get_many(["king"])["king"]):
        vector *= 2
    assert ROYAL["king"].tolist() == [1, 0, 1]


def test_a_vector_may_stand_for_a_word():
    assert ROYAL.nearest(2.0 * ROYAL["man"]) == [("man", 1), *ROYAL.nearest("man")]


def test_each_query_has_a_method():
    assert ROYAL.nearest("man", top=1) == [("king", pytest.approx(0.5**0.5))]
    assert ROYAL.nearest("king", "woman", minus=["man"])[0].word == "queen"
    assert ROYAL.analogy("man", "king", "woman", method="mul")[0].word == "queen"
    assert ROYAL.similarity("king", "queen") == pytest.approx(0.5)
    assert ROYAL.odd_one_out(["man", "Apple", "king"]) == "Apple"
    assert (ROYAL.shortest(1), ROYAL.longest(1)) == ([("man", 1)], [("Apple", 11**0.5)])


@pytest.mark.parametrize(
    "call",
    [
        lambda: ROYAL.nearest(),
        lambda: ROYAL.nearest(["man", "king"]),
        lambda: ROYAL.nearest(np.ones(2)),
        lambda: ROYAL.nearest("man", top=0),
        lambda: ROYAL.analogy("man", "king"),
        lambda: ROYAL.analogy("man", "king", "woman", method="sum"),
        lambda: ROYAL.odd_one_out(["man", "king"]),
        lambda: ROYAL.search([Query.near([-1])]),
        lambda: ROYAL.search([Query.near([0])], candidates=[5]),
        lambda: ROYAL.without_top_directions(3),
        lambda: WordVectors(["one"], VALUES),
    ],
)
def test_a_senseless_request_is_refused(call):
    with pytest.raises(SettingError):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda letters: letters.nearest("a", minus="cab"),
        lambda letters: letters.answer([Query.near("cab")]),
        lambda letters: letters.answer([Query.near(["a"])], candidates="cab"),
        lambda letters: letters.odd_one_out("cab"),
        lambda letters: letters.select("cab"),
        lambda letters: letters.get_many("cab"),
    ],
)
def test_one_word_is_not_taken_for_a_list_of_its_letters(call):
    with pytest.raises(SettingError, match="not the one string 'cab'"):
        call(WordVectors(["a", "b", "c", "cab", "d"], VALUES))


def test_subwords_answer_for_unseen_words():
    class Plurals:
        def compose(self, words):
            return [ROYAL.get(word.removesuffix("s")) for word in words]

    vectors = WordVectors(WORDS, VALUES, subwords=Plurals(), normalize=True)
    assert vectors.nearest("Kings", top=1) == [("king", pytest.approx(1))]
    assert vectors.analogy("man", "king", "womans", top=1)[0].word == "queen"
    assert vectors.similarity("kings", "queens") == pytest.approx(0.5)
    assert vectors.get("pears") is None


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("kign", ["king"]),
        ("KING", ["king"]),
        ("aple", ["Apple"]),
        ("wman", ["man", "woman"]),
        ("qeeen", ["queen"]),
        ("wommann", ["woman"]),
        ("zebra", []),
    ],
)
def test_close_spellings(word, expected):
    assert ROYAL.close_spellings(word) == expected


@pytest.mark.parametrize("count", [0, 2])
def test_removing_directions_matches_the_svd(count):
    values = np.random.default_rng(0).normal(3, range(1, 7), (200, 6)).astype(np.float32)
    centered = values - values.mean(axis=0)
    top = np.linalg.svd(centered).Vh[:count]
    result = WordVectors(list(map(str, range(200))), values).without_top_directions(count)
    np.testing.assert_allclose(result.vectors, centered - centered @ top.T @ top, atol=1e-4)


def compute_reference_classes(values, count):
    classes = np.arange(len(values)) % count
    for _ in range(10):
        scores = np.full((len(values), count), -np.inf)
        for number in set(classes):
            center = values[classes == number].mean(axis=0)
            scores[:, number] = values @ center / np.linalg.norm(center)
        classes = scores.argmax(axis=1)
    return classes


@pytest.mark.parametrize("count", [1, 7, 150, 400])
def test_classes_follow_the_classic_rounds(count):
    values = np.random.default_rng(0).standard_normal((300, 8), np.float32)[:, :5]
    vectors = WordVectors(list(map(str, range(300))), values)
    assert (
        vectors.classes(count).tolist()
        == compute_reference_classes(values.astype(float), count).tolist()
    )


def test_an_empty_class_stays_empty_in_the_classes_file(tmp_path):
    vectors = WordVectors(["</s>", "b", "c"], np.float32([[1, 0], [2, 0], [-1, 0]]))
    vectors.save_classes(tmp_path / "classes", 3)
    assert (tmp_path / "classes").read_text() == "</s> 0\nb 0\nc 2\n"


def test_the_sentence_end_is_no_neighbor():
    vectors = WordVectors(["</s>", "</s>", *WORDS], np.vstack([VALUES[2], VALUES[3], VALUES]))
    assert vectors.nearest("king", top=4) == ROYAL.nearest("king", top=4)
    assert vectors.analogy("man", "king", "woman", top=1, method="mul")[0].word == "queen"
    (neighbors,) = vectors.answer([Query.near(["king"])], 1, candidates=["</s>", "woman"])
    assert neighbors == [("woman", 0)]
    vectors.include_sentence_end = True
    assert vectors.nearest("king", top=1)[0].word == "</s>"


@pytest.mark.parametrize("tokens", [[3, 2, 0, 1, 70], [3, "a", "b", "c", 70], [3, 70, *"abcdefgh"]])
@pytest.mark.parametrize(
    "call",
    [
        lambda vectors: vectors.nearest(3),
        lambda vectors: vectors.nearest("70", minus=[np.int32(3)]),
        lambda vectors: vectors.analogy(3, 70, 70),
        lambda vectors: vectors.answer([Query.near(["70"])], candidates=[3]),
        lambda vectors: vectors.unit_vectors([3]),
        lambda vectors: vectors.select([3, 70]),
        lambda vectors: vectors[[3]],
    ],
)
def test_a_reloaded_integer_token_is_not_taken_for_a_row(tmp_path, tokens, call):
    WordVectors(tokens, np.eye(len(tokens))).save(tmp_path / "file")
    with pytest.raises(SettingError, match=r'3 is ambiguous.*"3" for the word.*Row\(3\)'):
        call(WordVectors.load(tmp_path / "file"))


def test_an_unambiguous_integer_is_accepted():
    nodes = WordVectors(["3", "1", "0", "9", "70"], VALUES)
    assert nodes.nearest(70) == nodes.nearest("70") == nodes.nearest(Row(4))
    assert nodes.nearest(1) == nodes.nearest("1")
    assert nodes.nearest(nodes.row("0")) == nodes.nearest("0")
    assert (nodes[3].tolist(), 2 in nodes, nodes.similarity(3, 1)) == ([1, 0, 0], False, 0)
    assert nodes.answer([Query.near(["3"])], candidates=nodes.rows(["1"])) == [[("1", 0)]]
    for candidates in (range(3), np.array([2])):
        with pytest.raises(SettingError, match="ambiguous"):
            nodes.answer([Query.near(["3"])], candidates=candidates)
    with pytest.raises(KeyError, match="unknown word: 71"):
        nodes.nearest(71)

    text = WordVectors(["man", "woman", "king", "queen", "1"], VALUES)
    assert text.nearest(2) == text.nearest("king")
    assert text.answer([Query.near(["man"])], candidates=range(2)) == [[("woman", 0)]]


KEYS = [
    *["</s>", "steam", "tea_cup_NOUN", "tea_NOUN", "tea_X", "/c/en/oat_milk", "/c/en/milk"],
    *["iPhone", "Über", "\u2581piece", "차/NNG", "차이/NNG", "sku17", "sku170"],
]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("tea", ["tea_NOUN", "tea_X", "tea_cup_NOUN"]),
        ("Milk", ["/c/en/milk", "/c/en/oat_milk"]),
        ("oat milk", ["/c/en/oat_milk"]),
        ("iphone", ["iPhone"]),
        ("über", ["Über"]),
        ("piece", ["\u2581piece"]),
        ("차", ["차/NNG"]),
        ("17", ["sku17"]),
        ("s", []),
        ("", []),
    ],
)
def test_an_unknown_word_suggests_keys(word, expected):
    vectors = WordVectors(KEYS, np.eye(len(KEYS)))
    assert vectors.close_spellings(word) == expected
    with pytest.raises(KeyError) as raised:
        vectors.nearest(word)
    suffix = f" (did you mean {', '.join(expected)}?)" if expected else ""
    assert str(pickle.loads(pickle.dumps(raised.value))) == f"unknown word: {word}{suffix}"


class LabelledVectors(WordVectors):
    pass


def test_a_pickle_keeps_the_subclass_and_its_attributes():
    vectors = LabelledVectors([7, "a\nb"], VALUES[:2], counts=np.array([300, 2]), losses=[0.1])
    vectors.labels = {("a", 1)}
    restored = pickle.loads(data := pickle.dumps(vectors))
    assert (type(restored), restored.labels) == (LabelledVectors, {("a", 1)})
    assert (list(restored), restored.losses) == ([7, "a\nb"], [0.1])
    assert restored.counts.tolist() == [300, 2] and restored[7].tolist() == [1, 0, 0]
    assert b"numpy" not in data and b"WordList" not in data
