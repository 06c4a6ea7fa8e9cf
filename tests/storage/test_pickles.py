"""Pickles and saved gensim classes of every release load, and give their recorded answers."""

import json
import pickle

import pytest

from tests.fixtures import make, objects

EXPECTED = {
    answers_path.with_name(name): answers
    for answers_path in sorted(make.HERE.glob(f"version*/{objects.ANSWERS_FILE}"))
    for name, answers in json.loads(answers_path.read_text()).items()
}
PATHS = [pytest.param(path, id=f"{path.parent.name}/{path.name}") for path in EXPECTED]


def approximate_nested(value):
    """Another processor rounds its sums differently."""
    if isinstance(value, dict):
        return {key: approximate_nested(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(approximate_nested, value))
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.parametrize("path", PATHS)
def test_a_stored_object_gives_its_recorded_answers(path):
    assert objects.query_object(objects.load_object(path)) == approximate_nested(EXPECTED[path])


@pytest.mark.parametrize("path", PATHS)
def test_a_stored_object_survives_a_new_pickle(path):
    restored = pickle.loads(pickle.dumps(objects.load_object(path)))
    assert objects.query_object(restored) == approximate_nested(EXPECTED[path])
