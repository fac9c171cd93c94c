"""Fitting each slice's ease δ and prevalence η, which fields/difficulty.py defines, to a sample of tasks.

The objective is the log likelihood of the sample plus that of a normal prior on each parameter, with mean 0.
All the slices of a column are fitted together, since an answer is judged by its peers in other slices. A
task's prevalence is the mean η of its answers' slices.

The method is that of Berndt, Hall, Hall and Hausman (1974): Newton's, with the information estimated by the
sum over tasks of the outer products of their scores. Its inverse gives the parameters' covariance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import splu

from hrrasa_spark.core.arrays import Array, ratio, run_heads
from hrrasa_spark.fields.difficulty import Difficulty, Shifted
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.pipeline.parts import NO_SLICE
from hrrasa_spark.pipeline.results.slices import Moments

# This is the prior's standard deviation. Workers who are 90% right and 60% right differ by 1.8 in log odds.
PRIOR_SD = 1.5
_MOST_STEPS = 30
_LONGEST_STEP = 0.5
_TOLERANCE = 1e-3
_DIFFERENCE = 0.1  # Derivatives of the errors are taken over this change in the parameters.


class Refit(NamedTuple):
    """Each slice's mean error in the sample, under the scale's link. It is NaN if the slice has no sample.

    Attributes:
        variance: Its variance, from not knowing δ and η, and from having only a sample.
    """

    error: Array  # (slices,)
    variance: Array  # (slices,)


@dataclass(frozen=True)
class _Design:
    """Links the slices' parameters, which are all the δs and then all the ηs, to the answers and tasks."""

    difficulty: Difficulty
    membership: sparse.csr_matrix  # (answers, slices)
    task_shares: sparse.csr_matrix  # (tasks, slices)
    task_sums: sparse.csr_matrix  # (tasks, answers)

    @classmethod
    def of(cls, difficulty: Difficulty, slice_numbers: Array, slices: int) -> Self:
        task, answers = difficulty.task, np.flatnonzero(slice_numbers != NO_SLICE)
        entries = (np.ones(len(answers)), (answers, slice_numbers[answers]))
        membership = sparse.csr_matrix(entries, (len(task), slices))
        task_sums = sparse.csr_matrix((np.ones(len(task)), (task, np.arange(len(task)))))
        return cls(
            difficulty, membership, sparse.diags(1 / np.bincount(task)) @ task_sums @ membership, task_sums
        )

    def shifted(self, parameters: Array) -> Shifted:
        ease, prevalence = np.split(parameters, 2)
        return self.difficulty.shifted(self.membership @ ease, self.task_shares @ prevalence)

    def gradient_and_information(self, parameters: Array) -> tuple[Array, sparse.csc_matrix]:
        shifted = self.shifted(parameters)
        of_ease = self.task_sums @ sparse.diags(shifted.ease_scores) @ self.membership
        of_prevalence = sparse.diags(shifted.prevalence_scores) @ self.task_shares
        scores = sparse.hstack([of_ease, of_prevalence], format="csr")
        gradient = np.asarray(scores.sum(axis=0)).ravel() - parameters / PRIOR_SD**2
        return gradient, (scores.T @ scores + sparse.identity(len(parameters)) / PRIOR_SD**2).tocsc()


def refit(
    difficulty: Difficulty, sample: pa.Table, items_in_log: Array, describes_tasks: bool, scale: ErrorScale
) -> Refit:
    """`sample` is `SliceSums.sample` without its gold. `items_in_log` counts the items that it stands for."""
    task, slices = difficulty.task, len(items_in_log)
    slice_numbers, is_drawn = np.asarray(sample["slice"], np.int64), np.asarray(sample["is_drawn"])
    design = _Design.of(difficulty, slice_numbers, slices)
    parameters, covariance = _fitted(design, slices)

    items = np.flatnonzero(is_drawn & run_heads(task) if describes_tasks else is_drawn)

    def moments(parameters: Array) -> Moments:
        shifted = design.shifted(parameters)
        errors = shifted.result_errors[task[items]] if describes_tasks else shifted.answer_errors[items]
        return Moments.of(slice_numbers[items], errors, slices)

    fitted = moments(parameters)
    error = scale.link(fitted.mean)
    ease, prevalence = np.arange(slices), slices + np.arange(slices)
    # An answer's error moves one for one with its ease. A result's slopes are found by trying a small change.
    variance = covariance[ease, ease]
    if describes_tasks:
        by_ease, by_prevalence = (
            (scale.link(moments(parameters + _DIFFERENCE * np.repeat(changed, slices)).mean) - error)
            / _DIFFERENCE
            for changed in ([1, 0], [0, 1])
        )
        variance = by_ease**2 * variance + by_prevalence**2 * covariance[prevalence, prevalence]
        variance += 2 * by_ease * by_prevalence * covariance[ease, prevalence]

    share_not_drawn = np.maximum(1 - ratio(fitted.count, items_in_log), 0)
    of_mean = share_not_drawn * ratio(ratio(fitted.squares, fitted.count) - fitted.mean**2, fitted.count)
    by_sampling = scale.link(fitted.mean + np.sqrt(np.maximum(of_mean, 0))) - error
    return Refit(error, variance + by_sampling**2)


def _fitted(design: _Design, slices: int) -> tuple[Array, Array]:
    """Return the parameters and their covariance."""
    parameters, last_step = np.zeros(2 * slices), np.zeros(2 * slices)
    pace = np.ones(2 * slices)
    for _ in range(_MOST_STEPS):
        gradient, information = design.gradient_and_information(parameters)
        solve = _solver(information)
        step = np.clip(solve(gradient), -_LONGEST_STEP, _LONGEST_STEP)
        # A few tasks may understate the information, so a parameter that has overshot takes shorter steps.
        pace[step * last_step < -(_TOLERANCE**2)] /= 2
        last_step = pace * step
        parameters += last_step
        if np.abs(last_step).max() < _TOLERANCE:
            break
    return parameters, solve(np.eye(2 * slices))


def _solver(information: sparse.csc_matrix) -> Callable[[Array], Array]:
    """Slices of tasks never meet, so their matrix is in blocks of two. Any other is solved as dense."""
    if information.nnz <= 2 * information.shape[0]:
        return splu(information).solve
    return partial(cho_solve, cho_factor(information.toarray()))
