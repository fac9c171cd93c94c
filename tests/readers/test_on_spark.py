"""The ways in which a log reaches Spark."""

import gzip
import json
from datetime import datetime

import pandas as pd
import pytest

from hrrasa_spark import aggregate, open_result
from hrrasa_spark.core import limits
from hrrasa_spark.core.errors import InputError, ResultError, SettingsError
from hrrasa_spark.readers.files import inspection
from hrrasa_spark.storage.filesystems import storage_for
from tests.logs import CASES, assert_same_result, chosen, column, generated, log_of, reasons


def test_every_text_case_in_one_run_equals_pandas(on_spark):
    names = ["blanks", "null_words", "missing_ids", "symbols", "scripts", "quotes", "markup"]
    paths = [*(CASES / f"{name}.csv" for name in names), CASES / "toloka_full.tsv"]
    ours, expected = (run(paths, n_iter=2, allow_repeats=True) for run in (on_spark, aggregate))
    assert_same_result(ours, expected)
    assert sorted(ours.rejected.toPandas()["source"]) == sorted(expected.rejected["source"])


def test_a_platforms_export_as_a_spark_frame(spark, on_spark):
    frame = spark.read.csv(str(CASES / "mturk_wide.csv"), header=True)
    assert chosen(on_spark(frame, output_col="Answer.line*", n_iter=1)) == {
        "H1/1": "one",
        "H1/2": "two",
        "H2/1": "three",
    }


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl"])
def test_a_file_with_embeddings_is_read_in_pieces(on_spark, tmp_path, monkeypatch, name):
    monkeypatch.setattr(inspection, "_PIECE_BYTES", 1000)
    log, _ = generated(100, embedding=4)
    log["embedding"] = [None, *(each.tolist() for each in log["embedding"][1:])]
    log.to_parquet(tmp_path / "log.parquet", row_group_size=15)
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log.to_dict("records"))))
    assert_same_result(on_spark(tmp_path / name, n_iter=2), aggregate(log, n_iter=2))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partitioned_folders_with_where(on_spark, tmp_path, kind):
    for day, order in (("01", slice(None)), ("02", slice(None, None, -1)), ("03", slice(None))):
        log = log_of(
            (day, "a", "yes", "keep"),
            (day, "b", "", "keep"),
            (day, "c", "no", "drop"),
            columns=("task", "worker", "output", "status"),
        )
        (tmp_path / f"day={day}").mkdir()
        getattr(log.iloc[:, order], f"to_{kind}")(tmp_path / f"day={day}" / f"part.{kind}", index=False)
    result = on_spark(tmp_path, where="day < '03' AND status = 'keep'")
    assert chosen(result) == {"01": "yes", "02": "yes"}
    assert column(result.rejected, "source")["02"].endswith(f"day=02/part.{kind}")
    assert column(on_spark(tmp_path, where="day = '03'", n_iter=0).tasks, "n_answers") == {"03": 2}
    with pytest.raises(SettingsError, match="Spark refuses"):
        on_spark(tmp_path, where="no_such_column = 1")
    with pytest.raises(InputError, match="The log is empty"):
        on_spark(tmp_path, where="day = '04'")


def test_catalog_tables_in_and_out(spark, on_spark):
    rows = [(1, 10, "old", datetime(2026, 1, 1)), (1, 10, "new", datetime(2026, 1, 2))]
    spark.createDataFrame(rows, "task long, worker int, text string, at timestamp").write.saveAsTable(
        "default.crowd"
    )
    result = on_spark("spark_catalog.default.crowd", time_col="at")
    assert result.save_as_tables("default.saved_") == [
        "default.saved_tasks",
        "default.saved_workers",
        "default.saved_rejected",
        "default.saved_answers",
    ]
    assert column(spark.table("default.saved_tasks"), "output") == {1: "new"}
    assert column(spark.table("default.saved_rejected"), "source") == {1: "spark_catalog.default.crowd"}
    with pytest.raises(ResultError, match="--overwrite"):
        result.save_as_tables("default.saved_")
    for prefix, message in (
        ("bad prefix-", "cannot start a table's name"),
        ("absent.run_", "no schema absent"),
    ):
        with pytest.raises(ResultError, match=message):
            result.save_as_tables(prefix)
    with pytest.raises(InputError, match=r"no file or table default\.absent"):
        on_spark("default.absent")


