"""How well each worker does on gold, and the trust that follows from it.

Trust multiplies the weight of all of a worker's answers. Only gold enters it, so no amount of agreement with
other workers makes up for failing gold.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.answers import Novelty
from hrrasa_spark.fields.block import Block

# Every worker gets this pseudo-count of perfect answers, so that one slip costs little.
_PRIOR_STRENGTH = 2
# A worker who scores at least this share of what the best answers to the same tasks score is fully trusted.
_TOLERATED_SHARE = 0.8
_LEAST_RELATIVE_SCORE = 0.03  # This keeps a trust above zero, so that every task has some weight.


@dataclass(frozen=True)
class GoldSums(KeyedSums):
    """Each worker's answers to gold tasks. The model says what a score is, such as 1 for a right answer.

    Attributes:
        answers: How many there are.
        score: The sum of their scores.
        best_score: The sum of the best score that any answer got on each of the same tasks.
    """

    answers: Array  # (workers,)
    score: Array  # (workers,)
    best_score: Array  # (workers,)

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0), np.zeros(0))

    @classmethod
    def of(cls, block: Block, score: Array, best_score: Array, novelty: Novelty | None) -> Self:
        """Sum by worker. The arguments follow the block's answers, and `score` is NaN outside gold tasks."""
        counted = ~np.isnan(score) * (1.0 if novelty is None else novelty.gold_share)
        return cls(
            block.own_keys(),
            answers=np.bincount(block.worker, counted),
            score=np.bincount(block.worker, counted * np.nan_to_num(score)),
            best_score=np.bincount(block.worker, counted * best_score),
        )

    def without(self, part: Self) -> Self:
        """Take out the sums of some of the tasks. Rounding must not leave a sum below zero."""
        part = part.for_keys(self.keys)
        return type(self)(
            self.keys,
            answers=np.maximum(self.answers - part.answers, 0),
            score=np.maximum(self.score - part.score, 0),
            best_score=np.maximum(self.best_score - part.best_score, 0),
        )


def trust_from_scores(score: Array, best_score: Array) -> Array:
    """Return each worker's trust, from 0 to 1, given their summed score and the best answers' summed score.

        trust = min(1, share / 0.8)⁴        share = (score + 2) / (best score + 2)

    A worker who gets 4 of 10 right, where someone gets all 10, has a share of 0.5 and a trust of 0.15.
    """
    share = (score + _PRIOR_STRENGTH) / (best_score + _PRIOR_STRENGTH)
    return np.clip(share / _TOLERATED_SHARE, _LEAST_RELATIVE_SCORE, 1) ** 4


def best_in_task(scores: Array, task: Array) -> Array:
    """Return, for each answer, the greatest score in its task, or 0 where all of those are NaN."""
    task_starts = np.flatnonzero(run_heads(task))
    return np.nan_to_num(np.fmax.reduceat(scores, task_starts)[task])
