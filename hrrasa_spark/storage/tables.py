"""A result's tables as folders of Parquet files."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.storage.filesystems import LocalStorage, Storage

_ROWS_IN_A_FILE = 2_000_000


def write_table(frame: Any, storage: Storage, folder: str, rows: int) -> None:
    """A table that is already on the driver is written from there, without a Spark job."""
    if isinstance(frame, pa.Table):
        for number, start in enumerate(range(0, max(len(frame), 1), _ROWS_IN_A_FILE)):
            sink = pa.BufferOutputStream()
            pq.write_table(frame.slice(start, _ROWS_IN_A_FILE), sink)
            storage.write(f"{folder}/part-{number:05}.parquet", sink.getvalue().to_pybytes())
        return
    frame.write.parquet(storage.uri(folder))
    if isinstance(storage, LocalStorage):
        found = sum(pq.read_metadata(path).num_rows for path in _parts(storage, folder))
        if found != rows:
            raise ResultError(
                f"Spark wrote {rows:,} rows to {folder}, and the driver finds {found:,}. "
                "The output folder must be one that the driver and all the executors share."
            )


def read_table(storage: Storage, folder: str, spark: Any = None, columns: list[str] | None = None) -> Any:
    """On Spark if there is a session, and otherwise on the driver."""
    paths = _parts(storage, folder)
    if not paths:
        raise ResultError(f"{folder} has no Parquet files, though the manifest lists it.")
    if spark is not None:
        frame = spark.read.parquet(storage.pattern(folder))
        return frame if columns is None else frame[columns]
    tables = []
    for path in paths:
        try:
            with storage.open(path) as stream:
                tables.append(
                    pq.ParquetFile(stream).read(columns, use_threads=False).replace_schema_metadata()
                )
        except (OSError, pa.ArrowException) as error:
            raise ResultError(f"Cannot read {path}: {error}") from error
    return pa.concat_tables(tables)


def _parts(storage: Storage, folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in storage.children(folder) if name.startswith("part-")]
