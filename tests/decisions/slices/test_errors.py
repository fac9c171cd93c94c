from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from scripts.grid.slices import KINDS, SCENARIOS, Slices


def scored(scenario, draws=3):
    rows = pd.concat(map(scenario.scored, range(draws)))
    return rows.assign(holds=rows["real"].between(rows["error_low"], rows["error_high"]))


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_intervals_hold(name):
    assert scored(SCENARIOS[name])["holds"].mean() > 0.8


@pytest.mark.parametrize("of", ["tasks", "answers"])
@pytest.mark.parametrize("kind", ["binary", "rare class", "five classes", "rating"])
def test_a_slice_in_which_the_same_workers_do_worse_is_not_pulled_toward_the_rest(kind, of):
    means = scored(Slices(kind, of)).groupby("value")[["real", "error", "stands_out"]].mean()
    found, real = (means[name]["0"] / means[name][1:].mean() for name in ("error", "real"))
    assert found == pytest.approx(real, rel=0.3)
    assert means["error"]["0"] == pytest.approx(means["real"]["0"], rel=0.25)
    assert means["stands_out"].tolist() == [1, 0, 0, 0]


def test_gold_shows_errors_that_agreement_does_not():
    scenario = Slices(difference="shared", gold=300)
    with_gold, without = (scored(each).groupby("value") for each in (scenario, replace(scenario, gold=0)))
    assert with_gold["stands_out"].mean().tolist() == [1, 0, 0, 0]
    assert not without["stands_out"].any().any()
    errors = with_gold["error"].mean()
    assert errors["0"] > 2.5 * errors[1:].max()


@pytest.mark.parametrize("gold", [0, 100])
@pytest.mark.parametrize("kind", ["binary", "rating", "text"])
@pytest.mark.parametrize("difference", ["none", "harder"])
def test_slices_of_tasks_average_to_about_the_batch(kind, gold, difference):
    scenario = Slices(kind, difference=difference, gold=gold)
    log, _, known = scenario.simulated(0)
    if kind == "text":
        log.loc[log["task"] < 30, "answer"] = ""
    result = aggregate(log, gold=known, **scenario.settings)
    open_tasks = np.bincount(result.tasks["task"][~result.tasks["is_gold"]] % 4)
    power = 2 if kind == "rating" else 1
    mean = np.average(result.slices["error"] ** power, weights=open_tasks) ** (1 / power)
    batch = result.manifest["estimated_error"]["answer"]
    assert 0.999 * batch["value"] < mean < (1.1 * batch["value"] if difference == "none" else batch["high"])


def test_the_interval_of_a_small_slice_that_may_be_guesses_reaches_the_error_of_guessing():
    high = scored(Slices(slices=100, tasks=2_000)).set_index("value")["error_high"]
    assert high["0"].min() > 0.6 > 2 * high.median()


def test_one_answer_everywhere_gives_no_figure():
    log = Slices(tasks=100).simulated(0).log.assign(answer="fine")
    assert aggregate(log, fields="answer:label", by="slice,worker").slices["error"].isna().all()


def test_a_nearly_flawless_vendor_of_texts_is_not_blamed_for_its_peers():
    scenario = Slices("text", "answers", slices=3, tasks=300)
    log, truth, _ = scenario.simulated(0)
    log["answer"] = log["answer"].where(log["slice"] == 0, log["task"].map(truth))
    assert aggregate(log, **scenario.settings).slices["error_low"][1:].max() < 0.001


def test_one_answer_a_task_gives_no_figure_unless_the_slice_has_gold():
    scenario = Slices(difference="none")
    log, truth, _ = scenario.simulated(0)
    log = log[(log["slice"] > 0) | ~log["task"].duplicated()]
    slices = aggregate(log, **scenario.settings).slices
    assert slices[["agreement", "error", "error_low", "error_high"]].isna().sum(axis=1).tolist() == [
        4,
        0,
        0,
        0,
    ]
    first = aggregate(log, gold=truth[:400], **scenario.settings).slices.iloc[0]
    assert np.isnan(first["agreement"]) and first["error_low"] < 0.1 < first["error_high"] < 0.3


def test_two_vendors_who_only_meet_each_other_cannot_be_told_apart_though_three_can():
    two, three = (scored(Slices(of="answers", slices=slices, answers_per_task=2), 1) for slices in (2, 3))
    assert (two["error_high"] - two["error_low"] > 0.5).all() and not two["stands_out"].any()
    assert three["holds"].all() and three["stands_out"].tolist() == [True, False, False]


def test_the_error_of_answers_to_gold_is_known():
    scenario = Slices(of="answers", tasks=60, gold=60)
    rows = scenario.scored(0)
    for name in ("error", "error_low", "error_high"):
        assert rows[name].tolist() == pytest.approx(rows["real"].tolist())


def test_a_vendors_bias_counts_in_the_error_of_its_ratings():
    scenario = Slices("rating", "answers", "none", slices=5, answers_per_task=5, tasks=400)
    log = scenario.simulated(0).log
    log = log.assign(
        answer=log["answer"] + 1.5 * (log["slice"] == 0), worker=log["worker"] * 5 + log["slice"]
    )
    errors = aggregate(log, **scenario.settings).slices["error"]
    assert errors[0] > 1.7 * errors[1:].max()


@pytest.mark.parametrize("slices", [2, 30, 300])
def test_slices_that_are_alike_do_not_stand_out(slices):
    scenarios = [Slices(kind, of, "none", slices, gold=100) for kind in KINDS for of in ("tasks", "answers")]
    assert sum(scenario.scored(0)["stands_out"].any() for scenario in scenarios) <= 1


def test_a_slight_difference_does_not_stand_out_however_sure_it_is():
    random, task = np.random.default_rng(0), np.repeat(np.arange(30_000), 3)
    is_wrong = random.random(len(task)) < np.where(task % 2, 0.2, 0.22)
    log = pd.DataFrame(
        {"task": task, "worker": np.arange(len(task)) % 30, "label": (task % 4 < 2) ^ is_wrong}
    )
    result = aggregate(log.assign(slice=task % 2), by="slice")
    assert result.slices["error"][0] > 1.1 * result.slices["error"][1]
    assert result.manifest["slices"][0]["fields"]["label"]["standing_out"] == 0
