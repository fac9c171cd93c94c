"""What the last pass gathers about each slice of `--by`: sums over all of its tasks, and a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, ratio, unique_inverse
from hrrasa_spark.core.statistics import Rows, Sums
from hrrasa_spark.fields.difficulty import Difficulty
from hrrasa_spark.pipeline.intake.counts import LogCounts
from hrrasa_spark.pipeline.parts import NO_SLICE, BatchRows, BatchSlices
from hrrasa_spark.pipeline.results.schemas import Schemas
from hrrasa_spark.pipeline.results.slice_items import (
    AnswerErrors,
    FieldAnswers,
    ResultErrors,
    answer_errors,
    result_errors,
)
from hrrasa_spark.pipeline.results.slice_sample import Slicing, drawn_sample
from hrrasa_spark.pipeline.results.tables import DecidedTasks


@dataclass(frozen=True)
class Moments(Sums):
    """The number of some errors in each slice, their sum, and the sum of their squares."""

    count: Array  # (slices,)
    total: Array
    squares: Array

    @classmethod
    def of(cls, slice_numbers: Array, errors: Array, slices: int) -> Self:
        terms = (np.ones(len(errors)), errors, errors**2)
        return cls(*(np.bincount(slice_numbers, term, slices).astype(float) for term in terms))

    def pooled(self) -> Self:
        """Add up all the slices, as one."""
        return type(self)(*(each.sum(keepdims=True) for each in (self.count, self.total, self.squares)))

    @property
    def mean(self) -> Array:
        return ratio(self.total, self.count, np.nan)


@dataclass(frozen=True)
class SliceSums(Sums):
    """What is gathered for one column and one estimated result. Errors are in the terms of the metric.

    An *item* is a task's result if the column describes tasks, and otherwise it is an answer.

    Attributes:
        answers: Today's answers to the field.
        unanswered: The tasks that are not gold and have no result, if the items are results.
        expected: The expected errors of the items that are not gold.
        compared: For each task that is not gold and has several answers, the mean error of the slice's.
        gold_expected: The errors that were expected of the gold items while their gold was held out.
        gold_real: Their real errors.
        gold_tasks: The number of tasks that those items are in.
        distances: For a column of answers that are texts, the sum of their errors if every result is right.
        sample: The columns are `task`, `order` (a hash), `slice`, `value`, `is_gold`, and `is_drawn`, which
            is False for an answer that is there only to be compared with those of other slices.
        difficulty: The model's terms for each row of `sample`, if it has any.
    """

    answers: Array  # (slices,)
    unanswered: Array  # (slices,)
    expected: Moments
    compared: Moments
    gold_expected: Moments
    gold_real: Moments
    gold_tasks: Array  # (slices,)
    distances: Array | None  # (slices,)
    sample: Rows | None
    difficulty: Difficulty | None

    def without_gold(self) -> Self:
        nothing = np.zeros(len(self.answers))
        none = Moments(nothing, nothing, nothing)
        return replace(self, gold_expected=none, gold_real=none, gold_tasks=nothing)


def measure_slices(
    schemas: Schemas,
    slicings: Sequence[Slicing],
    tasks: DecidedTasks,
    decided: Sequence[FieldAnswers],
    rows: BatchRows,
    counts: LogCounts,
) -> tuple[tuple[SliceSums, ...], ...]:
    """Return, for each of `schemas.estimated`, the sums of each column."""
    decided_by_field = {own.columns.field: own for own in decided}
    measured = []
    for number, field in enumerate(schemas.fields):
        own = decided_by_field.get(number)
        for place, column in enumerate(field.model.layout.estimated):
            results = result_errors(schemas, field, column, tasks, rows)
            answers = None
            if own is not None:
                answers = answer_errors(schemas, field, place, own, tasks, results, rows)
            size = field.metric.agreement_sample_size
            measured.append(
                tuple(
                    _slice_sums(slicing, slices, results, answers, rows, slicing.sampling(size, counts))
                    for slicing, slices in zip(slicings, rows.slices, strict=True)
                )
            )
    return tuple(measured)


def _slice_sums(
    slicing: Slicing,
    slices: BatchSlices,
    results: ResultErrors,
    answers: AnswerErrors | None,
    rows: BatchRows,
    sampling: tuple[Array, int],
) -> SliceSums:
    count = len(slicing.values)
    of_tasks, of_answers = slicing.numbered(slices, rows)
    if answers is None:
        answers = AnswerErrors(np.zeros(0, int), pa.array([]), np.zeros(0), np.zeros(0), None, None)
    task, of_answers = rows.task[answers.rows], of_answers[answers.rows]
    is_today = slices.of_answers[answers.rows] != NO_SLICE

    items = (np.arange(len(of_tasks)), of_tasks, results.expected, results.real)
    if not slicing.describes_tasks:
        items = tuple(each[is_today] for each in (task, of_answers, answers.expected, answers.real))
    item_task, item_slice, expected, real = items
    is_gold, is_open = ~np.isnan(real + expected), ~results.is_gold[item_task]
    is_answered = ~np.isnan(expected)
    gold_slices = _means_in_tasks(item_task[is_gold], item_slice[is_gold], real[is_gold], count)[0]

    has_peers = np.bincount(task, minlength=len(of_tasks))[task] > 1
    is_compared = has_peers & ~results.is_gold[task] & (of_answers != NO_SLICE)
    compared = _means_in_tasks(
        task[is_compared], of_answers[is_compared], answers.expected[is_compared], count
    )
    distances = None
    if answers.distances is not None and not slicing.describes_tasks:
        distances = np.bincount(item_slice[is_open], answers.distances[is_today][is_open], count)
    sample, difficulty = drawn_sample(answers, of_answers, results.is_gold[task], rows, sampling)
    return SliceSums(
        answers=np.bincount(of_answers[is_today], minlength=count),
        unanswered=np.bincount(item_slice[is_open & ~is_answered], minlength=count),
        expected=Moments.of(item_slice[is_open & is_answered], expected[is_open & is_answered], count),
        compared=Moments.of(*compared, count),
        gold_expected=Moments.of(item_slice[is_gold], expected[is_gold], count),
        gold_real=Moments.of(item_slice[is_gold], real[is_gold], count),
        gold_tasks=np.bincount(gold_slices, minlength=count),
        distances=distances,
        sample=sample,
        difficulty=difficulty,
    )


def _means_in_tasks(task: Array, slice_numbers: Array, errors: Array, slices: int) -> tuple[Array, Array]:
    """Average the errors of each slice in each task. Return the slice of each mean, and the means."""
    pairs, pair = unique_inverse(task.astype(np.int64) * slices + slice_numbers)
    return pairs % slices, np.bincount(pair, errors) / np.bincount(pair)
