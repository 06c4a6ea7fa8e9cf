"""From trained rows to `WordVectors`. `add_context` and `whiten_vectors` work in place."""

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import Vocabulary
from w2v.corpus.phrases.kept import KeptPhrases
from w2v.corpus.tokens import ESCAPE, to_bytes
from w2v.runtime.threads import limit_blas_threads
from w2v.settings import NormalizeOption
from w2v.vectors import WordVectors
from w2v.vectors._word_list import WordList
from w2v.vectors.blocks import build_matrix_blockwise, parallel_for, split_row_blocks
from w2v.vectors.geometry import Matrix, normalize_rows
from w2v.vectors.subwords import Subwords
from w2v.vectors.whitening import fit_whitening

# The shape of a space is taken from the most frequent words, whose vectors have the least noise.
FREQUENT_WORD_COUNT = 50_000


def add_context(vectors: Matrix, context: Matrix, weight: float, mask: NDArray[np.bool_]) -> None:
    def add_block(block: slice) -> None:
        weighted: Matrix = context[block] * np.float32(weight)
        rows, is_added = vectors[block], mask[block, None]
        np.add(rows, weighted, out=rows, where=is_added)

    parallel_for(add_block, split_row_blocks(*vectors.shape))


@limit_blas_threads()
def whiten_vectors(vectors: Matrix, strength: float, is_trained: NDArray[np.bool_]) -> None:
    frequent = np.flatnonzero(is_trained)[:FREQUENT_WORD_COUNT]
    shape = len(frequent), vectors.shape[1]
    transform = fit_whitening(
        build_matrix_blockwise(lambda block: normalize_rows(vectors[frequent[block]]), *shape),
        strength,
    )

    def transform_block(block: slice) -> None:
        vectors[block] = normalize_rows(transform(normalize_rows(vectors[block])))

    parallel_for(transform_block, split_row_blocks(*vectors.shape))


def build_word_list(vocabulary: Vocabulary, integers: bool = False) -> WordList:
    if (pool := vocabulary.string_pool) and to_bytes(ESCAPE) not in pool:
        return WordList.from_text(pool, ord(" "), len(vocabulary), integers)
    return WordList(vocabulary.words, integers)


def build_word_vectors(
    rows: Matrix,
    vocabulary: Vocabulary,
    row_order: NDArray[np.intp] | None,
    normalize: NormalizeOption,
    integers: bool,
    phrases: KeptPhrases | None,
    subwords: Subwords | None = None,
) -> WordVectors:
    """`rows` are in the vocabulary's order. Row i of the result is that of `row_order[i]`."""
    counts = vocabulary.counts.copy()
    if row_order is None:
        word_list = build_word_list(vocabulary, integers)
    else:
        word_list = WordList([vocabulary.words[index] for index in row_order.tolist()], integers)
        counts, rows = counts[row_order], rows[row_order]
    vectors = WordVectors(word_list, rows, counts=counts, normalize=normalize, subwords=subwords)
    vectors.phrases = phrases
    return vectors
