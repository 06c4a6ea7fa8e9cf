"""gensim's saved files are read as data, by the core and by the gensim classes."""

import gzip
import io
import os
import pickle
import struct
import tracemalloc
import zipfile
from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest

from tests.vectors.gensim_files import (
    CODES,
    COUNTS,
    KEYS,
    NGRAM_ROWS,
    POINTS,
    SYN1,
    SYN1NEG,
    VECTORS,
    Instance,
    create_fasttext,
    create_paths,
    create_vectors,
    create_word2vec,
    serialize,
    write_model,
)
from w2v import W2VError, WordVectors
from w2v.gensim import FastText, KeyedVectors, Phrases, Word2Vec
from w2v.info import describe_file
from w2v.vectors import convert_gensim_tree, is_pickle
from w2v.vectors.formats import _unpickling
from w2v.vectors.formats.gensim_pickles import parse_pickle
from w2v.word2vec.huffman import HuffmanTree
from w2v.word2vec.training import train_model
from w2v.word2vec.warm_start import load_warm_start

SENTENCES = [["the", "cat", "sat", "ёж"]] * 20
PLAIN_VALUES = [
    {1: "tea", (2, b"x"): [None, True, -(2**70), 0.5, 1j], "é\udc80": {3}, 2**63: frozenset("ab")},
    (b"", bytearray(b"\xff"), (), (1, 2, 3, 4), -5, 300, 70_000),
    Counter("aab"),
    OrderedDict(b=1, a=2),
    defaultdict(list, a=[1]),
    [np.float32(0.5), np.int64(3), np.str_("x"), np.str_(""), np.True_],
    np.asfortranarray(VECTORS),
    np.arange(600.0).reshape(2, -1),
    np.zeros((0, 3), np.float32),
    np.array(2.5),
    np.array([1j]),
    np.array(["a", "bc"]),
    np.array(["a", (1,), None], object),
    np.array(["2020-01-02"], "M8[D]"),
    np.array([(1, 0.5)], [("id", "i4"), ("score", "f8")]),
]


def compute_bucket(units, bucket_count):
    value = 2166136261
    for unit in units:
        value = ((value ^ unit) * 16777619) % 2**32
    return value % bucket_count


def list_ngrams(word):
    return [f"<{word}>"[i : i + n] for n in (2, 3) for i in range(len(word) + 3 - n)]


def sum_ngram_rows(word):
    units = (np.frombuffer(ngram.encode(), np.int8).tolist() for ngram in list_ngrams(word))
    return sum(NGRAM_ROWS[compute_bucket(values, len(NGRAM_ROWS))] for values in units)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_values_are_rebuilt_exactly(protocol):
    assert repr(parse_pickle(pickle.dumps(PLAIN_VALUES, protocol))) == repr(PLAIN_VALUES)


@pytest.mark.parametrize(
    ("version", "name", "sidecars"),
    [
        (4, "model", []),
        (4, "model", ["wv.vectors", "syn1neg"]),
        (4, "model.gz", ["wv.vectors", "syn1"]),
        (3, "model.gz", []),
        (3, "model", ["wv.vectors", "trainables.syn1neg"]),
        (0, "model", ["syn0", "syn1neg"]),
    ],
)
def test_each_layout_loads(version, name, sidecars, tmp_path):
    path = write_model(tmp_path / name, create_word2vec(version), sidecars, max(version, 2))
    for mapped in (False, True):
        vectors = WordVectors.load(path, mapped=mapped)
        assert (list(vectors.words), vectors.counts.tolist()) == (KEYS, COUNTS)
        assert np.array_equal(vectors.vectors, VECTORS)
    assert np.array_equal(WordVectors.load(path, 2).vectors, VECTORS[:2])
    facts = describe_file(path)
    assert (facts["kind"], facts["words"], facts["size"]) == ("gensim Word2Vec", 4, 3)
    model = Word2Vec.load(path)
    assert (model.wv.index_to_key, model.wv.get_vecattr("cat", "count")) == (KEYS, 5)
    assert (model.epochs, model.window, model.sample, model.vector_size) == (7, 2, 0, 3)
    assert np.array_equal([model.wv.vectors, model.syn1neg, model.syn1], [VECTORS, SYN1NEG, SYN1])
    assert model.wv.get_vecattr("sat", "point").tolist() == POINTS[3]


def test_keys_and_attributes_keep_their_types(tmp_path):
    keys = [7, ("a", 1), np.str_("b"), b"c"]
    path = write_model(tmp_path / "kv", create_vectors(index_to_key=keys, labels={1: {2}}))
    loaded = KeyedVectors.load(path)
    assert (loaded.index_to_key, loaded.labels) == (keys, {1: {2}})
    assert np.array_equal(WordVectors.load(path)[7], VECTORS[0])
    with pytest.raises(AttributeError, match="holds no Word2Vec"):
        Word2Vec.load(path)


