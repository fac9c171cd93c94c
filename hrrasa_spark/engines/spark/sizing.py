"""How many partitions to use. Each costs a Python task in every round, so fewer is faster."""

import contextlib
import io
import math
import re
from collections import Counter
from typing import Any

from pyspark.sql import functions as sql

from hrrasa_spark.storage.filesystems import is_connect

_INPUT_BYTES_EACH = 128 * 2**20
_ANSWERS_EACH_IN_ROUNDS = 5_000_000
_BYTES_IN_A_BATCH = 256 * 2**20
_SOURCE_SIZE = re.compile(r"Relation.*sizeInBytes=([\d.]+) ([KMGTP]?)i?B")


def cores(spark: Any) -> int:
    if not is_connect(spark):
        return int(spark.sparkContext.defaultParallelism)
    return int(spark.range(100_000).select(sql.spark_partition_id()).tail(1)[0][0]) + 1


def source_bytes(frame: Any) -> float:
    """The size of the files and tables that a frame reads, or 0 if Spark does not know it."""
    with contextlib.redirect_stdout(io.StringIO()) as plan:
        frame.explain("cost")  # the one way to the optimiser's sizes that Spark Connect has too
    sizes = _SOURCE_SIZE.findall(plan.getvalue())
    return sum(float(number) * 1024.0 ** " KMGTP".index(unit or " ") for number, unit in sizes)


def partitions(size: float, cores: int) -> int:
    """Whole waves of tasks for an input of this many bytes."""
    return _waves(size / _INPUT_BYTES_EACH, cores)


def partitions_for_rounds(answers: int, cores: int) -> int:
    return _waves(answers / _ANSWERS_EACH_IN_ROUNDS, cores)


def partitions_for_batches(size: float) -> int:
    """For this many bytes, where a whole partition may be one Arrow batch."""
    return math.ceil(size / _BYTES_IN_A_BATCH)


def bytes_by_partition(blobs: Any) -> list[int]:
    size = sum(sql.length(blobs[name]).cast("long") for name in blobs.columns)
    totals: Counter[int] = Counter()
    for partition, each in blobs.select(sql.spark_partition_id(), size).collect():
        totals[partition] += each
    return list(totals.values())


def _waves(tasks: float, cores: int) -> int:
    return cores * max(1, math.ceil(tasks / cores))
