"""`KeyedVectors`: its files and its scorers, added to its rows and queries."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from os import PathLike
from os.path import expanduser
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike
lazy from scipy import stats

from w2v.errors import require
from w2v.gensim.errors import refuse, reraise_os_errors
from w2v.gensim.keyed_rows import REAL as REAL
from w2v.gensim.keyed_rows import Key
from w2v.gensim.keyed_rows import prep_vectors as prep_vectors
from w2v.gensim.missing import create_getattr
from w2v.gensim.queries import Queries
from w2v.gensim.saving import Contents, Saveable, read_attributes, read_keys
from w2v.io import Location
from w2v.runtime.log import get_logger
from w2v.storage import ModelFile
from w2v.vectors import File, Method, open_file, read_verbatim, write_verbatim
from w2v.word2vec import HuffmanTree
lazy from w2v.evaluation import answer_analogies, compute_pair_cosines, find_casings, read_pairs

METHODS: frozendict[str, Method] = frozendict(most_similar="add", most_similar_cosmul="mul")

log = get_logger(__name__)


class KeyedVectors(Queries, Saveable):
    """Keys of any hashable kind, each with a vector."""

    @classmethod
    def load_word2vec_format(
        cls,
        fname: File,
        fvocab: File | None = None,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        datatype: DTypeLike = REAL,
        no_header: bool = False,
    ) -> Self:
        """Read any vector file. A wrong `binary` or `no_header` is corrected from its content."""
        refuse(binary and no_header, "no_header=True", "a binary file needs its header")
        with reraise_os_errors():
            lines = None if fvocab is None else _read_lines(fvocab, "utf8", unicode_errors)
            words, matrix, counts = read_verbatim(
                fname, binary, no_header, int(limit) if limit else None, datatype
            )
        loaded = cls(matrix.shape[1])
        loaded._set_keys(keys := decode_words(words, encoding, unicode_errors))
        if len(loaded.key_to_index) < len(keys):
            log.warning("%d rows repeat a key, and were skipped", len(keys) - len(set(keys)))
            rows = sorted({key: row for row, key in reversed(list(enumerate(keys)))}.values())
            matrix, counts = matrix[rows], None if counts is None else counts[rows]
            loaded._set_keys(dict.fromkeys(keys))
        if lines is not None:
            listed = _parse_counts(lines)
            counts = np.array([listed.get(str(key), 0) for key in loaded.index_to_key], np.int64)
        loaded.vectors, loaded.next_index = matrix, len(loaded)
        if keys:
            ranks = np.arange(len(keys), 0, -1)[: len(loaded)]
            loaded.expandos["count"] = ranks if counts is None else counts
        return loaded

    def save_word2vec_format(
        self,
        fname: File,
        fvocab: File | None = None,
        binary: bool = False,
        total_vec: int | None = None,
        write_header: bool = True,
        prefix: str = "",
        append: bool = False,
        sort_attr: str = "count",
    ) -> None:
        """Write a classic vector file, by descending `sort_attr` if that attribute exists."""
        require(
            fvocab is None or sort_attr in self.expandos, f"fvocab needs each key's {sort_attr}"
        )
        require(None not in self.index_to_key, "a row of the constructor's count has no key yet")
        self.allocate_vecattrs()
        values = self.expandos.get(sort_attr, np.zeros(len(self)))
        # Descending, and ties keep their order.
        order = len(self) - 1 - np.argsort(values[::-1], kind="stable")[::-1]
        words = [f"{prefix}{self.index_to_key[row]}" for row in order.tolist()]
        rows = (
            self._vectors if np.array_equal(order, np.arange(len(self))) else self._vectors[order]
        )
        require(
            self._vectors.shape == (len(self), self.vector_size),
            f"vectors has shape {self._vectors.shape}, for {len(self)} keys of {self.vector_size}",
        )
        row_count, mode = len(self) if total_vec is None else total_vec, "ab" if append else "wb"
        header = f"{row_count} {self.vector_size}\n" if write_header else ""
        with reraise_os_errors():
            write_verbatim(fname, mode, header, words, rows, bool(binary))
            if fvocab is not None:
                with open_file(fvocab, mode) as output:
                    text = "".join(map("{} {}\n".format, words, values[order], strict=True))
                    output.write(text.encode(errors="surrogateescape"))

    def intersect_word2vec_format(
        self,
        fname: File,
        lockf: float = 0.0,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
    ) -> None:
        """Take the file's vectors for the keys that it has too. With `lockf` 0 they never train."""
        file = KeyedVectors.load_word2vec_format(fname, None, binary, encoding, unicode_errors)
        require(
            file.vector_size == self.vector_size,
            f"the file's vectors have size {file.vector_size}, and these {self.vector_size}",
        )
        file_rows = np.array(
            [file.key_to_index.get(str(key), -1) for key in self.index_to_key], int
        )
        is_shared = file_rows >= 0
        shared_rows = file_rows[is_shared]
        self.vectors[is_shared] = file.vectors[shared_rows]
        self.vectors_lockf = np.resize(self.vectors_lockf, len(self))
        self.vectors_lockf[is_shared] = lockf

    def vectors_for_all(
        self, keys: Iterable[Key], allow_inference: bool = True, copy_vecattrs: bool = False
    ) -> KeyedVectors:
        """New vectors of those keys that have one, in the order given."""
        known = self if allow_inference else self.key_to_index
        selected = [key for key in dict.fromkeys(keys) if key in known]
        subset = KeyedVectors(self.vector_size, dtype=self._vectors.dtype)
        if selected:
            subset._set_keys(selected)
            subset.vectors, subset.next_index = self._stack_vectors(selected), len(selected)
            subset.expandos["count"] = np.arange(len(selected), 0, -1)
        if copy_vecattrs:
            for key in filter(self.has_index_for, selected):
                for attr in self.expandos:
                    subset.set_vecattr(key, attr, self.get_vecattr(key, attr))
        return subset

    def _find_casings(
        self, groups: Iterable[Sequence[str]], limit: int | None, case_insensitive: bool
    ) -> dict[str, list[int]]:
        """For each known word of the questions or pairs, its rows among the first `limit`."""
        vocabulary = list(map(str, self.index_to_key[:limit]))
        fold_case = str.upper if case_insensitive else None
        return find_casings(chain.from_iterable(groups), vocabulary, fold_case)

    def evaluate_word_analogies(
        self,
        analogies: File,
        restrict_vocab: int | None = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        similarity_function: str = "most_similar",
    ) -> tuple[float, list[dict[str, Any]]]:
        """The accuracy, and each section's questions. The last section has them all."""
        argument = f"similarity_function={similarity_function!r}"
        refuse(similarity_function not in METHODS, argument, f"use {' or '.join(METHODS)}")
        with reraise_os_errors():
            sections = _parse_questions(_read_lines(analogies, "utf8"), case_insensitive)
        all_questions = [question for _, questions in sections for question in questions]
        if not all_questions:
            raise ZeroDivisionError("analogies has no questions; each is a line of four words")
        sections.append(("Total accuracy", all_questions))
        casings = self._find_casings(all_questions, restrict_vocab, case_insensitive)
        row_count, method = len(range(len(self))[:restrict_vocab]), METHODS[similarity_function]
        answers = answer_analogies(
            self._get_vector_index(),
            all_questions,
            casings,
            row_count,
            method,
            exclude_casings=True,
        )
        is_right = {question: row in casings[question[3]] for question, row in answers.items()}
        unknown = False if dummy4unknown else None
        results: list[dict[str, Any]] = [
            {
                "section": name,
                "correct": [q for q in questions if is_right.get(q)],
                "incorrect": [q for q in questions if is_right.get(q, unknown) is False],
            }
            for name, questions in sections
        ]
        for section in results:
            self.log_accuracy(section)
        right, wrong = len(results[-1]["correct"]), len(results[-1]["incorrect"])
        return right / max(right + wrong, 1), results

    @staticmethod
    def log_accuracy(section: dict[str, Any]) -> None:
        right = len(section["correct"])
        if total := right + len(section["incorrect"]):
            log.info("%s: %.1f%% (%d/%d)", section["section"], 100 * right / total, right, total)

    @staticmethod
    def log_evaluate_word_pairs(pearson: Any, spearman: Any, oov: float, pairs: object) -> None:
        message = "%s: Pearson %.4f, Spearman %.4f, unknown pairs %.1f%%"
        log.info(message, pairs, pearson[0], spearman[0], oov)

    def evaluate_word_pairs(
        self,
        pairs: File,
        delimiter: str = "\t",
        encoding: str = "utf8",
        restrict_vocab: int | None = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[Any, Any, float]:
        """Pearson's and Spearman's (correlation, p-value), and the percentage of unknown pairs.

        If no line is a pair and a score between `delimiter`, the columns are detected.
        """
        with reraise_os_errors():
            word_pairs, ratings = _parse_pairs(_read_lines(pairs, encoding), delimiter)
            if not word_pairs and isinstance(pairs, str | PathLike):
                remedy = "name the columns word1, word2 and score in a header row"
                rated = read_pairs(expanduser(pairs), encoding=encoding, remedy=remedy)
                word_pairs, ratings = list(rated.pairs), list(rated.ratings)
        casings = self._find_casings(word_pairs, restrict_vocab, case_insensitive)
        embeddings = {word: self._vectors[rows[0]].astype(REAL) for word, rows in casings.items()}
        known, known_cosines = compute_pair_cosines(word_pairs, embeddings)
        cosines = np.zeros(len(ratings))
        cosines[known] = known_cosines
        columns = (ratings, cosines) if dummy4unknown else (np.take(ratings, known), known_cosines)
        require(len(columns[0]) >= 2, f"{pairs}: under two of its pairs have both words here")
        unknown_percentage = 100 * (len(ratings) - len(known)) / len(ratings)
        results = stats.pearsonr(*columns), stats.spearmanr(*columns), unknown_percentage
        self.log_evaluate_word_pairs(*results, pairs)
        return results

    def similarity_unseen_docs(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("similarity_unseen_docs is a method of Doc2Vec")

    def _write(self, contents: Contents) -> None:
        contents.details["size"], contents.tensors["vectors"] = int(self.vector_size), self._vectors
        if not contents.is_pickle:  # whose keys may be any objects
            contents.add_keys(self.index_to_key)
            contents.tensors["counts"] = self._get_counts()
        if tree := self._tree:
            contents.tensors |= {"leaf_links": tree.leaf_links, "inner_links": tree.inner_links}
        excluded = ("index_to_key", "key_to_index", "expandos", "vectors", "norms")
        contents.add_attributes("wv", {k: v for k, v in vars(self).items() if k not in excluded})
        contents.add_attributes("expandos", self.expandos)
        contents.stored_attributes |= {"vectors", "norms", "_tree", *contents.details["wv"]}
        if len(contents.details["expandos"]) == len(self.expandos):
            contents.stored_attributes.add("expandos")

    def _read(self, file: ModelFile) -> None:
        KeyedVectors.__init__(self, file.details["size"])
        vars(self).update(read_attributes(file, "wv"))
        self._set_keys(read_keys(file) if "keys" in file else [])
        self.key_to_index.pop(None, None)  # of rows that were allocated and never filled
        self.vectors = file.read_tensor("vectors")
        if "leaf_links" in file:
            self._tree = HuffmanTree(
                file.read_tensor("leaf_links"), file.read_tensor("inner_links")
            )
        for attr, values in read_attributes(file, "expandos").items():
            self.expandos[attr] = np.fromiter(values, object) if type(values) is list else values

    @classmethod
    def _load_other_format(cls, location: Location) -> Any:
        return KeyedVectors.load_word2vec_format(location, unicode_errors="surrogateescape")


class CompatVocab(SimpleNamespace):
    """The attributes of one key in gensim 3."""

    count = 0

    def __lt__(self, other: CompatVocab) -> bool:
        return self.count < other.count


Vocab = CompatVocab
__getattr__ = create_getattr(__name__)
Word2VecKeyedVectors = Doc2VecKeyedVectors = EuclideanKeyedVectors = KeyedVectors
load_word2vec_format = KeyedVectors.load_word2vec_format


def decode_words(words: Sequence[Any], encoding: str, errors: str = "strict") -> list[Any]:
    """Words that w2v read as UTF-8, with surrogate escapes, decoded again as `encoding`."""
    return [
        word.encode(errors="surrogateescape").decode(encoding, errors)
        if type(word) is str and not word.isascii()
        else word
        for word in words
    ]


def _read_lines(file: File, encoding: str, errors: str = "strict") -> list[str]:
    with open_file(file) as stream:
        return re.split("\r?\n", stream.read().decode(encoding, errors).removeprefix("\ufeff"))


def _parse_counts(lines: Iterable[str]) -> dict[str, int]:
    counts = {}
    for number, line in enumerate(lines, 1):
        if match := re.fullmatch(r"(.*)[ \t](-?\d+)\s*", line):
            counts[match[1]] = int(match[2])
        else:
            require(not line.strip(), f"fvocab: line {number}: expected a word and its count")
    return counts


def _parse_questions(
    lines: Iterable[str], case_insensitive: bool
) -> list[tuple[str, list[tuple[str, ...]]]]:
    """Each section's name and questions. A line that is not four words is skipped."""
    sections: list[tuple[str, list[tuple[str, ...]]]] = []
    for number, line in enumerate(lines, 1):
        if line.startswith(": "):
            sections.append((line.lstrip(": ").strip(), []))
        elif words := (line.upper() if case_insensitive else line).split():
            require(bool(sections), f"analogies: line {number}: expected ': ' and a section name")
            if len(words) == 4:
                sections[-1][1].append(tuple(words))
            else:
                log.info("analogies: skipped line %d, which is not four words", number)
    return sections


def _parse_pairs(lines: Iterable[str], delimiter: str) -> tuple[list[tuple[str, str]], list[float]]:
    """The pairs and their ratings. Other lines, such as comments and headers, are skipped."""
    pairs, ratings = [], []
    for line in lines:
        with suppress(ValueError):
            first, second, rating = line.split(delimiter)
            if not line.startswith("#"):
                ratings.append(float(rating))
                pairs.append((first, second))
    return pairs, ratings
