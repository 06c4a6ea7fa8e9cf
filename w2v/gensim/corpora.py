"""gensim's text file readers, and the reading and trimming of a caller's corpus."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from itertools import batched, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from w2v.corpus import (
    TokenCorpus,
    encode_lines,
    encode_sentences,
    read_blocks,
    select_most_frequent,
    to_text,
)
from w2v.gensim.errors import reraise_os_errors
from w2v.io import Location, is_remote, open_input
from w2v.runtime.log import get_logger

MAX_WORDS_IN_BATCH = 10_000
RULE_DEFAULT, RULE_DISCARD, RULE_KEEP = 0, 1, 2

Sentences = Iterable[Any]
# Takes a token, its count and the minimum count, and returns one of the RULE constants.
type TrimRule = Callable[[Any, int, int], int | None]

log = get_logger(__name__)


class MissingCorpusError(FileNotFoundError, TypeError):
    """gensim raises the second type."""


def split_lines(source: Location | IO[Any]) -> Iterator[list[str]]:
    """The words of every line of a path, a URL or an open file, which is rewound."""
    if isinstance(source, str | os.PathLike):
        opened: Any = partial(open_input, _expand_home(source))
    else:
        source.seek(0)
        opened = partial(nullcontext, source)
    with reraise_os_errors(), opened() as lines:
        for line in lines:
            yield (line if isinstance(line, str) else to_text(line)).split()


class LineSentence:
    """Each line of a file, split at white space. `source` is a path, a URL or an open file."""

    def __init__(
        self,
        source: Location | IO[Any],
        max_sentence_length: int = MAX_WORDS_IN_BATCH,
        limit: int | None = None,
    ) -> None:
        self.source, self.max_sentence_length, self.limit = source, max_sentence_length, limit

    def _list_sources(self) -> list[Any]:
        return [_expand_home(self.source)]

    def __iter__(self) -> Iterator[list[str]]:
        for source in self._list_sources():
            for words in islice(split_lines(source), self.limit):
                for start in range(0, len(words), self.max_sentence_length):
                    yield words[start : start + self.max_sentence_length]


class PathLineSentences(LineSentence):
    """The same for one file, or for each file of a directory in the order of their names."""

    def __init__(
        self,
        source: Location,
        max_sentence_length: int = MAX_WORDS_IN_BATCH,
        limit: int | None = None,
    ) -> None:
        super().__init__(source, max_sentence_length, limit)
        path = Path(source).expanduser()
        if not path.exists():
            raise ValueError(f"{path}: there is no such file or directory")
        files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
        self.input_files = list(map(str, files))

    def _list_sources(self) -> list[Any]:
        return self.input_files


class Text8Corpus:
    """A file's words in sentences of equal length, whatever its lines."""

    def __init__(self, fname: Location, max_sentence_length: int = MAX_WORDS_IN_BATCH) -> None:
        self.fname, self.max_sentence_length = fname, max_sentence_length

    def __iter__(self) -> Iterator[list[str]]:
        blocks = read_blocks(_expand_home(self.fname), allow_tables=True)
        words = (word for block in blocks for word in to_text(block.text).split())
        with reraise_os_errors():
            yield from map(list, batched(words, self.max_sentence_length, strict=False))


def _expand_home(source: Any) -> Any:
    return os.path.expanduser(source) if isinstance(source, str | os.PathLike) else source


def check_corpus(sentences: object, corpus_file: object) -> None:
    if (sentences is None) == (corpus_file is None):
        raise TypeError("give either sentences or corpus_file")
    if not isinstance(corpus_file, str | os.PathLike | None):
        raise TypeError(f"corpus_file must be a path, not {corpus_file!r:.60}")
    if isinstance(sentences, str | os.PathLike):
        raise TypeError("sentences must be lists of tokens; give a path as corpus_file")
    if not (isinstance(sentences, Iterable | None) or hasattr(sentences, "__getitem__")):
        raise TypeError(f"sentences must be an iterable of token lists, not {sentences!r:.60}")
    if corpus_file is not None and not (
        is_remote(corpus_file) or os.path.exists(_expand_home(corpus_file))
    ):
        raise MissingCorpusError(errno.ENOENT, os.strerror(errno.ENOENT), corpus_file)


