"""Every server here is started by the test, on loopback."""

import base64
import gzip
import io
import logging
import lzma
import os
import socket
import sys
import threading
import traceback
import zipfile
import zlib
from compression import zstd
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import numpy as np
import pytest

from w2v.corpus import CorpusSettings, count_words, resolve_sources
from w2v.errors import W2VError
from w2v.io import check_outputs, open_input, open_output, remote
from w2v.storage.container import open_model, save_model

TEXT = b"one two two\n" * 1000
SECRET = "hunter2"


def create_zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("text8", TEXT)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        if path in self.server.replies:
            return self.reply(*self.server.replies[path].pop(0))
        body = {"gz": gzip.compress(TEXT), "zip": create_zip()}.get(path.partition(".")[2], TEXT)
        login = "Basic " + base64.b64encode(f"me:{SECRET}@/".encode()).decode()
        if path == "/gone":
            return self.send_error(404, self.path)
        if path == "/private" and self.headers["Authorization"] != login:
            return self.send_error(401)
        self.send_response(int(path[1:]) if path[1:].isdigit() else 200)
        if path == "/cut-chunks":
            self.send_header("Transfer-Encoding", "chunked")
            body = b"3\r\none\r\n" * 2
        else:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        if path == "/stalled":
            self.rfile.read()  # until the client gives up
        else:
            self.wfile.write(body[: len(body) // 2] if path.startswith("/cut") else body)

    def reply(self, status, headers, body):
        self.server.requests.append(self.headers)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def host(server):
    server.replies, server.requests = {}, []
    return f"127.0.0.1:{server.server_port}"


@pytest.fixture
def serve(server, host):
    """Scripts the replies for a path, each a status, headers and a body, and gives its URL."""

    def serve(path, *replies):
        server.replies[f"/{path}"] = list(replies)
        return f"http://{host}/{path}"

    return serve


@pytest.fixture
def closed_port_host():
    """A port of ours on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="module")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(isolated, s3_endpoint, monkeypatch):
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    client = boto3.client("s3")
    client.create_bucket(Bucket="data")
    return client


def read(url):
    with open_input(url) as stream:
        return stream.read()


def write(url, content):
    with open_output(url) as output:
        output.write(content)


def get_error_message(action, *arguments):
    """The message of a failure, whose whole traceback is free of the secret."""
    with pytest.raises(W2VError) as failure:
        action(*arguments)
    assert SECRET not in "".join(traceback.format_exception(failure.value))
    return str(failure.value)


@pytest.mark.parametrize(
    "path", ["text", "text.gz", "text.gz?version=1.0", "text.zip?a=b", "text.gz#a.b"]
)
def test_a_corpus_over_http(host, path):
    assert count_words(f"http://{host}/{path}").counts.tolist() == [1000, 2000, 1000]


def test_a_password_reaches_the_server_and_no_log(host, caplog):
    caplog.set_level(logging.DEBUG, "w2v")
    assert read(f"http://me:{SECRET}@%2F@{host}/private") == TEXT
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("gone", "the server answered 404 Not Found"),
        ("private", "the server answered 401 Unauthorized"),
        ("202", "the server answered 202 Accepted and sent no whole file"),
        ("204", "the server answered 204 No Content and sent no whole file"),
        ("206", "the server answered 206 Partial Content and sent no whole file"),
        ("300", "the server answered 300 Multiple Choices and sent no whole file"),
        ("cut", remote.TRUNCATED),
        ("cut.gz", remote.TRUNCATED),
        ("cut.zip", remote.TRUNCATED),
        ("cut-chunks", remote.TRUNCATED),
    ],
)
def test_http_failures(host, path, cause):
    message = get_error_message(count_words, f"http://me:{SECRET}@{host}/{path}?signature={SECRET}")
    assert message == f"http://***@{host}/{path}: {cause}"


@pytest.mark.parametrize(
    ("path", "encoding", "body"),
    [
        ("a.txt", "gzip", gzip.compress(TEXT)),
        ("a.gz", "X-GZIP", gzip.compress(TEXT)),
        ("a.gz", "gzip", gzip.compress(gzip.compress(TEXT))),
        ("a.xz", "gzip", gzip.compress(lzma.compress(TEXT))),
        ("a.zip", "gzip", gzip.compress(create_zip())),
        ("a.txt", "gzip, zstd", zstd.compress(gzip.compress(TEXT))),
        ("a.txt", "deflate", zlib.compress(TEXT)),
        ("a.txt", "deflate", zlib.compress(TEXT, wbits=-15)),
        ("a.txt", "UTF-8", TEXT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_content_encoding_is_decoded_once(serve, path, encoding, body):
    url = serve(path, (200, {"Content-Encoding": encoding}, body))
    assert count_words(url).counts.tolist() == [1000, 2000, 1000]


@pytest.mark.parametrize(
    ("encoding", "cause"), [("gzip", "is cut short"), ("br", "has the Content-Encoding br")]
)
def test_a_content_encoding_that_cannot_be_decoded(serve, encoding, cause):
    url = serve("a", (200, {"Content-Encoding": encoding}, gzip.compress(TEXT)[:-4]))
    assert cause in get_error_message(read, url)


@pytest.mark.parametrize("path", ["a.txt", "a.gz", "a.zip"])
@pytest.mark.parametrize(
    ("headers", "page"),
    [
        ({}, b"\xef\xbb\xbf\n<!DOCTYPE html>\n<p>Sign in"),
        ({}, b"<?xml version='1.0'?><!-- proxy\n--><HTML lang=en>"),
        ({"Content-Type": "text/html; charset=utf-8"}, b"Oops <form action=login>"),
        ({"Content-Type": "text/html"}, b"<br />\n<b>Fatal error</b>: in get.php"),
        ({"Content-Type": "text/html"}, b"\n<p>Please <a href=login>sign in</a>"),
        ({"Content-Encoding": "gzip"}, gzip.compress(b"<html>", mtime=0)),
    ],
)
def test_a_web_page_is_not_the_file(serve, path, headers, page):
    assert "sent an HTML page" in get_error_message(count_words, serve(path, (200, headers, page)))


def test_markup_is_read_under_an_html_name(serve, tmp_path):
    page = (200, {"Content-Type": "text/html"}, b"<html> one")
    (tmp_path / "a.htm").write_bytes(page[2])
    assert count_words([tmp_path / "a.htm", serve("a.html", page)]).counts.tolist() == [2, 2, 2]
    assert read(serve("a", (200, page[1], b"<s> one <br />"))) == b"<s> one <br />"
    moved = serve("a.html", (302, {"Location": serve("login.html", page)}, b""))
    assert "sent an HTML page" in get_error_message(read, moved)


def test_a_silent_server_times_out(host, monkeypatch):
    monkeypatch.setattr(remote, "TIMEOUT_SECONDS", 0.2)
    assert "sent nothing" in get_error_message(read, f"http://{host}/stalled")


def test_a_refused_connection(closed_port_host):
    assert get_error_message(read, f"http://{closed_port_host}/a?key={SECRET}").endswith(
        "/a: Connection refused"
    )


def test_a_slash_in_a_password_is_explained(host):
    assert "%2F" in get_error_message(read, f"http://127.0.0.1:{SECRET}/{SECRET}@{host}/text")


def test_other_schemes_and_http_outputs_are_refused(host):
    assert "pipe anything else" in get_error_message(read, f"ftp://me:{SECRET}@{host}/a")
    assert "writes only the last" in get_error_message(check_outputs, [f"http://{host}/a"])


def test_a_directory_of_shards_on_s3(s3):
    prefix = f"s3://id:{SECRET}/+@{SECRET}@data/shards/"
    for name, content in {"b.gz": b"two", "a@home": b"one", ".hidden": b"junk"}.items():
        write(prefix + name, content)
    assert gzip.decompress(s3.get_object(Bucket="data", Key="shards/b.gz")["Body"].read()) == b"two"
    assert count_words(prefix).words == ["</s>", "one", "two"]


def test_one_client_serves_all_shards_until_the_keys_are_renewed(s3, monkeypatch, tmp_path):
    import boto3

    for name in ["a", "b", "_notes", "_SUCCESS", "_temporary/0/a"]:
        s3.put_object(Bucket="data", Key=f"job/{name}", Body=name.encode())
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setattr(boto3, "Session", sessions := Mock(wraps=boto3.Session))
    assert count_words("s3://data/job/").words == ["</s>", "_notes", "a", "b"]
    assert sessions.call_count == 1
    (tmp_path / "keys").touch()
    assert (read("s3://data/job/a"), sessions.call_count) == (b"a", 2)


@pytest.mark.parametrize("key", ["encoded", "encoded.gz"])
def test_an_objects_content_encoding(s3, key):
    s3.put_object(Bucket="data", Key=key, Body=gzip.compress(TEXT), ContentEncoding="gzip")
    assert read(f"s3://data/{key}") == TEXT


@pytest.mark.parametrize(
    ("status", "etag", "body"),
    [
        (200, '"old"', TEXT),
        (200, '"new"', TEXT.upper()),
        (412, '"new"', b"<Error><Code>PreconditionFailed</Code></Error>"),
        (416, '"new"', b"<Error><Code>InvalidRange</Code></Error>"),
    ],
    ids=["same", "condition ignored", "condition obeyed", "shorter"],
)
def test_an_interrupted_object_is_resumed_only_in_the_same_version(
    server, host, serve, monkeypatch, status, etag, body
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{host}")
    monkeypatch.setattr("smart_open.s3.time", Mock())  # which would sleep before it tries again
    cut = (200, {"ETag": '"old"', "Content-Length": len(TEXT)}, TEXT[:100])
    serve("data/a", cut, (status, {"ETag": etag}, body))
    if etag == '"old"':
        assert read("s3://data/a") == TEXT
    else:
        assert get_error_message(read, "s3://data/a") == f"s3://data/a: {remote.REPLACED}"
    assert server.requests[1]["If-Match"] == '"old"'


def test_a_model_on_s3(s3):
    save_model("s3://data/model", "toy", {}, {"values": np.arange(1e6)})
    with open_model("s3://data/model") as model:
        assert np.array_equal(model.read_tensor("values"), np.arange(1e6))


@pytest.mark.parametrize("url", ["s3://data/old", "s3://data/old.gz"])
def test_a_check_or_a_failure_leaves_the_old_object(s3, url):
    write(url, b"old")
    check_outputs([url])
    with pytest.raises(KeyboardInterrupt), open_output(url) as output:
        output.write(b"new")
        raise KeyboardInterrupt
    assert read(url) == b"old"
    assert "Uploads" not in s3.list_multipart_uploads(Bucket="data")


def deny(monkeypatch, denied):
    from botocore.client import BaseClient

    def call(client, operation, arguments, allowed=BaseClient._make_api_call):
        if operation == denied:
            raise client.exceptions.ClientError({"Error": {"Code": "AccessDenied"}}, operation)
        return allowed(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", call)


def test_the_check_tries_a_first_part(s3, monkeypatch):
    deny(monkeypatch, "UploadPart")
    assert (
        get_error_message(check_outputs, ["s3://data/a"]) == "s3://data/a: S3 answered AccessDenied"
    )
    assert "Uploads" not in s3.list_multipart_uploads(Bucket="data")


def test_a_failure_leaves_the_old_object_without_the_right_to_abort(s3, monkeypatch):
    s3.create_bucket(Bucket="strict")
    deny(monkeypatch, "AbortMultipartUpload")
    write(url := "s3://strict/old", b"old")
    check_outputs([url])
    with pytest.raises(KeyboardInterrupt), open_output(url) as output:
        output.write(b"new")
        raise KeyboardInterrupt
    output.close()  # as the garbage collector will
    assert read(url) == b"old"


def test_an_empty_object_and_a_listing_of_several_pages(s3, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    for name, content in {"a": b"one", "b": b"", "c": b"two", "d/": b"", "e": b"three"}.items():
        s3.put_object(Bucket="data", Key=f"pages/{name}", Body=content)
    assert count_words("s3://data/pages/").words == ["</s>", "one", "two", "three"]


def test_s3_failures(s3, monkeypatch):
    login = f"s3://id:{SECRET}/@{SECRET}@"
    assert (
        get_error_message(read, f"{login}data/gone") == "s3://***@data/gone: S3 answered NoSuchKey"
    )
    assert "NoSuchBucket" in get_error_message(check_outputs, [f"{login}gone/a"])
    assert "NoSuchBucket" in get_error_message(write, f"{login}gone/a", b"")
    assert "is a directory" in get_error_message(check_outputs, ["s3://data/prefix/"])
    assert "holds no files" in get_error_message(count_words, f"{login}data/nothing/")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no AWS credentials" in get_error_message(read, "s3://data/gone")


def test_an_unreachable_s3_fails_the_check(closed_port_host, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{closed_port_host}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    assert get_error_message(check_outputs, ["s3://data/a"]) == "s3://data/a: Connection refused"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "pip install boto3" in get_error_message(read, "s3://data/a")


def test_records_in_shards_on_s3(s3):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"text": ["b c"]}), table := io.BytesIO())
    shards = {"0.jsonl.gz": gzip.compress(b'{"text": "a b"}\n'), "1.parquet": table.getvalue()}
    for name, content in shards.items():
        s3.put_object(Bucket="data", Key=f"records/{name}", Body=content)
    words = count_words("s3://data/records/", CorpusSettings(field="text")).words
    assert words == ["</s>", "b", "a", "c"]


def test_an_s3_key_has_no_query_or_fragment(s3):
    for key in ("why?.txt.gz", "c#.gz"):
        s3.put_object(Bucket="data", Key=key, Body=gzip.compress(TEXT))
        assert read(f"s3://data/{key}") == TEXT


def test_the_configured_retry_limit_applies(server, host, serve, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{host}")
    monkeypatch.setattr("botocore.endpoint.time", Mock())  # which would sleep between attempts
    replies = [*[(503, {}, b"<Error><Code>SlowDown</Code></Error>")] * 6, (200, {}, TEXT)]
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "7")
    serve("data/a", *replies)
    assert (read("s3://data/a"), len(server.requests)) == (TEXT, 7)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    serve("data/a", *replies)
    assert get_error_message(read, "s3://data/a") == "s3://data/a: S3 answered SlowDown"
    assert len(server.requests) == 9


def test_a_delta_lake_table_on_s3(s3):
    objects = {
        "_delta_log/00000000000000000000.json": '{"add": {"path": "p=1/old.parquet"}}',
        "_delta_log/00000000000000000001.json": (
            '{"remove": {"path": "p=1/old.parquet"}}\n{"add": {"path": "p=1/new.parquet"}}'
        ),
        "p=1/old.parquet": "",
        "p=1/new.parquet": "",
    }
    for key, content in objects.items():
        s3.put_object(Bucket="data", Key=f"lake/table/{key}", Body=content.encode())
    for prefix in ("lake/", "lake/table/", "lake/table/p=1/"):
        files = resolve_sources(f"s3://data/{prefix}").files
        assert files == ("s3://data/lake/table/p=1/new.parquet",)
    s3.delete_object(Bucket="data", Key="lake/table/p=1/new.parquet")
    message = get_error_message(resolve_sources, f"s3://id:{SECRET}@data/lake/")
    assert "Delta Lake" in message
    assert "p=1/new.parquet is missing" in message
