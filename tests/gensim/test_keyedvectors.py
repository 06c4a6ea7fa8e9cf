"""Sequences of calls on `KeyedVectors` have the same outcomes as in gensim.

The strategies avoid the differences that docs/gensim.md lists, and ties, whose order is arbitrary.
"""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gensim.differential import call, choose, compare_program, fill, limit_examples
from w2v.gensim import KeyedVectors

SETUP = """
import copy, gzip
random = np.random.default_rng(0)
def draw(*shape, dtype=float): return (random.standard_normal((*shape, 7)) * 300).astype(dtype)
def read(path): return (gzip.open if str(path).endswith(".gz") else open)(path, "rb").read()
kv = KeyedVectors(7, dtype={})
kv.add_vectors([*"abcdeA", "é", "", "b\\r", "\\tb", "10"], draw(11) / 300)
def get_state():
    kv.allocate_vecattrs()  # gensim extends neither attributes nor norms for new keys
    kv.fill_norms(force=True)
    return kv.index_to_key, kv.key_to_index, kv.vectors, kv.expandos, kv.vector_size, kv.next_index
"""
SETUPS = fill(SETUP, choose("np.float32", "np.float64"))
COPY = "copy.deepcopy(kv)"  # gensim's `similarity` normalizes float64 vectors in place
STATE = "get_state()"

STRING_KEY = choose(*map(repr, [*"abcA?", "é", "", "b\r", "10", "new"]), "np.str_('d')")
KEY = choose(STRING_KEY, STRING_KEY, choose("3", "np.int64(1)", "np.uint8(2)", "99", "-1"))
NEW_KEY = choose(STRING_KEY, choose("'x'", "np.str_('y')", "'z\\n'", "100", "np.int64(200)"))
DTYPE = choose("float", "np.float32", "int")
VECTOR = choose(fill("draw(dtype={})", DTYPE), "draw(2)[1, ::-1]", "draw()[:4]")
FLAG = choose("True", "False", "1", "np.False_")
TOPN = choose("3", "1", "np.int64(2)", "100", "None", "0", "-1")
BOUND = choose("None", "0", "4", "np.int32(7)", "100")


def list_of(element, min_size=0, max_size=4):
    return st.lists(element, min_size=min_size, max_size=max_size, unique=True).map(
        lambda items: f"[{', '.join(items)}]"
    )


def collection_of(element, min_size=0):
    """A set iterates in another order in each process, so a dict's keys stand for one."""
    forms = choose("{}", "{}", "tuple({})", "iter({})", "dict.fromkeys({}).keys()")
    return st.builds(str.format, forms, list_of(element, min_size))


KEYS = collection_of(KEY)
POSITIVE = choose(KEY, VECTOR, fill("({}, 0.7)", KEY), fill("[{}, np.float32(-2.5)]", VECTOR))
NEGATIVE = choose("'e'", "np.str_('e')", "['e']", "[]", "None", "[('e', -0.3)]", VECTOR)
CENTRAL_KEYS = choose(
    "[*'abc']", "('a', '?', 'é', 3)", "{*'abcde'}", "'abc?'", "['?']", "[]", "['a']", "iter('abc')"
)  # two keys always tie

