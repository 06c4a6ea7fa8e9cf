"""`train` on small batches of an existing model, with w2v's classes and with gensim's."""

import json
from pathlib import Path

from scripts.bench.measure import measure_peer, measure_python
from w2v.runtime.resources import count_usable_cores

MODEL_WORDS, LINE_WORDS, BATCH_WORDS = 3_000_000, 20, (2_000, 20_000, 200_000)
MODELS = {
    "Word2Vec": "Word2Vec(vector_size=300",
    "Word2Vec, tree only": "Word2Vec(vector_size=300, hs=1, negative=0",
    "FastText": "FastText(vector_size=100",
}
PROGRAM = f"""
import statistics, sys, timeit
from {{module}} import FastText, Word2Vec
words = open(sys.argv[1], encoding="utf-8").read({10 * MODEL_WORDS}).split()[:{MODEL_WORDS}]
lines = [words[start : start + {LINE_WORDS}] for start in range(0, len(words), {LINE_WORDS})]
model = {{model}}, min_count=2, workers={count_usable_cores()})
model.build_vocab(lines)
def measure_seconds(batch):
    train = lambda: model.train(batch, total_examples=len(batch), epochs=1)
    return statistics.median(timeit.repeat(train, number=1, repeat=11))
print([measure_seconds(lines[: count // {LINE_WORDS}]) for count in {BATCH_WORDS}])
"""


def run(corpus: Path, scratch: Path) -> None:
    for name, model in MODELS.items():
        runs = (
            measure_python(PROGRAM.format(module="w2v.gensim", model=model), corpus),
            measure_peer(PROGRAM.format(module="gensim.models", model=model), corpus),
        )
        times = (json.loads(run.output) for run in runs)
        for count, w2v_time, peer_time in zip(BATCH_WORDS, *times, strict=True):
            print(
                f"{f'{name}, {count:,} words':<34} w2v {1e3 * w2v_time:6.1f} ms"
                f"   gensim {1e3 * peer_time:6.1f} ms  {peer_time / w2v_time:5.1f}x",
                flush=True,
            )
