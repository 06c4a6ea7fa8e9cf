import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest

import w2v
from w2v.gensim import (
    RULE_DISCARD,
    RULE_KEEP,
    CallbackAny2Vec,
    FastText,
    KeyedVectors,
    LineSentence,
    PathLineSentences,
    Text8Corpus,
    Word2Vec,
)
from w2v.gensim.models.word2vec import find_top_rows

COUNTED = [["a"] * 4 + ["c", "b"] * 3, ["d", "d", "e"]]


def train_again(model, sentences, **options):
    return model.train(sentences, total_examples=len(sentences), **{"epochs": 1} | options)


def get_counts(model):
    return {key: model.wv.get_vecattr(key, "count") for key in model.wv.index_to_key}


@pytest.mark.parametrize("sg", [0, 1])
@pytest.mark.parametrize("loss", [{}, {"hs": 1, "negative": 0}, {"hs": 1}])
def test_it_learns_the_topics(sentences, small, sg, loss):
    wv = Word2Vec(sentences, sg=sg, **small | loss | {"workers": 64}).wv
    assert {word for word, _ in wv.most_similar("cat", topn=3)} == {"dog", "horse", "cow"}
    assert wv.vectors.shape == (8, 8) and "</s>" not in wv


def test_every_way_in_gives_the_same_model(sentences, small, tmp_path):
    (path := tmp_path / "text").write_text("".join(" ".join(line) + "\n" for line in sentences))
    in_steps = Word2Vec(**small)
    in_steps.build_vocab(sentences)
    assert (in_steps.corpus_count, in_steps.corpus_total_words) == (300, 1800)
    assert train_again(in_steps, sentences, epochs=5) == (9000, 9000)
    ways = [sentences, iter(sentences), np.array(sentences), LineSentence(path)]
    ways += [LineSentence(io.BytesIO(path.read_bytes())), PathLineSentences(tmp_path)]
    for model in [Word2Vec(corpus_file=path, **small), *(Word2Vec(w, **small) for w in ways)]:
        assert model.wv.index_to_key == in_steps.wv.index_to_key
        assert np.array_equal(model.wv.vectors, in_steps.wv.vectors)


def test_the_readers_split_and_limit_lines(tmp_path, small):
    (path := tmp_path / "text").write_text("a b c\r\n\nd\u3000e\n", "utf-8")
    assert list(LineSentence(path, 2)) == [["a", "b"], ["c"], ["d", "e"]]
    assert list(LineSentence(path, limit=1)) == [["a", "b", "c"]]
    assert list(Text8Corpus(path, 4)) == [["a", "b", "c", "d"], ["e"]]
    assert Word2Vec(LineSentence(path), **small).wv.index_to_key == list("edcba")


@pytest.mark.parametrize(
    "tokens",
    [[7, -1, 10**30], ["new york", "a\nb", "x"], ["", "</s>", "x"], [1, "1", 2.5, (1, "a"), b"b"]],
)
def test_tokens_come_back_as_they_were_given(tokens, small, tmp_path):
    model = Word2Vec([tokens] * 3, **small)
    model.save(tmp_path / "model")
    for wv in (model.wv, Word2Vec.load(tmp_path / "model").wv):
        assert list(map(repr, wv.index_to_key)) == list(map(repr, tokens[::-1]))
        assert {key for key, _ in wv.most_similar(tokens[-2])} == set(tokens) - {tokens[-2]}


def test_a_missing_node_is_not_taken_for_a_row(small):
    wv = Word2Vec(np.array([[5, 7, 9]]), **small).wv
    assert 0 not in wv and np.array_equal(wv[np.int64(7)], wv.vectors[1])
    with pytest.raises(KeyError):
        wv[0]


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"min_count": 2}, "abcd"),
        ({"max_final_vocab": 2}, "a"),
        ({"max_final_vocab": 3}, "abc"),
        ({"max_vocab_size": 2}, "abc"),
        (
            {"min_count": 3, "trim_rule": lambda w, *_: {"a": RULE_DISCARD, "e": RULE_KEEP}.get(w)},
            "bce",
        ),
    ],
)
def test_trimming(small, options, keys):
    assert Word2Vec(COUNTED, **small | options).wv.index_to_key == list(keys)


def test_an_unsorted_vocabulary_is_in_order_of_appearance(small):
    assert Word2Vec(COUNTED[::-1], sorted_vocab=0, **small).wv.index_to_key == list("deacb")


