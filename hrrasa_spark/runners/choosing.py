"""Which runner a log gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hrrasa_spark.config import Settings
from hrrasa_spark.runners.base import Runner, is_spark_frame
from hrrasa_spark.runners.local import LocalRunner


@contextmanager
def runner_for(data: Any, spark: Any, settings: Settings) -> Iterator[Runner]:
    """The runner that suits the data. If the work fails, whatever it holds is released."""
    runner: Runner = LocalRunner()
    if spark is not None or is_spark_frame(data):
        from hrrasa_spark.runners.spark import SparkRunner  # pyspark may not be installed

        session = data.sparkSession if is_spark_frame(data) else spark
        runner = SparkRunner(session, settings.scratch, settings.partitions)
    try:
        yield runner
    except BaseException:
        runner.release()
        raise
