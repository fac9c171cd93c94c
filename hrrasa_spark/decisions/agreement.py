"""Krippendorff's α = 1 − (the disagreement within tasks) / (the disagreement between any two answers).

It is 1 where workers always agree, and 0 where their answers have nothing to do with the tasks.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import run_heads
from hrrasa_spark.fields.field import Field

_UNKNOWN = dict.fromkeys(("value", "low", "high", "chance"))


def agreement(field: Field, answers: pa.Table) -> dict[str, Any]:
    """Among the answers that were used and, as `before_screening`, with those of removed workers too."""
    if not field.takes_blanks:
        answers = answers.filter(answers["value"].is_valid())
    answers = answers.take(np.argsort(np.asarray(answers["task"]), kind="stable"))
    used = answers.filter(answers["is used"])
    after = _alpha(field, used)
    return after | {"before_screening": after if len(used) == len(answers) else _alpha(field, answers)}


def _alpha(field: Field, answers: pa.Table) -> dict[str, Any]:
    """The interval is by the delta method, with tasks as the units that were drawn."""
    task = np.cumsum(run_heads(np.asarray(answers["task"]))) - 1
    answers = answers.filter(np.bincount(task)[task] > 1) if len(task) else answers
    task, values = np.cumsum(run_heads(np.asarray(answers["task"]))) - 1, cells.whole(answers["value"])
    sizes, count = np.bincount(task), len(task)
    if len(sizes) < 2:
        return dict(_UNKNOWN)
    within = np.bincount(task, field.disagreements(values, task)) / (sizes - 1)
    between = np.bincount(task, field.disagreements(values, np.zeros_like(task))) / (count - 1)
    observed, chance = within.sum() / count, between.sum() / count
    if chance <= 0:
        return dict(_UNKNOWN)
    influence = (within - observed * sizes - 2 * observed / chance * (between - chance * sizes)) / (
        count * chance
    )
    margin = stdtrit(len(sizes) - 1, 0.975) * np.sqrt(influence @ influence * len(sizes) / (len(sizes) - 1))
    value = 1 - observed / chance
    low = value - (margin if observed else 3 / len(sizes))  # no disagreement in a few tasks proves little
    figures = (value, max(low, -1), min(value + margin, 1), chance)
    return dict(zip(_UNKNOWN, map(float, figures), strict=True)) | {"tasks": len(sizes)}
