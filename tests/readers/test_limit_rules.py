"""The limits on what is read, as docs/input.md states them, and the partitions that Spark reads it into."""

import pandas as pd
import pytest

from hrrasa_spark import InputError, aggregate
from hrrasa_spark.core import limits
from hrrasa_spark.storage.filesystems import storage_for
from tests.logs import log_of

LOG = log_of(*((task, worker, f"text {task}") for task in range(8) for worker in "ab"))
MEBIBYTE = 2**20


@pytest.mark.parametrize("setting", ["gold", "checkpoints"])
@pytest.mark.parametrize("is_file", [False, True])
def test_known_answers_may_have_as_many_rows_as_the_limit_and_no_more(monkeypatch, saved, setting, is_file):
    def known(rows):
        table = pd.DataFrame({"task": range(rows), "output": [f"text {task}" for task in range(rows)]})
        return saved(table.to_csv(index=False)) if is_file else table

    monkeypatch.setattr(limits, "KNOWN_ANSWERS", 5)
    aggregate(LOG, **{setting: known(5)})
    with pytest.raises(InputError, match="more than 5 rows"):
        aggregate(LOG, **{setting: known(6)})


@pytest.mark.classic
def test_a_remote_workbook_may_have_as_many_bytes_as_the_limit_and_no_more(
    spark, on_spark, monkeypatch, tmp_path
):
    LOG.to_excel(tmp_path / "log.xlsx", index=False)
    content, path = (tmp_path / "log.xlsx").read_bytes(), "viewfs://test/mounted/limit/log.xlsx"
    storage_for(path, spark).write(path, content)
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", len(content))
    assert on_spark(path, n_iter=0).manifest["counts"]["answers_read"] == len(LOG)
    monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", len(content) - 1)
    with pytest.raises(InputError, match="has to be read whole"):
        on_spark(path)


@pytest.mark.spark
@pytest.mark.parametrize(
    ("size", "cores", "partitions"),
    [(0, 4, 4), (512 * MEBIBYTE, 4, 4), (512 * MEBIBYTE + 1, 4, 8), (1280 * MEBIBYTE, 1, 10)],
)
def test_by_default_there_is_a_partition_for_each_128_mib_rounded_up_to_a_multiple_of_the_cores(
    size, cores, partitions
):
    from hrrasa_spark.engines.spark import sizing

    assert sizing.partitions(size, cores) == partitions


@pytest.mark.parametrize(("given", "expected"), [(None, 4), (3, 3)])
def test_the_shuffle_follows_the_size_of_the_input_unless_the_partitions_are_set(
    on_spark, monkeypatch, saved, given, expected
):
    """The log is worth 2.5 partitions, and the session has two cores."""
    from hrrasa_spark.engines.spark import sizing
    from hrrasa_spark.engines.spark.engine import SparkEngine

    path, counts, keep = saved(LOG.to_csv(index=False)), [], SparkEngine.keep
    monkeypatch.setattr(sizing, "_INPUT_BYTES_PER_PARTITION", path.stat().st_size / 2.5)
    monkeypatch.setattr(
        SparkEngine, "keep", lambda self, frame, count: counts.append(count) or keep(self, frame, count)
    )
    on_spark(path, partitions=given, n_iter=0)
    assert counts[0] == expected
