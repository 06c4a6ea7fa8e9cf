import pytest

from w2v import W2VError
from w2v.vectors.formats.word_lists import read_word_list, select_known_words

KEYS = {"cat", "dog", "oat", "milk", "oat milk", "Route 9", "Route", "17", "23", "42", "=1"}
KEYS.add("Madrid, Spain")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("cat dog cat", ["cat", "dog"]),
        ("cat\ndog\ncat\n", ["cat", "dog"]),
        ("\ufeffcat \r\n\r\ndog\r", ["cat", "dog"]),
        ("cat 9\ndog 5", ["cat", "dog"]),
        ("Word\tCount\ncat\t9\ndog\t5", ["cat", "dog"]),
        ("</s> 0\noat milk 23\nsoy milk 17\n", ["oat milk"]),
        ("oat milk\ncat\n", ["oat milk", "cat"]),
        ("cat\toat milk\tdog", ["cat", "oat milk", "dog"]),
        ("oat milk\nsoy milk\ncat dog\n", ["oat milk", "cat", "dog"]),
        ("cat unicorn dog", ["cat", "dog"]),
        ("word,count\n</s>,3\noat milk,3\n\\x3d1,2\n", ["oat milk", "=1"]),
        (',item,price\n17,"oat milk",23\n42,cat,1\n', ["oat milk", "cat"]),
        (",0\n17,oat milk\n", ["oat milk"]),
        ("id\tword\n17\tcat\n", ["cat"]),
        ("cat\tword\tdog\noat\n", ["cat", "dog", "oat"]),
        ("Madrid, Spain\ncat\n", ["Madrid, Spain", "cat"]),
        ("Route 9\n", ["Route 9"]),
        ("17 23 42\n", ["17", "23", "42"]),
    ],
)
def test_a_list_gives_its_keys(tmp_path, content, expected):
    (path := tmp_path / "list").write_bytes(content.encode())
    assert select_known_words(path, read_word_list(path), KEYS.__contains__) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "holds no words"),
        ("unicorn", "none of its words"),
        ("id,name\n17,cat", "'id', 'name'"),
    ],
)
def test_a_list_without_a_key_is_refused(tmp_path, content, message):
    (path := tmp_path / "list").write_text(content)
    with pytest.raises(W2VError, match=message):
        select_known_words(path, read_word_list(path), KEYS.__contains__)
