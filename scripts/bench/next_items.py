"""The recommender's hit rates and speed, on each file of sessions in $SHOPS."""

import json
import time
from pathlib import Path
from statistics import median

from scripts.bench.datasets import get_base_name, get_env_paths
from scripts.bench.measure import W2V, compare, measure, measure_peer
from w2v import Recommender
from w2v.io import open_input

TRAIN_FLAGS = ["-preset", "items", "-size", 64, "-min-count", 3, "-holdout", 1, "-debug", 0]
TIMED_SESSION_COUNT = 1000
GENSIM = """
import functools, sys
from gensim.models import KeyedVectors
from smart_open import open
vectors = KeyedVectors.load_word2vec_format(sys.argv[1], binary=True)
nearest = functools.cache(lambda item: dict(vectors.most_similar(item, topn=10)))
ends = [line[-2:] for line in map(str.split, open(sys.argv[2])) if len(set(line[-2:])) == 2]
hits = sum(query in vectors and answer in nearest(query) for query, answer in ends)
print(100 * hits / len(ends))
"""


def run(corpus: Path, scratch: Path) -> None:
    vectors, model, items = scratch / "items.bin", scratch / "items.w2v", scratch / "items.txt"
    for sessions in get_env_paths("SHOPS"):
        name, outputs = (
            get_base_name(sessions),
            ["-output", vectors, "-binary", 1, "-save-model", model],
        )
        training = measure(*W2V, "train", "-train", sessions, *TRAIN_FLAGS, *outputs)
        print(f"{f'train, {name}':<34} w2v {training}")

        w2v_run = measure(*W2V, "eval-next", model, sessions, "-format", "json", "-debug", 0)
        scores, peer_run = json.loads(w2v_run.output), measure_peer(GENSIM, vectors, sessions)
        note = (
            f"cosine {scores['hit_rate']:.2f}, gensim's {float(peer_run.output):.2f};"
            f" recommender {scores['recommender_hit_rate']:.2f},"
            f" counts {scores['cooccurrence_hit_rate']:.2f}"
        )
        compare(f"eval-next, {name}", w2v_run, "gensim's cosine alone", peer_run, note)

        recommender = Recommender.load(model)
        items.write_text("\n".join(recommender.vectors.words[1:]), "utf-8")
        table = measure(*W2V, "recommend", model, "-all-items", 1)
        search = measure(*W2V, "distance", model, "-top", 10, stdin=items)
        compare(f"-all-items, {name}", table, "distance", search)

        durations = []
        with open_input(sessions) as lines:
            for line in lines.read().decode().splitlines()[:TIMED_SESSION_COUNT]:
                start = time.perf_counter()
                recommender.recommend(line.split())
                durations.append(1000 * (time.perf_counter() - start))
        print(f"{f'one session, {name}':<34} w2v {median(durations):.2f} ms, the median")
