"""Which answer counts where a worker has answered a task more than once.

A usable answer beats one that is not. After that the latest wins, and then today's beats the history's. Any
tie that is left goes by the rows' content, so that the order of the log never matters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, find, run_heads, stable_hash
from hrrasa_spark.core.dates import instants
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.fields.answers import is_from_history
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.parser import Parsed
from hrrasa_spark.readers.columns.mapping import BY_PREFIX


class Repeats(NamedTuple):
    """Positions of rows in a batch.

    Attributes:
        dropped: The rows that lose to another row by the same worker in the same task.
        differing: Those of them that have a usable answer, from today, which is not the winner's.
    """

    dropped: Array
    differing: Array

    @classmethod
    def none(cls) -> "Repeats":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64))


def find_repeats(
    rows: pa.Table,
    eligible: Array,
    task: Array,
    worker_keys: Array,
    reason: Array,
    fields: Sequence[Field],
    parsed: Sequence[Parsed],
) -> Repeats:
    """Look among the `eligible` positions. `task`, `worker_keys` and `reason` have an entry for each row."""
    rivals = _repeated(eligible, worker_keys[eligible] + task[eligible].astype(np.uint64))
    if not len(rivals):
        return Repeats.none()
    table, task, worker_keys, reason = rows.take(rivals), task[rivals], worker_keys[rivals], reason[rivals]
    answer_ranks = [cells.ranks(table[role]) for field in fields for role in field.parser.names]
    tie_breakers = [
        cells.ranks(table[role]) for role in ("row", "source", "assignment") if role in table.column_names
    ]
    tie_breakers += answer_ranks
    tie_breakers += [_row_hashes(each.matrix[rivals]) for each in parsed if each.matrix is not None]
    # Copies of one answer may differ in a column of `--by`. This comes last, so it never changes an answer.
    by_roles = [role for role in table.column_names if role.startswith(BY_PREFIX)]
    tie_breakers = [*(cells.ranks(cells.as_text(table[role])) for role in by_roles), *tie_breakers]
    is_earlier = is_from_history(table)

    def repeats_by(times: Array) -> Repeats:
        # The last key of `lexsort` is the one that it sorts by first.
        order = np.lexsort((*tie_breakers, is_earlier, -times, -reason, worker_keys, task))
        wins = run_heads(task[order]) | run_heads(worker_keys[order])
        winner = order[wins][np.cumsum(wins) - 1]
        differs = np.any([ranks[order] != ranks[winner] for ranks in answer_ranks], axis=0)
        differs &= (reason[order] == Reason.USED) & ~is_earlier[order] & ~is_earlier[winner]
        return Repeats(np.sort(rivals[order[~wins]]), np.sort(rivals[order[differs]]))

    if "time" not in table.column_names:
        return repeats_by(np.zeros(len(rivals)))
    month_first = repeats_by(instants(table["time"], day_first=False))
    day_first = repeats_by(instants(table["time"], day_first=True))
    if in_doubt := np.setxor1d(month_first.dropped, day_first.dropped).tolist():
        raise InputError(
            f"The time {rows['time'][in_doubt[0]].as_py()!r} could have the day or the month first, and that "
            "decides which of a worker's answers is the latest. Write times as 2026-03-01 09:30:00."
        )
    return month_first


def _repeated(positions: Array, keys: Array) -> Array:
    """Keep the positions whose key occurs more than once."""
    sorted_keys = np.sort(keys)
    return positions[find(sorted_keys[~run_heads(sorted_keys)], keys) >= 0]


def _row_hashes(matrix: Array) -> Array:
    return stable_hash(np.array([row.tobytes() for row in matrix], object))
