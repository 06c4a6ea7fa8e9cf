"""Every command that takes vectors answers from each kind of file as from the same plain values."""

import shutil

import pytest

from tests.fixtures.make import HERE as FIXTURES
from tests.vectors.fasttext_files import build_model_bytes
from w2v import WordVectors
from w2v.cli import program

# `catlike` has no row, so it needs the subwords.
TEXTS = {
    "text": "the cat catlike a the cat\n" * 20,
    "questions": ": family\nthe cat a the\n",
    "pairs": "the\tcat\t1\ncat\tcatlike\t3\na\tcat\t2\n",
    "sts": "the cat\ta catlike\t1\nthe\ta cat\t3\ncatlike\tthe\t2\n",
    "gaps": "id,question,a),b),answer\n1,the _____ a,cat,catlike,a\n",
    "tagged": "the\tO\ncatlike\tB-PET\n\n" * 10,
}
TRAIN = "-train text -iter 1 -threads 1 -output out"
LINES = [
    "distance v catlike -top 3",
    "analogy v the cat catlike -top 3",
    "similarity v cat catlike",
    "odd-one-out v the cat catlike",
    "lengths v",
    "convert v out cat catlike",
    "align v v -output out.w2v",
    "plot v cat the catlike -output out.svg",
    "embed v text",
    "eval-questions v -questions questions",
    "eval-pairs v pairs",
    "eval-sts v sts",
    "eval-next v text",
    "eval-completion v -questions gaps",
    f"train {TRAIN} -init v -sample 0",
    f"train-sentences {TRAIN} -init v",
    f"train-lm {TRAIN} -model rnn -vectors v",
    "train-tagger -train tagged -iter 1 -hidden 4 -threads 1 -vectors v -output out",
]


@pytest.fixture(params=["fastText", "float16", "int8"])
def vectors(request, run, tmp_path):
    for name, text in TEXTS.items():
        (tmp_path / name).write_text(text)
    if request.param == "fastText":
        (tmp_path / "v").write_bytes(build_model_bytes())
    else:
        shutil.copy(FIXTURES / f"small/{request.param}.w2v", tmp_path / "v")
    return tmp_path / "v"


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_a_command_gives_what_it_gives_for_plain_values(vectors, line, capfd):
    def run_command():
        assert not program.main(line.split(), standalone_mode=False)
        return capfd.readouterr().out, [path.read_bytes() for path in vectors.parent.glob("out*")]

    actual = run_command()
    WordVectors.load(vectors).save(vectors, precision="float32")
    assert actual == run_command()
