"""Marks spans of words, such as opinions or names, with a deep bidirectional recurrent network."""
