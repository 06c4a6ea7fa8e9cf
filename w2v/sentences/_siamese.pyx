"""Siamese CBOW: the loss of a batch of sentences, and the worker that updates their words."""

cimport cython
from libc.math cimport expf, logf, sqrtf
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libcpp.vector cimport vector

from w2v.training.sentences cimport Sentence, ChunkSentences
from w2v.training.kernel cimport Kernel, State, queue_prefetch
from w2v.training.row_cache cimport RowCache, SynchronousCache
from w2v.training.sampling cimport derive_seed, next_random, scale_to_range
from w2v.training.worker cimport Chunk, Worker

cdef enum:
    NEIGHBOUR = 0  # the link to the next sentence on the ring
    MIN_SENTENCES = 4  # on a smaller ring, all are neighbours
    # A batch is made of runs of up to this many adjacent sentences.
    MAX_RUN_LENGTH = 16
    WORDS_AHEAD = 2
    # From this id on a row is unlikely to be cached, so it is prefetched a batch early.
    FIRST_RARE_WORD = 2500


cdef struct Link:
    float cosine
    float slope  # of the loss, from the softmaxes index both ends


cdef struct Use:
    int32_t sentence  # within the batch
    int32_t earlier  # the same word's previous use, or 0


cdef struct Update:
    float* row
    float rate
    Use use


