"""CBOW and skip-gram."""

lazy from w2v.word2vec.doc2vec import DocumentObjective as DocumentObjective
lazy from w2v.word2vec.doc2vec import DocumentTags as DocumentTags
lazy from w2v.word2vec.doc2vec import InputLayout as InputLayout
lazy from w2v.word2vec.doc2vec import create_inferrer as create_inferrer
lazy from w2v.word2vec.documents import VectorInferrer as VectorInferrer
lazy from w2v.word2vec.huffman import HuffmanTree as HuffmanTree
lazy from w2v.word2vec.incremental import ExternalModel as ExternalModel
lazy from w2v.word2vec.incremental import IncrementalTrainer as IncrementalTrainer
lazy from w2v.word2vec.incremental import Table as Table
lazy from w2v.word2vec.incremental import initialize_rows as initialize_rows
lazy from w2v.word2vec.model import Word2Vec as Word2Vec
lazy from w2v.word2vec.objective import WordObjective as WordObjective
lazy from w2v.word2vec.plan import compute_logit_offset as compute_logit_offset
lazy from w2v.word2vec.settings import TrainSettings as TrainSettings
lazy from w2v.word2vec.subwords import SubwordIds as SubwordIds
