import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from hrrasa_spark import aggregate
from hrrasa_spark.session import local_conf, local_session
from tests.logs import PROJECT
from tests.servers import connect_session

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
        "--connect",
        action="store_true",
        help="use a Spark Connect server, with serverless's restrictions",
    )


def pytest_itemcollected(item):
    if "spark" in item.fixturenames:
        item.add_marker("spark")


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    """The one session that all the tests share."""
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
    with (
        connect_session(conf, folder)
        if request.config.getoption("connect")
        else local_session(conf) as session
    ):
        yield session


@pytest.fixture
def scratch(request, tmp_path_factory):
    """What a run on the shared session needs as `scratch`."""
    return str(tmp_path_factory.mktemp("scratch")) if request.config.getoption("connect") else None


@pytest.fixture
def on_spark(spark, scratch):
    """`aggregate` on the shared session, released after the test."""
    results = []

    def run(data, **given):
        results.append(aggregate(data, spark, **{"scratch": scratch} | given))
        return results[-1]

    yield run
    for result in results:
        result.release()


@pytest.fixture(scope="session")
def data():
    """The public data sets, which docs/quality.md says where to get."""
    folder = Path(os.environ.get("HRRASA_DATA", PROJECT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here: set HRRASA_DATA to their folder")
    return folder
