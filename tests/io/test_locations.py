import pytest

from w2v.errors import sanitize_message
from w2v.io import get_display_name
from w2v.io.locations import get_suffix


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("-", "standard input"),
        ("data/me@work?.txt", "data/me@work?.txt"),
        ("https://host:8000/a.gz", "https://host:8000/a.gz"),
        ("https://host/a.gz?signature=SECRET#SECRET", "https://host/a.gz"),
        ("https://SECRET@host/a", "https://***@host/a"),
        ("s3://id:SEC/RET@SECRET@bucket/a", "s3://***@bucket/a"),
        ("https://me:SECRET?SECRET@host/a", "https://***"),
        ("https://host/a?user=me@work&signature=SECRET", "https://***"),
    ],
)
def test_names_hold_no_credentials(location, name):
    assert get_display_name(location) == name
    assert "SECRET" not in sanitize_message(f"Got an extra argument ({location})")


@pytest.mark.parametrize(
    ("location", "suffix"),
    [
        ("https://host/a.GZ?version=1.2", ".gz"),
        ("https://host/a.gz#sha256=0.1", ".gz"),
        ("https://host/a.gz;session=1.2", ".gz"),
        ("https://host/get?name=a.gz", ""),
        ("https://example.zip", ""),
        ("http://[/a.gz", ".gz"),
        ("s3://bucket/why?.txt.gz", ".gz"),
        ("s3://bucket/c#.xz", ".xz"),
        ("s3://bucket/a.gz?b", ".gz?b"),
        ("what?.xz", ".xz"),
    ],
)
def test_only_an_http_url_has_a_query_or_a_fragment(location, suffix):
    assert get_suffix(location) == suffix
