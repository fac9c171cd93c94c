"""Real Spark servers for the tests and the benchmark, on loopback."""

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


def spark_home() -> Path:
    import pyspark

    return Path(pyspark.__file__).parent


def spark_environment(**more: str) -> dict[str, str]:
    ours = {"SPARK_HOME": str(spark_home()), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK_", "PYTHONPATH"))
    }
    return inherited | ours | more


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server(command: Sequence[object], log: Path, ready: str, **options: Any) -> Iterator[psutil.Popen]:
    """Run a command until the block ends, and enter the block once its log says `ready`."""
    with log.open("w") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        deadline = time.monotonic() + 180
        while ready not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.1)
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@contextmanager
def connect_server(conf: Mapping[str, str], folder: Path) -> Iterator[str]:
    port = free_port()
    conf = dict(conf) | {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
        "spark.log.level": "INFO",
    }
    command = [
        spark_home() / "bin/spark-submit",
        *(word for pair in conf.items() for word in ("--conf", "{}={}".format(*pair))),
    ]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    with server(
        command, folder / "connect.log", "Spark Connect server started", env=spark_environment(), cwd=folder
    ):
        yield f"sc://127.0.0.1:{port}"
