"""The rules of a batch's estimated error and its agreement, as docs/decisions.md states them."""

import json

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from scripts.forms import labels
from scripts.synthetic import EMOTIONS
from tests.logs import generated, generated_ratings, log_of

TASKS = 3000


@pytest.fixture(scope="module")
def batch():
    return labels(TASKS, overlap=3)


def estimate_of(result, field="label"):
    return result.manifest["estimated_error"][field]


def standard_deviation(estimate):
    """Recover the standard deviation behind an estimate, by inverting Wilson's 95% interval."""
    value, high = estimate["value"], estimate["high"]
    sample_size = 1.96**2 * high * (1 - high) / (high - value) ** 2
    return np.sqrt(value * (1 - value) / sample_size)


def history_with_gold(folder, expected, real):
    """Write an earlier result whose gold tasks had these expected and real errors, and return its folder."""
    aggregate(log_of((-1, -1, 0), (-1, -2, 1), columns=("task", "worker", "label"))).write(folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["gold_errors"]["label"] = {
        "keys": [f"{number:x}" for number in range(len(real))],
        "expected": list(expected),
        "real": list(real),
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def test_with_no_gold_the_estimate_is_the_models_mean_with_a_standard_deviation_of_30_percent(batch):
    result = aggregate(batch[0])
    found, mean = estimate_of(result), result.tasks["expected_error"].mean()
    sampling_variance = mean * (1 - mean) / TASKS
    assert (found["basis"], found["value"]) == ("model", pytest.approx(mean))
    assert standard_deviation(found) == pytest.approx(np.sqrt((0.3 * mean) ** 2 + sampling_variance))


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


@pytest.mark.parametrize(("count", "decay"), [(200, 1), (1000, 1), (1000, 0.5)])
def test_earlier_gold_counts_for_no_more_than_an_error_known_to_12_percent_times_the_decay(
    batch, tmp_path, count, decay
):
    model_mean = estimate_of(aggregate(batch[0]))["value"]
    real = 1.0 * (np.arange(count) < model_mean * count)
    history = history_with_gold(tmp_path / "earlier", np.full(count, model_mean), real)
    found = estimate_of(aggregate(batch[0], history=history, history_decay=decay))
    variance_of_gold = real.var() / count + (0.12 * real.mean()) ** 2
    expected = np.sqrt(variance_of_gold / decay + real.var() / TASKS)
    assert (found["basis"], found["gold_tasks"], found["earlier_gold_tasks"]) == ("gold", 0, count)
    assert standard_deviation(found) == pytest.approx(expected, rel=0.025)


def test_with_a_decay_of_0_earlier_gold_is_not_used(batch, tmp_path):
    history = history_with_gold(tmp_path / "earlier", np.full(100, 0.3), np.ones(100))
    found = estimate_of(aggregate(batch[0], history=history, history_decay=0))
    assert (found["basis"], found["earlier_gold_tasks"]) == ("model", 0)


@pytest.mark.parametrize(("standard_errors", "kept"), [(-2.6, 0), (-2.4, 400), (2.4, 400), (2.6, 0)])
def test_earlier_gold_is_dropped_if_todays_differs_from_it_by_two_and_a_half_standard_errors(
    tmp_path, standard_errors, kept
):
    log, truth = labels(600, overlap=3)
    gold = truth.head(200)
    today = aggregate(log, gold=gold).manifest["gold_errors"]["label"]
    misses = np.subtract(today["real"], today["expected"])
    standard_error = misses.std() * np.sqrt(1 / 200 + 1 / 400)
    earlier_misses = np.tile(misses, 2) + standard_errors * standard_error
    history = history_with_gold(tmp_path / "earlier", np.full(400, 0.5), 0.5 + earlier_misses)
    assert estimate_of(aggregate(log, gold=gold, history=history))["earlier_gold_tasks"] == kept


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
