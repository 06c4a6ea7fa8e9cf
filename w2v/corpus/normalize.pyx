"""The loops of `normalize`: entities, NFC, URLs, case, punctuation and emoji, in any script."""

import html
import unicodedata

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.unicode cimport PyUnicode_4BYTE_KIND, PyUnicode_FromKindAndData
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, strlen
from libcpp.algorithm cimport find, remove_copy
from libcpp.vector cimport vector


cdef extern from "Python.h" nogil:
    uint32_t Py_UNICODE_TOLOWER(uint32_t code)

cdef extern from "Python.h":
    uint32_t* PyUnicode_AsUCS4(object, uint32_t* buffer, Py_ssize_t length, int nul) except NULL

# These stay between two word characters, in their plain spelling.
JOINERS = {"'": "'", "’": "'", "-": "-", "‐": "-", "‑": "-", "_": "_"}
# Persian and Indic scripts spell with these two invisible characters.
SPELLING_CONTROLS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
# These are decoded in any case and without a semicolon. Others would match in `this&not that`.
COMMON_ENTITIES = ("amp", "lt", "gt", "quot", "nbsp")
# Shapes and dingbats such as ★ and ♡ are used as emoji, though Unicode does not list them.
SYMBOL_CODES = range(0x25A0, 0x27C0)
# The Hangul vowels and finals, and two Kirat Rai vowels, compose though they are not marks.
COMPOSING_LETTERS = frozenset([*range(0x1161, 0x11C3), 0x16D67, 0x16D68])

cdef enum:
    SPACE = 0x20
    FIRST_MARK = 0x300
    ZERO_WIDTH_JOINER = 0x200D
    KEYCAP = 0x20E3
    EMOJI_SELECTOR = 0xFE0F
    FIRST_CJK = 0x2E80
    CHARACTERS = 0x110000
    # A mapping is a code point, with flags above its bits.
    CODE_MASK = (1 << 21) - 1
    IN_WORD = 1 << 21
    JOINS = 1 << 22
    DELETED = 1 << 23
    EMOJI = 1 << 24
    EXTENDS_WORD = 1 << 25  # deleted unless it follows a word character
    COMPOSES = 1 << 26  # NFC may change it, or join it to the previous character
    MARKS_URL = 1 << 27
    # Limits in characters, which keep the time linear.
    MAX_PART_LENGTH = 40  # of a word that is matched inside a token
    MAX_TOKEN_RADIUS = 100  # to each side, in the search for a known word that stays undecoded
    MAX_ENTITY_LENGTH = 32
    MAX_CLUSTER_LENGTH = 32
    MAX_SCHEME_LENGTH = 16
    LANE_COUNT = 32  # characters in a vectorized loop; GCC would unroll a shorter one instead
    MAX_POOLED_LENGTH = 1 << 19
    MAX_POOLED_BUFFERS = 8
    CACHE_SIZE = 1 << 16

cdef enum Mode:
    BASIC
    FULL
    FULL_LOWER

cdef enum Conversion:
    ENTITY = 1
    NFC
    NFC_LOWER

# What each character becomes in each mode. Filled on demand, since all would take a second.
cdef uint32_t[3][CHARACTERS] mappings
# Results of `convert_span`: the high bits of a hash, and the character or 0 for no change.
# An entry is one machine word, so threads share the cache without a lock.
cdef uint64_t[CACHE_SIZE] conversion_cache


cdef struct Text:
    const uint32_t* codes
    Py_ssize_t length
    Mode mode

cdef struct Span:
    Py_ssize_t start
    Py_ssize_t stop


