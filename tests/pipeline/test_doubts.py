"""The column `doubt`, as docs/decisions.md states its rule."""

import math

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate, open_result
from scripts.forms import FORM, forms, labels
from scripts.grid.doubts import KINDS, planted, shares
from tests.logs import PROJECT, column, log_of

LABEL = {"answer": "label"}


@pytest.mark.parametrize("kind", KINDS)
def test_unclear_tasks_are_told_from_those_that_got_poor_workers(kind):
    found = shares(kind, tasks=1000, overlap=7)
    assert found.loc["unclear", "good_workers_differ"] > 0.5 > 0.05 > found.loc["unclear", "poor_workers"]
    assert found.loc["ordinary", "good_workers_differ"] < 0.03
    found = shares(kind, tasks=1000, overlap=3)
    assert found.loc["unclear", "none"] < 0.4
    assert found.loc["unlucky", "poor_workers"] > 0.7 > 0.05 > found.loc["unlucky", "good_workers_differ"]
    assert found.loc["ordinary", "none"] > 0.6


def doubts_of_equal_workers(accuracy, overlap):
    random = np.random.default_rng(0)
    rows = [
        (task, worker, (task % 2 == 0) == (random.random() < accuracy))
        for task in range(1500)
        for worker in random.choice(30, overlap, replace=False)
    ]
    return aggregate(log_of(*rows), fields="output:label").tasks["doubt"].replace("none", "")


@pytest.mark.parametrize("overlap", [2, 3, 5])
@pytest.mark.parametrize("accuracy", [0.98, 0.95, 0.88])
def test_a_split_that_chance_explains_calls_for_another_answer_and_no_guideline(accuracy, overlap):
    doubts = doubts_of_equal_workers(accuracy, overlap)
    assert (doubts == "good_workers_differ").mean() < 0.025
    assert overlap == 5 or (doubts == "too_few_answers").mean() > 1 - accuracy


def test_coin_flippers_are_poor_workers_though_nobody_is_better():
    assert (doubts_of_equal_workers(0.5, 3) == "poor_workers").all()


def test_the_reasons_follow_from_the_results_tables_by_the_stated_rule():
    result = aggregate(planted("number", 500, overlap=5)[0], fields={"answer": "number"})
    workers = result.workers.set_index("worker")
    mean_error = np.average(1 - workers["answer_accuracy"], weights=workers["n_answers"])
    usual = mean_error / workers["skill"]
    good = sorted(usual[result.answers["worker"]])[math.ceil(len(result.answers) / 4) - 1]
    hard = good + 0.3 * (1 - good)
    expected_error, expected = column(result.tasks, "expected_error"), {}
    for task, answers in result.answers.groupby("task"):
        factors, values = [], []
        for answer in answers.itertuples():
            u, e = usual[answer.worker], answer.answer_error
            if u <= min((good + hard) / 2, 0.75):
                factors.append((hard / u) ** e * ((1 - hard) / (1 - u)) ** (1 - e))
                values.append(answer.answer)
        ratio = math.prod(factors) if len(set(values)) > 1 else 0
        if ratio >= 8 and len(factors) >= 3 and ratio > max(factors):
            expected[task] = "good_workers_differ"
        elif ratio < 1.5 and expected_error[task] < 0.1:
            expected[task] = "none"
        else:
            expected[task] = "poor_workers" if len(values) <= len(answers) / 2 else "too_few_answers"
    assert column(result.tasks, "doubt") == expected
    assert {"none", "good_workers_differ", "poor_workers"} <= set(expected.values())


def test_a_lone_answer_a_missing_one_and_a_known_one():
    log, _ = planted("label", 300)
    more = pd.DataFrame({"task": [-1, -2, -3, -4], "worker": [0, 30, 0, 0], "answer": ["1", "1", "", "1"]})
    gold = pd.DataFrame({"task": [-4], "answer": ["2"]})
    result = aggregate(pd.concat([log.astype({"answer": str}), more]), fields=LABEL, gold=gold)
    doubts = column(result.tasks, "doubt")
    assert [doubts[-task] for task in (1, 2, 3, 4)] == [
        "too_few_answers",
        "poor_workers",
        "no_answer",
        "none",
    ]
    assert "It got poor workers" in result.explain(-2).reason
    assert "doubt" not in result.explain(-4).reason


