"""The M-step for the model of sets in ticks.py.

The hit rates and the rejection rates are each estimated as exact/groups.py describes, with an ability of
their own. The probability of taking in a whole task is estimated in the same way, from the ability on whole
sets, which is the one that gold and a history inform. exact/accuracy.py has the objective and the loss.
"""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.exact.abilities import posterior_accuracies
from hrrasa_spark.fields.exact.accuracy import AccuracyLearner, bounded, pooled_accuracy
from hrrasa_spark.fields.exact.dirichlet import shrunk_rates
from hrrasa_spark.fields.exact.groups import GroupAccuracies
from hrrasa_spark.fields.label.classes import Classes
from hrrasa_spark.fields.learner import StartingPoint
from hrrasa_spark.fields.set.ticks import TickCounts, TickParameters, TickRates, TickSums

_MOST_GROUPS = 32
_MOST_RATES = 3_000_000  # The rates are broadcast, so workers × groups is at most this.


class TickRateLearner(AccuracyLearner[TickParameters, TickSums]):
    def __init__(self, start: StartingPoint[Any], options: Classes) -> None:
        super().__init__(start)
        groups = int(np.clip(_MOST_RATES // len(self.keys), 1, _MOST_GROUPS))
        rank_by_count = np.argsort(np.argsort(-options.counts, kind="stable"))
        self._option_hashes = options.hashes
        self._group_of_option = np.minimum(rank_by_count, groups - 1)
        self._group_sizes = np.bincount(self._group_of_option, minlength=1)
        self._hits, self._rejections = GroupAccuracies(), GroupAccuracies()
        self._shares = np.zeros(len(self._group_sizes))
        self._whole_share = 0.0
        self._rates: TickRates | None = None

    @property
    def parameters(self) -> TickParameters:
        accuracy = None if self._rates is None and self.has_evidence else self.accuracy
        return TickParameters(
            accuracy, self._option_hashes, self._group_of_option, self._group_sizes, self._rates
        )

    def m_step(self, sums: TickSums) -> float:
        loss, before = self.update_accuracies(sums.workers), np.append(self._shares, self._whole_share)
        trials = 1.0 * sums.tasks * self._group_sizes
        overall_share = (sums.applying.sum() + 1) / (trials.sum() + 2)
        self._shares = bounded(shrunk_rates(sums.applying, trials, overall_share).shares)
        self._rates = self._fitted_rates(sums.ticks.for_keys(self.keys))
        return loss + float(((np.append(self._shares, self._whole_share) - before) ** 2).sum())

    def _fitted_rates(self, counts: TickCounts) -> TickRates:
        not_applying = counts.by_option[:, None] * self._group_sizes - counts.applying
        hit = self._rates_by_group(self._hits, counts.hits, counts.applying)
        passed_over = not_applying - (counts.ticked - counts.hits)
        rejection = self._rates_by_group(self._rejections, passed_over, not_applying)

        wholes, by_option = np.maximum(counts.whole, 0), np.maximum(counts.by_option, 0)
        # The one more answer that goes by option keeps a log of a few tasks to a vote on each option.
        self._whole_share = wholes.sum() / (wholes.sum() + by_option.sum() + 1)
        predicted = bounded(expit(logit(self._whole_share) + self.ability))
        own = bounded(shrunk_rates(wholes, wholes + by_option, predicted).shares)

        unticked = np.log((1 - hit) / rejection)
        return TickRates(
            prior=logit(self._shares),
            unticked=unticked,
            ticked=np.log(hit / (1 - rejection)) - unticked,
            whole_if_empty=logit(own) + self.gold_shift - np.log(rejection) @ self._group_sizes,
            whole_by_tick=np.log(rejection / hit),
        )

    def _rates_by_group(self, groups: GroupAccuracies, correct: Array, trials: Array) -> Array:
        """Estimate one rate for each worker and group. The counts are (workers, groups)."""
        trials = np.maximum(trials, 0)
        correct = np.clip(correct, 0, trials)
        ease, overall = groups.update_crowd(correct, trials), pooled_accuracy(correct, trials)
        own = posterior_accuracies(correct.sum(axis=1) - ease, trials.sum(axis=1), overall).mean
        return groups.update_workers(correct, trials, logit(bounded(own)) - logit(overall), self.gold_shift)
