"""Every kernel against plain NumPy. `make test-kernels` adds those that need an emulator."""

import ctypes
import itertools
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from w2v.runtime.kernel import list_supported_kernels
from w2v.training import kernel as installed

HERE = Path(__file__).parent
PROGRAMS = [line for line in os.environ.get("KERNEL_PROGRAMS", "").split(",") if line.strip()]
SIZES = [1, 17, 50, 301]
RATE = 0.25


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "driver.so"
    source, headers = HERE / "kernel_driver.cpp", HERE.parents[1] / "csrc"
    subprocess.run(["c++", "-shared", "-fPIC", f"-I{headers}", source, "-o", library], check=True)
    return ctypes.CDLL(library)


@pytest.fixture(scope="module", params=PROGRAMS or list_supported_kernels())
def send(request):
    if not PROGRAMS:
        find = ctypes.CDLL(installed.__file__).w2v_get_train_kernel
        find.restype = ctypes.c_void_p
        selected = ctypes.c_void_p(find(list_supported_kernels()[::-1].index(request.param)))
        run_call = request.getfixturevalue("driver").run_call

        def call_library(call):
            buffer = ctypes.create_string_buffer(call, len(call))
            run_call(selected, buffer)
            return buffer.raw

        yield call_library
        return

    name, *command = request.param.split()
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as program:

        def call_subprocess(call):
            program.stdin.write(struct.pack("I", len(call)) + call)
            program.stdin.flush()
            return program.stdout.read(len(call))

        yield call_subprocess
        assert program.communicate()[1].decode().split()[-1] == name


@pytest.fixture
def call(send):
    def run(function, matrix, inputs, outputs, grad_targets=None, labels=None, weights=(), **step):
        """The matrix after the call, and the loss."""
        rows, size = matrix.shape
        padded = np.pad(matrix, [(0, 0), (0, -size % 16)]).astype(np.float32)
        step = {"tile": 4, "rate": RATE, "offset": 0, "clip": np.inf} | step
        shape = (padded.shape[1] // 16, rows, len(inputs), len(outputs), *step.values())
        lists = [*inputs, *(grad_targets or inputs), *outputs, *(labels or [0] * len(outputs))]
        head = struct.pack(f"24s5i3f{len(lists)}i", function.encode(), *shape, *lists)
        head += np.float32(weights).tobytes().ljust(16 * len(outputs), b"\0")
        reply = send(head + padded.tobytes())
        result = np.frombuffer(reply, np.float32, offset=len(head)).reshape(padded.shape)
        assert not result[:, size:].any()
        return result[:, :size], struct.unpack_from("f", reply, 44)[0]

    return run


def draw_rows(rows, size):
    return np.random.default_rng([rows, size]).normal(0, size**-0.25, (rows, size))


def draw_row_indices(rows, *counts):
    """Lists of distinct row numbers in no order."""
    numbers = iter(np.random.default_rng(rows).permutation(rows).tolist())
    return [list(itertools.islice(numbers, count)) for count in counts]


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=5e-5)


def compute_logistic_loss(scores, labels):
    return np.logaddexp(0, np.where(labels, -scores, scores))


def apply_logistic_step(matrix, inputs, outputs, labels, grad_targets):
    x, o = matrix[inputs], matrix[outputs]
    steps = RATE * (np.array(labels) - 1 / (1 + np.exp(-x @ o.T)))
    np.add.at(matrix, grad_targets, steps @ o)
    np.add.at(matrix, outputs, steps.T @ x)
    return compute_logistic_loss(x @ o.T, labels).sum()


def estimate_gradient(loss, matrix):
    deltas = np.eye(matrix.size).reshape(-1, *matrix.shape) * 1e-5
    slopes = [(loss(matrix + delta) - loss(matrix - delta)) / 2e-5 for delta in deltas]
    return np.reshape(slopes, matrix.shape)


@pytest.mark.parametrize("size", SIZES)
def test_every_tile_shape_matches_numpy(call, size):
    for m, n in [*itertools.product(range(1, 5), range(1, 9)), (1, 21), (2, 9), (3, 17), (4, 24)]:
        matrix, (inputs, outputs) = draw_rows(m + n + 2, size), draw_row_indices(m + n + 2, m, n)
        labels = [int(j % 3 == 1) for j in range(n)]
        result, loss = call("train_logistic", matrix, inputs, outputs, labels=labels)
        assert_close(loss, apply_logistic_step(matrix, inputs, outputs, labels, inputs))
        assert_close(result, matrix)


