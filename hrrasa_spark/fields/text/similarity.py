"""HRRASA's local reliability γ, which says how well an answer agrees with the others to its task.

For an answer with the text a and the embedding e (Li, SIGIR 2020, doi:10.1145/3397271.3401239):

    closeness(e, e′) = exp(−‖e − e′‖² / (‖e‖² ‖e′‖²))
    agreement        = λ_emb closeness(e, e′) + λ_out sim(a, a′)
    γ                = the mean agreement with the task's other answers (a′, e′)

Here sim is GLEU, unless the user gives another similarity. The model weights an answer by γ times its
worker's reliability, so an answer that stands apart counts for little even if a good worker gave it.
γ does not depend on the workers' reliabilities, so it is computed before the rounds of the fit.

For example, take λ_emb = λ_out = ½ and the answers "red car", "red car" and "red cab". Say that the two
texts have unit embeddings with ‖e − e′‖² = 1. Their GLEU is ⅓, so their agreement is ½ exp(−1) + ½ × ⅓ =
0.35, and equal answers have an agreement of 1. Each "red car" has γ = (1 + 0.35) / 2 = 0.68, and
"red cab" has γ = 0.35.

The same comparison gives the squared distances ‖e − e′‖² within each task. They are returned too, because
the rounds can work from them alone, without the embeddings.

Three things keep the work small:

- A variant is one of a task's distinct answers. Equal answers are compared once, as a variant with a count.
- Tasks with the same number m of variants are compared together. A panel is a (tasks, m) array of the
  positions of their variants.
- A large task, with more than `MOST_VARIANTS`, is compared with a sample of its answers and not pair by
  pair. Its γ is an estimate, and no distances are returned for it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hrrasa_spark.core.arrays import Array, offsets_of, ratio, slices, squared_distances
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.fields.text.overlap import gleu
from hrrasa_spark.fields.text.vectors import Vectors
from hrrasa_spark.fields.text.words import Words

# Pairs grow with the square of the variants. This limit keeps a task to 32,640 of them.
MOST_VARIANTS = 256
# A large task's γ is a mean over this many answers, so its error is about 1 / √64 of the agreements' SD.
_SAMPLE_SIZE = 64
# The model divides by γ, which must therefore be positive.
LEAST_GAMMA = 1e-6
# About this many words are compared at a time, so that their n-gram keys stay in the processor's cache.
_WORDS_AT_ONCE = 80_000
# In that budget, this many cells of a task's m × m matrices count as one word.
_CELLS_PER_WORD = 8

# A text similarity maps a panel, (tasks, m), to sim(a, a′) for every two texts in a task, (tasks, m, m).
TextSimilarity = Callable[[Array], Array]


def closeness(distance: Array, norm: Array, other_norm: Array) -> Array:
    """Compute exp(−‖e − e′‖² / (‖e‖² ‖e′‖²)) from the squared distance and the two squared norms.

    The closeness of a zero vector to any vector is 0.
    """
    with np.errstate(over="ignore"):
        return np.exp(-ratio(distance, norm * other_norm, otherwise=np.inf))


def pairwise(texts: Array, similarity: Callable[[str, str], float]) -> TextSimilarity:
    """Turn the user's similarity of two strings into a function of a panel of positions in `texts`."""

    def compare(panel: Array) -> Array:
        try:
            matrices = [[[similarity(a, b) for b in task] for a in task] for task in texts[panel]]
            return np.array(matrices, float)
        except Exception as error:
            raise InputError(f"output_similarity failed with {type(error).__name__}: {error}") from error

    return compare


def pair_gleu(words: Words, left: Array, right: Array) -> Array:
    """Compute the GLEU of texts `left[i]` and `right[i]` for each i: (pairs,)."""
    panel = np.stack([left, right], axis=1)
    costs = words.lengths[panel].sum(axis=1) + 2  # Even two empty texts cost something.
    scores = [gleu(words, panel[chunk])[:, 0, 1] for chunk in slices(costs, _WORDS_AT_ONCE)]
    return np.concatenate(scores) if scores else np.zeros(0)


@dataclass(frozen=True)
class Compared:
    """What the comparison of a batch's variants found.

    Pairs are listed task by task. A task's pairs are the upper triangle of its m × m matrix, row by row:
    (0, 1), (0, 2), (1, 2) for three variants. A large task has none.

    Attributes:
        gamma: The local reliability γ of each variant.
        norms: The squared norm ‖e‖² of each variant.
        distances: The squared distance ‖e − e′‖² of each pair.
        similarities: The text similarity sim(a, a′) of each pair, or NaN if γ does not use it.
    """

    gamma: Array  # (variants,)
    norms: Array  # (variants,)
    distances: Array  # (pairs,)
    similarities: Array  # (pairs,)


@dataclass(frozen=True)
class _ComparedPanel:
    """The quantities of `Compared` for one panel, with the pairs as square matrices."""

    gamma: Array  # (tasks, m)
    norms: Array  # (tasks, m)
    distances: Array  # (tasks, m, m)
    similarities: Array  # (tasks, m, m)


