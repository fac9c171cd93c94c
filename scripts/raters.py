"""Simulate raters of one column, for the tests and the benchmark.

Rater w gives a task whose true value is t the rating

    5 + bias_w + (1 + slope_w) (t − 5) + e,    e ~ Normal(0, noise_w²)

The scale runs from about 0 to 10, but ratings are neither rounded nor clipped to it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hrrasa_spark.core.arrays import Array

_MIDDLE_OF_SCALE = 5


@dataclass(frozen=True)
class Panel:
    """A pool of honest raters, and the tasks that they rate.

    Attributes:
        tasks: The number of tasks.
        raters: The number of raters.
        overlap: The number of ratings of each task.
        bias: The standard deviation (SD) of the raters' biases.
        slope: The SD of the raters' slopes.
        noise: The SD of the median rater's errors.
        log_noise_sd: The SD of the logarithm of the raters' noise. With 0, all are equally precise.
        spread: The SD of the true values.
        batches: The number of groups that share no tasks and no raters. If there are several, `spread` is the
            SD of their means, and the SD within a group is half of that.
    """

    tasks: int = 300
    raters: int = 30
    overlap: int = 5
    bias: float = 0.7
    slope: float = 0.2
    noise: float = 1.0
    log_noise_sd: float = 0.4
    spread: float = 1.8
    batches: int = 1

    def log(self, seed: int = 0) -> tuple[pd.DataFrame, "pd.Series[float]"]:
        """Return a log whose ratings are in the column `value`, and the true values indexed by task."""
        random = np.random.default_rng(seed)
        batch = np.arange(self.tasks) % self.batches
        truth = self._true_values(random, batch)
        worker = self._draw_raters(random, batch)

        # Each rater's parameters are drawn once, and then looked up for each rating: (tasks, overlap).
        bias = random.normal(0, self.bias, self.raters)[worker]
        slope = random.normal(0, self.slope, self.raters)[worker]
        log_noise = random.normal(0, self.log_noise_sd, self.raters)[worker]
        errors = random.normal(size=worker.shape) * self.noise * np.exp(log_noise)
        values = _MIDDLE_OF_SCALE + bias + (1 + slope) * (truth[:, None] - _MIDDLE_OF_SCALE) + errors

        columns = {
            "task": np.repeat(np.arange(self.tasks), self.overlap),
            "worker": worker.ravel().astype(str),
            "value": values.ravel(),
        }
        return pd.DataFrame(columns), pd.Series(truth)

    def _true_values(self, random: np.random.Generator, batch: Array) -> Array:
        """Draw each task's true value, given its batch. Both arrays are (tasks,)."""
        # The offsets are drawn even for one batch. Skipping that would change what every seed generates.
        batch_offsets = random.normal(0, self.spread, self.batches)
        if self.batches == 1:
            return _MIDDLE_OF_SCALE + random.normal(0, self.spread, self.tasks)
        return _MIDDLE_OF_SCALE + batch_offsets[batch] + random.normal(0, self.spread / 2, self.tasks)

    def _draw_raters(self, random: np.random.Generator, batch: Array) -> Array:
        """Draw distinct raters for each task, from those of its batch: (tasks, overlap)."""
        raters_per_batch = self.raters // self.batches
        random_order = np.argsort(random.random((self.tasks, raters_per_batch)))
        return random_order[:, : self.overlap] + raters_per_batch * batch[:, None]


def joined_by(log: pd.DataFrame, accounts: int, values: Array, name: str = "ring") -> pd.DataFrame:
    """Add accounts that rate every task of the log. They are called `name`-0, `name`-1 and so on.

    `values` holds their ratings. It is one number, or its shape is (tasks,) or (accounts, tasks).
    """
    tasks = log["task"].unique()
    ratings = np.broadcast_to(values, (accounts, len(tasks)))
    added = [
        pd.DataFrame({"task": tasks, "worker": f"{name}-{account}", "value": ratings[account]})
        for account in range(accounts)
    ]
    return pd.concat([log, *added], ignore_index=True)
