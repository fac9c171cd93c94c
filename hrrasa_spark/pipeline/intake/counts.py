"""What every batch reports about the log itself: its workers, and what became of its rows and its tasks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, unique_inverse
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.statistics import KeyedSums, Sums, key_ranges
from hrrasa_spark.fields.answers import TASK_NUMBER
from hrrasa_spark.pipeline.intake.batch import Batch
from hrrasa_spark.pipeline.parts import BatchRows


@dataclass(frozen=True)
class Workers(KeyedSums):
    """Each worker's id, which the key is the hash of, and the number of today's answers that are used."""

    answers: Array
    ids: pa.Array

    @classmethod
    def of(cls, batch: Batch) -> Self:
        rows = np.flatnonzero(batch.has_worker)
        keys, worker = unique_inverse(batch.worker_keys[rows])
        one_row_for_each = np.empty(len(keys), np.int64)
        one_row_for_each[worker] = rows
        is_counted = (batch.reason == Reason.USED) & batch.is_today
        ids = cells.whole(batch.rows["worker"].take(one_row_for_each))
        return cls(keys, np.bincount(worker, is_counted[rows]), ids)

    def summed(self) -> Self:
        keys, group = unique_inverse(self.keys)
        one_row_for_each = np.zeros(len(keys), np.int64)
        one_row_for_each[group] = np.arange(len(group))
        ids = self.ids.take(one_row_for_each)
        if not ids.take(group).equals(self.ids):
            raise InputError("Two worker ids share a 64-bit hash. Add a prefix to every worker id.")
        return type(self)(keys, np.bincount(group, self.answers, len(keys)), ids)

    def split(self, pieces: int) -> list[Self]:
        # The ids are copied with `take`, since the pickle of a slice would hold all that it was cut from.
        return [
            type(self)(self.keys[rows], self.answers[rows], self.ids.take(np.arange(rows.start, rows.stop)))
            for rows in key_ranges(self.keys, pieces)
        ]

    @classmethod
    def concatenated(cls, values: Sequence[Self]) -> Self:
        return cls(
            keys=np.concatenate([value.keys for value in values]),
            answers=np.concatenate([value.answers for value in values]),
            ids=pa.concat_arrays([value.ids for value in values]),
        )


@dataclass(frozen=True)
class LogCounts(Sums):
    """Counts over the log.

    Attributes:
        rows: The number of today's rows that got each reason.
        tasks_met_before: The tasks for which the history has rows.
        answers_met_before: Today's answers that the history has too.
        answers_rejoined: The history's answers that are used again.
        differing_repeats: The repeats whose answer is not the one that was kept.
        tasks_with_differing_repeats: One example from each batch that has any.
        unreadable_examples: Why a row was unreadable, for one row of each batch that has any.
        notes: What the readers and the parsers have to say in the summary.
        workflows: The workflows of a platform's export that the rows belong to.
    """

    rows: Counter[Reason] = field(default_factory=Counter)
    tasks: int = 0
    tasks_with_one_answer: int = 0
    tasks_with_no_answer: int = 0
    gold_tasks: int = 0
    checkpoint_tasks: int = 0
    tasks_met_before: int = 0
    answers_met_before: int = 0
    answers_rejoined: int = 0
    differing_repeats: int = 0
    tasks_with_differing_repeats: frozenset[str] = frozenset()
    unreadable_examples: frozenset[str] = frozenset()
    notes: frozenset[str] = frozenset()
    workflows: frozenset[str] = frozenset()

    @classmethod
    def of(cls, batch: Batch, rows: BatchRows) -> Self:
        is_today, is_used = batch.is_today, batch.reason == Reason.USED
        by_reason = np.bincount(batch.reason[is_today])
        overlap = np.bincount(rows.task, minlength=len(rows.task_ids))
        is_gold = (
            np.zeros(len(overlap), bool)
            if rows.gold is None
            else np.asarray(rows.gold[TASK_NUMBER].is_valid())
        )
        met_before = 0 if batch.novelty is None else int((is_used & is_today & batch.novelty.is_seen).sum())
        repeated_tasks = cells.as_text(batch.rows["task"].take(batch.differing_repeats)).to_pylist()
        parsers_notes = frozenset(note for parsed in batch.parsed for note in parsed.notes)
        return cls(
            rows=Counter({Reason(value): int(count) for value, count in enumerate(by_reason) if count}),
            tasks=len(rows.task_ids),
            tasks_with_one_answer=int((overlap == 1).sum()),
            tasks_with_no_answer=int(((overlap == 0) & ~is_gold).sum()),
            gold_tasks=int(is_gold.sum()),
            checkpoint_tasks=int(batch.checkpoints.is_checkpoint.sum()),
            tasks_met_before=len(np.unique(batch.task[~is_today])),
            answers_met_before=met_before,
            answers_rejoined=int((is_used & ~is_today).sum()),
            differing_repeats=len(batch.differing_repeats),
            tasks_with_differing_repeats=frozenset(sorted(repeated_tasks)[:1]),
            unreadable_examples=_unreadable_example(batch),
            notes=_distinct_texts(batch.rows, "note") | parsers_notes,
            workflows=_distinct_texts(batch.rows, "section"),
        )

    def rows_with(self, reasons: Iterable[Reason]) -> int:
        return sum(self.rows[reason] for reason in reasons)

    @property
    def answers_in_fit(self) -> int:
        return self.rows[Reason.USED] + self.answers_rejoined

    @property
    def rejected_by_reason(self) -> dict[str, int]:
        return {
            reason.label: self.rows[reason]
            for reason in Reason
            if self.rows[reason] and reason != Reason.USED
        }


def _unreadable_example(batch: Batch) -> frozenset[str]:
    is_unreadable = batch.reason == Reason.UNREADABLE
    if not is_unreadable.any():
        return frozenset()
    row = batch.rows.slice(int(is_unreadable.argmax()), 1).to_pylist()[0]
    return frozenset([f"in {row['source']}, {row['fault']}"])


def _distinct_texts(rows: pa.Table, role: str) -> frozenset[str]:
    if role not in rows.column_names:
        return frozenset()
    return frozenset(map(str, rows[role].drop_null().unique().to_pylist()))
