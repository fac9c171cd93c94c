"""Measure Spark's floor, which is the time that Spark takes when the job computes nothing.

    python -m scripts.bench.floor          Start Spark, and run one empty pandas UDF.
    python -m scripts.bench.floor LOG      Start Spark, shuffle the log by task, and feed an empty UDF.
    python -m scripts.bench.floor rounds   Time a round that has no blocks and does nothing.

The session has the job's own tuning and partitions.
"""

import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

from hrrasa_spark.engines.spark.session import job_session, local_conf, local_session

_TIMED_ROUNDS = 100
# A UDF must declare the schema of its output, even if it returns no rows.
_SCHEMA = "n long"


def _discard(batches: Iterator[Any]) -> Iterator[Any]:
    """Receive every batch, and yield nothing."""
    for _ in batches:
        pass
    yield from ()


def _run_empty_udf() -> None:
    with local_session(local_conf()) as spark:
        spark.range(2).mapInPandas(_discard, _SCHEMA).collect()


def _shuffle_log(path: str) -> None:
    with local_session(local_conf()) as spark:
        # The import is made here, so that the other two floors do not pay for it.
        from hrrasa_spark.engines.spark import sizing

        log = spark.read.parquet(path)
        partitions = sizing.partitions(sizing.source_bytes(log), sizing.cores(spark))
        log.repartition(partitions, "task").mapInArrow(_discard, _SCHEMA).collect()


def _report_empty_round() -> None:
    """Print the median time of an empty round, in the form that `measure` reads."""
    # The job's own session is used, because it is quicker than a plain one to reuse its Python workers.
    with job_session({}) as spark:
        print("CALL", median(_time_empty_round(spark) for _ in range(_TIMED_ROUNDS)))


def _time_empty_round(spark: Any) -> float:
    """Time what every round must do: broadcast, run a pandas UDF on each core, and collect."""
    started = time.perf_counter()
    broadcast = spark.sparkContext.broadcast(0)
    spark.range(spark.sparkContext.defaultParallelism).mapInPandas(_discard, _SCHEMA).toArrow()
    broadcast.destroy()
    return time.perf_counter() - started


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments:
        _run_empty_udf()
    elif arguments == ["rounds"]:
        _report_empty_round()
    else:
        _shuffle_log(arguments[0])


if __name__ == "__main__":
    main()
