"""The losses. Each selects the output rows and labels for a target word, and calls the kernel.

reference.py has each in plain NumPy. docs/architecture.md lists the steps to add one.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from w2v.training.kernel cimport BLOCK, LINE_FLOATS, PATH_NODES, prefetch
from w2v.training.sampling cimport derive_seed, select_column

cdef extern from * nogil:
    int count_trailing_zeros "__builtin_ctzll"(uint64_t bits)

cdef enum:
    # A path's nodes from FIRST_COLD_NODE on are prefetched PATHS_AHEAD predictions early.
    PATHS_AHEAD = 4
    FIRST_COLD_NODE = 128
    # The pointers to a block's nodes fill about this many cache lines.
    LIST_LINES = 3
    # Fresh negatives are drawn this many steps early, which leaves time to prefetch their rows.
    STEPS_AHEAD = 4


cdef class Loss:
    """Predicts each of a chunk's target words in turn, with rows from `first_row` on.

    `targets` is in the order of prediction, and can be read for AHEAD entries past its end.
    `predict` may get several inputs, and the same position more than once. Its kernel call adds to
    the gradient targets and to `state.loss`. Take scratch memory from `cache.allocate`.
    """

    def __init__(self, RowCache cache, Py_ssize_t first_row):
        self.cache, self.first_row = cache, first_row

    cdef void prepare(
        self, const int32_t* targets, Py_ssize_t count, Py_ssize_t steps, uint64_t seed
    ) noexcept nogil:
        """Take a chunk's targets, on which `predict` will be called `steps` times in all."""
        self.targets, self.n_targets = targets, count

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        """Declare every output row that this chunk will touch."""

    cdef void resolve_rows(self) noexcept nogil:
        """Look up the row addresses. Called before the first prediction."""

    cdef void predict(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        """Fill in the outputs of `step`, whose inputs are set, and take the step."""

    cdef void predict_block(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        """Input k of a block predicts target `position + k`. Overwrites the gradient targets."""
        cdef int k
        for k in range(BLOCK):
            memset(step.grad_targets[k], 0, self.cache.stride * sizeof(float))
        self.predict_each(state, step, position)

    cdef void predict_each(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        """Like `predict_block`, but adds to the gradient targets."""
        cdef Step single = step[0]
        cdef int k
        single.n_inputs = 1
        for k in range(BLOCK):
            self.predict(state, &single, position + k)
            single.inputs += 1
            single.grad_targets += 1


cdef class NegativeSampling(Loss):
    """The target's row has label 1, and a few random words' rows have label 0.

    A single prediction skips a negative that equals its target, as in word2vec.c. A block shares
    its negatives among several targets, and so skips none. Only weighted negatives clip.
    """

    def __init__(self, RowCache cache, first_row, negatives, Py_ssize_t capacity):
        super().__init__(cache, first_row)
        self.table, self.negative, self.offset = negatives.table, negatives.count, negatives.offset
        self.target_rows.resize(capacity + AHEAD)
        self.labels = [1] + [0] * self.negative
        self.reserve_outputs(BLOCK + self.negative)

    def reserve_outputs(self, Py_ssize_t count):
        self.outputs = <float**>self.cache.allocate(count * sizeof(float*))

    cdef void resolve_rows(self) noexcept nogil:
        self.cache.find_rows(
            self.first_row, self.targets, self.n_targets + AHEAD, self.target_rows.data()
        )


cdef struct Stream:
    uint64_t seed
    Py_ssize_t steps, position  # the steps taken so far, and the position of the last


cdef class FreshNegatives(NegativeSampling):
    """The published rule: each step draws its own negatives, independently of all others."""

    cdef Py_ssize_t n_steps
    cdef Stream* stream  # changes at every step, so it shares no cache line with another thread

    def __init__(self, RowCache cache, first_row, negatives, capacity):
        super().__init__(cache, first_row, negatives, capacity)
        self.negative_rows.resize(STEPS_AHEAD * self.negative)
        self.stream = <Stream*>cache.allocate(sizeof(Stream))

    cdef void prepare(
        self, const int32_t* targets, Py_ssize_t count, Py_ssize_t steps, uint64_t seed
    ) noexcept nogil:
        self.targets, self.n_targets, self.n_steps, self.seed = targets, count, steps, seed

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        """The steps will make the same draws again, which is cheaper than storing them."""
        cdef uint64_t seed = self.seed
        cache.declare_list(self.first_row, self.targets, self.n_targets)
        for _ in range(self.n_steps * self.negative):
            cache.declare_row(self.first_row + self.draw_word(&seed))

    cdef void resolve_rows(self) noexcept nogil:
        cdef size_t k
        cdef int32_t word
        NegativeSampling.resolve_rows(self)
        self.stream[0] = Stream(self.seed, 0, -1)
        for k in range(self.negative_rows.size()):
            word = self.draw_word(&self.stream.seed)
            self.negative_rows[k] = self.cache.get_row(self.first_row + word)

    cdef void predict(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        cdef Stream* stream = self.stream
        cdef float** negatives = &self.negative_rows[stream.steps % STEPS_AHEAD * self.negative]
        cdef int32_t k, word
        if position != stream.position:
            self.prefetch_target(state, position + AHEAD)
        stream.steps, stream.position = stream.steps + 1, position
        self.train_target(state, step, position, negatives)
        for k in range(self.negative):
            word = self.draw_word(&stream.seed)
            negatives[k] = self.cache.get_row(self.first_row + word)
            queue_prefetch(state, negatives[k], word >= FIRST_COLD_ROW)


cdef class PooledNegatives(NegativeSampling):
    """Negatives come from a sliding window, the pool, over a sequence of independent draws.

    A word is reused while it is in the pool, and so in the CPU cache. Its expected frequency is
    unchanged.
    """

    def __init__(self, RowCache cache, first_row, negatives, Py_ssize_t capacity):
        super().__init__(cache, first_row, negatives, capacity)
        self.pool, self.refresh_rate = negatives.pool, negatives.refresh_rate
        self.draws.resize(self.get_pool_end(capacity + AHEAD))
        self.negative_rows.resize(self.draws.size())
        self.block_weights = [1] * BLOCK + [-1] * (BLOCK * self.negative + LINE_FLOATS)

    cdef void prepare(
        self, const int32_t* targets, Py_ssize_t count, Py_ssize_t steps, uint64_t seed
    ) noexcept nogil:
        cdef Py_ssize_t k
        self.targets, self.n_targets = targets, count
        self.n_draws = self.get_pool_end(count + AHEAD)
        for k in range(self.n_draws):
            prefetch(&self.table[select_column(get_random(seed, k), self.table.shape[0]), 0])
        for k in range(self.n_draws):
            self.draws[k] = self.draw_word(&seed)
        self.seed = derive_seed(seed, 0)

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        cache.declare_list(self.first_row, self.targets, self.n_targets)
        cache.declare_list(self.first_row, self.draws.data(), self.n_draws)

    cdef void resolve_rows(self) noexcept nogil:
        self.cache.find_rows(
            self.first_row, self.draws.data(), self.n_draws, self.negative_rows.data()
        )
        NegativeSampling.resolve_rows(self)

    cdef void predict(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        self.prefetch_ahead(state, position, position + 1)
        self.train_target(
            state, step, position, self.select_negatives(position, self.negative, position)
        )

    cdef void predict_block(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        """The block shares its negatives, whose rows are then read and written once."""
        cdef float** negatives = self.select_negatives(position, self.negative, position)
        cdef int k
        for k in range(BLOCK):
            self.outputs[k] = self.target_rows[position + k]
        step.weights, step.n_outputs = self.block_weights.data(), BLOCK
        self.add_negatives(step, negatives, self.negative, skipped=NULL, clip=INFINITY)
        self.prefetch_ahead(state, position, position + BLOCK)
        self.cache.kernel.train_own_targets(state, step)


cdef class BatchNegatives(PooledNegatives):
    """A block's targets are each other's negatives, which takes no further rows.

    The pool adds `pooled_count` more. Each negative has its word's importance weight, so that the
    expected gradient is that of `negative` draws.
    """

    cdef const float[::1] word_weights
    cdef vector[float] target_weights, draw_weights
    cdef int pooled_count
    cdef float clip

    def __init__(self, RowCache cache, first_row, negatives, Py_ssize_t capacity, float clip):
        super().__init__(cache, first_row, negatives, capacity)
        self.word_weights, self.pooled_count = negatives.importance_weights, negatives.pooled_count
        self.clip = clip
        self.target_weights.resize(capacity)
        self.draw_weights.resize(self.draws.size())
        self.reserve_outputs(BLOCK + max(self.negative, self.pooled_count))
        self.block_weights.resize(BLOCK * (BLOCK + self.pooled_count) + LINE_FLOATS)

    cdef void resolve_rows(self) noexcept nogil:
        PooledNegatives.resolve_rows(self)
        self.find_weights(self.targets, self.n_targets, self.target_weights.data())
        self.find_weights(self.draws.data(), self.n_draws, self.draw_weights.data())

    cdef inline void find_weights(
        self, const int32_t* words, Py_ssize_t count, float* weights
    ) noexcept nogil:
        cdef const float* word_weights = &self.word_weights[0]
        cdef Py_ssize_t k
        for k in range(count):
            weights[k] = -word_weights[words[k]]

    cdef void predict_block(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        cdef float** negatives = self.select_negatives(position, self.pooled_count, position)
        cdef const float* draw_weights = &self.draw_weights[negatives - self.negative_rows.data()]
        cdef float* weights = self.block_weights.data()
        cdef int j, k
        cdef float weight
        prefetch_list(&self.target_weights[position])
        memcpy(self.outputs, &self.target_rows[position], BLOCK * sizeof(float*))
        for j in range(BLOCK):
            weight = self.target_weights[position + j]
            for k in range(BLOCK):
                weights[j * BLOCK + k] = 1 if j == k else weight
        for j in range(self.pooled_count):
            weight = draw_weights[j]
            for k in range(BLOCK):
                weights[(BLOCK + j) * BLOCK + k] = weight
        step.weights, step.n_outputs = weights, BLOCK
        self.add_negatives(step, negatives, self.pooled_count, skipped=NULL, clip=self.clip)
        self.prefetch_ahead(state, position, position + BLOCK)
        self.cache.kernel.train_shared_targets(state, step)


cdef class HierarchicalSoftmax(Loss):
    """One binary decision at each node on the Huffman tree's path to the target.

    The nodes near the root are subsampled. A block's paths skip `top_levels` levels, those of every
    second block two levels fewer, every fourth two fewer again, and so on down to none. A path
    always keeps its last node.
    """

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] nodes
    cdef const uint8_t[::1] labels
    cdef int top_levels
    cdef Py_ssize_t phase  # above 0
    # The decisions of position p start at index `path_starts[p]` of the three lists below.
    cdef vector[int32_t] path_starts
    cdef int32_t* path_nodes
    cdef uint8_t* path_labels
    cdef float** path_rows

    def __init__(self, RowCache cache, first_row, tree, int top_levels, Py_ssize_t capacity):
        super().__init__(cache, first_row)
        self.starts, self.nodes, self.labels = tree.starts, tree.nodes, tree.labels
        self.top_levels = top_levels
        self.path_starts.resize(capacity + AHEAD + 1)
        cdef Py_ssize_t max_count = capacity * tree.depth
        self.path_nodes = <int32_t*>cache.allocate(max_count * sizeof(int32_t))
        self.path_labels = <uint8_t*>cache.allocate(max_count)
        self.path_rows = <float**>cache.allocate(max_count * sizeof(float*))

    cdef inline int count_skipped_levels(self, Py_ssize_t position) noexcept nogil:
        return max(self.top_levels - 2 * count_trailing_zeros(position // BLOCK + self.phase), 0)

    cdef void prepare(
        self, const int32_t* targets, Py_ssize_t count, Py_ssize_t steps, uint64_t seed
    ) noexcept nogil:
        cdef Py_ssize_t position, index, stop, listed = 0
        self.targets, self.n_targets, self.phase = targets, count, 1 + <uint32_t>seed
        for position in range(count):
            prefetch(&self.starts[targets[position]])
        for position in range(count):
            stop = self.starts[targets[min(position + 2 * AHEAD, count - 1)] + 1]
            prefetch(&self.nodes[stop - 1])
            prefetch(&self.nodes[max(stop - LINE_FLOATS // 2, 0)])
            prefetch(&self.labels[stop - 1])
            stop = self.starts[targets[position] + 1]
            index = min(
                self.starts[targets[position]] + self.count_skipped_levels(position), stop - 1
            )
            self.path_starts[position] = listed
            memcpy(self.path_nodes + listed, &self.nodes[index], (stop - index) * sizeof(int32_t))
            memcpy(self.path_labels + listed, &self.labels[index], stop - index)
            listed += stop - index
        for position in range(count, count + AHEAD + 1):
            self.path_starts[position] = listed

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        cache.declare_list(self.first_row, self.path_nodes, self.path_starts[self.n_targets])

    cdef void resolve_rows(self) noexcept nogil:
        cdef Py_ssize_t count = self.path_starts[self.n_targets]
        self.cache.find_rows(self.first_row, self.path_nodes, count, self.path_rows)

    cdef void predict(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        self.train_paths(state, step, position, 1)

    cdef void predict_block(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        if self.path_starts[position + BLOCK] - self.path_starts[position] <= PATH_NODES:
            self.train_paths(state, step, position, BLOCK)
        else:
            Loss.predict_block(self, state, step, position)

    cdef inline void train_paths(
        self, State* state, Step* step, Py_ssize_t position, int paths
    ) noexcept nogil:
        cdef const int32_t* starts = &self.path_starts[position]
        cdef float[LINE_FLOATS] loss = state.loss
        cdef Py_ssize_t line, index = starts[PATHS_AHEAD + paths]
        prefetch_list(starts)
        prefetch_list(self.path_labels + index)
        for line in range(LIST_LINES):
            prefetch_list(self.path_nodes + index + line * LINE_FLOATS)
            prefetch_list(self.path_rows + index + line * LINE_FLOATS // 2)
        for index in range(starts[PATHS_AHEAD], starts[PATHS_AHEAD + paths]):
            queue_prefetch(state, self.path_rows[index], self.path_nodes[index] >= FIRST_COLD_NODE)
        step.outputs, step.labels = self.path_rows + starts[0], self.path_labels + starts[0]
        step.n_outputs, step.offset, step.clip = starts[paths] - starts[0], 0, INFINITY
        if paths == BLOCK:
            self.cache.kernel.train_paths(state, step, starts)
        else:
            self.cache.kernel.train_logistic(state, step)
        # Only complete paths count in the loss, weighted by their inverse frequency.
        cdef float weight = (self.count_skipped_levels(position) == 0) << (self.top_levels + 1) // 2
        for index in range(LINE_FLOATS):
            state.loss[index] = loss[index] + weight * (state.loss[index] - loss[index])


cdef class FullSoftmax(Loss):
    """The target against every other word but `</s>`."""

    cdef vector[float*] outputs
    cdef vector[uint8_t] labels
    cdef float* scratch

    def __init__(self, RowCache cache, first_row, Py_ssize_t word_count):
        super().__init__(cache, first_row)
        self.outputs.resize(word_count)
        self.labels.resize(word_count)
        cdef Py_ssize_t floats = cache.stride + word_count + LINE_FLOATS
        self.scratch = <float*>cache.allocate(floats * sizeof(float))

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        cache.declare_range(self.first_row, self.outputs.size())

    cdef void resolve_rows(self) noexcept nogil:
        self.cache.find_row_range(self.first_row, self.outputs.size(), self.outputs.data())

    cdef void predict(self, State* state, Step* step, Py_ssize_t position) noexcept nogil:
        step.outputs, step.labels = &self.outputs[1], &self.labels[1]
        step.n_outputs = self.outputs.size() - 1
        self.labels[self.targets[position]] = 1
        self.cache.kernel.train_softmax(state, step, self.scratch)
        self.labels[self.targets[position]] = 0
