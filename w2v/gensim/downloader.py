"""The vector sets and corpora of gensim-data, in gensim's cache directory.

gensim runs a Python file that is published with each set. This module only stores that file.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from w2v.errors import W2VError, require
from w2v.gensim.corpora import Text8Corpus
from w2v.gensim.errors import refuse
from w2v.gensim.models.keyedvectors import KeyedVectors
from w2v.io import get_display_name, open_input, open_output, read_download
from w2v.runtime.log import get_logger

BASE_DIR = base_dir = os.environ.get("GENSIM_DATA_DIR", os.path.expanduser("~/gensim-data"))
DATA_LIST_URL = "https://raw.githubusercontent.com/RaRe-Technologies/gensim-data/master/list.json"
DOWNLOAD_BASE_URL = "https://github.com/RaRe-Technologies/gensim-data/releases/download"
CATALOG_NAME = "information.json"
MAX_CATALOG_BYTES = 16 << 20

type Entry = dict[str, Any]
type Catalog = dict[str, dict[str, Entry]]  # by kind, "corpora" or "models", and then by name

log = get_logger(__name__)


def info(name: str | None = None, show_only_latest: bool = True, name_only: bool = False) -> Any:
    """The description of one set, or of all, or with `name_only` their names."""
    catalog = _fetch_catalog()
    if name is not None:
        return _get_entry(catalog, name)
    if not show_only_latest:
        return catalog
    if name_only:
        return {kind: list(entries) for kind, entries in catalog.items()}
    return {
        kind: {name: entry for name, entry in entries.items() if entry.get("latest", True)}
        for kind, entries in catalog.items()
    }


def load(name: str, return_path: bool = False) -> Any:
    """A set's `KeyedVectors`, the sentences of text8, or with `return_path` any set's file.

    A set that is in `BASE_DIR` needs no network.
    """
    require(Path(name).name == name and name != "..", t"`name` must not be a path: {name!r}")
    path = Path(BASE_DIR, name, f"{name}.gz")
    is_cached = path.exists()
    catalog = _read_cached_catalog() if is_cached else _fetch_catalog()
    is_unreadable = name != "text8" and name in catalog.get("corpora", {})
    refuse(is_unreadable and not return_path, f"Parsing {name}", "pass return_path=True")
    if not is_cached:
        _download_set(_get_entry(catalog, name), path)
    elif checksum := catalog.get("models", {}).get(name, {}).get("checksum"):
        with path.open("rb") as file:
            if hashlib.file_digest(file, _create_digest).hexdigest() != checksum:
                raise W2VError(f"{path}: fails its MD5 checksum; delete it to download it again")
    if return_path:
        return str(path)
    return Text8Corpus(path) if name == "text8" else KeyedVectors.load_word2vec_format(path)


def _create_digest() -> Any:
    return hashlib.md5(usedforsecurity=False)


def _get_entry(catalog: Catalog, name: str) -> Entry:
    entries = catalog.get("corpora", {}) | catalog.get("models", {})
    require(name in entries, t"gensim-data has no {name!r}; info(name_only=True) lists the names")
    return entries[name]


def _read_catalog(location: str) -> Catalog:
    with open_input(location) as source:
        data = source.read(MAX_CATALOG_BYTES)
    try:
        catalog: Catalog = msgspec.json.decode(data, type=Catalog)
    except msgspec.DecodeError as error:
        raise W2VError(f"{get_display_name(location)}: is not a list of sets: {error}") from None
    return catalog


def _read_cached_catalog() -> Catalog:
    path = os.path.join(BASE_DIR, CATALOG_NAME)
    return _read_catalog(path) if os.path.exists(path) else {}


def _fetch_catalog() -> Catalog:
    """The published catalog, or the cached copy if that cannot be read."""
    try:
        catalog = _read_catalog(DATA_LIST_URL)
    except W2VError as error:
        if not (catalog := _read_cached_catalog()):
            raise
        log.warning("%s; using the copy in %s", error, BASE_DIR)
        return catalog
    with suppress(OSError, W2VError):  # the cache may be read-only
        os.makedirs(BASE_DIR, exist_ok=True)
        with open_output(os.path.join(BASE_DIR, CATALOG_NAME)) as output:
            output.write(msgspec.json.encode(catalog))
    return catalog


def _download_set(entry: Entry, path: Path) -> None:
    """Concatenate a set's parts. `path` appears only once all have passed their checksums."""
    url, part_count = f"{DOWNLOAD_BASE_URL}/{path.parent.name}/{path.name}", entry.get("parts", 1)
    os.makedirs(BASE_DIR, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=BASE_DIR) as directory:
        with open(staged := Path(directory, path.name), "wb") as output:
            if int(part_count) <= 1:
                _download_part(url, entry.get("checksum"), output)
            else:
                for index in range(int(part_count)):
                    _download_part(f"{url}_{index:02}", entry.get(f"checksum-{index}"), output)
        path.parent.mkdir(exist_ok=True)
        staged.replace(path)
    try:  # gensim imports it, if it shares the cache
        loader = b"".join(read_download(f"{DOWNLOAD_BASE_URL}/{path.parent.name}/__init__.py"))
        path.with_name("__init__.py").write_bytes(loader)
    except (OSError, W2VError) as error:
        log.warning("%s; gensim itself cannot load %s without it", error, path)


def _download_part(url: str, checksum: str | None, output: BinaryIO) -> None:
    name, digest = get_display_name(url), _create_digest()
    log.info("Downloading %s", name)
    for block in read_download(url):
        digest.update(block)
        output.write(block)
    if digest.hexdigest() != checksum:
        raise W2VError(f"{name}: has the MD5 checksum {digest.hexdigest()}, expected {checksum}")
