"""`FastText`: word2vec with the rows of character n-grams, and fastText's own files."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from operator import is_
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from w2v.corpus import to_text
from w2v.errors import require
from w2v.gensim.corpora import MAX_WORDS_IN_BATCH, Sentences, TrimRule
from w2v.gensim.errors import refuse, reraise_os_errors
from w2v.gensim.keyed_rows import REAL, Key, Vector, resize_rows
from w2v.gensim.missing import create_getattr
from w2v.gensim.models.keyedvectors import KeyedVectors, decode_words
from w2v.gensim.models.word2vec import FAST_VERSION as FAST_VERSION
from w2v.gensim.models.word2vec import Matrix, Word2Vec, expand_locks, reject_gensim3_arguments
from w2v.gensim.saving import Contents
from w2v.io import Location, RandomAccessFile, get_display_name
from w2v.storage import ModelFile
from w2v.vectors import Ngrams, Subwords, fasttext, open_file
from w2v.word2vec import SubwordIds, Table, TrainSettings

type Buckets = NDArray[np.uint32]

__getattr__ = create_getattr(__name__)


def ft_ngram_hashes(word: str, minn: int, maxn: int, num_buckets: int) -> list[int]:
    """The rows of `vectors_ngrams` for the n-grams of `word`."""
    if maxn < max(minn, 1):
        return []
    hashes: list[int] = _create_ngrams(minn, maxn, num_buckets).hash_words([word])[1].tolist()
    return hashes


def _create_ngrams(min_n: int, max_n: int, bucket: int) -> Ngrams:
    """Hashed as in fastText, so that its files and these models are interchangeable."""
    return Ngrams(max(int(min_n), 1), int(max_n), int(bucket), nfd=False, signed=True)


class FastTextKeyedVectors(KeyedVectors):
    """A key's vector is the mean of its row in `vectors_vocab` and its n-grams' rows."""

    compatible_hash = True  # with fastText's
    _buckets_word: list[Any] | None = None  # once a caller has read or assigned `buckets_word`

    def __init__(
        self,
        vector_size: int,
        min_n: int,
        max_n: int,
        bucket: int,
        count: int = 0,
        dtype: DTypeLike = REAL,
    ) -> None:
        super().__init__(vector_size, count, dtype)
        self.min_n, self.max_n, self.bucket = min_n, max_n, bucket
        self.vectors_vocab: Matrix = np.zeros((0, vector_size), REAL)
        self.vectors_vocab_lockf, self.vectors_ngrams_lockf = np.ones(1, REAL), np.ones(1, REAL)
        # Only the buckets in use have a row, until a caller asks for `vectors_ngrams`.
        self._buckets: NDArray[np.uint32] = np.zeros(0, np.uint32)
        self._bucket_rows: Matrix = np.zeros((0, vector_size), REAL)

    @property
    def _subwords(self) -> Subwords:
        ngrams = _create_ngrams(self.min_n, self.max_n, self.bucket)
        return Subwords(ngrams, self._buckets, self._bucket_rows, self.vector_size)

    @property
    def vectors_ngrams(self) -> Matrix:
        """A row for every bucket. Those that no word has used are zero."""
        self._add_buckets(np.arange(self.bucket, dtype=np.uint32))
        return self._bucket_rows

    @vectors_ngrams.setter
    def vectors_ngrams(self, rows: Matrix) -> None:
        self._bucket_rows = np.ascontiguousarray(rows, REAL)
        self._buckets = np.arange(len(rows), dtype=np.uint32)

    @property
    def buckets_word(self) -> list[Any]:
        """Each key's rows of `vectors_ngrams`."""
        if self._buckets_word is None or len(self._buckets_word) < len(self):
            starts, buckets = self._hash_keys()
            self._buckets_word = np.split(buckets, starts[1:])[:-1]
        return self._buckets_word

    @buckets_word.setter
    def buckets_word(self, buckets: list[Any] | None) -> None:
        self._buckets_word = buckets

    def recalc_char_ngram_buckets(self) -> None:
        """A subclass may assign other rows to `buckets_word` here."""
        self.buckets_word = None

    def _hash_keys(self, start: int = 0) -> tuple[NDArray[np.int64], Buckets]:
        """`Ngrams.hash_words` for the keys from row `start` on, as `buckets_word` has them."""
        listed = [] if self._buckets_word is None else self._buckets_word[start : len(self)]
        words = list(map(str, self.index_to_key[start + len(listed) :]))
        starts, buckets = np.zeros(len(words) + 1, np.int64), np.zeros(0, np.uint32)
        if self.bucket:
            starts, buckets = self._subwords.ngrams.hash_words(words)
        ends = np.cumsum([0, *map(len, listed)])
        buckets = np.concatenate([*listed, buckets], dtype=np.uint32, casting="unsafe")
        require(
            not len(buckets) or int(buckets.max()) < self.bucket,
            f"buckets_word must be below bucket={self.bucket}",
        )
        return np.append(ends[:-1], ends[-1] + starts), buckets

    def _add_buckets(self, buckets: Buckets) -> NDArray[np.intp]:
        """Give zero rows to those that have none, and return the indices of the new rows."""
        is_full = len(self._buckets) == self.bucket
        if is_full or not len(new := np.setdiff1d(buckets, self._buckets)):
            return np.zeros(0, np.intp)
        joined = np.union1d(self._buckets, new)
        rows = np.zeros((len(joined), self.vector_size), REAL)
        rows[np.searchsorted(joined, self._buckets)] = self._bucket_rows
        self._buckets, self._bucket_rows = joined, rows
        return np.searchsorted(joined, new)

    def _sum_ngrams(self, start: int) -> tuple[Matrix, Matrix]:
        """From row `start` on, each key's sum over its n-grams, and a column of their counts."""
        sums, counts = self._subwords.sum_bucket_rows(*self._hash_keys(start), count_missing=True)
        return sums, counts[:, None].astype(REAL)

    def _extend_vectors_vocab(self) -> Matrix:
        """`vectors_vocab`, with rows that give the keys from `add_vectors` their vectors."""
        if len(added := self._vectors[len(self.vectors_vocab) :]):
            sums, counts = self._sum_ngrams(len(self.vectors_vocab))
            rows = added * (counts[: len(added)] + 1) - sums[: len(added)]
            self.vectors_vocab = np.concatenate([self.vectors_vocab, rows], dtype=REAL)
        return self.vectors_vocab

    def adjust_vectors(self) -> None:
        """Recompute `vectors` after a change to `vectors_vocab` or `vectors_ngrams`."""
        means, counts = self._sum_ngrams(0)
        means += self._extend_vectors_vocab()
        means /= counts + 1
        if self._vectors.shape == means.shape and self._vectors.flags.writeable:
            self._vectors[:] = means  # so that references to the array stay valid
            means = self._vectors
        self.vectors = means

    def __contains__(self, key: Key) -> bool:
        """With n-grams every string has a vector. `has_index_for` tells which have a row."""
        return (self.bucket > 0 and isinstance(key, str)) or self.has_index_for(key)

    def _get_fallback_vector(self, key: Key) -> Vector:
        if not (self.bucket and isinstance(key, str)):
            return super()._get_fallback_vector(key)
        (mean,) = self._subwords.compose([key], count_missing=True)
        return np.zeros(self.vector_size, REAL) if mean is None else mean

    def get_sentence_vector(self, sentence: Sequence[Key]) -> Vector:
        return self.get_mean_vector(sentence)

    def _reorder(self, order: NDArray[np.intp]) -> None:
        self.vectors_vocab = self._extend_vectors_vocab()[order]
        if self._buckets_word is not None:
            self.buckets_word = list(map(self.buckets_word.__getitem__, order))
        super()._reorder(order)

    def _write(self, contents: Contents) -> None:
        super()._write(contents)
        contents.stored_attributes |= {"_buckets", "_bucket_rows"}
        if self.bucket:
            contents.details["ngrams"] = asdict(self._subwords.ngrams)
            contents.tensors |= {"subwords": self._bucket_rows, "buckets": self._buckets}

    def _read(self, file: ModelFile) -> None:
        FastTextKeyedVectors.__init__(self, file.details["size"], 0, 0, 0)
        super()._read(file)
        self.vectors_vocab = np.asarray(self.vectors_vocab, REAL).reshape(-1, self.vector_size)
        if "subwords" in file:
            self._buckets, self._bucket_rows = (
                file.read_tensor("buckets"),
                file.read_tensor("subwords"),
            )


