import numpy as np
import pytest

from w2v.corpus import Vocabulary
from w2v.errors import SettingError, W2VError

VOCABULARY = Vocabulary(["</s>", "the", "no\xa0break", "caf\udce9"], np.array([1, 2**40, 3, 3]))
FILE = b"</s> 1\nthe 1099511627776\nno\xc2\xa0break 3\ncaf\xe9 3\n"


def test_the_classic_file(tmp_path):
    VOCABULARY.save(tmp_path / "vocab")
    assert (tmp_path / "vocab").read_bytes() == FILE


@pytest.mark.parametrize(
    "variant",
    [
        FILE,
        b"\xef\xbb\xbf" + FILE.replace(b"\n", b"\r\n"),
        FILE.replace(b"\n", b"\r").replace(b" ", b"\t"),
        b"word;count\n;\n" + FILE.replace(b" ", b";"),
        FILE.replace(b" ", b",").replace(b"the", b'"the"'),
        b"Counts of words\nword, count\n" + FILE.replace(b" ", b", "),
        b"Word\tCount\n\n" + FILE.rstrip(),
        b"no\xc2\xa0break 3\ncaf\xe9 3\n</s> 1\nthe 1099511627776\n",
    ],
)
def test_loading(write, variant):
    assert Vocabulary.load(write("vocab", variant)) == VOCABULARY


def test_quotation_marks_are_text_unless_every_row_has_them(write):
    assert Vocabulary.load(write("vocab", '"word"\t"count"\n"a"\t"1"')).words[1:] == ["a"]
    assert Vocabulary.load(write("vocab", '"a" 2\n"b c" 1')).words[1:] == ["a", "b c"]
    assert Vocabulary.load(write("vocab", 'a\t3\n"a"\t2\nb\t1')).words[1:] == ["a", '"a"', "b"]


@pytest.mark.parametrize(
    "text",
    [
        ",word,count\n0,7,30.0\n1,8,20.0\n2,,\n",
        ",0,1\n0,7,30\n1,8,20\n",
        ",count\n7,30\n8,20\n",
        '"word" "n"\n"1" "7" 30\n"2" "8" 20\n',
        "count,item\n30,7\n20,8\n",
        "rank\tcount\ttoken\tnote\n1\t30\t7\tx\n2\t20\t8\t\n",
    ],
)
def test_columns_are_found_by_name(write, text):
    expected = Vocabulary(["</s>", "7", "8"], np.array([0, 30, 20]))
    assert Vocabulary.load(write("vocab", text)) == expected


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_a_saved_table_is_read_back_exactly(tmp_path, suffix):
    words = ["</s>", "a, b", " mug ", "a\tb\n", '"c"', '"', "=1+1", "\\x3d", 'd\\"', "7"]
    saved = Vocabulary(words, np.arange(len(words))[::-1])
    saved.save(tmp_path / f"vocab.{suffix}")
    assert not (tmp_path / f"vocab.{suffix}").read_bytes().startswith(b"</s>")
    assert Vocabulary.load(tmp_path / f"vocab.{suffix}") == saved


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"token": "a", "count": 1}]', "expected records with the fields word, count"),
        ('{"word": "a", "count": 1.5}', "row 1: expected a new word and its count"),
        ('{"word": "a", "count": 1}\n{"word', "is damaged or truncated"),
    ],
)
def test_bad_json_is_refused(write, text, cause):
    with pytest.raises(W2VError, match=f"vocab.json: {cause}"):
        Vocabulary.load(write("vocab.json", text))


def test_names_with_blanks_come_back_as_they_were_saved(tmp_path):
    words = ["</s>", "Oat Milk, 1 l", "size 10", " mug ", "a\tb", '"c"', "d,"]
    saved = Vocabulary(words, np.arange(len(words))[::-1])
    saved.save(tmp_path / "vocab")
    assert Vocabulary.load(tmp_path / "vocab") == saved
    with pytest.raises(W2VError, match="holds a line break"):
        Vocabulary(["</s>", "a 1\nb"], np.array([1, 1])).save(tmp_path / "vocab")


def test_a_missing_sentence_end_is_added(write):
    assert Vocabulary.load(write("vocab", "a 1")) == Vocabulary(["</s>", "a"], np.array([0, 1]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a 1\nb\n", "line 2: expected WORD COUNT"),
        ("a 1\nb,1\nc 1\n", "line 2: expected WORD COUNT"),
        ("word,count\na,\nb,1\nc,1\n", "line 2: expected"),
        ("a -1\n", "line 1: expected"),
        ("a 1.5\n", "line 1: expected"),
        ("a ²\n", "line 1: expected"),
        ("a " + "9" * 5000, "line 1: expected"),
        ("a 1\n\na 2\n", "line 3: 'a' is listed twice"),
        (f"a {2**62}\nb {2**62}", "the counts add up"),
        ("a 1\n".encode("utf-16"), "line 1: is UTF-16"),
        ("word,count\na,1e3\n", "line 2: .* found 'a', '1e3'"),
        ("word,count\n", "has no rows"),
        ("0,a,5\n1,b,4\n", "line 1: .*'0', 'a', '5'; name the two columns word and count"),
        ("word,train,test\na,5,1\n", "line 2: .*'a', '5', '1'; name the two columns"),
        ("</s> 3\n", "lists no words"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_refused(write, content, cause):
    with pytest.raises(W2VError, match=f"vocab: {cause}"):
        Vocabulary.load(write("vocab", content))


def test_trimming_spares_the_sentence_end():
    assert VOCABULARY.trimmed(3) == VOCABULARY
    assert VOCABULARY.trimmed(4).words == ["</s>", "the"]
    assert VOCABULARY.trimmed(1, max_vocab=2).words == VOCABULARY.words[:3]


def test_trimming_everything_is_refused():
    with pytest.raises(W2VError, match=r"no word reaches `min_count=\d+`: the highest count is 1,"):
        VOCABULARY.trimmed(10**30)
    with pytest.raises(SettingError, match="`max_vocab`"):
        VOCABULARY.trimmed(1, 0)
