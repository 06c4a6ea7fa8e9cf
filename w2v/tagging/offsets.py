"""Tagged sentences whose spans have character offsets into the original text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

from w2v.tagging.bio import Span, TaggedSentence


class TextSpan(Span):
    """`start` and `end` count tokens, and `line[start_char:end_char]` is `text`."""

    start_char: int
    end_char: int
    text: str

    def __repr__(self) -> str:
        fields = self._asdict() | vars(self)
        return f"Span({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


class TaggedText(TaggedSentence):
    """A `TaggedSentence` with its original `text`. It still unpacks as tokens and tags."""

    @classmethod
    def from_sentence(cls, sentence: TaggedSentence, text: str | None) -> Self:
        """If `text` is None, it defaults to the tokens joined by spaces."""
        tagged = cls(*sentence)
        if text is not None:
            tagged.text = text
        return tagged

    @cached_property
    def text(self) -> str:
        return " ".join(self.tokens)

    @property
    def spans(self) -> list[TextSpan]:  # type: ignore[override]
        spans = [TextSpan(*span) for span in super().spans]
        starts = _find_token_offsets(self.tokens[: spans[-1].end], self.text) if spans else []
        for span in spans:
            span.start_char = starts[span.start]
            span.end_char = starts[span.end - 1] + len(self.tokens[span.end - 1])
            span.text = self.text[span.start_char : span.end_char]
        return spans


def _find_token_offsets(tokens: Sequence[str], text: str) -> list[int]:
    """Splitting drops only white space, so each token is the next match after the one before."""
    starts, end = [], 0
    for token in tokens:
        starts.append(start := text.index(token, end))
        end = start + len(token)
    return starts
