"""Reads and writes ARPA files, the text format that n-gram toolkits and speech decoders share."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import to_text
from w2v.errors import W2VError
from w2v.io import Location, get_display_name, open_output
from w2v.lm.language_model import (
    END,
    SPECIAL_WORDS,
    START,
    UNK,
    UNK_SPELLINGS,
    Floats,
    prepend_special_words,
)
from w2v.lm.ngram._arpa import RowError, count_lines, format_rows, parse_rows
from w2v.lm.ngram._trie import NOT_FOUND, Step
from w2v.lm.ngram.trie import (
    LOG_ZERO,
    MAX_NODES,
    Level,
    compute_child_offsets,
    get_ngrams,
    merge_unk_spellings,
)
from w2v.runtime.log import get_logger
from w2v.runtime.progress import track_progress
from w2v.runtime.resources import require_memory
from w2v.runtime.threads import parallel_map
from w2v.settings import NORMALIZATIONS, NormalizeOption, resolve_normalization
from w2v.storage.container import refuse_known_format
from w2v.storage.migrations import migrate_normalization
from w2v.vectors._word_list import WordList

# A parent node in the high half and a last word in the low half, so that keys sort as nodes do.
Keys = NDArray[np.uint64]
Rows = tuple[Keys, Floats, Floats]

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 24
KENLM_BINARY = b"mmap lm "
DATA = re.compile(rb"^[ \t]*\\data\\[ \t\r]*\n", re.MULTILINE | re.IGNORECASE)
HEADING = re.compile(rb"^[ \t]*\\", re.MULTILINE)
SIZE = re.compile(rb"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,18})\s*", re.IGNORECASE)
SECOND_FIELD = re.compile(rb"^[ \t\r]*[^ \t\r\n]+[ \t\r]+([^ \t\r\n]+)", re.MULTILINE)
MISSING_UNK = -100.0  # KenLM's choice too
BYTES_PER_NGRAM = 16
NORMALIZED_NOTE = "# w2v -normalize "  # other tools skip a comment above the header
ROWS_PER_WRITE = 1 << 15

log = get_logger(__name__)


def is_arpa(head: bytes) -> bool:
    """Whether `head` starts an ARPA file or a KenLM binary, which `ArpaFile` refuses by name."""
    return head.startswith(KENLM_BINARY) or bool(DATA.search(head.removeprefix(codecs.BOM_UTF8)))


class Lines(NamedTuple):
    first_line_number: int
    text: bytes


class ArpaFile:
    """Reads the header, with its `sizes` and any `preamble` above it, and then each section."""

    def __init__(self, name: str, head: bytes, stream: BinaryIO) -> None:
        self.name, self._stream = name, stream
        block = (head + self._read_block()).removeprefix(codecs.BOM_UTF8)
        if block.startswith(KENLM_BINARY):
            raise W2VError(f"{name}: is in KenLM's binary format; give its ARPA file")
        # An archive or a web page may contain an ARPA header too.
        data = DATA.search(block)
        remedy = "name an ARPA file in UTF-8, or a model that train-lm saved"
        refuse_known_format(
            block[: data.end()] if data else block, name, "a language model", remedy
        )
        if not data:
            raise W2VError(
                f"{name}: is not a language model: neither one that train-lm saved,"
                " nor an ARPA file (UTF-8, LF or CRLF line ends, \\data\\ in the first MiB)"
            )
        self.preamble, self._unread = block[: data.start()], block[data.end() :]
        if self.preamble.lstrip().startswith(b"iARPA"):
            # Its rows look the same, and hold other values.
            raise W2VError(f"{name}: is in IRSTLM's iARPA format; run compile-lm --text yes on it")
        self._line_number = self.preamble.count(b"\n") + 2
        self.sizes: list[int] = []
        for lines in self._read_until_heading():
            self._parse_sizes(lines)
        if not self.sizes:
            raise self.create_error(self._line_number, "expected `ngram 1=COUNT` before this line")

    def read_section(self, length: int) -> Iterator[Lines]:
        """The rows of the next section, which must be that of this length."""
        self.expect(f"\\{length}-grams:")
        return self._read_until_heading()

    def expect(self, heading: str) -> None:
        line, _, self._unread = self._unread.partition(b"\n")
        if (actual := to_text(line.strip())).lower() != heading:
            raise self.create_error(
                self._line_number, f"expected {heading} and found {actual[:40]}"
            )
        self._line_number += 1

    def create_error(self, line: int, cause: str) -> W2VError:
        return W2VError(f"{self.name}: line {line}: {cause}")

    def _parse_sizes(self, lines: Lines) -> None:
        for number, line in enumerate(lines.text.split(b"\n"), lines.first_line_number):
            length = len(self.sizes) + 1
            if (size := SIZE.fullmatch(line)) and int(size[1]) == length:
                self.sizes.append(int(size[2]))
            elif line.strip():
                raise self.create_error(number, f"expected `ngram {length}=COUNT` or \\1-grams:")

    def _read_until_heading(self) -> Iterator[Lines]:
        heading = None
        while not heading:
            block = self._unread
            # Few blocks hold a backslash, and looking for one is far quicker than the pattern.
            heading = HEADING.search(block) if b"\\" in block else None
            end = heading.start() if heading else len(block)
            self._unread = block[end:] or self._read_block()
            if not self._unread:
                raise W2VError(f"{self.name}: is cut short: it has no \\end\\ line")
            yield (lines := Lines(self._line_number, block[:end]))
            self._line_number += count_lines(lines.text)

    def _read_block(self) -> bytes:
        block = self._stream.read(BLOCK_BYTES) + self._stream.readline(MAX_LINE_BYTES)
        return block if block.endswith(b"\n") or not block else block + b"\n"


def read_arpa(
    file: ArpaFile, threads: int | None
) -> tuple[list[str], list[Level], NormalizeOption]:
    """The words, the trie, and how the model's text was normalised."""
    if max(file.sizes) > MAX_NODES:
        raise W2VError(f"{file.name}: has over {MAX_NODES:,} n-grams of one length")
    # Sorting a level takes about as much again as the level.
    byte_count = (sum(file.sizes) + max(file.sizes)) * BYTES_PER_NGRAM
    require_memory(byte_count, f"{file.name}: the model", "prune it first")

    unigrams = list(file.read_section(1))
    words = [to_text(word) for lines in unigrams for word in SECOND_FIELD.findall(lines.text)]
    builder = _TrieBuilder(file, words, threads)
    builder.add_level(unigrams)
    for length in range(2, len(file.sizes) + 1):
        builder.add_level(file.read_section(length))
    file.expect("\\end\\")
    levels = [level for level in builder.levels if len(level.last_words)]
    levels[-1] = Level(levels[-1].last_words, levels[-1].log_probabilities)
    return builder.words, levels, _parse_normalization(file)


