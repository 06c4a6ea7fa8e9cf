"""CBOW and skip-gram, one word at a time: a loop that slides a window over a chunk's words.

These run when the plan's step is "word". Most runs on text take the step of blocks.pyx.
"""

from libc.stdint cimport UINT32_MAX, uint32_t

from w2v.training.kernel cimport AHEAD, Kernel, Weighted
from w2v.training.row_cache cimport RowCache, SynchronousCache
from w2v.training.sampling cimport derive_seed


cdef inline void swap(float** rows, Py_ssize_t one, Py_ssize_t other) noexcept nogil:
    rows[one], rows[other] = rows[other], rows[one]


cdef class WindowWorker(Worker):
    """Predicts each word from its window. A subclass defines how the context is used."""

    def __init__(self, cache, WordRows inputs, list losses, text, positions=None, tags=None):
        super().__init__(cache)
        self.text = ChunkSentences(
            text.id_map, text.keep_thresholds, inputs.rows.size(), min_length=1 if tags else 2
        )
        self.words = self.text.words.data()
        self.window, self.fixed_window = text.window, text.fixed_window
        self.decay, self.first_context_row = text.decay, text.first_context_row
        self.tile_inputs = 1
        self.inputs, self.losses, self.positions, self.tags = inputs, losses, positions, tags
        self.min_decay = text.min_decay
        for loss in losses:
            self.loss_pointers.push_back(<void*>loss)
        self.spans.resize(inputs.rows.size())
        self.decay_steps.resize(inputs.rows.size())

    cdef void prepare(self, const Chunk* chunk) noexcept nogil:
        cdef Py_ssize_t k
        cdef uint64_t seed = self.text.read(chunk)
        self.n_words, self.seed = self.text.n_words, derive_seed(seed, 1)
        for k in range(self.text.n_sentences):
            self.draw_spans(self.text.sentences[k])
        self.inputs.prepare(chunk, self.words, self.n_words)
        if self.tags is not None:
            self.tags.prepare(self.text)
        if self.decay.shape[0]:
            self.draw_decay(chunk.first_rate)
        cdef const int32_t* targets = self.order_targets()
        for loss in self.loss_pointers:
            (<Loss>loss).prepare(targets, self.n_words, self.count_steps(), derive_seed(seed, 0))

    cdef void draw_spans(self, Sentence sentence) noexcept nogil:
        cdef Py_ssize_t centre, radius
        for centre in range(sentence.start, sentence.stop):
            radius = self.draw_radius(sentence.seed, centre - sentence.start)
            self.spans[centre] = Span(
                max(sentence.start, centre - radius), min(sentence.stop - 1, centre + radius)
            )

    cdef Py_ssize_t count_steps(self) noexcept nogil:
        """How often this chunk will call `predict`."""
        return self.n_words

    cdef const int32_t* order_targets(self) noexcept nogil:
        """The words in the order in which they are predicted."""
        return self.words

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        self.inputs.declare_rows(cache)
        if self.positions is not None:
            self.positions.declare_rows(cache)
        for loss in self.loss_pointers:
            (<Loss>loss).declare_rows(cache)

    cdef void train(self, const Chunk* chunk) noexcept nogil:
        cdef State state
        self.cache.init_state(&state)
        self.inputs.resolve_rows()
        if self.positions is not None:
            self.positions.resolve_rows()
        for loss in self.loss_pointers:
            (<Loss>loss).resolve_rows()
        self.train_windows(&state, chunk)
        self.inputs.finish(&state)
        self.word_count += self.n_words
        self.collect_loss(&state)

    cdef void train_windows(self, State* state, const Chunk* chunk) noexcept nogil:
        cdef Py_ssize_t centre, n = self.n_words, radius = min(self.window, n)
        cdef Step step
        step.tile_inputs = self.tile_inputs
        for centre in range(-radius - AHEAD, n + radius):
            if centre + radius + AHEAD < n:
                self.inputs.enter(state, centre + radius + AHEAD)
            if 0 <= centre < n:
                if self.decay_steps[centre]:
                    self.apply_decay(state, centre)
                step.rate = self.get_rate(chunk, centre)
                self.train_window(state, &step, centre)
            if centre >= radius:
                self.inputs.leave(state, centre - radius)

    cdef void draw_decay(self, float rate) noexcept nogil:
        """Apply weight decay per use of a word, which avoids a pass over the whole matrix."""
        cdef Py_ssize_t position
        cdef float decay, draw
        for position in range(self.n_words):
            decay = rate * self.decay[self.words[position]]
            draw = <uint32_t>get_random(~self.seed, position) / <float>UINT32_MAX
            decay = max(decay, self.min_decay) * (draw * self.min_decay < decay)
            self.decay_steps[position] = decay

    cdef void apply_decay(self, State* state, Py_ssize_t position) noexcept nogil:
        cdef int32_t word = self.words[position]
        cdef float decay = self.decay_steps[position]
        cdef float scale = -decay / (1 + decay)
        cdef float* context = self.cache.get_row(self.first_context_row + word)
        cdef float* grad_target = self.inputs.get_decay_target(position)
        cdef const Kernel* kernel = self.cache.kernel
        kernel.scatter(state, &grad_target, 1, scale, self.inputs.rows[position])
        kernel.scatter(state, &context, 1, scale, context)

    cdef void train_window(self, State* state, Step* step, Py_ssize_t centre) noexcept nogil:
        cdef Span span = self.spans[centre]
        cdef float** rows = self.inputs.rows.data()
        cdef float** grad_targets = self.inputs.grad_targets.data()
        # With the centre swapped to the left end, the context is one run of the lists.
        swap(rows, centre, span.left)
        swap(grad_targets, centre, span.left)
        step.inputs, step.grad_targets = rows + span.left + 1, grad_targets + span.left + 1
        step.n_inputs = span.right - span.left
        self.train_context(state, step, centre)
        swap(rows, centre, span.left)
        swap(grad_targets, centre, span.left)

    cdef void train_context(self, State* state, Step* context, Py_ssize_t centre) noexcept nogil:
        pass


