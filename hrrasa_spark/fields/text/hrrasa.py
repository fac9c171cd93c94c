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
- In a form, blanks.py decides whether a task's field is empty, and the answers that say otherwise are *set
  aside* with next to no weight. Neither those nor any blank has a residual.

Equal answers to a task share one *variant*, and D is the matrix of squared distances between a task's
variants. block.py derives the residuals from D without forming ê. similarity.py computes γ, and choice.py
picks the winner.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, hashed_points, ratio
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.fields.broadcast import DefendedParameters
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.reliability import Reliabilities, ResidualSums, without_self_influence
from hrrasa_spark.fields.text.blanks import BlankRates, BlankSums, blank_sums
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.consensus import DefendedBlock, source_shares
from hrrasa_spark.fields.text.fusion.style import Style
from hrrasa_spark.fields.text.similarity import LEAST_GAMMA, MOST_VARIANTS, closeness

_LEAST_GUARDED_GAMMA = 0.05
# Answers whose weights sum to less than this, as pasted ones do, are as good as absent.
NEGLIGIBLE_WEIGHT = 1e-6


@dataclass(frozen=True)
class TextSums(ResidualSums):
    """What an E-step sends back. `blanks` is None unless some blanks may be skips."""

    blanks: BlankSums | None = None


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
        blanks: The rates of skipped and of empty fields, or None if no blank is a skip.
    """

    workers: Reliabilities
    is_guarded: bool
    lambdas: tuple[float, float] | None
    is_closed_set: bool
    mean_disagreement: float
    style: Style
    blanks: BlankRates | None = None

    def take(self, workers: Array) -> Self:
        blanks = None if self.blanks is None else self.blanks.take(workers)
        return replace(self, workers=self.workers.take(workers), blanks=blanks)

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

        unopposed, counted = KeyCounts.none(), block.overlap
        is_unopposed = _is_unopposed(defended)
        if is_unopposed is not None:
            is_unopposed &= is_fitted[block.task]
            residual[is_unopposed] = 0
            counted = block.overlap - np.bincount(block.task, is_unopposed)
            unopposed = KeyCounts(block.keys, block.sum_new_by_worker(is_unopposed))
            unopposed = unopposed.where(unopposed.count > 0)

        previous_share, _ = defended.shares(defended.answer_weights(self.workers.previous_beta))
        step = consensus.share - previous_share
        task_residual, empty = np.bincount(block.task, residual), defended.empty_probability
        return TextSums(
            residuals=KeyCounts(block.own_keys(), block.sum_new_by_worker(residual)),
            squared_step=max(0.0, -0.5 * float((step * block.distances_times(step)).sum())),
            squared_norm=float((consensus.squared_norm * is_fitted).sum()),
            unopposed=unopposed,
            squares_within_tasks=float(residual @ residual - task_residual @ ratio(task_residual, counted)),
            degrees_within_tasks=float(np.maximum(counted - 1, 0).sum()),
            blanks=None if empty is None else blank_sums(block, empty),
        )

    def defended(self, block: TextBlock, weights: AnswerWeights | None) -> DefendedBlock:
        """Apply the defences to a block. They seldom change between rounds, so the block keeps the result."""
        defended = DefendedBlock(block, None)
        if weights is not None or self.is_closed_set:
            compute = partial(self._defended, block, weights)
            defended = block.defended_cache.get((weights, self.is_closed_set), compute)
        if self.blanks is None:
            return defended
        return replace(
            defended, empty_probability=self.blanks.empty_probabilities(block, defended.defence_weight)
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
            is_changed = np.bincount(block.task, source_shares(weights) < 1) > 0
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


def _is_unopposed(defended: DefendedBlock) -> Array | None:
    """Mark the answers that turn out to say nothing of their worker, or return None if there can be none.

    Those are the answers that are not measured, and any that has no other source and no gold beside it.
    """
    block, is_measured = defended.block, defended.is_measured
    if defended.weights is None and is_measured is None:
        return None
    is_open = ~block.is_gold[block.task]
    is_alone = defended.sources_by_task[block.task] - 1 + defended.is_pasted < 1
    if is_measured is None:
        return is_open & is_alone
    is_alone |= np.bincount(block.task, is_measured)[block.task] < 2
    return (is_open & is_alone) | ~is_measured


def fitted_tasks(block: TextBlock, is_guarded: bool) -> Array:
    """Say which tasks β is learnt from. A lone answer is left out, unless the guard has gold for it."""
    return (block.overlap > 1) | (is_guarded & block.is_gold)


def _gamma_between_sources(
    block: TextBlock, weights: AnswerWeights | None, lambdas: tuple[float, float], is_changed: Array
) -> Array:
    """Recompute γ in a mask of tasks, as the weighted mean agreement with the answers of other sources."""
    variants = len(block.gamma)
    weight = np.ones(len(block.worker)) if weights is None else source_shares(weights)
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
    return np.where(is_changed[block.variant_task], np.clip(gamma, LEAST_GAMMA, 1), block.gamma)
