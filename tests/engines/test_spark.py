"""Spark gives what pandas gives, and keeps nothing afterwards."""

import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hrrasa_spark import HRRASA, TextRASA, aggregate, evaluate, open_result
from hrrasa_spark.core import limits
from hrrasa_spark.core.errors import InputError, SetupError
from hrrasa_spark.core.statistics import KeyCounts, Several
from hrrasa_spark.engines.engine import Slot, itself
from hrrasa_spark.engines.spark import blobs
from hrrasa_spark.storage.filesystems import is_connect
from scripts.synthetic import EMOTIONS
from tests.logs import (
    CASES,
    LYRICS,
    assert_same_result,
    assert_same_table,
    chosen,
    column,
    generated,
    generated_ratings,
    log_of,
)

ALL = ["tasks", "workers", "rejected", "answers"]
THREE = [("t", 1, "a", [1.0, 0.0]), ("t", 2, "a", [1.0, 0.0]), ("t", 3, "b", [0.0, 1.0])]
COLUMNS = "task string, worker int, output string, embedding array<float>"


@pytest.mark.parametrize("method", ["guarded", "hrrasa", "rasa"])
def test_every_method_equals_pandas(on_spark, method):
    log, truth = generated(embedding=6 * (method == "rasa"))
    log.loc[:4, "output"], log.loc[5:6, "task"] = "", None
    settings = {
        "method": method,
        "n_iter": 10,
        "fuse": True,
        "gold": None if method == "rasa" else truth.head(5),
    }
    assert_same_result(on_spark(log, **settings), aggregate(log, **settings), ALL)


def test_ratings_with_screening_equal_pandas(on_spark):
    assert_same_result(
        on_spark(CASES / "lyrics.csv", **LYRICS), aggregate(CASES / "lyrics.csv", **LYRICS), ALL
    )


@pytest.mark.classic
@pytest.mark.parametrize("seed", range(3))
def test_row_order_partitions_and_tiny_arrow_batches_change_no_choice(spark, on_spark, seed):
    random, (log, _) = np.random.default_rng(seed), generated(200, seed=seed)
    shuffled = spark.createDataFrame(log.sample(frac=1, random_state=seed)).repartition(
        int(random.integers(1, 5))
    )
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", int(random.integers(1, 4)))
    try:
        result = on_spark(shuffled, partitions=(1, 3, 7)[seed], fuse=True, n_iter=3)
        assert_same_table(result.tasks, aggregate(log, fuse=True, n_iter=3).tasks)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


def test_sums_that_are_merged_on_the_executors_equal_pandas(on_spark):
    log, _ = generated_ratings(600)
    assert_same_result(
        on_spark(log, ratings=EMOTIONS, partitions=6, n_iter=2), aggregate(log, ratings=EMOTIONS, n_iter=2)
    )


def test_a_task_that_spans_arrow_batches_stays_whole(on_spark):
    log = pd.concat(
        [
            generated(45_000, overlap=(45_000, 45_000), words=3)[0].assign(task="control"),
            generated(45_000, words=3)[0],
        ]
    )
    assert_same_result(on_spark(log, partitions=1, n_iter=2), aggregate(log, n_iter=2), ["tasks"])


def test_estimators_give_spark_frames_back(spark, scratch):
    estimator = HRRASA(n_iter=3, calculate_ranks=True, scratch=scratch)
    expected = HRRASA(n_iter=3, calculate_ranks=True).fit(log_of(*THREE))
    assert [tuple(row) for row in estimator.fit_predict(spark.createDataFrame(THREE, COLUMNS)).collect()] == [
        ("t", "a", [1.0, 0.0])
    ]
    assert dict(estimator.skills_.collect()) == pytest.approx(expected.skills_.to_dict())
    assert dict(estimator.weights_.dtypes) == {"task": "string", "worker": "int", "weight": "double"}
    assert_same_table(estimator.ranks_, expected.ranks_)
    assert estimator.aggregated_embeddings_.first()["embedding"] == pytest.approx(
        expected.aggregated_embeddings_["t"]
    )
    assert (
        estimator.fit(spark.createDataFrame(THREE, COLUMNS), pd.Series({"t": [0.0, 1.0]})).texts_.first()[
            "text"
        ]
        == "b"
    )
    estimator.release()


@pytest.mark.parametrize("encoder", ["builtin", lambda text: [text == "a", text == "b"]])
def test_encoders_reach_the_executors(spark, scratch, encoder):
    estimator = TextRASA(encoder, n_iter=1, scratch=scratch)
    assert dict(estimator.fit_predict(spark.createDataFrame(THREE, COLUMNS)).collect()) == {"t": "a"}
    estimator.release()


def test_an_error_on_an_executor_arrives_as_itself(spark, scratch):
    log = spark.createDataFrame([*THREE, ("t", 4, "c", [float("nan"), 0.0])], COLUMNS)
    with pytest.raises(InputError, match=r"^A row \(task 't', worker 4\) has an embedding.*others\.$"):
        HRRASA(scratch=scratch).fit(log)


