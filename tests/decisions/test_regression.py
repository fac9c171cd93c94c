"""The regression of real on expected errors, checked against textbook formulas on made-up gold."""

import numpy as np
import pytest
from scipy.stats import linregress

from hrrasa_spark.decisions.estimate import GoldTasks, estimate
from hrrasa_spark.fields.error_scales import Share
from hrrasa_spark.pipeline.results.measures import ErrorSums, GoldErrors

RATE = Share("error rate", "error rate")
MANY_TASKS = 10**9  # So many open tasks add no sampling variance of their own.


def estimated(model_error, expected=(), real=(), tasks=MANY_TASKS):
    keys = np.arange(len(real), dtype=np.uint64)
    gold = GoldErrors(keys, np.array(expected, float), np.array(real, float))
    return estimate(ErrorSums(tasks, model_error * tasks, 0, gold), GoldTasks.none(), 1, RATE)


def sample_size(interval):
    """Return the number of tasks for which Wilson's 95% interval would reach as high as this one."""
    return 1.96**2 * interval.high * (1 - interval.high) / (interval.high - interval.value) ** 2


def variance(interval):
    return interval.value * (1 - interval.value) / sample_size(interval)


def test_gold_that_was_expected_to_have_4_percent_and_had_6_turns_5_percent_into_7():
    expected = np.tile([0.02, 0.06], 5000)
    assert estimated(0.05, expected, expected + 0.02).interval.value == pytest.approx(0.07, abs=1e-5)


def test_the_models_own_figure_counts_for_one_and_a_half_gold_tasks():
    found = estimated(0.2, [0.2] * 6, [1, 1, 1, 0, 0, 0]).interval.value
    assert found == pytest.approx((6 * 0.5 + 1.5 * 0.2) / 7.5)


@pytest.mark.parametrize(("model_error", "real", "value"), [(0.2, 0, 0.02), (0.2, 1, 0.92)])
def test_gold_moves_the_models_figure_at_most_nine_tenths_of_the_way_to_either_end(model_error, real, value):
    assert estimated(model_error, [model_error] * 500, [real] * 500).interval.value == pytest.approx(value)


def test_with_much_gold_the_estimate_and_its_variance_are_those_of_least_squares():
    random = np.random.default_rng(0)
    expected = random.uniform(0, 0.4, 20_000)
    real = 1.0 * (random.random(20_000) < 0.05 + 0.6 * expected)
    line = linregress(expected - 0.28, real)
    found = estimated(0.28, expected, real).interval
    assert found.value == pytest.approx(line.intercept, abs=5e-4)
    assert variance(found) == pytest.approx(line.intercept_stderr**2, rel=0.02)


def test_gold_that_is_far_easier_than_the_batch_cannot_lower_the_top_of_the_interval():
    expected = np.tile([0.02, 0.06], 100)
    assert estimated(0.3, expected, 0 * expected).interval.high == pytest.approx(estimated(0.3).interval.high)
    assert estimated(0.055, expected, 0 * expected).interval.high < estimated(0.055).interval.high


