"""All `train_*` functions are called in one way."""

import inspect
import math
import pickle
import shutil
from dataclasses import fields
from functools import partial
from typing import get_args, get_type_hints

import numpy as np
import pytest

import w2v
from tests.fixtures import make
from w2v import Checkpoint, CorpusSettings, TaggedSentence, W2VError, Word2Vec, WordVectors

TEXT = [line.split() for line in make.TEXT.read_text().splitlines()]
UPDATE_TEXT = [[word.replace("cat", "lynx") for word in line] for line in TEXT]
TAGGED = [TaggedSentence(["in", "Paris"], ["O", "B-PLACE"])] * 5
SMALL = {"size": 6, "iter": 4, "seed": 1, "threads": 1}
EPOCH_TRAINERS = {
    "train": partial(w2v.train, TEXT, sample=0, **SMALL),
    "model": partial(w2v.train_model, TEXT, sample=0, **SMALL),
    "siamese": partial(w2v.train_sentences, TEXT, **SMALL),
    "fastsent": partial(w2v.train_sentences, TEXT, model="fastsent", sample=0, **SMALL),
    "neural": partial(w2v.train_neural, TEXT, patience=0, **SMALL),
    "tagger": partial(w2v.train_tagger, TAGGED, hidden=2, **SMALL),
}
TRAINERS = EPOCH_TRAINERS | {
    "ngram": partial(w2v.train_ngram, TEXT, order=2, threads=1),
    "lsa": partial(w2v.train_lsa, TEXT, size=3, threads=1),
}


def get_learned_state(result):
    if isinstance(result, w2v.Tagger):
        return [
            parameter.values.tobytes() for parameter in result.network.get_parameters().values()
        ]
    if isinstance(result, w2v.NgramModel):
        return w2v.score_text(result, TEXT)
    if isinstance(result, w2v.NeuralModel):
        result = result.vectors
    elif isinstance(result, Word2Vec):
        result = result.vectors()
    return result.words, result.vectors.tobytes()


@pytest.mark.parametrize("name", TRAINERS)
def test_the_typed_keywords_are_the_fields_of_the_settings(name):
    source, _, *others, overrides = inspect.signature(TRAINERS[name].func).parameters.values()
    assert source.name == "source"
    assert all(other.kind is other.KEYWORD_ONLY for other in others)
    settings, _ = get_args(get_type_hints(TRAINERS[name].func)["settings"])
    types, keywords = get_type_hints(settings), get_type_hints(*get_args(overrides.annotation))
    keywords.pop("preset", None)
    assert keywords == {field.name: types[field.name] for field in fields(settings)}


def test_train_takes_what_train_model_takes():
    expected = dict(inspect.signature(w2v.train_model).parameters)
    del expected["recommender"], expected["for_release"]  # `train` keeps no model
    assert inspect.signature(w2v.train).parameters == expected


@pytest.mark.parametrize("name", TRAINERS)
def test_a_result_saves_and_loads(name, tmp_path):
    result = TRAINERS[name](corpus_settings=CorpusSettings(temp_dir=tmp_path))
    result.save(tmp_path / "result")
    assert get_learned_state(type(result).load(tmp_path / "result")) == get_learned_state(result)


def test_an_ngram_model_loads_from_arpa_text(tmp_path):
    (model := TRAINERS["ngram"]()).save(tmp_path / "model.arpa")
    assert get_learned_state(w2v.NgramModel.load(tmp_path / "model.arpa")) == get_learned_state(
        model
    )


@pytest.mark.parametrize(
    ("kind", "file"),
    [(w2v.NgramModel, "rnn.lm"), (w2v.NeuralModel, "ngram.lm"), (Word2Vec, "rnn.lm")],
)
def test_a_model_of_another_kind_is_refused(kind, file):
    with pytest.raises(W2VError, match=f"{file}: is (not )?a .* model"):
        kind.load(make.HERE / "version2" / file)


