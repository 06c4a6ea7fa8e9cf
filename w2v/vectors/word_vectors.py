"""`WordVectors`: words and their vectors, with loading, saving and queries."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.phrases.kept import KeptPhrases
from w2v.corpus.tokens import SENTENCE_END
from w2v.errors import W2VError, require
from w2v.io import Location, get_display_name
from w2v.runtime.log import get_logger
from w2v.settings import NormalizeOption
from w2v.storage.container import ModelFile, pack_words, restore_object, save_model, serialize_model
from w2v.storage.migrations import migrate_vectors_normalization
from w2v.vectors._lookup import Lookup
from w2v.vectors._word_list import WordList
from w2v.vectors.formats import writing
from w2v.vectors.formats.fasttext import ComposedRows
from w2v.vectors.formats.opening import open_vectors
from w2v.vectors.formats.precision import Precision, pack_rows
from w2v.vectors.geometry import Matrix, RowSource, cluster_rows, compute_row_cosines
from w2v.vectors.search.index import Candidates, Matches, VectorIndex, to_candidates
from w2v.vectors.search.queries import (
    Method,
    Neighbor,
    Query,
    Row,
    Term,
    WordLength,
    check_group,
    require_list,
)
from w2v.vectors.subwords import Subwords
from w2v.vectors.whitening import remove_top_directions

KIND = "set of word vectors"

log = get_logger(__name__)


class WordVectors(Lookup):
    """Words and their vectors.

    A C-contiguous float32 matrix is not copied, and the next search sees any write to it.

    `normalize` says how the training text was normalised, so a word that is not found is tried
    in that form too. `subwords` composes vectors for words that have no row.
    """

    saved_model: ModelFile | None = None  # the file that these vectors were loaded from
    include_sentence_end = False  # whether a search may return </s>, as the classic programs do

    def __init__(
        self,
        words: Sequence[str | int] | WordList,
        vectors: RowSource,
        *,
        counts: NDArray[np.int64] | None = None,
        normalize: NormalizeOption = False,
        subwords: Subwords | None = None,
        phrases: KeptPhrases | None = None,
        losses: Iterable[float] = (),
    ) -> None:
        self.index = _create_index(vectors, len(words))
        word_list = words if isinstance(words, WordList) else WordList(words)
        normalize = migrate_vectors_normalization(normalize, words is word_list)
        super().__init__(word_list, self.index.rows, normalize, subwords)
        self.counts, self.phrases = counts, phrases
        self.losses = list(losses)  # the mean of each epoch, if these come from training

    @classmethod
    def load(
        cls,
        location: Location,
        limit: int | None = None,
        *,
        mapped: bool = False,
        word_list: Location | None = None,
    ) -> Self:
        """Read any vector file or saved model, or only its first `limit` rows.

        With `mapped`, a local binary file is searched in place. That gives the first answer
        sooner, and processes share the memory. A matrix without words takes them from
        `word_list`, or else from a list beside it.
        """
        require(limit is None or limit >= 0, t"`limit` must not be negative")
        file = open_vectors(location, limit or None, mapped, word_list)
        loaded = cls(file.words, file.rows, counts=file.counts, subwords=file.subwords)
        if model := file.model:
            loaded.saved_model, loaded.phrases = model, KeptPhrases.from_model(model)
            loaded.normalize = model.normalization
        del file  # its reference to the matrix would keep the index from caching the norms
        name = get_display_name(location)
        if not isinstance(loaded._source, ComposedRows):  # which checks each row that it composes
            writing.require_finite(name, loaded._list, loaded.lengths)
        if duplicates := loaded._list.index():
            message = "%s: %d rows repeat a word, first row %d (%r); look-ups take the earliest"
            row = duplicates[0]
            log.warning(message, name, len(duplicates), row + 1, loaded.word(row))
        return loaded

    def save(
        self,
        location: Location,
        binary: bool | None = None,
        *,
        header: bool = True,
        precision: Precision | None = None,
    ) -> None:
        """Write the format that the name says, or with `binary` a classic vector file.

        A .w2v name or a `precision` selects w2v's own, which has subwords, counts and phrases too.
        """
        output = writing.VectorOutput(location, binary, header, precision)
        if output.format != "model":
            output.write_rows(self._list, self._source[:])
            return
        name = get_display_name(location, "standard output")
        writing.require_finite(name, self._list, self.lengths)
        if self.subwords and not self.subwords.are_finite():
            raise W2VError(f"{name}: the subwords: expected finite numbers, found NaN or infinity")
        save_model(location, KIND, *self._pack(precision or "float32"))

    def _pack(self, precision: Precision) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The details and tensors of a container."""
        details, tensors = ({}, {}) if self.phrases is None else self.phrases.serialize()
        details |= {"size": self.size, "precision": precision}
        details |= {"normalize": self.normalize, "integers": self.integers}
        tensors["words"] = self.serialize_words()
        tensors |= pack_rows("vectors", self._source, self.size, precision)
        if self.counts is not None:
            counts = np.asarray(self.counts)
            tensors["counts"] = counts.astype(np.min_scalar_type(counts.max()))
        if subwords := self.subwords:
            tensors |= pack_rows("subwords", subwords.table, self.size, precision)
            tensors["buckets"], details["ngrams"] = subwords.buckets, asdict(subwords.ngrams)
        return details, tensors

    def serialize_words(self) -> NDArray[np.uint8]:
        """The tensor `words` of a container."""
        if self._list.find_rows_containing("\n"):
            return pack_words(self.spellings)
        return self._list.to_text(ord("\n"))

    def __reduce__(self) -> tuple[object, ...]:
        """A container and the caller's own public attributes: no open file, and no cache."""
        builtin = ("index", "words", "counts", "losses", "saved_model")
        state = {k: v for k, v in vars(self).items() if k not in builtin and not k.startswith("_")}
        details, tensors = self._pack("float32")
        details["losses"] = list(map(float, self.losses))
        data = serialize_model(KIND, details, tensors)
        return restore_object, (type(self), data), state

    @classmethod
    def _from_container(cls, model: ModelFile) -> Self:
        subwords = Subwords.from_model(model)
        return cls(
            WordList(model.read_words(), model.details["integers"]),
            model.read_tensor("vectors"),
            counts=model.read_tensor("counts").astype(np.int64) if "counts" in model else None,
            normalize=model.normalization,
            subwords=subwords and replace(subwords, table=subwords.rows),
            phrases=KeptPhrases.from_model(model),
            losses=model.details["losses"],
        )

    def save_npy(self, location: Location, word_list: Location) -> None:
        """Write the matrix for `numpy.load`, and its words one a line."""
        writing.write_npy(location, word_list, self._list, self._source[:])

    def save_classes(self, location: Location, count: int) -> None:
        """Write the classic classes file: each word and its class."""
        writing.write_classes(location, self._list, self.classes(count).tolist())

    @property
    def vectors(self) -> Matrix:
        """A row for each word, C-contiguous. Rows in a file are copied on first use.

        The caller may write to it, so each use drops the cached norms and the quantized index.
        """
        matrix = self.index.get_matrix()
        self._source = self.index.rows
        return matrix

    @vectors.setter
    def vectors(self, matrix: Matrix) -> None:
        if matrix is not self.index.get_matrix():  # `vectors *= 2` assigns the same array
            index = _create_index(matrix, len(self))
            require(index.rows.shape[1] == self.size, f"expected rows of {self.size} values")
            self.index, self._source = index, index.rows

    def take(self, rows: NDArray[np.integer[Any]]) -> Matrix:
        """A copy of these rows. If they are in a file, it reads no others."""
        return self._source[rows.astype(np.int64, copy=False)]

    def in_memory(self) -> Self:
        """The same vectors and subwords, with nothing left to read from a file."""
        subwords = self.subwords and replace(self.subwords, table=self.subwords.rows)
        return type(self)(
            self._list,
            self.vectors,
            counts=self.counts,
            normalize=self.normalize,
            subwords=subwords,
            phrases=self.phrases,
        )

    @cached_property
    def words(self) -> list[str]:
        return list(self)

    @property
    def lengths(self) -> NDArray[np.float64]:
        return self.index.norms

    def __repr__(self) -> str:
        return f"<WordVectors of {len(self)} words, size {self.size}>"

    def close_spellings(self, word: str, count: int = 3) -> list[str]:
        """Known words that `word` may stand for.

        Its other cases come first, then keys that contain it, such as tea_NOUN, then misspellings.
        """
        words: dict[str, None] = {}
        for rows in self._find_close_rows(unicodedata.normalize("NFC", str(word)), count + 1):
            words |= dict.fromkeys(map(self.word, rows))
            words.pop(SENTENCE_END, None)
            if len(words) >= count:
                break
        return list(words)[:count]

    def _find_close_rows(self, word: str, count: int) -> Iterator[list[int]]:
        """Lists of rows, the closest first. Each but the first costs a scan of the vocabulary."""
        forms = list(dict.fromkeys((word, word.lower(), word.capitalize(), word.upper())))
        yield self.rows(forms).tolist()
        yield self._list.find_within_edits(word, 0, count)
        for form in dict.fromkeys(forms + [form.replace(" ", "_") for form in forms]):
            yield self._list.find_affixed(form, count)
        for max_edits in (1,) if len(word) <= 4 else (1, 2):
            yield self._list.find_within_edits(word, max_edits, count)

    def similarity(self, first: str, second: str) -> float:
        """The cosine of two words."""
        return float(compute_row_cosines(self[first][None], self[second][None])[0])

    def centrality(self, words: Sequence[str]) -> list[Neighbor]:
        """Each word with its cosine to the mean of their unit vectors, the furthest first."""
        units = self.unit_vectors(words)
        cosines = compute_row_cosines(
            units, units.sum(axis=0, keepdims=True).repeat(len(units), axis=0)
        )
        return sorted(
            map(Neighbor, words, cosines.tolist(), strict=True), key=lambda word: word.similarity
        )

    def odd_one_out(self, words: Sequence[str]) -> str:
        check_group(words)
        return self.centrality(words)[0].word

    def nearest(self, *words: Term, minus: Sequence[Term] = (), top: int = 10) -> list[Neighbor]:
        """The words closest to the sum of `words` less `minus`. `answer` has more options."""
        return self.answer([Query.near(words).minus(minus)], top)[0]

    def analogy(self, *words: Term, top: int = 10, method: Method = "add") -> list[Neighbor]:
        """For A B [A B...] C: A is to B as C is to what?"""
        return self.answer([Query.analogy(words)], top, method)[0]

    def answer(
        self,
        queries: Sequence[Query],
        top: int = 10,
        method: Method = "add",
        candidates: Iterable[Term] | None = None,
        min_similarity: float = -np.inf,
    ) -> list[list[Neighbor]]:
        """`search`, with words instead of rows."""
        rows, scores = self.search(queries, min(top, len(self)), method, candidates)
        return self._list_neighbors(rows, scores, min_similarity)

    def search(
        self,
        queries: Sequence[Query],
        top: int = 10,
        method: Method = "add",
        candidates: Iterable[Term] | None = None,
    ) -> Matches:
        """The `top` rows for each query, among `candidates` if given. Earlier rows win ties."""
        return self.index.search(
            queries,
            top,
            method,
            None if candidates is None else self._resolve_candidates(candidates),
            excluded=() if self.include_sentence_end else self._sentence_end_rows,
            resolve_term=self._resolve_term,
        )

    @cached_property
    def _sentence_end_rows(self) -> list[int]:
        return [
            row
            for row in self._list.find_rows_containing(SENTENCE_END)
            if self._list[row] == SENTENCE_END
        ]

    def _resolve_candidates(self, terms: Iterable[Term]) -> Candidates:
        if (
            isinstance(terms, range)
            and not self._has_integer_words()
            and terms.step == 1
            and 0 <= terms.start < terms.stop <= len(self)
        ):
            return terms
        return to_candidates(self.rows(terms))

    def shortest(self, count: int = 10) -> list[WordLength]:
        return self._sort_by_norm(1, count)

    def longest(self, count: int = 10) -> list[WordLength]:
        return self._sort_by_norm(-1, count)

    def _sort_by_norm(self, sign: int, count: int) -> list[WordLength]:
        norms = self.lengths
        rows = np.argsort(sign * norms, kind="stable")[:count].tolist()
        return [WordLength(self.word(row), float(norms[row])) for row in rows]

    def classes(self, count: int) -> NDArray[np.int64]:
        """Each word's class from 0 to `count` - 1, by the classic ten rounds of k-means."""
        require(count >= 1, t"`classes` must be at least 1")
        return cluster_rows(self._source[:], count)

    def select(self, words: Sequence[str]) -> Self:
        """Only these words, in this order and once each."""
        require_list(words)
        words = list(dict.fromkeys(self.word(w) if isinstance(w, Row) else w for w in words))
        return type(self)(words, self[words], normalize=self.normalize, phrases=self.phrases)

    def without_top_directions(self, count: int) -> Self:
        """A copy less the mean vector and the first `count` principal directions."""
        require(0 <= count < self.size, t"`remove_directions` must be from 0 to {self.size - 1}")
        vectors = remove_top_directions(self._source[:], count)
        return type(self)(
            self._list, vectors, counts=self.counts, normalize=self.normalize, phrases=self.phrases
        )


def _create_index(vectors: RowSource, word_count: int) -> VectorIndex:
    shape = vectors.shape if hasattr(vectors, "shape") else np.shape(vectors)
    require(
        len(shape) == 2 and shape[0] == word_count and all(shape),
        f"expected a row of values for each of {word_count} words, found shape {shape}",
    )
    return VectorIndex(vectors)
