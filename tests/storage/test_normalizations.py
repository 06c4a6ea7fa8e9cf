"""Text is read by the normalisation that a file records. Release 0.2.0 recorded only a boolean."""

import json
import pickle
import shutil

import numpy as np
import pytest

import w2v
from tests.fixtures import make, raw_text
from w2v import CorpusSettings, PhraseTable, W2VError, WordVectors
from w2v.evaluation.completion.scorers import SentenceScorer
from w2v.info import describe_file

RELEASED = make.HERE / "normalized"
ANSWERS = json.loads((RELEASED / raw_text.ANSWERS_FILE).read_text())
TOKENS = raw_text.get_tokens()


def detect_normalization(words):
    assert ("thanks😊" in words) != ("😊" in words)
    return "full" if "😊" in words else "basic"


def train(normalize, **options):
    settings = CorpusSettings(normalize=normalize)
    return w2v.train(TOKENS, corpus_settings=settings, **raw_text.WORD_SETTINGS, **options)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_released_file_gives_the_release_s_answers(name):
    np.testing.assert_allclose(raw_text.query_file(RELEASED / name), ANSWERS[name], 1e-4, 1e-6)


@pytest.mark.parametrize("name", raw_text.RUNS)
def test_a_released_checkpoint_resumes_with_basic(name, tmp_path):
    shutil.copy(RELEASED / name, tmp_path)
    result = raw_text.run_training(tmp_path / name)
    assert result.normalize == detect_normalization(result.words) == "basic"


@pytest.mark.parametrize("normalize", ["basic", "full"])
def test_a_checkpoint_records_its_normalization(normalize, tmp_path):
    checkpoint = w2v.Checkpoint(tmp_path / "run.ckpt")
    train(normalize, checkpoint=checkpoint, after_epoch=lambda *_: True)
    assert detect_normalization(train(True, checkpoint=checkpoint).words) == normalize


@pytest.mark.parametrize("requested", [False, True])
def test_a_released_model_brings_basic_to_an_update(requested, tmp_path):
    train(requested, init=RELEASED / "vectors.w2v").save(tmp_path / "updated.w2v")
    for vectors in (loaded := WordVectors.load(tmp_path / "updated.w2v"), loaded.in_memory()):
        assert vectors.normalize == detect_normalization(vectors.words) == "basic"
    assert pickle.loads(pickle.dumps(loaded)).normalize == "basic"
    assert describe_file(tmp_path / "updated.w2v")["normalization"] == "basic"


def test_a_language_model_takes_the_rules_of_its_initial_vectors():
    settings = raw_text.NETWORK_SETTINGS | {"corpus_settings": raw_text.NORMALIZE}
    model = w2v.train_neural(TOKENS, vectors=RELEASED / "vectors.w2v", **settings)
    assert detect_normalization(model.words) == "basic"


@pytest.mark.parametrize("name", ["phrases.tsv", "phrases.jsonl"])
def test_a_released_phrase_table_brings_basic(name, tmp_path):
    table = PhraseTable.load(RELEASED / name)
    w2v.apply_phrases(table, TOKENS[:1], tmp_path / "joined.txt", raw_text.NORMALIZE)
    assert "amp" in (tmp_path / "joined.txt").read_text()
    assert train(False, phrases=table).normalize == "basic"
    with pytest.raises(W2VError, match="learn the phrases again with `normalize=full`"):
        train(True, phrases=table, init=train(True))


@pytest.mark.parametrize("normalize", [False, "basic", "full"])
@pytest.mark.parametrize("suffix", ["tsv", "csv", "jsonl", "parquet"])
def test_a_phrase_table_records_its_normalization(normalize, suffix, tmp_path):
    table = PhraseTable(PhraseTable.load(RELEASED / "phrases.tsv").passes, normalize)
    table.save(tmp_path / f"table.{suffix}")
    assert PhraseTable.load(tmp_path / f"table.{suffix}") == table
    assert pickle.loads(pickle.dumps(table)) == table


def test_new_files_record_full(tmp_path):
    vectors = train(True)
    vectors.save(tmp_path / "new.w2v")
    for loaded in (WordVectors.load(tmp_path / "new.w2v"), pickle.loads(pickle.dumps(vectors))):
        assert loaded.in_memory().normalize == detect_normalization(loaded.words) == "full"
        assert loaded.row("Cafe\u0301!") == loaded.row("caf&eacute;") == loaded.row("café")
    assert WordVectors(["a"], np.ones((1, 2), np.float32), normalize=True).normalize == "full"
    ngrams = w2v.train_ngram(TOKENS, order=2, corpus_settings=raw_text.NORMALIZE)
    for name in ("new.lm", "new.arpa"):
        ngrams.save(tmp_path / name)
        assert w2v.load_language_model(tmp_path / name).normalize == "full"
    with pytest.raises(W2VError, match="cannot be mixed"):
        w2v.Mixture([ngrams, w2v.load_language_model(RELEASED / "ngram.arpa")])
    tokenize = SentenceScorer(ngrams)._speller.tokenize
    assert tokenize("Thanks😊 &amp; www.example.com") == ["thanks", "😊"]


def test_basic_can_be_requested_for_a_bare_vector_file():
    bare, model = (WordVectors.load(RELEASED / name) for name in ("bare.txt", "vectors.w2v"))
    expected = w2v.SentenceEncoder(model).embed(raw_text.POSTS[:1])
    for normalize, is_equal in (("basic", True), (True, False)):
        actual = w2v.SentenceEncoder(bare, normalize=normalize).embed(raw_text.POSTS[:1])
        assert np.allclose(actual, expected, atol=1e-5) == is_equal


def test_a_vocabulary_of_basic_is_refused_with_the_remedy():
    vocabulary = w2v.count_words(TOKENS, CorpusSettings(normalize="basic"))
    with pytest.raises(W2VError, match="was counted with `normalize=basic`"):
        train(True, vocabulary=vocabulary)
