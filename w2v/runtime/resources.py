"""The cores, memory and temporary directory that this process, and the current call, may use."""

import inspect
import math
import mmap
import os
import re
import resource
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache, wraps
from numbers import Integral
from pathlib import Path
from threading import Semaphore
from typing import Any, NamedTuple
lazy import tempfile

from w2v.errors import Message, SettingError, W2VError

PROCESS = Path("/proc/self")
# The interpreter alone uses more, and reading the limits takes longer than such a small task.
UNCHECKED_BYTES = 16 << 20
HUGE_PAGE_BYTES = 2 << 20


def count_usable_cores(processes: int = 1) -> int:
    """Count the cores in the affinity mask, or fewer if a CPU quota or Slurm grants fewer.

    A quota and Slurm's grant for the node are divided between the job's `processes` on it.
    """
    node_limits = _read_slurm_cores("SLURM_CPUS_ON_NODE")
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        node_limits += [math.ceil(quota / period) for quota, period in _read_cgroups("cpu", names)]
    # Slurm sets a task's affinity mask only if the site has configured that.
    process_limits = [len(os.sched_getaffinity(0)), *_read_slurm_cores("SLURM_CPUS_PER_TASK")]
    return min(process_limits + [max(1, cores // processes) for cores in node_limits])


def get_memory_limit() -> int:
    """Return the lowest memory limit of this process, in bytes."""
    return min(limit for limit, _ in _read_memory_limits())


def measure_used_memory() -> int:
    """Return the lowest memory limit minus the bytes that still fit under every limit."""
    limits = list(_read_memory_limits())
    return min(limit for limit, _ in limits) - min(limit - used for limit, used in limits)


def require_memory(byte_count: int, subject: Message, remedy: Message) -> None:
    """Raise W2VError if `byte_count` exceeds the memory limit, before the kernel kills us."""
    if byte_count > UNCHECKED_BYTES and byte_count > (limit := get_memory_limit()):
        # Rounded in opposite directions, so that the two figures are never equal.
        raise W2VError(
            t"{subject} needs {math.ceil(byte_count / 1e8) / 10:,.1f} GB of memory"
            t" and this process may use {limit // 10**8 / 10:,.1f} GB; {remedy}"
        )


def allocate_pages(byte_count: int) -> mmap.mmap:
    """Map zeroed memory that is committed on first write, in huge pages if it is large enough."""
    try:
        pages = mmap.mmap(-1, max(byte_count, 1), flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    if byte_count >= HUGE_PAGE_BYTES:
        with suppress(OSError):  # a kernel without huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


class Mount(NamedTuple):
    root: str  # the directory of the file system that is mounted
    mount_point: str
    file_system: str
    options: list[str]


def read_mounts(process: Path = PROCESS) -> Iterator[Mount]:
    for line in _read_lines(process / "mountinfo"):
        mount, _, source = line.partition(" - ")
        file_system, *_, options = source.split(" ")
        # The kernel writes white space and backslashes in octal.
        root, mount_point = (
            re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)
            for path in mount.split(" ")[3:5]
        )
        yield Mount(root, mount_point, file_system, options.split(","))


def _read_slurm_cores(variable: str) -> list[int]:
    value = os.environ.get(variable, "")
    return [int(value)] if value.isdecimal() and int(value) else []


def _read_memory_limits() -> Iterator[tuple[int, int]]:
    """Yield each memory limit, and the bytes of this process that count against it."""
    page_bytes = resource.getpagesize()
    sizes = (int(pages) * page_bytes for pages in (PROCESS / "statm").read_text().split())
    mapped, resident, file_backed, _, _, data, _ = sizes
    anonymous = resident - file_backed  # the kernel can evict file-backed pages
    yield os.sysconf("SC_PHYS_PAGES") * page_bytes, anonymous
    # Above memory.high a process is not killed, but throttled almost to a halt.
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        yield from ((limit, anonymous) for (limit,) in _read_cgroups("memory", [name]))
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit, used


def _read_cgroups(controller: str, names: list[str]) -> Iterator[list[int]]:
    """Yield the numbers in the files `names`, for each enclosing cgroup that sets a limit."""
    for directory in _find_cgroup_directories(PROCESS, controller):
        # A missing file, "max" and -1 all mean no limit.
        with suppress(OSError, ValueError):
            numbers = [int(n) for name in names for n in (directory / name).read_text().split()]
            if numbers[0] > 0:
                yield numbers


@cache  # the search takes longer than training on a small batch
def _find_cgroup_directories(process: Path, controller: str) -> list[Path]:
    """Return the directories of a process's cgroups and of their ancestors."""
    directories = []
    for line in _read_lines(process / "cgroup"):
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        for root, mount_point, file_system, options in read_mounts(process):
            if controllers:
                is_match = file_system == "cgroup" and controller in options
            else:  # version 2 has one hierarchy, which names no controllers
                is_match = file_system == "cgroup2"
            if is_match and Path(group).is_relative_to(root):  # in a container, root is its cgroup
                path = Path(group).relative_to(root)
                directories += [Path(mount_point, parent) for parent in (path, *path.parents)]
    return directories


def _read_lines(path: Path) -> list[str]:
    with suppress(OSError):
        return [os.fsdecode(line) for line in path.read_bytes().splitlines()]
    return []


DEFAULT_TEMP_DIRECTORY = "/var/tmp"  # on cluster nodes, /tmp is often in memory
# Cached, because reading the limits takes longer than a search for one word.
_get_cached_core_count = cache(count_usable_cores)


class Limits(NamedTuple):
    threads: int | None = None
    temp_dir: str | None = None
    # Held by each task, so that all pools of a pipeline together run at most `threads` tasks.
    semaphore: AbstractContextManager[object] = nullcontext()


_LIMITS = ContextVar("limits", default=Limits())  # noqa: B039


def get_limits() -> Limits:
    return _LIMITS.get()


def set_limits(
    threads: int | None = None, temp_dir: str | os.PathLike[str] | None = None
) -> AbstractContextManager[object]:
    """Set the limits for a `with` block on this thread. None keeps the current value."""
    check_threads(threads)
    limits = get_limits()
    if threads:
        semaphore = Semaphore(threads) if threads < _get_cached_core_count() else nullcontext()
        limits = limits._replace(threads=threads, semaphore=semaphore)
    if temp_dir:
        limits = limits._replace(temp_dir=os.fspath(temp_dir))
    return _LIMITS.set(limits)


def apply_limits[**P, Result](function: Callable[P, Result]) -> Callable[P, Result]:
    """Take the limits from the arguments `threads` or `settings`, and `corpus_settings`."""
    names = inspect.unwrap(function).__code__.co_varnames  # a signature would evaluate annotations

    @wraps(function)
    def call_with_limits(*args: P.args, **kwargs: P.kwargs) -> Result:
        arguments: dict[str, Any] = dict(zip(names, args, strict=False)) | kwargs
        threads = arguments.get("threads", getattr(arguments.get("settings"), "threads", None))
        with set_limits(threads, getattr(arguments.get("corpus_settings"), "temp_dir", None)):
            return function(*args, **kwargs)

    return call_with_limits


def check_threads(threads: int | None) -> None:
    if not (threads is None or (isinstance(threads, Integral) and int(threads) >= 1)):
        raise SettingError(t"`threads` must be a whole number, 1 or more")


def count_allowed_cores() -> int:
    """Return the minimum of the usable cores and the current `threads`."""
    return min(get_limits().threads or _get_cached_core_count(), _get_cached_core_count())


def get_temp_directory(temp_dir: str | os.PathLike[str] | None = None) -> str:
    """Return the directory for temporary files: `temp_dir`, the current limit, or the default."""
    if directory := temp_dir or get_limits().temp_dir or os.environ.get("TMPDIR"):
        return os.fspath(directory)
    is_writable = os.access(DEFAULT_TEMP_DIRECTORY, os.W_OK)
    return DEFAULT_TEMP_DIRECTORY if is_writable else tempfile.gettempdir()
