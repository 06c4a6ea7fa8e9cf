"""The loops of `Phrases` over lists of tokens: counting candidates, scoring and joining them.

A candidate is two words that are not connector words, with any connector words between them.
"""

from cpython.dict cimport PyDict_SetDefault
from cpython.unicode cimport (
    PyUnicode_AsEncodedString, PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH
)
from libc.math cimport INFINITY, log
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from w2v.corpus.phrases._pairs cimport PairTable, Slot


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    void prefetch "__builtin_prefetch"(const void* address)

cdef extern from "<string_view>":
    """
    static uint64_t hash_bytes(const char* text, size_t length) {
        return std::hash<std::string_view>()({text, length}) | 1;  // 0 is an empty slot
    }
    """
    uint64_t hash_bytes(const char* text, size_t length)

cdef enum:
    PREFETCH_DISTANCE = 8  # items between the prefetch of one and its use

cdef struct Entry:
    uint64_t hash
    size_t start, length  # of its spelling


cpdef double original_scorer(
    double worda_count,
    double wordb_count,
    double bigram_count,
    double len_vocab,
    double min_count,
    double corpus_word_count,
) noexcept:
    """The score of Mikolov et al. (2013), scaled by `len_vocab` as in gensim."""
    if worda_count * wordb_count == 0:
        return -INFINITY
    return (bigram_count - min_count) / (worda_count * wordb_count) * len_vocab


cpdef double npmi_scorer(
    double worda_count,
    double wordb_count,
    double bigram_count,
    double len_vocab,
    double min_count,
    double corpus_word_count,
) noexcept:
    """Normalized pointwise mutual information (Bouma, 2009), or -inf below `min_count`."""
    if bigram_count < min_count:
        return -INFINITY
    cdef double joint = bigram_count / corpus_word_count
    cdef double independent = worda_count / corpus_word_count * (wordb_count / corpus_word_count)
    return log(joint / independent) / -log(joint)


cdef inline bytes encode(text):
    return PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass")


cdef inline object decode(const char* text, size_t length):
    return PyUnicode_DecodeUTF8(text, length, "surrogatepass")


cdef inline double to_double(count) except? -1:
    """Converts an `int` without creating a `float`."""
    return <double> <int64_t> count if type(count) is int else <double> count


cdef inline dict check_dict(table):
    """A typed assignment would refuse a subclass, such as `Counter`."""
    if not isinstance(table, dict):
        raise TypeError(f"vocab and phrasegrams must be dicts, not {type(table).__name__}")
    return <dict> table


cdef class JoinedSentence:
    """A sentence in UTF-8 with the delimiter after each token, so each candidate is a substring."""

    cdef:
        bytes delimiter
        object connector_words
        list tokens
        vector[char] text
        vector[size_t] starts
        vector[Entry] entries

    def __cinit__(self, model):
        self.delimiter = encode(model.delimiter)
        self.connector_words = model.connector_words or None

    cdef load(self, sentence):
        cdef Py_ssize_t index
        cdef size_t end = 0, length, delimiter_length = len(self.delimiter)
        cdef const char* characters
        cdef list tokens = list(sentence)  # a copy, which no callback can resize
        self.tokens = tokens
        self.starts.assign(len(tokens) + 1, 0)
        for index in range(len(tokens)):
            token = tokens[index]
            if not isinstance(token, str):
                raise TypeError(f"a token must be a string, not {token!r:.60}")
            if PyUnicode_IS_ASCII(token):
                characters, length = <char*> PyUnicode_DATA(token), PyUnicode_GET_LENGTH(token)
            else:
                encoded = encode(token)
                characters, length = encoded, len(encoded)
            if end + length + delimiter_length >= self.text.size():
                self.text.resize(2 * (end + length + delimiter_length) + 256)
            memcpy(&self.text[end], characters, length)
            memcpy(&self.text[end + length], <char*> self.delimiter, delimiter_length)
            self.starts[index + 1] = end = end + length + delimiter_length

    cdef inline bint is_connector(self, Py_ssize_t index) except -1:
        return self.connector_words is not None and self.tokens[index] in self.connector_words

    cdef inline size_t get_length(self, Py_ssize_t first, Py_ssize_t last) noexcept:
        return self.starts[last + 1] - self.starts[first] - len(self.delimiter)

    cdef inline Entry create_entry(self, Py_ssize_t first, Py_ssize_t last) noexcept:
        cdef size_t start = self.starts[first], length = self.get_length(first, last)
        return Entry(hash_bytes(&self.text[start], length), start, length)

    cdef inline object spell(self, Py_ssize_t first, Py_ssize_t last):
        return decode(&self.text[self.starts[first]], self.get_length(first, last))

    cdef prefetch_entries(self, PairTable table):
        """List the words and candidates in `entries`, and prefetch their slots in `table`."""
        cdef Py_ssize_t index, first = -1
        cdef Entry entry
        self.entries.clear()
        self.entries.reserve(2 * len(self.tokens))
        for index in range(len(self.tokens)):
            if not self.is_connector(index):
                self.entries.push_back(self.create_entry(index, index))
                if first >= 0:
                    self.entries.push_back(self.create_entry(first, index))
                first = index
        for entry in self.entries:
            prefetch(table.data + table.get_home_slot(entry.hash))