def _parse_normalization(file: ArpaFile) -> NormalizeOption:
    if not (note := re.search(rf"{NORMALIZED_NOTE}(\w+)", file.preamble.decode("latin-1"))):
        return False
    if (name := migrate_normalization(note[1])) not in ("0", *NORMALIZATIONS):
        raise W2VError(f"{file.name}: has the unknown normalisation {name[:40]!r}; upgrade w2v")
    return resolve_normalization(name != "0" and name)


class _TrieBuilder:
    def __init__(self, file: ArpaFile, words: list[str], threads: int | None) -> None:
        self._file, self._threads = file, threads
        self.levels: list[Level] = []
        unk = max(UNK_SPELLINGS.keys() & words, default="<unk>")  # lower case sorts last
        self.words = prepend_special_words(word for word in words if word != unk)
        self._spellings = WordList([*self.words[:UNK], unk, *self.words[UNK + 1 :]])
        self._spellings.index()

    def add_level(self, section: Iterable[Lines]) -> None:
        keys, probabilities, backoffs = self._sort_rows(*self._read(section))
        if self.levels:
            parents = (keys >> 32).astype(np.uint32)
            children = compute_child_offsets(parents, len(self.levels[-1].last_words))
            self.levels[-1] = self.levels[-1]._replace(children=children)
            self.levels.append(Level(keys.astype(np.int32), probabilities, backoffs))
        else:
            self.levels.append(self._build_unigram_level(keys, probabilities, backoffs))

    def _read(self, section: Iterable[Lines]) -> Rows:
        length = len(self.levels) + 1
        size, count = self._file.sizes[length - 1], 0
        keys = np.empty(size, np.uint64)
        probabilities, backoffs = np.empty(size, np.float32), np.empty(size, np.float32)
        with (
            closing(parallel_map(self._parse, section, self._threads)) as parts,
            track_progress(f"reading {length}-grams", "n-grams", size) as meter,
        ):
            for part in parts:
                start, count = count, count + len(part[0])
                if count <= size:
                    keys[start:count], probabilities[start:count], backoffs[start:count] = part
                    meter.update(count)
        if count != size:
            raise W2VError(
                f"{self._file.name}: lists {count} {length}-grams,"
                f" but its header says ngram {length}={size}"
            )
        return keys, probabilities, backoffs

    def _parse(self, lines: Lines) -> Rows:
        try:
            ids, probabilities, backoffs = parse_rows(
                lines.text, len(self.levels) + 1, self._spellings
            )
        except RowError as error:
            raise self._create_row_error(lines, *error.args) from None
        *context, last_words = np.ascontiguousarray(ids.T)
        parents = context[0].view(np.uint32) if context else np.zeros(len(ids), np.uint32)
        for pair, words in zip(pairwise(self.levels), context[1:], strict=True):
            parents = Step(*pair).find(parents, words)
            if len(orphans := np.flatnonzero(parents == NOT_FOUND)):
                row_lines = [i for i, line in enumerate(lines.text.split(b"\n")) if line.strip()]
                raise self._create_row_error(
                    lines, row_lines[orphans[0]], "continues an unlisted n-gram"
                )
        return parents.astype(np.uint64) << 32 | last_words.view(np.uint32), probabilities, backoffs

    def _create_row_error(self, lines: Lines, line: int, cause: str) -> W2VError:
        row = to_text(b" ".join(lines.text.split(b"\n")[line].split()))
        return self._file.create_error(lines.first_line_number + line, f"{row[:80]!r} {cause}")

    def _sort_rows(self, keys: Keys, probabilities: Floats, backoffs: Floats) -> Rows:
        if (keys[:-1] < keys[1:]).all():
            return keys, probabilities, backoffs
        order = keys.argsort()
        keys.sort()
        if len(repeats := np.flatnonzero(keys[:-1] == keys[1:])):
            parent, word = divmod(int(keys[repeats[0]]), 1 << 32)
            context = get_ngrams(self.levels, np.array([parent]))[0] if self.levels else []
            ngram = " ".join(self.words[index] for index in (*context, word))
            raise W2VError(f"{self._file.name}: lists {ngram[:80]!r} twice")
        return keys, probabilities[order], backoffs[order]

    def _build_unigram_level(self, ids: Keys, probabilities: Floats, backoffs: Floats) -> Level:
        """The unigrams, with the special words that the file leaves out."""
        if END not in ids:
            raise W2VError(f"{self._file.name}: has no {SPECIAL_WORDS[END]} among its 1-grams")
        if UNK not in ids:
            log.warning(
                "%s has no <unk>, so an unknown word gets the log probability %d",
                self._file.name,
                MISSING_UNK,
            )
        size = len(self.words)
        level = Level(
            np.arange(size, dtype=np.int32), np.zeros(size, np.float32), np.zeros(size, np.float32)
        )
        level.log_probabilities[[UNK, START]] = MISSING_UNK, LOG_ZERO
        level.log_probabilities[ids], level.log_backoffs[ids] = probabilities, backoffs
        return level


