"""The file converter of `gensim.scripts`."""
