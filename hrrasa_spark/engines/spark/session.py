"""A Spark session: the one that the process is given, or else a quiet local one."""

import atexit
import importlib.util
import logging
import os
import re
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from hrrasa_spark.core.errors import SetupError
from hrrasa_spark.core.machine import memory_bytes

# Set by spark-submit, for Spark Connect, and by Databricks.
_GIVEN_BY = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
_MEMORY_SHARE = 0.4  # for the JVM: the Python workers need the rest
_JVM_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UseParallelGC",
    "-XX:MaxNewSize=512m",  # memory that is reused is far quicker than memory that is touched anew
    "-XX:+UseTransparentHugePages",
    "-XX:TieredStopAtLevel=1",  # it only moves bytes, so its optimising compiler costs more than it saves
    "-XX:MetaspaceSize=256m",  # or loading Spark's classes sets off full collections
)


def is_installed() -> bool:
    return bool(importlib.util.find_spec("pyspark"))


def is_given() -> bool:
    """Whether there is a session to be had without starting one."""
    sql = sys.modules.get("pyspark.sql")
    return any(name in os.environ for name in _GIVEN_BY) or bool(sql and sql.SparkSession.getActiveSession())


@contextmanager
def job_session(overrides: Mapping[str, str], meanwhile: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """A session that is given is used as it is, and left running."""
    if not is_installed():
        raise SetupError(
            "Spark is not installed. Install the extra [spark]: "
            "run `pip install '.[spark]'` in the project's folder."
        )
    from pyspark.sql import SparkSession

    meanwhile()
    if is_given():
        if overrides:
            raise SetupError("--spark-conf is for the local session only. Pass it to spark-submit as --conf.")
        yield SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()
        return
    conf = local_conf() | dict(overrides)
    is_here = conf["spark.master"].startswith("local")
    if is_here and sys.platform == "linux":  # elsewhere NumPy need not survive a fork
        conf.setdefault("spark.python.daemon.module", f"{__package__}.daemon")
    with local_session(conf) as spark:
        if is_here:
            threading.Thread(target=_warm_up, args=[spark], daemon=True).start()
        yield spark


def _warm_up(spark: Any) -> None:
    """Start Python's side of Spark on a core that is idle while the driver plans the first pass."""
    with suppress(Exception):  # the job may be refused, and Spark stopped, before this ends
        spark.range(0, 1, 1, 1).mapInPandas(lambda frames: frames, "id long").collect()


def lasting_session() -> Any:
    """For the library, whose Spark DataFrames outlive the call. One that is started ends with the process."""
    sessions = ExitStack()
    atexit.register(sessions.close)
    return sessions.enter_context(job_session({}))


@contextmanager
def local_session(conf: Mapping[str, str]) -> Iterator[Any]:
    from pyspark.sql import SparkSession

    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        where = f"in JAVA_HOME, {home}" if home else "on the PATH"
        raise SetupError(
            f"Spark needs Java 17 or 21, and there is no java {where}. Install it, or set JAVA_HOME."
        )
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    warnings.filterwarnings("ignore", module="pyspark")
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j.clientserver"):
        logging.getLogger(name).disabled = True
    builder = SparkSession.builder.appName("hrrasa-spark").config(map=dict(conf))
    with tempfile.TemporaryFile() as chatter:
        try:
            with _children_writing_to(chatter):
                spark = builder.getOrCreate()
        except Exception as error:
            chatter.seek(0)
            said = chatter.read().decode(errors="replace") + str(error)
            cause = re.search(r".*(Exception|Error|Invalid).*", said)
            raise SetupError(
                f"Spark did not start. It needs Java 17 or 21. It said: {cause[0] if cause else error}"
            ) from error
    try:
        yield spark
    finally:
        with suppress(Exception):  # Ctrl-C reaches the JVM too, and it may have gone already
            spark.stop()


def local_conf() -> dict[str, str]:
    """All the cores and a share of the memory, with nothing open to the network."""
    return {
        "spark.master": "local[*]",
        "spark.driver.memory": f"{max(1024, int(memory_bytes() * _MEMORY_SHARE) // 2**20)}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.extraJavaOptions": " ".join(_JVM_OPTIONS),
        "spark.sql.session.timeZone": "UTC",  # as in-process
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.adaptive.enabled": "false",  # the job sizes its own partitions
        "spark.sql.inMemoryColumnarStorage.compressed": "false",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",  # a job is no quicker here
        "spark.sql.execution.arrow.maxBytesPerBatch": "4000000",  # Python starts while the JVM sends more
        "spark.sql.ui.explainMode": "simple",
        "spark.shuffle.compress": "false",  # it crosses no network
        "spark.shuffle.checksum.enabled": "false",
        "spark.sql.shuffle.orderIndependentChecksum.enabled": "false",
        "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "false",
        "spark.buffer.size": str(2**20),
        # Or glibc hands the kernels' temporary arrays back to the system, and faults them in again.
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    }


@contextmanager
def _children_writing_to(file: IO[bytes]) -> Iterator[None]:
    """The JVM and its Python workers keep the stderr that they start with."""
    ours = os.dup(2)
    os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(ours, 2)
        os.close(ours)
