"""The model of text: Hybrid Reliability and Representation Aware Sequence Aggregation, or HRRASA.

Source: Jiyi Li, SIGIR 2020, doi:10.1145/3397271.3401239.

Each answer has an embedding e, and a *local reliability* γ that says how well it agrees with the rest of its
task. Each worker has a *global reliability* β. The method alternates two steps until ê stops moving:

    E-step    ê = Σ γ β e / Σ γ β, or the true answer's embedding        residual = ‖e − ê‖² / γ
    M-step    β from each worker's summed residuals, as reliability.py describes

The first step minimises Σ γ β ‖e − ê‖² over ê. The second takes β for the precision of residuals that are
divided by γ, so the two steps share no single objective unless γ = 1, as it is in RASA.

The default method, `guarded`, changes the E-step in these ways.

- A residual is divided by 1 − w, where w is the answer's share of its task's weight. Otherwise a heavy worker
  would pull ê toward their own answer, and be rewarded for being near it.
- The γ that divides a residual is at least 0.05, so one degenerate answer counts for at most 20 others.
- Each γ β is multiplied by the weight that the defences give the answer, and γ is measured afresh against the
  other sources, so that the members of a ring do not confirm each other. A *source* is one answer, or all of
  a ring's answers to a task. An answer with no other source beside it has no residual.

Equal answers to a task share one *variant*, and D is the matrix of squared distances between a task's
variants. block.py derives the residuals from D without forming ê. similarity.py computes γ, and choice.py
picks the winner.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, hashed_points, ratio
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.fields.broadcast import DefendedParameters
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.reliability import Reliabilities, ResidualSums, without_self_influence
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.fusion.style import Style
from hrrasa_spark.fields.text.similarity import MOST_VARIANTS, closeness

_LEAST_GUARDED_GAMMA = 0.05
_LEAST_DEFENDED_GAMMA = _LEAST_GUARDED_GAMMA / 10
# Answers whose weights sum to less than this, as pasted ones do, are as good as absent.
NEGLIGIBLE_WEIGHT = 1e-6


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
    """A block whose γ allows for the defences, and their weights, which are None if every one is 1."""

    block: TextBlock
    weights: AnswerWeights | None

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
        source_weight = self.weights.summed_over_source(self.weights.weight)
        return ratio(self.weights.weight, source_weight) * (source_weight >= 0.5)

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
        return gamma if self.weights is None else gamma * self.weights.weight


@dataclass(frozen=True)
class TextParameters(DefendedParameters[TextBlock, ResidualSums]):
    """What the driver broadcasts for a field of text.

    Attributes:
        workers: The workers' β.
        is_guarded: Whether the method is `guarded`.
        lambdas: The parts of the embeddings and of the words in γ, or None for RASA, in which γ = 1.
        is_closed_set: Whether the texts are really labels, so that any two are simply equal or not.
        mean_disagreement: The mean word error rate between two answers to one task.
        style: The house style in which fused texts are written.
    """

    workers: Reliabilities
    is_guarded: bool
    lambdas: tuple[float, float] | None
    is_closed_set: bool
    mean_disagreement: float
    style: Style

    def take(self, workers: Array) -> Self:
        return replace(self, workers=self.workers.take(workers))

    def e_step(self, block: TextBlock, weights: AnswerWeights | None) -> ResidualSums:
        defended = self.defended(block, weights)
        block, consensus = defended.block, defended.consensus(self.workers.beta)
        is_fitted, is_open = fitted_tasks(block, self.is_guarded), ~block.is_gold[block.task]
        gamma = np.maximum(block.gamma, _LEAST_GUARDED_GAMMA) if self.is_guarded else block.gamma
        residual = (consensus.squared_distance / gamma * is_fitted[block.variant_task])[block.variant]
        if self.is_guarded:
            own_weight = consensus.weight if weights is None else weights.summed_over_source(consensus.weight)
            own_share = own_weight / consensus.total_weight[block.task] * is_open
            residual = without_self_influence(residual, own_share)

        unopposed = KeyCounts.none()
        if weights is not None:
            # An answer with no other source in its task is as good as alone, and says nothing of its worker.
            other_sources = weights.sources_by_task[block.task] - 1 + weights.is_pasted
            is_alone = is_open & is_fitted[block.task] & (other_sources < 1)
            residual[is_alone] = 0
            unopposed = KeyCounts(block.keys, block.sum_new_by_worker(is_alone))
            unopposed = unopposed.where(unopposed.count > 0)

        previous_share, _ = defended.shares(defended.answer_weights(self.workers.previous_beta))
        step = consensus.share - previous_share
        return ResidualSums(
            residuals=KeyCounts(block.own_keys(), block.sum_new_by_worker(residual)),
            squared_step=max(0.0, -0.5 * float((step * block.distances_times(step)).sum())),
            squared_norm=float((consensus.squared_norm * is_fitted).sum()),
            unopposed=unopposed,
        )

    def defended(self, block: TextBlock, weights: AnswerWeights | None) -> DefendedBlock:
        """Apply the defences to a block. They seldom change between rounds, so the block keeps the result."""
        if weights is None and not self.is_closed_set:
            return DefendedBlock(block, None)
        return block.defended_cache.get(
            (weights, self.is_closed_set), partial(self._defended, block, weights)
        )

    def _defended(self, block: TextBlock, weights: AnswerWeights | None) -> DefendedBlock:
        assert self.lambdas is not None, "RASA has no defences."
        is_changed = np.ones(len(block.sizes), bool)
        if self.is_closed_set:
            # Each label becomes a unit vector of its own, at a squared distance of 2 from every other.
            zeros = np.zeros(len(block.distances))
            block = replace(
                block, squared_norms=np.ones(len(block.gamma)), distances=zeros + 2, similarities=zeros
            )
        elif weights is not None:
            is_changed = np.bincount(block.task, weights.weight < 1) > 0
        gamma = _gamma_between_sources(
            block, weights, self.lambdas, is_changed & (block.sizes <= MOST_VARIANTS)
        )
        return DefendedBlock(replace(block, gamma=gamma), weights)

    def coordinates(self, block: TextBlock, answers: Array) -> Array:
        return hashed_points(block.sketches[block.variant[answers]])

    def squared_distances(self, block: TextBlock, panels: Array) -> Array:
        if not self.is_closed_set:
            return block.panel_distances(panels)
        variant = block.variant[panels]
        return (variant[:, :, None] != variant[:, None, :]).astype(float)

    @property
    def may_be_pasted(self) -> bool:
        return True

    @property
    def has_free_answers(self) -> bool:
        return not self.is_closed_set


def fitted_tasks(block: TextBlock, is_guarded: bool) -> Array:
    """Say which tasks β is learnt from. A lone answer is left out, unless the guard has gold for it."""
    return (block.overlap > 1) | (is_guarded & block.is_gold)


def _gamma_between_sources(
    block: TextBlock, weights: AnswerWeights | None, lambdas: tuple[float, float], is_changed: Array
) -> Array:
    """Recompute γ in a mask of tasks, as the weighted mean agreement with the answers of other sources."""
    variants = len(block.gamma)
    weight = np.ones(len(block.worker)) if weights is None else weights.weight
    variant_weight = np.bincount(block.variant, weight, variants)
    # One source's weight is taken out of each variant's, so that an answer is not compared with itself.
    source_weight = weight if weights is None else weights.summed_over_source(weight)
    answers, own_weight = np.flatnonzero(is_changed[block.task]), np.zeros(variants)
    np.maximum.at(own_weight, block.variant[answers], source_weight[answers])

    first, second, pair = block.pairs_of(np.flatnonzero(is_changed[block.variant_task]))
    lambda_emb, lambda_out = lambdas
    norms = block.squared_norms
    agreement = lambda_emb * closeness(block.distances[pair], norms[first], norms[second])
    agreement += lambda_out * np.nan_to_num(block.similarities[pair])
    summed_agreement = variant_weight - own_weight  # Equal answers agree fully.
    summed_agreement += np.bincount(first, agreement * variant_weight[second], variants)
    summed_agreement += np.bincount(second, agreement * variant_weight[first], variants)

    others_weight = block.sum_by_task(variant_weight)[block.variant_task] - own_weight
    gamma = ratio(summed_agreement, others_weight * (others_weight > NEGLIGIBLE_WEIGHT), otherwise=1.0)
    return np.where(is_changed[block.variant_task], np.clip(gamma, _LEAST_DEFENDED_GAMMA, 1), block.gamma)
