"""Where the next answers do the most good.

With n answers, the error that more answers can remove is taken to go as 1 / (n + 1). A task's k-th extra
answer then gains its expected error times the fall from n + k − 1 to n + k, and the best gains are bought.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of

MOST_EXTRA = 5  # for one task, before a run has seen what they brought
_PATIENCE = 0.85  # each further answer is worth less, since the one before may settle the task
_LASTING = 0.15  # the error that no number of answers removes, against 1 / (n + 1)


def allocate(tasks: Iterable[pa.Table], budget: int) -> pa.Table:
    """`tasks` are pieces with `task`, `answers` and `error`, of which only the best so far are held."""
    best = None
    for piece in tasks:
        best = piece if best is None else pa.concat_tables([best, piece])
        first = _gains(best)[:, 0]
        best = best.filter(first >= max(np.sort(first)[-budget:].min(initial=np.inf), 1e-12))
    assert best is not None
    best = best.take(np.argsort(cells.ranks(best["task"]), kind="stable"))
    gains = _gains(best)
    task, step = np.unravel_index(
        np.argsort(-gains.round(12), axis=None, kind="stable")[:budget], gains.shape
    )
    extra, gain = np.bincount(task, minlength=len(best)), np.bincount(task, gains[task, step], len(best))
    plan = pa.table(
        {
            "task": best["task"],
            "extra_answers": extra,
            "expected_gain": 1.0 * gain,
            "n_answers": best["answers"],
            "expected_error": best["error"],
        }
    )
    return plan.take(np.argsort(-gain.round(12), kind="stable")[: (extra > 0).sum()])


def with_workers(plan: pa.Table, answers: pa.Table) -> pa.Table:
    """With `answered_by`, so that nobody is asked twice."""
    answers = answers.filter(answers["worker"].is_valid()).group_by(["task", "worker"]).aggregate([])
    task = np.asarray(pc.index_in(answers["task"], cells.whole(plan["task"])), np.int64)
    workers = cells.whole(answers["worker"].take(np.lexsort((cells.ranks(answers["worker"]), task))))
    offsets = offsets_of(np.bincount(task, minlength=len(plan))).astype(np.int32)
    return plan.append_column("answered_by", pa.ListArray.from_arrays(offsets, workers))


def _gains(tasks: pa.Table) -> Array:
    """Tasks × their extra answers. A rating that is missing has no expected error, and goes first."""
    error = np.asarray(tasks["error"])
    left = _LASTING + 1 / (np.asarray(tasks["answers"])[:, None] + np.arange(MOST_EXTRA + 1) + 1)
    falls = -np.diff(left) / left[:, :1] * _PATIENCE ** np.arange(MOST_EXTRA)
    return np.nan_to_num(error, nan=np.nanmax(np.append(error, 1)))[:, None] * falls
