"""The compiled loops of the n-gram trie, which count, smooth and search its levels."""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset
from libcpp.algorithm cimport upper_bound

import numpy as np

from w2v.lm import language_model


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)
    int leading_zeros "__builtin_clzll"(uint64_t bits)

cdef enum:
    LOOK_AHEAD = 32
    BATCH = 512
    MAX_STEPS = 32

cdef struct Occurrence:
    uint32_t position  # of the n-gram's first word in the text
    uint32_t node

cdef struct Search:
    uint32_t first  # of the nodes that remain
    uint32_t size
    int32_t word
    uint32_t origin  # its index in the batch

cdef uint32_t NO_NODE = 0xFFFFFFFFU
cdef int32_t END = language_model.END, START = language_model.START
NOT_FOUND = NO_NODE
OCCURRENCE = np.dtype([("position", np.uint32), ("node", np.uint32)])


def bincount(const uint32_t[::1] values, size_t size):
    """`np.bincount` for values under `size`, without its 64-bit copies."""
    result = np.zeros(size, np.uint32)
    cdef uint32_t[::1] counts = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            counts[values[i]] += 1
    return result


cdef class NgramCounter:
    """Counts the n-grams of each length in sorted order, in linear time, from the unigrams on.

    `text` is an END, then sentences from START to END. An n-gram has a count, and the nodes of its
    first (`parents`) and last (`suffixes`) n - 1 words. Distributing the sorted occurrences of the
    (n - 1)-grams into one bucket per preceding word leaves the n-grams sorted too.
    """

    cdef:
        readonly object counts, parents, suffixes
        const int32_t[::1] text
        Occurrence[::1] occurrences  # sorted by node
        Occurrence[::1] buckets
        uint32_t[::1] bucket_starts
        uint32_t[::1] first_nodes  # for each word, the first n-gram that starts with it

    def __init__(self, text, size_t word_count):
        self.text = text
        self.counts = bincount(text[1:].view(np.uint32), word_count)
        self.parents = self.suffixes = np.zeros(word_count, np.uint32)
        self.first_nodes = np.arange(word_count, dtype=np.uint32)
        self.bucket_starts = np.cumsum(self.counts, dtype=np.uint32) - self.counts
        self.occurrences = np.empty(len(text) - 1, OCCURRENCE)
        self.buckets = np.empty(len(text) - 1, OCCURRENCE)

        cdef uint32_t[::1] ends = self.bucket_starts.copy()
        cdef Py_ssize_t position
        cdef int32_t word
        with nogil:
            for position in range(1, self.text.shape[0]):
                word = self.text[position]
                self.occurrences[ends[word]] = Occurrence(position, word)
                ends[word] += 1

    def advance(self):
        """Count the n-grams that are one word longer."""
        cdef uint32_t[::1] ends = self.bucket_starts.copy()
        with nogil:
            self.distribute(ends)
        self.assign_nodes(ends)

    cdef void distribute(self, uint32_t[::1] ends) noexcept nogil:
        cdef Py_ssize_t i, total = self.occurrences.shape[0]
        cdef Occurrence suffix
        cdef int32_t word
        for i in range(total):
            if i + LOOK_AHEAD < total:
                prefetch(&self.text[self.occurrences[i + LOOK_AHEAD].position - 1])
            suffix = self.occurrences[i]
            word = self.text[suffix.position - 1]
            if word != END:
                self.buckets[ends[word]] = Occurrence(suffix.position - 1, suffix.node)
                ends[word] += 1

    cdef assign_nodes(self, const uint32_t[::1] ends):
        """Make a node of each run of one suffix in a bucket."""
        cdef const uint32_t[::1] old_parents = self.parents, old_suffixes = self.suffixes
        # Allocate the upper bound, since untouched pages take no memory.
        arrays = [np.zeros(self.occurrences.shape[0], np.uint32) for _ in range(3)]
        cdef uint32_t[::1] counts = arrays[0], parents = arrays[1], suffixes = arrays[2]
        cdef size_t i, nodes = 0, total = 0
        cdef uint32_t parent, suffix
        cdef Py_ssize_t word
        with nogil:
            for word in range(ends.shape[0]):
                parent, self.first_nodes[word] = self.first_nodes[word], nodes
                for i in range(self.bucket_starts[word], ends[word]):
                    if i + LOOK_AHEAD < ends[word]:
                        prefetch(&old_parents[self.buckets[i + LOOK_AHEAD].node])
                    suffix = self.buckets[i].node
                    if i == self.bucket_starts[word] or suffix != suffixes[nodes - 1]:
                        # The parent's suffix and the suffix's parent are the same middle words.
                        while old_suffixes[parent] != old_parents[suffix]:
                            parent += 1
                        parents[nodes], suffixes[nodes] = parent, suffix
                        nodes += 1
                    counts[nodes - 1] += 1
                    self.occurrences[total] = Occurrence(self.buckets[i].position, nodes - 1)
                    total += 1
        self.occurrences = self.occurrences[:total]
        self.counts, self.parents, self.suffixes = [array[:nodes] for array in arrays]


