import gc
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from w2v.errors import W2VError
from w2v.storage import tensors
from w2v.storage.container import (
    deserialize_model,
    is_model,
    open_model,
    pack_words,
    save_model,
    serialize_model,
)

MATRIX = np.arange(60, dtype=np.float32).reshape(10, 6)
WORDS = ["</s>", "서울", "caf\udce9", "line\u2028separator"]
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def save(path, **details):
    save_model(path, "toy", details, {"matrix": MATRIX[:, :4], "words": pack_words(WORDS)})
    return path


@pytest.mark.parametrize("name", ["model", "model.gz"])
def test_a_round_trip(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tensors, "BLOCK_BYTES", 40)
    monkeypatch.setattr(tensors, "SLICE_BYTES", 70)
    with open_model(save(tmp_path / name, size=4), "toy") as model:
        assert (model.details["size"], model.version, model.read_words()) == (4, 3, WORDS)
        assert ("matrix" in model, "other" in model) == (True, False)
        assert model.get_shape("matrix") == (10, 4)
        assert np.array_equal(model.read_tensor("matrix"), MATRIX[:, :4])
        model.read_into("matrix", corner := np.empty((7, 3), np.float32))
        assert np.array_equal(corner, MATRIX[:7, :3])


def test_serialized_bytes_are_those_of_the_file(tmp_path):
    data = serialize_model("toy", {}, {"matrix": MATRIX[:, :4], "words": pack_words(WORDS)})
    assert data == save(tmp_path / "model").read_bytes()
    assert deserialize_model(data).read_words() == WORDS
    with pytest.raises(W2VError, match="fails its checksum"):
        deserialize_model(data[:-1] + b"?").read_words()


def test_equal_models_are_equal_files_with_usual_permissions(tmp_path):
    first, second = save(tmp_path / "1", a=1, b=2), save(tmp_path / "2", b=2, a=1)
    (tmp_path / "usual").touch()
    assert first.read_bytes() == second.read_bytes()
    assert first.stat().st_mode == (tmp_path / "usual").stat().st_mode
    assert is_model(first.read_bytes()[:16])
    assert not is_model(b"2 3\nword 1 2 3\n")


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda path: os.truncate(path, path.stat().st_size - 1), "is damaged or cut short"),
        (lambda path: path.write_text("2 3\n"), "is not a toy that w2v saved"),
        (lambda path: path.write_text(""), "is not a toy that w2v saved"),
        (lambda path: path.write_text(LFS_POINTER), "is a Git LFS pointer, not a toy; fetch"),
        (lambda path: path.write_text(" " * 40 + "<html>\n<body>"), "is an HTML page, not a toy"),
        (lambda path: path.write_bytes(b"PK\x03\x04" + bytes(40)), "is a zip archive.*unpack"),
        (lambda path: path.write_bytes(b"PAR1\x15"), "is a Parquet file, not a toy; name a toy"),
        (lambda path: save_file({"a": MATRIX}, path), "is a safetensors file, but not"),
        (lambda path: save(path, version=99), "has model format 99"),
        (lambda path: save(path, kind="tagger"), "is a tagger, and a toy is needed"),
        (os.remove, "No such file"),
    ],
)
def test_other_files_are_refused(tmp_path, corrupt, cause):
    corrupt(path := save(tmp_path / "model"))
    with pytest.raises(W2VError, match=f"model: {cause}"), open_model(path, "toy"):
        pass


def read_contents(path):
    with open_model(path) as model:
        return model.kind, model.details, model.read_words(), model.read_tensor("matrix").tolist()


@pytest.mark.parametrize("bits", [1, 3, 0x80])
def test_a_change_to_any_byte_is_refused(tmp_path, bits):
    original = save(path := tmp_path / "model", size=4).read_bytes()
    for offset in range(len(original)):
        path.write_bytes(
            original[:offset] + bytes([original[offset] ^ bits]) + original[offset + 1 :]
        )
        with pytest.raises(W2VError, match="model: "):
            read_contents(path)


def test_a_cut_at_any_byte_is_refused(tmp_path):
    for size in reversed(range(save(path := tmp_path / "model").stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(W2VError, match="model: is "):
            read_contents(path)


LARGE = np.arange(700_000, dtype=np.float32).reshape(1000, 700)
ROW = st.integers(-1000, 999)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    save_model(path := tmp_path_factory.mktemp("large") / "model", "toy", {}, {"rows": LARGE})
    return path


@given(st.slices(1000) | ROW | st.lists(ROW).map(np.int64))
def test_a_lazy_tensor_is_indexed_like_an_array(large, rows):
    with open_model(large) as model:
        np.testing.assert_array_equal(model.get_lazy_tensor("rows")[rows], LARGE[rows], strict=True)


def test_only_the_blocks_that_are_asked_for_are_read(large, tmp_path):
    damaged = large.read_bytes().replace(LARGE[500].tobytes(), bytes(2800))
    (tmp_path / "model").write_bytes(damaged)
    with open_model(tmp_path / "model") as model:
        rows = model.get_lazy_tensor("rows")
    assert np.array_equal(rows[:490], LARGE[:490])
    assert np.array_equal(rows[np.array([999, 510])], LARGE[[999, 510]])
    for index in (500, 500, slice(None)):
        with pytest.raises(W2VError, match="model: is damaged: rows fails its checksum"):
            rows[index]


def test_threads_that_need_a_whole_tensor_read_it_once(large):
    with open_model(large) as model, ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(model.get_lazy_tensor("rows").load_rows, [np.arange(1000)] * 4)
    assert np.array_equal(first, LARGE)
    assert all(other is first for other in others)


def test_a_target_that_the_tensor_cannot_fill_is_refused(large):
    with open_model(large) as model, pytest.raises(W2VError, match="rows has shape"):
        model.read_into("rows", np.empty((1001, 700), np.float32))


def test_saving_takes_no_second_copy(tmp_path):
    tracemalloc.start()
    save_model(tmp_path / "model", "toy", {}, {"rows": LARGE})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < LARGE.nbytes / 4


def test_the_file_is_closed_with_its_last_user(large):
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    with open_model(large) as model:
        rows = model.get_lazy_tensor("rows")
    del model
    assert rows[3][0] == LARGE[3, 0]
    del rows
    assert len(os.listdir("/proc/self/fd")) == before
