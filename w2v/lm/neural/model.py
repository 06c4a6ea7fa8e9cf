"""A trained neural language model: scoring, saving and loading."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import get_args

import numpy as np

from w2v.errors import W2VError
from w2v.io import Location
from w2v.lm.language_model import END, SPECIAL_WORDS, START, LanguageModel, check_sentences
from w2v.lm.neural.network import MAX_LAYERS, Architecture, Model, Network, PassageBatch
from w2v.nn import Floats, Ids, Indices
from w2v.nn.parameters import Parameters, as_tensors, load_parameters
from w2v.nn.pool import configure_runtime
from w2v.nn.recurrent import Cell
from w2v.settings import NormalizeOption
from w2v.storage.container import ModelFile, open_model, pack_words, save_model
from w2v.vectors import WordVectors

KIND = "neural language model"
WINDOW_TOKENS = 4096
PASSAGES_PER_BATCH = 144


@dataclass(frozen=True, eq=False, repr=False)
class NeuralModel(LanguageModel):
    words: Sequence[str]
    counts: Indices  # for each row of the network's tables, where <s> has none
    network: Network
    normalize: NormalizeOption = False
    carries: bool = True
    losses: list[float] = field(default_factory=list)  # one per epoch; not saved
    lines_per_batch = 512

    def __repr__(self) -> str:
        return f"<NeuralModel {self.network.architecture.model} of {len(self.counts):,} words>"

    @property
    def vectors(self) -> WordVectors:
        """The rows of the input table."""
        table = self.network.embedding.table.values
        return WordVectors(self.row_words, table, counts=self.counts, normalize=self.normalize)

    @property
    def row_words(self) -> list[str]:
        return [*self.words[:START], *self.words[START + 1 :]]

    @property
    def parameters(self) -> Parameters:
        """The input table is named `vectors`, so that `WordVectors.load` opens the model's file."""
        named = self.network.get_parameters()
        return {"vectors": named.pop("embedding.table"), **named}

    def log_probabilities(self, ids: Ids) -> Floats:
        return self._score(ids, np.diff(np.flatnonzero(ids == END), prepend=-1))

    def passage_log_probabilities(self, ids: Ids, lengths: Indices) -> Floats:
        return self._score(ids, lengths) if self.carries else self.log_probabilities(ids)

    def _score(self, ids: Ids, lengths: Indices) -> Floats:
        check_sentences(ids)
        starts = lengths.cumsum() - lengths
        with configure_runtime():
            return self.score_passages(PassageBatch(ids, starts, lengths, starts)) / math.log(10)

    def score_passages(self, passages: PassageBatch) -> Floats:
        """Each token's log probability, up to the last passage's end; 0 outside the passages."""
        network, lengths = self.network, passages.lengths
        log_probs = np.zeros((passages.starts + lengths).max(initial=0), np.float32)
        by_length = np.argsort(-lengths, kind="stable")
        for first in range(0, len(lengths), PASSAGES_PER_BATCH):
            group = by_length[first : first + PASSAGES_PER_BATCH]
            states, step = network.create_states(len(group)), 0
            while active_count := int(np.count_nonzero(lengths[group] > step)):
                steps = math.ceil(WINDOW_TOKENS / active_count)
                window = passages.get_window(group, step, steps, network.architecture.context)
                log_probs[window.indices] = network(window, states, None)
                step += steps
        return log_probs

    def save(self, location: Location) -> None:
        details = {
            "architecture": asdict(self.network.architecture),
            "normalize": self.normalize,
            "carries": self.carries,
        }
        words, weights = pack_words(self.row_words), as_tensors(self.parameters)
        save_model(location, KIND, details, {"words": words, "counts": self.counts, **weights})

    @classmethod
    def load(cls, location: Location) -> NeuralModel:
        with open_model(location, KIND) as file:
            return cls.from_file(file)

    @classmethod
    def from_file(cls, file: ModelFile) -> NeuralModel:
        words, details = file.read_words(), file.details
        try:
            architecture = Architecture(**details["architecture"])
            if not _is_consistent(architecture, words) or file.get_shape("counts") != (len(words),):
                raise ValueError
            network = Network(architecture)
        except KeyError, MemoryError, OverflowError, TypeError, ValueError:
            raise W2VError(f"{file.name}: is damaged: its architecture is inconsistent") from None
        words.insert(START, SPECIAL_WORDS[START])
        normalize, carries = file.normalization, bool(details.get("carries"))
        model = cls(words, file.read_tensor("counts"), network, normalize, carries)
        load_parameters(file, model.parameters)
        return model


def _is_consistent(shape: Architecture, words: list[str]) -> bool:
    edges = [0, *(shape.class_edges or [shape.words])]
    return (
        shape.model in get_args(Model)
        and shape.cell in get_args(Cell)
        and min(shape.context, shape.size, shape.hidden, shape.layers) > 0
        and shape.layers <= MAX_LAYERS
        and all(start < stop for start, stop in pairwise(edges))
        and edges[-1] == shape.words == len(words)
        and tuple(words[:START]) == SPECIAL_WORDS[:START]
    )