cdef inline double* get_value(Slot* slot) noexcept:
    """The table only copies a slot's 64 bits, so they can hold a double."""
    return <double*> &slot.value


cdef class CompactTable:
    """The counts or scores of words and candidates, with no Python object for any.

    The key is a 63-bit hash of the spelling, so ("a_b", "c") and ("a", "b_c") share a count, as in
    gensim. Among 40 million entries, the probability that any others do is 1e-4.
    """

    cdef:
        readonly int64_t word_count
        bint has_scores
        PairTable table
        string spellings
        vector[Entry] entries  # in order of first appearance

    def __init__(self, scores=None):
        cdef bytes text
        self.table, self.has_scores = PairTable(), scores is not None
        for phrase, score in (scores or {}).items():
            text = encode(phrase)
            self.add_value(text, Entry(hash_bytes(text, len(text)), 0, len(text)), score)

    def __len__(self):
        return self.entries.size()

    def __reduce__(self):
        return dict, (self.add_to({}),)

    cdef inline int add_value(self, const char* text, Entry entry, double value) except -1:
        self.table.reserve(1)
        cdef Slot* slot = self.table.find_or_insert(entry.hash)
        if self.table.size > self.entries.size():
            self.entries.push_back(Entry(entry.hash, self.spellings.size(), entry.length))
            self.spellings.append(text + entry.start, entry.length)
        get_value(slot)[0] += value
        return 0

    def count_sentences(self, sentences, model, double max_size):
        """Consume an iterator. Returns False after a sentence that leaves over `max_size`."""
        cdef JoinedSentence sentence = JoinedSentence.__new__(JoinedSentence, model)
        cdef Entry entry
        for tokens in sentences:
            sentence.load(tokens)
            sentence.prefetch_entries(self.table)
            self.word_count += len(sentence.tokens)
            for entry in sentence.entries:
                self.add_value(sentence.text.data(), entry, 1)
            if self.entries.size() > max_size:
                return False
        return True

    def add_to(self, target, double min_value=-INFINITY):
        """Add the values of `min_value` or more to the dict `target`, and return that."""
        cdef size_t index
        cdef Py_ssize_t size
        cdef Entry entry
        cdef double value
        for index in range(self.entries.size()):
            entry = self.entries[min(index + PREFETCH_DISTANCE, self.entries.size() - 1)]
            prefetch(self.table.data + self.table.get_home_slot(entry.hash))
            entry = self.entries[index]
            value = get_value(self.table.find(entry.hash))[0]
            if value >= min_value:
                key = decode(self.spellings.data() + entry.start, entry.length)
                number = <object> value if self.has_scores else <object> <int64_t> value
                size = len(check_dict(target))
                previous = <object> PyDict_SetDefault(target, key, number)
                if len(target) == size:
                    target[key] = previous + number
        return target


