"""Choosing the tasks that an expert should answer, to come back as gold.

A task is drawn with a probability in proportion to the standard deviation of its error, as in Neyman's
allocation (Journal of the Royal Statistical Society, 1934). That minimises the estimate's variance for a
given size. Classes that would hardly be drawn are then raised to a floor, so that each can be judged.

The draw is stratified. Tasks with the same classes and about the same weight form a *group*, and are put in
a random order by the hashes of their ids. The task at the place j of a group with the total weight W comes up
at the time (j + u) / W, where u is a uniform number of the group's own. So each group gets its share of any
number of draws to within one task, and the first rows of an audit are themselves an audit.

The weights depend only on a task's expected errors and its results' classes. The estimate conditions on both,
which keeps it valid.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ranges, ratio, run_heads, run_lengths, scramble
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.decisions.estimate.representative import uniform_numbers
from hrrasa_spark.decisions.estimate.with_gold import working_variance
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.pipeline.results.strata import Strata

# Each of K classes gets at least this share of the draws, divided by K.
_SHARE_KEPT_FOR_CLASSES = 0.25
_GROUPS_TO_DOUBLING = 3  # The weights in one group are within a factor of 2^(1/3).
# Twice the audit's size and this many more tasks are kept as candidates, so that no group runs out of them.
_SPARE_CANDIDATES = 1_000
_LEAST_WEIGHT = 1e-100  # This gives a task with no weight a finite logarithm and priority.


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
    weighers, group_weights, candidates = _weighers(pieces()), KeyCounts.none(), None
    for piece in pieces():
        tasks = _weighed(piece, weighers)
        group_weights += KeyCounts(np.asarray(tasks["group"]), np.asarray(tasks["weight"])).summed()
        candidates = tasks if candidates is None else pa.concat_tables([candidates, tasks])
        # Only the first few of each group can be drawn, so memory need not grow with the batch.
        priority = np.asarray(candidates["uniform"]) / np.asarray(candidates["weight"])
        candidates = candidates.take(np.argsort(priority, kind="stable")[: 2 * size + _SPARE_CANDIDATES])
    assert candidates is not None, "An engine gives at least one piece of any table."

    candidates = candidates.take(np.argsort(np.asarray(candidates["group"]), kind="stable"))
    group = np.asarray(candidates["group"])
    place = ranges(0, run_lengths(run_heads(group)))
    # The hash of a group's first task is as good as a new uniform number, once it is scrambled again.
    first_key = cells.id_keys(candidates["task"])[np.arange(len(group)) - place]
    time = (place + uniform_numbers(scramble(first_key))) / group_weights.for_keys(group).count
    return cells.whole(candidates["task"].take(np.argsort(time, kind="stable")[:size]))


def _weighed(piece: Piece, weighers: list[_Weigher]) -> pa.Table:
    """Return the tasks that can be audited, each with its `weight`, its `group` and a `uniform` number."""
    ids, columns = piece
    # In a form, this weight minimises the sum of the fields' variances, each on its own scale.
    squares = sum(weigh(column) ** 2 for weigh, column in zip(weighers, columns, strict=True))
    weight = np.maximum(np.sqrt(squares), _LEAST_WEIGHT)
    group = np.floor(_GROUPS_TO_DOUBLING * np.log2(weight / _LEAST_WEIGHT)).astype(np.uint64)
    for column in columns:
        group = scramble(group) + column.result_class.astype(np.uint64)
    tasks = pa.table(
        {"task": ids, "weight": weight, "group": group, "uniform": uniform_numbers(cells.id_keys(ids))}
    )
    return tasks.filter(np.any([~np.isnan(column.expected) for column in columns], axis=0))


def _weighers(pieces: Iterable[Piece]) -> list[_Weigher]:
    strata: dict[int, Strata] = {}
    for _, columns in pieces:
        for number, (expected, result_class, scale) in enumerate(columns):
            is_open = ~np.isnan(expected)
            own = Strata.of(expected[is_open], result_class[is_open], scale)
            strata[number] = strata[number] + own if number in strata else own
    return [_Weigher.of(strata[number], column.scale) for number, column in enumerate(columns)]
