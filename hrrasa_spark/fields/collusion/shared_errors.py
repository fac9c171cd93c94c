"""How much of their error two answers to one task have in common.

Agreeing on the truth proves nothing, so the evidence for copying is agreeing on an *error*. The truth is not
known, but the rest of the task stands in for it. Take two answers a and b, let k and l run over the task's
other answers, and let D be the squared distance between two answers. Then

    shared = (mean D_ak + mean D_bk − D_ab − mean D_kl) / 2        own = D_ab / 2        noise = mean D_kl / 2

If the other answers err independently, `shared` estimates the squared length of the error that a and b have
in common, `own` that of the further error of each, and `noise` that of another answer's error.

For example, let D count the words that differ. If a = b = "the fairy" and k = l = "the ferry", then shared is
1 and noise is 0. If a = b = "the ferry", k = "a ferry" and l = "the furry", then shared is 0 and noise is 1.

Answers are compared in *panels* of at most 12, so a task with n answers costs 12 n comparisons and not n².
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, offsets_of, ranges, scramble, slices
from hrrasa_spark.fields.block import Block

PANEL_SIZE = 12
LEAST_PANEL_SIZE = 4  # The equations need a pair, and two other answers to measure the noise.
_PAIRS_AT_ONCE = 60_000  # This bounds the memory that the arrays of pairs take.
# This share of a panel's summed distances is taken off `shared`. Small whole distances often tie, and
# rounding must not settle those ties.
_ROUNDING_MARGIN = 1e-7
_MULTIPLIER = 0x9E3779B1  # It is odd, so multiplying by it permutes the 32-bit numbers.
_LOW_BITS = np.uint64(2**32 - 1)


@dataclass(frozen=True)
class PairErrors:
    """The three terms above, for every pair of answers in each of some panels.

    Attributes:
        first: The place in its panel of each pair's first answer.
        second: The place of its second answer.
    """

    first: Array  # (pairs,)
    second: Array  # (pairs,)
    shared: Array  # (panels, pairs)
    own: Array  # (panels, pairs)
    noise: Array  # (panels, pairs)

    @classmethod
    def of(cls, distances: Array) -> Self:
        """Compute the terms from the squared distances, which are (panels, m, m)."""
        size = distances.shape[1]
        first, second = np.triu_indices(size, 1)
        row_sums = np.einsum("tij->ti", distances)
        panel_sum = row_sums.sum(axis=1, keepdims=True) / 2
        within_pair = distances[:, first, second]
        pair_to_others = row_sums[:, first] + row_sums[:, second] - 2 * within_pair
        noise = (panel_sum - pair_to_others - within_pair) / ((size - 2) * (size - 3))
        shared = pair_to_others / (2 * (size - 2)) - within_pair / 2 - noise
        return cls(first, second, shared - _ROUNDING_MARGIN * panel_sum - 1e-12, within_pair / 2, noise)

    @property
    def is_erring(self) -> Array:
        """Whether the pair is far enough from the rest of its panel to be evidence either way."""
        return self.shared + self.own > 0.25 * self.noise

    @property
    def is_matching(self) -> Array:
        """Whether the pair is erring, and most of its error is shared."""
        return self.is_erring & (self.shared > self.own)

    @property
    def is_glaring(self) -> Array:
        """Whether the two are nearly equal, in an error that is greater than the other answers' errors."""
        return self.shared > np.maximum(3 * self.own, self.noise)

    def strength(self, panel: Array, pair: Array) -> Array:
        """Score matching pairs: near 1 for exact copies, and far less for two that merely share a bias."""
        shared = self.shared[panel, pair]
        return (shared / (shared + self.own[panel, pair])) ** 4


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
        panels = np.take_along_axis(panels, np.argsort(block.worker[panels], axis=1), axis=1)
        for some in slices(np.full(len(panels), size * size // 2), _PAIRS_AT_ONCE):
            yield panels[some]


def pair_keys(first: Array, second: Array) -> Array:
    """Make one 64-bit key from two workers' numbers, the lesser first.

    The high half is a permutation of the first number. So the keys are evenly spread, as hashes are, and
    all the pairs that have one first worker are merged in one place.
    """
    return (first.astype(np.uint64) * np.uint64(_MULTIPLIER) << np.uint64(32)) | second.astype(np.uint64)


def pair_members(keys: Array) -> tuple[Array, Array]:
    """Undo `pair_keys`."""
    inverse_multiplier = np.uint64(pow(_MULTIPLIER, -1, 2**32))
    first = (keys >> np.uint64(32)) * inverse_multiplier & _LOW_BITS
    return first.astype(np.int64), (keys & _LOW_BITS).astype(np.int64)
