import gzip
import os
import threading
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from w2v import Vocabulary, W2VError, WordVectors, read_completion_questions, read_tagged
from w2v.corpus import PhraseTable
from w2v.errors import SettingError
from w2v.evaluation.analogies import read_questions
from w2v.evaluation.ratings import read_pairs
from w2v.io.tables import Table

READERS = {
    "vocabulary": Vocabulary.load,
    "phrases": PhraseTable.load,
    "analogies": read_questions,
    "word pairs": read_pairs,
    "sentence pairs": partial(read_pairs, sentences=True),
    "completion": read_completion_questions,
    "tagged": read_tagged,
}
PROSE = (
    "In 1903, after a long wait, the first flight was made\nIt was very short\nThey went home.\n"
)


def is_pair(cells):
    return len(cells) == 2


def test_rows_after_the_sample_are_read_and_numbered(tmp_path):
    (tmp_path / "t").write_text("Title\n\n" + "a,1\n" * 3000)
    table = Table(tmp_path / "t", is_pair, ",")
    table.skip_header(is_pair)
    assert [table.line_number for _ in table] == list(range(3, 3003))


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("text", [PROSE, "word "], ids=["lines", "one line"])
def test_an_endless_corpus_is_refused_at_line_1(reader, text):
    source, sink = os.pipe()

    def write():
        with suppress(BrokenPipeError):
            while True:
                os.write(sink, text.encode() * 1000)

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    with pytest.raises(W2VError, match=": line 1: "):
        READERS[reader](f"/dev/fd/{source}")
    os.close(source)
    writer.join()
    os.close(sink)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp949"])
@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("가 나 다 라\n", ["eval-questions", "v.txt", "-questions"]),
        ("가,나,3\n가,다,1\n나,라,2\n", ["eval-pairs", "v.txt"]),
        ("가 나\t나\t3\n가\t다 라\t1\n", ["eval-sts", "v.txt"]),
        ("가 ___,다,나\n", ["eval-completion", "v.txt", "-questions"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_an_encoding_gives_what_utf8_gives(w2v, tmp_path, text, arguments, encoding):
    WordVectors([*"가나다라"], np.array([[1, 0], [4, 3], [3, 4], [0, 2]])).save(tmp_path / "v.txt")
    (tmp_path / "t").write_text(text, "utf-8")
    expected = w2v(*arguments, "t").stdout
    (tmp_path / "t").write_text(text, encoding)
    assert w2v(*arguments, "t", "-encoding", encoding).stdout == expected


def test_a_tagger_learns_and_is_scored_in_any_encoding(w2v, tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress("가\tB-사람\n나\tO\n".encode("utf-16")))
    training = ["train-tagger", "-train", "t.gz", "-output", "m", "-iter", 1, "-hidden", 4]
    assert "-encoding" in w2v.refuses(*training)
    w2v(*training, "-valid", "t.gz", "-encoding", "utf-16")
    assert "사람" in w2v("eval-tags", "m", "t.gz", "-encoding", "utf-16").stdout


def test_a_wrong_encoding_is_named(tmp_path):
    (tmp_path / "t").write_bytes(b"a,b,1\n" * 5000 + b"caf\xe9,b,2\n")
    with pytest.raises(W2VError, match="line 5001: is not utf-8"):
        read_pairs(tmp_path / "t", encoding="utf-8")
    with pytest.raises(SettingError, match="`encoding=hex` is not known"):
        read_pairs(tmp_path / "t", encoding="hex")
