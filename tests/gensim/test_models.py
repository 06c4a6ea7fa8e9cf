"""Random sequences of calls on `Word2Vec` and `FastText` agree with gensim's, weights aside."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gensim.differential import call, choose, compare_program, fill, limit_examples

SETUP = r"""
import copy, signal, threading
from collections import Counter
from functools import partial

vars().update({name: getattr(gensim.utils, name) for name in ("RULE_DISCARD", "RULE_KEEP")})
for name in ("ft_ngram_hashes", "load_facebook_model", "save_facebook_model"):
    vars()[name] = getattr(gensim.models.fasttext, name)
for name in ("LineSentence", "PathLineSentences", "Text8Corpus"):
    vars()[name] = getattr(gensim.models.word2vec, name)
if gensim.__name__ == "gensim":  # which would wait forever for a thread that has failed
    def raise_thread_error(*_): raise TypeError("a thread failed")
    signal.signal(signal.SIGUSR1, raise_thread_error)
    main_thread = threading.get_ident()
    threading.excepthook = lambda _: signal.pthread_kill(main_thread, signal.SIGUSR1)

model = Word2Vec()
text = [line.split() for line in ["the cat sat on the mat", "", "the dog sat", "a кот a dog"] * 3]
more = [["the", "owl", "owl", "new york"], ["", "</s>", "owl", "cat", ""]] * 2
os.mkdir("texts")
Path("texts/a").write_text("".join(" ".join(line) + "\n" for line in text), "utf-8")
Path("texts/b").write_text("one\u00a0two two\r\n\tthree two cat", "utf-8")
events = []

class Growing:
    passes = 0
    def __iter__(self):
        self.passes += 1
        events.append("pass")
        return iter(text[: 4 * self.passes])

class Recorder(gensim.models.callbacks.CallbackAny2Vec):
    def on_train_begin(self, model): events.append(("begin", model.train_count, model.epochs))
    def on_epoch_begin(self, model): events.append("[")
    def on_epoch_end(self, model): events.append(model.wv.vectors.flags.c_contiguous)
    def on_train_end(self, model): events.append(("end", model.train_count))

def rule(word, count, min_count):
    return {"the": RULE_DISCARD, "mat": RULE_KEEP, "owl": RULE_KEEP}.get(word)

def set_weights(model):
    wv, names = model.wv, ["vectors_vocab", "vectors_ngrams"]
    arrays = [getattr(wv, name) for name in names] if isinstance(model, FastText) else [wv.vectors]
    for array in [*arrays, *([model.syn1neg] if model.negative else [])]:
        array[:] = np.sin(np.arange(array.size) ** 2).reshape(array.shape)
    if isinstance(model, FastText):
        wv.adjust_vectors()
    wv.fill_norms(force=True)
    return model

def describe(model):
    wv, names = model.wv, '''alpha min_alpha epochs train_count corpus_count corpus_total_words
        vector_size layer1_size window negative hs sg sample min_count max_final_vocab workers seed
        shrink_windows sorted_vocab compute_loss ns_exponent cbow_mean comment raw_vocab'''.split()
    outputs = [getattr(model, name, None) for name in ("syn1neg", "syn1")]
    arrays = [array for array in [wv.vectors, *outputs] if array is not None and len(wv)]
    return (
        [getattr(model, name) for name in names],
        [(key, row, wv.get_vecattr(key, "count")) for key, row in wv.key_to_index.items()],
        wv.index_to_key,
        [(array.shape, str(array.dtype), array.flags.c_contiguous) for array in arrays],
        events,
    )
