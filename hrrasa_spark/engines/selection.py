"""Which engine a call to the library gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import Engine, is_spark_frame
from hrrasa_spark.engines.local import LocalEngine
from hrrasa_spark.engines.spark.session import lasting_session


@contextmanager
def engine_for(data: Any, spark: Any, settings: Settings) -> Iterator[Engine]:
    """Spark for a Spark DataFrame, a session, or on request. It is released if the work fails."""
    if spark is not None and not hasattr(type(spark), "createDataFrame"):
        raise SettingsError(f"spark must be a SparkSession, and is a {type(spark).__name__}.")
    if is_spark_frame(data):
        spark = data.sparkSession
    elif settings.engine == "local":
        spark = None
    elif settings.engine == "spark" and spark is None:
        spark = lasting_session()

    # A caller's function may not bear threads, and a model has its own.
    is_serial = (
        settings.encoder not in (None, "builtin")
        or settings.output_similarity
        or settings.language
        or settings.language_model
    )
    engine: Engine = LocalEngine(1) if is_serial else LocalEngine()
    if spark is not None:
        from hrrasa_spark.engines.spark.engine import SparkEngine  # pyspark may not be installed

        engine = SparkEngine(spark, settings.scratch, settings.partitions)
    try:
        yield engine
    except BaseException:
        engine.release()
        raise
