"""Multiply sparse count vectors within many small tasks at once, with a sort and dense matrix products.

GLEU and the built-in encoder both need the Gram matrix XᵀX of every task, where X has a row for each
feature (an n-gram) and a column for each of the task's m texts:

              text 0   text 1
    "the"        1        1                  | 2  1 |
    "cat"        1        0          XᵀX  =  |      |
    "dog"        0        1                  | 1  2 |

A batch has thousands of tasks, each with features of its own, so a product for each task would spend its
time in Python. Instead, each occurrence of a feature becomes one uint64 key, with the bits

    task | feature | item

where the item says which texts the occurrence counts for. One sort of the keys brings together each
task's features, and each feature's occurrences. A run of keys with the same task and feature is then one
row of X. The rows are cut into tiles of equal height, and one batched product multiplies many tiles.
"""

import numpy as np

from hrrasa_spark.core.arrays import Array, owners, ranges, run_heads, slices

# About this many cells of X are dense at a time, which is 1 MiB of float32.
_DENSE_CELLS = 2**18
# These two set the height of a tile, as `_tile_height` explains. They are tuning for speed alone.
_TILE_OVERHEAD = 32
_LEAST_TILE_ROWS_PER_TEXT = 4


class Keys:
    """The bit layout `task | feature | item` of a uint64 key, for given numbers of tasks and items.

    The task takes the highest bits and the item the lowest, as few as they need. The feature gets the rest.

    Attributes:
        tasks: The number of tasks.
        item_bits: How many bits the item has. Shifting a key right by them leaves its task and feature.
        task_shift: Shifting a key right by this leaves its task.
        item_mask: The bits of the item.
        feature_mask: The bits of the feature.
    """

    def __init__(self, tasks: int, items: int) -> None:
        self.tasks = tasks
        self.item_bits = np.uint64(items.bit_length())
        self.task_shift = np.uint64(64 - tasks.bit_length())
        self.item_mask = np.uint64(2 ** int(self.item_bits) - 1)
        self.feature_mask = np.uint64(2 ** int(self.task_shift) - 1) ^ self.item_mask

    def frame(self, task: Array, item: Array) -> Array:
        """Make keys that have their task and item, and zeros where the feature is still to be filled in."""
        return (task.astype(np.uint64) << self.task_shift) | item.astype(np.uint64)

    def gram(self, keys: Array, counts: Array) -> Array:
        """Compute XᵀX for each task, where a feature's row of X is the sum of `counts[item]` over its keys.

        Args:
            keys: The sorted keys, (keys,).
            counts: What one key of each item adds to its row, (items, m). The type is unsigned, and
                must hold every cell of X. The products are taken in float32 for uint8 and uint16, so the
                caller must choose uint32 if they could pass 2²⁴, where float32 stops being exact.

        Returns:
            The Gram matrices in float64, (tasks, m, m).
        """
        m = counts.shape[1]
        gram = np.zeros((self.tasks, m, m))
        padded_counts = _padded_to_uint64(counts)
        row_offsets, task_offsets = self._find_rows(keys)

        height = _tile_height(len(row_offsets) / self.tasks, m)
        tiles_per_task = -(-np.diff(task_offsets) // height)  # The division rounds up.
        tile_task = owners(tiles_per_task)
        tile_first_row = task_offsets[tile_task] + height * ranges(0, tiles_per_task)

        for chunk in slices(np.full(len(tile_task), height * m), _DENSE_CELLS):
            task = tile_task[chunk]
            # A row's keys end where those of the next row start. A tile that reaches past its task's
            # last row repeats that row's end, which pads it with rows of zeros.
            next_rows = np.minimum(
                tile_first_row[chunk, None] + np.arange(1, height + 1), task_offsets[task + 1, None]
            )
            first_key = row_offsets[tile_first_row[chunk.start]]
            row_ends = row_offsets.take(next_rows.ravel()) - first_key
            items = (keys[first_key : first_key + row_ends[-1]] & self.item_mask).view(np.int64)

            tiles = _sum_rows(padded_counts, items, row_ends).reshape(len(task), height, -1)
            tile_grams = (tiles.transpose(0, 2, 1) @ tiles)[:, :m, :m]
            first_tiles = np.flatnonzero(run_heads(task))
            gram[task[first_tiles]] += np.add.reduceat(tile_grams, first_tiles, dtype=np.float64)
        return gram

    def _find_rows(self, keys: Array) -> tuple[Array, Array]:
        """Return each row's offset among the keys, (rows + 1,), and each task's among the rows."""
        row_offsets = np.append(np.flatnonzero(run_heads(keys >> self.item_bits)), len(keys))
        first_keys = np.searchsorted(keys, np.arange(self.tasks, dtype=np.uint64) << self.task_shift)
        task_offsets = np.searchsorted(row_offsets, np.append(first_keys, len(keys)))
        return row_offsets, task_offsets


def _tile_height(rows_per_task: float, m: int) -> int:
    """Choose how many rows a tile has, for tasks with this mean number of rows and m texts.

    Tall tiles waste work on padding, and short ones make many m × m products to add up. The square root
    balances the two. A tile is also several times taller than wide, unless the tasks have too few rows.
    """
    balanced = max(np.sqrt(_TILE_OVERHEAD * rows_per_task), _LEAST_TILE_ROWS_PER_TEXT * m)
    return int(min(balanced, 2 * rows_per_task)) + 1


def _padded_to_uint64(counts: Array) -> Array:
    """Add columns of zeros, so that each row of counts can be viewed as whole uint64s."""
    items, m = counts.shape
    counts_per_uint64 = 8 // counts.itemsize
    width = -(-m // counts_per_uint64) * counts_per_uint64
    padded = np.zeros((items, width), counts.dtype)
    padded[:, :m] = counts
    return padded


def _sum_rows(padded_counts: Array, items: Array, row_ends: Array) -> Array:
    """Sum `padded_counts[items]` between one row end and the next, as floats: (rows, padded width).

    Each sum is the difference of two running sums. The counts are viewed as uint64, so that one addition
    adds several of them. A running sum may carry from one count into its neighbour, but the subtraction
    takes the carry back, as long as each row's own sum fits the type of the counts.
    """
    sums = padded_counts.view(np.uint64).take(items, axis=0).cumsum(axis=0).take(row_ends - 1, axis=0)
    sums[1:] -= sums[:-1].copy()
    return sums.view(padded_counts.dtype).astype(np.result_type(padded_counts, np.float32))
