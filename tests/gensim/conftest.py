"""Checks against the real gensim, which `make test-gensim` installs beside us."""

import pytest

from scripts.peer import Gensim


@pytest.fixture(scope="module")
def gensim():
    with Gensim() as peer:
        yield peer
