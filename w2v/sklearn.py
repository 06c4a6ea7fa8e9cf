"""`TextEmbedder`: a scikit-learn transformer from strings to document vectors."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
except ModuleNotFoundError as error:
    if error.name not in ("sklearn", "sklearn.base"):
        raise
    message = "w2v.sklearn needs scikit-learn; run `pip install scikit-learn`"
    raise ModuleNotFoundError(message, name="sklearn") from None
from sklearn.utils.validation import check_is_fitted, check_random_state

from w2v.corpus.tokens import to_text
from w2v.errors import SettingError, require
from w2v.io import Location
from w2v.runtime.resources import check_threads
from w2v.sentences import SentenceEncoder
from w2v.sentences.documents import train_document_encoder
from w2v.vectors import WordVectors
from w2v.vectors.geometry import Matrix
from w2v.word2vec.model import Word2Vec

MAX_SIZE = 4096


class TextEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns each text into a float32 row of norm 1, or into zeros if no word is known.

    Parameters
    ----------
    vectors : WordVectors, KeyedVectors, a model with either, path or None
        Word vectors to pool by IDF. With None, `fit` trains on its texts.
    size : int
        The length of a row, unless `vectors` is given.
    whiten : float from 0 to 1, or None
        The strength of the whitening. None selects it by the texts' vocabulary.
    random_state : int, RandomState or None
        An integer gives the same rows for the same texts and `threads`.
    threads : int or None
        None uses every core.

    Attributes
    ----------
    encoder_ : SentenceEncoder
        The fitted encoder. It holds the vectors, so a pickle needs no other file.
    """

    def __init__(
        self,
        vectors: WordVectors | Word2Vec | Location | None = None,
        *,
        size: int = 512,
        whiten: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        threads: int | None = None,
    ) -> None:
        self.vectors, self.size, self.whiten = vectors, size, whiten
        self.random_state, self.threads = random_state, threads

    def fit(self, X: Iterable[str], y: object = None) -> Self:
        """Learn the weights and the whitening, and the word vectors unless they were given."""
        require(
            isinstance(self.size, Integral) and 2 <= self.size <= MAX_SIZE,
            t"`size` must be an integer from 2 to {MAX_SIZE}, not {self.size!r}",
        )
        require(
            self.whiten is None or (isinstance(self.whiten, Real) and 0 <= self.whiten <= 1),
            t"`whiten` must be None or from 0 to 1, not {self.whiten!r}",
        )
        check_threads(self.threads)
        texts = _convert_texts(X)
        require(len(texts) > 0, "X has no texts", "X")
        if self.vectors is None:
            seed = int(check_random_state(self.random_state).randint(2**31))
            size, whiten = int(self.size), self.whiten
            self.encoder_ = train_document_encoder(texts, size, whiten, seed, self.threads)
        else:
            encoder = SentenceEncoder(_load_vectors(self.vectors), threads=self.threads)
            self.encoder_ = encoder.fitted(texts, pooling="idf", whiten=self.whiten)
        self._n_features_out = self.encoder_.vectors.size
        return self

    def transform(self, X: Iterable[str]) -> Matrix:
        """A row for each text. It does not depend on the other texts."""
        check_is_fitted(self)
        return self.encoder_.embed(_convert_texts(X))

    def fit_transform(self, X: Iterable[str], y: object = None) -> Matrix:
        """`fit` and `transform`, with one pass over `X`."""
        texts = _convert_texts(X)
        return self.fit(texts).encoder_.embed(texts)  # `transform` would drop a DataFrame's index

    def __sklearn_clone__(self) -> Self:
        """Share `vectors`, which nothing here changes, where the default would copy them."""
        template: Any = object.__new__(type(self))
        vars(template).update(vars(self), vectors=None)
        clone: Self = BaseEstimator.__sklearn_clone__(template)
        clone.vectors = self.vectors
        return clone

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _load_vectors(vectors: object) -> WordVectors:
    if isinstance(vectors, str | os.PathLike):
        return WordVectors.load(vectors)
    if isinstance(vectors, Word2Vec):
        return vectors.vectors()
    if isinstance(vectors, WordVectors):
        return vectors
    keyed: Any = getattr(vectors, "wv", vectors)  # gensim's KeyedVectors, or a model with them
    if hasattr(keyed, "index_to_key") and hasattr(keyed, "vectors"):
        subwords = getattr(keyed, "_subwords", None) if getattr(keyed, "bucket", 0) else None
        return WordVectors(list(map(str, keyed.index_to_key)), keyed.vectors, subwords=subwords)
    kind = type(vectors).__name__
    raise SettingError(t"`vectors` must be word vectors, a Word2Vec model or a path, not {kind}")


def _convert_texts(texts: Any) -> list[str]:
    """A table must have one column. A missing value becomes an empty text."""
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        kind = "one string" if isinstance(texts, str | bytes) else type(texts).__name__
        raise SettingError(f"X must be an iterable of strings, not {kind}", "X")
    if len(shape := getattr(texts, "shape", ())) > 1:
        require(shape[1:] == (1,), f"X must have one column of strings, but has shape {shape}", "X")
        texts = np.asarray(texts).ravel()
    values = texts.tolist() if hasattr(texts, "tolist") else list(texts)
    if {str}.issuperset(map(type, values)):
        return values
    return [_convert_text(value, index) for index, value in enumerate(values)]


def _convert_text(value: object, index: int) -> str:
    if isinstance(value, str | bytes):
        return value if isinstance(value, str) else to_text(value)
    if value is None or repr(value) == "<NA>" or (isinstance(value, Real) and value != value):
        return ""
    raise SettingError(f"X[{index}] must be a string, not {value!r:.60}", "X")
