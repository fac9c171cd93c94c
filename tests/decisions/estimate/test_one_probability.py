"""Every figure that a task has comes from one calibrated probability."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.fields.label.dependence import full_correlation
from scripts.forms import FORM, forms
from scripts.grid.estimates import without_gold
from scripts.grid.labels import Labels
from scripts.grid.values import Numbers
from tests.logs import log_of

HARD = Labels(classes=4, per_task=5, guesses="lures")


def with_gold(cell, sort):
    """Aggregate with gold that is `true`, that `flatters` the results, that makes them `worse`, or `none`."""
    log, truth, settings = cell.trial(seed=0)
    if sort == "flatters":
        truth = aggregate(log, **settings).tasks.sort_values("task")[["task", "answer"]]
    elif sort == "worse":
        truth["answer"] = (truth["answer"] + (truth["task"] % 3 == 0)) % cell.classes
    gold = None if sort == "none" else truth.head(200)
    return aggregate(log, gold=gold, probabilities=True, **settings)


@pytest.mark.parametrize("classes", [2, 4, 40])
@pytest.mark.parametrize("sort", ["none", "flatters", "worse"])
def test_confidence_error_probabilities_and_answers_agree(classes, sort):
    result = with_gold(Labels(classes=classes, per_task=4, guesses="lures"), sort)
    tasks = result.tasks.set_index("task")
    assert tasks["confidence"].to_numpy() == pytest.approx(1 - tasks["expected_error"])
    first = pd.DataFrame(list(tasks["answer_probabilities"].str[0]), tasks.index)
    assert first["probability"].to_numpy() == pytest.approx(tasks["confidence"], abs=1e-8)
    assert first["label"].equals(tasks["answer"])

    listed = tasks["answer_probabilities"].explode()
    listed = pd.DataFrame(list(listed), listed.index)
    totals = listed.groupby("task")["probability"].sum()
    assert totals.max() < 1 + 1e-8 and (classes > 32 or totals.min() > 1 - 1e-8)
    assert (listed.groupby("task")["probability"].diff().dropna() <= 1e-9).all()

    answers = result.answers.merge(
        listed.reset_index(), left_on=["task", "answer"], right_on=["task", "label"]
    )
    assert answers["answer_probability"].to_numpy() == pytest.approx(answers["probability"], abs=1e-8)
    assert answers["answer_error"].to_numpy() == pytest.approx(1 - answers["probability"], abs=1e-8)
    stated = re.search(r"probability of ([\d.]+)%", result.explain(599).reason)[1]
    assert float(stated) == pytest.approx(100 * tasks["confidence"][599], abs=0.5)
    for shown in (
        *result.manifest["highlights"]["tasks"]["first"],
        *result.manifest["highlights"]["tasks"]["doubtful"],
    ):
        assert shown["confidence"] == pytest.approx(tasks["confidence"][int(shown["task"])], abs=1e-6)


def test_gold_moves_the_confidence_either_way():
    flattered, plain, worse = (
        with_gold(HARD, sort).tasks.query("task >= 200") for sort in ("flatters", "none", "worse")
    )
    assert (
        flattered["confidence"].mean() - 0.05 > plain["confidence"].mean() > worse["confidence"].mean() + 0.1
    )


def test_each_field_of_a_form_that_is_right_or_wrong_has_one_probability():
    log, truth = forms(300, overlap=3)
    tasks = aggregate(log, fields=FORM, gold=truth.head(60)).tasks
    for name in (name for name, kind in FORM.items() if kind not in ("text", "rating")):
        assert tasks[f"{name}_confidence"].to_numpy() == pytest.approx(1 - tasks[f"{name}_expected_error"])
    assert tasks["confidence"].equals(tasks[[f"{name}_confidence" for name in FORM]].min(axis=1))


def test_a_blank_does_not_part_a_labels_confidence_from_its_error():
    log = log_of(("t", "a", "cat"), ("t", "b", "cat"), ("t", "c", ""), ("u", "a", "dog"), ("u", "b", "dog"))
    confidence = aggregate(log, fields="output:label").tasks["confidence"]
    assert confidence[0] == pytest.approx(confidence[1])


@pytest.mark.parametrize(
    "cell", [Labels(tasks=3000), Labels(tasks=3000, classes=5, crowd="varied"), HARD], ids=str
)
def test_the_probabilities_are_calibrated_whether_or_not_workers_err_together(cell):
    log, truth, settings = cell.trial(seed=0)
    tasks = aggregate(log, **settings).tasks.sort_values("task", ignore_index=True)
    surprise = (tasks["answer"] == truth["answer"]) - tasks["confidence"]
    by_third = surprise.groupby(pd.qcut(tasks["confidence"].rank(method="first"), 3, labels=False)).mean()
    assert np.abs(by_third).mean() < (0.06 if cell is HARD else 0.02)


@pytest.mark.parametrize("kind", [Labels, partial(Numbers, slips="few")], ids=["labels", "numbers"])
def test_workers_with_few_answers_do_not_confirm_themselves(kind):
    """Every worker who agrees with a result would otherwise look the better for it."""
    cell = kind(tasks=1500, crowd="spammers", knowledge=0.4, per_worker=3, per_task=25)
    found = without_gold(cell.trial(seed=0))
    assert found.estimate == pytest.approx(found.real, rel=0.3)


@pytest.mark.parametrize(
    ("correlation", "pairs", "full"),
    [(0.02, 1000, 0.02), (0.02, 10**9, 0.3 / 1.28), (0.02, 5000, 0.15 / 1.14)],
)
def test_a_correlation_beyond_chance_has_its_odds_multiplied_by_15(correlation, pairs, full):
    assert full_correlation(correlation, pairs) == pytest.approx(full, rel=1e-4)


def test_a_lone_answer_in_a_log_of_one_class_is_not_certain():
    assert aggregate(log_of(("t", "a", "cat")), fields="output:label").tasks["confidence"][
        0
    ] == pytest.approx(0.75, abs=0.05)
