"""Whether a worker's answers say nothing about the tasks, however seldom they are wrong.

If 97% of the tasks have one class, then always giving that class has an error of only 3%. So the test looks
at the other 3%. It takes the feature with the most signal on the worker's tasks, and the side of it that
the worker takes less often. Their *hit rate* is how often they take that side when a peer does:

    hit rate = Σ x y / Σ y             a peer's own hit rate = ȳ + reliability × (1 − ȳ)

With ȳ = 5% and a reliability of 0.6, a peer hits 62% of the time, and a guesser 5%. The tails are binomial.

A flawless worker in a queue of one class has no hits either, since there the rare side is only the peers'
errors. So the peers must also show that the tasks differ.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.decisions.review.covariances import Covariances
from hrrasa_spark.fields.comparisons import Moments
from hrrasa_spark.fields.error_scales import binomial_tail

# With less `Moments.paired` than this for each answer, most tasks have no two peers to compare.
_LEAST_PAIRED_SHARE = 0.25


@dataclass(frozen=True)
class Inattention:
    """Each array is (workers,). The p-values are 1 where the feature is not one of 0 or 1.

    Attributes:
        are_tasks_ordinary: Whether the peers' reliability on the worker's tasks is half the crowd's or more.
        p_one_class: The probability that the peers would show so much signal if the tasks were all alike.
        p_attentive: The probability that a worker who is like the peers would have so few hits.
        p_half_attentive: The same for one who guesses on half of the tasks.
    """

    are_tasks_ordinary: Array
    p_one_class: Array
    p_attentive: Array
    p_half_attentive: Array

    @classmethod
    def of(cls, each: Covariances) -> Self:
        workers = np.arange(len(each.noise))
        feature = np.where(each.is_binary, each.signal, -1).round(12).argmax(axis=1)
        sums = Moments(*(column[workers, feature] for column in each.sums))
        is_common = sums.y > sums.n / 2
        # The usual answer says little about a worker in whose own tasks it is not usual.
        is_tested = each.is_binary[feature] & (each.is_named[feature] | is_common)

        reliability, crowd_reliability = each.reliability[workers, feature], each.crowd_reliability[feature]
        are_tasks_ordinary = is_tested & (2 * reliability >= crowd_reliability) & (reliability > 0)
        rare_side = _flipped(sums, is_common)
        # At the worst, all of the crowd's noise is in the tasks that are on this worker's common side.
        crowd_share = ratio(each.sums.x.sum(axis=0), each.sums.n.sum(axis=0))[feature]
        noise = ratio(each.noise[workers, feature], np.where(is_common, crowd_share, 1 - crowd_share))
        by_variety = np.where(are_tasks_ordinary, _p_by_variety(rare_side, noise), 1)
        has_pairs = is_tested & (sums.paired >= _LEAST_PAIRED_SHARE * sums.n)
        p_one_class = np.where(has_pairs, _p_by_agreement(rare_side), by_variety)

        n, _, x, y, _, xy, yy, _ = _flipped(sums, sums.x > sums.n / 2)
        own_share, peers_share = ratio(x, n), ratio(y, n)
        # The hits are weighted by y, so Kish's formula gives the number of trials.
        trials = ratio(y**2, yy) * is_tested
        misses = trials * np.clip(1 - ratio(xy, y), 0, 1)
        peers_hit_rate = peers_share + np.minimum(reliability, crowd_reliability) * (1 - peers_share)
        return cls(
            are_tasks_ordinary,
            p_one_class,
            p_attentive=binomial_tail(misses, trials, 1 - peers_hit_rate),
            p_half_attentive=binomial_tail(misses, trials, 1 - (peers_hit_rate + own_share) / 2),
        )


def _flipped(sums: Moments, is_flipped: Array) -> Moments:
    """Swap 0 and 1 in the sums of some workers."""
    n, paired, x, y, _, xy, yy, _ = sums
    xy, yy = np.where(is_flipped, n - x - y + xy, xy), np.where(is_flipped, n - 2 * y + yy, yy)
    x, y = np.where(is_flipped, n - x, x), np.maximum(np.where(is_flipped, n - y, y), 0)
    return Moments(n, paired, x, y, xx=x, xy=xy, yy=yy, peer_squares=y)


def _p_by_agreement(sums: Moments) -> Array:
    """In a queue of one class, a peer joins another on the rare side only by chance, at the rate ȳ."""
    peers_share = ratio(sums.y, sums.n)
    noise = ratio(sums.peer_squares - sums.yy, sums.paired)
    hit_rate = np.clip(1 - ratio(noise, peers_share), 0, 1)
    other_peers = ratio(sums.paired, sums.n - sums.paired)
    return binomial_tail(hit_rate * sums.y * other_peers, sums.y * other_peers, peers_share)


def _p_by_variety(sums: Moments, noise: Array) -> Array:
    """In a queue of one class, a lone peer takes the rare side at the rate ε for which ε (1 − ε) = noise."""
    return binomial_tail(sums.y, sums.n, 0.5 - np.sqrt(np.maximum(0.25 - noise, 0)))
