"""`SentenceEncoder`: a sentence's vector is the plain, SIF or IDF mean of its words' vectors."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple, Self

import numpy as np

from w2v.corpus import NEWLINE, Block, CorpusSettings, Vocabulary, read_blocks
from w2v.corpus.settings import DEFAULT_SETTINGS
from w2v.errors import SettingError, W2VError, format_parameter, require
from w2v.io import Location, get_display_name
from w2v.runtime.threads import limit_blas_threads, parallel_map
from w2v.sentences._pooling import compute_weighted_means
from w2v.sentences.idf import DocumentCounts, Idf, IdfPooler, Weights
from w2v.sentences.lines import (
    TokenBatch,
    Tokenizer,
    align_to_lines,
    group_lines,
    join_sentences,
    split_pairs,
)
from w2v.sentences.sif import DEFAULT_SMOOTHING, Sif, get_matrix
from w2v.settings import NormalizeOption, Range, Settings, declare_field, resolve_normalization
from w2v.storage.container import ModelFile, restore_object, serialize_model
from w2v.vectors import WordVectors
from w2v.vectors.geometry import Matrix, compute_row_cosines
lazy from w2v.corpus.records.ids import RecordIds

# A file with one sentence a line, or the sentences themselves.
Text = Location | Iterable[str]
Field = str | Sequence[str] | None
Pooling = Literal["mean", "sif", "idf"]
PoolFunction = Callable[[TokenBatch, Matrix | None], tuple[Matrix, int, int, int]]

KIND = "sentence encoder"
BATCH_VALUES = 1 << 20


class Embedded(NamedTuple):
    """A batch of sentences, or of pairs of them."""

    values: Matrix  # one row per sentence (its vector) or per pair (its cosine)
    words: int
    known_words: int
    empty: int  # sentences with no known word, whose vector is zero


class SentenceEncoder:
    """`normalize` strips punctuation from tokens, except those that have a vector with it."""

    idf: Idf | None = None
    _idf_pooler: IdfPooler | None = None

    def __init__(
        self,
        vectors: WordVectors,
        sif: Sif | None = None,
        *,
        idf: Idf | None = None,
        normalize: NormalizeOption = True,
        threads: int | None = None,
    ) -> None:
        require(
            sif is None or (len(sif.weights), len(sif.direction)) == (len(vectors), vectors.size),
            "the SIF fit belongs to other vectors",
        )
        require(
            idf is None or len(idf.weights) == len(vectors), "the IDF fit belongs to other vectors"
        )
        require(sif is None or idf is None, t"`sif` and `idf` exclude each other")
        self.vectors, self.sif, self.idf, self._threads = vectors, sif, idf, threads
        spell_unknown, fit = vectors.subwords is not None, sif or idf
        recorded = vectors.normalize, fit and fit.normalize
        normalize = normalize and resolve_normalization(normalize, *recorded)
        self._tokenize = Tokenizer(vectors.spellings, normalize, spell_unknown, vectors.phrases)

    def __reduce__(self) -> tuple[object, ...]:
        details, tensors = fit.serialize() if (fit := self.sif or self.idf) else ({}, {})
        details["normalize"] = self._tokenize.normalize
        details["threads"] = self._threads and int(self._threads)
        own = ("vectors", "sif", "idf", "_threads", "_tokenize", "_equal_weights", "_idf_pooler")
        extras = {name: value for name, value in vars(self).items() if name not in own}
        data = serialize_model(KIND, details, tensors)
        return restore_object, (type(self), data, self.vectors), extras

    @classmethod
    def _from_container(cls, model: ModelFile, vectors: WordVectors) -> Self:
        sif = Sif.from_model(model) if "weights" in model else None
        idf = Idf.from_model(model) if "idf_weights" in model else None
        options = {name: model.details[name] for name in ("normalize", "threads")}
        SentenceEncoder.__init__(encoder := object.__new__(cls), vectors, sif, idf=idf, **options)
        return encoder

    def __copy__(self) -> Self:
        """Share the tokenizer, which `__reduce__` would rebuild."""
        vars(encoder := object.__new__(type(self))).update(vars(self))
        return encoder

    def embed(self, sentences: Iterable[str]) -> Matrix:
        """A row for each sentence. It is zero where no word is known."""
        sentences = sentences if isinstance(sentences, str | list) else list(sentences)
        rows = np.empty((len(sentences), self.vectors.size), np.float32)
        for _ in self.stream_blocks(join_sentences(sentences), rows):
            pass
        return rows

    def similarity(self, first: str, second: str) -> float:
        """The cosine of two sentences."""
        rows = self.embed([first, second])
        return float(compute_row_cosines(rows[:1], rows[1:])[0])

    def stream(
        self, text: Text, encoding: str | None = None, *, field: Field = None
    ) -> Iterator[Embedded]:
        """The vectors of any amount of text, a batch at a time. One thread reads no text ahead.

        With `field`, there is one for each record.
        """
        return self.stream_blocks(read_lines(text, CorpusSettings(encoding, field=field)))

    def stream_cosines(
        self,
        pairs: Location | Iterable[tuple[str, str]],
        encoding: str | None = None,
        *,
        field: Field = None,
    ) -> Iterator[Embedded]:
        """The cosines of pairs. A file has a pair a line, with a tab between the sentences."""
        if isinstance(pairs, str | os.PathLike):
            unit = "record" if field else "line"
            lines = read_lines(pairs, CorpusSettings(encoding, field=field), allow_tables=True)
            blocks = split_pairs(lines, get_display_name(pairs), unit)
        else:
            blocks = join_sentences(chain.from_iterable((a, b) for a, b in pairs))
        for batch in self.stream_blocks(blocks):
            yield batch._replace(
                values=compute_row_cosines(batch.values[::2], batch.values[1::2])[:, None]
            )

    def stream_blocks(
        self, blocks: Iterable[Block], out: Matrix | None = None
    ) -> Iterator[Embedded]:
        """`stream` for text that is already being read. The values are views of `out`, if given."""
        if not (idf := self.idf):
            pool = self._create_pool(self.sif)
        elif self._idf_pooler and self._idf_pooler.idf is idf:
            pool = self._idf_pooler.pool
        else:
            self._idf_pooler = IdfPooler(self.vectors, idf)
            pool = self._idf_pooler.pool

        def iter_tasks(out: Matrix | None) -> Iterator[tuple[TokenBatch, Matrix | None]]:
            for batch in self._batch(blocks):
                yield batch, out
                out = None if out is None else out[np.count_nonzero(batch.tokens == NEWLINE) :]

        return parallel_map(lambda task: Embedded(*pool(*task)), iter_tasks(out), self._threads)

    def fitted(
        self,
        text: Text,
        encoding: str | None = None,
        *,
        field: Field = None,
        pooling: Pooling | None = None,
        whiten: float | None = None,
    ) -> Self:
        """A copy that is fitted to these sentences. `pooling` is "idf" if it was, or else "sif".

        SIF removes their first principal direction. IDF counts their words, and whitens their
        vectors by `whiten`, from 0 to 1, or by a strength that suits their vocabulary.
        """
        pooling = pooling or ("idf" if self.idf else "sif")
        settings = PoolingSettings(pooling, whiten=whiten)
        return settings.fit_encoder(self, text, CorpusSettings(encoding, field=field))

    def count_documents(self, blocks: Iterable[Block]) -> DocumentCounts:
        return DocumentCounts(self._batch(blocks), len(self.vectors))

    @limit_blas_threads()
    def _fit_sif(self, blocks: Iterable[Block]) -> Sif | None:
        """None if no sentence has a vector."""
        sif = self.sif or Sif.from_counts(self.vectors)
        scatter = np.zeros((self.vectors.size, self.vectors.size))
        pool = self._create_pool(sif, keep_direction=True)
        batches = parallel_map(
            lambda batch: pool(batch, None)[0], self._batch(blocks), self._threads
        )
        for part in parallel_map(lambda rows: rows.T @ rows, batches, self._threads):
            scatter += part
        direction = np.linalg.eigh(scatter)[1][:, -1].astype(np.float32)
        return replace(sif, direction=direction) if scatter.any() else None

    def _create_pool(self, sif: Sif | None, keep_direction: bool = False) -> PoolFunction:
        matrix, weights = get_matrix(self.vectors), sif.weights if sif else self._equal_weights
        direction = None if keep_direction or not sif else sif.direction

        def pool(batch: TokenBatch, out: Matrix | None) -> tuple[Matrix, int, int, int]:
            composed = self.vectors.get_many(batch.unknown) if batch.unknown else {}
            tokens = batch.index_unknown(composed, len(matrix))
            rows = np.array(list(composed.values()), np.float32).reshape(-1, self.vectors.size)
            # SIF gives a word that was never counted the full weight.
            ones = np.ones(len(rows), np.float32)
            return compute_weighted_means(tokens, matrix, weights, rows, ones, direction, out=out)

        return pool

    def _batch(self, blocks: Iterable[Block]) -> Iterator[TokenBatch]:
        # An even number of lines keeps the two sentences of a pair in one batch.
        max_line_count = 2 * max(1, BATCH_VALUES // (2 * self.vectors.size))
        blocks = align_to_lines(blocks) if self.vectors.phrases else blocks
        return group_lines(parallel_map(self._tokenize, blocks, self._threads), max_line_count)

    @cached_property
    def _equal_weights(self) -> Weights:
        return np.ones(len(self.vectors), np.float32)


def read_lines(
    text: Text, settings: CorpusSettings, allow_tables: bool = False, ids: RecordIds | None = None
) -> Iterator[Block]:
    """A line for each line, sentence, record or group."""
    if isinstance(text, str | os.PathLike) or settings.field is not None:
        return read_blocks(
            text, settings, eager=True, one_line_per_record=True, allow_tables=allow_tables, ids=ids
        )
    return join_sentences(text)


# The poolings that each setting applies to.
SETTING_POOLINGS = frozendict(
    read_vocab=["sif"],
    smoothing=["sif"],
    fit=["sif", "idf"],
    whiten=["idf"],
    read_sif=["sif"],
    read_idf=["idf"],
)


@dataclass(frozen=True)
class PoolingSettings(Settings):
    pooling: Pooling = declare_field(
        "mean",
        "idf and sif weigh frequent words less. idf needs -fit, and suits long texts.",
        shown="mean; sif with -read-sif, idf with -read-idf",
    )
    normalize: NormalizeOption = declare_field(
        True, "0 splits at blanks alone, for text that is already tokenised."
    )
    read_vocab: Location | None = declare_field(
        None,
        "Word counts for SIF, as build-vocab writes them.",
        shown="a saved model's counts, else Zipf's law for words sorted by frequency",
    )
    smoothing: float | None = declare_field(
        None,
        "SIF weighs a word by A / (A + its frequency).",
        shown=str(DEFAULT_SMOOTHING),
        metavar="A",
    )
    fit: Location | None = declare_field(
        None,
        "Fit IDF's weights and whitening, or SIF's direction, to these texts.",
        shown="for SIF, the mean sentence that the counts imply",
        metavar="TEXT",
    )
    read_sif: Location | None = declare_field(
        None, "Take SIF's weights and direction from `embed -save-sif`."
    )
    whiten: float | None = declare_field(
        None,
        "How far IDF evens out the variance of the -fit texts' vectors.",
        Range(0, 1),
        shown="up to 0.6, by the size of their vocabulary",
    )
    read_idf: Location | None = declare_field(
        None, "Take IDF's weights and whitening from `embed -save-idf`."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        saved = "read_sif" if self.read_sif else "read_idf" if self.read_idf else None
        for name, poolings in SETTING_POOLINGS.items():
            if getattr(self, name) is not None:
                parameter = format_parameter(name)
                if saved not in (None, name):
                    message = t"{parameter} cannot change a saved {format_parameter(saved or '')}"
                    raise SettingError(message, name)
                expected = " or ".join(format_parameter("pooling", value) for value in poolings)
                require(self.pooling in poolings, t"{parameter} needs {expected}", name)

    @property
    def inputs(self) -> list[Location]:
        return [file for file in (self.read_vocab, self.fit, self.read_sif, self.read_idf) if file]

    def require_fit(self) -> None:
        require(
            self.pooling != "idf" or bool(self.fit or self.read_idf),
            t"`pooling=idf` needs `fit` with the texts to count words in, or `read_idf`",
        )

    def create_encoder(
        self,
        vectors: WordVectors,
        corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
        threads: int | None = None,
    ) -> SentenceEncoder:
        sif = self._create_sif(vectors) if self.pooling == "sif" else None
        idf = Idf.load(self.read_idf, vectors) if self.read_idf else None
        encoder = SentenceEncoder(vectors, sif, idf=idf, normalize=self.normalize, threads=threads)
        return self.fit_encoder(encoder, self.fit, corpus_settings) if self.fit else encoder

    def fit_encoder[Encoder: SentenceEncoder](
        self, encoder: Encoder, text: Text, corpus_settings: CorpusSettings
    ) -> Encoder:
        """A copy of `encoder` with this pooling, fitted to `text`."""
        require(self.pooling != "mean", t"`pooling=mean` has nothing to fit")
        blocks, fitted = read_lines(text, corpus_settings), encoder.__copy__()
        normalize, fitted.sif, fitted.idf = encoder._tokenize.normalize, None, None
        if self.pooling == "idf":
            idf = Idf.from_counts(encoder.vectors, encoder.count_documents(blocks), self.whiten)
            fitted.idf = idf and replace(idf, normalize=normalize)
        else:
            sif = encoder._fit_sif(blocks)
            fitted.sif = sif and replace(sif, normalize=normalize)
        if not (fitted.sif or fitted.idf):
            name = get_display_name(text) if isinstance(text, str | os.PathLike) else "the text"
            raise W2VError(f"{name}: has no known word, so nothing can be fitted to it")
        return fitted

    def _create_sif(self, vectors: WordVectors) -> Sif:
        if self.read_sif:
            return Sif.load(self.read_sif, vectors)
        vocabulary = Vocabulary.load(self.read_vocab) if self.read_vocab else None
        smoothing = DEFAULT_SMOOTHING if self.smoothing is None else self.smoothing
        return Sif.from_counts(vectors, vocabulary, smoothing)
