import csv
import json
import pickle

import numpy as np
import pytest

import w2v.word2vec.training as training
from w2v import W2VError, Word2Vec, WordVectors, evaluate_next, train, train_model
from w2v.cli import program
from w2v.items.recommender import Recommender
from w2v.items.training import SAMPLE_SIZE, WEIGHTS, unpack_cooccurrences

SETTINGS = {"preset": "items", "size": 8, "iter": 4, "min_count": 1, "seed": 1, "threads": 1}
VECTORS = "</s> 1 0.01\na 1 0\nb 1 0.2\nc 1 1\nd -1 0\n"


def generate_sessions(count, seed=0, repeats=False):
    """Items mostly ascend by 1 to 3. With `repeats`, a session ends as it began."""
    random = np.random.default_rng(seed)
    steps = [random.choice([1, 2, 3, 17], random.integers(5, 9)) for _ in range(count)]
    sessions = [[f"i{item}" for item in (random.integers(200) + s.cumsum()) % 200] for s in steps]
    return [[*items, items[0], items[1]] for items in sessions] if repeats else sessions


@pytest.fixture(scope="module")
def sessions():
    return generate_sessions(600)


@pytest.fixture(scope="module")
def model(sessions):
    return train_model(sessions, holdout=1, **SETTINGS)


@pytest.fixture
def run(tmp_path, run_in_process):
    """Runs a command in this process, and returns its standard output."""
    (tmp_path / "v").write_text(VECTORS)
    return lambda line: run_in_process(line).out


def get_items(answer):
    return [result.item for result in answer.results]


def test_the_recommender_beats_the_cosine(model, sessions):
    scores = evaluate_next(model, sessions, top=4)
    assert scores.recommender_hit_rate > max(60, 1.5 * scores.hit_rate)


def test_the_ranker_learns_whether_a_shop_sells_again(model, sessions):
    repeating = generate_sessions(600, repeats=True)
    for fitted, is_repeating in (model, False), (train_model(repeating, **SETTINGS), True):
        histories = [items[:-1] for items in (repeating if is_repeating else sessions)[:50]]
        answers = Recommender(fitted).recommend_many(histories, 3)
        pairs = zip(histories, answers, strict=True)
        seen_count = sum(bool({*history} & {*get_items(answer)}) for history, answer in pairs)
        assert seen_count > 45 if is_repeating else seen_count < 5


def test_the_sample_is_not_in_the_counts_or_vectors_that_it_is_fitted_with(monkeypatch):
    sessions = [[*items, f"end{index % 3}"] for index, items in enumerate(generate_sessions(30))]
    train_vectors, end_counts = training._train_ranker_vectors, []

    def count_ends(config, start, encoded):
        rows = config.corpus.id_map[np.concatenate(list(encoded.read_blocks(7)))]
        end_counts.append(sum(config.vocabulary.words[row].startswith("end") for row in rows))
        return train_vectors(config, start, encoded)

    def check_sample(ranker, histories, answers):
        # Every session has one of the three last items, which have the highest counts.
        assert np.expm1(ranker._item_features[1:4, 0]).sum() == pytest.approx(30 - len(answers))
        assert histories.items.min() > 3 >= answers.max()
        return ranker.weights

    monkeypatch.setattr(training, "_train_ranker_vectors", count_ends)
    monkeypatch.setattr("w2v.items.ranker.Ranker.fit_weights", check_sample)
    sample_size = train_model(sessions, **SETTINGS).extra_tensors[SAMPLE_SIZE][0]
    assert end_counts == [30 - sample_size] != [30]


def test_holdout_equals_training_on_the_histories(model, sessions, monkeypatch):
    monkeypatch.setattr("w2v.corpus.encoded.BLOCK_IDS", 5)
    histories = [items[:-1] for items in sessions]
    for vectors in train(histories, **SETTINGS), train(sessions, holdout=1, **SETTINGS):
        assert vectors.words == model.vectors().words
        np.testing.assert_array_equal(vectors.vectors, model.vectors().vectors)
    assert training.find_vocabulary([[*"abcd"], ["e"], []], holdout=2, min_count=1).words[1:] == [
        *"ab"
    ]


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([["a"], [], ["b"]], {}, "every line of the corpus has one token.*group_by"),
        ([["a", "b"]], {"holdout": 1}, "holdout=1.? leaves no line"),
        ([["a", "b"]], {"holdout": -1}, "holdout.? must be"),
    ],
)
def test_lines_without_a_pair_are_refused_before_training(lines, options, message):
    with pytest.raises(W2VError, match=message):
        train(lines, before_training=pytest.fail, **options)


def test_saving_loading_and_pickling_keep_the_answers(model, tmp_path):
    model.save(tmp_path / "first")
    Word2Vec.load(tmp_path / "first").save(tmp_path / "second")
    loaded = Recommender.load(tmp_path / "second")
    expected = Recommender(model).recommend(["i1", "i2"])
    for recommender in loaded, pickle.loads(pickle.dumps(loaded)):
        assert recommender.recommend(["i1", "i2"]) == expected
    limited = Recommender.load(tmp_path / "first", limit=20)
    assert len(limited.recommend([limited.vectors.word(1)], 50).results) == 18


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_update_adds_to_the_counts(model, tmp_path, is_saved):
    model.save(tmp_path / "old")
    init = tmp_path / "old" if is_saved else model
    updated = train_model([["i1", "new"]] * 9, init=init, min_count=1, sample=0)
    old, new = (unpack_cooccurrences(m.extra_tensors, 202) for m in (model, updated))
    assert new.counts.sum() == pytest.approx(old.counts.sum() + 18)
    assert "new" in get_items(Recommender(updated).recommend(["i1"]))
    assert updated.extra_tensors[WEIGHTS].tolist() == model.extra_tensors[WEIGHTS].tolist()