def test_a_python_2_string_is_read_as_gensim_reads_it():
    assert parse_pickle(b"\x80\x02U\x02a\xe9I12345678901\n\x86.") == ("aé", 12345678901)


def test_a_defaultdict_from_python_3_4_is_rebuilt():
    data = b"\x80\x02cUserString\ndefaultdict\nc__builtin__\nlong\n\x85RK\1K\2s."
    assert repr(parse_pickle(data)) == repr(defaultdict(int, {1: 2}))


def test_a_container_that_starts_like_a_pickle_is_not_one():
    assert not is_pickle(struct.pack("<Q", 0x0280) + b'{"__meta')


def test_unfilled_rows_are_not_words(tmp_path):
    path = write_model(
        tmp_path / "kv", create_vectors(index_to_key=["a", "b", None, None], next_index=2)
    )
    assert list(WordVectors.load(path).words) == ["a", "b"]
    assert KeyedVectors.load(path).add_vector("c", np.ones(3)) == 2


@pytest.mark.parametrize("sidecars", [[], ["wv.vectors_vocab", "wv.vectors_ngrams"]])
def test_fasttext_vectors_are_composed(sidecars, tmp_path):
    path = write_model(tmp_path / "model", create_fasttext(), sidecars)
    for vectors in WordVectors.load(path), *(FastText.load(path, mode).wv for mode in (None, "r")):
        assert vectors["ёж"] == pytest.approx((VECTORS[2] + sum_ngram_rows("ёж")) / 6, abs=1e-6)
        assert vectors["dog"] == pytest.approx(sum_ngram_rows("dog") / 7, abs=1e-6)


def test_ngrams_from_before_the_compatible_hash_are_found(tmp_path):
    ngrams = list_ngrams("ёж") + list_ngrams("cat")
    rows = np.random.default_rng(2).random((len(ngrams), 3), np.float32)
    hash2index = {compute_bucket(map(ord, ngram), 10**6): row for row, ngram in enumerate(ngrams)}
    state = {"vectors": VECTORS, "vectors_ngrams": rows, "hash2index": hash2index, "bucket": 10**6}
    path = write_model(tmp_path / "model", create_fasttext(**state, compatible_hash=None))
    assert WordVectors.load(path)["ёжи"] == pytest.approx(rows[[0, 1, 3]].mean(axis=0))
    assert WordVectors.load(path)["ca"] == pytest.approx(rows[[5, 6, 9]].mean(axis=0))
    (wv := FastText.load(path).wv).adjust_vectors()
    assert wv.vectors == pytest.approx(VECTORS, abs=1e-5)


def test_the_tree_keeps_each_path():
    codes, points = create_paths(CODES, np.uint8), create_paths(POINTS, np.uint32)
    tree = HuffmanTree(*convert_gensim_tree(codes, points))
    assert (2 - tree.nodes).tolist() == np.concatenate(POINTS).tolist()
    assert (1 - tree.labels).tolist() == np.concatenate(CODES).tolist()
    for invalid in [2, 2, 0], [1, 1, 0], [2, 1, 7], [2, 1]:
        assert convert_gensim_tree(codes, create_paths([*POINTS[:3], invalid], np.uint32)) is None


@pytest.mark.parametrize("create_model", [create_word2vec, create_fasttext])
def test_init_resumes_with_counts_outputs_and_ngrams(create_model, tmp_path):
    path = write_model(tmp_path / "model", create_model(), ["syn1neg"])
    settings = load_warm_start(path).settings
    assert (settings.window, settings.cbow, settings.hs, settings.negative) == (2, False, True, 3)
    original = WordVectors.load(path)
    train_model(SENTENCES, init=path, alpha=1e-9, threads=1).save(tmp_path / "resumed.w2v")
    resumed = WordVectors.load(tmp_path / "resumed.w2v")
    file = resumed.saved_model
    assert resumed.counts[:4].tolist() == [count + 20 for count in COUNTS]
    assert resumed.vectors[:4] == pytest.approx(original.vectors, abs=1e-5)
    assert file.read_tensor("context")[:4, :3] == pytest.approx(SYN1NEG, abs=1e-5)
    assert file.read_tensor("tree")[1:, :3] == pytest.approx(SYN1[2::-1], abs=1e-5)
    assert file.details["plan"]["logit_offset"] == 0
    if original.subwords:
        expected, actual = (each.subwords.compose(["the"])[0] for each in (original, resumed))
        assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("mmap", [None, "r"])
