"""Opens a Parquet file, and translates pyarrow's exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from io import BytesIO
from typing import IO, Any

lazy import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from w2v.errors import W2VError

BUFFER_BYTES = 1 << 20  # without a buffer, pyarrow reads a row group's whole column at once


@contextmanager
def open_parquet(stream: IO[bytes], name: str, head: bytes = b"") -> Iterator[Any]:
    """Yield a `ParquetFile`. A stream that cannot seek is read into memory, after its `head`."""
    if not find_spec("pyarrow"):
        raise W2VError(f"{name}: reading Parquet needs pyarrow; run `pip install pyarrow`")
    stream = stream if stream.seekable() else BytesIO(head + stream.read())
    try:
        yield ParquetFile(
            stream, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        message = f"{name}: is a Parquet file that is damaged or cut short ({cause})"
        raise W2VError(message) from error
