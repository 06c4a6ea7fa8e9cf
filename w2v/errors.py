"""The expected errors, and the formatting of every message and log line.

A message that names a parameter is a t-string with the Python name in backticks, as in
t"`freeze=True` needs `init`". Each front end installs a formatter that spells it in its own terms,
such as "-freeze 1 needs -init". Interpolated values are never searched for backticks.
"""

import os
import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from string.templatelib import Interpolation, Template, convert

type Message = str | Template
# Takes a parameter's Python name and its value, which is "" if the message gives none.
type ParameterFormatter = Callable[[str, str], str]

# Characters that would command a terminal or reorder its line, and bytes that are not UTF-8.
UNPRINTABLE = "[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
# The password in user:password@host, even with blanks in it. A port, or ": " in prose, is none.
PASSWORD = r"(?<=\w:)(?!//|\s|\d+/)(?:(?!: )[^@]){1,256}@"
PARAMETER = r"`([a-z_]+)(?:=([^`]+))?`"


def _format_keyword(name: str, value: str) -> str:
    return f"`{name}={value}`" if value else f"`{name}`"


parameter_formatter = ContextVar[ParameterFormatter]("formatter", default=_format_keyword)


class W2VError(Exception):
    """Bad input or a failed resource. The command line exits with 1.

    The message is one line with the file, the position and the cause.
    """

    def __init__(self, message: Message) -> None:
        super().__init__(sanitize_message(format_message(message)))
        # A traceback shows the cause too, and an OSError quotes its path.
        if isinstance(cause := sys.exception(), OSError):
            path = str(cause.filename)
            if redact_credentials(path) != path:
                cause.filename = redact_credentials(path)


class SettingError(W2VError, ValueError):
    """A value out of range, or settings that conflict. The command line exits with 2.

    `parameter` is the Python name of the setting: by default the first that the message names.
    """

    def __init__(self, message: Message, parameter: str | None = None) -> None:
        super().__init__(message)
        literal = "\0".join(message.strings) if isinstance(message, Template) else ""
        match = re.search(PARAMETER, literal)
        self.parameter = parameter or (match[1] if match else None)


class TruncatedFileError(W2VError, EOFError):
    """A file that is shorter than its header states."""


def require(condition: bool, message: Message, parameter: str | None = None) -> None:
    """Raise `SettingError` unless `condition` is true."""
    if not condition:
        raise SettingError(message, parameter)


def format_parameter(name: str, value: object = "") -> str:
    """Spell a parameter, and its value if given, as the active front end does."""
    return parameter_formatter.get()(name, str(value))


def format_message(message: Message) -> str:
    """Render a t-string, with its parameters spelled by `format_parameter`."""
    if isinstance(message, str):
        return message
    values = map(_format_interpolation, message.interpolations)
    literal = "\0".join(message.strings)
    literal = re.sub(PARAMETER, lambda match: format_parameter(match[1], match[2] or ""), literal)
    return re.sub("\0", lambda _: next(values), literal)


def _format_interpolation(field: Interpolation[object]) -> str:
    if isinstance(field.value, Template):
        return format_message(field.value)
    return format(convert(field.value, field.conversion), field.format_spec)


def sanitize_message(message: str) -> str:
    """`message` with no credential and no control character, whatever argument it quotes."""
    message = re.sub(PASSWORD, lambda match: "".join(match[0].split()), message)
    return escape_unprintable(re.sub(r"\S+", _redact_word, message))


def truncate_text(text: str, max_length: int) -> str:
    """The start of `text` for a message. A plain cut could separate a password from its @."""
    return text if len(text) <= max_length else sanitize_message(text)[:max_length]


def escape_unprintable(text: str) -> str:
    """`text` with escapes, such as \\x1b, \\t and \\n, for control characters and invalid bytes."""
    if text.isprintable():
        return text
    return re.sub(UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def redact_credentials(name: str) -> str:
    """A URL without its user, password and query, even if it has lost its scheme or a slash."""
    # People paste secrets unescaped, so any @ may end a password and any ? may start a query.
    is_url = ":/" in name or "@" in name.partition(":")[2]
    address = re.split(r"[?#]|&(?=\w+=)" if is_url else r"[?#&](?=[\w.%-]+=)", name)[0]
    query = name.removeprefix(address)
    if login := re.search(r":/*|//", address):
        scheme, rest = address[: login.end()], address[login.end() :]
        if "@" in rest and "@" not in query:
            return f"{scheme}***@{rest.rpartition('@')[2]}"
        # After the host's colon, anything but a port is a password whose @ is missing.
        if "@" in query or (is_url and re.match(r"[^/:\[]*:(?!\d*(/|$))", rest)):
            return f"{scheme}***"
    return address if is_url or not query else f"{address}{query[0]}***"


def _redact_word(match: re.Match[str]) -> str:
    name = match[0].rstrip(":;,.)]'\"")
    redacted = redact_credentials(name)
    # A file that exists is no mistyped URL, and the user needs its real name.
    if redacted == name or os.path.lexists(name):
        return match[0]
    return redacted + match[0].removeprefix(name)
