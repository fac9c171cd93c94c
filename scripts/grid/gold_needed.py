"""Whether a verdict's `gold_needed` is about right.

Each simulated batch gets a limit that is a multiple of its real error. If it is unproven, it is run again
with as much more gold as it asked for, and with a quarter as much. The gold is drawn at random.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hrrasa_spark import aggregate
from scripts.bench.tables import Rows
from scripts.forms import forms

_FIELDS = {"type": "label", "name": "text", "stars": "rating"}
_TASKS = 3000
_SEEDS = 6
_GOLD_AT_FIRST = (0, 40)
# A root mean square error is pinned down sooner than a share, so its limits are set nearer.
_MULTIPLES = {"label": (0.7, 1.4, 1.8), "text": (0.7, 1.4, 1.8), "rating": (0.85, 1.15, 1.3)}


def settled() -> Rows:
    yield ("Kind", "Gold at first", "Unproven batches", "Median asked for", "Settled by that", "By a quarter")
    for field, kind in _FIELDS.items():
        for gold in _GOLD_AT_FIRST:
            trials = np.array([trial for seed in range(_SEEDS) for trial in _trials(field, gold, seed)])
            needed, by_all, by_quarter = trials.T
            shares = f"{by_all.mean():.0%}", f"{by_quarter.mean():.0%}"
            yield (kind, str(gold), str(len(trials)), f"{np.median(needed):.0f}", *shares)


def _trials(field: str, gold: int, seed: int) -> Iterator[tuple[int, bool, bool]]:
    """Yield the gold that an unproven batch asks for, and whether that and a quarter of it settle it."""
    log, truth = forms(_TASKS, overlap=3, seed=seed)
    kind, truth = _FIELDS[field], truth[["task", field]]

    def verdict(gold_tasks: int, limit: float) -> Any:
        known = truth.head(gold_tasks) if gold_tasks else None
        return aggregate(log, fields={field: kind}, gold=known, max_error=limit).manifest["verdict"]

    real = _real_error(aggregate(log, fields={field: kind}).tasks, truth, field)
    for multiple in _MULTIPLES[kind]:
        first = verdict(gold, multiple * real)
        if first["outcome"] == "unproven":
            needed = first["gold_needed"]
            by_all, by_quarter = (verdict(gold + more, multiple * real) for more in (needed, needed // 4))
            yield needed, by_all["outcome"] != "unproven", by_quarter["outcome"] != "unproven"


def _real_error(tasks: pd.DataFrame, truth: pd.DataFrame, field: str) -> float:
    given, true = tasks.sort_values("task")[field].to_numpy(), truth[field].to_numpy()
    if _FIELDS[field] == "rating":
        return float(np.sqrt(np.mean((given - true.astype(float)) ** 2)))
    # A name has two words, and a label has one.
    words = (np.array([str(value).split() for value in values]) for values in (given, true))
    return float(np.not_equal(*words).mean())