@pytest.mark.parametrize("loss", [{}, {"hs": 1, "negative": 0}])
def test_an_update_keeps_old_rows_and_learns_new_words(sentences, small, loss):
    model = Word2Vec(sentences, **small | loss)
    before, cats = model.wv.vectors.copy(), get_counts(model)["cat"]
    more = [["cat", "lion", "dog", "lion"], ["red", "mauve", "blue", "mauve"]] * 100
    model.build_vocab(more, update=True)
    assert np.array_equal(model.wv.vectors[:8], before)
    assert (get_counts(model)["cat"], get_counts(model)["lion"]) == (cats + 100, 200)
    train_again(model, more, epochs=5)
    assert model.wv.most_similar_to_given("lion", ["horse", "green"]) == "horse"


def test_the_rate_runs_from_start_alpha_to_end_alpha(sentences, small):
    trained = Word2Vec(sentences, **small)

    def measure_change(start, end):
        model = copy.deepcopy(trained)
        train_again(model, sentences, start_alpha=start, end_alpha=end)
        assert (model.alpha, model.min_alpha) == (start, end)
        return np.linalg.norm(model.wv.vectors - trained.wv.vectors)

    level = measure_change(1e-4, 1e-4)
    assert measure_change(1e-4, 0) / level == pytest.approx(0.5, abs=0.1)
    assert measure_change(1e-4, 3e-4) / level == pytest.approx(3, abs=0.3)  # min_alpha is a floor


@pytest.mark.parametrize("batch", [[], [[]], [["cat"]], [["unknown", "words"]]])
def test_a_batch_with_nothing_to_learn_changes_nothing(sentences, small, batch):
    model = Word2Vec(sentences, hs=1, **small)
    before = model.wv.vectors.copy()
    train_again(model, batch)
    assert np.array_equal(model.wv.vectors, before)


def test_training_starts_from_written_vectors_and_spares_locked_ones(sentences, small, tmp_path):
    w2v.WordVectors(["cat", "other"], np.ones((2, 8))).save(tmp_path / "pretrained")
    model = Word2Vec(**small)
    model.build_vocab(sentences)
    model.wv.intersect_word2vec_format(tmp_path / "pretrained")
    model.wv["dog"], model.wv["<pad>"] = np.full(8, 2.0), np.zeros(8)
    held = model.wv.vectors
    train_again(model, sentences, start_alpha=1e-3)
    assert held is model.wv.vectors and (model.wv["cat"] == 1).all()
    assert 0 < np.abs(model.wv["dog"] - 2).max() < 0.5
    assert not model.wv["<pad>"].any()


def test_callbacks_see_save_and_change_the_model(sentences, small, tmp_path):
    events, losses, rows = [], [], []

    class Watcher(CallbackAny2Vec):
        def on_train_begin(self, model):
            events.append("(")

        def on_epoch_begin(self, model):
            events.append("[")
            model.wv["cat"] = np.full(8, len(losses))

        def on_epoch_end(self, model):
            events.append("]")
            losses.append(model.get_latest_training_loss())
            model.save(tmp_path / "model")
            rows.append(KeyedVectors.load(tmp_path / "model").wv["cat"])

        def on_train_end(self, model):
            events.append(")")

    Word2Vec(sentences, epochs=2, alpha=1e-4, compute_loss=True, callbacks=[Watcher()], **small)
    assert "".join(events) == "([][])"
    untrained = 1800 * 6 * np.log(2)  # less the negatives that equal their target
    assert 0.8 * untrained < losses[0] <= untrained and losses[1] > 1.9 * losses[0]
    assert rows[0].any() and np.allclose(rows, [[0], [1]], atol=0.01)


def test_a_saved_or_pickled_model_trains_on_as_the_original_does(sentences, small, tmp_path):
    model = Word2Vec(sentences, hs=1, trim_rule=lambda *_: None, **small)
    model.wv.most_similar("cat")
    model.wv.set_vecattr("cat", "sound", "miaow")
    model.source = {"year": 2020}
    model.save(tmp_path / "model")
    model.save(stream := io.BytesIO())
    stream.seek(0)
    twins = [Word2Vec.load(tmp_path / "model", mmap="r"), Word2Vec.load(stream)]
    twins.append(pickle.loads(pickle.dumps(model)))
    assert w2v.WordVectors.load(tmp_path / "model").words == model.wv.index_to_key
    train_again(model, sentences)
    for twin in twins:
        train_again(twin, sentences)
        assert np.array_equal(twin.wv.vectors, model.wv.vectors)
        assert (twin.source, twin.wv.get_vecattr("cat", "sound")) == ({"year": 2020}, "miaow")


