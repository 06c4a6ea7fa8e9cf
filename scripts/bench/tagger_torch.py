"""The default tagger in PyTorch, with w2v's own reader, features, batches and decoder.

Usage: python -m scripts.bench.tagger_torch train TAGGED VECTORS MODEL SEED THREADS [EPOCHS]
       python -m scripts.bench.tagger_torch tag MODEL TEXT THREADS
       python -m scripts.bench.tagger_torch score MODEL TAGGED

The last line of its output is the elapsed seconds, excluding the import of PyTorch.
"""

import copy
import sys
import time

import numpy as np
import torch
from torch import nn

from w2v import Tagger, TaggerSettings, WordVectors, read_tagged, score_spans
from w2v.corpus import split_words
from w2v.nn import Floats
from w2v.nn.fitting import WARM_UP_FRACTION
from w2v.tagging.lexicon import EncodedSentences, Features
from w2v.tagging.tagger import CONTEXT_TOKENS, Windows, decode_sentences
from w2v.tagging.text import format_conll, read_sentences
from w2v.tagging.training import create_task

TAGGING_BATCH = 2048


class Padding:
    """Lays sentences side by side, with padding only after the last step in either direction.

    That gives the result of packed sequences, which train at under half the speed on a CPU.
    """

    def __init__(self, lengths: torch.Tensor, mirrored: bool) -> None:
        steps, stops = torch.arange(int(lengths.max()))[:, None], lengths.cumsum(0)
        tokens = stops - 1 - steps if mirrored else stops - lengths + steps
        self.shape, self.tokens = tokens.shape, tokens.clamp(0, int(stops[-1]) - 1).flatten()
        filled = (steps < lengths).flatten().nonzero()[:, 0]
        self.cells = torch.empty_like(filled).index_put_((self.tokens[filled],), filled)

    def run(self, lstm: nn.Module, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = lstm(x.index_select(0, self.tokens).view(*self.shape, -1))[0]
        return y.flatten(0, 1).index_select(0, self.cells)


class BiLstm(nn.Module):
    def __init__(self, tagger: Tagger, dropout: float = 0) -> None:
        super().__init__()
        shape, network = tagger.architecture, tagger.network
        self.words = nn.Embedding(*network.words.table.values.shape)
        self.orthography = nn.Embedding(*network.clues.table.values.shape)
        for table in (self.words, self.orthography):
            nn.init.uniform_(table.weight, -0.1, 0.1)
        widths = [network.input_size, *[2 * shape.hidden] * (shape.layers - 1)]
        self.rightward = nn.ModuleList(nn.LSTM(width, shape.hidden) for width in widths)
        self.leftward = nn.ModuleList(nn.LSTM(width, shape.hidden) for width in widths)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(2 * shape.hidden, len(tagger.tags))

    def forward(self, features: Features, lengths: torch.Tensor) -> torch.Tensor:
        vectors, words, _, orthography = map(torch.from_numpy, features)
        x = torch.cat(
            [vectors + self.words(words), self.orthography(orthography).flatten(1)], dim=1
        )
        rightward, leftward = Padding(lengths, mirrored=False), Padding(lengths, mirrored=True)
        for first, second in zip(self.rightward, self.leftward, strict=True):
            x = self.dropout(x)
            x = torch.cat([rightward.run(first, x), leftward.run(second, x)], dim=1)
        scores: torch.Tensor = self.output(self.dropout(x))
        return scores

    @torch.inference_mode()
    def compute_logits(self, encoded: EncodedSentences) -> Floats:
        self.eval()
        scores = np.empty((len(encoded.tokens), self.output.out_features), np.float32)
        for batch in Windows.from_lengths(encoded.lengths, CONTEXT_TOKENS).split(TAGGING_BATCH):
            indices = batch.get_indices()
            is_tagged = batch.is_tagged(indices)
            predicted = self(
                encoded.distinct.take(encoded.tokens[indices]), torch.from_numpy(batch.lengths)
            )
            scores[indices[is_tagged]] = predicted.numpy()[is_tagged]
        return scores


def train(tagged: str, vectors: str, model: str, seed: str, threads: str, epochs: str = "") -> None:
    torch.set_num_threads(int(threads))
    torch.manual_seed(int(seed))
    rng, pretrained = np.random.default_rng(int(seed)), WordVectors.load(vectors)
    settings = TaggerSettings(
        size=pretrained.size, seed=int(seed), iter=int(epochs) if epochs else None
    )
    task = create_task(tagged, settings, pretrained)
    fit_settings, encoded = settings.resolve_fit_settings(task.token_count), task.train.encoded
    network, windows = BiLstm(task.model, task.dropout), Windows.from_lengths(encoded.lengths)
    optimizer = torch.optim.AdamW(
        network.parameters(), fit_settings.alpha, weight_decay=fit_settings.decay, fused=True
    )
    steps = fit_settings.iter * len(windows.split(task.batch_size))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: max(0, min((step + 1) / steps / WARM_UP_FRACTION, 1 - step / steps))
    )
    best_score, best_epoch, best = -np.inf, 0, network.state_dict()
    for epoch in range(fit_settings.iter):
        network.train()
        for batch in windows.split(task.batch_size, rng):
            indices = batch.get_indices()
            features = encoded.distinct.take(encoded.tokens[indices]).apply_word_dropout(
                settings.word_dropout, rng
            )
            scores = network(features, torch.from_numpy(batch.lengths))
            loss = nn.functional.cross_entropy(
                scores, torch.from_numpy(task.train.targets[indices]).long()
            )
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), fit_settings.clip)
            optimizer.step()
            schedule.step()
        score = task.evaluate(network.compute_logits(task.held_out.encoded)).score
        if score > best_score:
            best_score, best_epoch, best = score, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch == fit_settings.patience:
            break
    task.model.save(model)  # for its lexicon
    torch.save(best, f"{model}.pt")


def load(model: str) -> tuple[Tagger, BiLstm]:
    tagger = Tagger.load(model)
    network = BiLstm(tagger)
    network.load_state_dict(torch.load(f"{model}.pt", weights_only=True))
    return tagger, network


def tag(model: str, text: str, threads: str) -> None:
    torch.set_num_threads(int(threads))
    tagger, network = load(model)
    for lines in read_sentences(text):
        sentences = [split_words(line) if isinstance(line, str) else line for line in lines]
        scores = network.compute_logits(tagger.lexicon.encode(sentences))
        sys.stdout.write(format_conll(decode_sentences(sentences, scores, tagger.tags)))


def score(model: str, tagged: str) -> None:
    (tagger, network), expected = load(model), read_tagged(tagged)
    sentences = [sentence.tokens for sentence in expected]
    predicted = decode_sentences(
        sentences, network.compute_logits(tagger.lexicon.encode(sentences)), tagger.tags
    )
    print(
        score_spans(
            [sentence.tags for sentence in expected], [sentence.tags for sentence in predicted]
        ).f1
    )


if __name__ == "__main__":
    start = time.perf_counter()
    globals()[sys.argv[1]](*sys.argv[2:])
    print(time.perf_counter() - start)
