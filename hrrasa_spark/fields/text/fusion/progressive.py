"""Progressive alignment of each task's texts by dynamic programming, for many tasks at once.

A task's first text opens one slot for each of its words. Each further text is then aligned with the slots,
keeping the order of both, so as to maximise the sum over its matched words of

    gain(slot, word) = Σ weight(u) × (c + cos(u, word)),   over the words u that are already in the slot.

Here weight(u) is the weight of u's text, cos compares vectors of character n-grams, and c is a positive
constant. A gap costs nothing, and a word that is matched with no slot opens a new one:

    first text    the | fairy | leaves | nine
    second text   the | ferry | leaves | at | nine      `ferry` joins `fairy`, and `at` opens a slot

The gain is a dot product, so a slot needs only its *profile*, the weighted sum of its words' vectors. Vectors
and weights are rounded to integers. All sums are then exact, and the result does not depend on which tasks
share a batch. The recurrence is that of Needleman and Wunsch (1970), with no gap penalty.
"""

from dataclasses import dataclass

import numpy as np

from hrrasa_spark.core.arrays import Array, offsets_of, ranges, ratio, slices
from hrrasa_spark.fields.text.vectors import folded
from hrrasa_spark.fields.text.words import Words

# A word's character n-grams are hashed into this many numbers. The fitted parameters assume this value.
_SPELLING_DIMENSIONS = 47
# A unit vector is stretched to this length before it is rounded to integers.
_VECTOR_LENGTH = 16
# Every vector gets one more coordinate with this value, which makes c = (10 / 16)². Two unrelated words then
# gain something from sharing a slot, so a substitution is preferred to a deletion and an insertion.
_SHARED_COORDINATE = 10
# Weights are scaled to this maximum and rounded up, to integers from 1 to 16. The half keeps the heaviest
# text away from a boundary of the rounding.
_MAX_WEIGHT = 15.5
# Tasks are aligned in groups whose tables have about this many cells in all, which bounds the memory.
_CELLS_AT_ONCE = 400_000
# In that estimate, a task's table is taken to be this much longer and wider than its longest text.
_TABLE_MARGIN = 6
_UNMATCHED = -1


@dataclass(frozen=True)
class WeightedTexts:
    """The texts of many tasks, in order of task. Within a task the best text is first.

    Attributes:
        words: The words of all the texts, end to end.
        texts_per_task: (tasks,) The number of texts that the task has.
        weight: (texts,) The text's weight. Only the ratios within a task matter.
    """

    words: Words
    texts_per_task: Array
    weight: Array


@dataclass(frozen=True)
class Alignment:
    """An assignment of words to slots. Slots are numbered through all the tasks, in reading order."""

    word_slot: Array  # (words,)
    slots_per_task: Array  # (tasks,)


def spelling_vectors(words: Words) -> Array:
    """Return a unit vector of character n-grams for each distinct word: (vocabulary, dimensions)."""
    vectors = folded(words, _SPELLING_DIMENSIONS).toarray()
    return ratio(vectors, np.linalg.norm(vectors, axis=1, keepdims=True))


