"""Local reliability γ and squared distances, from comparing the answers within each task.

Equal answers are compared once, as one *variant* with a count.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, offsets_of, ratio, slices, squared_distances
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.fields.text.overlap import gleu
from hrrasa_spark.fields.text.vectors import Vectors
from hrrasa_spark.fields.text.words import Words

MOST_VARIANTS = 256  # past this a task is *large*: its γ is sampled and it keeps its vectors
SAMPLE = 64
GAMMA_FLOOR = 1e-6
_STACK_COST = 80_000  # words in a stack: few enough for its keys to stay in the processor's cache

TextSimilarity = Callable[[Array], Array]  # a stack (T × m) → T × m × m


def closeness(distance: Array, norm: Array, other_norm: Array) -> Array:
    """exp(−‖e − e′‖² / (‖e‖² ‖e′‖²)) from squared distances and norms, and 0 for a zero vector."""
    with np.errstate(over="ignore"):
        return np.exp(-ratio(distance, norm * other_norm, np.inf))


def pairwise(texts: Array, similarity: Callable[[str, str], float]) -> TextSimilarity:
    """The user's own similarity of two strings, as a function of a stack."""

    def compare(stack: Array) -> Array:
        try:
            return np.array(
                [[[similarity(a, b) for b in task] for a in task] for task in texts[stack]], float
            )
        except Exception as error:
            raise InputError(f"output_similarity failed with {type(error).__name__}: {error}") from error

    return compare


def pair_gleu(words: Words, left: Array, right: Array) -> Array:
    """The GLEU of each text in `left` with its partner in `right`."""
    pairs = np.stack([left, right], axis=1)
    costs = words.lengths[pairs].sum(axis=1) + 2
    scores = [gleu(words, pairs[some])[:, 0, 1] for some in slices(costs, _STACK_COST)]
    return np.concatenate([np.zeros(0), *scores])


def triangle_sizes(sizes: Array) -> Array:
    """How many pairs are kept for tasks with this many variants."""
    sizes = np.where(sizes > MOST_VARIANTS, 0, sizes)
    return sizes * (sizes - 1) // 2


class Compared(NamedTuple):
    gamma: Array  # by variant
    norms: Array  # by variant: ‖e‖²
    distances: Array  # the upper triangle of each task's ‖e − e′‖², end to end
    similarities: Array  # the same for sim(a, a′), or NaN where γ has no use for it


@dataclass(frozen=True)
class Comparison:
    """How the variants of a batch are compared. With no `lambdas`, γ = 1, which is RASA."""

    vectors: Vectors
    costs: Array  # for each variant, roughly the work of comparing it: its number of words
    similarity: TextSimilarity
    lambdas: tuple[float, float] | None

    def run(self, sizes: Array, counts: Array) -> Compared:
        """γ = λ_emb mean closeness(e, e′) + λ_out mean sim(a, a′), over the task's other answers.

        `sizes` counts each task's variants and `counts` each variant's answers, which is 0 for a true
        answer that nobody gave. A large task has no triangles. A lone answer has γ = 1.
        """
        starts, pair_starts = offsets_of(sizes), offsets_of(triangle_sizes(sizes))
        gamma, norms = np.ones(starts[-1]), np.zeros(starts[-1])
        distances = np.zeros(pair_starts[-1])
        similarities = np.zeros(pair_starts[-1], np.float32)

        for m in np.unique(sizes[sizes <= MOST_VARIANTS]):
            tasks = np.flatnonzero(sizes == m)
            row, column = np.triu_indices(m, 1)
            for some, stack in self._in_pieces(starts[tasks, None] + np.arange(m)):
                gamma[stack], norms[stack], apart, alike = self._compare(stack, counts[stack], True)
                places = pair_starts[tasks[some], None] + np.arange(len(row))
                distances[places] = apart[:, row, column]
                similarities[places] = alike[:, row, column]

        for task in np.flatnonzero(sizes > MOST_VARIANTS):
            variants = np.arange(starts[task], starts[task + 1])
            gamma[variants], norms[variants] = self._against_sample(variants, counts[variants])
        return Compared(np.maximum(gamma, GAMMA_FLOOR), norms, distances, similarities)

    def _against_sample(self, variants: Array, counts: Array) -> tuple[Array, Array]:
        """γ and ‖e‖² in a large task, by comparing its variants with evenly spaced answers.

        Variants are in order of their text, so the sample does not depend on the order of the rows.
        """
        spaced = (np.arange(SAMPLE) + 0.5) * counts.sum() / SAMPLE
        sample = variants[np.searchsorted(np.cumsum(counts), spaced)]
        padded = np.resize(variants, (-(-len(variants) // SAMPLE), SAMPLE))
        gamma, norms = np.ones(padded.shape), np.zeros(padded.shape)
        for some, stack in self._in_pieces(np.hstack([padded, np.tile(sample, (len(padded), 1))])):
            voters = np.broadcast_to(np.repeat([0, 1], SAMPLE), stack.shape)
            compared = self._compare(stack, voters, np.isin(stack, sample))
            gamma[some], norms[some] = compared.gamma[:, :SAMPLE], compared.norms[:, :SAMPLE]
        return gamma.ravel()[: len(variants)], norms.ravel()[: len(variants)]

    def _in_pieces(self, stack: Array) -> Iterator[tuple[slice, Array]]:
        costs = self.costs[stack].sum(axis=1) + stack.shape[1] ** 2 // 8 + 1
        return ((some, stack[some]) for some in slices(costs, _STACK_COST))

    def _compare(self, stack: Array, counts: Array, counted: Array | bool) -> Compared:
        """Square matrices for one stack. `counted` says whose own answer is among the `counts`."""
        gram = self.vectors.gram(stack)
        norms = np.diagonal(gram, axis1=1, axis2=2)
        across, down = norms[:, None, :], norms[:, :, None]
        distances = squared_distances(gram)
        similarities = np.broadcast_to(np.nan, gram.shape)
        if self.lambdas is None:
            return Compared(np.ones(stack.shape), norms, distances, similarities)
        lambda_emb, lambda_out = self.lambdas
        agreement = lambda_emb * closeness(distances, across, down)
        if lambda_out:
            similarities = self.similarity(stack)
            agreement += lambda_out * similarities
        own = np.diagonal(agreement, axis1=1, axis2=2) * counted
        others = counts.sum(axis=1, keepdims=True) - counted
        gamma = ratio(np.einsum("tij,tj->ti", agreement, counts) - own, others, 1.0)
        return Compared(gamma, norms, distances, similarities)
