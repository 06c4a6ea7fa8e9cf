import gzip
import os
from collections import Counter

import numpy as np
import pytest

from w2v.corpus import (
    DOCUMENT_END,
    LINE_END,
    CorpusSettings,
    Vocabulary,
    count_words,
    encode_corpus,
    encoded,
    text,
)
from w2v.corpus._words import WordTable
from w2v.corpus.string_pool import add_pool, select_words
from w2v.errors import W2VError
from w2v.runtime import resources


def read_all_ids(corpus):
    ids = np.empty(corpus.length, np.uint32)
    corpus.read_into(0, ids)
    return ids


def compute_fingerprint(source, threads=1):
    with encode_corpus(source, threads=threads) as corpus:
        return corpus.fingerprint


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_ids_and_counts_are_exact_on_any_number_of_threads(monkeypatch, read, zipf_lines, threads):
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    assert read(zipf_lines, threads) == [word for line in zipf_lines for word in [*line, "</s>"]]
    vocabulary = count_words(zipf_lines, threads=threads)
    expected = Counter(word for line in zipf_lines for word in line).most_common()
    rows = list(zip(vocabulary.words, vocabulary.counts.tolist(), strict=True))
    assert rows == [("</s>", len(zipf_lines)), *expected]


def test_empty_lines_and_files_end_documents(write):
    files = [write("1", "\na\nb </s>\n \nb"), write("2", "a\nb\n")]
    a, b, line, document = 2, 3, LINE_END, DOCUMENT_END
    first, second = (
        [document, a, line, b, line, line, document, b, document],
        [a, line, b, document],
    )
    with encode_corpus(files) as corpus:
        assert read_all_ids(corpus).tolist() == first + second
        assert corpus.counts.tolist() == np.bincount(first + second).tolist()


def test_the_fingerprint_follows_words_and_lines_alone(write, zipf_lines):
    lines = [" ".join(words) + "\n" for words in zipf_lines]
    shards = [
        write("1", "".join(lines[:100])),
        write("2", "".join(lines[100:]).replace("\n", "\r")),
    ]
    assert compute_fingerprint(zipf_lines) == compute_fingerprint(shards, threads=3)
    others = ["a b a b", "a b b a", "a b a\nb", "a c a c", "b a b a", "a b a b\n\n"]
    assert len({compute_fingerprint(write("3", other)) for other in others}) == len(others)


def test_the_map_drops_words_outside_the_vocabulary():
    with encode_corpus([["a", "b", "c"], []]) as corpus:
        vocabulary = Vocabulary(["</s>", "c", "unseen", "a"], np.array([0, 3, 2, 1]))
        assert corpus.build_id_map(vocabulary)[read_all_ids(corpus)].tolist() == [3, -1, 1, 0, 0]


def test_words_outside_a_given_list_share_an_id():
    with encode_corpus([["x", "a", "y", "z", "a"]], only=["</s>", "unseen", "a"]) as corpus:
        vocabulary = corpus.build_vocabulary(1)
        assert vocabulary.words == ["</s>", "a"]
        assert corpus.build_id_map(vocabulary)[read_all_ids(corpus)].tolist() == [
            -1,
            1,
            -1,
            -1,
            1,
            0,
        ]
        assert len(corpus.counts) == 5


def test_reading_a_range_of_ids():
    with encode_corpus([list("abcd")]) as corpus:
        corpus.read_into(1, ids := np.empty(2, np.uint32))
        corpus.read_into(5, ids[:0])
        assert ids.tolist() == [3, 4]
        with pytest.raises(IndexError):
            corpus.read_into(4, ids)


def test_the_file_has_no_name_and_is_closed_on_failure(tmp_path):
    settings = CorpusSettings(temp_dir=tmp_path)

    def count_open_files():
        links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
        return sum(link.startswith(str(tmp_path)) for link in links)

    with encode_corpus([["a"]], settings):
        assert (os.listdir(tmp_path), count_open_files()) == ([], 1)
    with pytest.raises(W2VError):
        encode_corpus([["a"], [None]], settings)
    assert count_open_files() == 0


def test_a_missing_temporary_directory_names_the_parameter(tmp_path):
    with pytest.raises(W2VError, match=r"gone: .*temp.dir"):
        encode_corpus([["a"]], CorpusSettings(temp_dir=tmp_path / "gone"))


@pytest.mark.parametrize("content", ["", " \n\n", "</s>"])
def test_a_corpus_without_words_is_refused(write, content):
    with pytest.raises(W2VError, match=r"a\.txt: holds no words"):
        encode_corpus(write("a.txt", content))


def test_a_cap_keeps_a_frequent_word_that_comes_late(zipf_lines):
    lines = [*zipf_lines, ["late"] * 500]
    expected = Counter(word for line in lines for word in line).most_common(100)
    vocabulary = count_words(lines, max_vocab=100)
    assert vocabulary.words[1:] == [word for word, _ in expected]
    assert "late" in vocabulary.words
    assert vocabulary == count_words(lines).trimmed(1, 100)


def test_too_many_distinct_words_name_the_remedy(monkeypatch):
    monkeypatch.setattr(encoded, "MAX_DISTINCT_WORDS", 5 << 8)
    with pytest.raises(W2VError, match=r"over 1,280 distinct words; .*`vocabulary`"):
        count_words([map(str, range(2000))], threads=2)


def test_counting_stops_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(encoded, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(resources, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(resources, "get_memory_limit", lambda: 100_000)
    with pytest.raises(W2VError, match=r"distinct words needs .*`vocabulary`"):
        count_words([map(str, range(20_000))], threads=2)


def test_words_are_selected_from_a_string_pool_and_added_to_a_table():
    long = b"x" * 40
    pool = b"a " + long + b" c "
    assert select_words(pool, np.array([2, 0, 1, 0])) == b"c a " + long + b" a "
    assert select_words(pool, np.empty(0, np.intp)) == b""
    assert add_pool(WordTable(), pool + b"a ").tolist() == [2, 3, 4, 2]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("long_word", ["", "x" * 3000])
def test_ranges_that_threads_read_give_the_ids_of_a_stream(
    monkeypatch, tmp_path, zipf_lines, line_end, long_word
):
    monkeypatch.setattr(text, "BLOCK_BYTES", 700)
    lines = [*zipf_lines[:300], [long_word], [], *zipf_lines[300:400]]
    data = ("\ufeff" + line_end.join(map(" ".join, lines))).encode()
    (plain := tmp_path / "text").write_bytes(data)
    (compressed := tmp_path / "text.gz").write_bytes(gzip.compress(data))
    assert sum(bool(block.unread) for block in text.read_blocks(plain, deferred=True)) > 3
    with encode_corpus(plain, threads=2) as actual, encode_corpus(compressed) as expected:
        assert actual.fingerprint == expected.fingerprint
        assert np.array_equal(read_all_ids(actual), read_all_ids(expected))


@pytest.mark.parametrize("rare_word", ["z", "iz"])
def test_a_counted_vocabulary_maps_ids_as_a_listed_one_does(rare_word):
    lines = [["a b", "c", "i\N{COMBINING DOT ABOVE}z" if rare_word == "iz" else "d", "c"]] * 2
    with encode_corpus([*lines, [rare_word, "</s>"]]) as corpus:
        vocabulary = corpus.build_vocabulary(2)
        id_map = corpus.build_id_map(vocabulary)
        listed = Vocabulary(vocabulary.words, vocabulary.counts)
        assert vocabulary.words[:3] == ["</s>", "c", "a b"]
        assert id_map.tolist() == corpus.build_id_map(listed).tolist()
