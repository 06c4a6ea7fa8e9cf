"""Finds the files that make up a corpus."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.delta_lake import METADATA_DIRECTORIES, find_inactive_files
from w2v.errors import W2VError, truncate_text
from w2v.io import Location, get_display_name, is_remote
from w2v.io.locations import (
    S3_URL,
    STANDARD_STREAM,
    STDERR,
    STDIN,
    get_file_identity,
    has_html_suffix,
    translate_os_errors,
)
from w2v.runtime.log import get_logger
lazy from w2v.io.remote import list_remote_directory
lazy from w2v.storage.checkpoints import Checkpoint

HIDDEN = re.compile(r"\.(?!\.?$)")
# What Hadoop, Spark, macOS and w2v write beside the data. Other names with _ may be a user's text.
BOOKKEEPING = re.compile(
    r"_(SUCCESS|temporary|logs|delta_log|(common_|spark_)?metadata|(committed|started)_[^.]*)"
    r"|__(MACOSX|magic(_job-.*)?)|.*(\.crc|_\$folder\$)|w2v-rescued-\w{8}"
)
LOG_NAME = re.compile(r"(?<![a-z])(log|(std)?(out|err))(?![a-z])", re.IGNORECASE)
MAX_LOGGED_NAMES = 5
INACTIVE = "not in the Delta Lake table's current version"

log = get_logger(__name__)


@dataclass(frozen=True)
class Sources:
    """A corpus with its directories and patterns expanded: `files`, or else `sentences`."""

    files: tuple[str, ...] = ()
    sentences: Iterable[Sentence] = ()
    is_partition: bool = False  # one MPI rank's partition of a corpus, which may be empty
    start: int = 0  # the start offset in the first file
    stop: int | None = None  # the end offset in the last file
    # The numbers of records "read" and "skipped" in the latest pass
    records: Counter[str] = field(default_factory=Counter, compare=False)


Sentence = Sequence[str | int | np.integer[Any]] | NDArray[Any]
Source = Location | Iterable[Location] | Iterable[Sentence] | Iterable[Mapping[str, Any]] | Sources


def resolve_sources(source: Source) -> Sources:
    """Expand and check `source`. Use the result instead of it, as an iterator is consumed."""
    if isinstance(source, Sources):
        return source
    items: Iterator[Any] = iter([source] if isinstance(source, str | os.PathLike) else source)
    head = list(islice(items, 1))
    items = chain(head, items)
    if not (head and isinstance(head[0], str | os.PathLike)):
        return Sources(sentences=items)
    names = list(map(os.fspath, items))
    files = [file for name in _remove_bookkeeping(names) for file in _expand(name)]
    if not (files := _remove_inactive_files(files, set(names))):
        raise W2VError(f"{names[0]}: holds no files of the Delta Lake table's current version")
    return Sources(files=tuple(files))


def exclude_checkpoint(source: Source, checkpoint: Checkpoint | None) -> Sources:
    """Resolve `source` without the checkpoint, which an earlier run may have saved among it."""
    sources = resolve_sources(source)
    files = [file for file in sources.files if not (checkpoint and checkpoint.is_saved_at(file))]
    return replace(sources, files=tuple(files) or sources.files)


def select_data_paths(paths: Iterable[str], log_prefix: str) -> list[str]:
    """Filter and sort the paths in an archive or under an S3 prefix, as in a directory."""
    data_paths: list[str] = []
    skipped: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        (data_paths if all(map(_is_data_name, re.split(r"[/\\]", path))) else skipped).append(path)
    _log_skipped([log_prefix + path for path in skipped])
    return data_paths


def check_html_shards(paths: Sequence[str], name: str) -> None:
    """Refuse an HTML page among other files, such as the index.html that `wget -r` saves."""
    if 0 < len(pages := list(filter(has_html_suffix, paths))) < len(paths):
        raise W2VError(
            f"{name}: holds the HTML page {os.path.basename(pages[0])} among other files;"
            " remove it, or name the files to read"
        )


def _is_data_name(name: str) -> bool:
    return not (HIDDEN.match(name) or BOOKKEEPING.fullmatch(name))


def _is_own_log(path: str) -> bool:
    """Whether standard error goes to this file, and it is named like a log (nohup.out)."""
    if not LOG_NAME.search(os.path.basename(path)):
        return False
    return get_file_identity(path, STDIN) == get_file_identity(STANDARD_STREAM, STDERR)


def _log_skipped(paths: Sequence[str], reason: str = "hidden or bookkeeping") -> None:
    if paths:
        extra_count = len(paths) - MAX_LOGGED_NAMES
        more = f" and {extra_count:,} more" if extra_count > 0 else ""
        log.info("Skipping as %s: %s%s", reason, ", ".join(paths[:MAX_LOGGED_NAMES]), more)


def _remove_bookkeeping(names: list[str]) -> list[str]:
    """Drop the bookkeeping files from a shell's expansion of job/* or job/*/*."""
    named_paths = set(map(Path, names))

    @cache
    def is_fully_named(directory: Path, depth: int) -> bool:
        entries = glob.glob(os.path.join(glob.escape(str(directory)), *["*"] * depth))
        children = {Path(entry).parts[-depth] for entry in entries}
        return len(children) > 1 and named_paths.issuperset(map(Path, entries))

    def is_bookkeeping(path: Path) -> bool:
        return any(
            BOOKKEEPING.fullmatch(part) and is_fully_named(path.parents[depth - 1], depth)
            for depth, part in enumerate(reversed(path.parts), 1)
        )

    skipped = {name for name in names if is_bookkeeping(Path(name))}
    _log_skipped(sorted(skipped))
    return [name for name in names if name not in skipped]


