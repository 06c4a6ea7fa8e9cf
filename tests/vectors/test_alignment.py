import json
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import distance
from scipy.stats import ortho_group, pearsonr

from tests.vectors.fasttext_files import build_model_bytes
from w2v import W2VError, WordVectors, align, train_model
from w2v.vectors import alignment
from w2v.vectors.blocks import split_row_blocks

SIZE, COUNT, NEIGHBOR_COUNT = 16, 3000, 150
WORDS = [f"w{rank}" for rank in range(COUNT)]
SWAPPED = {"w20", "w90", "w300", "w500"}
TURN = ortho_group.rvs(SIZE, random_state=0)
CORPUS = Path(__file__).parents[2] / "data/synthetic-corpus.txt"


@pytest.fixture(autouse=True)
def limit_neighbor_words(monkeypatch):
    """The time of a score is proportional to this limit."""
    monkeypatch.setattr(alignment, "MAX_NEIGHBOR_WORDS", NEIGHBOR_COUNT)


def create_two_runs(seed=0):
    """As in training, rarer words have smaller norms and more noise. Four frequent words moved."""
    meanings = np.random.default_rng(99).normal(size=(COUNT, SIZE))
    meanings *= np.geomspace(8, 0.3, COUNT)[:, None]
    random = np.random.default_rng(seed)
    first, second = (meanings + random.normal(size=meanings.shape) / 2 for _ in range(2))
    second[[20, 90, 300, 500]] = second[[90, 20, 500, 300]]
    return first, second @ TURN


def create_spaces(seed=0):
    return tuple(WordVectors(WORDS, rows) for rows in create_two_runs(seed))


def get_scores(aligned):
    return [entry.score for entry in aligned.scores.values()]


def test_a_rotation_is_undone_for_every_word():
    rows = create_two_runs()[0]
    rows[7] = 0
    target = WordVectors(["other", *WORDS[:500][::-1]], [rows[600], *(rows @ TURN)[:500][::-1]])
    aligned = align(WordVectors(WORDS, rows), target)
    assert aligned.vectors.words == WORDS
    np.testing.assert_allclose(aligned.vectors.vectors, rows @ TURN, atol=1e-4)
    assert (aligned.cosine, aligned.shared, aligned.moved) == (pytest.approx(1), 499, [])


def test_the_rotation_is_that_of_procrustes_on_unit_vectors_without_the_line_end():
    spaces = [WordVectors(["</s>", *WORDS[1:]], rows) for rows in create_two_runs()]
    first, second = (space.unit_vectors(WORDS[1:]) for space in spaces)
    rotation, total = orthogonal_procrustes(first, second)
    aligned = align(*spaces)
    np.testing.assert_allclose(aligned.rotation, rotation, atol=1e-5)
    assert aligned.cosine == pytest.approx(total / (COUNT - 1), abs=1e-5)


@pytest.mark.parametrize("frequency_from", ["rows", "counts", "norms"])
def test_rare_words_do_not_fill_the_list(frequency_from):
    order = np.arange(COUNT)
    if frequency_from != "rows":
        np.random.default_rng(1).shuffle(order)
    counts = COUNT - order if frequency_from == "counts" else None
    spaces = [
        WordVectors([WORDS[i] for i in order], m[order], counts=counts) for m in create_two_runs()
    ]
    if frequency_from != "norms":
        spaces = [WordVectors(s.words, s.unit_vectors(s.words), counts=counts) for s in spaces]
    aligned = align(*spaces, top=4)
    assert {moved.word for moved in aligned.moved} == SWAPPED
    assert all(moved.cosine < 0.6 < 0.9 < moved.typical for moved in aligned.moved)
    cosines = (aligned.vectors.unit_vectors(WORDS) * spaces[1].unit_vectors(WORDS)).sum(axis=1)
    assert np.median(np.argsort(cosines)[:20]) > 2000  # the plain ranking would fail


