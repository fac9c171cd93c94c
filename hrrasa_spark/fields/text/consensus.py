"""The weights of a block's answers, and the consensus ê that follows. The symbols are those of hrrasa.py."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.text.block import TextBlock

# This is not quite 0, so that a gold task whose answers are all blank still has some weight.
_SET_ASIDE_WEIGHT = 1e-12


@dataclass(frozen=True)
class Consensus:
    """Where ê lies under some β.

    Attributes:
        weight: Each answer's γ β, times the weight from the defences.
        total_weight: The sum of those in each task.
        share: Each variant's share w of ê.
        squared_distance: Each variant's ‖e − ê‖².
        squared_norm: Each task's ‖ê‖².
    """

    weight: Array  # (answers,)
    total_weight: Array  # (tasks,)
    share: Array  # (variants,)
    squared_distance: Array  # (variants,)
    squared_norm: Array  # (tasks,)


@dataclass(frozen=True)
class DefendedBlock:
    """A block whose γ allows for the defences, and their weights, which are None if every one is 1.

    Attributes:
        empty_probability: The probability that each task's field is empty, or None if no blank is a skip.
    """

    block: TextBlock
    weights: AnswerWeights | None
    empty_probability: Array | None = None  # (tasks,)

    @cached_property
    def is_set_aside(self) -> Array:
        """Whether each answer is a blank where the field has a text, or a text where it is empty."""
        block = self.block
        if self.empty_probability is None or block.is_blank is None:
            return np.zeros(len(block.worker), bool)
        has_blank = np.bincount(block.task, block.is_blank) > 0
        has_text = np.bincount(block.task, ~block.is_blank & ~self.is_pasted) > 0
        is_empty = has_blank & ((self.empty_probability > 0.5) | ~has_text)
        return block.is_blank != is_empty[block.task]

    @property
    def is_measured(self) -> Array | None:
        """Whether each answer can have a residual, or None if all can. A blank says nothing of typing."""
        if self.empty_probability is None or self.block.is_blank is None:
            return None
        return ~self.block.is_blank & ~self.is_set_aside

    @property
    def sources_by_task(self) -> Array:
        return self.block.overlap if self.weights is None else self.weights.sources_by_task

    @property
    def is_pasted(self) -> Array:
        return np.zeros(len(self.block.worker), bool) if self.weights is None else self.weights.is_pasted

    @property
    def defence_weight(self) -> Array:
        return np.ones(len(self.block.worker)) if self.weights is None else self.weights.weight

    @property
    def heads(self) -> Array:
        """Each answer's part in a count of heads. A source counts as 1, or as 0 if it is distrusted."""
        if self.weights is None:
            return self.defence_weight
        return source_shares(self.weights) * (self.weights.summed_over_source(self.weights.weight) >= 0.5)

    def is_from_other_source(self, winners: Array) -> Array:
        """Say whether each answer is independent of its task's winner: neither that, nor in its ring."""
        source = np.arange(len(self.block.worker)) if self.weights is None else self.weights.source
        return source != source[winners][self.block.task]

    def answer_weights(self, beta: Array) -> Array:
        """Return each answer's γ β, times the weight from the defences. `beta` is (workers,)."""
        return beta[self.block.worker] * self._weighted_gamma

    def shares(self, weight: Array) -> tuple[Array, Array]:
        """Return each variant's share of ê, and each task's total weight, given the answers' weights."""
        block = self.block
        share: Array = np.bincount(block.variant, weight, len(block.gamma))
        total_weight = block.sum_by_task(share)
        share /= total_weight[block.variant_task]
        if block.is_gold.any():
            share[block.is_gold[block.variant_task]] = 0
            share[block.truth[block.is_gold]] = 1
        return share, total_weight

    def consensus(self, beta: Array) -> Consensus:
        block, weight = self.block, self.answer_weights(beta)
        share, total_weight = self.shares(weight)
        mean_distance = block.distances_times(share)  # This is Dw.
        variance = 0.5 * block.sum_by_task(share * mean_distance)  # This is ½ wᵀDw.
        squared_distance = np.maximum(mean_distance - variance[block.variant_task], 0)
        squared_norm = np.maximum(block.sum_by_task(share * block.squared_norms) - variance, 0)
        return Consensus(weight, total_weight, share, squared_distance, squared_norm)

    @cached_property
    def _weighted_gamma(self) -> Array:
        gamma = self.block.gamma[self.block.variant]
        if self.empty_probability is not None:
            gamma = np.where(self.is_set_aside, _SET_ASIDE_WEIGHT, gamma)
        return gamma if self.weights is None else gamma * self.weights.weight


def source_shares(weights: AnswerWeights) -> Array:
    """Return each answer's share of its source, which is 0 if it is pasted.

    γ uses these and leaves trust out, since even a careless worker's near miss shows which answer is right.
    """
    return ratio(weights.weight, weights.summed_over_source(weights.weight)) * ~weights.is_pasted
