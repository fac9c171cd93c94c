"""A condition keeps the same rows of a text file, Parquet or a frame, on both engines."""

from datetime import date, datetime

import pandas as pd
import pytest

from hrrasa_spark import SettingsError, aggregate
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.selection import engine_for
from hrrasa_spark.pipeline.names import fields_for
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.opening import open_log
from tests.logs import chosen, local

LOG = pd.DataFrame(
    {
        "task": list("abcd"),
        "worker": "w",
        "output": "x",
        "batch": ["1", "2b", "10", None],
        "took": [10, 3.5, None, 0],
        "least": [9, 9, 9, 0],
        "is new": [True, False, True, False],
        "day": [date(2026, 3, 1), date(2026, 3, 2), date(2026, 12, 1), None],
        "at": pd.Series(
            [datetime(2026, 3, 1, hour) for hour in (0, 9, 10, 23)], dtype="datetime64[ns]"
        ).dt.tz_localize("UTC"),
    }
)
KEPT = {
    "batch != '1'": "bc",
    "batch > 1": "c",
    "batch IS NULL OR NOT batch IN ('1', '10')": "bd",
    "took > least": "a",
    "took / least > 1 OR took + 1 BETWEEN 4 AND 5": "ab",
    "least % 2 = 1 AND took IS NOT NULL": "ab",
    "coalesce(took, -1) < 0 OR took <=> 3.5": "bc",
    "`is new` = true": "ac",
    "day >= '2026-03-02'": "bc",
    "DAY < DATE '2026-03-02'": "a",
    "at > TIMESTAMP '2026-03-01 09:30:00'": "cd",
    "upper(batch) LIKE '_B' OR batch RLIKE '^1.$'": "bc",
    "batch NOT LIKE '1%' AND length(trim(batch)) = 2": "b",
    "least NOT IN (0, 1) AND task <> 'a'": "bc",
}


@pytest.fixture(scope="module", params=["frame", "csv", "parquet"])
def log(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("where") / f"log.{request.param}"
    if request.param == "csv":
        LOG.to_csv(path, index=False)
    elif request.param == "parquet":
        LOG.to_parquet(path, coerce_timestamps="us")
    return LOG if request.param == "frame" else path


def kept(log, where, spark=None):
    settings = Settings(where=where)
    with engine_for(log, spark, settings) as engine:
        frame = open_log(log, ColumnRequest.for_log(settings, fields_for(settings)), engine).frame
        tasks = "".join(sorted(local(engine.native(frame))["task"]))
        engine.release()
    return tasks


def test_in_process(log):
    assert {where: kept(log, where) for where in KEPT} == KEPT


def test_on_spark(log, spark):
    assert {where: kept(log, where, spark) for where in KEPT} == KEPT


def test_spark_takes_what_only_it_can_work_out(spark, tmp_path):
    for day in ("2026-03-01", "2026-04-01"):
        (tmp_path / f"day={day}").mkdir()
        LOG.drop(columns="day").assign(task=day).head(1).to_csv(tmp_path / f"day={day}" / "log.csv")
    assert kept(tmp_path, "month(day) = 4", spark) == "2026-04-01"


def test_partitions_that_do_not_meet_it_are_not_opened(tmp_path):
    for day, content in (("1", "not a log"), ("2", "task,worker,output\nt,w,x\n")):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "log.csv").write_text(content)
    assert chosen(aggregate(tmp_path, where="day >= 2")) == {"t": "x"}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("tok > 1", "no column 'tok'. Did you mean 'took'"),
        ("took >", "not a SQL condition"),
        ("month(day) = 3", "only Spark can work out. Use --engine spark"),
        ("task", "does not suit its columns"),
    ],
)
def test_a_bad_condition_is_named(log, where, message):
    with pytest.raises(SettingsError, match=message):
        aggregate(log, where=where)
