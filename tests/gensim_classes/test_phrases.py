import copy
import math
import pickle
import sys
from collections import Counter
from itertools import pairwise
from types import ModuleType

import numpy as np
import pytest

from w2v.errors import W2VError
from w2v.gensim import Word2Vec
from w2v.gensim.models.phrases import ENGLISH_CONNECTOR_WORDS, FrozenPhrases, Phrases

SENTENCES = [
    line.split()
    for line in [
        "the bank of england is in new york",
        "new york has a bank of england too",
        "café noir in new york",
        "café noir of the day",
        "",
    ]
]
QUERY = ["the", "bank", "of", "england", "of", "café", "noir", "in"]
JOINED = ["the", "bank_of_england", "of", "café_noir", "in"]


def score_by_count(worda_count, wordb_count, bigram_count, len_vocab, min_count, corpus_word_count):
    return bigram_count


def create_model(**options):
    defaults = {"min_count": 1, "threshold": 3, "connector_words": ENGLISH_CONNECTOR_WORDS}
    return Phrases(SENTENCES, **defaults | options)


@pytest.fixture(params=["counts", "counts in a dict", "scores", "scores in a dict"])
def model(request):
    model = create_model() if "counts" in request.param else create_model().freeze()
    if "dict" in request.param:
        assert get_state(model)["_table"]
    return model


def get_state(model):
    table = model.vocab if isinstance(model, Phrases) else model.phrasegrams
    return vars(model) | {"_table": table, "class": type(model)}


def test_counts_match_a_reference_with_colliding_spellings():
    words = ["a", "b", "a_b", "b_a", "", "é", "</s>", "a b", *map(str, range(200))]
    sentences = np.random.default_rng(0).choice(words, (4, 6000)).tolist()
    expected = Counter()
    for sentence in sentences:
        expected[sentence[0]] += 1
        for left, right in pairwise(sentence):
            expected.update([right, f"{left}_{right}"])
    assert list(Phrases(map(iter, sentences)).vocab.items()) == list(expected.items())


def test_connector_words_are_only_inside_candidates():
    model = Phrases([["of", "a", "of", "of", "b", "of"]], connector_words=["of"])
    assert (model.vocab, model.corpus_word_count) == ({"a": 1, "b": 1, "a_of_of_b": 1}, 6)


def test_scores_follow_their_formulas():
    model = create_model()
    assert model.export_phrases()["new_york"] == (3 - 1) / (3 * 3) * len(model.vocab)
    npmi = create_model(scoring="npmi", threshold=0.5).find_phrases([QUERY])
    assert npmi["café_noir"] == pytest.approx(1)
    assert Phrases([list("abac")], 1, -1, scoring="npmi").export_phrases()["a_b"] == pytest.approx(
        math.log((1 / 4) / (2 / 4 * 1 / 4)) / -math.log(1 / 4)
    )
    assert create_model(scoring=score_by_count, threshold=2).export_phrases() == {"new_york": 3}


def test_a_sentence_is_any_iterable_of_strings(model):
    for sentence in (QUERY, tuple(QUERY), iter(QUERY), np.array(QUERY)):
        assert model[sentence] == JOINED
    assert model[[]] == []
    analysis = list(model.analyze_sentence(QUERY))
    assert analysis[:2] == [("the", None), model.score_candidate("bank", "england", ["of"])]
    assert model.score_candidate("bank", "york", []) == (None, None)


def test_a_transformed_corpus_can_be_indexed_and_iterated_again(model):
    corpus = model[[[], QUERY]]
    assert list(corpus) == list(corpus) == [[], JOINED]
    assert (len(corpus), corpus[1], list(corpus[1:])) == (2, JOINED, [JOINED])
    assert list(model[iter([QUERY, QUERY])]) == [JOINED, JOINED]


def test_word2vec_trains_on_a_transformed_list_or_generator(model):
    for corpus in (SENTENCES, iter(SENTENCES)):
        assert "new_york" in Word2Vec(model[corpus], vector_size=4, min_count=1, workers=1).wv


