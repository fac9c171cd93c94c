"""The regression on gold, set against textbook formulas and against simulated batches."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import binomtest

from hrrasa_spark.decisions.estimate.gold_tasks import GoldTasks
from hrrasa_spark.fields.error_scales import SquaredError
from tests.decisions.estimate.batches import alpha, as_earlier, estimated


def outcomes(wrong, tasks):
    return 1.0 * (np.arange(tasks) < wrong)


def width(found):
    return found.interval.high - found.interval.low


@pytest.mark.parametrize(("wrong", "tasks"), [(0, 1), (0, 40), (3, 40), (20, 100), (90, 100)])
def test_where_all_tasks_are_alike_the_interval_is_wilsons_and_half_a_task_more_toward_the_nearer_bound(
    wrong, tasks
):
    expected = max(wrong / tasks, 1e-4)
    found = estimated(expected, [expected] * tasks, outcomes(wrong, tasks)).interval
    wilson = binomtest(wrong, tasks).proportion_ci(method="wilson")
    half_a_task = np.array([-1, 0] if expected < 0.5 else [0, 1]) * 0.5 / tasks
    assert (found.low, found.high) == pytest.approx(np.clip(wilson + half_a_task, 0, 1), abs=2e-4)


def test_the_models_own_figure_counts_for_one_and_a_half_gold_tasks():
    found = estimated(0.2, [0.2] * 6, outcomes(3, 6)).interval.value
    assert found == pytest.approx((6 * 0.5 + 1.5 * 0.2) / 7.5)


def test_much_gold_gives_the_mean_at_each_expected_error_weighted_as_the_batch_has_them():
    """The model is wrong in no straight line, and the gold has too many of the harder tasks."""
    expected = np.repeat([0.02, 0.15, 0.45], 20_000)
    real = np.concatenate([outcomes(20_000 * error, 20_000) for error in (0.05, 0.4, 0.3)])
    found = estimated([0.02] * 7 + [0.15] * 2 + [0.45], expected, real).interval
    assert found.value == pytest.approx(0.7 * 0.05 + 0.2 * 0.4 + 0.1 * 0.3, abs=1e-3)


def test_much_gold_gives_each_classs_mean_weighted_as_the_batch_has_them():
    real = np.append(outcomes(500, 10_000), outcomes(5000, 10_000))
    classes = ([1] * 9 + [2], np.repeat([1, 2], 10_000))
    found = estimated([0.1] * 10, [0.1] * 20_000, real, classes=classes).interval
    assert found.value == pytest.approx(0.9 * 0.05 + 0.1 * 0.5, abs=2e-3)


def test_a_class_with_no_gold_widens_the_interval():
    def with_gold_in(of_gold):
        return estimated([0.1] * 2, [0.1] * 1000, np.tile(outcomes(50, 500), 2), classes=([1, 2], of_gold))

    assert width(with_gold_in(np.ones(1000))) > 2 * width(with_gold_in(np.repeat([1, 2], 500)))


@pytest.mark.parametrize(("gold", "factor"), [(100, 1), (100, 0.3), (100, 2.5), (15, 2)])
def test_the_interval_holds_however_wrong_the_model_is(gold, factor):
    random, holds = np.random.default_rng(0), []
    for _ in range(100):
        expected = random.beta(0.7, 6, 3000)
        real = 1.0 * (random.random(3000) < factor * expected)
        found = estimated(expected[gold:], expected[:gold], real[:gold], copies=1).interval
        holds.append(found.low <= real[gold:].mean() <= found.high)
    assert np.mean(holds) >= 0.9


def test_the_interval_of_squared_errors_holds_where_they_span_orders_of_magnitude():
    random, holds = np.random.default_rng(0), []
    for _ in range(100):
        expected = random.lognormal(8, 1.5, 1000)
        real = 2 * expected * random.chisquare(1, 1000)
        scale = SquaredError("RMSE", "RMSE")
        found = estimated(expected[60:], expected[:60], real[:60], copies=1, scale=scale).interval
        holds.append(found.low <= real[60:].mean() <= found.high < 20 * real.mean())
    assert np.mean(holds) >= 0.9


def test_squared_errors_leave_room_for_gross_ones_that_the_gold_did_not_meet():
    """As in the rule of three, 3.84 tasks in 30 may be as far off as answers to different tasks are."""
    found = estimated(1e-4, [1e-4] * 30, [1e-4] * 30, scale=SquaredError("", ""), alpha=alpha(chance=0.2))
    assert found.interval.high == pytest.approx(1.96**2 / 30 * 0.2, rel=0.01)


def test_errors_that_are_fractions_give_a_narrower_interval_than_whole_ones():
    fractions, whole = np.tile([0.05, 0.15], 50), outcomes(10, 100)
    assert width(estimated(0.1, [0.1] * 100, fractions)) < width(estimated(0.1, [0.1] * 100, whole)) / 2


def test_gold_with_too_few_hard_tasks_raises_the_top_and_leaves_the_bottom():
    """A fifth of the batch is hard. Every gold task is as wrong as the model expects."""

    def with_hard_gold(count):
        expected = np.repeat([0.01, 0.2], [2000 - count, count])
        real = np.append(outcomes((2000 - count) / 100, 2000 - count), outcomes(count / 5, count))
        return estimated([0.01] * 4 + [0.2], expected, real)

    easy, fair = map(with_hard_gold, (200, 400))
    assert easy.interval.low == pytest.approx(fair.interval.low, abs=0.004)
    within, between = 0.8 * 0.01 * 0.99 + 0.2 * 0.2 * 0.8, 0.16 * 0.19**2
    allowance = (1 - 0.8 / 0.9) * 2 * np.sqrt(0.2 * 0.8) * within / (within + between)
    assert easy.interval.high - fair.interval.high == pytest.approx(allowance, abs=0.005)


def test_gold_is_not_easier_for_a_slight_shift_among_tasks_that_are_all_alike():
    shifted, fair = (
        estimated([0.19, 0.21], np.repeat([0.19, 0.21], counts), np.tile([1, 0, 0, 0, 0], 200))
        for counts in ([600, 400], [500, 500])
    )
    assert shifted.interval.high < fair.interval.high + 0.015


def test_tasks_that_are_unlike_the_gold_keep_the_models_error():
    found = estimated([0.01] * 4 + [0.4], [0.01] * 950 + [0.4] * 50, np.zeros(1000))
    assert found.interval.value == pytest.approx((1 - 0.8 / 0.95) * 0.4, rel=0.15)


def test_the_calibration_is_platts_under_its_priors_and_averages_to_the_estimate():
    random = np.random.default_rng(0)
    expected = random.beta(1, 5, 300)
    real = 1.0 * (random.random(300) < expit(0.5 * logit(expected)))
    centred = logit(expected) - logit(expected.mean())

    def loss(parameters):
        shift, slope = parameters
        stated = expit(logit(expected.mean()) + shift + slope * centred)
        log_likelihood = real @ np.log(stated) + (1 - real) @ np.log(1 - stated)
        return ((slope - 1) / 0.3) ** 2 / 2 - log_likelihood

    found = estimated(expected, expected, real)
    assert found.calibration.slope == pytest.approx(minimize(loss, [0, 1]).x[1], abs=5e-3)
    assert found.calibration(expected).mean() == pytest.approx(found.interval.value, rel=1e-3)


def test_gold_that_reverses_the_models_order_does_not_reverse_the_tasks():
    found = estimated([0.1, 0.4], np.tile([0.1, 0.4], 500), np.tile([1, 0], 500))
    assert np.diff(found.calibration(np.array([0.1, 0.4]))) > 0


def test_the_curve_of_squared_errors_is_never_steeper_than_the_models():
    expected = np.tile([1.0, 10.0], 100)
    assert estimated(expected, expected, expected**2, scale=SquaredError("", "")).calibration.slope == 1


def test_the_curve_raises_no_squared_error_above_the_greatest_on_gold():
    found = estimated([0, 0.5], [0, 0, 0], [1, 2, 3], scale=SquaredError("", ""))
    assert found.calibration(np.array(0.5)) == 3 and found.interval.high < 30


def test_gold_can_show_errors_in_tasks_of_which_the_model_is_certain():
    found = estimated(1e-12, [1e-12] * 200, outcomes(40, 200))
    assert found.calibration(np.array(1e-12)) == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize(("count", "decay"), [(200, 1), (1000, 1), (1000, 0.5)])
def test_earlier_gold_is_worth_no_more_than_a_drift_of_12_percent_and_the_decay_allow(count, decay):
    earlier = as_earlier([0.4] * count, outcomes(0.4 * count, count))
    expected = np.sqrt(0.4 * 0.6 / (count * decay) + (0.12 * 0.4) ** 2)
    assert width(estimated(0.4, earlier=earlier, decay=decay)) == pytest.approx(2 * 1.96 * expected, rel=0.03)


def test_with_a_decay_of_0_earlier_gold_is_not_used():
    assert not len(estimated(0.4, earlier=as_earlier([0.4] * 10, np.ones(10)), decay=0).gold)


@pytest.mark.parametrize(("standard_errors", "kept"), [(-2.6, 0), (-2.4, 100), (2.4, 100), (2.6, 0)])
def test_earlier_gold_is_dropped_if_todays_differs_by_two_and_a_half_standard_errors(standard_errors, kept):
    real = np.tile([0.3, 0.5], 50)
    earlier = as_earlier([0.1] * 100, real + standard_errors * 0.1 * np.sqrt(2 / 100))
    assert estimated(0.1, [0.1] * 100, real, earlier=earlier).gold.is_earlier.sum() == kept


def test_gold_that_an_older_model_scored_counts_by_its_real_errors_alone():
    stored = as_earlier([0.5] * 400, outcomes(40, 400)).as_json() | {"classes": None}
    assert estimated(0.05, earlier=GoldTasks.from_json(stored)).interval.value == pytest.approx(
        0.1, abs=0.002
    )