def test_a_loaded_model_trains_on_from_its_outputs(mmap, tmp_path):
    path = write_model(tmp_path / "model", create_word2vec(), ["wv.vectors", "syn1neg", "syn1"])
    model = Word2Vec.load(path, mmap=mmap)
    model.train(SENTENCES, total_examples=20, epochs=1, start_alpha=1e-9, end_alpha=1e-9)
    assert model.syn1neg == pytest.approx(SYN1NEG, abs=1e-5)
    path_rows = model.syn1[model.wv.get_vecattr("sat", "point")]
    assert path_rows[-3:] == pytest.approx(SYN1[POINTS[3]], abs=1e-5)
    model.build_vocab([["new"]] * 9, update=True)
    model.train([["new", "cat"]] * 9, total_examples=9, epochs=1, start_alpha=0.025)
    assert not np.allclose(model.wv["cat"], VECTORS[1], atol=1e-4)
    assert np.array_equal(np.load(f"{path}.wv.vectors.npy"), VECTORS)


def test_mmap_maps_sidecars_and_our_own_files(tmp_path):
    path = write_model(tmp_path / "kv", create_vectors(), ["vectors"])
    KeyedVectors.load(path).save(own_path := tmp_path / "own")
    for location in path, own_path:
        loaded = KeyedVectors.load(location, mmap="r")
        assert isinstance(loaded.vectors, np.memmap) and not loaded.vectors.flags.writeable
        assert loaded.most_similar("cat") == KeyedVectors.load(location).most_similar("cat")
        KeyedVectors.load(location, mmap="c").vectors[:] = 0
        assert np.array_equal(loaded.vectors, VECTORS)
    own_path.write_bytes(own_path.read_bytes().replace(VECTORS.tobytes(), SYN1.tobytes()))
    with pytest.raises(W2VError, match="fails its checksum"):
        KeyedVectors.load(own_path, mmap="r")
    with pytest.raises(OSError, match="cannot be mapped"):
        KeyedVectors.load(write_model(tmp_path / "kv.gz", create_vectors(), ["vectors"]), mmap="r")


def test_save_keeps_plain_attributes_and_names_the_others(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    vectors = KeyedVectors(3)
    vectors.add_vectors(KEYS, VECTORS)
    attributes = {f"value_{index}": value for index, value in enumerate(PLAIN_VALUES)}
    attributes |= {"scalar": np.float32(0.1), "infinity": float("inf"), "_text": "\udc80"}
    vars(vectors).update(attributes, function=lambda: 0, nested={"path": [tmp_path]})
    vectors.save("~/kv")
    loaded = KeyedVectors.load("~/kv")
    assert repr({name: getattr(loaded, name) for name in attributes}) == repr(attributes)
    assert [message.split()[2] for message in caplog.messages] == ["function", "nested"]


def test_lifecycle_events_continue_from_the_file(tmp_path):
    path = write_model(tmp_path / "kv", create_vectors(lifecycle_events=[{"event": "saving"}]))
    (loaded := KeyedVectors.load(path)).add_lifecycle_event("pruned", key_count=3)
    assert [event["event"] for event in loaded.lifecycle_events] == ["saving", "pruned"]
    assert loaded.lifecycle_events[1]["key_count"] == 3


def test_nothing_that_a_pickle_names_is_called(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    loaded = KeyedVectors.load(write_model(tmp_path / "kv", create_vectors(hook=Call())))
    assert loaded.hook.name == "mkdir"
    assert not (tmp_path / "called").exists()


def create_npy_header(shape, descr="<f4"):
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "No such file"),
        (b"text", "header is damaged"),
        (create_npy_header((4, 3)), "is cut short"),
        (create_npy_header((10**15, 0)), "expected a row-major array"),
        (create_npy_header((4, 3), "O") + bytes(96), "expected a row-major array"),
        (create_npy_header((5, 3)) + bytes(60), "4 keys and 5 vectors"),
    ],
)
def test_a_bad_sidecar_is_named(data, message, tmp_path):
    path = write_model(tmp_path / "kv", create_vectors(), ["vectors"])
    sidecar = tmp_path / "kv.vectors.npy"
    sidecar.write_bytes(data) if data else sidecar.unlink()
    with pytest.raises(W2VError, match=f"kv.*{message}"):
        WordVectors.load(path)


def test_a_sidecar_name_cannot_leave_the_directory(tmp_path):
    (tmp_path / "kv.x").mkdir()
    np.save(tmp_path / "other.npy", VECTORS)
    path = write_model(tmp_path / "kv", create_vectors(__numpys=["x/../other"]))
    with pytest.raises(W2VError, match="not a valid name for a sidecar"):
        KeyedVectors.load(path)


def test_an_output_does_not_replace_a_sidecar(w2v, tmp_path):
    path = write_model(tmp_path / "kv", create_vectors(), ["vectors"])
    assert w2v.run("convert", path, f"{path}.vectors.npy").returncode != 0
    assert np.array_equal(WordVectors.load(path).vectors, VECTORS)


def create_shared_list(depth):
    value = [0]
    for _ in range(depth):
        value = [value, value]
    return value


