import numpy as np
import pytest
from threadpoolctl import threadpool_info

from w2v import Query, WordVectors
from w2v.runtime.kernel import list_supported_kernels
from w2v.vectors.search import index as search
from w2v.vectors.search.kernel import compute_dot_products

ROWS = 1500


@pytest.fixture(autouse=True)
def use_small_blocks_on_three_threads(monkeypatch):
    monkeypatch.setattr(search, "BLOCK_VALUES", 9000)
    monkeypatch.setattr(search, "MIN_PARALLEL_VALUES", 0)
    monkeypatch.setattr(search, "MAX_BATCH_QUERIES", 64)
    monkeypatch.setattr("w2v.runtime.threads.count_allowed_cores", lambda: 3)


@pytest.fixture(params=list_supported_kernels())
def select_kernel(request, monkeypatch):
    monkeypatch.setenv("W2V_KERNEL", request.param)


def create_vectors(values):
    return WordVectors([f"w{row}" for row in range(len(values))], values)


@pytest.fixture(scope="module")
def vectors():
    random = np.random.default_rng(0)
    padded = random.standard_normal((ROWS, 32)) * random.uniform(0.1, 10, (ROWS, 1))
    return create_vectors(padded.astype(np.float32)[:, :21])


def compute_reference_scores(vectors, query, method):
    units = vectors.vectors / np.linalg.norm(vectors.vectors.astype(float), axis=1, keepdims=True)
    terms, weights = units[list(query.terms)], np.array(query.weights)
    if method == "add":
        scores = units @ (weights @ terms) / np.linalg.norm(weights @ terms)
    else:
        factors = np.abs((1 + units @ terms.T) / 2) ** np.abs(weights)
        scores = factors[:, weights > 0].prod(1) / (factors[:, weights < 0].prod(1) + 0.001)
    scores[[*query.terms, *query.excluded]] = -np.inf
    return scores


@pytest.mark.parametrize("method", ["add", "mul"])
@pytest.mark.parametrize("distinct_words", [12, ROWS])
@pytest.mark.parametrize("candidates", [None, range(ROWS - 1, 0, -3)])
def test_a_batch_matches_a_plain_search(vectors, method, distinct_words, candidates):
    random = np.random.default_rng(1)

    def draw_rows(count):
        return random.choice(distinct_words, count, replace=False).tolist()

    queries = [Query.near(draw_rows(1)) for _ in range(20)]
    queries += [Query.analogy(draw_rows(3), range(100, 400)) for _ in range(60)]
    queries += [Query.analogy(draw_rows(7)), Query.near(draw_rows(4)).minus(draw_rows(1))]
    actual = vectors.search(queries, 7, method, candidates)
    for query, best, scores in zip(queries, *actual, strict=True):
        expected = compute_reference_scores(vectors, query, method)
        if candidates:
            expected[np.setdiff1d(range(ROWS), candidates)] = -np.inf
        assert best.tolist() == np.argsort(-expected)[:7].tolist()
        np.testing.assert_allclose(scores, expected[best], rtol=1e-4)


def test_the_earlier_row_wins_a_tie():
    values = np.tile(np.float32([[1, 0], [0, 1]]), (10_000, 1))
    assert create_vectors(values).search([Query.near([4])], 4).rows.tolist() == [[0, 2, 6, 8]]


def test_too_few_rows_leave_padding():
    rows, scores = create_vectors(np.float32([[1, 0], [-1, 0]])).search([Query.near([0])], 3)
    assert (rows.tolist(), scores.tolist()) == ([[1, -1, -1]], [[-1, -np.inf, -np.inf]])


@pytest.mark.filterwarnings("error")
def test_zero_and_extreme_vectors_give_plain_cosines():
    vectors = create_vectors(np.float32([[0, 0], [3e30, 4e30], [3e-30, 4e-30], [-3, -4]]))
    assert vectors.nearest("w0") == [("w1", 0), ("w2", 0), ("w3", 0)]
    assert dict(vectors.nearest("w1")) == pytest.approx({"w2": 1, "w0": 0, "w3": -1})
    assert vectors.nearest("w3", minus=["w3"], top=1) == [("w0", 0)]


