import io
import random
import tarfile
import zipfile

import numpy as np
import pytest

from w2v import (
    CorpusSettings,
    NgramModel,
    W2VError,
    load_language_model,
    score_text,
    train_ngram,
)
from w2v.storage.container import is_model, save_model

# As after pruning: "<s> a b" stays although its suffix "a b" is gone.
ARPA = """
\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-1\t</s>
-99\t<s>\t-0.5
-2\t<unk>
-0.75\ta\t-0.25
-0.5\tb\t0.125

\\2-grams:
-0.25\t<s> a\t-1
-0.125\tb </s>
-0.375\tb a

\\3-grams:
-0.0625\t<s> a b

\\end\\
"""
BY_HAND = {
    "a b": -0.25 - 0.0625 - 0.125,
    "a a": -0.25 + (-1 - 0.25 - 0.75) + (-0.25 - 1),
    "b a": (-0.5 - 0.5) - 0.375 + (-0.25 - 1),
    "b new": (-0.5 - 0.5) + (0.125 - 2) - 1,
}


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "model").write_bytes(text.encode())
        return load_language_model(tmp_path / "model")

    return from_text


def assert_same(one, other):
    assert (one.words, one.normalize) == (other.words, other.normalize)
    np.testing.assert_equal(list(map(list, one.levels)), list(map(list, other.levels)))


@pytest.mark.parametrize("name", ["m.lm", "m.lm.gz", "m.arpa", "m.ARPA.gz"])
@pytest.mark.parametrize(("order", "normalize"), [(1, False), (4, False), (2, True)])
def test_a_saved_model_loads_exactly(name, order, normalize, make_sentences, tmp_path):
    odd_words = ["\\end\\", "-1.5", "새\N{NO-BREAK SPACE}말", "\udcff", "a\x0cb", "<UNK>"]
    sentences = [*make_sentences(200), odd_words]
    model = train_ngram(sentences, order=order, corpus_settings=CorpusSettings(normalize=normalize))
    model.save(tmp_path / name)
    assert_same(load_language_model(tmp_path / name), model)


def test_only_the_last_suffix_asks_for_arpa(model, tmp_path):
    model.save(tmp_path / "m.arpa.lm")
    assert is_model((tmp_path / "m.arpa.lm").read_bytes())


def test_a_continued_n_gram_is_written_with_its_back_off_weight_of_zero(load, tmp_path):
    load(ARPA.replace("<s> a\t-1", "<s> a\t0")).save(tmp_path / "m.arpa")
    assert "\t<s> a\t0\n" in (tmp_path / "m.arpa").read_text()


def test_rows_in_any_order_and_many_blocks_give_the_same_model(model, load, tmp_path, monkeypatch):
    monkeypatch.setattr("w2v.lm.ngram.arpa.ROWS_PER_WRITE", 7)
    monkeypatch.setattr("w2v.lm.ngram.arpa.BLOCK_BYTES", 100)
    model.save(tmp_path / "text", arpa=True)
    sections = [part.split("\n") for part in (tmp_path / "text").read_text().split("\n\n")]
    for rows in sections[2:-1]:
        rows[1:] = random.Random(0).sample(rows[1:], len(rows) - 1)
    text = "\n\n".join(map("\n".join, sections))
    assert_same(load(text), model)
    lines = text.split("\n")
    lines[-9] = "oops"
    with pytest.raises(W2VError, match=f"line {len(lines) - 8}: 'oops'"):
        load("\n".join(lines))


@pytest.mark.parametrize(
    "text",
    [
        ARPA,
        "\ufeff" + ARPA.strip().replace("\n", "\r\n"),
        "Made by some toolkit.\n" + ARPA + "More text.\n",
        ARPA.replace("\t", "  ").replace("\n", " \n\n").replace("=", " = "),
        ARPA.replace("<unk>", "<UNK>").replace("-99", "-inf").replace("-0.75", "-7.5E-1"),
        ARPA.replace("-99", "0").replace("</s>\n", "</s>\t0\n"),
        ARPA.replace("3=1", "3=1\nngram 4=0").replace("\\end", "\\4-grams:\n\\end"),
    ],
)
def test_arpa_files_of_other_tools_score_as_by_hand(text, load):
    model = load(text)
    scores = {line: score_text(model, [line.split()]).log_probability for line in BY_HAND}
    assert scores == BY_HAND


