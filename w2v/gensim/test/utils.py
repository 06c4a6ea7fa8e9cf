"""Temporary paths, and sample sentences with the words that gensim's examples look up."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from w2v.gensim.missing import create_getattr

common_texts = [
    ["human", "user", "computer", "interface"],
    ["computer", "system", "time"],
    ["user", "interface", "response"],
    ["system", "response", "time", "eps"],
    ["human", "survey", "user"],
    ["eps", "system", "survey"],
    ["trees", "graph", "system"],
    ["minors", "graph", "trees"],
    ["trees", "minors", "graph"],
]

__getattr__ = create_getattr(__name__)


def get_tmpfile(suffix: str) -> str:
    """The path of a file named `suffix` in a new temporary directory."""
    return os.path.join(tempfile.mkdtemp(), suffix)


@contextmanager
def temporary_file(name: str = "") -> Iterator[str]:
    """Like `get_tmpfile`, but the directory is deleted on exit."""
    with tempfile.TemporaryDirectory() as directory:
        yield os.path.join(directory, name)
