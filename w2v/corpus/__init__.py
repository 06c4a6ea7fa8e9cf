"""From text to ids: sources, tokens, the vocabulary, the encoded corpus and phrases."""

from w2v.corpus.tokens import DOCUMENT_END as DOCUMENT_END
from w2v.corpus.tokens import LINE_END as LINE_END
from w2v.corpus.tokens import MARK_COUNT as MARK_COUNT
from w2v.corpus.tokens import NEWLINE as NEWLINE
from w2v.corpus.tokens import SENTENCE_END as SENTENCE_END
from w2v.corpus.tokens import UNKNOWN as UNKNOWN
from w2v.corpus.tokens import WordIndex as WordIndex
from w2v.corpus.tokens import normalize_text as normalize_text
from w2v.corpus.tokens import parse_token as parse_token
from w2v.corpus.tokens import split_words as split_words
from w2v.corpus.tokens import to_bytes as to_bytes
from w2v.corpus.tokens import to_text as to_text
lazy from w2v.corpus.encoded import EncodedCorpus as EncodedCorpus
lazy from w2v.corpus.encoded import count_words as count_words
lazy from w2v.corpus.encoded import encode_corpus as encode_corpus
lazy from w2v.corpus.phrases.learning import PhraseSettings as PhraseSettings
lazy from w2v.corpus.phrases.learning import apply_phrases as apply_phrases
lazy from w2v.corpus.phrases.learning import learn_phrases as learn_phrases
lazy from w2v.corpus.phrases.table import Phrase as Phrase
lazy from w2v.corpus.phrases.table import PhraseTable as PhraseTable
lazy from w2v.corpus.settings import CorpusSettings as CorpusSettings
lazy from w2v.corpus.sources import Source as Source
lazy from w2v.corpus.sources import Sources as Sources
lazy from w2v.corpus.sources import resolve_sources as resolve_sources
lazy from w2v.corpus.string_pool import get_words as get_words
lazy from w2v.corpus.text import Block as Block
lazy from w2v.corpus.text import read_blocks as read_blocks
lazy from w2v.corpus.token_lists import TokenCorpus as TokenCorpus
lazy from w2v.corpus.token_lists import encode_lines as encode_lines
lazy from w2v.corpus.token_lists import encode_sentences as encode_sentences
lazy from w2v.corpus.vocabulary import Vocabulary as Vocabulary
lazy from w2v.corpus.vocabulary import select_most_frequent as select_most_frequent
