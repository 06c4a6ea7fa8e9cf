"""The interface of a language model, its special words, and the mapping of text to its ids."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count, product

import numpy as np

from w2v.corpus import SENTENCE_END, EncodedCorpus, Vocabulary, WordIndex
from w2v.corpus.tokens import build_alias_map
from w2v.nn import Floats as Floats
from w2v.nn import Ids as Ids
from w2v.nn import Indices, Mask
from w2v.settings import NormalizeOption

SPECIAL_WORDS = (SENTENCE_END, "<unk>", "<s>")
END, UNK, START = range(len(SPECIAL_WORDS))
# Other toolkits read <UNK> as <unk>, and some ignore case altogether.
UNK_SPELLINGS = dict.fromkeys(map("".join, product("<", "uU", "nN", "kK", ">")), UNK)


class LanguageModel(ABC):
    words: Sequence[str]  # by id, SPECIAL_WORDS first
    normalize: NormalizeOption  # how the model's text was normalised
    carries = False  # whether it conditions on the preceding sentences
    lines_per_batch = 1 << 14  # the lines that one thread scores in one call

    @cached_property
    def word_index(self) -> WordIndex:
        return WordIndex(self.words, aliases=UNK_SPELLINGS)

    @abstractmethod
    def log_probabilities(self, ids: Ids) -> Floats:
        """The log10 probability of each token, given those before it in its sentence.

        `ids` holds sentences that each end with END, and no START. Must be thread-safe.
        """

    def passage_log_probabilities(self, ids: Ids, lengths: Indices) -> Floats:
        """The log10 probability of each token, given those before it in its passage.

        A passage is consecutive sentences, with `lengths[k]` tokens. Ignored unless `carries`.
        """
        return self.log_probabilities(ids)


def prepend_special_words(words: Iterable[str]) -> list[str]:
    """SPECIAL_WORDS, then each other word once."""
    return list(dict.fromkeys([*SPECIAL_WORDS, *words]))


def build_word_ids(words: Sequence[str]) -> dict[str, int]:
    """The id of each of `words`, and of each alternative spelling."""
    return UNK_SPELLINGS | build_alias_map(words) | dict(zip(words, count()))


def select_model_words(
    corpus: EncodedCorpus, vocabulary: Vocabulary, saved_words: Sequence[str] = ()
) -> tuple[list[str], Ids]:
    """A model's words, and the id among them for each provisional id of the corpus.

    A resumed run passes its `saved_words`, which are used unchanged.
    """
    new_words = (word for word in vocabulary.words if word not in UNK_SPELLINGS)
    words = prepend_special_words(saved_words or new_words)
    ids = build_word_ids(words)
    # A word outside `vocabulary` has index -1, which selects the final UNK.
    vocabulary_ids = np.array([*(ids.get(word, UNK) for word in vocabulary.words), UNK], np.int32)
    return words, vocabulary_ids[corpus.build_id_map(vocabulary)]


def check_sentences(ids: Ids) -> None:
    if len(ids) and (ids[-1] != END or ids.min() < 0):
        raise ValueError("ids must be indices into `words`, and end with the id of </s>")


def is_predicted(ids: Ids) -> Mask:
    """False for a `<s>` written in the text, and for the END of a sentence without words."""
    is_included = ids != START
    is_word = ids[is_included] != END
    follows_word = np.append(False, is_word[:-1])
    predicted = np.zeros(len(ids), np.bool_)
    predicted[is_included] = is_word | follows_word
    return predicted