@cython.final
cdef class Contrast:
    """The loss of one batch, and its gradient.

    The sentences form a ring, in runs that were adjacent in the text.
    Link 0 joins each to the next, and link k to the one k * spacing on, up to k = long_links.
    A sentence's negatives are the far ends of its long links, in both directions. So a sentence
    is summed once for all its roles, and each cosine serves two softmaxes. Sums replace
    means, since a cosine ignores length.
    """

    # The caller fills in these two for each sentence of a batch.
    cdef vector[float*] sums
    cdef vector[uint8_t] has_next
    cdef vector[float*] gradients
    cdef double loss
    cdef Py_ssize_t prediction_count

    cdef const Kernel* kernel
    cdef float scale
    cdef int negative
    cdef int n, long_links, spacing
    cdef vector[Link] links
    cdef vector[float] inverse_lengths
    cdef vector[float*] rows
    cdef vector[float] values
    cdef vector[Link*] candidates

    def __init__(self, RowCache cache, int batch, int negative, float scale):
        cdef Py_ssize_t k, stride = cache.stride
        cdef float* rows = <float*>cache.allocate(2 * stride * batch * sizeof(float))
        self.kernel, self.negative, self.scale = cache.kernel, negative, scale
        for k in range(batch):
            self.sums.push_back(rows + k * stride)
            self.gradients.push_back(rows + (batch + k) * stride)
        self.has_next.resize(batch)
        self.inverse_lengths.resize(batch)
        self.links.resize(<size_t>batch * (negative // 2 + 2))
        self.rows.resize(negative + 4)
        self.values.resize(negative + 4)
        self.candidates.resize(negative + 2)

    cdef bint differentiate(self, State* state, int n) noexcept nogil:
        """Set the loss of the first `n` sums and their gradients. Returns whether there is any."""
        cdef int first, sentence
        self.loss = self.prediction_count = 0
        if n < MIN_SENTENCES:
            return False
        self.n, self.long_links = n, min((self.negative + 1) // 2, n // 4)
        self.spacing = max(2, n // (2 * self.long_links + 1))
        self.measure_links(state)
        for sentence in range(n):
            self.add_softmax(sentence)
        # Going along the long links keeps their rows in the first-level cache.
        for first in range(self.spacing):
            sentence = first
            while sentence < n:
                self.compute_gradient(state, sentence)
                sentence += self.spacing
        return self.prediction_count > 0

    cdef inline int get_successor(self, int sentence, int link) noexcept nogil:
        sentence += max(1, link * self.spacing)
        return sentence - self.n if sentence >= self.n else sentence

    cdef inline int get_predecessor(self, int sentence, int link) noexcept nogil:
        sentence -= max(1, link * self.spacing)
        return sentence + self.n if sentence < 0 else sentence

    cdef inline Link* get_link(self, int sentence, int link) noexcept nogil:
        return &self.links[sentence * (self.long_links + 1) + link]

    cdef void measure_links(self, State* state) noexcept nogil:
        cdef int sentence, link, itself = self.long_links + 1
        cdef float* dots = self.values.data()
        cdef float* inverses = self.inverse_lengths.data()
        for sentence in range(self.n):
            for link in range(itself):
                self.rows[link] = self.sums[self.get_successor(sentence, link)]
            self.rows[itself] = self.sums[sentence]
            self.kernel.compute_dots(state, self.sums[sentence], self.rows.data(), itself + 1, dots)
            inverses[sentence] = 1 / sqrtf(dots[itself]) if dots[itself] else 0
            for link in range(itself):
                self.get_link(sentence, link)[0] = Link(dots[link] * inverses[sentence], 0)
        for sentence in range(self.n):
            for link in range(itself):
                self.get_link(sentence, link).cosine *= inverses[self.get_successor(sentence, link)]

    cdef void add_softmax(self, int sentence) noexcept nogil:
        """The cross-entropy against a target that the true neighbours share equally."""
        cdef Link** candidates = self.candidates.data()
        cdef float* odds = self.values.data()
        cdef int k, link, origin, count = 0, positives
        cdef float peak = -1, total = 0
        for k in range(2):
            origin = self.get_predecessor(sentence, NEIGHBOUR) if k else sentence
            candidates[count] = self.get_link(origin, NEIGHBOUR)
            count += self.has_next[origin]
        if count == 0:
            return
        positives = count
        for k in range(min(self.negative, 2 * self.long_links)):
            link = 1 + k // 2
            origin = self.get_predecessor(sentence, link) if k & 1 else sentence
            candidates[count] = self.get_link(origin, link)
            count += 1

        for k in range(count):
            peak = max(peak, candidates[k].cosine)
        for k in range(count):
            odds[k] = expf(self.scale * (candidates[k].cosine - peak))
            total += odds[k]
        for k in range(count):
            candidates[k].slope += odds[k] * (self.scale / total)
        for k in range(positives):
            candidates[k].slope -= self.scale / positives
            self.loss += self.scale * (peak - candidates[k].cosine) / positives
        self.loss += logf(total)
        self.prediction_count += 1

    cdef void compute_gradient(self, State* state, int sentence) noexcept nogil:
        """The gradient of cos(a, b) by a is b / (|a| |b|) - a cos(a, b) / |a|^2."""
        cdef int k, other, ends = 2 * (self.long_links + 1)
        cdef float inverse = self.inverse_lengths[sentence], radial_term = 0
        cdef Link* link
        for k in range(ends):
            if k & 1:
                other = self.get_predecessor(sentence, k // 2)
            else:
                other = self.get_successor(sentence, k // 2)
            link = self.get_link(other if k & 1 else sentence, k // 2)
            self.rows[k] = self.sums[other]
            self.values[k] = link.slope * inverse * self.inverse_lengths[other]
            radial_term -= link.slope * link.cosine
        self.rows[ends], self.values[ends] = self.sums[sentence], radial_term * inverse * inverse
        self.kernel.combine(
            state, self.rows.data(), ends + 1, self.values.data(), self.gradients[sentence]
        )


@cython.final
cdef class SiameseCbow(Worker):
    """Word w is row w. Its Adagrad accumulator, the sum of |gradient|^2, follows its vector.

    A step is rate * gradient / sqrt(accumulator). Word2vec's Adagrad in csrc/train/adagrad.h is
    another rule, with a mean of squares and a floor.
    """

    cdef ChunkSentences text
    cdef Contrast contrast
    cdef int size, batch, run
    cdef bint adagrad
    cdef const float[::1] rate_scales  # each word's multiplier of the rate
    cdef vector[int32_t] runs, order
    cdef vector[float*] rows
    # The batch's distinct words, and a chain through the uses of each. Use 0 ends a chain.
    cdef vector[int32_t] distinct, last_use
    cdef vector[Use] uses
    cdef Py_ssize_t n_distinct
    cdef vector[Update] updates
    cdef vector[int32_t] upcoming  # the next batch's rare words
    cdef Py_ssize_t n_upcoming
    cdef vector[float] squares  # of each sentence's gradient
    cdef float* summed

    def __init__(self, RowCache cache, ChunkSentences text, settings, rate_scales):
        super().__init__(cache)
        cdef Py_ssize_t capacity = text.words.size()
        self.text, self.size, self.adagrad = text, settings.size, settings.adagrad
        self.rate_scales = rate_scales
        self.batch = min(settings.batch, capacity)
        self.run = max(2, min(MAX_RUN_LENGTH, self.batch // (settings.negatives + 1)))
        self.contrast = Contrast(cache, self.batch, settings.negatives, settings.scale)
        cache.accumulator_column = self.size
        self.runs.resize(capacity)
        self.order.resize(capacity)
        self.rows.resize(capacity)
        self.distinct.resize(capacity)
        self.updates.resize(capacity + WORDS_AHEAD)
        self.upcoming.resize(capacity)
        self.last_use.resize(len(rate_scales))
        self.uses.resize(capacity + 1)
        self.squares.resize(self.batch)
        self.summed = <float*>cache.allocate(cache.stride * sizeof(float))

    cdef void prepare(self, const Chunk* chunk) noexcept nogil:
        """Cut the sentences into runs, at other offsets in each epoch, and shuffle the runs."""
        cdef uint64_t seed = derive_seed(self.text.read(chunk), 0)
        cdef int n = self.text.n_sentences, shift = scale_to_range(next_random(&seed), self.run)
        cdef int n_runs = (shift + n + self.run - 1) // self.run, k, other, sentence, count = 0
        for k in range(n_runs):
            other = scale_to_range(next_random(&seed), k + 1)
            self.runs[k] = self.runs[other]
            self.runs[other] = k * self.run - shift
        for k in range(n_runs):
            for sentence in range(max(self.runs[k], 0), min(self.runs[k] + self.run, n)):
                self.order[count] = sentence
                count += 1

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        cache.declare_list(0, self.text.words.data(), self.text.n_words)

    cdef void train(self, const Chunk* chunk) noexcept nogil:
        cdef Py_ssize_t n = self.text.n_sentences, batches = (n + self.batch - 1) // self.batch
        cdef Py_ssize_t k, first, count
        cdef float slope = (chunk.last_rate - chunk.first_rate) / max(batches, 1)
        cdef State state
        self.cache.init_state(&state)
        for k in range(batches):
            first = k * n // batches
            count = (k + 1) * n // batches - first
            self.sum_sentences(&state, &self.order[first], count)
            if self.contrast.differentiate(&state, count):
                self.chain_uses(&self.order[first], count)
                self.list_rare_words(first + count, min(n, first + 2 * count))
                self.update_words(&state, count, chunk.first_rate + slope * k)
                self.loss += self.contrast.loss
                self.prediction_count += self.contrast.prediction_count

    cdef void sum_sentences(self, State* state, const int32_t* batch, int count) noexcept nogil:
        cdef Sentence sentence
        cdef int k, length
        for k in range(count):
            sentence = self.text.sentences[batch[k]]
            length = sentence.stop - sentence.start
            self.cache.find_rows(0, &self.text.words[sentence.start], length, self.rows.data())
            self.cache.kernel.gather(state, self.rows.data(), length, 1, self.contrast.sums[k])
            self.contrast.sums[k][self.size] = 0  # the accumulators were summed too
            self.contrast.has_next[k] = sentence.has_next and batch[(k + 1) % count] == batch[k] + 1

    cdef void chain_uses(self, const int32_t* batch, int count) noexcept nogil:
        cdef Sentence sentence
        cdef int32_t k, index, word, n_uses = 0, n_distinct = 0
        for k in range(count):
            sentence = self.text.sentences[batch[k]]
            for index in range(sentence.start, sentence.stop):
                word = self.text.words[index]
                self.distinct[n_distinct] = word
                n_distinct += self.last_use[word] == 0
                n_uses += 1
                self.uses[n_uses] = Use(k, self.last_use[word])
                self.last_use[word] = n_uses
        self.n_distinct = n_distinct
        self.word_count += n_uses

    cdef void list_rare_words(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Sentence sentence
        cdef Py_ssize_t k, index, count = 0
        for k in range(first, stop):
            sentence = self.text.sentences[self.order[k]]
            for index in range(sentence.start, sentence.stop):
                self.upcoming[count] = self.text.words[index]
                count += self.text.words[index] >= FIRST_RARE_WORD
        self.n_upcoming = count

    cdef void update_words(self, State* state, int count, float rate) noexcept nogil:
        """A word's gradient is the sum of its sentences', so each row is written once."""
        cdef Py_ssize_t k
        cdef int32_t word
        cdef Update* update
        cdef float** gradients = self.contrast.gradients.data()
        for k in range(count):
            self.squares[k] = self.squared_norm(state, gradients[k])
        # A loop of its own and without branches, in which the cache misses overlap.
        for k in range(self.n_distinct):
            word, update = self.distinct[k], &self.updates[k]
            update.row, update.rate = self.cache.get_row(word), rate * self.rate_scales[word]
            update.use = self.uses[self.last_use[word]]
            self.last_use[word] = 0
        for k in range(self.n_distinct):
            update = &self.updates[k]
            queue_prefetch(state, update[WORDS_AHEAD].row, True)
            if update.use.earlier:
                if self.n_upcoming:
                    self.n_upcoming -= 1
                    queue_prefetch(state, self.cache.get_row(self.upcoming[self.n_upcoming]), True)
                self.sum_gradients(state, update.use)
                self.descend(state, update, self.summed, self.squared_norm(state, self.summed))
            else:
                self.descend(
                    state, update, gradients[update.use.sentence], self.squares[update.use.sentence]
                )

    cdef inline void sum_gradients(self, State* state, Use use) noexcept nogil:
        cdef int count = 1
        self.rows[0] = self.contrast.gradients[use.sentence]
        while use.earlier:
            use = self.uses[use.earlier]
            self.rows[count] = self.contrast.gradients[use.sentence]
            count += 1
        self.cache.kernel.gather(state, self.rows.data(), count, 1, self.summed)

    cdef inline float squared_norm(self, State* state, float* row) noexcept nogil:
        cdef float result
        self.cache.kernel.compute_dots(state, row, &row, 1, &result)
        return result

    cdef inline void descend(
        self, State* state, Update* update, const float* gradient, float square
    ) noexcept nogil:
        cdef float rate = update.rate, accumulated = update.row[self.size] + square
        if self.adagrad and accumulated > 0:
            rate /= sqrtf(accumulated)
        self.cache.kernel.scatter(state, &update.row, 1, -rate, gradient)
        update.row[self.size] = accumulated
