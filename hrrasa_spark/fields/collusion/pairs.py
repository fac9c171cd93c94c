"""The evidence on suspect pairs, and which of them to link into a ring.

A ring that is already found takes part as one account, so a ring can grow, and cannot hide another. Pasted
answers and copiers are left out, since they say nothing about the truth.

shared_errors.py tests whether a pair shares errors. But the test cannot say who is wrong: if the rest of a
task is a ring, two honest workers seem to share an error too. Copies are nearer to each other than honest
work is, so a pair is linked only if its answers are about as near to another answer as the others' are, or
nearer. The closest pairs are linked first, and the rest are then tested again.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, find, ratio
from hrrasa_spark.core.statistics import KeyCounts, KeyedSums, Sums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import EQUAL, DefendedParameters
from hrrasa_spark.fields.collusion.panels import pair_keys, pair_members, panels_of
from hrrasa_spark.fields.collusion.shared_errors import (
    COPYING_RATES,
    LEAST_PANEL_SIZE,
    PairErrors,
    log_e_values,
    log_likelihood_ratios,
    nearest_distances,
    relative_scores,
)
from hrrasa_spark.fields.collusion.sources import Sources

# Copiers differ from each other at most this share as much as other workers do. Workers who share a bias, or
# who are all careful, differ about as much as others do.
COPIERS_DISAGREEMENT = 1 / 4
# In free text, the root mean square of a pair's shared errors must be this share of a whole answer. A habit
# of spelling that two workers have in common comes to less.
_LEAST_SHARE_OF_TEXT = 1 / 20
_MOST_REMOTENESS = 2.0  # A pair of texts is not linked if the others are over this many times as close.


@dataclass(frozen=True)
class PairSums(KeyedSums):
    """For each suspect pair, sums over the panels in which the two meet.

    Attributes:
        log_ratios: The terms of log E, for each λ.
        nearest: The mean distance from one of their answers to the nearest other answer.
        others_nearest: The same for the panel's other answers.
        opponents_nearest: The same, with each of those weighted by its distance from the pair.
        squared_shares: Where they score, the square of their shared error as a share of a whole answer.
    """

    log_ratios: Array  # (pairs, rates)
    panels: Array
    shared: Array
    own: Array
    noise: Array
    nearest: Array
    others_nearest: Array
    opponents_nearest: Array
    squared_shares: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.uint64), np.zeros((0, len(COPYING_RATES))), *np.zeros((8, 0)))


def _no_pastes() -> KeyCounts:
    return KeyCounts(np.zeros(0, np.uint64), np.zeros((0, len(COPYING_RATES))))


@dataclass(frozen=True)
class PairEvidence(Sums):
    """`pasting` has each pair's terms of log E, where two answers score 1 if both are pasted."""

    errors: PairSums = field(default_factory=PairSums.none)
    pasting: KeyCounts = field(default_factory=_no_pastes)


class Links(NamedTuple):
    """Masks over the suspect pairs.

    Attributes:
        is_promising: Those with any evidence against them, which are worth testing again.
        shares_errors: Those that share more errors than a shuffle would explain.
        alike: Those of them whose errors are mostly shared, and seem greater than the others'.
        pasting: Those that paste into the same tasks.
        copying: Those that share errors, and hardly ever differ.
        identical: Those that never differ, whether or not they share errors.
        close: In free text, those that share errors, and are closer together than the others.
        loose: In free text, those that share errors, and are not much further apart than the others.
    """

    is_promising: Array
    shares_errors: Array
    alike: Array
    pasting: Array
    copying: Array
    identical: Array
    close: Array
    loose: Array


def pair_evidence(
    block: Block, parameters: DefendedParameters[Any, Any], sources: Sources, pairs: Array
) -> PairEvidence:
    """Gather one block's evidence on the pairs that have these sorted `pair_keys`."""
    is_suspect = np.isin(sources.account, np.concatenate(pair_members(pairs)))
    has_two_suspects = (np.bincount(block.task, is_suspect) > 1)[block.task]
    found = [PairEvidence()]
    for panels in panels_of(block, np.flatnonzero(sources.is_independent & has_two_suspects)):
        if panels.shape[1] >= LEAST_PANEL_SIZE:
            distances = parameters.squared_distances(block, panels)
            lengths = block.squared_lengths(panels) if parameters.has_free_answers else np.ones(panels.shape)
            found.append(PairEvidence(errors=_pair_sums(distances, lengths, sources.account[panels], pairs)))

    has_two_pastes = (np.bincount(block.task, sources.is_pasted & is_suspect) > 1)[block.task]
    for panels in panels_of(block, np.flatnonzero(sources.stands_for_ring & has_two_pastes)):
        pasting = _pasting(sources.is_pasted[panels], sources.account[panels], pairs)
        found.append(PairEvidence(pasting=pasting))
    return PairEvidence.merge(found)


