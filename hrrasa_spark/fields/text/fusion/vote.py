"""Fusion: a vote in each slot of a task's aligned answers.

A first vote, by weight alone, is tallied over the whole log. It shows how often each worker departs
from the consensus, and how often each word wins where it is offered. The second vote uses both.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hrrasa_spark.core.arrays import Array, first_true, numbered, owners, run_heads
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.text.words import Spelling

_IMAGINED_WORDS = 20  # at the log's miss rate, added to each worker's own
_LOG_WORDS = 1_000
_MOST_MOVED = 0.02  # of the words. Transcripts have up to 0.011, and translations from 0.028.
_PLAINLY_MOVED = 0.1
_TIE = 1e-9


class Constants(NamedTuple):
    """An answer's vote is γ^gamma β^beta (its worker's miss rate)^misses, as a share of the task's votes.

    A candidate scores share √(its votes) + near Σ (rivals' votes × likeness), and then either `gap` or,
    for a word, wins log(how often it wins elsewhere) + backing log(its mean share elsewhere).
    """

    gamma: float
    beta: float
    misses: float
    share: float
    near: float
    wins: float
    backing: float
    gap: float


class Count(NamedTuple):
    """The second vote."""

    score: Array  # by candidate
    chance: Array  # by candidate: that it is its slot's right one
    share: Array  # by candidate: of its task's votes
    record: Array  # by candidate: what its word's fortunes elsewhere add to its score
    offered: Array  # by candidate: how often the log has its word
    winners: Array  # by slot
    votes: Array  # by text
    miss_rate: Array  # by voting answer: its worker's


@dataclass(frozen=True)
class Ballot:
    """A block's aligned tasks. A *candidate* is a word, or the gap, that some text puts in a slot."""

    tasks: Array  # the block's tasks that are put to the vote
    slots: Array  # by task: its number of slots
    slot: Array  # by candidate, in order
    place: Array  # by candidate: where `spelling` has it, as most voters typed it; -1 for a gap
    key: Array  # by candidate: its word's key in the tally
    as_chosen: Array  # by candidate: whether the chosen answer has it, typed that way
    backing: Array  # by candidate: its share of the first vote
    won: Array  # by candidate: whether it won the first vote
    support: sparse.csr_matrix  # candidates × texts
    likeness: sparse.csr_matrix  # candidates × candidates, for rivals in one slot
    spelling: Spelling
    text_task: Array  # by text
    text: Array  # by voting answer
    worker_key: Array  # by voting answer
    gamma: Array  # by voting answer
    beta: Array  # by voting answer
    voice: Array  # by voting answer

    def tally(self) -> Tally:
        """The first vote's outcome, by worker and by word."""
        worded = self.place >= 0
        length = np.bincount(owners(self.slots)[self.slot], self.won & worded, len(self.tasks))
        length = length[self.text_task[self.text]]
        missed = np.minimum((self.support.T @ (1.0 - self.won))[self.text], length)
        workers = Tally.by_key(self.worker_key, words=length, missed=missed)
        workers.totals.update({"words": length.sum(), "missed": missed.sum()})
        workers.totals.update(dict(zip(("moved", "voted"), map(np.sum, self._moves), strict=True)))
        words = Tally.by_key(
            self.key[worded],
            offered=np.ones(worded.sum()),
            won=self.won[worded],
            backing=self.backing[worded],
        )
        return Tally.merge([workers, words])

    def count(self, log: Tally, constants: Constants) -> Count:
        """The second vote, given the whole log's tally."""
        usual = (log.totals["missed"] + 1) / (log.totals["words"] + 1)
        missed, words = log.at(self.worker_key, "missed"), log.at(self.worker_key, "words")
        miss_rate = (missed + _IMAGINED_WORDS * usual) / (words + _IMAGINED_WORDS)
        votes = self.gamma**constants.gamma * self.beta**constants.beta * miss_rate**constants.misses
        share = self.support @ (by_text := shares(votes * self.voice, self.text, self.text_task))

        keys, which = numbered(self.key)
        offered = np.maximum(log.at(keys, "offered")[which], 1)

        def elsewhere(name: str, own: Array) -> Array:
            return np.log((np.maximum(log.at(keys, name)[which] - own, 0) + 0.5) / offered)

        record = constants.wins * elsewhere("won", self.won) + constants.backing * elsewhere(
            "backing", self.backing
        )
        prior = np.where(self.place < 0, constants.gap, record)
        near = constants.near * (self.likeness @ share)
        score = constants.share * np.sqrt(share) + near + prior
        winners = slot_winners(score, self.slot)
        odds = np.exp(score - score[winners][self.slot])
        chance = odds / np.bincount(self.slot, odds)[self.slot]
        return Count(score, chance, share, prior, offered, winners, by_text, miss_rate)

    def are_transcripts(self, log: Tally) -> Array:
        """By task. Listeners mishear words but keep their order, which translators and summarisers do not.

        Unless its own answers plainly fail, a task is judged with so many words' worth of the whole log's.
        """
        usual = log.totals["moved"] / (log.totals["voted"] + _IMAGINED_WORDS)
        moved, voted = self._moves
        is_like_log = (moved + _LOG_WORDS * usual) / (voted + _LOG_WORDS) < _MOST_MOVED
        return is_like_log & (moved < _PLAINLY_MOVED * (voted + _IMAGINED_WORDS))

    @cached_property
    def _moves(self) -> tuple[Array, Array]:
        """By task: the words that lost one slot and won another that some text lacks, then all."""
        task, is_word = owners(self.slots)[self.slot], self.place >= 0
        pair, voters = self.key + task.astype(np.uint64), np.diff(self.support.indptr) * is_word
        group = pd.factorize(pair)[0]
        absent = (np.bincount(self.text_task)[task] - voters) * (self.won & is_word)
        moved = np.minimum(np.bincount(group, voters * ~self.won), np.bincount(group, absent))
        group_task = np.zeros(len(moved), np.int64)
        group_task[group] = task
        return np.bincount(group_task, moved, len(self.tasks)), np.bincount(task, voters, len(self.tasks))


def shares(votes: Array, text: Array, text_task: Array) -> Array:
    """Each text's share of its task's votes."""
    by_text = np.bincount(text, votes)
    return by_text / np.bincount(text_task, by_text)[text_task]


def slot_winners(scores: Array, slot: Array) -> Array:
    """Each slot's winning candidate. A tie goes to the one from the better text."""
    best = np.maximum.reduceat(scores, np.flatnonzero(run_heads(slot)))
    return first_true(scores >= best[slot] - _TIE, slot)
