"""fastText's models, against a file and a reference that are both made by hand."""

import gzip
import io
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2v
from tests.vectors.fasttext_files import (
    BUCKETS,
    COUNTS,
    INPUT,
    SIZE,
    UNSEEN,
    WORDS,
    build_model_bytes,
    compute_vector,
)
from w2v import W2VError, WordVectors
from w2v.info import describe_file
from w2v.io.random_access import RandomAccessFile
from w2v.vectors.formats import fasttext
from w2v.vectors.formats import fasttext as composed

WHOLE = build_model_bytes()
DIM, BUCKET, MAXN, ENTRIES, FIRST_COUNT = 8, 40, 48, 64, 96  # byte offsets
FIRST_VALUE = WHOLE.index(INPUT.tobytes())


def patch_model(*changes):
    data = bytearray(WHOLE)
    for offset, layout, *values in changes:
        struct.pack_into(layout, data, offset, *values)
    return bytes(data)


def assert_as_reference(vectors, words, **ngrams):
    expected = [compute_vector(word, **ngrams) for word in words]
    np.testing.assert_allclose(vectors[words], expected, atol=1e-6)


@pytest.fixture(params=["copied", "mapped"])
def load(tmp_path, request):
    def load(content, limit=None):
        (tmp_path / "model").write_bytes(content)
        return WordVectors.load(tmp_path / "model", limit, mapped=request.param == "mapped")

    return load


@pytest.mark.parametrize("version", [None, 11, 12])
@pytest.mark.parametrize(("minn", "maxn"), [(2, 4), (1, 1), (3, 3)])
def test_known_and_unseen_words_have_fasttexts_vectors(load, version, minn, maxn):
    vectors = load(build_model_bytes(version, minn, maxn))
    assert (vectors.words, vectors.counts.tolist()) == (WORDS, COUNTS)
    assert_as_reference(vectors, WORDS + UNSEEN, minn=minn, maxn=maxn)
    assert np.array_equal(vectors[WORDS], vectors.vectors)


@pytest.mark.parametrize("options", [{"maxn": 0}, {"bucket": 0}])
def test_a_model_without_ngrams_knows_only_its_words(load, options):
    vectors = load(build_model_bytes(**options))
    assert np.array_equal(vectors.vectors, INPUT[: len(WORDS)])
    assert vectors.get("catlike") is None


def test_a_limit_keeps_all_the_ngrams(load):
    vectors = load(WHOLE, 2)
    assert vectors.words == WORDS[:2]
    assert_as_reference(vectors, WORDS[:2] + UNSEEN)


def test_the_result_does_not_depend_on_the_blocks(load, monkeypatch):
    expected = load(WHOLE).vectors
    for name, value in [("MIN_BLOCK_WORDS", 1), ("MAX_BLOCK_WORDS", 3), ("ROWS_PER_READ", 5)]:
        monkeypatch.setattr(composed, name, value)
    monkeypatch.setattr(fasttext, "MAX_ROW_BYTES", 30)
    assert np.array_equal(load(WHOLE).vectors, expected)


def test_a_compressed_piped_or_pickled_model_answers_alike(load, w2v, tmp_path):
    (tmp_path / "model.bin.gz").write_bytes(gzip.compress(WHOLE))
    assert_as_reference(WordVectors.load(tmp_path / "model.bin.gz"), WORDS + UNSEEN)
    assert_as_reference(pickle.loads(pickle.dumps(load(WHOLE))), WORDS + UNSEEN)
    printed = w2v("convert", "-", "-", "кошки", "-header", 0, input=WHOLE).stdout.split()[1:]
    assert list(map(float, printed)) == pytest.approx(compute_vector("кошки"), abs=1e-6)


def test_a_look_up_reads_only_its_own_rows(tmp_path):
    (path := tmp_path / "model").write_bytes(patch_model((FIRST_VALUE, "<f", np.nan)))
    vectors = WordVectors.load(path, mapped=True)
    assert_as_reference(vectors, ["cat", "catlike"])
    with pytest.raises(W2VError, match="model: the word 'the': expected finite numbers"):
        vectors.nearest("cat")


