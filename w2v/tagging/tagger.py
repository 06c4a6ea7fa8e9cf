"""The tagger: its network, its batches, and how it tags, saves and loads."""

import json
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, fields
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import split_words
from w2v.errors import W2VError
from w2v.io import Location
from w2v.nn import Floats, Ids, Indices, Mask
from w2v.nn.layers import Embedding, Lookups, apply_dropout, concatenate_branches
from w2v.nn.parameters import Layer, Tape, as_tensors, load_parameters
from w2v.nn.pool import open_network_pool
from w2v.nn.recurrent import Bidirectional, Recurrent, Sequences
from w2v.nn.softmax import Softmax
from w2v.runtime.resources import apply_limits
from w2v.runtime.threads import resolve_thread_count
from w2v.storage.container import ModelFile, open_model, pack_words, save_model
from w2v.tagging._decoding import decode_tags
from w2v.tagging.bio import TaggedSentence, list_tags
from w2v.tagging.lexicon import (
    ORTHOGRAPHIC_FEATURE_COUNT,
    RESERVED,
    EncodedSentences,
    Features,
    Lexicon,
)
from w2v.tagging.offsets import TaggedText
from w2v.tagging.settings import Architecture
from w2v.tagging.text import split_punctuation
from w2v.vectors import WordVectors
from w2v.vectors.subwords import Subwords

ORTHOGRAPHY_SIZE = 12  # the embedding size of each orthographic feature
# A longer sentence is split into windows. At inference each also reads context on both sides.
WINDOW_TOKENS, CONTEXT_TOKENS = 256, 32
LENGTH_NOISE = 1.3  # windows whose lengths are within this ratio can be in one batch
KIND = "tagger"
BATCH_TOKENS = 2048


class Network(Layer):
    """The deep bidirectional network of Irsoy and Cardie 2014, with orthographic features."""

    def __init__(self, architecture: Architecture, lexicon: Lexicon, tag_count: int) -> None:
        size, units, cell = architecture.size, architecture.hidden, architecture.cell
        self.words = Embedding(RESERVED + len(lexicon.words), size)
        self.clues = Embedding(RESERVED + len(lexicon.orthography), ORTHOGRAPHY_SIZE)  # stored name
        self.stack: list[Bidirectional | Recurrent] = []
        self.input_size = width = size + ORTHOGRAPHY_SIZE * ORTHOGRAPHIC_FEATURE_COUNT
        layer_type = Bidirectional if architecture.bidirectional else Recurrent
        for _ in range(architecture.layers):
            self.stack.append(layer_type(width, units, cell))
            width = 2 * units if architecture.bidirectional else units
        self.output = Softmax(width, tag_count)

    def __call__(
        self, tokens: Features, sequences: Sequences, tags: Ids, dropout_rate: float, tape: Tape
    ) -> Floats:
        """The log probability of each token's true tag, in training."""
        x = apply_dropout(self._embed(tokens, tape), dropout_rate, tape)
        for layer in self.stack:
            x = apply_dropout(layer(x, sequences, tape), dropout_rate, tape)
        return self.output(x, tags, tape)

    def compute_logits(self, distinct: Features, tokens: Ids, sequences: Sequences) -> Floats:
        """The logits of all tags. `tokens` index `distinct`, whose rows are multiplied once."""
        rows = self._embed(distinct, None)
        x = self.stack[0](Lookups(rows, tokens[:, None], [0, len(rows)]), sequences, None)
        for layer in self.stack[1:]:
            x = layer(x, sequences, None)
        return self.output.compute_logits(x)

    def _embed(self, tokens: Features, tape: Tape | None) -> Floats:
        def embed_words(tape: Tape | None) -> Floats:
            return tokens.vectors + self.words(tokens.words, tape)

        return concatenate_branches([embed_words, partial(self.clues, tokens.orthography)], tape)