LOOKUPS = choose(
    fill("kv[{}]", choose(KEY, KEYS, "np.array([2, 0])", "np.array(['a', 'b'])", "range(3)")),
    fill("{} in kv", choose(KEY, "None", "1.5", "('a', 'b')", "['a']")),
    call("kv.get_index", KEY, default=choose("-1", "0", "None")),
    call("kv.has_index_for", KEY),
    call("kv.get_vector", KEY, norm=FLAG),
    call("kv.word_vec", KEY),
    fill("kv.get_vector({}, norm={}).fill(0)", KEY, FLAG),
    call("kv.get_vecattr", KEY, choose("'count'", "'label'")),
    choose("len(kv), str(kv), bool(kv)", "kv.get_normed_vectors()", "kv.norms.tolist()"),
    choose("kv.vocab", "kv.index2word", "kv.index2entity", "kv.vectors_norm", "kv.syn0"),
    choose("kv.similarity_unseen_docs()", "kv.vocab = {}"),
)
SEARCHES = choose(
    call(
        "kv.most_similar",
        choose(KEY, VECTOR, list_of(POSITIVE), collection_of(KEY), "draw(2)", "None"),
        negative=NEGATIVE,
        topn=TOPN,
        restrict_vocab=BOUND,
        clip_start=choose("0", "3", "np.int64(9)"),
        clip_end=BOUND,
    ),
    call(
        "kv.most_similar_cosmul",
        choose(STRING_KEY, collection_of(STRING_KEY), "draw() / 999", "['a', draw() / 999]"),
        negative=choose("'e'", "['e']", "None", "['?']", "[draw() / 9999]"),
        topn=choose("3", "np.int64(1)", "100", "0"),
    ),
    fill("kv.most_similar_cosmul({}, 'e', topn=None)", STRING_KEY),
    call("kv.similar_by_word", KEY, topn=TOPN, restrict_vocab=BOUND),
    call("kv.similar_by_key", KEY, TOPN, BOUND),
    call("kv.similar_by_vector", choose(VECTOR, KEY), topn=TOPN, restrict_vocab=BOUND),
)
COMPARISONS = choose(
    call(f"{COPY}.similarity", KEY, KEY),
    call(f"{COPY}.distance", KEY, KEY),
    call("kv.closer_than", KEY, KEY),
    call("kv.words_closer_than", KEY, KEY),
    call("kv.rank", KEY, KEY),
    call(f"{COPY}.relative_cosine_similarity", KEY, KEY, topn=choose("1", "np.int64(2)", "0")),
    call("kv.n_similarity", choose(KEYS, "{'a', 'b'}", "'abc'"), KEYS),
    call("kv.distances", choose(KEY, VECTOR, "draw().tolist()"), other_words=list_of(KEY)),
    call("kv.distances", KEY, choose("None", "{'a'}", "('b', 'c')", "iter('ab')")),
    call("kv.cosine_similarities", VECTOR, fill("draw(3, dtype={})", DTYPE)),
    call(f"{COPY}.most_similar_to_given", KEY, KEYS),
    call("kv.doesnt_match", CENTRAL_KEYS),
    call("kv.rank_by_centrality", CENTRAL_KEYS, use_norm=FLAG),
    call("kv.get_mean_vector", choose("['a', 3]", "'b?'"), fill("np.array([3, -1], {})", DTYPE)),
    call(
        "kv.get_mean_vector",
        choose(collection_of(choose(KEY, VECTOR)), "{'a'}", "draw(2)", "np.array(['a', 'b'])"),
        weights=choose("None", "[1, 3]", "np.array([0.5, -2])", "(2,)", "[0]"),
        pre_normalize=FLAG,
        post_normalize=FLAG,
        ignore_missing=FLAG,
    ),
)
MATRIX = choose(fill("draw(2, dtype={})", DTYPE), "draw(2).tolist()", "[*draw(2)]", "draw(3)")
WRITES = choose(
    fill("kv[{}] = {}", NEW_KEY, VECTOR),
    fill("kv[[{}, {}]] = {}", NEW_KEY, NEW_KEY, MATRIX),
    call("kv.add_vectors", fill("({}, {})", NEW_KEY, NEW_KEY), MATRIX, replace=FLAG),
    call("kv.add_vectors", NEW_KEY, choose(VECTOR, "draw().tolist()"), replace=FLAG),
    call("kv.add_vector", fill("f'{{len(kv)}}' + {}", STRING_KEY), VECTOR),
    fill("_ = kv.add_vector('a', {})", VECTOR),
    "kv['a'], kv['b'] = kv['b'], kv['a']",
    fill("kv.vectors[2] = {}", VECTOR),
    choose("kv.vectors *= 2", "kv.vectors = kv.get_normed_vectors()", "kv.unit_normalize_all()"),
    call("kv.init_sims", replace=FLAG),
    call("kv.set_vecattr", KEY, choose("'count'"), choose("5", "7", "np.int64(5)")),
    call("kv.set_vecattr", KEY, choose("'label'"), choose("'text'", "0.5", "np.float32(2)")),
    choose("kv.allocate_vecattrs(['count'], [int])", "kv.sort_by_descending_frequency()"),
    "kv.index2word = kv.index_to_key[:]",
    fill(
        "kv = {}",
        call(
            "kv.vectors_for_all",
            collection_of(STRING_KEY).map(lambda keys: f"[*{keys}, *'edcba', 'é', 'A']"),
            allow_inference=FLAG,
            copy_vecattrs=FLAG,
        ),
    ),
)


