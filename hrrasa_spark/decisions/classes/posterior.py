"""How many of a batch's tasks have each kind of error, given the model's probabilities and any gold.

This is post-stratification with a Bayesian estimate in each stratum. A *cell* is one kind of
error, such as "delivered as d, and truly t", in one stratum of `fields/class_counts.py`. Let the stratum have
N open tasks, of which the model expects the share p to have that error, and n gold tasks, of which y have it.
The error's rate has the prior Beta(s p, s (1 − p)), so the count among the open tasks is beta-binomial:

    q = (y + s p) / (n + s)        mean = N q        variance = N q (1 − q) (n + s + N) / (n + s + 1)

With S for the number of tasks in a class, the prior's strength is s = 1 + m N / √(S_d min(S_d, S_t)). So
where classes are even, each one's prior is worth m gold tasks of that class. The prior on the misses of a
rare class is worth fewer of its tasks, since the model learns the workers' habits mostly from the common
classes. Cells are taken to be independent.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.class_counts import BANDS, MOST_PAIRED_CLASSES, NO_CLASS, Cells, ClassCounts

# These are m. With no gold the model has to be believed. With gold it is not, since gold alone can show the
# errors that workers share. Both give the coverage that the benchmark's table `classes` shows.
_PRIOR_TASKS_WITHOUT_GOLD = 15
_PRIOR_TASKS_WITH_GOLD = 5
# An unseen false positive stands for at most this share of its class, however little gold there is.
_UNSEEN_SHARE = 1 / 8


class Moments(NamedTuple):
    """The means and the variances of some counts."""

    mean: Array
    variance: Array


@dataclass(frozen=True)
class StratumSizes:
    """The number of tasks in each band, and of those that were delivered as each class."""

    by_band: Array  # (bands,)
    delivered: Array  # (classes, bands)

    @classmethod
    def of(cls, counts: ClassCounts, classes: int) -> Self:
        cells, delivered = Cells.of(counts.delivered, classes), np.zeros((classes, BANDS))
        delivered[cells.delivered, cells.band] = cells.amount
        return cls(counts.tasks, delivered)

    @property
    def not_delivered(self) -> Array:
        return self.by_band - self.delivered

    def sizes(self, cells: Cells) -> Array:
        """Count each cell's stratum. With no delivered class, that is the tasks that lack the true one."""
        lacking = self.by_band[cells.band] - self.delivered[cells.true, cells.band]
        return np.where(cells.delivered == NO_CLASS, lacking, self.delivered[cells.delivered, cells.band])


def sums_by_class(numbers: Array, values: Array, classes: int) -> Array:
    """Sum a value of each cell by one of its two classes, leaving out those with `NO_CLASS` there."""
    return np.bincount(numbers + 1, values, classes + 1)[1:]


