"""`Word2Vec`: gensim's arguments, its steps from counting to training, and its arrays."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial, wraps
from itertools import islice
from threading import Lock, RLock
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import TokenCorpus
from w2v.errors import require
from w2v.gensim.corpora import MAX_WORDS_IN_BATCH as MAX_WORDS_IN_BATCH
from w2v.gensim.corpora import (
    CorpusReader,
    Sentences,
    TrimRule,
    check_corpus,
    read_corpus,
    trim_tokens,
)
from w2v.gensim.corpora import LineSentence as LineSentence
from w2v.gensim.corpora import PathLineSentences as PathLineSentences
from w2v.gensim.corpora import Text8Corpus as Text8Corpus
from w2v.gensim.errors import RemovedAttribute, refuse, use_gensim_names
from w2v.gensim.keyed_rows import REAL, Key, resize_rows
from w2v.gensim.missing import create_getattr
from w2v.gensim.models.keyedvectors import KeyedVectors as KeyedVectors
from w2v.gensim.saving import Contents, Saveable, read_attributes
from w2v.io import Location
from w2v.runtime.log import get_logger
from w2v.runtime.resources import set_limits
from w2v.storage import ModelFile
from w2v.training import compute_keep_probabilities
from w2v.vectors import SavedObject, convert_gensim_tree
from w2v.word2vec import (
    ExternalModel,
    HuffmanTree,
    IncrementalTrainer,
    SubwordIds,
    Table,
    TrainSettings,
    WordObjective,
    compute_logit_offset,
    initialize_rows,
)

FAST_VERSION = 1  # gensim's sign that its compiled code is in use
# Repeated calls of `train` draw other windows and negatives.
SEED_STEP = 0x9E3779B97F4A7C15
NULL_WORD = "\0"
GENSIM3_ARGUMENTS = frozendict(size="vector_size", iter="epochs")
GENSIM3_CORPUS_ARGUMENTS = frozendict(sentences="corpus_iterable", documents="corpus_iterable")

type Matrix = NDArray[np.float32]

log = get_logger(__name__)
__getattr__ = create_getattr(__name__)
_session_lock = Lock()


def reject_gensim3_arguments[**P, Result](method: Callable[P, Result]) -> Callable[P, Result]:
    new_names = GENSIM3_ARGUMENTS if method.__name__ == "__init__" else GENSIM3_CORPUS_ARGUMENTS

    @wraps(method)
    def call_method(*args: P.args, **kwargs: P.kwargs) -> Result:
        for name in sorted(new_names.keys() & kwargs.keys()):
            raise TypeError(f"{name}= was renamed in gensim 4; use {new_names[name]}=")
        return method(*args, **kwargs)

    return call_method


@dataclass
class Session:
    """A model's state that is never saved or copied."""

    lock: RLock = field(default_factory=RLock)  # held by each call that reads a corpus
    reader: CorpusReader | None = None  # of that call
    trainer: IncrementalTrainer | None = None  # kept between calls on small batches
    subword_ids: tuple[tuple[object, ...], SubwordIds] | None = None  # after what they depend on


