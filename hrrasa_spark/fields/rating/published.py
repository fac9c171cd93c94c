"""Ratings under `hrrasa` and `rasa`: ê is the mean weighted by β, with γ = 1.

γ divides by an embedding's norm, and a row of zeros is an ordinary rating.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.rating.block import RatingsBlock, Scores
from hrrasa_spark.fields.reliability import DOUBT, entering


@dataclass(frozen=True)
class PublishedBlock(RatingsBlock):
    def stats(self) -> dict[str, Array]:
        return self.evidence(self._column_shares.sum(axis=1) > 0)

    def round(self, parameters: Parameters) -> Tally:
        """Each worker's Σ ‖x − ê‖², as a mean over the columns, and the two sums of the loss."""
        means = self._means(parameters["beta"])
        residual = np.einsum("ij,ij->i", (self.filled - self.by_answer(means)) ** 2, self._column_shares)
        loss = {"size": float((means[self.overlap > 1] ** 2).sum())}
        if "previous" in parameters.by_worker:
            loss["moved"] = float(((means - self._means(parameters["previous"])) ** 2).sum())
        return self.tally(loss, residuals=self.by_worker(residual))

    def scores(self, parameters: Parameters) -> Scores:
        beta, typical = entering(parameters), parameters.crowd["typical residual"]
        means = self.with_gold(self.within_ratings(self._means(beta)), self.gold)
        spread = self.spread(self.filled, beta[self.worker, None] * self.present)
        variance = np.nanmean(spread**2, axis=1) * self.overlap / np.maximum(self.overlap - 1, 1)
        confidence = (self.overlap - 1) / (
            self.overlap - 1 + DOUBT + (variance / typical if typical > 0 else 0)
        )
        raters = self.by_task(self.present)
        doubt = self.with_gold((spread**2 * raters + 2 * typical) / np.maximum(raters * (raters + 1), 1), 0.0)
        errors = (self.values - self.by_answer(means)) ** 2 + self.by_answer(doubt)
        return Scores(means, None, spread, confidence, parameters["beta"][self.worker], doubt, errors)

    def _means(self, beta: Array) -> Array:
        weights = beta[self.worker, None] * self.present
        return self.with_gold(ratio(self.by_task(weights * self.filled), self.by_task(weights)), self.gold)

    @cached_property
    def _column_shares(self) -> Array:
        """An answer's residual is the mean over the columns in which another rater has a value too."""
        compared = self.by_answer(self.by_task(self.present) > 1) * self.present
        return compared / np.maximum(compared.sum(axis=1, keepdims=True), 1)
