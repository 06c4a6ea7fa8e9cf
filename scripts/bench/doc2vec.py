"""`Doc2Vec` beside gensim's, on the first halves of paragraphs: 2M words in all.

A second half's inferred vector should find its first half. The score is the mean reciprocal rank.
The default is the two plain modes; DOC2VEC_MODES=all adds the others.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

from scripts.bench.measure import compare, measure_peer, measure_python
from w2v.runtime.resources import count_allowed_cores

PROGRAM = """
import json, sys, time, numpy as np
from {module}.models.doc2vec import Doc2Vec, TaggedDocument
documents, halves, word_count = [], [], 0
for words in map(str.split, open(sys.argv[1], encoding="utf-8")):
    if word_count >= 2_000_000:
        break
    if (middle := len(words) // 2) >= 20:
        documents.append(TaggedDocument(words[:middle], [len(documents)]))
        halves.append(words[middle:])
        word_count += middle
tags = range(0, len(documents), len(documents) // 4000 + 1)
started = time.perf_counter()
model = Doc2Vec(documents, workers={workers}, {options})
trained = time.perf_counter()
inferred = [model.infer_vector(halves[tag]) for tag in tags]
times = trained - started, time.perf_counter() - trained
unit_vectors = model.dv.get_normed_vectors()
scores = (row for part in np.array_split(inferred, 16) for row in part @ unit_vectors.T)
ranks = np.array([(row >= row[tag]).sum() for tag, row in zip(tags, scores)])
print(json.dumps([*times, np.mean(1 / ranks)]))
"""
MODES = ["dm=1", "dm=0"]
OTHER_MODES = ["dm=0, dbow_words=1", "dm=0, hs=1, negative=0", "hs=1, negative=0", "dm_concat=1"]


def run(corpus: Path, scratch: Path) -> None:
    for options in MODES + OTHER_MODES * (os.environ.get("DOC2VEC_MODES") == "all"):
        fields = {"workers": count_allowed_cores(), "options": options}
        peer_run = measure_peer(PROGRAM.format(module="gensim", **fields), corpus)
        w2v_run = measure_python(PROGRAM.format(module="w2v.gensim", **fields), corpus)
        w2v_results, peer_results = json.loads(w2v_run.output), json.loads(peer_run.output)
        print(f"{options}: mean reciprocal rank {w2v_results[2]:.3f}, gensim {peer_results[2]:.3f}")
        for index, label in enumerate(["  training", "  infer_vector"]):
            w2v_run = replace(w2v_run, seconds=w2v_results[index])
            compare(label, w2v_run, "gensim", replace(peer_run, seconds=peer_results[index]))
