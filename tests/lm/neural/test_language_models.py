import logging
import os
import signal
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load_file

from w2v import (
    Checkpoint,
    CorpusSettings,
    Mixture,
    NeuralModel,
    NeuralSettings,
    W2VError,
    WordVectors,
    load_language_model,
    score_lines,
    score_text,
    train_neural,
    train_ngram,
)
from w2v.lm.neural import model as model_module
from w2v.lm.neural.network import Network, PassageBatch
from w2v.lm.neural.training import NextWordTask
from w2v.nn.softmax import compute_class_edges
from w2v.storage.container import open_model, save_model

SMALL = NeuralSettings(size=12, iter=1, batch=256, bptt=8)
CLASSES = {"shortlist": 7, "classes": 4}
VARIANTS = {
    "lstm": replace(SMALL, **CLASSES),
    "deep tanh": replace(SMALL, cell="tanh", layers=2, hidden=9),
    "untied relu": replace(SMALL, cell="relu", tie=False, hidden=17, **CLASSES),
    "nnlm": replace(SMALL, model="nnlm", order=4),
    "deep nnlm": replace(SMALL, model="nnlm", layers=2, hidden=9, **CLASSES),
}


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request, make_sentences):
    return train_neural(make_sentences(400), VARIANTS[request.param], threads=2)


@pytest.fixture(scope="module")
def lstm(make_sentences):
    return train_neural(make_sentences(400), VARIANTS["lstm"], threads=1)


def compute_line_scores(model, text, **options):
    return np.concatenate([batch.log_probability for batch in score_lines(model, text, **options)])


def has_same_weights(first, second):
    pairs = zip(first.parameters.values(), second.parameters.values(), strict=True)
    return all(np.array_equal(a.values, b.values) for a, b in pairs)


def generate_chained_lines(count, seed):
    """Lines that each start with the word that the line before ended with."""
    words = [f"w{n}" for n in np.random.default_rng(seed).integers(8, size=count + 1)]
    return [[words[k], "then", words[k + 1]] for k in range(count)]


