"""Sentence vectors: pooled from word vectors, which may be trained for it."""

from w2v.sentences.encoder import Embedded, SentenceEncoder
from w2v.sentences.idf import Idf
from w2v.sentences.sif import Sif

__all__ = ["Embedded", "Idf", "SentenceEncoder", "Sif"]
