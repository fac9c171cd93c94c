"""What every two texts of a task share, for a whole stack of tasks at once.

A *stack* is a T × m array of text numbers: T tasks with m texts each. A feature (an n-gram) of a
task is packed into one uint64 as task | feature | item, so a single sort brings equal features
together, and the rest is matrix products.
"""

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import (
    MIXER,
    Array,
    offsets_of,
    owners,
    ranges,
    ratio,
    run_heads,
    run_lengths,
)
from hrrasa_spark.fields.text.words import Words

_LONGEST_NGRAM = 4
_DENSE_CELLS = 2**21  # how much of the features × texts matrix is dense at a time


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

        `keys` is sorted and `counts` is items × m. Each task's rows are padded to whole tiles of one
        height, so that one batched product serves tasks with any number of features.
        """
        m = counts.shape[1]
        height = max(64, 4 * m)
        starts = np.flatnonzero(run_heads(keys >> self.item_bits))
        first_keys = np.arange(self.tasks, dtype=np.uint64) << self.task_shift
        rows = np.diff(np.searchsorted(keys[starts], first_keys), append=len(starts))
        tiles = -(-rows // height)
        tile_task = owners(tiles)
        row_sizes = np.zeros(len(tile_task) * height, np.int64)
        row_sizes[ranges(offsets_of(tiles)[:-1] * height, rows)] = np.diff(starts, append=len(keys))
        pointers = offsets_of(row_sizes)
        items = (keys & self.item_mask).astype(np.int32)

        gram = np.zeros((self.tasks, m, m))
        step = max(1, _DENSE_CELLS // (height * m))
        for tile in range(0, len(tile_task), step):
            window = pointers[tile * height : (tile + step) * height + 1]
            chosen = items[window[0] : window[-1]]
            features = sparse.csr_matrix(
                (np.ones(len(chosen), counts.dtype), chosen, (window - window[0]).astype(np.int32)),
                shape=(len(window) - 1, len(counts)),
            )
            x = (features @ counts).reshape(-1, height, m)
            task = tile_task[tile : tile + step]
            heads = np.flatnonzero(run_heads(task))
            gram[task[heads]] += np.add.reduceat(x.transpose(0, 2, 1) @ x, heads, dtype=np.float64)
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
    identity = np.eye(m, dtype=np.float32)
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
