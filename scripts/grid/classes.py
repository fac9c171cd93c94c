"""The grid of precision and recall: how often each class's intervals hold, and how wide they are."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scripts.grid.cells import Cell
from scripts.grid.crowds import draw


@dataclass(frozen=True)
class RareClass(Cell):
    """A log whose last class may be rare, and may be missed by each worker alone or by all together.

    Attributes:
        rare: The last class's share of the tasks, or None if the classes are even.
        accuracy: The probability that a typical worker is right.
        sensitivity: That probability for the last class, if it differs. Its misses go to the first class.
        hidden: The share of the last class's tasks that look to every worker like the first class.
    """

    tasks: int = 2_000
    classes: int = 2
    rare: float | None = None
    accuracy: float = 0.9
    sensitivity: float | None = None
    hidden: float = 0.0
    per_task: int = 3

    def log_and_truth(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        random = np.random.default_rng(zlib.crc32(self.name.encode()) + seed)
        last, rare = self.classes - 1, self.rare or 1 / self.classes
        shares = np.append(np.full(last, (1 - rare) / last), rare)
        truth = draw(random, np.tile(shares, (self.tasks, 1)))
        seeming = np.where((truth == last) & (random.random(self.tasks) < self.hidden), 0, truth)[:, None]

        workers = max(self.tasks * self.per_task // 150, 3 * self.per_task)
        worker = np.argpartition(random.random((self.tasks, workers)), self.per_task)[:, : self.per_task]
        slips = np.full(worker.shape, 1 - self.accuracy)
        slipped = (seeming + random.integers(1, self.classes, worker.shape)) % self.classes
        if self.sensitivity is not None:
            slips = np.where(seeming == last, 1 - self.sensitivity, slips)
            slipped = np.where(seeming == last, 0, slipped)
        carelessness = random.uniform(0.6, 1.4, workers)[worker]
        given = np.where(random.random(worker.shape) < slips * carelessness, slipped, seeming)

        task = np.repeat(np.arange(self.tasks), self.per_task)
        log = pd.DataFrame({"task": task, "worker": worker.ravel(), "label": given.ravel()})
        return log, pd.DataFrame({"task": np.arange(self.tasks), "label": truth})
