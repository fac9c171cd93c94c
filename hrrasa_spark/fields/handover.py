"""What the pipeline and a field hand to each other, in the order of a run."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Block

Columns = dict[str, Any]  # NumPy or Arrow arrays of one length, by role
GOLD = ("gold seen", "gold score", "gold best")  # a worker's answers to gold, their scores, and the best ones
Piece = tuple[Any, bool]  # some of an answer, and whether to mark it as differing from the result


@dataclass(frozen=True)
class Parsed:
    values: Array | None  # by row: the numbers that its cells hold, if any
    fault: Array  # by row: the `Reason` that its answer is unusable, or USED
    totals: Counter[Any] = field(default_factory=Counter)


class Novelty(NamedTuple):
    """By answer. A share is the part of it that its worker's record does not have yet."""

    is_earlier: Array  # whether it comes from the history, and not from the log
    is_seen: Array  # whether the history has it
    fit: Array  # a lone answer was never counted
    gold: Array  # a task may have become gold since

    def take(self, at: Array) -> "Novelty":
        return Novelty(*(each[at] for each in self))


@dataclass(frozen=True)
class Answers:
    """The answers of a batch that go into one field's fit, in order of task."""

    table: pa.Table  # `worker` and the field's roles
    task: Array  # by answer: numbered from 0
    keys: Array  # by answer: its worker's hash
    task_keys: Array  # by task: a hash of its id
    values: Array | None  # `Parsed.values` of the whole batch, since embeddings are too large to copy
    at: Array  # by answer: its row in `values`
    gold: pa.Table | None  # with the tasks' `number`, in order
    novelty: Novelty | None = None  # None unless the history has some of these tasks

    def of_tasks(self, is_kept: Array) -> tuple["Answers", Array]:
        """Those of some tasks, and their positions."""
        at, number = np.flatnonzero(is_kept[self.task]), np.cumsum(is_kept) - 1
        gold = None if self.gold is None else gold_among(self.gold, is_kept)
        novelty = self.novelty and self.novelty.take(at)
        parts = (number[self.task[at]], self.keys[at], self.task_keys[is_kept], self.values, self.at[at])
        return Answers(self.table.take(at), *parts, gold, novelty), at

    def fit_shares(self, order: Array | slice = slice(None)) -> Array | None:
        return self.novelty and self.novelty.fit[order]

    def gold_sums(
        self, block: Block, score: Array, best: Array, order: Array | slice = slice(None)
    ) -> Columns:
        """By worker: their `GOLD` sums, from scores that are by the block's answer and NaN off gold."""
        seen = ~np.isnan(score) * (self.novelty.gold[order] if self.novelty else 1.0)
        terms = (seen, seen * np.nan_to_num(score), seen * best)
        return {name: np.bincount(block.worker, each) for name, each in zip(GOLD, terms, strict=True)}


def gold_among(gold: pa.Table, is_kept: Array) -> pa.Table | None:
    """That of some tasks, which are numbered afresh. None if they have none."""
    gold = gold.filter(is_kept[np.asarray(gold["number"], np.int64)])
    number = (np.cumsum(is_kept) - 1)[np.asarray(gold["number"], np.int64)]
    return gold.drop(["number"]).append_column("number", [number]) if len(gold) else None


@dataclass(frozen=True)
class Packed:
    block: Block  # what every round reads
    details: Any  # what only the last pass reads
    order: Array  # for each of the block's answers: its position among the `Answers`
    stats: Tally  # by worker: the sums from which the model starts


@dataclass(frozen=True)
class Decision:
    columns: Columns  # by the block's task: the `task_types`
    weights: Array  # by the block's answer
    chosen: Array | None = None  # by task: the answer that won, if the result is one worker's
    sums: Tally = field(default_factory=Tally)  # over the whole log, for `finish` and `highlights`
    pending: Any = None  # what `finish` needs, if a choice has to wait for those sums
    working: Any = None  # what `describe` and `assess` would otherwise work out again


class Assessed(NamedTuple):
    """A column whose error is estimated. All but its name are roles."""

    name: str
    answer: str
    result: str  # what is delivered for it
    error: str  # its expected error


class Assessment(NamedTuple):
    tasks: Columns  # by the block's task: each `Assessed.error`, before gold has calibrated it
    answers: Array  # by the block's answer: how wrong it seems to be, as `Field.errors` has it


class ErrorUnit(NamedTuple):
    words: str
    power: int = 1  # an error is this root of a mean of `Field.errors`
    most: float = 1.0

    def shown(self, error: float) -> str:
        return f"{error:.1%}" if self.most == 1 else f"{error:,.0f}" if error >= 1000 else f"{error:.3g}"


@dataclass(frozen=True)
class Screening:
    removed: Mapping[Reason, Array] = field(default_factory=dict)  # the workers' sorted keys
    sums: Tally = field(default_factory=Tally)  # for `screening_columns`


# Sums a function of (task, worker's key, values, `Novelty.fit`) over the usable answers of every batch.
Reduce = Callable[[Callable[[Array, Array, Array, Array], Tally]], Tally]