def test_a_result_is_written_opened_explained_evaluated_and_carried_on(spark, on_spark, tmp_path):
    log, truth = generated(200)
    truth.to_csv(tmp_path / "truth.csv", index=False)
    expected = aggregate(log, ranks=True, n_iter=2)
    on_spark(log, ranks=True, n_iter=2).write(tmp_path / "a [1]")
    opened = open_result(tmp_path / "a [1]", spark)
    assert_same_result(opened, expected, ALL)
    assert_same_result(open_result(tmp_path / "a [1]"), expected, ALL)
    assert opened.explain("task-1").reason == expected.explain("task-1").reason
    assert evaluate(opened, tmp_path / "truth.csv").scores["output"] == pytest.approx(
        evaluate(expected, truth).scores["output"]
    )
    again = {"history": tmp_path / "a [1]", "n_iter": 1}
    assert_same_table(on_spark(log, **again).workers, aggregate(log, **again).workers)


def test_scratch_is_emptied_after_success_and_after_failure(spark, tmp_path):
    with aggregate(CASES / "blanks.csv", spark, scratch=tmp_path) as result:
        assert (chosen(result), bool(os.listdir(tmp_path))) == ({"t1": "formal", "t2": None}, True)
    with pytest.raises(InputError, match="can be used"):
        aggregate(log_of(("t", "a", "")), spark, scratch=tmp_path)
    assert not os.listdir(tmp_path)


@pytest.mark.classic
def test_caches_and_broadcasts_are_released_after_success_and_after_failure(spark, monkeypatch):
    context, made = spark.sparkContext, []
    broadcast = context.broadcast
    monkeypatch.setattr(context, "broadcast", lambda value: made.append(broadcast(value)) or made[-1])
    with aggregate(CASES / "tie.csv", spark) as result:
        assert column(result.tasks, "n_answers") == {"t1": 2}
        assert context._jsc.getPersistentRDDs()
    with pytest.raises(InputError, match="can be used"):
        aggregate(log_of(("t", "a", "")), spark)
    assert not context._jsc.getPersistentRDDs()
    assert len(made) > result.manifest["rounds"]
    assert not any(each._jbroadcast.isValid() for each in made)


def test_what_spark_connect_cannot_do_is_said(spark, on_spark, monkeypatch):
    if not is_connect(spark):
        pytest.skip("needs --connect")
    with pytest.raises(SetupError, match="--scratch"):
        aggregate(CASES / "tie.csv", spark)
    with pytest.raises(SetupError, match="Only classic Spark"):
        on_spark("viewfs://test/mounted/log.csv")
    monkeypatch.setattr(limits, "CONNECT_MESSAGE_BYTES", 100)
    with pytest.raises(InputError, match="Use classic Spark"):
        on_spark(CASES / "tie.csv")


def test_the_engine_setting_overrules_a_session_but_not_a_spark_frame(spark, on_spark):
    assert isinstance(on_spark(log_of(*THREE), engine="local").tasks, pd.DataFrame)
    assert on_spark(spark.createDataFrame(THREE, COLUMNS), engine="local").tasks.count() == 1


def test_scratch_data_is_private(on_spark, tmp_path):
    on_spark(str(CASES / "tie.csv"), scratch=str(tmp_path))
    assert {folder.stat().st_mode & 0o777 for folder in tmp_path.iterdir()} == {0o700}


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_scratch_data_that_another_has_written_is_never_unpickled(spark, tmp_path):
    from hrrasa_spark.engines.spark.engine import SparkEngine

    engine = SparkEngine(spark, str(tmp_path / "scratch"), 1)
    frame = spark.createDataFrame(THREE, COLUMNS)
    parts = engine.by_task(frame, lambda rows: Several((KeyCounts.none(),)), Several)
    (file,) = tmp_path.glob("scratch/*/parts/*.parquet")
    forged = blobs.dumps(Planted(str(tmp_path / "was here")), b"a guess at the key").tobytes()
    size = file.stat().st_size
    written = pa.BufferOutputStream()
    pq.write_table(pa.table({"items": [forged]}), written, store_schema=False, write_statistics=False)
    data = written.getvalue().to_pybytes()
    footer = int.from_bytes(data[-8:-4], "little") + 8
    file.write_bytes(data[:-footer].ljust(size - footer, b"\0") + data[-footer:])  # Spark has noted its size
    for checksum in file.parent.glob(".*.crc"):
        checksum.unlink()
    with pytest.raises(SetupError, match="changed by another"):
        parts.reduce(itself, Slot("items"))
    assert not (tmp_path / "was here").exists()
    engine.release()


@pytest.mark.classic
def test_on_spark_3_no_partition_of_parts_is_too_large_for_one_batch(spark, monkeypatch):
    from hrrasa_spark.engines.spark import sizing
    from hrrasa_spark.engines.spark.engine import SparkEngine

    monkeypatch.setattr(SparkEngine, "_has_unbounded_batches", True)
    monkeypatch.setattr(sizing, "_BYTES_IN_A_BATCH", 250_000)
    engine = SparkEngine(spark, partitions=1)
    frame = spark.range(3_000_000).selectExpr("id AS task")
    parts = engine.by_task(frame, lambda rows: Several((np.zeros(len(rows) // 2, np.uint8),)), Several)
    sizes = sizing.bytes_by_partition(parts.sized_for(10).frame)
    engine.release()
    assert sum(sizes) > 1_500_000 and max(sizes) < 600_000
