"""The slices that `--by` asks for, as the pass that reads the log finds them.

A *slice* is the answers that have one value in one column. Values are compared as text, without the spaces
around them, and the nulls and blanks together are the value `NO_VALUE`. A column *describes tasks* if all of
today's used answers to each task have the same value in it, and otherwise it *describes answers*.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import run_heads, unique_inverse
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.pipeline.intake.batch import Batch
from hrrasa_spark.pipeline.parts import NO_SLICE, BatchRows, BatchSlices
from hrrasa_spark.readers.columns.mapping import BY_PREFIX

NO_VALUE = ""


@dataclass(frozen=True)
class SliceCounts(Sums):
    """What the driver learns about one column.

    Attributes:
        name: The column's name, as the only item of a set, so that it merges.
        tasks: For each value, the number of tasks that have it.
        answers: For each value, the number of answers to those tasks, whatever their own values.
        mixed_tasks: The number of tasks whose answers differ in the column.
    """

    name: frozenset[str]
    tasks: Counter[str]
    answers: Counter[str]
    mixed_tasks: int

    @classmethod
    def of(cls, name: str, slices: BatchSlices, rows: BatchRows) -> Self:
        values, task_count = slices.values.to_pylist(), len(slices.of_tasks)
        has_slice = slices.of_answers != NO_SLICE
        task = np.append(rows.task[has_slice], np.arange(task_count)).astype(np.int64)
        pairs = unique_inverse(task * len(values) + np.append(slices.of_answers[has_slice], slices.of_tasks))[
            0
        ]
        task, value = np.divmod(pairs, max(len(values), 1))
        overlap = np.bincount(rows.task, minlength=task_count)
        return cls(
            frozenset([name]),
            tasks=Counter(dict(zip(values, np.bincount(value).tolist(), strict=True))),
            answers=Counter(dict(zip(values, np.bincount(value, overlap[task]).tolist(), strict=True))),
            mixed_tasks=int((np.bincount(task) > 1).sum()),
        )

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        merged = super().merge(values)
        if len(merged.tasks) > limits.SLICES:
            raise _too_many_values(min(merged.name))
        return merged


def slices_of(batch: Batch) -> tuple[BatchSlices, ...]:
    """Find the slice of each used answer and of each listed task, in each column."""
    return tuple(
        _slices_in(batch, name, batch.rows[f"{BY_PREFIX}{number}"]) for number, name in enumerate(batch.by)
    )


def _slices_in(batch: Batch, name: str, column: cells.Column) -> BatchSlices:
    texts, code = cells.distinct_texts(column)
    tidied = pc.if_else(cells.is_blank(texts), NO_VALUE, pc.utf8_trim_whitespace(texts))
    texts, tidied_code = cells.distinct_texts(tidied)
    code = tidied_code[code]

    # A task that has no used answer today takes the least value among its rows that is not empty.
    is_used, is_today = batch.reason == Reason.USED, batch.is_today
    is_empty = np.asarray(pc.equal(texts, NO_VALUE))[code]
    best_first = np.lexsort((cells.ranks(texts)[code], is_empty, ~(is_used & is_today), batch.task))
    of_tasks = code[best_first[run_heads(batch.task)][batch.is_listed]]

    present = np.flatnonzero(np.bincount(np.append(code[is_used & is_today], of_tasks), minlength=len(texts)))
    if len(present) > limits.SLICES:
        raise _too_many_values(name)
    position = np.full(len(texts), NO_SLICE, np.int16)
    position[present] = np.arange(len(present))
    of_answers = np.where(is_today, position[code], np.int16(NO_SLICE))[is_used]
    return BatchSlices(texts.take(pa.array(present)), position[of_tasks], of_answers)


def _too_many_values(name: str) -> InputError:
    return InputError(
        f"The column {name!r} has over {limits.SLICES:,} different values, which is the limit for --by. "
        "Name a column with fewer, such as the day in place of the time."
    )