def test_a_model_without_a_vocabulary_saves_its_settings(sentences, small, tmp_path):
    Word2Vec(window=2, **small).save(tmp_path / "model")
    model = Word2Vec.load(tmp_path / "model")
    model.build_vocab(sentences)
    assert (model.window, model.wv.vectors.shape) == (2, (8, 8))


def test_load_refuses_what_is_not_a_model(kv, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(kv))
    with pytest.raises(w2v.W2VError, match=r"is a Python pickle of type restore_object"):
        Word2Vec.load(tmp_path / "pickle")
    with pytest.raises(FileNotFoundError):
        Word2Vec.load(tmp_path / "missing")
    kv.save(tmp_path / "vectors")
    with pytest.raises(AttributeError, match="holds no Word2Vec"):
        Word2Vec.load(tmp_path / "vectors")
    with pytest.raises(AttributeError, match="returns a new object"):
        Word2Vec().load(tmp_path / "vectors")


@pytest.mark.parametrize(
    "options",
    [
        *[{"cbow_mean": 0}, {"ns_exponent": 99}, {"window": 0}],
        *[{"vector_size": 0}, {"epochs": 0}, {"min_alpha": -1}],
    ],
)
def test_a_refusal_names_the_argument(sentences, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}"):
        Word2Vec(sentences, **options)


@pytest.mark.parametrize("options", [{"callbacks": [object()]}, {"trim_rule": max}])
def test_an_argument_that_needs_a_corpus_is_not_dropped_in_silence(options, caplog):
    Word2Vec(**options)
    assert f"{next(iter(options))} has no effect" in caplog.text


def test_a_loop_of_calls_warns_once_and_names_no_flag(sentences, small, caplog):
    model = Word2Vec(sentences, **small | {"sample": 1e-4})
    train_again(model, sentences)
    [warning] = [r.getMessage() for r in caplog.records if r.levelname == "WARNING"]
    assert warning.startswith("sample=0.0001 keeps") and " -" not in warning


def test_the_model_keeps_the_epochs_of_its_last_run(sentences, small):
    model = Word2Vec(sentences, **small)
    model.train(sentences, total_examples=300, epochs=2)
    assert model.epochs == 2


def test_wrong_calls_of_train(sentences, small):
    with pytest.raises(RuntimeError, match="min_count=5"):
        Word2Vec([["too", "rare"]])
    model = Word2Vec(**small)
    model.build_vocab(spent := iter(sentences))
    with pytest.raises(TypeError, match="spent"):
        model.train(spent, total_examples=300, epochs=1)
    with pytest.raises(TypeError, match="corpus_file"):
        model.train("text.txt", total_examples=300, epochs=1)
    with pytest.raises(ValueError, match="epochs"):
        model.train(sentences, total_examples=300)
    with pytest.raises(FileNotFoundError) as raised:
        model.train(corpus_file="missing.txt", total_words=9, epochs=1)
    assert isinstance(raised.value, TypeError)


@pytest.mark.parametrize("sg", [0, 1])
def test_the_output_rows_predict_a_word_of_the_topic(sentences, small, sg):
    model = Word2Vec(sentences, sg=sg, hs=1, **small)
    assert model.predict_output_word(["cat", "dog"], 1)[0][0] in ("cat", "dog", "horse", "cow")
    assert model.predict_output_word(["unknown"]) is None
    usual, mixed = model.score([["cat", "dog"], ["cat", "red"]])
    assert usual == pytest.approx(2 * np.log(1 / 4), abs=0.7) and mixed < usual - 3


def test_gensim_itself_is_not_imported():
    program = "import sys; from w2v import gensim; gensim.models.Word2Vec; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "w2v.gensim" in loaded and not {"gensim", "scipy.stats"} & set(loaded)


@pytest.mark.parametrize("topn", [None, 0, 2, 99])
def test_the_likeliest_words_are_the_first_of_all(topn):
    model = Word2Vec([list("abcde")] * 20, vector_size=8, sample=0, workers=1)
    everything = model.predict_output_word(["a"], topn=5)
    assert [probability for _, probability in everything] == sorted(
        (s for _, s in everything), reverse=True
    )
    assert model.predict_output_word(["a"], topn=topn) == everything[:topn]


@pytest.mark.parametrize("top", [None, -2, 0, 1, 3, 7, 8, 100])
def test_the_top_rows_are_those_of_a_full_stable_sort(top):
    scores = np.array([1, 3, np.nan, 3, 2, -1, 2, np.nan], np.float32)
    assert find_top_rows(scores, top) == np.argsort(-scores, kind="stable")[:top].tolist()


