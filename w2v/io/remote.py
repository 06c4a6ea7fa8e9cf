"""HTTP and S3 through smart_open, with error messages that never hold a credential."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from http.client import responses
from importlib.util import find_spec
from typing import Any, BinaryIO, NamedTuple

lazy import boto3
lazy from botocore.config import Config
lazy from smart_open.http import open as open_http
lazy from smart_open.s3 import open as open_s3

from w2v.errors import W2VError
from w2v.io.locations import S3_URL, get_display_name, has_html_suffix, is_http
from w2v.io.signatures import is_html

TIMEOUT_SECONDS = 60
COMPLETE_STATUSES = (200, 203)  # from the server itself, and through a proxy
TRUNCATED = "the connection was cut before the end of the file"
REPLACED = "was replaced while it was being read; run the command again"
# By the name of the exception's class, so that no library is imported for it.
CAUSES = frozendict(
    IncompleteReadError=TRUNCATED,
    ProtocolError=TRUNCATED,
    InvalidURL="is not a valid URL; in a password, write / as %2F, ? as %3F and # as %23",
    NoCredentialsError="no AWS credentials were found; set AWS_PROFILE or the AWS keys",
    ProfileNotFound="AWS_PROFILE names a profile that does not exist",
    SSLCertVerificationError="the server's certificate is not trusted",
    TooManyRedirects="the server redirects without end",
)


@contextmanager
def translate_remote_errors(url: str) -> Iterator[None]:
    """Libraries quote URLs in their errors, so neither their text nor their chain is passed on."""
    try:
        yield
    except W2VError, MemoryError:
        raise
    except Exception as error:
        raise W2VError(f"{get_display_name(url)}: {_describe_error(error)}") from None


class Download(NamedTuple):
    body: Any  # still in its `content_encoding`
    content_encoding: str
    content_type: str = ""
    may_be_html: bool = True

    def check_not_html(self, head: bytes, name: str) -> None:
        """Login and error pages often come with status 200."""
        if not self.may_be_html and is_html(head, self.content_type):
            raise W2VError(
                f"{name}: the server sent an HTML page, such as a login or error page;"
                " give the address of the file itself, or download it first"
            )


def open_download(url: str) -> Download:
    with translate_remote_errors(url):
        if not is_http(url):
            source = _S3Object(url)
            source.client = client = _VersionPinnedClient(source.client, get_display_name(url))
            return Download(source.open("rb"), client.content_encoding)
        body: Any = open_http(url, "rb", timeout=TIMEOUT_SECONDS)
        response = body.response
        # smart_open takes any status under 400 for the file: no content, a part or a notice.
        if (status := response.status_code) not in COMPLETE_STATUSES:
            body.close()
            cause = f"{_describe_status(status)} and sent no whole file"
            raise W2VError(f"{get_display_name(url)}: {cause}")
        return Download(
            body,
            response.headers.get("Content-Encoding", ""),
            response.headers.get("Content-Type", ""),
            may_be_html=has_html_suffix(url) and not response.history,
        )


def read_download(url: str) -> Iterator[bytes]:
    """The blocks of a file as the server sends them, with no decompression."""
    with translate_remote_errors(url), open_download(url).body as body:
        while block := body.read(1 << 20):
            yield block


@contextmanager
def open_upload(url: str) -> Iterator[BinaryIO]:
    """The object is replaced only if the `with` block succeeds."""
    with translate_remote_errors(url):
        upload = _S3Object(url).open("wb")
        try:
            yield upload
        except BaseException:
            with suppress(Exception):  # aborting may be denied, and must not hide the cause
                upload.terminate()
            raise
        upload.close()


def check_upload(url: str) -> None:
    """Upload a first part and abort, which tests the permissions and changes nothing."""
    with translate_remote_errors(url):
        target = _S3Object(url)
        if not target.key or target.key.endswith("/"):
            raise W2VError(f"{get_display_name(url)}: is a directory; name a file to write")
        names = {"Bucket": target.bucket, "Key": target.key}
        names["UploadId"] = target.client.create_multipart_upload(**names)["UploadId"]
        try:
            # Uploading a part needs more permissions than starting, such as kms:Decrypt.
            target.client.upload_part(PartNumber=1, Body=b"\n", **names)
        finally:
            with suppress(Exception):  # aborting needs another permission
                target.client.abort_multipart_upload(**names)


def list_remote_directory(url: str) -> list[str]:
    """Return the keys under an S3 prefix, relative to it."""
    with translate_remote_errors(url):
        directory = _S3Object(url)
        paginator = directory.client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=directory.bucket, Prefix=directory.key)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
    return [key.removeprefix(directory.key) for key in keys if not key.endswith("/")]


class _S3Object:
    def __init__(self, url: str) -> None:
        if not (parts := re.fullmatch(S3_URL, url)):
            raise W2VError(
                f"{get_display_name(url)}: w2v reads http://, https:// and s3://BUCKET/KEY,"
                " and writes only the last; pipe anything else through -"
            )
        if not find_spec("boto3"):
            raise W2VError(f"{get_display_name(url)}: S3 needs boto3; run `pip install boto3`")
        self.bucket, self.key = parts["bucket"], parts["key"]
        self.client = _create_s3_client(parts["id"], parts["secret"], _get_aws_state())

    def open(self, mode: str) -> Any:
        return open_s3(self.bucket, self.key, mode, client=self.client)


@lru_cache(maxsize=8)
def _create_s3_client(key_id: str | None, secret: str | None, _aws_state: object) -> Any:
    """Cached, since making a client takes far longer than reading a small shard."""
    config = Config(connect_timeout=TIMEOUT_SECONDS, read_timeout=TIMEOUT_SECONDS)
    return boto3.Session(key_id, secret).client("s3", config=config)


def _get_aws_state() -> object:
    """Return a cache key that changes with a fork, the AWS variables or the credentials file."""
    variables = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    path = os.path.expanduser(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"))
    return os.getpid(), variables, os.path.isfile(path) and os.path.getmtime(path)


class _VersionPinnedClient:
    """Pins reads to one ETag, since smart_open reopens the object after a dropped connection."""

    def __init__(self, client: Any, name: str) -> None:
        self._client, self._name = client, name
        self._etag: str | None = None
        self.content_encoding = ""

    def get_object(self, **request: Any) -> Any:
        if self._etag is None:
            response = self._client.get_object(**request)
            self._etag = response.get("ETag")
            self.content_encoding = response.get("ContentEncoding", "")
            return response
        try:
            response = self._client.get_object(IfMatch=self._etag, **request)
        except self._client.exceptions.ClientError as error:
            # smart_open would take the end of a shorter version for the end of this one.
            if error.response["Error"].get("Code") not in ("PreconditionFailed", "InvalidRange"):
                raise
        else:
            if response.get("ETag") == self._etag:  # not every store obeys If-Match
                return response
            response["Body"].close()
        raise W2VError(f"{self._name}: {REPLACED}")


def _describe_error(error: BaseException) -> str:
    current: BaseException | None = error
    while current is not None:
        response = getattr(current, "response", None)
        if cause := CAUSES.get(type(current).__name__):
            return cause
        if isinstance(response, dict) and "Error" in response:
            return f"S3 answered {response['Error'].get('Code')}"
        if (status := getattr(response, "status_code", 0)) >= 400:
            return _describe_status(status)
        if isinstance(current, TimeoutError):
            return f"the server sent nothing for {TIMEOUT_SECONDS} seconds"
        if isinstance(current, ConnectionResetError):
            return TRUNCATED
        if isinstance(current, OSError) and isinstance(current.errno, int) and current.strerror:
            return current.strerror
        current = current.__cause__ or current.__context__
    return f"the transfer failed ({type(error).__name__})"


def _describe_status(status: int) -> str:
    return f"the server answered {status} {responses.get(status, '')}".rstrip()
