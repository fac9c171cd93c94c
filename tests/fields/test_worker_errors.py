"""A worker's interval allows for the truth being inferred, and gold narrows it."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate


def misled_crowd(misleading, tasks=1200, workers=30, overlap=5):
    """Return a log and its truth. In a share of the tasks, every worker is drawn to the wrong class."""
    random = np.random.default_rng(0)
    truth = random.integers(4, size=tasks)
    apparent = (truth + (random.random(tasks) < misleading)) % 4
    task = np.repeat(np.arange(tasks), overlap)
    worker = np.argsort(random.random((tasks, workers)), axis=1)[:, :overlap].ravel()
    is_slip = random.random(len(task)) < 0.25
    label = (apparent[task] + is_slip * random.integers(1, 4, len(task))) % 4
    return pd.DataFrame({"task": task, "worker": worker, "label": label}), pd.Series(truth)


def coverage_and_width(log, truth, gold_tasks):
    real = (log["label"] != log["task"].map(truth)).groupby(log["worker"]).mean()
    rows = aggregate(log, gold=truth[:gold_tasks] if gold_tasks else None).review().set_index("worker")
    low, high = rows["error_low"][real.index], rows["error_high"][real.index]
    return real.between(low, high).mean(), (high - low).mean()


@pytest.mark.parametrize("misleading", [0, 0.15])
def test_the_interval_holds_whether_or_not_workers_err_together_and_gold_narrows_it(misleading):
    log, truth = misled_crowd(misleading)
    scores = [coverage_and_width(log, truth, gold_tasks) for gold_tasks in (0, 100, 600)]
    coverage, width = np.transpose(scores)
    assert coverage.min() >= 0.9
    assert width[0] > width[1] > 1.1 * width[2]


def test_gold_shows_an_offset_that_is_greater_than_any_that_is_assumed():
    log, truth = misled_crowd(misleading=0.5)
    assert coverage_and_width(log, truth, 0)[0] < 0.5 and coverage_and_width(log, truth, 300)[0] >= 0.9


def test_where_workers_always_agree_only_sampling_widens_the_interval():
    """Wilson's interval for no error in 400 ends at 0.0095."""
    log = pd.DataFrame([(task, worker, task % 3) for task in range(400) for worker in "abcde"])
    rows = aggregate(log.set_axis(["task", "worker", "label"], axis=1)).review()
    assert rows["error_high"].max() < 0.015
