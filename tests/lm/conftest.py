import numpy as np
import pytest

from w2v import NgramSettings, train_ngram
from w2v.nn.parameters import Tape


@pytest.fixture(scope="session")
def make_sentences():
    """Sentences with common and rare words, as real text has."""

    def make(count, seed=0, words=60):
        rng = np.random.default_rng(seed)
        lengths = rng.integers(1, 9, count)
        return [[f"w{n % words}" for n in rng.zipf(1.5, norm)] for norm in lengths]

    return make


@pytest.fixture(scope="session")
def model(make_sentences):
    return train_ngram(make_sentences(400), NgramSettings(order=4))


@pytest.fixture(scope="session")
def next_words():
    """A model's probability for each of its words but <s>, after the start of a sentence."""

    def compute_probabilities(model, context):
        ids = {word: i for i, word in enumerate(model.words)}
        prefix = [ids.get(word, ids["<unk>"]) for word in context]
        candidates = [word for word in model.words if word != "<s>"]
        rows = np.array([[*prefix, ids[word], ids["</s>"]] for word in candidates], np.int32)
        scores = model.log_probabilities(rows.ravel()).reshape(rows.shape)[:, len(prefix)]
        return dict(zip(candidates, 10.0 ** scores.astype(float), strict=True))

    return compute_probabilities


@pytest.fixture(scope="session")
def summed_gradient():
    """A parameter's gradient on a tape, as one array."""

    def sum_terms(tape, parameter):
        total = np.zeros((len(parameter.values), parameter.values[0].size))
        for starts, stops, values, factors in tape.gradients[parameter]:
            rights = iter(np.split(factors.rows, factors.counts.cumsum()) if factors else [])
            for start, stop in zip(starts, stops, strict=True):
                right = next(rights, None)
                size = (stop - start) * (total.shape[1] if right is None else len(right))
                range_values, values = np.split(values, [size])
                product = (
                    range_values
                    if right is None
                    else range_values.reshape(len(right), -1).T @ right
                )
                total[start:stop] += product.reshape(stop - start, -1)
        return total.reshape(parameter.values.shape)

    return sum_terms


@pytest.fixture(scope="session")
def check_gradients(summed_gradient):
    """Compare back-propagation with finite differences, in some directions for each parameter.

    `run` takes a tape and returns log probabilities. Each tape draws the same dropout masks.
    """

    def check(parameters, run, step=2e-3, tolerance=0.01):
        rng = np.random.default_rng(5)
        for parameter in parameters.values():
            parameter.values[:] = rng.normal(0, 0.4, parameter.values.shape)

        def compute_loss(parameter, values):
            parameter.values = values.astype(np.float32)
            return -run(Tape(np.random.default_rng(0))).sum(dtype=float)

        tape = Tape(np.random.default_rng(0))
        run(tape)
        tape.backward()
        for name, parameter in parameters.items():
            gradient, values = summed_gradient(tape, parameter), parameter.values
            norm = np.linalg.norm(gradient)
            assert norm > 0.01, name
            for direction in [gradient, *rng.normal(size=(3, *values.shape))]:
                unit = direction / np.linalg.norm(direction)
                up, down = (
                    compute_loss(parameter, values + sign * step * unit) for sign in (1, -1)
                )
                expected = pytest.approx((gradient * unit).sum(), abs=tolerance * (norm + 0.5))
                assert (up - down) / (2 * step) == expected, name
            parameter.values = values

    return check