def test_subwords_are_rotated_and_saved_too(run_in_process, tmp_path):
    lines = [line.split() for line in CORPUS.read_text().splitlines()[:300]]
    train_model(lines, size=SIZE, maxn=4, iter=1, min_count=1, bucket=999).save(tmp_path / "a")
    vectors = WordVectors.load(tmp_path / "a")
    WordVectors(vectors.words, vectors.vectors @ TURN).save(tmp_path / "b")
    run_in_process("align a b -output c.w2v")
    aligned, unseen = WordVectors.load(tmp_path / "c.w2v"), max(vectors.words, key=len) + "x"
    np.testing.assert_allclose(aligned[unseen], vectors[unseen] @ TURN, atol=1e-4)


def test_the_subwords_of_a_fasttext_model_are_read_only_when_needed(tmp_path):
    (path := tmp_path / "model.bin").write_bytes(build_model_bytes())
    vectors = WordVectors.load(path)
    target = WordVectors(vectors.words, -vectors.vectors)
    np.testing.assert_allclose(align(vectors, target).vectors["кот"], -vectors["кот"], atol=1e-5)
    path.write_bytes(b"")
    assert align(vectors, target).cosine == pytest.approx(1)


def test_too_few_shared_words_give_an_error_or_a_warning(caplog):
    first, second = create_two_runs()
    with pytest.raises(W2VError, match="share 15 words, and a rotation of size 16 needs 16"):
        align(WordVectors(WORDS, first), WordVectors(WORDS[:15], second[:15]))
    align(WordVectors(WORDS, first), WordVectors(WORDS[:16], second[:16]))
    assert "Only 16 words are shared" in caplog.text


def test_the_command(run_in_process, tmp_path):
    first, second = (WordVectors(WORDS, rows) for rows in create_two_runs())
    first.save(tmp_path / "a", binary=True)
    second.save(tmp_path / "b", binary=True)
    expected = align(first, second, top=2)

    actual = json.loads(run_in_process("align a b -output c.bin -format json").out)
    assert actual["cosine"] == pytest.approx(expected.cosine)
    assert (len(actual["moved"]), actual["moved"][0]["word"]) == (20, expected.moved[0].word)
    written = WordVectors.load(tmp_path / "c.bin")
    np.testing.assert_allclose(written.vectors, expected.vectors.vectors, atol=1e-4)
    assert written.vectors[0].tobytes() in (tmp_path / "c.bin").read_bytes()

    piped = run_in_process("align a b -output - -top 2")
    assert len(piped.out.splitlines()) == 1 + COUNT
    summary, header, *rows = piped.err.splitlines()
    assert summary == f"Mean cosine: {expected.cosine:.4f}  (3000 shared words)"
    assert header == "word\tcosine\ttypical\tscore\trank\tneighbors\ttarget_neighbors"
    for rank, (row, (word, cosine, typical)) in enumerate(
        zip(rows, expected.moved, strict=True), 1
    ):
        assert row.split("\t") == [
            word,
            *[f"{value:.4f}" for value in (cosine, typical, expected.scores[word].score)],
            str(rank),
            *[", ".join(n.word for n in side.nearest(word, top=5)) for side in (first, second)],
        ]


def test_different_sizes_are_refused(w2v, tmp_path):
    (tmp_path / "a").write_text("x 1 0\ny 0 1\n")
    (tmp_path / "b").write_text("x 1 0 0\ny 0 1 0\n")
    refusal = w2v.refuses("align", "a", "b", "-output", "c")
    assert refusal.startswith("w2v: a and b: the vectors have size 2 and the target 3;")
    assert not (tmp_path / "c").exists()


