import os
import resource

import pytest

from w2v.errors import W2VError
from w2v.runtime import resources

PAGE = resource.getpagesize()
# Each mount's root, mount point, and what mountinfo says of its file system.
MOUNTS = [
    ("/", "disk", "ext4 /dev/sda1 rw"),
    ("/", "unified", "cgroup2 cgroup2 rw,nsdelegate"),
    ("/", "cpuset", "cgroup cgroup rw,cpuset"),
    ("/", "cpu,cpuacct", "cgroup cgroup rw,cpuacct,cpu"),
    ("/docker/1f", r"odd\040place", "cgroup none rw,memory"),
]


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    """Writes files of a machine with 8 cores, whose process maps 900 pages and holds 100."""
    monkeypatch.setattr(resources, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    for variable in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(variable, raising=False)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    mounts = (
        f"9 1 0:3 {root} {tmp_path}/{path} rw shared:4 - {kind}" for root, path, kind in MOUNTS
    )
    write({"mountinfo": "\n".join(mounts), "statm": "900 130 30 1 0 400 0"})
    return write


def set_rlimits(monkeypatch, limits):
    unlimited = resource.RLIM_INFINITY
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits.get(kind, unlimited),) * 2)


def create_v1_files(quota, controllers="cpu,cpuacct"):
    return {
        "cgroup": f"3:cpuset:/other\n2:{controllers}:/job",
        "cpu,cpuacct/job/cpu.cfs_quota_us": quota,
        "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
    }


def create_v2_files(files):
    return {"cgroup": "0::/job/step"} | {f"unified/{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        (create_v2_files({"cpu.max": "max 100000"}), 8),
        (create_v2_files({"cpu.max": "150000 100000"}), 2),
        (create_v2_files({"cpu.max": "1000 100000"}), 1),
        (create_v2_files({"cpu.max": "6400000 100000"}), 8),
        (create_v2_files({"job/cpu.max": "3 1", "job/step/cpu.max": "max 1"}), 3),
        (create_v2_files({"other/cpu.max": "3 1"}), 8),
        (create_v1_files("400000"), 4),
        (create_v1_files("400000", "cpuacct,cpu"), 4),
        (create_v1_files("-1"), 8),
    ],
)
def test_cores_follow_the_tightest_limit(write_files, files, cores):
    write_files(files)
    assert resources.count_usable_cores() == cores


@pytest.mark.parametrize(
    ("per_task", "on_node", "processes", "cores"),
    [
        ("3", "", 1, 3),
        ("32", "32", 1, 8),
        ("", "4", 1, 4),
        ("3", "6", 2, 3),
        ("6", "6", 3, 2),
        ("1", "1", 2, 1),
        ("0", "many", 1, 8),
    ],
)
def test_cores_follow_slurm(write_files, monkeypatch, per_task, on_node, processes, cores):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", per_task)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", on_node)
    assert resources.count_usable_cores(processes) == cores


def test_processes_divide_a_quota(write_files):
    write_files(create_v1_files("600000"))
    assert resources.count_usable_cores(processes=2) == 3


@pytest.mark.parametrize(
    "files",
    [
        create_v2_files({"job/memory.max": 5000, "job/step/memory.max": "max"}),
        create_v2_files({"job/memory.max": 9000, "job/step/memory.high": 5000}),
        create_v2_files({"job/memory.max": 5000, "job/memory.high": "max"}),
        {"cgroup": "3:memory:/docker/1f", "odd place/memory.limit_in_bytes": 5000},
        {"cgroup": "3:memory:/docker/1f/job", "odd place/job/memory.limit_in_bytes": 5000},
    ],
)
def test_memory_follows_the_control_group(write_files, files):
    write_files(files)
    assert resources.get_memory_limit() == 5000


@pytest.mark.parametrize(
    ("rlimits", "free_pages"),
    [
        ({}, 1900),
        ({resource.RLIMIT_AS: 1000 * PAGE}, 100),
        ({resource.RLIMIT_AS: 2500 * PAGE}, 1600),
        ({resource.RLIMIT_AS: 9000 * PAGE}, 1900),
        ({resource.RLIMIT_DATA: 1000 * PAGE}, 600),
    ],
)
def test_memory_in_use_leaves_what_fits_every_limit(write_files, monkeypatch, rlimits, free_pages):
    write_files(create_v2_files({"memory.max": 2000 * PAGE}))
    set_rlimits(monkeypatch, rlimits)
    assert resources.get_memory_limit() - resources.measure_used_memory() == free_pages * PAGE


def test_memory_in_use_grows_with_what_the_process_holds():
    before = resources.measure_used_memory()
    data = b"x" * 10**8
    assert resources.measure_used_memory() - before == pytest.approx(len(data), rel=0.2)


def test_work_beyond_the_address_space_is_refused(write_files, monkeypatch):
    set_rlimits(monkeypatch, {resource.RLIMIT_AS: 10**8})
    resources.require_memory(10**8, "the model", "lower the size")
    with pytest.raises(W2VError, match=r"the model needs 2\.5 GB .* 0\.1 GB; lower the size"):
        resources.require_memory(25 * 10**8, "the model", "lower the size")
    with pytest.raises(W2VError, match=r"needs 0\.2 GB .* 0\.1 GB"):
        resources.require_memory(10**8 + 1, "the model", "lower the size")


@pytest.mark.parametrize("byte_count", [1, resources.HUGE_PAGE_BYTES])
def test_allocated_pages_are_zeroed(byte_count):
    assert resources.allocate_pages(byte_count)[:] == bytes(byte_count)


def test_an_impossible_allocation_is_a_memory_error():
    with pytest.raises(MemoryError):
        resources.allocate_pages(1 << 60)