def align_progressively(texts: WeightedTexts, unit_vectors: Array) -> Alignment:
    """Align the texts of every task, given the `spelling_vectors` of their vocabulary."""
    words, texts_per_task = texts.words, texts.texts_per_task
    first_text = offsets_of(texts_per_task)[:-1]
    lengths = words.lengths
    vectors = _integer_vectors(unit_vectors)
    weights = _integer_weights(texts)

    # These starting values are already right for a task that has one text.
    slot_in_task = ranges(0, lengths)
    slots_per_task = np.maximum.reduceat(lengths, first_text)

    # The tasks of a group are padded to one length, so those of similar lengths go together.
    tasks = np.flatnonzero(texts_per_task > 1)
    tasks = tasks[np.argsort(slots_per_task[tasks])]
    for group in slices((slots_per_task[tasks] + _TABLE_MARGIN) ** 2, _CELLS_AT_ONCE):
        group_tasks = tasks[group]
        group_texts = ranges(first_text[group_tasks], texts_per_task[group_tasks])
        group_words = ranges(words.offsets[group_texts], lengths[group_texts])
        ids_and_padding = np.append(words.ids[group_words], -1)
        slot_in_task[group_words], slots_per_task[group_tasks] = _align_group(
            vectors.take(ids_and_padding, axis=0),
            lengths[group_texts],
            texts_per_task[group_tasks],
            weights[group_texts],
        )

    words_per_task = np.add.reduceat(lengths, first_text)
    first_slot = offsets_of(slots_per_task)[:-1]
    return Alignment(slot_in_task + np.repeat(first_slot, words_per_task), slots_per_task)


def _integer_vectors(unit_vectors: Array) -> Array:
    """Round the vectors, add the shared coordinate, and append a row of zeros that stands for padding.

    The integers are held as float32, for which NumPy has a fast matrix product.
    """
    vectors = np.zeros((len(unit_vectors) + 1, _SPELLING_DIMENSIONS + 1), np.float32)
    vectors[:-1, 0] = _SHARED_COORDINATE
    vectors[:-1, 1:] = np.rint(unit_vectors * _VECTOR_LENGTH)
    return vectors


def _integer_weights(texts: WeightedTexts) -> Array:
    """Round each text's weight to a small integer, relative to the heaviest text of its task."""
    heaviest = np.maximum.reduceat(texts.weight, offsets_of(texts.texts_per_task)[:-1])
    scaled = _MAX_WEIGHT * texts.weight / np.repeat(heaviest, texts.texts_per_task)
    return np.ceil(scaled).astype(np.float32)


def _align_group(
    vectors: Array, lengths: Array, texts_per_task: Array, weights: Array
) -> tuple[Array, Array]:
    """Align a group of tasks side by side. Each turn of the loop adds the next text of every task.

    While slots are still being inserted, a slot is identified by the position of the word that opened it.

    Args:
        vectors: (words + 1, dimensions) The vector of each word of the texts, and then zeros for padding.
        lengths: (texts,) The number of words in each text.
        texts_per_task: (tasks,) The number of texts in each task.
        weights: (texts,) The integer weight of each text.

    Returns:
        The slot of each word, counted from the start of its task, and the number of slots in each task.
    """
    padding = len(vectors) - 1
    first_word = offsets_of(lengths)
    first_text = offsets_of(texts_per_task)[:-1]

    def padded_words(texts: Array) -> Array:
        """Return the positions of the words of these texts, with the shape (texts, greatest length)."""
        columns = np.arange(max(lengths[texts].max(), 1))
        return np.where(columns < lengths[texts, None], first_word[texts, None] + columns, padding)

    # Every word starts as a slot of its own. `slot_order` lists each task's slots in reading order.
    word_slot = np.arange(padding + 1)
    word_weight = np.append(np.repeat(weights, lengths), np.float32(0))
    profiles = vectors * word_weight[:, None]
    slot_order = padded_words(first_text)  # (tasks, slots)

    for turn in range(1, texts_per_task.max()):
        tasks = np.flatnonzero(texts_per_task > turn)
        slots = slot_order[tasks]
        words = padded_words(first_text[tasks] + turn)
        gains = vectors.take(words, axis=0) @ profiles.take(slots, axis=0).transpose(0, 2, 1)
        matched_column = _trace_back(_best_totals(gains))

        is_matched = matched_column != _UNMATCHED
        matched_words = words[is_matched]
        matched_slots = np.take_along_axis(slots, matched_column, axis=1)[is_matched]
        word_slot[matched_words] = matched_slots
        profiles[matched_slots] = profiles.take(matched_slots, axis=0) + profiles.take(matched_words, axis=0)

        new_slots = np.where(is_matched, padding, words)
        extended = _insert_slots(slots, new_slots, matched_column, padding)
        extra_columns = extended.shape[1] - slot_order.shape[1]
        slot_order = np.pad(slot_order, ((0, 0), (0, extra_columns)), constant_values=padding)
        slot_order[tasks] = extended

    slot_column = np.zeros(padding + 1, np.int64)
    slot_column[slot_order] = np.arange(slot_order.shape[1])
    return slot_column[word_slot[:-1]], (slot_order != padding).sum(axis=1)