@pytest.mark.parametrize(("m", "n", "tile"), [(1, 27, 1), (10, 6, 4), (7, 53, 3), (5, 3, 1)])
def test_a_wide_step_is_the_gradient_of_its_loss(call, m, n, tile):
    matrix, (inputs, outputs) = draw_rows(m + n, 5) / 100, draw_row_indices(m + n, m, n)
    labels = [int(j % 5 == 0) for j in range(n)]
    # Tiles see each other's updates, which a small rate makes negligible.
    result, _ = call("train_logistic", matrix, inputs, outputs, labels=labels, tile=tile, rate=1e-3)
    slope = estimate_gradient(
        lambda w: compute_logistic_loss(w[inputs] @ w[outputs].T, labels).sum(), matrix
    )
    assert_allclose((matrix - result) / 1e-3, slope, atol=0.02 * np.abs(slope).max())


def test_repeated_rows_get_every_update(call):
    matrix, inputs, labels = draw_rows(6, 20), [3, 1, 3, 3], [1, 0, 0]
    result, _ = call("train_logistic", matrix, inputs, [0, 2, 4], labels=labels)
    expected = matrix.copy()
    apply_logistic_step(expected, inputs, [0, 2, 4], labels, inputs)
    assert_close(result, expected)

    result, _ = call("train_logistic", matrix, inputs, [0, 2, 2], labels=labels)
    apply_logistic_step(matrix, inputs, [0, 2, 2], labels, inputs)
    assert_close(result[[0, 2]], matrix[[0, 2]])


@pytest.mark.parametrize("score", [-200, -30, -6.5, 0, 6.5, 30, 200])
def test_the_sigmoid_has_no_bias_and_no_cut_off(call, score):
    result, loss = call("train_logistic", np.array([[1.0], [score], [0]]), [0], [1], [2], [1])
    assert_allclose(result[2, 0], RATE * score / (1 + np.exp(score)), rtol=2e-5, atol=1e-30)
    assert_allclose(loss, np.logaddexp(0, -score), rtol=1e-4, atol=1e-30)


def test_nan_reaches_the_loss(call):
    assert np.isnan(call("train_logistic", np.full((2, 16), np.nan), [0], [1])[1])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("count", [1, 2, 7, 24, 51])
def test_a_block_steps_down_the_gradient_of_its_weighted_loss(call, size, count):
    matrix, (inputs, grad_targets, outputs) = (
        draw_rows(8 + count, size),
        draw_row_indices(8 + count, 4, 4, count),
    )
    weights = np.random.default_rng(count).choice([-3, -0.5, 0, 0.2, 1], (count, 4))
    result, loss = call(
        "train_block", matrix, inputs, outputs, grad_targets, None, weights, offset=1.5
    )

    def losses(scores):
        return np.abs(weights) * compute_logistic_loss(scores - 1.5, weights > 0)

    x, o = matrix[inputs], matrix[outputs]
    steps = RATE * (losses(o @ x.T - 1e-5) - losses(o @ x.T + 1e-5)) / 2e-5
    matrix[grad_targets] += steps.T @ o
    matrix[outputs] += steps @ x
    assert_close(result, matrix)
    assert_close(loss, losses(o @ x.T).sum())


def test_the_clip_limits_only_the_push_of_likely_negatives(call):
    matrix = np.array([[4.0], [-4], [4], [-4], [1], [0], [0], [0], [0]])
    weights = [[-2, -2, 2, 2]]
    result, _ = call("train_block", matrix, range(4), [4], range(5, 9), None, weights, clip=0.6)
    unlikely = 1 / (1 + np.exp(4))
    assert_close(result[5:, 0], 2 * RATE * np.array([-0.3, -unlikely, unlikely, 1 - unlikely]))


def compute_block_steps(matrix, inputs, outputs, weights):
    probabilities = 1 / (1 + np.exp(-matrix[outputs] @ matrix[inputs].T))
    return RATE * np.abs(weights) * ((weights > 0) - probabilities)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("positives", "negatives"), [(1, 1), (9, 5), (14, 30), (30, 2)])
