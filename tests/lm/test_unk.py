from dataclasses import replace

import pytest

from w2v import NgramSettings, load_language_model, score_text, train_ngram


def replace_words(sentences, spellings):
    return [[spellings.get(word, word) for word in sentence] for sentence in sentences]


def test_every_casing_of_unk_is_one_word(make_sentences, tmp_path):
    text = replace_words(make_sentences(200), {"w2": "<UNK>", "w3": "<Unk>"})
    plain = replace_words(text, {"<UNK>": "<unk>", "<Unk>": "<unk>"})
    model, expected = (train_ngram(corpus, NgramSettings(order=3)) for corpus in (text, plain))
    assert score_text(model, text) == score_text(expected, plain)
    model.save(tmp_path / "a.arpa")
    expected.save(tmp_path / "b.arpa")
    assert (tmp_path / "a.arpa").read_text() == (tmp_path / "b.arpa").read_text()


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize(("min_count", "likeliest"), [(1, "<UNK>"), (4, "<UNK>"), (40, "<unk>")])
def test_a_stored_model_with_two_unks_is_written_with_one(
    make_sentences, next_words, tmp_path, order, min_count, likeliest
):
    trained = train_ngram(make_sentences(400), NgramSettings(order, min_count))
    stored = replace(trained, words=replace_words([trained.words], {"w2": "<UNK>"})[0])
    text = make_sentences(20, seed=1)
    assert score_text(stored, replace_words(text, {"w2": "<UNK>"})) == score_text(trained, text)
    stored.save(tmp_path / "model.arpa")
    assert "<UNK>" not in (tmp_path / "model.arpa").read_text()
    merged = load_language_model(tmp_path / "model.arpa")
    for context in ([], ["w1"], [likeliest], ["w1", likeliest, "w1"], ["w3", "w1", likeliest]):
        expected = next_words(stored, context)
        expected["<unk>"] += expected.pop("<UNK>")
        assert next_words(merged, context) == pytest.approx(expected, rel=1e-4)
