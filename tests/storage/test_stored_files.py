"""What users stored with any release loads completely, and gives the recorded results."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.fixtures import large_text, make
from w2v import Checkpoint, SentenceEncoder, WordVectors, train_model
from w2v.storage.container import open_model
from w2v.training.trainer import Trainer
from w2v.word2vec.plan import CorpusStatistics

QUERY_FIXTURES = [*make.WORD_MODELS, *make.LANGUAGE_MODELS, *make.OTHERS]
CONTAINERS = [name for name in [*QUERY_FIXTURES, *make.RUNS] if name != "phrases.tsv"]


@pytest.fixture(params=sorted(make.HERE.glob("version*")), ids=lambda directory: directory.name)
def directory(request):
    return request.param


def load_expected(path: Path):
    return json.loads(path.with_name("answers.json").read_text())[path.name]


def approximate_nested(value, tolerance):
    """Another processor rounds its sums differently."""
    if isinstance(value, dict):
        return {key: approximate_nested(item, tolerance) for key, item in value.items()}
    if isinstance(value, list):
        return [approximate_nested(item, tolerance) for item in value]
    return pytest.approx(value, abs=tolerance) if isinstance(value, float) else value


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_tensor_is_read_as_safetensors_reads_it(directory, name):
    with open_model(directory / name) as model:
        assert directory.name == f"version{model.version}"
        tensors = load_file(directory / name)
        assert (tensors.pop("checksums", None) is None) == (model.version == 1)
        for tensor, values in tensors.items():
            np.testing.assert_array_equal(model.read_tensor(tensor), values, strict=True)


@pytest.mark.parametrize("name", QUERY_FIXTURES)
def test_a_file_gives_the_answers_that_it_gave(directory, name):
    assert make.query_file(directory / name) == approximate_nested(
        load_expected(directory / name), 1e-4
    )


def resume_checkpoint(w2v, checkpoint, arguments):
    """Resume a copy of `checkpoint`. Returns the log and the result."""
    shutil.copy(checkpoint, w2v.directory)
    run = w2v(*arguments, "-checkpoint", checkpoint.name, "-output", "result")
    assert "Resuming" in run.stderr
    return run.stderr, WordVectors.load(w2v.directory / "result")


@pytest.mark.parametrize("name", make.RUNS)
def test_a_checkpoint_resumes_to_the_same_result(directory, name, w2v):
    log, result = resume_checkpoint(
        w2v, directory / name, make.split_command(make.RUNS[name], directory)
    )
    actual = {"words": result.words, "vectors": result.vectors[:8].tolist()}
    assert actual == approximate_nested(load_expected(directory / name), 1e-3)
    if directory.name == "version1" and "rnn" not in name:
        assert "does not record its whole plan" in log


@pytest.fixture(scope="module")
def large_corpus(tmp_path_factory):
    return large_text.write_corpus(tmp_path_factory.mktemp("large") / "corpus.txt")


@pytest.mark.parametrize("name", large_text.RUNS)
def test_a_checkpoint_with_a_large_text_plan_resumes_under_it(large_corpus, name, w2v):
    path = make.HERE / "version2" / name
    expected = json.loads(path.with_name("large_text.json").read_text())[name]
    log, result = resume_checkpoint(
        w2v, path, [*large_text.RUNS[name].split(), "-train", large_corpus]
    )
    assert "whole plan" not in log
    assert result.words[:8] == expected["words"]
    assert large_text.compute_topic_accuracy(result) >= expected["topic_accuracy"] - 0.05
    with open_model(path) as old, open_model(w2v.directory / name) as new:
        assert new.details["plan"] == old.details["plan"] | {
            "batch_negatives": 0,
            "pooled_negatives": 0,
            "exponent_scale": 1,
            "control_variate": False,
            "input_fraction": 1,
        }
        assert new.details["trainer_state"]["losses"][:2] == old.details["standing"]["losses"]


def test_a_checkpoint_of_format_1_keeps_its_weights_and_progress(tmp_path, monkeypatch):
    path, restored = make.HERE / "version1" / "train.ckpt", {}

    def record_state(trainer, _after_epoch):
        restored.update(weights=trainer._objective.weights.matrix, state=trainer.state)

    monkeypatch.setattr(Trainer, "run", record_state)
    checkpoint = Checkpoint(shutil.copy(path, tmp_path))
    train_model(make.TEXT, size=6, iter=4, sample=0, seed=1, threads=1, checkpoint=checkpoint)
    np.testing.assert_array_equal(restored["weights"], load_file(path)["weights"])
    assert restored["state"].token_count == 1664
    np.testing.assert_array_equal(restored["state"].losses, [np.nan, np.nan])


def test_a_checkpoint_of_format_1_keeps_its_rate_and_exponent(tmp_path, monkeypatch):
    large = CorpusStatistics(10**7, 10**7, 100, 4000, 70_000, 10**7, 4000)
    monkeypatch.setattr("w2v.word2vec.model.measure_corpus", lambda *_: large)
    checkpoint = Checkpoint(shutil.copy(make.HERE / "version1" / "train.ckpt", tmp_path))
    options = {"size": 6, "iter": 4, "sample": 0, "seed": 1, "threads": 1}
    plan = train_model(make.TEXT, checkpoint=checkpoint, **options).plan
    assert (plan.rate, plan.exponent_scale) == (0.05, 1)


def test_a_pickled_encoder_of_the_first_version_works():
    directory = make.HERE / "version1"
    stored = pickle.loads((directory / "encoder.pickle").read_bytes())
    fresh = SentenceEncoder(WordVectors.load(directory / "subwords.w2v"))
    sentences = ["The cats, today", *make.SENTENCES]
    assert np.array_equal(stored.embed(sentences), fresh.embed(sentences))
    assert np.array_equal(stored.vectors["cats"], fresh.vectors["cats"])
