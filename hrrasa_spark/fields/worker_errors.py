"""How wrong each worker's answers seem to be, and a 95% interval for how wrong they really are.

Outside gold, an answer's error is *inferred* from the other answers. Workers who err together make each other
look right, so the inferred error may be off, most often downward, however many answers there are:

    real error = inferred error + sampling error + (share of answers outside gold) × (δ + u)

Here δ is an offset that the whole crowd shares, and u is the worker's own. Both are normal. The unit of δ is
the variance g of one answer's error, which is t (1 − t) for labels whose mean error is t. The unit of u is
the mean of e (1 − e) over the worker's inferred errors e, which says how unsure the model is of them. So both
vanish where workers always agree. Gold measures δ: it is the mean gap between the real errors of the answers
to gold, and the errors that were inferred for them while their gold was held out.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.error_scales import Z_95, ErrorScale

LEAST_ANSWERS = 5  # A worker is judged only on this many answers or more.

# No log without gold can show these. They give the narrowest intervals that hold for 90% of the workers in
# each public set of docs/quality.md, with gold and without.
_CROWD_OFFSET_MEAN = 0.2
_CROWD_OFFSET_SD = 0.35
_OWN_OFFSET_SD = 0.7
# The gaps on gold are joined by this many tasks with the variance g, so a few gaps of 0 prove little.
_GAP_PSEUDO_COUNT = 2

# These columns of `workers` hold the records. A result that lacks one has zeros for its sums.
_COLUMNS = {
    "error_record": ("answers", "errors", "squared_errors", "peers_errors"),
    "gap_record": ("gold_answers", "gold_tasks", "gaps", "squared_gaps"),
    "paste_record": ("pasted",),
}


@dataclass(frozen=True)
class ErrorRecords(KeyedSums):
    """Sums over each worker's answers that could be judged, in the terms of the field's metric.

    Attributes:
        errors: The sum of the answers' errors.
        peers_errors: The sum of the mean error of the other answers to each of the same tasks.
        gold_tasks: The worker's part of the gold tasks, each of which is shared among its answers.
        gaps: The sum, over their answers to gold, of the real error less the error inferred without gold.
        squared_gaps: The sum of each gap times its task's total gap. Over all workers, that is the sum of the
            squares of the tasks' totals.
        pasted: The number of answers that were pasted.
    """

    answers: Array
    errors: Array
    squared_errors: Array
    peers_errors: Array
    gold_answers: Array
    gold_tasks: Array
    gaps: Array
    squared_gaps: Array
    pasted: Array

    @classmethod
    def of(cls, block: Block, weights: AnswerWeights | None, errors: Array, unaided_errors: Array) -> Self:
        """Sum one block. `unaided_errors` has those inferred with gold held out, and NaN outside gold.

        A pasted answer is nobody's peer. An answer with no peer is judged only if it is to gold, or pasted.
        """
        task = block.task
        is_pasted = np.zeros(len(task), bool) if weights is None else weights.is_pasted
        peers = np.bincount(task, ~is_pasted)[task] - ~is_pasted
        counted_errors = errors * ~is_pasted
        peers_errors = ratio(np.bincount(task, counted_errors)[task] - counted_errors, peers)
        is_gold = ~np.isnan(unaided_errors)
        is_judged = (peers > 0) | is_gold | is_pasted

        def summed(values: Array) -> Array:
            return block.sum_new_by_worker(values * is_judged) if values.any() else np.zeros(len(block.keys))

        gaps = np.where(is_gold, errors - unaided_errors, 0)
        return cls(
            block.own_keys(),
            answers=summed(np.ones(len(task))),
            errors=summed(errors),
            squared_errors=summed(errors**2),
            peers_errors=summed(peers_errors),
            gold_answers=summed(1.0 * is_gold),
            gold_tasks=summed(is_gold / block.overlap[task]),
            gaps=summed(gaps),
            squared_gaps=summed(gaps * np.bincount(task, gaps)[task]),
            pasted=summed(1.0 * is_pasted),
        )

    @classmethod
    def read(cls, workers: pa.Table, prefix: str, keys: Array, decay: float = 1.0) -> Self:
        """Read a field's records from a `workers` table."""
        sums: dict[str, Array] = {}
        for column, names in _COLUMNS.items():
            rows = np.zeros((len(keys), len(names)))
            if prefix + column in workers.column_names:
                rows = np.asarray(cells.whole(workers[prefix + column]).flatten()).reshape(rows.shape) * decay
            sums |= dict(zip(names, rows.T, strict=True))
        return cls(keys, **sums)

    def columns(self) -> dict[str, pa.Array]:
        """Return the columns of `workers` that `read` reads, without those that gold or pastes would fill."""
        rows = {
            column: np.column_stack([getattr(self, name) for name in names]).astype(float)
            for column, names in _COLUMNS.items()
        }
        return {
            column: cells.as_lists(sums)
            for column, sums in rows.items()
            if column == "error_record" or sums.any()
        }

    def mean(self, scale: ErrorScale) -> Array:
        return np.clip(ratio(self.errors, self.answers), 0, scale.upper_bound)

    def dispersion(self, scale: ErrorScale) -> Array:
        """Return the variance of each worker's errors, as a multiple of the widest."""
        mean = self.mean(scale)
        return scale.dispersion(self.answers, mean, np.maximum(self.squared_errors - self.errors * mean, 0))


def real_error_interval(scale: ErrorScale, records: ErrorRecords) -> tuple[Array, Array]:
    """Return each worker's 95% interval. The margins for sampling and for the offsets add in quadrature."""
    mean, dispersion = records.mean(scale), records.dispersion(scale)
    low, high = scale.interval(mean, records.answers / dispersion)
    unpasted_answers = (records.answers - records.pasted).sum()
    if not scale.is_bounded or unpasted_answers <= 0:
        return low, high
    # Word error rates vary less than right-or-wrong errors do, and both units shrink with them.
    crowd_dispersion = np.average(dispersion, weights=records.answers)
    crowd_mean = np.clip((records.errors - records.pasted).sum() / unpasted_answers, 0, 1)
    offset, offset_variance = _crowd_offset(
        records, float(crowd_dispersion * scale.widest_variance(crowd_mean))
    )
    own_unit = crowd_dispersion * ratio(records.errors - records.squared_errors, records.answers)

    inferred_share = 1 - ratio(records.gold_answers, records.answers)
    margin = inferred_share * Z_95 * np.sqrt(offset_variance + (_OWN_OFFSET_SD * own_unit) ** 2)
    centre = mean + inferred_share * offset
    low, high = centre - np.hypot(mean - low, margin), centre + np.hypot(high - mean, margin)
    return np.clip(low, 0, mean), np.clip(high, mean, 1)


def _crowd_offset(records: ErrorRecords, unit: float) -> tuple[float, float]:
    """Return the mean and the variance of δ, given the gaps on gold. The tasks are the sampled units."""
    prior_mean, prior_variance = _CROWD_OFFSET_MEAN * unit, (_CROWD_OFFSET_SD * unit) ** 2
    answers, tasks = records.gold_answers.sum(), records.gold_tasks.sum()
    if tasks <= 0 or unit <= 0:
        return prior_mean, prior_variance
    gap = records.gaps.sum() / answers
    gap_variance = max(records.squared_gaps.sum(), 0) / answers**2 + _GAP_PSEUDO_COUNT * unit / tasks**2
    weight_of_gold = prior_variance / (prior_variance + gap_variance)
    return prior_mean + weight_of_gold * (gap - prior_mean), (1 - weight_of_gold) * prior_variance
