"""The helpers that gensim's documented examples import."""
