"""Fast word2vec and the models around it."""

# Lazy, so that `w2v --help` never waits for NumPy. `as` tells type checkers that a name is public.
lazy from w2v.corpus import CorpusSettings as CorpusSettings
lazy from w2v.corpus import PhraseSettings as PhraseSettings
lazy from w2v.corpus import PhraseTable as PhraseTable
lazy from w2v.corpus import Vocabulary as Vocabulary
lazy from w2v.corpus import apply_phrases as apply_phrases
lazy from w2v.corpus import count_words as count_words
lazy from w2v.corpus import learn_phrases as learn_phrases
lazy from w2v.corpus import normalize_text as normalize_text
lazy from w2v.errors import W2VError as W2VError
lazy from w2v.evaluation.analogies import evaluate_analogies as evaluate_analogies
lazy from w2v.evaluation.completion import MixSettings as MixSettings
lazy from w2v.evaluation.completion import evaluate_completion as evaluate_completion
lazy from w2v.evaluation.completion import read_completion_questions as read_completion_questions
lazy from w2v.evaluation.next_items import evaluate_next as evaluate_next
lazy from w2v.evaluation.pairs import evaluate_pairs as evaluate_pairs
lazy from w2v.evaluation.spans import evaluate_tags as evaluate_tags
lazy from w2v.evaluation.spans import score_spans as score_spans
lazy from w2v.evaluation.sts import evaluate_sts as evaluate_sts
lazy from w2v.lm import LanguageModel as LanguageModel
lazy from w2v.lm import Mixture as Mixture
lazy from w2v.lm import NgramModel as NgramModel
lazy from w2v.lm import NgramSettings as NgramSettings
lazy from w2v.lm import load_language_model as load_language_model
lazy from w2v.lm import score_lines as score_lines
lazy from w2v.lm import score_text as score_text
lazy from w2v.lm import train_ngram as train_ngram
lazy from w2v.lm.neural.model import NeuralModel as NeuralModel
lazy from w2v.lm.neural.settings import NeuralSettings as NeuralSettings
lazy from w2v.lm.neural.training import train_neural as train_neural
lazy from w2v.lsa import LsaSettings as LsaSettings
lazy from w2v.lsa import train_lsa as train_lsa
lazy from w2v.sentences import SentenceEncoder as SentenceEncoder
lazy from w2v.sentences import Sif as Sif
lazy from w2v.sentences.settings import SentenceSettings as SentenceSettings
lazy from w2v.sentences.training import train_sentences as train_sentences
lazy from w2v.storage.checkpoints import Checkpoint as Checkpoint
lazy from w2v.tagging.bio import TaggedSentence as TaggedSentence
lazy from w2v.tagging.conll import read_tagged as read_tagged
lazy from w2v.tagging.settings import TaggerSettings as TaggerSettings
lazy from w2v.tagging.tagger import Tagger as Tagger
lazy from w2v.tagging.training import train_tagger as train_tagger
lazy from w2v.vectors import Query as Query
lazy from w2v.vectors import Row as Row
lazy from w2v.vectors import UnknownWordError as UnknownWordError
lazy from w2v.vectors import WordVectors as WordVectors
lazy from w2v.vectors.alignment import align as align
lazy from w2v.vectors.plot.scatter import plot_words as plot_words
lazy from w2v.word2vec.model import Word2Vec as Word2Vec
lazy from w2v.word2vec.plan import TrainingPlan as TrainingPlan
lazy from w2v.word2vec.settings import TrainSettings as TrainSettings
lazy from w2v.word2vec.training import train as train
lazy from w2v.word2vec.training import train_model as train_model

__version__ = "0.3.0"
__all__ = [name for name in dir() if not name.startswith("_")]
