"""Answers are compared in *panels*, which are groups of at most 12 answers to one task.

A task with n answers then costs 12 n comparisons, and not n².
"""

from collections.abc import Iterator

import numpy as np

from hrrasa_spark.core.arrays import Array, offsets_of, ranges, run_heads, run_lengths, scramble, slices
from hrrasa_spark.fields.block import Block

PANEL_SIZE = 12
_PAIRS_AT_ONCE = 60_000  # This bounds the memory that the arrays of pairs take.
_MULTIPLIER = 0x9E3779B1  # It is odd, so multiplying by it permutes the 32-bit numbers.
_LOW_BITS = np.uint64(2**32 - 1)


def panels_of(block: Block, answers: Array) -> Iterator[Array]:
    """Deal some of a block's answers into panels, and yield arrays of panels that have one size.

    Each array is (panels, m), and holds positions of answers, in order of worker within a panel. A task with
    more answers than a panel holds is dealt out evenly, in an order given by a hash of task and worker.
    """
    sizes = np.bincount(block.task[answers], minlength=len(block.overlap))
    panels_in_task = -(-sizes // PANEL_SIZE)
    if (panels_in_task > 1).any():
        shuffled = scramble(block.keys[block.worker[answers]] + block.task_keys[block.task[answers]])
        answers = answers[np.lexsort((shuffled, block.task[answers]))]
        # The i-th of the k panels of a task with n answers gets (n + i) // k of them.
        task_sizes, panel_counts = np.repeat(sizes, panels_in_task), np.repeat(panels_in_task, panels_in_task)
        sizes = (task_sizes + ranges(0, panels_in_task)) // panel_counts
    starts = offsets_of(sizes)[:-1]
    for size in np.unique(sizes[sizes > 1]):
        panels = answers[starts[sizes == size, None] + np.arange(size)]
        worker_and_answer = block.worker[panels].astype(np.int64) << 32 | panels
        panels = np.sort(worker_and_answer, axis=1) & (2**32 - 1)
        for some in slices(np.full(len(panels), size * size // 2), _PAIRS_AT_ONCE):
            yield panels[some]


def pair_keys(first: Array, second: Array) -> Array:
    """Make one 64-bit key from two numbers, such as those of two workers.

    The high half is a permutation of the first number. So the keys are evenly spread, as hashes are, and
    all the pairs that have one first number are merged in one place.
    """
    return (first.astype(np.uint64) * np.uint64(_MULTIPLIER) << np.uint64(32)) | second.astype(np.uint64)


def pair_members(keys: Array) -> tuple[Array, Array]:
    """Undo `pair_keys`."""
    inverse_multiplier = np.uint64(pow(_MULTIPLIER, -1, 2**32))
    first = (keys >> np.uint64(32)) * inverse_multiplier & _LOW_BITS
    return first.astype(np.int64), (keys & _LOW_BITS).astype(np.int64)


def best_for_each_first(keys: Array, merit: Array, most: int) -> Array:
    """Return the sorted positions of the best `most` among the sorted `pair_keys` of each first number."""
    first = keys >> np.uint64(32)
    best_first = np.lexsort((-merit.round(6), first))
    rank = ranges(0, run_lengths(run_heads(first)))
    return np.sort(best_first[rank < most])
