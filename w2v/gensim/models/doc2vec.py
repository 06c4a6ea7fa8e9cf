"""`Doc2Vec`: a `Word2Vec` that also learns a vector for each tag of its documents."""

import math
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from typing import IO, Any, NamedTuple, cast, override

import numpy as np

from w2v.corpus import TokenCorpus
from w2v.errors import require
from w2v.gensim.corpora import CorpusReader, TrimRule, is_list, read_corpus, split_lines
from w2v.gensim.keyed_rows import INTEGERS, REAL, Key, Vector, normalize_vector
from w2v.gensim.missing import create_getattr
from w2v.gensim.models.keyedvectors import KeyedVectors as KeyedVectors
from w2v.gensim.models.word2vec import FAST_VERSION as FAST_VERSION
from w2v.gensim.models.word2vec import (
    NULL_WORD,
    Word2Vec,
    expand_locks,
    reject_gensim3_arguments,
)
from w2v.gensim.saving import Contents
from w2v.io import Location
from w2v.runtime.log import get_logger
from w2v.runtime.resources import require_memory
from w2v.storage import ModelFile
from w2v.word2vec import (
    DocumentObjective,
    DocumentTags,
    InputLayout,
    Table,
    TrainSettings,
    VectorInferrer,
    create_inferrer,
)

TAG_SEED_OFFSET = 7919  # so that tags and words start from other random values
KEY_BYTES = 40  # an integer in `index_to_key`

log = get_logger(__name__)
__getattr__ = create_getattr(__name__)


class TaggedDocument(NamedTuple):
    words: Any
    tags: Any

    def __str__(self) -> str:
        return f"{type(self).__name__}<{self.words}, {self.tags}>"


class TaggedLineDocument:
    """Each line of a file, tagged with its index. `source` is a path, a URL or an open file."""

    def __init__(self, source: Location | IO[Any]) -> None:
        self.source = source

    def __iter__(self) -> Iterator[TaggedDocument]:
        for index, words in enumerate(split_lines(self.source)):
            yield TaggedDocument(words, [index])


@dataclass(frozen=True)
class TaggedCorpus(TokenCorpus):
    tags: list[Key]  # of all documents in turn
    tag_counts: list[int]  # this and `lengths` have an entry for each document
    lengths: list[int]


