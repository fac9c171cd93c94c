"""Choose the engine for a call to the library. The first of these rules that applies decides.

1. A Spark DataFrame is aggregated on its own session.
2. With `engine="local"`, the work is done in this process.
3. If the caller passes a session, it is used.
4. With `engine="spark"`, the process's session is used, and one is started if there is none.
5. Otherwise the work is done in this process.
"""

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
    """Yield the engine for this data. `spark` is the caller's session, or None.

    The engine is released only if the work fails, since a result goes on reading what the engine holds.
    """
    engine = _new_engine(_session_for(data, spark, settings), settings)
    try:
        yield engine
    except BaseException:
        engine.release()
        raise


def _session_for(data: Any, spark: Any, settings: Settings) -> Any:
    """Return the Spark session to run on, or None to run in this process."""
    if spark is not None and not hasattr(type(spark), "createDataFrame"):
        raise SettingsError(f"spark must be a SparkSession, and is a {type(spark).__name__}.")
    if is_spark_frame(data):
        return data.sparkSession
    if settings.engine == "local":
        return None
    if settings.engine == "spark" and spark is None:
        return lasting_session()
    return spark


def _new_engine(spark: Any, settings: Settings) -> Engine:
    if spark is not None:
        # The import waits until here, because pyspark may not be installed.
        from hrrasa_spark.engines.spark.engine import SparkEngine

        return SparkEngine(spark, settings.scratch, settings.partitions)
    if _needs_one_thread(settings):
        return LocalEngine(1)
    return LocalEngine()


def _needs_one_thread(settings: Settings) -> bool:
    """Say whether the run calls a user's function, which may not be thread-safe, or a threaded model."""
    has_own_encoder = settings.encoder not in (None, "builtin")
    return bool(has_own_encoder or settings.output_similarity or settings.language or settings.language_model)
