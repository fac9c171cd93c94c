"""Fusion: a vote in each slot of a task's aligned answers.

A first vote, by weight alone, is tallied over the whole log. It shows how often each worker departs
from the consensus, and how often each word wins where it is offered. The second vote uses both.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.kernels.alignment import align, spelling_vectors
from hrrasa_spark.kernels.arrays import (
    Array,
    first_true,
    offsets_of,
    owners,
    ranges,
    run_heads,
    run_lengths,
)
from hrrasa_spark.kernels.blocks import TextBlock
from hrrasa_spark.kernels.choice import Forms
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.kernels.text import Spelling, Words, split_with_spelling

MOST_TEXTS = 30  # of a task's distinct texts, the best this many vote
MOST_WORDS = 2_000  # alignment is quadratic, so a longer text does not vote
_FIRST_GAP_DISCOUNT = 0.7
_IMAGINED_WORDS = 20  # at the log's miss rate, added to each worker's own
_WORD_BUCKET = np.uint64(2**64 - 2**40)  # words are tallied in 2²⁴ buckets, to bound the tally
_TIE = 1e-9


class Constants(NamedTuple):
    """Fitted by scripts/fit_fusion.py.

    vote  = γ^gamma β^beta (the worker's miss rate)^misses, as a share of the task's votes
    score = share √(its votes) + near Σ (rivals' votes × likeness) + wins log(its win rate) + gap [is a gap]
    """

    gamma: float = 1.21
    beta: float = 0.06
    misses: float = -0.84
    share: float = 9.73
    near: float = 3.05
    wins: float = 0.69
    gap: float = -0.83


@dataclass(frozen=True)
class Ballot:
    """A block's aligned tasks. A *candidate* is a word, or the gap, that some text puts in a slot."""

    tasks: Array  # the block's tasks that are put to the vote
    slots: Array  # by task: its number of slots
    slot: Array  # by candidate, in order
    place: Array  # by candidate: where `spelling` has it, in the best text that offers it; -1 for a gap
    key: Array  # by candidate: its word's key in the tally
    won: Array  # by candidate: whether it won the first vote
    support: sparse.csr_matrix  # candidates × texts
    likeness: sparse.csr_matrix  # candidates × candidates, for rivals in one slot
    spelling: Spelling
    text_task: Array  # by text
    text: Array  # by voting answer
    worker_key: Array  # by voting answer
    gamma: Array  # by voting answer
    beta: Array  # by voting answer

    def tally(self) -> Tally:
        """The first vote's outcome, by worker and by word."""
        worded = self.place >= 0
        length = np.bincount(owners(self.slots)[self.slot], self.won & worded, len(self.tasks))
        length = length[self.text_task[self.text]]
        missed = np.minimum((self.support.T @ (1.0 - self.won))[self.text], length)
        workers = Tally.by_key(self.worker_key, words=length, missed=missed)
        workers.totals.update({"words": length.sum(), "missed": missed.sum()})
        words = Tally.by_key(self.key[worded], offered=np.ones(worded.sum()), won=self.won[worded])
        return Tally.merge([workers, words])

    def scores(self, log: Tally, constants: Constants) -> Array:
        """Each candidate's score in the second vote, given the whole log's tally."""
        usual = (log.totals["missed"] + 1) / (log.totals["words"] + 1)
        missed, words = log.at(self.worker_key, "missed"), log.at(self.worker_key, "words")
        miss_rate = (missed + _IMAGINED_WORDS * usual) / (words + _IMAGINED_WORDS)
        votes = (
            self.gamma**constants.gamma * self.beta**constants.beta * miss_rate**constants.misses
        )
        share = self.support @ _shares(votes, self.text, self.text_task)

        keys, which = np.unique(self.key, return_inverse=True)
        wins_elsewhere = np.maximum(log.at(keys, "won")[which] - self.won, 0)
        win_rate = (wins_elsewhere + 0.5) / np.maximum(log.at(keys, "offered")[which], 1)
        prior = np.where(self.place < 0, constants.gap, constants.wins * np.log(win_rate))
        near = constants.near * (self.likeness @ share)
        return np.asarray(constants.share * np.sqrt(share) + near + prior)

    def winners(self, scores: Array) -> Array:
        """Each slot's winning candidate. A tie goes to the one from the better text."""
        return _winners(scores, self.slot)

    def fuse(self, log: Tally, chosen: pa.Array) -> pa.Array:
        """`chosen`, the block's chosen answers, with the outcome of the vote where that differs."""
        winners = self.winners(self.scores(log, Constants()))
        task = owners(self.slots)
        differs = np.bincount(task, ~run_heads(self.slot)[winners], len(self.tasks)) > 0
        written = differs[task] & (self.place[winners] >= 0)
        lengths = np.bincount(task[written], minlength=len(self.tasks))
        fused = self.spelling.write(self.place[winners[written]], offsets_of(lengths[lengths > 0]))
        mask = np.zeros(len(chosen), bool)
        mask[self.tasks[lengths > 0]] = True
        return pc.replace_with_mask(chosen, pa.array(mask), fused)


def prepare_ballot(
    block: TextBlock, forms: Forms, texts: pa.Array, merit: Array, beta: Array, clean: bool
) -> Ballot | None:
    """Align the tasks whose answers differ, or return None if there is none.

    `merit` orders a task's answers: the least goes first, and that is the chosen one.
    """
    speakers = _speakers(block, forms, merit)
    words, spelling = split_with_spelling(texts.take(speakers), clean)
    task = block.task[speakers]
    short = words.lengths <= MOST_WORDS
    short &= np.repeat(short[run_heads(task)], run_lengths(run_heads(task)))
    voting = np.flatnonzero(short & (np.bincount(task, short)[task] > 1))
    if not len(voting):
        return None
    places = ranges(words.offsets[voting], words.lengths[voting])
    speakers, words = speakers[voting], words.take(voting)
    tasks, text_task, sizes = np.unique(task[voting], return_inverse=True, return_counts=True)

    text_of_form = np.full(forms.cleaned.max() + 1, -1)
    text_of_form[forms.cleaned[speakers]] = np.arange(len(speakers))
    voters = np.flatnonzero(text_of_form[forms.cleaned] >= 0)
    text = text_of_form[forms.cleaned[voters]]
    gamma, beta = block.gamma[block.variant[voters]], beta[block.worker[voters]]
    votes = _shares(np.sqrt(gamma * beta), text, text_task)

    most = np.maximum.reduceat(votes, offsets_of(sizes)[:-1])
    word_slot, slots = align(words, sizes, votes / most[text_task])
    slot, position, support = _candidates(words, word_slot, slots, sizes)
    word = np.where(position < 0, -1, words.ids[position])
    won = np.zeros(len(slot), bool)
    won[_winners((support @ votes) * np.where(word < 0, _FIRST_GAP_DISCOUNT, 1), slot)] = True
    return Ballot(
        tasks=tasks,
        slots=slots,
        slot=slot.astype(np.int32),
        place=np.where(position < 0, -1, places[position]).astype(np.int32),
        key=words.hashes[word] & _WORD_BUCKET,
        won=won,
        support=support,
        likeness=_likeness(words, slot, word),
        spelling=spelling,
        text_task=text_task,
        text=text,
        worker_key=block.keys[block.worker[voters]],
        gamma=gamma,
        beta=beta,
    )


def _speakers(block: TextBlock, forms: Forms, merit: Array) -> Array:
    """The best answer with each cleaned text, in order of task and merit. Gold tasks have none."""
    order = np.lexsort((merit, block.task))
    order = order[np.sort(np.unique(forms.cleaned[order], return_index=True)[1])]
    task = block.task[order]
    standing = ranges(0, run_lengths(run_heads(task)))
    return np.asarray(order[(standing < MOST_TEXTS) & (block.truth[task] < 0)])


def _candidates(
    words: Words, word_slot: Array, slots: Array, sizes: Array
) -> tuple[Array, Array, sparse.csr_matrix]:
    """Each candidate's slot, its first position in `words` or -1, and the texts that offer it.

    Within a slot, candidates are in the order of the best text that offers them.
    """
    first_text = offsets_of(sizes)
    word_text = owners(words.lengths)
    height = sizes[owners(slots)]
    cell_text = ranges(first_text[owners(slots)], height)
    cell_slot = owners(height)
    position = np.full(len(cell_slot), -1)
    position[offsets_of(height)[word_slot] + word_text - first_text[owners(sizes)][word_text]] = (
        np.arange(len(word_slot))
    )
    offer = cell_slot << 32 | np.where(position < 0, 0, words.ids[position] + 1)
    order = np.argsort(offer, kind="stable")
    heads = run_heads(offer[order])
    support = sparse.csr_matrix(
        (np.ones(len(order), np.int8), cell_text[order], offsets_of(run_lengths(heads))),
        shape=(heads.sum(), first_text[-1]),
    )
    by_merit = np.argsort(order[heads], kind="stable")
    cell = order[heads][by_merit]
    return cell_slot[cell], position[cell], support[by_merit]


def _likeness(words: Words, slot: Array, word: Array) -> sparse.csr_matrix:
    """How alike in spelling every two words in one slot are, from 0 to 1."""
    counts = np.bincount(slot)
    left = owners(counts[slot])
    right = ranges(offsets_of(counts)[slot], counts[slot])
    rivals = (left != right) & (word[left] >= 0) & (word[right] >= 0)
    left, right = left[rivals], right[rivals]
    vectors = spelling_vectors(words).astype(np.float32)
    alike = np.maximum(np.einsum("ij,ij->i", vectors[word[left]], vectors[word[right]]), 0)
    return sparse.csr_matrix((alike, (left, right)), shape=(len(slot), len(slot)))


def _shares(votes: Array, text: Array, text_task: Array) -> Array:
    """Each text's share of its task's votes."""
    by_text = np.bincount(text, votes)
    return np.asarray(by_text / np.bincount(text_task, by_text)[text_task])


def _winners(scores: Array, slot: Array) -> Array:
    best = np.maximum.reduceat(scores, np.flatnonzero(run_heads(slot)))
    return first_true(scores >= best[slot] - _TIE, slot)