class FastText(Word2Vec):
    callbacks: Iterable[Any] = ()  # the constructor's

    @reject_gensim3_arguments
    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: Location | None = None,
        sg: int = 0,
        hs: int = 0,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        word_ngrams: int = 1,
        sample: float = 1e-3,
        seed: int = 1,
        workers: int = 3,
        min_alpha: float = 0.0001,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: object = hash,
        epochs: int = 5,
        null_word: int = 0,
        min_n: int = 3,
        max_n: int = 6,
        sorted_vocab: int = 1,
        bucket: int = 2_000_000,
        trim_rule: TrimRule | None = None,
        batch_words: int = MAX_WORDS_IN_BATCH,
        callbacks: Iterable[Any] = (),
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
    ) -> None:
        arguments = dict(locals())
        for name in ("self", "__class__", "word_ngrams", "min_n", "max_n", "bucket"):
            del arguments[name]
        refuse(word_ngrams != 1, f"word_ngrams={word_ngrams}", "for no n-grams, give max_n=0")
        self.word_ngrams, self.callbacks = word_ngrams, callbacks
        buckets = int(bucket) if max_n >= max(min_n, 1) else 0
        self.wv = FastTextKeyedVectors(int(vector_size), int(min_n), int(max_n), buckets)
        super().__init__(**arguments)

    @classmethod
    def load_fasttext_format(cls, model_file: Location, encoding: str = "utf8") -> FastText:
        """gensim 3's name for `load_facebook_model`."""
        return load_facebook_model(model_file, encoding)

    def _create_vectors(self) -> KeyedVectors:
        """For `load` to fill."""
        return FastTextKeyedVectors(self.vector_size, 0, 0, 0)

    def _build_settings(self, **changes: Any) -> TrainSettings:
        if (wv := self.wv).bucket:
            minn = max(wv.min_n, 1)
            changes |= {"minn": minn, "maxn": max(wv.max_n, minn), "bucket": wv.bucket}
        return super()._build_settings(**changes)

    def estimate_memory(
        self, vocab_size: int | None = None, report: dict[str, int] | None = None
    ) -> dict[str, int]:
        """Also the words' own rows, and those of the n-grams that have one so far."""
        report = super().estimate_memory(vocab_size, report)
        own = {"syn0_vocab": report["vectors"], "syn0_ngrams": self.wv._bucket_rows.nbytes}
        return report | own | {"total": report["total"] + sum(own.values())}

    def _clear_vocabulary(self) -> None:
        super()._clear_vocabulary()
        wv = self.wv
        wv.vectors_vocab = wv.vectors_ngrams = np.zeros((0, wv.vector_size), REAL)

    def _extend_inputs(self) -> None:
        wv, has_subwords = self.wv, self.wv.bucket > 0
        own_rows = wv._extend_vectors_vocab()
        wv.vectors_vocab = self._append_random_rows(own_rows, len(wv), has_subwords)
        wv.recalc_char_ngram_buckets()
        old_count, new = len(wv._buckets), wv._add_buckets(wv._hash_keys()[1])
        first_row = 1 + len(wv) + old_count
        rows = self._append_random_rows(own_rows[:0], len(new), has_subwords, first_row)
        if old_count:
            wv._bucket_rows[new] = rows
        else:
            wv._bucket_rows = rows
        wv.adjust_vectors()

    def _get_subword_ids(self) -> SubwordIds | None:
        wv, session = self.wv, self._get_session()
        wv._extend_vectors_vocab()
        if not wv.bucket:
            return None
        inputs, ids = session.subword_ids or ((), None)
        if not (
            ids
            and len(ids.counts) == len(wv) + 1
            and ids.buckets is wv._buckets
            and all(map(is_, inputs, (wv.index_to_key, wv._buckets_word), strict=True))
        ):
            starts, buckets = wv._hash_keys()
            wv._add_buckets(buckets)
            is_first = np.arange(len(starts)) == 0  # entry 0 is no key
            ids = SubwordIds(np.append(0, starts), buckets, is_first, wv._buckets)
            session.subword_ids = (wv.index_to_key, wv._buckets_word), ids
        return ids

    def _get_tables(self) -> dict[str, Table]:
        wv, tables = self.wv, super()._get_tables()
        refuse(
            tables["input"].locks is not None,
            "a vectors_lockf other than 1 in FastText",
            "set vectors_vocab_lockf and vectors_ngrams_lockf",
        )
        locks = expand_locks(wv.vectors_vocab_lockf, len(wv))
        tables["input"] = Table(vars(wv), "vectors_vocab", locks)
        if wv.bucket:
            locks = expand_locks(wv.vectors_ngrams_lockf, wv.bucket)
            locks = None if locks is None else locks[wv._buckets]
            tables["subwords"] = Table(vars(wv), "_bucket_rows", locks)
        return tables

    def _detach(self) -> None:
        super()._detach()
        self.wv.adjust_vectors()


