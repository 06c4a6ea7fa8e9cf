"""Maps between words, rows and vectors. Compiled, since programs call it for every token."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

import numpy as np

from w2v.corpus.tokens import DOT_ABOVE, parse_token, normalize_text, split_words, strip_dot_above
from w2v.errors import SettingError, require
from w2v.settings import resolve_normalization
from w2v.vectors.search.queries import Neighbor, Row, Rows, UnknownWordError, require_list

from w2v.vectors._geometry cimport scale_to_unit
from w2v.vectors._word_list cimport WordList, spell_token


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)

# With this fraction of integer strings, the words are ids. English text has about 0.03.
cdef double MIN_NUMERIC_FRACTION = 0.25


@cython.auto_pickle(False)
cdef class Lookup:
    cdef readonly WordList _list
    cdef public object _source
    cdef readonly Py_ssize_t size
    cdef object normalization
    cdef public object subwords, phrases
    cdef object integer_count  # computed on first use, as is `alias_rows`
    cdef dict alias_rows

    def __init__(self, WordList words not None, source, normalize, subwords):
        self._list, self._source, self.size = words, source, source.shape[1]
        self.normalize, self.subwords = normalize, subwords

    def __len__(self):
        return len(self._list)

    def __iter__(self):
        return map(parse_token, self._list) if self._list.integers else iter(self._list)

    @property
    def normalize(self):
        """How the training text was normalised: False, "full" or "basic"."""
        return self.normalization

    @normalize.setter
    def normalize(self, value):
        self.normalization = resolve_normalization(value)

    @property
    def integers(self):
        """Whether the words are integers. An integer in a query is then a word, and not a row."""
        return self._list.integers

    def use_spellings(self):
        """Return integer words as strings from now on, for a program that prints them."""
        self._list.integers = False
        vars(self).pop("words", None)

    @property
    def spellings(self):
        """The words as a new list of strings, even if they are integers."""
        return list(self._list)

    def __contains__(self, word):
        """Whether the word has a row. With subwords, `get` returns vectors for others too."""
        return self.find_row(word) >= 0

    def __getitem__(self, word):
        """A word's vector, or for a list of words a matrix."""
        if not isinstance(word, str) and isinstance(word, (list, tuple, np.ndarray)):
            return self.stack_vectors(word)
        if (vector := self.get(word)) is None:
            raise UnknownWordError(word, self.close_spellings)
        return vector

    cpdef get(self, word):
        """A word's vector, or None."""
        cdef Py_ssize_t row = self.find_row(word)
        return self._source[row].copy() if row >= 0 else self.compose_vectors([word]).get(word)

    def get_many(self, words):
        """The words that have a vector. Composing subwords is much faster in one batch."""
        require_list(words)
        rows = {word: self.find_row(word) for word in dict.fromkeys(words)}
        composed = self.compose_vectors([word for word, row in rows.items() if row < 0])
        vectors = {
            w: composed.get(w) if row < 0 else self._source[row].copy() for w, row in rows.items()
        }
        return {word: vector for word, vector in vectors.items() if vector is not None}

    def composed(self, words):
        """Those of `words` that have no row, and get their vector from their n-grams."""
        require_list(words)
        if self.subwords is None:
            return []
        return list(self.get_many([word for word in words if self.find_row(word) < 0]))

    def unit_vectors(self, terms):
        """The vectors of terms, scaled to norm 1. A zero vector stays zero."""
        require_list(terms)
        result = self.stack_vectors(list(terms))
        cdef float[:, ::1] units = result
        cdef Py_ssize_t row
        for row in range(units.shape[0]):
            scale_to_unit(&units[row, 0], &units[row, 0], self.size)
        return result

    def join_phrases(self, words):
        """The words, with each phrase that training joined and that has a row as one word."""
        require_list(words)
        joined = list(words)
        if self.phrases is None or len(joined) < 2:
            return joined
        spellings = [str(word) for word in joined]
        if self.normalization:
            spellings = [normalize_text(word, self.normalization) for word in spellings]
        for phrase, start, stop in reversed(list(self.phrases.joiner.find_phrases(spellings))):
            if self._list.find(phrase) >= 0:
                joined[start:stop] = [phrase]
        return joined

    def word(self, row):
        """The word of one row, without building the list `words`."""
        return parse_token(self._list[row]) if self._list.integers else self._list[row]

    def row(self, word):
        """A word's row number, or None."""
        cdef Py_ssize_t row = self.find_row(word)
        return Row(row) if row >= 0 else None

    def rows(self, terms):
        """The rows of those terms that have one. As `candidates`, they need no second lookup."""
        require_list(terms)
        cdef bint has_integer_words = self._has_integer_words()
        if isinstance(terms, Rows if has_integer_words else np.ndarray) and terms.dtype == np.int64:
            require(bool(np.all((terms >= 0) & (terms < len(self)))), "a row is out of range")
            rows = np.ascontiguousarray(terms)
        else:
            if isinstance(terms, range) and not has_integer_words:
                terms = map(Row, terms)
            rows = np.array([self.find_term_row(term) for term in terms], np.int64)
            rows = rows[rows >= 0]
        return rows.view(Rows) if has_integer_words else rows

    cpdef bint _has_integer_words(self) except -1:
        """Whether the words are integers, or were integers before a text file made them strings."""
        if self.integer_count is None:
            self.integer_count = self._list.count_integers()
        return self._list.integers or self.integer_count >= MIN_NUMERIC_FRACTION * len(self)

    def _resolve_term(self, term):
        """A term's row number, or its vector if it has no row."""
        cdef Py_ssize_t row = self.find_term_row(term)
        return row if row >= 0 else term if isinstance(term, np.ndarray) else self[term]

    def _list_neighbors(self, const int64_t[:, ::1] rows, const float[:, ::1] scores, float floor):
        cdef Py_ssize_t query, rank, row
        cdef float score
        cdef list answers = [], answer
        for query in range(rows.shape[0]):
            answer = []
            for rank in range(rows.shape[1]):
                row, score = rows[query, rank], scores[query, rank]
                if row >= 0 and score >= floor:
                    answer.append(create_neighbor(self._list.get_token(row), score))
            answers.append(answer)
        return answers

    cdef Py_ssize_t find_row(self, word) except -2:
        """The row of a word or a `Row`, or -1. A plain integer is never a row number here."""
        if not isinstance(word, str) and isinstance(word, (int, np.integer)):
            if isinstance(word, Row):
                return self.check_row(word)
            if self._has_integer_words():
                word = spell_token(word)
            elif self._list.find(spell_token(word)) >= 0:
                raise create_ambiguity_error(word)
        cdef Py_ssize_t row = self.find_spelling(word)
        if row < 0 and self.normalization:
            word = normalize_text(word, self.normalization)
            row = self.find_spelling(word)
        if row < 0 and self.phrases is not None and " " in word:
            if len(joined := self.join_phrases(split_words(word))) == 1:
                return self.find_row(joined[0])
        return row

    cdef Py_ssize_t find_spelling(self, word) except -2:
        """An İ that `str.lower` lowered matches a plain i, whichever of them has the row."""
        cdef Py_ssize_t row = self._list.find(word)
        if row >= 0:
            return row
        if self.alias_rows is None:
            dotted = reversed(self._list.find_rows_containing(DOT_ABOVE))
            self.alias_rows = {strip_dot_above(self._list.get_word(row)): row for row in dotted}
        if DOT_ABOVE in word:
            word = strip_dot_above(word)
            if (row := self._list.find(word)) >= 0:
                return row
        return self.alias_rows.get(word, -1)

    cdef Py_ssize_t find_term_row(self, term) except -2:
        """The row of a word, an integer or a vector, or -1."""
        if isinstance(term, str) or isinstance(term, Row):
            return self.find_row(term)
        if not isinstance(term, int) and not isinstance(term, np.integer):
            if isinstance(term, np.ndarray) and term.shape == (self.size,):
                return -1
            raise SettingError(
                f"expected a word, a row or a vector of {self.size} values, found {term!r:.60}"
            )
        if self._list.integers:
            return self.find_row(term)
        cdef Py_ssize_t word_row = self._list.find(str(int(term)))
        if word_row < 0 and not self._has_integer_words():
            return self.check_row(term)
        if word_row != term and 0 <= term < len(self):
            raise create_ambiguity_error(term)
        return word_row

    cdef Py_ssize_t check_row(self, row) except -2:
        if not 0 <= row < len(self):
            raise SettingError(f"there is no row {row} in {len(self)} rows")
        return row

    cdef stack_vectors(self, terms):
        cdef Py_ssize_t row
        result = np.empty((len(terms), self.size), np.float32)
        for index, term in enumerate(terms):
            row = self.find_term_row(term)
            result[index] = self._source[row] if row >= 0 else self._resolve_term(term)
        return result

    cdef dict compose_vectors(self, list words):
        if self.subwords is None:
            return {}
        spellings = [spell_token(word) for word in words]
        if self.normalization:
            spellings = [normalize_text(word, self.normalization) for word in spellings]
        return dict(zip(words, self.subwords.compose(spellings), strict=True))


cdef create_ambiguity_error(integer):
    return SettingError(
        f"the integer {integer} is ambiguous, since these words are strings that include integers;"
        f' pass "{integer}" for the word, or w2v.Row({integer}) for the row'
    )


cdef object new_tuple = tuple.__new__


cdef inline create_neighbor(word, float similarity):
    result = new_tuple(Neighbor, (word, similarity))
    # It cannot be in a cycle. The collector untracks plain tuples itself, but not subclasses.
    PyObject_GC_UnTrack(<PyObject*>result)
    return result