def interpolate(
    const uint32_t[::1] children,
    const uint32_t[::1] counts,
    const double[::1] discounts,
    float[::1] probabilities,
):
    """Turn `probabilities` from those of the n-grams' suffixes into their own.

    p(word | context) = (count - discount) / total + backoff * p(word | shorter context), where a
    context's back-off weight is the discounted fraction of its total. Returns those weights.
    """
    result = np.ones(children.shape[0] - 1, np.float32)
    cdef float[::1] backoffs = result
    cdef Py_ssize_t context
    cdef size_t node
    cdef double total, discounted, remainder
    with nogil:
        for context in range(backoffs.shape[0]):
            total = discounted = 0
            for node in range(children[context], children[context + 1]):
                total += counts[node]
                discounted += discounts[min(counts[node], 3U)]
            for node in range(children[context], children[context + 1]):
                remainder = counts[node] - discounts[min(counts[node], 3U)]
                probabilities[node] = (remainder + discounted * probabilities[node]) / total
            if total:
                backoffs[context] = discounted / total
    return result


cdef inline int bit_length(uint64_t value) noexcept nogil:
    return 63 - leading_zeros(2 * value + 1)


cdef class Step:
    """Maps the nodes of one level to those of the next.

    In a large model nearly every access misses the cache. So a batch of binary searches advances
    in lockstep, and each prefetches its next value.
    """

    cdef:
        const uint32_t[::1] children
        const float[::1] log_backoffs
        const int32_t[::1] last_words
        const float[::1] log_probabilities

    def __init__(self, shorter, longer):
        self.children, self.log_backoffs = shorter.children, shorter.log_backoffs
        self.last_words, self.log_probabilities = longer.last_words, longer.log_probabilities

    def find(self, const uint32_t[::1] parents, const int32_t[::1] words):
        """The node that continues each parent with its word, or NOT_FOUND."""
        result = np.empty(parents.shape[0], np.uint32)
        cdef uint32_t[::1] nodes = result
        cdef Py_ssize_t first = 0, count, total = parents.shape[0]
        with nogil:
            while first < total:
                count = min(BATCH, total - first)
                self.search(&parents[first], &words[first], count, &nodes[first])
                first += BATCH
        return result

    def find_parents(self, const uint32_t[::1] nodes):
        """The parent of each of `nodes`, which are in ascending order."""
        result = np.empty(nodes.shape[0], np.uint32)
        cdef uint32_t[::1] parents = result
        cdef const uint32_t* offsets = &self.children[0]
        cdef const uint32_t* after
        cdef Py_ssize_t i
        with nogil:
            after = upper_bound(offsets, offsets + self.children.shape[0], nodes[0])
            for i in range(nodes.shape[0]):
                while after[0] <= nodes[i]:
                    after += 1
                parents[i] = after - offsets - 1
        return result

    cdef void search(
        self, const uint32_t* parents, const int32_t* words, int count, uint32_t* nodes
    ) noexcept nogil:
        """Binary searches, sorted so that those with steps still to go are the first ones."""
        cdef Search[BATCH] searches
        cdef int[BATCH] steps
        cdef int[MAX_STEPS + 1] ends  # of the searches with each number of steps
        cdef const int32_t* last_words = &self.last_words[0]
        cdef const uint32_t* children = &self.children[0]
        cdef Search* item
        cdef int i, step, offset = 0
        cdef uint32_t size
        for i in range(count):
            prefetch(&children[parents[i]])
        memset(ends, 0, sizeof(ends))
        for i in range(count):
            nodes[i] = NO_NODE
            size = children[parents[i] + 1] - children[parents[i]]
            steps[i] = bit_length(size)
            ends[steps[i]] += 1
            prefetch(last_words + children[parents[i]] + size // 2)
        for step in range(MAX_STEPS, -1, -1):
            ends[step], offset = offset, offset + ends[step]
        for i in range(count):
            size = children[parents[i] + 1] - children[parents[i]]
            searches[ends[steps[i]]] = Search(children[parents[i]], size, words[i], i)
            ends[steps[i]] += 1

        for step in range(MAX_STEPS, 0, -1):
            for i in range(ends[step]):
                item = &searches[i]
                size = item.size // 2
                item.first += size * (last_words[item.first + size] <= item.word)
                item.size -= size
                prefetch(last_words + item.first + item.size // 2)
        for i in range(ends[1]):
            item = &searches[i]
            nodes[item.origin] = item.first | NO_NODE * (last_words[item.first] != item.word)

    cdef Py_ssize_t refine(
        self,
        const int32_t* ids,
        float* scores,
        size_t* positions,
        uint32_t* contexts,
        Py_ssize_t total,
    ) noexcept nogil:
        """Rescore the tokens at `positions`, whose contexts are nodes of the shorter level.

        Leaves the tokens whose context is in the longer level too, and returns their number.
        """
        cdef int32_t[BATCH] words
        cdef uint32_t[BATCH] nodes
        cdef Py_ssize_t first = 0, retained = 0
        cdef const float* sources[BATCH]
        cdef const float* choices[2]
        cdef size_t position
        cdef int i, count, hit
        while first < total:
            count = min(BATCH, total - first)
            for i in range(count):
                words[i] = ids[positions[first + i]]
            self.search(contexts + first, words, count, nodes)
            # Branchless, since hits and misses are unpredictable.
            for i in range(count):
                choices[0] = &self.log_backoffs[contexts[first + i]]
                choices[1] = &self.log_probabilities[0] + nodes[i]
                sources[i] = choices[<int>(nodes[i] != NO_NODE)]
                prefetch(sources[i])
            for i in range(count):
                position, hit = positions[first + i], nodes[i] != NO_NODE
                scores[position] = scores[position] * (1 - hit) + sources[i][0]
                positions[retained], contexts[retained] = position + 1, nodes[i]
                retained += hit & (words[i] != END)
            first += BATCH
        return retained


def add_contexts(steps, const int32_t[::1] ids, float[::1] scores):
    """Turn the unigram scores of `ids`, which finish with END, into those of the whole model."""
    cdef Py_ssize_t i, total = ids.shape[0]
    cdef size_t[::1] positions = np.arange(total, dtype=np.uintp)
    cdef uint32_t[::1] contexts = np.empty(total, np.uint32)
    cdef Step step
    with nogil:
        for i in range(total):
            contexts[i] = START if i == 0 or ids[i - 1] == END else ids[i - 1]
    for step in steps:
        with nogil:
            total = step.refine(&ids[0], &scores[0], &positions[0], &contexts[0], total)
