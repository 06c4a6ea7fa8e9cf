"""The interface through which an executor trains a model, and two composite workers."""

cimport cython

from w2v.training.kernel cimport LINE_FLOATS
from w2v.training.sampling cimport derive_seed


cdef class Worker:
    """Trains on one chunk at a time, and keeps no state between chunks but its metrics.

    `loss` is the sum over `prediction_count` predictions, made on `word_count` words.
    """

    def __init__(self, RowCache cache):
        self.cache = cache

    cdef void prepare(self, const Chunk* chunk) noexcept nogil:
        """Make the chunk's random draws, without reading any weights."""

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        """Declare every row that `train` will read or write."""

    cdef void train(self, const Chunk* chunk) noexcept nogil:
        """Update the weights, through `cache.get_row`."""

    cdef void collect_loss(self, State* state) noexcept nogil:
        """Move the kernel's single-precision sums to `loss`, before they lose precision."""
        cdef int lane
        for lane in range(LINE_FLOATS):
            self.loss += state.loss[lane]
            state.loss[lane] = 0


cdef inline void delegate_chunk(Worker parent, Worker child, const Chunk* chunk) noexcept nogil:
    """Train `child` on `chunk`, and add its metrics to those of `parent`."""
    child.loss = child.prediction_count = child.word_count = 0
    child.train(chunk)
    parent.loss += child.loss
    parent.prediction_count += child.prediction_count
    parent.word_count += child.word_count


@cython.final
cdef class RateSwitchedWorker(Worker):
    """Delegates to `first` while the learning rate exceeds `rate`, and then to `second`."""

    cdef Worker first, second
    cdef float rate
    cdef void* current

    def __init__(self, Worker first, Worker second, float rate):
        super().__init__(first.cache)
        self.first, self.second, self.rate = first, second, rate

    cdef void prepare(self, const Chunk* chunk) noexcept nogil:
        self.current = <void*>self.first if chunk.first_rate > self.rate else <void*>self.second
        (<Worker>self.current).prepare(chunk)

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        (<Worker>self.current).declare_rows(cache)

    cdef void train(self, const Chunk* chunk) noexcept nogil:
        delegate_chunk(self, <Worker>self.current, chunk)


@cython.final
cdef class MultiTaskWorker(Worker):
    """Trains `main` on each chunk, and then `auxiliary` at `rate_scale` times the rate.

    The metrics are those of `main` alone.
    """

    cdef Worker main, auxiliary
    cdef float rate_scale

    def __init__(self, Worker main, Worker auxiliary, float rate_scale):
        super().__init__(main.cache)
        self.main, self.auxiliary, self.rate_scale = main, auxiliary, rate_scale

    cdef inline Chunk make_auxiliary_chunk(self, const Chunk* chunk) noexcept nogil:
        cdef Chunk other = chunk[0]
        other.seed = derive_seed(chunk.seed, -1)
        other.first_rate *= self.rate_scale
        other.last_rate *= self.rate_scale
        return other

    cdef void prepare(self, const Chunk* chunk) noexcept nogil:
        cdef Chunk other = self.make_auxiliary_chunk(chunk)
        self.main.prepare(chunk)
        self.auxiliary.prepare(&other)

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        self.main.declare_rows(cache)
        self.auxiliary.declare_rows(cache)

    cdef void train(self, const Chunk* chunk) noexcept nogil:
        cdef Chunk other = self.make_auxiliary_chunk(chunk)
        delegate_chunk(self, self.main, chunk)
        self.auxiliary.train(&other)
