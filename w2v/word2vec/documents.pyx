"""Doc2Vec one word at a time: the training step, and inference for a new document.

Inputs are the rows of a document's tags, then those of the window. They need no padding. On text,
the modes "mean" and "dbow" train in the `CbowBlocks` of blocks.pyx instead.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from w2v.training.kernel cimport LINE_FLOATS, Kernel, State, Step
from w2v.training.kernel cimport get_kernel, prefetch, queue_prefetch
from w2v.training.row_cache cimport RowCache
from w2v.training.sampling cimport AliasColumn, draw_alias, next_random, scale_to_range
from w2v.word2vec.inputs cimport WordRows, add_scaled
from w2v.word2vec.windows cimport Span, WindowWorker

from w2v.training.weights import pad_to_cache_lines

cdef enum:
    LINE_BYTES = 64
    ROWS_AHEAD = 24  # inference prefetches an output row this many rows before its use
    DBOW_BLOCK = 4  # in the mode "dbow", inference predicts this many words in one step

cdef enum Mode:
    DBOW, MEAN, SUM, CONCAT

cdef dict MODES = {"dbow": DBOW, "mean": MEAN, "sum": SUM, "concat": CONCAT}


cdef inline void concatenate(
    const vector[float*]& rows, Py_ssize_t size, float* hidden
) noexcept nogil:
    cdef size_t k
    for k in range(rows.size()):
        memcpy(hidden + k * size, rows[k], size * sizeof(float))


cdef inline float get_input_scale(Mode mode, Py_ssize_t input_count) noexcept nogil:
    return 1 if mode == SUM else <float>1 / input_count


cdef inline float get_step_scale(Mode mode, Py_ssize_t input_count) noexcept nogil:
    """As in gensim, a sum's step is divided among its inputs, and a mean's is not."""
    return <float>1 / input_count if mode == SUM else 1


cdef inline void list_context(
    vector[float*]& context, float** rows, Span span, Py_ssize_t centre, Py_ssize_t width,
    float* padding,
) noexcept nogil:
    """Append the rows of `span` but `centre`. `padding` extends each side to `width` rows."""
    cdef Py_ssize_t index
    for index in range(min(span.left, centre - width), max(span.right, centre + width) + 1):
        if index != centre:
            context.push_back(rows[index] if span.left <= index <= span.right else padding)


@cython.final
cdef class UnpaddedWordRows(WordRows):
    """Word w is row w - 1 of `vectors`, which all workers update in place."""

    cdef float[:, ::1] vectors

    def __init__(self, cache, frozen, capacity, vectors):
        super().__init__(cache, frozen, capacity)
        self.vectors = vectors

    cdef void resolve_rows(self) noexcept nogil:
        cdef Py_ssize_t position
        for position in range(self.n_words):
            self.rows[position] = &self.vectors[self.words[position] - 1, 0]
            self.set_grad_target(position)


@cython.final
cdef class DocumentWorker(WindowWorker):
    """In the mode "dbow" each tag predicts the centre. In the others, tags and window do jointly.

    "concat" skips a document that lacks exactly `layout.tag_count` tags.
    """

    cdef Mode mode
    cdef Py_ssize_t concat_tag_count, width
    cdef float* hidden
    cdef float* error
    cdef float* padding
    cdef float* padding_target
    cdef vector[float*] rows, grad_targets

    def __init__(self, RowCache cache, inputs, losses, text, tags, layout):
        super().__init__(cache, inputs, losses, text, tags=tags)
        self.mode, self.concat_tag_count = MODES[layout.mode], layout.tag_count
        self.hidden = <float*>cache.allocate(2 * cache.stride * sizeof(float))
        self.error = self.hidden + cache.stride
        cdef Py_ssize_t padding_row = layout.padding_row
        if self.mode == CONCAT:
            self.width = self.window
            self.padding = &(<UnpaddedWordRows?>inputs).vectors[padding_row, 0]
            is_frozen = self.inputs.frozen[padding_row + 1]
            self.padding_target = self.inputs.discarded if is_frozen else self.padding

    cdef void train_window(self, State* state, Step* step, Py_ssize_t centre) noexcept nogil:
        cdef Py_ssize_t k, tag_count = self.tags.count_tags(centre)
        if self.mode == DBOW:
            for k in range(tag_count):
                self.train_inputs(state, step.rate, centre, k, 1)
        elif self.mode != CONCAT or tag_count == self.concat_tag_count:
            self.train_inputs(state, step.rate, centre, 0, tag_count)

    cdef void train_inputs(
        self, State* state, float rate, Py_ssize_t centre, Py_ssize_t first_tag,
        Py_ssize_t tag_count,
    ) noexcept nogil:
        cdef Py_ssize_t k, size = self.tags.size, spacing = size * (self.mode == CONCAT)
        cdef Span span = self.spans[centre]
        self.rows.clear()
        self.grad_targets.clear()
        for k in range(tag_count):
            self.rows.push_back(self.tags.get_row(centre, first_tag + k))
        list_context(self.rows, self.inputs.rows.data(), span, centre, self.width, self.padding)
        list_context(
            self.grad_targets, self.inputs.grad_targets.data(), span, centre, self.width,
            self.padding_target,
        )
        if self.rows.empty():
            return
        if self.mode == CONCAT:
            concatenate(self.rows, size, self.hidden)
        else:
            memset(self.hidden, 0, size * sizeof(float))
            for row in self.rows:
                add_scaled(self.hidden, row, get_input_scale(self.mode, self.rows.size()), size)
        self.predict_from(state, self.hidden, self.error, rate, centre)
        if self.mode == SUM:
            self.cache.kernel.gather(
                state, &self.error, 1, get_step_scale(SUM, self.rows.size()), self.error
            )
        for k in range(tag_count):
            self.tags.update_row(centre, first_tag + k, self.error + k * spacing)
        for k in range(<Py_ssize_t>self.grad_targets.size()):
            add_scaled(self.grad_targets[k], self.error + (tag_count + k) * spacing, 1, size)
        self.prediction_count += 1


cdef struct Inference:
    State state
    uint64_t seed
    float* tag
    float* hidden
    float* error
    # Aligned copies: of one step's outputs, which the kernel updates, and a ring of inputs.
    float** output_copies
    float** input_copies
    Py_ssize_t ring_size
    float* word_rows
    float* context_rows
    float* tree_rows


# The outputs of one loss in one epoch. Prediction p has the entries from `starts[p]` on.
cdef struct Outputs:
    vector[float*] rows
    vector[uint8_t] labels
    vector[Py_ssize_t] starts


@cython.final
cdef class VectorInferrer:
    """Trains one new tag against weights that it only reads. Threads may share an instance.

    Word w is row w - 1 of `word_vectors` and `context`.
    """

    cdef const Kernel* kernel
    cdef Mode mode
    cdef readonly Py_ssize_t hidden_size
    cdef Py_ssize_t size, tag_count, padding_row, window, negative, depth, block_length
    cdef bint fixed_window
    cdef float offset
    cdef const uint32_t[::1] keep_thresholds
    cdef const uint32_t[:, ::1] alias_table
    cdef const int64_t[::1] path_starts
    cdef const int32_t[::1] path_nodes
    cdef const uint8_t[::1] path_labels

    def __init__(self, layout, keep_thresholds, negatives, tree):
        self.kernel, self.mode = get_kernel(), MODES[layout.mode]
        self.size, self.hidden_size = layout.size, layout.hidden_size
        self.tag_count = layout.tag_count if self.mode == CONCAT else 1
        self.block_length = DBOW_BLOCK if self.mode == DBOW else 1
        self.padding_row, self.keep_thresholds = layout.padding_row, keep_thresholds
        self.window, self.fixed_window = layout.radius, layout.has_fixed_radius
        if negatives:
            self.alias_table, self.offset = negatives.table, negatives.offset
            self.negative = negatives.count
        if tree:
            self.path_starts, self.path_nodes = tree.starts, tree.nodes
            self.path_labels, self.depth = tree.labels, tree.depth

    def train_vector(
        self,
        float[::1] result,
        vector[int32_t] words,
        vector[float] rates,
        uint64_t seed,
        const float[:, ::1] word_vectors,
        const float[:, ::1] context,
        const float[:, ::1] tree,
    ):
        """Fill `result` at random, and train it for one epoch over `words` at each of `rates`."""
        cdef Inference run
        cdef Py_ssize_t k, stride = pad_to_cache_lines(self.hidden_size)
        memset(&run, 0, sizeof(run))
        run.ring_size = min(2 * self.window + 1, <Py_ssize_t>words.size())
        cdef Py_ssize_t output_count = self.block_length * max(self.negative + 1, self.depth)
        cdef Py_ssize_t row_count = 3 + run.ring_size + output_count
        cdef vector[float] scratch = vector[float](row_count * stride + LINE_FLOATS)
        cdef float* aligned = scratch.data() + -<size_t>scratch.data() % LINE_BYTES // sizeof(float)
        cdef vector[float*] rows
        for k in range(row_count):
            rows.push_back(aligned + k * stride)
        run.tag, run.hidden, run.error = rows[0], rows[1], rows[2]
        run.input_copies, run.output_copies = &rows[3], &rows[3 + run.ring_size]
        run.state.size, run.state.lines = self.hidden_size, stride // LINE_FLOATS
        run.seed, run.word_rows = seed, <float*>&word_vectors[0, 0]
        run.context_rows = <float*>&context[0, 0] if self.negative else NULL
        run.tree_rows = <float*>&tree[0, 0] if self.depth else NULL
        queue_prefetch(&run.state, run.hidden, True)  # so that the queue always has a last row
        with nogil:
            for k in range(self.size):
                run.tag[k] = <int32_t>next_random(&run.seed) / 2.0**32 / self.size
            for k in range(<Py_ssize_t>rates.size()):
                self.train_epoch(&run, words, rates[k])
            memcpy(&result[0], run.tag, self.size * sizeof(float))

    cdef void train_epoch(
        self, Inference* run, const vector[int32_t]& words, float rate
    ) noexcept nogil:
        cdef vector[float*] word_rows, rows
        cdef Outputs sampled, paths
        cdef Py_ssize_t k, centre, radius = self.window, width = self.window * (self.mode == CONCAT)
        cdef float* padding = run.word_rows + self.padding_row * self.size
        cdef Span span
        sampled.starts.push_back(0)
        paths.starts.push_back(0)
        sampled.rows.reserve(words.size() * (self.negative + 1))
        for k in range(<Py_ssize_t>words.size()):
            if <uint32_t>next_random(&run.seed) <= self.keep_thresholds[words[k] + 1]:
                word_rows.push_back(run.word_rows + (words[k] - 1) * self.size)
                self.list_outputs(run, words[k], &sampled, &paths)
        cdef Py_ssize_t count = word_rows.size(), copied_count = 0, stop = 0
        cdef Step step
        step.inputs = &run.hidden
        step.grad_targets = &run.error if self.mode == CONCAT else &run.tag
        while stop < count:
            centre, stop = stop, min(stop + self.block_length, count)
            while self.window and copied_count < min(centre + self.window + 1, count):
                k, copied_count = copied_count, copied_count + 1
                row = run.input_copies[k % run.ring_size]
                word_rows[k] = <float*>memcpy(row, word_rows[k], self.size * sizeof(float))
            if not self.fixed_window:
                radius = 1 + scale_to_range(next_random(&run.seed), self.window)
            span = Span(max(centre - radius, 0), min(centre + radius, count - 1))
            rows.assign(self.tag_count, run.tag)
            list_context(rows, word_rows.data(), span, centre, width, padding)
            if self.mode == CONCAT:
                concatenate(rows, self.size, run.hidden)
                memset(run.error, 0, self.hidden_size * sizeof(float))
            else:
                scale = get_input_scale(self.mode, rows.size())
                self.kernel.gather(&run.state, rows.data(), rows.size(), scale, run.hidden)
            step.rate = rate * get_step_scale(self.mode, rows.size())
            if self.negative:
                self.predict(run, &step, &sampled, centre, stop, self.offset)
            if self.depth:
                self.predict(run, &step, &paths, centre, stop, 0)
            if self.mode == CONCAT:
                for k in range(self.tag_count):
                    add_scaled(run.tag, run.error + k * self.size, 1, self.size)

    cdef inline void list_outputs(
        self, Inference* run, int32_t target, Outputs* sampled, Outputs* paths
    ) noexcept nogil:
        cdef int32_t word = target
        cdef Py_ssize_t k
        if self.negative:
            for k in range(self.negative + 1):
                if k:
                    word = draw_alias(
                        <const AliasColumn*>&self.alias_table[0, 0], self.alias_table.shape[0],
                        &run.seed,
                    )
                if word != target or not k:
                    sampled.rows.push_back(run.context_rows + (word - 1) * self.hidden_size)
                    sampled.labels.push_back(not k)
            sampled.starts.push_back(sampled.rows.size())
        if self.depth:
            for k in range(self.path_starts[target], self.path_starts[target + 1]):
                paths.rows.push_back(run.tree_rows + self.path_nodes[k] * self.hidden_size)
                paths.labels.push_back(self.path_labels[k])
            paths.starts.push_back(paths.rows.size())

    cdef inline void predict(
        self, Inference* run, Step* step, Outputs* outputs, Py_ssize_t start, Py_ssize_t stop,
        float offset,
    ) noexcept nogil:
        """One step for the predictions from `start` to `stop`."""
        cdef Py_ssize_t k, line, first = outputs.starts[start], last = outputs.rows.size() - 1
        cdef const float* next_row
        step.labels, step.n_outputs = &outputs.labels[first], outputs.starts[stop] - first
        step.n_inputs = step.tile_inputs = 1
        step.outputs, step.offset, step.clip = run.output_copies, offset, INFINITY
        for k in range(step.n_outputs):
            next_row = outputs.rows[min(first + k + ROWS_AHEAD, last)]
            for line in range(run.state.lines):
                prefetch(next_row + line * LINE_FLOATS)
            memcpy(step.outputs[k], outputs.rows[first + k], self.hidden_size * sizeof(float))
        self.kernel.train_logistic(&run.state, step)
