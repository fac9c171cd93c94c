"""Where a table may be exported to, and which of its columns go there."""

import pandas as pd

from hrrasa_spark import aggregate
from tests.logs import log_of

LOG = log_of(("t", "a", "x"), ("t", "b", "x"))


def test_any_folder_will_do_but_a_table_of_a_result_and_it_is_made_if_need_be(tmp_path):
    result = aggregate(LOG)
    result.write(tmp_path / "result")
    for folder in ("result/deliveries", "new/and/deep/tasks"):
        result.export(tmp_path / folder / "tasks.csv")
        assert pd.read_csv(tmp_path / folder / "tasks.csv")["output"].tolist() == ["x"]


def test_only_the_records_for_a_later_run_are_left_out(tmp_path):
    log = LOG.assign(other="y", criminal_record="none")
    result = aggregate(log, fields="output:label,other:label", keep_cols="criminal_record")
    for table in ("tasks", "workers"):
        result.export(tmp_path / f"{table}.csv", table=table)
    assert "criminal_record" in pd.read_csv(tmp_path / "tasks.csv")
    expected = [name for name in result.workers if not name.endswith("_record")]
    assert list(pd.read_csv(tmp_path / "workers.csv")) == expected
