"""Runs the libraries of packages.txt, unedited, on the alias. `make test-clients` installs them."""

import socket
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest

from w2v.gensim import Word2Vec, install_alias

install_alias()

TOPIC_WORDS = [[f"{topic}{letter}" for letter in "abcdefghijkl"] for topic in ("cat", "car", "tea")]


@pytest.fixture(autouse=True)
def block_network(monkeypatch):
    def refuse_lookup(host, *_, **__):
        pytest.fail(f"a test tried to reach {host}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse_lookup)


@pytest.fixture
def stub_modules(monkeypatch):
    """For deep learning frameworks that a library imports but does not use with gensim."""

    def install_stubs(*names):
        for name in names:
            monkeypatch.setitem(sys.modules, name, MagicMock(Tensor=type("Tensor", (), {})))

    return install_stubs


@pytest.fixture(scope="session")
def sentences():
    """Sentence i has only the words of topic i % 3, which share their first three letters."""
    random = np.random.default_rng(0)
    return [random.choice(TOPIC_WORDS[index % 3], 30).tolist() for index in range(600)]


@pytest.fixture(scope="session")
def model(sentences):
    return Word2Vec(sentences, vector_size=16, sample=0, workers=1)
