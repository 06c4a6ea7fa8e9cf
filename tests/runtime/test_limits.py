"""`threads` and `temp_dir` hold for all of a call's work, reading and finishing included."""

import gzip
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest

from w2v import (
    CorpusSettings,
    NeuralSettings,
    TaggedSentence,
    W2VError,
    learn_phrases,
    plot_words,
    train,
    train_model,
    train_neural,
    train_sentences,
    train_tagger,
)
from w2v.runtime import resources

TAGGED = [TaggedSentence(["w1", "w2"], ["B-X", "O"])]
WARM_STARTS = {
    "train": lambda text, start, **options: train(text, init=start, iter=1, whiten=1, **options),
    "sentences": lambda text, start, **options: train_sentences(
        text, init=start, iter=1, **options
    ),
    "neural": lambda text, start, **options: train_neural(
        text[:50], NeuralSettings(iter=1), vectors=start, **options
    ),
    "tagger": lambda _, start, **options: train_tagger(TAGGED, vectors=start, iter=1, **options),
}


@pytest.fixture(scope="module")
def compressed_model(sentences, tmp_path_factory):
    path = tmp_path_factory.mktemp("start") / "model.w2v"
    train_model(sentences, size=8, iter=1).save(path)
    path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    return path.with_suffix(".gz")


@pytest.mark.parametrize("name", WARM_STARTS)
def test_one_thread_is_all_that_starts(name, sentences, compressed_model, monkeypatch):
    start, started = threading.Thread.start, []
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(start(thread)))
    monkeypatch.setattr("w2v.runtime.resources._get_cached_core_count", lambda: 8)
    monkeypatch.setattr("w2v.vectors.blocks.split_row_blocks.__defaults__", (64,))
    WARM_STARTS[name](sentences, compressed_model, threads=1)
    assert len(started) == 1


@pytest.mark.parametrize("name", ["train", "sentences", "neural"])
def test_every_temporary_file_is_in_temp_dir(
    name, sentences, compressed_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    WARM_STARTS[name](
        sentences, compressed_model, corpus_settings=CorpusSettings(temp_dir=tmp_path)
    )
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("function", [train, train_sentences, train_neural, learn_phrases])
def test_a_thread_that_cannot_start_ends_the_run(function, sentences, limit_thread_count):
    limit_thread_count(0)
    with pytest.raises(W2VError, match="cannot start a thread"):
        function(sentences, threads=2)


def test_plots_on_several_threads_leave_matplotlib_as_it_was(sentences, tmp_path):
    vectors = train(sentences, size=4, iter=1)
    with matplotlib.rc_context({"font.size": 33}), ThreadPoolExecutor(3) as pool:
        outputs = [tmp_path / f"{number}.svg" for number in range(3)]
        list(pool.map(lambda output: plot_words(vectors, output, ["w1", "w2"]), outputs))
        assert matplotlib.rcParams["font.size"] == 33
    assert len({output.read_bytes() for output in outputs}) == 1


def test_the_order_of_temporary_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", "variable")
    with resources.set_limits(temp_dir="limit"):
        assert resources.get_temp_directory("argument") == "argument"
        assert resources.get_temp_directory() == "limit"
    assert resources.get_temp_directory() == "variable"
    monkeypatch.delenv("TMPDIR")
    monkeypatch.setattr(resources, "DEFAULT_TEMP_DIRECTORY", str(tmp_path))
    assert resources.get_temp_directory() == str(tmp_path)
    tmp_path.rmdir()
    assert resources.get_temp_directory() == tempfile.gettempdir()
