"""One scorer of candidates for each kind of model. Higher is better, and NaN is an unknown word."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from w2v.errors import require
from w2v.evaluation.completion.questions import Question
from w2v.evaluation.completion.tokenizer import Cloze, KnownWords, VocabularyTokenizer
from w2v.io import Location, get_display_name, open_input
from w2v.io.locations import STANDARD_STREAM
from w2v.lm import load_language_model
from w2v.lm.language_model import END, START, UNK, Floats, LanguageModel, build_word_ids
from w2v.lm.neural import model as neural
from w2v.lm.ngram import model as ngram
from w2v.lm.ngram.arpa import BLOCK_BYTES, is_arpa
from w2v.settings import NormalizeOption
from w2v.storage.container import ModelFile, is_model, open_model
from w2v.training.sampling import compute_keep_probabilities
from w2v.vectors import WordVectors
from w2v.vectors.geometry import Matrix, normalize_rows
from w2v.word2vec.huffman import HuffmanTree
from w2v.word2vec.model import KIND, Word2Vec
from w2v.word2vec.settings import TrainSettings

Model = LanguageModel | Word2Vec | WordVectors
Scores = NDArray[np.float64]


class Scorer(ABC):
    method: str  # for reports
    releases_gil = False  # if so, batches are scored on several threads

    def __init__(self, vocabulary: KnownWords, normalize: NormalizeOption) -> None:
        self._speller = VocabularyTokenizer(vocabulary, normalize)

    def __call__(self, questions: Sequence[Question]) -> Scores:
        """A row for each question."""
        return self.score([self._speller.tokenize_question(question) for question in questions])

    @abstractmethod
    def score(self, clozes: Sequence[Cloze]) -> Scores: ...


class SentenceScorer(Scorer):
    """The log probability of the completed sentence.

    Given `counts` by id, the score is log p(sentence) - log p(candidate), which is
    log p(other words | candidate).
    """

    method = "language model"
    releases_gil = True

    def __init__(self, model: LanguageModel, counts: NDArray[np.int64] | None = None) -> None:
        self._model, self._priors = model, np.zeros(len(model.words))
        if counts is not None:
            self.method += " less the prior"
            self._priors = np.log10(counts.clip(1) / counts.sum())
        self._ids = {word: i for word, i in build_word_ids(model.words).items() if i > START}
        super().__init__(self._ids, model.normalize)

    def score(self, clozes: Sequence[Cloze]) -> Scores:
        sentences: list[list[int]] = []
        priors = []
        for before, after, candidates in clozes:
            start, end = self._encode(before), [*self._encode(after), END]
            for candidate in map(self._encode, candidates):
                sentences.append(start + candidate + end)
                # <unk> sums over many words, so its probability is not the candidate's.
                is_known = candidate and UNK not in candidate
                priors.append(self._priors[candidate].sum() if is_known else np.nan)
        log_scores = self._model.log_probabilities(np.concatenate(sentences, dtype=np.int32))
        starts = np.cumsum([0, *map(len, sentences[:-1])])
        sums: Scores = np.add.reduceat(log_scores, starts, dtype=np.float64)
        sums -= priors
        return sums.reshape(len(clozes), -1)

    def _encode(self, words: list[str]) -> list[int]:
        return [self._ids.get(word, UNK) for word in words]


class VectorScorer(Scorer):
    """Compares a candidate's vector with the sentence's other known words, in any order."""

    def __init__(self, vectors: WordVectors) -> None:
        super().__init__(vectors, vectors.normalize)
        self.vectors, self._get_row = vectors, cache(vectors.row)

    def score(self, clozes: Sequence[Cloze]) -> Scores:
        inputs, is_known = self._embed_candidates(
            [words for cloze in clozes for words in cloze.candidates]
        )
        scores = np.zeros((len(clozes), len(clozes[0].candidates)))
        for row, candidates, cloze in zip(
            scores, inputs.reshape(*scores.shape, -1), clozes, strict=True
        ):
            context_rows = map(self._get_row, cloze.before + cloze.after)
            if context := [index for index in context_rows if index is not None]:
                row[:] = self.compare(candidates, np.array(context))
        return np.where(is_known.reshape(scores.shape), scores, np.nan)

    def _embed_candidates(self, candidates: list[list[str]]) -> tuple[Matrix, NDArray[np.bool_]]:
        """The mean vector of each candidate's words, and whether they all have one."""
        embeddings = self.vectors.get_many(word for words in candidates for word in words)
        is_known = [
            bool(words) and all(map(embeddings.__contains__, words)) for words in candidates
        ]
        inputs = np.zeros((len(candidates), self.vectors.size), np.float32)
        for i, words in compress(enumerate(candidates), is_known):
            rows = [embeddings[word] for word in words]
            inputs[i] = rows[0] if len(rows) == 1 else np.mean(rows, axis=0)
        return inputs, np.array(is_known)

    @abstractmethod
    def compare(self, candidates: Matrix, context: NDArray[np.intp]) -> Floats: ...


