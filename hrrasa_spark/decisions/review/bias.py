"""Whether a worker leans one way, and whether they are otherwise as consistent as their peers.

A strict worker sees what the others see, and draws the line elsewhere. Their error is high, but all of it
goes in one direction. Two figures tell them from a careless worker:

- The *bias* is the difference between their mean and their peers' on the same tasks. Its test is McNemar's:
  z = Σ (x − y) / √Σ (x − one peer's answer)².
- The *consistency* is their correlation with their peers, divided by that of one peer with another. For
  features of 0 or 1 the correlation is Loevinger's H, which is the covariance over the greatest that the two
  means allow, so that moving a threshold does not lower it. For ratings it is Pearson's r.

Labels such as "fine", "mild" and "severe" have an order that the log does not state. A strict worker gives
the next one up, which is no agreement at all unless the order is known. So labels are also scored as ratings,
on the first axis of a correspondence analysis, and whichever view speaks better for the worker stands.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.decisions.review.covariances import Covariances

_SMALL_EFFECT = 0.2  # This is Cohen's convention for a difference of means, in standard deviations.
_NEGLIGIBLE = 1e-9


class _View(NamedTuple):
    """The figures of one way to look at the answers. Each is (workers,)."""

    p_value: Array
    consistency: Array
    standard_error: Array


@dataclass(frozen=True)
class Bias:
    """Each array is (workers,).

    Attributes:
        feature: The feature in which the worker differs most. Among classes, it is one that they favour.
        own: That feature's mean in their answers.
        peers: Its mean in their peers' answers.
        p_value: That of the test that they do not differ. A difference under a small effect counts as none.
        consistency: 1 for a worker who is as consistent as their peers, and 0 for a guesser. It is also 0 if
            their answers never vary, or their tasks have no signal.
        standard_error: That of the consistency.
    """

    feature: Array
    own: Array
    peers: Array
    p_value: Array
    consistency: Array
    standard_error: Array

    @classmethod
    def of(cls, each: Covariances, table: Array) -> Self:
        """`table` is `FeatureSums.table`."""
        difference = each.own_mean - each.peers_mean
        z = _z(difference, each.own_variance, each.peer_variance, each.sums.squared_differences, each.sums.n)
        z *= each.is_named
        view = _View(2 * ndtr(-z.max(axis=1)) * z.shape[1], *_consistency(each))
        if table.size:
            view = _better(view, _as_grades(table))

        # Where every answer is one of the features, giving one less often means giving another more often.
        is_one_each = np.allclose(each.sums.x.sum(axis=1), each.sums.n[:, 0])
        are_classes = is_one_each and (each.is_binary & each.is_named).all()
        salience = z * (difference > 0) + _NEGLIGIBLE * difference if are_classes else z
        workers, feature = np.arange(len(z)), salience.round(12).argmax(axis=1)
        return cls(feature, each.own_mean[workers, feature], each.peers_mean[workers, feature], *view)


def _z(difference: Array, own_variance: Array, peer_variance: Array, squares: Array, count: Array) -> Array:
    """Return the size of McNemar's statistic, or 0 if the difference is less than a small effect."""
    is_material = difference**2 >= _SMALL_EFFECT**2 * (own_variance + peer_variance) / 2
    return ratio(np.abs(difference) * count, np.sqrt(squares)) * is_material


def _consistency(each: Covariances) -> tuple[Array, Array]:
    """Pool the features. Return each worker's consistency and its standard error."""
    greatest_covariance = np.where(
        each.is_binary,
        np.minimum(each.own_mean, each.peers_mean) - each.own_mean * each.peers_mean,
        np.sqrt(each.own_variance * each.peer_variance),
    )
    expected = (greatest_covariance * each.reliability).sum(axis=1)
    expected *= expected > _NEGLIGIBLE * each.peer_variance.sum(axis=1)
    # The features' standard errors add as if the features moved together, as two classes do.
    spread = np.sqrt(ratio(each.own_variance * each.y_variance, each.sums.n)).sum(axis=1)
    return ratio(each.covariance.sum(axis=1), expected), ratio(spread, expected)


def _better(first: _View, second: _View) -> _View:
    is_second = second.consistency > first.consistency
    return _View(
        np.minimum(first.p_value, second.p_value),
        np.where(is_second, second.consistency, first.consistency),
        np.where(is_second, second.standard_error, first.standard_error),
    )


def _as_grades(tables: Array) -> _View:
    """Give each class its score on the crowd's axis, and compare the scores as if they were ratings."""
    scores, crowd_correlation = _first_axis(tables.sum(axis=0))
    own, peers = np.einsum("wak->wa", tables), np.einsum("wak->wk", tables)
    count = np.maximum(own.sum(axis=1), 0)
    own_mean, peers_mean = ratio(own @ scores, count), ratio(peers @ scores, count)
    own_variance = np.maximum(ratio(own @ scores**2, count) - own_mean**2, 0)
    peer_variance = np.maximum(ratio(peers @ scores**2, count) - peers_mean**2, 0)
    covariance = ratio(np.tensordot(tables, np.outer(scores, scores)), count) - own_mean * peers_mean
    squares = np.maximum(np.tensordot(tables, np.subtract.outer(scores, scores) ** 2), 0)

    is_known = (np.minimum(own_variance, peer_variance) > _NEGLIGIBLE) & (crowd_correlation > _NEGLIGIBLE)
    correlation = ratio(covariance, np.sqrt(own_variance * peer_variance) * is_known)
    return _View(
        p_value=2 * ndtr(-_z(own_mean - peers_mean, own_variance, peer_variance, squares, count)),
        consistency=ratio(correlation, crowd_correlation * is_known),
        standard_error=ratio(1 - correlation**2, crowd_correlation * is_known * np.sqrt(count)),
    )


def _first_axis(table: Array) -> tuple[Array, float]:
    """Return the classes' scores under which two answers to a task correlate most, and that correlation."""
    pairs = np.maximum(table + table.T, 0)
    pairs /= max(pairs.sum(), _NEGLIGIBLE)
    root_shares = np.sqrt(pairs.sum(axis=1))
    by_chance = np.outer(root_shares, root_shares)
    correlations, axes = np.linalg.eigh(ratio(pairs, by_chance) - by_chance)
    return ratio(axes[:, -1], root_shares), float(correlations[-1])
