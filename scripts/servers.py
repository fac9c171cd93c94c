"""Start real servers on the loopback interface, for the tests and the benchmark."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

_LOOPBACK = "127.0.0.1"
_START_TIMEOUT_SECONDS = 180
_POLL_SECONDS = 0.1
# An error message quotes this many characters from the end of the server's log.
_QUOTED_CHARACTERS = 3000


def spark_home() -> Path:
    """Return the folder of the Spark distribution that comes with pyspark."""
    import pyspark

    return Path(pyspark.__file__).parent


def spark_environment(**overrides: str) -> dict[str, str]:
    """Return the environment variables for a Spark process that uses this Python and its pyspark.

    This process's `PYSPARK_*` and `PYTHONPATH` are left out, so that they cannot affect the new one.
    """
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK_", "PYTHONPATH"))
    }
    spark = {"SPARK_HOME": str(spark_home()), "SPARK_LOCAL_IP": _LOOPBACK, "PYSPARK_PYTHON": sys.executable}
    return inherited | spark | overrides


def spark_submit(conf: Mapping[str, str]) -> list[object]:
    """Return the start of a spark-submit command that sets this configuration."""
    command: list[object] = [spark_home() / "bin/spark-submit"]
    for name, value in conf.items():
        command += ["--conf", f"{name}={value}"]
    return command


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return probe.getsockname()[1]


@contextmanager
def server(command: Sequence[object], log: Path, ready: str, **options: Any) -> Iterator[psutil.Popen]:
    """Run a command for the length of a `with` block, and write its output to `log`.

    The block is entered once the log contains the text `ready`. The options are passed to `Popen`.
    """
    with log.open("w") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        _wait_until_ready(process, log, ready)
        yield process
    finally:
        _kill_with_descendants(process)


@contextmanager
def connect_server(conf: Mapping[str, str], folder: Path) -> Iterator[str]:
    """Run a Spark Connect server in this folder, and yield its address."""
    port = free_port()
    server_conf = dict(conf) | {
        "spark.connect.grpc.binding.address": _LOOPBACK,
        "spark.connect.grpc.binding.port": str(port),
        "spark.log.level": "INFO",  # The message that the server has started is logged at this level.
    }
    main_class = "org.apache.spark.sql.connect.service.SparkConnectServer"
    command = [*spark_submit(server_conf), "--class", main_class, "spark-internal"]
    ready = "Spark Connect server started"
    with server(command, folder / "connect.log", ready, env=spark_environment(), cwd=folder):
        yield f"sc://{_LOOPBACK}:{port}"


def _wait_until_ready(process: psutil.Popen, log: Path, ready: str) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while ready not in log.read_text():
        has_exited = process.poll() is not None
        if has_exited or time.monotonic() >= deadline:
            raise RuntimeError(f"The server did not start:\n{log.read_text()[-_QUOTED_CHARACTERS:]}")
        time.sleep(_POLL_SECONDS)


def _kill_with_descendants(process: psutil.Popen) -> None:
    # Any of the processes may end by itself at any moment.
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()