@cython.final
cdef class Buffer:
    """Uninitialized code points, so the pages of unused capacity cost nothing."""

    cdef uint32_t* codes
    cdef Py_ssize_t length, capacity

    def __dealloc__(self):
        PyMem_RawFree(self.codes)

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        """Make the buffer empty, with at least this capacity."""
        self.length = 0
        if capacity >= self.capacity:
            PyMem_RawFree(self.codes)
            self.codes, self.capacity = <uint32_t*>PyMem_RawMalloc(4 * capacity + 4), 0
            if not self.codes:
                raise MemoryError
            self.capacity = capacity + 1
        return 0

    cdef Text load(self, str text, Mode mode) except *:
        self.reserve(len(text))
        return Text(PyUnicode_AsUCS4(text, self.codes, self.capacity, 0), len(text), mode)

    cdef inline void append(self, Text text, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        memcpy(self.codes + self.length, text.codes + start, 4 * (stop - start))
        self.length += stop - start

    cdef inline void push(self, uint32_t code) noexcept nogil:
        self.codes[self.length] = code
        self.length += 1

    cdef inline bint finish(self, Text* text, Py_ssize_t position) noexcept nogil:
        """If there were edits, which end at `position`, append the rest and point `text` here."""
        if position:
            self.append(text[0], position, text.length)
            text.codes, text.length = self.codes, self.length
        return position > 0


# Buffers are reused, since the page faults of new ones take as long as the loops.
cdef list buffer_pool = []


cdef inline Buffer acquire_buffer():
    return buffer_pool.pop() if buffer_pool else Buffer()


def separate_words(
    str text not None, bint full, PunctuatedWords known_words=None, bint lower=False
):
    """Replace punctuation by spaces, except inside `known_words`. Line ends are preserved.

    `full` also decodes entities, composes to NFC, drops URLs and puts spaces around each emoji.
    With it, `lower` lowers every letter but Σ, whose lower case depends on its context.
    """
    cdef Buffer source = acquire_buffer(), target = acquire_buffer()
    cdef Text view = source.load(text, BASIC if not full else FULL_LOWER if lower else FULL)
    cdef vector[Span] words
    cdef Py_ssize_t position = 0
    cdef Span word
    cdef bint is_edited
    if full and "&" in text:
        target.reserve(view.length)
        with nogil:
            is_edited = decode_entities(&view, known_words, target)
        if is_edited:
            source, target = target, source
    if full:
        target.reserve(3 * view.length)  # the maximum expansion of NFC
        with nogil:
            is_edited = compose_and_drop_urls(&view, known_words, target)
        if is_edited:
            source, target = target, source
    target.reserve(3 * view.length + 1)  # each character may gain a space on both sides
    with nogil:
        if known_words is not None:
            known_words.find_all(view, words)
        target.push(SPACE)  # so that every character has a predecessor
        for word in words:
            blank_span(view, Span(position, word.start), target)
            target.push(SPACE)
            target.append(view, word.start, word.stop)
            target.push(SPACE)
            position = word.stop
        blank_span(view, Span(position, view.length), target)
    result = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, target.codes + 1, target.length - 1)
    if len(text) <= MAX_POOLED_LENGTH and len(buffer_pool) < MAX_POOLED_BUFFERS:
        buffer_pool.extend((source, target))
    return result


cdef bint decode_entities(Text* view, PunctuatedWords known_words, Buffer out) except -1 nogil:
    cdef Text text = view[0]
    cdef Py_ssize_t i = 0, position = 0, stop
    cdef uint32_t* last
    while i < text.length:
        i = find(text.codes + i, text.codes + text.length, <uint32_t>c'&') - text.codes
        stop = find_entity_end(text, i + 1)
        if stop == i + 1 or known_words is not None and known_words.has_word_at(text, i):
            i += 1
            continue
        out.append(text, position, i)
        position = i
        if convert_span(text, Span(i + 1, stop), ENTITY, out):
            # Text that was escaped again has `&amp;quot;` for `&quot;`.
            while out.codes[out.length - 1] == c'&':
                position, stop = stop, find_entity_end(text, stop)
                out.length -= 1
                if not convert_span(text, Span(position, stop), ENTITY, out):
                    out.push(c'&')
                    stop = position
                    break
            position, last = stop, out.codes + out.length - 1
            # JavaScript escapes an emoji as two UTF-16 surrogates.
            if 0xDC00 <= last[0] < 0xE000:
                if out.length > 1 and 0xD800 <= (last - 1)[0] < 0xDC00:
                    (last - 1)[0] = 0x10000 + ((last - 1)[0] - 0xD800 << 10) + last[0] - 0xDC00
                    out.length -= 1
                else:
                    last[0] = SPACE  # it would be encoded as an invalid byte
        i = stop
    return out.finish(view, position)


