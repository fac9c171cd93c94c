"""An opened log, and the steps by which the driver finds, inspects and reads files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

import pyarrow as pa

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.engines.engine import Frame
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.inspection import inspect, with_mappings
from hrrasa_spark.readers.files.listing import LogFile, list_files
from hrrasa_spark.readers.files.source import Source
from hrrasa_spark.readers.files.streams import explaining_read_errors
from hrrasa_spark.storage.filesystems import Storage, is_remote, storage_for

# Inspecting a remote file is mostly waiting, so this many are inspected at a time, however few the cores.
_REMOTE_INSPECTION_THREADS = 32


@dataclass(frozen=True)
class Log:
    """A log that is ready for an engine to read.

    Attributes:
        frame: The answers, one to a row, with columns named by role.
        mappings: The roles of the columns of each file, or of the one frame.
        inputs: The full names of the files, folders and tables that the log came from.
        source: Where every row is from or, if the frame has a `source` column, the text that goes before it.
        size: The log's unpacked size in bytes, where Spark cannot tell it from the frame.
        is_typed: Whether the cells have their own types. Every cell of a text file is text.
        reopen: Opens the log again with some more of its columns, as the roles `more0`, `more1` and so on.
    """

    frame: Frame
    mappings: Sequence[ColumnMapping]
    inputs: Sequence[str] = ()
    source: str | None = None
    size: int | None = None
    is_typed: bool = True
    reopen: Callable[[Sequence[str]], Frame] | None = None

    @property
    def platforms(self) -> list[str]:
        """The names of the platforms that the log was exported from."""
        return sorted({mapping.platform.name for mapping in self.mappings if mapping.platform})


def as_names(data: Any) -> list[str]:
    """Return a path, or a list of paths, as a list of strings."""
    names = data if isinstance(data, list | tuple) else [data]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(f"Expected a DataFrame, a path or a list of paths, and got {type(data).__name__}.")
    return [os.fspath(name) for name in names]


def find_files(names: Iterable[str], spark: Any) -> list[LogFile]:
    """List the files that these names cover. A file that several of them cover is listed once."""
    files = (file for name in names for file in list_files(name, storage_for(name, spark)))
    return list({file.path: file for file in files}.values())


def named_paths(files: Iterable[LogFile]) -> list[str]:
    """Return the files and folders that the user named, or that their globs matched."""
    return sorted({file.named_path for file in files})


def mapped_sources(files: Sequence[LogFile], request: ColumnRequest, spark: Any) -> list[Source]:
    """Inspect the files, and find the requested columns in each."""
    sources = inspect_files(files, request, spark)
    if not sources:
        raise InputError(f"{files[0].named_path} is empty.")
    return with_mappings(sources, request)


def inspect_files(files: Sequence[LogFile], request: ColumnRequest, spark: Any) -> list[Source]:
    """Describe each file that is not empty, without yet giving its columns their roles."""
    open_file = _file_opener(spark)

    def inspect_file(file: LogFile) -> Source | None:
        with explaining_read_errors(file.path, request.settings.encoding), open_file(file) as stream:
            return inspect(file, stream, request)

    threads = _REMOTE_INSPECTION_THREADS if any(is_remote(file.path) for file in files) else 1
    with ThreadPoolExecutor(threads) as pool:
        return [source for source in pool.map(inspect_file, files) if source is not None]


def read_on_driver(
    sources: Iterable[Source], schema: pa.Schema, spark: Any, extra: Mapping[str, str] | None = None
) -> Iterator[pa.Table]:
    """Open each source in turn in this process, and yield what `Source.read` does."""
    open_file = _file_opener(spark)
    for source in sources:
        with open_file(source.file) as stream:
            yield from source.read(stream, schema, extra or {})


def _file_opener(spark: Any) -> Callable[[LogFile], IO[bytes]]:
    """Make a function that opens files, and that looks up the file system of each root only once."""

    @cache
    def storage_of(root: str) -> Storage:
        # A resolved path without a scheme is a local one, whatever Spark's default file system is.
        return storage_for(root, spark if is_remote(root) else None)

    return lambda file: storage_of(file.root).open(file.path, file.size)