class Windows(NamedTuple):
    """Ranges of at most WINDOW_TOKENS tagged tokens in the concatenated sentences."""

    starts: Indices
    lengths: Indices
    # The part of each window that is tagged. The rest is context.
    tag_starts: Indices
    tag_stops: Indices

    @classmethod
    def from_lengths(cls, sentence_lengths: Indices, context: int = 0) -> Self:
        stops, counts = sentence_lengths.cumsum(), -(-sentence_lengths // WINDOW_TOKENS)
        first, last = (stops - sentence_lengths).repeat(counts), stops.repeat(counts)
        tag_starts = first + WINDOW_TOKENS * _concatenate_ranges(counts)
        tag_stops = np.minimum(tag_starts + WINDOW_TOKENS, last)
        starts = np.maximum(tag_starts - context, first)
        return cls(starts, np.minimum(tag_stops + context, last) - starts, tag_starts, tag_stops)

    def take(self, selected: Indices | slice) -> Self:
        return type(self)(*(column[selected] for column in self))

    def get_indices(self) -> Indices:
        return self.starts.repeat(self.lengths) + _concatenate_ranges(self.lengths)

    def is_tagged(self, indices: Indices) -> Mask:
        starts, stops = self.tag_starts.repeat(self.lengths), self.tag_stops.repeat(self.lengths)
        return (starts <= indices) & (indices < stops)

    def split(self, batch_size: int, rng: np.random.Generator | None = None) -> list[Self]:
        """Batches of about `batch_size` tokens, bucketed by length. `rng` randomizes them."""
        noise = rng.uniform(1, LENGTH_NOISE, len(self.lengths)) if rng else 1
        order = np.argsort(self.lengths * noise, kind="stable")
        total = max(int(self.lengths.sum()), 1)
        batch_ids = (self.lengths[order].cumsum() - 1) * max(total // batch_size, 1) // total
        groups = np.split(order, np.flatnonzero(np.diff(batch_ids)) + 1) if len(order) else []
        if rng:
            rng.shuffle(groups)
        return [self.take(group) for group in groups]


def _concatenate_ranges(counts: Indices) -> Indices:
    """The concatenation of `arange(count)` for each of `counts`."""
    starts: Indices = counts.cumsum() - counts
    return np.arange(counts.sum()) - starts.repeat(counts)


class Tagger:
    def __init__(
        self,
        architecture: Architecture,
        labels: Sequence[str],
        lexicon: Lexicon,
        *,
        is_saved: bool = False,
    ) -> None:
        if lexicon.vectors and not is_saved:
            # `save` needs all rows, and the vectors' file may be overwritten during training.
            lexicon.vectors = lexicon.vectors.in_memory()
        self.architecture, self.labels, self.lexicon = architecture, list(labels), lexicon
        self.tags = list_tags(labels)
        self.network = Network(architecture, lexicon, len(self.tags))
        self.losses: list[float] = []  # one per epoch; not saved

    def __repr__(self) -> str:
        return f"<Tagger of {', '.join(self.labels)}>"

    @apply_limits
    def tag(
        self,
        sentences: Iterable[str | Sequence[str]],
        threads: int | None = None,
        *,
        tokenize: bool = False,
    ) -> list[TaggedText]:
        """Tag each sentence, which is a list of tokens or a string with spaces between them.

        `tokenize` splits the punctuation off a string's words.
        """
        if isinstance(sentences, str):
            raise W2VError("`sentences` must be a list of sentences, not one string")
        sentences, split = list(sentences), split_punctuation if tokenize else split_words
        tokens = [split(item) if isinstance(item, str) else item for item in sentences]
        with open_network_pool(resolve_thread_count(threads)) as pool:
            logits = self.compute_logits(self.lexicon.encode(tokens), pool)
        tagged = decode_sentences(tokens, logits, self.tags)
        texts = (item if isinstance(item, str) else None for item in sentences)
        return list(map(TaggedText.from_sentence, tagged, texts, strict=True))

    @np.errstate(all="ignore")
    def compute_logits(self, encoded: EncodedSentences, pool: Executor) -> Floats:
        """The unnormalized log probability of each tag, with one row per token."""
        logits = np.empty((len(encoded.tokens), len(self.tags)), np.float32)

        def score_batch(batch: Windows) -> None:
            indices = batch.get_indices()
            rows, tokens = np.unique(encoded.tokens[indices], return_inverse=True)
            inputs = encoded.distinct.take(rows), tokens.astype(np.int32), Sequences(batch.lengths)
            is_tagged = batch.is_tagged(indices)
            logits[indices[is_tagged]] = self.network.compute_logits(*inputs)[is_tagged]

        batches = Windows.from_lengths(encoded.lengths, CONTEXT_TOKENS).split(BATCH_TOKENS)
        list(pool.map(score_batch, batches))
        return logits

    def save(self, location: Location) -> None:
        """The file is self-contained: it includes the pretrained vectors and their subwords."""
        lexicon, vectors = self.lexicon, self.lexicon.vectors
        shape = {key.name: getattr(self.architecture, key.name) for key in fields(Architecture)}
        details: dict[str, Any] = {"architecture": shape, "labels": self.labels}
        learned = json.dumps({"words": lexicon.words, "clues": lexicon.orthography}).encode()
        tensors: dict[str, NDArray[Any]] = {"learned": np.frombuffer(learned, np.uint8)}
        if vectors:
            tensors |= {"words": pack_words(vectors.spellings), "vectors": vectors.vectors}
            details |= {"normalize": vectors.normalize}
        if vectors and (subwords := vectors.subwords):
            tensors |= {"subwords": subwords.rows, "buckets": subwords.buckets}
            details |= {"ngrams": asdict(subwords.ngrams), "size": subwords.size}
        save_model(location, KIND, details, tensors | as_tensors(self.network.get_parameters()))

    @classmethod
    def load(cls, location: Location) -> Self:
        with open_model(location, KIND) as file:
            try:
                architecture = Architecture(**file.details["architecture"])
                learned = json.loads(file.read_tensor("learned").tobytes())
                vectors = _open_vectors(file, architecture.size)
                lexicon = Lexicon(architecture.size, vectors, learned["words"], learned["clues"])
                tagger = cls(architecture, file.details["labels"], lexicon, is_saved=True)
            except (KeyError, TypeError, ValueError) as error:
                raise W2VError(f"{file.name}: is damaged ({error})") from error
            load_parameters(file, tagger.network.get_parameters())
        return tagger


def decode_sentences(
    sentences: Sequence[Sequence[str]], logits: Floats, tags: Sequence[str]
) -> list[TaggedSentence]:
    """The sentences with their best valid tags. `logits` has a row for each of their tokens."""
    lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
    best = iter(np.array(tags, object)[decode_tags(logits, lengths)].tolist())
    return [TaggedSentence(tokens, list(islice(best, len(tokens)))) for tokens in sentences]


def _open_vectors(file: ModelFile, size: int) -> WordVectors | None:
    """The vectors stay in the file, and tagging reads only the rows of the text's words."""
    if "vectors" not in file:
        return None
    rows = file.get_lazy_tensor("vectors")
    if rows.dtype != np.float32 or rows.shape[1:] != (size,):
        raise ValueError(f"its vectors are not float32 rows of size {size}")
    normalize, subwords = file.normalization, Subwords.from_model(file)
    return WordVectors(file.read_words(), rows, normalize=normalize, subwords=subwords)
