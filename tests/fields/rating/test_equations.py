"""The default model of ratings, beside the plain loops of reference.py."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from hrrasa_spark import aggregate
from hrrasa_spark.fields.rating import block as blocks
from hrrasa_spark.fields.rating import shrinkage
from hrrasa_spark.fields.rating.crowd import Crowd, shape_of_truth
from hrrasa_spark.fields.rating.linear_raters import LinearRaters
from hrrasa_spark.fields.rating.scale import Scale
from hrrasa_spark.fields.rating.task_sample import ColumnProfile, TaskSample
from scripts.raters import Panel
from tests.fields.rating import reference

RATERS = {
    0: (0.3, 1.0, 0.3),
    1: (-0.2, 0.7, 0.5),
    2: (0.0, 1.3, 0.2),
    3: (0.1, 0.9, 0.8),
    4: (-0.4, 1.1, 0.4),
}
PRIOR = (0.2, 1.5)


def random_tasks(count=40):
    random, tasks = np.random.default_rng(0), []
    for truth in random.normal(0, 1.2, count):
        raters = random.choice(len(RATERS), random.integers(3, 6), replace=False)
        tasks.append([(w, RATERS[w][0] + RATERS[w][1] * truth + random.normal(0, 0.6)) for w in raters])
    return tasks


def block_of(tasks, first_key=0):
    worker, ratings = np.array([pair for task in tasks for pair in task]).T
    return blocks.RatingBlock(
        keys=np.arange(len(RATERS), dtype=np.uint64),
        worker=worker.astype(np.int32),
        overlap=np.array([len(task) for task in tasks]),
        task_keys=np.arange(first_key, first_key + len(tasks), dtype=np.uint64),
        ratings=ratings[:, None],
        gold_tasks=np.zeros(0, int),
        gold=np.zeros((0, 1)),
    )


def parameters(half_range, log_values):
    crowd = Crowd.at_first(
        Scale.identity(1), [ColumnProfile(-half_range, half_range, np.linspace(-1, 1), 1.0)]
    )
    function = replace(crowd.variance_function, log_values=log_values[:, None])
    crowd = replace(crowd, within_pool_variance=np.array(PRIOR[1:]), variance_function=function)
    bias, slope, noise = np.array(list(RATERS.values())).T[:, :, None]
    return LinearRaters(crowd, bias, slope, noise, uncertainty=0 * bias, pool_mean=0 * bias + PRIOR[0])


def test_a_raters_sums_are_the_gradient_of_the_marginal_likelihood_in_their_bias_and_their_noise():
    tasks = random_tasks()
    sums = parameters(10, np.zeros(9)).e_step(block_of(tasks), None).raters
    for rater, (bias, slope, noise) in RATERS.items():

        def objective(point, rater=rater, slope=slope):
            return reference.log_likelihood(
                tasks, RATERS | {rater: (point[0], slope, np.exp(point[1]))}, *PRIOR
            )

        own = sums.where([rater])
        in_bias = (own.wx - bias * own.w - slope * own.wt) / noise
        in_log_noise = (own.squared_errors / noise - own.degrees_of_freedom) / 2
        gradient = optimize.approx_fprime([bias, np.log(noise)], objective, 1e-6)
        assert [in_bias.item(), in_log_noise.item()] == pytest.approx(gradient, abs=0.01)


def test_the_posterior_follows_the_variance_function_and_the_rule_for_outliers():
    tasks = random_tasks()
    # The last rating of this task would be an outlier but for the greater V on the way to it.
    tasks.append([(0, -1.8), (2, -2.7), (4, -2.6), (3, -1.9), (1, 1.2)])
    tasks += [[(0, 0.1), (1, 9.0), (2, 0.3), (3, -0.2), (4, 0.0)], [(0, 4.1), (1, 2.9), (2, 5.0)]]
    raters = parameters(2.5, np.array([-1.5, -1, -0.5, 0.2, 0.5, 0.6, 0.1, -0.2, 0.4]))
    posterior, function = raters.posterior(block_of(tasks), None), raters.crowd.variance_function
    anywhere, within_range = reference.variance_function(function.knots[:, 0], function.log_values[:, 0])

    factors = [reference.outlier_factors(task, RATERS, *PRIOR, anywhere, within_range) for task in tasks]
    pairs = zip(tasks, factors, strict=True)
    u, rho, v, mean, variance = np.array(
        [reference.truth_given(*pair, RATERS, *PRIOR, anywhere) for pair in pairs]
    ).T
    assert 0.05 < min(factors[-2]) < 0.5
    assert posterior.inlier[:, 0] == pytest.approx(np.concatenate(factors), abs=0.01)
    truth = posterior.truth
    found = (truth.relative_variance, truth.mean, truth.variance, truth.score(raters.crowd))
    expected = (v, mean, variance, PRIOR[0] + np.sqrt(rho) * (u - PRIOR[0]))
    assert np.hstack(found) == pytest.approx(np.column_stack(expected), rel=0.003, abs=0.003)


def test_the_sums_do_not_depend_on_how_a_block_is_cut_into_pieces(monkeypatch):
    raters, tasks = parameters(2.5, np.linspace(-1, 1, 9)), random_tasks()
    whole = raters.e_step(block_of(tasks), None)
    monkeypatch.setattr(blocks, "_RATINGS_IN_A_PIECE", 10)
    block = block_of(tasks)
    in_pieces = raters.e_step(block, None)
    assert len(block.pieces) > 10
    assert in_pieces.raters.wxt == pytest.approx(whole.raters.wxt)
    assert in_pieces.pools.truth == pytest.approx(whole.pools.truth)
    assert in_pieces.crowd.z2_by_knot == pytest.approx(whole.crowd.z2_by_knot)


def test_the_sample_of_tasks_is_bounded_and_does_not_depend_on_the_batches():
    tasks = random_tasks(1500)
    whole = TaskSample.of(block_of(tasks))
    merged = TaskSample.of(block_of(tasks[700:], first_key=700)) + TaskSample.of(block_of(tasks[:700]))
    medians = [np.median([rating for _, rating in task]) for task in tasks[:1000]]
    for sample in (whole, merged):
        assert (sample.lower_median + sample.upper_median)[:, 0] / 2 == pytest.approx(medians)


@pytest.mark.parametrize("zero_pseudo_count", [0, 1])
def test_an_effects_posterior_is_that_of_the_best_mixture(zero_pseudo_count):
    random = np.random.default_rng(0)
    precisions = random.uniform(5, 100, 30)
    estimates = np.append(random.normal(1, 0.3, 27), [0, 0, 8]) + random.normal(0, precisions**-0.5)
    components = [(1, 2 * variance) for variance in (0, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1, 64)]
    pseudo_counts = [1, 1, 1, 1, 1, 1, 0.1]
    if zero_pseudo_count:
        components, pseudo_counts = [*components, (0, 0)], [*pseudo_counts, 1]
    found = shrinkage.shrink_effects(estimates[:, None], precisions[:, None], 2.0, 1.0, zero_pseudo_count)
    expected = reference.shrunk_effects(estimates, precisions, components, pseudo_counts)
    assert np.hstack(found[:2]) == pytest.approx(np.array(expected), abs=1e-3)


def test_a_variances_posterior_is_that_of_the_best_mixture():
    random = np.random.default_rng(0)
    freedoms = random.uniform(2, 40, 20)
    squares = np.exp(random.normal(0, 0.5, 20)) * random.chisquare(freedoms)
    found = shrinkage.shrink_variances(freedoms[:, None], squares[:, None])
    expected = reference.shrunk_variances(freedoms, squares, (1024, 64, 16, 4))
    assert np.hstack(found) == pytest.approx(np.array(expected), rel=0.005)


def test_with_many_ratings_from_each_rater_the_fit_is_the_maximum_of_the_marginal_likelihood():
    log, _ = Panel(tasks=3000, raters=5, overlap=5, log_noise_sd=0.3).log()
    ratings = log.pivot(index="task", columns="worker", values="value").to_numpy()

    def negated(point):
        slope, noise_sd = point.reshape(2, -1)
        covariance = np.outer(slope, slope) + np.diag(noise_sd**2)
        return -stats.multivariate_normal.logpdf(ratings, ratings.mean(axis=0), covariance).mean()

    slope, noise_sd = optimize.minimize(negated, np.ones(10)).x.reshape(2, -1)
    workers = aggregate(log, ratings="value").workers.sort_values("worker")
    assert workers["value_bias"].tolist() == pytest.approx(ratings.mean(axis=0) - ratings.mean(), abs=0.02)
    assert workers["value_slope"].tolist() == pytest.approx(slope / slope.mean(), abs=0.01)
    assert workers["value_noise"].tolist() == pytest.approx(abs(noise_sd), rel=0.02)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0] * 9 + [1], 0), ([2, 5], 0), (np.linspace(0, 1, 999), 0.4), ([-9, *[0] * 9, 9], 1), ([3, 3], 0)],
)
def test_unimodality_is_0_for_two_groups_and_1_for_a_peak(values, expected):
    power_sums = np.array([[np.sum(np.array(values, float) ** power)] for power in range(5)])
    assert shape_of_truth(power_sums)[0].item() == pytest.approx(expected, abs=1e-3)
