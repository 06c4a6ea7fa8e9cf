"""tests/gensim compares these answers with those of gensim itself."""

import copy
import io
import json
import math

import numpy as np
import pytest

from w2v import WordVectors
from w2v.gensim import KeyedVectors
from w2v.gensim.models import keyedvectors


def find_nearest(kv, *terms, **options):
    return [key for key, _ in kv.most_similar(*terms, **options)]


def test_neighbours(kv):
    assert kv.most_similar("east", topn=1) == [("near", pytest.approx(3 / 10**0.5))]
    assert find_nearest(kv, [("east", 1), ("north", 9)], ["near"]) == ["west"]
    assert find_nearest(kv, np.array([1.0, 0]), clip_start=2) == ["north", "west"]
    assert find_nearest(kv, "west", restrict_vocab=2) == ["near", "east"]
    assert kv.most_similar("north", topn=None) == pytest.approx([0, 10**-0.5, 1, 0])
    assert kv.most_similar_cosmul("east", "north", topn=1)[0][0] == "near"
    assert (kv.rank("east", "west"), kv.doesnt_match(["east", "near", "west", "?"])) == (3, "west")
    with pytest.raises(KeyError, match="south"):
        kv.most_similar("south")


def test_the_search_follows_every_kind_of_write(kv):
    assert find_nearest(kv, "east")[0] == "near"
    kv.vectors[2] = [0.1, 0]
    assert find_nearest(kv, "east")[0] == "north"
    kv["north"], kv["new"] = [0, 9], [5, 0.1]
    assert find_nearest(kv, "east")[:2] == ["new", "near"]
    reference = kv.vectors
    kv.most_similar("east")
    reference[3] = [1e-3, 0]
    kv.fill_norms(force=True)
    assert find_nearest(kv, "east")[0] == "west"


def test_adding_vectors(kv):
    kv.add_vectors(["east", "up"], [[7, 7], [8, 8]], extras={"label": ["a", "b"]})
    assert kv[["east", "up"]].tolist() == [[2, 0], [8, 8]] and kv.get_vecattr("up", "label") == "b"
    with pytest.raises(ValueError, match="2 values for each of 1 keys"):
        kv.add_vectors(["down"], [[1, 2, 3]])
    assert len(kv) == len(kv.vectors) == 5
    reserved = KeyedVectors(2, count=2)
    assert [reserved.add_vector(key, [1, 2]) for key in "abac"] == [0, 1, 0, 2]


@pytest.mark.parametrize("binary", [False, True])
def test_word2vec_files_are_in_order_of_count(kv, tmp_path, binary):
    kv.set_vecattr("north", "count", 9)
    kv.save_word2vec_format(tmp_path / "vectors", tmp_path / "counts", binary, prefix="é")
    loaded = KeyedVectors.load_word2vec_format(tmp_path / "vectors", tmp_path / "counts", binary)
    assert loaded.index_to_key == ["énorth", "éeast", "énear", "éwest"]
    assert loaded.get_vecattr("énorth", "count") == 9 and loaded["énear"].tolist() == [3, 1]


def test_reading_other_encodings_repeats_and_cut_files(tmp_path):
    (path := tmp_path / "vectors").write_bytes(b"3 2\ncaf\xe9 1 2\ncaf\xe9 3 4\nb 5 6\n")
    loaded = KeyedVectors.load_word2vec_format(path, encoding="latin-1")
    assert loaded.index_to_key == ["café", "b"] and loaded.vectors.tolist() == [[1, 2], [5, 6]]
    with pytest.raises(UnicodeDecodeError):
        KeyedVectors.load_word2vec_format(path)
    path.write_text("3 2\na 1 2\n")
    with pytest.raises(EOFError):
        KeyedVectors.load_word2vec_format(path)


def test_the_scorers(kv, tmp_path):
    (path := tmp_path / "set").write_text(": one\nwest east north near\nwest east north south\n")
    score, sections = kv.evaluate_word_analogies(path, dummy4unknown=True)
    assert score == 0.5 and sections[0]["correct"] == [("WEST", "EAST", "NORTH", "NEAR")]
    path.write_text("east\tnear\t9\nEast\tnorth\t5\neast\twest\t1\neast\tsouth\t5\n")
    _, spearman, unknown = kv.evaluate_word_pairs(path)
    assert (spearman[0], unknown) == (1, 25)


def test_word_movers_distance(kv):
    assert kv.wmdistance(["east", "north"], ["east", "?"]) == pytest.approx(2**0.5 / 2)
    assert kv.wmdistance(["?"], ["east"]) == math.inf


def test_3cosmul_follows_its_formula_for_any_number_of_terms():
    rows = np.random.default_rng(1).normal(size=(30, 5))
    kv = KeyedVectors(5)
    kv.add_vectors([f"w{row}" for row in range(30)], rows)
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    shifted = (1 + units @ units[:20].T) / 2
    expected = shifted[:5].prod(axis=0) / (shifted[25:27].prod(axis=0) + 1e-6)
    positive = ["w0", "w1", "w2", "w3", units[4]]
    scores = kv.most_similar_cosmul(positive, ["w25", "w26"], topn=None, restrict_vocab=20)
    assert scores == pytest.approx(expected, rel=1e-3)
    with pytest.raises(ValueError, match="4 values, not 5"):
        kv.most_similar_cosmul([np.ones(4)])


def test_an_integer_array_is_a_query_vector(kv):
    assert kv.most_similar(np.array([0, 1]), topn=1) == [("north", pytest.approx(1))]


