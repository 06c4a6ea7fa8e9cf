"""A file that changes while it is in use gives the old answers or one error, and never a crash."""

import gc
import os
from contextlib import contextmanager

import numpy as np
import pytest

from tests.fixtures.make import HERE, SENTENCES, TEXT
from w2v import (
    TaggedSentence,
    Tagger,
    W2VError,
    WordVectors,
    load_language_model,
    score_text,
    train,
    train_tagger,
)
from w2v.io import open_input
from w2v.io.random_access import RandomAccessFile
from w2v.storage.container import pack_words, save_model
from w2v.tagging import training as tagger_training
from w2v.vectors.formats import reading
from w2v.vectors.formats import reading as lazy_binary

CHANGED = "live: was changed while in use"
WORDS = [f"w{row}" for row in range(4000)]


def create_random_vectors(seed):
    return WordVectors(WORDS, np.random.default_rng(seed).standard_normal((4000, 300), np.float32))


OLD, NEW = create_random_vectors(1), create_random_vectors(2)


def truncate(path):
    os.truncate(path, 20)


def rewrite(path):
    """As many bytes as before, with other values."""
    data = np.fromfile(path, np.uint8)
    data[len(data) // 8 :] ^= 1
    with open(path, "r+b") as file:
        file.write(data)


def rewrite_with_the_old_time(path):
    before = path.stat()
    rewrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    path.with_name("next").write_bytes(b"other")
    path.with_name("next").replace(path)


WRITES = [truncate, rewrite, rewrite_with_the_old_time]
METADATA_CHANGES = [
    replace,
    os.remove,
    lambda path: path.rename(path.with_name("away")),
    lambda path: path.chmod(0o400),
    lambda path: os.link(path, path.with_name("link")),
]


def wait_for_clock_tick(path):
    """Waits for the clock's next tick, since some kernels give files a coarse time."""
    probe = path.with_name("probe")
    probe.touch()
    while probe.stat().st_ctime_ns <= path.stat().st_ctime_ns:
        probe.touch()
    return path


@pytest.fixture
def binary(tmp_path):
    OLD.save(tmp_path / "live", binary=True)
    return wait_for_clock_tick(tmp_path / "live")


@pytest.fixture(params=sorted(HERE.glob("version*")), ids=lambda directory: directory.name)
def stored(request, tmp_path):
    return lambda name: wait_for_clock_tick((request.param / name).copy(tmp_path / "live"))


@pytest.mark.parametrize("write", WRITES)
def test_mapped_vectors_notice_a_write(binary, write):
    vectors = WordVectors.load(binary, mapped=True)
    assert vectors.nearest("w1") == OLD.nearest("w1")
    write(binary)
    for query in (
        lambda: vectors.nearest(OLD["w1"]),
        lambda: vectors["w9"],
        lambda: vectors.vectors,
    ):
        with pytest.raises(W2VError, match=CHANGED):
            query()


@pytest.mark.parametrize("change", METADATA_CHANGES)
def test_mapped_vectors_outlive_their_name(binary, change):
    vectors = WordVectors.load(binary, mapped=True)
    change(binary)
    assert vectors.nearest("w1") == OLD.nearest("w1")


@pytest.mark.parametrize("write", WRITES)
def test_a_write_in_the_middle_of_a_search(binary, monkeypatch, write):
    vectors, read = WordVectors.load(binary, mapped=True), lazy_binary.read_binary_rows

    def write_and_read(descriptor, starts, values):
        if starts[0] > binary.stat().st_size / 2:
            write(binary)
        return read(descriptor, starts, values)

    monkeypatch.setattr("w2v.runtime.resources._get_cached_core_count", lambda: 1)
    monkeypatch.setattr(lazy_binary, "read_binary_rows", write_and_read)
    with pytest.raises(W2VError, match=CHANGED):
        vectors.nearest("w1")


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("options", [{"binary": True}, {"header": False}])
def test_a_write_while_vectors_are_loaded(tmp_path, monkeypatch, write, options):
    OLD.save(path := tmp_path / "live", **options)
    wait_for_clock_tick(path)
    read = reading.RowReader.read
    monkeypatch.setattr(reading.RowReader, "read", lambda reader: (write(path), read(reader))[1])
    with pytest.raises(W2VError, match=CHANGED):
        WordVectors.load(path)


@pytest.mark.parametrize("form", ["binary", "model"])
def test_a_rename_while_a_file_is_opened_mixes_nothing(tmp_path, monkeypatch, form):
    for vectors, path in ((OLD, tmp_path / "live"), (NEW, tmp_path / "next")):
        if form == "binary":
            vectors.save(path, binary=True)
        else:
            save_model(path, "toy", {}, {"words": pack_words(WORDS), "vectors": vectors.vectors})

    @contextmanager
    def open_and_replace(location):
        with open_input(location) as stream:
            (tmp_path / "next").replace(location)
            yield stream

    monkeypatch.setattr("w2v.vectors.formats.opening.open_input", open_and_replace)
    assert np.array_equal(WordVectors.load(tmp_path / "live", mapped=True).vectors, OLD.vectors)


@pytest.mark.parametrize("write", WRITES)
def test_subwords_notice_a_write(stored, write):
    vectors = WordVectors.load(path := stored("subwords.w2v"))
    before = vectors.nearest("cat")
    write(path)
    assert vectors.nearest("cat") == before
    with pytest.raises(W2VError, match=CHANGED):
        vectors["cats"]


@pytest.mark.parametrize("change", METADATA_CHANGES)
def test_subwords_outlive_their_name(stored, change):
    vectors = WordVectors.load(path := stored("subwords.w2v"))
    before = WordVectors.load(path)["cats"]
    change(path)
    assert np.array_equal(vectors["cats"], before)


@pytest.mark.parametrize("write", WRITES)
def test_a_tagger_notices_a_write(stored, write):
    tagger = Tagger.load(path := stored("places.tagger"))
    write(path)
    with pytest.raises(W2VError, match=CHANGED):
        tagger.tag(SENTENCES)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("name", ["ngram.lm", "rnn.lm"])
def test_a_language_model_no_longer_needs_its_file(stored, name, write):
    model = load_language_model(path := stored(name))
    before = score_text(model, TEXT).perplexity
    write(path)
    assert score_text(model, TEXT).perplexity == before


@pytest.mark.parametrize("write", WRITES)
def test_a_warm_start_notices_a_write(stored, write):
    vectors = WordVectors.load(path := stored("plain.w2v"))
    write(path)
    with pytest.raises(W2VError, match=CHANGED):
        train(TEXT, init=vectors)


@pytest.mark.parametrize("mapped", [False, True])
def test_a_write_during_training_does_not_cost_the_tagger(stored, tmp_path, monkeypatch, mapped):
    before = WordVectors.load(path := stored("subwords.w2v"))
    word = "cat" if mapped else "cats"
    expected = before[word]
    if mapped:
        before.save(path, binary=True)
    fit = tagger_training.fit
    monkeypatch.setattr(tagger_training, "fit", lambda *a, **k: (truncate(path), fit(*a, **k)))
    examples = [TaggedSentence(["the", "cats"], ["O", "B"])] * 4
    vectors = WordVectors.load(path, mapped=mapped)
    train_tagger(examples, vectors=vectors, hidden=2, iter=1).save(tmp_path / "tagger")
    assert np.array_equal(Tagger.load(tmp_path / "tagger").lexicon.vectors[word], expected)


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("subwords.w2v", lambda path: WordVectors.load(path).nearest("cats")),
        ("ngram.lm", lambda path: score_text(load_language_model(path), TEXT)),
        ("places.tagger", lambda path: Tagger.load(path).tag(["the cat saw Paris"])),
    ],
)
def test_a_model_that_is_dropped_closes_its_file_at_once(stored, name, use):
    path = stored(name)
    gc.collect()
    gc.disable()
    try:
        before = os.listdir("/proc/self/fd")
        use(path)
        assert os.listdir("/proc/self/fd") == before
    finally:
        gc.enable()


def test_a_command_that_is_asked_again_fails_with_one_line(binary, w2v):
    with w2v.start("distance", "live", "-top", 1) as process:
        process.stdin.write(b"w1\n")
        process.stdin.flush()
        assert OLD.nearest("w1")[0].word.encode() in process.stdout.readline()
        truncate(binary)
        out, err = process.communicate(b"w1\n", timeout=60)
    assert (process.returncode, out, err.count(b"\n")) == (1, b"", 1)
    assert CHANGED in err.decode()


def test_only_an_unread_regular_file_has_random_access(binary):
    with binary.open("rb") as stream:
        assert RandomAccessFile.from_regular_file("live", stream).size == binary.stat().st_size
        stream.read(5)
        assert RandomAccessFile.from_regular_file("live", stream) is None
