import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from w2v.gensim import utils
from w2v.gensim.models.phrases import FrozenPhrases, Phrases
from w2v.gensim.parsing import preprocessing

# No token is "", which gensim drops in some positions.
CORPORA = st.lists(st.lists(st.sampled_from(["a", "b", "é", "of", "a_b", "b_of", " "])))
OPTIONS = st.fixed_dictionaries(
    {
        "min_count": st.sampled_from([1, 1.5, 3]),
        "threshold": st.sampled_from([0.01, 0.3, 1]),
        "max_vocab_size": st.sampled_from([4, 15, 1000]),
        "delimiter": st.sampled_from(["_", " ", "__", "·"]),
        "scoring": st.sampled_from(["default", "npmi"]),
        "connector_words": st.sets(st.sampled_from(["of", "b"])),
    }
)
OBSERVATIONS = """[
    model.min_reduce, model.corpus_word_count, str(model),
    list(model.export_phrases().items()), list(model.find_phrases(corpus).items()),
    list(model[corpus]), list(model.freeze()[corpus]), str(model.freeze()),
    list(model.vocab.items()), list(model[corpus]), model.export_phrases(),
]"""


@settings(max_examples=300, deadline=None)
@given(CORPORA, st.none() | CORPORA, OPTIONS)
def test_phrases_are_equal(gensim, first, second, options):
    program = "corpus, model = first, Phrases(first, **options); second and model.add_vocab(second)"
    names = {"first": first, "second": second, "options": options}
    gensim.run(f"from gensim.models import Phrases; {program}", **names)
    exec(program, names := names | {"Phrases": Phrases})
    # With one word in all, the NPMI divides by zero, which only gensim raises.
    if "npmi" not in options.values() or names["model"].corpus_word_count > 2:
        assert eval(OBSERVATIONS, names) == gensim.evaluate(OBSERVATIONS)


def test_saved_phrases_open(gensim, tmp_path):
    gensim.run(
        "from glob import glob; from gensim.models.phrases import Phrases\n"
        "from gensim.test.utils import common_texts, datapath\n"
        "model = Phrases(common_texts, 1, 0.3, scoring='npmi', connector_words={'of'})\n"
        "model.save(directory + '/phrases'); model.freeze().save(directory + '/phraser.gz')",
        directory=str(tmp_path),
    )
    paths = gensim.evaluate("glob(datapath('phrase*')) + glob(directory + '/*')")
    assert len(paths) == 10
    observations = (
        "model.scoring.__name__, model.delimiter, model.connector_words, model.threshold,"
        " dict(getattr(model, 'vocab', None) or model.phrasegrams), model.find_phrases(corpus)"
    )
    corpus = gensim.evaluate("common_texts")
    for path in paths:
        model = (FrozenPhrases if "phraser" in path else Phrases).load(path)
        gensim.run("model = Phrases.load(path)", path=path, corpus=corpus)
        expected = gensim.evaluate(observations)
        assert eval(observations, {"model": model, "corpus": corpus}) == expected


@pytest.mark.parametrize(
    "expression",
    [
        "utils.simple_preprocess(text), utils.simple_preprocess(text.encode(), True, 1, 3)",
        "list(utils.tokenize(text)), utils.deaccent(text), preprocessing.split_alphanum(text)",
        "{k: v(text) for k, v in vars(preprocessing).items() if k.startswith('strip_')}",
    ],
)
@settings(max_examples=300, deadline=None)
@given(st.text("<>/ \t\n\xa0_-.’aAz09²٣éİß\u0301한"))
def test_filters_are_equal(gensim, expression, text):
    gensim.run("from gensim import utils; from gensim.parsing import preprocessing")
    names = {"utils": utils, "preprocessing": preprocessing, "text": text}
    assert eval(expression, names) == gensim.evaluate(expression, text=text)
