"""Paths, URLs and `-`: their suffixes, their names in messages, and what they refer to."""

import os
import re
import stat
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
lazy from urllib.parse import unquote, urlparse, urlsplit

from w2v.errors import W2VError, redact_credentials

Location = str | os.PathLike[str]

STANDARD_STREAM = "-"
SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]*://"
# An AWS secret may hold any character, while a key id and a bucket's name have no : or @.
S3_URL = r"(?i)s3[an]?://(?:(?P<id>[^:/]+):(?P<secret>.*?)@)?(?P<bucket>[\w.-]+)/(?P<key>.*)"


def is_remote(location: Location) -> bool:
    return re.match(SCHEME, os.fspath(location)) is not None


def is_http(location: Location) -> bool:
    return os.fspath(location).lower().startswith(("http://", "https://"))


def is_stream(location: Location) -> bool:
    """Whether this is `-`, or exists as something other than a file, such as a pipe."""
    exists = os.path.exists(location)
    return os.fspath(location) == STANDARD_STREAM or (exists and not os.path.isfile(location))


def get_path(location: Location) -> str:
    """Strip an HTTP URL to its path. In a file name or an S3 key, ? and # are ordinary."""
    with suppress(ValueError):  # opening the URL reports that it is invalid
        if is_http(location):
            return urlparse(os.fspath(location)).path
    return os.fspath(location)


def get_suffix(location: Location) -> str:
    """Return the last suffix in lower case, such as `.gz`."""
    return os.path.splitext(get_path(location))[1].lower()


def has_html_suffix(location: Location) -> bool:
    return re.search(r"(?i)\.x?html?(\.\w+)?\Z", get_path(location)) is not None


def get_display_name(location: Location, stream: str = "standard input") -> str:
    """Return the name for logs and errors. A URL loses whatever could be a credential."""
    name = os.fspath(location)
    if name == STANDARD_STREAM:
        return stream
    return redact_credentials(name) if is_remote(name) else name


@contextmanager
def translate_os_errors(name: str) -> Iterator[None]:
    """Turn an OSError into a one-line message about `name`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise W2VError(f"{name}: {error.strerror or error}") from error


STDIN, STDOUT, STDERR = range(3)
MAX_SYMLINK_DEPTH = 40  # as in Linux
DESCRIPTOR = re.compile(r"/proc/(?P<process>\d+)(/task/\d+)?/fd/(?P<number>\d{1,9})")
AWS_HOST = re.compile(r"((?P<bucket>.+)\.)?s3([.-][\w.-]+)?\.amazonaws\.com(\.cn)?")


def get_file_identity(location: Location, standard_descriptor: int) -> Hashable:
    """Return a key that is equal for all names of one object. `-` is `standard_descriptor`."""
    name = os.fspath(location)
    if is_remote(name):
        return _normalize_s3_url(name) or name
    with suppress(OSError):
        status = os.stat(standard_descriptor if name == STANDARD_STREAM else name)
        # A terminal's or a socket's input is independent of its output.
        if not (stat.S_ISCHR(status.st_mode) or stat.S_ISSOCK(status.st_mode)):
            return status.st_dev, status.st_ino
    descriptor = find_descriptor(name, standard_descriptor)
    return os.path.realpath(name) if descriptor is None else descriptor


def find_descriptor(name: str, standard_descriptor: int) -> int | None:
    """Return the descriptor that a name such as `-`, /dev/stdout or /dev/fd/3 refers to."""
    if name == STANDARD_STREAM:
        return standard_descriptor
    link = _match_descriptor_link(name)
    return int(link["number"]) if link and link["process"] == os.readlink("/proc/self") else None


def is_replaceable(location: Location) -> bool:
    """Whether this is, or will be, a local file. Streams and devices are written in place."""
    name = os.fspath(location)
    if name == STANDARD_STREAM or is_remote(name) or _match_descriptor_link(name):
        return False
    return os.path.isfile(name) or not os.path.exists(name)


def _match_descriptor_link(path: str) -> re.Match[str] | None:
    """Follow links one by one, since `realpath` would go on to the descriptor's file."""
    with suppress(OSError):  # this is no link, or the working directory is gone
        for _ in range(MAX_SYMLINK_DEPTH):
            directory, name = os.path.split(path)
            directory = os.path.realpath(directory)
            if link := DESCRIPTOR.fullmatch(os.path.join(directory, name)):
                return link
            path = os.path.join(directory, os.readlink(path))
    return None


def _normalize_s3_url(url: str) -> str | None:
    """Return the plain s3://BUCKET/KEY for any S3 URL, or for an S3 object's HTTP address."""
    if parts := re.fullmatch(S3_URL, url):
        return f"s3://{parts['bucket']}/{parts['key']}"
    with suppress(ValueError):  # opening the URL reports that it is invalid
        address = urlsplit(url)
        path = unquote(address.path)
        if aws := AWS_HOST.fullmatch(address.hostname or ""):
            return f"s3://{aws['bucket']}{path}" if aws["bucket"] else f"s3:/{path}"
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        if endpoint and address.netloc == urlsplit(endpoint).netloc:
            return f"s3:/{path}"
    return None