class CosineScorer(VectorScorer):
    method = "mean cosine"

    def compare(self, candidates: Matrix, context: NDArray[np.intp]) -> Floats:
        total = normalize_rows(self.vectors.vectors.take(context, axis=0)).sum(axis=0)
        cosines: Floats = normalize_rows(candidates) @ total / len(context)
        return cosines


class SkipGramScorer(VectorScorer):
    """The candidate is the input, and predicts each other word.

    Each word is weighted by its keep probability under subsampling, as in training.
    """

    method = "skip-gram"

    def __init__(
        self,
        inputs: WordVectors,
        counts: NDArray[np.int64],
        outputs: Matrix,
        tree: HuffmanTree | None,
        settings: TrainSettings,
    ) -> None:
        super().__init__(inputs)
        self._outputs, self._tree, self._softmax = outputs, tree, settings.softmax
        self._keep_probabilities = compute_keep_probabilities(counts, settings.sample).astype(
            np.float32
        )

    def compare(self, candidates: Matrix, context: NDArray[np.intp]) -> Floats:
        weights = self._keep_probabilities[context]
        means: Floats = self._predict_targets(candidates, context) @ (weights / weights.sum())
        return means

    def _predict_targets(self, inputs: Matrix, targets: NDArray[np.intp]) -> Matrix:
        """Log probabilities, apart from a constant for each target."""
        if self._tree:
            return self._sum_path_log_probabilities(self._tree, inputs, targets)
        # Negative sampling learns log p(target | input) - log p_negative(target), plus a constant.
        log_scores: Matrix = inputs @ self._outputs[targets].T
        if self._softmax:
            log_scores -= np.logaddexp.reduce(inputs @ self._outputs[1:].T, axis=1, keepdims=True)
        return log_scores

    def _sum_path_log_probabilities(
        self, tree: HuffmanTree, inputs: Matrix, targets: NDArray[np.intp]
    ) -> Matrix:
        paths = [np.arange(tree.starts[word], tree.starts[word + 1]) for word in targets]
        steps = np.concatenate(paths)
        logits: Matrix = inputs @ self._outputs[tree.nodes[steps]].T
        margins: Matrix = np.where(tree.labels[steps], -logits, logits)
        losses: Matrix = np.logaddexp(0, margins)
        starts: NDArray[np.intp] = np.cumsum([0, *map(len, paths[:-1])])
        sums: Matrix = np.add.reduceat(losses, starts, axis=1)
        return -sums


def create_scorer(
    model: Model | Location, threads: int | None = None, discount: bool = True
) -> Scorer:
    if isinstance(model, str | os.PathLike):
        is_language_model = _is_language_model(model)
        model = (
            load_language_model(model, threads) if is_language_model else WordVectors.load(model)
        )
    if isinstance(model, neural.NeuralModel) and discount:
        return SentenceScorer(model, np.insert(model.counts, START, 0))
    if isinstance(model, LanguageModel):
        return SentenceScorer(model)
    if isinstance(model, Word2Vec):
        return (
            CosineScorer(model.vectors())
            if model.settings.cbow
            else _create_skip_gram_scorer(model)
        )
    saved = model.saved_model
    if saved and saved.kind == KIND and not saved.details["settings"]["cbow"]:
        return _load_skip_gram_scorer(model, saved)
    return CosineScorer(model)


def _is_language_model(location: Location) -> bool:
    require(
        location != STANDARD_STREAM and not Path(location).is_fifo(),
        f"{get_display_name(location)}: a MODEL is opened twice, so give a file and not a pipe",
    )
    with open_input(location) as stream:
        head = stream.read(BLOCK_BYTES)
        if not is_model(head):
            return is_arpa(head)
        with open_model(location, opened=(head, stream)) as file:
            return file.kind in (ngram.KIND, neural.KIND)


def _create_skip_gram_scorer(model: Word2Vec) -> Scorer:
    subwords = model.vectors().subwords if model.subword_ids else None
    inputs = WordVectors(model.vocabulary.words, model.get_input_vectors(), subwords=subwords)
    inputs.phrases = model.phrases
    outputs = model.weights["tree" if model.tree else "context"]
    return SkipGramScorer(inputs, model.vocabulary.counts, outputs, model.tree, model.settings)


def _load_skip_gram_scorer(vectors: WordVectors, file: ModelFile) -> Scorer:
    def load_matrix(name: str) -> Matrix:
        return file.read_tensor(name)[:, : vectors.size]

    settings = TrainSettings(**file.details["settings"])
    if "input" in file:
        rows = load_matrix("input")[: len(vectors)]
        # Subwords that `smooth` derived lie in the space of the result, not of the input rows.
        subwords = None if settings.smooth else vectors.subwords
        vectors = WordVectors(vectors.words, rows, subwords=subwords, phrases=vectors.phrases)
    tree = None
    if settings.hs:
        tree = HuffmanTree(file.read_tensor("leaf_links"), file.read_tensor("inner_links"))
    outputs = load_matrix("tree" if tree else "context")
    return SkipGramScorer(vectors, file.read_tensor("counts"), outputs, tree, settings)
