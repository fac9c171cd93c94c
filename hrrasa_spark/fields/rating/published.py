"""Ratings under the methods `hrrasa` and `rasa`, which take a row of ratings as the answer's embedding e.

    ê = Σ β e / Σ β        residual = the mean of (e − ê)² over the columns

This is the E-step of RASA, which is HRRASA with γ = 1. reliability.py has the source, the objective and the
M-step for β. HRRASA's γ is not used, since it divides by the norm of e, and a row of zeros is a valid rating.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.fields.broadcast import Parameters
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.rating.block import RatingBlock, Scores
from hrrasa_spark.fields.reliability import (
    DISSENT_PSEUDO_COUNT,
    Reliabilities,
    ReliabilityLearner,
    ResidualSums,
)

_RELATIVE_ROUNDING = 1e-14


@dataclass(frozen=True)
class PublishedParameters(Parameters[RatingBlock, ResidualSums]):
    workers: Reliabilities

    def take(self, workers: Array) -> Self:
        return type(self)(self.workers.take(workers))

    def e_step(self, block: RatingBlock, weights: AnswerWeights | None) -> ResidualSums:
        means = _weighted_means(block, self.workers.beta)
        compared = compared_ratings(block)
        column_shares = compared / np.maximum(compared.sum(axis=1, keepdims=True), 1)
        residuals = np.einsum("ij,ij->i", (block.filled - block.for_each_answer(means)) ** 2, column_shares)
        step = means - _weighted_means(block, self.workers.previous_beta)
        return ResidualSums(
            residuals=KeyCounts(block.own_keys(), block.sum_by_worker(residuals)),
            squared_step=float((step**2).sum()),
            squared_norm=float((means[block.overlap > 1] ** 2).sum()),
            unopposed=KeyCounts.none(),
        )

    def scores(self, block: RatingBlock) -> Scores:
        beta, mean_residual = self.workers.previous_beta, self.workers.mean_residual
        means = block.with_gold(block.within_ratings(_weighted_means(block, beta)), block.gold)
        spread = block.standard_deviation(beta[block.worker, None] * block.present)
        # A weighted mean of equal ratings differs from them by rounding, which depends on the rows' order.
        rounding = _RELATIVE_ROUNDING * np.abs(means)
        spread = np.where(spread <= rounding, 0.0, spread)
        residual = np.where(mean_residual <= rounding**2, 0.0, mean_residual)

        others = block.overlap - 1
        sample_variance = np.nanmean(spread**2, axis=1) * block.overlap / np.maximum(others, 1)
        relative_variance = sample_variance / mean_residual if mean_residual > 0 else 0
        confidence = others / (others + DISSENT_PSEUDO_COUNT + relative_variance)

        # The task's own spread is pooled with the log's mean residual, which has a pseudo-count of 2.
        raters = block.sum_by_task(block.present)
        variance = (spread**2 * raters + 2 * residual) / np.maximum(raters * (raters + 1), 1)
        variance = block.with_gold(variance, 0.0)
        deviations = block.ratings - block.for_each_answer(means)
        return Scores(
            mean=means,
            interval=None,
            spread=spread,
            variance=variance,
            confidence=confidence,
            weights=self.workers.beta[block.worker],
            squared_errors=deviations**2 + block.for_each_answer(variance),
        )


class PublishedLearner(ReliabilityLearner[PublishedParameters]):
    @property
    def parameters(self) -> PublishedParameters:
        return PublishedParameters(self.reliabilities)


def compared_ratings(block: RatingBlock) -> Array:
    """Return 1 for each rating whose task has another rating in the same column, and 0 for the rest."""
    return block.for_each_answer(block.sum_by_task(block.present) > 1) * block.present


def _weighted_means(block: RatingBlock, beta: Array) -> Array:
    """Return ê, which is the known answer in a gold task."""
    weights = beta[block.worker, None] * block.present
    means = ratio(block.sum_by_task(weights * block.filled), block.sum_by_task(weights))
    return block.with_gold(means, block.gold)
