"""`gold_needed` against simulated samples, whose intervals are those of the scales of error."""

import numpy as np
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.decisions.gold_needed import Gold, gold_needed
from hrrasa_spark.fields.error_scales import ErrorRate, SquaredError
from scripts.forms import labels

RATE, SQUARED = ErrorRate("", ""), SquaredError("", "")
PLENTY = 10**6


def figure_of(scale, errors):
    bounds = (errors.mean(), *scale.interval(errors.mean(), len(errors)))
    return dict(
        zip(("value", "low", "high"), (float(scale.to_reported(each)) for each in bounds), strict=True)
    )


def is_settled(figure, limit):
    return not figure["low"] <= limit < figure["high"]


@pytest.mark.parametrize(("scale", "limit"), [(RATE, 0.1), (RATE, 0.6), (SQUARED, 2)])
def test_it_settles_about_three_verdicts_in_four_and_a_quarter_of_it_fewer(scale, limit):
    random, settled = np.random.default_rng(0), []
    while len(settled) < 300:
        real = limit * random.uniform(0.4, 1.6)
        errors = (
            1.0 * (random.random(20_000) < real) if scale.is_bounded else random.normal(0, real, 20_000) ** 2
        )
        first = figure_of(scale, errors[:80])
        if not is_settled(first, limit):
            needed = gold_needed(first, limit, True, Gold(80, PLENTY, is_share=scale.is_bounded))
            settled.append(
                [is_settled(figure_of(scale, errors[: 80 + more]), limit) for more in (needed, needed // 4)]
            )
    by_all, by_quarter = np.mean(settled, axis=0)
    assert 0.65 < by_all < 0.85
    assert by_quarter < by_all - 0.15


def test_it_is_greatest_and_finite_on_the_limit():
    figure = figure_of(RATE, np.arange(100) < 10)
    needs = [gold_needed(figure, limit, True, Gold(100, PLENTY)) for limit in (0.07, 0.1, 0.13, 0.16)]
    assert needs[0] < needs[1] > needs[2] > needs[3] > 0
    assert needs[1] < 100 * 50


def test_a_lower_limit_mirrors_an_upper_one_and_a_rare_class_needs_more():
    error, recall = (figure_of(RATE, np.arange(100) < wrong) for wrong in (10, 90))
    gold = Gold(100, PLENTY)
    assert gold_needed(error, 0.14, True, gold) == gold_needed(recall, 0.86, False, gold)
    common, rare = (gold_needed(recall, 0.8, False, Gold(0, PLENTY, worth=share)) for share in (1, 0.1))
    assert rare == pytest.approx(10 * common, rel=0.1)


def test_a_small_batch_is_to_be_checked_whole_and_one_that_is_all_gold_needs_none():
    log, truth = labels(40, overlap=3)
    limit = aggregate(log, gold=truth.head(10)).manifest["estimated_error"]["label"]["value"]
    result = aggregate(log, gold=truth.head(10), max_error=limit)
    assert result.manifest["verdict"]["gold_needed"] == 30
    assert "A sample of so few tasks" in repr(result)
    assert gold_needed(figure_of(RATE, np.arange(40) < 4), 0.1, True, Gold(40, 0)) is None


def test_a_large_batch_whose_estimate_is_on_the_limit_is_not_asked_for_every_task():
    figure = figure_of(RATE, np.arange(100) < 10)
    assert 500 < gold_needed(figure, 0.1, True, Gold(100, 4_900)) < 1_000


def test_one_answer_everywhere_asks_for_the_few_tasks_that_would_fail_it():
    log, truth = labels(2000, overlap=3)
    settings = {"data": log.assign(label="asdf"), "fields": "label:label", "max_error": 0.02}
    needed = aggregate(**settings).manifest["verdict"]["gold_needed"]
    assert needed < 10
    assert aggregate(gold=truth.head(needed), **settings).manifest["verdict"]["outcome"] == "fail"
