from pathlib import Path

from scripts import paper_tables
from scripts.paper_tables import (
    ARCHITECTURES,
    COMPLETION_MODELS,
    Runs,
    generate_analogy_table,
    generate_completion_table,
)

DATA = Path(__file__).parent.parent / "data"


def test_both_tables_are_built_and_models_are_trained_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(DATA.parent))
    lines = (DATA / "synthetic-corpus.txt").read_text().splitlines()[:400]
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(lines))
    runs = Runs(ARCHITECTURES, corpus, tmp_path / "analogies")
    table = list(generate_analogy_table(runs, DATA / "synthetic-questions.txt"))
    assert [row[0] for row in table[1:]] == list(ARCHITECTURES)
    assert table[3][4] == "2,300"

    words = [line.split() for line in lines[:20] if line]
    rows = [f"___ {' '.join(rest)}\t{first}\tunheard-of\t0\n" for first, *rest in words]
    (questions := tmp_path / "questions.tsv").write_text("".join(rows))
    # The sample has too few words for the sizes of the real runs.
    small = {run: text.replace("-size 300", "-size 8") for run, text in COMPLETION_MODELS.items()}
    runs = Runs(small, corpus, tmp_path / "completion")
    table = list(generate_completion_table(runs, questions, None))
    assert table[1][:4] == ["4-gram", "100.0", "100.0", "100.0"]
    monkeypatch.setattr(paper_tables, "W2V", ["false"])
    assert list(generate_completion_table(runs, questions, None)) == table
