"""Runs the blocks of docs/recipes.md against the real programs. See `make test-recipes`."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from tests.docs.conftest import FENCE
from w2v import WordVectors

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/recipes.md").read_text("utf-8")
_, *TITLES_AND_TEXTS = re.split(r"(?m)^##? (.*)\n", PAGE)
SECTIONS = dict(zip(TITLES_AND_TEXTS[::2], TITLES_AND_TEXTS[1::2], strict=True))

EDGE_CASE_WORDS = [
    *['"', '"so', "it's", "');--", "%s", "a,b", "#", "<b>", "{x}", "NULL", "nan", "1"],
    *["\\", "\\N", "\\.", "C:\\new", "서울", "😀", "\xa0", "\ufeff", "a\u2028b", "\x85", "\x1c"],
    *["a\0b", "caf\udce9", random.Random(1).randbytes(3000).hex()],
]


class Recipe:
    """The blocks of one section. `names` holds what its Python has defined so far."""

    def __init__(self, title):
        self.blocks = [(language, code) for _, language, code in FENCE.findall(SECTIONS[title])]
        self.names = {}

    def run(self, *indices, edit=("", "")):
        """Run the blocks with these indexes, or all, after an `edit` that the prose suggests."""
        blocks = [self.blocks[index] for index in indices] or self.blocks
        assert any(edit[0] in code for _, code in blocks)
        for language, code in blocks:
            if language == "python":
                exec(code.replace(*edit), self.names)
            else:
                subprocess.run(["bash", "-euo", "pipefail", "-c", code.replace(*edit)], check=True)
        return self.names


@pytest.fixture(scope="session")
def lines():
    """The sample corpus, with each edge-case word replacing a common one."""
    text = (ROOT / "data/synthetic-corpus.txt").read_text()
    common = [word for word in dict.fromkeys(text.split()) if word not in PAGE]
    replacements = dict(zip(common, EDGE_CASE_WORDS, strict=False))
    return [
        " ".join(replacements.get(word, word) for word in line.split())
        for line in text.splitlines()
    ]


@pytest.fixture(scope="session")
def vectors_path(lines, tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    (directory / "corpus.txt").write_text("\n".join(lines), errors="surrogateescape")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        Recipe("Recipes").run(edit=("w2v train", "w2v train -seed 1"))
    return directory / "vectors.bin"


@pytest.fixture(scope="session")
def vectors(vectors_path):
    loaded = WordVectors.load(vectors_path)
    assert {*EDGE_CASE_WORDS, "</s>"} <= set(loaded.words)
    return loaded


@pytest.fixture(scope="session")
def distance(vectors_path, vectors):
    """For each word, the ten neighbours and cosines that `w2v distance` prints."""
    command = ["w2v", "distance", vectors_path, "-top", "10", "-format", "json"]
    words = [word for word in vectors.words if "\0" not in word]  # a pipe with a NUL is not text
    queries = "\n".join(words).encode(errors="surrogateescape")
    printed = subprocess.run(command, input=queries, stdout=subprocess.PIPE, check=True).stdout
    return {
        word: {result["word"]: result["similarity"] for result in json.loads(line)["results"]}
        for word, line in zip(words, printed.splitlines(), strict=True)
    }


@pytest.fixture(scope="session")
def escape_word():
    """How the page spells a word for a program that accepts only UTF-8."""
    return lambda word: word.replace("\udce9", r"\udce9")


@pytest.fixture
def recipe(vectors_path, tmp_path, monkeypatch):
    """Opens a section by its title, in a directory that holds vectors.bin."""
    monkeypatch.chdir(tmp_path)
    vectors_path.copy_into(tmp_path)
    return Recipe
