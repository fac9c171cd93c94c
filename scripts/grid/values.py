"""The grid of numbers, whose model is that of dates too. The baseline is a vote, in which a tie is shared.

As in labels.py, a result is scored by its probability of being wrong under the simulation's own posterior.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hrrasa_spark.core.arrays import Array
from scripts.grid.cells import Errors, Scenario, Trial
from scripts.grid.crowds import CodedLog, ExactScenario, draw, vote_and_job_errors

_VALUES = 60  # Each task has this many values of its own. The value 0 stands for an empty cell.


@dataclass(frozen=True)
class Numbers(ExactScenario):
    """A worker who does not know the true number gives another, or skips the field.

    Attributes:
        slips: A wrong number is `any` number, is `near` the truth, is among a `few` usual ones, or is the
            `one` misreading that the truth has.
        skips: The share of the guesses that are empty.
        empty: The share of the tasks whose field is truly empty.
    """

    slips: Literal["any", "near", "few", "one"] = "any"
    skips: float = 0.0
    empty: float = 0.0

    @property
    def is_possible(self) -> bool:
        """If spammers all made the one misreading, it would be commoner than the truth."""
        return not (self.slips == "one" and self.crowd == "spammers")

    def log(self, seed: int) -> CodedLog:
        random, values = np.random.default_rng(seed), 6 if self.slips == "few" else _VALUES
        prior = np.append(self.empty, np.full(values - 1, (1 - self.empty) / (values - 1)))
        truth = random.choice(values, self.tasks, p=prior)
        worker = self.draw_workers(random, self.workers)
        knows = self.knowledge_by_worker(random, self.workers)[worker][:, :, None]

        distance = np.abs(np.subtract.outer(np.arange(values), np.arange(1, values)))
        guesses = 0.4 ** np.maximum(distance, 1) + 1e-6 if self.slips == "near" else np.ones(distance.shape)
        if self.slips == "one":
            guesses = 1e-6 + (np.arange(1, values) == np.arange(values)[:, None] % (values - 1) + 1)
        guesses *= (1 - self.skips) / guesses.sum(axis=1, keepdims=True)
        guesses = np.column_stack([np.full(values, self.skips), guesses])  # (true value, given value)
        given = draw(random, knows * np.eye(values)[truth, None] + (1 - knows) * guesses[truth, None])
        joint = prior * (knows * np.eye(values)[given] + (1 - knows) * guesses.T[given]).prod(axis=1)
        return CodedLog(worker, given, truth, joint / joint.sum(axis=1, keepdims=True))

    def written(self, log: CodedLog) -> Trial:
        given = np.where(log.given > 0, log.given + self._offsets[:, None], np.nan)
        truth = np.where(log.truth > 0, log.truth + self._offsets, np.nan)
        # An empty cell is an answer only if another field of its row is filled.
        answers, truths = (table.assign(page="one") for table in self.tables(log.worker, given, truth))
        return Trial(answers, truths, {"fields": {"answer": "number", "page": "label"}})

    def errors(self, seed: int) -> Errors:
        log = self.log(seed)
        chosen = (self.results(log) - self._offsets).fillna(0).to_numpy(int)
        return vote_and_job_errors(log.posterior, log.given, chosen, self.gold_tasks)

    @property
    def _offsets(self) -> Array:
        """What is added to each task's codes to make its numbers."""
        return np.zeros(self.tasks) if self.slips == "few" else 1000.0 * np.arange(self.tasks)


GRIDS: dict[str, list[Scenario]] = {
    "Numbers": [
        *Numbers().crossed(
            crowd=("alike", "varied", "spammers"),
            per_worker=(3, 180),
            per_task=(2, 3, 7),
            slips=("any", "near", "few", "one"),
            gold=(0.0, 0.15),
        )
    ],
    "Numbers, with empty cells": [
        *Numbers().crossed(
            crowd=("alike", "varied"),
            per_worker=(3, 180),
            per_task=(2, 3, 7),
            skips=(0.0, 0.3, 0.9),
            empty=(0.0, 0.1, 0.7),
        )
    ],
    "Numbers, tiny logs": [
        *replace(Numbers(), tasks=20).crossed(
            crowd=("alike", "varied"), per_worker=(3, 20), slips=("any", "few"), gold=(0.0, 0.2)
        )
    ],
}