@limit_examples(50)
@given(
    setup=SETUPS,
    lines=st.lists(choose(LOOKUPS, SEARCHES, COMPARISONS, WRITES), min_size=15, max_size=25),
)
def test_queries_and_writes(gensim, setup, lines):
    compare_program(gensim, setup, ["kv.fill_norms()", *lines], STATE)


PATH = choose("'v'", "Path('v.txt')", "'v.gz'", "os.path.abspath('v.bin')")
LOAD_OPTIONS = {
    "limit": choose("None", "0", "3", "np.int64(5)", "100"),
    "datatype": choose("np.float32", "np.float64", "np.float16"),
    "encoding": choose("'utf8'", "'latin-1'", "'ascii'"),
    "unicode_errors": choose("'strict'", "'replace'"),
}


@st.composite
def draw_round_trip(draw):
    path, binary = draw(PATH), draw(st.booleans())
    has_header = binary or draw(st.booleans())
    save = f"kv.save_word2vec_format({path}, binary={binary}, write_header={has_header}"
    save += draw(choose("", ", prefix='é_'", ", sort_attr='label'", ", total_vec=len(kv)"))
    load = draw(call("KeyedVectors.load_word2vec_format", choose(path), **LOAD_OPTIONS))
    load = load[:-1] + f", binary={binary}, no_header={not has_header})"
    load = load.replace("limit=0", "limit=None") if not has_header else load
    return [f"{save})", f"read({path})", f"kv = {load}"]


@limit_examples(40)
@given(
    setup=SETUPS,
    scale=choose("1", "1e-4", "1e4", "0"),
    counts=st.lists(st.integers(0, 3), max_size=11),
    lines=draw_round_trip(),
)
def test_files_have_gensims_bytes_and_contents(gensim, setup, scale, counts, lines):
    changes = [f"kv.set_vecattr({row}, 'count', {count})" for row, count in enumerate(counts)]
    compare_program(gensim, setup, [f"kv.vectors *= {scale}", *changes, *lines], STATE)


EVALUATION_SETUP = r"""
words = [*"abcdeA", "É", "B", "?"]
rows = [" ".join(random.permutation(words)[:4]) for _ in range(60)]
rows = [": one", *rows[:30], "", "a b c d e", ":  two ", *rows[30:]]
Path("questions").write_text("\n".join(rows))
rows = ["{}\t{}\t{}".format(*random.permutation(words[1:])[:2], n / 7) for n in range(9)]
Path("pairs").write_text("\r\n".join(["# a\tb\t1", "A\tB\tscore", *rows, "a\tb", "a\tc\t1\t2"]))
Path("pairs.csv").write_text("\n".join(rows).replace("\t", ","))
Path("empty").write_text("")
"""
EVALUATION_OPTIONS = {
    "restrict_vocab": choose("6", "np.int64(9)", "300_000"),
    "case_insensitive": FLAG,
    "dummy4unknown": FLAG,
}
EVALUATIONS = choose(
    call(
        "kv.evaluate_word_analogies",
        choose("'questions'", "Path('questions')", "'pairs'", "'empty'", "'missing'"),
        **EVALUATION_OPTIONS,
    ),
    call(
        f"{COPY}.evaluate_word_pairs",
        choose("'pairs'", "Path('pairs')", "'pairs.csv', ','", "'empty'", "'missing'"),
        **EVALUATION_OPTIONS,
    ),
    "kv.log_accuracy({'section': 'a', 'correct': [1], 'incorrect': []})",
    "kv.log_evaluate_word_pairs((1, 0), (1, 0), 0.5, 'pairs')",
)


@limit_examples(15)
@given(setup=SETUPS, lines=st.lists(EVALUATIONS, min_size=3, max_size=6))
def test_evaluations(gensim, setup, lines):
    compare_program(gensim, setup + EVALUATION_SETUP, lines, STATE)


def load_bytes(data, arguments=""):
    load = f"kv = KeyedVectors.load_word2vec_format('v', {arguments})"
    return f"Path('v').write_bytes({data!r})\n{load}"


