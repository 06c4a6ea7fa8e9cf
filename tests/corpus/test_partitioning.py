import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v import CorpusSettings, W2VError
from w2v.corpus import encode_corpus, partitioning, read_blocks, resolve_sources
from w2v.corpus.partitioning import partition_sources

SETTINGS = CorpusSettings()
TEXTS = st.lists(st.sampled_from(["a", "é", "\ufeff", " ", "\t", "\n", "\r", "\r\n"])).map("".join)


def read_bytes(source, settings=SETTINGS):
    return b"".join(block.text for block in read_blocks(source, settings))


def read_partitions(source, count, settings=SETTINGS):
    return [
        read_bytes(s, settings) for s in partition_sources(resolve_sources(source), settings, count)
    ]


@given(st.lists(TEXTS, min_size=1, max_size=4), st.integers(1, 9))
def test_the_partitions_in_order_are_the_whole_text(tmp_path_factory, texts, count):
    directory = tmp_path_factory.mktemp("partitions")
    for number, text in enumerate(texts):
        (directory / str(number)).write_bytes(text.encode())
    parts = read_partitions(directory, count)
    assert len(parts) == count
    assert b"".join(parts) == read_bytes(directory)
    assert [word for part in parts for word in part.split()] == read_bytes(directory).split()
    assert sum(part.count(b"\r\n") for part in parts) == read_bytes(directory).count(b"\r\n")


def test_one_file_is_split_evenly_at_line_ends(tmp_path):
    (tmp_path / "text").write_text("one two three\n" * 300)
    lines = [part.decode().splitlines() for part in read_partitions(tmp_path / "text", 3)]
    assert [len(part) for part in lines] == pytest.approx([100] * 3, abs=1)
    assert {line for part in lines for line in part} == {"one two three"}


def test_one_long_line_is_split_between_words(tmp_path, monkeypatch):
    monkeypatch.setattr(partitioning, "MAX_WORD_BYTES", 50)
    (tmp_path / "text").write_text("word " * 300)
    parts = read_partitions(tmp_path / "text", 3)
    assert [part.count(b"word") for part in parts] == pytest.approx([100] * 3, abs=1)
    assert [part.count(b"\n") for part in parts] == [0, 0, 1]


def test_compressed_and_utf16_files_are_not_split(tmp_path):
    for name in "abcd":
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(f"{name}\n".encode()))
    assert read_partitions(tmp_path, 2) == [b"a\nb\n", b"c\nd\n"]
    (tmp_path / "wide").write_text("a b\n" * 9, "utf-16")
    parts = read_partitions(tmp_path / "wide", 3, CorpusSettings(encoding="utf-16"))
    assert sorted(parts) == [b"", b"", b"a b\n" * 9]


def test_a_partition_may_be_empty(tmp_path):
    (tmp_path / "text").write_text("word\n")
    with encode_corpus(partition_sources(resolve_sources(tmp_path), SETTINGS, 2)[1]) as corpus:
        assert corpus.length == 0


def test_every_reader_refuses_a_file_that_is_not_text(tmp_path):
    (tmp_path / "text").write_bytes(gzip.compress(b"a b\n" * 999, 0))
    for partition in partition_sources(resolve_sources(tmp_path), SETTINGS, 2):
        with pytest.raises(W2VError, match="holds gzip data"):
            read_bytes(partition)
