"""The table `slices`, and the manifest's entry for each column of `--by`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.slices.agreement import Agreements, slice_agreements
from hrrasa_spark.decisions.slices.blame import variance_of_blame
from hrrasa_spark.decisions.slices.errors import Intervals, errors_of_answers, errors_of_results
from hrrasa_spark.decisions.slices.gold_spread import is_gold_uneven
from hrrasa_spark.decisions.slices.outliers import errors_of_rest, stands_out
from hrrasa_spark.decisions.slices.own_gold import batch_without_gold, by_own_gold, no_narrower_than_own
from hrrasa_spark.decisions.slices.refit import refit
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.intake.slices import NO_VALUE
from hrrasa_spark.pipeline.names import Names
from hrrasa_spark.pipeline.results.measures import ErrorSums, Measures
from hrrasa_spark.pipeline.results.slice_sample import Slicing
from hrrasa_spark.pipeline.results.slices import SliceSums
from hrrasa_spark.pipeline.run import Run
from hrrasa_spark.storage.contents import SLICES
from hrrasa_spark.storage.manifest import Bounded, Manifest, ShownSlice, SlicedColumn, SlicedField

SCHEMA = pa.schema(
    dict.fromkeys(("column", "value", "field"), pa.string())
    | {"answers": pa.int64()}
    | dict.fromkeys(("agreement", "error", "error_low", "error_high"), pa.float64())
)
_SHOWN_SLICES = 30  # The manifest has this many of each column and field, for the report.
_SHOWN_CHARACTERS = 80


class _Judged(NamedTuple):
    """One column's slices for one field. The errors are as they are reported."""

    answers: Array
    agreement: Array
    errors: Intervals
    of_rest: Array
    stands_out: Array
    has_one_answer: Array


class _Batch(NamedTuple):
    """What is known of one field in the whole batch. The errors are in the terms of the metric.

    Attributes:
        without_gold: What the error would be with no gold. It is None if there is none.
        chance: The mean distance between any two answers.
    """

    error: Intervals
    without_gold: Intervals | None
    chance: float
    sums: ErrorSums

    @classmethod
    def of(cls, field: Field, name: str, measures: Measures, manifest: Manifest) -> "_Batch":
        estimate, alpha = manifest["estimated_error"][name], manifest["agreement"][name]
        reported = np.array([estimate["value"], estimate["low"], estimate["high"]], float)
        without_gold = batch_without_gold(field, measures, alpha) if estimate["basis"] == "gold" else None
        error = Intervals(*field.metric.scale.from_reported(reported))
        return cls(error, without_gold, alpha["chance"] or 0.0, measures.errors)


def sliced(run: Run, manifest: Manifest) -> tuple[list[SlicedColumn], dict[str, pa.Table]]:
    """Return the manifest's entries, and the table by its name. `manifest` must have the estimated errors."""
    if run.sums.slices is None or run.sums.measures is None:
        return [], {SLICES: SCHEMA.empty_table()}
    estimated, slicings = Names(run.packed.fields).estimated, run.decider.slicings
    comparisons = len(estimated) * sum(len(slicing.values) for slicing in slicings)
    batches = [
        _Batch.of(field, column.name, measures, manifest)
        for (field, column), measures in zip(estimated, run.sums.measures, strict=True)
    ]
    tables, entries = [], []
    for number, slicing in enumerate(slicings):
        order, fields = _in_reading_order(slicing.values), {}
        for (field, column), sums, batch in zip(estimated, run.sums.slices, batches, strict=True):
            judged = _judged(slicing, field, sums[number], batch, comparisons)
            tables.append(_rows(slicing, column.name, judged).take(order))
            fields[column.name] = _entry(slicing, judged)
        entries.append(
            SlicedColumn(
                column=slicing.name,
                describes="tasks" if slicing.describes_tasks else "answers",
                slices=len(slicing.values),
                fields=fields,
            )
        )
    return entries, {SLICES: pa.concat_tables(tables)}


