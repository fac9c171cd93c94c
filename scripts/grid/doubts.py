"""Whether the column `doubt` tells a task on which good workers differ from one that got poor workers.

Each log has 24 good workers and 12 poor ones, and three sorts of task:

    ordinary    80% of the tasks, which go to good workers, but for one answer in ten
    unclear     10%, which go to good workers. Each takes one of two readings of the task at random.
    unlucky     10%, which are clear, and go to poor workers alone
"""

import numpy as np
import pandas as pd

from hrrasa_spark import aggregate
from hrrasa_spark.core.arrays import Array
from scripts.bench.tables import Rows

KINDS = ("label", "number", "set", "text", "rating")
_GOOD_WORKERS, _POOR_WORKERS = 24, 12
_WORDS = 8


def planted(kind: str, tasks: int = 2000, overlap: int = 5, seed: int = 0) -> tuple[pd.DataFrame, Array]:
    """Return a log whose answers are in the column `answer`, and the sort of each task."""
    random = np.random.default_rng(seed)
    sort = random.choice(["ordinary", "unclear", "unlucky"], tasks, p=[0.8, 0.1, 0.1])
    task = np.repeat(np.arange(tasks), overlap)

    def drawn(workers: int) -> Array:
        return random.random((tasks, workers)).argsort(axis=1)[:, :overlap].ravel()

    is_poor = (sort[task] == "unlucky") | ((sort[task] == "ordinary") & (random.random(len(task)) < 0.1))
    worker = np.where(is_poor, _GOOD_WORKERS + drawn(_POOR_WORKERS), drawn(_GOOD_WORKERS))
    has_other_reading = (sort[task] == "unclear") & (random.random(len(task)) < 0.5)
    answers = _answers(kind, random, task, is_poor, has_other_reading)
    return pd.DataFrame({"task": task, "worker": worker, "answer": answers}), sort


def _answers(kind: str, random: np.random.Generator, task: Array, is_poor: Array, is_other: Array) -> Array:
    """Good workers guess 5% of their answers or words, and poor ones 60%. Raters' noise is 0.4 and 1.5."""
    tasks, guess_rate = task.max() + 1, np.where(is_poor, 0.6, 0.05)
    if kind == "rating":
        noise = random.normal(0, np.where(is_poor, 1.5, 0.4))
        return random.normal(size=tasks)[task] + 2 * is_other + noise
    if kind == "text":
        words = random.integers(10**5, size=(tasks, _WORDS))[task]
        words[is_other, : _WORDS // 2] //= 7
        is_guess = random.random(words.shape) < guess_rate[:, None]
        words = np.where(is_guess, random.integers(10**5, size=words.shape), words)
        return np.array([" ".join(f"w{word}" for word in row) for row in words])
    values = {"label": 4, "set": 15, "number": 1000}[kind]
    reading = (random.integers(values, size=tasks)[task] + is_other) % values
    value = np.where(random.random(len(task)) < guess_rate, random.integers(values, size=len(task)), reading)
    if kind == "set":
        return np.array(
            ["|".join("abcd"[bit] for bit in range(4) if (each + 1) >> bit & 1) for each in value]
        )
    return value


def shares(kind: str, tasks: int = 2000, overlap: int = 5) -> pd.DataFrame:
    """Return, for each sort of task, the share that gets each reason, or `none`."""
    log, sort = planted(kind, tasks, overlap)
    doubt = aggregate(log, fields={"answer": kind}).tasks.sort_values("task")["doubt"]
    reasons = ["good_workers_differ", "poor_workers", "too_few_answers", "none"]
    return pd.crosstab(sort, doubt.to_numpy(), normalize="index").reindex(columns=reasons, fill_value=0)


def reasons() -> Rows:
    yield (
        "Kind",
        "Answers a task",
        "Unclear: good workers differ",
        "Unclear: too few answers",
        "Unclear: poor workers",
        "Unlucky: poor workers",
        "Unlucky: good workers differ",
        "Ordinary: good workers differ",
        "Ordinary: not in doubt",
    )
    differ, poor = "good_workers_differ", "poor_workers"
    cells = [
        ("unclear", differ),
        ("unclear", "too_few_answers"),
        ("unclear", poor),
        ("unlucky", poor),
        ("unlucky", differ),
    ]
    cells += [("ordinary", differ), ("ordinary", "none")]
    for kind in KINDS:
        for overlap in (3, 5, 7):
            found = shares(kind, overlap=overlap)
            yield (kind, str(overlap), *(f"{found.loc[cell]:.0%}" for cell in cells))
