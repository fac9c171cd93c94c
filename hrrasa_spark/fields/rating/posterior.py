"""The posterior of each task's truth, given the raters' parameters. linear_raters.py has the model.

With W = Σ b² / σ² over a task's ratings,

    u = Σ b (x − a) / σ² / W        ρ = W / (W + min(V, 1) / s²)        t ~ Normal(μ + ρ (u − μ), ρ V / W)

u is the weighted mean of the corrected ratings, V is read at u, and ρ is the task's *reliability*. Where V is
over 1 the prior is as much wider, since large errors go with truths that are far apart, as in counts.

The errors' tails are heavier than a normal's: a rating that is z > 4.5 standard deviations from the others'
estimate has its weight multiplied by (4.5 / z)². Those weights are found by iterative reweighting.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, group_sums, offsets_of, ranges, unique_inverse
from hrrasa_spark.fields.rating.crowd import Crowd

_OUTLIER_DEVIATIONS = 4.5  # Fewer than 1 in 100,000 normal errors are this large.
OUTLIER_WEIGHT = 0.1  # A rating that keeps less than this share of its weight is counted as an outlier.
_REWEIGHTINGS = 3
_TRACE_OF_PRIOR = 1e-3  # u keeps this share of the prior, so that it is defined where no rating has weight.


@dataclass(frozen=True)
class Truth:
    """What some ratings say about a truth. The arrays are all (tasks, columns), or all (answers, columns).

    Attributes:
        unshrunk: This is u, or the known answer.
        position: Where u is among the knots of V, even if the answer is known.
        relative_variance: This is V.
        variance: The posterior variance.
    """

    prior_mean: Array
    unshrunk: Array
    position: Array
    relative_variance: Array
    reliability: Array
    variance: Array

    @classmethod
    def of(cls, weight: Array, evidence: Array, prior_mean: Array, crowd: Crowd) -> Self:
        """`weight` is W, and `evidence` is W u."""
        trace = _TRACE_OF_PRIOR / crowd.within_pool_variance
        unshrunk = (evidence + trace * prior_mean) / (weight + trace)
        function = crowd.variance_function
        position = function.position(unshrunk)
        relative_variance = function.at(position) * function.growth_beyond_range(unshrunk)
        precision = weight + np.minimum(relative_variance, 1) / crowd.within_pool_variance
        reliability, variance = weight / precision, relative_variance / precision
        return cls(prior_mean, unshrunk, position, relative_variance, reliability, variance)

    def given_gold(self, gold: Array | None) -> Self:
        """Make the truth certain wherever `gold` is not NaN."""
        if gold is None:
            return self
        is_open = np.isnan(gold)
        return replace(
            self,
            unshrunk=np.where(is_open, self.unshrunk, gold),
            reliability=np.where(is_open, self.reliability, 1.0),
            variance=self.variance * is_open,
        )

    @cached_property
    def mean(self) -> Array:
        return self.prior_mean + self.reliability * (self.unshrunk - self.prior_mean)

    def score(self, crowd: Crowd) -> Array:
        """Return u − c (1 − √ρ) (u − μ), where c is `Crowd.unimodality`.

        With c = 1 this is the constrained Bayes estimate (Louis, JASA, 1984), whose values vary as much as
        the truths do. It shrinks about half as far as the posterior mean, and so risks less on the prior.
        """
        shrinkage = crowd.unimodality * (1 - np.sqrt(self.reliability))
        return self.unshrunk - shrinkage * (self.unshrunk - self.prior_mean)


@dataclass(frozen=True)
class Ratings:
    """The ratings of some tasks, in order of task, each beside its rater's parameters.

    Attributes:
        gold: The known answers, with NaN elsewhere, or None if there are none.
        weight: The weight that the defences give the rating, or 0 if it is missing.
        source: What `AnswerWeights.source` has for the answer, or None if each is its own source.
    """

    overlap: Array  # (tasks,)
    prior_mean: Array  # (tasks, columns)
    gold: Array | None  # (tasks, columns)
    value: Array  # (answers, columns), as are the next four
    bias: Array
    slope: Array
    noise: Array
    weight: Array
    source: Array | None  # (answers,)

    @cached_property
    def offsets(self) -> Array:
        return offsets_of(self.overlap)

    @cached_property
    def unbiased(self) -> Array:
        return self.value - self.bias

    def sum_by_task(self, values: Array) -> Array:
        return np.add.reduceat(values, self.offsets[:-1])

    def for_each_answer(self, by_task: Array) -> Array:
        return np.repeat(by_task, self.overlap, axis=0)

    def residuals(self, others: Truth) -> Array:
        return self.unbiased - self.slope * others.mean

    def of_tasks(self, tasks: Array) -> tuple[Self, Array]:
        """Keep the tasks at these positions, and also return the positions of their answers."""
        answers = ranges(self.offsets[tasks], self.overlap[tasks])
        kept = type(self)(
            self.overlap[tasks],
            self.prior_mean[tasks],
            None if self.gold is None else self.gold[tasks],
            self.value[answers],
            self.bias[answers],
            self.slope[answers],
            self.noise[answers],
            self.weight[answers],
            source=None if self.source is None else unique_inverse(self.source[answers])[1],
        )
        return kept, answers


class Posterior(NamedTuple):
    """Each task's truth, and each rating's part in it.

    Attributes:
        truth: The truth as all of the task's ratings have it, whether or not it has gold.
        others: For each rating, the truth as gold has it, or else as the task's other sources do.
        weight: The rating's term of W.
        inlier: The factor in that weight which goes from 1 for a usual rating toward 0 for an outlier.
    """

    ratings: Ratings
    truth: Truth
    others: Truth
    weight: Array  # (answers, columns)
    inlier: Array  # (answers, columns)


def find_posterior(ratings: Ratings, crowd: Crowd) -> Posterior:
    """Few tasks have an outlier, so only those are reweighted."""
    posterior = _weighted(ratings, crowd, _first_inlier_weights(ratings, crowd))
    inlier = _inlier_weights(posterior, crowd)
    changed = np.unique(np.searchsorted(ratings.offsets, _rows_with(inlier != posterior.inlier), "right") - 1)
    if not len(changed):
        return posterior

    few, answers = ratings.of_tasks(changed)
    reweighted = _weighted(few, crowd, inlier[answers])
    for _ in range(_REWEIGHTINGS - 1):
        reweighted = _weighted(few, crowd, _inlier_weights(reweighted, crowd))
    posterior.weight[answers], posterior.inlier[answers] = reweighted.weight, reweighted.inlier
    for whole, part, rows in (
        (posterior.truth, reweighted.truth, changed),
        (posterior.others, reweighted.others, answers),
    ):
        for name, array in vars(whole).items():
            array[rows] = getattr(part, name)
    return posterior


def _weighted(ratings: Ratings, crowd: Crowd, inlier: Array) -> Posterior:
    loading = ratings.weight * inlier * ratings.slope / ratings.noise
    weight, evidence = loading * ratings.slope, loading * ratings.unbiased
    task_weight, task_evidence = ratings.sum_by_task(weight), ratings.sum_by_task(evidence)

    def of_others(own: Array, of_task: Array) -> Array:
        if ratings.source is not None:
            own = group_sums(ratings.source, own)[ratings.source]
        return ratings.for_each_answer(of_task) - own

    others = Truth.of(
        np.maximum(of_others(weight, task_weight), 0),
        of_others(evidence, task_evidence),
        ratings.for_each_answer(ratings.prior_mean),
        crowd,
    ).given_gold(None if ratings.gold is None else ratings.for_each_answer(ratings.gold))
    truth = Truth.of(task_weight, task_evidence, ratings.prior_mean, crowd)
    return Posterior(ratings, truth, others, weight, inlier)


def _first_inlier_weights(ratings: Ratings, crowd: Crowd) -> Array:
    """The first guess goes by the whole column, since an outlier would spoil its own task's estimate."""
    usual_range = crowd.variance_function
    residual = (ratings.unbiased - ratings.slope * usual_range.middle) * (ratings.weight > 0)
    return _inlier_weight(residual, ratings.noise + (ratings.slope * usual_range.half_range / 2) ** 2)


def _inlier_weights(posterior: Posterior, crowd: Crowd) -> Array:
    ratings, others = posterior.ratings, posterior.others
    residual = ratings.residuals(others) * (ratings.weight > 0)
    variance = ratings.noise * others.relative_variance + ratings.slope**2 * others.variance
    inlier = _inlier_weight(residual, variance)

    # A lone 1 among 0s is no outlier if raters often disagree in between. So, as in a deviance residual, a
    # suspect is judged again with V read halfway from the others' estimate to the rating.
    suspects = _rows_with(inlier < 1)
    function = crowd.variance_function
    halfway = function.at(function.position(others.mean[suspects] + residual[suspects] / 2))
    widening = np.maximum(halfway / others.relative_variance[suspects], 1)
    inlier[suspects] = _inlier_weight(residual[suspects], variance[suspects] * widening)
    return inlier


def _rows_with(mask: Array) -> Array:
    return np.unique(np.flatnonzero(mask) // mask.shape[1])


def _inlier_weight(residual: Array, variance: Array) -> Array:
    """Return min(1, 4.5² variance / residual²)."""
    limit, squared = _OUTLIER_DEVIATIONS**2 * variance, np.square(residual)
    return np.divide(limit, np.maximum(squared, limit, out=squared), out=squared)
