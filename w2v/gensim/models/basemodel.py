"""A name that libraries import for their type annotations."""


class BaseTopicModel:
    """The base class of gensim's topic models, none of which w2v has."""
