"""Why a task is in doubt: its good workers differ, it got poor workers, or it has too few answers.

A worker's *usual error* u is a typical worker's error divided by their skill. Let g be the lower quartile of
u over the answers, and h the least error that the field's scale takes for guessing, given g. A worker is
poor if u is nearer to h than to g, if it is over 3/4 of the error of answering at random, or if they are in a
ring.

A task's good workers either err as they usually do, or find the task so hard or unclear that they err at the
rate h. With e as each answer's estimated error, the likelihood ratio of the second case to the first is

    Λ = Π (h / u)^e ((1 − h) / (1 − u))^(1 − e)         for errors from 0 to 1, taken as Bernoulli
    Λ = Π √(u / h) exp(e / 2u − e / 2h)                 for squared errors, taken as normal

Each field of a form is one more opportunity for a split by chance, so there Λ is divided by their number.

A task is in doubt if its good workers differ with Λ ≥ 1.5, if it has one answer, or if its expected error is
high. The reason is that good workers differ only if chance does not explain their split. That takes Λ ≥ 8,
and three good workers whose Λ is over 1 even without the worst answer, since anyone can slip. Otherwise the
reason is poor workers if they gave at least half of the answers, and too few answers if they did not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, find, run_heads
from hrrasa_spark.fields.defences import NO_RING
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.layout import WEIGHT
from hrrasa_spark.fields.learner import WorkerEstimates
from hrrasa_spark.pipeline.fitting.loop import Fit
from hrrasa_spark.pipeline.intake.read import PackedLog
from hrrasa_spark.pipeline.parts import BatchRows
from hrrasa_spark.pipeline.results.schemas import Schemas
from hrrasa_spark.pipeline.results.tables import DecidedTasks, FieldColumns

_HIGH_ERROR = 0.1  # An expected error from 0 to 1 is high from here on.
_HIGH_SHARE_OF_SPREAD = 0.5  # One in a column's own units is high from this share of the answers' spread.
# At this ratio a split of two to one counts among workers who are right 85% of the time, but not 80%.
_LEAST_RATIO = 1.5
# If one task in nine is unclear, a task with this ratio is as likely to be unclear as not.
_UNCLEAR_RATIO = 8
_NEARLY_RANDOM = 0.75  # A worker with this share of the error of random answers is poor in any crowd.
_NO_WEIGHT = 1e-3  # An answer with less than this share of its task's weight, as if pasted, is a poor one.
_DIGITS = 9  # Figures are rounded, so that the order in which sums were added cannot change a reason.

NOT_IN_DOUBT = "none"  # A null would make `dropna` drop nearly every task.


class Doubt(IntEnum):
    """A form's task gets the greatest of its fields' reasons."""

    NONE = 0
    TOO_FEW_ANSWERS = 1
    POOR_WORKERS = 2
    GOOD_WORKERS_DIFFER = 3
    NO_ANSWER = 4

    @property
    def label(self) -> str | None:
        return self.name.lower() if self else None


@dataclass(frozen=True)
class Standing:
    """What is known of each worker in one field. One with no record is neither good nor poor.

    Attributes:
        slope, intercept: An answer with the error e adds slope × e + intercept to log Λ.
    """

    is_good: Array  # (workers,)
    is_poor: Array  # (workers,)
    slope: Array  # (workers,)
    intercept: Array  # (workers,)

    @classmethod
    def of(
        cls,
        estimates: WorkerEstimates,
        answers: Array,
        is_in_ring: Array,
        scale: ErrorScale,
        at_random: float,
    ) -> Self:
        """`at_random` is the error of answers that are given at random."""
        skill = np.asarray(estimates.skill)
        is_known = (skill > 0) & (answers > 0)
        if not (estimates.typical_error and is_known.any()):
            return cls(np.zeros(len(skill), bool), is_in_ring, np.zeros(len(skill)), np.zeros(len(skill)))
        usual = np.minimum(estimates.typical_error / np.where(is_known, skill, 1), 0.99 * scale.upper_bound)
        good = _lower_quartile(usual, answers * is_known)
        hard = float(scale.least_guessing_error(np.array(good)))
        is_poor = is_in_ring | (is_known & (usual > min((good + hard) / 2, _NEARLY_RANDOM * at_random)))
        if scale.is_bounded:
            intercept = np.log((1 - hard) / (1 - usual))
            slope = np.log(hard / usual) - intercept
        else:
            slope, intercept = (1 / usual - 1 / hard) / 2, np.log(usual / hard) / 2
        return cls(is_known & ~is_poor, is_poor, slope, intercept)


def _lower_quartile(values: Array, counts: Array) -> float:
    order = np.argsort(values)
    return float(values[order][np.searchsorted(np.cumsum(counts[order]), counts.sum() / 4)])


@dataclass(frozen=True)
class DoubtRule:
    """What the last pass needs in order to say why each task is in doubt.

    Attributes:
        keys: The workers' sorted keys.
        standings: The workers' standing in each field.
        high_errors: The least expected error that is high, by the name of the result.
    """

    keys: Array
    standings: Sequence[Standing]
    high_errors: Mapping[str, float]

    @classmethod
    def of(cls, packed: PackedLog, fitted: Fit) -> Self:
        rings, standings, high_errors = fitted.defences.rings, [], {}
        is_in_ring = (rings.ring != NO_RING) & ~np.any(rings.is_careful, axis=0)
        for field, learner in zip(packed.fields, fitted.learners, strict=True):
            scale, layout = field.metric.scale, field.model.layout
            spreads = {column.name: packed.units.get(column.name, [np.inf])[0] for column in layout.estimated}
            for name, spread in spreads.items():
                high_errors[name] = _HIGH_ERROR if scale.is_bounded else _HIGH_SHARE_OF_SPREAD * spread
            variance = float(np.mean(np.square(list(spreads.values()))))
            # A log that has only one class is taken to have had two to choose from.
            at_random = 1 - min(layout.even_probability or 0, 0.5) if scale.is_bounded else variance
            answers = packed.workers.answers
            standings.append(Standing.of(learner.estimates(), answers, is_in_ring, scale, at_random))
        return cls(packed.workers.keys, standings, high_errors)

    def doubts(
        self, schemas: Schemas, tasks: DecidedTasks, decided: Sequence[FieldColumns], rows: BatchRows
    ) -> Array:
        """Return the `Doubt` of each of a batch's tasks. A result that is a known answer is not in doubt."""
        worker = find(self.keys, rows.worker_keys)
        decided_by_field = {own.field: own for own in decided}
        doubts = np.zeros(len(rows.task_ids), np.int8)
        for number, field in enumerate(schemas.fields):
            reason, is_evident = np.zeros_like(doubts), np.zeros(len(doubts), bool)
            if (own := decided_by_field.get(number)) is not None:
                standing = self.standings[number]
                reason, is_evident = _reasons(
                    field, own, standing, rows, worker[own.answers], len(schemas.fields)
                )
            for column in field.model.layout.estimated:
                expected = np.asarray(tasks.table[schemas.of(field, column.error)]).round(_DIGITS)
                is_in_doubt = is_evident | (expected >= self.high_errors[column.name])
                own_doubts = np.where(np.isnan(expected), Doubt.NO_ANSWER, reason * is_in_doubt)
                doubts = np.maximum(doubts, own_doubts * ~tasks.is_known[column.name])
        return doubts