class TaggedModel(Word2Vec):
    pass


class StatefulModel(Word2Vec):
    def __setstate__(self, state):
        self.__dict__ = state | {"is_restored": True}


@pytest.mark.parametrize("cls", [Word2Vec, FastText, TaggedModel, StatefulModel])
def test_a_pickle_keeps_every_attribute_exactly(cls, small):
    model = cls(
        [["a", frozenset("b"), (1, 2), "\ud800"][: 2 if cls is FastText else 4]] * 9, hs=1, **small
    )
    model.tags, model._private, model.scale = {1: ("x",)}, {2}, np.float32(2)
    model.wv.owner, model.wv.key_to_index["alias"] = model, 0
    model.wv.set_vecattr("a", "label", ("x", 1))
    restored, wv = pickle.loads(pickle.dumps((model, model.wv)))
    assert (type(restored), restored.tags, restored._private) == (cls, {1: ("x",)}, {2})
    assert type(restored.scale) is np.float32 and restored.wv is wv and wv.owner is restored
    assert wv.key_to_index == model.wv.key_to_index and wv.get_vecattr("a", "label") == ("x", 1)
    assert np.array_equal(wv.vectors, model.wv.vectors)
    assert np.array_equal(restored.score([wv.index_to_key]), model.score([wv.index_to_key]))
    assert hasattr(restored, "is_restored") == (cls is StatefulModel)


@pytest.mark.parametrize("cls", [Word2Vec, FastText])
def test_a_pickle_names_no_internal_class(cls, sentences, small):
    model = cls(sentences, hs=1, epochs=1, **small)
    data = pickle.dumps(model)
    assert b"numpy" not in data and b"huffman" not in data
    assert copy.copy(model.wv).vectors is model.wv.vectors


def test_a_corpus_file_with_a_table_header_is_read_as_text(tmp_path, small):
    (path := tmp_path / "corpus.csv").write_text("id,text\n" + "1,red cat\n2,blue dog\n" * 20)
    assert {"id,text", "1,red", "dog"} < set(Word2Vec(corpus_file=path, **small).wv.key_to_index)


def test_numpy_scalars_and_whole_floats_are_arguments(sentences, small):
    options = {"negative": np.int64(3), "window": 2.0, "epochs": np.int32(1), "seed": np.int64(4)}
    actual = Word2Vec(sentences, **small | options)
    expected = Word2Vec(sentences, **small | {name: int(value) for name, value in options.items()})
    assert np.array_equal(actual.wv.vectors, expected.wv.vectors)


def test_the_limits_of_an_update_apply_to_it_alone(sentences):
    model = Word2Vec(sentences, vector_size=8, epochs=1)
    model.build_vocab([["required"]], update=True, min_count=1, sample=0.1)
    model.build_vocab([["typo"]], update=True)
    assert (model.min_count, model.sample) == (5, 1e-3)
    assert "required" in model.wv and "typo" not in model.wv


def test_a_sample_above_1_is_a_count(sentences, small):
    model = Word2Vec(sentences, **small | {"sample": 20})
    ratios = 52 / np.array(list(get_counts(model).values()))  # 52 is 20 * (3 + sqrt(5)) / 2
    kept = np.sqrt(ratios) + ratios
    assert model.wv.expandos["sample_int"] / 2**32 == pytest.approx(kept)
    assert train_again(model, sentences)[0] / 1800 == pytest.approx(kept.mean(), abs=0.06)


def test_a_null_word_has_a_row(small):
    assert get_counts(Word2Vec(COUNTED, null_word=1, **small))["\0"] == 1


@pytest.mark.parametrize("cls", [Word2Vec, FastText])
def test_a_name_of_gensim_3_gets_its_replacement(cls):
    for call, error, advice in [
        (lambda: cls(size=8), TypeError, "vector_size="),
        (lambda: cls(iter=1), TypeError, "epochs="),
        (lambda: cls().build_vocab(sentences=COUNTED), TypeError, "corpus_iterable="),
        (lambda: cls().train(sentences=COUNTED), TypeError, "corpus_iterable="),
        (lambda: cls().iter, AttributeError, "epochs"),
        (lambda: cls().most_similar("a"), AttributeError, "wv.most_similar"),
        (lambda: cls()["a"], TypeError, r"model\.wv"),
        (lambda: "a" in cls(), TypeError, r"model\.wv"),
    ]:
        with pytest.raises(error, match=f"use {advice}"):
            call()
