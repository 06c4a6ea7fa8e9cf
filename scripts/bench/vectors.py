"""Loading, querying and converting vector files, beside gensim. The values are random."""

import sys
from pathlib import Path

import numpy as np

from scripts.bench.measure import W2V, Measurement, compare, measure, measure_peer
from w2v import WordVectors

SIZE = 300
BIG_ROWS, USUAL_ROWS, QUERIES = 1_000_000, 73_000, 2_000
STARTUP_RUNS = 20

GENSIM = """
import sys, time
from gensim.models import KeyedVectors
path = sys.argv[1]
vectors = KeyedVectors.load_word2vec_format(path, binary=path.endswith(".bin"))
start = time.perf_counter()
{statements}
print(time.perf_counter() - start)
"""
QUERY = "for word in sys.argv[2:]: vectors.most_similar(word, topn=40)"
SAVE = "vectors.save_word2vec_format(sys.argv[2])"


def make_vectors(path: Path, rows: int) -> Path:
    values = np.random.default_rng(0).standard_normal((rows, SIZE), np.float32)
    values *= 0.2
    WordVectors([f"word{row}" for row in range(rows)], values).save(path, binary=True)
    return path


def measure_gensim(statements: str, *arguments: object) -> Measurement:
    return measure_peer(GENSIM.format(statements=statements), *arguments)


def exclude_loading(measurement: Measurement) -> Measurement:
    return Measurement(float(measurement.output), measurement.peak_mb, "")


def time_first_query(big: Path) -> None:
    w2v_run = measure(*W2V, "distance", big, "word1")
    note = f"memory {w2v_run.peak_mb * 1e6 / big.stat().st_size:.2f}x the file"
    compare(
        "first answer, 1,000,000 rows", w2v_run, "gensim", measure_gensim(QUERY, big, "word1"), note
    )


def time_piped_queries(usual: Path) -> None:
    words = [f"word{row}" for row in range(QUERIES)]
    queries = usual.with_name("queries.txt")
    queries.write_text("\n".join(words))
    w2v_run = measure(*W2V, "distance", usual, stdin=queries)
    peer_run = exclude_loading(measure_gensim(QUERY, usual, *words))
    compare("2,000 piped queries, 73,000 rows", w2v_run, "gensim", peer_run, "gensim after loading")


def time_text_writing(usual: Path, text: Path) -> None:
    w2v_run = measure(*W2V, "convert", usual, text)
    peer_run = measure_gensim(SAVE, usual, text.with_stem("gensim"))
    compare("binary to text", w2v_run, "gensim", peer_run)
    compare("binary to text", w2v_run, "gensim", exclude_loading(peer_run), "gensim after loading")


def time_text_reading(text: Path) -> None:
    w2v_run = measure(*W2V, "distance", text, "word1")
    compare("first answer from text", w2v_run, "gensim", measure_gensim(QUERY, text, "word1"))


def time_startup() -> None:
    def measure_min_seconds(*command: object) -> float:
        return min(measure(*command).seconds for _ in range(STARTUP_RUNS))

    seconds, baseline = (
        measure_min_seconds(*W2V, "--help"),
        measure_min_seconds(sys.executable, "-c", "import click"),
    )
    print(
        f"w2v --help takes {seconds * 1000:.0f} ms, {seconds / baseline:.2f}x Click's import time"
    )


def run(corpus: Path, scratch: Path) -> None:
    time_first_query(make_vectors(scratch / "big.bin", BIG_ROWS))
    usual, text = make_vectors(scratch / "usual.bin", USUAL_ROWS), scratch / "usual.txt"
    time_piped_queries(usual)
    time_text_writing(usual, text)
    time_text_reading(text)
    time_startup()