def test_scores_match_a_reference_that_computes_every_cosine(monkeypatch):
    count = 400
    monkeypatch.setattr(alignment, "split_row_blocks", partial(split_row_blocks, block_values=9999))
    spaces = [WordVectors(WORDS[:count], rows[:count] + 3) for rows in create_two_runs()]

    def compute_profiles(space, column_count):
        centered = (units := space.unit_vectors(space.words)) - units[:column_count].mean(axis=0)
        centered /= np.linalg.norm(centered, axis=1, keepdims=True)
        return centered @ centered[:column_count].T

    def compute_peaks(space):
        cosines = compute_profiles(space, NEIGHBOR_COUNT)
        cosines -= cosines.mean(axis=1, keepdims=True)
        np.fill_diagonal(cosines, 0)
        return (cosines - np.sqrt(np.mean(cosines**2, axis=1, keepdims=True))).clip(0)

    correlations = pearsonr(*(compute_profiles(space, count) for space in spaces), axis=1).statistic
    peak_distances = list(map(distance.cosine, *map(compute_peaks, spaces), strict=True))
    distances = (1 - correlations + peak_distances) / 2
    ranks = np.arange(count)
    weights = (1 - ranks / count) ** 2 * (ranks + 1) / (ranks + 26)
    aligned = align(*spaces, top=0, words=WORDS[:count], neighbors=0)
    drops = np.array([entry.typical - entry.cosine for entry in aligned.scores.values()])
    measures = (
        distances * weights / weights.max(),
        drops * np.log1p(1 / (ranks / count + 0.05)),
    )
    assert 0.1 < np.mean(measures[0] > measures[1]) < 0.99  # each decides some scores
    np.testing.assert_allclose(get_scores(aligned), np.maximum(*measures), atol=1e-4)


def test_replicates_give_means_deviations_and_noise():
    pairs = [create_spaces(seed) for seed in range(3)]
    options = {"top": 0, "words": WORDS, "neighbors": 0}
    aligned = align(*pairs[0], replicates=pairs[1:], **options)
    samples = [get_scores(align(*pair, **options)) for pair in pairs]
    noise = np.mean(
        [
            get_scores(align(*runs, **options))
            for side in zip(*pairs, strict=True)
            for runs in pairwise(side)
        ],
        axis=0,
    )
    actual = [(entry.score, entry.deviation, entry.noise) for entry in aligned.scores.values()]
    expected = np.mean(samples, axis=0), np.std(samples, axis=0, ddof=1), noise
    np.testing.assert_allclose(actual, np.transpose(expected), atol=1e-5)
    assert aligned.noise == pytest.approx(noise.max())
    assert {word for word in WORDS if aligned.scores[word].score > 1.5 * aligned.noise} == SWAPPED
    np.testing.assert_array_equal(aligned.rotation, align(*pairs[0]).rotation)


def test_replicates_may_have_other_rows_but_need_the_shared_words():
    first, second = create_spaces(1)
    replicate = first.select([word for word in WORDS[::-1] if word != "w90"]), second
    aligned = align(*create_spaces(), top=3, replicates=[replicate])
    assert (set(aligned.scores), aligned.shared) == (SWAPPED - {"w90"}, COUNT)
    with pytest.raises(W2VError, match="have only 5 of the 3,000 shared words"):
        align(*create_spaces(), replicates=[(first.select(WORDS[:5]), second)])
    with pytest.raises(W2VError, match="size 16 and replicate 1 8;"):
        align(*create_spaces(), replicates=[(first, WordVectors(WORDS, second.vectors[:, :8]))])


def test_a_repeated_run_is_no_evidence(caplog):
    first, second = create_spaces()
    rotated_copy = WordVectors(WORDS, (first.vectors @ TURN).round(5))
    aligned = align(first, second, top=1, replicates=[(rotated_copy, second)])
    assert [(entry.deviation, entry.noise) for entry in aligned.scores.values()] == [(None, None)]
    assert caplog.text.count("with a different `seed`") == 2
    # One side may be a published file, of which there is only one run.
    assert align(first, second, replicates=[(create_spaces(1)[0], second)]).noise > 0.05


def test_identical_inputs_get_a_message_that_names_the_seed(run_in_process, tmp_path):
    create_spaces()[0].save(tmp_path / "a", binary=True)
    result = run_in_process("align a a")
    assert result.out == "Mean cosine: 1.0000  (3000 shared words)\n"
    assert "identical" in result.err
    assert "a different -seed" in result.err