def test_a_tagger_refuses_to_normalize():
    with pytest.raises(W2VError, match="corpus_settings cannot normalize"):
        TRAINERS["tagger"](corpus_settings=CorpusSettings(normalize=True))


@pytest.mark.parametrize("name", EPOCH_TRAINERS)
def test_only_true_stops_a_run_which_gives_the_result_so_far(name):
    states = {}

    def record_epoch(model, epoch):
        states[epoch] = list(model.losses), get_learned_state(model)
        return epoch  # as `file.write` would

    complete = TRAINERS[name](after_epoch=record_epoch)
    assert get_learned_state(complete) == get_learned_state(TRAINERS[name]())
    assert len(complete.losses) == 4
    assert all(0 < loss < math.inf for loss in complete.losses)
    assert [losses for losses, _ in states.values()] == [complete.losses[:n] for n in (1, 2, 3, 4)]
    stopped = TRAINERS[name](after_epoch=lambda _, epoch: np.int64(epoch) == 2)
    assert (stopped.losses, get_learned_state(stopped)) == states[2]


@pytest.mark.parametrize("name", ["train", "siamese", "neural"])
def test_a_stopped_run_resumes_with_its_losses(name, tmp_path):
    complete, run = (
        TRAINERS[name](),
        partial(TRAINERS[name], checkpoint=Checkpoint(tmp_path / "run")),
    )
    run(after_epoch=lambda _, epoch: epoch == 2)
    for resumed in (run(), run()):  # the second finds the run finished
        assert (resumed.losses, get_learned_state(resumed)) == (
            complete.losses,
            get_learned_state(complete),
        )


def test_epochs_that_an_older_checkpoint_did_not_record_are_nan(tmp_path):
    checkpoint = Checkpoint(shutil.copy(make.HERE / "version1" / "train.ckpt", tmp_path))
    losses = w2v.train(make.TEXT, sample=0, checkpoint=checkpoint, **SMALL).losses
    assert len(losses) == 4
    assert math.isnan(losses[0])
    assert losses[-1] > 0


def test_losses_reach_another_process():
    vectors = TRAINERS["train"]()
    assert pickle.loads(pickle.dumps(vectors)).losses == vectors.losses


def create_initial_vectors():
    rows = np.random.default_rng(0).normal(size=(4, 6))
    return WordVectors(["cat", "unseen", "the", "cat"], rows)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cbow": False, "hs": True, "optimizer": "adagrad"},
        {"maxn": 4, "bucket": 40, "position_weights": True},
        {"preset": "best", "bucket": 40},
        {"init": create_initial_vectors(), "hs": True},
        {"init": create_initial_vectors(), "freeze": True, "maxn": 4, "bucket": 40},
    ],
)
def test_a_loaded_word2vec_model_is_the_saved_one(options, tmp_path):
    model, path = TRAINERS["model"](**options), tmp_path / "model.w2v"
    model.save(path)
    loaded, stored = Word2Vec.load(path), path.read_bytes()
    assert loaded.vocabulary == model.vocabulary
    assert get_learned_state(loaded) == get_learned_state(model)
    assert get_learned_state(loaded.context_vectors()) == get_learned_state(model.context_vectors())
    np.testing.assert_allclose(loaded.get_input_vectors(), model.get_input_vectors(), atol=1e-5)
    loaded.save(path)
    assert path.read_bytes() == stored
    continue_training = partial(w2v.train, UPDATE_TEXT, iter=1, seed=1, threads=1)
    assert get_learned_state(continue_training(init=loaded)) == get_learned_state(
        continue_training(init=model)
    )


@pytest.mark.parametrize("name", make.WORD_MODELS)
def test_a_model_of_the_first_format_loads_and_saves_again(name, tmp_path):
    Word2Vec.load(old := make.HERE / "version1" / name).save(tmp_path / name)
    assert make.query_file(tmp_path / name) == make.query_file(old)
