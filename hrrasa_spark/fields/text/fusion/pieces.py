"""Cutting each task's texts at places that correspond, so that the pieces can be aligned each alone."""

from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, run_heads
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.overlap import Keys
from hrrasa_spark.fields.text.words import Words

_PIECE_WORDS = 48
_MOST_DRIFT = 12  # words, so that no stretch of a piece is much longer than its first


class Pieces(NamedTuple):
    """In reading order. A piece has a stretch, which may be empty, of every text of its task."""

    task: Array  # by piece
    text: Array  # by stretch
    starts: Array  # by stretch: its first word
    lengths: Array


def at_agreements(words: Words, sizes: Array) -> Pieces:
    """Cut before each word that every text has just once, beside the same word and in about the same place.

    Here `the` is no cut, since the third text has it twice, nor `leaves`, whose neighbours differ:

        the fairy leaves at | nine | sharp
        the ferry leaves    | nine | sharp
        the the   leaves at | nine | sharp
    """
    first, text = offsets_of(sizes), owners(words.lengths)
    layout = Keys(len(sizes), len(text))
    keys = layout.frame(owners(sizes).take(text), np.arange(len(text)))
    keys |= (words.ids.astype(np.uint64) << layout.item_bits) & layout.feature_mask
    keys.sort()
    bounds = np.append(np.flatnonzero(run_heads(keys >> layout.item_bits)), len(keys))
    task = (keys.take(bounds[:-1]) >> layout.task_shift).view(np.int64)
    found = np.flatnonzero(np.diff(bounds) == sizes.take(task))
    task, size = task[found], sizes[task[found]]
    at = (keys.take(ranges(bounds[found], size)) & layout.item_mask).view(np.int64)

    def only(is_met: Array) -> tuple[Array, Array, Array]:
        """The words for which it is in every text."""
        is_kept = np.bincount(owners(size)[~is_met], minlength=len(size)) == 0
        return task[is_kept], size[is_kept], at[np.repeat(is_kept, size)]

    task, size, at = only(text.take(at) == ranges(first[task], size))

    def spread(values: Array) -> Array:
        """From those in the first text."""
        return np.abs(values - np.repeat(values[offsets_of(size)[:-1]], size))

    def alike(values: Array) -> Array:
        return np.repeat(np.bincount(owners(size), spread(values) > 0, len(size)) == 0, size)

    start, end = (words.offsets.take(text.take(at) + more) for more in (0, 1))
    before = np.where(at > start, words.ids.take(at - 1), -1)
    after = np.where(at + 1 < end, words.ids.take(at + 1, mode="clip"), -1)
    task, size, at = only((alike(before) | alike(after)) & (spread(at - start) <= _MOST_DRIFT))

    passed = offsets_of(np.bincount(at, minlength=len(text)))  # cuts must not cross
    task, size, at = only(spread(passed.take(at) - passed.take(words.offsets.take(text.take(at)))) == 0)

    counts = np.bincount(task, minlength=len(sizes)) + 1
    cuts = np.sort(np.concatenate([words.offsets, at]))  # text by text
    task = owners(counts)
    text = ranges(first[task], sizes[task])
    which = offsets_of(np.repeat(counts, sizes)).take(text) + np.repeat(ranges(0, counts), sizes[task])
    return Pieces(task, text, cuts.take(which), np.diff(cuts).take(which))


def within_length(words: Words, sizes: Array) -> Pieces:
    """Cut a long task even where its texts never all agree, so that its cost grows with its length."""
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
    return Pieces(task, text, starts, lengths)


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
