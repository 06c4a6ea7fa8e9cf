import pickle

import numpy as np
import pytest

from w2v import Idf, SentenceEncoder, W2VError, WordVectors, evaluate_sts
from w2v.evaluation.ratings import read_sts_sets
from w2v.sentences import idf as idf_module
from w2v.sentences.encoder import PoolingSettings
from w2v.sentences.lines import join_sentences
from w2v.vectors.subwords import Ngrams, Subwords

RANDOM = np.random.default_rng(1)
WORDS = ["the", *(f"w{index}" for index in range(59))]
# 150 columns take every tile of the kernel, and its scalar tail.
MATRIX = RANDOM.normal(1, 1, (len(WORDS), 150)).astype(np.float32)
VECTORS = WordVectors(WORDS, MATRIX)
TEXTS = [" ".join(["the", *RANDOM.choice(WORDS[1:50], 2 + index % 9)]) for index in range(300)]


def scale_to_unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def fit_encoder(texts=TEXTS, vectors=VECTORS, **options):
    return SentenceEncoder(vectors).fitted(texts, pooling="idf", **options)


def create_subword_vectors():
    ngrams = Ngrams(3, 3, 1000, nfd=False)
    buckets = np.unique(ngrams.hash_words(["yak", "yaks", "gnu"])[1])
    table = np.random.default_rng(2).normal(size=(len(buckets), 150)).astype(np.float32)
    return WordVectors(WORDS, MATRIX, subwords=Subwords(ngrams, buckets, table, 150))


def test_rows_match_a_numpy_reference():
    texts = [*TEXTS, *["w55 " * 6] * 3]
    counts = np.array([[text.split().count(word) for word in WORDS] for text in texts])
    total, frequencies = len(texts), (counts > 0).sum(axis=0)
    expected_frequencies = total * (1 - np.exp(-counts.sum(axis=0) / total))
    burstiness = ((expected_frequencies + 1) / (frequencies + 1)).clip(1, 2.5)
    weights = np.log((total + 1) / (frequencies + 0.5)) ** 0.5 * burstiness ** (
        2 - (150 - 128) / 128
    )
    encoder = fit_encoder([*texts, "", "yak"], whiten=0.5)
    np.testing.assert_allclose(encoder.idf.weights, weights, rtol=1e-5)
    assert burstiness[WORDS.index("w55")] == 2.5
    terms = np.where(counts, 1 + np.log(np.maximum(counts, 1)), 0) * weights
    expected = scale_to_unit(terms @ scale_to_unit(MATRIX) @ encoder.idf.transform)
    np.testing.assert_allclose(encoder.embed(texts), expected, atol=2e-4)


def test_the_norms_of_the_word_vectors_have_no_effect():
    scales = np.geomspace(1e-3, 1e3, len(WORDS), dtype=np.float32)[:, None]
    scaled = fit_encoder(vectors=WordVectors(WORDS, MATRIX * scales))
    np.testing.assert_allclose(scaled.embed(TEXTS), fit_encoder().embed(TEXTS), atol=1e-4)


def test_whitening_evens_out_the_variance_and_the_mean_is_removed():
    vectors = WordVectors(WORDS, MATRIX[:, :6] * np.float32([1, 1, 1, 2, 2, 4]))
    plain, whitened = (fit_encoder(vectors=vectors, whiten=w).embed(TEXTS) for w in (0, 1))
    spreads = [
        np.linalg.svdvals(rows)[0] / np.linalg.svdvals(rows)[4] for rows in (plain, whitened)
    ]
    assert spreads[1] < 1.3 < 1.8 < spreads[0]
    assert np.linalg.norm(plain.mean(axis=0)) < 0.25


def test_the_default_strength_rises_with_the_vocabulary():
    words = [f"w{index}" for index in range(5000)]
    encoder = SentenceEncoder(WordVectors(words, np.ones((5000, 2), np.float32)))
    counts = [encoder.count_documents(join_sentences(words[:count])) for count in (50, 1500, 5000)]
    small, medium, large = (count.interpolate(idf_module.STRENGTHS) for count in counts)
    assert 0 == small < medium < large == 0.6


@pytest.mark.parametrize("texts", [["w1"], ["w1 w2", "w1 w2"], ["the w1", "the w2", ""]])
def test_a_tiny_fit_keeps_its_texts_apart_from_others(texts):
    rows = fit_encoder(texts, whiten=1).embed([texts[0], "w7 w8", "yak", ""])
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), [1, 1, 0, 0], atol=1e-5)
    assert rows[0] @ rows[1] < 0.9


def test_the_sample_is_bounded_and_covers_the_whole_text(monkeypatch):
    monkeypatch.setattr(idf_module, "MAX_SAMPLE_DOCUMENTS", 20)
    monkeypatch.setattr("w2v.sentences.encoder.BATCH_VALUES", 1000)
    counts = SentenceEncoder(VECTORS).count_documents(join_sentences(iter(WORDS)))
    assert counts.get_sample()[::2].tolist() == list(range(0, 60, 4))
    assert counts.document_counts.tolist() == [1] * 60


def test_unknown_words_are_weighted_by_their_own_frequency():
    encoder = fit_encoder([f"{text} Yak" for text in TEXTS], create_subword_vectors())
    assert encoder.similarity("yak w1", "w1") > 0.98
    assert encoder.similarity("gnu w1", "gnu") > 0.75
    assert not encoder.embed(["zzz"]).any()


def test_a_row_depends_on_neither_batch_nor_storage(tmp_path):
    vectors, texts = create_subword_vectors(), [*TEXTS[:40], "yaks w1 gnu yak", "gnu"]
    encoder = fit_encoder(texts, vectors, whiten=0.5)
    encoder.idf.save(tmp_path / "fit", vectors)
    expected = encoder.embed(texts)
    loaded = SentenceEncoder(vectors, idf=Idf.load(tmp_path / "fit", vectors))
    for other in (loaded, pickle.loads(pickle.dumps(encoder))):
        assert np.array_equal([other.embed([text])[0] for text in texts], expected)
    assert np.array_equal(encoder.fitted(texts, whiten=0.5).embed(texts), expected)
    with pytest.raises(W2VError, match="fitted to other vectors"):
        Idf.load(tmp_path / "fit", WordVectors(WORDS, -MATRIX))


def test_each_set_gets_its_own_fit(tmp_path):
    pairs = list(zip(TEXTS[:20], TEXTS[20:40], strict=True))
    (tmp_path / "set.tsv").write_text("".join(f"{a}\t{b}\t{len(a)}\n" for a, b in pairs))
    sets = read_sts_sets(tmp_path / "set.tsv")
    scores = evaluate_sts(VECTORS, sets, fit_each=True, pooling="idf", whiten=0.2)
    assert scores.pearson == pytest.approx(
        evaluate_sts(fit_encoder(TEXTS[:40], whiten=0.2), sets).pearson, abs=1e-4
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_encoder(["yak", ""]), "has no known word"),
        (lambda: fit_encoder([]), "has no known word"),
        (lambda: fit_encoder(whiten=2), "`whiten` must be"),
        (lambda: SentenceEncoder(VECTORS).fitted(TEXTS, whiten=1), "`whiten` needs `pooling=idf`"),
        (lambda: SentenceEncoder(VECTORS.select(["the"]), idf=fit_encoder().idf), "other vectors"),
        (lambda: PoolingSettings("idf").require_fit(), "needs `fit`"),
        (lambda: PoolingSettings("idf", whiten=0, read_idf="fit"), "cannot change"),
    ],
)
def test_invalid_requests_are_refused(call, message):
    with pytest.raises(W2VError, match=message):
        call()