class Word2Vec(Saveable):
    """CBOW or skip-gram. The arguments become attributes, which each epoch reads again."""

    __slots__ = ("_session",)
    _session: Session
    _reuses_trainer: ClassVar[bool] = True  # or `_create_objective` is called for each corpus
    wv: Any
    syn1neg: Matrix  # the output rows of negative sampling
    syn1: Matrix  # those of hierarchical softmax
    logit_offset: float | None = None  # with which `syn1neg` was trained; None is w2v's default
    hashfxn: object = hash

    vocabulary = RemovedAttribute("the model's own attributes, such as min_count")
    trainables = RemovedAttribute("the model's own attributes, such as syn1neg")
    iter = RemovedAttribute("epochs")
    most_similar_cosmul = RemovedAttribute("wv.most_similar_cosmul")
    similarity = RemovedAttribute("wv.similarity")
    n_similarity = RemovedAttribute("wv.n_similarity")
    similar_by_word = RemovedAttribute("wv.similar_by_word")
    similar_by_vector = RemovedAttribute("wv.similar_by_vector")
    doesnt_match = RemovedAttribute("wv.doesnt_match")
    wmdistance = RemovedAttribute("wv.wmdistance")
    most_similar = RemovedAttribute("wv.most_similar")
    intersect_word2vec_format = RemovedAttribute("wv.intersect_word2vec_format")

    @reject_gensim3_arguments
    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: Location | None = None,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        sample: float = 1e-3,
        seed: int = 1,
        workers: int = 3,
        min_alpha: float = 0.0001,
        sg: int = 0,
        hs: int = 0,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: object = hash,
        epochs: int = 5,
        null_word: int = 0,
        trim_rule: TrimRule | None = None,
        sorted_vocab: int = 1,
        batch_words: int = MAX_WORDS_IN_BATCH,
        compute_loss: bool = False,
        callbacks: Iterable[Any] = (),
        comment: str | None = None,
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
    ) -> None:
        self.vector_size = self.layer1_size = int(vector_size)
        self.sg, self.hs, self.negative = int(sg), int(hs), int(negative)
        self.window, self.shrink_windows = int(window), bool(shrink_windows)
        self.alpha, self.min_alpha, self.epochs = float(alpha), float(min_alpha), epochs
        self.ns_exponent, self.cbow_mean, self.sample = ns_exponent, int(cbow_mean), sample
        self.min_count = self.effective_min_count = min_count
        self.max_vocab_size, self.max_final_vocab = max_vocab_size, max_final_vocab
        self.sorted_vocab, self.null_word, self.comment = sorted_vocab, null_word, comment
        self.seed, self.workers, self.batch_words = seed, int(workers or 0), batch_words
        self.compute_loss, self.running_training_loss = bool(compute_loss), 0.0
        self.corpus_count = self.corpus_total_words = self.train_count = 0
        self.total_train_time, self.min_alpha_yet_reached = 0.0, self.alpha
        self.raw_vocab: Any = None
        if not hasattr(self, "wv"):
            self.wv = self._create_vectors()
        self._check_arguments()
        if sentences is None and corpus_file is None:
            if callbacks:
                log.warning("Without a corpus, callbacks has no effect; give it to train")
            if trim_rule:
                log.warning("Without a corpus, trim_rule has no effect; give it to build_vocab")
            return
        self._build_settings(iter=epochs)  # a wrong argument is refused before the corpus is read
        corpus: dict[str, Any] = {"corpus_iterable": sentences, "corpus_file": corpus_file}
        with self._open_corpus(sentences, corpus_file):
            self.build_vocab(**corpus, trim_rule=trim_rule)
            self.train(
                **corpus,
                total_examples=self.corpus_count,
                total_words=self.corpus_total_words,
                epochs=self.epochs,
                compute_loss=self.compute_loss,
                callbacks=callbacks,
            )

    def __str__(self) -> str:
        summary = f"vocab={len(self.wv)}, vector_size={self.wv.vector_size}, alpha={self.alpha}"
        return f"{type(self).__name__}<{summary}>"

    def __getitem__(self, key: Key) -> NoReturn:
        raise TypeError("a model has had no keys since gensim 4; use model.wv")

    __contains__ = __getitem__

    def _create_vectors(self) -> KeyedVectors:
        return KeyedVectors(self.vector_size)

    @cached_property
    def random(self) -> np.random.RandomState:
        """For callers. Training draws from `seed` and `train_count`."""
        return np.random.RandomState(None if self.seed is None else self.seed % 2**32)

    def _get_session(self) -> Session:
        with _session_lock:
            if not hasattr(self, "_session"):
                self._session = Session()
        return self._session

    def _limit_threads(self) -> AbstractContextManager[object]:
        return set_limits(max(int(self.workers or 0), 0) or None)

    @contextmanager
    def _open_corpus(self, *source: Any) -> Iterator[CorpusReader]:
        """Wait for other threads' calls. A nested call on the same corpus shares its reader."""
        session = self._get_session()
        with session.lock, self._limit_threads(), use_gensim_names():
            outer = session.reader
            if outer and all(a is b for a, b in zip(outer.source, source, strict=True)):
                yield outer
                return
            with closing(CorpusReader(source, self._read_corpus)) as session.reader:
                try:
                    yield session.reader
                finally:
                    session.reader = outer

    def _read_corpus(self, sentences: Any, corpus_file: Location | None) -> TokenCorpus:
        return read_corpus(sentences, corpus_file)

    def _check_arguments(self) -> None:
        refuse(not (self.cbow_mean or self.sg), "cbow_mean=0", "CBOW takes its context's mean")

    def _get_seed(self) -> int:
        return (int(1 if self.seed is None else self.seed) + self.train_count * SEED_STEP) % 2**64

    @use_gensim_names()
    def _build_settings(self, **changes: Any) -> TrainSettings:
        self._check_arguments()
        settings = {
            "size": self.wv.vector_size,
            "cbow": not self.sg,
            "window": int(self.window),
            "fixed_window": not self.shrink_windows,
            "sample": convert_sample(self.sample, self._get_entry_counts),
            "negative": max(int(self.negative), 0),
            "ns_exponent": self.ns_exponent,
            "hs": bool(self.hs),
            "alpha": max(self.alpha, self.min_alpha) or None,
            "iter": self.epochs or 1,  # None if `train` will get the epochs
            "threads": int(self.workers) if self.workers and self.workers > 0 else None,
            "seed": self._get_seed(),
            "repeatable": False,  # one worker is deterministic anyway
        }
        return TrainSettings(**settings | changes)

    # The vocabulary

    @reject_gensim3_arguments
    def build_vocab(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: Location | None = None,
        update: bool = False,
        progress_per: int = 10_000,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        **kwargs: Any,
    ) -> None:
        """Count a corpus and give its words starting vectors. `update` keeps the old words."""
        with self._open_corpus(corpus_iterable, corpus_file):
            self.corpus_total_words, self.corpus_count = self.scan_vocab(
                corpus_iterable=corpus_iterable, corpus_file=corpus_file, trim_rule=trim_rule
            )
            self.prepare_vocab(update, keep_raw_vocab, trim_rule, **kwargs)
            self.prepare_weights(update)

    def build_vocab_from_freq(
        self,
        word_freq: Mapping[Key, int],
        keep_raw_vocab: bool = False,
        corpus_count: int | None = None,
        trim_rule: TrimRule | None = None,
        update: bool = False,
    ) -> None:
        with self._get_session().lock:
            self.raw_vocab, self.corpus_count = dict(word_freq), corpus_count or 0
            self.prepare_vocab(update, keep_raw_vocab, trim_rule)
            self.prepare_weights(update)

    def scan_vocab(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: Location | None = None,
        progress_per: int = 10_000,
        workers: int | None = None,
        trim_rule: TrimRule | None = None,
    ) -> tuple[int, int]:
        """Count into `raw_vocab`. Returns the numbers of words and of sentences."""
        with self._open_corpus(corpus_iterable, corpus_file) as reader:
            self._record_counts(corpus := reader.read_pass())
        return corpus.total_words, corpus.sentence_count

    def _record_counts(self, corpus: TokenCorpus) -> None:
        self.raw_vocab = corpus.get_frequencies()

    def prepare_vocab(
        self,
        update: bool = False,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        min_count: int | None = None,
        sample: float | None = None,
        dry_run: bool = False,
    ) -> dict[str, int]:
        """Choose the keys from `raw_vocab`, and return statistics."""
        if update and not len(self.wv):
            raise RuntimeError("update=True needs a vocabulary; first call build_vocab without it")
        min_count = self.min_count if min_count is None else min_count
        sample = self.sample if sample is None else sample
        limits = min_count, self.max_final_vocab, self.max_vocab_size
        retained, self.effective_min_count = trim_tokens(self.raw_vocab, *limits, trim_rule)
        counts = np.fromiter(retained.values(), np.int64, len(retained))
        probabilities = compute_keep_probabilities(counts, convert_sample(sample, lambda: counts))
        report = {
            "drop_unique": len(self.raw_vocab) - len(retained),
            "retain_total": int(counts.sum()),
            "downsample_unique": int(np.count_nonzero(probabilities < 1)),
            "downsample_total": int(counts @ probabilities),
            "num_retained_words": len(retained),
        }
        if dry_run:
            return report
        if not update:
            self.min_count, self.sample = min_count, sample
            self._clear_vocabulary()
        wv, frequencies = self.wv, self.raw_vocab
        if self.null_word and NULL_WORD not in wv.key_to_index:
            retained, frequencies = retained | {NULL_WORD: 1}, frequencies | {NULL_WORD: 1}
        new = [key for key in retained if key not in wv.key_to_index]
        if self.sorted_vocab and not update:  # of two keys with one count, the later comes first
            new = sorted(new, key=retained.__getitem__)[::-1]
        wv._append_keys(new)
        new_counts = [frequencies.get(key, 0) for key in wv.index_to_key]
        wv.expandos["count"] = wv._get_counts() + np.array(new_counts, np.int64)
        wv.allocate_vecattrs(["sample_int"], [np.uint32])
        rows = [wv.key_to_index[key] for key in islice(retained, len(counts))]
        wv.expandos["sample_int"][rows] = probabilities * np.iinfo(np.uint32).max
        if not keep_raw_vocab:
            self.raw_vocab = {}
        return report

    def _clear_vocabulary(self) -> None:
        """In place, since a caller may hold `wv`."""
        wv = self.wv
        wv._set_keys([])
        wv.vectors, wv.expandos, wv._tree = np.zeros((0, wv.vector_size), REAL), {}, None
        for name in ("syn1neg", "syn1", "logit_offset"):
            vars(self).pop(name, None)

    def prepare_weights(self, update: bool = False) -> None:
        """Give starting values to the keys that have none."""
        if len(self.wv):
            with self._limit_threads():
                self._extend_inputs()
        self._extend_outputs()

    def init_weights(self) -> None:
        self.prepare_weights()

    def update_weights(self) -> None:
        self.prepare_weights(update=True)

    def make_cum_table(self, domain: object = None) -> None:
        """Does nothing, since each epoch reads the counts again."""

    def _get_entry_counts(self) -> NDArray[np.int64]:
        """The estimated number of sentences, and then the count of each key."""
        counts = np.maximum(self.wv._get_counts(), 1)
        word_count = self.corpus_total_words or np.inf
        return np.append(int(int(counts.sum()) * (self.corpus_count or 0) / word_count), counts)

    def _extend_inputs(self) -> None:
        self.wv.vectors = self._append_random_rows(self.wv.vectors, len(self.wv))

    def _append_random_rows(
        self, rows: Matrix, row_count: int, has_subwords: bool = False, first_row: int = 1
    ) -> Matrix:
        """`first_row` is the position of `rows` in the sequence of random rows."""
        if (start := len(rows)) >= row_count:
            return rows
        rows, counts = resize_rows(np.asarray(rows, REAL), row_count), self._get_entry_counts()
        sample, seed = convert_sample(self.sample, self._get_entry_counts), self._get_seed()
        initialize_rows(rows[start:], counts, sample, has_subwords, seed, first_row + start)
        return rows

    def _extend_outputs(self) -> None:
        """Give zero rows to the keys and tree nodes that have none."""
        if self.negative > 0:
            rows = vars(self).get("syn1neg", np.zeros((0, self.layer1_size), REAL))
            self.syn1neg = resize_rows(np.asanyarray(rows), len(self.wv))
        if self.hs and len(self.wv):
            self._get_tree()

    def _get_tree(self) -> HuffmanTree:
        """The tree whose nodes are the rows of `syn1`. Both grow to cover any new keys."""
        wv, tree, rows = self.wv, self.wv._tree, vars(self).get("syn1")
        if tree and rows is not None and len(tree.leaf_links) == len(wv) + 1:
            return tree  # type: ignore[no-any-return]
        counts = np.append(0, np.maximum(wv._get_counts(), 1))  # leaf 0 is no key
        if rows is not None and {"code", "point"} <= wv.expandos.keys():  # from gensim's file
            paths = (wv.expandos.pop(name)[: len(rows)] for name in ("code", "point"))
            links = convert_gensim_tree(*paths)
            tree = links and HuffmanTree(*links).extend(counts, np.arange(len(links[0])) + 1)
            rows = rows[-2::-1]
        elif tree and len(tree.leaf_links) < len(counts):
            tree = tree.extend(counts, np.arange(len(tree.leaf_links)))
        else:
            tree = None
        self.syn1 = np.zeros((len(wv), self.layer1_size), REAL)
        if tree and rows is not None:  # an extended tree has the old one's nodes last
            self.syn1[-len(rows) :] = rows
        wv._tree = tree or HuffmanTree.from_counts(counts)
        return wv._tree  # type: ignore[no-any-return]

    def estimate_memory(
        self, vocab_size: int | None = None, report: dict[str, int] | None = None
    ) -> dict[str, int]:
        """The bytes of each table, and a rough figure for the keys."""
        count = vocab_size or len(self.wv)
        report = (report or {}) | {"vocab": count * (700 if self.hs else 500)}
        report["vectors"] = 4 * count * self.vector_size
        for name, is_used in (("syn1", self.hs), ("syn1neg", self.negative)):
            report |= {name: 4 * count * self.layer1_size} if is_used else {}
        return report | {"total": sum(report.values())}

    def reset_from(self, other_model: Word2Vec) -> None:
        """Reinitialize the weights, with the other model's vocabulary."""
        keys, counts = list(other_model.wv.index_to_key), other_model.wv._get_counts()
        self._clear_vocabulary()
        self.wv._set_keys(keys)
        self.wv.expandos["count"], self.corpus_count = counts, other_model.corpus_count
        self.prepare_weights()

    def _require_vocabulary(self) -> None:
        if not len(self.wv):
            raise RuntimeError(
                "the vocabulary is empty; call build_vocab on a corpus in which some word"
                f" reaches min_count={self.effective_min_count}"
            )

    # Training

    @reject_gensim3_arguments
    def train(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: Location | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        word_count: int = 0,
        queue_factor: int = 2,
        report_delay: float = 1.0,
        compute_loss: bool = False,
        callbacks: Iterable[Any] = (),
    ) -> tuple[int, int]:
        """Returns how many words were trained on and how many were read, over all epochs.

        The rate falls from `start_alpha` to `end_alpha` over this call, whatever the totals say.
        """
        check_corpus(corpus_iterable, corpus_file)
        self._require_vocabulary()
        if not len(self.wv.vectors):
            raise RuntimeError("the keys have no vectors yet; call prepare_weights")
        require(epochs is not None, "train needs epochs; the usual is epochs=model.epochs")
        require(
            total_examples is not None or total_words is not None,
            "train needs total_examples or total_words; the usual is"
            " total_examples=model.corpus_count",
        )
        refuse(word_count, "word_count", "give the learning rate to resume from as start_alpha")
        with self._open_corpus(corpus_iterable, corpus_file) as reader:
            self.alpha = start_alpha or self.alpha
            self.min_alpha = self.min_alpha if end_alpha is None else end_alpha
            self.epochs = self._build_settings(iter=epochs).iter
            self.compute_loss, self.running_training_loss = compute_loss, 0.0
            return self._train(reader, self.epochs, list(callbacks or ()))

    def _train(self, reader: CorpusReader, epochs: int, callbacks: list[Any]) -> tuple[int, int]:
        session, started = self._get_session(), time.monotonic()
        trained_count = read_count = 0

        def run_callbacks(event: str) -> None:
            for callback in callbacks:
                getattr(callback, event)(self)

        run_callbacks("on_train_begin")
        # Callbacks find C-contiguous arrays. Without any, the arrays stay attached to the end.
        for span in [[epoch] for epoch in range(epochs)] if callbacks else [range(epochs)]:
            run_callbacks("on_epoch_begin")
            with self.wv._bypass_cache():
                try:
                    for epoch in span:
                        corpus = reader.read_pass()
                        if isinstance(reader.source[0], Iterator) and not corpus.sentence_count:
                            raise TypeError("the sentences are a spent iterator; give a new one")
                        trained_count += self._train_epoch(corpus, epoch, epochs)
                        read_count += corpus.total_words
                finally:
                    self._detach()
            run_callbacks("on_epoch_end")
        if session.trainer and not (self._reuses_trainer and session.trainer.is_gathering):
            session.trainer = session.subword_ids = None
        self.train_count += 1
        self.total_train_time += time.monotonic() - started
        run_callbacks("on_train_end")
        return trained_count, read_count

    def _train_epoch(self, corpus: TokenCorpus, epoch: int, epochs: int) -> int:
        """Returns the number of words that were trained on."""
        rates = start, end = max(self.alpha, self.min_alpha), self.min_alpha
        require(end >= 0, f"min_alpha and end_alpha must be 0 or more, not {end}")
        self.min_alpha_yet_reached = start + (end - start) * (epoch + 1) / epochs
        if not corpus.total_words:
            return 0
        session, settings = self._get_session(), self._build_settings(iter=epochs)
        self._extend_outputs()
        subword_ids, wv = self._get_subword_ids(), self.wv
        tree, tables = wv._tree if self.hs else None, self._get_tables()
        model = ExternalModel(
            wv.key_to_index, self._get_entry_counts(), tables, tree, subword_ids, self.logit_offset
        )
        trainer = session.trainer
        if not (
            trainer
            and (self._reuses_trainer or trainer.corpus is corpus.encoded)
            and trainer.can_train(model, corpus, settings)
        ):
            if trainer:
                trainer.detach()
            create_objective = partial(self._create_objective, corpus=corpus)
            session.trainer = trainer = None  # so that two are never in memory
            session.trainer = trainer = IncrementalTrainer(
                model, corpus, settings, create_objective
            )
        if not (epoch or self.train_count):  # callers train in loops
            trainer.warn_about_subsampling()
        metrics = trainer.train_epoch(model, corpus, settings, epoch, rates)
        self.running_training_loss += metrics.loss if self.compute_loss else 0
        return metrics.word_count

    def _create_objective(self, model: Any, training_corpus: Any, corpus: Any) -> WordObjective:
        return WordObjective(model, training_corpus)

    def _get_subword_ids(self) -> SubwordIds | None:
        return None

    def _get_tables(self) -> dict[str, Table]:
        """The arrays to train, by their names in w2v's model."""
        locks = expand_locks(self.wv.vectors_lockf, len(self.wv))
        tables = {"input": Table(vars(self.wv), "vectors", locks)}
        if self.negative > 0:
            tables["context"] = Table(vars(self), "syn1neg")
        if self.hs:
            tables["tree"] = Table(vars(self), "syn1")
        return tables

    def _detach(self) -> None:
        if trainer := self._get_session().trainer:
            trainer.detach()

    def _get_logit_offset(self) -> float:
        if self.logit_offset is None:
            return compute_logit_offset(self._build_settings())
        return self.logit_offset

    def get_latest_training_loss(self) -> float:
        """The sum since `train` began, if it was called with `compute_loss`."""
        return self.running_training_loss

    # Using a trained model

    def predict_output_word(
        self, context_words_list: Iterable[Key], topn: int = 10
    ) -> list[tuple[Key, Any]] | None:
        """The most probable center words with their probabilities, or None if no word is known."""
        if not (self.negative and hasattr(self, "syn1neg")):
            raise RuntimeError("predict_output_word needs a model trained with negative above 0")
        if not (rows := self.wv._find_rows(context_words_list)):
            return None
        logits = self.syn1neg @ self.wv._vectors[rows].mean(axis=0)
        softmax = np.exp(logits - logits.max())
        softmax /= softmax.sum()
        return [(self.wv.index_to_key[row], softmax[row]) for row in find_top_rows(softmax, topn)]

    def score(
        self,
        sentences: Sentences,
        total_sentences: int = 1_000_000,
        chunksize: int = 100,
        queue_factor: int = 2,
        report_delay: float = 1,
    ) -> NDArray[np.float32]:
        """The log probability of each sentence."""
        if not (self.hs and (self.wv._tree or "point" in self.wv.expandos)):
            raise RuntimeError("score needs a model trained with hs=1")
        return np.fromiter(map(self._score_sentence, islice(sentences, total_sentences)), REAL)

    def _score_sentence(self, sentence: Iterable[Key]) -> float:
        """The sum over the known words, as hierarchical softmax predicts each from its window."""
        wv, window = self.wv, self.window
        keys = [key for key in sentence if key in wv.key_to_index]
        vectors, total = wv._vectors[wv._find_rows(keys)], 0.0
        for i, key in enumerate(keys if len(keys) > 1 else ()):
            context = np.concatenate([vectors[max(i - window, 0) : i], vectors[i + 1 :][:window]])
            inputs = context if self.sg else context.mean(axis=0)
            logits = inputs @ self.syn1[wv.get_vecattr(key, "point")].T
            labels = wv.get_vecattr(key, "code") ^ (wv._tree is None)  # gensim's are inverted
            total -= np.logaddexp(0, np.where(labels, -logits, logits)).sum()
        return float(total)

    def init_sims(self, replace: bool = False) -> None:
        self.wv.init_sims(replace)

    def _write(self, contents: Contents) -> None:
        if not contents.is_pickle:  # where `wv` is an object of its own, which others may refer to
            self.wv._write(contents)
        excluded = ("wv", "random")
        contents.add_attributes("model", {k: v for k, v in vars(self).items() if k not in excluded})
        contents.stored_attributes |= contents.details["model"].keys()

    def _read(self, file: ModelFile) -> None:
        vars(self).update({"raw_vocab": {}} | read_attributes(file, "model"))
        if "wv" in file.details:
            self.wv = self._create_vectors()
            self.wv._read(file)

    def _read_gensim(self, saved: SavedObject) -> None:
        super()._read_gensim(saved)
        self.logit_offset = 0
        widths = [vars(self)[name].shape[1] for name in ("syn1neg", "syn1") if name in vars(self)]
        self.layer1_size = max(widths, default=self.vector_size)


def find_top_rows(scores: Matrix, top: int | None) -> list[int]:
    """`argsort(-scores)[:top]` without sorting the rest. Earlier rows win ties."""
    costs, last = -scores, len(scores[:top]) - 1
    rows = np.flatnonzero(~(costs > np.partition(costs, last)[last]))  # NaN sorts last
    top_rows: list[int] = rows[np.argsort(costs[rows], kind="stable")[: last + 1]].tolist()
    return top_rows


def convert_sample(sample: float | None, get_counts: Callable[[], NDArray[np.int64]]) -> float:
    """`sample` as a fraction. From 1 on, it is the count above which a word is subsampled."""
    if not sample or sample < 1:
        return sample or 0
    return int(sample * (3 + 5**0.5) / 2) / max(int(get_counts().sum()), 1)


def expand_locks(locks: Any, row_count: int) -> Matrix | None:
    """A factor for each row, or None if all are 1. Rows added since `locks` was set have 1."""
    factors = np.asarray(locks, REAL).ravel()[:row_count]
    if (factors == 1).all():
        return None
    filler = factors[0] if np.size(locks) == 1 else 1
    return np.append(factors, np.full(row_count - len(factors), filler, REAL))
