"""N-gram models, beside the kenlm package if it is installed. That package does not train."""

import json
import shutil
import subprocess
from pathlib import Path

from scripts.bench.measure import W2V, compare, measure, measure_peer
from scripts.peer import peer_is_installed

# The peer reads ARPA text slowly, so the comparison takes a model of the corpus's start.
TRAIN_BYTES, TEST_BYTES = 10_000_000, 40_000_000

KENLM_TOTAL = """
import kenlm, sys
score = kenlm.Model(sys.argv[1]).score
print(sum(score(line) for line in open(sys.argv[2], "rb") if not line.isspace()))
"""
KENLM_LINES = """
import kenlm, sys
score = kenlm.Model(sys.argv[1]).score
sys.stdout.write("".join([f"{score(line):.4f}\\n" for line in open(sys.argv[2], "rb")]))
"""


def run(corpus: Path, scratch: Path) -> None:
    train, test, short = scratch / "train.txt", scratch / "test.txt", scratch / "short.txt"
    with corpus.open("rb") as text:
        size = min(TRAIN_BYTES, corpus.stat().st_size // 2)
        train.write_bytes(b"".join(text.readlines(size)))
        test.write_bytes(b"".join(text.readlines(TEST_BYTES)))
    short.write_text("the end\n")
    model, arpa, binary = scratch / "model.lm", scratch / "model.arpa", scratch / "model.kenlm"
    for label, source, output in [
        ("train a 5-gram", corpus, model),
        ("train on the start", train, model),
        ("train on the start, to ARPA", train, arpa),
    ]:
        measurement = measure(*W2V, "train-lm", "-train", source, "-output", output, "-debug", 0)
        print(f"{label:<34} w2v {measurement}", flush=True)
    if not peer_is_installed("kenlm"):
        print("Install kenlm in the peers' environment to compare scoring")
        return

    perplexity = [*W2V, "perplexity", "-debug", 0]
    w2v_run, peer_run = measure(*perplexity, arpa, short), measure_peer(KENLM_TOTAL, arpa, short)
    compare("read ARPA", w2v_run, "kenlm", peer_run)
    if shutil.which("build_binary"):
        subprocess.run(["build_binary", arpa, binary], check=True, capture_output=True)
    else:
        print("KenLM's build_binary is not on the PATH, so both score from the ARPA file")
        model = binary = arpa

    peer_run = measure_peer(KENLM_TOTAL, binary, test)
    for label, flags in [("perplexity", []), ("perplexity, one thread", ["-threads", "1"])]:
        w2v_run = measure(*perplexity, model, test, "-format", "json", *flags)
        total = json.loads(w2v_run.output)
        note = f"{total['tokens']:,} tokens, log10 p {total['log_probability']:.0f}"
        compare(label, w2v_run, "kenlm", peer_run, f"{note} and {float(peer_run.output):.0f}")
    w2v_run = measure(*perplexity, model, test, "-lines", 1)
    compare("score each line", w2v_run, "kenlm", measure_peer(KENLM_LINES, binary, test))
