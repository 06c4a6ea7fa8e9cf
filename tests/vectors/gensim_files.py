"""Builds pickles in the layouts that gensim's versions save, without gensim."""

import gzip
import io
import pickle
from pathlib import Path

import numpy as np

KEYS = ["the", "cat", "ёж", "sat"]
COUNTS = [9, 5, 3, 2]
VECTORS, SYN1NEG, SYN1 = np.random.default_rng(0).uniform(-1, 1, (3, 4, 3)).astype(np.float32)
NGRAM_ROWS = np.random.default_rng(1).uniform(-1, 1, (11, 3)).astype(np.float32)
# The root is node 2.
CODES = [[0], [1, 1], [1, 0, 1], [1, 0, 0]]
POINTS = [[2], [2, 1], [2, 1, 0], [2, 1, 0]]
SETTINGS = {"window": 2, "sg": 1, "hs": 1, "negative": 3, "alpha": 0.03, "corpus_count": 4}


class Instance:
    """Pickled as an instance of the class `name` in a module that does not exist."""

    def __init__(self, name, /, **state):
        self.name, self.state = name, state


class _Pickler(pickle._Pickler):
    def save(self, value, save_persistent_id=True):
        if not isinstance(value, Instance):
            return super().save(value)
        self.write(b"cgensim.absent\n%b\n)\x81" % value.name.encode())
        self.save(value.state)
        return self.write(pickle.BUILD)


def serialize(value, protocol=4):
    _Pickler(stream := io.BytesIO(), protocol).dump(value)
    return stream.getvalue()


def write_model(path: Path, model, sidecars=(), protocol=4):
    """`sidecars` names arrays, such as `wv.vectors`, to move into files of their own."""
    for name in sidecars:
        *parents, attribute = name.split(".")
        state = model.state[parents[0]].state if parents else model.state
        state.setdefault("__numpys", []).append(attribute)
        if path.suffix == ".gz":
            np.savez_compressed(f"{path}.{name}.npz", val=state.pop(attribute))
        else:
            np.save(f"{path}.{name}.npy", state.pop(attribute))
    data = serialize(model, protocol)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def create_paths(paths, dtype):
    return np.fromiter((np.array(path, dtype) for path in paths), object)


def create_vectors(version=4, **changes):
    codes, points = create_paths(CODES, np.uint8), create_paths(POINTS, np.uint32)
    if version == 4:
        expandos = {"count": np.array(COUNTS), "code": codes, "point": points}
        state = {"index_to_key": KEYS, "expandos": expandos, "vectors": VECTORS}
    else:
        vocab = {
            key: Instance("Vocab", count=COUNTS[i], index=i, code=codes[i], point=points[i])
            for i, key in enumerate(KEYS)
        }
        state = {"index2word": KEYS, "vocab": vocab, "syn0" if version < 3 else "vectors": VECTORS}
    return Instance("KeyedVectors", **state | changes)


def create_word2vec(version=4, **changes):
    wv, outputs = create_vectors(version), {"syn1neg": SYN1NEG, "syn1": SYN1}
    if version == 4:
        state = {"wv": wv, "epochs": 7, "sample": 0, **outputs}
    elif version == 3:
        state = {"wv": wv, "epochs": 7, "trainables": Instance("Trainables", **outputs)}
        state["vocabulary"] = Instance("Vocabulary", sample=0)
    else:
        state = {"iter": 7, "sample": 0, **wv.state, **outputs}
    return Instance("Word2Vec", random=Instance("RandomState"), **SETTINGS | state | changes)


def create_fasttext(**changes):
    state = {"vectors": None, "vectors_vocab": VECTORS, "vectors_ngrams": NGRAM_ROWS}
    state |= {"min_n": 2, "max_n": 3, "bucket": len(NGRAM_ROWS), "compatible_hash": True}
    return create_word2vec(wv=create_vectors(**state | changes))
