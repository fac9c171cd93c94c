"""The default model of ratings: each rater has a bias, a slope and a noise variance in each column.

    rating = bias_w + slope_w × truth + noise        noise ~ Normal(0, σ²_w)
    truth ~ Normal(the mean truth of the raters' pools, the variance within a pool)

Ratings are standardised first, as scale.py describes. A rater's *pool* is the set of tasks that they rated.
This is the congeneric model of test theory (Jöreskog, Psychometrika, 1971), with hierarchical priors.

The E-step finds each task's normal posterior, and gives outliers less weight. It then regresses each rating
on the truth as the task's *other* sources have it, so that nobody is rewarded for agreeing with themselves.
The M-step shrinks each rater's regression toward the crowd's, by as much as the raters turn out to be alike.
Raters who differ no more than they would by chance get a plain mean.

The rounds seek a fixed point of those updates. They approximate EM for the posterior of the raters'
parameters, and maximise no objective exactly. The loss is the weighted mean squared step of the parameters.
The constants were chosen by trial on the rating sets in docs/quality.md.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.broadcast import DefendedParameters
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.gold import GoldSums, trust_from_scores
from hrrasa_spark.fields.learner import Learner, StartingPoint, WorkerEstimates, bounded_skill
from hrrasa_spark.fields.rating import shrinkage
from hrrasa_spark.fields.rating.block import RatingBlock
from hrrasa_spark.fields.rating.record import RegressionSums
from hrrasa_spark.fields.rating.scale import Scale
from hrrasa_spark.fields.rating.shrinkage import column_sums

# Past this many standard deviations, a rating's weight falls with the square of its residual.
_OUTLIER_DEVIATIONS = 4.5
_GOLD_PRECISION = 1e8
_PRIOR_FREEDOM = 3.0  # These are the fewest whole degrees of freedom with which Student's t has a variance.
_MOST_STANDARD_TRUTH = 6  # The crowd's statistics cap a truth at this many units from the centre.
_PRIOR_BIAS_VARIANCE = 0.1  # This is the variance of the raters' biases, as a share of their noise.
_PRIOR_SLOPE_VARIANCE = 0.03
_LEAST_FREEDOM_SHARE = (
    0.05  # Fitting a bias and a slope leaves at least this share of the degrees of freedom.
)
_LEAST_TYPICAL_SLOPE = 0.05  # Under this, the raters follow nothing, and the truth's scale is left as it is.
_LEAST_WITHIN_POOL_SHARE = 0.15  # At least this share of the truth's variance is taken to lie within pools.
# Before the first round, the truth and the noise are taken to share a column's variance in this way.
_PRIOR_TRUTH_VARIANCE, _PRIOR_NOISE = 0.6, 0.4


@dataclass(frozen=True)
class Crowd:
    """The parameters that belong to no one rater. Each array is (columns,), and is standardised.

    Attributes:
        within_pool_variance: The variance of the truth among one rater's tasks.
        noise: The noise variance of a typical rater.
        shift: With `stretch`, this takes the truth to the scale of the plain mean.
        degrees_of_freedom: Those on which the noise variances rest.
        mean_bias_variance: The uncertainty of the crowd's mean bias, which no rating can show.
        mean_slope_variance: The same for its mean slope.
    """

    scale: Scale
    truth_mean: Array
    truth_variance: Array
    within_pool_variance: Array
    noise: Array
    shift: Array
    stretch: Array
    degrees_of_freedom: Array
    mean_bias_variance: Array
    mean_slope_variance: Array

    @classmethod
    def at_first(cls, scale: Scale) -> Self:
        zeros = np.zeros(len(scale.unit))
        return cls(
            scale,
            truth_mean=zeros,
            truth_variance=zeros + _PRIOR_TRUTH_VARIANCE,
            within_pool_variance=zeros + 2.0,  # It is wide, so that the first result is nearly a plain mean.
            noise=zeros + _PRIOR_NOISE,
            shift=zeros,
            stretch=zeros + 1.0,
            degrees_of_freedom=zeros + _PRIOR_FREEDOM,
            mean_bias_variance=zeros,
            mean_slope_variance=zeros,
        )


@dataclass(frozen=True)
class TruthPosterior:
    """The posterior of each task's truth, and each rating's part in it. All is standardised.

    Attributes:
        weight: The rating's contribution to `precision`.
        inlier: The factor on that weight, from 1 for a usual rating toward 0 for an outlier.
        held_out_mean: The truth as the task's other sources have it.
        held_out_variance: The variance of that.
    """

    mean: Array  # (tasks, columns)
    precision: Array  # (tasks, columns)
    rating: Array  # (answers, columns), as are the rest
    weight: Array
    inlier: Array
    held_out_mean: Array
    held_out_variance: Array


@dataclass(frozen=True)
class RatingSums(Sums):
    """What an E-step sends back. Each array is (columns,).

    The last five are sums over the ratings. In them z² is a squared residual in standard deviations, and d²
    is the squared distance of the rating's task from the mean truth.
    """

    raters: RegressionSums
    tasks: Array
    truth: Array
    truth_squared: Array
    ratings: Array
    z2: Array
    z4: Array
    d2: Array
    d2_z2: Array


@dataclass(frozen=True)
class LinearRaters(DefendedParameters[RatingBlock, RatingSums]):
    """What the driver broadcasts. Each array is (workers, columns).

    Attributes:
        noise: This is σ².
        predictive_variance: σ², plus the uncertainty of the rater's own parameters.
        pool_mean: The mean truth of the rater's tasks.
    """

    crowd: Crowd
    bias: Array
    slope: Array
    noise: Array
    predictive_variance: Array
    pool_mean: Array

    def take(self, workers: Array) -> Self:
        arrays = (self.bias, self.slope, self.noise, self.predictive_variance, self.pool_mean)
        return type(self)(self.crowd, *(array.take(workers, axis=0) for array in arrays))

    @property
    def bias_on_own_tasks(self) -> Array:
        """How far each rater is above the truth, on a task that is typical of their pool."""
        return self.bias + (self.slope - 1) * self.pool_mean

    def posterior(self, block: RatingBlock, weights: AnswerWeights | None) -> TruthPosterior:
        """Find the posterior by three steps of iteratively reweighted least squares."""
        crowd = self.crowd
        rating = crowd.scale.standardised(block.filled)
        slope = self.slope.take(block.worker, axis=0)
        variance = self.predictive_variance.take(block.worker, axis=0)
        unbiased, slope_squared = rating - self.bias.take(block.worker, axis=0), slope**2
        loading = slope / variance * block.present
        if weights is not None:
            loading *= weights.weight[:, None]
        full_weight, full_evidence = loading * slope, loading * unbiased

        prior_mean, prior_precision = block.mean_over_raters(self.pool_mean), 1 / crowd.within_pool_variance
        gold_evidence = _GOLD_PRECISION * (block.gold - crowd.scale.centre) / crowd.scale.unit
        # The first guess at the outliers goes by the whole column, since an outlier would spoil its own task.
        column_variance = 2 * (variance + slope_squared * crowd.truth_variance)
        inlier = _inlier_weight(unbiased - slope * crowd.truth_mean, column_variance)
        for steps_left in (2, 1, 0):
            weight, evidence = full_weight * inlier, full_evidence * inlier
            precision = block.with_gold(block.sum_by_task(weight) + prior_precision, _GOLD_PRECISION)
            total = block.with_gold(block.sum_by_task(evidence) + prior_precision * prior_mean, gold_evidence)
            own_weight = weight if weights is None else weights.summed_over_source(weight)
            own_evidence = evidence if weights is None else weights.summed_over_source(evidence)
            held_out_variance = 1 / np.maximum(block.for_each_answer(precision) - own_weight, 1e-12)
            held_out_mean = (block.for_each_answer(total) - own_evidence) * held_out_variance
            if steps_left:
                residual = unbiased - slope * held_out_mean
                inlier = _inlier_weight(residual, variance + slope_squared * held_out_variance)
                # The prior has heavy tails too, so a truth that is far from its mean is shrunk less.
                prior_weight = _inlier_weight(total / precision - prior_mean, crowd.within_pool_variance / 4)
                prior_precision = prior_weight / crowd.within_pool_variance
        return TruthPosterior(
            total / precision,
            precision,
            rating,
            weight,
            inlier * block.present,
            held_out_mean,
            held_out_variance,
        )

    def e_step(self, block: RatingBlock, weights: AnswerWeights | None) -> RatingSums:
        posterior, compared = self.posterior(block, weights), compared_ratings(block, weights)
        slope, noise = self.slope.take(block.worker, axis=0), self.noise.take(block.worker, axis=0)
        x, t = posterior.rating, posterior.held_out_mean
        residual = x - self.bias.take(block.worker, axis=0) - slope * t
        # This share of the residual's variance is the rater's. The rest is the uncertainty of the truth.
        own_share = noise / (noise + slope**2 * posterior.held_out_variance)
        w = own_share * posterior.inlier * compared
        wt = w * t
        raters = RegressionSums(
            block.own_keys(),
            w=block.sum_new_by_worker(w),
            wt=block.sum_new_by_worker(wt),
            wtt=block.sum_new_by_worker(wt * t),
            wx=block.sum_new_by_worker(w * x),
            wxt=block.sum_new_by_worker(wt * x),
            degrees_of_freedom=block.sum_new_by_worker(own_share * compared),
            squared_errors=block.sum_new_by_worker(w * own_share * residual**2),
        )

        is_rated = block.sum_by_task(block.present) > 0
        truth = np.clip(posterior.mean, -_MOST_STANDARD_TRUTH, _MOST_STANDARD_TRUTH) * is_rated
        z2, d2 = residual**2 * w / noise, (t - self.crowd.truth_mean) ** 2 * compared
        return RatingSums(
            raters,
            tasks=column_sums(1.0 * is_rated),
            truth=column_sums(truth),
            truth_squared=column_sums(truth**2 + is_rated / posterior.precision),
            ratings=column_sums(compared),
            z2=column_sums(z2),
            z4=column_sums(z2**2),
            d2=column_sums(d2),
            d2_z2=column_sums(d2 * z2),
        )

    @property
    def shared_error_rate(self) -> float:
        return 0.25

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


def _inlier_weight(residual: Array, variance: Array) -> Array:
    """Return min(1, 4.5² variance / residual²)."""
    limit, squared = _OUTLIER_DEVIATIONS**2 * variance, np.square(residual)
    return np.divide(limit, np.maximum(squared, limit, out=squared), out=squared)


class _Regressions(NamedTuple):
    """Each rater's regression, shrunk toward the crowd's. Each array is (workers, columns) unless it says.

    Attributes:
        tt: The weighted sum of squares of the truth about the rater's own mean.
        xt: The same for the products of rating and truth.
        pool_share: The share of the pool's distance from the overall mean that is taken to be real.
        between_pools: The share of the truth's variance that lies between pools.
        observed_level: How far the rater is above the truth at their pool's mean, before shrinkage.
        level: The posterior of that.
        slope_change: The posterior of the slope, less 1.
    """

    tt: Array
    xt: Array
    pool_mean: Array
    pool_share: Array
    between_pools: Array  # (columns,)
    observed_level: Array
    level: shrinkage.Shrunk
    slope_change: shrinkage.Shrunk

    @property
    def slope(self) -> Array:
        return np.maximum(self.slope_change.mean + 1, 0.0)


class _TypicalRater(NamedTuple):
    """The truth has no scale of its own, so it is given this rater's. Each array is (columns,).

    Attributes:
        effective_raters: The effective number of raters behind the two averages, less one.
    """

    level: Array
    slope: Array
    effective_raters: Array


class LinearRaterLearner(Learner[LinearRaters, RatingSums]):
    tolerance = 1e-6

    def __init__(
        self, start: StartingPoint[Any], scale: Scale, prefixes: list[str], in_name_order: Array
    ) -> None:
        """`prefixes` has what the names of each column's bias, slope and noise start with in `workers`."""
        self._scale, self._prefixes, self._in_name_order = scale, prefixes, in_name_order
        super().__init__(start)
        crowd, zeros = Crowd.at_first(scale), np.zeros((len(self.keys), len(prefixes)))
        self._raters = LinearRaters(crowd, zeros, zeros + 1, zeros + crowd.noise, zeros + crowd.noise, zeros)
        self._evidence = start.counts.newly_compared + start.earlier.evidence
        self._earlier = self._sums = RegressionSums.from_records(start.earlier, in_name_order, scale)

        ones = np.ones(len(prefixes))
        self._bias_variance = _PRIOR_BIAS_VARIANCE * crowd.noise
        self._slope_variance = _PRIOR_SLOPE_VARIANCE * ones
        self._heteroscedasticity = self._kurtosis_factor = self._tasks = ones
        self._step_size, self._last_loss = 0.8, np.inf
        if self._earlier.degrees_of_freedom.any():
            self._update_raters(step_size=1.0)

    @property
    def parameters(self) -> LinearRaters:
        return self._raters

    def trust_from(self, gold: GoldSums) -> Array:
        """An answer's score is 1 / (1 + 2 e), where e is the rater's mean squared error, standardised."""

        def summed_scores(squared_errors: Array) -> Array:
            return gold.answers / (
                1 + 2 * (ratio(squared_errors, gold.answers) / (self._scale.unit**2).mean())
            )

        return trust_from_scores(summed_scores(gold.score), summed_scores(gold.best_score))

    def m_step(self, sums: RatingSums) -> float:
        self._sums = self._earlier.plus_rows(sums.raters.for_keys(self.keys))
        self._tasks = sums.tasks
        mean = ratio(sums.truth, sums.tasks)
        variance = (sums.truth_squared - mean * sums.truth + _PRIOR_TRUTH_VARIANCE) / (sums.tasks + 1)
        crowd = replace(self._raters.crowd, truth_mean=mean, truth_variance=np.maximum(variance, 0.02))
        self._raters = before = replace(self._raters, crowd=crowd)

        # In a column that is mostly zeros, the few tasks that set a slope also have the noisiest ratings.
        self._heteroscedasticity = np.maximum(ratio(sums.d2_z2 * sums.ratings, sums.d2 * sums.z2), 1) ** 2
        self._kurtosis_factor = np.maximum((ratio(sums.z4 * sums.ratings, sums.z2**2) - 1) / 2, 1)
        self._update_raters(self._step_size)

        after = self._raters
        squared_steps = (after.bias - before.bias) ** 2 + (after.slope - before.slope) ** 2
        squared_steps += np.log(after.noise / before.noise) ** 2 / 16
        weight = self._sums.w / (1 + after.noise)
        loss = float((squared_steps * weight).sum() / (weight.sum() or 1))
        # All the raters move at once, so those who share few tasks could oscillate for ever without damping.
        if loss > 0.7 * self._last_loss:
            self._step_size *= 0.6
        self._last_loss = loss
        return loss

    def _regress(self) -> _Regressions:
        """Estimate each rater's slope, and then their level on their own tasks."""
        sums, raters, crowd = self._sums, self._raters, self._raters.crowd
        mean_t, mean_x = ratio(sums.wt, sums.w), ratio(sums.wx, sums.w)
        tt, xt = np.maximum(sums.wtt - mean_t * sums.wt, 0), sums.wxt - mean_x * sums.wt
        capped_t = np.clip(mean_t, -_MOST_STANDARD_TRUTH, _MOST_STANDARD_TRUTH)
        pool_share, between_pools = shrinkage.pool_effects(sums.w, capped_t, tt)
        pool_mean = (capped_t - crowd.truth_mean) * pool_share + crowd.truth_mean

        observed_slope = ratio(xt, tt * (tt > 1e-9), 1.0)
        precision = tt / raters.noise / self._heteroscedasticity
        change = shrinkage.shrink(observed_slope - 1, precision, self._slope_variance, _PRIOR_SLOPE_VARIANCE)
        observed_level = mean_x - pool_mean - np.maximum(change.mean + 1, 0.0) * (mean_t - pool_mean)
        precision = sums.w / raters.noise / self._heteroscedasticity
        prior_variance = _PRIOR_BIAS_VARIANCE * crowd.noise
        level = shrinkage.shrink(observed_level, precision, self._bias_variance, prior_variance)
        return _Regressions(tt, xt, pool_mean, pool_share, between_pools, observed_level, level, change)

    def _update_raters(self, step_size: float) -> None:
        """Move the parameters by this share of the way toward their new estimates."""
        old, fit = self._raters, self._regress()
        self._slope_variance, self._bias_variance = fit.slope_change.between_raters, fit.level.between_raters
        freedom = self._sums.degrees_of_freedom
        freedom_left = np.maximum(
            freedom - fit.slope_change.kept - fit.level.kept, _LEAST_FREEDOM_SHARE * freedom
        )
        noise, crowd_noise = shrinkage.noise_variances(
            freedom_left, self._sums.squared_errors, old.crowd.noise, self._kurtosis_factor
        )
        anchor = self._typical_rater(fit)
        slope, pool_mean = fit.slope / anchor.slope, fit.pool_mean + anchor.level
        bias = fit.level.mean - anchor.level + pool_mean * (1 - slope)
        crowd, within_pool = self._updated_crowd(fit, anchor, crowd_noise, freedom_left, step_size)

        noise = old.noise ** (1 - step_size) * noise**step_size
        # A noise variance that rests on few ratings may be too small, which Student's t would allow for.
        inflated_noise = noise * (1 + 2 / (freedom_left + shrinkage.NOISE_PRIOR_STRENGTH))
        pool_uncertainty = fit.level.between_raters * fit.between_pools * fit.pool_share
        uncertainty = fit.level.variance + fit.slope_change.variance * within_pool + pool_uncertainty
        self._raters = LinearRaters(
            crowd,
            bias=old.bias + step_size * (bias - old.bias),
            slope=old.slope + step_size * (slope - old.slope),
            noise=noise,
            predictive_variance=inflated_noise + uncertainty,
            pool_mean=old.pool_mean + step_size * (pool_mean - old.pool_mean),
        )

    def _typical_rater(self, fit: _Regressions) -> _TypicalRater:
        """Average over the raters, each weighted by the share of their ratings' variance that is signal."""
        signal = fit.slope**2 * self._raters.crowd.truth_variance
        weight = self._sums.w * signal / (signal + self._raters.noise) * self.gold_trust[:, None]
        slope = shrinkage.robust_means(fit.slope, weight, reach=1.0)
        return _TypicalRater(
            level=shrinkage.robust_means(fit.level.mean, weight, reach=2.0),
            slope=np.where(slope > _LEAST_TYPICAL_SLOPE, slope, 1.0),
            effective_raters=np.maximum(ratio(weight.sum(axis=0) ** 2, (weight**2).sum(axis=0)) - 1, 1),
        )

    def _updated_crowd(
        self, fit: _Regressions, anchor: _TypicalRater, noise: Array, freedom_left: Array, step_size: float
    ) -> tuple[Crowd, Array]:
        """Return the crowd's parameters on the typical rater's scale, and the variance within a pool."""
        old = self._raters.crowd
        truth_variance = old.truth_variance * anchor.slope ** (2 * step_size)
        among_pools = shrinkage.column_means((fit.pool_mean - old.truth_mean) ** 2, self._sums.w)
        within_pool = np.maximum(truth_variance - among_pools, _LEAST_WITHIN_POOL_SHARE * truth_variance)
        shift, stretch = self._to_plain_mean(fit, fit.slope / anchor.slope, anchor.level, truth_variance)
        crowd = Crowd(
            self._scale,
            truth_mean=old.truth_mean + step_size * anchor.level,
            truth_variance=truth_variance,
            # The prior is widened where it has been estimated from few tasks.
            within_pool_variance=within_pool * (self._tasks + 3) / np.maximum(self._tasks - 1, 0.1),
            noise=noise,
            shift=shift,
            stretch=stretch,
            degrees_of_freedom=_PRIOR_FREEDOM + freedom_left.sum(axis=0),
            mean_bias_variance=fit.level.between_raters / anchor.effective_raters,
            mean_slope_variance=fit.slope_change.between_raters / anchor.effective_raters,
        )
        return crowd, within_pool

    def _to_plain_mean(
        self, fit: _Regressions, slope: Array, typical_level: Array, truth_variance: Array
    ) -> tuple[Array, Array]:
        """Regress the crowd's ratings on the truth, and return the `shift` and the `stretch`.

        A rater whose slope is four times the typical one, or a quarter of it, has half of their weight.
        Beyond that the weight falls steeply, since such a rater is using another scale.
        """
        weight = self.gold_trust[:, None] / (1 + np.abs(np.log(np.maximum(slope, 1e-3)) / 1.4) ** 12)
        shift = shrinkage.robust_means(fit.observed_level - typical_level, self._sums.w * weight, reach=6.0)
        products, squares = (fit.xt * weight).sum(axis=0), (fit.tt * weight).sum(axis=0)
        stretch = (products + truth_variance) / (squares + truth_variance)
        return shift * self._tasks / (self._tasks + 20), np.clip(stretch, 1, 1.5)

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
        )
