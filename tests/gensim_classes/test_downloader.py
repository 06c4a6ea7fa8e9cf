import gzip
import json
import threading
from functools import partial
from hashlib import md5
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from w2v.errors import W2VError
from w2v.gensim import downloader

VECTORS = gzip.compress(b"2 2\ncup 1 0\nmug 0.5 2\n")
TEXT = gzip.compress(b"green tea")
FILES = {
    "cups/cups.gz": VECTORS,
    "parts/parts.gz_00": VECTORS[:9],
    "parts/parts.gz_01": VECTORS[9:],
    "text8/text8.gz": TEXT,
    "news/news.gz": TEXT,
}
CHECKSUMS = [md5(data).hexdigest() for data in FILES.values()]
CATALOG = {
    "corpora": {name: {"checksum": CHECKSUMS[3], "parts": 1} for name in ("text8", "news")},
    "models": {
        "cups": {"checksum": CHECKSUMS[0], "parts": 1},
        "parts": {"checksum-0": CHECKSUMS[1], "checksum-1": CHECKSUMS[2], "parts": 2},
    },
}


@pytest.fixture(autouse=True)
def server_directory(tmp_path, monkeypatch):
    directory = tmp_path / "server"
    for name, data in (FILES | {"list.json": json.dumps(CATALOG).encode()}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloader, "DATA_LIST_URL", f"{url}/list.json")
        monkeypatch.setattr(downloader, "DOWNLOAD_BASE_URL", url)
        monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path / "cache"))
        yield directory
        server.shutdown()


@pytest.mark.parametrize("name", ["cups", "parts"])
def test_a_set_is_downloaded_once_into_the_cache(name, server_directory, tmp_path):
    assert downloader.load(name)["mug"].tolist() == [0.5, 2]
    server_directory.rename(tmp_path / "offline")
    path = tmp_path / "cache" / name / f"{name}.gz"
    assert (downloader.load(name, return_path=True), path.read_bytes()) == (str(path), VECTORS)
    assert downloader.info(name) == CATALOG["models"][name]
    (tmp_path / "cache/information.json").unlink()
    assert downloader.load(name).index_to_key == ["cup", "mug"]


@pytest.mark.parametrize("file", ["cups/cups.gz", "parts/parts.gz_01"])
def test_a_download_with_a_wrong_checksum_is_discarded(file, server_directory, tmp_path):
    (server_directory / file).write_bytes(TEXT)
    with pytest.raises(W2VError, match=f"{file}: has the MD5 checksum"):
        downloader.load(file.partition("/")[0])
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["information.json"]


def test_a_cached_file_is_verified(tmp_path):
    downloader.load("cups")
    (tmp_path / "cache/cups/cups.gz").write_bytes(TEXT)
    with pytest.raises(W2VError, match="fails its MD5 checksum"):
        downloader.load("cups")


def test_only_text8_is_parsed_among_the_corpora():
    assert list(downloader.load("text8")) == [["green", "tea"]]
    with pytest.raises(ValueError, match="return_path=True"):
        downloader.load("news")
    assert downloader.load("news", return_path=True).endswith("news.gz")


def test_info_lists_the_sets():
    assert downloader.info() == CATALOG
    assert downloader.info(name_only=True)["models"] == ["cups", "parts"]


@pytest.mark.parametrize("name", ["mugs", "../cups", ".."])
def test_an_unknown_name_is_a_value_error(name):
    with pytest.raises(ValueError, match=name):
        downloader.load(name)


def test_an_invalid_catalog_is_reported(server_directory):
    (server_directory / "list.json").write_text('{"models": []}')
    with pytest.raises(W2VError, match=r"list\.json: is not a list of sets"):
        downloader.load("cups")


def test_the_loader_module_is_stored_and_not_executed(server_directory, tmp_path):
    (server_directory / "cups/__init__.py").write_text("raise SystemExit")
    assert len(downloader.load("cups")) == 2
    assert (tmp_path / "cache/cups/__init__.py").read_text() == "raise SystemExit"