@pytest.mark.parametrize("context", [[], ["w1"], ["w2", "unseen", "w40", "w1", "w1", "w3", "w9"]])
def test_probabilities_sum_to_one(trained, context, next_words):
    assert sum(next_words(trained, context).values()) == pytest.approx(1, abs=2e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradients_match_finite_differences(variant, check_gradients):
    network = Network(VARIANTS[variant].resolve_architecture(np.arange(30, 0, -1), None))
    ids = np.random.default_rng(0).choice([0, 1, *range(3, 31)], 25).astype(np.int32)
    passages = PassageBatch(ids, np.array([2, 14]), np.array([12, 9]), resets=np.array([6, 14]))
    window = passages.get_window(slice(None), 0, 12, network.architecture.context)

    def run(tape):
        return network(window, network.create_states(2) + 0.3, tape, 0.2)

    # A long step would cross some of ReLU's corners.
    check_gradients(network.get_parameters(), run, step=2e-4 if "relu" in variant else 2e-3)


def test_a_line_scores_the_same_alone_as_among_others(trained, make_sentences, monkeypatch):
    lines = [*make_sentences(200, seed=1), ["w1", "w7", "unseen"] * 300]
    alone = [compute_line_scores(trained, [line])[0] for line in lines[-30:]]
    monkeypatch.setattr(model_module, "WINDOW_TOKENS", 100)
    np.testing.assert_allclose(compute_line_scores(trained, lines)[-30:], alone, rtol=1e-5)


def test_context_is_carried_through_a_passage_however_the_text_arrives(
    trained, make_sentences, monkeypatch
):
    lines = make_sentences(300, seed=1)
    carried, alone = (
        compute_line_scores(trained, lines, carry=True),
        compute_line_scores(trained, lines),
    )
    starts = np.flatnonzero(np.isclose(carried, alone, rtol=0, atol=3e-6))
    assert set(starts) >= {0, 64, 128, 192, 256} and len(starts) < 30
    monkeypatch.setattr(NeuralModel, "lines_per_batch", 137)
    spaced = [row for line in lines for row in (line, [])]
    np.testing.assert_allclose(
        compute_line_scores(trained, spaced, carry=True)[::2], carried, rtol=1e-5
    )


@pytest.mark.parametrize("kind", [{"cell": "lstm"}, {"cell": "tanh"}, {"model": "nnlm"}], ids=str)
def test_a_model_learns_from_the_line_before_and_still_scores_a_lone_line(kind):
    settings = replace(SMALL, size=32, iter=1, batch=128, alpha=0.02, dropout=0, **kind)
    model, test = (
        train_neural(generate_chained_lines(24_000, 0), settings, threads=1),
        generate_chained_lines(256, 1),
    )
    # One word of the four tokens is a choice among 8, and without the line before, two are.
    assert score_text(model, test).perplexity == pytest.approx(8**0.25, rel=0.15)
    assert score_text(model, test, carry=False).perplexity == pytest.approx(8**0.5, rel=0.04)


def test_a_model_of_lone_lines_never_carries(make_sentences):
    model, test = train_neural(make_sentences(50), replace(SMALL, lone=1)), make_sentences(9, 1)
    assert score_text(model, test) == score_text(model, test, carry=False)


def test_a_mixture_carries_context_for_its_neural_part(lstm, make_sentences):
    test, ngrams = make_sentences(100, seed=1), train_ngram(make_sentences(400))
    mixed = score_text(Mixture([lstm, ngrams], [1, 1e-9]), test)
    assert mixed.log_probability == pytest.approx(score_text(lstm, test).log_probability, rel=1e-6)
    assert mixed != score_text(Mixture([lstm, ngrams], [1, 1e-9]), test, carry=False)


def test_a_saved_model_scores_the_same_and_opens_as_word_vectors(trained, make_sentences, tmp_path):
    trained.save(tmp_path / "model")
    test = make_sentences(20, seed=1)
    assert score_text(load_language_model(tmp_path / "model"), test) == score_text(trained, test)
    vectors = WordVectors.load(tmp_path / "model")
    assert vectors.words == [word for word in trained.words if word != "<s>"]
    np.testing.assert_array_equal(vectors.vectors, trained.vectors.vectors)


@pytest.mark.parametrize(
    "damage",
    [
        lambda tensors, shape: tensors.pop("stack.0.bias"),
        lambda tensors, shape: tensors["vectors"].fill(np.nan),
        lambda tensors, shape: tensors.update(words=tensors["words"][:20]),
        lambda tensors, shape: tensors.update(counts=tensors["counts"][:20]),
        lambda tensors, shape: shape.update(hidden=13),
        lambda tensors, shape: shape.update(cell="gru"),
        lambda tensors, shape: shape.update(class_edges=shape["class_edges"][::-1]),
        lambda tensors, shape: shape.pop("size"),
    ],
)
def test_a_damaged_model_is_refused(damage, lstm, tmp_path):
    lstm.save(path := tmp_path / "model")
    with open_model(path) as file:
        tensors = {name: values for name, values in load_file(path).items() if name in file}
    damage(tensors, file.details["architecture"])
    save_model(tmp_path / "damaged", file.kind, file.details, tensors)  # with sound checksums
    with pytest.raises(W2VError, match="damaged: is damaged"):
        load_language_model(tmp_path / "damaged")


@pytest.mark.parametrize("freeze", [False, True])
def test_training_starts_from_given_vectors(freeze, make_sentences):
    rows = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
    pretrained = WordVectors(["w2", "absent", "w1"], rows)
    settings = NeuralSettings("nnlm", iter=1, freeze=freeze)
    result = train_neural(make_sentences(200), settings, vectors=pretrained).vectors
    for word in ("w1", "w2"):
        assert np.corrcoef(result[word], pretrained[word])[0, 1] > 0.9
        assert np.array_equal(result[word], pretrained[word]) == freeze


def test_a_run_resumes_within_a_passage_to_the_same_bytes(make_sentences, tmp_path, monkeypatch):
    text, settings = make_sentences(3000), replace(VARIANTS["lstm"], iter=2)
    uninterrupted, checkpoint = (
        train_neural(text, settings, threads=2),
        Checkpoint(tmp_path / "run"),
    )
    run_shard, calls = NextWordTask._run_shard, iter(range(1000))

    def interrupt_shard(task, passages, selected, step, tape):
        if next(calls) > 150 and not step:
            monkeypatch.undo()
            os.kill(os.getpid(), signal.SIGINT)
        return run_shard(task, passages, selected, step, tape)

    monkeypatch.setattr(NextWordTask, "_run_shard", interrupt_shard)
    with pytest.raises(KeyboardInterrupt):
        train_neural(text, settings, threads=2, checkpoint=checkpoint)
    assert has_same_weights(
        train_neural(text, settings, threads=2, checkpoint=checkpoint), uninterrupted
    )
    with pytest.raises(W2VError, match="saved with another corpus"):
        train_neural(text[1:], settings, checkpoint=checkpoint)
    with pytest.raises(W2VError, match="saved with `size=12`, not 13"):
        train_neural(text, replace(settings, size=13), checkpoint=checkpoint)
    with pytest.raises(W2VError, match="saved with `iter=2`, not 4"):
        train_neural(text, replace(settings, iter=4), checkpoint=checkpoint)
    with pytest.raises(W2VError, match="is a checkpoint, and a language model is needed"):
        load_language_model(checkpoint.location)


@pytest.mark.parametrize("freeze", [False, True])
def test_a_resumed_run_keeps_the_defaults_that_it_began_with(
    freeze, make_sentences, tmp_path, monkeypatch
):
    vectors = WordVectors(["w1", "w2"], np.random.default_rng(0).normal(size=(2, 12)))
    options = {"model": "nnlm", "iter": 2, "shortlist": 7, "classes": 3, "freeze": freeze}
    train = partial(train_neural, make_sentences(200), vectors=vectors, threads=1, **options)
    expected, checkpoint = train(), Checkpoint(tmp_path / "run")
    train(checkpoint=checkpoint, after_epoch=lambda model, epoch: True)
    monkeypatch.setattr("w2v.lm.neural.settings.OTHER_RATE", 0.1)
    monkeypatch.setattr("w2v.lm.neural.settings.NNLM_STEPS", 2)
    resumed = train(checkpoint=checkpoint)
    assert has_same_weights(resumed, expected)
    assert resumed.network.architecture == expected.network.architecture


def test_a_loss_near_zero_is_no_divergence():
    assert max(train_neural([["a"] * 3000], SMALL, iter=2, batch=32, patience=0).losses) < 0.1


def test_threads_share_a_batch_without_changing_its_gradient(make_sentences):
    settings = replace(VARIANTS["lstm"], dropout=0, batch=512)
    one, three = (train_neural(make_sentences(900), settings, threads=n).vectors for n in (1, 3))
    np.testing.assert_allclose(one.vectors, three.vectors, atol=1e-4)


def test_a_held_out_part_stops_a_run_that_memorizes_noise(caplog):
    noise = np.random.default_rng(0).integers(200, size=(250, 20)).astype(str).tolist()
    settings = NeuralSettings("nnlm", size=32, iter=30, alpha=0.03, dropout=0, patience=1)
    with caplog.at_level(logging.INFO):
        train_neural(noise, settings, threads=1)
    assert "held-out tokens" in caplog.text and "Keeping the weights" in caplog.text
    assert "Epoch 10 " not in caplog.text


def test_unknown_words_get_probability_though_training_saw_none(next_words):
    text = [["name", f"once{n}"] for n in range(300)]
    model = train_neural(text, replace(SMALL, iter=10, batch=64, alpha=0.03), threads=1)
    assert next_words(model, ["name"])["<unk>"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("model", ["nnlm", "rnn"])
@pytest.mark.parametrize("text", ["word word", "\n" * 500 + "<s> a b </s>\n" + "\n" * 500 + "b a"])
def test_the_defaults_take_a_tiny_text(model, text, tmp_path):
    (path := tmp_path / "text").write_text(text)
    assert score_text(train_neural(path, NeuralSettings(model)), path, carry=False).perplexity < 2


def test_a_normalising_model_normalises_what_it_scores():
    model = train_neural([["The", "cat!"]], SMALL, corpus_settings=CorpusSettings(normalize=True))
    assert score_text(model, [["THE", "Cat,"]]).unknown == 0


def test_classes_of_commoner_words_are_smaller_and_none_is_empty():
    counts = 100_000 // np.arange(1, 5001)
    edges = compute_class_edges(counts, 100, 10)
    assert (edges[0], edges[-1], len(edges)) == (100, 5000, 11)
    assert (np.diff(edges, 2) > 0).all()
    assert compute_class_edges(counts[:13], 10, 50) == [10, 11, 12, 13]


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"alpha": 1e4, "iter": 5}, {}, "diverged in epoch"),
        ({"size": 10**6}, {}, "needs .* GB of memory"),
        ({"freeze": True}, {}, "`freeze=True` needs `vectors`"),
        ({"freeze": True, "tie": True}, {}, "`tie=True` trains"),
        ({"dropout": 1}, {}, "`dropout` must"),
        ({"alpha": float("nan")}, {}, "`alpha` must"),
        (
            {"model": "nnlm", "order": 100_000},
            {},
            "`order` must be a whole number, from 2 to 100",
        ),
        ({"hidden": 0}, {}, "`hidden` must"),
        ({}, {"valid": [[], ["<s>", "</s>"]]}, "holds no words"),
        ({}, {"vectors": WordVectors(["w1"], np.ones((1, 5)))}, "size 5, not `size=12`"),
        ({}, {"vectors": WordVectors(["yak"], np.ones((1, 12)))}, "none of the corpus's words"),
    ],
)
def test_mistakes_are_named(settings, options, message, make_sentences):
    with pytest.raises(W2VError, match=message):
        train_neural(make_sentences(100), replace(SMALL, **settings), **options)


@pytest.mark.parametrize(("model", "alpha"), [("rnn", 1), ("nnlm", 0.5)])
def test_an_epoch_worse_than_no_training_ends_the_run(model, alpha):
    noise = np.random.default_rng(0).integers(50, size=(200, 20)).astype(str).tolist()
    settings = replace(SMALL, model=model, iter=3, batch=64)
    train_neural(noise, settings, threads=1)  # has nothing to learn, and does no harm
    with pytest.raises(W2VError, match=r"epoch 1: .* untrained weights 3\.9\d; try an `alpha`"):
        train_neural(noise, replace(settings, alpha=alpha), threads=1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("lines", [1, 10])
def test_a_tiny_run_on_long_frozen_vectors_is_no_failure(seed, lines):
    rng = np.random.default_rng(seed)
    text = rng.integers(30, size=(lines, 12)).astype(str).tolist()
    vectors = WordVectors([str(n) for n in range(30)], 10 * rng.normal(size=(30, 20)))
    settings = NeuralSettings("nnlm", freeze=True, iter=2, seed=seed)
    assert train_neural(text, settings, vectors=vectors).vectors.size == 20
