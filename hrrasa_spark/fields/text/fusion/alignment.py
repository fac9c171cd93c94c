"""Progressive word alignment of each task's answers, many tasks at a time.

A task's first text makes one *slot* per word. Each further text is laid against the slots so that the
sum of its words' likeness to the words already there is greatest, and a word that finds no place opens
a new slot. Likeness is a dot product of small spelling vectors, so a slot is just the sum of its words'
vectors. Every number is an integer: the result does not depend on which tasks share a batch.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from hrrasa_spark.core.arrays import MIXER, Array, offsets_of, owners, ranges, ratio, run_heads, slices
from hrrasa_spark.fields.text.fusion import pieces
from hrrasa_spark.fields.text.vectors import folded
from hrrasa_spark.fields.text.words import Words

_DIMENSIONS = 48
_LENGTH = 16  # of a spelling vector, before rounding
_ANY_TWO_WORDS = 10  # squared, the likeness of unrelated words: a substitution beats two gaps
_CELLS = 400_000  # tasks × slots × words in one table

# By word, its slot, numbered through the batch in reading order. By task, how many slots it has.
Slots = tuple[Array, Array]
Aligner = Callable[[Words, Array, Array], Slots]


def spelling_vectors(words: Words) -> Array:
    """A short vector of unit length for each word of the vocabulary."""
    vectors = folded(words, _DIMENSIONS - 1).toarray()
    return ratio(vectors, np.linalg.norm(vectors, axis=1, keepdims=True))


def align(words: Words, sizes: Array, votes: Array, vectors: Array) -> Slots:
    """`words` holds each task's `sizes` texts, best first, and `votes` weighs each. `vectors` is by word.

    Aligning costs the square of a length, so tasks are cut up first. Most texts are the same within a
    short piece, and those are aligned once.
    """
    rounded = np.full((len(vectors) + 1, _DIMENSIONS), _ANY_TWO_WORDS, np.float32)
    rounded[:-1, 1:], rounded[-1] = np.rint(vectors * _LENGTH), 0
    short = partial(_in_pieces, pieces.within_length, partial(_by_length, rounded))
    return _in_pieces(pieces.at_agreements, partial(_once, short), words, sizes, votes)


def _in_pieces(
    cut: Callable[[Words, Array], pieces.Pieces], then: Aligner, words: Words, sizes: Array, votes: Array
) -> Slots:
    task, text, starts, lengths = cut(words, sizes)
    if len(task) == len(sizes):
        return then(words, sizes, votes)
    at, slot = ranges(starts, lengths), np.empty(len(words.ids), np.int64)
    slot[at], counts = then(
        replace(words, ids=words.ids.take(at), offsets=offsets_of(lengths)), sizes[task], votes[text]
    )
    return slot, np.bincount(task, counts).astype(np.int64)


def _once(then: Aligner, words: Words, sizes: Array, votes: Array) -> Slots:
    """A task's equal texts go as one, with all their votes."""
    task = owners(sizes)
    leader = pd.factorize(words.fingerprints() + task.astype(np.uint64) * MIXER)[0]
    leaders = np.flatnonzero(run_heads(np.maximum.accumulate(leader)))
    distinct = words.take(leaders)
    slot, counts = then(distinct, np.bincount(task[leaders]), np.bincount(leader, votes))
    return slot.take(ranges(distinct.offsets[leader], words.lengths)), counts


def _by_length(vectors: Array, words: Words, sizes: Array, votes: Array) -> Slots:
    first, lengths = offsets_of(sizes)[:-1], words.lengths
    votes = np.ceil(15.5 * votes / np.repeat(np.maximum.reduceat(votes, first), sizes)).astype(np.float32)
    place, counts = ranges(0, lengths), np.maximum.reduceat(lengths, first)
    open_tasks = np.flatnonzero(sizes > 1)
    open_tasks = open_tasks[np.argsort(counts[open_tasks])]
    for some in slices((counts[open_tasks] + 6) ** 2, _CELLS):
        alike = open_tasks[some]
        texts = ranges(first[alike], sizes[alike])
        at = ranges(words.offsets[texts], lengths[texts])
        own = vectors.take(np.append(words.ids[at], -1), axis=0)
        place[at], counts[alike] = _align_alike(own, lengths[texts], sizes[alike], votes[texts])
    return place + np.repeat(offsets_of(counts)[:-1], np.add.reduceat(lengths, first)), counts


