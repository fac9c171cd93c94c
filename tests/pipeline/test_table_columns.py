"""Which columns the tables have, and what they hold where there is little to go on."""

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

from hrrasa_spark import aggregate
from scripts.raters import Panel, joined_by
from tests.logs import column, log_of
from tests.pipeline.test_defence_rules import honest_rows, sentence

LOG = log_of(("t", "a", "x"), ("t", "b", "x"))


def test_the_columns_about_gold_are_there_only_if_there_is_gold():
    plain, with_gold = aggregate(LOG), aggregate(LOG, gold=pd.Series({"t": "x"}))
    assert "gold_seen" not in plain.workers and "output_unaided" not in plain.tasks
    assert "gold_seen" in with_gold.workers and "output_unaided" in with_gold.tasks


def test_gold_that_no_worker_met_shows_as_none_seen():
    assert aggregate(LOG, gold=pd.Series({"absent": "x"})).workers["gold_seen"].tolist() == [0, 0]


def test_a_task_with_no_answer_has_no_confidence():
    result = aggregate(pd.concat([LOG, log_of(("empty", "a", ""))]))
    assert column(result.tasks, "confidence")["empty"] == 0


def test_a_worker_with_no_answer_that_could_be_judged_has_no_error():
    result = aggregate(pd.concat([LOG, log_of(("u", "alone", "y"))]))
    for name in ("error", "error_low", "error_high", "peers_error"):
        assert column(result.workers, name, "worker")["alone"] is None


def test_in_a_form_a_workers_skill_is_the_mean_over_the_fields_in_which_they_have_one():
    log = pd.DataFrame({"task": "t", "worker": list("abc"), "kind": list("xxy"), "sum": ["1", "2", "lots"]})
    workers = aggregate(log, fields="kind:label,sum:number").workers
    assert workers["skill"].tolist() == pytest.approx(
        workers[["kind_skill", "sum_skill"]].mean(axis=1).tolist()
    )


def test_a_rater_whom_the_screen_removed_has_the_interval_of_normal_errors():
    """The logarithm of the root mean square of n normal errors has a variance of 1 / (2 n)."""
    log, _ = Panel(tasks=200, raters=6).log()
    log = joined_by(log, 1, np.random.default_rng(1).normal(5, 3, 200), name="guesser")
    rater = aggregate(log, ratings="value").workers.set_index("worker").loc["guesser-0"]
    assert (rater["reason"], rater["n_judged"], rater["peers_error"]) == ("low_correlation", 200, 0)
    assert np.log(rater["error_high"] / rater["error"]) == pytest.approx(1.96 / np.sqrt(400), rel=0.01)


def test_the_report_lists_the_largest_ring_first_with_up_to_eight_of_its_accounts():
    """Each pair copies in twelve tasks, beside honest workers who appear once. Eight pairs form a chain."""
    pairs = [("small 0", "small 1"), *((f"large {i}", f"large {i + 1}") for i in range(8))]
    rows = [(task, f"{worker} of {task}", text) for task, worker, text in honest_rows(108)]
    rows += [(task, account, sentence(1000 + task)) for task in range(108) for account in pairs[task % 9]]
    rings = aggregate(log_of(*rows)).manifest["highlights"]["workers"]["rings"]
    members = [[member["worker"].split()[0] for member in ring["workers"]] for ring in rings]
    assert [ring["accounts"] for ring in rings] == [9, 2]
    assert members == [["large"] * 8, ["small"] * 2]


def test_the_answers_have_their_time_only_if_the_log_has_one():
    assert "time" not in aggregate(LOG).answers
    assert aggregate(LOG.assign(at="2026-03-01"), time_col="at").answers["time"].notna().all()


def test_a_figure_that_is_unknown_is_stored_as_null_and_not_as_nan(tmp_path):
    log = pd.DataFrame({"task": list("ttuv"), "worker": list("abac"), "joy": [3, 4, 5, None]})
    aggregate(log, ratings="joy").write(tmp_path / "result")
    assert parquet.read_table(tmp_path / "result" / "workers")["skill"].null_count == 1
    assert parquet.read_table(tmp_path / "result" / "tasks")["joy_expected_error"].null_count == 1
