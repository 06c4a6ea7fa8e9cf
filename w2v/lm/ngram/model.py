"""A back-off n-gram model, whether trained here or read from an ARPA file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath

from w2v.io import Location, get_display_name, open_input
from w2v.io.compression import get_compressor
from w2v.io.random_access import detect_modification
from w2v.lm.language_model import SPECIAL_WORDS, Floats, Ids, LanguageModel, check_sentences
from w2v.lm.ngram._trie import Step, add_contexts
from w2v.lm.ngram.arpa import ArpaFile, read_arpa, write_arpa
from w2v.lm.ngram.trie import Level, StoredLevels, create_corrupt_trie_error
from w2v.runtime.resources import apply_limits
from w2v.settings import NormalizeOption
from w2v.storage.container import ModelFile, is_model, open_model, pack_words, save_model

KIND = "back-off n-gram model"


def is_named_arpa(location: Location) -> bool:
    suffixes = PurePath(get_display_name(location).lower()).suffixes
    return ".arpa" in suffixes[-2 if get_compressor(location) else -1 :]


@contextmanager
def open_model_or_arpa(
    location: Location, kind: str | None = None
) -> Iterator[ModelFile | ArpaFile]:
    name = get_display_name(location)
    with open_input(location) as stream, detect_modification(name, stream):
        if is_model(head := stream.read(16)):
            with open_model(location, kind, (head, stream)) as file:
                yield file
        else:
            yield ArpaFile(name, head, stream)


@dataclass(frozen=True, eq=False, repr=False)
class NgramModel(LanguageModel):
    words: Sequence[str]
    levels: Sequence[Level]
    normalize: NormalizeOption = False

    def __repr__(self) -> str:
        return f"<NgramModel of order {self.order} with {sum(self.sizes):,} n-grams>"

    @property
    def order(self) -> int:
        return len(self.levels)

    @property
    def sizes(self) -> list[int]:
        """The number of n-grams of each length."""
        if isinstance(self.levels, StoredLevels):
            return list(self.levels.sizes)
        return [len(level.last_words) for level in self.levels]

    def log_probabilities(self, ids: Ids) -> Floats:
        check_sentences(ids)
        if isinstance(self.levels, StoredLevels):
            scores = self.levels.score_in_file(ids)
            if scores is not None:
                return scores
        scores = self.levels[0].log_probabilities.take(ids)
        if len(ids):
            add_contexts([Step(*pair) for pair in pairwise(self.levels)], ids, scores)
        return scores

    def save(
        self, location: Location, arpa: bool | None = None, threads: int | None = None
    ) -> None:
        """Write a model file, or ARPA text, which is the default for *.arpa and *.arpa.gz."""
        if arpa is None:
            arpa = is_named_arpa(location)
        if arpa:
            write_arpa(location, self.words, self.levels, self.normalize, threads)
            return
        tensors = {
            f"{length}.{field}": array
            for length, level in enumerate(self.levels, 1)
            for field, array in level._asdict().items()
        }
        details = {"order": self.order, "normalize": self.normalize}
        save_model(location, KIND, details, {"words": pack_words(self.words), **tensors})

    @classmethod
    @apply_limits
    def load(cls, location: Location, threads: int | None = None) -> NgramModel:
        """Read a model file or ARPA text."""
        with open_model_or_arpa(location, KIND) as file:
            return cls.from_file(file, threads)

    @classmethod
    def from_file(cls, file: ModelFile | ArpaFile, threads: int | None = None) -> NgramModel:
        if isinstance(file, ArpaFile):
            return cls(*read_arpa(file, threads))
        words = file.read_words()
        if tuple(words[: len(SPECIAL_WORDS)]) != SPECIAL_WORDS:
            raise create_corrupt_trie_error(file.name)
        levels = StoredLevels(file, len(words), threads)
        return cls(words, levels, file.normalization)
