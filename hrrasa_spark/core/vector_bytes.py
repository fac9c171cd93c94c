"""Pack vectors as raw bytes, so that they are quick to move.

The JVM and Arrow's `take` copy a list number by number, but they copy bytes in one go. A packed column is a
struct with one binary field, which is named after the type of the numbers, such as `float32`.
"""

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of


def packed(vectors: pa.Array, binary_type: pa.DataType) -> pa.Array:
    """Pack vectors as `binary` or `large_binary`. A null list becomes empty, and a null number NaN."""
    numbers = np.asarray(vectors.flatten())
    byte_lengths = np.asarray(vectors.value_lengths().fill_null(0), np.int64) * numbers.itemsize
    byte_offsets: Array = offsets_of(byte_lengths).astype(_offset_type(binary_type))
    buffers = [None, pa.py_buffer(byte_offsets), pa.py_buffer(numbers)]
    data = pa.Array.from_buffers(binary_type, len(vectors), buffers)
    return pa.StructArray.from_arrays([data], [numbers.dtype.name])


def unpacked(column: pa.Array) -> pa.Array:
    """Return a packed column as lists of numbers again, without copying the numbers."""
    number_type = np.dtype(column.type[0].name)
    data = column.field(0)
    _, offset_buffer, byte_buffer = data.buffers()
    # The column may be a slice, whose buffers also hold the rows before and after it.
    all_offsets: Array = np.frombuffer(offset_buffer, _offset_type(data.type))
    byte_offsets = all_offsets[data.offset : data.offset + len(data) + 1]
    own_bytes = np.frombuffer(byte_buffer or b"", np.uint8)[byte_offsets[0] : byte_offsets[-1]]
    offsets = (byte_offsets - byte_offsets[0]).astype(np.int64) // number_type.itemsize
    return pa.LargeListArray.from_arrays(offsets, own_bytes.view(number_type))


def with_packed_vectors(table: pa.Table, binary_type: pa.DataType) -> pa.Table:
    """Pack every column of the table that holds lists of floats."""
    for column in table.schema:
        if cells.is_vector(column.type) and pa.types.is_floating(column.type.value_type):
            table = cells.with_column(
                table, column.name, packed(cells.whole(table[column.name]), binary_type)
            )
    return table


def _offset_type(binary_type: pa.DataType) -> type:
    return np.int64 if pa.types.is_large_binary(binary_type) else np.int32
