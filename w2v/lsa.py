"""Latent semantic analysis: word vectors from the SVD of the word-by-sentence matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from operator import iadd
from typing import Unpack

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from w2v.corpus import NEWLINE, CorpusSettings, EncodedCorpus, Source, Vocabulary, encode_corpus
from w2v.corpus.encoded import BASELINE_BYTES
from w2v.corpus.settings import DEFAULT_SETTINGS
from w2v.corpus.tokens import Tokens, batch_lines
from w2v.errors import W2VError
from w2v.runtime.log import get_logger
from w2v.runtime.progress import track_progress
from w2v.runtime.resources import apply_limits, require_memory
from w2v.runtime.threads import (
    QUEUED_ITEMS_PER_THREAD,
    limit_blas_threads,
    parallel_map,
    resolve_thread_count,
)
from w2v.settings import Range, Settings, declare_field, inherit_field
from w2v.training.settings import RunSettings
from w2v.vectors import WordVectors
from w2v.vectors._word_list import WordList
lazy from w2v.keywords import LsaKeywords

# Threads multiply the matrix in parts. A part's product has a row for every word, so parts grow
# with the vocabulary.
PART_TOKENS, PART_TOKENS_PER_WORD = 1 << 18, 16
BYTES_PER_TOKEN, BYTES_PER_WORD = 8, 200
MAX_LINKS = 100  # the longest chain of shared lines that `_find_unlinked_words` follows
BLOCK = 16
TOLERANCE = 1e-3  # for each residual, as a fraction of its eigenvalue
ROUNDING = 1e-6  # as a fraction of the largest eigenvalue
MAX_RESTARTS = 1000

Floats = NDArray[np.float32]

log = get_logger(__name__)


@dataclass(frozen=True)
class LsaSettings(Settings):
    size: int = inherit_field(RunSettings, "size")
    power: float = declare_field(
        0, "Scale each direction by its singular value to this power.", Range(0, 1)
    )
    min_count: int = inherit_field(RunSettings, "min_count", allowed=Range(0))
    max_vocab: int | None = inherit_field(RunSettings, "max_vocab", allowed=Range(1))


@apply_limits
def train_lsa(
    source: Source,
    settings: LsaSettings | None = None,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    before_training: Callable[[Vocabulary], None] | None = None,
    **changes: Unpack[LsaKeywords],
) -> WordVectors:
    """Each word's row of U·S^power, for a text with one sentence or document a line."""
    settings = replace(settings or LsaSettings(), **changes)
    with encode_corpus(source, corpus_settings, threads) as corpus:
        vocabulary = corpus.build_vocabulary(settings.min_count, settings.max_vocab)
        if before_training:
            before_training(vocabulary)
        words, counts = vocabulary.words[1:], vocabulary.counts[1:]
        part_tokens = max(PART_TOKENS, PART_TOKENS_PER_WORD * len(words))
        concurrent_parts = (
            min(
                QUEUED_ITEMS_PER_THREAD * resolve_thread_count(threads),
                corpus.length // part_tokens,
            )
            + 1
        )
        require_memory(
            BASELINE_BYTES
            + int(counts.sum()) * BYTES_PER_TOKEN
            + len(words) * (BYTES_PER_WORD + concurrent_parts * BLOCK * 4)
            + estimate_solver_bytes(len(words), settings.size),
            t"LSA of {len(words):,} words at `size={settings.size}`",
            t"lower `size`, set `max_vocab` or give less text",
        )
        lines = _read_lines(corpus, corpus.build_id_map(vocabulary), part_tokens)
        parts = [_build_count_matrix(tokens, len(words)) for tokens in lines]
    sentence_count = sum(part.shape[0] for part in parts)
    log.info("Matrix: %d words by %d sentences", len(words), sentence_count)
    if settings.size >= len(words) or settings.size > sentence_count:
        raise W2VError(
            t"`size={settings.size}` needs more text: there are {len(words):,} different words on"
            t" {sentence_count:,} lines; lower `size` or `min_count`, and put a sentence on each"
            t" line"
        )
    _apply_tf_idf(parts, sentence_count)
    squares, directions = _decompose(parts, settings.size, threads)
    scales = np.where(squares > squares[0] * ROUNDING, abs(squares) ** (settings.power / 2), 0)
    vectors = np.multiply(directions.T, scales, order="C")
    if (is_unlinked := _find_unlinked_words(parts, directions[: np.count_nonzero(scales)])).any():
        log.info("%d words get zero vectors: no line links them to the rest", is_unlinked.sum())
        vectors[is_unlinked] = 0
    word_list = WordList(words, corpus.word_counts.integers)
    return WordVectors(word_list, vectors, counts=counts, normalize=corpus_settings.normalize)


def _read_lines(corpus: EncodedCorpus, entries: Tokens, batch_tokens: int) -> Iterator[Tokens]:
    """Batches of whole lines, in which words are numbered without `</s>`."""
    columns = np.select([entries > 0, entries == 0], [entries - 1, NEWLINE], entries)
    return batch_lines(map(columns.take, corpus.read_blocks(batch_tokens)), batch_tokens)


def _build_count_matrix(tokens: Tokens, word_count: int) -> csr_array:
    """A row of counts for each line that has a known word."""
    is_word = tokens >= 0
    ends = np.cumsum(is_word)[tokens == NEWLINE]
    starts = np.append(0, ends[np.diff(ends, prepend=0) > 0])
    starts = starts.astype(np.int32 if len(tokens) < 2**31 else np.int64)
    ones = np.ones(starts[-1], np.float32)
    matrix = csr_array((ones, tokens[is_word], starts), shape=(len(starts) - 1, word_count))
    matrix.sum_duplicates()
    return matrix


