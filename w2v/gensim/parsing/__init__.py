"""The text filters, named as in `gensim.parsing`."""

from w2v.gensim.missing import create_getattr
from w2v.gensim.parsing import preprocessing as preprocessing
from w2v.gensim.parsing.preprocessing import preprocess_string as preprocess_string
from w2v.gensim.parsing.preprocessing import remove_stopwords as remove_stopwords
from w2v.gensim.parsing.preprocessing import split_alphanum as split_alphanum
from w2v.gensim.parsing.preprocessing import (
    strip_multiple_whitespaces as strip_multiple_whitespaces,
)
from w2v.gensim.parsing.preprocessing import strip_non_alphanum as strip_non_alphanum
from w2v.gensim.parsing.preprocessing import strip_numeric as strip_numeric
from w2v.gensim.parsing.preprocessing import strip_punctuation as strip_punctuation
from w2v.gensim.parsing.preprocessing import strip_short as strip_short
from w2v.gensim.parsing.preprocessing import strip_tags as strip_tags

__getattr__ = create_getattr(__name__)
