"""FastSent's worker: a sentence's vector predicts the words of the adjacent sentences."""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from w2v.training.kernel cimport State, Step
from w2v.training.row_cache cimport RowCache, SynchronousCache
from w2v.training.sampling cimport derive_seed
from w2v.training.sentences cimport ChunkSentences, Sentence
from w2v.training.worker cimport Chunk, Worker
from w2v.word2vec.losses cimport Loss

cdef enum:
    # A sentence's vector is in use from the sentence before it to the one after.
    OPEN_SENTENCES = 3


cdef class FastSent(Worker):
    """Each word is predicted by both neighbours of its sentence, in one tile.

    A sentence's mean is trained like a plain row. As in CBOW, each of its words then takes the
    whole change, unless words repeat.
    """

    cdef ChunkSentences text
    cdef Loss loss_function
    cdef vector[float*] rows
    cdef vector[int32_t] occurrences
    cdef float* vectors  # each is followed by a copy from before its training

    def __init__(self, RowCache cache, ChunkSentences text, Loss loss_function):
        super().__init__(cache)
        self.text, self.loss_function = text, loss_function
        self.rows.resize(text.words.size())
        self.occurrences.resize(len(text.keep_thresholds))
        self.vectors = <float*>cache.allocate(2 * OPEN_SENTENCES * cache.stride * sizeof(float))

    cdef void prepare(self, const Chunk* chunk) noexcept nogil:
        cdef uint64_t seed = derive_seed(self.text.read(chunk), 0)
        self.loss_function.prepare(
            self.text.words.data(), self.text.n_words, self.text.n_words, seed
        )

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        cache.declare_list(0, self.text.words.data(), self.text.n_words)
        self.loss_function.declare_rows(cache)

    cdef void train(self, const Chunk* chunk) noexcept nogil:
        cdef Py_ssize_t k, n = self.text.n_sentences
        cdef float slope = (chunk.last_rate - chunk.first_rate) / max(n, 1)
        cdef State state
        self.cache.init_state(&state)
        self.loss_function.resolve_rows()
        for k in range(-1, n + 1):
            if k + 1 < n:
                self.compose(&state, k + 1)
            if 0 <= k < n:
                self.predict_words(&state, k, chunk.first_rate + slope * k)
            if k > 0:
                self.update_words(&state, k - 1)
        self.collect_loss(&state)

    cdef inline float* get_vector(self, Py_ssize_t sentence) noexcept nogil:
        return self.vectors + sentence % OPEN_SENTENCES * 2 * self.cache.stride

    cdef inline int find_rows(self, Py_ssize_t index) noexcept nogil:
        cdef Sentence sentence = self.text.sentences[index]
        cdef int length = sentence.stop - sentence.start
        self.cache.find_rows(0, &self.text.words[sentence.start], length, self.rows.data())
        return length

    cdef void compose(self, State* state, Py_ssize_t sentence) noexcept nogil:
        cdef float* composed = self.get_vector(sentence)
        cdef int length = self.find_rows(sentence)
        self.cache.kernel.gather(state, self.rows.data(), length, 1.0 / length, composed)
        memcpy(composed + self.cache.stride, composed, self.cache.stride * sizeof(float))

    cdef void predict_words(self, State* state, Py_ssize_t index, float rate) noexcept nogil:
        cdef Sentence sentence = self.text.sentences[index]
        cdef float* neighbours[2]
        cdef int position, count = 0
        cdef Step step
        if index > 0 and self.text.sentences[index - 1].has_next:
            neighbours[0] = self.get_vector(index - 1)
            count += 1
        if sentence.has_next:
            neighbours[count] = self.get_vector(index + 1)
            count += 1
        if count == 0:
            return
        step.inputs = step.grad_targets = neighbours
        step.n_inputs = step.tile_inputs = count
        step.rate = rate
        for position in range(sentence.start, sentence.stop):
            self.loss_function.predict(state, &step, position)
        self.word_count += sentence.stop - sentence.start
        self.prediction_count += count * (sentence.stop - sentence.start)

    cdef void update_words(self, State* state, Py_ssize_t sentence) noexcept nogil:
        cdef float* change = self.get_vector(sentence)
        cdef int length = self.find_rows(sentence)
        # Words that repeat here are likely in the other open sentences too. Unscaled, their
        # summed updates would overshoot.
        cdef float scale = 1 / (1 + OPEN_SENTENCES * self.count_repeats(sentence))
        self.cache.kernel.scatter(state, &change, 1, -1, change + self.cache.stride)
        self.cache.kernel.scatter(state, self.rows.data(), length, scale, change)

    cdef float count_repeats(self, Py_ssize_t index) noexcept nogil:
        """How many other tokens of the sentence are the same word as a token, on average."""
        cdef Sentence sentence = self.text.sentences[index]
        cdef const int32_t* words = self.text.words.data()
        cdef Py_ssize_t position, pairs = 0
        for position in range(sentence.start, sentence.stop):
            pairs += self.occurrences[words[position]]
            self.occurrences[words[position]] += 1
        for position in range(sentence.start, sentence.stop):
            self.occurrences[words[position]] = 0
        return 2.0 * pairs / (sentence.stop - sentence.start)