PROGRAMS = {
    "preallocation": """kv = KeyedVectors(7, count=2)
        [kv.add_vector(key, draw()) for key in 'abc']
        kv.index_to_key.append('d'); kv.key_to_index['d'] = 3; kv.resize_vectors(seed=4)""",
    "no keys": """kv = KeyedVectors(7)
        kv.most_similar(draw()), kv.most_similar(draw(), topn=None).tolist(), kv.distances(draw())
        kv.sort_by_descending_frequency(), kv.save_word2vec_format('v'), read('v')
        kv = KeyedVectors.load_word2vec_format('v').vectors_for_all(['a'])""",
    "integer keys": """kv = KeyedVectors(7); kv.add_vectors(np.array([50, 70, 60]), draw(3))
        kv[70], kv[[60, np.int32(50)]], kv.most_similar(70), kv.most_similar([(50, 2)], 60)
        kv.save_word2vec_format('v'), read('v')
        kv = KeyedVectors.load_word2vec_format('v')""",
    "integer values": """kv = KeyedVectors(7, dtype=int); kv.add_vectors([*'abc'], draw(3))
        kv.similarity('a', 'b'), kv.get_normed_vectors(), kv.distances('a')
        kv.unit_normalize_all()
        kv.save_word2vec_format('v'), read('v')""",
    "append": """kv.save_word2vec_format('v.gz', total_vec=22, binary=True)
        kv.save_word2vec_format('v.gz', binary=True, write_header=False, prefix='*', append=True)
        kv = KeyedVectors.load_word2vec_format('v.gz', binary=True)""",
    "fvocab": """kv.save_word2vec_format('v', 'counts')
        kv = kv.vectors_for_all('abcé'); kv.set_vecattr('c', 'count', 99)
        kv.save_word2vec_format('v', Path('counts')), read('counts')
        kv = KeyedVectors.load_word2vec_format('v', fvocab='counts')""",
    "intersection": """kv.vectors_for_all('ca').save_word2vec_format('v')
        kv.vectors *= 2; kv.vectors_lockf = np.ones(len(kv), np.float32)
        kv.intersect_word2vec_format('v', lockf=0.5), kv.vectors_lockf
        KeyedVectors(3).intersect_word2vec_format('v')""",
    "special values": """kv.vectors[0] = np.nan, -np.nan, -np.inf, -0.0, 1e-45, 999_999, 1e6
        kv.vectors[1] = 1e-4, 1.0001e-4, 3e38, 1, 123_456.7, -1.2345679e-4, -1.1754944e-38
        kv.save_word2vec_format('v'), read('v')
        kv = KeyedVectors.load_word2vec_format('v')""",
    "newlines in keys": """kv.add_vectors(['x\\n', '\\ny', 'x\\ny'], draw(3))
        kv.save_word2vec_format('v', binary=True), read('v')
        kv = KeyedVectors.load_word2vec_format('v', binary=True)""",
    "bad paths": """KeyedVectors.load_word2vec_format('missing')
        KeyedVectors.load_word2vec_format('.')
        KeyedVectors.load_word2vec_format(None)
        kv.save_word2vec_format('missing/v')
        kv.save_word2vec_format('.')""",
    "save and load": """kv.set_vecattr('a', 'label', 'text'); kv.save('v')
        kv = KeyedVectors.load('v', mmap='r')
        kv.most_similar('a')
        kv['a'] = draw()""",
    "empty file": load_bytes(b""),
    "missing row": load_bytes(b"2 2\na 1 2\n"),
    "missing bytes": load_bytes(b"1 2\na \0\0\0\0", "binary=True"),
    "missing value": load_bytes(b"2 3\na 1 2 3\nb 1 2\n"),
    "bad value": load_bytes(b"1 2\na 1 x\n"),
    "bad header": load_bytes(b"some text\n"),
    "printable binary": load_bytes(b"2 1\na abc?\nb def?\n", "binary=True"),
    "headerless binary": load_bytes(b"a 1 2\n", "binary=True, no_header=True"),
    "windows": load_bytes(b"2 2\r\na 1 2 \r\nb 3 +4e0\r\n"),
    "quotes": load_bytes(b'2 2\n"a" 1 2\n"b" 3 4'),
    "numeric keys": load_bytes(b"0.5 1 2\n1e3 3 4\n", "no_header=True"),
    "glove": load_bytes(b"1 2\na 1 2\n<unk> 3 4\n"),
    "gbk": load_bytes("2 1\n猫 1\n狗 2\n".encode("gbk"), "encoding='gbk'"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(gensim, name):
    lines = list(map(str.strip, PROGRAMS[name].splitlines()))
    compare_program(gensim, SETUP.format("np.float32"), lines, STATE)


def test_every_public_name_exists(gensim):
    names = gensim.evaluate("dir(KeyedVectors(1))")
    assert {name for name in names if not name.startswith("_")} <= set(dir(KeyedVectors(1)))
