"""A chunk's input vectors and gradient targets: words, with Adagrad or subwords, and tags."""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport lower_bound

from w2v.training.sentences cimport Sentence


cdef class WordRows:
    """Word w is row w. The steps of a frozen word go to the row `discarded`."""

    def __init__(self, RowCache cache, frozen, Py_ssize_t capacity):
        self.cache, self.frozen, self.any_frozen = cache, frozen.view("u1"), frozen.any()
        self.discarded = <float*>cache.allocate(cache.stride * sizeof(float))
        self.rows.resize(capacity)
        self.grad_targets.resize(capacity)

    cdef void prepare(
        self, const Chunk* chunk, const int32_t* words, Py_ssize_t n_words
    ) noexcept nogil:
        self.words, self.n_words = words, n_words

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        cdef Py_ssize_t position
        for position in range(self.n_words):
            if not self.frozen[self.words[position]]:
                cache.declare_row(self.words[position])

    cdef void resolve_rows(self) noexcept nogil:
        """Look up the row addresses. Called before the first `enter`."""
        cdef Py_ssize_t position
        self.cache.find_rows(0, self.words, self.n_words, self.rows.data())
        for position in range(self.n_words):
            self.set_grad_target(position)

    cdef void enter(self, State* state, Py_ssize_t position) noexcept nogil:
        """Called shortly before the first window that can contain `position`."""
        self.prefetch_input(state, position)

    cdef void leave(self, State* state, Py_ssize_t position) noexcept nogil:
        """Called after the last window that can contain `position`."""

    cdef void finish(self, State* state) noexcept nogil:
        """Called after the last window, in place of `leave` for any positions that remain."""

    cdef float* get_decay_target(self, Py_ssize_t position) noexcept nogil:
        """The row to add weight decay to, which Adagrad must not scale."""
        return self.grad_targets[position]


