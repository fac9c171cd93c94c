"""The intraclass correlations (ICC) of Shrout and Fleiss (Psychological Bulletin, 1979).

Each is the share of the variance that lies between tasks, in one rating or in the mean of k ratings.

    ICC(1)   = (B − W) / (B + (k − 1) W)                    each task may have its own raters
    ICC(2,1) = (B − E) / (B + (k − 1) E + k (R − E) / n)    every rater rates every task, and bias is error
    ICC(3,1) = (B − E) / (B + (k − 1) E)                    every rater rates every task, and bias is ignored

B, W, R and E are the mean squares between the n tasks, within tasks, between raters, and of the residuals. If
the tasks have unequal numbers k_i of the N ratings, k is the usual k₀ = (N − Σ k_i² / N) / (n − 1). The form
for a mean follows from that for one rating, r, as k r / (1 + (k − 1) r). The intervals assume normal errors.
"""

import numpy as np
from scipy.special import fdtri

from hrrasa_spark.core.arrays import Array, unique_inverse
from hrrasa_spark.storage.manifest import Bounded, IntraclassCorrelations

_ROUNDING = 1e-20  # A mean square under this share of the ratings' own is only rounding error.


def intraclass_correlations(task: Array, worker: Array, ratings: Array) -> IntraclassCorrelations:
    """The arguments have an item for each rating. No form is known if the tasks' means are all the same."""
    task, worker = unique_inverse(task)[1], unique_inverse(worker)[1]
    sizes, count = np.bincount(task), len(ratings)
    tasks = len(sizes)
    if tasks < 2 or count == tasks:
        return {"k": None, "forms": {}}
    k = float((count - sizes @ sizes / count) / (tasks - 1))
    centred = ratings - ratings.mean()
    task_means = np.bincount(task, centred) / sizes
    within_task = centred - task_means[task]
    between = float(sizes @ task_means**2) / (tasks - 1)
    within = float(within_task @ within_task) / (count - tasks)
    if between <= _ROUNDING * np.mean(ratings**2):
        return {"k": k, "forms": {}}

    one_rating = {"1": _by_f_test(between, within, k, tasks - 1, count - tasks)}
    raters = worker.max() + 1
    if count == tasks * raters == len(np.unique(task * raters + worker)):
        rater_means = np.bincount(worker, centred) / tasks
        residuals, freedom = within_task - rater_means[worker], (tasks - 1) * (raters - 1)
        error = residuals @ residuals / freedom
        of_raters = tasks * rater_means @ rater_means / (raters - 1)
        one_rating["2"] = _absolute_agreement(between, of_raters, error, tasks, k)
        one_rating["3"] = _by_f_test(between, error, k, tasks - 1, freedom)

    forms: dict[str, Bounded] = {}
    for case, figures in one_rating.items():
        forms["ICC(1)" if case == "1" else f"ICC({case},1)"] = _bounded(figures)
        forms[f"ICC({case},k)"] = _bounded([_of_mean(each, k) for each in figures])
    return {"k": k, "forms": forms}


def _by_f_test(
    between: float, error: float, k: float, between_freedom: int, error_freedom: int
) -> list[float]:
    """Return the value and its bounds, which come of dividing B by the quantiles of the F distribution."""
    quantiles = (1.0, *fdtri(between_freedom, error_freedom, [0.975, 0.025]))
    return [(between / f - error) / (between / f + (k - 1) * error) for f in quantiles]


def _absolute_agreement(between: float, of_raters: float, error: float, tasks: int, k: float) -> list[float]:
    """Return ICC(2,1) and its bounds, whose degrees of freedom are by Satterthwaite's approximation."""

    def given(f: float) -> float:
        return (between / f - error) / (between / f + (k - 1) * error + k * (of_raters - error) / tasks)

    value = given(1.0)
    rater_term = k * value * of_raters
    error_term = (tasks * (1 + (k - 1) * value) - k * value) * error
    spread = (tasks - 1) * rater_term**2 + error_term**2
    # Where the raters agree exactly, the bounds are 1 whatever the degrees of freedom.
    freedom = (k - 1) * (tasks - 1) * (rater_term + error_term) ** 2 / spread if spread else 1.0
    return [value, *map(given, fdtri(tasks - 1, max(freedom, 1.0), [0.975, 0.025]))]


def _of_mean(of_one: float, k: float) -> float | None:
    """This is the Spearman–Brown formula, which has no value at or below its pole."""
    denominator = 1 + (k - 1) * of_one
    return k * of_one / denominator if denominator > 0 else None


def _bounded(figures: list[float] | list[float | None]) -> Bounded:
    value, low, high = (None if each is None else float(each) for each in figures)
    return {"value": value, "low": low, "high": high}