def test_a_split_among_middling_workers_calls_for_more_answers_and_blames_nobody():
    doubts = doubts_of_equal_workers(0.75, 3)
    assert (doubts[doubts != ""] == "too_few_answers").mean() > 0.95


def test_a_flawless_batch_has_no_task_in_doubt():
    log, truth = labels(200, overlap=3)
    result = aggregate(log.assign(label=truth["label"].to_numpy()[log["task"]]))
    assert (result.tasks["doubt"] == "none").all()
    assert "No task is in doubt" in result._repr_html_()


def test_a_form_has_the_gravest_reason_of_its_fields():
    log, sort = planted("number", 600, overlap=9)
    log["other"] = log["task"] % 5
    doubts = (
        aggregate(log, fields="other:label,answer:number")
        .tasks.sort_values("task")["doubt"]
        .replace("none", "")
    )
    assert (doubts[sort == "unclear"] == "good_workers_differ").mean() > 0.5
    assert set(doubts[sort == "unlucky"]) == {"", "poor_workers"}


@pytest.mark.parametrize("gold_tasks", [0, 100])
def test_more_fields_make_no_more_splits_by_chance(gold_tasks):
    """No task of the simulated form is unclear."""
    log, truth = forms(300)
    tasks = aggregate(log, fields=FORM, gold=truth.head(gold_tasks) if gold_tasks else None).tasks
    assert (tasks["doubt"][~tasks["is_gold"]] == "good_workers_differ").mean() < 0.05


def test_the_report_shows_tasks_whose_answers_differ_before_unanimous_ones():
    """Three workers who give the rare class at any excuse agree on tasks that the model doubts most."""
    random, rows = np.random.default_rng(0), []
    for task in range(1500):
        truth = random.random() < 0.05
        for worker in range(3) if task < 40 else random.choice(20, 3, replace=False):
            rows.append(
                (task, worker, random.random() < 0.9 if worker < 3 else truth != (random.random() < 0.05))
            )
    result = aggregate(log_of(*rows), fields="output:label")
    is_unanimous = result.answers.groupby("task")["output"].nunique() == 1
    assert is_unanimous[result.tasks.nlargest(10, "expected_error")["task"]].sum() > 5
    shown = [int(task["task"]) for task in result.manifest["highlights"]["tasks"]["doubtful"]]
    assert is_unanimous[shown].sum() <= 3


@pytest.mark.parametrize("settings", [{"fields": "doubt:label"}, {"fields": LABEL, "keep_cols": "doubt"}])
def test_a_column_of_the_users_keeps_the_name(tmp_path, settings):
    log = log_of(("t", "a", "x", "mine"), columns=("task", "worker", "answer", "doubt"))
    aggregate(log, **settings).write(tmp_path)
    opened = open_result(tmp_path)
    assert opened.tasks[["doubt", "doubt_"]].to_numpy().tolist() == [["mine", "too_few_answers"]]
    assert "too few answers" in opened.explain("t").reason


def test_the_report_counts_the_reasons_and_shows_tasks_of_each_with_their_kept_columns():
    log, _ = planted("label", 600)
    log["post"] = "<b>post " + log["task"].astype(str)
    result = aggregate(log, fields=LABEL, keep_cols="post")
    highlights, page = result.manifest["highlights"]["tasks"], result._repr_html_()
    counts = result.tasks["doubt"].value_counts().drop("none").to_dict()
    assert {doubt: count for doubt, count in highlights["doubts"].items() if count} == counts
    assert f"<td>Good workers differ</td><td>{counts['good_workers_differ']}</td>" in page
    assert {task["doubt"] for task in highlights["doubtful"]} == set(counts)
    assert page.count('class="why"') == len(highlights["doubtful"]) == 10
    for task in highlights["doubtful"]:
        assert f"&lt;b&gt;post {task['task']}<" in page


def test_a_folder_without_reasons_claims_none():
    opened = open_result(PROJECT / "tests/formats/2")
    assert "in doubt" not in opened._repr_html_() + repr(opened.explain("k2"))
