from collections.abc import Iterable
from typing import final

JOINERS: dict[str, str]

@final
class PunctuatedWords:
    def __init__(self, words: Iterable[str], full: bool) -> None: ...

def separate_words(
    text: str, full: bool, known_words: PunctuatedWords | None = None, lower: bool = False
) -> str: ...
