"""Real Spark servers for the tests, on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil


def spark_home():
    import pyspark

    return Path(pyspark.__file__).parent


def spark_environment(**more):
    ours = {
        "SPARK_HOME": str(spark_home()),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYSPARK_", "PYTHONPATH"))
    }
    return inherited | ours | more


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server(command, log, ready, **options):
    """Run a command until the block ends, and enter the block once its log says `ready`."""
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options
        )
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
def connect_server(conf, folder):
    port = free_port()
    conf = conf | {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.log.level": "INFO",
    }
    command = [
        spark_home() / "bin/spark-submit",
        *(word for pair in conf.items() for word in ("--conf", "{}={}".format(*pair))),
    ]
    command += [
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    ]
    with server(
        command,
        folder / "connect.log",
        "Spark Connect server started",
        env=spark_environment(),
        cwd=folder,
    ):
        yield f"sc://127.0.0.1:{port}"


@contextmanager
def connect_session(conf, folder):
    """A session that, like Databricks serverless, refuses to cache and to have a conf set."""
    from pyspark.sql import SparkSession
    from pyspark.sql.connect.conf import RuntimeConf
    from pyspark.sql.connect.dataframe import DataFrame

    with connect_server(conf, folder) as address, ExitStack() as stack:
        session = SparkSession.builder.remote(address).getOrCreate()
        stack.callback(session.stop)
        refused = [
            (DataFrame, name)
            for name in ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint")
        ]
        for owner, name in [*refused, (RuntimeConf, "set")]:
            stack.enter_context(
                mock.patch.object(
                    owner, name, side_effect=RuntimeError(f"{name} is not supported on serverless")
                )
            )
        yield session