def _judged(slicing: Slicing, field: Field, sums: SliceSums, batch: _Batch, comparisons: int) -> _Judged:
    slices, scale, describes_tasks = len(slicing.values), field.metric.scale, slicing.describes_tasks
    agreement, refitted, of_blame = Agreements.unknown(slices), None, np.zeros(slices)
    if sums.sample is not None:
        # The batches arrive in any order, so the sample is put in one that depends on its content alone.
        order = np.lexsort([np.asarray(sums.sample.table[name]) for name in ("order", "task")])
        sample = sums.sample.table.take(order)
        agreement = slice_agreements(field.metric, sample, slices, describes_tasks)
        if not describes_tasks:
            of_blame = variance_of_blame(sample, slices)
        is_open = ~np.asarray(sample["is_gold"])
        if sums.difficulty is not None and is_open.any():
            difficulty = sums.difficulty.take(order[is_open])
            refitted = refit(difficulty, sample.filter(is_open), sums.expected.count, describes_tasks, scale)

    def estimated(sums: SliceSums, whole: Intervals, is_uneven: bool) -> Intervals:
        if describes_tasks:
            return errors_of_results(sums, refitted, agreement, whole, is_uneven, scale)
        return errors_of_answers(sums, refitted, of_blame, whole, is_uneven, scale)

    is_uneven, own_gold = is_gold_uneven(sums, batch.sums), by_own_gold(sums, scale)
    if batch.without_gold is None:
        errors = estimated(sums, batch.error, False)
    else:
        # With one answer a task there is no figure without gold, and the batch's is the only start.
        starts_without_gold = is_uneven and not np.isnan(batch.without_gold.value)
        errors = estimated(sums, batch.without_gold if starts_without_gold else batch.error, is_uneven)
        without_gold = estimated(sums.without_gold(), batch.without_gold, False)
        errors = no_narrower_than_own(errors, without_gold, own_gold)
    # Agreement says nothing of a slice that has one answer everywhere.
    has_one_answer = agreement.has_one_answer(batch.chance) & (sums.expected.count > 0)
    errors = Intervals(*np.where(has_one_answer, own_gold, errors))
    is_surprising = agreement.is_too_large_for_one_answer(batch.chance, scale)

    weights = np.maximum(sums.expected.count + sums.unanswered, 1) if describes_tasks else sums.answers
    of_rest = errors_of_rest(errors.value, weights)
    return _Judged(
        sums.answers,
        agreement.alpha,
        Intervals(*map(scale.to_reported, errors)),
        scale.to_reported(np.maximum(of_rest, 0)),
        stands_out(sums, errors.value, of_rest, comparisons, scale),
        has_one_answer & is_surprising,
    )


def _rows(slicing: Slicing, field: str, judged: _Judged) -> pa.Table:
    count = len(slicing.values)
    values = pc.if_else(pc.equal(slicing.values, NO_VALUE), None, slicing.values)
    figures = [pa.array(each, from_pandas=True) for each in (judged.agreement, *judged.errors)]
    columns = [pa.repeat(slicing.name, count), values, pa.repeat(field, count), judged.answers, *figures]
    return pa.table(columns, schema=SCHEMA)


def _in_reading_order(values: pa.Array) -> Array:
    """Put any numbers first, by size, then the other values as text, and the slice without a value last."""
    numbers = pd.to_numeric(values.to_pandas(), errors="coerce").to_numpy(float, na_value=np.nan)
    return np.lexsort((numbers, np.asarray(pc.equal(values, NO_VALUE))))


def _entry(slicing: Slicing, judged: _Judged) -> SlicedField:
    """Show those that stand out, then those that lack an error for having one answer, and then the worst."""
    is_unchecked = judged.has_one_answer & np.isnan(judged.errors.value)
    worst_first = np.lexsort(
        (-judged.answers, -judged.errors.value.round(9), ~is_unchecked, ~judged.stands_out)
    )
    values = slicing.values.to_pylist()
    return SlicedField(
        standing_out=int(judged.stands_out.sum()),
        unknown=int(np.isnan(judged.errors.value).sum()),
        with_one_answer=int(is_unchecked.sum()),
        shown=[_shown(values, judged, number) for number in worst_first[:_SHOWN_SLICES]],
    )


def _shown(values: Sequence[str], judged: _Judged, number: int) -> ShownSlice:
    def figure(figures: Array) -> float | None:
        return None if np.isnan(figures[number]) else float(figures[number])

    value = values[number]
    if len(value) > _SHOWN_CHARACTERS:
        value = f"{value[: _SHOWN_CHARACTERS // 2]}…{value[-_SHOWN_CHARACTERS // 2 :]}"
    error, low, high = map(figure, judged.errors)
    return ShownSlice(
        value=None if value == NO_VALUE else value,
        answers=int(judged.answers[number]),
        agreement=figure(judged.agreement),
        error=Bounded(value=error, low=low, high=high),
        error_of_rest=figure(judged.of_rest),
        stands_out=bool(judged.stands_out[number]),
        has_one_answer=bool(judged.has_one_answer[number]),
    )
