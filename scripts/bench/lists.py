"""Training from Python lists, with `w2v.train` and with w2v's and gensim's `Word2Vec`.

The lists are made first, and only the call that trains is timed. $GRAPHS lists files of edges whose
walks are trained on too, and $QUESTIONS gives accuracies.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scripts.bench import peers
from scripts.bench.datasets import generate_random_walks, get_base_name, get_env_paths
from scripts.bench.measure import Measurement, compare, measure_peer, measure_python
from w2v.runtime.resources import count_usable_cores

PROGRAM = """
import sys, time, numpy as np
from {module} import {call}
sentences = {lists}
started = time.perf_counter()
model = {call}(sentences, {options})
print(time.perf_counter() - started)
model.{save}(sys.argv[2], binary=True)
"""
WORDS = "[line.split() for line in open(sys.argv[1], encoding='utf-8')]"
NODES = {
    "integers": "np.load(sys.argv[1]).tolist()",
    "strings": "[list(map(str, walk)) for walk in np.load(sys.argv[1]).tolist()]",
}
# The same settings as each library spells them.
TEXT = "size=300", "vector_size=300"
GRAPH = "cbow=False, size=128, window=10, iter=1", "sg=1, vector_size=128, window=10, epochs=1"


def compare_training(
    label: str, file: Path, lists: str, options: tuple[str, str], output: Path
) -> None:
    def get_training_time(run: Measurement) -> tuple[Measurement, str]:
        note = f"accuracy {peers.compute_accuracy(output):.1f}" if lists == WORDS else ""
        return replace(run, seconds=float(run.output)), note

    def format_class_program(module: str) -> str:
        arguments, save = f"workers={count_usable_cores()}, {options[1]}", "wv.save_word2vec_format"
        return PROGRAM.format(
            module=module, call="Word2Vec", lists=lists, options=arguments, save=save
        )

    native = PROGRAM.format(
        module="w2v", call="train", lists=lists, options=options[0], save="save"
    )
    peer_run, peer_note = get_training_time(
        measure_peer(format_class_program("gensim.models"), file, output)
    )
    print(label, peer_note and f"(gensim's {peer_note})")
    for call, program in {"train": native, "Word2Vec": format_class_program("w2v.gensim")}.items():
        w2v_run, note = get_training_time(measure_python(program, file, output))
        compare(f"  {call}", w2v_run, "gensim", peer_run, note)


def run(corpus: Path, scratch: Path) -> None:
    output, walks = scratch / "vectors.bin", scratch / "walks.npy"
    compare_training("lists of words", corpus, WORDS, TEXT, output)
    for edge_list in get_env_paths("GRAPHS"):
        np.save(walks, generate_random_walks(edge_list))
        for kind, lists in NODES.items():
            compare_training(
                f"{get_base_name(edge_list)}, lists of {kind}", walks, lists, GRAPH, output
            )
