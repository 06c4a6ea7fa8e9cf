"""The layouts in which rated pairs are published, filled with made-up rows."""

import pytest

from w2v import W2VError
from w2v.evaluation.ratings import read_pairs

WORDS = [(f"left{n // 2}", f"right{n}") for n in range(40)]
SENTENCES = [(f'"Go {n}, he said.', f'He said "go {n}"') for n in range(40)]
SCORES = [n * 7 % 11 / 2 for n in range(40)]

# A name, the header and a row, with | for the tabs.
SENTENCE_SETS = {
    "STS Benchmark": ("", "main-{genre}|{genre}s|{year}|{n:04}|{score}|{a}|{b}{sources}"),
    "its companion": ("", "{genre}|2014|{n:04}|{score}|{a}|{b}"),
    "KorSTS": (
        "genre|filename|year|id|score|sentence1|sentence2",
        "main-{genre}|{genre}s|{year}|{n:04}|{score}|{a}|{b}",
    ),
    "GLUE": (
        "index|genre|filename|year|old_index|source1|source2|sentence1|sentence2|score",
        "{n}|{genre}|{genre}s|{year}|{other}|none|none|{a}|{b}|{score}",
    ),
    "Hugging Face": ("sentence1|sentence2|label|idx", "{a}|{b}|{score}|{n}"),
    "SICK": (
        "pair_ID|sentence_A|sentence_B|relatedness_score|entailment_judgment",
        "{other}|{a}|{b}|{score}|{genre}",
    ),
    "SICK without its header": ("", "{n}|{a}|{b}|{score}|{genre}"),
    "MRPC": ("Quality|#1 ID|#2 ID|#1 String|#2 String", "{score}|{other}|{other}|{a}|{b}"),
}
WORD_SETS = {
    "SimLex": (
        "word1|word2|POS|SimLex999|conc(w1)|concQ|SimAssoc333|SD(SimLex)",
        "{a}|{b}|A|{score}|2.72|2|1|0.41",
    ),
    "SimVerb": ("", "{a}|{b}|V|{score}|{genre}"),
    "WordSim's raters": ("Word 1|Word 2|Human (mean)|1|2|3", "{a}|{b}|{score}|9|6|8"),
    "WordSim by relation": ("", "{genre}|{a}|{b}|{score}"),
    "a part of speech for each": ("", "{a}|n|{b}|v|{score}"),
    "the score between": ("", "{a}|{score}|{b}"),
    "a title with a number": ("Ratings of the year 2024", "{a} x|{b}|{score}"),
}
AMBIGUOUS_SETS = {
    "Rare Words' raters": ("", "{a}|{b}|{score}|7|{other}"),
    "two scores": ("word1|word2|similarity|relatedness", "{a}|{b}|{score}|{score}"),
    "three texts": ("", "{a}|{b}|{b}s|{score}"),
    "words and their contexts": ("", "{a}|n|{b}|n|the {a} x|the {b} y|{score}"),
    "ids that are no row numbers": ("", "{other}|{a}|{b}|{score}"),
    "row numbers and no score": ("", "{n}|{a}|{b}"),
    "whole numbers alone": ("", "{other}|{other}|3"),
}


def write_set(directory, header, row, pairs):
    rows = (
        row.format(
            a=a,
            b=b,
            n=n,
            score=SCORES[n],
            other=n * 13 % 31,
            genre=["news", "forum", "captions"][n % 3],
            year="2012test" if n < 9 else "2015",
            sources="|one site|another site" * (n > 30),
        )
        for n, (a, b) in enumerate(pairs)
    )
    (directory / "set").write_text("\n".join([header, *rows]).replace("|", "\t"))
    return directory / "set"


@pytest.mark.parametrize("name", [*SENTENCE_SETS, *WORD_SETS])
def test_a_header_or_the_values_settle_the_columns(tmp_path, name):
    pairs = SENTENCES if name in SENTENCE_SETS else WORDS
    path = write_set(tmp_path, *(SENTENCE_SETS | WORD_SETS)[name], pairs)
    rated = read_pairs(path, sentences=name in SENTENCE_SETS)
    assert [(a.removesuffix(" x"), b) for a, b in rated.pairs] == pairs
    assert rated.ratings == SCORES


@pytest.mark.parametrize("name", AMBIGUOUS_SETS)
def test_two_readings_are_refused_with_the_first_row(tmp_path, name):
    with pytest.raises(W2VError, match=r"line 2: .* found '(left)?0', .* `columns=A B SCORE`"):
        read_pairs(write_set(tmp_path, *AMBIGUOUS_SETS[name], WORDS))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("index|year|old_index|sentence1|sentence2", "{n}|2014|{other}|{a}|{b}"),
        ("|word1|word2", "{n}|{a}|{b}"),
        ("", "{a}|{b}"),
    ],
)
def test_a_table_without_scores_is_not_told_to_choose_columns(tmp_path, header, row):
    with pytest.raises(
        W2VError, match=r"line 2: expected one pair and one score, and found [^;]*$"
    ):
        read_pairs(write_set(tmp_path, header, row, WORDS))


@pytest.mark.parametrize("row", ["{n}|{other}|{score}", "{score}|{n}|{other}"])
def test_items_may_be_numbers(tmp_path, row):
    rated = read_pairs(write_set(tmp_path, "", row, WORDS))
    assert (rated.pairs[1], rated.ratings) == (("1", "13"), SCORES)


def test_a_name_does_not_stand_in_for_a_missing_sentence(tmp_path):
    with pytest.raises(W2VError, match="`columns=A B SCORE`"):
        read_pairs(
            write_set(tmp_path, "", "all|path{other}|{score}||{b}", SENTENCES), sentences=True
        )


def test_json_lines_are_named(tmp_path):
    (tmp_path / "set").write_text('{"sentence1": "a b", "sentence2": "c d", "score": 2.5}\n')
    with pytest.raises(W2VError, match="holds JSON lines"):
        read_pairs(tmp_path / "set", sentences=True)


def test_an_unquoted_comma_does_not_cut_the_last_sentence(tmp_path):
    (tmp_path / "set").write_text("4.5,a cat,a dog\n2,a cow,a car\n3,yes,no, never\n")
    with pytest.raises(W2VError, match="line 3: expected 3 columns"):
        read_pairs(tmp_path / "set", sentences=True)
