"""The network of a saved language model in PyTorch: the peer in `neural.py`."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from w2v import NeuralModel, load_language_model
from w2v.runtime.resources import count_usable_cores

Batch = tuple[Tensor, Tensor]  # contexts and targets by step and sequence; -1 is padding
WINDOW_TOKENS = 2048


class Network(nn.Module):
    """One layer with tied weights. It starts from the model's own values."""

    def __init__(self, model: NeuralModel) -> None:
        super().__init__()
        shape = self.shape = model.network.architecture
        saved = {name: torch.tensor(p.values) for name, p in model.parameters.items()}
        self.embedding = nn.Embedding.from_pretrained(saved["vectors"], freeze=False)
        self.dropout = nn.Dropout(0.2)
        if shape.model == "nnlm":
            self.hidden = nn.Linear(shape.context * shape.size, shape.hidden)
            state = {"weight": saved["stack.0.weights"].T, "bias": saved["stack.0.bias"]}
        else:
            self.hidden = (nn.LSTM if shape.cell == "lstm" else nn.RNN)(shape.size, shape.hidden)
            state = {
                "weight_ih_l0": saved["stack.0.input_weights"].T,
                "weight_hh_l0": saved["stack.0.state_weights"].T,
                "bias_ih_l0": saved["stack.0.bias"],
                "bias_hh_l0": 0 * saved["stack.0.bias"],
            }
        self.hidden.load_state_dict(state)
        self.bias = nn.Parameter(saved["output.words.bias" if shape.class_edges else "output.bias"])
        if shape.class_edges:
            self.class_weights = nn.Parameter(saved["output.classes.weights"])
            self.class_bias = nn.Parameter(saved["output.classes.bias"])

    def forward(self, contexts: Tensor, targets: Tensor, state: object) -> tuple[Tensor, object]:
        """The summed loss, and the state for the next window."""
        x = self.dropout(self.embedding(contexts).flatten(2))
        if self.shape.model == "nnlm":
            x = self.hidden(x).tanh()
        else:
            x, last = self.hidden(x, state)
            state = tuple(s.detach() for s in last) if isinstance(last, tuple) else last.detach()
        x, targets = self.dropout(x).flatten(0, 1), targets.flatten()
        if not (is_token := targets >= 0).all():
            x, targets = x[is_token], targets[is_token]
        if self.shape.class_edges:
            return self.compute_two_level_loss(x, targets), state
        return compute_loss(x, self.embedding.weight, self.bias, targets), state

    def compute_two_level_loss(self, x: Tensor, targets: Tensor) -> Tensor:
        """As nn.AdaptiveLogSoftmaxWithLoss does it, which cannot tie its weights."""
        edges = self.shape.class_edges
        sizes = [stop - start for start, stop in pairwise([0, *edges])]
        # Slices would each make a gradient of the whole table.
        weights, biases = self.embedding.weight.split(sizes), self.bias.split(sizes)
        group = torch.bucketize(targets, torch.tensor(edges), right=True)
        total = compute_loss(
            x,
            torch.cat([weights[0], self.class_weights]),
            torch.cat([biases[0], self.class_bias]),
            torch.where(group == 0, targets, edges[0] + group - 1),
        )
        order, counts = group.argsort(), group.bincount(minlength=len(sizes)).tolist()
        rare = order[counts[0] :]
        parts = x.index_select(0, rare).split(counts[1:]), targets[rare].split(counts[1:])
        for k, (rows, class_targets) in enumerate(zip(*parts, strict=True)):
            if len(class_targets):
                total = total + compute_loss(
                    rows, weights[k + 1], biases[k + 1], class_targets - edges[k]
                )
        return total


def compute_loss(x: Tensor, weights: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(functional.linear(x, weights, bias), targets, reduction="sum")


def pad_batch(sequences: list[Tensor], context: int) -> Batch:
    targets = nn.utils.rnn.pad_sequence(sequences, padding_value=-1)
    inputs = functional.pad(targets[:-1].clamp(min=0), (0, 0, context, 0))
    return inputs.unfold(0, context, 1), targets


def split_windows(batch: Batch, steps: int) -> Iterator[Batch]:
    return zip(batch[0].split(steps), batch[1].split(steps), strict=True)


def train(network: Network, lines: list[Tensor]) -> float:
    """An epoch in batches of 32 by 32 tokens."""
    optimizer = torch.optim.AdamW(network.parameters(), 0.003, weight_decay=0.1, fused=True)
    streams, state = list(torch.cat(lines).chunk(32)), None
    for contexts, targets in split_windows(pad_batch(streams, network.shape.context), 32):
        optimizer.zero_grad()
        total, state = network(contexts, targets, state)
        (total / targets.numel()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimizer.step()
    return 0.0


@torch.inference_mode()
def score(network: Network, sequences: list[Tensor], batch_size: int) -> float:
    """The log10 probability, from batches of sequences of similar length."""
    network.eval()
    sequences, total = sorted(sequences, key=len), 0.0
    for first in range(0, len(sequences), batch_size):
        batch, state = pad_batch(sequences[first : first + batch_size], network.shape.context), None
        for contexts, targets in split_windows(batch, WINDOW_TOKENS // batch_size):
            loss, state = network(contexts, targets, state)
            total -= loss.item()
    return total / math.log(10)


def score_text(network: Network, lines: list[Tensor]) -> float:
    sequences = [torch.cat(lines[k : k + 64]) for k in range(0, len(lines), 64)]
    return float(score(network, sequences, 32))


TASKS: dict[str, Callable[[Network, list[Tensor]], float]] = {
    "train": train,
    "text": score_text,
    "lines": lambda network, lines: score(network, lines, 64),
}


def main(model_file: str, *tasks: str) -> None:
    """For each task and text, print the seconds and the result. Reading the text is not timed."""
    torch.set_num_threads(count_usable_cores())
    torch.set_flush_denormal(True)
    model = load_language_model(model_file)
    assert isinstance(model, NeuralModel)
    rows = {word: row for row, word in enumerate(model.row_words)}
    for task, text in zip(tasks[::2], tasks[1::2], strict=True):
        lines = [
            torch.tensor([*(rows.get(word, rows["<unk>"]) for word in words), rows["</s>"]])
            for line in Path(text).read_text().splitlines()
            if (words := line.split())
        ]
        TASKS[task](Network(model), lines[:100])  # warms up
        network, start = Network(model), time.perf_counter()
        result = TASKS[task](network, lines)
        print(time.perf_counter() - start, result)


if __name__ == "__main__":
    main(*sys.argv[1:])