def check_arpa_words(location: Location, words: Sequence[str]) -> WordList:
    """Return `words` as a `WordList`, or refuse a word with white space in it."""
    spellings = WordList(words)
    if (row := spellings.find_unwritable_row(b" \t\r\n")) is not None:
        raise W2VError(
            t"{get_display_name(location, 'standard output')}: ARPA cannot hold the word"
            t" {words[row][:60]!r}, which has white space in it; w2v's own format (`arpa=False`)"
            t" can"
        )
    return spellings


def write_arpa(
    location: Location,
    words: Sequence[str],
    levels: Sequence[Level],
    normalize: NormalizeOption,
    threads: int | None,
) -> None:
    words, levels = merge_unk_spellings(words, levels)
    spellings = check_arpa_words(location, words)
    sizes = [len(level.last_words) for level in levels]
    with open_output(location) as output, track_progress("writing", "n-grams", sum(sizes)) as meter:
        if normalize:
            output.write(f"{NORMALIZED_NOTE}{resolve_normalization(normalize)}\n".encode())
        output.write(b"\\data\\\n")
        output.writelines(b"ngram %d=%d\n" % pair for pair in enumerate(sizes, 1))
        for length, size in enumerate(sizes, 1):
            output.write(b"\n\\%d-grams:\n" % length)
            starts = range(0, size, ROWS_PER_WRITE)
            format_block = partial(_format_block, spellings, levels[:length])
            with closing(parallel_map(format_block, starts, threads)) as texts:
                for start, text in zip(starts, texts, strict=True):
                    output.write(text)
                    meter.update(sum(sizes[: length - 1]) + start)
        output.write(b"\n\\end\\\n")


def _format_block(words: WordList, levels: Sequence[Level], start: int) -> bytes:
    """The lines of the last level's nodes from `start` on."""
    level = levels[-1]
    part = slice(start, min(start + ROWS_PER_WRITE, len(level.last_words)))
    nodes = np.arange(part.start, part.stop, dtype=np.uint32)
    ids = np.empty((len(nodes), len(levels)), np.int32)
    for column in reversed(range(len(levels))):
        ids[:, column] = levels[column].last_words.take(nodes)
        if column:
            nodes = Step(levels[column - 1], levels[column]).find_parents(nodes)
    return format_rows(words, ids, level.log_probabilities[part], level.log_backoffs[part])
