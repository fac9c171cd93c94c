"""The default model of ratings, on a block. In each column, measured from the crowd's `centre` in its `unit`,

    rating = bias + slope × truth + noise

with a bias, a slope and a noise for each rater. A round compares each rating with what the task's *other*
voices say, so nobody is rewarded for agreeing with themselves, and `raters` learns from the sums.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from hrrasa_spark.core.arrays import Array, offsets_of, ratio, squared_distances
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.rating.block import RatingsBlock, Scores
from hrrasa_spark.fields.reliability import DOUBT
from hrrasa_spark.fields.voices import Voices

_USUAL = 4.5**2  # a residual of more standard deviations than this, squared, loses weight as its square grows
_WILD = 0.1  # a cell with less of its weight left is counted as wild
_FARTHEST = 5.0**2  # in units, squared: so that one wild cell does not make a rater's whole error
_CERTAIN = 1e8  # the precision of gold


class Crowd(NamedTuple):
    """What belongs to no one rater. Each array is by column, and all but the first two are in units."""

    centre: Array
    unit: Array
    mean: Array  # of the truth
    spread: Array  # its variance
    pool_spread: Array  # its variance within one rater's tasks
    noise: Array  # an ordinary rater's variance
    shift: Array  # with `stretch`, from the truth to the scale of the plain mean
    stretch: Array
    freedom: Array  # on which the noises rest
    level_doubt: Array  # the variance of the crowd's own mean bias
    stretch_doubt: Array  # and of its mean slope

    @classmethod
    def at_first(cls, centre: Array, unit: Array) -> "Crowd":
        guesses = {"spread": 0.6, "pool_spread": 2.0, "noise": 0.4, "stretch": 1.0, "freedom": 3.0}
        return cls(centre, unit, *(np.full(len(unit), guesses.get(name, 0.0)) for name in cls._fields[2:]))


@dataclass(frozen=True)
class _Posterior:
    """Each array is answers × columns, but the first two, which are tasks × columns."""

    mean: Array
    precision: Array
    rating: Array  # from the centre, in units
    weight: Array  # its part in `precision`
    kept: Array  # from 1 for a usual rating toward 0 for a wild one; 0 for none
    others: Array  # the truth as the other voices have it
    doubt: Array  # the variance of that


@dataclass(frozen=True)
class RobustBlock(RatingsBlock):
    def stats(self) -> dict[str, Array]:
        sources = self.by_task(self.present)
        compared = self.by_answer(self.with_gold(sources, 2) > 1) * self.present
        count = self.by_worker(self.present)
        return {
            **self.evidence(compared.sum(axis=1) > 0),
            "count": count,
            "sum": self.by_worker(self.filled),
            "squares": self.by_worker(self.filled**2),
        }

    def round(self, parameters: Parameters) -> Tally:
        """By worker, the sums of a weighted regression of their ratings on the others' view of the truth."""
        voices = Voices.of(self, parameters)
        now = self._posterior(parameters, voices)
        bias, slope, noise = (
            parameters[name].take(self.worker, axis=0) for name in ("bias", "slope", "noise")
        )
        counts = self.with_gold(self.by_task(self.present if voices is None else self._voiced(voices)), 2)
        compared = self.by_answer(counts > 1 + 1e-6) * self.present
        own_part = noise / (noise + slope**2 * now.doubt)  # of the residual's variance
        w = own_part * now.kept * compared
        w_others, residual = w * now.others, now.rating - bias - slope * now.others
        terms = {
            "w": w,
            "wt": w_others,
            "wtt": w_others * now.others,
            "wx": w * now.rating,
            "wxt": w_others * now.rating,
            "freedom": own_part * compared,
            "errors": w * own_part * residual**2,
        }
        is_rated = self.by_task(self.present) > 0
        bounded = np.clip(now.mean, -6, 6) * is_rated
        moments = [1.0 * is_rated, bounded, bounded**2 + is_rated / now.precision]
        surprise = residual**2 * w / noise  # about 1 for an ordinary rating
        far = (now.others - parameters.crowd["crowd"].mean) ** 2 * compared
        tails = [compared, surprise, surprise**2, far, far * surprise]
        totals = {"truths": _column_sums(moments), "tails": _column_sums(tails)}
        return self.tally(totals, **{name: self.recorded(each) for name, each in terms.items()})

    def distances(self, stack: Array, parameters: Parameters) -> Array:
        """Less what each rater's bias and slope explain, since two who lean the same way are no ring."""
        rating = (self.values[stack] - parameters.crowd["crowd"].centre) / parameters.crowd["crowd"].unit
        present, rating = ~np.isnan(rating), np.clip(np.nan_to_num(rating), -5, 5)
        mean = ratio(rating.sum(axis=1, keepdims=True), present.sum(axis=1, keepdims=True))
        bias, slope = (parameters[name][self.worker[stack]] for name in ("bias", "slope"))
        errors = (rating - bias - (slope - 1) * mean / 2) * present
        return squared_distances(errors @ errors.transpose(0, 2, 1))

    def scores(self, parameters: Parameters) -> Scores:
        voices, crowd = Voices.of(self, parameters), parameters.crowd["crowd"]
        now = self._posterior(parameters, voices)
        centre, unit = crowd.centre, crowd.unit
        # Weights favour raters who keep to a narrow range, so the truth goes back on the whole crowd's scale.
        middle = self._pools @ parameters["pool"]
        truth = middle + crowd.shift + crowd.stretch * (now.mean - middle)
        best = self.with_gold(centre + unit * truth, self.gold)
        mean = self.with_gold(self.within_ratings(best), self.gold)
        variance = crowd.stretch**2 / now.precision + crowd.level_doubt + crowd.stretch_doubt * now.mean**2
        margin = self.with_gold(stdtrit(crowd.freedom, 0.975) * np.sqrt(variance) * unit, 0.0)

        spread = self.spread(self.filled, now.weight + 1e-12 * self.present)
        count = self.overlap if voices is None else voices.counts(self.task)
        usual = np.maximum(crowd.noise, 1e-12)
        discord = np.nanmean((spread / unit) ** 2 / usual, axis=1) * count / np.maximum(count - 1, 1)
        confidence = (count - 1) / (count - 1 + DOUBT + discord)
        lean = parameters["bias"] + (parameters["slope"] - 1) * parameters["pool"]
        errors = np.minimum((now.rating - lean[self.worker] - now.others) ** 2, _FARTHEST)
        errors = errors * (1 - now.doubt / (now.doubt + np.maximum(errors, usual)))  # some is the others'
        wild = int(((now.kept < _WILD) * self.present).sum())
        return Scores(
            mean,
            (np.minimum(best - margin, mean), np.maximum(best + margin, mean)),
            spread,
            confidence,
            (now.weight * usual).sum(axis=1) / self.present.sum(axis=1),
            self.with_gold(
                variance * crowd.freedom / (crowd.freedom - 2) * unit**2 + (best - mean) ** 2, 0.0
            ),
            np.where(self.present, errors * unit**2, np.nan),
            wild,
        )

    def _posterior(self, parameters: Parameters, voices: Voices | None) -> _Posterior:
        """The truth is drawn toward the mean of its raters' tasks, but less if it lies far from that."""
        crowd = parameters.crowd["crowd"]
        rating = (self.filled - crowd.centre) / crowd.unit
        bias, slope, variance = (
            parameters[name].take(self.worker, axis=0) for name in ("bias", "slope", "variance")
        )
        corrected = rating - bias
        loading = slope / variance * self.present
        if voices:
            loading *= voices.weight[:, None]
        full_weight, full_pull, slope_squared = loading * slope, loading * corrected, slope**2

        # The first guess at what is wild goes by the whole column, since a wild cell would spoil its task.
        middle, spread = self._pools @ parameters["pool"], crowd.pool_spread
        prior = 1 / spread
        kept = _kept(corrected - slope * crowd.mean, 2 * (variance + slope_squared * crowd.spread))
        for is_last in (False, False, True):
            weight, pull = full_weight * kept, full_pull * kept
            precision = self.with_gold(self.by_task(weight) + prior, _CERTAIN)
            total = self.with_gold(
                self.by_task(pull) + prior * middle, _CERTAIN * (self.gold - crowd.centre) / crowd.unit
            )
            own_weight, own_pull = (voices.pooled(weight), voices.pooled(pull)) if voices else (weight, pull)
            doubt = 1 / np.maximum(self.by_answer(precision) - own_weight, 1e-12)
            others = (self.by_answer(total) - own_pull) * doubt
            if not is_last:
                kept = _kept(corrected - slope * others, variance + slope_squared * doubt)
                prior = _kept(total / precision - middle, spread / 4) / spread
        return _Posterior(total / precision, precision, rating, weight, kept * self.present, others, doubt)

    @cached_property
    def _pools(self) -> sparse.csr_matrix:
        """Tasks × workers, for a mean over each task's raters."""
        return sparse.csr_matrix((1 / self.overlap[self.task], self.worker, offsets_of(self.overlap)))

    def _voiced(self, voices: Voices) -> Array:
        """Each value's share of a voice, whatever its worker's trust."""
        return ratio(self.present, voices.pooled(self.present))


def _column_sums(matrices: list[Array]) -> Array:
    return np.array([np.einsum("ij->j", each) for each in matrices])  # `sum` is slow with few columns


def _kept(residual: Array, variance: Array) -> Array:
    limit, squared = _USUAL * variance, np.square(residual)
    return np.divide(limit, np.maximum(squared, limit, out=squared), out=squared)
