"""Recommends the next item of a session, from item vectors and co-occurrence counts."""
