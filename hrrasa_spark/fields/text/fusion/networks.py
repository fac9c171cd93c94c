"""The confusion networks of a batch of tasks, stored end to end in flat arrays.

A task has several distinct *texts*, and each text was given by one or more *voters*, which are answers. Once
the texts are aligned, each column is a *slot*, and the distinct entries of a slot are its *candidates*:

    text 0    the   fairy   -           candidate          the  fairy  ferry  (gap)  left
    text 1    the   ferry   left        candidate_slot     0    1      1      2      2
    text 2    the   ferry   left        row of `support`   111  100    011    100    011

Texts and slots are numbered through the whole batch, in order of task. Within a task the best text is first,
and within a slot the candidates are in the order of the best text that has them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import Array, first_true, owners, run_heads
from hrrasa_spark.fields.text.words import Spelling

# Scores that are this close are a tie, so that rounding error does not pick the winner.
_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Voters:
    """The answers that take part in the vote. Every array has the shape (voters,).

    Attributes:
        text: The number of the text that the answer gave.
        worker_key: The 64-bit hash of the worker's id.
        gamma: HRRASA's local reliability γ of the answer.
        beta: HRRASA's global reliability β of the worker.
        weight: The weight that the defences against spam leave to the answer, which is normally 1.
    """

    text: Array
    worker_key: Array
    gamma: Array
    beta: Array
    weight: Array


@dataclass(frozen=True)
class ConfusionNetworks:
    """One confusion network for each task of a batch that has two or more texts to vote on.

    Attributes:
        tasks: (tasks,) The number that each of these tasks has in the whole batch.
        slots_per_task: (tasks,) The number of slots in the task's network.
        text_task: (texts,) The position in `tasks` of the text's task.
        text_share: (texts,) The text's share of its task's weight in the alignment and in the first vote.
        settled: (slots,) The candidate that must win, as `majority` says, or -1 if the weighted vote decides.
        voters: The answers that gave the texts.
        candidate_slot: (candidates,) The candidate's slot. The array is sorted.
        word_key: (candidates,) A hash of the candidate's word, which is the same in every batch. It has no
            meaning for a gap.
        spelling_position: (candidates,) Where `spelling` has the word as most of its voters typed it, or -1
            for a gap.
        is_from_chosen: (candidates,) Whether the task's first text has the candidate, typed in that way.
        support: (candidates, texts) A 1 where the text has the candidate.
        similarity: (candidates, candidates) The similarity in spelling, from 0 to 1, of two different words
            in the same slot. It is 0 for every other pair.
        spelling: Every word of the texts as it was typed, with the punctuation and spacing that follow it.
    """

    tasks: Array
    slots_per_task: Array
    text_task: Array
    text_share: Array
    settled: Array
    voters: Voters
    candidate_slot: Array
    word_key: Array
    spelling_position: Array
    is_from_chosen: Array
    support: sparse.csr_matrix
    similarity: sparse.csr_matrix
    spelling: Spelling

    @property
    def is_word(self) -> Array:
        """Whether each candidate is a word, and not the gap. The shape is (candidates,)."""
        return self.spelling_position >= 0

    @property
    def slot_task(self) -> Array:
        """The position in `tasks` of each slot's task. The shape is (slots,)."""
        return owners(self.slots_per_task)

    @property
    def candidate_task(self) -> Array:
        """The position in `tasks` of each candidate's task. The shape is (candidates,)."""
        return self.slot_task[self.candidate_slot]


def text_shares(voter_weight: Array, voter_text: Array, text_task: Array) -> Array:
    """Sum the voters' weights by text, and scale them to add up to 1 in each task: (voters,) → (texts,)."""
    text_weight = np.bincount(voter_text, voter_weight)
    return text_weight / np.bincount(text_task, text_weight)[text_task]


def argmax_by_group(scores: Array, group: Array) -> Array:
    """Return the position of each group's highest score. A tie goes to the first.

    `group` is sorted and skips no number: scores [1, 3, 2, 2] in the groups [0, 0, 1, 1] → [1, 2].
    """
    highest = np.maximum.reduceat(scores, np.flatnonzero(run_heads(group)))
    return first_true(scores >= highest[group] - _TIE_TOLERANCE, group)
