"""From a block's answers to a ballot: which texts vote, their slots, and the candidates in each."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, run_heads, run_lengths
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.choice import Wordings
from hrrasa_spark.fields.text.fusion.alignment import align, spelling_vectors
from hrrasa_spark.fields.text.fusion.style import is_sentence
from hrrasa_spark.fields.text.fusion.vote import Ballot, shares, slot_winners
from hrrasa_spark.fields.text.words import Words, split_with_spelling

MOST_TEXTS = 30  # of a task's distinct texts, the best this many vote
MOST_EXTRA_WORDS = 2_000  # a text that is longer than the chosen one by more does not vote
_FIRST_GAP_DISCOUNT = 0.7
_WORD_BUCKET = np.uint64(2**64 - 2**40)  # words are tallied in 2²⁴ buckets, to bound the tally


def prepare_ballot(
    block: TextBlock, wordings: Wordings, texts: pa.Array, merit: Array, beta: Array, clean: bool, tidy: bool
) -> Ballot | None:
    """Align the tasks whose answers differ, or return None if there is none.

    `merit` orders a task's answers: the least goes first, and that is the chosen one. If `tidy`, a word
    takes its case and punctuation from a text that is written as a sentence, where one has it.
    """
    speakers = _speakers(block, wordings, merit)
    words, spelling = split_with_spelling(texts.take(speakers), clean)
    task = block.task[speakers]
    short = words.lengths <= MOST_EXTRA_WORDS + np.repeat(
        words.lengths[run_heads(task)], run_lengths(run_heads(task))
    )
    voting = np.flatnonzero(short & (np.bincount(task, short)[task] > 1))
    if not len(voting):
        return None
    places = ranges(words.offsets[voting], words.lengths[voting])
    speakers, words = speakers[voting], words.take(voting)
    tasks, text_task, sizes = np.unique(task[voting], return_inverse=True, return_counts=True)

    text_of_form = np.full(wordings.typed.max() + 1, -1)
    text_of_form[wordings.typed[speakers]] = np.arange(len(speakers))
    voters = np.flatnonzero(text_of_form[wordings.typed] >= 0)
    text = text_of_form[wordings.typed[voters]]
    gamma, beta = block.gamma[block.variant[voters]], beta[block.worker[voters]]
    voice = block.voices.weight[voters] if block.voices else np.ones(len(voters))
    votes = shares(np.sqrt(gamma * beta) * voice, text, text_task)

    vectors = spelling_vectors(words)
    word_slot, slots = align(words, sizes, votes, vectors)
    is_untidy = ~is_sentence(texts.take(speakers)) if tidy else np.zeros(len(speakers), bool)
    slot, position, support, as_chosen = _candidates(
        words, spelling.forms()[places], word_slot, slots, sizes, votes, is_untidy
    )
    word = np.where(position < 0, -1, words.ids[position])
    backing, won = support @ votes, np.zeros(len(slot), bool)
    won[slot_winners(backing * np.where(word < 0, _FIRST_GAP_DISCOUNT, 1), slot)] = True
    return Ballot(
        tasks=tasks,
        slots=slots,
        slot=slot.astype(np.int32),
        place=np.where(position < 0, -1, places[position]).astype(np.int32),
        key=words.hashes[word] & _WORD_BUCKET,
        as_chosen=as_chosen,
        backing=backing,
        won=won,
        support=support,
        likeness=_likeness(vectors.astype(np.float32), slot, word),
        spelling=spelling,
        text_task=text_task,
        text=text,
        worker_key=block.keys[block.worker[voters]],
        gamma=gamma,
        beta=beta,
        voice=voice,
    )


def _speakers(block: TextBlock, wordings: Wordings, merit: Array) -> Array:
    """The best answer with each typed text, in order of task and merit. Gold tasks and pastes have none."""
    order = np.lexsort((merit, block.task))
    if block.voices:
        order = order[~block.voices.is_pasted[order]]
    order = order[np.sort(np.unique(wordings.typed[order], return_index=True)[1])]
    task = block.task[order]
    standing = ranges(0, run_lengths(run_heads(task)))
    return order[(standing < MOST_TEXTS) & (block.truth[task] < 0)]


def _candidates(
    words: Words,
    wordings: Array,
    word_slot: Array,
    slots: Array,
    sizes: Array,
    votes: Array,
    is_untidy: Array,
) -> tuple[Array, Array, sparse.csr_matrix, Array]:
    """Each candidate's slot, its position in `words` or -1, its texts, and whether the first text has it.

    Within a slot, candidates are in the order of the best text that offers them. A candidate's position
    is in the best text that types it as most of its voters do.
    """
    first_text, slot_task, word_text = offsets_of(sizes), owners(slots), owners(words.lengths)
    height = sizes[slot_task]
    cell_slot, cell_text, top = (owners(height), ranges(first_text[slot_task], height), offsets_of(height))
    position = np.full(len(cell_slot), -1)
    position[top[word_slot] + word_text - first_text[slot_task[word_slot]]] = np.arange(len(word_slot))

    # A cell is one text's word in one slot. Sorting brings a slot's equal words, and spellings, together.
    word, form = np.append(words.ids + 1, 0)[position], np.append(wordings + 1, 0)[position]
    offer = cell_slot * (len(words.vocabulary) + 1) + word
    order = np.argsort(
        (offer * (int(wordings.max(initial=0)) + 2) + form) * 2 + (is_untidy[cell_text] & (word > 0)),
        kind="stable",
    )
    heads = run_heads(offer[order])
    spellings = np.flatnonzero(heads | run_heads(form[order]))
    candidate, first_cell = np.cumsum(heads)[spellings] - 1, order[spellings]
    backing = np.add.reduceat(votes[cell_text[order]], spellings) - 1e-6 * (
        np.minimum.reduceat(order, spellings) - top[cell_slot[first_cell]]
    )
    cell = first_cell[slot_winners(backing, candidate)]

    parts = (np.ones(len(order), np.int8), cell_text[order], offsets_of(run_lengths(heads)))
    support = sparse.csr_matrix(parts, shape=(len(cell), first_text[-1]))
    by_merit = np.argsort(np.minimum.reduceat(order, np.flatnonzero(heads)), kind="stable")
    cell = cell[by_merit]
    return cell_slot[cell], position[cell], support[by_merit], cell == top[cell_slot[cell]]


def _likeness(vectors: Array, slot: Array, word: Array) -> sparse.csr_matrix:
    """How alike in spelling every two words in one slot are, from 0 to 1."""
    counts = np.bincount(slot)
    left = owners(counts[slot])
    right = ranges(offsets_of(counts)[slot], counts[slot])
    rivals = (left < right) & (word[left] >= 0) & (word[right] >= 0)
    left, right = left[rivals], right[rivals]
    alike = np.maximum(
        np.einsum("ij,ij->i", vectors.take(word[left], axis=0), vectors.take(word[right], axis=0)), 0
    )
    upper = sparse.csr_matrix(
        (alike, right, offsets_of(np.bincount(left, minlength=len(slot)))), (len(slot), len(slot))
    )
    return upper + upper.T
