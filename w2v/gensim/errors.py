"""Errors with the types and argument names that gensim's callers expect."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from w2v.errors import SettingError, TruncatedFileError, W2VError, parameter_formatter

ARGUMENT_NAMES = frozendict(
    size="vector_size", iter="epochs", threads="workers", minn="min_n", maxn="max_n"
)


class UnsupportedError(SettingError, NotImplementedError):
    """An argument that gensim takes and w2v cannot honour."""


class InvalidDataError(W2VError, ValueError):
    """A malformed file, or data that a file cannot hold."""


class RemovedAttribute:
    """A name of gensim 3. Reading it raises an error that names its `replacement`."""

    def __init__(self, replacement: str) -> None:
        self.replacement = replacement

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"{self.name} was removed in gensim 4; use {self.replacement}")


class RenamedAttribute(RemovedAttribute):
    """A name of gensim 3 whose assignment sets the attribute `replacement`."""

    def __set__(self, instance: object, value: object) -> None:
        setattr(instance, self.replacement, value)


class ReservedAttribute(RemovedAttribute):
    """A name of gensim 3 whose assignment is an error too, since it would have no effect."""

    def __set__(self, instance: object, value: object) -> NoReturn:
        self.__get__(instance)


def refuse(applies: object, argument: str, advice: str) -> None:
    if applies:
        raise UnsupportedError(f"{argument} is not supported; {advice}")


def _format_argument(name: str, value: str) -> str:
    return ARGUMENT_NAMES.get(name, name) + (value and f"={value}")


@contextmanager
def use_gensim_names() -> Iterator[None]:
    with parameter_formatter.set(_format_argument):
        yield


@contextmanager
def reraise_os_errors() -> Iterator[None]:
    """Raise the built-in types that callers catch: `OSError`, `EOFError` or `ValueError`."""
    try:
        yield
    except W2VError as error:
        if isinstance(cause := error.__cause__ or error.__context__, OSError) and cause.filename:
            raise cause from None
        if type(error) is not W2VError:
            raise
        error_type = TruncatedFileError if isinstance(cause, EOFError) else InvalidDataError
        raise error_type(str(error)) from cause
