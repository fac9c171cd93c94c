"""A result's tables as folders of Parquet files."""

import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.core.machine import cores, thread_map
from hrrasa_spark.storage.filesystems import LocalStorage, Storage

_SHARED = "The output folder must be one that the driver and all the executors share."
_ROWS_IN_A_FILE = 250_000  # The driver encodes several files of this size side by side.


def write_table(frame: Any, storage: Storage, folder: str, rows: int) -> None:
    """Write a table that has this many rows. One that is on the driver is written without a Spark job."""
    if isinstance(frame, pa.Table):
        pieces = (
            frame.slice(start, _ROWS_IN_A_FILE) for start in range(0, max(len(frame), 1), _ROWS_IN_A_FILE)
        )
        for number, data in enumerate(thread_map(_as_parquet, pieces, cores())):
            storage.write(f"{folder}/part-{number:05}.parquet", data)
        return
    frame.write.parquet(storage.uri(folder))
    if isinstance(storage, LocalStorage) and rows != sum(
        pq.read_metadata(path).num_rows for path in _parts(storage, folder)
    ):
        raise ResultError(f"The driver does not find all that Spark wrote to {folder}. {_SHARED}")


def write_part(table: pa.Table, folder: str) -> str:
    """Write one file from an executor, and return its name. That is random, since Spark may retry a task."""
    if not os.path.isdir(folder):
        raise ResultError(f"An executor finds no {folder}. {_SHARED}")
    name = uuid.uuid4().hex
    Path(folder, name).write_bytes(_as_parquet(table))
    return name


def keep_parts(folder: str, names: Iterable[str]) -> None:
    """Give the files that successful tasks wrote their final names, and delete any that failed ones left."""
    names = sorted(names)
    for stale in set(os.listdir(folder)) - set(names):
        Path(folder, stale).unlink()
    for number, name in enumerate(names):
        Path(folder, name).rename(f"{folder}/part-{number:05}.parquet")


def _as_parquet(table: pa.Table) -> bytes:
    """Floats seldom repeat, so they get no dictionary. Building one for them takes half of the time."""
    sink = pa.BufferOutputStream()
    repeating = [column.name for column in table.schema if column.type != pa.float64()]
    pq.write_table(table, sink, use_dictionary=repeating)
    return bytes(sink.getvalue().to_pybytes())


def read_table(storage: Storage, folder: str, spark: Any = None, columns: Sequence[str] | None = None) -> Any:
    """Read a table on Spark if there is a session, and otherwise on the driver, with only some `columns`."""
    paths = _parts(storage, folder)
    if not paths:
        raise ResultError(f"{folder} has no Parquet files, though the manifest lists it.")
    if spark is not None:
        return spark.read.parquet(storage.pattern(folder))

    def read(path: str) -> pa.Table:
        try:
            with storage.open(path) as stream:
                return pq.ParquetFile(stream).read(columns, use_threads=False).replace_schema_metadata()
        except (OSError, pa.ArrowException) as error:
            raise ResultError(f"Cannot read {path}: {error}") from error

    return pa.concat_tables(thread_map(read, paths, cores()))


def _parts(storage: Storage, folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in storage.children(folder) if name.startswith("part-")]
