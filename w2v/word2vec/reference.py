"""Every step of CBOW and skip-gram in plain NumPy: for reading, and to test the compiled steps.

Start at `Reference.train_cbow` and `Reference.train_skip_gram`, the published steps. The others
are the shortcuts that a plan may choose. No command runs this module, and it has no subwords.

    reference = Reference(model, Draws(model, seed=1))
    reference.train([[4, 2, 7], [3, 9]])  # changes reference.rows, a copy of the weights
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.training.corpus import compute_frequencies
from w2v.training.sampling import compute_keep_probabilities
from w2v.training.trainer import MIN_RATE_FRACTION
from w2v.word2vec.model import Word2Vec
from w2v.word2vec.objective import compute_input_thresholds, compute_mean_weights, create_negatives

type Floats = NDArray[np.float64]
type Ids = NDArray[np.intp]

BLOCK, TILE_NEIGHBOURS, MEAN_INTERVAL, ADAGRAD_FLOOR = 4, 16, 4, 1e-4


def compute_logistic_loss(
    logits: Floats, labels: Floats, clip: float = math.inf
) -> tuple[float, Floats]:
    """Returns the loss and the errors, -d loss / d logits. A label is +weight or -weight."""
    margins = np.where(labels < 0, -logits, logits)
    errors = np.maximum(labels / (1 + np.exp(margins)), -clip)
    return (np.abs(labels) * np.logaddexp(0, -margins)).sum(), errors


def compute_softmax_loss(logits: Floats, labels: Floats) -> tuple[float, Floats]:
    """The same for a softmax over all outputs. The target has label 1, and the others 0."""
    logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    return -(labels * logs).sum(), labels - np.exp(logs)


class Outputs(NamedTuple):
    """What inputs are scored against: logit = input · row - offset."""

    rows: Ids
    labels: Floats  # for each row, or for each input and row
    criterion: Callable[[Floats, Floats], tuple[float, Floats]] = compute_logistic_loss
    offset: float = 0
    loss_weight: float = 1


# The losses. Each chooses the outputs that predict a target word, like its class in losses.pyx.


def select_sampled_outputs(run: Reference, target: int) -> Outputs:
    negatives = [word for word in run.draw_negatives(run.plan.negatives) if word != target]
    rows = run.get_first_row("context") + np.array([target, *negatives])
    labels = np.array([1.0] + [-1.0] * len(negatives))
    return Outputs(rows, labels, offset=run.plan.logit_offset)


def select_path_outputs(run: Reference, target: int) -> Outputs:
    tree = run.model.tree
    assert tree
    # The top levels are subsampled. Only complete paths count in the loss, with more weight.
    top, phase = (run.plan.subsampled_levels, run.draws.draw_tree_phase() + run.position // BLOCK)
    skipped = max(top - 2 * ((phase & -phase).bit_length() - 1), 0)
    stop = tree.starts[target + 1]
    path = slice(min(tree.starts[target] + skipped, stop - 1), stop)
    rows = run.get_first_row("tree") + tree.nodes[path].astype(np.intp)
    weight = 0 if skipped else 2 ** math.ceil(top / 2)
    return Outputs(rows, np.where(tree.labels[path], 1.0, -1.0), loss_weight=weight)


def select_all_outputs(run: Reference, target: int) -> Outputs:
    words = np.arange(1, len(run.model.vocabulary))  # all but `</s>`
    return Outputs(
        run.get_first_row("context") + words,
        np.where(words == target, 1.0, 0.0),
        compute_softmax_loss,
    )


class Draws:
    """The random draws of a run. Each method's argument identifies the draw."""

    def __init__(self, model: Word2Vec, seed: int) -> None:
        assert model.plan
        self.random, self.words = np.random.default_rng(seed), list[int]()
        counts, settings = model.vocabulary.counts, model.settings
        self.frequencies = compute_frequencies(counts, settings.sample)
        self.distribution = create_negatives(counts, self.frequencies, settings, model.plan)

    def draw_negative(self, index: int) -> int:
        """An entry of one endless list of independent draws."""
        probabilities = self.distribution.probabilities
        while len(self.words) <= index:
            self.words += self.random.choice(len(probabilities), 1000, p=probabilities).tolist()
        return self.words[index]

    def draw_window(self, position: int) -> float:
        return self.random.random()

    def draw_pool(self, index: int) -> float:
        return self.random.random()

    def draw_decay(self, position: int) -> float:
        return self.random.random()

    def draw_input(self, position: int) -> float:
        return self.random.random()

    def draw_tree_phase(self) -> int:
        """The index of the first block, which determines the levels that each block skips."""
        return 1


