"""Build a batch's confusion networks: pick the texts that vote, align them, and list each slot's candidates.

Words are compared after clean-up, so `Ferry,` and `ferry` are one candidate. Each candidate also keeps one
typed form, which is what the fused text gets if the candidate wins:

    text 0    The   e-mail   came.      The second slot has the candidates `email` and `mail`. The first
    text 1    the   email    came       is written `e-mail` if texts 0 and 2 outweigh text 1, and then
    text 2    the   E-mail   came       takes its case from text 0, which is the better of the two.
    text 3    the   mail     came
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, run_heads, run_lengths
from hrrasa_spark.fields.text.fusion import majority
from hrrasa_spark.fields.text.fusion.alignment import align
from hrrasa_spark.fields.text.fusion.answers import ScoredAnswers
from hrrasa_spark.fields.text.fusion.networks import ConfusionNetworks, Voters, argmax_by_group, text_shares
from hrrasa_spark.fields.text.fusion.progressive import Alignment, WeightedTexts, spelling_vectors
from hrrasa_spark.fields.text.fusion.style import is_sentence
from hrrasa_spark.fields.text.words import Spelling, Words, split_with_spelling

# Only this many of a task's best distinct texts vote, which bounds the cost of a task.
MAX_TEXTS = 30
# A text that is longer than the best one by more words than this does not vote, for the same reason.
MAX_EXTRA_WORDS = 2_000
# A word's key is the 24 high bits of its hash, which bounds the size of the statistics of a whole log.
_WORD_KEY_MASK = np.uint64(2**64 - 2**40)
# Scores are rounded to this many decimals, so that rounding error does not reorder texts that tie.
_SCORE_DECIMALS = 9
# A spelling loses this much weight for each rank of its best text, which gives a tie to the better text.
_RANK_PENALTY = 1e-6
_GAP = -1


@dataclass(frozen=True)
class _Cells:
    """The table of aligned texts, flattened slot by slot. A cell is what one text has in one slot.

    Attributes:
        slot: (cells,) The cell's slot.
        text: (cells,) The cell's text.
        word_position: (cells,) The position of the cell's word among all the words, or `_GAP`.
        first_in_slot: (slots + 1,) The slot's first cell, which belongs to the best text of its task.
    """

    slot: Array
    text: Array
    word_position: Array
    first_in_slot: Array


def build_networks(
    answers: ScoredAnswers,
    text_answer: Array,
    *,
    clean: bool,
    prefer_sentences: bool,
    number_words: frozenset[str],
) -> ConfusionNetworks | None:
    """Align the tasks that have two or more distinct texts, or return None if no task has.

    Args:
        answers: The answers to a batch of tasks.
        text_answer: The position of an answer for each text that may vote, as `best_distinct_answers` gives.
        clean: Whether words are compared without their case and punctuation.
        prefer_sentences: Whether a word takes its case and punctuation from a text that is written as a
            sentence, where such a text has it.
        number_words: The words with which the language spells numbers out.
    """
    all_words, spelling = split_with_spelling(answers.text.take(text_answer), clean, as_prose=True)
    voting = _voting_texts(answers.task[text_answer], all_words.lengths)
    if not len(voting):
        return None
    text_answer = text_answer[voting]
    words = all_words.take(voting)
    position_in_spelling = ranges(all_words.offsets[voting], all_words.lengths[voting])  # (words,)
    tasks, text_task, texts_per_task = np.unique(
        answers.task[text_answer], return_inverse=True, return_counts=True
    )

    voters = _voters(answers, text_answer)
    text_share = text_shares(np.sqrt(voters.gamma * voters.beta) * voters.weight, voters.text, text_task)
    texts = WeightedTexts(words, texts_per_task, text_share)
    vectors = spelling_vectors(words)
    alignment = align(texts, vectors)

    word_kinds = majority.WordKinds.of(words, number_words)
    slot_kinds = majority.SlotKinds.of(alignment, word_kinds)
    word_form = _word_forms(spelling, position_in_spelling, slot_kinds.is_exact[alignment.word_slot])
    if prefer_sentences:
        is_last_resort = ~is_sentence(answers.text.take(text_answer))
    else:
        is_last_resort = np.zeros(len(text_answer), bool)
    cells = _cells(texts, alignment)
    text_heads = majority.head_shares(answers)[text_answer]
    cell, support = _candidates(cells, texts, text_heads, word_form, is_last_resort)

    slot = cells.slot[cell]
    position = cells.word_position[cell]
    word_id = np.where(position == _GAP, _GAP, words.ids[position])
    return ConfusionNetworks(
        tasks=tasks,
        slots_per_task=alignment.slots_per_task,
        text_task=text_task,
        text_share=text_share,
        settled=majority.settled_candidates(slot, position, support @ text_heads, word_kinds, slot_kinds),
        voters=voters,
        candidate_slot=slot.astype(np.int32),
        word_key=words.hashes[word_id] & _WORD_KEY_MASK,
        spelling_position=np.where(position == _GAP, _GAP, position_in_spelling[position]).astype(np.int32),
        is_from_chosen=cell == cells.first_in_slot[slot],
        support=support,
        similarity=_similarity_within_slots(vectors.astype(np.float32), slot, word_id),
        spelling=spelling,
    )


def best_distinct_answers(answers: ScoredAnswers) -> Array:
    """Return the position of the best answer with each distinct text, in order of task and then of score.

    The chosen answer comes first in its task. Gold tasks, and answers without a vote, are left out.
    """
    sort_key = answers.score.round(_SCORE_DECIMALS)
    sort_key[answers.chosen] = -1  # This is below any cosine distance.
    order = np.lexsort((sort_key, answers.task))
    order = order[~answers.is_left_out[order]]
    _, first_with_text = np.unique(answers.text_id[order], return_index=True)
    order = order[np.sort(first_with_text)]

    task = answers.task[order]
    rank_in_task = ranges(0, run_lengths(run_heads(task)))
    return order[(rank_in_task < MAX_TEXTS) & ~answers.is_gold[task]]


def _voting_texts(text_task: Array, lengths: Array) -> Array:
    """Return the positions of the texts that are not far too long, in the tasks that have two such texts."""
    is_best = run_heads(text_task)
    best_length = np.repeat(lengths[is_best], run_lengths(is_best))
    is_short_enough = lengths <= best_length + MAX_EXTRA_WORDS
    has_rival = np.bincount(text_task, is_short_enough)[text_task] > 1
    return np.flatnonzero(is_short_enough & has_rival)


def _voters(answers: ScoredAnswers, text_answer: Array) -> Voters:
    """Gather every answer that gave a voting text. `text_answer` holds one answer for each such text."""
    text_of_id = np.full(answers.text_id.max() + 1, -1)
    text_of_id[answers.text_id[text_answer]] = np.arange(len(text_answer))
    answer_text = text_of_id[answers.text_id]
    voting = np.flatnonzero(answer_text >= 0)
    return Voters(
        text=answer_text[voting],
        worker_key=answers.worker_key[voting],
        gamma=answers.gamma[voting],
        beta=answers.beta[voting],
        weight=answers.weight[voting],
    )


def _cells(texts: WeightedTexts, alignment: Alignment) -> _Cells:
    """Lay the aligned words out in a table, with a gap wherever a text has no word in a slot."""
    slot_task = owners(alignment.slots_per_task)
    cells_per_slot = texts.texts_per_task[slot_task]
    first_in_slot = offsets_of(cells_per_slot)
    slot_first_text = offsets_of(texts.texts_per_task)[slot_task]

    text_rank = owners(texts.words.lengths) - slot_first_text[alignment.word_slot]  # (words,)
    word_cell = first_in_slot[alignment.word_slot] + text_rank
    word_position = np.full(first_in_slot[-1], _GAP)
    word_position[word_cell] = np.arange(len(word_cell))
    return _Cells(
        owners(cells_per_slot), ranges(slot_first_text, cells_per_slot), word_position, first_in_slot
    )


def _word_forms(spelling: Spelling, positions: Array, is_exact: Array) -> Array:
    """Number the ways in which the words were typed. Case and punctuation count only in an exact slot."""
    forms = spelling.forms()[positions]
    forms[is_exact] = spelling.exact_forms(positions[is_exact])
    return forms


def _candidates(
    cells: _Cells, texts: WeightedTexts, text_heads: Array, word_form: Array, is_last_resort: Array
) -> tuple[Array, sparse.csr_matrix]:
    """Group each slot's equal cells into candidates, and choose the cell that each one is written from.

    That cell belongs to the best text among those with the majority's spelling, or else with the heaviest.

    Args:
        cells: The table of aligned texts.
        texts: The texts, with their weights.
        text_heads: (texts,) The share of its task's heads that typed the text.
        word_form: (words,) A number that is equal for the words of a slot that count as typed alike.
        is_last_resort: (texts,) Whether a spelling is taken from the text only if no other text has it.

    Returns:
        The cell of each candidate, and the matrix (candidates, texts) of the texts that have it.
    """
    order, starts_candidate, starts_spelling = _sort_cells(cells, texts.words, word_form, is_last_resort)
    sorted_text = cells.text[order]

    spelling_starts = np.flatnonzero(starts_spelling)
    spelling_cell = order[spelling_starts]
    spelling_candidate = np.cumsum(starts_candidate)[spelling_starts] - 1
    spelling_weight = np.add.reduceat(texts.weight[sorted_text], spelling_starts)
    spelling_weight += majority.is_majority(np.add.reduceat(text_heads[sorted_text], spelling_starts))
    best_rank = np.minimum.reduceat(order, spelling_starts) - cells.first_in_slot[cells.slot[spelling_cell]]
    best_spelling = argmax_by_group(spelling_weight - _RANK_PENALTY * best_rank, spelling_candidate)
    candidate_cell = spelling_cell[best_spelling]

    support = sparse.csr_matrix(
        (np.ones(len(order), np.int8), sorted_text, offsets_of(run_lengths(starts_candidate))),
        shape=(len(candidate_cell), len(texts.weight)),
    )
    # Sorting by the earliest cell keeps the slots in order, and ranks a slot's candidates by their best text.
    earliest_cell = np.minimum.reduceat(order, np.flatnonzero(starts_candidate))
    by_best_text = np.argsort(earliest_cell, kind="stable")
    return candidate_cell[by_best_text], support[by_best_text]


def _sort_cells(
    cells: _Cells, words: Words, word_form: Array, is_last_resort: Array
) -> tuple[Array, Array, Array]:
    """Sort the cells by slot, then by word, then by spelling, with the preferred texts first.

    Returns:
        The order of the cells, and two masks over the sorted cells. The first marks where a new candidate
        starts, and the second where a new spelling does.
    """
    # Words and forms are numbered from 1. The position of a gap, -1, picks the appended 0.
    word = np.append(words.ids + 1, 0)[cells.word_position]
    form = np.append(word_form + 1, 0)[cells.word_position]
    word_count = len(words.vocabulary) + 1
    form_count = int(word_form.max(initial=0)) + 2

    # The four sort keys are the digits of one integer, which sorts faster than four arrays do.
    candidate_key = cells.slot * word_count + word
    spelling_key = candidate_key * form_count + form
    goes_last = is_last_resort[cells.text] & (word > 0)
    order = np.argsort(spelling_key * 2 + goes_last, kind="stable")
    return order, run_heads(candidate_key[order]), run_heads(spelling_key[order])


def _similarity_within_slots(vectors: Array, slot: Array, word_id: Array) -> sparse.csr_matrix:
    """Return the cosine, or 0 if it is negative, between the spelling vectors of every two words in a slot.

    `slot` and `word_id` have the shape (candidates,), and the result has (candidates, candidates).
    """
    candidates_per_slot = np.bincount(slot)
    left = owners(candidates_per_slot[slot])
    right = ranges(offsets_of(candidates_per_slot)[slot], candidates_per_slot[slot])
    is_word_pair = (left < right) & (word_id[left] != _GAP) & (word_id[right] != _GAP)
    left, right = left[is_word_pair], right[is_word_pair]

    cosine = np.einsum("ij,ij->i", vectors.take(word_id[left], axis=0), vectors.take(word_id[right], axis=0))
    row_starts = offsets_of(np.bincount(left, minlength=len(slot)))
    upper_triangle = sparse.csr_matrix((np.maximum(cosine, 0), right, row_starts), (len(slot), len(slot)))
    return upper_triangle + upper_triangle.T
