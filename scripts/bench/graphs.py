"""`walks` and `-preset graph` on each edge list in $GRAPHS, and `walks` on a large random graph.

The comparison needs PecanPy and fastnode2vec in the peers' environment, and takes $WALK_COUNT walks
from each node (default 10). The random graph has $EDGE_COUNT edges (default 50 million).
Install the two with --no-deps, beside numba, numba-progress and tqdm: nptyping would build NumPy 1.
"""

import os
import shlex
import shutil
from pathlib import Path

import numpy as np

from scripts.bench.datasets import compute_micro_f1, get_base_name, get_env_paths
from scripts.bench.measure import W2V, Measurement, compare, measure, measure_peer
from w2v import WordVectors
from w2v.io import open_input
from w2v.runtime.resources import count_usable_cores

# Both take the edge list, the output, the walk count and the thread count.
PECANPY = """
import sys, types
# nptyping, which only annotates PecanPy, does not import under NumPy 2.
class Annotation:
    def __class_getitem__(cls, _): return cls
sys.modules["nptyping"] = module = types.ModuleType("nptyping")
for name in ["Bool", "Float32", "UInt32", "UInt64", "NDArray", "Shape"]:
    setattr(module, name, Annotation)
from gensim.models import Word2Vec
from pecanpy.pecanpy import SparseOTF
walk_count, threads = map(int, sys.argv[3:])
graph = SparseOTF(p=0.25, q=0.25, workers=threads)
graph.read_edg(sys.argv[1], weighted=False, directed=False, delimiter=" ")
walks = graph.simulate_walks(walk_count, 79)
model = Word2Vec(walks, vector_size=128, window=10, min_count=1, sg=1, epochs=1, workers=threads)
model.wv.save_word2vec_format(sys.argv[2], binary=True)
"""
FASTNODE2VEC = """
import sys
from fastnode2vec import Graph, Node2Vec
walk_count, threads = map(int, sys.argv[3:])
graph = Graph(map(str.split, open(sys.argv[1])), directed=False, weighted=False, verbose=False)
model = Node2Vec(graph, dim=128, walk_length=80, window=10, p=0.25, q=0.25, workers=threads)
model.train(epochs=walk_count, verbose=False)
model.wv.save_word2vec_format(sys.argv[2], binary=True)
"""
PEER_FLAGS = "-cbow 0 -size 128 -window 10 -iter 1 -min-count 1"
EDGES_PER_NODE, CHUNK_EDGES = 10, 10**6


def measure_pipeline(edges: Path, vectors: Path, walk_flags: str, train_flags: str) -> Measurement:
    walks = shlex.join([*W2V, "walks", str(edges), "-debug", "0"])
    train = shlex.join([*W2V, "train", "-train", "-", "-output", str(vectors), "-binary", "1"])
    return measure("sh", "-c", f"{walks} {walk_flags} | {train} -debug 0 {train_flags}")


def measure_graph(edge_list: Path, scratch: Path) -> None:
    name, edges, vectors = (
        get_base_name(edge_list).removesuffix("_edges"),
        scratch / "edges",
        scratch / "v",
    )
    with open_input(edge_list) as source, edges.open("wb") as target:
        shutil.copyfileobj(source, target)

    def format_score() -> str:
        labels = edge_list.with_name(f"{name}_labels.txt")
        return f"{compute_micro_f1(WordVectors.load(vectors), labels):.1f}"

    preset = measure_pipeline(edges, vectors, "", "-preset graph")
    print(f"{name}, -preset graph: {preset}  F1 {format_score()}", flush=True)
    walk_count = os.environ.get("WALK_COUNT", "10")
    w2v_run = measure_pipeline(
        edges, vectors, f"-p 0.25 -q 0.25 -walk-count {walk_count}", PEER_FLAGS
    )
    w2v_score = format_score()
    for peer, program in {"pecanpy": PECANPY, "fastnode2vec": FASTNODE2VEC}.items():
        peer_run = measure_peer(program, edges, vectors, walk_count, count_usable_cores())
        compare(f"{name}, node2vec", w2v_run, peer, peer_run, f"F1 {w2v_score}, {format_score()}")


def write_random_graph(path: Path, edge_count: int) -> None:
    """Weighted edges between nodes with 8 digits, whose degrees follow a power law."""
    random = np.random.default_rng(1)
    with path.open("wb") as output:
        for _ in range(edge_count // CHUNK_EDGES):
            nodes = random.random((CHUNK_EDGES, 2)) ** [1, 2] * (edge_count // EDGES_PER_NODE)
            rows = np.full((CHUNK_EDGES, 20), ord(" "), np.uint8)
            for digit in range(8):
                rows[:, [7 - digit, 16 - digit]] = nodes.astype(np.int32) // 10**digit % 10 + 48
            rows[:, 18], rows[:, 19] = random.integers(49, 58, CHUNK_EDGES), ord("\n")
            output.write(rows.data)


def run(corpus: Path, scratch: Path) -> None:
    for edge_list in get_env_paths("GRAPHS"):
        measure_graph(edge_list, scratch)
    edge_count = int(float(os.environ.get("EDGE_COUNT", "50e6")))
    write_random_graph(edges := scratch / "edges", edge_count)
    for flags in (
        (
            "-columns 1,2 -walk-length 1",
            "-columns 1,2 -walk-length 20",
            "-columns 1,2 -walk-length 40",
            "-walk-length 20 -p 0.25 -q 0.25",
        )
        if edge_count
        else ()
    ):
        arguments = ["-walk-count", 1, "-output", os.devnull, "-debug", 0, *flags.split()]
        result = measure(*W2V, "walks", edges, *arguments)
        print(f"{flags:<34} {result}  {result.peak_mb * 1e6 / edge_count:.1f} bytes an edge")
