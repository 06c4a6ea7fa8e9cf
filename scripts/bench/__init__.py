"""Benchmarks of w2v beside its peers. Each topic is a module with `run(corpus, scratch)`."""
