import logging

import numpy as np
import pytest

from w2v import TaggedSentence, Tagger, TaggerSettings, W2VError, evaluate_tags, train_tagger
from w2v.errors import SettingError
from w2v.nn.parameters import Tape, as_tensors, initialize_parameters
from w2v.nn.pool import open_network_pool
from w2v.storage.container import open_model, save_model
from w2v.tagging.tagger import WINDOW_TOKENS, Windows
from w2v.tagging.training import create_task
from w2v.vectors import WordVectors
from w2v.vectors.subwords import Ngrams, SharedNgrams

SMALL = {"hidden": 12, "layers": 1, "iter": 15, "batch": 50}


def test_words_that_only_the_vectors_know_are_tagged_after_a_reload(tagger, unseen, tmp_path):
    tagger.save(tmp_path / "model")
    loaded = Tagger.load(tmp_path / "model")
    assert evaluate_tags(loaded, unseen).f1 > 95
    tokens = [sentence.tokens for sentence in unseen]
    assert loaded.tag(tokens) == tagger.tag(tokens)


@pytest.mark.parametrize("respell", [str.capitalize, str.upper, "{},".format])
def test_case_and_punctuation_do_not_hide_a_vector(tagger, unseen, respell):
    respelled = [TaggedSentence(list(map(respell, tokens)), tags) for tokens, tags in unseen]
    assert evaluate_tags(tagger, respelled).labels["FOOD"].exact.f1 > 90


def test_subwords_compose_unknown_words(sentences, unseen, vectors, tmp_path):
    shared = SharedNgrams(vectors.words, Ngrams(2, 2, 100_000, nfd=False))
    subwords, _ = shared.derive(vectors.vectors)
    pretrained = WordVectors(vectors.words, vectors.vectors, subwords=subwords)
    train_tagger(sentences, vectors=pretrained, alpha=0.02, **SMALL).save(tmp_path / "model")
    tagger = Tagger.load(tmp_path / "model")
    misspelt = [
        TaggedSentence([word if word == "very" else f"{word.title()}s" for word in tokens], tags)
        for tokens, tags in unseen
    ]
    assert evaluate_tags(tagger, misspelt).f1 > 85
    tagger.lexicon.vectors.subwords = None
    assert evaluate_tags(tagger, misspelt).f1 < 60


def test_without_vectors_it_learns_its_own(sentences, unseen, tmp_path):
    train_tagger(sentences, size=12, **SMALL).save(tmp_path / "model")
    tagger = Tagger.load(tmp_path / "model")
    assert evaluate_tags(tagger, sentences).f1 > 90 > evaluate_tags(tagger, unseen).f1


def test_shape_marks_names_never_seen():
    def create_example(word):
        return TaggedSentence(["see", word, "now"], ["O", "B" if word.istitle() else "O", "O"])

    letters = np.random.default_rng(1).choice(list("abcdefghijk"), (120, 6))
    words = ["".join(row).title() if k % 2 else "".join(row) for k, row in enumerate(letters)]
    tagger = train_tagger(map(create_example, words), size=4, **SMALL)
    assert tagger.tag(["see Zyx now", "see zyx now"]) == [
        create_example("Zyx"),
        create_example("zyx"),
    ]


@pytest.mark.parametrize("cell", ["tanh", "relu"])
def test_plain_cells_learn_in_a_stack(sentences, vectors, unseen, cell):
    tagger = train_tagger(sentences, vectors=vectors, **SMALL | {"layers": 2}, cell=cell, dropout=0)
    assert evaluate_tags(tagger, unseen).f1 > 90


def test_one_direction_cannot_see_what_follows(sentences, vectors):
    tagger = train_tagger(sentences, vectors=vectors, bidirectional=False, **SMALL)
    encoded = tagger.lexicon.encode([["bola", "very", "gola"], ["bola", "very", "lola"]])
    with open_network_pool(1) as pool:
        first, second = np.split(tagger.compute_logits(encoded, pool), 2)
    assert (np.abs(first - second).max(axis=1) > 1e-4).tolist() == [False, False, True]


def test_frozen_words_learn_no_row_of_their_own(sentences, vectors):
    frozen = train_tagger(sentences, vectors=vectors, freeze=True, **SMALL | {"iter": 1})
    assert frozen.lexicon.words == ["very"]


