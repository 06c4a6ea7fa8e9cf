from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v import CorpusSettings, NgramSettings, W2VError, score_text, train_ngram
from w2v.lm.ngram import kneser_ney


class ReferenceModel:
    """Chen and Goodman's formulas on dictionaries."""

    def __init__(self, sentences, order):
        padded = [("<s>", *words, "</s>") for words in sentences]
        self.order = min(order, max(map(len, padded)))
        plain = Counter(
            line[i : i + n]
            for line in padded
            for n in range(1, self.order + 1)
            for i in range(len(line) - n + 1)
        )
        del plain["<s>",]
        left = Counter(ngram[1:] for ngram in plain)
        self.counts = {
            ngram: count if len(ngram) == self.order or ngram[0] == "<s>" else left[ngram]
            for ngram, count in plain.items()
        }
        self.words = {"</s>", "<unk>"}.union(*sentences)

    def compute_discounts(self, length):
        n = Counter(count for ngram, count in self.counts.items() if len(ngram) == length)
        if n[1] and n[2] and n[3]:
            y = n[1] / (n[1] + 2 * n[2])
            estimates = [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
            if min(estimates) > 0:
                return [0, *estimates]
        return [0, 0.5, 1, 1.5]

    def predict(self, context):
        context = context[max(len(context) - self.order + 1, 0) :]
        lower = (
            self.predict(context[1:]) if context else dict.fromkeys(self.words, 1 / len(self.words))
        )
        counts = {word: self.counts.get((*context, word), 0) for word in self.words}
        if not (total := sum(counts.values())):
            return lower
        discounts = self.compute_discounts(len(context) + 1)
        discounted = {word: discounts[min(count, 3)] for word, count in counts.items()}
        backoff_mass = sum(discounted.values())
        return {
            w: (counts[w] - discounted[w] + backoff_mass * lower[w]) / total for w in self.words
        }


@pytest.mark.parametrize("order", [1, 2, 3, 5, 8])
def test_probabilities_follow_the_formulas_and_sum_to_one(order, make_sentences, next_words):
    sentences = make_sentences(500, words=300)
    model, reference = (
        train_ngram(sentences, NgramSettings(order)),
        ReferenceModel(sentences, order),
    )
    assert reference.compute_discounts(min(order, 3)) != [0, 0.5, 1, 1.5]
    assert sum(model.sizes) == len(reference.counts) + 2  # <s> and <unk>
    for context in [[], ["new"], *sentences[:8], *make_sentences(8, seed=1)]:
        actual = next_words(model, context)
        assert actual == pytest.approx(reference.predict(("<s>", *context)), rel=1e-4)
        assert sum(actual.values()) == pytest.approx(1, abs=1e-5)


SENTENCES = st.lists(st.sampled_from(["a", "b", "c", "<unk>"]), min_size=1, max_size=6)


@given(sentences=st.lists(SENTENCES, min_size=1, max_size=12), order=st.integers(1, 9))
def test_tiny_texts_follow_the_formulas(sentences, order, next_words):
    model, reference = (
        train_ngram(sentences, NgramSettings(order)),
        ReferenceModel(sentences, order),
    )
    assert model.order == reference.order
    for context in [[], *sentences[:2]]:
        assert next_words(model, context) == pytest.approx(
            reference.predict(("<s>", *context)), 1e-4
        )


@pytest.mark.parametrize("limit", [{"min_count": 2}, {"max_vocab": 2}])
def test_words_left_out_train_as_unk(limit, next_words):
    limited = train_ngram([["a", "x", "b"], ["a", "y", "b"]], NgramSettings(**limit))
    spelled_out = train_ngram([["a", "<unk>", "b"]] * 2)
    assert limited.words == ["</s>", "<unk>", "<s>", "a", "b"]
    assert next_words(limited, ["a"]) == next_words(spelled_out, ["a"])


@pytest.mark.parametrize(
    "text",
    [b"<s> a b </s>\n<s> b c </s>\n", b"\xef\xbb\xbf\r\na\tb\r\n\r\n \r\nb c", b"a b </s> b c\n"],
)
def test_sentence_marks_and_empty_lines_change_nothing(text, tmp_path):
    (tmp_path / "text").write_bytes(text)
    train_ngram(tmp_path / "text").save(tmp_path / "marked.lm")
    train_ngram([["a", "b"], ["b", "c"]]).save(tmp_path / "plain.lm")
    assert (tmp_path / "marked.lm").read_bytes() == (tmp_path / "plain.lm").read_bytes()


def test_one_long_line_trains_and_scores():
    line = [f"w{n}" for n in np.arange(300_000) % 1000]
    score = score_text(train_ngram([line]), [line])
    assert score.tokens == 300_001
    assert score.perplexity < 1.01


def test_a_normalizing_model_normalizes_what_it_scores():
    model = train_ngram([["Hello,", "World!"]], corpus_settings=CorpusSettings(normalize=True))
    assert score_text(model, [["HELLO", "world."]]) == score_text(model, [["hello", "world"]])


@pytest.mark.parametrize("sentences", [[], [[]], [["<s>", "</s>"]]])
def test_a_text_without_words_is_refused(sentences):
    with pytest.raises(W2VError, match="holds no words"):
        train_ngram(sentences)


def test_limits_are_refused_by_name(monkeypatch):
    with pytest.raises(W2VError, match="`order` must be 1 or more"):
        NgramSettings(order=0)
    monkeypatch.setattr("w2v.runtime.resources.UNCHECKED_BYTES", 0)
    monkeypatch.setattr("w2v.runtime.resources.get_memory_limit", lambda: 200)
    with pytest.raises(W2VError, match=r"-grams needs .* lower `order`"):
        train_ngram([["a", "b", "c"]])
    monkeypatch.setattr(kneser_ney, "MAX_TOKENS", 3)
    with pytest.raises(W2VError, match=r"has 4 tokens.* up to 3"):
        train_ngram([["a", "b", "c"]])
