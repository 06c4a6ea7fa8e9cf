import json
from collections import Counter, defaultdict
from dataclasses import fields

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import binom

import w2v
from w2v.cli.commands.walks import command
from w2v.errors import W2VError
from w2v.graphs.settings import WalkKeywords, WalkSettings
from w2v.graphs.walks import generate_walks

# Has triangles, a self-loop, a repeated edge, a reciprocal pair, a weight of 0 and a leaf.
EDGES = [
    *[(0, 1, 1), (1, 2, 3), (2, 0, 0.5), (2, 3, 2), (3, 4, 1), (4, 1, 5), (1, 0, 2)],
    *[(3, 3, 1), (2, 3, 1), (0, 4, 0), (4, 5, 1), (1, 3, 0.25)],
]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (0.1, 0.5), (2e9, 1e9)])
def test_transition_frequencies_match_the_exact_probabilities(directed, is_weighted, p, q):
    weights = np.zeros((6, 6))
    for source, target, weight in EDGES:
        for arc in {(source, target), (source, target) if directed else (target, source)}:
            weights[arc] = weights[arc] + weight if is_weighted else 1
    edges = [edge[: 2 + is_weighted] for edge in EDGES]
    counts = defaultdict(Counter)
    for walk in generate_walks(edges, walk_count=300, walk_length=25, p=p, q=q, directed=directed):
        assert len(walk) == 25 or not weights[walk[-1]].any()
        for previous, current, node in zip([None, *walk], walk, walk[1:], strict=False):
            counts[previous, current][node] += 1
    assert len(counts) > 10
    for (previous, current), observed in counts.items():
        expected = weights[current].copy()
        if previous is not None:
            expected *= np.where(
                np.arange(6) == previous, 1 / p, np.where(weights[previous], 1, 1 / q)
            )
        low, high = binom.interval(1 - 1e-6, observed.total(), expected / expected.sum())
        actual = np.array([observed[node] for node in range(6)])
        assert ((low <= actual) & (actual <= high)).all(), (previous, current)


@pytest.mark.parametrize("scale", [1e-300, 5e307])
def test_only_the_ratios_of_weights_matter(scale):
    edges = [("a", "b", scale), ("a", "c", 3 * scale)]
    walks = generate_walks(edges, walk_count=4000, walk_length=2, directed=True)
    assert sum(walk == ["a", "c"] for walk in walks) == pytest.approx(3000, abs=120)


def test_the_bytes_depend_on_the_seed_and_not_on_the_threads(tmp_path):
    edges = np.random.default_rng(0).integers(5000, size=(9000, 2))

    def save_walks(**settings):
        walks = generate_walks(edges, walk_count=2, walk_length=20, q=0.5, **settings)
        walks.save(tmp_path / "walks")
        return (tmp_path / "walks").read_text(), walks

    text, walks = save_walks(threads=1, seed=7)
    assert text == save_walks(threads=3, seed=7)[0] != save_walks(threads=1, seed=8)[0]
    assert text == "".join(" ".join(map(str, walk)) + "\n" for walk in walks)
    assert len(set(text.splitlines())) > 0.9 * len(walks)
    assert Counter(walk[0] for walk in walks) == dict.fromkeys(edges.flat, 2)


def test_every_node_gets_a_vector():
    edges = [("a", "</s>", 1), ("</s>", "</s>_", 1), ("a", "sink", 1), ("x", "y", 0)]
    walks = generate_walks(edges, walk_count=1, directed=True)
    assert sorted(walks.nodes) == ["</s>", "</s>_", "a", "sink", "x", "y"]
    assert ["</s>__", "</s>_"] in list(walks)
    assert ["x"] in list(walks)
    vectors = w2v.train(walks, preset="graph", size=8)
    assert sorted(vectors.words[1:]) == sorted(walks.tokens)


def test_the_graph_preset_separates_communities():
    random = np.random.default_rng(0)
    within = random.integers(30, size=(450, 2)) + 30 * random.integers(3, size=(450, 1))
    walks = generate_walks(np.vstack([within, random.integers(90, size=(20, 2))]), walk_length=20)
    vectors = w2v.train(walks, preset="graph", size=16, threads=1)
    assert np.mean([vectors.nearest(node)[0][0] // 30 == node // 30 for node in range(90)]) > 0.95


def test_names_with_white_space_need_json(tmp_path):
    names = ["New York", 'a "b"\\', "tab\there", "two\nlines", "é\x01", "caf\udce9"]
    walks = generate_walks([(name, "hub") for name in names], walk_count=2, walk_length=5)
    with pytest.raises(W2VError, match=r"'New York' has white space .*`format=json`"):
        walks.save(tmp_path / "walks.txt")
    assert not list(tmp_path.iterdir())
    walks.save(path := tmp_path / "walks.jsonl")
    assert [json.loads(line)["walk"] for line in path.read_text().splitlines()] == list(walks)
    vocabulary = w2v.count_words(path, w2v.CorpusSettings(field="walk"))
    assert sorted(vocabulary.words[1:]) == sorted(walks.nodes)


def test_the_command_writes_the_walks_of_the_call(tmp_path):
    (edges := tmp_path / "edges.csv").write_text(
        "from,to,weight\nC#,F#,2\nF#,C,1\nC,C#,1\nC,F#,1\n"
    )
    flags = "-walk-count 3 -walk-length 9 -p 2 -q 0.5 -directed 1 -seed 4 -columns 1,2 -debug 0"
    result = CliRunner().invoke(command, [str(edges), *flags.split()])
    expected = generate_walks(
        edges, walk_count=3, walk_length=9, p=2, q=0.5, directed=True, seed=4, columns=[1, 2]
    )
    assert [line.split() for line in result.stdout.splitlines()] == list(expected)


def test_the_typed_keywords_are_the_fields_of_the_settings():
    assert list(WalkKeywords.__annotations__) == [field.name for field in fields(WalkSettings)]


def test_a_parquet_output_name_is_refused(tmp_path):
    with pytest.raises(W2VError, match="not Parquet"):
        generate_walks([(1, 2)]).save(path := tmp_path / "walks.parquet")
    assert not path.exists()
