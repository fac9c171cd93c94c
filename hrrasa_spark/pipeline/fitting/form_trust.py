"""What a worker's skill on the other fields of a form says about their weight on each field.

    trust = min(1, Π skill^(1/√m))^(10 / (10 + n))

The product runs over the m other fields that the worker has answered, and n is the number of their answers
to this one. So a poor record elsewhere costs weight, a good one gains none, and the effect fades as the
worker's own answers pile up. With a skill of 0.25 on one other field and 10 answers here, the trust is 0.5.

Once ten workers have a skill on the field, the log must show that skill carries over. The logarithm of the
product must be correlated with that of the skill on this field, by three standard errors. Otherwise
everybody's trust is 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.defences import rounded_trust
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.learner import Learner

_PRIOR_STRENGTH = 10  # After this many answers to a field, the other fields count half.
_STANDARD_ERRORS = 3  # The correlation between skills must be this many standard errors above 0.
_LEAST_WORKERS = 10  # With fewer who have a skill on a field, the other fields are all there is to go by.


def trust_from_other_fields(
    fields: Sequence[Field], learners: Sequence[Learner[Any, Any]]
) -> list[Array | float]:
    """Return the workers' trust for each field. It is 1 unless there are several fields with defences."""
    trust: list[Array | float] = [1.0] * len(fields)
    defended = [number for number, field in enumerate(fields) if field.model.is_defended]
    if len(defended) < 2:
        return trust

    estimates = {number: learners[number].estimates() for number in defended}
    log_skills = {number: np.log(np.asarray(each.skill)) for number, each in estimates.items()}
    for number in defended:
        elsewhere = np.array([log_skills[other] for other in defended if other != number])
        fields_answered = (~np.isnan(elsewhere)).sum(axis=0)
        log_product = np.nansum(elsewhere, axis=0) / np.sqrt(np.maximum(fields_answered, 1))
        if not _carries_over(log_product, log_skills[number]):
            continue
        own_answers = estimates[number].records.evidence
        own_trust = np.exp(np.minimum(log_product, 0) * _PRIOR_STRENGTH / (_PRIOR_STRENGTH + own_answers))
        trust[number] = rounded_trust(own_trust)
    return trust


def _carries_over(elsewhere: Array, here: Array) -> bool:
    """Test for a positive correlation, by Student's t. `here` is NaN for a worker without a skill."""
    is_known = ~np.isnan(here)
    if is_known.sum() < _LEAST_WORKERS:
        return True
    moments = np.cov(elsewhere[is_known], here[is_known])
    if moments.diagonal().min() < 1e-12:
        return False
    r = moments[0, 1] / np.sqrt(moments.diagonal().prod())
    return bool(r > 0 and r**2 * (is_known.sum() - 2) > _STANDARD_ERRORS**2 * (1 - r**2))