class Doc2Vec(Word2Vec):
    """Distributed memory (`dm=1`) or distributed bag of words (`dm=0`).

    In `dv`, integer tag i is row i and has no entry in `key_to_index`. Other tags follow.
    """

    _reuses_trainer = False
    # From `scan_vocab` to `prepare_weights`: the number of integer tags, and the others' counts.
    _scanned_tags: tuple[int, dict[str, Counter[Key]]] | None = None
    _inferrer: tuple[object, VectorInferrer] | None = None  # after the settings that it has

    @reject_gensim3_arguments
    def __init__(
        self,
        documents: Iterable[Any] | None = None,
        corpus_file: Location | None = None,
        vector_size: int = 100,
        dm_mean: int | None = None,
        dm: int = 1,
        dbow_words: int = 0,
        dm_concat: int = 0,
        dm_tag_count: int = 1,
        dv: KeyedVectors | None = None,
        dv_mapfile: object = None,
        comment: str | None = None,
        trim_rule: TrimRule | None = None,
        callbacks: Iterable[Any] = (),
        window: int = 5,
        epochs: int = 10,
        shrink_windows: bool = True,
        **kwargs: Any,
    ) -> None:
        self.dbow_words, self.dm_concat = int(dbow_words), int(dm_concat)
        self.dm_tag_count = int(dm_tag_count)
        self.dv = dv or KeyedVectors(int(vector_size), mapfile_path=dv_mapfile)
        if dm_mean is not None:
            kwargs["cbow_mean"] = dm_mean
        super().__init__(
            documents,
            corpus_file,
            vector_size,
            sg=(1 + dm) % 2,
            null_word=self.dm_concat,
            comment=comment,
            trim_rule=trim_rule,
            callbacks=callbacks,
            window=window,
            epochs=epochs,
            shrink_windows=shrink_windows,
            **kwargs,
        )

    @property
    def dm(self) -> bool:
        return not self.sg

    @property
    def dbow(self) -> int:
        return self.sg

    @property
    def docvecs(self) -> KeyedVectors:
        return self.dv

    @docvecs.setter
    def docvecs(self, vectors: KeyedVectors) -> None:
        self.dv = vectors

    @property
    def layer1_size(self) -> int:
        return self._get_layout().hidden_size

    @layer1_size.setter
    def layer1_size(self, _: int) -> None:
        """It follows from the other attributes."""

    def __getitem__(self, key: Any) -> Vector:  # type: ignore[override]
        """A word's vector or else a tag's, or for several keys a matrix."""
        if isinstance(key, (str, *INTEGERS)):
            return (self.wv if key in self.wv else self.dv).get_vector(key)
        return np.vstack([self[each] for each in key])

    @override
    def __str__(self) -> str:
        mode = self._get_layout().mode
        parts = {
            f'"{self.comment}"': self.comment,
            "dbow" + "+w" * bool(self.dbow_words) if self.sg else f"dm/{mode[0]}": True,
            f"d{self.dv.vector_size}": True,
            f"n{self.negative}": self.negative,
            "hs": self.hs,
            f"w{self.window}": self.dm or self.dbow_words,
            f"mc{self.min_count}": self.min_count > 1,
            f"s{self.sample or 0:g}": self.sample,
            f"t{self.workers}": self.workers > 1,
        }
        return f"{type(self).__name__}<{','.join(filter(parts.get, parts))}>"

    def _get_layout(self) -> InputLayout:
        return InputLayout(
            "dbow"
            if self.sg
            else "concat"
            if self.dm_concat
            else "mean"
            if self.cbow_mean
            else "sum",
            int(self.vector_size),
            int(self.window),
            not self.shrink_windows,
            int(self.dm_tag_count),
            self.wv.key_to_index.get(NULL_WORD, 0),
        )

    @override
    def _check_arguments(self) -> None:
        require(self.window >= 0, f"window must be 0 or more, not {self.window}")
        require(self.dm_tag_count >= 1, f"dm_tag_count must be 1 or more, not {self.dm_tag_count}")

    @override
    def _build_settings(self, **changes: Any) -> TrainSettings:
        trains_skip_gram = self.sg and self.dbow_words and self.window
        own = {"size": self.layer1_size, "window": int(self.window) or 1}
        return super()._build_settings(**own | {"cbow": not trains_skip_gram} | changes)

    # The corpus and its tags

    @override
    @contextmanager
    def _open_corpus(self, *source: Any) -> Iterator[CorpusReader]:
        documents, corpus_file = source
        path = documents.source if type(documents) is TaggedLineDocument else None
        if corpus_file is None and isinstance(path, str | os.PathLike):
            source = None, path  # which is read only once
        with super()._open_corpus(*source) as reader:
            yield reader

    @override
    def _read_corpus(self, sentences: Any, corpus_file: Location | None) -> TaggedCorpus:
        documents = sentences if corpus_file is None else TaggedLineDocument(corpus_file)
        tags: list[Key] = []
        tag_counts: list[int] = []
        lengths: list[int] = []

        def read_words() -> Iterator[Any]:
            for index, document in enumerate(documents):
                try:
                    words, own_tags = document.words, document.tags
                except AttributeError:
                    raise AttributeError(
                        f"document {index} has no words and tags; give TaggedDocument(words, tags)"
                    ) from None
                if not index and isinstance(own_tags, str):
                    log.warning("tags is a string, so each character is a tag; give [tag]")
                previous_count = len(tags)
                tags.extend(own_tags)
                tag_counts.append(len(tags) - previous_count)
                lengths.append(len(words))
                yield words

        corpus = read_corpus(list(read_words()) if is_list(documents) else read_words(), None)
        return TaggedCorpus(**vars(corpus), tags=tags, tag_counts=tag_counts, lengths=lengths)

    @override
    def _record_counts(self, corpus: TokenCorpus) -> None:
        assert isinstance(corpus, TaggedCorpus)
        super()._record_counts(corpus)
        max_integer, document_counts, word_counts = -1, Counter[Key](), Counter[Key]()
        lengths = chain.from_iterable(map(repeat, corpus.lengths, corpus.tag_counts, strict=True))
        for tag, length in zip(corpus.tags, lengths, strict=True):
            if isinstance(tag, INTEGERS):
                max_integer = max(max_integer, int(tag))
            else:
                document_counts[tag] += 1
                word_counts[tag] += length
        require_memory(
            max_integer * (4 * self.vector_size + KEY_BYTES),
            f"a row for each integer tag up to {max_integer:,}",
            "number the documents from 0, or give the tags as strings",
        )
        counts = {"word_count": word_counts, "doc_count": document_counts}
        self._scanned_tags = max_integer + 1, counts

    @override
    def prepare_weights(self, update: bool = False) -> None:
        """Give starting values to the words and tags that have none."""
        super().prepare_weights(update)
        if scanned := vars(self).pop("_scanned_tags", None):
            if not update:
                self._set_tags(0, [])
            self._add_tags(*scanned)
        self._extend_tag_vectors()

    def _extend_tag_vectors(self) -> None:
        dv = self.dv
        if self.sg and not self.dbow_words and len(self.wv):
            # Tags are the only inputs here, and learn much sooner from the words' wider range.
            dv.vectors = self._append_random_rows(dv.vectors, len(dv), first_row=len(self.wv) + 1)
        dv.resize_vectors(self._get_seed() + TAG_SEED_OFFSET)

    def _set_tags(self, integer_count: int, names: Sequence[Key]) -> None:
        """Replace the keys of `dv`, and leave it without vectors and attributes."""
        dv = self.dv
        dv.index_to_key = [*range(integer_count), *names]
        dv.key_to_index = {name: row for row, name in enumerate(names, integer_count)}
        dv.vectors, dv.expandos = np.zeros((0, dv.vector_size), REAL), {}

    def _add_tags(self, integer_count: int, counts: dict[str, Counter[Key]]) -> None:
        dv = self.dv
        old_keys, old_vectors, old_attributes = dv.index_to_key, dv.vectors, dv.expandos
        old_names = [key for key in old_keys if not isinstance(key, INTEGERS)]
        names = list(dict.fromkeys([*old_names, *counts["doc_count"]]))
        first_name = max(integer_count, len(old_keys) - len(old_names))
        self._set_tags(first_name, names)
        rows = np.array([dv.key_to_index.get(key, key) for key in old_keys], np.intp)
        self._extend_tag_vectors()
        dv.vectors[rows] = old_vectors
        for name, values in old_attributes.items():
            dv.expandos[name] = np.zeros(len(dv), values.dtype)
            dv.expandos[name][rows] = values
        for name, counter in counts.items() if names else ():
            values = dv.expandos.setdefault(name, np.zeros(len(dv), np.int64))
            values[first_name:] += [counter[tag] for tag in names]

    @override
    def reset_from(self, other_model: Word2Vec) -> None:
        """Reinitialize the weights, with the other model's words and tags."""
        other = cast(Doc2Vec, other_model).dv
        keys, rows = list(other.index_to_key), dict(other.key_to_index)
        attributes = {name: values.copy() for name, values in other.expandos.items()}
        self._set_tags(0, [])
        self.dv.index_to_key, self.dv.key_to_index, self.dv.expandos = keys, rows, attributes
        super().reset_from(other_model)

    def estimated_lookup_memory(self) -> int:
        """A rough figure for the bytes of the tags' keys."""
        return 200 * len(self.dv)

    @override
    def estimate_memory(
        self, vocab_size: int | None = None, report: dict[str, int] | None = None
    ) -> dict[str, int]:
        own = {
            "doctag_lookup": self.estimated_lookup_memory(),
            "doctag_syn0": 4 * len(self.dv) * self.vector_size,
        }
        return super().estimate_memory(vocab_size, (report or {}) | own)

    # Training

    @override
    def _extend_outputs(self) -> None:
        self._inferrer = None
        if self.negative > 0 and "syn1neg" not in vars(self):
            # Without it, every tag must first learn the low prior of a pair.
            self.logit_offset = math.log(self.negative)
        super()._extend_outputs()

    @override
    def _train(self, *args: Any) -> tuple[int, int]:
        with self.dv._bypass_cache():
            return super()._train(*args)

    @override
    def _get_tables(self) -> dict[str, Table]:
        tables = super()._get_tables()
        if not self.dbow_words if self.sg else self.dm_concat:
            del tables["input"]
        return tables

    @override
    def _create_objective(self, model: Any, training_corpus: Any, corpus: Any) -> DocumentObjective:
        layout, dv, wv, word_vectors = self._get_layout(), self.dv, self.wv, None
        rows = [dv.get_index(tag, -1) for tag in corpus.tags]
        documents = DocumentTags.create(corpus.encoded, corpus.tag_counts, rows)
        dv.vectors = require_matrix(dv.vectors, "dv.vectors", len(dv), layout.size, "CAW")
        if layout.mode == "concat":
            wv.vectors = require_matrix(wv.vectors, "wv.vectors", len(wv), layout.size, "CAW")
            word_vectors, word_locks = wv.vectors, expand_locks(wv.vectors_lockf, len(wv))
            model.frozen[1:] = word_locks is not None and word_locks == 0
            if skipped := np.count_nonzero(np.diff(documents.tag_starts) != layout.tag_count):
                message = "%d documents are skipped, since they lack dm_tag_count=%d known tags"
                log.warning(message, skipped, layout.tag_count)
        if (locks := expand_locks(dv.vectors_lockf, len(dv))) is None:
            locks = np.ones(len(dv), REAL)
        return DocumentObjective(
            model, training_corpus, layout, documents, dv.vectors, locks, word_vectors
        )

    @override
    def _detach(self) -> None:
        """The workers refer to `dv.vectors`, which a callback may replace."""
        super()._detach()
        self._get_session().trainer = None

    # Using a trained model

    def infer_vector(
        self,
        doc_words: Iterable[Key],
        alpha: float | None = None,
        min_alpha: float | None = None,
        epochs: int | None = None,
    ) -> Vector:
        """Train a vector for a new document. The same model and words give the same vector."""
        if isinstance(doc_words, str):
            raise TypeError("doc_words must be a list of words, not a string; try text.split()")
        self._require_vocabulary()
        inferrer, wv, words = self._get_inferrer(), self.wv, list(doc_words)
        entries = [row + 1 for row in map(wv.key_to_index.get, words) if row is not None]
        start, end, epochs = alpha or self.alpha, min_alpha or self.min_alpha, epochs or self.epochs
        rates = [start + (end - start) * epoch / max(epochs - 1, 1) for epoch in range(epochs)]
        text = " ".join(map(str, words)).encode(errors="surrogatepass")
        seed = (int(self.seed or 0) << 32 | zlib.crc32(text)) % 2**64
        inputs = require_matrix(wv._vectors, "wv.vectors", len(wv), self.vector_size)
        context, tree = (
            require_matrix(getattr(self, name), name, len(wv), inferrer.hidden_size)
            if used
            else None
            for name, used in (("syn1neg", self.negative > 0), ("syn1", self.hs))
        )
        result = np.empty(self.vector_size, REAL)
        inferrer.train_vector(result, entries, rates, seed, inputs, context, tree)
        return result

    def _get_inferrer(self) -> VectorInferrer:
        layout = self._get_layout()
        key = layout, len(self.wv), self.sample, self.negative, self.ns_exponent, self.hs
        if (cached := self._inferrer) and cached[0] == key:
            return cached[1]
        with self._get_session().lock:
            settings, tree = self._build_settings(), self._get_tree() if self.hs else None
            counts, offset = self.wv._get_counts(), self._get_logit_offset()
            inferrer = create_inferrer(layout, settings, counts, tree, offset)
            self._inferrer = key, inferrer
        return inferrer

    def similarity_unseen_docs(
        self,
        doc_words1: Iterable[Key],
        doc_words2: Iterable[Key],
        alpha: float | None = None,
        min_alpha: float | None = None,
        epochs: int | None = None,
    ) -> Any:
        """The cosine of the two inferred vectors."""
        first, second = (
            normalize_vector(self.infer_vector(words, alpha, min_alpha, epochs))
            for words in (doc_words1, doc_words2)
        )
        return first @ second

    @override
    def init_sims(self, replace: bool = False) -> None:
        self.dv.init_sims(replace)

    def save_word2vec_format(
        self,
        fname: Location,
        doctag_vec: bool = False,
        word_vec: bool = True,
        prefix: str = "*dt_",
        fvocab: Location | None = None,
        binary: bool = False,
    ) -> None:
        """Write the words' vectors, and with `doctag_vec` those of the tags after `prefix`."""
        if word_vec:
            row_count = len(self.wv) + len(self.dv) * bool(doctag_vec)
            self.wv.save_word2vec_format(fname, fvocab, binary, row_count)
        if doctag_vec:
            options = not word_vec, prefix, word_vec, "doc_count"
            self.dv.save_word2vec_format(fname, fvocab, binary, None, *options)

    @override
    def _write(self, contents: Contents) -> None:
        has_tags = not (contents.is_pickle or "dv" in contents.ignore)
        contents.ignore = [*contents.ignore, "dv"]
        super()._write(contents)
        if has_tags:
            self.dv._write(child := Contents())
            contents.details["dv"] = child.details
            contents.tensors |= {f"dv.{name}": tensor for name, tensor in child.tensors.items()}

    @override
    def _read(self, file: ModelFile) -> None:
        super()._read(file)
        self.dv = KeyedVectors(self.vector_size)
        if "dv" in file.details:
            self.dv._read(file.get_section("dv"))
            rows = self.dv.key_to_index.items()
            self.dv.key_to_index = {key: row for key, row in rows if not isinstance(key, INTEGERS)}


def require_matrix(array: Any, name: str, row_count: int, size: int, flags: Any = "CA") -> Vector:
    """`array` as compiled code needs it, which is a copy only if it lacks NumPy's `flags`."""
    if array.shape != (row_count, size):
        raise ValueError(f"{name} must have the shape {row_count, size}, not {array.shape}")
    matrix: Vector = np.require(array, REAL, list(flags))
    return matrix
