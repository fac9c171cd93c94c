"""Choose how many partitions Spark should use.

Every partition costs one Spark task, with a call into Python, in every round of a fit. So fewer partitions
are faster, as long as every core has one and each fits in memory. A count is rounded up to a multiple of
the cores, so that no core is idle in the last wave of Spark tasks.
"""

import contextlib
import io
import math
import re
from collections import Counter
from typing import Any

from pyspark.sql import functions as sql

from hrrasa_spark.storage.filesystems import is_connect

# This is also the size at which Spark splits input files by default.
_INPUT_BYTES_PER_PARTITION = 128 * 2**20
# The rounds keep only a few numbers for each answer, so their partitions can hold many more answers.
_ANSWERS_PER_PARTITION_IN_ROUNDS = 5_000_000
# A partition that reaches Python as a single Arrow batch should be about this size, to fit in its memory.
_BYTES_IN_A_BATCH = 256 * 2**20
# A range of this many rows is longer than any cluster has cores, so none of its partitions is empty.
_PROBE_ROWS = 100_000

# This matches a source in a query plan, as in "Relation [...] parquet, Statistics(sizeInBytes=1.5 GiB)".
_SOURCE_SIZE = re.compile(r"Relation.*sizeInBytes=([\d.]+) ([KMGTP]?)i?B")
_BYTES_BY_PREFIX = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}


def cores(spark: Any) -> int:
    """Return the session's default parallelism, which is normally the number of cores in the cluster."""
    if not is_connect(spark):
        return int(spark.sparkContext.defaultParallelism)
    # Spark Connect has no context to ask, but it cuts a range into that many partitions.
    last_row = spark.range(_PROBE_ROWS).select(sql.spark_partition_id()).tail(1)[0]
    return int(last_row[0]) + 1


def source_bytes(frame: Any) -> float:
    """Return the size of the files and tables that a DataFrame reads, or 0 if Spark does not know it."""
    # Printing the plan is the only way to the optimiser's estimates that also works on Spark Connect.
    with contextlib.redirect_stdout(io.StringIO()) as plan:
        frame.explain("cost")
    sizes = _SOURCE_SIZE.findall(plan.getvalue())
    return sum(float(number) * _BYTES_BY_PREFIX[prefix] for number, prefix in sizes)


def partitions(size: float, cores: int) -> int:
    """Return the number of partitions for reading an input of this many bytes."""
    return _round_up_to_cores(size / _INPUT_BYTES_PER_PARTITION, cores)


def partitions_for_rounds(answers: int, cores: int) -> int:
    """Return the number of partitions for the rounds of a fit to this many answers."""
    return _round_up_to_cores(answers / _ANSWERS_PER_PARTITION_IN_ROUNDS, cores)


def partitions_for_batches(size: float) -> int:
    """Return how many partitions this many bytes need, if each may reach Python as one Arrow batch."""
    return math.ceil(size / _BYTES_IN_A_BATCH)


def bytes_by_partition(blobs: Any) -> list[int]:
    """Measure each partition that has rows, in a DataFrame whose columns are all binary. This runs a job."""
    row_bytes = sum(sql.length(blobs[name]).cast("long") for name in blobs.columns)
    totals: Counter[int] = Counter()
    for partition, size in blobs.select(sql.spark_partition_id(), row_bytes).collect():
        totals[partition] += size
    return list(totals.values())


def _round_up_to_cores(partitions: float, cores: int) -> int:
    """Round up to a positive multiple of the cores: 9.5 partitions on 4 cores → 12."""
    return cores * max(1, math.ceil(partitions / cores))
