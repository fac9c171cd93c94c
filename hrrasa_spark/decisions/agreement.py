"""Krippendorff's α, which says how far the workers agree (Content Analysis, 1980).

    α = 1 − D_o / D_e

D_o is the mean distance between two answers to one task, and D_e is that between any two answers. So α is 1
where workers always agree, and 0 where their answers have nothing to do with the tasks. The field's metric
gives the distances. The 95% interval is by the delta method, with the tasks as the units that were sampled.

If nearly all the answers are the same, α rests on the few tasks that have others. By the rule of three, n
tasks cannot show that under 3 / n of them have a disagreement, so the interval reaches down to at least
1 − 3 / (n D_e). Ratings have no greatest distance, and a disagreement among them is taken to be D_e.
"""

from typing import cast

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.core.statistics import Rows
from hrrasa_spark.decisions.intraclass import intraclass_correlations
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.metric import Metric
from hrrasa_spark.storage.manifest import Agreement, Alpha

_UNKNOWN: Alpha = {"value": None, "low": None, "high": None, "chance": None, "tasks": 0}


def agreement(field: Field, sample: Rows | None) -> Agreement:
    """Return the manifest's entry: α among the answers that are used, and α with the removed workers' too."""
    if sample is None:
        return _entry(_UNKNOWN, _UNKNOWN)
    answers = sample.table
    if not field.parser.accepts_blanks:
        answers = answers.filter(answers["value"].is_valid())
    answers = answers.take(np.argsort(np.asarray(answers["task"]), kind="stable"))
    used = answers.filter(answers["is_used"])
    after = _alpha(field.metric, used)
    before = after if len(used) == len(answers) else _alpha(field.metric, answers)
    entry = _entry(after, before)
    if field.metric.has_intraclass_correlation:
        entry["icc"] = intraclass_correlations(
            *(np.asarray(used[name]) for name in ("task", "worker", "value"))
        )
    return entry


def _entry(after: Alpha, before: Alpha) -> Agreement:
    return cast(Agreement, {**after, "before_screening": before})


def _alpha(metric: Metric, answers: pa.Table) -> Alpha:
    """α is unknown if fewer than two tasks have two answers, or if all the answers are the same."""
    task = _task_numbers(answers)
    answers = answers.filter(np.bincount(task)[task] > 1)
    task, values = _task_numbers(answers), cells.whole(answers["value"])
    sizes, count = np.bincount(task), len(task)
    tasks = len(sizes)
    if tasks < 2:
        return _UNKNOWN
    # Each task's terms of D_o and of D_e are sums, over its answers, of their mean distance from the others.
    within = np.bincount(task, metric.disagreements(values, task)) / (sizes - 1)
    overall = np.bincount(task, metric.disagreements(values, np.zeros_like(task))) / (count - 1)
    observed, expected = within.sum() / count, overall.sum() / count
    if expected <= 0:
        return {**_UNKNOWN, "chance": 0.0, "tasks": tasks}

    # A task's influence is the first-order change in D_o / D_e that it causes. D_e has it in two places.
    on_observed, on_expected = within - observed * sizes, overall - expected * sizes
    influence = (on_observed - 2 * observed / expected * on_expected) / (count * expected)
    margin = stdtrit(tasks - 1, 0.975) * np.sqrt(influence @ influence * tasks / (tasks - 1))
    value = 1 - observed / expected
    most_shown = 1 - 3 / tasks / (expected if metric.scale.is_bounded else 1)
    low = min(value - margin, most_shown)
    high = min(value + margin, 1)
    return {
        "value": float(value),
        "low": float(max(low, -1)),
        "high": float(high),
        "chance": float(expected),
        "tasks": tasks,
    }


def _task_numbers(answers: pa.Table) -> Array:
    return np.cumsum(run_heads(np.asarray(answers["task"]))) - 1