def _apply_tf_idf(parts: list[csr_array], sentence_count: int) -> None:
    """Turn counts into log(1 + count) · log((1 + sentences) / sentences with the word)."""
    document_frequency = sum(np.bincount(part.indices, minlength=part.shape[1]) for part in parts)
    idf = np.log((1 + sentence_count) / document_frequency).astype(np.float32)
    for part in parts:
        part.data = np.log1p(part.data) * idf.take(part.indices)


def _decompose(parts: list[csr_array], size: int, threads: int | None) -> tuple[Floats, Floats]:
    """S² and the transpose of U. V, with a vector for every sentence, is never formed."""
    pairs = [(part.T, part) for part in parts]
    steps = count(1)

    def multiply_by_gram_matrix(block: Floats) -> Floats:
        meter.update(next(steps))
        columns = np.ascontiguousarray(block.T)
        terms = parallel_map(lambda pair: pair[0] @ (pair[1] @ columns), pairs, threads)
        return np.ascontiguousarray(reduce(iadd, terms).T)

    with track_progress("decomposing", "steps") as meter, limit_blas_threads():
        return find_leading_eigenvectors(multiply_by_gram_matrix, parts[0].shape[1], size)


def _find_unlinked_words(parts: list[csr_array], directions: Floats) -> NDArray[np.bool_]:
    """Words that no chain of shared lines links to a singular vector. Their rows are noise."""
    linked: NDArray[np.bool_] = np.einsum("ij,ij->j", directions, directions) > TOLERANCE**2
    for _ in range(MAX_LINKS):
        previous_count = np.count_nonzero(linked)
        for part in parts:
            linked |= part.T @ (part @ linked) > 0
        if np.count_nonzero(linked) in (previous_count, len(linked)):
            break
    return ~linked


def count_basis_rows(count: int) -> int:
    """The size of the Lanczos basis for `count` eigenvectors."""
    return (5 * count // (2 * BLOCK) + 5) * BLOCK


def estimate_solver_bytes(size: int, count: int) -> int:
    """The peak memory of `find_leading_eigenvectors`, whose result takes under half of it."""
    rows = min(count_basis_rows(count), size)
    # A restart copies most of the basis, a step has several blocks, and `eigh` works in doubles.
    return 8 * (rows + 3 * BLOCK) * size + 40 * rows**2


def find_leading_eigenvectors(
    product: Callable[[Floats], Floats], size: int, count: int
) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues in descending order, and their eigenvectors as rows.

    `product` multiplies BLOCK rows by the matrix, which is symmetric positive semidefinite.
    The method is block Lanczos with thick restarts. SciPy's `eigsh` multiplies one vector per
    step and is bound by memory: on 40 MB of novels at size 100 it takes 1.6 times the CPU time.
    """
    rows = count_basis_rows(count)
    if size < rows + 4 * BLOCK:
        units = (np.eye(BLOCK, size, start, np.float32) for start in range(0, size, BLOCK))
        values, vectors = _compute_eigenpairs(np.vstack([product(block) for block in units])[:size])
        return values[:count], vectors[:count]

    rng = np.random.default_rng(1)
    basis = np.empty((rows, size), np.float32)
    projected = np.zeros((rows, rows), np.float32)  # the matrix in that basis; the lower triangle
    block, retained = _orthonormalize(rng.standard_normal((BLOCK, size), np.float32), rng), 0
    for _ in range(MAX_RESTARTS):
        for start in range(retained, rows, BLOCK):
            stop = start + BLOCK
            basis[start:stop], residual = block, product(block)
            # A product is orthogonal to all but the last two blocks, except after a restart.
            near = slice(0 if start == retained else start - BLOCK, stop)
            projected[start:stop, near] = _project_out(residual, basis[near])
            block = _orthonormalize(residual, rng, float(projected.diagonal().max()))
            _project_out(block, basis[:stop])  # reorthogonalise against rounding errors
            block = _orthonormalize(block, rng)
        values, rotation = _compute_eigenpairs(projected)
        errors = np.linalg.norm(rotation[:count, -BLOCK:] @ (residual @ block.T), axis=1)
        if (errors <= TOLERANCE * values[:count] + ROUNDING * values[0]).all():
            return values[:count], rotation[:count] @ basis
        retained = ((count + rows) // (2 * BLOCK)) * BLOCK
        basis[:retained] = rotation[:retained] @ basis
        projected = np.diag(np.pad(values[:retained], (0, rows - retained)))
    raise W2VError(t"the decomposition does not converge; try another `size`")


def _compute_eigenpairs(symmetric: Floats) -> tuple[Floats, Floats]:
    values, columns = np.linalg.eigh(symmetric)
    return values[::-1], np.ascontiguousarray(columns.T[::-1])


def _project_out(block: Floats, basis: Floats) -> Floats:
    """Subtract from `block` its projection on `basis`, and return the coefficients."""
    coefficients: Floats = (basis @ block.T).T
    block -= coefficients @ basis
    return coefficients


def _orthonormalize(block: Floats, rng: np.random.Generator, scale: float = 0) -> Floats:
    """An orthonormal basis of the rows. Directions negligible beside `scale` become random."""
    exact = block.astype(float)
    squares, rotation = np.linalg.eigh(exact @ exact.T)
    norms = np.sqrt(squares.clip(0))
    is_negligible = norms <= ROUNDING * max(scale, norms.max())
    rows: Floats = (rotation / np.where(is_negligible, 1, norms)).T.astype(np.float32) @ block
    rows[is_negligible] = rng.normal(
        0, block.shape[1] ** -0.5, (is_negligible.sum(), block.shape[1])
    )
    return rows