"""
SENTENCES = choose(
    *("text", "more", "tuple(map(tuple, text))", "np.array(text[::4])", "Growing()"),
    *("LineSentence('texts/a')", "LineSentence(open('texts/b', 'rb'), limit=1)"),
    *("PathLineSentences('texts', max_sentence_length=2)", "Text8Corpus('texts/a', 5)"),
    *("['cat', 'dog'] * 3", "[[], []]"),
)
CORPUS = choose(
    SENTENCES,
    SENTENCES,
    choose(
        "corpus_file='texts/a'",
        "LineSentence('texts/b')",
    ),
)
BOOLEAN = choose("0", "1", "True", "np.True_")
OPTIONS = {
    "sg": BOOLEAN,
    "hs": BOOLEAN,
    "negative": choose("2", "np.int64(3)", "2.0"),
    "window": choose("1", "3.0", "np.int32(2)"),
    "alpha": choose("0.01", "np.float32(0.03)"),
    "min_alpha": choose("0", "0.001"),
    "sample": choose("0", "0.1", "np.float64(1e-2)", "3"),
    "epochs": choose("1", "np.int64(2)"),
    "seed": choose("0", "np.int64(7)"),
    "sorted_vocab": BOOLEAN,
    "shrink_windows": BOOLEAN,
    "max_final_vocab": choose("None", "4", "np.int64(100)"),
    "ns_exponent": choose("0", "-0.5"),
    "trim_rule": choose("rule"),
    "callbacks": choose("[Recorder()]", "(Recorder(), Recorder())"),
}
CLASS_OPTIONS = {
    "Word2Vec": {"compute_loss": BOOLEAN, "comment": choose("'note'")},
    "partial(FastText, bucket=50)": {
        "min_n": choose("1", "np.int64(2)"),
        "max_n": choose("0", "4"),
    },
}
COUNTS = choose("{'a': 9, 'b': 9, 'cat': 1}", "Counter(sum(more, []))", "{'x': np.int64(5)}")
VOCABULARY_OPTIONS = {"keep_raw_vocab": BOOLEAN, "trim_rule": choose("rule")}
UPDATE = choose("update=len(model.wv) > 0")
WORD = choose("'cat'", "'dog'", "'cats'", "'кошка'", "'the'")
CALLS = choose(
    # gensim cannot replace a vocabulary, and its dry run sorts one.
    call("model.build_vocab", CORPUS, UPDATE, min_count=choose("1", "4"), **VOCABULARY_OPTIONS),
    fill("model.build_vocab({}, {}, sample=0.2)", CORPUS, UPDATE),
    call(
        "model.build_vocab_from_freq",
        COUNTS,
        UPDATE,
        corpus_count=choose("5"),
        **VOCABULARY_OPTIONS,
    ),
    fill("(new := Word2Vec()).scan_vocab({}), new.prepare_vocab(dry_run=True)", SENTENCES),
    fill(
        "{}[1]",
        call(
            "model.train",
            CORPUS,
            choose("total_words=60", "total_words=np.int64(60), total_examples=12"),
            choose("epochs=1", "epochs=np.int64(2)", "epochs=model.epochs", "epochs=None"),
            start_alpha=choose("0.02", "None"),
            end_alpha=choose("0.002"),
            compute_loss=BOOLEAN,
            callbacks=OPTIONS["callbacks"],
        ),
    ),
    choose("set_weights(model).predict_output_word(model.wv.index_to_key[:2], topn=2)"),
    fill("set_weights(model).wv[{}]", WORD),
    fill("{0} in model.wv, model.wv.has_index_for({0})", WORD),
    choose(
        "model.train(text, epochs=1)",
        "model.save('model'); model = type(model).load('model')",
        "model = copy.deepcopy(model)",
        "model.score(text).shape",
        "str(model), model.effective_min_count",
        "model.wv.get_vecattr('cat', 'sample_int') / 2**32",
        "model.most_similar('cat')",
        "model['cat']",
    ),
)
STATE = "describe(model)"


@pytest.mark.parametrize("cls", CLASS_OPTIONS)
@limit_examples(20)
@given(data=st.data())
def test_calls_on_a_model_agree(gensim, cls, data):
    required = choose(
        "vector_size=4, workers=1, min_count=2", "vector_size=np.int64(3), workers=1, min_count=1"
    )
    corpus = choose("text", "text", SENTENCES, "corpus_file='texts/a'", "None")
    constructor = call(cls, corpus, required, **OPTIONS | CLASS_OPTIONS[cls])
    lines = [
        f"model = {data.draw(constructor)}",
        *data.draw(st.lists(CALLS, min_size=2, max_size=5)),
    ]
    compare_program(gensim, SETUP, lines, STATE)


def test_keys_of_other_types_and_the_smaller_functions_agree(gensim):
    lines = [
        "model = Word2Vec([[3, 1, 2, 1]] * 3, min_count=1, vector_size=4)",
        "model = Word2Vec([[(1, 2), b'x', 2.5, None]] * 3, min_count=1, null_word=1)",
        "model = Word2Vec(text + [['once']], min_count=1, null_word=1, hs=1)",
        "model.estimate_memory(), model.estimate_memory(10)",
        "other = Word2Vec(vector_size=3); other.reset_from(model); model = other",
        "[ft_ngram_hashes(word, n, 4, 999) for word in ('кот', '', 'cat') for n in (0, 1, 5)]",
        "model = FastText(text, vector_size=4, bucket=50, min_count=1, window=2.0)",
        "model.wv.buckets_word, model.callbacks, model.wv.vectors_ngrams.shape",
        "save_facebook_model(set_weights(model), 'model.bin'); Path('model.bin').read_bytes()",
        "Path('model.bin').read_bytes()",
        "load_facebook_model('model.bin').wv[['cat', 'cats']]",
        "Word2Vec(text, min_count=1, epochs=0)",
        "Word2Vec(text, min_count=1, negative=0)",
        "Word2Vec(size=3)",
        "FastText(iter=3)",
        "FastText(word_ngrams=2)",
        "model.train(corpus_file='missing', total_words=9, epochs=5)",
        "model.train(7, total_words=9, epochs=5)",
    ]
    compare_program(gensim, SETUP, lines, STATE)
