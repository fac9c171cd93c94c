"""From the evidence to a decision. Pay hangs on this, so a block must be both significant and material.

Two faults are tested in each field: erring too often, and giving answers that say nothing about the tasks.
The levels are shared between the two tests and among the fields, by Bonferroni's rule. So of workers who are
all alike, at most `_BLOCK_LEVEL` are blocked by chance, and at most `_WATCH_LEVEL` are watched.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.review.bias import Bias
from hrrasa_spark.decisions.review.covariances import Covariances
from hrrasa_spark.decisions.review.errors import SHARE_TOWARD_GUESSING, ErrorEvidence
from hrrasa_spark.decisions.review.inattention import Inattention
from hrrasa_spark.fields.comparisons import Comparisons
from hrrasa_spark.fields.error_scales import Z_95
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.worker_errors import LEAST_ANSWERS
from hrrasa_spark.pipeline.results.workers import careful_workers, rings_of, shown_errors
from hrrasa_spark.storage.manifest import Manifest

_BLOCK_LEVEL = 0.001
_WATCH_LEVEL = 0.02
_TESTS = 2
_ONE_SIDED_95 = 0.025  # A p-value under this puts its hypothesis outside a 95% interval.
_Z_99 = 2.58  # A normal variable is within this many standard deviations of its mean 99% of the time.
# In a form it takes one in this many of the fields on which a worker can be judged to block them.
_FIELDS_PER_BLOCKING_FIELD = 3


class Decision(IntEnum):
    """The gravest comes first, so the least of several decisions is the one that stands."""

    BLOCK = 0
    WATCH = 1
    KEEP = 2
    TOO_FEW = 3


class _Levels(NamedTuple):
    """The p-values under which one test in one field counts toward a block, and toward a watch."""

    block: float
    watch: float


class Findings(NamedTuple):
    """What the tests find about each worker in one field.

    Attributes:
        says_nothing: Whether their answers seem unrelated to the tasks.
        is_biased: Whether they differ from their peers. If so, the last three say how, as in `Bias`.
        is_merely_biased: Whether they also follow their peers well enough for that to excuse their errors.
    """

    is_blocked: Array
    is_watched: Array
    says_nothing: Array
    is_biased: Array
    is_merely_biased: Array
    feature: Array
    own_mean: Array
    peers_mean: Array


@dataclass(frozen=True)
class FieldReview:
    """Each worker's decision on one field alone, and its grounds.

    Attributes:
        pasted: How many of each worker's answers were pasted.
        features: The names of the features that the findings refer to.
    """

    decision: Array
    findings: Findings
    errors: ErrorEvidence
    pasted: Array
    features: Sequence[str]


def review_field(workers: pa.Table, field: Field, manifest: Manifest, fields: int) -> FieldReview:
    """Review one field, in a form that has this many."""
    # A block takes a third of the fields, so its level need be divided by no more than 3 (Rüger's rule).
    levels = _Levels(
        block=_BLOCK_LEVEL / _TESTS / min(fields, _FIELDS_PER_BLOCKING_FIELD),
        watch=_WATCH_LEVEL / _TESTS / fields,
    )
    records = shown_errors(workers, field)
    # The manifest has the mean distance between two answers to unrelated tasks as `chance`.
    unrelated = [manifest["agreement"][column.name]["chance"] or 0 for column in field.model.layout.estimated]
    is_removed = np.asarray(workers["removed"])
    errors = ErrorEvidence.of(records, field.metric.scale, float(np.mean(unrelated)), is_removed)

    findings, features = _by_errors(errors, levels), list[str]()
    if (comparisons := Comparisons.read(workers, field.prefix, records.keys)) is not None:
        features += comparisons.names
        # Only some workers have been compared with their peers. Their keys here are their rows.
        for column, revised in zip(findings, _by_habits(findings, comparisons, errors, levels), strict=True):
            column[comparisons.sums.keys] = revised
    has_too_few = np.asarray(workers[field.prefix + "n_judged"]) < LEAST_ANSWERS
    decision = np.select(
        [has_too_few, findings.is_blocked, findings.is_watched],
        [int(Decision.TOO_FEW), int(Decision.BLOCK), int(Decision.WATCH)],
        int(Decision.KEEP),
    )
    return FieldReview(decision, findings, errors, records.pasted, features)


def _by_errors(errors: ErrorEvidence, levels: _Levels) -> Findings:
    is_blocked = (errors.p_value < levels.block) & (errors.least_severity > 1)
    is_watched = (errors.p_value < levels.watch) & (errors.severity > 0.5)
    says_nothing = is_blocked & errors.may_be_guessing
    no_bias = (np.zeros(len(is_blocked), dtype) for dtype in (bool, bool, int, float, float))
    return Findings(is_blocked, is_watched, says_nothing, *no_bias)


def _by_habits(found: Findings, comparisons: Comparisons, errors: ErrorEvidence, levels: _Levels) -> Findings:
    """Spare those whose errors a bias explains, and add those whose answers say nothing about the tasks."""
    rows = comparisons.sums.keys
    covariances = Covariances.of(comparisons, errors.hardness[rows])
    bias, hits = Bias.of(covariances, comparisons.sums.table), Inattention.of(covariances)

    is_nearer_peers = bias.consistency >= 0.5
    greatest_consistency = bias.consistency + Z_95 * bias.standard_error
    is_consistent = is_nearer_peers & (greatest_consistency >= 1 - SHARE_TOWARD_GUESSING)
    # It takes less evidence of a bias to excuse a worker's errors than to remark on it unprompted.
    needs_excuse = found.is_watched[rows] | found.is_blocked[rows]
    is_biased = bias.p_value < np.where(needs_excuse & is_consistent, 2 * _ONE_SIDED_95, levels.block)
    is_merely_biased = is_biased & is_consistent
    errs_too_often = found.is_blocked[rows] & ~is_merely_biased

    is_unrelated = ~is_nearer_peers & (np.abs(bias.consistency) <= _Z_99 * bias.standard_error)
    tasks_seem_to_differ = hits.are_tasks_ordinary | (hits.p_one_class < levels.block)
    tasks_differ = hits.p_one_class < np.where(hits.are_tasks_ordinary, _ONE_SIDED_95, levels.block)
    misses_most = (hits.p_attentive < levels.block) & (hits.p_half_attentive < _ONE_SIDED_95)
    seems_idle = is_unrelated & tasks_seem_to_differ & (hits.p_attentive < levels.watch)
    is_idle = is_unrelated & (greatest_consistency < 1) & tasks_differ & misses_most

    errs_at_random = errs_too_often & is_unrelated & (tasks_seem_to_differ | errors.may_be_guessing[rows])
    return Findings(
        is_blocked=errs_too_often | is_idle,
        is_watched=needs_excuse | seems_idle,
        says_nothing=errs_at_random | is_idle | seems_idle,
        is_biased=is_biased,
        is_merely_biased=is_merely_biased,
        feature=bias.feature,
        own_mean=bias.own,
        peers_mean=bias.peers,
    )


def decisions(workers: pa.Table, fields: Sequence[Field], reviews: Sequence[FieldReview]) -> Array:
    """Combine each worker's decisions on the fields with what else is known of them."""
    by_field = np.array([each.decision for each in reviews])
    decision = by_field.min(axis=0)
    blocking_fields = (by_field == Decision.BLOCK).sum(axis=0)
    judged_fields = (by_field != Decision.TOO_FEW).sum(axis=0)
    has_too_few_fields = _FIELDS_PER_BLOCKING_FIELD * blocking_fields < judged_fields
    decision[(decision == Decision.BLOCK) & has_too_few_fields] = Decision.WATCH
    # The errors of a careful minority are measured against a majority that may be the one that is wrong.
    decision[careful_workers(workers) & (decision == Decision.BLOCK)] = Decision.WATCH
    decision[np.asarray(rings_of(workers).is_valid()) & (decision == Decision.KEEP)] = Decision.WATCH

    # A fixed threshold removes honest workers too, so by itself it leads only to a watch.
    fixed_screens = [
        each.screen for each in fields if each.screen and each.screen.fixed_threshold is not None
    ]
    their_reasons = [reason.label for screen in fixed_screens for reason in screen.explanations]
    is_by_threshold = np.asarray(pc.is_in(workers["reason"], pa.array(their_reasons, pa.string())))
    decision[is_by_threshold] = np.minimum(decision[is_by_threshold], Decision.WATCH)
    decision[np.asarray(workers["removed"]) & ~is_by_threshold] = Decision.BLOCK
    return decision