LOSSES = frozendict(
    {
        "negative sampling": select_sampled_outputs,
        "hierarchical softmax": select_path_outputs,
        "full softmax": select_all_outputs,
    }
)


class Reference:
    """Trains a copy of a model's weights by the model's plan."""

    def __init__(self, model: Word2Vec, draws: Draws) -> None:
        assert model.plan
        self.model, self.settings, self.plan, self.draws = model, model.settings, model.plan, draws
        self.rows = model.weights.matrix[:, : model.settings.size].astype(np.float64)
        self.get_first_row = model.weights.get_first_row
        self.accumulators = np.zeros(len(self.rows))
        self.loss = self.prediction_count = self.error_sum = self.baseline = 0.0
        self.losses = [LOSSES[name] for name in self.plan.losses]
        self._drawn, self._tile_indices = itertools.count(), itertools.count()
        self.means = np.zeros((2, model.settings.size))  # of the inputs and of the negatives

    def train(self, sentences: Sequence[Sequence[int]]) -> None:
        """One pass over sentences of word ids, after subsampling, while the rate falls to zero."""
        sentences = [sentence for sentence in sentences if len(sentence) > 1]
        self.words = np.concatenate(sentences)
        self.sentence = np.repeat(range(len(sentences)), list(map(len, sentences)))
        self.pending = np.zeros((len(self.words), self.settings.size))  # Adagrad's input steps
        in_blocks, window = self.plan.starts_in_blocks, self.settings.window
        if in_blocks and not self.settings.cbow:
            self.train_skip_gram_blocks()
            return
        start = self.train_cbow_blocks() if in_blocks else 0
        for centre in range(start, len(self.words)):
            self.advance_to(centre)
            self.apply_decay(centre)
            if self.settings.cbow:
                self.train_cbow(centre)
            elif self.plan.algorithm == "classic":
                self.train_skip_gram(centre)
            else:
                self.train_skip_gram_tiles(centre)
            if self.settings.adagrad:  # an input moves once no window can hold it any more
                stop = centre + 1 - window if centre + 1 < len(self.words) else centre + 1
                for index in range(max(centre - window, 0), stop):
                    self.update_row(self.words[index], self.pending[[index]])

    # The published steps.

    def train_cbow(self, centre: int) -> None:
        """The context's mean predicts the centre, and each context word takes its whole step."""
        context = self.get_context(centre, self.draw_radius(centre))
        hidden = self.compute_mean(centre, context)
        step = self.predict(hidden, self.words[centre], self.losses)
        self.scatter(centre, {centre: (context, step)})
        self.prediction_count += 1

    def train_skip_gram(self, centre: int) -> None:
        """Each context word in turn predicts the centre."""
        for index in self.get_context(centre, self.draw_radius(centre)):
            hidden = self.rows[self.words[index]].copy()
            self.update_inputs([index], self.predict(hidden, self.words[centre], self.losses))
            self.prediction_count += 1

    def predict(
        self, hidden: Floats, target: int, losses: Sequence[Callable[[Reference, int], Outputs]]
    ) -> Floats:
        """Train the outputs of every loss, and return the step for `hidden`."""
        steps = [self.train_outputs(hidden[None], loss(self, target))[0] for loss in losses]
        return sum(steps, np.zeros_like(hidden))

    def train_outputs(self, hiddens: Floats, outputs: Outputs) -> Floats:
        """Move the output rows down the gradient, and return the step for each hidden vector."""
        return self.apply_errors(hiddens, outputs, self.compute_errors(hiddens, outputs))

    def compute_errors(self, hiddens: Floats, outputs: Outputs) -> Floats:
        logits = hiddens @ self.rows[outputs.rows].T - outputs.offset
        loss, errors = outputs.criterion(logits, np.broadcast_to(outputs.labels, logits.shape))
        self.loss += outputs.loss_weight * loss
        return errors

    def apply_errors(
        self, hiddens: Floats, outputs: Outputs, errors: Floats, shifts: Floats | None = None
    ) -> Floats:
        """`shifts` has a further step for each output row."""
        steps = np.zeros_like(hiddens)
        for index, row in enumerate(outputs.rows):
            scales = self.rate * errors[:, index]
            steps += np.outer(scales, self.rows[row])
            self.update_row(row, scales[:, None] * hiddens)
            if shifts is not None:
                self.rows[row] += shifts[index]
        return steps

    # The shortcuts.

    def train_skip_gram_tiles(self, centre: int) -> None:
        """A window shares its negatives, and several of its words are scored at once."""
        context = _sort_in_kernel_order(centre, self.get_context(centre, self.draw_radius(centre)))
        size = 1 if self.settings.softmax else self.plan.tile_inputs
        for loss in self.losses:
            outputs = loss(self, self.words[centre])
            for tile in map(list, itertools.batched(context, size, strict=False)):
                self.update_inputs(tile, self.train_outputs(self.rows[self.words[tile]], outputs))
        self.prediction_count += len(context)

    def train_cbow_blocks(self) -> int:
        """Cut the text into lanes, and train a block of each at once. Returns the words done."""
        count = BLOCK if self.plan.negatives else 1
        length = len(self.words) // (BLOCK * count) * BLOCK
        lanes = np.arange(count * length).reshape(count, length)
        contexts: dict[int, list[int]] = {}
        means: dict[int, Floats] = {}
        steps: dict[int, Floats] = {}
        for first in range(0, length + 1, BLOCK):
            radius = self.draw_radius(first)
            for lane in lanes.tolist():
                block = lane[max(first - BLOCK, 0) : first]
                for _, run in itertools.groupby(block, self.sentence.__getitem__):
                    self.scatter(block[0], {i: (contexts[i], steps[i]) for i in run})
                for centre in (block := lane[first : first + BLOCK]):
                    self.apply_decay(centre)
                    contexts[centre] = self.get_context(centre, radius)
                means |= {centre: self.compute_mean(centre, contexts[centre]) for centre in block}
            self.advance_to(first * count)
            for tile in lanes[:, first : first + BLOCK].T.reshape(-1, BLOCK).tolist():
                tile_steps = self.predict_each(np.array([means[i] for i in tile]), self.words[tile])
                steps |= dict(zip(tile, tile_steps, strict=True))
        self.prediction_count += lanes.size
        return lanes.size

    def predict_each(self, hiddens: Floats, targets: Ids) -> Floats:
        """Input i has its own positive, `targets[i]`. All inputs share the negatives."""
        steps, (first, *others) = np.zeros_like(hiddens), self.losses
        if self.plan.batch_negatives:
            steps += self.train_outputs(hiddens, self.select_batch_outputs(targets))
        elif count := self.plan.negatives:
            rows = self.get_first_row("context") + np.append(targets, self.draw_negatives(count))
            labels = np.hstack([np.eye(BLOCK), -np.ones((BLOCK, count))])
            steps += self.train_outputs(
                hiddens, Outputs(rows, labels, offset=self.plan.logit_offset)
            )
        elif first is select_path_outputs:  # all four paths are scored before any is updated
            paths = [(hiddens[[k]], first(self, targets[k])) for k in range(BLOCK)]
            scored = [(*path, self.compute_errors(*path)) for path in paths]
            steps += np.vstack([self.apply_errors(*path) for path in scored])
        else:
            others = self.losses
        for step, hidden, target in zip(steps, hiddens, targets, strict=True):
            step += self.predict(hidden, target, others)
        self.position += BLOCK
        return steps

    def select_batch_outputs(self, targets: Ids) -> Outputs:
        """The other targets are negatives too. Each word has its importance weight."""
        plan = self.plan
        assert plan.negative_clip
        words = np.array([*targets, *self.draw_negatives(plan.pooled_negatives)])
        weights = self.draws.distribution.importance_weights[words]
        return Outputs(
            self.get_first_row("context") + words,
            np.where(np.eye(BLOCK, len(words)), 1.0, -weights),
            functools.partial(compute_logistic_loss, clip=plan.negative_clip),
        )

    def train_skip_gram_blocks(self) -> None:
        """A frequent word is only sometimes an input. Every four inputs in turn form a block."""
        thresholds = compute_input_thresholds(self.draws.frequencies, self.plan.input_fraction)
        draws = np.array([self.draws.draw_input(index) for index in range(len(self.words))])
        inputs, start = np.flatnonzero(draws * 2**32 <= thresholds[self.words]), 0
        for block in itertools.batched(inputs.tolist(), BLOCK, strict=False):
            for position in range(start, block[-1] + 1):
                self.apply_decay(position)
            self.advance_to(block[0])
            self.rate *= self.plan.step_scale
            self.train_skip_gram_block(np.array(block))
            start = block[-1] + 1

    def train_skip_gram_block(self, block: Ids) -> None:
        """A block predicts its neighbours. A pair weighs its chance under a random radius."""
        plan, window = self.plan, self.settings.window
        assert plan.least_negative_share and plan.negative_clip
        assert plan.negative_share_per_rate is not None
        assert plan.full_pair_weight and plan.fewest_block_negatives
        first, sentence, positions = int(block[0]), self.sentence, np.arange(len(self.words))

        def compute_weights(distances: Ids) -> Floats:
            weights = 1.0 if self.settings.fixed_window else 1 - (distances - 1) / window
            return np.where((distances > 0) & (distances <= window), weights, 0.0)

        weights = compute_weights(np.abs(block[:, None] - positions))
        # A neighbour outside the block is sampled by its weights for four adjacent inputs, and is
        # weighted by its inverse probability.
        gaps = np.maximum(first - positions, positions - block[-1])
        totals = compute_weights(gaps + np.arange(BLOCK)[:, None]).sum(axis=0)
        probabilities = np.where(gaps > 0, np.minimum(totals / plan.full_pair_weight, 1), 1)
        in_sentence, draw = sentence[block, None] == sentence, self.draws.draw_window(first)
        is_taken = np.where(positions < first, draw, 1 - draw) <= probabilities
        neighbours = np.flatnonzero(is_taken & (in_sentence.any(axis=0) | (gaps <= 0)))

        tiles = 1 + (len(neighbours) - 1) // TILE_NEIGHBOURS
        for tile in (neighbours[k::tiles] for k in range(tiles)):
            pairs = (weights * in_sentence)[:, tile] / probabilities[tile]
            # Fewer negatives than the classic step draws, which together weigh as much.
            classic = max(plan.negatives * pairs.sum() / BLOCK, 1)
            fraction = min(plan.least_negative_share + plan.negative_share_per_rate * self.rate, 1)
            count = min(
                max(1 + int(classic * fraction), plan.fewest_block_negatives), plan.negative_pool
            )
            count -= (len(tile) + count) % 2
            negatives = self.draw_negatives(count, index=first << 32 | int(tile[0]))
            negative_weights = -plan.negatives * pairs.sum(axis=1, keepdims=True) / count
            outputs = Outputs(
                self.get_first_row("context") + np.append(self.words[tile], negatives),
                np.hstack([pairs, negative_weights.repeat(count, axis=1)]),
                functools.partial(compute_logistic_loss, clip=plan.negative_clip),
                plan.logit_offset,
            )
            self.update_means(self.words[block], pairs.sum(axis=1), negatives)
            self.update_inputs(list(block), self.train_controlled(self.words[block], outputs))
            self.prediction_count += pairs.sum()

    def train_controlled(self, inputs: Ids, outputs: Outputs) -> Floats:
        """`train_outputs` with a control variate, which leaves the expected step unchanged.

        The mean of the negatives' errors moves their rows and the inputs along the two mean rows,
        and not along each other.
        """
        hiddens, (mean_input, mean_output) = self.rows[inputs], self.means
        errors = self.compute_errors(hiddens, outputs)
        self.error_sum -= errors[outputs.labels < 0].sum()
        constants = self.baseline * np.minimum(outputs.labels, 0)
        shifts = self.rate * np.outer(constants.sum(axis=0), mean_input)
        steps = self.apply_errors(hiddens, outputs, errors - constants, shifts)
        steps += self.rate * np.outer(constants.sum(axis=1), mean_output)
        return steps

    def update_means(self, inputs: Ids, totals: Floats, negatives: list[int]) -> None:
        """Every few tiles, the running means move towards a tile's inputs and first negatives.

        Each input counts by its entry of `totals`, the sum of its pairs' weights.
        """
        update_count, phase = divmod(tile_index := next(self._tile_indices), MEAN_INTERVAL)
        if phase == 0 and self.plan.control_variate:
            self.baseline = self.error_sum / max(self.plan.negatives * self.prediction_count, 1)
            arguments = self.draws.frequencies, self.draws.distribution, self.settings, self.plan
            min_weight, weight_per_step = compute_mean_weights(*arguments)
            weight = min_weight + weight_per_step * self.rate * self.baseline
            weight = max(min(weight, 1), 1 / (1 + update_count))
            outputs = self.rows[self.get_first_row("context") + np.array(negatives[:BLOCK])]
            self.means[1] += weight * (outputs.mean(axis=0) - self.means[1])
            mean_total = (self.prediction_count + totals.sum()) / (1 + tile_index)
            weights = weight * totals / max(weight * totals.sum(), mean_total, 1e-38)
            self.means[0] += weights @ (self.rows[inputs] - self.means[0])

    # What all steps share.

    def advance_to(self, position: int) -> None:
        self.position = position
        self.rate = self.plan.rate * (1 - (1 - MIN_RATE_FRACTION) * position / len(self.words))

    def draw_radius(self, position: int) -> int:
        window = self.settings.window
        is_fixed = self.settings.fixed_window
        return window if is_fixed else 1 + int(self.draws.draw_window(position) * window)

    def get_context(self, centre: int, radius: int) -> list[int]:
        sentence = np.flatnonzero(self.sentence == self.sentence[centre]).tolist()
        return [index for index in sentence if 0 < abs(index - centre) <= radius]

    def draw_negatives(self, count: int, index: int | None = None) -> list[int]:
        """Fresh draws, or adjacent ones from a pool that slides along the list of draws."""
        plan = self.plan
        if plan.fresh_negatives:
            return [self.draws.draw_negative(next(self._drawn)) for _ in range(count)]
        pool = self.draws.distribution.pool
        end = int(self.position * self.draws.distribution.refresh_rate) + pool
        draw = self.draws.draw_pool(self.position if index is None else index)
        end -= int(draw * (pool - count + 1))
        return [self.draws.draw_negative(index) for index in range(end - count, end)]

    def compute_mean(self, centre: int, context: list[int]) -> Floats:
        scales = self.get_position_weights(centre, context)
        mean: Floats = (self.rows[self.words[context]] * scales).mean(axis=0)
        return mean

    def scatter(self, first: int, windows: dict[int, tuple[list[int], Floats]]) -> None:
        """Apply each centre's step to any position weights, and then to its context words.

        In blocks the weights are updated periodically, by the position of the block's `first` word.
        """
        interval = self.plan.position_interval if self.plan.starts_in_blocks else 1
        if self.plan.position_rate and first // BLOCK % interval == 0:
            for centre, (context, step) in windows.items():
                rate = self.plan.position_rate * interval / len(context)
                inputs = self.rows[self.words[context]]
                self.rows[self.get_position_rows(centre, context)] += rate * step * inputs
        for centre, (context, step) in windows.items():
            self.update_inputs(context, step * self.get_position_weights(centre, context))

    def get_position_weights(self, centre: int, context: list[int]) -> Floats | float:
        return self.rows[self.get_position_rows(centre, context)] if self.plan.position_rate else 1

    def get_position_rows(self, centre: int, context: list[int]) -> Ids:
        return self.get_first_row("positions") + self.settings.window + np.array(context) - centre

    def update_inputs(self, positions: list[int], steps: Floats) -> None:
        if self.settings.adagrad:
            self.pending[positions] += steps
        else:
            np.add.at(self.rows, self.words[positions], steps)

    def update_row(self, row: int, steps: Floats) -> None:
        """Add steps to a row. Adagrad divides them by the root of all its squared gradients."""
        scale = 1.0
        if self.settings.adagrad:
            self.accumulators[row] += np.square(steps / self.rate).mean(axis=1).sum()
            scale = 1 / np.sqrt(self.accumulators[row] + ADAGRAD_FLOOR)
        self.rows[row] += scale * steps.sum(axis=0)

    def apply_decay(self, position: int) -> None:
        """Each use of a word applies an equal fraction of an epoch's decay to its two rows."""
        if self.plan.decay:
            word, counts = self.words[position], self.model.vocabulary.counts
            uses = counts[word] * compute_keep_probabilities(counts, self.settings.sample)[word]
            shrinkage = self.plan.rate * self.plan.decay / max(uses, 1)
            # A decay below `least_decay` is rounded to that or to 0 at random.
            if self.draws.draw_decay(position) * self.plan.least_decay < shrinkage:
                shrinkage = max(shrinkage, self.plan.least_decay)
                self.rows[[word, self.get_first_row("context") + word]] /= 1 + shrinkage


def _sort_in_kernel_order(centre: int, context: list[int]) -> list[int]:
    """The leftmost word is swapped with the centre."""
    left = [index for index in context if index < centre]
    return left[1:] + left[:1] + context[len(left) :]