def test_counts_follow_the_rows_of_a_start_from_plain_vectors():
    init = WordVectors([7, 5, 6], np.random.default_rng(0).normal(size=(3, 8)))
    model = train_model([[5, 8], [6, 7]] * 50, init=init, **SETTINGS)
    answers = Recommender(model).recommend_many([[5], [6], [9]], 1)
    assert [*map(get_items, answers[:2]), answers[2].unknown] == [[8], [7], [9]]


def test_unknown_items_are_skipped_and_popular_items_are_the_fallback(model):
    recommender, vectors = Recommender(model), model.vectors()
    answer = recommender.recommend(["i1", "x", "i2", "x"])
    assert answer == (recommender.recommend(["i1", "i2"]).results, ["x"])
    popular = vectors.words[1:]
    assert get_items(recommender.recommend(["x"], 3)) == popular[:3]
    assert get_items(recommender.recommend([], candidates=popular[9:4:-2])) == popular[5:10:2]
    with pytest.raises(W2VError, match="a list"):
        recommender.recommend("i1")


def test_a_model_that_saw_the_answers_is_refused(sessions, tmp_path):
    path = tmp_path / "model"
    for preset, scored in ("items", sessions[::-3]), (None, sessions[::-1]):
        train_model(sessions, **SETTINGS | {"preset": preset}).save(path)
        with pytest.raises(W2VError, match=r"model: was trained on the last items.*holdout=1"):
            evaluate_next(WordVectors.load(path), scored)
        assert evaluate_next(WordVectors.load(path), generate_sessions(600, seed=1)).total == 600


@pytest.mark.parametrize("holdouts", [(1, 0), (0, 0), (0, 1)])
def test_an_update_does_not_hide_that_the_answers_were_seen(sessions, holdouts):
    model = None
    for holdout in holdouts:
        model = train_model(sessions[:60], init=model, holdout=holdout, **SETTINGS)
    with pytest.raises(W2VError, match="was trained on the last items"):
        evaluate_next(model, sessions[:60])


def test_an_unknown_name_with_spaces_is_one_item(run, capfd):
    WordVectors(["oat milk", "tea", "15"], np.eye(3)).save("m.w2v")
    for argument, expected in ("phone 15", ["phone 15"]), ("tea 15", ["tea", "15"]):
        program.main(["recommend", "m.w2v", argument, "-format", "json"], standalone_mode=False)
        assert json.loads(capfd.readouterr().out)["query"] == expected


def test_sessions_that_recur_by_chance_are_not_taken_for_the_answers():
    random = np.random.default_rng(0)
    sessions = [
        [*"abcdefghijkl"[start : start + 2 + n]] for start, n in random.integers(5, size=(900, 2))
    ]
    for trained, holdout in (sessions[:300], 1), (sessions[300:], 0):
        model = train_model(trained, holdout=holdout, **SETTINGS)
        assert evaluate_next(model, sessions[:300]).recommender_hit_rate > 90


def test_plain_vectors_rank_by_cosine(run, tmp_path):
    assert run("recommend v a -top 2") == "a\t1\tb\t0.980581\na\t2\tc\t0.707107\n"
    assert run("recommend v d a -exclude-seen 1") == "d a\t1\tb\t0.980581\nd a\t2\tc\t0.707107\n"
    assert run("recommend v d a").endswith("d a\t3\td\t-1.000000\n")
    (tmp_path / "list").write_text("d\nc\n")
    assert run("recommend v x -candidates list") == "x\t1\tc\t0.000000\nx\t2\td\t0.000000\n"


def test_each_line_of_standard_input_gets_an_object(w2v, tmp_path):
    (tmp_path / "v").write_text(VECTORS)
    output = w2v("recommend", "v", "-top", 1, "-format", "json", input="x d\r\n\r\nx").stdout
    assert list(map(json.loads, output.splitlines())) == [
        {"query": query, "unknown": query[:1], "results": [{"item": item, "score": score}]}
        for query, item, score in [
            (["x", "d"], "c", pytest.approx(-(0.5**0.5))),
            ([], "a", 0),
            (["x"], "a", 0),
        ]
    ]


def test_the_table_has_the_answers_for_every_item(run, tmp_path, sessions):
    (tmp_path / "s").write_text("".join(" ".join(items) + "\n" for items in sessions[:100]))
    run("train -train s -preset items -size 4 -iter 1 -holdout 1 -save-model m -debug 0")
    run("recommend m -all-items 1 -top 3 -output table.csv")
    header, *rows = csv.reader((tmp_path / "table.csv").read_text().splitlines())
    recommender = Recommender.load(tmp_path / "m")
    assert recommender.has_cooccurrences
    assert header == ["query", "rank", "item", "score"]
    assert [[*row[:3], float(row[3])] for row in rows] == [
        [query, str(rank), item, pytest.approx(score, abs=1e-4)]
        for query in recommender.vectors.words[1:]
        for rank, (item, score) in enumerate(recommender.recommend([query], 3).results, 1)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("v a -all-items 1", "takes no ITEMS"),
        ("v a -output out", "needs -all-items"),
        ("v -candidates -", "standard input can hold only one"),
        ("v -all-items 1 -output out.xlsx", "cannot be written as .xlsx"),
        ("v -all-items 1 -output v", "input"),
    ],
)
def test_conflicting_arguments_are_refused(run, arguments, message):
    with pytest.raises(Exception, match=message):
        run(f"recommend {arguments}")
