from pathlib import Path

import pytest


@pytest.fixture
def run(run_in_process):
    """Runs a command line in this process, among a few small files, and returns its log."""
    Path("text").write_text("a b c d e f\n" * 200)
    Path("tagged").write_text("a\tB-X\nb\tO\n\nb\tO\na\tB-X\n")
    Path("vectors").write_text("a 1 0\nb 1 1\nc 0 1\nd -1 1\n")
    Path("questions").write_text("a b c d\n")
    return lambda line: run_in_process(line).err
