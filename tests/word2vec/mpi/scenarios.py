"""Run on each rank of one job, since starting a job costs more than a small run.

Usage: mpiexec -n 3 python scenarios.py CORPUS. Rank r writes its results to r.pickle.
"""

import gzip
import logging
import pickle
import sys
import time
import zlib
from pathlib import Path

import numpy as np
from mpi4py import MPI

from w2v import Checkpoint, CorpusSettings, Vocabulary, W2VError, train_model
from w2v.training import schedule
from w2v.training.mpi import communicator as communicator_module
from w2v.training.mpi import corpus as mpi_corpus
from w2v.training.mpi import exchange
from w2v.training.mpi.communicator import join_job
from w2v.training.trainer import Trainer
from w2v.word2vec.training import find_vocabulary

# Small limits, so that a small corpus meets all of them.
exchange.TOKENS_PER_TRAINER = schedule.TOKENS_PER_WORKER = 1
exchange.MIN_PERPLEXITY = 1
exchange.MIN_ROUND_COUNT = schedule.MIN_ROUND_COUNT = 20
communicator_module.MESSAGE_BYTES, mpi_corpus.SCATTERED_IDS = 20_000, 30_000
exchange.BATCH_BYTES, exchange.MIN_BYTES_PER_THREAD = 50_000, 10_000

CORPUS = Path(sys.argv[1])
LINES = CORPUS.read_text().splitlines(keepends=True)
communicator = join_job()
communicator.core_count = 2
results, log = {}, []


class Recorder(logging.Handler):
    def emit(self, record):
        log.append(record.getMessage())


def run(name, source=CORPUS, **options):
    log.clear()
    options = {"size": 16, "iter": 3, "threads": 1, "distributed": True} | options
    model = train_model(source, **options)
    vectors = model.vectors()
    results[name] = {
        "digest": zlib.crc32(model.weights.matrix.data),
        "words": vectors.words,
        "vectors": vectors.vectors,
        "sums": model.weights.matrix[:, 16:].sum(),
        "log": "\n".join(log),
    }
    return model


def write(name, data):
    if communicator.is_root:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(data)
    communicator.barrier()


def get_vocabulary_or_error(source, **options):
    try:
        return find_vocabulary(source, distributed=True, **options)
    except W2VError as error:
        return str(error)


def add_delay(advance):
    def slow_advance(*arguments):
        time.sleep(0.004)
        return advance(*arguments)

    return slow_advance


logging.getLogger("w2v").addHandler(Recorder())
logging.getLogger("w2v").setLevel(logging.INFO)

# The script's own message, which waits through a whole run.
request = MPI.COMM_WORLD.isend("mine", (communicator.rank + 1) % communicator.size)
old = run("plain")
results["own message"] = MPI.COMM_WORLD.recv()
request.wait()
try:
    run("diverging", alpha=1000)
except W2VError as error:
    results["diverging"] = str(error)
advance = Trainer._train_buffer
Trainer._train_buffer = add_delay(advance) if communicator.rank == 1 else advance
run("slow rank")
Trainer._train_buffer = advance
run("tree and subwords", cbow=False, hs=True, negative=0, minn=4, iter=1)
run("positions", position_weights=True)
run("adagrad", optimizer="adagrad")
run("adagrad at rest", optimizer="adagrad", alpha=1e-6, iter=1)
for name in ("threads", "threads again"):
    run(name, threads=2, seed=5, iter=2)
run("Hogwild", threads=2, iter=2)

write("uneven/1.gz", gzip.compress("".join(LINES[:-10]).encode(), 1))
write("uneven/2.txt", b"")
write("uneven/3.txt", "".join(LINES[-10:]).encode())
run("uneven", "uneven")
write("line.txt", b"a b a b\n")
run("one line", "line.txt", min_count=1, sample=0)
run("given words", vocabulary=Vocabulary(["</s>", "t1w1", "t1w2"], np.array([0, 9, 8])), iter=1)
write("news.txt", "".join(line.replace("t3w1 ", "novel ") for line in LINES[:4000]).encode())
run("frozen", "news.txt", init=old.vectors(), freeze=True, iter=1)

seen = []
run("watched", after_epoch=lambda model, _: seen.append(model.vectors().vectors.copy()), iter=2)
results["seen"] = seen
stopped = train_model(
    CORPUS, size=16, threads=1, distributed=True, after_epoch=lambda m, _: len(m.losses) == 2
)
results["stopped"] = stopped.losses, stopped.vectors().vectors
run("saved", checkpoint=Checkpoint("run.ckpt"), iter=1)
run("saved again", checkpoint=Checkpoint("run.ckpt"), iter=1)

write("names.txt", "".join(line.replace("t3w1 ", "hong kong bay ") for line in LINES).encode())
named = run("phrases", "names.txt", phrases=(20, 10), iter=1)
results["phrase table"] = named.phrases.table
run("old phrases", "names.txt", init=named, iter=1)
write("prose.txt", "".join(f"第{number}天他们去了山上\n" for number in range(90)).encode())
results["unsegmented"] = get_vocabulary_or_error("prose.txt")

write("odd.txt", "\ufeffÉ é </s> b\r\n\r\nB c\xa0d a\rc b, a\n".encode() * 7 + b"\xff z y z y")
write("blank.txt", b" \n" * 9)
results["vocabularies"] = [
    get_vocabulary_or_error(CORPUS, max_vocab=700),
    get_vocabulary_or_error("odd.txt", min_count=1),
    get_vocabulary_or_error("odd.txt", min_count=2, corpus_settings=CorpusSettings(normalize=True)),
    get_vocabulary_or_error("odd.txt", min_count=99),
    get_vocabulary_or_error("blank.txt"),
    get_vocabulary_or_error("-"),
    get_vocabulary_or_error([["a", "b"]]),
]

communicator.barrier()
if communicator.is_root:
    time.sleep(0.5)
started = time.process_time()
communicator.barrier()
results["seconds of waiting"] = time.process_time() - started
results["log level"] = logging.getLogger("w2v").level
Path(f"{communicator.rank}.pickle").write_bytes(pickle.dumps(results))