def test_blas_has_no_threads_beside_ours(vectors, monkeypatch):
    thread_counts, ranking = set(), search.Ranking

    def record_call(*arguments):
        pools = [pool for pool in threadpool_info() if "numpy" in pool["filepath"]]
        thread_counts.update(pool["num_threads"] for pool in pools)
        return ranking(*arguments)

    monkeypatch.setattr(search, "Ranking", record_call)
    vectors.search([Query.near([row]) for row in range(search.MAX_KERNEL_VECTORS + 1)])
    assert thread_counts == {1}


@pytest.mark.parametrize("size", [1, 3, 8, 17, 50, 301])
@pytest.mark.parametrize("vector_count", [1, 2, 3, 5])
def test_the_kernel_multiplies_rows_of_any_size(select_kernel, size, vector_count):
    values = np.random.default_rng(size).standard_normal((11, size + 2), np.float32)[:, 1:-1]
    products = compute_dot_products(values[:vector_count].copy(), values[::-1])
    np.testing.assert_allclose(
        products, values[:vector_count] @ values[::-1].T, rtol=1e-5, atol=1e-4
    )


@pytest.mark.parametrize(
    "candidates", [range(5, 900), [7, 5, 6, 5], range(9, 9), np.arange(99)[::3]]
)
def test_candidates_may_be_given_in_any_form(vectors, candidates):
    query = Query.near([6])
    (ranked,) = vectors.search([query], ROWS).rows.tolist()
    assert ranked == [*np.argsort(-compute_reference_scores(vectors, query, "add"))[:-1], -1]
    (actual,) = vectors.answer([query], 20, candidates=candidates)
    assert [word for word, _ in actual] == [f"w{row}" for row in ranked if row in candidates][:20]


def create_extreme_rows(size):
    """Rows that differ by less than the quantization error, that tie, or have extreme norms."""
    random = np.random.default_rng(size)
    values = random.standard_normal((ROWS, size))
    values[:60] = values[0] + 1e-3 * values[60:120]
    values[120:150] = values[120]
    values[150:200, 0] *= 1000
    values[200:250] = np.sign(values[200:250])
    values *= 10 ** random.uniform(-30, 30, (ROWS, 1))
    values[250:260] = 0
    values[260:262, 0] = np.nan, np.inf
    return values.astype(np.float32)


@pytest.mark.parametrize("size", [2, 21, 1000])
def test_the_quantized_index_changes_no_answer(select_kernel, monkeypatch, size):
    monkeypatch.setattr(search, "BLOCK_VALUES", ROWS * size)
    vectors = create_vectors(create_extreme_rows(size))
    queries = [Query.near([row]) for row in range(0, 300, 5)]
    queries += [Query.analogy([row, row + 1, row + 9], [row + 2]) for row in range(0, 300, 7)]

    def answer_queries():
        scopes = [None, range(30, 1400)]
        return [vectors.answer([query], 5, "add", scope) for query in queries for scope in scopes]

    expected, lengths, select_candidates = (
        answer_queries(),
        [],
        search.QuantizedIndex.select_candidates,
    )

    def record_call(*arguments):
        lengths.append(len(rows := select_candidates(*arguments)))
        return rows

    monkeypatch.setattr(search.QuantizedIndex, "select_candidates", record_call)
    monkeypatch.setattr(search, "BLOCK_CODES", 600 * max(size, 16))
    monkeypatch.setattr(search, "MIN_QUANTIZED_VALUES", 0)
    assert answer_queries() == expected
    assert len(lengths) > len(queries)
    assert np.median(lengths) < ROWS / search.COPY_COST


