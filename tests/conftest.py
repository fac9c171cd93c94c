"""Define the fixtures and the options that all the tests share."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from hrrasa_spark import aggregate
from hrrasa_spark.engines.spark.session import local_conf, local_session
from scripts.servers import connect_server
from tests.logs import PROJECT

# Hypothesis tries the same few examples on every run, so that the tests are quick and repeatable.
settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--connect", action="store_true", help="use a Spark Connect server, with serverless's restrictions"
    )


def pytest_itemcollected(item):
    """Mark the tests that use the shared session, so that `-m` can select or skip them."""
    if "spark" in item.fixturenames:
        item.add_marker("spark")
        item.add_marker("session")


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    """Start the one session that all the tests share. With --connect it is a Spark Connect session."""
    folder = tmp_path_factory.mktemp("spark")
    (folder / "mounted").mkdir()
    conf = local_conf() | {
        "spark.master": "local[2]",
        "spark.driver.memory": "2g",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.executorEnv.PYTHONPATH": str(PROJECT),
        # viewfs://test/mounted is a Hadoop file system that Python cannot open.
        "spark.hadoop.fs.viewfs.mounttable.test.link./mounted": (folder / "mounted").as_uri(),
    }
    uses_connect = request.config.getoption("connect")
    session_context = connect_session(conf, folder) if uses_connect else local_session(conf)
    with session_context as session:
        yield session


@pytest.fixture
def scratch(request, tmp_path_factory):
    """Return the `scratch` setting for the shared session, which needs a folder only if it cannot cache."""
    return str(tmp_path_factory.mktemp("scratch")) if request.config.getoption("connect") else None


@pytest.fixture
def on_spark(spark, scratch):
    """Provide an `aggregate` that runs on the shared session. Its results are released after the test."""
    results = []

    def run(data, **given):
        given.setdefault("scratch", scratch)
        result = aggregate(data, spark, **given)
        results.append(result)
        return result

    yield run
    for result in results:
        result.release()


@pytest.fixture(scope="session")
def data():
    """Return the folder of the public data sets, or skip the test. docs/quality.md says where to get them."""
    folder = Path(os.environ.get("HRRASA_DATA", PROJECT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here: set HRRASA_DATA to their folder")
    return folder


@contextmanager
def connect_session(conf, folder):
    """Start a session that, like Databricks serverless, refuses to cache and to have a conf set."""
    from pyspark.sql import SparkSession
    from pyspark.sql.connect.conf import RuntimeConf
    from pyspark.sql.connect.dataframe import DataFrame

    with connect_server(conf, folder) as address, ExitStack() as stack:
        session = SparkSession.builder.remote(address).getOrCreate()
        stack.callback(session.stop)
        for method in ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"):
            stack.enter_context(refusing(DataFrame, method))
        stack.enter_context(refusing(RuntimeConf, "set"))
        yield session


def refusing(owner, method):
    """Return a patch that makes a class's method raise an error."""
    return mock.patch.object(
        owner, method, side_effect=RuntimeError(f"{method} is not supported on serverless")
    )