@dataclass(frozen=True)
class Comparison:
    """The variants of a batch, in order of task, and the way to compare them.

    Attributes:
        vectors: The embedding of each variant.
        costs: Each variant's number of words, which stands for the work of comparing it.
        similarity: The text similarity sim.
        lambdas: The weights (λ_emb, λ_out), or None for the RASA model, in which γ = 1.
    """

    vectors: Vectors
    costs: Array  # (variants,)
    similarity: TextSimilarity
    lambdas: tuple[float, float] | None

    def run(self, sizes: Array, counts: Array) -> Compared:
        """Compare the variants within every task. The only answer to a task gets γ = 1.

        Args:
            sizes: The number of variants in each task, (tasks,).
            counts: The number of answers that gave each variant, (variants,). It is 0 for a gold answer
                that no worker gave.
        """
        is_large = sizes > MOST_VARIANTS
        variant_offsets = offsets_of(sizes)
        paired_sizes = np.where(is_large, 0, sizes)
        pair_offsets = offsets_of(paired_sizes * (paired_sizes - 1) // 2)

        gamma = np.ones(variant_offsets[-1])
        norms = np.zeros(variant_offsets[-1])
        distances = np.zeros(pair_offsets[-1])
        similarities = np.zeros(pair_offsets[-1], np.float32)

        for m in np.unique(sizes[~is_large]):
            tasks = np.flatnonzero(sizes == m)
            row, column = np.triu_indices(m, 1)
            for chunk, panel in self._in_chunks(variant_offsets[tasks, None] + np.arange(m)):
                compared = self._compare_panel(panel, counts[panel], counts_itself=True)
                gamma[panel] = compared.gamma
                norms[panel] = compared.norms
                pairs = pair_offsets[tasks[chunk], None] + np.arange(len(row))
                distances[pairs] = compared.distances[:, row, column]
                similarities[pairs] = compared.similarities[:, row, column]

        for task in np.flatnonzero(is_large):
            variants = np.arange(variant_offsets[task], variant_offsets[task + 1])
            gamma[variants], norms[variants] = self._compare_with_sample(variants, counts[variants])
        return Compared(np.maximum(gamma, LEAST_GAMMA), norms, distances, similarities)

    def _compare_panel(self, panel: Array, counts: Array, counts_itself: Array | bool) -> _ComparedPanel:
        """Compare every two variants in each task of a panel.

        Args:
            panel: The positions of the variants, (tasks, m).
            counts: How many answers each variant stands for in the mean that makes γ, (tasks, m).
            counts_itself: Whether a variant's own answer is among those counted, for all the variants
                or as a (tasks, m) mask.
        """
        gram = self.vectors.gram(panel)
        norms = np.diagonal(gram, axis1=1, axis2=2)
        distances = squared_distances(gram)
        similarities = np.broadcast_to(np.nan, gram.shape)
        if self.lambdas is None:
            return _ComparedPanel(np.ones(panel.shape), norms, distances, similarities)

        lambda_emb, lambda_out = self.lambdas
        agreement = lambda_emb * closeness(distances, norms[:, None, :], norms[:, :, None])
        if lambda_out:
            similarities = self.similarity(panel)
            agreement += lambda_out * similarities
        gamma = _mean_over_other_answers(agreement, counts, counts_itself)
        return _ComparedPanel(gamma, norms, distances, similarities)

    def _compare_with_sample(self, variants: Array, counts: Array) -> tuple[Array, Array]:
        """Estimate γ in one large task from a sample of its answers. Return γ and ‖e‖², each (variants,).

        The variants are cut into rows, and the sample is put after every row. Each such row is compared
        as if it were a task, in which only the sample's columns count as answers.
        """
        sample = variants[_systematic_sample(counts)]
        row_count = -(-len(variants) // _SAMPLE_SIZE)  # The division rounds up.
        rows = np.resize(variants, (row_count, _SAMPLE_SIZE))  # The last row is filled with repeats.
        rows_with_sample = np.hstack([rows, np.tile(sample, (row_count, 1))])
        column_counts = np.repeat([0, 1], _SAMPLE_SIZE)

        gamma = np.ones(rows.shape)
        norms = np.zeros(rows.shape)
        for chunk, panel in self._in_chunks(rows_with_sample):
            panel_counts = np.broadcast_to(column_counts, panel.shape)
            compared = self._compare_panel(panel, panel_counts, counts_itself=np.isin(panel, sample))
            gamma[chunk] = compared.gamma[:, :_SAMPLE_SIZE]
            norms[chunk] = compared.norms[:, :_SAMPLE_SIZE]
        return gamma.ravel()[: len(variants)], norms.ravel()[: len(variants)]

    def _in_chunks(self, panel: Array) -> Iterator[tuple[slice, Array]]:
        """Cut a panel into smaller ones. Yield each one's rows as a slice, and the smaller panel itself."""
        m = panel.shape[1]
        costs = self.costs[panel].sum(axis=1) + m**2 // _CELLS_PER_WORD + 1
        for chunk in slices(costs, _WORDS_AT_ONCE):
            yield chunk, panel[chunk]


def _mean_over_other_answers(agreement: Array, counts: Array, counts_itself: Array | bool) -> Array:
    """Average each variant's agreement, (tasks, m, m), over the other answers to its task: (tasks, m).

    One answer of the variant itself is left out, and any equal answers stay in. With no others, γ is 1.
    """
    with_itself = np.diagonal(agreement, axis1=1, axis2=2) * counts_itself
    with_all_answers = np.einsum("tij,tj->ti", agreement, counts)
    other_answers = counts.sum(axis=1, keepdims=True) - counts_itself
    return ratio(with_all_answers - with_itself, other_answers, otherwise=1.0)


def _systematic_sample(counts: Array) -> Array:
    """Pick evenly spaced answers from variants with these counts, and return their variants' positions.

    A task's variants are in order of their text, so the sample does not depend on the order of the log.
    """
    picked_answers = (np.arange(_SAMPLE_SIZE) + 0.5) * counts.sum() / _SAMPLE_SIZE
    return np.searchsorted(np.cumsum(counts), picked_answers)
