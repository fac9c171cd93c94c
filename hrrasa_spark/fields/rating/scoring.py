"""From the posterior of the default model, which is in posterior.py, to a result's scores."""

import numpy as np
from scipy.special import stdtrit

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.rating.block import RatingBlock, Scores
from hrrasa_spark.fields.rating.linear_raters import LinearRaters
from hrrasa_spark.fields.rating.posterior import OUTLIER_WEIGHT, Posterior
from hrrasa_spark.fields.reliability import DISSENT_PSEUDO_COUNT


def scores_of(block: RatingBlock, raters: LinearRaters, weights: AnswerWeights | None) -> Scores:
    posterior, crowd = raters.posterior(block, weights), raters.crowd
    centre, unit = crowd.scale

    def in_own_units(truth: Array) -> Array:
        return block.with_gold(centre + unit * crowd.calibration.applied(truth), block.gold)

    result = block.with_gold(block.within_ratings(in_own_units(posterior.truth.score(crowd))), block.gold)
    # The truth follows Student's t about its posterior mean, since the noise is itself estimated.
    mean, freedom = in_own_units(posterior.truth.mean), crowd.degrees_of_freedom
    squared_scale = block.with_gold(_squared_scale(block, raters, posterior) * unit**2, 0.0)
    margin = stdtrit(freedom, 0.975) * np.sqrt(squared_scale)

    spread = block.standard_deviation(posterior.weight * crowd.noise + 1e-12 * block.present)
    sources = block.overlap if weights is None else weights.sources_by_task
    return Scores(
        mean=result,
        interval=(np.minimum(mean - margin, result), np.maximum(mean + margin, result)),
        spread=spread,
        variance=squared_scale * freedom / (freedom - 2) + (mean - result) ** 2,
        confidence=_confidence((spread / unit) ** 2 / crowd.noise, sources),
        weights=(posterior.weight * crowd.noise).sum(axis=1) / block.present.sum(axis=1),
        squared_errors=np.where(block.present, _squared_errors(block, raters, posterior) * unit**2, np.nan),
        outliers=int(((posterior.inlier < OUTLIER_WEIGHT) * block.present).sum()),
    )


def _squared_scale(block: RatingBlock, raters: LinearRaters, posterior: Posterior) -> Array:
    """Add the uncertainty of the raters' lines, and of the scale, to the posterior variance."""
    truth, calibration = posterior.truth, raters.crowd.calibration
    # The posterior mean moves by `loading` for each unit by which one rater's line is wrong.
    per_weight = ratio(truth.reliability, block.sum_by_task(posterior.weight))
    loading = ratio(posterior.weight, posterior.ratings.slope) * block.for_each_answer(per_weight)
    of_lines = block.sum_by_task(loading**2 * raters.uncertainty.take(block.worker, axis=0))
    variance = truth.variance + of_lines * truth.relative_variance
    variance *= _share_of_growth_seen(block, raters, posterior)
    return variance * (1 + calibration.stretch) ** 2 + calibration.variance(truth.mean)


def _share_of_growth_seen(block: RatingBlock, raters: LinearRaters, posterior: Posterior) -> Array:
    """Beyond the usual range, V is only assumed to grow. A task's own raters show whether it does."""
    truth, ratings = posterior.truth, posterior.ratings
    corrected = ratio(ratings.unbiased, ratings.slope)
    squares = block.sum_by_task(posterior.weight * (corrected - block.for_each_answer(truth.unshrunk)) ** 2)
    seen = ratio(squares, block.sum_by_task(block.present) - 1, np.inf) / truth.relative_variance
    return np.clip(seen, 1 / raters.crowd.variance_function.growth_beyond_range(truth.unshrunk), 1)


def _confidence(relative_variance: Array, sources: Array) -> Array:
    """Return 0 for one source, rising toward 1 with more sources and with less variance among them."""
    others = sources - 1
    sample_variance = np.nanmean(relative_variance, axis=1) * sources / np.maximum(others, 1)
    return others / (others + DISSENT_PSEUDO_COUNT + sample_variance)


def _squared_errors(block: RatingBlock, raters: LinearRaters, posterior: Posterior) -> Array:
    """Estimate each rating's squared distance from the truth, leaving out its rater's bias.

    The distance from the others' estimate also has their error in it. Its square is therefore scaled by the
    ratio of the two expected squares. An outlier is capped, so that one typo is not a rater's whole error.
    """
    ratings, others = posterior.ratings, posterior.others
    from_others = ratings.value - raters.bias_on_own_tasks.take(block.worker, axis=0) - others.mean
    from_pool = others.mean - raters.pool_mean.take(block.worker, axis=0)
    shared = ratings.noise * others.relative_variance + ((ratings.slope - 1) * from_pool) ** 2
    own = shared + (ratings.slope - 1) ** 2 * others.variance
    return posterior.inlier * from_others**2 * own / (shared + ratings.slope**2 * others.variance)
