"""Which tasks and workers the manifest keeps for the summary and the report, and how samples are bounded."""

import pandas as pd
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.engines import engine
from hrrasa_spark.fields.metric import Metric
from hrrasa_spark.pipeline.results import measures
from scripts.forms import labels
from tests.logs import column, log_of


def highlighted(result, kind):
    return result.manifest["highlights"]["tasks"][kind]


def test_the_first_three_tasks_with_an_answer_are_shown_with_their_stated_errors():
    rows = [("a empty", "a", ""), ("b gold", "a", "x"), ("c lone", "a", "x")]
    rows += [(task, worker, f"said {worker}") for task in "de" for worker in "ab"]
    result = aggregate(log_of(*rows), gold=pd.Series({"b gold": "y"}))
    shown = {task["task"]: task["expected_errors"]["output"] for task in highlighted(result, "first")}
    stated = column(result.tasks, "expected_error")
    assert shown == pytest.approx({task: stated[task] for task in ("b gold", "c lone", "d")})


@pytest.mark.parametrize("batch_rows", [30, 1000])
def test_the_doubtful_tasks_are_the_three_worst_for_each_reason_and_the_worst_of_the_rest(
    monkeypatch, batch_rows
):
    monkeypatch.setattr(engine, "BATCH_ROWS", batch_rows)
    result = aggregate(labels(200, overlap=3)[0])
    is_split = result.tasks["task"].map(result.answers.groupby("task")["label"].nunique() > 1)
    worst_first = (
        result.tasks[is_split].query("doubt != 'none'").sort_values("expected_error", ascending=False)
    )
    is_among_three = worst_first.groupby("doubt").cumcount() < 3
    expected = pd.concat([worst_first[is_among_three], worst_first[~is_among_three]]).head(10)[
        "expected_error"
    ]
    shown = [task["expected_errors"]["label"] for task in highlighted(result, "doubtful")]
    assert shown == pytest.approx(sorted(expected, reverse=True), abs=1e-6)
    assert shown != pytest.approx(worst_first["expected_error"].head(10).tolist(), abs=1e-6)


def test_a_task_is_shown_as_doubtful_only_if_it_is_open_and_has_two_answers():
    rows = [(task, worker, f"said {worker}") for task in ("gold", "open") for worker in "ab"]
    result = aggregate(log_of(*rows, ("lone", "a", "x")), gold=pd.Series({"gold": "x"}))
    assert [task["task"] for task in highlighted(result, "doubtful")] == ["open"]


def test_a_doubtful_task_shows_its_own_answers_with_their_shares_of_the_weight_and_the_heaviest_first():
    log = labels(30, overlap=3)[0].assign(other=lambda log: log["label"])
    result = aggregate(log, fields="label:label,other:label")
    for task in highlighted(result, "doubtful"):
        weights = result.answers.query(f"task == {task['task']}")["label_weight"].sort_values(ascending=False)
        shares = [answer["share"] for answer in task["answers"]]
        assert shares == pytest.approx((weights / weights.sum()).tolist(), abs=1e-6)


def test_past_a_limit_the_error_is_estimated_from_a_sample_of_the_gold(monkeypatch):
    monkeypatch.setattr(measures, "_MOST_GOLD_TASKS", 100)
    log, truth = labels(400, overlap=2)
    assert 70 < aggregate(log, gold=truth).manifest["estimated_error"]["label"]["gold_tasks"] < 130


def test_alpha_takes_an_equal_share_of_its_sample_from_each_of_a_few_large_tasks(monkeypatch):
    """With n answers to each of two tasks, all of which agree, the distance by chance is n / (2 n − 1)."""
    monkeypatch.setattr(Metric, "agreement_sample_size", 6)
    log = log_of(*((task, worker, task) for task in "tu" for worker in range(20)))
    assert aggregate(log, fields="output:label").manifest["agreement"]["output"]["chance"] == pytest.approx(
        3 / 5
    )


def test_numbers_are_shown_as_numbers():
    log = pd.DataFrame({"task": "t", "worker": list("ab"), "kind": 7, "joy": 2.5})
    assert highlighted(aggregate(log, fields="kind:label,joy:rating"), "first")[0]["answer"] == [7, 2.5]
