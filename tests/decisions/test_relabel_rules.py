"""How `relabel` spends a budget, as docs/decisions.md states it."""

import pytest

from hrrasa_spark import aggregate
from tests.logs import column, generated


@pytest.fixture(scope="module")
def result():
    return aggregate(generated(300, overlap=(2, 8))[0])


def gains(error, answers):
    """Return what each of five extra answers to a task is worth."""
    level = [0.15 + 1 / (answers + extra + 1) for extra in range(6)]
    return [error * (level[k] - level[k + 1]) / level[0] * 0.85**k for k in range(5)]


@pytest.mark.parametrize("budget", [1, 25, 120])
def test_the_budget_buys_the_greatest_falls_in_error_each_counted_15_percent_less_than_the_last(
    result, budget
):
    offers = {task.task: gains(task.expected_error, task.n_answers) for task in result.tasks.itertuples()}
    best = sorted((gain for task_gains in offers.values() for gain in task_gains), reverse=True)[:budget]
    plan = result.relabel(budget)
    bought = {row.task: sum(offers[row.task][: row.extra_answers]) for row in plan.itertuples()}
    assert plan["extra_answers"].sum() == budget
    assert column(plan, "expected_gain") == pytest.approx(bought)
    assert sum(bought.values()) == pytest.approx(sum(best))


def test_no_task_gets_over_five_extra_answers_however_large_the_budget(result):
    assert result.relabel(10_000)["extra_answers"].tolist() == [5] * len(result.tasks)
