"""Progressive word alignment of each task's answers, many tasks at a time.

A task's first text makes one *slot* per word. Each further text is laid against the slots so that the
sum of its words' likeness to the words already there is greatest, and a word that finds no place opens
a new slot. Likeness is a dot product of small spelling vectors, so a slot is just the sum of its words'
vectors. Every number is an integer: the result does not depend on which tasks share a batch.
"""

from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, ratio, slices
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.vectors import folded
from hrrasa_spark.fields.text.words import Words

_DIMENSIONS = 48
_LENGTH = 16  # of a spelling vector, before rounding
_ANY_TWO_WORDS = 10  # squared, the likeness of unrelated words: a substitution beats two gaps
_PIECE_WORDS = 48
_CELLS = 400_000  # tasks × slots × words in one table


def spelling_vectors(words: Words) -> Array:
    """A short vector of unit length for each word of the vocabulary."""
    vectors = folded(words, _DIMENSIONS - 1).toarray()
    return ratio(vectors, np.linalg.norm(vectors, axis=1, keepdims=True))


def align(words: Words, sizes: Array, votes: Array) -> tuple[Array, Array]:
    """The slot of every word, numbered through the batch in reading order, and each task's slot count.

    `words` holds each task's `sizes` texts, best first. `votes`, from 0 to 1, weighs each text.
    """
    vectors = np.full((len(words.vocabulary), _DIMENSIONS), _ANY_TWO_WORDS, np.float32)
    vectors[:, 1:] = np.rint(spelling_vectors(words) * _LENGTH)
    votes = np.ceil(votes * 15.5).astype(np.float32)
    pieces = _in_pieces(words, sizes)
    sizes, first = sizes[pieces.task], offsets_of(sizes[pieces.task])[:-1]
    longest = np.maximum.reduceat(pieces.lengths, first)
    place, slots = np.zeros(len(words.ids), np.int64), np.zeros(len(sizes), np.int64)

    by_length = np.argsort(longest)
    for some in slices((longest[by_length] + 4) ** 2, _CELLS):
        alike = by_length[some]
        texts = ranges(first[alike], sizes[alike])
        at = ranges(pieces.starts[texts], pieces.lengths[texts])
        place[at], slots[alike] = _align_alike(
            vectors.take(words.ids[at], axis=0),
            pieces.lengths[texts],
            sizes[alike],
            votes[pieces.text[texts]],
        )
    place[ranges(pieces.starts, pieces.lengths)] += np.repeat(
        offsets_of(slots)[owners(sizes)], pieces.lengths
    )
    return place, np.bincount(pieces.task, slots).astype(np.int64)


class _Pieces(NamedTuple):
    """Tasks, or stretches of long ones, that are aligned each alone. A piece has all its task's texts."""

    task: Array  # by piece
    text: Array  # by text of each piece
    starts: Array  # likewise: its first word
    lengths: Array


def _in_pieces(words: Words, sizes: Array) -> _Pieces:
    """Aligning costs the square of a length, so a long task is cut, and then costs its length."""
    first = offsets_of(sizes)
    counts = np.maximum(words.lengths[first[:-1]] // _PIECE_WORDS, 1)
    task = owners(counts)
    text, bounds = ranges(first[task], sizes[task]), offsets_of(counts * sizes)
    starts, lengths = words.offsets[text], words.lengths[text]
    for long in np.flatnonzero(counts > 1):
        cuts = _cuts(
            CodedTexts.of(words.take(np.arange(first[long], first[long + 1]))).strings(), counts[long]
        )
        starts[bounds[long] : bounds[long + 1]] += cuts[:-1].ravel()
        lengths[bounds[long] : bounds[long + 1]] = np.diff(cuts, axis=0).ravel()
    return _Pieces(task, text, starts, lengths)


def _cuts(texts: Array, pieces: int) -> Array:
    """(Pieces + 1) × texts: places that correspond, where the most texts have the first one's very words."""
    size = len(texts[0])
    places, agreed = np.zeros((size + 1, len(texts)), np.int64), np.zeros(size + 1)
    for number, text in enumerate(texts):
        runs = Levenshtein.editops(texts[0], text, score_hint=size // 8).as_matching_blocks()
        ours, theirs, lengths = np.array([(0, 0, 0), *((run.a, run.b, run.size) for run in runs)]).T
        xs, ys = [np.stack([each, each + lengths], axis=1).ravel() for each in (ours, theirs)]
        places[:, number] = np.interp(np.arange(size + 1), xs, ys).round()
        agreed[ranges(ours + 2, np.maximum(lengths - 3, 0))] += 1  # two words into a run, from either end
    near = (np.arange(1, pieces) * size // pieces)[:, None] + np.arange(-_PIECE_WORDS // 4, _PIECE_WORDS // 4)
    chosen = np.take_along_axis(near, agreed[near].argmax(axis=1)[:, None], axis=1)[:, 0]
    return np.vstack([np.zeros(len(texts), np.int64), places[chosen], list(map(len, texts))])


def _align_alike(vectors: Array, lengths: Array, sizes: Array, votes: Array) -> tuple[Array, Array]:
    """Align tasks of about one length. A slot is known by the position of the word that opened it."""
    nothing = len(vectors)
    vectors = np.vstack([vectors, np.zeros((1, _DIMENSIONS), np.float32)])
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