cdef class Matcher:
    """Finds phrases with a model's current attributes. This class calls its `score_candidate`."""

    cdef object model, phrase
    cdef JoinedSentence sentence
    cdef PairTable prefetched  # a large table that scores come from, or None
    cdef double min_phrase_count  # below it, no score can exceed the threshold

    def __cinit__(self, model):
        self.model, self.sentence = model, JoinedSentence.__new__(JoinedSentence, model)

    cdef object score_range(self, Py_ssize_t first, Py_ssize_t last):
        """The score of a phrase, whose spelling is then in `self.phrase`, or else None."""
        tokens = self.sentence.tokens
        self.phrase, score = self.model.score_candidate(
            tokens[first], tokens[last], tokens[first + 1 : last]
        )
        return score

    def score_tokens(self, tokens):
        """The phrase that two or more tokens form and its score, or (None, None)."""
        self.sentence.load(tokens)
        score = self.score_range(0, len(tokens) - 1)
        return (None, None) if score is None else (self.phrase, score)

    def export_phrases(self, counts):
        """The entries that are phrases when split at every delimiter, with their scores."""
        delimiter, phrases = self.model.delimiter, {}
        if isinstance(counts, CompactTable):
            counts = counts.add_to({}, self.min_phrase_count)
        for key, count in check_dict(counts).items():
            if to_double(count) >= self.min_phrase_count and delimiter in key:
                phrase, score = self.score_tokens(key.split(delimiter))
                if score is not None:
                    phrases[phrase] = score
        return phrases

    def join_phrases(self, sentence, dict scores=None):
        """Join phrases from the left. `scores` receives their scores, by index in the result."""
        self.sentence.load(sentence)
        if self.prefetched is not None:
            self.sentence.prefetch_entries(self.prefetched)
        cdef list tokens = self.sentence.tokens, joined = []
        cdef Py_ssize_t index, first = -1
        for index in range(len(tokens)):
            if self.sentence.is_connector(index):
                joined.append(tokens[index])
            elif first < 0 or (score := self.score_range(first, index)) is None:
                joined.append(tokens[index])
                first = index
            else:
                if index > first + 1:
                    del joined[len(joined) - (index - first - 1) :]
                joined[len(joined) - 1], first = self.phrase, -1
                if scores is not None:
                    scores[len(joined) - 1] = score
        return joined


cdef class TableMatcher(Matcher):
    """Looks values up in the model's `_table`, which is a `CompactTable` or a dict."""

    cdef object values
    cdef PairTable table  # None for a dict
    cdef double threshold

    def __cinit__(self, model):
        self.values, self.threshold = model._table, model.threshold
        if isinstance(self.values, CompactTable):
            self.table = (<CompactTable> self.values).table

    cdef double look_up(self, Py_ssize_t first, Py_ssize_t last) except? -1:
        """The value of a word or candidate, or -inf."""
        cdef Slot* slot
        if self.table is not None:
            slot = self.table.find(self.sentence.create_entry(first, last).hash)
            return get_value(slot)[0] if slot.pair else -INFINITY
        key = self.sentence.tokens[first] if first == last else self.sentence.spell(first, last)
        value = check_dict(self.values).get(key)
        return -INFINITY if value is None else to_double(value)

    cdef object apply_threshold(self, double score, Py_ssize_t first, Py_ssize_t last):
        if not score > self.threshold:
            return None
        self.phrase = self.sentence.spell(first, last)
        return score


cdef class FrozenMatcher(TableMatcher):
    cdef object score_range(self, Py_ssize_t first, Py_ssize_t last):
        return self.apply_threshold(self.look_up(first, last), first, last)


cdef class CountMatcher(TableMatcher):
    cdef bint is_original, is_npmi
    cdef double min_count, word_count, entry_count

    def __cinit__(self, model):
        self.prefetched, self.min_count = self.table, model.min_count
        self.word_count, self.entry_count = model.corpus_word_count, len(self.values)
        self.is_original = model.scoring is SCORERS["default"]
        self.is_npmi = model.scoring is SCORERS["npmi"]
        if self.is_npmi or (self.is_original and self.threshold >= 0):
            self.min_phrase_count = self.min_count

    cdef object score_range(self, Py_ssize_t first, Py_ssize_t last):
        cdef double count = self.look_up(first, last), score
        if count <= 0 or count < self.min_phrase_count:
            return None
        cdef double left = self.look_up(first, first), right = self.look_up(last, last)
        if left <= 0 or right <= 0:
            return None
        if self.is_original:
            score = original_scorer(left, right, count, self.entry_count, self.min_count, 0)
        elif self.is_npmi:
            score = npmi_scorer(left, right, count, 0, self.min_count, self.word_count)
        else:
            score = self.model.scoring(
                worda_count=int(left),
                wordb_count=int(right),
                bigram_count=int(count),
                len_vocab=len(self.values),
                min_count=self.model.min_count,
                corpus_word_count=self.model.corpus_word_count,
            )
        return self.apply_threshold(score, first, last)


SCORERS = {"default": original_scorer, "npmi": npmi_scorer}