def test_a_control_variate_moves_a_constant_error_to_the_means(call, size, positives, negatives):
    count = positives + negatives
    matrix, inputs, grad_targets = draw_rows(10 + count, size), [2, 3, 4, 5], [6, 7, 8, 9]
    outputs = list(range(10, 10 + count))
    weights = np.array([[1, 0.5, 0, 0.2]] * positives + [[-3, -1, -2, 0]] * negatives)
    arguments = matrix, inputs, outputs, grad_targets, None, weights
    result, _ = call("train_controlled_block", *arguments, tile=positives)
    constants = RATE * 0.25 * np.minimum(weights, 0)
    steps = compute_block_steps(matrix, inputs, outputs, weights) - constants
    matrix[grad_targets] += steps.T @ matrix[outputs] + np.outer(constants.sum(0), matrix[1])
    matrix[outputs] += steps @ matrix[inputs] + np.outer(constants.sum(1), matrix[0])
    assert_close(result, matrix)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("count", [4, 8, 30])
def test_shared_targets_overwrite_the_gradient_targets(call, size, count):
    matrix = draw_rows(8 + count, size)
    inputs, grad_targets, outputs = draw_row_indices(8 + count, 4, 4, count)
    weights = np.where(np.eye(count, 4), 1, -np.linspace(0.3, 3, count)[:, None])
    result, _ = call("train_shared_targets", matrix, inputs, outputs, grad_targets, None, weights)
    steps = compute_block_steps(matrix, inputs, outputs, weights)
    matrix[grad_targets] = steps.T @ matrix[outputs]
    matrix[outputs] += steps @ matrix[inputs]
    assert_close(result, matrix)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("negatives", [1, 2, 5, 6, 23, 24, 60])
def test_a_block_shares_its_negatives_but_not_its_own_targets(call, size, negatives):
    matrix = draw_rows(12 + negatives, size)
    inputs, grad_targets, targets, shared = draw_row_indices(12 + negatives, 4, 4, 4, negatives)
    weights = [1] * 4 + [-1] * 4 * negatives
    result, loss = call(
        "train_own_targets", matrix, inputs, targets + shared, grad_targets, None, weights
    )
    matrix[grad_targets] = 0
    expected_loss = apply_logistic_step(matrix, inputs, shared, [0] * negatives, grad_targets)
    for k in range(4):
        expected_loss += apply_logistic_step(
            matrix, [inputs[k]], [targets[k]], [1], [grad_targets[k]]
        )
    assert_close(result, matrix)
    assert_close(loss, expected_loss)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("lengths", [(1, 1, 1, 1), (3, 8, 9, 2), (60, 1, 17, 50)])
def test_each_input_of_a_block_takes_its_own_path(call, size, lengths):
    count, starts = sum(lengths), np.cumsum([0, *lengths])
    matrix, labels = draw_rows(8 + count, size), [int(j % 3 == 1) for j in range(count)]
    inputs, grad_targets, nodes = draw_row_indices(8 + count, 4, 4, count)
    result, loss = call("train_paths", matrix, inputs, nodes, grad_targets, labels, 7 + starts)
    matrix[grad_targets], expected_loss = 0, 0
    for k, path in enumerate(itertools.starmap(slice, itertools.pairwise(starts))):
        step = [inputs[k]], nodes[path], labels[path], [grad_targets[k]]
        expected_loss += apply_logistic_step(matrix, *step)
    assert_close(result, matrix)
    assert_close(loss, expected_loss)