def test_the_same_seed_gives_the_same_bytes(sentences, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train_tagger(sentences, hidden=4, iter=2, batch=300, threads=2, seed=seed).save(
            tmp_path / name
        )
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c


def test_the_gradient_matches_finite_differences(sentences, vectors, summed_gradient):
    task = create_task(sentences[:6], TaggerSettings(size=12, hidden=3, batch=100), vectors)
    initialize_parameters(task.parameters, seed=1)
    ((shard,),) = task.generate_batches(np.random.default_rng(1), threads=1)
    shard(tape := Tape(np.random.default_rng(2)))
    tape.backward()
    for name, parameter in task.parameters.items():
        flat, gradient = parameter.values.ravel(), summed_gradient(tape, parameter).ravel()
        length, start, losses = np.linalg.norm(gradient), flat.copy(), []
        for step in (0.01, -0.01):
            flat[:] = start + step * gradient / length
            losses.append(-shard(Tape(np.random.default_rng(2))).sum(dtype=float))
        flat[:] = start
        assert (losses[0] - losses[1]) / 0.02 == pytest.approx(length, rel=0.01), name


def test_training_stops_when_validation_stalls(sentences, vectors, caplog):
    contrary = [TaggedSentence(["lola"], ["B-FOOD"])]
    with caplog.at_level(logging.INFO, "w2v"):
        train_tagger(sentences, vectors=vectors, valid=contrary, patience=2, **SMALL)
    assert "Keeping the weights of epoch" in caplog.text
    assert "Epoch 15" not in caplog.text


def test_a_numpy_true_from_the_callback_stops_training(sentences):
    tagger = train_tagger(sentences, after_epoch=lambda _, epoch: np.int64(epoch) == 2, **SMALL)
    assert len(tagger.losses) == 2


def test_a_very_long_line_is_tagged_as_its_parts(tagger, unseen):
    tokens = [token for sentence in unseen for token in sentence.tokens] * 100
    tags = [tag for sentence in unseen for tag in sentence.tags] * 100
    assert evaluate_tags(tagger, [TaggedSentence(tokens, tags)]).f1 > 95
    across = ["lola"] * (WINDOW_TOKENS - 1) + ["very", "gola"]
    assert tagger.tag([across])[0].spans == [(WINDOW_TOKENS - 1, WINDOW_TOKENS + 1, "OPINION")]


def test_empty_sentences_keep_their_index(tagger):
    assert [len(item.tags) for item in tagger.tag(["", "bola lola", []])] == [0, 2, 0]
    assert (tagger.tag([]), tagger.tag([""])) == ([], [([], [])])


@pytest.mark.parametrize("context", [0, 32])
def test_batches_tag_each_token_once(context):
    lengths = np.array([3, 0, WINDOW_TOKENS, WINDOW_TOKENS + 1, 1, 1000, 7, 7, 9])
    batches = Windows.from_lengths(lengths, context).split(100, np.random.default_rng(1))
    tagged_indices = np.concatenate(
        [batch.get_indices()[batch.is_tagged(batch.get_indices())] for batch in batches]
    )
    assert sorted(tagged_indices) == list(range(lengths.sum()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layers": 0}, "`layers`"),
        ({"dropout": 1}, "`dropout`"),
        ({"valid_share": float("nan")}, "`valid_share`"),
        ({"alpha": 0}, "`alpha`"),
        ({"cell": "gru"}, "`cell`"),
        ({"freeze": True}, "`freeze=True` needs `vectors`"),
    ],
)
def test_bad_settings_are_refused(sentences, changes, message):
    with pytest.raises(SettingError, match=message):
        train_tagger(sentences, **changes)


def test_useless_data_is_refused(sentences, vectors):
    with pytest.raises(W2VError, match="has 0 labels besides O"):
        train_tagger([TaggedSentence(["a"], ["O"])])
    with pytest.raises(W2VError, match="sentence 1: has 1 tokens and 2 tags"):
        train_tagger([TaggedSentence(["a"], ["B", "I"])])
    with pytest.raises(W2VError, match="has no span with a label"):
        train_tagger(sentences, valid=[TaggedSentence(["a"], ["B-NP"])])
    with pytest.raises(W2VError, match="has vectors of size 12, not `size=5`"):
        train_tagger(sentences, vectors=vectors, size=5)


@pytest.mark.parametrize("damage", [{"labels": ["A"]}, {"architecture": {"layers": 0}}])
def test_a_damaged_model_is_named(tagger, tmp_path, damage):
    tagger.save(tmp_path / "model")
    with open_model(tmp_path / "model") as file:
        tensors = {name: file.read_tensor(name) for name in ("learned", "words", "vectors")}
        tensors |= as_tensors(tagger.network.get_parameters())
        save_model(tmp_path / "broken", "tagger", file.details | damage, tensors)
    with pytest.raises(W2VError, match="broken: is damaged"):
        Tagger.load(tmp_path / "broken")
