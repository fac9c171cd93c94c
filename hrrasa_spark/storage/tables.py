"""A result's tables as folders of Parquet files."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.core.machine import cores, side_by_side
from hrrasa_spark.storage.filesystems import LocalStorage, Storage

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
    if isinstance(storage, LocalStorage):
        found = sum(pq.read_metadata(path).num_rows for path in _parts(storage, folder))
        if found != rows:
            raise ResultError(
                f"Spark wrote {rows:,} rows to {folder}, and the driver finds {found:,}. "
                "The output folder must be one that the driver and all the executors share."
            )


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
