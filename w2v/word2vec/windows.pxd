from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from w2v.training.kernel cimport State, Step
from w2v.training.sampling cimport get_random, scale_to_range
from w2v.training.sentences cimport ChunkSentences, Sentence
from w2v.training.worker cimport Chunk, Worker
from w2v.word2vec.inputs cimport PositionWeights, TagRows, WordRows
from w2v.word2vec.losses cimport Loss


cdef struct Span:
    int32_t left, right  # both included, with the centre between them


cdef class WindowWorker(Worker):
    cdef ChunkSentences text
    cdef Py_ssize_t window, tile_inputs
    cdef bint fixed_window
    cdef const float[::1] decay  # empty if there is none
    cdef float min_decay
    cdef vector[float] decay_steps  # by position: the word's rows are divided by 1 + this
    cdef Py_ssize_t first_context_row
    cdef WordRows inputs
    cdef PositionWeights positions  # or None
    cdef TagRows tags  # or None
    cdef list losses
    cdef vector[void*] loss_pointers
    cdef const int32_t* words  # the chunk's words after subsampling
    cdef vector[Span] spans
    cdef Py_ssize_t n_words
    cdef uint64_t seed  # for the draws that are made during `train`

    cdef void draw_spans(self, Sentence sentence) noexcept nogil
    cdef Py_ssize_t count_steps(self) noexcept nogil
    cdef const int32_t* order_targets(self) noexcept nogil
    cdef void train_windows(self, State* state, const Chunk* chunk) noexcept nogil
    cdef void draw_decay(self, float rate) noexcept nogil
    cdef void apply_decay(self, State* state, Py_ssize_t position) noexcept nogil
    cdef void train_window(self, State* state, Step* step, Py_ssize_t centre) noexcept nogil
    cdef void train_context(self, State* state, Step* context, Py_ssize_t centre) noexcept nogil

    cdef inline Py_ssize_t draw_radius(self, uint64_t seed, Py_ssize_t index) noexcept nogil:
        return self.window if self.fixed_window else 1 + scale_to_range(
            get_random(seed, index), self.window
        )

    cdef inline float get_rate(self, const Chunk* chunk, Py_ssize_t position) noexcept nogil:
        return chunk.first_rate + (chunk.last_rate - chunk.first_rate) * position / self.n_words

    cdef inline void predict(self, State* state, Step* step, Py_ssize_t centre) noexcept nogil:
        for loss in self.loss_pointers:
            (<Loss>loss).predict(state, step, centre)

    cdef inline void predict_from(
        self, State* state, float* mean, float* error, float rate, Py_ssize_t centre
    ) noexcept nogil:
        """CBOW's one prediction. `error` is set to the step of `mean`."""
        cdef Step step
        step.inputs, step.grad_targets, step.rate = &mean, &error, rate
        step.n_inputs = step.tile_inputs = 1
        memset(error, 0, self.cache.stride * sizeof(float))
        self.predict(state, &step, centre)
