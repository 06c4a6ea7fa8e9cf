"""A large n-gram model is searched in its file until reading it whole is quicker."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from w2v import NgramModel, NgramSettings, W2VError, load_language_model, score_text, train_ngram
from w2v.lm.language_model import END, build_word_ids
from w2v.lm.ngram import trie


@pytest.fixture
def save_and_load(tmp_path, monkeypatch):
    for name, value in (("SMALL_BYTES", 0), ("CALL_BYTES", 0), ("TOKEN_BYTES", 0)):
        monkeypatch.setattr(trie, name, value)
    monkeypatch.setattr("w2v.storage.tensors.BLOCK_BYTES", 16)
    monkeypatch.setattr("w2v.storage.tensors.SCATTERED_COST", 0)

    def save_and_open(model):
        model.save(tmp_path / "live")
        return load_language_model(tmp_path / "live")

    return save_and_open


def encode_sentences(model, sentences):
    ids = build_word_ids(model.words)
    return np.array([i for words in sentences for i in (*map(ids.get, words), END)], np.int32)


@pytest.mark.parametrize("order", [1, 2, 5])
def test_scores_in_the_file_are_those_in_memory(order, make_sentences, save_and_load):
    sentences = make_sentences(200)
    model = train_ngram(sentences, NgramSettings(order))
    stored = save_and_load(model)
    text = [*sentences[:20], [], ["<unk>"], *(words[::-1] for words in sentences[:20])]
    for ids in (encode_sentences(model, text), encode_sentences(model, [])):
        expected = model.log_probabilities(ids)
        np.testing.assert_array_equal(stored.levels.score_in_file(ids), expected, strict=True)
    assert repr(stored) == repr(model)


def test_a_cut_file_gives_old_scores_or_an_error(model, save_and_load, tmp_path):
    stored, seen = save_and_load(model), [model.words[3:5]]
    before = score_text(stored, seen)
    os.truncate(tmp_path / "live", 20)
    assert score_text(stored, seen) == before
    with pytest.raises(W2VError, match="live: was changed while in use"):
        score_text(stored, [model.words[5:]])


def test_after_enough_text_the_file_is_not_needed(model, save_and_load, tmp_path, monkeypatch):
    stored, ids = save_and_load(model), encode_sentences(model, [model.words[3:]])
    monkeypatch.setattr(trie, "CALL_BYTES", (tmp_path / "live").stat().st_size // 4)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(stored.log_probabilities, [ids[-2:]] * 8))
    np.testing.assert_array_equal(scores, [model.log_probabilities(ids[-2:])] * 8)
    os.truncate(tmp_path / "live", 20)
    np.testing.assert_array_equal(stored.log_probabilities(ids), model.log_probabilities(ids))


def test_another_process_gets_the_values(model, save_and_load):
    sent, text = pickle.loads(pickle.dumps(save_and_load(model))), [model.words[3:]]
    assert score_text(sent, text) == score_text(model, text)


@pytest.mark.parametrize(("field", "value"), [("children", 10**6), ("log_backoffs", np.nan)])
def test_levels_that_do_not_fit_are_refused(field, value, model, save_and_load):
    first, *others = model.levels
    damaged = first._replace(**{field: np.full_like(getattr(first, field), value)})
    stored = save_and_load(NgramModel(model.words, [damaged, *others]))
    with pytest.raises(W2VError, match="live: is damaged"):
        score_text(stored, [["<unk>", "<unk>"]])


def test_a_damaged_block_is_refused_when_it_is_needed(model, save_and_load, tmp_path):
    save_and_load(model)
    path = tmp_path / "live"
    values = model.levels[0].log_probabilities.tobytes()
    path.write_bytes(path.read_bytes().replace(values, bytes(len(values))))
    stored = load_language_model(path)
    with pytest.raises(W2VError, match=r"1\.log_probabilities fails its checksum"):
        score_text(stored, [model.words[3:5]])
