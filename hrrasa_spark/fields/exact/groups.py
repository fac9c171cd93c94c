"""A worker's accuracy in each of some groups of questions, such as the tasks of each true class.

    logit h_wg is centred on logit h_g + a_w        h_g is centred on m

h_g is the crowd's accuracy in the group, a_w is the worker's ability, and m is the crowd's overall accuracy.
Both levels have a beta prior whose strength is learnt, as dirichlet.py describes.
"""

import numpy as np
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.exact.accuracy import bounded, pooled_accuracy
from hrrasa_spark.fields.exact.dirichlet import shrunk_rates, shrunk_rates_with_outliers


class GroupAccuracies:
    """Estimates the two levels in turn, in each round. The counts are (workers, groups).

    Attributes:
        crowd: This is h_g.
    """

    def __init__(self) -> None:
        self._worker_strength = np.inf

    def update_crowd(self, correct: Array, answers: Array, design_effect: float = 1.0) -> Array:
        """Estimate h_g, and return the `ease` of each worker's questions, for `update_accuracies`.

        The answers count as if they were `design_effect` times fewer, for not being independent.
        """
        overall = pooled_accuracy(correct, answers)
        weight = crowd_weight(answers, self._worker_strength) / design_effect
        pooled_correct, pooled_answers = (np.einsum("wg,wg->g", weight, each) for each in (correct, answers))
        self.crowd = bounded(shrunk_rates(pooled_correct, pooled_answers, overall).shares)
        return answers @ (self.crowd - overall)

    def predicted(self, ability: Array) -> Array:
        """Return the prior mean of h_wg for workers who have these abilities."""
        return bounded(expit(logit(self.crowd) + ability[:, None]))

    def update_workers(self, correct: Array, answers: Array, ability: Array, gold_shift: Array) -> Array:
        """Return h_wg."""
        own, self._worker_strength = shrunk_rates_with_outliers(correct, answers, self.predicted(ability))
        shifted = np.flatnonzero(gold_shift)
        own[shifted] = expit(logit(bounded(own[shifted])) + gold_shift[shifted, None])
        return bounded(own)


def crowd_weight(answers: Array, strength: float) -> Array:
    """Return what each of a worker's answers says about the crowd, under a prior with this strength.

    However many answers a worker gives, together they count for no more than the strength, since beyond that
    they show only the worker's own habits.
    """
    return 1 / (1 + answers / strength)
