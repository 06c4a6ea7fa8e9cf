"""Trains an encoder on the documents themselves, with settings that suit their number of words.

Half of each word's vector is word2vec's, which relates words by their contexts. The other half is
a projection of its character n-grams, which keeps apart words that share their contexts,
such as antonyms and names, and relates misspellings.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from w2v.corpus import NEWLINE, CorpusSettings, normalize_text
from w2v.errors import SettingError
from w2v.runtime.resources import set_limits
from w2v.runtime.threads import limit_blas_threads
from w2v.sentences._pooling import compute_weighted_means
from w2v.sentences.encoder import SentenceEncoder
from w2v.sentences.idf import STRENGTHS, DocumentCounts, Idf, Weights, fit_transform_matrix
from w2v.sentences.lines import join_sentences
from w2v.vectors import WordVectors
from w2v.vectors.geometry import Matrix, compute_row_norms, normalize_rows
from w2v.vectors.subwords import Subwords, compute_syllabic_fraction
from w2v.word2vec.presets import SYLLABLE_MAXN, SYLLABLE_MINN
from w2v.word2vec.training import train

# These bound the time and the size of the model. Rarer words are composed from n-grams.
MAX_CHARACTERS, MAX_WORDS, MAX_NGRAMS = 30_000_000, 100_000, 30_000
# The epochs fall with the square root of the corpus's size, from this many at this size.
MAX_EPOCHS, MAX_EPOCH_CHARACTERS = 40, 500_000
MINN, MAXN = 3, 4
MAX_PROJECTION_ROWS = 32_768  # further n-grams share rows
# The power iteration's shift, as a fraction of a column's mean variance. It grows with the cube of
# the perplexity per column beyond this, so the projection of a large vocabulary stays random.
SPECTRAL_SHIFT, MAX_PERPLEXITY_PER_COLUMN = 0.01, 2
MIN_WHITENING = 0.15
IDF_POWER = 0.35  # below 1, since a word's norm and its number of n-grams also measure its rarity


def train_document_encoder(
    texts: Sequence[str], size: int, whiten: float | None, seed: int, threads: int | None
) -> SentenceEncoder:
    """The whitening is applied to the vectors, so the encoder only sums them."""
    random = np.random.default_rng(seed)
    texts = _sample_texts(texts, random)
    with set_limits(threads), limit_blas_threads():
        trained = _train_vectors(texts, size // 2, seed, threads)
        counts = SentenceEncoder(trained).count_documents(join_sentences(texts))
        weights = counts.compute_burstiness_weights(size)[: len(trained)].astype(np.float32)
        matrix, subwords = _build_rows(trained, counts, size, random)
        scales = np.empty(size, np.float32)
        documents = _pool_sample(counts, matrix, weights)
        for half in (slice(size // 2), slice(size // 2, size)):
            scales[half] = 1 / _measure_documents(documents[:, half])
        strength = max(counts.interpolate(STRENGTHS), MIN_WHITENING) if whiten is None else whiten
        transform = fit_transform_matrix(normalize_rows(documents * scales), strength)
        transform *= scales[:, None]
        matrix, subwords = matrix @ transform, replace(subwords, table=subwords.rows @ transform)
    vectors = WordVectors(trained.words, matrix, normalize=trained.normalize, subwords=subwords)
    norms = vectors.lengths.astype(np.float32)
    idf = Idf(weights * norms, None, {}, float(np.median(norms)))
    return SentenceEncoder(vectors, idf=idf, threads=threads)


def _build_rows(
    trained: WordVectors, counts: DocumentCounts, size: int, random: np.random.Generator
) -> tuple[Matrix, Subwords]:
    """Both halves of each word's row, and of the frequent n-grams' rows, weighted by IDF."""
    assert trained.subwords

    def compute_weights(frequencies: Any) -> Weights:
        weights = counts.compute_idf(frequencies) ** IDF_POWER
        return weights.astype(np.float32)

    frequencies = counts.document_counts[: len(trained)]
    starts, word_buckets = trained.subwords.ngrams.hash_words(trained.words)
    buckets, ngrams = np.unique(word_buckets, return_inverse=True)
    ngram_frequencies = np.bincount(ngrams, np.repeat(frequencies, np.diff(starts)))
    weights, rows = (
        compute_weights(ngram_frequencies),
        np.arange(len(buckets)) % MAX_PROJECTION_ROWS,
    )
    word_ngrams = csr_array((weights[ngrams], rows[ngrams], starts))
    projection = _fit_projection(word_ngrams, counts, size - trained.size, random)
    contexts = trained.vectors * compute_weights(frequencies)[:, None]

    # An n-gram's context is the mean, over its words, of their context per n-gram.
    lengths = np.diff(starts)
    fractions = 1 / (np.repeat(lengths, lengths) * np.bincount(ngrams)[ngrams])
    ngram_words = csr_array((fractions.astype(np.float32), ngrams, starts)).T.tocsr()
    frequent = np.sort(np.argsort(-ngram_frequencies, kind="stable")[:MAX_NGRAMS])
    spellings = projection[rows[frequent]] * weights[frequent][:, None]
    table = np.hstack([ngram_words[frequent] @ contexts, spellings])
    subwords = Subwords(trained.subwords.ngrams, buckets[frequent], table, size)
    return np.hstack([contexts, word_ngrams @ projection]), subwords


def _fit_projection(
    word_ngrams: Any, counts: DocumentCounts, size: int, random: np.random.Generator
) -> Matrix:
    """Random orthonormal columns, after one shifted power iteration on the documents' n-grams.

    The iteration captures most of a small vocabulary. Random columns keep rare n-grams distinct.
    """
    tokens = counts.get_sample()
    is_end, word_count = tokens == NEWLINE, word_ngrams.shape[0]
    is_word = ~is_end & (tokens >= 0) & (tokens < word_count)
    lines = np.cumsum(is_end)[is_word]
    values = (np.bincount(lines)[lines] ** -0.5).astype(np.float32)
    documents = csr_array((values, (lines, tokens[is_word])), (is_end.sum(), word_count))
    start = random.standard_normal((word_ngrams.shape[1], size), np.float32)
    projected = documents @ (word_ngrams @ start)
    excess = max(1, counts.compute_perplexity() / (MAX_PERPLEXITY_PER_COLUMN * size))
    shift = SPECTRAL_SHIFT * excess**3 * float(np.square(projected).sum()) / size**2
    basis = word_ngrams.T @ (documents.T @ projected) + shift * start
    variances, axes = np.linalg.eigh(np.matmul(basis.T, basis, dtype=np.float64))
    scales = np.maximum(variances, 1e-12 * variances.max()) ** -0.5
    projection: Matrix = basis @ (axes * scales).astype(np.float32)
    return projection


def _sample_texts(texts: Sequence[str], random: np.random.Generator) -> Sequence[str]:
    """Random texts with up to MAX_CHARACTERS in all. The last is truncated."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    if lengths.sum() <= MAX_CHARACTERS:
        return texts
    order = random.permutation(len(texts))
    totals = np.cumsum(lengths[order])
    last = int(np.searchsorted(totals, MAX_CHARACTERS))
    sample = [texts[index] for index in order[:last].tolist()]
    return [*sample, texts[int(order[last])][: MAX_CHARACTERS - sum(map(len, sample))]]


