"""Escapes the control characters in printed text."""

import codecs
import io
import re
from collections.abc import Buffer
from typing import BinaryIO

from w2v.errors import escape_unprintable

CELL = re.compile(r"[^\t\n]+")
# Control characters, and the two Unicode separators at which some programs end a line.
CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")


class Terminal(io.BufferedIOBase):
    """Writes text with every control character escaped, except tabs and line feeds."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:
        raw = bytes(data)
        self._write_escaped(self._decoder.decode(raw))
        return len(raw)

    def close(self) -> None:
        """The stream itself stays open."""
        if not self.closed:
            super().close()
            self._write_escaped(self._decoder.decode(b"", final=True))

    def _write_escaped(self, text: str) -> None:
        self._stream.write(CELL.sub(lambda cell: escape_unprintable(cell[0]), text).encode())
        self._stream.flush()


def escape_controls(text: str) -> str:
    """Unlike `escape_unprintable`, this keeps bytes that are not UTF-8, for programs to read."""
    if text.isprintable():
        return text
    return CONTROLS.sub(lambda match: escape_unprintable(match[0]), text)
