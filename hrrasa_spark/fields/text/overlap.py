"""What every two texts of a task share, for a whole stack of tasks at once.

A *stack* is a T × m array of text numbers: T tasks with m texts each. A feature (an n-gram) of a
task is packed into one uint64 as task | feature | item, so a single sort brings equal features
together, and the rest is matrix products.
"""

import numpy as np

from hrrasa_spark.core.arrays import (
    MIXER,
    Array,
    owners,
    ranges,
    ratio,
    run_heads,
    run_lengths,
    slices,
)
from hrrasa_spark.fields.text.words import Words

_LONGEST_NGRAM = 4
_DENSE_CELLS = 2**18  # how much of the features × texts matrix is dense at a time


class Keys:
    """The bit layout task | feature | item. The feature gets the bits that the others leave."""

    def __init__(self, tasks: int, items: int) -> None:
        self.tasks = tasks
        self.item_bits = np.uint64(items.bit_length())
        self.task_shift = np.uint64(64 - tasks.bit_length())
        self.item_mask = np.uint64(2 ** int(self.item_bits) - 1)
        self.feature_mask = np.uint64(2 ** int(self.task_shift) - 1) ^ self.item_mask

    def frame(self, task: Array, item: Array) -> Array:
        """Keys whose feature is still to be filled in."""
        return (task.astype(np.uint64) << self.task_shift) | item.astype(np.uint64)

    def gram(self, keys: Array, counts: Array) -> Array:
        """XᵀX for each task (T × m × m), where a feature's row of X sums `counts[item]` over its keys.

        `keys` is sorted and `counts` is items × m, of an unsigned type that holds any such sum. Several
        counts are then added at once, side by side in a uint64, and a row is a difference of running sums.
        Each task's rows are padded to whole tiles of one height, so that one batched product serves tasks
        with any number of features.
        """
        m, gram = counts.shape[1], np.zeros((self.tasks, counts.shape[1], counts.shape[1]))
        lanes = np.zeros((len(counts), -(-m // 4) * 4), counts.dtype)
        lanes[:, :m] = counts
        starts = np.append(np.flatnonzero(run_heads(keys >> self.item_bits)), len(keys))
        first_keys = np.searchsorted(keys, np.arange(self.tasks, dtype=np.uint64) << self.task_shift)
        first_rows = np.searchsorted(starts, np.append(first_keys, len(keys)))
        usual = len(starts) / self.tasks
        height = int(min(max(np.sqrt(32 * usual), 4 * m), 2 * usual)) + 1
        tiles = -(-np.diff(first_rows) // height)
        tile_task = owners(tiles)
        tile_rows = first_rows[tile_task] + height * ranges(0, tiles)

        for some in slices(np.full(len(tile_task), height * m), _DENSE_CELLS):
            task = tile_task[some]
            rows = np.minimum(tile_rows[some, None] + np.arange(1, height + 1), first_rows[task + 1, None])
            low = starts[tile_rows[some.start]]
            ends = starts.take(rows.ravel()) - low
            items = (keys[low : low + ends[-1]] & self.item_mask).view(np.int64)
            running = lanes.view(np.uint64).take(items, axis=0).cumsum(axis=0).take(ends - 1, axis=0)
            running[1:] -= running[:-1].copy()
            x = (
                running.view(counts.dtype)
                .astype(np.result_type(counts, np.float32))
                .reshape(len(task), height, -1)
            )
            heads = np.flatnonzero(run_heads(task))
            gram[task[heads]] += np.add.reduceat(
                (x.transpose(0, 2, 1) @ x)[:, :m, :m], heads, dtype=np.float64
            )
        return gram


def gleu(words: Words, stack: Array) -> Array:
    """Sentence GLEU of every two texts in each task (T × m × m), as NLTK computes it.

    GLEU(a, b) = shared 1- to 4-grams / the larger of the two n-gram counts, and 0 for two empty texts.
    """
    tasks, m = stack.shape
    words = words.take(stack.ravel())
    layout = Keys(tasks, m)
    keys = np.sort(_ngram_keys(words, layout, m))

    # An n-gram that both texts hold twice is shared twice: its second copy is a feature of its own.
    heads = run_heads(keys)
    again = np.flatnonzero(~heads)
    copies = keys[again]
    copy_number = ranges(1, run_lengths(run_heads(copies))).astype(np.uint64)
    copies ^= (copy_number * MIXER) & layout.feature_mask
    identity = np.eye(m, dtype=np.uint16)
    shared = layout.gram(keys[heads], identity) + layout.gram(np.sort(copies), identity)

    total = np.diagonal(shared, axis1=1, axis2=2)
    return ratio(shared, np.maximum(total[:, :, None], total[:, None, :]))


def _ngram_keys(words: Words, layout: Keys, m: int) -> Array:
    lengths = words.lengths
    frames = np.repeat(layout.frame(*np.divmod(np.arange(len(lengths)), m)), lengths)
    word = ngram = words.hashes[words.ids]
    keys = [frames | (word & layout.feature_mask)]
    for more in range(1, _LONGEST_NGRAM):
        ngram = ngram[:-1] * MIXER + word[more:]
        head = frames[: len(ngram)]
        keys.append((head | (ngram & layout.feature_mask))[head == frames[more:]])
    return np.concatenate(keys)
