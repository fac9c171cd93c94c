"""Whether a log's files can be aggregated in this machine's memory, judged before any is read."""

import math
from collections.abc import Iterable
from contextlib import suppress

from hrrasa_spark.core.machine import memory_bytes
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.readers.files.listing import LogFile

_MEMORY_SHARE = 0.6  # of the machine's, that a run in-process may count on
_FOR_A_BYTE = 8  # of memory, for each of a log once it is unpacked
_FOR_AN_EMBEDDINGS_BYTE = 1.5
_FOR_A_SETTING = {"fuse": 1.4, "keep_embeddings": 4}
_GZIP_RATIO = 4
_BYTES_IN_A_VALUE = 24  # at least, in Parquet, whose dictionaries hide how much text a column unpacks to
_FLOAT_BYTES = {"FLOAT": 4, "DOUBLE": 8}


def memory_shortfall(files: Iterable[LogFile], settings: Settings) -> str | None:
    """Why they cannot, if so. It allows for a shuffled log, which has to be held whole."""
    more = math.prod(factor for name, factor in _FOR_A_SETTING.items() if getattr(settings, name))
    wanted, memory = more * sum(map(_memory_for, set(files))), _MEMORY_SHARE * memory_bytes()
    if wanted <= memory:
        return None
    return f"the log would take {wanted / 2**30:,.1f} GB of memory, with {memory / 2**30:,.1f} GB to spare"


def _memory_for(file: LogFile) -> float:
    if file.path.lower().endswith((".parquet", ".pq")):
        import pyarrow.parquet as pq

        with suppress(OSError, ValueError):  # the reader will say what is wrong with it
            footer = pq.read_metadata(file.path)
            groups = map(footer.row_group, range(footer.num_row_groups))
            columns = (group.column(i) for group in groups for i in range(group.num_columns))
            return sum(
                _FOR_AN_EMBEDDINGS_BYTE * each.num_values * _FLOAT_BYTES[each.physical_type]
                if each.physical_type in _FLOAT_BYTES and ".list." in each.path_in_schema
                else _FOR_A_BYTE * max(each.total_uncompressed_size, each.num_values * _BYTES_IN_A_VALUE)
                for each in columns
            )
    return _FOR_A_BYTE * file.size * (_GZIP_RATIO if file.path.lower().endswith(".gz") else 1)