def _align_alike(vectors: Array, lengths: Array, sizes: Array, votes: Array) -> tuple[Array, Array]:
    """Align tasks of about one length. A slot is known by the position of the word that opened it.

    `vectors` has a last row of zeros, for no word.
    """
    nothing = len(vectors) - 1
    profiles = vectors * np.append(np.repeat(votes, lengths), np.float32(0))[:, None]
    starts, first = offsets_of(lengths), offsets_of(sizes)[:-1]
    slot_of = np.arange(nothing + 1)

    def padded(texts: Array) -> Array:
        steps = np.arange(max(lengths[texts].max(), 1))
        return np.where(steps < lengths[texts, None], starts[texts, None] + steps, nothing)

    order = padded(first)
    for turn in range(1, sizes.max()):
        tasks = np.flatnonzero(sizes > turn)
        slots, text = order[tasks], padded(first[tasks] + turn)
        match = _best_path(profiles.take(slots, axis=0) @ vectors.take(text, axis=0).transpose(0, 2, 1))
        placed = match >= 0
        joined = np.take_along_axis(slots, match, axis=1)[placed]
        slot_of[text[placed]] = joined
        profiles[joined] = profiles.take(joined, axis=0) + profiles.take(text[placed], axis=0)

        # A word without a slot opens one after the slot of the last word that found one.
        both = np.hstack([slots, np.where(placed, nothing, text)])
        after = np.maximum.accumulate(match, axis=1)
        keys = np.hstack([np.broadcast_to(np.arange(slots.shape[1]), slots.shape), after])
        keys = np.where(both == nothing, both.shape[1], keys).astype(np.int16)
        width = max(order.shape[1], (both != nothing).sum(axis=1).max())
        order = np.pad(order, ((0, 0), (0, width - order.shape[1])), constant_values=nothing)
        order[tasks] = np.take_along_axis(both, np.argsort(keys, kind="stable")[:, :width], axis=1)

    place = np.zeros(nothing + 1, np.int64)
    place[order] = np.arange(order.shape[1])
    return place[slot_of[:-1]], (order != nothing).sum(axis=1)


def _best_path(gains: Array) -> Array:
    """For gains of tasks × slots × words, each word's slot, or -1, on the rising path that gains most."""
    tasks, slots, words = gains.shape
    best = np.zeros((words + 1, slots + 1, tasks), np.int32)
    best[1:, 1:] = gains.transpose(2, 1, 0)

    # The cells of an anti-diagonal do not depend on each other, and lie a fixed stride apart.
    flat = best.reshape(-1, tasks)
    for diagonal in range(2, slots + words + 1):
        low = diagonal + max(1, diagonal - slots) * slots
        high = diagonal + min(words, diagonal - 1) * slots + 1
        cells = flat[low:high:slots]
        cells += flat[low - slots - 2 : high - slots - 2 : slots]
        np.maximum(cells, flat[low - 1 : high - 1 : slots], out=cells)
        np.maximum(cells, flat[low - slots - 1 : high - slots - 1 : slots], out=cells)

    match = np.full((tasks, words), -1)
    every, limit = np.arange(tasks), np.full(tasks, slots)
    for word in range(words, 0, -1):
        total = best[word, limit, every]
        placed = total > best[word - 1, limit, every]
        slot = (best[word] < total).sum(axis=0, dtype=np.int16) - 1
        match[:, word - 1] = np.where(placed, slot, -1)
        limit = np.where(placed, slot, limit)
    return match
