"""Planning where a budget of extra answers will remove the most error.

A task's error with n answers is taken to be proportional to

    f(n) = 0.15 + 1 / (n + 1)

where the constant is the part that no number of answers removes. If a task has n answers and an expected
error of e, its k-th extra answer is then expected to gain

    gain(k) = e · (f(n + k − 1) − f(n + k)) / f(n) · 0.85^(k − 1)

For n = 1 and e = 0.3, the first gains 0.3 · (1/2 − 1/3) / 0.65 = 0.077. A task's gains fall as k grows, so
the best plan simply buys the largest gains of all the tasks.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of

# A task gets at most this many extra answers, before another run has seen what they brought.
_MOST_EXTRA_ANSWERS = 5
# Each further answer is discounted by this factor, because the one before it may have settled the task.
_DISCOUNT = 0.85
# This is the constant in f(n). Like the discount, it is an assumption and is not fitted to the log.
_IRREDUCIBLE_ERROR = 0.15
# Gains are compared to this many decimals, so that rounding errors, which vary by engine, break no ties.
_DECIMALS = 12
# A smaller gain counts as none. A gold task's is exactly 0.
_LEAST_GAIN = 1e-12


def allocate(tasks: Iterable[pa.Table], budget: int) -> pa.Table:
    """Spend the budget on the largest gains. A tie goes to the task whose id sorts first.

    Args:
        tasks: One or more pieces of a table with the columns `task`, `answers` (a count) and `error`.
        budget: The number of answers that can be bought.

    Returns:
        A row for each task that gets extra answers, in descending order of its `expected_gain`.
    """
    candidates = _candidates(tasks, budget)
    gains = _gains(candidates)  # (tasks, extra answers)
    largest = _descending(gains.ravel())[:budget]
    task, extra_answer = np.unravel_index(largest, gains.shape)

    extra_answers = np.bincount(task, minlength=len(candidates))
    # With nothing to count, `bincount` returns integers even when it is given weights.
    expected_gain = np.bincount(task, gains[task, extra_answer], len(candidates)).astype(np.float64)
    plan = pa.table(
        {
            "task": candidates["task"],
            "extra_answers": extra_answers,
            "expected_gain": expected_gain,
            "n_answers": candidates["answers"],
            "expected_error": candidates["error"],
        }
    )
    return plan.take(_descending(expected_gain)[: np.count_nonzero(extra_answers)])


def with_workers(plan: pa.Table, answers: pa.Table) -> pa.Table:
    """Add the column `answered_by`, a sorted list of each task's workers, so that nobody is asked twice.

    `answers` has the `task` and `worker` of every answer to the plan's tasks.
    """
    named = answers.filter(answers["worker"].is_valid())
    pairs = named.group_by(["task", "worker"]).aggregate([])
    plan_row = np.asarray(pc.index_in(pairs["task"], cells.whole(plan["task"])), np.int64)
    by_row_then_worker = np.lexsort((cells.ranks(pairs["worker"]), plan_row))
    workers = cells.whole(pairs["worker"].take(by_row_then_worker))
    offsets = offsets_of(np.bincount(plan_row, minlength=len(plan))).astype(np.int32)
    return plan.append_column("answered_by", pa.ListArray.from_arrays(offsets, workers))


def _candidates(tasks: Iterable[pa.Table], budget: int) -> pa.Table:
    """Keep the tasks that could get an extra answer, in order of their ids.

    A task can get one only if its first gain is among the `budget` largest first gains. The others are
    dropped after each piece, so memory grows with the budget and not with the number of tasks.
    """
    kept = None
    for piece in tasks:
        kept = piece if kept is None else pa.concat_tables([kept, piece])
        first_gain = _gains(kept)[:, 0]
        cutoff = np.sort(first_gain)[-budget:].min(initial=np.inf)
        kept = kept.filter(first_gain >= max(cutoff, _LEAST_GAIN))
    assert kept is not None, "An engine gives at least one piece of any table."
    return kept.take(np.argsort(cells.ranks(kept["task"]), kind="stable"))


def _gains(tasks: pa.Table) -> Array:
    """Compute gain(k) for each task and each k, as an array of shape (tasks, extra answers)."""
    answer_counts = np.asarray(tasks["answers"])[:, None] + np.arange(_MOST_EXTRA_ANSWERS + 1)
    relative_error = _IRREDUCIBLE_ERROR + 1 / (answer_counts + 1)  # f(n), f(n + 1), ...
    share_removed = -np.diff(relative_error) / relative_error[:, :1]
    discounted = share_removed * _DISCOUNT ** np.arange(_MOST_EXTRA_ANSWERS)

    # A task with no rating at all has no expected error. It is given the worst, so that it comes first.
    error = np.asarray(tasks["error"])
    worst_error = np.nanmax(np.append(error, 1))
    return np.nan_to_num(error, nan=worst_error)[:, None] * discounted


def _descending(gains: Array) -> Array:
    """Return the positions of the gains from the largest to the smallest. Ties keep their order."""
    return np.argsort(-gains.round(_DECIMALS), kind="stable")
