"""Choosing one answer for each task, the one nearest to the consensus ê, and saying how sure that is.

The symbols are those of hrrasa.py.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, first_true, offsets_of, ratio
from hrrasa_spark.fields.reliability import DISSENT_PSEUDO_COUNT
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.consensus import Consensus, DefendedBlock
from hrrasa_spark.fields.text.similarity import closeness

TIE = 1e-9  # Scores, and shares of the weight, that differ by no more than this are equal.
_PASTED_PENALTY = 3  # It is greater than any cosine distance, so a pasted answer wins only if all are pasted.


@dataclass(frozen=True)
class Wordings:
    """Two numbers for each answer, by which ties are broken.

    Attributes:
        cleaned: Answers to one task share this number if their texts are equal after clean-up.
        typed: They share this one if their texts are equal as typed.
    """

    cleaned: Array  # (answers,)
    typed: Array  # (answers,)


class Choice(NamedTuple):
    """The position of each task's winning answer, and the number of different texts that tied with it."""

    winners: Array  # (tasks,)
    tied_texts: Array  # (tasks,)


def cosine_distances(block: TextBlock, consensus: Consensus) -> Array:
    """Return each answer's `score`, 1 − cos(e, ê). It is 2 if e is zero, and otherwise 1 if ê is zero."""
    consensus_norm = consensus.squared_norm[block.variant_task]
    consensus_norm = np.where(consensus_norm > 1e-12 * block.squared_norms, consensus_norm, 0)
    scores = 1 - _cosine(consensus.squared_distance, block.squared_norms, consensus_norm)
    return np.where(block.squared_norms > 0, scores, 2.0)[block.variant]


def ranks(block: TextBlock, consensus: Consensus, beta: Array) -> Array:
    """Return each answer's `rank`, β exp(−‖e − ê‖² / (‖e‖² ‖ê‖²)) + γ."""
    consensus_norm = consensus.squared_norm[block.variant_task]
    nearness = closeness(consensus.squared_distance, block.squared_norms, consensus_norm)
    return beta[block.worker] * nearness[block.variant] + block.gamma[block.variant]


def choose(defended: DefendedBlock, wordings: Wordings, scores: Array, weight: Array) -> Choice:
    """Choose the answer with the least score.

    A tie goes to the cleaned text with the most weight, then to its typed form with the most weight, and then
    to the heaviest answer. A task's answers are in order of text and then of worker, and the first that is
    left wins, so the order of the log's rows never matters.
    """
    task, starts = defended.block.task, offsets_of(defended.block.overlap)[:-1]

    def heaviest(is_left: Array, support: Array) -> Array:
        most = np.maximum.reduceat(support * is_left, starts)[task]
        return is_left & (support >= most * (1 - TIE))

    scores = scores + _PASTED_PENALTY * (defended.is_pasted | defended.is_set_aside)
    is_left = scores <= np.minimum.reduceat(scores, starts)[task] + TIE
    is_left = heaviest(is_left, np.bincount(wordings.cleaned, weight)[wordings.cleaned])
    one_for_each_text = np.unique(wordings.cleaned[is_left], return_index=True)[1]
    tied_texts = np.bincount(task[is_left][one_for_each_text])
    is_left = heaviest(is_left, np.bincount(wordings.typed, weight)[wordings.typed])
    return Choice(first_true(heaviest(is_left, weight), task), tied_texts)


def confidence(defended: DefendedBlock, weight: Array, choice: Choice) -> Array:
    """Return the other sources' weighted agreement with the winner, from 0 to 1.

    Agreement is the mean of the embeddings' cosine and the texts' similarity, or the cosine alone where no
    similarity was kept. With n other sources it is multiplied by n / (n + 0.25), so a lone answer gets 0. It
    is then shared among the texts that tied.
    """
    block = defended.block
    variants, winning_variants = np.arange(len(block.gamma)), block.variant[choice.winners]
    winner = winning_variants[block.variant_task]
    is_winner = np.bincount(winning_variants, minlength=len(variants)).astype(float)
    distance_to_winner = block.distances_times(is_winner)
    cosine = np.maximum(_cosine(distance_to_winner, block.squared_norms, block.squared_norms[winner]), 0)
    similarity = np.clip(block.look_up(block.similarities, variants, winner, 1.0, np.nan), 0, 1)
    agreement = np.where(np.isnan(similarity), cosine, (cosine + similarity) / 2)

    others_weight = weight * defended.is_from_other_source(choice.winners)
    summed_agreement = np.bincount(block.task, others_weight * agreement[block.variant])
    mean_agreement = np.minimum(ratio(summed_agreement, np.bincount(block.task, others_weight)), 1)
    others = np.maximum(defended.sources_by_task - 1, 0)
    return mean_agreement * others / (others + DISSENT_PSEUDO_COUNT) / choice.tied_texts


def _cosine(squared_distance: Array, squared_norm: Array, other_squared_norm: Array) -> Array:
    """Apply the law of cosines. The result is 0 if either vector is zero."""
    twice_dot_product = squared_norm + other_squared_norm - squared_distance
    return np.clip(ratio(twice_dot_product, 2 * np.sqrt(squared_norm * other_squared_norm)), -1, 1)
