"""Draws calls as Python source, runs them here and in the real gensim, and compares the outcomes.

EXAMPLE_FACTOR=50 in the environment draws 50 times as many programs, from a random seed.
"""

import math
import os
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.gensim import interpreter
from tests.gensim.interpreter import Outcome
from w2v import gensim

EXAMPLE_FACTOR = int(os.environ.get("EXAMPLE_FACTOR", 1))
# gensim raises these for an argument type that it does not expect. We may accept the argument.
ARGUMENT_TYPE_ERRORS = {"TypeError", "AttributeError"}


def limit_examples(count):
    return settings(
        max_examples=count * EXAMPLE_FACTOR,
        deadline=None,
        derandomize=EXAMPLE_FACTOR == 1,
        suppress_health_check=list(HealthCheck),
    )


def choose(*options):
    """A strategy for source text. Each option is a strategy, or the text itself."""
    if all(isinstance(option, str) for option in options):
        return st.sampled_from(options)
    strategies = [st.just(option) if isinstance(option, str) else option for option in options]
    return st.sampled_from(strategies).flatmap(lambda strategy: strategy)


def fill(template, *parts):
    """`template.format` of the drawn `parts`."""
    return st.builds(template.format, *parts)


def call(function, *positional, **optional):
    """A call with all `positional` arguments and any subset of the `optional` ones."""

    def format_call(values, keywords):
        return f"{function}({', '.join([*values, *map('='.join, keywords.items())])})"

    keywords = st.fixed_dictionaries({}, optional=optional)
    return st.builds(format_call, st.tuples(*positional), keywords)


def is_close(actual, expected):
    if isinstance(expected, list | tuple):
        is_alike = type(actual) is type(expected) and len(actual) == len(expected)
        return is_alike and all(map(is_close, actual, expected, strict=True))
    if isinstance(expected, float) and isinstance(actual, int | float):
        are_nan = math.isnan(actual) and math.isnan(expected)
        return are_nan or math.isclose(actual, expected, rel_tol=1e-4, abs_tol=1e-5)
    return actual == expected


def compare_program(peer, setup, lines, state="None"):
    """Assert that each line has gensim's result or error type, and then gensim's `state`.

    `setup` is statements, and `state` an expression. They can use `gensim`, the names in
    `gensim.models`, `np`, `os` and `Path`. The comparison ends at a line that fails in gensim and
    leaves different states, since gensim's failed calls may be half done.
    """
    program = setup, lines, state
    if not peer.evaluate("'run_program' in globals()"):
        peer.run("import gensim\n" + Path(interpreter.__file__).read_text())
    peer_outcomes = peer.evaluate("run_program(gensim, *program)", program=program)
    outcomes = interpreter.run_program(gensim, *program)
    for line, outcome, peer_outcome in zip(lines, outcomes, peer_outcomes, strict=True):
        actual, expected = Outcome(*outcome), Outcome(*peer_outcome)
        message = f"{line}\n  w2v: {actual[:2]}\n  gensim: {expected[:2]}"
        has_same_state = is_close(actual.state, expected.state)
        if expected.error_types:
            error_type = expected.error_types[0]
            assert error_type in {*actual.error_types, *ARGUMENT_TYPE_ERRORS}, message
            if not has_same_state:
                return
        else:
            assert not actual.error_types and is_close(actual.value, expected.value), message
            assert has_same_state, f"{line}\n  w2v: {actual.state}\n  gensim: {expected.state}"