def test_named_words_are_scored_beside_the_list(caplog):
    first, second = create_spaces()
    aligned = align(first, second.select(WORDS[:-1]), top=4, words=["w7", "w20", WORDS[-1], "w7"])
    assert (aligned.named, set(aligned.scores)) == (["w7", "w20"], {*SWAPPED, "w7"})
    assert aligned.scores["w20"].rank <= 4 < aligned.scores["w7"].rank
    assert aligned.scores["w7"].neighbors == first.nearest("w7", top=5)
    assert "1 of 3 named words have no counterpart in every input, such as 'w2999'" in caplog.text
    with pytest.raises(W2VError, match="1 of 1 named words"):
        align(first, second, words=["unknown"])


def test_the_command_takes_replicates_and_words(run_in_process, tmp_path):
    pairs = [create_spaces(seed) for seed in range(3)]
    for name, space in zip("abcdef", chain(*pairs), strict=True):
        space.save(tmp_path / name, binary=True)
    (tmp_path / "list").write_text("w90\nunknown\n")
    expected = align(*pairs[0], replicates=pairs[1:], words=["w7", "w90"])
    line = "align a b w7 -words list -replicate c d -replicate e f -format json"
    actual = json.loads(run_in_process(line).out)
    assert (actual["moved"], actual["noise"]) == ([], pytest.approx(expected.noise))
    assert [(entry["word"], entry["deviation"]) for entry in actual["named"]] == [
        (word, pytest.approx(expected.scores[word].deviation)) for word in ("w7", "w90")
    ]
    with pytest.raises(W2VError, match="is also an input"):
        run_in_process(f"{line} -output f")


@pytest.mark.parametrize("form", ["pairs", "reversed", "mapping", "file"])
def test_a_dictionary_aligns_two_languages(form, tmp_path, caplog):
    rows = create_two_runs()[0]
    translations = [f"the_{word}" for word in WORDS]
    source, target = WordVectors(WORDS, rows), WordVectors(translations, rows @ TURN)
    pairs = [(word, f"The {word}") for word in WORDS[:1000]]
    pairs += [("w5", "the_w6"), ("w5", "the_w5"), ("w5", "unknown")]
    (tmp_path / "pairs.csv").write_text("".join(f"{a},{b}\n" for a, b in pairs))
    dictionary = {
        "pairs": iter(pairs),
        "reversed": [pair[::-1] for pair in pairs],
        "mapping": dict(pairs) | {"w5": ["the_w6", "the_w5", "the_w5", "unknown"]},
        "file": tmp_path / "pairs.csv",
    }[form]
    aligned = align(source, target, dictionary=dictionary, words=["w5"])
    assert (aligned.shared, aligned.scores["w5"].target_word) == (1001, "the_w5")
    assert target.nearest(aligned.vectors["w2500"])[0] == ("the_w2500", pytest.approx(1, abs=1e-3))
    assert "1 of the dictionary's 1003 pairs have a word without a vector" in caplog.text


def test_the_command_takes_a_dictionary(run_in_process, tmp_path):
    first, second = create_two_runs()
    WordVectors(WORDS, first).save(tmp_path / "a", binary=True)
    WordVectors([f"é{word}" for word in WORDS], second).save(tmp_path / "b", binary=True)
    (tmp_path / "pairs").write_text("".join(f"{word};é{word}\n" for word in WORDS), "cp1252")
    line = "align a b -dictionary pairs -top 4 -neighbors 0"
    summary, header, *rows = run_in_process(f"{line} -encoding cp1252").out.splitlines()
    assert summary.endswith("(3000 dictionary pairs)")
    assert header.endswith("rank\ttarget_word")
    assert {(row.split()[0], row.split()[-1]) for row in rows} == {(w, f"é{w}") for w in SWAPPED}
    with pytest.raises(W2VError, match="share 0 dictionary pairs"):
        run_in_process(line)
