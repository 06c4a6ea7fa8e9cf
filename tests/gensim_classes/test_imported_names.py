"""The alias, the small modules that clients import, and the errors for missing names."""

import subprocess
import sys

import numpy as np
import pytest

from w2v import gensim
from w2v.errors import W2VError
from w2v.gensim import matutils, utils
from w2v.gensim.parsing import preprocessing
from w2v.gensim.scripts.glove2word2vec import glove2word2vec
from w2v.gensim.test.utils import common_texts, temporary_file

ALIAS_PROGRAM = """
import importlib.metadata, importlib.util, multiprocessing
import w2v.gensim

w2v.gensim.install_alias()
w2v.gensim.install_alias()
import gensim.scripts.glove2word2vec
from gensim.models.word2vec import Word2Vec

assert gensim is w2v.gensim and Word2Vec is w2v.gensim.Word2Vec
assert gensim.scripts.glove2word2vec.__spec__.name == "w2v.gensim.scripts.glove2word2vec"
assert importlib.metadata.version("gensim") == gensim.__version__
assert importlib.metadata.version("numpy") != gensim.__version__
assert importlib.util.find_spec("gensim.downloader") and not importlib.util.find_spec("gensim.x")
try:
    from gensim.models.ldamodel import LdaModel
except ModuleNotFoundError as error:
    print(error)
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(eval, ["__import__('gensim.utils').utils.__name__"]))
"""


def test_the_alias_covers_submodules_versions_and_spawned_workers():
    run = subprocess.run([sys.executable, "-c", ALIAS_PROGRAM], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "no topic models" in run.stdout
    assert run.stdout.endswith("\nw2v.gensim.utils\n")


def test_the_alias_does_not_replace_another_imported_gensim(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", np)
    with pytest.raises(ImportError, match="already imported"):
        gensim.install_alias()


@pytest.mark.parametrize(
    ("statement", "error", "advice"),
    [
        ("from w2v.gensim.models import LdaModel", ImportError, "no topic models"),
        ("from w2v.gensim.models.lsimodel import LsiModel", ImportError, "no topic models"),
        ("gensim.models.TfidfModel", AttributeError, "TfidfVectorizer"),
        ("from w2v.gensim.corpora import Dictionary", ImportError, "CountVectorizer"),
        ("import w2v.gensim.corpora.dictionary", ImportError, "CountVectorizer"),
        ("from w2v.gensim import similarities", ImportError, "most_similar"),
        ("from w2v.gensim.parsing.preprocessing import STOPWORDS", ImportError, "your own list"),
        ("gensim.utils.pyro_daemon", AttributeError, "gensim.utils.pyro_daemon is not part"),
        ("gensim.parsing.remove_stopwords('a cup')", ValueError, "your own list"),
        ("gensim.parsing.preprocess_string('a cup')", ValueError, "list of filters"),
    ],
)
def test_a_missing_name_says_what_to_use(statement, error, advice):
    with pytest.raises(error, match=advice):
        exec(statement)


def test_tokens_are_runs_of_letters():
    assert gensim.utils.simple_preprocess("A Red kettle, 42 cups!") == ["red", "kettle", "cups"]
    assert utils.simple_preprocess("Crème _x a_b".encode(), deacc=True) == ["creme", "a_b"]
    assert list(utils.tokenize("R2D2 é", lower=True)) == ["r", "d", "é"]


def test_a_repeated_corpus_is_saved_as_lines(tmp_path):
    utils.save_as_line_sentence(utils.RepeatCorpus([["a", "é"], ["b"]], 3), tmp_path / "text.gz")
    with utils.open(tmp_path / "text.gz", "rb") as file:
        assert file.read() == utils.to_utf8("a é\nb\na é\n")


def test_trim_rules_override_the_minimum_count():
    rules = {"rare": utils.RULE_KEEP, "the": utils.RULE_DISCARD}
    vocab = {"rare": 1, "the": 9, "cup": 2, "mug": 1}
    assert utils.prune_vocab(vocab, 2, lambda word, *_: rules.get(word, utils.RULE_DEFAULT)) == 10
    assert vocab == {"rare": 1, "cup": 2}
    assert [utils.keep_vocab_item("cup", count, 2) for count in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("strip_tags", "<b>tea</b> <> 1 < 2", "tea <> 1 < 2"),
        ("strip_punctuation", "tea...cup’s", "tea cup’s"),
        ("strip_numeric", b"4 cup5", " cup"),
        ("strip_non_alphanum", "a--é_1", "a  é_1"),
        ("strip_multiple_whitespaces", "a \t\nb", "a b"),
        ("strip_short", "a cup of tea", "cup tea"),
        ("split_alphanum", "a1b22 C3", "a 1 b 22 C3"),
    ],
)
def test_filters(name, text, expected):
    assert getattr(preprocessing, name)(text) == expected


def test_filters_are_chained_in_order():
    filters = [str.lower, lambda text: preprocessing.remove_stopwords(text, {"the"})]
    assert preprocessing.preprocess_string("The Cup", filters) == ["cup"]


def test_unitvec_and_argsort():
    unit, norm = matutils.unitvec(np.float32([3, -4]), return_norm=True)
    assert (unit.dtype, unit.tolist(), norm) == (np.float32, pytest.approx([0.6, -0.8]), 5)
    assert matutils.unitvec(np.zeros(2)).tolist() == [0, 0]
    assert matutils.argsort([3, 1, 5, 2], 2, reverse=True).tolist() == [2, 0]


def test_glove2word2vec_adds_a_header_once(tmp_path):
    rows, output = "cup 0.5 0.25 1.0\nmug 0.25 0.5 1.0\n", tmp_path / "converted.txt"
    (tmp_path / "glove.txt").write_text(rows + "\n", "utf-8-sig", newline="\r")
    assert glove2word2vec(tmp_path / "glove.txt", output) == (2, 3)
    with pytest.raises(W2VError, match="row 1 is not a word and 3 numbers"):
        glove2word2vec(output, output)
    assert output.read_text() == "2 3\n" + rows


def test_sample_sentences_train_and_save_with_a_numpy_vector_size():
    model = gensim.FastText(common_texts, vector_size=np.int64(4), min_count=1, bucket=9)
    with temporary_file("model") as path:
        model.save(path)
        assert np.array_equal(gensim.FastText.load(path).wv["computer"], model.wv["computer"])
