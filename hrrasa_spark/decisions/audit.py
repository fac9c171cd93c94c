"""Choosing the tasks that an expert should answer, to come back as gold.

A task is drawn with a probability in proportion to the standard deviation of its error, as in Neyman's
allocation (Journal of the Royal Statistical Society, 1934). That makes the estimate's variance least for a
given size. Classes that would hardly be drawn are then raised to a floor, so that each can be judged.

The draw is sequential Poisson sampling (Ohlsson, Journal of Official Statistics, 1998): each task gets a
uniform number from the hash of its id, and those with the least ratio of number to weight are taken. So the
choice is the same on any engine, and the first rows of an audit are themselves an audit.

The weights depend only on a task's expected errors and its results' classes. The estimate conditions on both,
which keeps it valid.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ratio, scramble
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.decisions.estimate.with_gold import working_variance
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.pipeline.results.strata import Strata

# Each of K classes gets at least this share of the draws, divided by K.
_SHARE_KEPT_FOR_CLASSES = 0.25


class Column(NamedTuple):
    """One estimated result of some tasks. `expected` is NaN for a task that cannot be audited."""

    expected: Array
    result_class: Array
    scale: ErrorScale


class Piece(NamedTuple):
    """Some tasks' ids, and each of their estimated results."""

    ids: pa.Array
    columns: list[Column]


@dataclass(frozen=True)
class _Weigher:
    """Weighs tasks for one result, so that the whole batch's weights sum to about 1.

    Attributes:
        mean: The batch's mean expected error.
        factors: For each class, what its tasks' standard deviations are multiplied by.
    """

    mean: float
    factors: KeyCounts

    @classmethod
    def of(cls, strata: Strata, scale: ErrorScale) -> Self:
        if not len(strata.keys):
            return cls(0.0, KeyCounts.none())
        deviations = strata.tasks * np.sqrt(working_variance(strata.expected, strata.mean, scale))
        by_class = KeyCounts(strata.result_class.astype(np.uint64), deviations).summed()
        shares = ratio(by_class.count, by_class.count.sum())
        wanted = np.maximum(shares, _SHARE_KEPT_FOR_CLASSES / len(shares))
        return cls(strata.mean, KeyCounts(by_class.keys, ratio(wanted, by_class.count)))

    def __call__(self, column: Column) -> Array:
        deviation = np.sqrt(working_variance(column.expected, self.mean, column.scale))
        return np.nan_to_num(deviation * self.factors.for_keys(column.result_class.astype(np.uint64)).count)


def draw(pieces: Callable[[], Iterable[Piece]], size: int) -> pa.Array:
    """Return the ids of up to `size` tasks, in the order of their drawing. The pieces are read twice."""
    weighers = _weighers(pieces())
    drawn = None
    for ids, columns in pieces():
        # This weight makes least the sum of the results' variances, each relative to its own.
        weight = np.sqrt(sum(weigh(column) ** 2 for weigh, column in zip(weighers, columns, strict=True)))
        is_open = np.any([~np.isnan(column.expected) for column in columns], axis=0)
        uniform = scramble(cells.id_keys(ids)) / 2.0**64
        ranked = pa.table({"task": ids, "rank": uniform / np.maximum(weight, 1e-100)}).filter(is_open)
        drawn = ranked if drawn is None else pa.concat_tables([drawn, ranked])
        drawn = drawn.take(np.argsort(np.asarray(drawn["rank"]), kind="stable")[:size])
    assert drawn is not None, "An engine gives at least one piece of any table."
    return cells.whole(drawn["task"])


def _weighers(pieces: Iterable[Piece]) -> list[_Weigher]:
    strata: dict[int, Strata] = {}
    for _, columns in pieces:
        for number, (expected, result_class, scale) in enumerate(columns):
            is_open = ~np.isnan(expected)
            own = Strata.of(expected[is_open], result_class[is_open], scale)
            strata[number] = strata[number] + own if number in strata else own
    return [_Weigher.of(strata[number], column.scale) for number, column in enumerate(columns)]
