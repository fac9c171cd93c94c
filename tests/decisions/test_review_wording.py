"""What `review` shows beside its decisions: the order, the figures and the reasons."""

import pandas as pd
import pytest

from hrrasa_spark import aggregate
from tests.decisions.test_review_rules import (
    beside_perfect_workers,
    decisions,
    form_with_bad_fields,
    honest_workers,
    judged_on_gold,
    numbers,
)
from tests.logs import column


def why(result):
    return column(result.review(), "why", "worker")


def gold_from(log):
    return log[log["worker"] == "perfect 0"].drop(columns="worker")


def test_among_workers_with_one_decision_the_greatest_error_comes_first():
    wrong = {"a": 70, "b": 90, "c": 80}
    logs = [numbers(worker, 100, count, offset=1000 * count) for worker, count in wrong.items()]
    reviewed = judged_on_gold(beside_perfect_workers(*logs)).review().head(3)
    assert (reviewed["worker"].tolist(), set(reviewed["decision"])) == (["b", "c", "a"], {"block"})


def test_the_reason_gives_the_figures_as_soon_as_there_are_five_answers():
    """Wilson's interval for five errors in five starts at 5 / (5 + 1.96²)."""
    result = judged_on_gold(beside_perfect_workers(numbers("wrong", 5, wrong=5)))
    expected = "On 5 answers, their error rate is 100.0% (56.6% to 100.0%), where 0.0% is typical."
    assert why(result)["wrong"] == f"{expected} Their answers say little or nothing about the tasks."


def test_in_a_form_the_reason_names_the_field_that_decided_and_not_one_with_too_few_answers():
    """The worker is wrong in all of their three dates, and in 30 of their 40 amounts."""
    log = beside_perfect_workers(numbers("doubtful", 40, wrong=30)).rename(columns={"value": "amount"})
    is_doubtful = log["worker"] == "doubtful"
    log["day"] = "2026-03-01"
    log.loc[is_doubtful, "day"] = ["2026-03-02"] * 3 + ["unreadable"] * 37
    result = aggregate(log, fields="day:date,amount:number", gold=gold_from(log))
    assert decisions(result)["doubtful"] == "block"
    assert why(result)["doubtful"].startswith("On 40 answers to amount, their error rate is 75.0%")


@pytest.mark.parametrize(("fields", "expected"), [(1, {}), (2, {"field0_error": 1, "field1_error": 0})])
def test_a_form_has_each_fields_error_beside_their_mean(fields, expected):
    log, kinds = form_with_bad_fields(fields, bad=1)
    row = aggregate(log, fields=kinds, gold=gold_from(log)).review().set_index("worker").loc["doubtful"]
    assert row.filter(regex="_error$").to_dict() == pytest.approx(expected)
    assert row["error"] == pytest.approx(1 / fields)


def test_the_reason_names_a_workers_ring():
    log = pd.concat([*honest_workers(), numbers("x", wrong=20), numbers("y", wrong=20)])
    reasons = why(aggregate(log, fields="value:number"))
    assert reasons["x"].endswith("They share errors with other accounts, as ring 1.")
    assert "ring" not in reasons["honest 0"]


def test_a_method_that_seeks_no_rings_can_be_reviewed():
    log = beside_perfect_workers(numbers("wrong", wrong=200)).rename(columns={"value": "output"})
    assert decisions(aggregate(log, method="hrrasa", n_iter=2))["wrong"] == "block"


@pytest.mark.parametrize(("blocked", "listed"), [(2, 3), (16, 15)])
def test_the_report_lists_the_workers_to_block_or_watch_up_to_15(blocked, listed):
    perfect = [numbers(f"perfect {i}", 20) for i in range(60)]
    wrong = [numbers(f"wrong {i}", 20, 20, offset=1000 * (i + 2)) for i in range(blocked)]
    result = judged_on_gold(
        pd.concat([*perfect, *wrong, numbers("watched", 20, wrong=12 if blocked > 2 else 6)])
    )
    found = result.manifest["highlights"]["review"]
    assert found["counts"] == {"block": blocked, "watch": 1, "keep": 60, "too_few": 0}
    assert [row["worker"] for row in found["first"]] == result.review()["worker"].head(listed).tolist()


def test_errors_that_vary_less_than_right_or_wrong_ones_have_a_narrower_interval():
    """The worker gets one word of four wrong in half of 40 texts, and the rest right.

    The errors' variance is shrunk toward the widest, p (1 − p), by a pseudo-count of two. Wilson's interval
    then takes the sample to be as many times larger as that variance is less than the widest.
    """
    gold = pd.Series([f"clip{task} says this much" for task in range(40)])
    typed = gold.where(gold.index < 20, gold.str.replace("much", "little"))
    log = pd.DataFrame({"task": gold.index, "worker": "a", "output": typed})
    row = aggregate(log, gold=gold).review().iloc[0]
    widest = 0.125 * 0.875
    count = 40 * widest / ((40 * 0.125**2 + 2 * widest) / (39 + 2))
    assert row["error"] == pytest.approx(0.125)
    for bound in (row["error_low"], row["error_high"]):
        assert abs(bound - 0.125) == pytest.approx(1.96 * (bound * (1 - bound) / count) ** 0.5)


@pytest.mark.parametrize(("wrong", "decision"), [(12, "watch"), (13, "block")])
def test_where_agreement_is_unknown_a_guesser_is_taken_to_get_three_tenths_wrong(wrong, decision):
    """Every task has one answer. The bar is 0.075, and the interval starts at 0.070 or at 0.078."""
    logs = [numbers(f"perfect {i}", 100) for i in range(3)] + [numbers("doubtful", 100, wrong)]
    log = pd.concat(logs, ignore_index=True)
    gold = log["task"]
    result = aggregate(log.assign(task=log.index), fields="value:number", gold=gold.rename(None))
    assert decisions(result)["doubtful"] == decision