def test_a_model_that_is_overwritten_in_use_says_so(load, tmp_path):
    vectors = load(WHOLE)
    (tmp_path / "model").write_bytes(WHOLE[:200])
    with pytest.raises(W2VError, match="was changed while in use"):
        vectors["catlike"]


def test_writing_gives_the_same_bytes(tmp_path):
    (tmp_path / "model").write_bytes(WHOLE)
    with open(tmp_path / "model", "rb") as stream:
        model = fasttext.read_fasttext(RandomAccessFile("model", stream))
    counts, matrices = list(zip(WORDS, COUNTS, strict=True)), (model.input[:], model.output[:])
    fasttext.write_fasttext(copy := io.BytesIO(), model.arguments, counts, model.tokens, *matrices)
    assert copy.getvalue() == WHOLE


def test_a_model_serves_as_the_start_of_training(tmp_path):
    (tmp_path / "model").write_bytes(WHOLE)
    text = [["the", "cat", "purrs", "naïve"]] * 30
    trained = w2v.train(text, init=tmp_path / "model", freeze=True, sample=0, threads=1)
    assert_as_reference(trained, WORDS)
    assert trained["purrs"].any()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (WHOLE, "fastText model"),
        (build_model_bytes(labels=["__label__a"]), "supervised fastText model"),
    ],
    ids=["plain", "supervised"],
)
def test_info_describes_a_model(tmp_path, content, kind):
    (tmp_path / "model").write_bytes(content)
    facts = describe_file(tmp_path / "model")
    assert (facts["kind"], facts["words"], facts["size"]) == (kind, len(WORDS), SIZE)
    assert (facts["subwords"], facts["settings"]["maxn"]) == (BUCKETS, 4)


REFUSED = [
    (build_model_bytes(labels=["__label__a"]), "is a supervised fastText model"),
    (build_model_bytes(labels=["__label__a"], quantised=True), "is a quantised fastText model"),
    (build_model_bytes(pruned=0), "is a quantised fastText model; use"),
    (build_model_bytes(version=13), "version 13, and w2v reads 11 and 12"),
    (WHOLE[:40], "cut short: the settings"),
    (WHOLE[:FIRST_VALUE], "cut short: the input matrix"),
    (WHOLE[:-1], "cut short: the output matrix"),
    (WHOLE[:FIRST_COUNT].replace(b"the\0", b"x" * 200), "word 1 of 8 has no end"),
    (patch_model((DIM, "<i", 0)), "has dim 0"),
    (patch_model((MAXN, "<i", 10**9)), "maxn 1000000000"),
    (patch_model((BUCKET, "<i", 2**31 - 1)), "input matrix is 45 x 4, and not 2147483655 x 4"),
    (
        patch_model((BUCKET, "<i", 10**9), (FIRST_VALUE - 16, "<q", 10**9 + 8)),
        "16,000,000,... bytes",
    ),
    (patch_model((ENTRIES, "<2i", 2**31 - 1, 2**31 - 1)), "cut short: the dictionary"),
    (patch_model((ENTRIES, "<i", 9)), "counts do not add up"),
    (patch_model((ENTRIES, "<2i", 0, 0)), "holds no vectors"),
    (patch_model((FIRST_COUNT, "<q", -1)), "word 1 has a negative count"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_cannot_be_used_is_refused_by_name(load, content, message):
    with pytest.raises(W2VError, match=f"model: .*{message}"):
        load(content)


@given(st.integers(0, FIRST_VALUE), st.binary(min_size=1, max_size=4))
def test_any_damage_gives_vectors_or_a_message_in_little_memory(tmp_path_factory, offset, noise):
    path = tmp_path_factory.mktemp("damaged") / "model"
    path.write_bytes(patch_model((offset, f"{len(noise)}s", noise)))
    tracemalloc.start()
    try:
        assert np.isfinite(WordVectors.load(path).vectors).all()
    except W2VError as error:
        assert str(error).startswith(str(path))
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 20e6
