"""What is kept of a batch of whole tasks between the passes of a run."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.engines.engine import Slot
from hrrasa_spark.fields.block import Block

Blocks = tuple[Block | None, ...]  # Each field's block, or None if the batch has no usable answer to it.
NO_SLICE = -1


@dataclass(frozen=True)
class BlockRows:
    """Where a block's tasks and answers are among those of its batch, and the model's `Packed.details`."""

    tasks: Array  # (the block's tasks,)
    answers: Array  # (the block's answers,)
    details: Any


@dataclass(frozen=True)
class BatchSlices:
    """One column of `--by` in one batch. An earlier answer that has rejoined its task has `NO_SLICE`."""

    values: pa.Array  # (the batch's slices,)
    of_tasks: Array  # (tasks,), as positions in `values`
    of_answers: Array  # (answers,), likewise


@dataclass(frozen=True)
class BatchRows:
    """What the last pass needs to know of a batch, beside its blocks.

    Attributes:
        task_ids: The id of every task that gets a row in `tasks`, whether or not it has a usable answer.
        kept: The tasks' own columns that are carried to the result, by role.
        gold: A row for each task, which is null where nothing is known. It is None if no task is gold.
        blanks: The number of workers who left each task blank.
        answers: For each answer that is used, its worker and the other columns that belong to no field.
        task: Each such answer's task, as a position in `task_ids`.
        of_blocks: For each field, where its block's rows are.
        slices: Each column of `--by`.
    """

    task_ids: pa.Array  # (tasks,)
    task_keys: Array  # (tasks,)
    kept: dict[str, pa.Array]
    gold: pa.Table | None
    blanks: Array  # (tasks,)
    answers: pa.Table
    task: Array  # (answers,)
    worker_keys: Array  # (answers,)
    of_blocks: tuple[BlockRows | None, ...]
    slices: tuple[BatchSlices, ...]


BLOCKS = Slot[Blocks]("blocks")
ROWS = Slot[BatchRows | None]("rows")  # It is None for a batch in which no row is an answer.


def selected(rows: pa.Table, *roles: str) -> pa.Table:
    """Select the columns with these roles, leaving out any that the log does not have."""
    return rows.select([role for role in roles if role in rows.column_names])
