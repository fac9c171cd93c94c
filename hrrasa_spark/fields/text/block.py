"""A block of text answers. It keeps the distances between each task's answers, and not their embeddings.

A task's distinct answers are its *variants*, and equal answers share one. With the variants' squared
distances D, and shares w that sum to 1, all that HRRASA needs follows without forming the
consensus ê = Σ w e:

    ‖e_k − ê‖² = (Dw)_k − ½ wᵀDw      ‖ê‖² = Σ w ‖e‖² − ½ wᵀDw      ‖ê − ê′‖² = −½ (w − w′)ᵀD(w − w′)

D is symmetric, so only its upper *triangle* is kept, row by row. Five variants then take 10 numbers, where
five embeddings might take 2,000. A task with over `MOST_VARIANTS` is *large*, and keeps its vectors instead.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, squared_distances
from hrrasa_spark.fields.block import Block, LastValue
from hrrasa_spark.fields.text.similarity import MOST_VARIANTS
from hrrasa_spark.fields.text.vectors import Vectors

NO_TRUTH = -1
# Two answers are unrelated if their similarity is under the first of these, which is no more than any two
# texts have, and their squared distance is over the second times ‖e‖², which is a cosine under 0.85.
_UNRELATED_SIMILARITY = 0.15
_UNRELATED_DISTANCE = 0.3


@dataclass(frozen=True)
class TextBlock(Block):
    """The answers are in order of task, and so are the variants.

    Attributes:
        variant: Each answer's variant.
        gamma: Each variant's local reliability γ.
        squared_norms: Each variant's ‖e‖².
        sketches: A hash of each variant that near copies share. Its lowest bit is set for a very short text.
        sizes: The number of variants in each task, which include a gold task's true answer.
        truth: The variant that is each task's true answer, or `NO_TRUTH`.
        distances: The triangle of each task's D, end to end.
        similarities: The texts' similarities, laid out in the same way. They are NaN where γ needs none.
        large_tasks: The vectors of each large task's variants, by the task's number.
        is_blank: Whether each answer is blank, in a field where a blank may be a mere skip. Otherwise None.
        agreed_bucket: In such a field, a small hash of a text on which two of the task's cells agree, or -1.
    """

    variant: Array  # (answers,)
    gamma: Array  # (variants,)
    squared_norms: Array  # (variants,)
    sketches: Array  # (variants,)
    sizes: Array  # (tasks,)
    truth: Array  # (tasks,)
    distances: Array  # (pairs,)
    similarities: Array  # (pairs,)
    large_tasks: dict[int, Vectors]
    is_blank: Array | None = None  # (answers,)
    agreed_bucket: Array | None = None  # (tasks,)

    @property
    def is_gold(self) -> Array:
        return self.truth != NO_TRUTH

    @cached_property
    def variant_task(self) -> Array:
        """The task of each variant."""
        return owners(self.sizes)

    @cached_property
    def defended_cache(self) -> LastValue[Any]:
        return LastValue()

    def sum_by_task(self, by_variant: Array) -> Array:
        return np.bincount(self.variant_task, by_variant)

    def distances_times(self, shares: Array) -> Array:
        """Return D w for every task at once. Both w and the result are (variants,)."""
        upper, lower = self._distance_matrices
        product: Array = upper @ shares + lower @ shares
        for task, vectors in self.large_tasks.items():
            own = slice(self._first_variants[task], self._first_variants[task + 1])
            w, norms = shares[own], self.squared_norms[own]
            product[own] = norms * w.sum() + norms @ w - 2 * vectors.dots(w)
        return product

    def look_up(self, triangles: Array, first: Array, second: Array, if_same: Any, if_large: Any) -> Array:
        """Look up pairs of one task's variants in an array that is laid out as `distances` is."""
        low, high = np.minimum(first, second), np.maximum(first, second)
        position = self._row_bases.take(low) + high
        # A pair that has no position gets some other pair's value at first.
        found = (triangles if len(triangles) else np.zeros(1, triangles.dtype)).take(position, mode="clip")
        found[position < 0] = if_large
        found[low == high] = if_same
        return found

    def pairs_of(self, variants: Array) -> tuple[Array, Array, Array]:
        """Pair each of these variants with the later ones of its task, and give each pair's position."""
        lengths = self._row_lengths[variants]
        first, second = np.repeat(variants, lengths), ranges(variants + 1, lengths)
        return first, second, self._row_bases[first] + second

    def panel_distances(self, panels: Array) -> Array:
        """Return the squared distances between answers: (panels, m) in, (panels, m, m) out."""
        variant = self.variant[panels]
        distances = self.look_up(self.distances, variant[:, :, None], variant[:, None, :], 0.0, np.nan)
        task = self.task[panels[:, 0]]
        for large in set(task[self.sizes[task] > MOST_VARIANTS].tolist()):
            own_variants = variant[task == large] - self._first_variants[large]
            distances[task == large] = squared_distances(self.large_tasks[large].gram(own_variants))
        return distances

    def fingerprints(self) -> Array:
        return self.sketches[self.variant]

    def squared_lengths(self, answers: Array) -> Array:
        return self.squared_norms[self.variant[answers]]

    def unrelated(self, panels: Array) -> Array:
        variant = self.variant[panels]
        return self.look_up(self._is_unrelated, variant[:, :, None], variant[:, None, :], False, False)

    @cached_property
    def _first_variants(self) -> Array:
        return offsets_of(self.sizes)

    @cached_property
    def _has_triangle(self) -> Array:
        """Whether each variant's task is small enough to have one."""
        return np.repeat(self.sizes <= MOST_VARIANTS, self.sizes)

    @cached_property
    def _row_lengths(self) -> Array:
        """The length of each variant's row of the triangle, which is the number of later ones in its task."""
        end_of_task = np.repeat(self._first_variants[1:], self.sizes)
        return (end_of_task - np.arange(1, len(self.gamma) + 1)) * self._has_triangle

    @cached_property
    def _row_bases(self) -> Array:
        """The pair of variants i < j is at `_row_bases[i] + j`. In a large task that is far below 0."""
        bases = offsets_of(self._row_lengths)[:-1] - np.arange(1, len(self.gamma) + 1)
        return np.where(self._has_triangle, bases, -(2**40))

    @cached_property
    def _is_unrelated(self) -> Array:
        is_far = self.distances > _UNRELATED_DISTANCE * np.repeat(self.squared_norms, self._row_lengths)
        return is_far & ~(self.similarities >= _UNRELATED_SIMILARITY)  # A similarity may be NaN.

    @cached_property
    def _distance_matrices(self) -> tuple[sparse.csr_matrix, sparse.csc_matrix]:
        """The triangles as one block-diagonal matrix, and its transpose."""
        variants = len(self.gamma)
        columns = ranges(np.arange(1, variants + 1), self._row_lengths)
        upper = sparse.csr_matrix(
            (self.distances, columns, offsets_of(self._row_lengths)), (variants, variants)
        )
        return upper, upper.T
