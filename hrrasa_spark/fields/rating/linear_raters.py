"""The default model of ratings: each rater w has a bias a, a slope b and a noise variance σ² in each column.

    x_iw = a_w + b_w t_i + e_iw        e_iw ~ Normal(0, σ²_w V(t_i))        t_i ~ Normal(μ_i, s²)

x_iw is the rating of task i, standardised as scale.py describes, and t_i is the task's truth. This is the
congeneric model of test theory (Jöreskog, Psychometrika, 1971). V is in variance_function.py. A rater's
*pool* is the set of tasks that they rated, and μ_i is the average of the mean truths of its raters' pools.

The objective is the marginal likelihood of the ratings, in which the truths are integrated out:

    L = Σ_i log ∫ Normal(t; μ_i, s²) Π_w Normal(x_iw; a_w + b_w t, σ²_w V) dt

If m and v are the mean and the variance of t_i given the task's *other* ratings, then the part of L that
depends on one rater's parameters is Σ_i log Normal(x_iw; a_w + b_w m, σ²_w V + b_w² v). So the E-step, which
is here, sends back the sums of each rater's weighted regression on m. The M-step is in learner.py.

The weights are held fixed within a round, as in any quasi-likelihood. So the equations for a and σ² are L's
own score equations, and that for b leaves out b's part in the variance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, unique_inverse
from hrrasa_spark.fields.broadcast import DefendedParameters
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.rating.block import RatingBlock
from hrrasa_spark.fields.rating.crowd import Crowd
from hrrasa_spark.fields.rating.posterior import Posterior, Ratings, find_posterior
from hrrasa_spark.fields.rating.record import SUMS_IN_A_COLUMN, RegressionSums
from hrrasa_spark.fields.rating.sums import CrowdSums, PoolSums, RatingSums, Residuals


@dataclass(frozen=True)
class LinearRaters(DefendedParameters[RatingBlock, RatingSums]):
    """What the driver broadcasts. Each array is (workers, columns).

    Attributes:
        noise: This is σ².
        uncertainty: The variance that not knowing the rater's parameters adds to a rating, where V is 1.
        pool_mean: The mean truth of the rater's tasks.
    """

    crowd: Crowd
    bias: Array
    slope: Array
    noise: Array
    uncertainty: Array
    pool_mean: Array

    def take(self, workers: Array) -> Self:
        arrays = (self.bias, self.slope, self.noise, self.uncertainty, self.pool_mean)
        return type(self)(self.crowd, *(array.take(workers, axis=0) for array in arrays))

    @property
    def bias_on_own_tasks(self) -> Array:
        """How far each rater is above the truth, on a task that is typical of their pool."""
        return self.bias + (self.slope - 1) * self.pool_mean

    def posterior(self, block: RatingBlock, weights: AnswerWeights | None) -> Posterior:
        prior_mean, whole = block.mean_over_raters(self.pool_mean), slice(None)
        return find_posterior(self._ratings(block, weights, prior_mean, whole, whole), self.crowd)

    def _ratings(
        self,
        block: RatingBlock,
        weights: AnswerWeights | None,
        prior_mean: Array,
        tasks: slice,
        answers: slice,
    ) -> Ratings:
        """Set the ratings of some of the block's tasks beside their raters' parameters."""
        scale, worker, present = self.crowd.scale, block.worker[answers], block.present[answers]
        return Ratings(
            overlap=block.overlap[tasks],
            prior_mean=prior_mean[tasks],
            gold=scale.standardised(block.gold_by_task[tasks]) if len(block.gold) else None,
            value=scale.standardised(block.filled[answers]),
            bias=self.bias.take(worker, axis=0),
            slope=self.slope.take(worker, axis=0),
            noise=self.noise.take(worker, axis=0),
            weight=present if weights is None else present * weights.weight[answers, None],
            source=None if weights is None else unique_inverse(weights.source[answers])[1],
        )

    def e_step(self, block: RatingBlock, weights: AnswerWeights | None) -> RatingSums:
        prior_mean, compared = block.mean_over_raters(self.pool_mean), compared_ratings(block, weights)
        regression_terms = np.empty((SUMS_IN_A_COLUMN, *compared.shape))
        pool_terms = np.empty((2, *prior_mean.shape))
        crowd_sums = []
        for tasks, answers in block.pieces:
            posterior = find_posterior(self._ratings(block, weights, prior_mean, tasks, answers), self.crowd)
            residuals = Residuals.of(posterior, compared[answers])
            known = posterior.truth.given_gold(posterior.ratings.gold)
            np.stack(residuals.regression_terms(posterior), out=regression_terms[:, answers])
            pool_terms[:, tasks] = known.reliability, known.reliability * known.unshrunk
            crowd_sums.append(CrowdSums.of(posterior, known, residuals, self.crowd))
        keys = block.own_keys()
        return RatingSums(
            RegressionSums(keys, *map(block.sum_new_by_worker, regression_terms)),
            PoolSums(keys, *map(block.sum_by_raters, pool_terms)),
            CrowdSums.merge(crowd_sums),
        )

    @property
    def corrects_bias(self) -> bool:
        return True

    def coordinates(self, block: RatingBlock, answers: Array) -> Array:
        """A missing rating counts as an average one, and an outlier as 5 standard deviations at most."""
        rating = np.clip(np.nan_to_num(self.crowd.scale.standardised(block.ratings[answers])), -5, 5)
        return rating / np.sqrt(2 * rating.shape[-1])


def compared_ratings(block: RatingBlock, weights: AnswerWeights | None = None) -> Array:
    """Return 1 for each rating that another source or gold can check, and 0 for the rest."""
    share_of_source = block.present
    if weights is not None:
        share_of_source = ratio(block.present, weights.summed_over_source(block.present))
    sources = block.with_gold(block.sum_by_task(share_of_source), 2)
    return block.for_each_answer(sources > 1 + 1e-6) * block.present
