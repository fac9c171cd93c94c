"""What Spark costs before the job does anything.

    python -m scripts.bench.floor          start, and run one empty pandas UDF
    python -m scripts.bench.floor LOG      start, read, shuffle by task and feed an empty UDF
    python -m scripts.bench.floor rounds   time a round that has no blocks and does nothing

The session has the job's own tuning and partitions.
"""

import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

from hrrasa_spark.engines.spark.session import job_session, local_conf, local_session


def nothing(batches: Iterator[Any]) -> Iterator[Any]:
    for _ in batches:
        pass
    yield from ()


def _empty_round(spark: Any) -> float:
    started, beta = time.perf_counter(), spark.sparkContext.broadcast(0)
    spark.range(spark.sparkContext.defaultParallelism).mapInPandas(nothing, "n long").toArrow()
    beta.destroy()
    return time.perf_counter() - started


def main() -> None:
    if sys.argv[1:] == ["rounds"]:
        with job_session({}) as spark:  # whose Python workers are as quick to reuse as the job's
            print("CALL", median(_empty_round(spark) for _ in range(100)))
        return
    with local_session(local_conf()) as spark:
        if len(sys.argv) == 1:
            spark.range(2).mapInPandas(nothing, "n long").collect()
            return
        from hrrasa_spark.engines.spark import sizing

        log = spark.read.parquet(sys.argv[1])
        partitions = sizing.partitions(sizing.source_bytes(log), sizing.cores(spark))
        log.repartition(partitions, "task").mapInArrow(nothing, "n long").collect()


if __name__ == "__main__":
    main()