@pytest.fixture
def quantized_calls(monkeypatch):
    """Enables the quantized index for small matrices, and records its uses."""
    calls, select_candidates = [], search.QuantizedIndex.select_candidates
    monkeypatch.setattr(search, "MIN_QUANTIZED_VALUES", 0)
    monkeypatch.setattr(
        search.QuantizedIndex,
        "select_candidates",
        lambda *arguments: calls.append(1) or select_candidates(*arguments),
    )
    return calls


def create_matrix():
    return np.random.default_rng(2).standard_normal((ROWS, 21), np.float32)


def repeat_search(vectors):
    for _ in range(5):
        neighbors = vectors.nearest("w0", top=3)
    return neighbors


def check_write_is_seen(vectors, get_row):
    """`get_row()` must return a writable view of row 9."""
    for factor in (10, 1e-25, 1e25, 0.1):
        repeat_search(vectors)
        get_row()[:] = factor * vectors["w0"]
        assert vectors.nearest("w0", top=1) == [("w9", pytest.approx(1))]
        assert vectors.lengths[9] == pytest.approx(factor * vectors.lengths[0], rel=1e-5, abs=0)
        get_row()[:] = -vectors["w0"]


def test_a_write_through_the_attribute_is_seen(quantized_calls):
    vectors = create_vectors(create_matrix())
    check_write_is_seen(vectors, lambda: vectors.vectors[vectors.row("w9")])
    assert quantized_calls


@pytest.mark.parametrize("form", ["text", "mapped", "model"])
def test_a_write_to_loaded_vectors_is_seen(tmp_path, quantized_calls, form):
    path = tmp_path / ("file.w2v" if form == "model" else "file")
    create_vectors(create_matrix()).save(path, True if form == "mapped" else None)
    vectors = WordVectors.load(path, mapped=form == "mapped")
    check_write_is_seen(vectors, lambda: vectors.vectors[9])
    assert len(quantized_calls) >= 8


@pytest.mark.parametrize(
    "hold", [lambda m: m, lambda m: m[:20], memoryview, lambda m: np.from_dlpack(m)]
)
@pytest.mark.parametrize("origin", ["attribute", "argument", "base"])
def test_a_write_through_an_earlier_reference_is_seen(quantized_calls, origin, hold):
    matrix = create_matrix()
    vectors = create_vectors(matrix[:-1] if origin == "base" else matrix)
    reference = hold(vectors.vectors if origin == "attribute" else matrix)
    del matrix
    check_write_is_seen(vectors, lambda: np.asarray(reference)[9])
    reference = None
    repeat_search(vectors)
    assert quantized_calls


def test_a_read_only_matrix_is_cached_until_it_becomes_writable(quantized_calls):
    matrix = create_matrix()
    matrix.flags.writeable = False
    vectors = create_vectors(matrix)
    repeat_search(vectors)
    assert quantized_calls
    matrix.flags.writeable = True
    check_write_is_seen(vectors, lambda: matrix[9])


def test_assigning_a_matrix_replaces_the_rows():
    vectors = create_vectors(create_matrix())
    expected = repeat_search(vectors)
    vectors.vectors *= 4
    vectors.vectors = vectors.vectors / 2
    assert repeat_search(vectors) == expected
    assert np.array_equal(vectors["w1"], 2 * create_matrix()[1])


@pytest.mark.parametrize("method", ["add", "mul"])
@pytest.mark.parametrize("query_count", [1, 4, 20])
def test_a_shared_matrix_gives_the_same_scores(select_kernel, method, query_count):
    matrix = create_extreme_rows(21)
    shared, private = create_vectors(matrix), create_vectors(matrix.copy())
    assert private.lengths is private.lengths
    queries = [Query.near([row]) for row in range(query_count)]
    for candidates in (None, None, range(0, ROWS, 3)):
        expected = private.answer(queries, 300, method, candidates)
        assert shared.answer(queries, 300, method, candidates) == expected
