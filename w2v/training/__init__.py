"""Stochastic gradient descent on the rows of one matrix, for any model of words."""

lazy from w2v.training.sampling import compute_keep_probabilities as compute_keep_probabilities
