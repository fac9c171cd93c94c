"""The Spark engine's UDFs, which run on the executors."""

import gc
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.engines.engine import merged
from hrrasa_spark.engines.spark import blobs
from hrrasa_spark.engines.spark.batching import whole_tasks

Loader = Callable[[], Any]  # It returns the function that the driver shipped.

# A UDF merges the values that it holds once it has more than this many, which bounds its memory.
_MOST_HELD_BY_PARTITION = 64
_MOST_HELD_BY_PIECE = 16


def load_broadcast(broadcast: Any) -> Any:
    return load_payload(broadcast.value)


def load_payload(payload: bytes) -> Any:
    function = blobs.loads(payload)
    _freeze_imports()
    return function


@cache
def _freeze_imports() -> None:
    """Spark collects garbage after every task. Walking pandas and SciPy would take a fifth of each round."""
    gc.freeze()


def _as_row(part: Any, key: bytes) -> pa.RecordBatch:
    """Pickle each slot of a part. Each is taken out of the part as that is done, which frees its memory."""
    names, columns = [slot.name for slot in fields(part)], []
    for name in names:
        data = blobs.dumps(vars(part).pop(name), key)
        ends = pa.py_buffer(np.array([0, len(data)], np.int32))
        columns.append(pa.Array.from_buffers(pa.binary(), 1, [None, ends, pa.py_buffer(data)]))
    return pa.RecordBatch.from_arrays(columns, names)


def _applied(load: Loader, key: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    """Call the shipped function on the unpickled slots of each part."""
    function = load()
    for batch in batches:
        for row in zip(*batch.columns, strict=True):
            yield function(*(blobs.loads(cell.as_buffer(), key) for cell in row))


def make_from_tasks(load: Loader, key: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Make a part of each batch of whole tasks in a partition that is sorted by task."""
    return (_as_row(part, key) for part in map(load(), whole_tasks(batches)))


def make_from_parts(load: Loader, key: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Make a new part from some slots of each existing one."""
    return (_as_row(part, key) for part in _applied(load, key, batches))


def rows_from_parts(load: Loader, key: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for table in _applied(load, key, batches):
        yield from table.to_batches()


def map_rows(load: Loader, names: list[str], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    function = load()
    for batch in batches:
        yield from function(pa.Table.from_arrays(batch.columns, names)).to_batches()


def as_one_cell(table: pa.Table) -> pa.Table:
    """Serialise a table into one binary cell, which reaches the driver with no Python object per value."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return pa.table({"rows": [sink.getvalue().to_pybytes()]})


def merge_partition(
    load: Loader, key: bytes, pieces: int, frames: Iterable[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """Merge the function's values over one partition's parts, and split the result into numbered pieces."""
    function = load()
    values: list[Any] = []
    for frame in frames:
        for row in frame.to_numpy():
            _add(values, function(*(blobs.loads(cell, key) for cell in row)), _MOST_HELD_BY_PARTITION)
    if values:
        yield _piece_rows(dict(enumerate(merged(values).split(pieces))))


def merge_pieces(load: Loader, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Merge the pieces that have the same number, and apply the shipped function to each result."""
    held: dict[int, list[Any]] = defaultdict(list)
    for frame in frames:
        for piece, value in frame.to_numpy():
            _add(held[piece], pickle.loads(value), _MOST_HELD_BY_PIECE)
    if held:
        yield _piece_rows({piece: load()(merged(values)) for piece, values in held.items()})


def _add(values: list[Any], value: Any, most: int) -> None:
    values.append(value)
    if len(values) > most:
        values[:] = [merged(values)]


def _piece_rows(values: dict[int, Any]) -> pd.DataFrame:
    pickles = [pickle.dumps(value, protocol=5) for value in values.values()]
    return pd.DataFrame({"piece": np.array(list(values), np.int32), "value": pickles})