cdef inline Py_ssize_t find_entity_end(Text text, Py_ssize_t start) noexcept nogil:
    """The end of the name or number at `start`, with its semicolon if it has one."""
    cdef Py_ssize_t stop = start + (get_code(text, start) == c'#')
    while stop < start + MAX_ENTITY_LENGTH and is_alphanumeric(get_code(text, stop)):
        stop += 1
    return stop + (get_code(text, stop) == c';')


cdef str decode_entity(str name):
    """The characters of the entity `&name`, or `name` itself if there is no such entity."""
    key = name.lower().removesuffix(";")
    digits, base = (key[2:], 16) if key.startswith("#x") else (key[1:], 10)
    if key.startswith("#") and digits and not digits.strip("0123456789abcdef"[:base]):
        code = int(digits, base)
        decoded = chr(code) if 0xD800 <= code < 0xE000 else html.unescape(f"&#{code};") or " "
    elif name.endswith(";") and name in html.entities.html5:
        decoded = html.entities.html5[name]
    else:
        decoded = html.entities.html5[f"{key};"] if key in COMMON_ENTITIES else name
    return " " if decoded in ("\r", "\n") else decoded  # the number of lines must not change


cdef bint compose_and_drop_urls(
    Text* view, PunctuatedWords known_words, Buffer out
) except -1 nogil:
    cdef Text text = view[0]
    cdef Conversion conversion = NFC_LOWER if text.mode == FULL_LOWER else NFC
    cdef Py_ssize_t i = 0, position = 0, cluster_stop = 0, length
    cdef uint32_t mapping
    cdef Span span
    while i < text.length:
        mapping = get_mapping(text, i)
        if not mapping & (COMPOSES | MARKS_URL):
            i = skip_inert(text, i + 1)
        elif mapping & MARKS_URL:
            span.start = find_url_start(text, i, position)
            span.stop = find_url_end(text, i) if span.start >= 0 else 0
            if span.stop and not (known_words is not None and known_words.has_word_at(text, i)):
                out.append(text, position, span.start)
                out.push(SPACE)
                position = span.stop
            i = max(i + 1, span.stop)
        else:
            span = Span(max(i - 1, position, cluster_stop), i + 1)
            while span.stop < min(text.length, i + MAX_CLUSTER_LENGTH):
                if not get_mapping(text, span.stop) & COMPOSES:
                    break
                span.stop += 1
            # Convert at the offset that the cluster would have, and copy the gap only if needed.
            length = out.length
            out.length += span.start - position
            if convert_span(text, span, conversion, out) and not (
                known_words is not None and known_words.has_word_at(text, i)
            ):
                memcpy(out.codes + length, text.codes + position, 4 * (span.start - position))
                position = span.stop
            else:
                out.length = length
            i = cluster_stop = span.stop
    return out.finish(view, position)


cdef inline Py_ssize_t skip_inert(Text text, Py_ssize_t i) noexcept nogil:
    """The next index whose character may mark a URL or compose, or else the end."""
    cdef const uint32_t* table = mappings[<int>text.mode]
    cdef int32_t code, following, has_candidate = 0
    cdef Py_ssize_t j
    while i + LANE_COUNT < text.length and text.codes[i] < FIRST_MARK:
        for j in range(LANE_COUNT):  # vectorized by the compiler
            code, following = text.codes[i + j], text.codes[i + j + 1]
            has_candidate |= (code >= FIRST_MARK) | (code == c'.') & (following > c'/')
            has_candidate |= (code == c':') & (following == c'/')
        if has_candidate:
            break
        i += LANE_COUNT
    while i < text.length and 0 != table[text.codes[i]] < COMPOSES:
        i += 1
    return i


cdef bint convert_span(Text text, Span span, Conversion conversion, Buffer out) except -1 nogil:
    """Append the converted characters of `span`. If they are unchanged, only return False."""
    cdef uint64_t key = extend_hash(0, conversion), entry
    cdef Py_ssize_t i
    for i in range(span.start, span.stop):
        key = extend_hash(key, text.codes[i])
    entry = conversion_cache[key % CACHE_SIZE]
    if (entry ^ key) > CODE_MASK:
        return convert_and_cache(text, span, conversion, out, key)
    if entry & CODE_MASK:
        out.push(entry & CODE_MASK)
    return entry & CODE_MASK != 0