@pytest.mark.classic
def test_a_hadoop_file_system_for_the_log_the_gold_and_the_result(spark, on_spark):
    root = "viewfs://test/mounted"
    storage = storage_for(root, spark)
    storage.write(f"{root}/log/a b.csv", (CASES / "quotes.csv").read_bytes() + b"t4,a,\n")
    storage.write(f"{root}/gold.parquet", pd.DataFrame({"task": ["t4"], "output": ["known"]}).to_parquet())
    result = on_spark(f"{root}/log/*.csv", gold=f"{root}/gold.parquet", n_iter=1)
    result.write(f"{root}/out")
    storage.write(f"{root}/out/notes.txt", b"mine")
    result.write(f"{root}/out", overwrite=True)
    opened = open_result(f"{root}/out", spark)
    assert chosen(opened) == chosen(aggregate(CASES / "quotes.csv")) | {"t4": "known"}
    assert (reasons(opened), storage.exists(f"{root}/out/notes.txt")) == ({"blank": 1}, True)
    assert len(on_spark(f"{root}/out/tasks", n_iter=0, history=f"{root}/out").tasks.collect()) == 3
    with pytest.raises(ResultError, match="not a result folder"):
        result.write(f"{root}/gold.parquet")


def test_a_rejected_row_names_its_parquet_file(on_spark, tmp_path):
    log_of(("t", "a", "x")).to_parquet(tmp_path / "a.parquet")
    log_of(("t", "b", "")).to_parquet(tmp_path / "b.parquet")
    assert column(on_spark(tmp_path).rejected, "source") == {"t": f"{tmp_path}/b.parquet"}


def test_where_compares_a_text_files_numbers_as_numbers(on_spark, tmp_path):
    (tmp_path / "log.csv").write_text("task,worker,output,took,least\nt,a,x,10,9\nu,a,x,3.5,9\nv,a,x,,9\n")
    assert chosen(on_spark(tmp_path, where="took > least OR took IS NULL")) == {"t": "x", "v": "x"}


def test_parquet_files_that_sparks_reader_would_refuse(on_spark, tmp_path):
    log_of((1, "a", "x")).assign(at=pd.to_datetime(["2026-01-01"]).astype("datetime64[ns]")).to_parquet(
        tmp_path / "a.parquet"
    )
    assert chosen(on_spark(tmp_path)) == {1: "x"}
    log_of((1, "a", "x")).to_parquet(tmp_path / "a.parquet")
    log_of((2.0, "a", "y"), columns=("task", "worker", "text")).to_parquet(tmp_path / "b.parquet")
    assert chosen(on_spark(tmp_path)) == {"1": "x", "2": "y"}


@pytest.mark.classic
def test_on_remote_storage_every_file_is_checked_and_a_large_one_is_streamed(spark, on_spark, monkeypatch):
    root, (log, _) = "viewfs://test/mounted", generated(200)
    storage = storage_for(root, spark)
    storage.write(f"{root}/mixed/a.parquet", log.head(100).to_parquet())
    storage.write(f"{root}/mixed/b.parquet", log.tail(100).rename(columns={"output": "text"}).to_parquet())
    assert_same_result(on_spark(f"{root}/mixed", n_iter=1), aggregate(log, n_iter=1))

    log["output"] = log["output"].str.replace("a ", "é\r\n", regex=False)
    storage.write(f"{root}/large/a.csv", log.head(100).to_csv().encode("cp1252"))
    storage.write(f"{root}/large/b.csv.gz", gzip.compress(log.tail(100).to_csv().encode("cp1252")))
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 100)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 1000)
    try:
        assert_same_result(on_spark(f"{root}/large", encoding="cp1252", n_iter=1), aggregate(log, n_iter=1))
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