def _insert_slots(slots: Array, new_slots: Array, matched_column: Array, padding: int) -> Array:
    """Insert each new slot just after the slot of the last matched word that comes before it in its text.

    `slots` has the shape (tasks, slots), and the other two arrays (tasks, words). The result has a row for
    each task, with the padding at its end, and is at least as wide as `slots`.
    """
    all_slots = np.hstack([slots, new_slots])
    old_columns = np.broadcast_to(np.arange(slots.shape[1]), slots.shape)
    last_matched_column = np.maximum.accumulate(matched_column, axis=1)
    sort_keys = np.hstack([old_columns, last_matched_column])
    is_padding = all_slots == padding
    # NumPy's stable sort is a radix sort for 16-bit keys, which is its fastest.
    sort_keys = np.where(is_padding, all_slots.shape[1], sort_keys).astype(np.int16)
    width = max(slots.shape[1], (~is_padding).sum(axis=1).max())
    return np.take_along_axis(all_slots, np.argsort(sort_keys, kind="stable")[:, :width], axis=1)


def _best_totals(gains: Array) -> Array:
    """Fill the table of the dynamic programme: (tasks, words, slots) → (words + 1, slots + 1, tasks).

    best[w, s] is the greatest total gain from aligning the first w words with the first s slots:

        best[w, s] = max(best[w - 1, s - 1] + gain(s, w), best[w, s - 1], best[w - 1, s])
    """
    tasks, words, slots = gains.shape
    best = np.zeros((words + 1, slots + 1, tasks), np.int32)
    best[1:, 1:] = gains.transpose(1, 2, 0)

    # The cells of an anti-diagonal, where w + s is constant, do not depend on each other. In the flattened
    # table the cell (w, s) is at (w + s) + w × slots, so an anti-diagonal is a slice with the step `slots`.
    flat = best.reshape(-1, tasks)
    one_slot, one_word = 1, slots + 1
    one_of_each = one_slot + one_word
    for diagonal in range(2, slots + words + 1):
        start = diagonal + max(1, diagonal - slots) * slots
        stop = diagonal + min(words, diagonal - 1) * slots + 1
        cells = flat[start:stop:slots]
        cells += flat[start - one_of_each : stop - one_of_each : slots]
        np.maximum(cells, flat[start - one_slot : stop - one_slot : slots], out=cells)
        np.maximum(cells, flat[start - one_word : stop - one_word : slots], out=cells)
    return best


def _trace_back(best: Array) -> Array:
    """Read the best alignment out of the table of `_best_totals`, from the last word to the first.

    The result has the shape (tasks, words), and holds the column of each word's slot, or `_UNMATCHED`.
    """
    words, slots, tasks = best.shape[0] - 1, best.shape[1] - 1, best.shape[2]
    matched_column = np.full((tasks, words), _UNMATCHED)
    every_task = np.arange(tasks)
    free_slots = np.full(tasks, slots)
    for word in range(words, 0, -1):
        total = best[word, free_slots, every_task]
        is_matched = total > best[word - 1, free_slots, every_task]
        # A row of the table never falls, and the word's slot is the one at which it first reaches the total.
        column = (best[word] < total).sum(axis=0, dtype=np.int16) - 1
        matched_column[:, word - 1] = np.where(is_matched, column, _UNMATCHED)
        free_slots = np.where(is_matched, column, free_slots)
    return matched_column
