"""Simulate logs of labels and of forms, with their true answers, for the tests and the benchmark.

Workers are numbered from the worst to the best, so a test can tell from an id how good a worker is.
"""

import numpy as np
import pandas as pd

from hrrasa_spark.core.arrays import Array

# The simulated form has one field of each kind. Its `boxes` field can have any of the options ticked.
FORM = {"name": "text", "day": "date", "amount": "number", "type": "label", "boxes": "set", "stars": "rating"}
OPTIONS = np.array(["paid", "signed", "stamped", "urgent"])

_DOCUMENT_TYPES = ("invoice", "letter", "order", "receipt")
_SYLLABLES = np.array(["ba", "ke", "lo", "mi", "nu", "ra", "se", "ti", "vo", "zu"])


def labels(
    tasks: int, classes: int = 4, workers: int = 40, overlap: int = 5, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a log of labels, and its truth.

    A worker either knows the true label or guesses. The probability of knowing it rises evenly from 0 for the
    first worker to 95% for the last.
    """
    random = np.random.default_rng(seed)
    task, worker = _assignments(random, tasks, workers, overlap)
    true_label = random.integers(classes, size=tasks)
    knows = random.random(len(task)) < 0.95 * worker / (workers - 1)
    guess = random.integers(classes, size=len(task))

    log = pd.DataFrame({"task": task, "worker": worker, "label": np.where(knows, true_label[task], guess)})
    truth = pd.DataFrame({"task": np.arange(tasks), "label": true_label})
    return log, truth


def forms(
    tasks: int, workers: int = 30, overlap: int = 5, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a log with the fields in `FORM`, and its truth.

    Each cell is either copied from the truth or filled in at random. The probability of a random cell falls
    evenly from 60% for the first worker to 5% for the last.
    """
    random = np.random.default_rng(seed)
    task, worker = _assignments(random, tasks, workers, overlap)
    truth = _random_forms(random, tasks)
    guesses = _random_forms(random, len(task))
    error_rate = 0.6 - 0.55 * worker / (workers - 1)  # (answers,)
    is_guess = random.random(guesses.shape) < error_rate[:, None]  # (answers, fields)
    log = truth.iloc[task].reset_index(drop=True).mask(is_guess, guesses)

    # Half of the answers write the date as "05 Mar 2001" and the amount as "$1,234.00".
    is_formatted = random.random(len(task)) < 0.5
    formatted_day = pd.to_datetime(log["day"]).dt.strftime("%d %b %Y")
    formatted_amount = log["amount"].map(lambda amount: f"${int(amount):,}.00")
    log["day"] = log["day"].mask(is_formatted, formatted_day)
    log["amount"] = log["amount"].mask(is_formatted, formatted_amount)
    return log.assign(task=task, worker=worker), truth.assign(task=np.arange(tasks))


def _assignments(random: np.random.Generator, tasks: int, workers: int, overlap: int) -> tuple[Array, Array]:
    """Return the task and the worker of each answer. Both arrays are (tasks × overlap,).

    The workers stand in a circle. Each task starts at a random place and takes random steps, which add up to
    one lap at most, so nobody answers a task twice.
    """
    walked = random.integers(1, workers // overlap + 1, (tasks, overlap)).cumsum(axis=1)
    start = random.integers(workers, size=(tasks, 1))
    worker = (start + walked) % workers
    return np.repeat(np.arange(tasks), overlap), worker.ravel()


def _random_forms(random: np.random.Generator, count: int) -> pd.DataFrame:
    """Fill in this many forms at random."""
    days = np.datetime64("1990-01-01") + random.integers(12_000, size=count)
    name_syllables = random.choice(_SYLLABLES, (count, 6))
    amounts = random.integers(5_000, size=count)
    document_types = random.choice(_DOCUMENT_TYPES, count)
    is_ticked = random.random((count, len(OPTIONS))) < 0.25
    stars = random.integers(1, 6, count)
    return pd.DataFrame(
        {
            "name": ["{}{}{} {}{}{}".format(*syllables) for syllables in name_syllables],
            "day": days.astype(str),
            "amount": amounts.astype(str),
            "type": document_types,
            "boxes": [";".join(OPTIONS[ticks]) for ticks in is_ticked],
            "stars": stars,
        }
    )
