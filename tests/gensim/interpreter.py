"""Runs a program's lines on either gensim. The peer runs this file too, on Python 3.13."""

import ast
import contextlib
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Outcome(NamedTuple):
    value: object  # the result in built-in types, or the error's message
    error_types: list[str]  # the built-in classes of the error, most specific first
    state: object


def run_program(gensim, setup, lines, state):
    """Each line's `Outcome` as a plain tuple, from a run in an empty working directory."""
    names = vars(gensim.models) | {"gensim": gensim, "np": np, "os": os, "Path": Path}
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.chdir(directory),
        warnings.catch_warnings(action="ignore"),
    ):
        exec(setup, names)
        outcomes = [(*run_line(line, names), run_line(state, names)[0]) for line in lines]
        names.clear()  # closes the files that the program left open
    return outcomes


def run_line(line, names):
    run = eval if isinstance(ast.parse(line).body[0], ast.Expr) else exec
    try:
        return to_builtin(run(line, names)), []
    except Exception as error:
        types = [cls.__name__ for cls in type(error).__mro__ if cls.__module__ == "builtins"]
        return str(error), types


def to_builtin(value):
    """A deep copy that keeps order, shapes and dtypes. Other objects become their class's name."""
    match value:
        case np.generic():
            return value.item()
        case None | str() | bytes() | int() | float():
            return value
        case np.ndarray():
            return [f"{value.dtype}{value.shape}", to_builtin(value.tolist())]
        case Mapping():
            return to_builtin(list(value.items()))
        case Set():
            return sorted(map(to_builtin, value), key=repr)
        case tuple():
            return tuple(map(to_builtin, value))
        case list() | Iterator():
            return list(map(to_builtin, value))
    return type(value).__name__
