"""The default model of ratings, beside the plain mean and the truth."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from scripts.raters import Panel, joined_by
from tests.logs import CASES, column, log_of


def error(scores, truth):
    return ((scores - truth) ** 2).mean() ** 0.5


def scored(log, **settings):
    result = aggregate(log, ratings="value", **settings)
    assert result.converged
    return result.tasks.set_index("task"), result.workers.set_index("worker")


@pytest.mark.parametrize(
    ("panel", "ratio"),
    [
        (Panel(), 0.82),
        (Panel(bias=0, slope=0, log_noise_sd=0), 1.01),
        (Panel(bias=1, slope=0, log_noise_sd=0), 0.85),
        (Panel(bias=0, slope=0, log_noise_sd=0.8), 0.7),
        (Panel(raters=500, overlap=3), 0.96),
        (Panel(overlap=2), 0.92),
        (Panel(batches=15, raters=75, bias=0.3), 0.88),
        (Panel(spread=0.4, raters=100), 0.7),
    ],
)
def test_it_beats_the_mean_removes_nobody_honest_and_its_intervals_hold_the_truth(panel, ratio):
    ours, plain, covered, removed = [], [], [], []
    for seed in range(5):
        log, truth = panel.log(seed)
        tasks, workers = scored(log)
        ours.append(error(tasks["value"], truth))
        plain.append(error(log.groupby("task")["value"].mean(), truth))
        covered.append(truth.between(tasks["value_low"], tasks["value_high"]).mean())
        removed.append((workers["removed"] | workers["ring"].notna()).mean())
    assert np.mean(ours) < ratio * np.mean(plain)
    assert 0.91 < np.mean(covered) < 0.99
    assert np.mean(removed) < 0.01


def test_each_raters_bias_slope_and_noise_are_found():
    random = np.random.default_rng(0)
    truth = random.normal(0, 2, 2000)
    raters = {"a": (1, 1, 0.5), "b": (-1, 1, 1), "c": (0, 1.4, 1), "d": (0, 0.6, 0.7), "e": (0, 1, 2)}
    log = pd.concat(
        pd.DataFrame(
            {
                "task": range(2000),
                "worker": name,
                "value": 50 + bias + slope * truth + random.normal(0, noise, 2000),
            }
        )
        for name, (bias, slope, noise) in raters.items()
    )
    found = scored(log)[1].loc[list(raters), ["value_bias", "value_slope", "value_noise"]]
    assert found.to_numpy() == pytest.approx(np.array(list(raters.values())), abs=0.1)


def test_a_rater_on_another_scale_and_outliers_harm_nobody():
    log, truth = Panel().log()
    expected = error(scored(log)[0]["value"], truth)
    tenfold = log.assign(value=log["value"] * np.where(log["worker"] == "3", 10, 1))
    with_outliers = log.assign(value=np.where(np.arange(len(log)) % 97, log["value"], 999))
    for spoilt in (tenfold, with_outliers):
        tasks, workers = scored(spoilt)
        assert error(tasks["value"], truth) < 1.08 * expected
        assert not workers["removed"].any()


def test_a_column_of_prices_does_not_spoil_a_column_of_stars():
    (stars, truth), prices = Panel().log(), Panel(noise=3).log(1)[0]
    both = aggregate(stars.assign(price=1000 * prices["value"]), ratings="value,price").tasks.set_index(
        "task"
    )
    assert error(both["value"], truth) < 1.03 * error(scored(stars)[0]["value"], truth)


@pytest.mark.parametrize(("copiers", "honest", "raters"), [(2, 3, 30), (2, 2, 30), (4, 4, 4), (2, 2, 2)])
@pytest.mark.parametrize("is_random", [True, False])
def test_copiers_count_once(copiers, honest, raters, is_random):
    (log, truth), random = Panel(overlap=honest, raters=raters).log(), np.random.default_rng(1)
    near = truth.to_numpy() + random.normal(0, 2.5, len(truth)) + random.normal(0, 0.3, (copiers, len(truth)))
    tasks, workers = scored(joined_by(log, copiers, random.uniform(0, 10, len(truth)) if is_random else near))
    assert error(tasks["value"], truth) < 1.1 * error(log.groupby("task")["value"].mean(), truth)
    assert set(workers.dropna(subset="ring").index) == {f"ring-{i}" for i in range(copiers)}
    assert not workers["removed"].any()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("accounts", [1, 2])
def test_accounts_that_copy_the_first_rating_gain_no_skill_and_do_no_harm(accounts, seed):
    log, truth = Panel().log(seed)
    tasks, workers = scored(joined_by(log, accounts, log.groupby("task")["value"].first().to_numpy()))
    assert error(tasks["value"], truth) < 1.06 * error(scored(log)[0]["value"], truth)
    assert workers["skill"].filter(like="ring").max() < 1


def test_copiers_who_fail_gold_lose_even_as_a_majority():
    (log, truth), random = Panel(overlap=1, raters=5).log(), np.random.default_rng(1)
    tasks, _ = scored(
        joined_by(log, 2, random.uniform(0, 10, len(truth))), gold=truth.head(25), min_correlation="off"
    )
    assert error(tasks["value"], truth) < 1.1 * error(log.groupby("task")["value"].mean(), truth)


def test_history_carries_bias_into_a_small_batch_whatever_the_order_of_the_columns(tmp_path):
    log, truth = Panel(tasks=1040, overlap=3, bias=1.5).log()
    log["other"], is_today = -10 * log["value"], log["task"] < 40
    aggregate(log[~is_today], ratings="other,value").write(tmp_path / "earlier")
    alone, carried = (
        aggregate(log[is_today], ratings="value,other", history=history).tasks.set_index("task")["value"]
        for history in (None, tmp_path / "earlier")
    )
    assert error(carried, truth) < 0.95 * error(alone, truth)


def test_items_near_the_ceiling_remove_nobody():
    result = aggregate(CASES / "honest_near_ceiling.csv", ratings="fluency")
    assert (result.tasks["fluency"].notna().all(), result.workers["removed"].any()) == (True, False)


def test_one_typo_removes_nobody_and_is_counted():
    result = aggregate(CASES / "one_typo.csv", ratings="age")
    assert 40 < column(result.tasks, "age")["0"] < 55
    assert (result.workers["removed"].any(), "Outliers  1 value far" in repr(result)) == (False, True)


def test_raters_who_never_vary_are_not_trusted():
    result = aggregate(CASES / "flat_pair.csv", ratings="stars")
    assert result.tasks["stars"].min() <= 2 < 4 <= result.tasks["stars"].max()
    assert set(result.workers.nlargest(2, "skill")["worker"]) == {"careful1", "careful2"}
    workers = aggregate(CASES / "constant_per_dimension.csv", ratings="clarity,rudeness").workers
    assert column(workers.query("removed"), "reason", "worker") == {"same_every_time": "never_varies"}


def test_two_against_one_have_a_spread_and_readable_skills():
    split = aggregate(CASES / "two_agree.csv", ratings="stars")
    agreed = aggregate(log_of(*(("t", name, 3) for name in "abc")), ratings="output")
    assert split.tasks["stars_spread"].item() > 0.5
    assert split.tasks["confidence"].item() < agreed.tasks["confidence"].item()
    assert pd.concat([split.workers, agreed.workers])["skill"].between(0.5, 2).all()


def test_raters_who_share_a_bias_have_it_taken_out_and_are_no_careful_minority():
    log, _ = Panel(tasks=3000, raters=20, bias=0, slope=0, log_noise_sd=0, noise=0.7, spread=1).log()
    is_biased = log["worker"].astype(int) < 4
    log["value"] = (log["value"] - 2 + 1.2 * is_biased).round().clip(1, 5)
    answers = aggregate(log, ratings="value").answers
    weight = answers.groupby(answers["worker"].astype(int))["weight"].median()
    assert weight[:4].round(6).nunique() == 4
