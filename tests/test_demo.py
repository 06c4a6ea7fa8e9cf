import os
import re
import subprocess
import sys
from pathlib import Path

from w2v import WordVectors

ROOT = Path(__file__).parent.parent


def run_script(name, directory, **env):
    return subprocess.check_output(
        [sys.executable, "-m", f"scripts.{name}", directory],
        cwd=ROOT,
        env={**os.environ, "CORPUS": "", "QUESTIONS": "", **env},
        encoding="utf-8",
    )


def test_the_sample_is_what_its_generator_writes(tmp_path):
    run_script("make_sample", tmp_path)
    for name in ("synthetic-corpus.txt", "synthetic-questions.txt"):
        assert (tmp_path / name).read_bytes() == (ROOT / "data" / name).read_bytes()


def test_the_demo_learns_the_samples_analogies(tmp_path):
    output = run_script("demo", tmp_path)
    assert float(re.findall(r"Total accuracy: (\S+)", output)[-1]) > 90
    assert "man woman king\tqueen" in output
    assert (tmp_path / "words.png").exists()


def test_the_demo_takes_raw_text_in_any_language(tmp_path):
    corpus = tmp_path / "mon texte.txt"
    corpus.write_text("Le chat, lui, boit du lait. Un Café!\n" * 200, "utf-8")
    assert "$ w2v distance" in run_script("demo", tmp_path, CORPUS=str(corpus))
    assert "café" in WordVectors.load(tmp_path / "vectors.bin")
