"""The screens that remove raters and the model that scores tasks, as docs/ratings.md states them."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import InputError, aggregate
from scripts.raters import Panel, joined_by
from tests.logs import column, log_of, reasons


def rated(*rows):
    return log_of(*rows, columns=("task", "worker", "value"))


def removals(result):
    return column(result.workers[result.workers["removed"]], "reason", "worker")


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        *((word, "blank") for word in ("", "NA", "N/A", "#N/A", "NaN", "null", "None")),
        *((word, "not_a_number") for word in ("inf", "-inf", "1e999", "seven")),
        ("-0.1", "out_of_scale"),
        ("10.1", "out_of_scale"),
    ],
)
def test_a_cell_that_is_no_rating_on_the_scale_is_rejected_and_the_scales_ends_are_not(cell, reason):
    log = rated(("t", "a", "0"), ("t", "b", "10"), ("t", "c", cell))
    assert reasons(aggregate(log, ratings="value", scale=(0, 10))) == {reason: 1}


def with_checkpoint(met, failed):
    rows = [("check", i, 0 if i < failed else 7) for i in range(met)]
    rows += [("t", i, 5) for i in range(met + 1)]
    return aggregate(rated(*rows), ratings="value", checkpoints=pd.Series({"check": 7}))


@pytest.mark.parametrize(("met", "failed"), [(1, 1), (4, 3), (5, 2), (6, 3)])
def test_checkpoints_may_remove_half_of_a_crowd_or_most_of_under_five_workers(met, failed):
    assert len(removals(with_checkpoint(met, failed))) == failed


@pytest.mark.parametrize(("met", "failed"), [(2, 2), (4, 4), (5, 3)])
def test_checkpoints_that_would_remove_everyone_or_most_of_five_workers_stop_the_run(met, failed):
    with pytest.raises(InputError, match="checkpoints"):
        with_checkpoint(met, failed)


def test_a_worker_is_removed_for_failing_more_than_the_allowed_share_of_their_own_checkpoints():
    seen_and_failed = {"none": (10, 0), "three of ten": (10, 3), "four of ten": (10, 4), "one of two": (2, 1)}
    rows = [("t", "none", 5)]
    for worker, (seen, failed) in seen_and_failed.items():
        rows += [(f"check {i}", worker, 0 if i < failed else 7) for i in range(seen)]
    checkpoints = pd.Series({f"check {i}": 7 for i in range(10)})
    result = aggregate(rated(*rows), ratings="value", checkpoints=checkpoints, checkpoint_failures=0.3)
    assert set(removals(result)) == {"four of ten", "one of two"}


@pytest.mark.parametrize("kind", ["rating", "number"])
def test_a_checkpoint_is_passed_within_the_tolerance_on_either_side(kind):
    given = {"under": 5.9, "low": 6, "exact": 7, "high": 8, "over": 8.1}
    log = rated(*((task, worker, value) for task in ("check", "t") for worker, value in given.items()))
    result = aggregate(
        log, fields={"value": kind}, checkpoints=pd.Series({"check": 7}), checkpoint_tolerance=1
    )
    assert set(removals(result)) == {"under", "over"}


def test_correlation_is_with_the_raters_who_remain_and_never_on_checkpoints():
    log, truth = Panel(tasks=30, raters=4, overlap=4).log()
    contrary = joined_by(log, 2, -5 * truth.to_numpy(), name="gone")
    checks = rated(*((-1, worker, 0 if worker == "gone-0" else 90) for worker in contrary["worker"].unique()))
    settings = {"ratings": "value", "min_correlation": 0.1}
    result = aggregate(
        pd.concat([contrary, checks]), checkpoints=pd.Series({-1: 90}), banned="gone-1", **settings
    )
    expected = column(aggregate(log, **settings).workers, "correlation", "worker")
    found = column(result.workers, "correlation", "worker")
    assert removals(result) == {"gone-0": "failed_checkpoint", "gone-1": "banned"}
    assert {worker: found[worker] for worker in expected} == pytest.approx(expected)
    assert sorted(result.tasks["task"]) == list(range(30))


def correlated_with(values, r, seed):
    """Return ratings whose correlation with `values` is exactly r."""
    signal = (values - values.mean()) / values.std()
    noise = np.random.default_rng(seed).normal(size=len(values))
    noise -= noise.mean() + signal * np.mean(noise * signal)
    return 5 + r * signal + np.sqrt(1 - r**2) * noise / noise.std()


def with_a_rater_of(r, tasks=200, crowd_noise=0.3):
    """Return a log of 12 raters, and of `tested-0`, whose correlation with their mean is r."""
    panel = Panel(
        tasks=tasks, raters=12, overlap=12, bias=0, slope=0, log_noise_sd=0, spread=1, noise=crowd_noise
    )
    log, _ = panel.log()
    means = log.groupby("task")["value"].mean().to_numpy()
    return joined_by(log, 1, correlated_with(means, r, seed=1), name="tested")


@pytest.mark.parametrize(("r", "removed"), [(0.59, {"tested-0": "low_correlation"}), (0.61, {})])
def test_a_fixed_threshold_removes_everyone_under_it(r, removed):
    assert removals(aggregate(with_a_rater_of(r, tasks=20), ratings="value", min_correlation=0.6)) == removed


@pytest.mark.parametrize("tasks", [40, 200])
@pytest.mark.parametrize(("standard_errors", "is_removed"), [(1.9, False), (2.1, True)])
def test_the_default_screen_removes_a_rater_only_if_r_is_under_0_4_by_two_standard_errors(
    tasks, standard_errors, is_removed
):
    r = np.tanh(np.arctanh(0.4) - standard_errors / np.sqrt(tasks - 3))
    assert bool(removals(aggregate(with_a_rater_of(r, tasks), ratings="value"))) == is_removed


def median_r(tasks, crowd_noise):
    log = with_a_rater_of(0.1, tasks, crowd_noise)
    return aggregate(log, ratings="value", min_correlation="off").workers["correlation"].median()


@pytest.mark.parametrize(("share", "is_removed"), [(0.55, False), (0.45, True)])
def test_the_default_screen_removes_a_rater_only_if_r_is_under_half_of_the_median_raters(share, is_removed):
    log = with_a_rater_of(share * median_r(1000, 1.6), tasks=1000, crowd_noise=1.6)
    assert bool(removals(aggregate(log, ratings="value"))) == is_removed


@pytest.mark.parametrize(("standard_errors", "is_removed"), [(2.7, False), (3.3, True)])
def test_the_default_screen_removes_a_rater_only_if_r_is_three_standard_errors_under_the_median_raters(
    standard_errors, is_removed
):
    r = np.tanh(np.arctanh(median_r(100, 2.2)) - standard_errors / np.sqrt(100 - 3))
    log = with_a_rater_of(r, tasks=100, crowd_noise=2.2)
    assert ("tested-0" in removals(aggregate(log, ratings="value"))) == is_removed


def test_with_the_screen_off_r_is_reported_and_nobody_is_removed():
    result = aggregate(with_a_rater_of(-0.5, tasks=40), ratings="value", min_correlation="off")
    assert column(result.workers, "correlation", "worker")["tested-0"] == pytest.approx(-0.5, abs=0.01)
    assert removals(result) == {}


def test_all_of_a_removed_raters_rows_are_rejected_and_they_have_no_skill():
    result = aggregate(with_a_rater_of(-0.5, tasks=40), ratings="value")
    assert reasons(result) == {"low_correlation": 40}
    assert set(result.rejected["worker"]) == {"tested-0"}
    assert column(result.workers, "skill", "worker")["tested-0"] is None


def test_a_fixed_threshold_stops_the_run_only_if_it_would_remove_over_half_of_the_answers():
    """The flat rater's lone answers bring their total to the others' 30, and then to one more."""
    rows = [(task, f"good {i}", task) for task in range(10) for i in range(3)]
    rows += [(task, "flat", 5) for task in range(30)]
    settings = {"ratings": "value", "min_correlation": 0.4}
    assert removals(aggregate(rated(*rows), **settings)) == {"flat": "never_varies"}
    with pytest.raises(InputError, match="--min-correlation"):
        aggregate(rated(*rows, (30, "flat", 5)), **settings)


def test_a_rating_far_from_the_others_loses_weight_as_the_square_of_the_distance():
    log, _ = Panel(tasks=1000, raters=12, overlap=12, bias=0, slope=0, log_noise_sd=0, spread=6).log()
    means = log.groupby("task")["value"].mean()
    tasks = (means - 5).abs().nsmallest(4).index
    for task, distance in zip(tasks, (0, 4, 9, 18), strict=True):
        log.loc[(log["task"] == task) & (log["worker"] == "0"), "value"] = means[task] + distance
    result = aggregate(log, ratings="value")
    weights = result.answers[result.answers["worker"] == "0"].set_index("task")["weight"][tasks].to_numpy()
    assert weights / weights[0] == pytest.approx([1, 1, (4.5 / 9) ** 2, (4.5 / 18) ** 2], rel=0.25)
    assert result.manifest["counts"]["values_wild"] == 1


def test_a_score_never_leaves_the_range_of_its_tasks_ratings():
    log, _ = Panel(overlap=2, bias=2).log()
    scores = aggregate(log, ratings="value").tasks.set_index("task")["value"].sort_index()
    ratings = log.groupby("task")["value"]
    assert scores.between(ratings.min() - 1e-9, ratings.max() + 1e-9).all()


def test_a_scores_interval_is_cut_to_the_scale():
    log, _ = Panel(tasks=100, spread=4).log()
    log["value"] = log["value"].clip(0, 10)
    free, cut = (aggregate(log, ratings="value", scale=scale).tasks for scale in (None, (0, 10)))
    assert free["value_low"].min() < 0 and free["value_high"].max() > 10
    assert cut["value_low"].tolist() == pytest.approx(free["value_low"].clip(0, 10).tolist())
    assert cut["value_high"].tolist() == pytest.approx(free["value_high"].clip(0, 10).tolist())


def test_confidence_grows_with_the_number_of_ratings_and_falls_with_their_variance():
    """Solved for the typical rater's variance, the documented formula has one answer in every task."""
    log, _ = Panel(tasks=600, bias=0, slope=0, log_noise_sd=0, noise=1.5).log()
    log = log[log.groupby("task").cumcount() < 2 + log["task"] % 4]
    tasks = aggregate(log, ratings="value").tasks
    n = tasks["n_answers"]
    variance = tasks["value_spread"] ** 2 * n / (n - 1)
    typical_variance = variance / ((n - 1) / tasks["confidence"] - (n - 0.75))
    assert typical_variance.tolist() == pytest.approx([typical_variance[0]] * 600, rel=1e-4)
    assert typical_variance[0] == pytest.approx(1.5**2, rel=0.15)


def test_the_published_methods_give_ratings_the_same_weighted_mean_and_no_interval():
    log, _ = Panel(tasks=60).log()
    hrrasa, rasa = (
        aggregate(log, ratings="value", method=name, n_iter=5).tasks for name in ("hrrasa", "rasa")
    )
    assert hrrasa["value"].tolist() == rasa["value"].tolist()
    assert not hrrasa.filter(["value_low", "value_high"]).notna().any(axis=None)
