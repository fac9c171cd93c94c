"""Ratings on scales that are far from normal, with and without gold, from the scenario grid."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.rating.exchangeability import log_evidence
from hrrasa_spark.fields.rating.gold_trust import trust_from_errors
from scripts.grid.ratings import SCALES, Ratings, removed_shares
from scripts.raters import Panel


def rmse(scores, truth):
    return ((scores - truth) ** 2).mean() ** 0.5


def scores(log, **settings):
    return aggregate(log, ratings="value", **settings).tasks.set_index("task").sort_index()


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    "cell",
    [Ratings(overlap=8), Ratings(load=2), Ratings(raters="varied", routing="queues", has_gold=True)],
    ids=["like raters", "two ratings each", "queues and gold"],
)
def test_the_job_does_not_lose_to_the_plain_mean_on_any_scale(cell, scale):
    plain, job = replace(cell, scale=scale).mean_errors(seeds=2)
    assert job < cell.allowed_error(plain)


def test_the_interval_of_a_guessed_count_grows_with_the_count_and_holds_the_truth():
    log, truth = Ratings(scale="counts", tasks=1000, overlap=5).log(0)
    tasks, truth = scores(log.rename(columns={"value0": "value"})), truth["value0"]
    width, is_covered = (
        tasks["value_high"] - tasks["value_low"],
        truth.between(tasks["value_low"], tasks["value_high"]),
    )
    assert width[truth > 300].median() > 15 * width[truth < 15].median()
    assert is_covered[truth > 300].mean() > 0.85 and is_covered[truth < 15].mean() > 0.85


def test_raters_who_keep_to_the_middle_of_the_scale_are_not_taken_for_precise():
    """Each rater multiplies both the truth and their noise by a factor, so all are equally informative."""
    log, _ = Panel(tasks=60, raters=40, overlap=8, bias=0, slope=0, log_noise_sd=0, noise=3, spread=1).log()
    factor = np.exp(np.linspace(-1.2, 0.6, 40))
    log["value"] = (log["value"] - 5) * factor[log["worker"].astype(int)]
    workers = aggregate(log, ratings="value", min_correlation="off").workers
    slope = workers.set_index(workers["worker"].astype(int))["value_slope"].sort_index()
    assert slope[:10].mean() < 0.4 * slope[30:].mean()


def test_a_rater_whose_scale_starts_elsewhere_does_not_shift_the_scores():
    log, truth = Panel(raters=8).log()
    shifted = log.assign(value=log["value"] + 15 * (log["worker"] == "3"))
    assert rmse(scores(shifted)["value"], truth) < 1.1 * rmse(scores(log)["value"], truth)


def test_gold_corrects_a_bias_that_the_whole_crowd_shares():
    log, truth = Panel().log()
    log["value"] += 0.7
    assert (scores(log)["value"] - truth).mean() > 0.5
    assert abs((scores(log, gold=truth.head(40))["value"] - truth)[40:].mean()) < 0.2


@pytest.mark.parametrize("scale", ["continuous", "5% true ones", "severities", "counts"])
def test_random_gold_does_no_harm(scale):
    cell = Ratings(scale=scale, raters="varied")
    without, given = (
        np.mean([replace(cell, has_gold=each).errors(seed).job for seed in range(4)])
        for each in (False, True)
    )
    assert given < 1.02 * without


def test_trust_falls_only_for_a_rater_who_is_shown_to_be_far_worse_on_gold():
    answers, errors = np.array([32, 32, 32, 32, 1, 0.0]), np.array([1, 1, 5, 12, 12, 0])
    gold = GoldSums(np.arange(6, dtype=np.uint64), answers, answers * errors, 0 * answers)
    expected = [1, 1, 1, (4 / (12 / np.exp(0.5))) ** 4, 1, 1]
    assert trust_from_errors(gold, gold_variance=4, kurtosis=1) == pytest.approx(expected)
    assert trust_from_errors(gold, gold_variance=0, kurtosis=1)[2] == pytest.approx(
        (2 / (5 / np.exp(0.5))) ** 4
    )


@pytest.mark.parametrize("overlap", [2, 5])
def test_the_answers_errors_are_on_average_their_squared_distances_from_the_truth(overlap):
    log, truth = Panel(tasks=4000, raters=10, overlap=overlap, bias=0).log()
    answers = aggregate(log, ratings="value").answers
    real = (answers["value"] - answers["task"].map(truth)) ** 2
    estimated = (answers["error"] ** 2).groupby(answers["worker"]).mean()
    assert estimated.tolist() == pytest.approx(real.groupby(answers["worker"]).mean().tolist(), rel=0.2)
    assert (answers["error"] ** 2).mean() == pytest.approx(real.mean(), rel=0.05)


@pytest.mark.parametrize("scale", ["mostly 5 stars", "5% ones", "5% true ones", "severities"])
def test_the_screen_removes_at_most_one_like_rater_in_a_thousand_on_a_skewed_scale(scale):
    cell = Ratings(tasks=10_000, scale=scale, load=30)
    assert removed_shares(cell, seed=0, has_cheats=False)["honest"] <= 0.001


@pytest.mark.parametrize("scale", ["continuous", "mostly 5 stars", "5% ones", "severities"])
def test_the_screen_removes_random_and_constant_raters_on_any_scale(scale):
    removed = removed_shares(Ratings(tasks=7_000, scale=scale, load=200), seed=0, has_cheats=True)
    assert removed["random"] >= 0.9 and removed["constant"] >= 0.8 and removed["honest"] == 0


def test_over_every_way_to_deal_out_the_ratings_an_e_value_averages_1():
    tasks = [[(0, 1), (0, 1), (3, np.nan)], [(-1, 0), (0.5, 2), (2, 2)]]
    e_values = []
    for dealt in product(*map(permutations, tasks)):
        evidence = log_evidence(np.repeat([0, 1], 3), np.concatenate(dealt).astype(float))
        e_values.append(np.exp(evidence[0] + evidence[3]))
    assert np.mean(e_values, axis=0)[:-1] == pytest.approx(1)
    assert np.std(e_values, axis=0).min() > 0.01
    assert sorted({round(each[-1], 9) for each in e_values}) == [4.5, 9]


@pytest.mark.parametrize("method", ["guarded", "rasa"])
def test_the_plain_mean_is_that_of_the_ratings_that_were_used(method):
    log, truth = Panel(tasks=30).log()
    tasks = scores(log, method=method, banned="3", gold=truth.head(5))
    expected = log[log["worker"] != "3"].groupby("task")["value"].mean()
    assert tasks["value_mean"].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(
    "settings", [{"ratings": "joy", "keep_cols": "joy_mean"}, {"ratings": "joy,joy_mean"}]
)
def test_a_column_of_the_log_keeps_its_name_if_the_plain_mean_would_have_it(settings):
    log = pd.DataFrame({"task": "t", "worker": ["a", "b"], "joy": [1, 4], "joy_mean": 9})
    tasks = aggregate(log, **settings).tasks
    assert (float(tasks["joy_mean"].item()), tasks["joy_mean_"].item()) == (9, 2.5)
