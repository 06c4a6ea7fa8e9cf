"""gensim's `Phrases` and `FrozenPhrases`, with its counts, scores and order of joining."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from types import FunctionType
from typing import Any, ClassVar, NoReturn

import numpy as np

from w2v.errors import W2VError, require
from w2v.gensim._phrases import (
    SCORERS,
    CompactTable,
    CountMatcher,
    FrozenMatcher,
    Matcher,
)
from w2v.gensim._phrases import npmi_scorer as npmi_scorer
from w2v.gensim._phrases import original_scorer as original_scorer
from w2v.gensim.saving import Contents, Placeholder, Saveable, SavedObject, read_attributes
from w2v.gensim.utils import prune_vocab, to_unicode
from w2v.storage import ModelFile, pack_words

type Scorer = Callable[..., float]
type Sentences = Iterable[Iterable[str]]

ARTICLES = ("a", "an", "the")
CONJUNCTIONS = ("and", "or")  # those that join nouns
COMMON_PREPOSITIONS = ("at", "by", "for", "from", "in", "of", "on", "to", "with", "without")
ENGLISH_CONNECTOR_WORDS = frozenset(ARTICLES + CONJUNCTIONS + COMMON_PREPOSITIONS)


@dataclass
class TransformedCorpus:
    """The sentences of `corpus`, whose phrases the model `obj` joins in each iteration."""

    obj: _PhrasesTransformation
    corpus: Any

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.obj._create_matcher(self.obj).join_phrases, self.corpus)

    def __len__(self) -> int:
        return len(self.corpus)

    def __getitem__(self, index: int | slice) -> Any:
        return self.obj[self.corpus[index]]


class _PhrasesTransformation(Saveable):
    _matcher_class: ClassVar[type[Matcher]] = Matcher
    _create_matcher: ClassVar[type[Matcher]]
    _table: CompactTable | dict[str, Any]  # the counts or the scores
    scoring: Scorer
    delimiter = "_"

    def __init__(self, connector_words: Iterable[str]) -> None:
        self.connector_words = frozenset(connector_words)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        is_overridden = cls.score_candidate is not _PhrasesTransformation.score_candidate
        cls._create_matcher = Matcher if is_overridden else cls._matcher_class

    def _get_dict(self) -> dict[str, Any]:
        """The table as a dict, which a caller may edit. It is slower, so is built on first use."""
        if isinstance(self._table, CompactTable):
            self._table = self._table.add_to({})
        return self._table

    def _set_dict(self, table: dict[str, Any]) -> None:
        self._table = table

    def score_candidate(
        self, word_a: str, word_b: str, in_between: Iterable[str]
    ) -> tuple[str, float] | tuple[None, None]:
        """The phrase and its score, or (None, None) if that does not exceed `threshold`."""
        return self._matcher_class(self).score_tokens([word_a, *in_between, word_b])

    def analyze_sentence(self, sentence: Iterable[str]) -> Iterator[tuple[str, float | None]]:
        """Each phrase with its score, and each other token with None."""
        scores: dict[int, float] = {}
        for index, token in enumerate(self._create_matcher(self).join_phrases(sentence, scores)):
            yield token, scores.get(index)

    def find_phrases(self, sentences: Sentences) -> dict[str, float]:
        """The phrases that would be joined in `sentences`, with their scores."""
        matcher, phrases = self._create_matcher(self), {}
        for sentence in sentences:
            scores: dict[int, float] = {}
            tokens = matcher.join_phrases(sentence, scores)
            for index, score in scores.items():
                phrases[tokens[index]] = score
        return phrases

    def __getitem__(self, sentence: Iterable[Any]) -> Any:
        """A sentence as a list with its phrases joined, or an iterable of those for a corpus."""
        if type(sentence) is list and sentence and type(sentence[0]) is str:  # the fast path
            return self._create_matcher(self).join_phrases(sentence)
        items = iter(sentence)
        head = list(islice(items, 1))
        is_sentence = not head or isinstance(head[0], str)
        if items is sentence:
            sentence = chain(head, items)
            # An iterator stays one, so that `Word2Vec` knows to read it only once.
            if not is_sentence:
                return iter(TransformedCorpus(self, sentence))
        if is_sentence:
            return self._create_matcher(self).join_phrases(sentence)
        return TransformedCorpus(self, sentence)

    def _write(self, contents: Contents) -> None:
        attributes, table = dict(vars(self)), self._get_dict()
        scorer = attributes.pop("scoring")
        del attributes["_table"]
        contents.add_attributes("model", attributes)
        contents.details["scorer"] = [getattr(scorer, n, "") for n in ("__module__", "__name__")]
        contents.tensors |= {
            "words": pack_words(list(table)),
            "values": np.array(list(table.values())),
        }
        contents.stored_attributes.add("_table")

    def _read(self, file: ModelFile) -> None:
        vars(self).update(read_attributes(file, "model"))
        self.scoring = _find_scorer(*file.details["scorer"])
        values = file.read_tensor("values").tolist()
        self._table = dict(zip(file.read_words(), values, strict=bool(values)))

    def _read_gensim(self, saved: SavedObject) -> None:
        """Old files lack some settings, and have `connector_words` as `common_terms`."""
        attributes = saved.attributes
        decode = _select_decoder(saved)
        self.delimiter = decode(attributes["delimiter"])
        connector_words = attributes.get("connector_words", attributes.get("common_terms", ()))
        words = saved.budget.iterate_keys(list(connector_words))
        self.connector_words = frozenset(map(decode, words))
        scorer = attributes.get("scoring", "default")
        if isinstance(scorer, Placeholder):
            self.scoring = _find_scorer(scorer.module, scorer.name)
        elif isinstance(scorer, str):
            self.scoring = SCORERS[scorer]
        else:
            raise ValueError("`scoring` is neither a name nor a function")
        settings = vars(Phrases())
        for name, value in saved.read_attributes().items():
            if name.startswith("_") or name == "common_terms" or hasattr(type(self), name):
                continue
            if name not in settings:  # `lifecycle_events`, or the user's own
                setattr(self, name, value)
            elif name not in vars(self) and (number := saved.get_number(name)) is not None:
                setattr(self, name, number)


class Phrases(_PhrasesTransformation):
    """Counts words and candidate phrases in `vocab`, and joins those that score high enough."""

    _matcher_class = CountMatcher
    vocab = property(_PhrasesTransformation._get_dict, _PhrasesTransformation._set_dict)

    def __init__(
        self,
        sentences: Sentences | None = None,
        min_count: float = 5,
        threshold: float = 10.0,
        max_vocab_size: int = 40_000_000,
        delimiter: str = "_",
        progress_per: int = 10_000,
        scoring: str | Scorer = "default",
        connector_words: Iterable[str] = frozenset(),
    ) -> None:
        super().__init__(connector_words)
        require(min_count > 0, t"`min_count` must be positive, not {min_count}")
        if scoring == "default":
            require(threshold > 0, t"`threshold` must be positive, not {threshold}")
        elif scoring == "npmi":
            require(-1 <= threshold <= 1, t"`threshold` must be -1 to 1 for npmi, not {threshold}")
        else:
            require(
                _is_scorer(scoring),
                t"`scoring` must be 'default', 'npmi' or a function with the parameters"
                t" {', '.join(inspect.signature(original_scorer).parameters)}",
            )
        if not isinstance(delimiter, str):
            raise TypeError(f"delimiter must be a string, not {delimiter!r:.60}")
        self.scoring = SCORERS[scoring] if isinstance(scoring, str) else scoring
        self.min_count, self.threshold, self.max_vocab_size = min_count, threshold, max_vocab_size
        self.delimiter, self.progress_per = delimiter, progress_per
        self._table = {}
        self.min_reduce, self.corpus_word_count = 1, 0
        if sentences is not None:
            self.add_vocab(sentences)

    def __str__(self) -> str:
        return (
            f"{type(self).__name__}<{len(self._table)} vocab, min_count={self.min_count},"
            f" threshold={self.threshold}, max_vocab_size={self.max_vocab_size}>"
        )

    def add_vocab(self, sentences: Sentences) -> None:
        """Count more sentences.

        After each sentence that leaves over `max_vocab_size` entries, those with a count below a
        minimum are pruned, and that minimum rises by 1.
        """
        remaining, min_reduce, word_count = iter(sentences), 1, 0
        counts: dict[str, int] = {}  # stays empty unless `max_vocab_size` is exceeded
        while True:
            counter = CompactTable()
            is_exhausted = counter.count_sentences(
                remaining, self, self.max_vocab_size - len(counts)
            )
            word_count += counter.word_count
            if is_exhausted:
                break
            if len(counter.add_to(counts)) > self.max_vocab_size:
                prune_vocab(counts, min_reduce)
                min_reduce += 1
        self.corpus_word_count += word_count
        if not self._table:
            self._table = counter.add_to(counts) if counts else counter
            return
        self.min_reduce = max(self.min_reduce, min_reduce)
        for key, count in counts.items():
            self.vocab[key] = self.vocab.get(key, 0) + count
        counter.add_to(self.vocab)
        if len(self.vocab) > self.max_vocab_size:
            prune_vocab(self.vocab, self.min_reduce)
            self.min_reduce += 1

    def export_phrases(self) -> dict[str, float]:
        """Every phrase in `vocab`, with its score."""
        return self._create_matcher(self).export_phrases(self._table)

    def freeze(self) -> FrozenPhrases:
        return FrozenPhrases(self)

    def _read_gensim(self, saved: SavedObject) -> None:
        super()._read_gensim(saved)
        vars(self).update(vars(Phrases()) | vars(self))
        decode = _select_decoder(saved)
        self.vocab = {decode(key): int(count) for key, count in saved.attributes["vocab"].items()}


class FrozenPhrases(_PhrasesTransformation):
    """Only the phrases of a `Phrases` model, in `phrasegrams`: smaller, faster and untrainable."""

    _matcher_class = FrozenMatcher
    phrasegrams = property(_PhrasesTransformation._get_dict, _PhrasesTransformation._set_dict)

    def __init__(self, phrases_model: Phrases) -> None:
        super().__init__(phrases_model.connector_words)
        self.threshold, self.min_count = phrases_model.threshold, phrases_model.min_count
        self.delimiter, self.scoring = phrases_model.delimiter, phrases_model.scoring
        self._table = CompactTable(phrases_model.export_phrases())

    def __str__(self) -> str:
        return (
            f"{type(self).__name__}<{len(self._table)} phrases, min_count={self.min_count},"
            f" threshold={self.threshold}>"
        )

    def _read(self, file: ModelFile) -> None:
        super()._read(file)
        self._table = CompactTable(self.phrasegrams)

    def _read_gensim(self, saved: SavedObject) -> None:
        """In gensim 3 a key is a tuple of words, and before 3.7 a value is (count, score)."""
        super()._read_gensim(saved)
        decode, scores = _select_decoder(saved), {}
        for key, value in saved.attributes["phrasegrams"].items():
            words = key if isinstance(key, tuple) else [key]
            saved.budget.charge(4 * len(words) * len(self.delimiter))
            phrase = self.delimiter.join(map(decode, words))
            scores[phrase] = float(value[1] if isinstance(value, tuple) else value)
        self._table = CompactTable(scores)


Phraser = FrozenPhrases


class _MissingScorer:
    """Replaces a saved model's custom scorer if its module has not been imported."""

    def __init__(self, module_name: str, name: str) -> None:
        self.__module__, self.__name__ = module_name, name

    def __call__(self, **_: float) -> NoReturn:
        raise W2VError(
            f"the model's scorer {self.__module__}.{self.__name__} was not found;"
            " import its module before load, or assign the function to model.scoring"
        )


def _select_decoder(saved: SavedObject) -> Callable[[Any], str]:
    """gensim 3 stored UTF-8 bytes, and those of Python 2 are unpickled as Latin-1 text."""
    if "connector_words" in saved.attributes or isinstance(saved.attributes["delimiter"], bytes):
        return to_unicode
    return lambda text: str.encode(text, "latin-1").decode()


def _is_scorer(function: object) -> bool:
    expected = inspect.signature(original_scorer).parameters
    return callable(function) and expected.keys() <= inspect.signature(function).parameters.keys()


def _find_scorer(module_name: str, name: str) -> Scorer:
    """A file can select only a scoring function that the program has already imported."""
    if module_name in ("gensim.models.phrases", original_scorer.__module__):
        module_name = __name__
    function: Any = getattr(sys.modules.get(module_name), "__dict__", {}).get(name)
    is_function = isinstance(function, FunctionType | type(original_scorer))
    return function if is_function and _is_scorer(function) else _MissingScorer(module_name, name)