cdef bint convert_and_cache(
    Text text, Span span, Conversion conversion, Buffer out, uint64_t key
) except -1 with gil:
    cdef str result, source = PyUnicode_FromKindAndData(
        PyUnicode_4BYTE_KIND, text.codes + span.start, span.stop - span.start
    )
    cdef uint32_t code = 0
    if conversion == ENTITY:
        result = decode_entity(source)
    else:
        result = unicodedata.normalize("NFC", source)
    if conversion == NFC_LOWER and "Σ" not in result:
        # Some letters have a composed form only in lower case.
        result = unicodedata.normalize("NFC", result.lower().replace("i\u0307", "i"))
    if result != source:
        for code in result:
            out.push(code)
    if result == source or len(result) == 1:
        conversion_cache[key % CACHE_SIZE] = key - (key & CODE_MASK) + code
    return result != source


cdef Py_ssize_t find_url_end(Text text, Py_ssize_t stop) except -1 nogil:
    """The end of the URL that includes index `stop`. A bracket that it did not open ends it."""
    cdef Py_ssize_t depth = 0
    cdef uint32_t code
    while stop < text.length:
        code = text.codes[stop]
        if (<uint32_t>((code | 32) - c'a') < 26) + (<uint32_t>(code - c'-') < 14):
            pass  # one predictable branch for letters, digits and `-./:`
        elif code < 128:
            depth += (code in b"([{") - (code in b")]}")
            if depth < 0 or code <= SPACE or code in b'"<>`':
                break
        elif not get_mapping(text, stop) & IN_WORD:
            break
        elif code >= FIRST_CJK and is_alphanumeric(text.codes[stop - 1]):
            break  # these scripts put no space after a URL
        stop += 1
    return stop


cdef inline Py_ssize_t find_url_start(
    Text text, Py_ssize_t mark, Py_ssize_t min_start
) noexcept nogil:
    """The start of `scheme://`, of `www.host`, or of a host with a path as in `bit.ly/`; or -1.

    `mark` is the index of its colon or full stop.
    """
    cdef Py_ssize_t start = mark
    if text.codes[mark] == c':':
        if not has_prefix(text, mark, "://"):
            return -1
        start -= 4 + has_prefix(text, mark - 1, "s")
        if start >= min_start and has_prefix(text, start, "http"):
            return start  # even with no space before it
        start = mark
        while start > min_start and is_alphanumeric(text.codes[start - 1]):
            start -= 1
        if 1 < mark - start <= MAX_SCHEME_LENGTH and get_code(text, mark + 3) > SPACE:
            return start
        return -1
    if not (is_alphanumeric(get_code(text, mark - 1)) and get_code(text, mark + 1) > c'/'):
        return -1
    if mark - 3 >= min_start and has_prefix(text, mark - 3, "www"):
        if not is_alphanumeric(get_code(text, mark - 4)):
            return mark - 3
    if not has_domain_and_path(text, mark + 1):
        return -1
    while start > min_start and (
        is_alphanumeric(text.codes[start - 1])
        or text.codes[start - 1] in b".-" and is_alphanumeric(get_code(text, start - 2))
    ):
        start -= 1
    return start


cdef inline bint has_domain_and_path(Text text, Py_ssize_t i) noexcept nogil:
    """Only common domains and those of link shorteners count, so that `node.js/react` stays."""
    cdef const char* domains = "com/\0org/\0gov/\0edu/\0co/\0ly/\0gl/\0be/\0"
    while domains[0] and not has_prefix(text, i, domains):
        domains += strlen(domains) + 1
    return domains[0] != 0