@pytest.mark.parametrize("count", [4, 20])
def test_with_little_gold_the_slope_is_a_mean_of_golds_own_and_a_prior_of_1_give_or_take_a_half(count):
    """The noise is measured about a slope of 1, with one more task that has the widest variance."""
    expected, real = np.tile([0.3, 0.7], count // 2), np.tile([0.6, 0.7], count // 2)
    noise = (count * np.var(real - expected) + 0.25) / (count + 1)
    precisions = [count * np.var(expected) / noise, 1 / 0.5**2]
    slope = np.average([linregress(expected, real).slope, 1], weights=precisions)
    assert estimated(0.5, expected, real).calibration.slope == pytest.approx(slope)


@pytest.mark.parametrize(("count", "share_of_widest"), [(2, 1), (5, 1), (20, 0.25)])
def test_gold_whose_errors_are_all_alike_is_given_a_task_of_the_widest_variance_that_fades_past_five_tasks(
    count, share_of_widest
):
    task_variance = share_of_widest * 0.5 * (1 - 0.5) / (count - 1)
    found = estimated(0.5, [0.5] * count, [0.5] * count).interval
    assert variance(found) == pytest.approx(task_variance / count, rel=1e-6)


def test_one_gold_task_counts_as_a_sample_of_one():
    assert sample_size(estimated(0.5, [0.5], [0.5]).interval) == pytest.approx(1, rel=1e-6)


def test_the_interval_rests_on_golds_number_of_tasks_though_the_open_tasks_are_easier():
    """Half of 100 gold tasks are wrong. The slope is then only its prior, whose variance is 0.5²."""
    found = estimated(0.1, [0.2] * 100, [0, 1] * 50).interval
    task_variance = (25 + 0.25 * 5 / 100) / 99
    assert sample_size(found) == pytest.approx(0.25 / (task_variance / 100 + 0.1**2 * 0.5**2), rel=1e-6)


def test_the_interval_of_a_small_error_is_no_narrower_than_its_standard_deviation_allows():
    """A standard deviation s over the error itself is read as that of 1 / s − 1 tasks whose error is s."""
    deviation = np.sqrt(0.01 * 0.99 / 2)
    found = estimated(0.01, [0.01] * 2, [0.01] * 2).interval
    assert sample_size(found) == pytest.approx(1 / deviation - 1, rel=1e-6)


@pytest.mark.parametrize("model_error", [0.1, 0.9])
def test_with_no_gold_the_standard_deviation_is_30_percent_of_the_way_to_the_nearer_end(model_error):
    assert variance(estimated(model_error).interval) == pytest.approx(0.03**2, rel=1e-4)


def test_with_no_gold_a_model_that_is_sure_still_allows_that_one_more_task_could_be_wrong():
    assert estimated(1e-4, tasks=9).interval.high >= 1e-4 + 1 / 10


def test_with_no_gold_the_stated_errors_are_the_models_own():
    for model_error in (0, 0.2):
        calibration = estimated(model_error).calibration
        assert (calibration.intercept, calibration.slope) == pytest.approx((0, 1))


@pytest.mark.parametrize(
    ("real", "slope"), [([0.3, 0.4], 0.5), ([0.4, 0.3], 0.25), ([0.0, 0.2], 0.5), ([0.2, 0.6], 2)]
)
def test_stated_errors_follow_golds_slope_but_keep_a_quarter_of_their_spread_and_stay_positive(real, slope):
    """The third line has a slope of 1, which would take an expected error under 0.1 below zero."""
    found = estimated(0.2, np.tile([0.1, 0.3], 5000), np.tile(real, 5000))
    assert found.calibration.slope == pytest.approx(slope, abs=2e-3)
    assert found.calibration.intercept + 0.2 * found.calibration.slope == pytest.approx(found.interval.value)


def test_a_batch_with_no_result_has_no_estimate():
    found = estimated(0, tasks=0)
    assert (found.interval, found.earlier_gold_tasks) == (None, 0)


def test_with_gold_a_batch_of_one_open_task_has_no_allowance_beyond_that_tasks_own_variance():
    expected = np.full(1000, 0.01)
    assert estimated(0.01, expected, expected, tasks=1).interval.high < 0.1


def test_earlier_gold_is_tested_against_todays_by_the_spread_of_the_misses_and_not_by_their_size():
    """The model misses by 0.3 today and by 0.25 before, give or take 0.1, which is 3.5 standard errors."""
    spread = np.tile([-0.1, 0.1], 50)
    keys, expected = np.arange(100, dtype=np.uint64), np.full(100, 0.1)
    sums = ErrorSums(1000, 100, 0, GoldErrors(keys, expected, 0.4 + spread))
    earlier = GoldTasks(keys + np.uint64(100), expected, 0.35 + spread)
    assert estimate(sums, earlier, 1, RATE).earlier_gold_tasks == 0