def test_a_model_without_unk_warns_and_scores_the_known_words(load, caplog):
    model = load(ARPA.replace("-2\t<unk>\n", "").replace("1=5", "1=4"))
    assert "has no <unk>" in caplog.text
    score = score_text(model, [["b", "new"]])
    assert (score.log_probability, score.known_perplexity) == (BY_HAND["b new"] - 98, 10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (ARPA, "", "is not a language model"),
        (ARPA, "mmap lm http", "KenLM's binary format"),
        ("\n\\data", "\niARPA\n\\data", "IRSTLM's iARPA format"),
        ("\\end\\\n", "", "is cut short"),
        ("ngram 2=3", "ngram 2=4", "lists 3 2-grams, but its header says ngram 2=4"),
        ("ngram 2=3", "ngram 2=2", "lists 3 2-grams"),
        ("ngram 2=3", "ngram 2=99999999999", "n-grams of one length"),
        ("ngram 2=3", "ngram 2=many", "line 4: expected `ngram 2=COUNT`"),
        ("ngram 3=1\n", "", r"line 18: expected \\end\\ and found \\3-grams:"),
        ("-0.375", "-0,375", "line 17: '-0,375 b a' is not a log probability"),
        ("-0.375", "nan", "line 17: .* is not a log probability"),
        ("-0.375", "0.375", "line 17: .* above 0"),
        ("b a\n", "b\n", "line 17: .* a 2-gram"),
        ("b a\n", "b a 0 0\n", "line 17: .* a 2-gram"),
        ("b a\n", "b c\n", "line 17: .* not among the 1-grams"),
        ("<s> a b", "a a b", "line 20: .* continues an unlisted n-gram"),
        ("b a\n", "b </s>\n", "lists 'b </s>' twice"),
        ("<unk>", "a", "lists 'a' twice"),
        ("</s>", "end", "has no </s>"),
    ],
)
def test_a_bad_arpa_file_is_refused_with_its_position(old, new, message, load):
    with pytest.raises(W2VError, match=f"model: .*{message}"):
        load(ARPA.replace(old, new))


@pytest.mark.parametrize(
    ("field", "value"), [("children", 10**6), ("last_words", -1), ("log_backoffs", np.nan)]
)
def test_a_damaged_model_is_refused(field, value, model, tmp_path):
    levels = list(model.levels)
    damaged = getattr(levels[1], field).copy()
    damaged[5] = value
    levels[1] = levels[1]._replace(**{field: damaged})
    NgramModel(model.words, levels).save(tmp_path / "m")
    with pytest.raises(W2VError, match="is damaged"):
        load_language_model(tmp_path / "m")


def test_a_cut_model_and_one_of_another_kind_are_refused(model, tmp_path):
    model.save(path := tmp_path / "m")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(W2VError, match="is damaged"):
        load_language_model(path)
    save_model(path, "tagger", {}, {"weights": np.zeros(3)})
    with pytest.raises(W2VError, match="is a tagger"):
        load_language_model(path)


def create_archive(kind):
    """An uncompressed archive, in which the ARPA header is visible."""
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("model.arpa", ARPA)
    else:
        member = tarfile.TarInfo("model.arpa")
        member.size = len(ARPA)
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            archive.addfile(member, io.BytesIO(ARPA.encode()))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "LFS pointer.*lfs pull"),
        (f"<!DOCTYPE html>\n<pre>{ARPA}</pre>".encode(), "HTML page"),
        (create_archive("zip"), "zip archive.*unpack"),
        (create_archive("tar"), "tar archive.*unpack"),
        (ARPA.encode("utf-16"), "UTF-16.*an ARPA file in UTF-8"),
        (b'{"order": 3}', "JSON.*name an ARPA file"),
    ],
    ids=["lfs", "html", "zip", "tar", "utf-16", "json"],
)
def test_a_file_in_another_format_is_named(content, message, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(W2VError, match=f"model: .*{message}"):
        load_language_model(tmp_path / "model")