@dataclass(frozen=True)
class ErrorPosterior:
    """The errors among the open tasks that have a result.

    Attributes:
        expected: Those tasks, and the errors that the model expects of them.
        gold: The gold tasks, and their real errors.
        wrong_tasks: How many of the open tasks the batch's estimate takes to be wrong.
    """

    classes: int
    is_set: bool
    expected: ClassCounts
    gold: ClassCounts
    wrong_tasks: float

    @property
    def has_gold(self) -> bool:
        return bool(self.gold.tasks.any())

    @cached_property
    def strata(self) -> StratumSizes:
        return StratumSizes.of(self.expected, self.classes)

    @cached_property
    def delivered(self) -> Array:
        """The open tasks that were delivered as each class."""
        return self.strata.delivered.sum(axis=1)

    @cached_property
    def cells(self) -> Cells:
        """Every cell in which the model or the gold has any error. Its amount is the prior's mean."""
        seen = Cells.of(self.gold.errors, self.classes)
        every_cell = Cells.joined(self._prior(), seen._replace(amount=np.zeros(len(seen.amount))))
        return Cells.of(every_cell.summed(self.classes), self.classes)

    @cached_property
    def counts(self) -> Moments:
        """The posterior of the number of open tasks in each cell."""
        cells, strength = self.cells, self._prior_strengths()
        tasks, gold_tasks = self.strata.sizes(cells), self.gold_strata.sizes(cells)
        prior_rate = np.minimum(ratio(cells.amount, tasks), 1)
        evidence = gold_tasks + strength
        rate = np.minimum((self._gold_errors + strength * prior_rate) / evidence, 1)
        return Moments(tasks * rate, tasks * rate * (1 - rate) * (evidence + tasks) / (evidence + 1))

    def by_class(self, numbers: Array) -> Moments:
        """Sum the cells by `cells.delivered`, for the false positives, or by `cells.true`, for the misses."""
        return Moments(*(sums_by_class(numbers, each, self.classes) for each in self.counts))

    def from_model(self, numbers: Array) -> Array:
        """Return the part of the means of `by_class` that comes from the prior, N s p / (n + s)."""
        cells, strength = self.cells, self._prior_strengths()
        weight = strength / (self.gold_strata.sizes(cells) + strength)
        return sums_by_class(numbers, weight * cells.amount, self.classes)

    def weights_of_unseen_errors(self, most_without_gold: float) -> tuple[Array, Array]:
        """Say how many open tasks one more false positive would stand for in each class, and one more miss.

        With gold, each is the mean of the sampling weights over the tasks where that error can be, and a miss
        stands for at most the class's size. With none, a miss has the weight of one of the prior's tasks, up
        to `most_without_gold`, since a model may take a class for rarer than it is and never see its misses.
        """
        sizes = self._class_sizes
        if not self.has_gold:
            in_prior = _scale(self._average_size, sizes) / _PRIOR_TASKS_WITHOUT_GOLD
            return np.ones(self.classes), 1 + np.minimum(in_prior, most_without_gold)
        strata, gold = self.strata, self.gold_strata
        where_delivered = self._summed_weights(strata.delivered, gold.delivered)
        # The tasks that lack a label are in the strata of the other labels.
        elsewhere = where_delivered.sum() - where_delivered
        if self.is_set:
            elsewhere = self._summed_weights(strata.not_delivered, gold.not_delivered)
        false_positive = ratio(where_delivered, self.delivered)
        miss = ratio(elsewhere, strata.by_band.sum() - self.delivered)
        return (
            1 + false_positive / (1 + false_positive / (_UNSEEN_SHARE * sizes)),
            1 + miss / (1 + miss / sizes),
        )

    def _summed_weights(self, tasks: Array, gold_tasks: Array) -> Array:
        """Sum the tasks' sampling weights over the bands. A stratum's is shrunk toward that of its band."""
        of_band = self.strata.by_band / np.maximum(self.gold.tasks, 1)
        return (tasks * (tasks + of_band) / (gold_tasks + 1)).sum(axis=1)

    def _prior_strengths(self) -> Array:
        """Return s for each cell. A miss that names no delivered class is taken to go to an average one."""
        cells, sizes = self.cells, self._class_sizes
        # `NO_CLASS` picks the appended entry.
        of_delivered = np.append(sizes, self._average_size)[cells.delivered]
        of_true = np.append(sizes, np.inf)[cells.true]
        prior_tasks = _PRIOR_TASKS_WITH_GOLD if self.has_gold else _PRIOR_TASKS_WITHOUT_GOLD
        return 1 + prior_tasks * self.strata.sizes(cells) / _scale(of_delivered, of_true)

    @property
    def _average_size(self) -> float:
        """The tasks of an average class. Each option of a set makes two classes: with it, and without."""
        return float(self.strata.by_band.sum()) / (2 if self.is_set else self.classes)

    @cached_property
    def gold_strata(self) -> StratumSizes:
        return StratumSizes.of(self.gold, self.classes)

    @cached_property
    def _gold_errors(self) -> Array:
        return self.gold.errors.for_keys(self.cells.keys(self.classes)).count

    @cached_property
    def _class_sizes(self) -> Array:
        """A class's tasks, right or wrong. Gold's misses count, for a class that is seldom found."""
        cells = self.cells
        by_gold = self._gold_errors * ratio(self.strata.sizes(cells), self.gold_strata.sizes(cells))
        delivered = self.delivered + self.gold_strata.delivered.sum(axis=1)
        return 1 + delivered + sums_by_class(cells.true, np.maximum(cells.amount, by_gold), self.classes)

    def _prior(self) -> Cells:
        """Make the model's expected errors add up to the batch's estimate.

        What the model expects beyond that is scaled down. What it does not foresee is spread evenly over the
        tasks. One wrong set may have several wrong options, so those are never scaled down.
        """
        cells = Cells.of(self.expected.errors, self.classes)
        foreseen = cells.amount.sum()
        unforeseen = max(self.wrong_tasks - foreseen, 0) / self.strata.by_band.sum()
        if self.is_set:
            return Cells.joined(cells, self._spread_over_options(unforeseen))
        if foreseen > self.wrong_tasks:
            cells = cells._replace(amount=cells.amount * self.wrong_tasks / foreseen)
        is_named = cells.true != NO_CLASS
        unnamed = unforeseen * self.strata.delivered
        unnamed[cells.delivered[~is_named], cells.band[~is_named]] += cells.amount[~is_named]
        return Cells.joined(cells.where(is_named), self._spread_over_true_classes(unnamed))

    def _spread_over_options(self, rate: float) -> Cells:
        """Half of these errors are false positives and half are misses. Common options get more of both."""
        by_band = rate / 2 * self.strata.by_band
        false_positives = by_band * ratio(self.strata.delivered, self.strata.delivered.sum(axis=0))
        return _one_sided(false_positives, self.shares[:, None] * by_band)

    def _spread_over_true_classes(self, errors: Array) -> Cells:
        """Give the errors of each stratum, (classes, bands), to the other classes by their shares."""
        if not 1 < self.classes <= MOST_PAIRED_CLASSES:
            return _one_sided(errors, (self.classes > 1) * self.shares[:, None] * errors.sum(axis=0))
        others = self.shares * (1 - np.eye(self.classes))
        amounts = errors[:, None, :] * (others / others.sum(axis=1, keepdims=True))[:, :, None]
        delivered, true, band = np.nonzero(amounts)
        return Cells(delivered, true, band, amounts[delivered, true, band])

    @cached_property
    def shares(self) -> Array:
        """Each class's share of what was delivered, with a pseudo-count of one task for them all."""
        counts = self.delivered + 1 / self.classes
        return counts / counts.sum()


def _scale(delivered_size: Array | float, true_size: Array) -> Array:
    """Return the number of tasks for which the prior is worth m gold ones."""
    return np.sqrt(delivered_size * np.minimum(delivered_size, true_size))


def _one_sided(false_positives: Array, misses: Array) -> Cells:
    """List errors that name only one class. Both arguments are (classes, bands)."""
    number, band = (each.ravel() for each in np.indices(misses.shape))
    no_class = np.full(len(number), NO_CLASS)
    return Cells.joined(
        Cells(number, no_class, band, false_positives.ravel()), Cells(no_class, number, band, misses.ravel())
    )
