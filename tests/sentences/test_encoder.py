import copy
import io
import json
import pickle
import select

import numpy as np
import pytest

from w2v import SentenceEncoder, Sif, Vocabulary, W2VError, WordVectors
from w2v.corpus.text import BLOCK_BYTES
from w2v.sentences.encoder import PoolingSettings
from w2v.vectors.subwords import Ngrams, Subwords

WORDS = ["</s>", "the", "cat", "Apple", "apple", "don't", "u.s.", "고양이"]
MATRIX = np.random.default_rng(1).normal(size=(len(WORDS), 13)).astype(np.float32)
VECTORS = WordVectors(WORDS, MATRIX)


def compute_mean(*words):
    return np.mean([VECTORS[word] for word in words], axis=0)


def generate_sentences(count):
    random = np.random.default_rng(2)
    return [" ".join(random.choice(WORDS[1:6], random.integers(1, 12))) for _ in range(count)]


def concatenate_values(batches):
    return np.concatenate([batch.values for batch in batches])


@pytest.fixture
def saved(tmp_path):
    VECTORS.save(tmp_path / "vectors.txt")
    return "vectors.txt"


def test_raw_text_is_split_and_exact_spellings_come_first():
    rows = SentenceEncoder(VECTORS).embed(["THE cat, the\nyak!", "Apple APPLE", "“Don’t” 고양이."])
    expected = [
        compute_mean("the", "cat", "the"),
        compute_mean("Apple", "apple"),
        compute_mean("don't", "고양이"),
    ]
    np.testing.assert_allclose(rows, expected, atol=1e-6)


def test_tokenised_text_keeps_its_punctuation():
    assert np.array_equal(
        SentenceEncoder(VECTORS, normalize=False).embed(["U.S."])[0], VECTORS["u.s."]
    )


def test_lines_without_a_known_word_give_zeros_and_are_counted():
    encoder = SentenceEncoder(VECTORS, Sif.from_counts(VECTORS))
    (batch,) = encoder.stream(["", "yak", "cat yak", "?!"])
    assert batch.values.any(axis=1).tolist() == [False, False, True, False]
    assert (batch.words, batch.known_words, batch.empty) == (3, 1, 3)
    assert encoder.embed([]).shape == (0, 13)


def test_a_vector_never_depends_on_its_batch(tmp_path, monkeypatch):
    sentences = generate_sentences(500) * 50
    (tmp_path / "text").write_bytes("\r\n".join(sentences).encode("utf-8-sig"))
    assert (tmp_path / "text").stat().st_size > 2 * BLOCK_BYTES
    encoder = SentenceEncoder(VECTORS, threads=3).fitted(sentences[:100])
    alone = np.concatenate([encoder.embed([sentence]) for sentence in sentences[:500]])
    monkeypatch.setattr("w2v.sentences.encoder.BATCH_VALUES", 1000)
    assert np.array_equal(
        concatenate_values(encoder.stream(tmp_path / "text")), np.tile(alone, (50, 1))
    )


def test_subwords_supply_vectors_for_words_without_a_row(tmp_path, monkeypatch):
    ngrams = Ngrams(3, 4, 2**20, nfd=False)
    buckets = np.unique(ngrams.hash_words(["cat", "apple"])[1])
    rows = np.random.default_rng(3).normal(size=(len(buckets), 13)).astype(np.float32)
    vectors = WordVectors(WORDS, MATRIX, subwords=Subwords(ngrams, buckets, rows, 13))
    sif = Sif(np.full(len(WORDS), 0.5, np.float32), np.zeros(13, np.float32))
    (tmp_path / "text").write_text("yak, cats: THE apples\nyak\napples\n" * 300)
    monkeypatch.setattr("w2v.corpus.text.BLOCK_BYTES", 100)
    monkeypatch.setattr("w2v.sentences.encoder.BATCH_VALUES", 100)
    first = (vectors["cats"] + vectors["the"] / 2 + vectors["apples"]) / 3
    actual = concatenate_values(SentenceEncoder(vectors, sif).stream(tmp_path / "text"))
    np.testing.assert_allclose(actual, [first, np.zeros(13), vectors["apples"]] * 300, atol=1e-6)


def test_a_very_long_line_keeps_its_precision(tmp_path):
    (tmp_path / "text").write_text("the cat " * 500_000 + "\napple")
    rows = concatenate_values(SentenceEncoder(VECTORS).stream(tmp_path / "text"))
    np.testing.assert_allclose(rows, [compute_mean("the", "cat"), compute_mean("apple")], atol=1e-4)


def test_sif_follows_its_paper():
    counts = np.array([7, 900, 50, 20, 20, 5, 4, 1])
    sentences = generate_sentences(60)
    weights = dict(zip(WORDS, 0.01 / (0.01 + counts / 1000), strict=True))
    means = np.array([np.mean([weights[w] * VECTORS[w] for w in s.split()], 0) for s in sentences])
    direction = np.linalg.svd(means)[2][0]
    sif = Sif.from_counts(VECTORS, Vocabulary(WORDS, counts), smoothing=0.01)
    rows = SentenceEncoder(VECTORS, sif).fitted(sentences).embed(sentences)
    np.testing.assert_allclose(rows, means - np.outer(means @ direction, direction), atol=1e-5)


