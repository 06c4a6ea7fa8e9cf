"""Selects the current files of a Delta Lake table, and refuses Iceberg and Hudi tables.

Such a table's directory also holds overwritten and uncommitted files. Only its log identifies them.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any
lazy import json
lazy from urllib.parse import unquote

from w2v.errors import W2VError
from w2v.io import get_display_name, open_input
lazy from w2v.io.parquet import open_parquet

METADATA_DIRECTORIES = ("_delta_log/", ".hoodie/", "metadata/")
METADATA_PATH = (
    r"(?P<root>(.*?/)??)(_delta_log/(?P<delta>.*)|(?P<hudi>\.hoodie/)"
    r"|metadata/(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json)"
)
# Reader features that change no row. The first two are refused only where a table uses them.
SUPPORTED_FEATURES = frozenset(
    {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
)
CHECKPOINT_COLUMNS = ("add", "metaData", "protocol", "sidecar")
REMEDY = "export its current rows to a new directory of Parquet files"


def match_table_metadata(path: str) -> re.Match[str] | None:
    return re.match(METADATA_PATH, path)


def describe_table(match: re.Match[str]) -> str:
    if match["delta"] is not None:
        return "a Delta Lake table"
    return "an Apache Hudi table" if match["hudi"] else "an Apache Iceberg table"


def find_inactive_files(
    files: Iterable[str], metadata_paths: Iterable[str], exists: Callable[[str], bool]
) -> set[str]:
    """Return the `files` that lie in a table's directory but are not in its current version.

    `metadata_paths` includes the files of each table's METADATA_DIRECTORIES.
    """
    matches = list(filter(None, map(match_table_metadata, metadata_paths)))
    log_names = defaultdict(set)
    for match in matches:
        if match["delta"] is not None:
            log_names[match["root"]].add(match["delta"])
    for match in matches:
        # A Delta Lake table may also publish Iceberg metadata.
        if match["hudi"] or match["root"] not in log_names:
            name = get_display_name(match["root"])
            raise W2VError(f"{name}: is {describe_table(match)}, which w2v cannot read; {REMEDY}")
    active_files = set()
    for root, names in log_names.items():
        try:
            for path in _replay_log(root, names):
                if not exists(root + path):
                    raise ValueError(f"its file {path} is missing")
                active_files.add(root + path)
        except ValueError as error:
            message = f"is a Delta Lake table that w2v cannot read, since {error}; {REMEDY}"
            raise W2VError(f"{get_display_name(root)}: {message}") from None
    roots = tuple(log_names)
    return {file for file in files if file.startswith(roots)} - active_files


def _replay_log(root: str, names: set[str]) -> list[str]:
    """Return the relative paths of the current files. Raise ValueError with the cause if unsure."""
    state: dict[str, Any] = {}  # the last action of each kind
    has_deletions: dict[str, bool] = {}  # by the path of each current file
    for name in _select_log_files(names):
        try:
            # A commit that changes a deletion vector both removes and adds its file, in any order.
            actions = _read_actions(f"{root}_delta_log/{name}")
            for kind, action in sorted(actions, key=lambda pair: pair[0] != "remove"):
                state[kind] = action
                if kind == "remove":
                    has_deletions.pop(unquote(action["path"]), None)
                elif kind == "add":
                    has_deletions[unquote(action["path"])] = bool(action.get("deletionVector"))
            protocol = state.get("protocol", {})
            is_newer = protocol.get("minReaderVersion", 1) > 3
            features = set(protocol.get("readerFeatures") or ()) - SUPPORTED_FEATURES
            options = dict(state.get("metaData", {}).get("configuration") or {})
            column_mapping = options.get("delta.columnMapping.mode", "none")
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            raise ValueError(f"_delta_log/{name} is damaged") from None
    for is_used, feature in (
        (is_newer, "a reader version above 3"),
        (features, f"the reader features {', '.join(sorted(map(str, features)))}"),
        (column_mapping != "none", "column mapping"),
        ("sidecar" in state, "a checkpoint with sidecar files"),
        (any(has_deletions.values()), "deletion vectors"),
        (any(re.match(r"/|\.\./|[\w+.-]+:/", path) for path in has_deletions), "external files"),
    ):
        if is_used:
            raise ValueError(f"it uses {feature}")
    return list(has_deletions)


def _select_log_files(names: set[str]) -> Iterator[str]:
    """Yield all commits or, if early ones have expired, the last checkpoint and those after it."""
    versions = [int(name[:20]) for name in names if re.match(r"\d{20}\.", name, re.ASCII)]
    start = 0
    # A checkpoint in several parts, or of version 2, has a longer name, and is not read.
    checkpoints = [name for name in names if re.fullmatch(r"[0-9]{20}\.checkpoint\.parquet", name)]
    if checkpoints and f"{0:020}.json" not in names:
        yield max(checkpoints)
        start = int(max(checkpoints)[:20]) + 1
    for version in range(start, max(versions, default=0) + 1):
        if (name := f"{version:020}.json") not in names:
            raise ValueError(f"its log lacks commit {version}")
        yield name


def _read_actions(location: str) -> list[tuple[str, Any]]:
    with open_input(location) as stream:
        if location.endswith(".json"):
            records = list(map(json.loads, filter(bytes.strip, stream)))
        else:
            with open_parquet(stream, get_display_name(location)) as file:
                columns = [name for name in CHECKPOINT_COLUMNS if name in file.schema_arrow.names]
                records = file.read(columns).to_pylist()
    if not records:
        raise ValueError
    return [item for record in records for item in record.items() if item[1] is not None]
