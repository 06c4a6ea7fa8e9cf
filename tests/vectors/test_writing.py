import tracemalloc

import numpy as np
import pytest

from w2v import W2VError, WordVectors


def test_the_classic_layouts_are_kept(tmp_path):
    vectors = WordVectors(["</s>", "é"], np.float32([[0.1, -2], [1e-10, 0]]))
    vectors.save(tmp_path / "text")
    vectors.save(tmp_path / "glove", header=False)
    vectors.save(tmp_path / "binary", binary=True)
    first, second = (row.tobytes() for row in vectors.vectors)
    assert (tmp_path / "text").read_bytes() == "2 2\n</s> 0.1 -2 \né 1e-10 0 \n".encode()
    assert (tmp_path / "glove").read_bytes() == "</s> 0.1 -2\né 1e-10 0\n".encode()
    assert (tmp_path / "binary").read_bytes() == b"2 2\n</s> %b\n\xc3\xa9 %b\n" % (first, second)


@pytest.mark.parametrize("binary", [False, True])
def test_any_finite_value_comes_back_exactly(tmp_path, binary):
    bits = np.random.default_rng(0).integers(0, 1 << 32, (3000, 64), np.uint32)
    values = np.nan_to_num(bits.view(np.float32))[:, :50]
    words = [f"한국어{row}" for row in range(len(values))]
    WordVectors(words, values).save(tmp_path / "vectors", binary)
    loaded = WordVectors.load(tmp_path / "vectors")
    assert loaded.words == words
    assert loaded.vectors.tobytes() == values.tobytes()


def test_a_matrix_is_written_without_a_copy(tmp_path, monkeypatch):
    monkeypatch.setattr("w2v.runtime.threads.count_allowed_cores", lambda: 2)
    matrix = np.ones((20_000, 300), np.float32)
    words = list(map(str, range(len(matrix))))
    tracemalloc.start()
    vectors = WordVectors(words, matrix)
    vectors.save(tmp_path / "vectors", binary=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.shares_memory(vectors.vectors, matrix)
    assert peak < matrix.nbytes / 4


@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        ("b", np.nan, "finite"),
        ("b", -np.inf, "finite"),
        ("b\nc", 1, "space"),
        ("b ", 1, "space"),
        ("", 1, "empty"),
    ],
)
@pytest.mark.parametrize("binary", [False, True])
def test_what_no_reader_could_use_is_never_written(tmp_path, word, value, message, binary):
    (tmp_path / "vectors").write_text("old")
    with pytest.raises(W2VError, match=f"row 2.*{message}"):
        WordVectors(["a", word], np.float32([[1], [value]])).save(tmp_path / "vectors", binary)
    assert (tmp_path / "vectors").read_text() == "old"
