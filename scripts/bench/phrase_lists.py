"""w2v's and gensim's `Phrases` on Python lists of the corpus's first 2 million words.

Each step is timed alone, and both libraries must give the same phrases and sentences.
"""

import json
from pathlib import Path

from scripts.bench.measure import measure_peer, measure_python

PROGRAM = """
import json, sys, time, zlib
from {package}.models.phrases import Phrases
sentences, word_count, seconds = [], 0, {{}}
for line in open(sys.argv[1], encoding="utf-8"):
    sentences.append(line.split())
    if (word_count := word_count + len(sentences[-1])) > 2_000_000:
        break
def time_step(name, function):
    started = time.process_time()
    result = function()
    seconds[name] = time.process_time() - started
    return result
model = time_step("learn", lambda: Phrases(sentences, connector_words=sys.argv[2].split()))
joined = time_step("apply", lambda: list(model[sentences]))
frozen = time_step("freeze", model.freeze)
joined += time_step("apply frozen", lambda: [frozen[sentence] for sentence in sentences])
print(json.dumps([seconds, zlib.crc32(json.dumps([frozen.phrasegrams, joined]).encode())]))
"""


def run(corpus: Path, scratch: Path) -> None:
    for connector_words in ("", "a an and in of the to"):
        w2v_run = measure_python(PROGRAM.format(package="w2v.gensim"), corpus, connector_words)
        peer_run = measure_peer(PROGRAM.format(package="gensim"), corpus, connector_words)
        (seconds, checksum), (peer_seconds, peer_checksum) = (
            json.loads(measurement.output) for measurement in (w2v_run, peer_run)
        )
        print(f"connector words {connector_words!r}: w2v {w2v_run}, gensim {peer_run}")
        for step, w2v_seconds in seconds.items():
            peer = peer_seconds[step]
            print(
                f"  {step:<14} w2v {w2v_seconds:5.2f} s   gensim {peer:5.2f} s"
                f"   {peer / w2v_seconds:4.1f}x"
            )
        if checksum != peer_checksum:
            raise AssertionError("the phrases or the joined sentences differ from gensim's")
