"""A result's tables as folders of Parquet files."""

import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.core.machine import cores, side_by_side
from hrrasa_spark.storage.filesystems import LocalStorage, Storage

_SHARED = "The output folder must be one that the driver and all the executors share."
_ROWS_IN_A_FILE = 250_000


def write_table(frame: Any, storage: Storage, folder: str, rows: int) -> None:
    """A table that is already on the driver is written from there, without a Spark job."""
    if isinstance(frame, pa.Table):
        pieces = (
            frame.slice(start, _ROWS_IN_A_FILE) for start in range(0, max(len(frame), 1), _ROWS_IN_A_FILE)
        )
        for number, data in enumerate(side_by_side(_as_parquet, pieces, cores())):
            storage.write(f"{folder}/part-{number:05}.parquet", data)
        return
    frame.write.parquet(storage.uri(folder))
    if isinstance(storage, LocalStorage) and rows != sum(
        pq.read_metadata(path).num_rows for path in _parts(storage, folder)
    ):
        raise ResultError(f"The driver does not find all that Spark wrote to {folder}. {_SHARED}")


def write_part(table: pa.Table, folder: str) -> str:
    """On an executor, under a name of its own, since Spark may try one task twice."""
    if not os.path.isdir(folder):
        raise ResultError(f"An executor finds no {folder}. {_SHARED}")
    Path(folder, name := uuid.uuid4().hex).write_bytes(_as_parquet(table))
    return name


def keep_parts(folder: str, names: Iterable[str]) -> None:
    """Those that the tasks which succeeded wrote."""
    for stale in set(os.listdir(folder)) - set(names := sorted(names)):
        Path(folder, stale).unlink()
    for number, name in enumerate(names):
        Path(folder, name).rename(f"{folder}/part-{number:05}.parquet")


def _as_parquet(table: pa.Table) -> bytes:
    """Measurements seldom repeat, and looking them up in a dictionary took half of the time."""
    sink, repeating = (
        pa.BufferOutputStream(),
        [each.name for each in table.schema if each.type != pa.float64()],
    )
    pq.write_table(table, sink, use_dictionary=repeating)
    return bytes(sink.getvalue().to_pybytes())


def read_table(storage: Storage, folder: str, spark: Any = None, columns: Sequence[str] | None = None) -> Any:
    """On Spark if there is a session. Otherwise on the driver, with just those `columns` that it has."""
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

    return pa.concat_tables(side_by_side(read, paths, cores()))


def _parts(storage: Storage, folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in storage.children(folder) if name.startswith("part-")]
