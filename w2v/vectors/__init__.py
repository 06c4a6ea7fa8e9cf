"""Word vectors: their files, queries and post-processing."""

from w2v.io.signatures import is_pickle as is_pickle
from w2v.vectors.geometry import compute_row_cosines as compute_row_cosines
from w2v.vectors.geometry import normalize_rows as normalize_rows
from w2v.vectors.search.index import Matches as Matches
from w2v.vectors.search.index import VectorIndex as VectorIndex
from w2v.vectors.search.queries import Method as Method
from w2v.vectors.search.queries import Neighbor as Neighbor
from w2v.vectors.search.queries import Query as Query
from w2v.vectors.search.queries import Row as Row
from w2v.vectors.search.queries import UnknownWordError as UnknownWordError
from w2v.vectors.subwords import Ngrams as Ngrams
from w2v.vectors.subwords import Subwords as Subwords
from w2v.vectors.word_vectors import WordVectors as WordVectors
lazy from w2v.vectors.formats import fasttext as fasttext
lazy from w2v.vectors.formats._unpickling import Placeholder as Placeholder
lazy from w2v.vectors.formats.gensim_pickles import SavedObject as SavedObject
lazy from w2v.vectors.formats.gensim_pickles import parse_pickle as parse_pickle
lazy from w2v.vectors.formats.gensim_pickles import read_gensim_pickle as read_gensim_pickle
lazy from w2v.vectors.formats.gensim_vectors import SavedVectors as SavedVectors
lazy from w2v.vectors.formats.gensim_vectors import convert_gensim_tree as convert_gensim_tree
lazy from w2v.vectors.formats.verbatim import File as File
lazy from w2v.vectors.formats.verbatim import open_file as open_file
lazy from w2v.vectors.formats.verbatim import read_verbatim as read_verbatim
lazy from w2v.vectors.formats.verbatim import write_verbatim as write_verbatim
