"""gensim's text filters, except for its stop words and its stemmer."""

import re
import string
from collections.abc import Callable, Container, Iterable

from w2v.gensim.errors import refuse
from w2v.gensim.missing import STOP_WORDS, create_getattr
from w2v.gensim.utils import Text, to_unicode

PUNCTUATION_RUN = re.compile(f"[{re.escape(string.punctuation)}]+")

__getattr__ = create_getattr(__name__)


def strip_tags(s: Text) -> str:
    # No tag ends after the last ">", where each "<" would make the search quadratic.
    head, bracket, tail = to_unicode(s).rpartition(">")
    return re.sub(r"<[^>]+>", "", head + bracket) + tail


def strip_punctuation(s: Text) -> str:
    """Replace each run of ASCII punctuation with a space."""
    return PUNCTUATION_RUN.sub(" ", to_unicode(s))


def strip_numeric(s: Text) -> str:
    return re.sub(r"[0-9]+", "", to_unicode(s))


def strip_non_alphanum(s: Text) -> str:
    """Replace each character other than a letter, a digit or `_` with a space."""
    return re.sub(r"\W", " ", to_unicode(s))


def strip_multiple_whitespaces(s: Text) -> str:
    return re.sub(r"\s+", " ", to_unicode(s))


def strip_short(s: Text, minsize: int = 3) -> str:
    return " ".join(remove_short_tokens(to_unicode(s).split(), minsize))


def split_alphanum(s: Text) -> str:
    """Insert a space wherever a digit and a letter from a to z meet."""
    return re.sub(r"(?<=[a-z])(?=[0-9])|(?<=[0-9])(?=[a-z])", " ", to_unicode(s))


def remove_short_tokens(tokens: Iterable[str], minsize: int = 3) -> list[str]:
    return [token for token in tokens if len(token) >= minsize]


def remove_stopword_tokens(
    tokens: Iterable[str], stopwords: Container[str] | None = None
) -> list[str]:
    refuse(stopwords is None, "stopwords=None", STOP_WORDS)
    assert stopwords is not None
    return [token for token in tokens if token not in stopwords]


def remove_stopwords(s: Text, stopwords: Container[str] | None = None) -> str:
    return " ".join(remove_stopword_tokens(to_unicode(s).split(), stopwords))


def preprocess_string(s: Text, filters: Iterable[Callable[[str], str]] | None = None) -> list[str]:
    """Apply each of `filters` in turn, and split the result at white space."""
    advice = "the defaults need gensim's stop words and stemmer, so pass a list of filters"
    refuse(filters is None, "filters=None", advice)
    text = to_unicode(s)
    for text_filter in filters or ():
        text = text_filter(text)
    return text.split()
