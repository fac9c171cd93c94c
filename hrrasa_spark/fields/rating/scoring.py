"""From the posterior of the default model, which is in linear_raters.py, to a result's scores."""

import numpy as np
from scipy.special import stdtrit

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.rating.block import RatingBlock, Scores
from hrrasa_spark.fields.rating.linear_raters import LinearRaters, TruthPosterior
from hrrasa_spark.fields.reliability import DISSENT_PSEUDO_COUNT

_OUTLIER_WEIGHT = 0.1  # A rating that keeps less than this share of its weight is counted as an outlier.
# A standardised error counts for at most this, so that one outlier does not make a rater's whole error.
_LARGEST_ERROR = 5.0


def scores_of(block: RatingBlock, raters: LinearRaters, weights: AnswerWeights | None) -> Scores:
    posterior, crowd = raters.posterior(block, weights), raters.crowd
    centre, unit = crowd.scale
    # The weights favour raters who keep to a narrow range, so the truth is put back on the crowd's scale.
    prior_mean = block.mean_over_raters(raters.pool_mean)
    truth = prior_mean + crowd.shift + crowd.stretch * (posterior.mean - prior_mean)
    estimate = block.with_gold(centre + unit * truth, block.gold)
    result = block.with_gold(block.within_ratings(estimate), block.gold)

    # The estimate's error follows Student's t, since the noise variances are themselves estimated.
    freedom = crowd.degrees_of_freedom
    squared_scale = (
        crowd.stretch**2 / posterior.precision
        + crowd.mean_bias_variance
        + crowd.mean_slope_variance * posterior.mean**2
    )
    margin = block.with_gold(stdtrit(freedom, 0.975) * np.sqrt(squared_scale) * unit, 0.0)
    variance = squared_scale * freedom / (freedom - 2) * unit**2 + (estimate - result) ** 2

    spread = block.standard_deviation(posterior.weight + 1e-12 * block.present)
    typical_noise = np.maximum(crowd.noise, 1e-12)
    sources = block.overlap if weights is None else weights.sources_by_task
    return Scores(
        mean=result,
        interval=(np.minimum(estimate - margin, result), np.maximum(estimate + margin, result)),
        spread=spread,
        variance=block.with_gold(variance, 0.0),
        confidence=_confidence((spread / unit) ** 2 / typical_noise, sources),
        weights=(posterior.weight * typical_noise).sum(axis=1) / block.present.sum(axis=1),
        squared_errors=_squared_errors(block, raters, posterior, typical_noise),
        outliers=int(((posterior.inlier < _OUTLIER_WEIGHT) * block.present).sum()),
    )


def _confidence(relative_variance: Array, sources: Array) -> Array:
    """Return 0 for one source, rising toward 1 with more sources and with less variance among them."""
    others = sources - 1
    sample_variance = np.nanmean(relative_variance, axis=1) * sources / np.maximum(others, 1)
    return others / (others + DISSENT_PSEUDO_COUNT + sample_variance)


def _squared_errors(
    block: RatingBlock, raters: LinearRaters, posterior: TruthPosterior, typical_noise: Array
) -> Array:
    """Compare each rating with the other sources, leaving out the rater's bias and the others' own error."""
    residual = posterior.rating - raters.bias_on_own_tasks[block.worker] - posterior.held_out_mean
    squared = np.minimum(residual**2, _LARGEST_ERROR**2)
    others_variance = posterior.held_out_variance
    others_share = others_variance / (others_variance + np.maximum(squared, typical_noise))
    return np.where(block.present, squared * (1 - others_share) * raters.crowd.scale.unit**2, np.nan)