cdef int blank_span(Text text, Span span, Buffer target) except -1 nogil:
    """Append a part of the text without its punctuation."""
    cdef uint32_t* out = target.codes + target.length
    cdef uint32_t mapping, previous = SPACE
    cdef uint32_t selector = EMOJI_SELECTOR  # keyboards differ in whether they write it
    cdef Py_ssize_t i = span.start, start, next_attempt = 0
    text.length = span.stop
    while i < span.stop:
        if next_attempt <= i < span.stop - LANE_COUNT and not previous & JOINS:
            if blank_ascii(text.codes + i, out, previous & IN_WORD != 0, text.mode == FULL_LOWER):
                i, out = i + LANE_COUNT, out + LANE_COUNT
                previous = get_mapping(text, i - 1) & IN_WORD  # a joiner here is already decided
                continue
            next_attempt = i + LANE_COUNT
        mapping = get_mapping(text, i)
        i += 1
        if (mapping | previous) & (JOINS | DELETED | EMOJI | EXTENDS_WORD):
            if mapping & EMOJI:
                start = i - 1
                if text.codes[start] == KEYCAP:
                    start -= 1 + (get_code(text, start - 1) == EMOJI_SELECTOR)
                    if start < span.start or text.codes[start] not in b"0123456789#*":
                        continue
                    out -= 1  # the key was written as a digit or a space
                if (out - 1)[0] in b"'-_":
                    (out - 1)[0] = SPACE
                i = find_emoji_end(text, i)
                out[0] = SPACE
                out = remove_copy(text.codes + start, text.codes + i, out + 1, selector)
                mapping = SPACE
            elif mapping & DELETED or mapping & EXTENDS_WORD and not previous & IN_WORD:
                continue
            elif previous & JOINS and not mapping & IN_WORD:
                (out - 1)[0] = SPACE
            if mapping & JOINS and not previous & IN_WORD:
                mapping = SPACE
        out[0], previous = mapping & CODE_MASK, mapping
        out += 1
    if previous & JOINS:
        (out - 1)[0] = SPACE
    target.length = out - target.codes
    return 0


cdef inline bint blank_ascii(
    const uint32_t* codes, uint32_t* out, bint follows_word, bint lower
) noexcept nogil:
    """Map LANE_COUNT characters in vectorized loops. False unless they and the next are ASCII."""
    cdef uint8_t[LANE_COUNT] narrow
    cdef uint8_t[LANE_COUNT + 2] in_word  # shifted by 1, with the neighbour on each side
    cdef uint8_t code, is_letter, is_joiner, is_kept, case_bit = 32 * lower
    cdef uint32_t all_bits = codes[LANE_COUNT]
    cdef Py_ssize_t j
    for j in range(LANE_COUNT):
        all_bits |= codes[j]
    if all_bits >= 128:
        return False
    for j in range(LANE_COUNT):
        code = codes[j]
        is_letter = <uint8_t>((code | 32) - c'a') < 26
        narrow[j] = code | case_bit & -is_letter
        in_word[j + 1] = is_letter | (<uint8_t>(code - c'0') < 10)
    in_word[0], in_word[LANE_COUNT + 1] = follows_word, is_alphanumeric(codes[LANE_COUNT])
    for j in range(LANE_COUNT):
        code = narrow[j]
        # Sums, since GCC turns a union of comparisons into a branch.
        is_joiner = (code == c"'") + (code == c'-') + (code == c'_')
        is_kept = in_word[j + 1] | is_joiner & in_word[j] & in_word[j + 2]
        is_kept += (code == c'\n') + (code == c'\r')
        out[j] = <uint8_t>(code & -is_kept | SPACE & (is_kept - 1))
    return True


cdef Py_ssize_t find_emoji_end(Text text, Py_ssize_t i) except -1 nogil:
    """The end of the emoji sequence whose first character is before index `i`."""
    cdef uint32_t code, previous = text.codes[i - 1]
    if is_flag_letter(previous) and is_flag_letter(get_code(text, i)):
        return i + 1
    while i < text.length:
        code = text.codes[i]
        if code == ZERO_WIDTH_JOINER and i + 1 < text.length and get_mapping(text, i + 1) & EMOJI:
            i += 2
        elif code == EMOJI_SELECTOR or code != previous and is_skin_tone(code):
            i += 1
        elif 0xE0020 <= code <= 0xE007F:  # the tags that spell a region's flag
            i += 1
        else:
            break
        if code != EMOJI_SELECTOR:
            previous = text.codes[i - 1]
    return i


