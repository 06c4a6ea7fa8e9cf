import threading

import numpy as np
import pytest


@pytest.fixture(scope="session")
def sentences():
    words = np.random.default_rng(0).zipf(1.3, (1000, 10)) % 200
    return [[f"w{number}" for number in line] for line in words]


@pytest.fixture
def limit_thread_count(monkeypatch):
    """Call it with the number of threads that may be alive at once, as `ulimit -u` would set."""
    start = threading.Thread.start

    def set_limit(count):
        max_count = threading.active_count() + count

        def start_within_limit(thread):
            if threading.active_count() >= max_count:
                raise RuntimeError("can't start new thread")
            start(thread)

        monkeypatch.setattr(threading.Thread, "start", start_within_limit)

    return set_limit
