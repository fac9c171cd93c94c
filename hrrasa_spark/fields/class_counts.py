"""The counts from which each class's precision and recall follow, for labels and for sets.

Tasks are counted by *stratum*: the class that was delivered, and the task's *band*, which says how doubtful
it is. Gold that is picked by result and by doubt, as `audit` picks it, is a fair sample of each stratum.

An error is a pair of a delivered class and a true one, and either may be `NO_CLASS`. A label's error has
both, unless the model cannot name the true class. A set's error has one: an option that is delivered and does
not apply, or one that applies and is not delivered.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import KeyCounts, Sums

NO_CLASS = -1
MOST_PAIRED_CLASSES = 32  # A label with up to this many classes has a count for every pair of them.
BANDS = 4
# Three answers of three are in the first band, two of two in the second, and one of one in the third.
_AGREEMENT_EDGES = np.array([0.79, 0.69])
_DOUBTFUL_ERROR = 0.25


class Cells(NamedTuple):
    """Counts by delivered class, true class and band. The arrays have one entry for each cell."""

    delivered: Array
    true: Array
    band: Array
    amount: Array

    @classmethod
    def joined(cls, *several: Self) -> Self:
        return cls(*map(np.concatenate, zip(*several, strict=True)))

    def where(self, kept: Array) -> Self:
        return type(self)(*(each[kept] for each in self))

    def keys(self, classes: int) -> Array:
        pair = (self.delivered.astype(np.int64) + 1) * (classes + 1) + (self.true + 1)
        return (pair * BANDS + self.band).astype(np.uint64)

    def summed(self, classes: int) -> KeyCounts:
        """Add up the entries of each cell, in a form that the engines can merge."""
        return KeyCounts(self.keys(classes), 1.0 * self.amount).summed()

    @classmethod
    def of(cls, counts: KeyCounts, classes: int) -> Self:
        """Undo `summed`."""
        pair, band = np.divmod(counts.keys.astype(np.int64), BANDS)
        delivered, true = np.divmod(pair, classes + 1)
        return cls(delivered - 1, true - 1, band, counts.count)


class Memberships(NamedTuple):
    """Which classes some tasks have. A label gives its task one entry, and a set one for each option."""

    task: Array
    number: Array


class ClassErrors(NamedTuple):
    """The errors of some tasks. A real error has the probability 1."""

    task: Array
    delivered: Array
    true: Array
    probability: Array


@dataclass(frozen=True)
class ClassCounts(Sums):
    """Some tasks' results and their errors, which are either the expected ones or the real ones.

    Attributes:
        tasks: The tasks in each band.
        delivered: The `Cells` of the tasks in each stratum. Their true class is `NO_CLASS`.
        errors: The `Cells` of the errors.
    """

    tasks: Array  # (bands,)
    delivered: KeyCounts
    errors: KeyCounts

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(BANDS), KeyCounts.none(), KeyCounts.none())

    @classmethod
    def of(
        cls, classes: int, band: Array, is_counted: Array, results: Memberships, errors: ClassErrors
    ) -> Self:
        """Count the tasks that `is_counted` marks. It and `band` have an entry for each task."""
        no_class = np.full(len(results.task), NO_CLASS)
        strata = Cells(results.number, no_class, band[results.task], is_counted[results.task])
        mistakes = Cells(
            errors.delivered, errors.true, band[errors.task], errors.probability * is_counted[errors.task]
        )
        return cls(np.bincount(band, is_counted, BANDS), strata.summed(classes), mistakes.summed(classes))


class ExpectedClasses(NamedTuple):
    """What a model expects of one block: the counts of its open tasks, and the band of each of its tasks."""

    counts: ClassCounts
    band: Array


def band_of(agreeing: Array, answers: Array, expected_error: Array) -> Array:
    """Put the doubtful tasks in the last band, and divide the rest by the answers that agree with the result.

    Small expected errors would not divide them fairly. A gold task's comes from a fit without half of the
    gold, which can move most of the gold across an edge that the open tasks do not cross.
    """
    agreement = (agreeing + 1) / (answers + 2)
    by_agreement = (agreement[:, None] < _AGREEMENT_EDGES).sum(axis=1)
    return np.where(expected_error.round(9) >= _DOUBTFUL_ERROR, BANDS - 1, by_agreement)


def real_errors(results: Memberships, truths: Memberships, classes: int, is_set: bool) -> ClassErrors:
    """Compare results with their truths. Labels must be listed for the same tasks, in the same order."""
    if not is_set:
        wrong = np.flatnonzero(results.number != truths.number)
        return ClassErrors(
            results.task[wrong], results.number[wrong], truths.number[wrong], np.ones(len(wrong))
        )
    result_keys, true_keys = (each.task * (classes + 1) + each.number for each in (results, truths))
    is_extra, is_missed = ~np.isin(result_keys, true_keys), ~np.isin(true_keys, result_keys)
    return option_errors(
        task=np.append(results.task[is_extra], truths.task[is_missed]),
        option=np.append(results.number[is_extra], truths.number[is_missed]),
        is_delivered=np.repeat([True, False], [is_extra.sum(), is_missed.sum()]),
        probability=np.ones(is_extra.sum() + is_missed.sum()),
    )


def option_errors(task: Array, option: Array, is_delivered: Array, probability: Array) -> ClassErrors:
    """List the errors of sets: the options that are wrongly delivered, and those wrongly left out."""
    delivered, true = np.where(is_delivered, option, NO_CLASS), np.where(is_delivered, NO_CLASS, option)
    return ClassErrors(task, delivered, true, probability)