@cython.final
cdef class PunctuatedWords:
    """The known words that normalising would change, such as `c++`. Threads may share it.

    A word matches as written or in lower case, as a whole token or between a token's other
    punctuation: in `(C++),` and in `c++/c#`.
    """

    cdef vector[uint64_t] slots  # an open-addressed table of their hashes; 0 is free
    cdef vector[uint8_t] is_mark  # by character: whether any of the words would lose it

    def __init__(self, words, bint full):
        cdef Buffer buffer = Buffer()
        cdef vector[uint64_t] hashes
        cdef Text view
        cdef Py_ssize_t i
        cdef uint64_t word_hash
        cdef uint32_t code, mapping
        cdef bint is_changed, may_compose
        self.is_mark.resize(CHARACTERS)
        for word in words:
            view = buffer.load(word, FULL if full else BASIC)
            if view.length and get_mapping(view, 0) & EMOJI and chr(EMOJI_SELECTOR) not in word:
                if find_emoji_end(view, 1) == view.length:
                    continue
            word_hash, is_changed, may_compose = 0, False, False
            for i in range(view.length):
                code, mapping = view.codes[i], get_mapping(view, i)
                word_hash = extend_hash(word_hash, code)
                may_compose |= mapping & COMPOSES != 0
                if not is_in_word(view, i) or mapping & CODE_MASK != code:
                    is_changed, self.is_mark[code] = True, not is_separator(code)
            if is_changed or may_compose and not unicodedata.is_normalized("NFC", word):
                hashes.push_back(word_hash)
        self.slots.resize(<size_t>4 << int(hashes.size()).bit_length())
        for word_hash in hashes:
            self.slots[self.find_slot(word_hash)] = word_hash

    cdef int find_all(self, Text text, vector[Span]& spans) except -1 nogil:
        cdef const uint8_t* is_mark = self.is_mark.data()
        cdef Py_ssize_t i = 0
        cdef Span token
        while i < text.length:
            if is_mark[text.codes[i]]:
                token = find_token_span(text, i, text.length)
                self.find_in(text, token, spans)
                i = token.stop
            i += 1
        return 0

    cdef int find_in(self, Text text, Span token, vector[Span]& spans) except -1 nogil:
        """The whole token, or else the longest words from the left."""
        cdef Py_ssize_t start = token.start, stop
        while start < token.stop:
            stop = self.find_longest(text, token, start)
            if stop > start:
                spans.push_back(Span(start, stop))
            while stop < token.stop and is_in_word(text, stop):
                stop += 1
            start = stop + 1
        return 0

    cdef Py_ssize_t find_longest(self, Text text, Span token, Py_ssize_t start) except -1 nogil:
        """Where the longest word from `start` stops. Marks alone count only as a whole token."""
        cdef bint is_first = start == token.start, has_letter = False, is_word
        cdef Py_ssize_t limit = token.stop if is_first else min(token.stop, start + MAX_PART_LENGTH)
        cdef Py_ssize_t best = start, stop
        cdef uint64_t exact = 0, lower = 0
        cdef uint32_t code
        for stop in range(start + 1, limit + 1):
            code = text.codes[stop - 1]
            exact, lower = extend_hash(exact, code), extend_hash(lower, lower_code(code))
            has_letter |= get_mapping(text, stop - 1) & IN_WORD != 0
            if stop == token.stop:
                is_word = has_letter or is_first
            else:
                is_word = has_letter and not is_in_word(text, stop)
            if is_word and (self.contains(exact) or lower != exact and self.contains(lower)):
                best = stop
        return best

    cdef bint has_word_at(self, Text text, Py_ssize_t i) except -1 nogil:
        """Whether the token around index `i` is one of the words, or else its letters are."""
        cdef Span token = find_token_span(text, i, MAX_TOKEN_RADIUS), letters = Span(i, i)
        while letters.start > token.start and is_in_word(text, letters.start - 1):
            letters.start -= 1
        while letters.stop < token.stop and is_in_word(text, letters.stop):
            letters.stop += 1
        return (
            self.find_longest(text, token, token.start) == token.stop
            or i < letters.stop == self.find_longest(text, letters, letters.start)
        )

    cdef inline bint contains(self, uint64_t word_hash) noexcept nogil:
        return self.slots[self.find_slot(word_hash)] != 0

    cdef inline size_t find_slot(self, uint64_t word_hash) noexcept nogil:
        """The slot that holds `word_hash`, or else the free one where it belongs."""
        cdef size_t mask = self.slots.size() - 1
        cdef size_t index = word_hash & mask
        while self.slots[index] and self.slots[index] != word_hash:
            index = (index + 1) & mask
        return index


cdef inline uint32_t get_code(Text text, Py_ssize_t i) noexcept nogil:
    """The character at index `i`, or a space outside the text."""
    return text.codes[i] if 0 <= i < text.length else <uint32_t>SPACE


