"""The M-step of the default model of ratings. linear_raters.py has the model and its objective.

A round updates the distribution of the truth and the variance function, and then moves every rater toward the
posterior that regression.py finds. The loss is the weighted mean squared step of the raters' parameters.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.learner import Learner, StartingPoint, Statistics, WorkerEstimates, bounded_skill
from hrrasa_spark.fields.rating.calibration import Calibration
from hrrasa_spark.fields.rating.crowd import LEAST_FREEDOM, Crowd, shape_of_truth
from hrrasa_spark.fields.rating.gold_trust import GoldMoments, trust_from_errors
from hrrasa_spark.fields.rating.linear_raters import LinearRaters
from hrrasa_spark.fields.rating.record import RegressionSums
from hrrasa_spark.fields.rating.regression import fit_lines, fit_noise
from hrrasa_spark.fields.rating.scale import RaterMoments, Scale
from hrrasa_spark.fields.rating.shrinkage import (
    Shrunk,
    column_means,
    column_sums,
    normal_share,
    shrink_effects,
)
from hrrasa_spark.fields.rating.sums import CrowdSums, PoolSums, RatingSums
from hrrasa_spark.fields.rating.task_sample import NO_RATINGS, TaskSample

# All the raters move at once, so two who share most of their tasks could oscillate for ever without damping.
# After the first rounds, the step is cut whenever a round fails to bring the loss to this share of the last.
_FIRST_STEP, _STEP_CUT, _EXPECTED_PROGRESS, _FIRST_ROUNDS = 0.8, 0.6, 0.7, 3


@dataclass(frozen=True)
class RatingStatistics(Statistics):
    """What is gathered before the first round. The published model needs none of these three."""

    moments: RaterMoments | None = None
    sample: TaskSample | None = None
    gold_moments: GoldMoments | None = None


class LinearRaterLearner(Learner[LinearRaters, RatingSums]):
    tolerance = 1e-5

    def __init__(
        self, start: StartingPoint[RatingStatistics], prefixes: list[str], in_name_order: Array
    ) -> None:
        """`prefixes` has what the names of each column's bias, slope and noise start with in `workers`."""
        moments, sample, gold = (
            start.statistics.moments,
            start.statistics.sample,
            start.statistics.gold_moments,
        )
        scale = Scale.identity(len(prefixes)) if moments is None else moments.scale()
        profiles = [NO_RATINGS] * len(prefixes) if sample is None else sample.profiles(scale)
        self._scale, self._prefixes, self._in_name_order = scale, prefixes, in_name_order
        self._gold_variance = 0.0 if gold is None else gold.variance(otherwise=scale.unit**2)
        self._truth_kurtosis = max(profile.kurtosis_factor for profile in profiles)
        super().__init__(start)
        self._first = first = Crowd.at_first(scale, profiles)
        zeros = np.zeros((len(self.keys), len(prefixes)))
        self._raters = LinearRaters(
            first, zeros, zeros + 1, zeros + first.noise, zeros, zeros + first.truth_mean
        )
        self._evidence = start.counts.newly_compared + start.earlier.evidence
        self._earlier = self._sums = RegressionSums.from_records(start.earlier, in_name_order, scale)

        self._has_zero_slope = zeros
        self._step, self._losses = _FIRST_STEP, [np.inf]
        if self._earlier.degrees_of_freedom.any():
            self._update_raters(step=1.0, kurtosis=np.full(len(prefixes), self._truth_kurtosis))

    @property
    def parameters(self) -> LinearRaters:
        return self._raters

    def trust_from(self, gold: GoldSums) -> Array:
        return trust_from_errors(gold, self._gold_variance, self._truth_kurtosis)

    def m_step(self, sums: RatingSums) -> float:
        self._sums = self._earlier.plus_rows(sums.raters.for_keys(self.keys))
        kurtosis = sums.crowd.kurtosis_factor
        self._update_truth(sums.crowd, sums.pools.for_keys(self.keys))
        before = self._raters
        self._update_raters(self._step, kurtosis)
        crowd = self._raters.crowd
        crowd = replace(crowd, calibration=crowd.calibration.refitted(sums.crowd.gold, crowd.noise))
        self._raters = replace(self._raters, crowd=crowd)

        loss = self._mean_squared_step(before, self._raters)
        if len(self._losses) > _FIRST_ROUNDS and loss > _EXPECTED_PROGRESS * self._losses[-1]:
            self._step *= _STEP_CUT
        self._losses.append(loss)
        return loss

    def _update_truth(self, sums: CrowdSums, pools: PoolSums) -> None:
        """Update s², V and the pools' means.

        If tasks are dealt out at random, every pool is shrunk to the overall mean. If each batch has its own
        raters, the pools keep a real difference between the batches from being taken for bias.
        """
        old = self._raters.crowd
        mean = ratio(column_sums(pools.truth), column_sums(pools.tasks))
        # This is MacKay's fixed point for the s² that maximises L. The first guess counts as one more task.
        within = (sums.squared_deviations + self._first.within_pool_variance) / (sums.reliability + 1)
        unimodality, kurtosis = shape_of_truth(sums.powers)
        precision = pools.tasks / within * normal_share(np.maximum(pools.tasks, 0), kurtosis)
        pool = shrink_effects(ratio(pools.truth, pools.tasks) - mean, precision, within)
        variance_function = old.variance_function.refitted(
            sums.freedom_by_knot, sums.z2_by_knot, sums.kurtosis_factor
        )
        crowd = replace(
            old,
            truth_mean=mean,
            within_pool_variance=within,
            unimodality=unimodality,
            variance_function=variance_function,
        )
        self._raters = replace(self._raters, crowd=crowd, pool_mean=mean + pool.mean)

    def _update_raters(self, step: float, kurtosis: Array) -> None:
        """Move the raters' parameters by this share of the way toward their new estimates."""
        old, crowd = self._raters, self._raters.crowd
        lines = fit_lines(self._sums, old, self._has_zero_slope, self.gold_trust[:, None], kurtosis)
        noise = fit_noise(self._sums, lines, old, self._first.noise, kurtosis)
        self._has_zero_slope = lines.slope.is_zero

        # No rating shows the mean bias of the raters at hand, nor that of a batch's own raters.
        level_variance, of_mean_level = _between_raters(lines.level, 0, lines.level_weight)
        _, of_mean_slope = _between_raters(lines.slope, 1, lines.slope_weight)
        between_pools = column_means((old.pool_mean - crowd.truth_mean) ** 2, lines.level_weight)
        of_batch = level_variance * between_pools / (between_pools + crowd.within_pool_variance)
        of_line = lines.level.variance + lines.slope.variance * crowd.within_pool_variance
        zeros = np.zeros_like(crowd.noise)
        self._raters = LinearRaters(
            replace(
                crowd,
                noise=crowd.noise ** (1 - step) * noise.typical**step,
                degrees_of_freedom=LEAST_FREEDOM + noise.degrees_of_freedom,
                calibration=Calibration(crowd.truth_mean, zeros, zeros, of_mean_level, of_mean_slope),
            ),
            bias=old.bias + step * (lines.bias - old.bias),
            slope=old.slope + step * (lines.slope.mean - old.slope),
            noise=old.noise ** (1 - step) * noise.of_raters**step,
            uncertainty=of_line + of_batch + noise.uncertainty,
            pool_mean=old.pool_mean,
        )

    def _mean_squared_step(self, before: LinearRaters, after: LinearRaters) -> float:
        rating_variance = after.crowd.rating_variance
        squared_steps = (after.bias_on_own_tasks - before.bias_on_own_tasks) ** 2 / rating_variance
        squared_steps += (after.slope - before.slope) ** 2 + (np.log(after.noise / before.noise) / 4) ** 2
        weight = self._sums.degrees_of_freedom / (1 + after.noise / rating_variance)
        return float((squared_steps * weight).sum() / (weight.sum() or 1))

    def estimates(self) -> WorkerEstimates:
        """A rater's skill is the weight of their ratings, divided by that of a typical rater's."""
        raters, unit, is_known = self._raters, self._scale.unit, self._sums.degrees_of_freedom > 0

        def mean_over_columns(values: Array) -> Array:
            return ratio((values * is_known).sum(axis=1), is_known.sum(axis=1), np.nan)

        skill = mean_over_columns(raters.slope**2 / raters.noise * raters.crowd.noise) * self.gold_trust
        bias = raters.bias_on_own_tasks * unit
        columns = {"bias": mean_over_columns(bias)}
        for name, values in (
            ("bias", bias),
            ("slope", raters.slope),
            ("noise", np.sqrt(raters.noise) * unit),
        ):
            for prefix, column in zip(self._prefixes, np.where(is_known, values, np.nan).T, strict=True):
                columns[prefix + name] = column
        return WorkerEstimates(
            skill=pa.array(bounded_skill(skill), from_pandas=True),
            records=self._sums.to_records(self._evidence, self._in_name_order, self._scale),
            columns={name: pa.array(column, from_pandas=True) for name, column in columns.items()},
            typical_error=float(np.mean(raters.crowd.noise * unit**2)),
        )


def _between_raters(effect: Shrunk, average: float, weight: Array) -> tuple[Array, Array]:
    """Return the variance of an effect among the raters, and the variance of its weighted mean."""
    variance = column_means((effect.mean - average) ** 2 + effect.variance, weight)
    effective_raters = ratio(column_sums(weight) ** 2, column_sums(weight**2))
    return variance, variance / np.maximum(effective_raters - 1, 1)
