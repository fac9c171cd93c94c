"""Get a Spark session: the one that the process is given, or else a quiet local one.

Under spark-submit, Spark Connect or Databricks, or if the caller has started a session, that session is
used as it is and is left running. Otherwise a local session is started, tuned for this job, and stopped
afterwards. pyspark is imported inside the functions, because it may not be installed.
"""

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
from hrrasa_spark.core.machine import MALLOC_MMAP_BYTES, MALLOC_TRIM_BYTES, memory_bytes

# These environment variables show that the process runs under spark-submit, Spark Connect or Databricks.
_GIVEN_SESSION_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
# The JVM gets this share of the machine's memory, because the Python workers need the rest.
_JVM_MEMORY_SHARE = 0.4
_LEAST_JVM_MEBIBYTES = 1024  # This is Spark's own default.
_JVM_OPTIONS = (
    # Not every JVM knows all of the options below.
    "-XX:+IgnoreUnrecognizedVMOptions",
    # A batch job wants throughput from its garbage collector, and does not mind pauses.
    "-XX:+UseParallelGC",
    # A small young generation is reused, which is far quicker than touching memory for the first time.
    "-XX:MaxNewSize=512m",
    "-XX:+UseTransparentHugePages",
    # The JVM only moves bytes here, so its optimising compiler costs more than it saves.
    "-XX:TieredStopAtLevel=1",
    # With less room for classes, loading Spark's sets off full garbage collections.
    "-XX:MetaspaceSize=256m",
)
# These loggers print errors that are also raised, and that the job reports in its own words.
_NOISY_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j.clientserver")
_LINE_WITH_ERROR = re.compile(r".*(Exception|Error|Invalid).*")
_STDERR_DESCRIPTOR = 2


def is_installed() -> bool:
    """Say whether pyspark can be imported, without importing it."""
    return bool(importlib.util.find_spec("pyspark"))


def is_given() -> bool:
    """Say whether there is a session to be had without starting one."""
    if any(name in os.environ for name in _GIVEN_SESSION_VARIABLES):
        return True
    sql = sys.modules.get("pyspark.sql")  # No session can be active unless this has been imported.
    return bool(sql and sql.SparkSession.getActiveSession())


@contextmanager
def job_session(overrides: Mapping[str, str], meanwhile: Callable[[], None] = lambda: None) -> Iterator[Any]:
    """Yield the session that the process is given, or else a local one that is stopped afterwards.

    Args:
        overrides: Spark settings to put over `local_conf`. They are refused if the session is given.
        meanwhile: A function that is called after pyspark is imported and before the JVM starts.
            It can start a thread that makes use of the wait.
    """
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
    runs_on_this_machine = conf["spark.master"].startswith("local")
    # The daemon imports NumPy before it forks, which is not safe on other systems than Linux.
    if runs_on_this_machine and sys.platform == "linux":
        conf.setdefault("spark.python.daemon.module", f"{__package__}.daemon")
    with local_session(conf) as spark:
        if runs_on_this_machine:
            threading.Thread(target=_warm_up, args=[spark], daemon=True).start()
        yield spark


def lasting_session() -> Any:
    """Return a session for the library, whose Spark DataFrames must outlive the call that made them.

    If a session has to be started, it is stopped when the process ends.
    """
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    return cleanup.enter_context(job_session({}))


@contextmanager
def local_session(conf: Mapping[str, str]) -> Iterator[Any]:
    """Start a session with these settings that prints nothing, and stop it afterwards."""
    from pyspark.sql import SparkSession

    _require_java()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    warnings.filterwarnings("ignore", module="pyspark")
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).disabled = True

    spark = _start_quietly(SparkSession.builder.appName("hrrasa-spark").config(map=dict(conf)))
    try:
        yield spark
    finally:
        with suppress(Exception):  # Ctrl-C reaches the JVM too, so it may have gone already.
            spark.stop()


def local_conf() -> dict[str, str]:
    """Return the settings of the local session, which has all the cores and a share of the memory."""
    jvm_mebibytes = max(_LEAST_JVM_MEBIBYTES, int(memory_bytes() * _JVM_MEMORY_SHARE) // 2**20)
    return {
        "spark.master": "local[*]",
        "spark.driver.memory": f"{jvm_mebibytes}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.extraJavaOptions": " ".join(_JVM_OPTIONS),
        # The in-process engine reads times in UTC too.
        "spark.sql.session.timeZone": "UTC",
        # The session serves no web page, and leaves the terminal to the job.
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.ui.explainMode": "simple",
        # The job sizes its own partitions.
        "spark.sql.adaptive.enabled": "false",
        # On one machine, listing files in a Spark job is no quicker than listing them on the driver.
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
        # With small batches, Python starts its work while the JVM sends more.
        "spark.sql.execution.arrow.maxBytesPerBatch": "4000000",
        "spark.buffer.size": str(2**20),
        # No data crosses a network, so it is neither compressed nor checked.
        "spark.sql.inMemoryColumnarStorage.compressed": "false",
        "spark.shuffle.compress": "false",
        "spark.shuffle.checksum.enabled": "false",
        "spark.sql.shuffle.orderIndependentChecksum.enabled": "false",
        "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "false",
        # The Python workers keep freed memory, for the reason that `machine.keep_freed_memory` gives.
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(MALLOC_TRIM_BYTES),
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(MALLOC_MMAP_BYTES),
    }


def _require_java() -> None:
    """Refuse to go on if there is no `java` where Spark will look for it."""
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        where = f"in JAVA_HOME, {home}" if home else "on the PATH"
        raise SetupError(
            f"Spark needs Java 17 or 21, and there is no java {where}. Install it, or set JAVA_HOME."
        )


def _start_quietly(builder: Any) -> Any:
    """Start a session with the JVM's stderr sent to a temporary file, which is read only if it fails."""
    with tempfile.TemporaryFile() as jvm_stderr:
        try:
            with _stderr_redirected_to(jvm_stderr):
                return builder.getOrCreate()
        except Exception as error:
            jvm_stderr.seek(0)
            output = jvm_stderr.read().decode(errors="replace") + str(error)
            cause = _LINE_WITH_ERROR.search(output)
            raise SetupError(
                f"Spark did not start. It needs Java 17 or 21. It said: {cause[0] if cause else error}"
            ) from error


@contextmanager
def _stderr_redirected_to(file: IO[bytes]) -> Iterator[None]:
    """Send this process's stderr to a file for a while. A child that starts meanwhile keeps that file."""
    original = os.dup(_STDERR_DESCRIPTOR)
    os.dup2(file.fileno(), _STDERR_DESCRIPTOR)
    try:
        yield
    finally:
        os.dup2(original, _STDERR_DESCRIPTOR)
        os.close(original)


def _warm_up(spark: Any) -> None:
    """Run a trivial job, so that Spark's Python workers start while the driver plans the first pass."""
    with suppress(Exception):  # The run may be refused, and Spark stopped, before this job ends.
        spark.range(0, 1, 1, 1).mapInPandas(lambda frames: frames, "id long").collect()
