"""The grid of precision and recall: how often each class's intervals hold, and how wide they are."""

import zlib
from dataclasses import dataclass
from typing import Literal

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
        kind: The kind as which the log is aggregated. As a set, each answer has one option.
    """

    tasks: int = 2_000
    classes: int = 2
    rare: float | None = None
    accuracy: float = 0.9
    sensitivity: float | None = None
    hidden: float = 0.0
    per_task: int = 3
    kind: Literal["label", "set"] = "label"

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


GRID = {
    "2 even classes": RareClass(),
    "2 even classes, workers 65% right": RareClass(accuracy=0.65),
    "5 even classes, workers 70% right": RareClass(classes=5, accuracy=0.7),
    "50 even classes, workers 75% right": RareClass(classes=50, accuracy=0.75),
    "5% class, workers 75% right": RareClass(rare=0.05, accuracy=0.75),
    "5% class, two workers 85% right": RareClass(rare=0.05, accuracy=0.85, per_task=2),
    "2% class, each worker misses 40%": RareClass(rare=0.02, accuracy=0.97, sensitivity=0.6),
    "10% class, each worker misses 45%": RareClass(rare=0.1, sensitivity=0.55, per_task=5),
    "5% class of four, each worker misses 50%": RareClass(
        classes=4, rare=0.05, accuracy=0.85, sensitivity=0.5
    ),
    "2% class, all miss 35% together": RareClass(rare=0.02, accuracy=0.97, sensitivity=0.85, hidden=0.35),
    "10% class, all miss 50% together": RareClass(rare=0.1, accuracy=0.97, hidden=0.5),
    "5% option of a set, each worker misses 40%": RareClass(
        classes=4, rare=0.05, sensitivity=0.6, kind="set"
    ),
    "5% option of a set, all miss 40% together": RareClass(classes=4, rare=0.05, hidden=0.4, kind="set"),
}