def load_facebook_model(path: Location, encoding: str = "utf-8") -> FastText:
    """A model from fastText's .bin, which can be trained further."""
    return _load_bin(path, encoding, outputs=True)


def load_facebook_vectors(path: Location, encoding: str = "utf-8") -> FastTextKeyedVectors:
    """Only the vectors and n-grams of fastText's .bin."""
    wv: FastTextKeyedVectors = _load_bin(path, encoding, outputs=False).wv
    return wv


def _load_bin(path: Location, encoding: str, outputs: bool) -> FastText:
    name = get_display_name(path)
    with reraise_os_errors(), open_file(path, "rb") as stream:
        file = fasttext.read_fasttext(RandomAccessFile.from_stream(name, b"", stream))
    header, words = file.arguments, list(file.words)
    refuse(file.is_classifier, f"{name}: a supervised model", "use cbow's or skipgram's")
    model = FastText(
        sg=header.model == fasttext.SKIP_GRAM,
        hs=header.loss == fasttext.HIERARCHICAL_SOFTMAX,
        vector_size=header.dim,
        window=header.ws,
        min_count=header.min_count,
        sample=header.t if header.t < 1 else 0,  # in fastText, 1 or more keeps every word
        negative=header.neg,
        epochs=header.epoch,
        min_n=header.minn,
        max_n=header.maxn,
        bucket=header.bucket,
    )
    model.corpus_total_words, model.logit_offset, wv = file.tokens, 0, model.wv
    wv._set_keys(words)
    wv.vectors_vocab = file.input[: len(words)]
    wv.vectors_ngrams = file.input[len(words) : len(words) + wv.bucket]
    wv.adjust_vectors()  # from the n-grams of the file's own bytes
    wv._set_keys(decode_words(words, encoding, "backslashreplace"))
    wv.expandos["count"] = file.counts
    if outputs:
        # These nodes are those of fastText's own tree, so further training starts a new one.
        setattr(model, "syn1" if model.hs else "syn1neg", file.output[:])
    return model


