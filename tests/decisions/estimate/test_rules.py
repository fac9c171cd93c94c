"""The rules of a batch's estimated error and its agreement, as the docs state them."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from scripts.forms import labels
from scripts.synthetic import EMOTIONS
from tests.logs import generated, generated_ratings


def estimate_of(result, field="label"):
    return result.manifest["estimated_error"][field]


def test_gold_that_is_easier_than_the_batch_does_not_flatter_it():
    log, truth = labels(2000, overlap=9)
    is_gold = log["task"] < 400
    log = log[is_gold | (log.groupby("task").cumcount() < 2)]
    result = aggregate(log, gold=truth.head(400))
    tasks = result.tasks.set_index("task").sort_index()
    error_on_gold = (tasks["label_unaided"] != truth["label"])[:400].mean()
    error_elsewhere = (tasks["label"] != truth["label"])[400:].mean()
    found = estimate_of(result)
    assert error_on_gold < found["low"] < error_elsewhere < found["high"]


def test_at_most_1000_earlier_gold_tasks_join_in(tmp_path):
    log, truth = labels(1100, overlap=3)
    aggregate(log, gold=truth).write(tmp_path / "earlier")
    later = aggregate(log.assign(task=log["task"] + 5000), history=tmp_path / "earlier")
    assert estimate_of(later)["earlier_gold_tasks"] == 1000


def test_gold_adds_up_over_the_days_and_each_task_counts_once(tmp_path):
    log, truth = labels(300, overlap=3)
    counts, history = [], None
    for day, (first, last) in enumerate([(0, 99), (60, 159), (200, 299)]):
        result = aggregate(log[log["task"].between(first, last)], gold=truth.head(200), history=history)
        history = tmp_path / str(day)
        result.write(history)
        counts.append((estimate_of(result)["gold_tasks"], estimate_of(result)["earlier_gold_tasks"]))
    assert counts == [(100, 0), (100, 60), (0, 160)]


@pytest.mark.parametrize(("fuse", "kept"), [(False, 20), (True, 0)])
def test_earlier_gold_is_dropped_if_the_settings_of_fusion_changed(tmp_path, fuse, kept):
    log, truth = generated(200, overlap=(4, 4))
    aggregate(log, gold=truth.head(20)).write(tmp_path / "earlier")
    later = aggregate(log.assign(task=log["task"] + " later"), history=tmp_path / "earlier", fuse=fuse)
    assert estimate_of(later, "output")["earlier_gold_tasks"] == kept


def test_a_task_with_nothing_but_ratings_has_the_greatest_of_their_expected_errors():
    tasks = aggregate(generated_ratings(300)[0], ratings=EMOTIONS).tasks
    greatest = tasks[[f"{name}_expected_error" for name in EMOTIONS]].max(axis=1)
    assert tasks["expected_error"].tolist() == greatest.tolist()


def test_the_interval_of_alpha_is_as_wide_as_a_jackknife_over_tasks_makes_it():
    log, _ = labels(300, overlap=3)
    counts = pd.crosstab(log["task"], log["label"]).to_numpy()

    def alpha(counts):
        totals, answers = counts.sum(axis=0), counts.sum()
        within = (3**2 - (counts**2).sum(axis=1)).mean() / (3 * 2)
        between = (answers**2 - (totals**2).sum()) / (answers * (answers - 1))
        return 1 - within / between

    left_out = [alpha(np.delete(counts, task, axis=0)) for task in range(300)]
    margin = 1.96 * np.std(left_out) * np.sqrt(299)
    found = aggregate(log).manifest["agreement"]["label"]
    expected = [alpha(counts) - margin, alpha(counts) + margin]
    assert [found["low"], found["high"]] == pytest.approx(expected, abs=0.02 * margin)


@pytest.mark.parametrize(("kind", "limit"), [("text", 5_000), ("label", 100_000)])
def test_alpha_is_measured_on_a_sample_of_the_tasks_only_past_a_limit_on_the_answers(kind, limit):
    def share_measured(answers):
        log, _ = labels(answers // 2, overlap=2)
        found = aggregate(log, fields={"label": kind}, n_iter=0).manifest["agreement"]["label"]
        return found["tasks"] / (answers // 2)

    assert share_measured(limit) == 1
    assert share_measured(limit * 5 // 4) == pytest.approx(0.8, abs=0.03)
