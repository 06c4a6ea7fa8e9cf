"""Single Python calls beside gensim's, on small and on usual vectors. The values are random.

Each line also times gensim's own call on w2v's `KeyedVectors`.
"""

import inspect
import time
from pathlib import Path
from typing import Any

import numpy as np

from scripts.peer import Gensim
from w2v import Query, SentenceEncoder, WordVectors
from w2v.gensim import KeyedVectors

SHAPES = [(1_000, 50), (10_000, 301), (73_000, 300)]
BATCH = 1_000
SAVED_ROWS = 100
BLAS_SPIN_SECONDS = 0.12  # for which its threads keep a core busy after the last call

# The label, w2v's call and gensim's.
CALLS = [
    ("word in vectors", "a in vectors", "a in kv"),
    ("  an unknown word", "'?' in vectors", "'?' in kv"),
    ("vectors[word]", "vectors[a]", "kv[a]"),
    ("vectors[words]", "vectors[words]", "kv[words]"),
    ("unit vector", "vectors.unit_vectors([a])", "kv.get_vector(a, norm=True)"),
    ("select", "vectors.select(words)", "kv.vectors_for_all(words)"),
    ("similarity", "vectors.similarity(a, b)", "kv.similarity(a, b)"),
    ("odd_one_out", "vectors.odd_one_out(words)", "kv.doesnt_match(words)"),
    ("nearest", "vectors.nearest(a)", "kv.most_similar(a)"),
    ("  in a batch", "vectors.answer(queries)", "kv.most_similar(a)"),
    (
        "  in the first half",
        "vectors.answer(queries[:1], candidates=range(rows // 2))",
        "kv.most_similar(a, restrict_vocab=rows // 2)",
    ),
    ("  all rows", "vectors.nearest(a, top=rows)", "kv.most_similar(a, topn=rows)"),
    ("analogy", "vectors.analogy(a, b, c)", "kv.most_similar([b, c], [a])"),
    (
        "  by 3CosMul",
        "vectors.analogy(a, b, c, method='mul')",
        "kv.most_similar_cosmul([b, c], [a])",
    ),
    (
        "embed, one sentence",
        "encoder.embed([sentence])",
        "kv.get_mean_vector(sentence.split(), pre_normalize=False)",
    ),
    (
        "  in a batch",
        f"encoder.embed([sentence] * {BATCH})",
        "kv.get_mean_vector(sentence.split(), pre_normalize=False)",
    ),
    (
        "cosine of two sentences",
        "encoder.similarity(sentence, sentence)",
        "kv.n_similarity(sentence.split(), sentence.split())",
    ),
]
for kind, binary in (("binary", True), ("text", False)):
    CALLS += [
        (
            f"save {SAVED_ROWS} rows as {kind}",
            f"few.save(path, {binary})",
            f"few.save_word2vec_format(path, binary={binary})",
        ),
        (
            "  load them",
            "WordVectors.load(path)",
            f"KeyedVectors.load_word2vec_format(path, binary={binary})",
        ),
    ]

KEYED_VECTORS_SETUP = f"""
kv = KeyedVectors(values.shape[1])
kv.add_vectors(all_words, values)
few = kv.vectors_for_all(all_words[:{SAVED_ROWS}])
few.expandos["count"] = range(len(few), 0, -1)  # or it warns when it saves
"""


def measure_microseconds(call: str, names: dict[str, object]) -> float:
    """The best of three tries of 30 ms. gensim's process runs this same source."""
    from timeit import Timer

    timer = Timer(call, "import gc; gc.enable()", globals=names)  # as in a real program
    repeats = 1 + int(0.03 / min(timer.repeat(2, 1)))
    return min(timer.repeat(3, repeats)) / repeats * 1e6


def compare_calls(gensim: Gensim, rows: int, size: int, path: Path) -> None:
    values = np.random.default_rng(0).standard_normal((rows, size), np.float32)
    words = [f"word{row}" for row in range(rows)]
    shared: dict[str, Any] = dict(zip("abc", words, strict=False))
    shared |= {"words": words[:12], "sentence": " ".join(words[:12])}
    shared |= {"rows": rows, "path": str(path)}
    gensim.run(KEYED_VECTORS_SETUP, all_words=words, values=values, **shared)
    vectors = WordVectors(words, values)
    names = shared | {
        "WordVectors": WordVectors,
        "vectors": vectors,
        "few": vectors.select(words[:SAVED_ROWS]),
        "encoder": SentenceEncoder(vectors),
        "queries": [Query.near([word]) for word in words[:BATCH]],
    }
    class_names = shared | {"KeyedVectors": KeyedVectors, "all_words": words, "values": values}
    exec(KEYED_VECTORS_SETUP, class_names)
    for label, w2v_call, peer_call in CALLS:
        time.sleep(BLAS_SPIN_SECONDS)
        w2v_time = measure_microseconds(w2v_call, names) / (BATCH if "batch" in label else 1)
        time.sleep(BLAS_SPIN_SECONDS)
        peer_time = gensim.evaluate("measure_microseconds(call, globals())", call=peer_call)
        time.sleep(BLAS_SPIN_SECONDS)
        class_time = measure_microseconds(peer_call, class_names)
        print(
            f"{label:<26} w2v {w2v_time:10.2f} µs   gensim {peer_time:10.2f} µs"
            f"  {peer_time / w2v_time:5.1f}x   w2v class {class_time:10.2f} µs"
            f"  {peer_time / class_time:5.1f}x"
        )


def run(corpus: Path, scratch: Path) -> None:
    with Gensim() as gensim:
        gensim.run(inspect.getsource(measure_microseconds))
        for rows, size in SHAPES:
            print(f"{rows:,} rows of {size}")
            compare_calls(gensim, rows, size, scratch / "few")