def save_facebook_model(
    model: FastText,
    path: Location | IO[bytes],
    encoding: str = "utf-8",
    lr_update_rate: int = 100,
    word_ngrams: int = 1,
) -> None:
    """Write a .bin that fastText opens."""
    model._require_vocabulary()
    wv = model.wv
    words = [to_text(str(key).encode(encoding, "surrogateescape")) for key in wv.index_to_key]
    require("\0" not in "".join(words), "fastText's format cannot hold a key with a NUL in it")
    header = fasttext.Arguments(
        dim=wv.vector_size,
        ws=int(model.window),
        epoch=int(model.epochs),
        min_count=int(model.min_count),
        neg=int(model.negative),
        word_ngrams=word_ngrams,
        loss=fasttext.HIERARCHICAL_SOFTMAX if model.hs else fasttext.NEGATIVE_SAMPLING,
        model=fasttext.SKIP_GRAM if model.sg else fasttext.CBOW,
        bucket=wv.bucket,
        minn=wv.min_n,
        maxn=wv.max_n if wv.bucket else 0,
        lr_update_rate=lr_update_rate,
        t=model.sample or 0,
    )
    inputs = resize_rows(wv._extend_vectors_vocab(), len(wv) + wv.bucket)
    inputs[len(wv) :][wv._buckets] = wv._bucket_rows
    outputs = resize_rows(model.syn1 if model.hs else model.syn1neg, len(wv))
    counts = list(zip(words, wv._get_counts().tolist(), strict=True))
    with reraise_os_errors(), open_file(path, "wb") as stream:
        fasttext.write_fasttext(stream, header, counts, model.corpus_total_words, inputs, outputs)