BOMBS = {
    "memo index": (b"\x80\x04Nr\xff\xff\xff\xff.", "expands to over"),
    "length": (b"\x80\x04\x8e" + struct.pack("<Q", 2**60), "cut short"),
    "deep key": (b"\x80\x04})" + b"\x85" * 200_000 + b"Ns.", "nested over 8 levels"),
    "shared key": (b"\x80\x04})" + (b"q\0" + b"0(" + b"h\0" * 99 + b"t") * 7 + b"Ns.", "expands"),
    "deep list": (b"\x80\x04" + b"]" * 100_000 + b"a" * 99_999 + b".", "pickle of type list"),
    "collisions": (pickle.dumps({n * (2**61 - 1) for n in range(99)}), "the same hash"),
    "shape": (pickle.dumps(VECTORS, 2).replace(b"K\x04K\x03", b"J\0\0\0\x7fK\x03"), "has length"),
    "shared counts": (
        serialize(create_vectors(expandos={"count": create_shared_list(60)})),
        "not an array",
    ),
    "shared keys": (
        serialize(create_vectors(index_to_key=[create_shared_list(60)] * 4)),
        "wrong type",
    ),
    "bucket": (serialize(create_fasttext(bucket=2**31 - 1)), "11 n-gram vectors"),
    "shared buckets": (
        serialize(create_fasttext(hash2index=[[create_shared_list(60), 1]])),
        "wrong type",
    ),
    "topic model": (serialize(Instance("LdaModel", num_topics=2)), "pickle of type LdaModel"),
}


@pytest.mark.parametrize(("data", "message"), BOMBS.values(), ids=BOMBS)
def test_a_small_file_is_refused_with_little_memory(data, message, tmp_path):
    (path := tmp_path / "model").write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(W2VError, match=message):
            WordVectors.load(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_compression_bombs_are_refused(tmp_path):
    (path := tmp_path / "sets.gz").write_bytes(gzip.compress(b"\x80\x04" + b"\x8f" * 10**6))
    with pytest.raises(W2VError, match="expands to over 64 MB plus 256 times its size"):
        WordVectors.load(path)
    path = write_model(tmp_path / "kv.gz", create_vectors(), ["vectors"])
    with zipfile.ZipFile(f"{path}.vectors.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("val.npy", create_npy_header((10**8, 3)))
        archive.getinfo("val.npy").file_size = 2 * 10**9
    with pytest.raises(W2VError, match="expands to over"):
        WordVectors.load(path)


def test_every_truncation_is_reported(tmp_path):
    data = serialize(create_word2vec(3), 2)
    for length in range(2, len(data), 37):
        (path := tmp_path / "model").write_bytes(data[:length])
        with pytest.raises(W2VError, match="cut short"):
            Word2Vec.load(path)


def test_integer_keys_that_share_a_probe_sequence_are_refused(monkeypatch):
    monkeypatch.setattr(_unpickling, "MAX_EXCESS_SECONDS", 0.05)
    mask, keys = 2**17 - 1, [0]
    while len(keys) < 60_000:  # the order in which a dict probes once the hash is consumed
        keys.append((5 * keys[-1] + 1) & mask)
    occupied = set(keys[:30_000])

    def is_colliding(key):
        index = key & mask
        while key and index in occupied:
            key >>= 5
            index = (5 * index + key + 1) & mask
        return index in occupied

    keys += [next(filter(is_colliding, range(mask + 1, 2**20)))] * 20_000
    items = b"".join(b"J%bN" % struct.pack("<i", key) for key in keys)
    with pytest.raises(ValueError, match="collide in a hash table"):
        parse_pickle(b"\x80\x04}(" + items + b"u.")
    assert len(parse_pickle(pickle.dumps(dict.fromkeys(range(80_000))))) == 80_000


def test_integer_tags_stay_out_of_key_to_index(tmp_path):
    saved = create_vectors(index_to_key=[0, 1, 2, "tag"], key_to_index={"tag": 3})
    (path := tmp_path / "model").write_bytes(serialize(saved))
    vectors = KeyedVectors.load(path)
    assert (vectors.key_to_index, vectors.get_index(2)) == ({"tag": 3}, 2)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"scoring": ("default",)}, "neither a name nor a function"),
        ({"phrasegrams": {("a",) * 3000: 1.0}, "delimiter": "_" * 20_000}, "expands to over"),
        ({"connector_words": [b"a" * 20_000] * 9000}, "expands to over"),
    ],
)
def test_small_phrase_files_do_not_expand(state, message, tmp_path):
    defaults = {"threshold": 1, "phrasegrams": {}, "delimiter": "_", "connector_words": ()}
    (path := tmp_path / "model").write_bytes(serialize(Instance("Phraser", **defaults | state)))
    with pytest.raises(W2VError, match=message):
        Phrases.load(path)
