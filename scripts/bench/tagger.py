"""The tagger beside the same network in PyTorch, and its exact scores beside seqeval's.

TAGGED names a CoNLL file to train on. Without it, runs of long words in the corpus are the spans.
EPOCHS shortens the training.
"""

import os
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from scripts.bench.measure import W2V, Measurement, compare, measure
from w2v import TaggedSentence, Tagger, evaluate_tags, read_tagged
from w2v.io import write_lines
from w2v.runtime.resources import count_usable_cores
from w2v.tagging.text import format_conll

PEER = [sys.executable, "-m", "scripts.bench.tagger_torch"]
SENTENCES, SENTENCE_TOKENS, LONG_WORD = 2000, 30, 7
TAGGED_TOKENS = 500_000


def run(corpus: Path, scratch: Path) -> None:
    vectors = scratch / "vectors.bin"
    measure(*W2V, "train", "-train", corpus, "-output", vectors, "-binary", 1, "-debug", 0)
    tagged = Path(os.environ.get("TAGGED") or _write_synthetic_tags(corpus, scratch / "tagged.tsv"))
    time_training(tagged, vectors, scratch, int(os.environ.get("EPOCHS", 10)))
    time_tagging(tagged, scratch)
    check_scores(tagged, scratch)


def time_training(tagged: Path, vectors: Path, scratch: Path, epochs: int) -> None:
    flags = ["-vectors", vectors, "-output", scratch / "w2v", "-iter", epochs, "-debug", 0]
    w2v_run = measure(*W2V, "train-tagger", "-train", tagged, *flags)
    peer_run = measure(
        *PEER, "train", tagged, vectors, scratch / "peer", 1, count_usable_cores(), epochs
    )
    _print_comparison(f"train {epochs} epochs", w2v_run, peer_run)


def time_tagging(tagged: Path, scratch: Path) -> None:
    sentences, text = read_tagged(tagged), scratch / "text.txt"
    tokens = sum(len(sentence.tokens) for sentence in sentences)
    copies = max(TAGGED_TOKENS // tokens, 1)
    write_lines(text, [" ".join(sentence.tokens) for sentence in sentences] * copies)
    w2v_run = measure(*W2V, "tag", scratch / "w2v", text)
    peer_run = measure(*PEER, "tag", scratch / "peer", text, count_usable_cores())
    _print_comparison(f"tag {copies * tokens:,} tokens", w2v_run, peer_run)


def check_scores(tagged: Path, scratch: Path) -> None:
    from seqeval.metrics import f1_score

    tagger, expected = Tagger.load(scratch / "w2v"), read_tagged(tagged)
    predicted = tagger.tag(sentence.tokens for sentence in expected)
    peer_f1 = 100 * f1_score(
        [sentence.tags for sentence in expected], [sentence.tags for sentence in predicted]
    )
    print(
        f"F1 on the training file: w2v {evaluate_tags(tagger, expected).f1:.4f},"
        f" seqeval {peer_f1:.4f}"
    )


def _print_comparison(label: str, w2v_run: Measurement, peer_run: Measurement) -> None:
    peer_seconds = float(peer_run.output.split()[-1])
    note = f"{peer_seconds / w2v_run.seconds:.1f}x without PyTorch's import ({peer_seconds:.2f} s)"
    compare(label, w2v_run, "PyTorch", peer_run, note)


def _write_synthetic_tags(corpus: Path, target: Path) -> Path:
    with corpus.open(encoding="utf-8", errors="replace") as text:
        return make_tagged(islice(filter(str.strip, text), SENTENCES), target, SENTENCE_TOKENS)


def make_tagged(lines: Iterable[str], target: Path, max_length: int | None = None) -> Path:
    """Runs of long words are the spans."""
    with target.open("w", encoding="utf-8") as out:
        for words in (line.split()[:max_length] for line in lines):
            tags = ["I-LONG" if len(word) >= LONG_WORD else "O" for word in words]
            out.write(format_conll([TaggedSentence(words, tags)]))
    return target
