"""The recipes that train: a graph and a monthly update."""

import csv
from pathlib import Path

import numpy as np
import pytest

from w2v import WordVectors


def test_a_nodes_neighbours_are_in_its_community(recipe):
    edge_cases = ["Paris", "New York", "</s>", '"', "a,b", "\\", "#", "7", "two\nlines"]
    names = [*edge_cases, *(f"node {number}" for number in range(len(edge_cases), 200))]
    groups = np.arange(200) // 50
    probabilities = np.where(groups[:, None] == groups, 0.3, 0.005)
    edges = np.argwhere(np.triu(np.random.default_rng(1).random((200, 200)) < probabilities, 1))
    with open("edges.csv", "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([*[(names[a], names[b]) for a, b in edges], ()])
    nodes = recipe("A graph").run()["nodes"]
    assert sorted(nodes.words) == sorted(names)
    community = {name: number // 50 for number, name in enumerate(names)}
    purities = [
        np.mean([community[name] == community[other] for other, _ in nodes.nearest(name)])
        for name in names
    ]
    assert min(purities) > 0.7  # chance gives a quarter
    assert nodes.lengths.min() > 0.5 * np.median(nodes.lengths)  # so every node was trained


@pytest.fixture
def update(recipe, lines):
    """The recipe, beside a month of text in which Paris is called Lutetia."""
    new = [line.replace("paris", "lutetia") for line in lines[8000:]]
    for name, text in {"old.txt": lines[:8000], "new.txt": new}.items():
        Path(name).write_text("\n".join(text), errors="surrogateescape")
    return recipe("A monthly update")


def compute_mean_cosine(old, name):
    new = WordVectors.load(name)
    return (old.unit_vectors(old.words) * new.unit_vectors(old.words)).sum(1).mean()


def test_an_update_keeps_the_rows_and_the_space_and_learns_new_words(update):
    update.run(0, 1, edit=("w2v train", "w2v train -seed 1"))
    old, new = WordVectors.load("january.w2v"), WordVectors.load("current.bin")
    assert new.words[: len(old)] == old.words and "lutetia" in new.words[len(old) :]
    assert 0.95 < compute_mean_cosine(old, "current.bin") < 0.99999
    assert "paris" in dict(new.nearest("lutetia"))


def test_a_frozen_update_only_appends_rows(update):
    update.run(0, 1, edit=("-init", "-freeze 1 -init"))
    old, new = WordVectors.load("january.w2v"), WordVectors.load("current.bin")
    assert np.array_equal(new.vectors[: len(old)], old.vectors) and "lutetia" in new


def test_align_brings_a_fresh_model_into_the_old_space(update):
    update.run(0, edit=("w2v train", "w2v train -seed 1"))
    update.run(2, edit=("w2v train", "w2v train -seed 2"))
    old = WordVectors.load("january.w2v")
    assert (
        compute_mean_cosine(old, "fresh.bin") < 0.3
        and compute_mean_cosine(old, "aligned.txt") > 0.9
    )
