"""Which answer counts where a worker has answered a task more than once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, find, run_heads, stable_hash
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.times import instants
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Parsed


class Repeats(NamedTuple):
    lost: Array  # the rows that lose to another by the same worker in the same task
    differing: Array  # those of them with a usable answer that is not the winner's

    @classmethod
    def none(cls) -> "Repeats":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64))


def find_repeats(
    rows: pa.Table,
    eligible: Array,
    task: Array,
    keys: Array,
    fault: Array,
    fields: Sequence[Field],
    parsed: Sequence[Parsed],
) -> Repeats:
    """A usable answer beats one that is not, then the latest wins, then today's, then an order by content."""
    pair = keys[eligible] + task[eligible].astype(np.uint64)
    ordered = np.sort(pair)
    rivals = eligible[find(ordered[~run_heads(ordered)], pair) >= 0]
    if not len(rivals):
        return Repeats.none()
    table = rows.take(rivals)
    answers = [cells.ranks(table[role]) for field in fields for role in field.names]
    content = [
        cells.ranks(table[role]) for role in ("row", "source", "assignment") if role in table.column_names
    ] + answers
    for values in (each.values for each in parsed if each.values is not None):
        content.append(stable_hash(np.array([row.tobytes() for row in values[rivals]], object)))
    is_earlier = (
        np.asarray(table["age"].is_valid()) if "age" in table.column_names else np.zeros(len(table), bool)
    )

    def losers(times: Array) -> Repeats:
        order = np.lexsort((*content, is_earlier, -times, -fault[rivals], keys[rivals], task[rivals]))
        wins = run_heads(task[rivals[order]]) | run_heads(keys[rivals[order]])
        winner = order[wins][np.cumsum(wins) - 1]
        differs = np.any([each[order] != each[winner] for each in answers], axis=0) & (
            fault[rivals[order]] == Reason.USED
        )
        differs &= ~is_earlier[order] & ~is_earlier[winner]
        return Repeats(np.sort(rivals[order[~wins]]), np.sort(rivals[order[differs]]))

    if "time" not in table.column_names:
        return losers(np.zeros(len(rivals)))
    lost = losers(instants(table["time"], day_first=False))
    if unsure := np.setxor1d(lost.lost, losers(instants(table["time"], day_first=True)).lost).tolist():
        raise InputError(
            f"The time {rows['time'][unsure[0]].as_py()!r} could have the day or the month first, and that "
            "decides which of a worker's answers is the latest. Write times as 2026-03-01 09:30:00."
        )
    return lost