def _remove_inactive_files(files: list[str], names: set[str]) -> list[str]:
    """Drop the local files that a table's log excludes, unless the user selected them by name."""
    resolve_directory = cache(os.path.realpath)

    @cache
    def is_shell_expansion(directory: str) -> bool:
        matches = glob.glob(os.path.join(glob.escape(directory), "*.parquet"))
        return len(names) > 1 and names.issuperset(matches)

    real_paths = {
        file: os.path.join(resolve_directory(os.path.dirname(file)), os.path.basename(file))
        for file in files
        if not (is_remote(file) or file == STANDARD_STREAM)
        and (file not in names or is_shell_expansion(os.path.dirname(file)))
    }
    parquet_files = [path for path in real_paths.values() if path.endswith(".parquet")]
    metadata_paths = _list_metadata(parquet_files, 0, _list_local_directory)
    inactive = find_inactive_files(real_paths.values(), metadata_paths, os.path.exists)
    _log_skipped([file for file in files if real_paths.get(file) in inactive], INACTIVE)
    return [file for file in files if real_paths.get(file) not in inactive]


def _list_local_directory(path: str) -> list[str]:
    """The empty name stands for the directory, so that an empty or unreadable log is refused."""
    os.stat(path)
    return ["", *glob.glob("*", root_dir=path)]


def _list_metadata(
    paths: Iterable[str], root_length: int, list_directory: Callable[[str], list[str]]
) -> Iterator[str]:
    """Yield the table metadata of each ancestor of `paths` that is longer than `root_length`."""
    directories = {path[: path.rfind("/") + 1] for path in paths}
    ancestors = {
        directory[: slash.end()]
        for directory in directories
        for slash in re.compile("/").finditer(directory, root_length)
    }
    for directory in map("".join, product(sorted(ancestors), METADATA_DIRECTORIES)):
        with suppress(OSError, W2VError):  # missing, or outside the prefix that S3 keys may list
            yield from (directory + name for name in list_directory(directory))


def _expand(name: str) -> list[str]:
    if name.endswith("/") and (s3_url := re.fullmatch(S3_URL, name)):
        files = _list_s3_files(name, s3_url.start("key"))
    elif name == STANDARD_STREAM or is_remote(name):
        return [name]
    else:
        files = _list_local_files(name)
    if not files:
        raise W2VError(f"{get_display_name(name)}: holds no files")
    check_html_shards(files, get_display_name(name))
    return files


def _list_s3_files(url: str, key_start: int) -> list[str]:
    paths = list_remote_directory(url)
    objects = {url + path for path in paths}
    files = [url + path for path in select_data_paths(paths, get_display_name(url))]
    # The prefix may be a partition of a table, whose log lies above it.
    parent = [url[:-1]] if any(file.endswith(".parquet") for file in files) else []
    metadata_paths = chain(objects, _list_metadata(parent, key_start - 1, list_remote_directory))
    inactive = find_inactive_files(
        files, metadata_paths, lambda file: file in objects or not file.startswith(url)
    )
    _log_skipped(sorted(map(get_display_name, inactive)), INACTIVE)
    return [file for file in files if file not in inactive]


def _list_local_files(name: str) -> list[str]:
    matches = [name] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))
    if not matches:
        _raise_not_found(name)
    files: list[str] = []
    skipped: list[str] = []
    for match in matches:
        expanded = set(match.split("/")) - set(name.split("/"))
        if any(map(BOOKKEEPING.fullmatch, expanded)) or (expanded and _is_own_log(match)):
            skipped.append(match)
        else:
            files += _walk_directory(match, skipped)
    # A pattern with ** matches both a directory and the files in it.
    _log_skipped(list(dict.fromkeys(skipped)))
    return list(dict.fromkeys(files))


def _walk_directory(path: str, skipped: list[str]) -> Iterator[str]:
    with translate_os_errors(path):
        os.stat(path)  # raises for a broken link or a loop of links
        if not os.access(path, os.R_OK):
            raise W2VError(f"{path}: Permission denied")
        if not os.path.isdir(path):
            yield path
            return
        names = sorted(os.listdir(path))
    for name in names:
        entry = os.path.join(path, name)
        is_fetched_pointer = name.endswith(".dvc") and os.path.exists(entry.removesuffix(".dvc"))
        if _is_data_name(name) and not (is_fetched_pointer or _is_own_log(entry)):
            yield from _walk_directory(entry, skipped)
        else:
            skipped.append(entry)


def _raise_not_found(name: str) -> NoReturn:
    if len(name.split()) > 1 and not re.search(r"^\S*/|\.\w+$", name):
        raise W2VError(
            f"{truncate_text(name, 60)!r}: no such file;"
            " in Python, give each sentence as a list of words"
        )
    if glob.escape(name) != name:
        raise W2VError(f"{name}: no file matches this pattern")
    raise W2VError(f"{name}: No such file or directory")
