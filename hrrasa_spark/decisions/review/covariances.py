"""The means, variances and covariances that follow from the sums in fields/comparisons.py.

A worker's own answer is x, and the mean of their peers' answers to the same task is y. The yardstick for the
covariance of the two is the *signal*, which is the covariance of one peer with another on the same tasks:

    signal = (the variance of one peer's answer) − (the variance among the peers within a task)

Someone as attentive as their peers has a covariance equal to the signal, and a guesser has 0. In a queue of
one class, the signal is 0 too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.comparisons import Comparisons, Moments
from hrrasa_spark.fields.features import USUAL_ANSWER

# The variance within a worker's own tasks is shrunk toward the crowd's by this much of `Moments.paired`.
_NOISE_PRIOR_STRENGTH = 1


@dataclass(frozen=True)
class Covariances:
    """Each array is (workers, features), but for the last three, which are (features,).

    Attributes:
        peer_variance: The variance of one peer's answer.
        noise: The variance among the peers within a task.
        crowd_reliability: The correlation between two answers to a task, over the whole log.
        is_binary: Whether the feature is always 0 or 1.
        is_named: Whether it is a class, an option or a rating, and not the usual answer.
    """

    sums: Moments
    own_mean: Array
    peers_mean: Array
    own_variance: Array
    y_variance: Array
    peer_variance: Array
    covariance: Array
    noise: Array
    crowd_reliability: Array
    is_binary: Array
    is_named: Array

    @classmethod
    def of(cls, comparisons: Comparisons, hardness: Array) -> Self:
        """`hardness` says how many times as much as the crowd each worker's peers err.

        Where tasks have only two answers, that is all that shows how noisy a worker's own tasks are.
        """
        sums = comparisons.moments
        own_mean, peers_mean = ratio(sums.x, sums.n), ratio(sums.y, sums.n)
        crowd = Moments(*(each.sum(axis=0) for each in sums))
        crowd_noise = ratio(crowd.squared_differences, 2 * crowd.n)
        crowd_variance = _variance(crowd.xx, ratio(crowd.x, crowd.n), crowd.n)
        prior_noise = _NOISE_PRIOR_STRENGTH * crowd_noise * hardness[:, None]
        within_tasks = np.maximum(sums.peer_squares - sums.yy, 0)
        return cls(
            sums=sums,
            own_mean=own_mean,
            peers_mean=peers_mean,
            own_variance=_variance(sums.xx, own_mean, sums.n),
            y_variance=_variance(sums.yy, peers_mean, sums.n),
            peer_variance=_variance(sums.peer_squares, peers_mean, sums.n),
            covariance=ratio(sums.xy, sums.n) - own_mean * peers_mean,
            noise=(within_tasks + prior_noise) / (sums.paired + _NOISE_PRIOR_STRENGTH),
            crowd_reliability=np.maximum(1 - ratio(crowd_noise, crowd_variance, 1.0), 0),
            is_binary=(sums.xx == sums.x).all(axis=0),
            is_named=np.array([not name.startswith(USUAL_ANSWER) for name in comparisons.names]),
        )

    @property
    def signal(self) -> Array:
        return np.maximum(self.peer_variance - self.noise, 0)

    @property
    def reliability(self) -> Array:
        """The correlation between two peers, on the worker's tasks."""
        return ratio(self.signal, self.peer_variance)


def _variance(squares: Array, mean: Array, count: Array) -> Array:
    """A variance that is only rounding error becomes 0, so that a constant answer has exactly that."""
    mean_square = ratio(squares, count)
    variance = mean_square - mean**2
    rounding_error = 1e-12 * np.atleast_2d(mean_square).max(axis=0)
    return np.where(variance > rounding_error, variance, 0)
