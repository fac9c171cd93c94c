"""Unzip and decode the bytes of a file, and turn the failures of reading it into errors for the user."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from hrrasa_spark.core.errors import InputError


def is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("-", "").replace("_", "") == "utf8"


def unzipped(stream: IO[bytes], path: str) -> Any:
    """Return a stream of the file's contents, which are gunzipped if its name ends in `.gz`."""
    return gzip.GzipFile(fileobj=stream) if path.lower().endswith(".gz") else stream


def decoded(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    """Return a stream of text with its line breaks unchanged, and without UTF-8's byte order mark."""
    return io.TextIOWrapper(stream, "utf-8-sig" if is_utf8(encoding) else encoding, newline="")


def lines_starting_in(stream: IO[bytes], start: int, stop: int) -> IO[bytes]:
    """Return the whole lines whose first byte is in this range. Ranges that tile a file share no line."""
    stream.seek(max(start - 1, 0))
    if start:
        # Skip the rest of the line that has the previous byte, which belongs to an earlier range.
        start += len(stream.readline()) - 1
    if start >= stop:
        return io.BytesIO()
    # Finish the line that has the range's last byte.
    return io.BytesIO(stream.read(stop - start - 1) + stream.readline())


class KeptOpen(io.BufferedReader):
    """A view of a stream that stays open when a text reader over it is closed or garbage-collected."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)

    def close(self) -> None:
        """Leave the stream for whoever opened it to close."""


@contextmanager
def explaining_read_errors(path: str, encoding: str) -> Iterator[None]:
    """Turn a failure to read, unzip, decode or parse the file into an `InputError` that names it."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}). "
            "Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
