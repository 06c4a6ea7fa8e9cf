"""Neural language models beside the same networks in PyTorch, if that is installed."""

import json
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice, product
from pathlib import Path

from scripts.bench.measure import measure, measure_python

NETWORKS = {"nnlm": {"model": "nnlm"}, "tanh": {"cell": "tanh"}, "lstm": {"cell": "lstm"}}
OUTPUTS = {"two-level": None, "full": 0}
COMMON_SETTINGS = {"max_vocab": 10_000, "batch": 1024, "dropout": 0.2, "iter": 1, "patience": 0}
LINE_WORDS = 40
TRAIN_LINES, TEST_LINES = 4096, {"two-level": 4096, "full": 2048}

# Unlike the peer's times, these include reading the text.
W2V_PROGRAM = """
import json, sys, time, w2v
settings, output, train, test = json.loads(sys.argv[1]), *sys.argv[2:]
def time_call(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    print(time.perf_counter() - start, getattr(result, "log_probability", 0))
    return result
w2v.train_neural([["warms", "up"]], w2v.NeuralSettings(size=8, iter=1))
model = time_call(w2v.train_neural, train, w2v.NeuralSettings(**settings))
time_call(w2v.score_text, model, test)
time_call(w2v.score_text, model, test, carry=False)
model.save(output)
"""


def run(corpus: Path, scratch: Path) -> None:
    if not find_spec("torch"):
        print("`pip install torch` to compare neural language models")
        return
    for output, network in product(OUTPUTS, NETWORKS):
        compare_network(corpus, scratch, network, output)


def compare_network(corpus: Path, scratch: Path, network: str, output: str) -> None:
    train, test, model = scratch / "train.txt", scratch / "test.txt", scratch / "neural.lm"
    with corpus.open(errors="replace") as text:
        lines = (words[:LINE_WORDS] for line in text if (words := line.split()))
        train_tokens = _write_lines(train, islice(lines, TRAIN_LINES))
        test_tokens = _write_lines(test, islice(lines, TEST_LINES[output]))
    settings = {**COMMON_SETTINGS, **NETWORKS[network], "classes": OUTPUTS[output]}
    w2v_run = measure_python(W2V_PROGRAM, json.dumps(settings), model, train, test)
    peer = [sys.executable, "-m", "scripts.bench.neural_torch", model]
    peer_run = measure(*peer, "train", train, "text", test, "lines", test)
    token_counts = {
        "train": train_tokens,
        "score a text": test_tokens,
        "score each line": test_tokens,
    }
    rows = zip(
        token_counts.items(), w2v_run.output.splitlines(), peer_run.output.splitlines(), strict=True
    )
    for (label, tokens), *results in rows:
        (seconds, total), (peer_seconds, peer_total) = (map(float, r.split()) for r in results)
        memory = f"{w2v_run.peak_mb:.0f} and {peer_run.peak_mb:.0f} MB"
        print(
            f"{f'{network}, {output}: {label}':<34} w2v {tokens / seconds:8,.0f} tokens/s"
            f"   PyTorch {tokens / peer_seconds:8,.0f}  {peer_seconds / seconds:5.1f}x ",
            f"log10 p {total:.0f} and {peer_total:.0f}" if total else memory,
            flush=True,
        )


def _write_lines(path: Path, lines: Iterable[list[str]]) -> int:
    """Returns the number of tokens."""
    text = "".join(" ".join(words) + "\n" for words in lines)
    path.write_text(text)
    return text.count(" ") + 2 * text.count("\n")