cdef class AdagradRows(WordRows):
    """Adagrad for the inputs of `inner`. The kernel does the same for the output rows.

    A position's steps are summed, and taken when it leaves the window. A word with subwords moves
    as a whole, scaled by its own row's accumulator.
    """

    cdef WordRows inner
    cdef float* sums
    cdef vector[int32_t] free_slots

    def __init__(self, WordRows inner, frozen, Py_ssize_t capacity):
        super().__init__(inner.cache, frozen, capacity)
        self.inner = inner
        self.sums = <float*>self.cache.allocate(capacity * self.cache.stride * sizeof(float))
        self.free_slots = range(capacity - 1, -1, -1)

    cdef void prepare(
        self, const Chunk* chunk, const int32_t* words, Py_ssize_t n_words
    ) noexcept nogil:
        self.words, self.n_words = words, n_words
        self.inner.prepare(chunk, words, n_words)

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        self.inner.declare_rows(cache)

    cdef void resolve_rows(self) noexcept nogil:
        self.inner.resolve_rows()

    cdef void enter(self, State* state, Py_ssize_t position) noexcept nogil:
        self.inner.enter(state, position)
        prefetch(self.get_accumulator(position))
        self.rows[position] = self.inner.rows[position]
        self.grad_targets[position] = self.sums + self.free_slots.back() * self.cache.stride
        self.free_slots.pop_back()

    cdef void leave(self, State* state, Py_ssize_t position) noexcept nogil:
        cdef float* step = self.grad_targets[position]
        if not self.frozen[self.words[position]]:
            self.cache.kernel.apply_adagrad(
                state, self.inner.grad_targets[position], self.get_accumulator(position), step
            )
        memset(step, 0, self.cache.stride * sizeof(float))
        self.free_slots.push_back((step - self.sums) // self.cache.stride)
        self.inner.leave(state, position)

    cdef float* get_decay_target(self, Py_ssize_t position) noexcept nogil:
        return self.inner.grad_targets[position]

    cdef inline float* get_accumulator(self, Py_ssize_t position) noexcept nogil:
        return self.cache.get_row(self.words[position]) + self.cache.accumulator_column


@cython.final
cdef class PositionWeights:
    """A learned row for each offset from the centre, which multiplies the input at that offset."""

    def __init__(self, RowCache cache, first_row, window, rate):
        self.cache, self.first_row, self.window, self.rate = cache, first_row, window, rate
        self.rows.resize(2 * window + 1)

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        cache.declare_range(self.first_row, self.rows.size())

    cdef void resolve_rows(self) noexcept nogil:
        self.cache.find_row_range(self.first_row, self.rows.size(), self.rows.data())


@cython.final
cdef class TagRows:
    """The rows of each line's tags. All workers update `vectors` in place, without copies."""

    def __init__(self, documents, vectors, rate_scales, Py_ssize_t capacity):
        self.line_ends, self.tag_starts, self.tags = documents
        self.vectors, self.rate_scales, self.size = vectors, rate_scales, vectors.shape[1]
        self.lists.resize(capacity)

    cdef void prepare(self, ChunkSentences text) noexcept nogil:
        cdef const int64_t* ends = &self.line_ends[0]
        cdef Py_ssize_t k, position, line
        cdef Sentence sentence
        cdef TagList tags
        for k in range(text.n_sentences):
            sentence = text.sentences[k]
            line = lower_bound(ends, ends + self.line_ends.shape[0], sentence.corpus_index) - ends
            tags.count = self.tag_starts[line + 1] - self.tag_starts[line]
            tags.tags = &self.tags[self.tag_starts[line]] if tags.count else NULL
            for position in range(sentence.start, sentence.stop):
                self.lists[position] = tags


cdef struct Word:
    int64_t start  # of its rows' ids
    int32_t count, period, cached_row
    int32_t entry  # the index in `entries`, or a stale value from an earlier chunk


cdef struct Entry:
    int32_t word, cached_row
    int32_t uses  # the positions that have yet to leave; 0 for a cached vector
    int32_t first, count  # its part of the chunk's list of rows
    float* row  # its vector, or NULL until it is composed


@cython.final
cdef class SubwordRows(WordRows):
    """Composes a word's vector, the mean of its own and its n-grams' rows, once per chunk.

    The vector is trained like a plain row. After its last use, its whole change is added to each of
    those rows. A frequent word caches its vector across chunks: see `DeferredWords`.
    """

    cdef const int32_t[::1] ids
    cdef vector[Word] vocabulary
    cdef vector[Entry] entries  # one for each distinct word of the chunk
    cdef vector[int32_t] entry_indices  # by position
    cdef vector[int32_t] composed, syncing  # the entries that need their n-grams
    cdef vector[float*] free_rows  # each followed by a copy from before its training
    # The rows of those entries in turn, as ids and as addresses.
    cdef int32_t* listed_ids
    cdef float** listed_rows
    cdef float* mean
    cdef float* merged
    cdef float* change
    cdef Py_ssize_t n_listed, n_composed_rows

    def __init__(self, RowCache cache, frozen, Py_ssize_t capacity, subwords, deferred):
        super().__init__(cache, frozen, capacity)
        cdef const int64_t[::1] starts = subwords.starts
        cdef const int32_t[::1] periods = deferred.periods, cached_rows = deferred.rows
        cdef Py_ssize_t k, count, max_entries = min(capacity, len(frozen)), size = 2 * cache.stride
        self.ids = subwords.rows
        self.vocabulary.resize(len(frozen))
        for k in range(len(frozen)):
            count = starts[k + 1] - starts[k]
            self.vocabulary[k] = Word(starts[k], count, periods[k], cached_rows[k], 0)
        self.entries.reserve(max_entries)
        self.composed.reserve(max_entries)
        self.syncing.reserve(max_entries)
        self.entry_indices.resize(capacity)
        cdef float* vectors = <float*>cache.allocate(max_entries * size * sizeof(float))
        for k in reversed(range(max_entries)):
            self.free_rows.push_back(vectors + k * size)
        cdef Py_ssize_t listed = min(capacity * subwords.max_count, len(self.ids))
        self.mean = <float*>cache.allocate(3 * cache.stride * sizeof(float))
        self.merged, self.change = self.mean + cache.stride, self.mean + size
        self.listed_ids = <int32_t*>cache.allocate(listed * sizeof(int32_t))
        self.listed_rows = <float**>cache.allocate(listed * sizeof(float*))

    cdef void prepare(
        self, const Chunk* chunk, const int32_t* words, Py_ssize_t n_words
    ) noexcept nogil:
        cdef Py_ssize_t position
        cdef Word* word
        self.words, self.n_words = words, n_words
        self.entries.clear()
        self.composed.clear()
        self.syncing.clear()
        for position in range(n_words):
            prefetch(&self.vocabulary[words[position]])
        for position in range(n_words):
            word = &self.vocabulary[words[position]]
            if not self.is_listed(word.entry, words[position]):
                word.entry = self.entries.size()
                self.add_entry(chunk, words[position])
            self.entry_indices[position] = word.entry
            self.entries[word.entry].uses += word.period == 1
        self.n_listed = 0
        self.list_rows(self.composed)
        self.n_composed_rows = self.n_listed
        self.list_rows(self.syncing)

    cdef inline bint is_listed(self, size_t entry, int32_t word) noexcept nogil:
        return entry < self.entries.size() and self.entries[entry].word == word

    cdef inline void add_entry(self, const Chunk* chunk, int32_t index) noexcept nogil:
        cdef const Word* word = &self.vocabulary[index]
        cdef uint32_t phase = chunk.index + index
        if phase % word.period == 0:
            prefetch(&self.ids[word.start])
            prefetch(&self.ids[word.start + word.count - 1])
            if word.period == 1:
                self.composed.push_back(self.entries.size())
            else:
                self.syncing.push_back(self.entries.size())
        self.entries.push_back(Entry(index, word.cached_row, 0, 0, word.count, NULL))

    cdef void list_rows(self, const vector[int32_t]& entries) noexcept nogil:
        cdef size_t k
        cdef Entry* entry
        for k in range(entries.size()):
            entry = &self.entries[entries[k]]
            entry.first = self.n_listed
            memcpy(
                self.listed_ids + entry.first,
                &self.ids[self.vocabulary[entry.word].start],
                entry.count * sizeof(int32_t),
            )
            self.n_listed += entry.count

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil:
        cdef Entry entry
        cdef int32_t index
        for entry in self.entries:
            if not entry.uses:
                cache.declare_row(entry.cached_row)
            elif not self.frozen[entry.word]:
                cache.declare_list(0, self.listed_ids + entry.first, entry.count)
        for index in self.syncing:
            entry = self.entries[index]
            cache.declare_row(entry.cached_row + 1)
            cache.declare_list(0, self.listed_ids + entry.first, entry.count)

    cdef void resolve_rows(self) noexcept nogil:
        cdef size_t k
        self.cache.find_rows(0, self.listed_ids, self.n_listed, self.listed_rows)
        for k in range(self.entries.size()):
            if not self.entries[k].uses:
                self.entries[k].row = self.cache.get_row(self.entries[k].cached_row)

    cdef void enter(self, State* state, Py_ssize_t position) noexcept nogil:
        cdef Entry* entry = &self.entries[self.entry_indices[position]]
        cdef Py_ssize_t stride = self.cache.stride
        if not entry.row:
            entry.row = self.free_rows.back()
            self.free_rows.pop_back()
            self.prefetch_next(state, entry, self.n_composed_rows)
            self.compose(state, entry, entry.row)
            memcpy(entry.row + stride, entry.row, stride * sizeof(float))
        self.rows[position] = entry.row
        self.set_grad_target(position)
        self.prefetch_input(state, position)

    cdef void leave(self, State* state, Py_ssize_t position) noexcept nogil:
        cdef Entry* entry = &self.entries[self.entry_indices[position]]
        if entry.uses == 1:
            self.release(state, entry)
        entry.uses -= entry.uses > 0

    cdef void finish(self, State* state) noexcept nogil:
        cdef int32_t index
        cdef size_t k
        for index in self.composed:
            if self.entries[index].uses:
                self.release(state, &self.entries[index])
        for k in range(self.syncing.size()):
            index = self.syncing[min(k + 1, self.syncing.size() - 1)]
            queue_prefetch(state, self.cache.get_latest(self.entries[index].cached_row), True)
            queue_prefetch(state, self.cache.get_latest(self.entries[index].cached_row + 1), True)
            self.sync(state, &self.entries[self.syncing[k]])

    def sync_all(self):
        """Sync every word that has a cached vector. No worker may train meanwhile."""
        cdef State state
        cdef Word word
        cdef Entry entry
        self.cache.init_state(&state)
        with nogil:
            for word in self.vocabulary:
                if word.period > 1:
                    entry.cached_row, entry.first = word.cached_row, 0
                    entry.count = self.n_listed = word.count
                    self.cache.find_rows(0, &self.ids[word.start], word.count, self.listed_rows)
                    self.sync(&state, &entry)

    cdef void release(self, State* state, const Entry* entry) noexcept nogil:
        if not self.frozen[entry.word]:
            self.scatter_change(state, entry, entry.row, entry.row + self.cache.stride)
        self.free_rows.push_back(entry.row)

    cdef void sync(self, State* state, const Entry* entry) noexcept nogil:
        """Merge the changes of the cached vector and of its n-grams since their last sync.

        As between two workers, the overlap of the changes counts once. Otherwise the thousands of
        words with one suffix would each add it again, and training would diverge.
        """
        cdef float* cached = self.cache.get_latest(entry.cached_row)
        cdef float* base = self.cache.get_latest(entry.cached_row + 1)
        cdef size_t size = self.cache.stride * sizeof(float)
        self.prefetch_next(state, entry, self.n_listed)
        self.compose(state, entry, self.mean)
        memcpy(self.merged, self.mean, size)
        self.cache.kernel.merge(state, self.merged, cached, base, 1, 1)
        memcpy(cached, self.merged, size)
        memcpy(base, self.merged, size)
        self.scatter_change(state, entry, self.merged, self.mean)

    cdef inline void prefetch_next(
        self, State* state, const Entry* entry, Py_ssize_t stop
    ) noexcept nogil:
        """Prefetch about one more word's rows from the list."""
        cdef Py_ssize_t first = entry.first + entry.count
        self.cache.kernel.prefetch_rows(
            state, self.listed_rows + first, min(entry.count, stop - first)
        )

    cdef inline void compose(self, State* state, const Entry* entry, float* mean) noexcept nogil:
        cdef float** rows = self.listed_rows + entry.first
        self.cache.kernel.gather(state, rows, entry.count, 1.0 / entry.count, mean)

    cdef inline void scatter_change(
        self, State* state, const Entry* entry, float* after, float* before
    ) noexcept nogil:
        """Add `after - before` to each of the word's rows."""
        cdef float* pair[2]
        cdef float[2] signs = [1, -1]
        pair[0], pair[1] = after, before
        self.cache.kernel.combine(state, pair, 2, signs, self.change)
        cdef float** rows = self.listed_rows + entry.first
        self.cache.kernel.scatter(state, rows, entry.count, 1, self.change)