def _train_vectors(texts: Sequence[str], size: int, seed: int, threads: int | None) -> WordVectors:
    word_lists = filter(None, (normalize_text(text).split() for text in texts))
    if not (head := list(islice(word_lists, 100))):
        raise SettingError(f"none of the {len(texts):,} texts has a word, so nothing can be fitted")
    if all(len(words) == 1 for words in chain(head, word_lists)):
        texts = [f"{text} {text}" for text in texts]  # training needs a context word
    is_syllabic = compute_syllabic_fraction(list(chain.from_iterable(head))) > 0.5
    minn, maxn = (SYLLABLE_MINN, SYLLABLE_MAXN) if is_syllabic else (MINN, MAXN)
    scale = math.sqrt(MAX_EPOCH_CHARACTERS / sum(map(len, texts)))
    return train(
        ({"text": text} for text in texts),
        corpus_settings=CorpusSettings(field="text", normalize=True),
        preset="best",
        size=size,
        iter=round(MAX_EPOCHS * min(scale, 1)),
        min_count=1,
        max_vocab=MAX_WORDS,
        minn=minn,
        maxn=maxn,
        seed=seed,
        threads=threads,
    )


def _pool_sample(counts: DocumentCounts, matrix: Matrix, weights: Weights) -> Matrix:
    tokens = counts.get_sample()
    tokens = tokens[tokens < len(matrix)]
    return compute_weighted_means(tokens, matrix, weights, matrix[:0], weights[:0], None, True)[0]


def _measure_documents(documents: Matrix) -> float:
    """The mean norm of the rows, without the direction that they share."""
    centered = documents @ fit_transform_matrix(normalize_rows(documents), strength=0)
    return float(compute_row_norms(centered).mean()) or 1
