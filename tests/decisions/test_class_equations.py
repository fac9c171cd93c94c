"""The posterior of the classes' errors, against plain loops and against draws from it."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from hrrasa_spark.decisions.classes.gold_cases import GoldCases
from hrrasa_spark.decisions.classes.posterior import ErrorPosterior
from hrrasa_spark.decisions.classes.scores import class_scores
from hrrasa_spark.fields.class_counts import ClassCounts, ClassErrors, Memberships, band_of, real_errors
from hrrasa_spark.pipeline.results.class_sums import ClassSums

CLASSES = 3


def simulated(tasks, gold_tasks):
    """Return each task's probabilities and truth, and the counts of the open tasks and of the gold."""
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([0.3, 0.15, 0.05], tasks)
    result, expected_error = probabilities.argmax(axis=1), 1 - probabilities.max(axis=1)
    truth = np.array([random.choice(CLASSES, p=row) for row in probabilities])
    answers = 1 + np.arange(tasks) % 3  # They all agree with the result.
    is_gold, band = np.arange(tasks) < gold_tasks, band_of(answers, answers, expected_error)
    results, truths = (Memberships(np.arange(tasks), each) for each in (result, truth))
    task, other = np.nonzero(np.arange(CLASSES) != result[:, None])
    possible = ClassErrors(task, result[task], other, probabilities[task, other])
    expected = ClassCounts.of(CLASSES, band, ~is_gold, results, possible)
    errors = real_errors(results, truths, CLASSES, is_set=False)
    return probabilities, truth, expected, ClassCounts.of(CLASSES, band, is_gold, results, errors)


def reference(probabilities, truth, gold_tasks):
    """Return the beta-binomial of each cell, by (delivered class, true class, band)."""
    tasks, gold, expected, real = Counter(), Counter(), Counter(), Counter()
    for task, row in enumerate(probabilities):
        delivered, band = row.argmax(), 3 if row.max() <= 0.75 else 2 - task % 3
        (gold if task < gold_tasks else tasks)[delivered, band] += 1
        for true in set(range(CLASSES)) - {delivered}:
            expected[delivered, true, band] += row[true] * (task >= gold_tasks)
            real[delivered, true, band] += task < gold_tasks and truth[task] == true

    size = dict.fromkeys(range(CLASSES), 1.0)
    for (delivered, _), count in (tasks + gold).items():
        size[delivered] += count
    for (delivered, true, band), errors in expected.items():
        by_gold = real[delivered, true, band] * tasks[delivered, band] / max(gold[delivered, band], 1)
        size[true] += max(errors, by_gold)

    cells = {}
    for (delivered, true, band), errors in expected.items():
        count, seen = tasks[delivered, band], real[delivered, true, band]
        scale = math.sqrt(size[delivered] * min(size[delivered], size[true]))
        strength = 1 + (5 if gold_tasks else 15) * count / scale
        wrong = seen + strength * errors / count
        cells[delivered, true, band] = stats.betabinom(count, wrong, gold[delivered, band] + strength - wrong)
    return cells


@pytest.mark.parametrize("gold_tasks", [0, 300])
def test_each_cell_has_the_moments_of_its_beta_binomial(gold_tasks):
    probabilities, truth, expected, gold = simulated(2_000, gold_tasks)
    posterior = ErrorPosterior(CLASSES, False, expected, gold, wrong_tasks=expected.errors.count.sum())
    cells = reference(probabilities, truth, gold_tasks)
    assert len(posterior.cells.amount) == len(cells)
    for *cell, mean, variance in zip(*posterior.cells[:3], *posterior.counts, strict=True):
        assert (mean, variance) == pytest.approx((cells[tuple(cell)].mean(), cells[tuple(cell)].var()))


def test_a_batchs_estimate_that_the_gold_contradicts_moves_the_errors_by_two_standard_deviations():
    _, _, expected, gold = simulated(6_000, 2_000)
    mean, variance = (each.sum() for each in ErrorPosterior(CLASSES, False, expected, gold, 0).counts)
    scores = class_scores(ClassSums(expected, gold, np.zeros(CLASSES), 0), False, 0, 0)
    assert scores.errors.amount.sum() == pytest.approx(mean - 2 * variance**0.5)


def test_the_intervals_are_near_those_of_draws_from_the_cells():
    probabilities, truth, expected, gold = simulated(6_000, 2_000)
    cells = reference(probabilities, truth, 2_000)
    random = np.random.default_rng(0)
    draws = {cell: each.rvs(4_000, random_state=random) for cell, each in cells.items()}
    error = expected.errors.count.sum() / 4_000
    scores = class_scores(ClassSums(expected, gold, np.zeros(CLASSES), 0), False, error, error)
    for number in range(CLASSES):
        delivered = (probabilities[2_000:].argmax(axis=1) == number).sum()
        right = delivered - sum(each for cell, each in draws.items() if cell[0] == number)
        misses = sum(each for cell, each in draws.items() if cell[1] == number)
        for stated, drawn in (
            (scores.precision, right / delivered),
            (scores.recall, right / (right + misses)),
        ):
            bounds = [stated.low[number], stated.high[number]]
            assert bounds == pytest.approx(np.quantile(drawn, [0.025, 0.975]), abs=0.008)


@pytest.mark.parametrize(
    ("tasks", "delivered", "is_skewed"), [(400, 2, True), (100, 1, False), (4_000, 110, False)]
)
def test_gold_avoids_a_class_if_it_has_under_a_third_of_its_results_beyond_chance(
    tasks, delivered, is_skewed
):
    results = np.array([tasks - delivered, delivered])
    gold = GoldCases(tasks, np.array([0.95, 0.05]), results, results, np.zeros(2), is_whole_batch=False)
    assert gold.is_skewed.tolist() == [False, is_skewed]
