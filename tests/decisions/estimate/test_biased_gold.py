"""Gold that was not drawn at random or by an audit."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.decisions.estimate.representative import has_other_mix
from scripts.grid.estimates import HardFifth, scored
from scripts.grid.labels import Labels
from tests.decisions.estimate.batches import estimated

LOG, TRUTH, SETTINGS = Labels(tasks=4000, per_worker=200, knowledge=0.7, commonest=0.95).trial(seed=0)
BALANCED = TRUTH.groupby("answer").head(100)


def estimate_of(result):
    return result.manifest["estimated_error"]["answer"]


def test_gold_that_is_balanced_by_true_class_neither_fails_nor_passes_a_batch(tmp_path):
    strict, lax = (aggregate(LOG, gold=BALANCED, max_error=limit, **SETTINGS) for limit in (0.05, 0.9))
    found = scored(strict, TRUTH)
    assert found.holds and found.estimate == pytest.approx(found.real, abs=0.012)
    assert [each.manifest["verdict"]["outcome"] for each in (strict, lax)] == ["unproven"] * 2
    assert "another mix of classes" in lax.manifest["verdict"]["faults"][0] and "audit's tasks" in repr(lax)

    strict.write(tmp_path / "earlier")
    later = aggregate(LOG.assign(task=LOG["task"] + 4000), history=tmp_path / "earlier", **SETTINGS)
    assert estimate_of(later)["earlier_gold_tasks"] == 0


def test_gold_of_one_class_does_not_pass_workers_who_toss_coins():
    log, truth, settings = Labels(tasks=1500, knowledge=1e-6, per_worker=150).trial(seed=0)
    result = aggregate(log, gold=truth.query("answer == 0").head(150), max_error=0.3, **settings)
    assert scored(result, truth).holds and not result.manifest["verdict"]["passed"]


def test_balanced_gold_on_lone_answers_says_nothing_of_the_batch():
    found = estimate_of(aggregate(LOG.groupby("task").head(1), gold=BALANCED, **SETTINGS))
    assert (found["low"], found["high"]) == (0, pytest.approx(1))


@pytest.mark.parametrize("size", [30, 400, 2000])
def test_random_gold_and_an_audit_have_no_bias(size):
    audited = aggregate(LOG, **SETTINGS).audit(size).merge(TRUTH)
    for gold in (TRUTH.head(size), audited):
        result = aggregate(LOG, gold=gold, max_error=0.5, **SETTINGS)
        assert estimate_of(result)["gold_bias"] is None and result.manifest["verdict"]["passed"]


def test_an_audit_may_be_added_to_random_gold():
    log, truth, settings = Labels(tasks=8000, per_worker=400, classes=5, commonest=0.9).trial(seed=0)
    at_random = truth.head(400)
    audited = aggregate(log, gold=at_random, **settings).audit(400).merge(truth)
    assert estimate_of(aggregate(log, gold=pd.concat([at_random, audited]), **settings))["gold_bias"] is None


def test_easy_gold_cannot_pass_a_batch_or_lower_the_top_that_it_has_without_gold():
    log, truth, settings = HardFifth(tasks=2000, per_task=7, knowledge=0.9).trial(seed=0)
    result = aggregate(log, gold=truth.head(400), max_error=0.9, **settings)
    assert "easier" in estimate_of(result)["gold_bias"] and not result.manifest["verdict"]["passed"]
    assert estimate_of(result)["high"] > 0.7 * estimate_of(aggregate(log, **settings))["high"]


@pytest.mark.parametrize(("hard_gold", "is_easier"), [(50, True), (56, False), (120, False)])
def test_gold_is_easier_from_2_33_standard_errors(hard_gold, is_easier):
    """With 50 hard tasks in 350, the unlike share is 6.7% and its standard error is 2.7%."""
    expected = np.repeat([0.01, 0.2], [350 - hard_gold, hard_gold])
    assert bool(estimated([0.01] * 4 + [0.2], expected, expected, is_audit=False).gold_bias) == is_easier


@pytest.mark.parametrize(
    ("gold", "differs"), [([90, 10], False), ([80, 20], False), ([78, 22], True), ([8600, 1400], False)]
)
def test_a_mix_differs_if_that_is_beyond_chance_and_by_5_percent(gold, differs):
    assert has_other_mix(np.array(gold), np.array([9e6, 1e6])) == differs
