"""The library's loggers."""

import logging
from string.templatelib import Template

from w2v.errors import format_message, sanitize_message


def get_logger(name: str) -> logging.Logger:
    """A logger that renders t-strings and sanitizes its records, whichever handler gets them."""
    logger = logging.getLogger(name)
    logger.addFilter(_sanitize_record)  # a parent's filters would not see its records
    return logger


def _sanitize_record(record: logging.LogRecord) -> bool:
    if isinstance(record.msg, Template):
        literal, text = "".join(record.msg.strings), format_message(record.msg)
    else:
        literal, text = str(record.msg), record.getMessage()
    # Keep the line breaks of the format string, and escape those of its arguments.
    lines = text.split("\n", literal.count("\n"))
    record.msg, record.args = "\n".join(map(sanitize_message, lines)), ()
    return True
