"""The Spark engine's UDFs, which run on the executors."""

import gc
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.engines.engine import Part, merged
from hrrasa_spark.engines.spark import blobs
from hrrasa_spark.engines.spark.batching import whole_tasks

Loader = Callable[[], Any]  # gives the function that the driver shipped


def load_broadcast(broadcast: Any) -> Any:
    return load_payload(broadcast.value)


def load_payload(payload: bytes) -> Any:
    function = blobs.loads(payload)
    _freeze_imports()
    return function


@cache
def _freeze_imports() -> None:
    """Spark collects garbage after every task, and walking pandas and SciPy took a fifth of each round."""
    gc.freeze()


def _as_row(part: Part, makes: Sequence[str], key: bytes) -> pa.RecordBatch:
    columns = []
    for name in makes:
        data = blobs.dumps(part.pop(name), key)
        ends = pa.py_buffer(np.array([0, len(data)], np.int32))
        columns.append(pa.Array.from_buffers(pa.binary(), 1, [None, ends, pa.py_buffer(data)]))
    return pa.RecordBatch.from_arrays(columns, list(makes))


def _applied(load: Loader, key: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    function = load()
    for batch in batches:
        for row in zip(*batch.columns, strict=True):
            yield function(*(blobs.loads(cell.as_buffer(), key) for cell in row))


def make_from_tasks(
    load: Loader, key: bytes, makes: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    return (_as_row(part, makes, key) for part in map(load(), whole_tasks(batches)))


def make_from_parts(
    load: Loader, key: bytes, makes: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    return (_as_row(part, makes, key) for part in _applied(load, key, batches))


def rows_from_parts(load: Loader, key: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for table in _applied(load, key, batches):
        yield from table.to_batches()


def map_rows(load: Loader, names: list[str], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    function = load()
    for batch in batches:
        yield from function(pa.Table.from_arrays(batch.columns, names)).to_batches()


def as_one_cell(table: pa.Table) -> pa.Table:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return pa.table({"rows": [sink.getvalue().to_pybytes()]})


def merge_partition(
    load: Loader, key: bytes, pieces: int, frames: Iterable[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    function = load()
    values: list[Any] = []
    for frame in frames:
        for row in frame.to_numpy():
            _add(values, function(*(blobs.loads(cell, key) for cell in row)), most=64)
    if values:
        yield _piece_rows(dict(enumerate(merged(values).split(pieces))))


def merge_pieces(load: Loader, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    held: dict[int, list[Any]] = defaultdict(list)
    for frame in frames:
        for piece, value in frame.to_numpy():
            _add(held[piece], pickle.loads(value), most=16)
    if held:
        yield _piece_rows({piece: load()(merged(values)) for piece, values in held.items()})


def _add(values: list[Any], value: Any, most: int) -> None:
    values.append(value)
    if len(values) > most:
        values[:] = [merged(values)]


def _piece_rows(values: dict[int, Any]) -> pd.DataFrame:
    pickles = [pickle.dumps(value, protocol=5) for value in values.values()]
    return pd.DataFrame({"piece": np.array(list(values), np.int32), "value": pickles})