@pytest.mark.parametrize(("size", "words"), [(1, 1), (2, 7), (17, 8), (5, 37)])
def test_a_softmax_step_is_the_gradient_of_its_loss(call, size, words):
    matrix, (inputs, outputs) = draw_rows(1 + words, size), draw_row_indices(1 + words, 1, words)
    labels = [int(j == words // 2) for j in range(words)]

    def loss(weights):
        scores = weights[outputs] @ weights[inputs[0]]
        return np.logaddexp.reduce(scores) - scores[words // 2]

    result, reported = call("train_softmax", matrix, inputs, outputs, labels=labels)
    assert_close(result, matrix - RATE * estimate_gradient(loss, matrix))
    assert_close(reported, loss(matrix))


@pytest.mark.parametrize("size", SIZES)
def test_sums_and_spreads_of_any_count(call, size):
    for count in range(1, 24):
        matrix = draw_rows(12, size)
        rows = np.random.default_rng(count).integers(2, 12, count).tolist()
        assert_close(call("gather", matrix, rows, [0])[0][0], RATE * matrix[rows].sum(axis=0))
        if count <= size:
            assert_close(
                call("compute_dots", matrix, rows, [0, 1])[0][1, :count], matrix[rows] @ matrix[0]
            )
            assert_close(
                call("combine", matrix, rows, [0, 1])[0][1], matrix[0, :count] @ matrix[rows]
            )
        result, _ = call("scatter", matrix, rows, [0])
        np.add.at(matrix, rows, RATE * matrix[0])
        assert_close(result, matrix)


@pytest.mark.parametrize("size", SIZES)
def test_sums_and_spreads_of_a_run(call, size):
    for radius in range(1, 12):
        matrix = draw_rows(24, size)
        rows = np.random.default_rng(radius).integers(4, 24, 4 + 2 * radius).tolist()
        contexts = [np.delete(rows[k : k + 2 * radius + 1], radius) for k in range(4)]
        means = [(k + 1) * RATE * matrix[context].sum(axis=0) for k, context in enumerate(contexts)]
        assert_close(call("gather_run", matrix, rows, range(4))[0][:4], means)
        result, _ = call("scatter_run", matrix, rows, range(4))
        for k, context in enumerate(contexts):
            np.add.at(matrix, context, matrix[k])
        assert_close(result, matrix)


@pytest.mark.parametrize("size", [17, 150])
@pytest.mark.parametrize("words", [1, 4])
@pytest.mark.parametrize(("left", "right"), [(0, 1), (1, 0), (2, 3), (6, 6)])
def test_weighted_spreads_are_the_gradient_of_weighted_sums(call, size, words, left, right):
    counts = left + words + right, words, left + 1 + right
    matrix, (rows, errors, weights) = (
        draw_rows(sum(counts), size),
        draw_row_indices(sum(counts), *counts),
    )
    scales, shape = RATE * np.arange(1, words + 1)[:, None], {"tile": words, "offset": left}

    def sums(w):
        products = [w[rows[i : i + len(weights)]] * w[weights] for i in range(words)]
        return np.delete(products, left, axis=1).sum(axis=1)

    def slope(w, errors):
        """Each column is on its own, and the sums are linear in each row."""
        deltas = np.eye(len(w))[:, :, None]
        return np.array([((sums(w + delta) - sums(w)) * errors).sum(axis=0) for delta in deltas])

    means, _ = call("gather_weighted", matrix, rows, errors + weights, **shape)
    assert_close(means[errors], scales * sums(matrix))
    for weight_rate in (0, 0.5):
        result, _ = call(
            "scatter_weighted", matrix, rows, errors + weights, clip=weight_rate, **shape
        )
        expected = matrix.copy()
        expected[weights] += weight_rate * slope(matrix, scales * matrix[errors])[weights]
        expected[rows] += slope(expected, matrix[errors])[rows]
        assert_close(result, expected)


@pytest.mark.parametrize(
    ("source_change", "target_change", "merged"),
    [
        ([1, 0], [1, 0], [1, 0]),
        ([1, 0], [0, 2], [1, 2]),
        ([1, 0], [-3, 0], [-2, 0]),
        ([3, 1], [1, 0], [3, 1]),
        ([1, 1], [4, 0], [4, 1]),
        ([1, 2], [0, 0], [1, 2]),
        ([0, 0], [1, 2], [1, 2]),
    ],
)
def test_a_merge_counts_common_changes_once(call, source_change, target_change, merged):
    base = draw_rows(1, 40)
    changes = np.zeros((4, 40))
    changes[:, [3, 37]] = [target_change, source_change, [0, 0], merged]
    for weight in (1, 0.25):
        result, _ = call("merge", base + changes, [], [0, 1, 2], rate=weight)
        assert_close(result[0], base[0] + (1 - weight) * changes[0] + weight * changes[3])
