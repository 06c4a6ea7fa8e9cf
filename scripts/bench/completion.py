"""train-lsa beside gensim's LsiModel and scikit-learn's SVDs, and eval-completion beside a loop."""

import json
import random
from itertools import islice
from pathlib import Path

from scripts.bench.embedding import make_sentences
from scripts.bench.measure import W2V, compare, measure, measure_peer
from scripts.bench.vectors import measure_gensim
from scripts.peer import peer_is_installed
from w2v import WordVectors

SIZE, SENTENCES, QUESTIONS = 100, 50_000, 10_000

# The peers do not write their vectors.
GENSIM_LSA = f"""
import sys
from gensim import corpora, models
lines = [line.split() for line in open(sys.argv[1], encoding="utf-8")]
words = corpora.Dictionary(lines)
words.filter_extremes(no_below=5, no_above=1, keep_n=None)
weighted = models.TfidfModel(dictionary=words)[list(map(words.doc2bow, lines))]
models.LsiModel(weighted, num_topics={SIZE}, id2word=words)
"""
SCIKIT_LSA = f"""
import numpy, sys
from sklearn import decomposition, feature_extraction
weigh = feature_extraction.text.TfidfVectorizer(analyzer=str.split, min_df=5, dtype=numpy.float32)
matrix = weigh.fit_transform(open(sys.argv[1], encoding="utf-8"))
decomposition.TruncatedSVD({SIZE}, algorithm=sys.argv[2]).fit(matrix)
"""
MEAN_COSINES = """
right = 0
for line in open(sys.argv[2], encoding="utf-8"):
    sentence, *candidates, answer = line.split("\\t")
    others = vectors.get_mean_vector(sentence.split())
    right += vectors.cosine_similarities(others, vectors[candidates]).argmax() == int(answer)
print(right)
"""


def make_questions(sentences: list[str], words: list[str], path: Path) -> Path:
    """Blank one vocabulary word in each sentence, and add four random candidates."""
    rng, vocabulary, rows = random.Random(1), set(words), []
    for sentence in map(str.split, sentences):
        if indices := [i for i, word in enumerate(sentence) if word in vocabulary]:
            candidates, index, answer = rng.sample(words, 5), rng.choice(indices), rng.randrange(5)
            candidates[answer], sentence[index] = sentence[index], "_____"
            rows.append("\t".join([" ".join(sentence), *candidates, f"{answer}\n"]))
    path.write_text("".join(rows), "utf-8")
    return path


def run(corpus: Path, scratch: Path) -> None:
    text, vectors = scratch / "sentences.txt", scratch / "lsa.bin"
    with make_sentences(corpus, text).open(encoding="utf-8") as lines:
        sentences = list(islice(lines, SENTENCES))
    text.write_text("".join(sentences), "utf-8")
    flags = ["-train", text, "-output", vectors, "-size", SIZE, "-binary", 1, "-debug", 0]
    w2v_run, label = measure(*W2V, "train-lsa", *flags), f"train-lsa, {len(sentences):,} sentences"
    compare(label, w2v_run, "gensim", measure_peer(GENSIM_LSA, text))
    for solver in ("arpack", "randomized") if peer_is_installed("sklearn") else ():
        compare(label, w2v_run, f"scikit-learn {solver}", measure_peer(SCIKIT_LSA, text, solver))

    words = WordVectors.load(vectors).words
    questions = make_questions(sentences[:QUESTIONS], words, scratch / "questions.tsv")
    flags = ["-questions", questions, "-format", "json", "-debug", 0]
    w2v_run = measure(*W2V, "eval-completion", vectors, *flags)
    peer_run, result = measure_gensim(MEAN_COSINES, vectors, questions), json.loads(w2v_run.output)
    note = f"{result['right']} and {peer_run.output.split()[0]} right"
    compare(f"eval-completion, {result['total']:,} questions", w2v_run, "gensim", peer_run, note)