cdef class ClassicSkipGram(WindowWorker):
    """As in word2vec.c, the context words predict the centre one at a time, from left to right."""

    cdef float* hidden

    def __init__(self, RowCache cache, inputs, losses, text):
        super().__init__(cache, inputs, losses, text)
        self.hidden = <float*>cache.allocate(cache.stride * sizeof(float))

    cdef Py_ssize_t count_steps(self) noexcept nogil:
        cdef Py_ssize_t centre, pairs = 0
        for centre in range(self.n_words):
            pairs += self.spans[centre].right - self.spans[centre].left
        return pairs

    cdef void train_window(self, State* state, Step* step, Py_ssize_t centre) noexcept nogil:
        cdef Span span = self.spans[centre]
        cdef Py_ssize_t index
        step.inputs, step.n_inputs = &self.hidden, 1
        for index in range(span.left, span.right + 1):
            if index != centre:
                # A copy, so that every output sees the input as it was before this pair.
                self.cache.kernel.gather(state, &self.inputs.rows[index], 1, 1, self.hidden)
                step.grad_targets = &self.inputs.grad_targets[index]
                self.predict(state, step, centre)
        self.prediction_count += span.right - span.left


cdef class SkipGram(WindowWorker):
    """Each context word predicts the centre. All share its negatives, and so form tiles."""

    def __init__(self, cache, inputs, losses, text, int tile_inputs):
        super().__init__(cache, inputs, losses, text)
        self.tile_inputs = tile_inputs

    cdef void train_context(self, State* state, Step* context, Py_ssize_t centre) noexcept nogil:
        self.predict(state, context, centre)
        self.prediction_count += context.n_inputs


cdef class Cbow(WindowWorker):
    """The context's mean predicts the centre.

    As in word2vec.c and gensim, each context word takes the mean's whole step, undivided.
    """

    cdef float* mean
    cdef float* error

    def __init__(self, RowCache cache, inputs, losses, text, positions=None):
        super().__init__(cache, inputs, losses, text, positions)
        self.mean = <float*>cache.allocate(2 * cache.stride * sizeof(float))
        self.error = self.mean + cache.stride

    cdef void train_context(self, State* state, Step* context, Py_ssize_t centre) noexcept nogil:
        cdef const Kernel* kernel = self.cache.kernel
        cdef int count = context.n_inputs
        kernel.gather(state, context.inputs, count, 1.0 / count, self.mean)
        self.predict_from(state, self.mean, self.error, context.rate, centre)
        kernel.scatter(state, context.grad_targets, count, 1, self.error)
        self.prediction_count += 1


cdef class WeightedCbow(Cbow):
    """CBOW with each context row multiplied by a learned row for its offset from the centre."""

    cdef void train_window(self, State* state, Step* step, Py_ssize_t centre) noexcept nogil:
        cdef Span span = self.spans[centre]
        cdef float scale = <float>1 / (span.right - span.left)
        cdef Weighted window
        window.rows = &self.inputs.rows[centre]
        window.grad_targets = &self.inputs.grad_targets[centre]
        window.left, window.right = centre - span.left, span.right - centre
        window.n_words, window.means, window.scales = 1, &self.mean, &scale
        self.positions.sweep(state, &window, False)
        self.predict_from(state, self.mean, self.error, step.rate, centre)
        window.means, window.weight_rate = &self.error, self.positions.rate
        self.positions.sweep(state, &window, True)
        self.prediction_count += 1