def test_changes_to_attributes_take_effect():
    model = create_model()
    frozen = model.freeze()
    del frozen.phrasegrams["café_noir"]
    frozen.phrasegrams["noir_bar"] = math.inf
    assert frozen[["café", "noir", "bar"]] == ["café", "noir_bar"]
    model.vocab = Counter(model.vocab)
    assert model[QUERY] == JOINED
    model.threshold = 1000
    assert model[QUERY] == QUERY


def test_a_subclass_can_override_score_candidate():
    class WithoutBanks(Phrases):
        def score_candidate(self, word_a, word_b, in_between):
            result = super().score_candidate(word_a, word_b, in_between)
            return (None, None) if word_a == "bank" else result

    model = WithoutBanks(SENTENCES, 1, 3, connector_words={"of", "in"})
    assert model[QUERY] == model.freeze()[QUERY] == [*QUERY[:5], "café_noir", "in"]


def test_add_vocab_adds_counts_and_a_failed_call_changes_nothing():
    model = Phrases(SENTENCES[:2])
    with pytest.raises(TypeError):
        model.add_vocab([["new", 1]])
    model.add_vocab(SENTENCES[2:])
    assert get_state(model) == get_state(Phrases(SENTENCES))


def test_pruning_raises_the_minimum_count_each_time():
    model = Phrases([list("abab"), list("cdab"), list("efab"), list("ghab")], max_vocab_size=9)
    assert model.vocab == {"a": 5, "b": 5, "a_b": 5}


@pytest.mark.parametrize(
    "options",
    [
        {"min_count": 0},
        {"threshold": 0},
        {"threshold": 2, "scoring": "npmi"},
        {"scoring": "pmi"},
        {"scoring": lambda count: count},
    ],
)
def test_an_invalid_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Phrases(**options)


def test_save_pickle_and_copy_keep_every_attribute(model, tmp_path):
    model.note = {"source": ("news", 1)}
    model.save(tmp_path / "model")
    loaded = type(model).load(tmp_path / "model")
    for duplicate in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert get_state(duplicate) == get_state(model)


@pytest.mark.parametrize("sentences", [[], [[""]], [["a\nb", "", "\udcff"]]])
def test_empty_models_and_unusual_tokens_are_saved(sentences, tmp_path):
    for model in (Phrases(sentences), Phrases(sentences).freeze()):
        model.save(tmp_path / "model")
        assert get_state(type(model).load(tmp_path / "model")) == get_state(model)


def test_a_custom_scorer_is_restored_only_from_an_imported_module(tmp_path, monkeypatch):
    create_model(scoring=score_by_count, threshold=1).save(tmp_path / "model")
    assert Phrases.load(tmp_path / "model").scoring is score_by_count
    monkeypatch.delitem(sys.modules, __name__)
    loaded = Phrases.load(tmp_path / "model")
    with pytest.raises(W2VError, match="score_by_count was not found"):
        loaded[QUERY]
    loaded.scoring = score_by_count
    assert FrozenPhrases(loaded)[QUERY] == JOINED


@pytest.mark.parametrize(
    ("convert", "connector_name"),
    [
        (str, "connector_words"),
        (str.encode, "common_terms"),
        (lambda text: text.encode().decode("latin-1"), "common_terms"),
    ],
    ids=["gensim 4", "gensim 3", "Python 2"],
)
def test_gensim_files_open(convert, connector_name, tmp_path, monkeypatch):
    model, module = create_model(), ModuleType("gensim_phrases")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    settings = {"delimiter": convert("_"), "threshold": 3, "min_count": 1, "scoring": "default"}
    settings["origin"] = {"year": 2019}
    settings[connector_name] = frozenset(map(convert, model.connector_words))
    tables = {"Phrases": {"vocab": model.vocab}, "Phraser": {"phrasegrams": model.export_phrases()}}
    for class_name, table in tables.items():
        setattr(module, class_name, type(class_name, (), {"__module__": module.__name__}))
        saved = getattr(module, class_name)()
        for name, values in table.items():
            vars(saved).update(settings, **{name: {convert(k): v for k, v in values.items()}})
        (tmp_path / "model").write_bytes(pickle.dumps(saved))
        loaded = Phrases.load(tmp_path / "model")
        assert (loaded[QUERY], loaded.origin) == (JOINED, {"year": 2019})