def test_sif_takes_the_models_counts_or_else_zipfs_law():
    counted = WordVectors(WORDS, MATRIX, counts=np.array([9, 1, 1, 1, 1, 1, 1, 4]))
    assert Sif.from_counts(counted, smoothing=0.1).weights[[1, 7]] == pytest.approx([0.5, 0.2])
    zipf = 1 / np.arange(1, 8)
    assert Sif.from_counts(VECTORS).weights[1:] == pytest.approx(1e-3 / (1e-3 + zipf / zipf.sum()))


def test_an_encoder_can_be_sent_to_another_process():
    encoder = SentenceEncoder(VECTORS, Sif.from_counts(VECTORS))
    sent = pickle.loads(pickle.dumps(encoder))
    assert np.array_equal(sent.embed(["The cat."]), encoder.embed(["The cat."]))


@pytest.mark.parametrize("duplicate", [copy.copy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_duplicate_keeps_its_options_and_the_users_attributes(duplicate):
    encoder = SentenceEncoder(VECTORS, normalize=False)
    encoder.label = "mine"
    restored = duplicate(encoder)
    assert (restored.label, restored.sif) == ("mine", None)
    assert np.array_equal(restored.embed(["U.S. cat,"])[0], VECTORS["u.s."])


def test_a_fit_is_refused_for_other_vectors(tmp_path):
    Sif.from_counts(VECTORS).save(tmp_path / "fit", VECTORS)
    with pytest.raises(W2VError, match="fitted to other vectors"):
        Sif.load(tmp_path / "fit", WordVectors(WORDS, MATRIX + 1))


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: PoolingSettings(fit="text"), "`fit` needs `pooling=sif`"),
        (lambda: PoolingSettings("sif", fit="text", read_sif="fit"), "cannot change"),
        (lambda: Sif.from_counts(VECTORS, smoothing=0), "`smoothing`"),
        (lambda: Sif.from_counts(VECTORS, Vocabulary(["</s>", "yak"], np.ones(2))), "none of"),
        (lambda: SentenceEncoder(VECTORS).fitted(["yak"]), "no known word"),
        (lambda: SentenceEncoder(VECTORS).embed("the cat"), "not one string"),
        (lambda: SentenceEncoder(VECTORS).embed(["cat", ["the"]]), r"one string, not \['the'"),
    ],
)
def test_bad_use_is_refused_by_cause(attempt, cause):
    with pytest.raises(W2VError, match=cause):
        attempt()


def test_pairs_stay_aligned_across_blocks(tmp_path):
    (tmp_path / "pairs").write_text("the cat\tApple\n\n\tcat\ncat\tcat\t\n" * 30_000)
    encoder = SentenceEncoder(VECTORS)
    a, b = compute_mean("the", "cat"), compute_mean("Apple")
    expected = [a @ b / np.linalg.norm(a) / np.linalg.norm(b), 0, 0, 1] * 30_000
    cosines = concatenate_values(encoder.stream_cosines(tmp_path / "pairs")).ravel()
    np.testing.assert_allclose(cosines, expected, atol=1e-6)


def test_every_output_format_holds_the_same_values(w2v, saved, tmp_path):
    text = "The cat\n\napple"
    expected = SentenceEncoder(VECTORS).embed(text.split("\n"))
    printed = w2v("embed", saved, input=text)
    assert np.array_equal(np.loadtxt(io.StringIO(printed.stdout), np.float32), expected)
    assert "1 in 3 lines" in printed.stderr
    document = json.loads(w2v("embed", saved, "-format", "json", input=text).stdout)
    assert np.array_equal(np.array(document["vectors"], np.float32), expected)
    w2v("embed", saved, "-output", "out.npy", input=text)
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    piped = w2v("embed", saved, "-pairs", 1, "-format", "npy", input=b"cat\tcat\n").stdout
    assert np.load(io.BytesIO(piped)).tolist() == [1]


@pytest.mark.parametrize("name", ["pairs.tsv", "pairs.csv"])
def test_pairs_are_lines_even_in_a_file_named_as_a_table(name, tmp_path):
    (tmp_path / name).write_text("cat\tapple\n" + "the cat, the cat\tthe cat\n" * 3)
    cosines = concatenate_values(SentenceEncoder(VECTORS).stream_cosines(tmp_path / name))
    assert cosines.ravel() == pytest.approx([VECTORS.similarity("cat", "apple"), 1, 1, 1])


def test_a_saved_fit_gives_the_same_vectors(w2v, saved, tmp_path):
    (tmp_path / "text").write_text("\n".join(generate_sentences(30)))
    first = w2v("embed", saved, "text", "-pooling", "sif", "-fit", "text", "-save-sif", "fit")
    later = w2v("embed", saved, "-read-sif", "fit", input=generate_sentences(1)[0])
    assert later.stdout.splitlines() == first.stdout.splitlines()[:1]


def test_a_bad_pair_names_its_line_and_leaves_no_file(w2v, saved, tmp_path):
    message = w2v.refuses("embed", saved, "-pairs", 1, "-output", "o.npy", input="a\tb\n4\ta\tb\n")
    assert "line 2: expected two sentences" in message
    assert not (tmp_path / "o.npy").exists()


@pytest.mark.parametrize("pairs", [0, 1])
def test_a_program_that_waits_gets_each_answer(w2v, saved, pairs):
    with w2v.start("embed", saved, "-pairs", pairs, "-threads", 2) as process:
        for word in ("cat", "apple"):
            process.stdin.write(f"{word}\t{word}\r\n".encode())
            process.stdin.flush()
            assert select.select([process.stdout], [], [], 60)[0]
            answer = np.array(process.stdout.readline().split(), np.float32)
            np.testing.assert_allclose(answer, 1 if pairs else VECTORS[word], atol=1e-6)
