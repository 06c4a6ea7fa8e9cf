"""Scores models on analogies, rated word and sentence pairs, completion and tagged spans."""

lazy from w2v.evaluation.analogies import answer_analogies as answer_analogies
lazy from w2v.evaluation.lookup import find_casings as find_casings
lazy from w2v.evaluation.pairs import compute_pair_cosines as compute_pair_cosines
lazy from w2v.evaluation.ratings import read_pairs as read_pairs
