"""Phrases: finds the pairs of words that go together, and joins them."""