cdef inline uint32_t get_mapping(Text text, Py_ssize_t i) except 0 nogil:
    cdef uint32_t* entry = &mappings[<int>text.mode][text.codes[i]]
    if not entry[0]:
        entry[0] = compute_mapping(text.codes[i], text.mode)
    return entry[0]


cdef inline bint has_prefix(Text text, Py_ssize_t i, const char* prefix) noexcept nogil:
    """Whether the text at index `i` starts with the lower-case ASCII `prefix`, in any case."""
    while prefix[0] and lower_code(get_code(text, i)) == <uint32_t>prefix[0]:
        i, prefix = i + 1, prefix + 1
    return not prefix[0]


cdef inline bint is_alphanumeric(uint32_t code) noexcept nogil:
    return c'a' <= code | 32 <= c'z' or c'0' <= code <= c'9'


cdef inline bint is_flag_letter(uint32_t code) noexcept nogil:
    return 0x1F1E6 <= code <= 0x1F1FF


cdef inline bint is_skin_tone(uint32_t code) noexcept nogil:
    return 0x1F3FB <= code <= 0x1F3FF


cdef inline bint is_in_word(Text text, Py_ssize_t i) except -1 nogil:
    """False where `blank_span` writes a space."""
    cdef uint32_t mapping = get_mapping(text, i)
    if mapping & JOINS and 0 < i < text.length - 1:
        return get_mapping(text, i - 1) & get_mapping(text, i + 1) & IN_WORD != 0
    return mapping & (IN_WORD | DELETED) != 0


cdef inline uint32_t lower_code(uint32_t code) noexcept nogil:
    return code | 32 * (c'A' <= code <= c'Z') if code < 128 else Py_UNICODE_TOLOWER(code)


cdef inline bint is_separator(uint32_t code) noexcept nogil:
    return code == SPACE or code == c'\n' or code == c'\t' or code == c'\r'


cdef inline Span find_token_span(Text text, Py_ssize_t i, Py_ssize_t radius) noexcept nogil:
    cdef Span token = Span(i, i)
    while token.start > i - radius and not is_separator(get_code(text, token.start - 1)):
        token.start -= 1
    while token.stop < i + radius and not is_separator(get_code(text, token.stop)):
        token.stop += 1
    return token


cdef inline uint64_t extend_hash(uint64_t word_hash, uint32_t code) noexcept nogil:
    word_hash = (word_hash + code + 1) * 0x9E3779B97F4A7C15ULL
    return word_hash ^ (word_hash >> 32)


cdef uint32_t compute_mapping(uint32_t code, Mode mode) except 0 with gil:
    character = chr(code)
    category = unicodedata.category(character)
    cdef uint32_t mapping = compute_basic_mapping(character, category)
    if mode == BASIC:
        return mapping
    if unicodedata.name(character, "").startswith("VARIATION SELECTOR"):
        return DELETED
    if not unicodedata.is_normalized("NFC", character):
        mapping |= COMPOSES
    if code == KEYCAP or is_flag_letter(code) or is_skin_tone(code):
        return code | EMOJI
    if unicodedata.extended_pictographic(character) or category == "So" and code in SYMBOL_CODES:
        return code | EMOJI
    if 0xD800 <= code < 0xDC00:  # half of an emoji, which UTF-8 cannot encode
        return SPACE
    if character in ":.":
        return mapping | MARKS_URL
    if category[0] == "M" or code in COMPOSING_LETTERS:
        mapping |= COMPOSES
    if character in SPELLING_CONTROLS or category == "Me":
        mapping |= EXTENDS_WORD
    if mode == FULL_LOWER and mapping & IN_WORD and character != "Σ":
        mapping += ord(character.lower()[0]) - code  # İ becomes a plain i
    return mapping


cdef uint32_t compute_basic_mapping(str character, str category) except 0:
    if character in JOINERS:
        return ord(JOINERS[character]) | JOINS
    if character in "\r\n":
        return ord(character)
    if character in SPELLING_CONTROLS:
        return ord(character) | IN_WORD
    if category == "Cf" and character != "\N{ZERO WIDTH SPACE}":
        return DELETED  # soft hyphens and direction marks, which a reader does not see
    if category[0] in "PZ" or category in ("Cc", "Cf", "Sc", "Sk", "Sm"):
        return SPACE
    return ord(character) | IN_WORD
