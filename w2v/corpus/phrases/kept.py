"""The phrases that a model keeps, so that new text is joined as its training text was."""

import zlib
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.phrases.table import Phrase, PhraseTable
from w2v.corpus.tokens import escape_token, to_bytes, to_text, unescape_token
from w2v.errors import W2VError
from w2v.settings import NormalizeOption
from w2v.storage.container import ModelFile
from w2v.storage.migrations import migrate_phrases_state
lazy from w2v.corpus.phrases.joining import PhraseJoiner


@dataclass(frozen=True, eq=False, repr=False)
class KeptPhrases:
    """A `PhraseTable` in the packed form of a model's file. Most queries never unpack it."""

    pairs: bytes  # a string pool with the left and the right word of each phrase
    numbers: NDArray[np.float64]  # for each phrase, its occurrences and its score
    passes: tuple[int, ...]  # how many phrases each pass has
    normalize: NormalizeOption
    strongest_first: bool

    @classmethod
    def from_table(cls, table: PhraseTable) -> Self:
        phrases = [phrase for phrases in table.passes for phrase in phrases]
        pairs = "".join(
            f"{escape_token(phrase.left)} {escape_token(phrase.right)} " for phrase in phrases
        )
        numbers = np.array([phrase[2:] for phrase in phrases], np.float64).reshape(-1, 2)
        passes = tuple(map(len, table.passes))
        return cls(to_bytes(pairs), numbers, passes, table.normalize, bool(table.strongest_first))

    @classmethod
    def from_model(cls, model: ModelFile) -> Self | None:
        if "phrases" not in model:
            return None
        pairs, numbers = model.read_tensor("phrases").tobytes(), model.read_tensor("phrase_scores")
        match model.details.get("phrases"):
            case {"passes": [*passes], "strongest_first": bool(strongest_first)} if (
                all(type(count) is int and count >= 0 for count in passes)
                and numbers.shape == (sum(passes), 2)
                and numbers.size == pairs.count(b" ")
                and np.isfinite(numbers).all()
            ):
                return cls(pairs, numbers, tuple(passes), model.normalization, strongest_first)
        raise W2VError(f"{model.name}: is damaged: its phrases cannot be read")

    def serialize(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The details and tensors to add to a model's file."""
        details = {"passes": list(self.passes), "strongest_first": self.strongest_first}
        pairs = np.frombuffer(self.pairs, np.uint8)
        return {"phrases": details}, {"phrases": pairs, "phrase_scores": self.numbers}

    def compute_digest(self) -> int:
        return zlib.crc32(self.pairs + repr((self.passes, self.strongest_first)).encode())

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(migrate_phrases_state(state))

    def __len__(self) -> int:
        return len(self.numbers)

    def __repr__(self) -> str:
        return f"<{len(self):,} phrases in {len(self.passes)} passes>"

    @cached_property
    def table(self) -> PhraseTable:
        words = list(map(unescape_token, to_text(self.pairs).split(" ")[:-1]))
        counts, scores = map(int, self.numbers[:, 0].tolist()), self.numbers[:, 1].tolist()
        phrases = map(Phrase, words[::2], words[1::2], counts, scores, strict=True)
        passes = [list(islice(phrases, count)) for count in self.passes]
        return PhraseTable(passes, self.normalize, self.strongest_first)

    @cached_property
    def joiner(self) -> PhraseJoiner:
        return PhraseJoiner(self.table)
