"""What a majority settles, so that neither the weights, nor a word list, nor the house style may change it.

The weighted vote and the revision were fitted on words. They know that `ferry` is likelier than `fairy`, and
nothing about whether `-72` is likelier than `72`. So outside words, heads are counted. A *majority* is more
than half of a task's sources, where a ring is one source and a distrusted answer is none.

- A slot is *exact* if any text has a number or another literal in it, or has a literal just before or after
  it, since the neighbour may be a unit or a variable. A majority's word wins an exact slot, in the form that
  a majority typed.
- A majority's gap keeps out a literal, and keeps any word away from a majority's number or literal. It
  settles nothing else, since `1734` and `17 34` both leave a gap at `seventeen`, and yet do not agree.
- A task is *code* if at least half of its heads typed code. It has no slots, and `code.py` picks its text.
- A whole text that a majority of two or more typed exactly alike is the fused text. The one exception is
  where the weights chose another answer, and both are plain words.

`literals.py` says what code and literals are.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, offsets_of, owners, run_heads, run_lengths
from hrrasa_spark.fields.text import literals
from hrrasa_spark.fields.text.fusion import code
from hrrasa_spark.fields.text.fusion.answers import ScoredAnswers
from hrrasa_spark.fields.text.fusion.progressive import Alignment
from hrrasa_spark.fields.text.words import Words

NO_MAJORITY = -1
_HALF = 0.5 + 1e-9  # The margin keeps rounding error from making a majority of an even split.


def is_majority(share_of_heads: Array) -> Array:
    return share_of_heads > _HALF


def head_shares(answers: ScoredAnswers) -> Array:
    """Return the share of its task's heads that typed exactly what each answer has: (answers,)."""
    text_heads = np.bincount(answers.text_id, answers.heads)[answers.text_id]
    return text_heads / np.maximum(np.bincount(answers.task, answers.heads), 1)[answers.task]


def settled_texts(answers: ScoredAnswers, number_words: frozenset[str]) -> pa.Array:
    """Return the text that a majority settles for each task, or null if there is none: (tasks,)."""
    has_two_heads = np.bincount(answers.text_id, answers.heads)[answers.text_id] > 1 + _HALF
    in_majority = np.flatnonzero(is_majority(head_shares(answers)) & has_two_heads)
    in_majority = in_majority[~answers.is_gold[answers.task[in_majority]]]
    answer = in_majority[run_heads(answers.task[in_majority])]
    chosen = answers.chosen[answers.task[answer]]

    is_settled = answers.text_id[answer] == answers.text_id[chosen]
    disputed = np.flatnonzero(~is_settled)
    both_sides = answers.text.take(np.append(answer[disputed], chosen[disputed]))
    is_exact = literals.may_be_code(both_sides) | literals.has_literal(both_sides, number_words)
    is_settled[disputed] = is_exact.reshape(2, len(disputed)).any(axis=0)

    return _texts_by_task(answers, answer[is_settled])


def split_off_code(answers: ScoredAnswers, text_answer: Array) -> tuple[Array, pa.Array]:
    """Settle the tasks that are code, given an answer for each distinct text, in order of task and of merit.

    Returns:
        The part of `text_answer` that is in the other tasks, and each task's text, or null if it is not code.
    """
    task, heads = answers.task[text_answer], head_shares(answers)[text_answer]
    typed_code = literals.is_code(answers.text.take(text_answer))
    is_code = ~is_majority(1 - np.bincount(task, heads * typed_code, len(answers.chosen)))[task]

    candidates, heads = text_answer[is_code], heads[is_code]
    texts, bounds = (
        answers.text.take(candidates).to_pylist(),
        offsets_of(run_lengths(run_heads(task[is_code]))),
    )
    medoids = [
        start if end - start == 1 else start + code.medoid(texts[start:end], heads[start:end])
        for start, end in pairwise(bounds.tolist())
    ]
    return text_answer[~is_code], _texts_by_task(answers, candidates[np.array(medoids, int)])


def _texts_by_task(answers: ScoredAnswers, positions: Array) -> pa.Array:
    """Lay the texts of these answers out by task, with null for a task that has none of them."""
    task_answer = np.full(len(answers.chosen), NO_MAJORITY)
    task_answer[answers.task[positions]] = positions
    return answers.text.take(pa.array(task_answer, mask=task_answer == NO_MAJORITY))


@dataclass(frozen=True)
class WordKinds:
    """Masks over the words of a batch's texts.

    Attributes:
        is_literal: Whether the word has a digit or a symbol.
        is_value: Whether it is a literal, or a number that is spelt out.
        is_exact: Whether it is a value, or stands beside a literal in its text.
    """

    is_literal: Array
    is_value: Array
    is_exact: Array

    @classmethod
    def of(cls, words: Words, number_words: frozenset[str]) -> Self:
        vocabulary = pa.array(words.vocabulary, pa.string())
        is_literal = literals.has_literal(vocabulary)[words.ids]
        is_value = literals.has_literal(vocabulary, number_words)[words.ids] if number_words else is_literal
        is_exact = is_value.copy()
        continues_text = ~run_heads(owners(words.lengths))[1:]
        is_exact[1:] |= is_literal[:-1] & continues_text
        is_exact[:-1] |= is_literal[1:] & continues_text
        return cls(is_literal, is_value, is_exact)


class SlotKinds(NamedTuple):
    """Each slot's task, and whether the slot is exact."""

    task: Array
    is_exact: Array

    @classmethod
    def of(cls, alignment: Alignment, kinds: WordKinds) -> Self:
        task = owners(alignment.slots_per_task)
        return cls(task, np.bincount(alignment.word_slot, kinds.is_exact, len(task)) > 0)


def settled_candidates(
    slot: Array, word: Array, head_share: Array, kinds: WordKinds, slots: SlotKinds
) -> Array:
    """Return the candidate that must win each slot, or `NO_MAJORITY` if the weighted vote decides.

    The first three arguments are (candidates,). `word` is a position in `kinds`, or negative for a gap.
    """
    winners = np.flatnonzero(is_majority(head_share))
    majority = np.full(len(slots.task), NO_MAJORITY)
    majority[slot[winners]] = winners
    is_word = word >= 0
    has_word = (majority != NO_MAJORITY) & is_word[majority]
    has_gap = (majority != NO_MAJORITY) & ~is_word[majority]

    has_literal = np.bincount(slot, is_word & kinds.is_literal[word]) > 0
    is_beside_value = _is_beside(has_word & kinds.is_value[word[majority]], has_gap, slots.task)
    is_settled = (has_word & slots.is_exact) | (has_gap & (has_literal | is_beside_value))
    return np.where(is_settled, majority, NO_MAJORITY)


def _is_beside(is_marked: Array, is_gap: Array, slot_task: Array) -> Array:
    """Say whether each slot has a marked one of its task on either side, with only gaps between them."""
    positions = np.arange(len(is_gap))
    before = np.maximum.accumulate(np.where(is_gap, 0, positions))
    after = np.minimum.accumulate(np.where(is_gap, positions[-1], positions)[::-1])[::-1]
    return np.any([is_marked[side] & (slot_task[side] == slot_task) for side in (before, after)], axis=0)
