"""The public modules, named as in `gensim.models`."""

from w2v.gensim.missing import create_getattr
from w2v.gensim.models import basemodel as basemodel
from w2v.gensim.models import callbacks as callbacks
from w2v.gensim.models import doc2vec as doc2vec
from w2v.gensim.models import fasttext as fasttext
from w2v.gensim.models import keyedvectors as keyedvectors
from w2v.gensim.models import phrases as phrases
from w2v.gensim.models import word2vec as word2vec
from w2v.gensim.models.doc2vec import Doc2Vec as Doc2Vec
from w2v.gensim.models.fasttext import FastText as FastText
from w2v.gensim.models.keyedvectors import KeyedVectors as KeyedVectors
from w2v.gensim.models.phrases import Phrases as Phrases
from w2v.gensim.models.word2vec import Word2Vec as Word2Vec

__getattr__ = create_getattr(__name__)

# `fasttext` imports `keyedvectors`, which in gensim has this class too.
vars(keyedvectors)["FastTextKeyedVectors"] = fasttext.FastTextKeyedVectors
