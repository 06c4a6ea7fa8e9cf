"""The files of word vectors."""
