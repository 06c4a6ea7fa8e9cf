import subprocess
import sys
import threading

import pytest

from w2v import W2VError
from w2v.runtime.resources import count_allowed_cores, get_limits, set_limits
from w2v.runtime.threads import ThreadPool, parallel_map, submit_all_or_none


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr("w2v.runtime.resources._get_cached_core_count", lambda: 8)


def test_work_that_waits_for_its_peers_starts_together(limit_thread_count):
    barrier, started = threading.Barrier(3), []

    def run_task(number):
        started.append(number)
        barrier.wait(10)

    limit_thread_count(2)
    with pytest.raises(W2VError, match="cannot start a thread"), ThreadPool(3) as pool:
        submit_all_or_none(pool, run_task, 3)
    assert started == []


def test_a_stream_of_work_ends_when_no_thread_starts(limit_thread_count):
    limit_thread_count(0)
    with pytest.raises(W2VError, match="cannot start a thread"):
        list(parallel_map(str, range(9), 2))


@pytest.mark.usefixtures("many_cores")
def test_limits_reach_the_pools_and_end_with_their_block(tmp_path):
    with set_limits(3, tmp_path):
        assert count_allowed_cores() == 3
        seen = parallel_map(lambda _: (count_allowed_cores(), get_limits().temp_dir), range(9))
        assert set(seen) == {(1, str(tmp_path))}
    assert (count_allowed_cores(), get_limits().temp_dir) == (8, None)


@pytest.mark.usefixtures("many_cores")
def test_work_inside_work_on_one_thread_starts_none(limit_thread_count):
    limit_thread_count(0)
    assert list(parallel_map(lambda n: sum(parallel_map(abs, range(n))), [4, 5], 1)) == [6, 10]


@pytest.mark.usefixtures("many_cores")
def test_the_stages_of_a_pipeline_share_the_threads():
    busy, busy_counts = set(), []

    def run_task(item):
        busy.add(threading.get_ident())
        threading.Event().wait(0.002)
        busy_counts.append(len(busy))
        busy.remove(threading.get_ident())
        return item

    with set_limits(2):
        assert list(parallel_map(run_task, parallel_map(run_task, range(30)))) == list(range(30))
    assert max(busy_counts) <= 2


LOW_ADDRESS_SPACE_SCRIPT = """
import os, resource
from w2v.errors import W2VError
from w2v.runtime.threads import ThreadPool

stack, _ = resource.getrlimit(resource.RLIMIT_STACK)
with open("/proc/self/statm") as sizes:
    used = int(sizes.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + stack + 12_288,) * 2)
try:
    ThreadPool(1).submit(print)
except W2VError as error:
    print(error)
"""


def test_a_thread_with_memory_for_only_its_stack_is_refused():
    command = ["bash", "-c", 'ulimit -Ss 8192; exec "$@"', "-", sys.executable, "-c"]
    output = subprocess.check_output([*command, LOW_ADDRESS_SPACE_SCRIPT], text=True, timeout=60)
    assert output.startswith("cannot start a thread")
