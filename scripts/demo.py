"""Trains vectors and shows what they have learned, printing each command as it runs.

Usage: [CORPUS=path-or-URL] [QUESTIONS=file] python -m scripts.demo [DIRECTORY]
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from w2v import WordVectors
from w2v.io import get_display_name

SAMPLE = Path(os.path.relpath(Path(__file__).parent.parent / "data"))
WORDS = "paris dog queen"
ANALOGIES = ["man woman king", "france paris italy", "big bigger cold"]
ODD_ONE_OUT = "france italy dog spain"
PAIRS = "france paris italy rome japan tokyo spain madrid germany berlin russia moscow"


def run_w2v(*arguments: object) -> None:
    command_line = list(map(str, arguments))
    print(f"\n$ w2v {shlex.join(map(get_display_name, command_line))}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "w2v", *command_line]).returncode:
        sys.exit(status)


def show_queries(file: Path, image_path: Path) -> None:
    vectors = WordVectors.load(file)

    def has_vectors(words: str) -> bool:
        return all(word in vectors for word in words.split())

    # In another language, take words that are frequent but seldom function words.
    frequent = [word for word in vectors.words[len(vectors) // 100 :] if word.isalpha()]
    words = WORDS.split() if has_vectors(WORDS) else frequent[:3] or vectors.words[-1:]
    for word in words:
        run_w2v("distance", file, word, "-top", 5)
    for analogy in filter(has_vectors, ANALOGIES):
        run_w2v("analogy", file, *analogy.split(), "-top", 1)
    if has_vectors(ODD_ONE_OUT):
        run_w2v("odd-one-out", file, *ODD_ONE_OUT.split())
    if has_vectors(PAIRS):
        run_w2v("plot", file, *PAIRS.split(), "-arrows", 1, "-output", image_path)
    else:
        run_w2v("plot", file, *words, "-neighbors", 10, "-output", image_path)


def main(directory: Path, corpus: str | None, questions: str | None) -> None:
    directory.mkdir(exist_ok=True)
    vectors, image_path = directory / "vectors.bin", directory / "words.png"
    if corpus:
        source = ["-train", os.path.expanduser(corpus), "-normalize", 1]
    else:
        print("This corpus is synthetic. For real text, run: make demo CORPUS=path-or-URL")
        source = ["-train", SAMPLE / "synthetic-corpus.txt", "-seed", 1]
        questions = questions or str(SAMPLE / "synthetic-questions.txt")
    run_w2v("train", *source, "-output", vectors, "-binary", 1)
    if questions:
        run_w2v("eval-questions", vectors, 30000, "-questions", os.path.expanduser(questions))
    show_queries(vectors, image_path)
    print(f"\nThe vectors are in {vectors}, and the picture is {image_path}.")


if __name__ == "__main__":
    output = Path(sys.argv[1] if sys.argv[1:] else "out")
    main(output, os.environ.get("CORPUS"), os.environ.get("QUESTIONS"))
