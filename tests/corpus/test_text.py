import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import threading
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.corpus import CorpusSettings, read_blocks, resolve_sources, text
from w2v.errors import SettingError, W2VError
from w2v.io import open_output

TEXT = "the café is open\n서울 is far\n"
TOKENS = TEXT.replace("\n", " </s> ").split()


def create_zip(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def create_tar():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return packed.getvalue()


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(" ", "\t"),
        TEXT.replace(" ", "  ").replace("\n", " \n"),
        TEXT.rstrip(),
        TEXT.replace("\n", " </s> ", 1),
    ],
)
def test_ways_of_saving_change_nothing(write, read, variant):
    assert read(write("a.txt", variant)) == TOKENS


@given(st.text("ab \r\n", max_size=40), st.integers(1, 7))
def test_blocks_split_no_word_and_no_line_end(content, size):
    raw = content.encode()
    chunks = [raw[i : i + size] for i in range(0, len(raw), size)]
    blocks = list(text._split_between_words(chunks, "test"))
    assert [word for block in blocks for word in block.text.split()] == raw.split()
    line_ends = sum(len(re.findall(rb"\r\n?|\n", block.text)) for block in blocks)
    assert line_ends == len(raw.splitlines())
    assert [block.ends_file for block in blocks] == [block is blocks[-1] for block in blocks]


def test_a_long_line_comes_in_bounded_blocks(write):
    sizes = [len(block.text) for block in read_blocks(write("a.txt", "word " * 400_000))]
    assert max(sizes) <= text.BLOCK_BYTES + 5
    assert sum(sizes) == 2_000_001


def test_words_stay_whole_up_to_the_limit(write, read):
    word = "x" * (1 << 20)
    assert read(write("a.txt", f"a {word} b {word}")) == ["a", word, "b", word, "</s>"]
    with pytest.raises(W2VError, match=r"b\.txt: the word at byte 2 is longer than 1 MiB"):
        read(write("b.txt", f"a {word}x b"))


def test_odd_bytes_stay_in_their_words(write, read):
    assert read(write("a.txt", b"caf\xe9 a\0b c\x0cd")) == ["caf\udce9", "a\0b", "c\fd", "</s>"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "gb18030", "utf-8"])
def test_encodings_are_decoded_across_blocks(write, read, encoding):
    path = write("a.txt", ("\ufeff" * ("-be" in encoding) + TEXT * 300).encode(encoding))
    assert read(path, encoding=encoding) == TOKENS * 300


def test_a_wrong_encoding_names_the_byte(write, read):
    with pytest.raises(W2VError, match=r"a\.txt: byte 5,003 is not ascii"):
        read(write("a.txt", "a " * 2500 + "café"), encoding="ascii")


@pytest.mark.parametrize("encoding", ["klingon", "zlib", ""])
def test_an_unknown_encoding_is_refused(encoding):
    with pytest.raises(SettingError, match="`encoding="):
        CorpusSettings(encoding)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.encode("utf-16"), "encoding=utf-16"),
        (TEXT.encode("utf-32"), "encoding=utf-32"),
        (TEXT.encode("utf-16-le"), "UTF-16"),
        ("서울 부산".encode("utf-16-be"), "UTF-16"),
        (gzip.compress(b"a"), "gzip"),
        (bz2.compress(b"a"), "bzip2"),
        (lzma.compress(b"a"), "xz"),
        (b"\x28\xb5\x2f\xfd\x04", "zstd"),
        (create_zip({"a": "a"}), "zip"),
        (b"b" + create_tar()[1:], "tar archive whose first header is damaged"),
        (b"1 2\nthe \x9a\x05\x19>\xcd\xcc\x4c\xbe\n", "binary word vectors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bytes_that_are_not_text_are_named(write, read, content, cause):
    with pytest.raises(W2VError, match=rf"a\.txt: .*{cause}"):
        read(write("a.txt", content))


def test_normalising_keeps_lines(write, read):
    path = write("a.txt", "The Café is “open”.\r\n(서울) is far!")
    assert read(path, normalize=True) == TOKENS


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_compressed_text(tmp_path, read, suffix):
    with open_output(tmp_path / f"a{suffix}") as output:
        output.write(TEXT.encode())
    assert read(tmp_path / f"a{suffix}") == TOKENS


def test_a_zip_gives_its_visible_files_in_order(write, read):
    members = {
        "b": "서울 is far",
        "a/": "",
        "a/1": "the café is open",
        "__MACOSX/a": "x",
        ".x": "x",
    }
    assert read(write("a.zip", create_zip(members))) == TOKENS


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: data.replace(b"open", b"shut")]
)
def test_a_damaged_zip_is_refused(write, read, damage):
    with pytest.raises(W2VError, match=r"a\.zip: cannot be unpacked"):
        read(write("a.zip", damage(create_zip({"a": TEXT}, zipfile.ZIP_STORED))))


@pytest.mark.parametrize(
    ("name", "content"), [("a", TEXT.encode()), ("a.zip", create_zip({"a": TEXT}))]
)
def test_a_named_pipe(tmp_path, read, name, content):
    os.mkfifo(pipe := tmp_path / name)
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert read(pipe) == TOKENS


def test_shards_are_never_glued(tmp_path, write, read):
    shards = [
        write("shards/1.txt", "the café is open"),
        write("shards/2.txt", ""),
        write("shards/3/more.gz", gzip.compress("\ufeff서울 is far".encode())),
    ]
    write("shards/.DS_Store", "junk")
    directory = tmp_path / "shards"
    for source in (shards, iter(shards), directory, f"{directory}/*", f"{directory}/**"):
        assert read(source) == TOKENS
    assert resolve_sources(directory).files == tuple(map(str, shards))


def test_a_name_that_looks_like_a_pattern(write, read):
    assert read(write("a[1].txt", TEXT)) == TOKENS


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone.txt", "No such file"), ("*.csv", "no file matches"), ("empty", "holds no files")],
)
def test_a_missing_shard_fails_before_any_is_read(tmp_path, write, name, cause):
    (tmp_path / "empty").mkdir()
    with pytest.raises(W2VError, match=cause):
        resolve_sources([write("a.txt", TEXT), tmp_path / name])


def test_sentences_may_come_once(read):
    assert read(line.split() for line in TEXT.splitlines()) == TOKENS
    assert read([[], ("a",)]) == ["</s>", "a", "</s>"]


@pytest.mark.parametrize(
    ("sentences", "cause"),
    [
        (["the cat sat.", "a dog"], "each sentence as a list of words"),
        (["the cat and/or dog\n"], "each sentence as a list of words"),
        ([["a"], "the cat"], "sentence 2: is one string"),
        ([None, ["a"]], "sentence 1: is not a list of words"),
        ([], "holds no words"),
    ],
)
def test_sentences_of_the_wrong_shape_are_refused(read, sentences, cause):
    with pytest.raises(W2VError, match=cause):
        read(sentences)
