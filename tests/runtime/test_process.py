"""Our calls leave the process as they found it."""

import gc
import logging
import os
import signal
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import w2v
from w2v.gensim.models import Word2Vec


def get_process_state():
    os.umask(umask := os.umask(0))
    loggers = [logging.getLogger(), logging.getLogger("w2v")]
    return {
        "BLAS": [pool["num_threads"] for pool in threadpool_info()],
        "denormals": float(np.float32(1e-40) * np.float32(2)) > 0,
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "environment": dict(os.environ),
        "logging": [(logger.level, list(logger.handlers)) for logger in loggers],
        "warnings": list(warnings.filters),
        "NumPy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist()),
        "gc": (gc.isenabled(), gc.get_freeze_count()),
        "matplotlib": dict(matplotlib.rcParams.copy().find_all("^(?!backend$)")),
        "files": (umask, os.getcwd(), tempfile.gettempdir()),
        "descriptors": set(os.listdir("/proc/self/fd")),
        "affinity": os.sched_getaffinity(0),
        "threads": set(threading.enumerate()),
    }


def use_everything(sentences, directory):
    directory.mkdir()
    options = {"size": 8, "iter": 1, "threads": 2}
    checkpoint = w2v.Checkpoint(directory / "run")
    vectors = w2v.train(sentences, whiten=1, checkpoint=checkpoint, **options)
    vectors.answer([w2v.Query.near([word]) for word in vectors.words[:20]])
    vectors.save_classes(directory / "classes.txt", 3)
    w2v.SentenceEncoder(vectors).fitted(["w1 w2", "w3"]).embed(["w1 w4"])
    Word2Vec(sentences[:10], min_count=1, vector_size=8)  # on the calling thread
    w2v.train_sentences(sentences, **options)
    w2v.train_lsa(sentences, w2v.LsaSettings(size=3))
    model = w2v.train_neural(sentences[:100], w2v.NeuralSettings(size=8, iter=1))
    w2v.score_text(model, sentences[:9])
    tagged = [w2v.TaggedSentence(["w1", "w2"], ["B-X", "O"])]
    w2v.train_tagger(tagged, iter=1).tag(["w1 w2"])


@pytest.mark.parametrize("callers", [1, 3])
def test_calls_leave_the_process_as_they_found_it(callers, sentences, tmp_path):
    use_everything(sentences, tmp_path / "imports")
    directories = [tmp_path / str(number) for number in range(callers)]
    with threadpool_limits(3, "blas"):
        gc.unfreeze()  # what commands in other tests froze
        gc.collect()  # of the files that other tests left open
        before = get_process_state()
        assert before["denormals"]
        with ThreadPoolExecutor(2) as pool:
            others = pool.map(use_everything, [sentences] * callers, directories[1:])
            use_everything(sentences, directories[0])
            list(others)
        assert get_process_state() == before