def with_doubts(schemas: Schemas, tasks: DecidedTasks, doubts: Array) -> DecidedTasks:
    labels = pa.array([doubt.label or NOT_IN_DOUBT for doubt in Doubt], pa.string()).take(doubts)
    position = tasks.table.schema.get_field_index(schemas.doubt)
    return replace(tasks, table=tasks.table.set_column(position, schemas.doubt, labels))


def has_differing_answers(
    fields: Sequence[Field], decided: Sequence[FieldColumns], rows: BatchRows, is_wanted: Array
) -> Array:
    """Say whether the answers to each of the wanted tasks differ, in any field."""
    do_differ = np.zeros(len(is_wanted), bool)
    for own in decided:
        is_compared = (is_wanted & ~do_differ)[rows.task[own.answers]]
        do_differ |= _do_differ(fields[own.field], own, rows, is_compared)
    return do_differ


def _reasons(
    field: Field, own: FieldColumns, standing: Standing, rows: BatchRows, worker: Array, fields: int
) -> tuple[Array, Array]:
    """Return each task's reason were it in doubt, and whether it is so whatever its expected error."""
    task, count = rows.task[own.answers], len(rows.task_ids)

    def summed(values: Array) -> Array:
        return np.bincount(task, values, count)

    weight = np.nan_to_num(np.asarray(own.answer_columns[WEIGHT]))
    errors = np.nan_to_num(field.metric.scale.from_reported(np.asarray(own.answer_columns["error"])))
    is_poor = standing.is_poor[worker] | (weight < _NO_WEIGHT * summed(weight)[task])
    is_good = standing.is_good[worker] & ~is_poor
    terms = standing.slope[worker] * errors + standing.intercept[worker]
    log_ratio = (summed(terms * is_good) - np.log(fields)).round(_DIGITS)
    do_differ = _do_differ(field, own, rows, is_good & (log_ratio >= np.log(_LEAST_RATIO))[task])

    answers = np.bincount(task, minlength=count)
    reason = np.where(2 * summed(is_poor) >= answers, Doubt.POOR_WORKERS, Doubt.TOO_FEW_ANSWERS)
    worst = np.full(count, -np.inf)
    is_counted = is_good & do_differ[task]
    np.maximum.at(worst, task[is_counted], terms[is_counted])
    is_beyond_a_slip = (summed(is_good) > 2) & ((log_ratio - worst).round(_DIGITS) > 0)
    reason[do_differ & is_beyond_a_slip & (log_ratio >= np.log(_UNCLEAR_RATIO))] = Doubt.GOOD_WORKERS_DIFFER
    return reason, (answers == 1) | do_differ


def _do_differ(field: Field, own: FieldColumns, rows: BatchRows, is_compared: Array) -> Array:
    """Say for each task whether its answers in a mask differ. Workers may all seem wrong and yet agree."""
    task, errors = rows.task[own.answers], np.asarray(own.answer_columns["error"])
    answers = np.flatnonzero(is_compared)
    answers = answers[np.argsort(task[answers], kind="stable")]
    is_neighbour = ~run_heads(task[answers])[1:]
    first, second = answers[:-1][is_neighbour], answers[1:][is_neighbour]
    do_differ = np.zeros(len(rows.task_ids), bool)
    # Answers with different errors differ, which leaves few values to be compared.
    do_differ[task[first][np.abs(errors[first] - errors[second]) > 10.0**-_DIGITS]] = True
    is_left = ~do_differ[task[first]]
    first, second = first[is_left], second[is_left]
    if len(first):
        for column in field.model.layout.estimated:
            values = cells.whole(own.answer_columns[column.answer])
            do_differ[task[first][field.metric.errors(values.take(first), values.take(second)) > 0]] = True
    return do_differ
