"""An opened log, and the steps by which the driver finds and looks at its files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

import pyarrow as pa

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.engines.engine import Frame
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.listing import LogFile, list_files
from hrrasa_spark.readers.files.inspection import inspect, with_mappings
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.files.source import Source, reading
from hrrasa_spark.storage.filesystems import is_remote, storage_for

_LOOKS_AT_ONCE = 32


@dataclass(frozen=True)
class Log:
    frame: Frame
    mappings: Sequence[ColumnMapping]
    inputs: Sequence[str] = ()  # the files, folders and tables that it came from, in full
    source: str | None = None  # where every row is from, or what comes before its `source` column
    size: int | None = None  # in bytes of plain text, where Spark cannot tell
    is_typed: bool = True  # unlike a text file, whose every cell is text
    reopen: Callable[[Sequence[str]], Frame] | None = None  # with these columns too, as `more0` and so on

    @property
    def platforms(self) -> list[str]:
        return sorted({mapping.platform.name for mapping in self.mappings if mapping.platform})


def as_names(data: Any) -> list[str]:
    names = [data] if isinstance(data, str | os.PathLike) or not isinstance(data, list | tuple) else data
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(f"Expected a DataFrame, a path or a list of paths, and got {type(data).__name__}.")
    return [os.fspath(name) for name in names]


def find_files(names: Iterable[str], spark: Any) -> list[LogFile]:
    """Each file once, however many of the names cover it."""
    files = (file for name in names for file in list_files(name, storage_for(name, spark)))
    return list({file.path: file for file in files}.values())


def named(files: Iterable[LogFile]) -> list[str]:
    return sorted({file.named for file in files})


def inspect_all(files: Sequence[LogFile], request: ColumnRequest, spark: Any) -> list[Source]:
    if not (sources := look_at(files, request, spark)):
        raise InputError(f"{files[0].named} is empty.")
    return with_mappings(sources, request)


def look_at(files: Sequence[LogFile], request: ColumnRequest, spark: Any) -> list[Source]:
    """Many at a time on remote storage, where each look is mostly waiting."""
    open_file = opener(spark)

    def look(file: LogFile) -> Source | None:
        with reading(file.path, request.settings.encoding), open_file(file) as stream:
            return inspect(file, stream, request)

    with ThreadPoolExecutor(_LOOKS_AT_ONCE if any(is_remote(file.path) for file in files) else 1) as pool:
        return list(filter(None, pool.map(look, files)))


def read_on_driver(
    sources: Iterable[Source], schema: pa.Schema, spark: Any, carried: Mapping[str, str] | None = None
) -> Iterator[pa.Table]:
    open_file = opener(spark)
    for source in sources:
        with open_file(source.file) as stream:
            yield from source.read(stream, schema, carried or {})


def opener(spark: Any) -> Callable[[LogFile], IO[bytes]]:
    # A resolved path without a scheme is a local one, whatever Spark's default file system.
    storage = cache(lambda root: storage_for(root, spark if is_remote(root) else None))
    return lambda file: storage(file.root).open(file.path, file.size)
