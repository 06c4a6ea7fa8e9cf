"""The environment of gensim and the other peers, which `make peers` sets up.

gensim has no build for our Python, so it is never imported here.
"""

import os
import pickle
import subprocess
from pathlib import Path
from typing import Any, Self

PEER_PYTHON = Path(os.environ.get("PEER_VENV", ".venv-peers"), "bin/python").absolute()

SERVER = """
import pickle, sys
from gensim.models import KeyedVectors, Word2Vec
names = {"KeyedVectors": KeyedVectors, "Word2Vec": Word2Vec}
while sys.stdin.buffer.peek(1):
    code, mode, values = pickle.load(sys.stdin.buffer)
    names.update(values)
    pickle.dump(eval(compile(code, "<gensim>", mode), names), sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""


def peer_is_installed(module: str) -> bool:
    process = subprocess.run([PEER_PYTHON, "-I", "-c", f"import {module}"], capture_output=True)
    return process.returncode == 0


class Gensim:
    """A Python process with gensim's classes. Names that are passed or assigned there persist."""

    def __enter__(self) -> Self:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([PEER_PYTHON, "-I", "-c", SERVER], stdin=pipe, stdout=pipe)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def run(self, statements: str, **values: object) -> None:
        self._send_request(statements, "exec", values)

    def evaluate(self, expression: str, **values: object) -> Any:
        return self._send_request(expression, "eval", values)

    def _send_request(self, *request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)