def is_list(sentences: object) -> bool:
    """A list, a tuple, or an array of NumPy or pandas."""
    iterate = getattr(type(sentences), "__iter__", None)
    return iterate in (list.__iter__, tuple.__iter__) or hasattr(sentences, "__array__")


@reraise_os_errors()
def read_corpus(sentences: Sentences | None, corpus_file: Location | None) -> TokenCorpus:
    if sentences is None:
        assert corpus_file is not None
        is_directory = os.path.isdir(_expand_home(corpus_file))
        sentences = (PathLineSentences if is_directory else LineSentence)(corpus_file)
    if type(sentences) in (LineSentence, PathLineSentences):  # a subclass may change words
        assert isinstance(sentences, LineSentence)
        files, max_length = sentences._list_sources(), sentences.max_sentence_length
        is_whole = sentences.limit is None and max_length >= MAX_WORDS_IN_BATCH
        are_paths = all(isinstance(file, str | os.PathLike) for file in files)
        if is_whole and are_paths and (corpus := encode_lines(files, max_length)):
            return corpus
    if is_list(sentences):
        next(_check_sentences(sentences), None)
        return encode_sentences(sentences, is_repeatable=True)
    return encode_sentences(_check_sentences(sentences), is_repeatable=False)


def _check_sentences(sentences: Sentences) -> Iterator[Any]:
    for index, sentence in enumerate(sentences):
        if not index and isinstance(sentence, str):
            log.warning("The sentences are strings, so each character counts as a word")
        yield sentence


class CorpusReader:
    """Reads a list or a file once, and any other iterable on each pass.

    Once such an iterable yields nothing, as a spent generator does, its last sentences serve again.
    """

    def __init__(self, source: tuple[Any, Any], read: Callable[..., TokenCorpus]) -> None:
        """`source` is the sentences and the corpus file, which are the arguments of `read`."""
        check_corpus(*source)
        self.source, self._read = source, read
        self._corpus: TokenCorpus | None = None
        is_file = type(source[0]) in (type(None), LineSentence, PathLineSentences, Text8Corpus)
        self._is_constant = is_file or is_list(source[0])

    def read_pass(self) -> TokenCorpus:
        if self._corpus is None:
            self._corpus = self._read(*self.source)
        elif not self._is_constant:
            if (other := self._read(*self.source)).sentence_count:
                self._corpus, other = other, self._corpus
            other.close()
        return self._corpus

    def close(self) -> None:
        if self._corpus:
            self._corpus.close()


def trim_tokens(
    frequencies: Mapping[Any, int],
    min_count: int,
    max_final_vocab: int | None,
    max_vocab_size: int | None,
    rule: TrimRule | None,
) -> tuple[dict[Any, int], int]:
    """The retained tokens with their counts, in their original order, and the minimum count.

    `max_final_vocab` drops all tokens that tie at the limit, and `max_vocab_size` retains them.
    """
    if frequencies and (max_final_vocab is not None or max_vocab_size):
        counts = np.array(list(frequencies.values()))
        ranked = counts[select_most_frequent(counts, 0, None)]
        if max_final_vocab is not None and len(ranked) > max_final_vocab:
            min_count = max(min_count, ranked[max_final_vocab].item() + 1)
        if max_vocab_size and len(ranked) > max_vocab_size:
            min_count = max(min_count, ranked[max_vocab_size - 1].item())
    retained = {
        token: frequency
        for token, frequency in frequencies.items()
        if (action := rule and rule(token, frequency, min_count)) == RULE_KEEP
        or (action != RULE_DISCARD and frequency >= min_count)
    }
    return retained, min_count
