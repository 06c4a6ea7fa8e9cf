import pytest

from w2v import W2VError
from w2v.vectors.formats.dictionaries import read_dictionary

PAIRS = [("cat", "gatto"), ("cat", "micio"), ("dog", "cane"), ("city", "città")]
FILES = {
    "spaces": "cat gatto\ncat  micio\n\ndog cane\ncity città",
    "comment": "# From a word list\ncat\tgatto\ncat\tmicio\ndog\tcane\ncity\tcittà\n",
    "spreadsheet": "\ufeffTitle;\r\n;\r\nEN;IT\r\ncat;gatto;micio\r\ndog;cane;\r\ncity;città;",
    "quoted list": 'source,target\ncat,"gatto, micio"\ndog,cane\ncity,città\n',
    "list": "cat\tgatto;micio\ndog\tcane\ncity\tcittà\n",
    "pandas": ",a,b\n0,cat,gatto\n1,cat,micio\n2,dog,cane\n3,city,città\n",
    "R": '"en" "it"\n"1" "cat" "gatto"\n"2" "cat" "micio"\n"3" "dog" "cane"\n"4" "city" "città"\n',
    "scores": "cat gatto 0.9\ncat micio 0.1\ndog cane 1\ncity città 1e-3\n",
    "separators": "cat = gatto\ncat = micio\ndog = cane\ncity = città\n",
}


@pytest.fixture
def read_text(tmp_path):
    def read(text):
        (tmp_path / "pairs").write_text(text)
        return read_dictionary(tmp_path / "pairs")

    return read


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_same_pairs(read_text, name):
    assert read_text(FILES[name]) == PAIRS


def test_a_column_of_categories_is_ignored(read_text):
    assert read_text("".join(f"{a}\tnoun\t{b}\n" for a, b in PAIRS * 2)) == PAIRS * 2


def test_phrases_numbers_and_punctuation_stay_whole(read_text):
    pairs = [("ice cream", "gelato"), ("1,000", "1,000"), ("#tag", "#tag"), (",", ","), ("7", "")]
    assert read_text("".join(f"{a}\t{b}\n" for a, b in pairs)) == pairs
    assert read_text("17 4\n18 5\n") == [("17", "4"), ("18", "5")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "pairs: is empty"),
        ("cat\ndog\nhorse\n", "pairs: line 1: expected a word and its translation"),
        ("source,target\n", "pairs: has a header, and no row"),
    ],
)
def test_other_files_are_refused(read_text, text, message):
    with pytest.raises(W2VError, match=message):
        read_text(text)
