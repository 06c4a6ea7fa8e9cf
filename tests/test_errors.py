import traceback

import pytest

from w2v.errors import W2VError, escape_unprintable, sanitize_message, truncate_text
from w2v.io import read_text
from w2v.runtime.log import get_logger


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b[2Jb", r"a\x1b[2Jb"),
        ("\0\t\n\r\x7f\x9b", r"\x00\t\n\r\x7f\x9b"),
        ("a\u202eb\udc9b", r"a\u202eb\udc9b"),
        ("naïve\u00a0می\u200cشود \\n", "naïve\u00a0می\u200cشود \\n"),
    ],
)
def test_only_what_a_terminal_would_obey_is_escaped(text: str, shown: str) -> None:
    assert escape_unprintable(text) == shown


@pytest.mark.parametrize(
    "name",
    [
        " http://alice:SECRET@host/a?token=SECRET",
        "alice:SECRET@host:80/a?SECRET",
        "host/a?token=SECRET",
        "host:80/a?token=SECRET@SECRET",
        "http:/alice:SECRET@host/a",
        "http:/SECRET@host/a",
        "http//SECRET@host/a",
        "http:\\\\alice:SECRET@host",
        "/home/me/http:/alice:SECRET/SECRET@host",
        "-train=s3://id:SECRET/+SECRET@bucket/a",
        "http://alice:SECRET SECRET\tSECRET@host/a",
        "alice@work.org:SECRET SECRET@SECRET@host/a",
        "http://alice:SECRET#SECRET?SECRET@host/a",
        "http://alice:SECRET')SECRET@host/a",
        "http://alice:SECRET%40host/a",
        "http://alice:SECRET",
        "http://host/a&token=SECRET",
    ],
)
@pytest.mark.parametrize("form", ["{}: No such file", "unknown word: {!r}", "an extra one ({})"])
def test_no_mistyped_url_shows_its_secret(name, form):
    error = W2VError(form.format(name))
    assert "SECRET" not in repr(error)
    assert sanitize_message(str(error)) == str(error)


@pytest.mark.parametrize(
    "message",
    [
        "me@work/part-?.txt: line 3: found 'bob@example.com'",
        "http://host:8000/a.gz: line 3: found bob@example.com",
        "http://[::1]:8000/a: the server answered 404",
        "logs/12:30:00.txt: w2v reads http://, https:// and s3://BUCKET/KEY",
        "shards/?/lang=en/*: unknown words: c#, what?, :/, a:b",
    ],
)
def test_other_messages_stay_as_they_are(message):
    assert str(W2VError(message)) == message


@pytest.mark.parametrize("name", ["10:30@2", "R&D=1", "a#b=1"])
def test_a_file_that_exists_keeps_its_name(tmp_path, name):
    (path := tmp_path / name).touch()
    assert sanitize_message(f"{path}: holds no words") == f"{path}: holds no words"


def test_a_traceback_shows_no_secret_of_a_mistyped_url():
    url = "alice:SECRET@host/a"
    with pytest.raises(W2VError) as failure:
        read_text(url)
    assert str(failure.value) == "alice:***@host/a: No such file or directory"
    assert "SECRET" not in "".join(traceback.format_exception(failure.value))


def test_an_excerpt_shows_no_start_of_a_password():
    assert truncate_text(f"alice:{'SECRET' * 20}@host/a.txt", 14) == "alice:***@host"


def test_any_handler_gets_a_log_that_is_fit_to_show(caplog):
    get_logger("w2v.example").warning("%d%%\nof %s", 5, "a\n\x1b[2J me:SECRET@host")
    assert caplog.messages == ["5%\nof a\\n\\x1b[2J me:***@host"]
