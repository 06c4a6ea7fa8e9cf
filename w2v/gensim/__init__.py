"""gensim 4's classes for word vectors, on w2v's trainer, search and files.

`w2v.gensim.models` is laid out as `gensim.models` is, and this module gathers its names.
"""

from w2v.gensim import corpora as corpora
from w2v.gensim import downloader as downloader
from w2v.gensim import matutils as matutils
from w2v.gensim import models as models
from w2v.gensim import parsing as parsing
from w2v.gensim import scripts as scripts
from w2v.gensim import utils as utils
from w2v.gensim.alias import GENSIM_VERSION
from w2v.gensim.alias import install_alias as install_alias
from w2v.gensim.corpora import RULE_DEFAULT as RULE_DEFAULT
from w2v.gensim.corpora import RULE_DISCARD as RULE_DISCARD
from w2v.gensim.corpora import RULE_KEEP as RULE_KEEP
from w2v.gensim.corpora import LineSentence as LineSentence
from w2v.gensim.corpora import PathLineSentences as PathLineSentences
from w2v.gensim.corpora import Text8Corpus as Text8Corpus
from w2v.gensim.missing import create_getattr
from w2v.gensim.models.callbacks import CallbackAny2Vec as CallbackAny2Vec
from w2v.gensim.models.doc2vec import Doc2Vec as Doc2Vec
from w2v.gensim.models.doc2vec import TaggedDocument as TaggedDocument
from w2v.gensim.models.doc2vec import TaggedLineDocument as TaggedLineDocument
from w2v.gensim.models.fasttext import FastText as FastText
from w2v.gensim.models.fasttext import FastTextKeyedVectors as FastTextKeyedVectors
from w2v.gensim.models.fasttext import load_facebook_model as load_facebook_model
from w2v.gensim.models.fasttext import load_facebook_vectors as load_facebook_vectors
from w2v.gensim.models.fasttext import save_facebook_model as save_facebook_model
from w2v.gensim.models.keyedvectors import KeyedVectors as KeyedVectors
from w2v.gensim.models.phrases import FrozenPhrases as FrozenPhrases
from w2v.gensim.models.phrases import Phrases as Phrases
from w2v.gensim.models.word2vec import Word2Vec as Word2Vec

__version__ = GENSIM_VERSION
__getattr__ = create_getattr(__name__)
# gensim's `corpora` is a package, whose names and submodules get the same errors.
vars(corpora).update(__getattr__=create_getattr(corpora.__name__), __path__=[])
