"""Errors for the gensim names and modules that w2v lacks, each with what to use instead."""

import sys
from collections.abc import Callable
from opcode import opmap
from typing import NoReturn

TOPIC_MODELS = (
    "w2v has no topic models; use LatentDirichletAllocation, NMF or TruncatedSVD of"
    " sklearn.decomposition, or w2v train-lsa for word vectors"
)
BAG_OF_WORDS = "use CountVectorizer or TfidfVectorizer of sklearn.feature_extraction.text"
STOP_WORDS = (
    "w2v has no stop words; pass your own list as `stopwords`, such as"
    " sklearn.feature_extraction.text.ENGLISH_STOP_WORDS"
)
STEMMER = "w2v has no stemmer; use nltk.stem.PorterStemmer"
# Classes and modules, in lower case.
NAMES_BY_ADVICE = frozendict(
    {
        TOPIC_MODELS: "atmodel authortopicmodel coherencemodel ensemblelda hdpmodel ldamodel"
        " ldamulticore ldaseqmodel lsimodel nmf rpmodel topic_coherence",
        BAG_OF_WORDS: "common_corpus common_dictionary"
        " atirebm25model bm25model corpus2csc corpus2dense dictionary hashdictionary"
        " logentropy_model logentropymodel lucenebm25model mmcorpus normmodel okapibm25model"
        " sparse2corpus textcorpus tfidfmodel vocabtransform",
        STOP_WORDS: "stopwords",
        STEMMER: "porter porterstemmer stem stem_text",
        "call preprocess_string with your own `filters`": "default_filters preprocess_documents",
        "use KeyedVectors.most_similar, n_similarity or wmdistance": "similarities",
        "use w2v align": "backmappingtranslationmatrix translation_matrix translationmatrix",
        "use w2v.sklearn.TextEmbedder": "sklearn_api",
        "use load_facebook_model of gensim.models.fasttext": "wrappers",
        "extract the text with another tool, and read it with LineSentence": "wikicorpus",
        "w2v has none of gensim's test data; use your own sentences and paths": "datapath",
        "use a model's own save and load, or pickle for your own classes": "interfaces saveload",
        "w2v has no hyperbolic vectors; for a graph, use w2v walks": "poincare",
        "use w2v convert": "word2vec2tensor",
    }
)
ADVICE = frozendict(
    {name: advice for advice, names in NAMES_BY_ADVICE.items() for name in names.split()}
)
DEFAULT_ADVICE = "docs/gensim.md lists what is there, and anything else needs gensim itself"


def describe_missing_name(qualified_name: str) -> str:
    """The message for a name such as w2v.gensim.models.LdaModel."""
    advice = ADVICE.get(qualified_name.rpartition(".")[2].lower(), DEFAULT_ADVICE)
    return f"{qualified_name.removeprefix('w2v.')} is not part of w2v.gensim: {advice}"


def create_getattr(module_name: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of a module that has only some of gensim's names."""

    def raise_missing_name(name: str) -> NoReturn:
        message, caller = describe_missing_name(f"{module_name}.{name}"), sys._getframe(1)
        # `from module import name` would discard the message of an AttributeError, while
        # `hasattr` needs one, and no exception can be both.
        if caller.f_code.co_code[caller.f_lasti] == opmap["IMPORT_FROM"]:
            raise ImportError(message, name=module_name)
        raise AttributeError(message)

    return raise_missing_name


class MissingModuleFinder:
    """The last finder on `sys.meta_path`, so it sees only modules that do not exist."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith(f"{__package__}.") and name.rpartition(".")[2] in ADVICE:
            raise ModuleNotFoundError(describe_missing_name(name), name=name)


sys.meta_path.append(MissingModuleFinder)
