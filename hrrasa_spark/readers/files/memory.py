"""Estimate, before any row is read, whether a log can be aggregated in this machine's memory.

The estimate is the log's unpacked size times a rough factor. It allows for the worst case, which is a log
whose tasks are shuffled, because that has to be held whole.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from hrrasa_spark.core.machine import memory_bytes
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.memory import memory_factor
from hrrasa_spark.readers.files.listing import GZIP_RATIO, LogFile

# A run in this process may count on this share of the machine's memory. The rest is for other programs.
_USABLE_SHARE = 0.6
# A run takes about this many bytes of memory for each unpacked byte of its log.
_MEMORY_PER_BYTE = 8
# Vectors take less, because they are not parsed or indexed.
_MEMORY_PER_VECTOR_BYTE = 1.5
# Parquet's dictionaries hide how much text a column unpacks to, so each value counts as at least this much.
_LEAST_BYTES_PER_VALUE = 24
_BYTES_PER_FLOAT = {"FLOAT": 4, "DOUBLE": 8}


def memory_shortfall(files: Iterable[LogFile], settings: Settings) -> str | None:
    """Return a clause that says why the files will not fit in memory, or None if they will."""
    needed = memory_factor(settings) * sum(map(_memory_for_file, set(files)))
    usable = _USABLE_SHARE * memory_bytes()
    if needed <= usable:
        return None
    return f"the log would take {needed / 2**30:,.1f} GB of memory, with {usable / 2**30:,.1f} GB to spare"


def _memory_for_file(file: LogFile) -> float:
    if file.path.lower().endswith((".parquet", ".pq")):
        with suppress(OSError, ValueError):  # The reader will say what is wrong with the file.
            return _memory_for_parquet(file.path)
    is_gzipped = file.path.lower().endswith(".gz")
    return _MEMORY_PER_BYTE * file.size * (GZIP_RATIO if is_gzipped else 1)


def _memory_for_parquet(path: str) -> float:
    """Add up the estimates for the column chunks that the file's footer lists."""
    import pyarrow.parquet as pq

    footer = pq.read_metadata(path)
    row_groups = map(footer.row_group, range(footer.num_row_groups))
    return sum(_memory_for_column(group.column(i)) for group in row_groups for i in range(group.num_columns))


def _memory_for_column(column: Any) -> float:
    holds_vectors = column.physical_type in _BYTES_PER_FLOAT and ".list." in column.path_in_schema
    if holds_vectors:
        return _MEMORY_PER_VECTOR_BYTE * column.num_values * _BYTES_PER_FLOAT[column.physical_type]
    return _MEMORY_PER_BYTE * max(column.total_uncompressed_size, column.num_values * _LEAST_BYTES_PER_VALUE)