def _suspects_in(account: Array, pairs: Array) -> tuple[Array, Array, Array]:
    """Find the suspect pairs among (panels, m) accounts. Return each one's key, panel and place in it."""
    first, second = (account[:, places] for places in np.triu_indices(account.shape[1], 1))
    keys = pair_keys(np.minimum(first, second), np.maximum(first, second))
    panel, pair = np.nonzero(find(pairs, keys.ravel()).reshape(keys.shape) >= 0)
    return keys[panel, pair], panel, pair


def _pair_sums(distances: Array, squared_lengths: Array, account: Array, pairs: Array) -> PairSums:
    keys, panel, pair = _suspects_in(account, pairs)
    errors, nearest = PairErrors.of(distances), nearest_distances(distances)
    scores, shared, own = errors.scores(), errors.shared[panel, pair], errors.own[panel, pair]

    def of_pair(by_answer: Array) -> Array:
        return by_answer[panel, errors.first[pair]] + by_answer[panel, errors.second[pair]]

    # These sum over the other answers k: D_ak + D_bk, and the same times k's distance from its nearest.
    opposition = of_pair(distances.sum(axis=2)) - 4 * own
    weighted_nearest = of_pair(np.einsum("tij,tj->ti", distances, nearest)) - 2 * own * of_pair(nearest)
    return PairSums(
        keys,
        log_ratios=log_likelihood_ratios(relative_scores(scores)[panel, pair]),
        panels=np.ones(len(keys)),
        shared=shared,
        own=own,
        noise=errors.noise[panel, pair],
        nearest=of_pair(nearest) / 2,
        others_nearest=(nearest.sum(axis=1)[panel] - of_pair(nearest)) / (account.shape[1] - 2),
        opponents_nearest=ratio(weighted_nearest, opposition * (opposition > EQUAL)),
        squared_shares=(scores[panel, pair] > 0) * ratio(shared, of_pair(squared_lengths)) ** 2,
    ).summed()


def _pasting(is_pasted: Array, account: Array, pairs: Array) -> KeyCounts:
    keys, panel, pair = _suspects_in(account, pairs)
    first, second = np.triu_indices(account.shape[1], 1)
    relative = relative_scores(1.0 * (is_pasted[:, first] & is_pasted[:, second]))
    return KeyCounts(keys, log_likelihood_ratios(relative[panel, pair])).summed()


def links(evidence: PairEvidence, pairs: Array, least_log_e: float, has_free_answers: bool) -> Links:
    """Weigh the evidence from the whole log."""
    sums = evidence.errors.for_keys(pairs)
    log_e = log_e_values(sums.log_ratios)
    shares_errors = log_e > least_log_e
    is_closer = sums.nearest <= sums.others_nearest + EQUAL
    hardly_differs = sums.own < COPIERS_DISAGREEMENT * sums.noise
    # Two honest workers do not make one large error in free text, so there a looser pair is suspect too.
    is_large = sums.squared_shares > _LEAST_SHARE_OF_TEXT**2 * sums.panels
    shares_much = shares_errors & is_large & has_free_answers
    return Links(
        is_promising=log_e >= 0,
        shares_errors=shares_errors,
        alike=shares_errors & (sums.shared > sums.own) & (sums.shared + sums.own > sums.noise),
        pasting=log_e_values(evidence.pasting.for_keys(pairs).count) > least_log_e,
        copying=shares_errors & is_closer & (hardly_differs | (sums.own < EQUAL)),
        identical=(sums.panels > 0) & (sums.own < EQUAL),
        close=shares_much & is_closer,
        loose=shares_much & (sums.nearest <= _MOST_REMOTENESS * sums.opponents_nearest),
    )