def test_a_held_vector_keeps_its_values_when_its_key_is_assigned(kv):
    expected = kv[["west", "east"]]
    kv["east"], kv["west"] = kv["west"], kv["east"]
    assert np.array_equal(kv[["east", "west"]], expected)
    address = kv.vectors.ctypes.data
    kv["east"] = [1, 2]
    assert kv.vectors.ctypes.data == address  # with no other reference, nothing is copied


def test_queries_cache_nothing_while_a_trainer_writes(kv):
    matrix = kv.vectors
    kv.most_similar("east")
    with kv._bypass_cache():
        for scale in (1e-3, 50):
            matrix[3] = [scale, 0]
            assert kv.most_similar("east", topn=1) == [("west", pytest.approx(1))]
        kv["west"] = [7, 0]
    assert kv.vectors is matrix and kv.most_similar("east")[0] == ("west", pytest.approx(1))


def test_an_attribute_refuses_a_value_that_it_would_truncate(kv):
    kv.set_vecattr("east", "count", 3)
    with pytest.raises(TypeError, match="count has type int64"):
        kv.set_vecattr("east", "count", 0.5)


def test_gensim_3s_names_say_what_to_use(kv):
    for name, advice in {
        "vocab": "key_to_index",
        "index2word": "index_to_key",
        "syn0": "vec",
    }.items():
        with pytest.raises(AttributeError, match=f"{name} was removed.*use {advice}"):
            getattr(kv, name)
    assert keyedvectors.Word2VecKeyedVectors is KeyedVectors
    assert issubclass(keyedvectors.FastTextKeyedVectors, KeyedVectors)


def test_the_instance_dictionary_can_be_exported_and_restored(kv):
    expected = kv.most_similar("east")
    attributes = dict(vars(copy.deepcopy(kv)))
    matrix, *_ = map(attributes.pop, ["vectors", "vectors_lockf", "expandos"])
    restored = KeyedVectors(2)
    restored.__dict__ = json.loads(json.dumps(attributes))
    restored.vectors = matrix
    assert restored.most_similar("east") == expected


@pytest.mark.parametrize("binary", [False, True])
def test_odd_keys_round_trip(tmp_path, monkeypatch, binary):
    monkeypatch.setenv("HOME", str(tmp_path))
    keys = ["", "x\r", "\tx", "x", '"x"', *["x\n"] * binary]
    kv = KeyedVectors(3)
    kv.add_vectors(keys, np.random.default_rng(0).normal(size=(len(keys), 3)))
    kv.save_word2vec_format("~/vectors", binary=binary)
    loaded = KeyedVectors.load_word2vec_format("~/vectors", binary=binary)
    assert loaded.index_to_key == keys and np.array_equal(loaded.vectors, kv.vectors)
    kv["a b" if binary else "a\nb"] = [1, 2, 3]
    with pytest.raises(ValueError, match="cannot hold the word"):
        kv.save_word2vec_format("~/vectors", binary=binary)


def test_text_keeps_float64_values_and_has_no_trailing_space():
    data = b"2 2\na 0.9876543210987654 1e-05\nb 1.0 -2.5\n"
    for dtype, expected in {np.float64: data, np.float32: data.replace(b"210987654", b"")}.items():
        loaded = KeyedVectors.load_word2vec_format(io.BytesIO(data), datatype=dtype)
        loaded.save_word2vec_format(output := io.BytesIO())
        assert output.getvalue() == expected


def test_appending_to_a_compressed_file(kv, tmp_path):
    kv.save_word2vec_format(path := tmp_path / "vectors.gz", total_vec=8)
    kv.save_word2vec_format(path, write_header=False, prefix="*", append=True)
    assert KeyedVectors.load_word2vec_format(path).index_to_key[3:5] == ["west", "*east"]


def test_another_encoding_logs_no_warning(tmp_path, caplog):
    (path := tmp_path / "vectors").write_bytes("2 1\n猫 1\n狗 2\n".encode("gbk"))
    assert KeyedVectors.load_word2vec_format(path, encoding="gbk").index_to_key == ["猫", "狗"]
    assert not caplog.records


@pytest.mark.parametrize("data", [b"", b"1 2\na 1 x\n", b"1 1\na 1\nb 2\n", b"some text\n"])
def test_a_malformed_file_raises_value_error(tmp_path, data):
    (path := tmp_path / "vectors").write_bytes(data)
    with pytest.raises(ValueError, match="vectors: "):
        KeyedVectors.load_word2vec_format(path)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.csv", "v.npy", "v.w2v"])
def test_the_format_is_detected_whatever_binary_says(kv, tmp_path, name):
    WordVectors(kv.index_to_key, kv.vectors).save(tmp_path / name)
    for binary in (False, True):
        loaded = KeyedVectors.load_word2vec_format(tmp_path / name, binary=binary, limit=3)
        assert loaded.index_to_key == kv.index_to_key[:3]
        assert np.array_equal(loaded.vectors, kv.vectors[:3])


def test_the_scorers_skip_malformed_lines(kv, tmp_path):
    (path := tmp_path / "set").write_text(": one\nfive words on one line\nwest east north near\n")
    assert kv.evaluate_word_analogies(path)[0] == 1
    path.write_text("east\tnear\t9\neast\tnorth\tunrated\nnorth\neast\twest\t1\n")
    assert kv.evaluate_word_pairs(path)[0][0] == pytest.approx(1)


def test_unfilled_rows_have_no_key_after_load(tmp_path):
    vectors = KeyedVectors(2, count=3)
    vectors.add_vector("cup", [1, 0])
    vectors.save(tmp_path / "model")
    assert KeyedVectors.load(tmp_path / "model").key_to_index == {"cup": 0}
