"""What the grids of labels, sets and exact values share: who answers which task, and how well."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from hrrasa_spark import aggregate
from hrrasa_spark.core.arrays import Array
from scripts.grid.cells import Errors, Scenario, Trial

_TINY_LOG = 100  # A log with fewer tasks than this may lose a whole point to a vote, and not half of one.


class CodedLog(NamedTuple):
    """A simulated log, in which each value is a number from 0. `posterior` is the simulation's own."""

    worker: Array  # (tasks, per_task)
    given: Array  # (tasks, per_task)
    truth: Array  # (tasks,)
    posterior: Array  # (tasks, values)


@dataclass(frozen=True)
class ExactScenario(Scenario):
    """A crowd whose answers are right or wrong. Errors are in percent of the tasks that are not gold.

    Attributes:
        crowd: How the workers differ. A third of `spammers` guess, and a tenth of `experts` know nearly all.
        knowledge: The probability that a typical worker knows the answer. Otherwise they guess.
        per_worker: The mean number of answers from a worker.
        per_task: The number of answers to a task.
        gold: The share of the tasks whose answer is given to the job.
    """

    tasks_in_a_cell = 2_400

    crowd: Literal["alike", "varied", "spammers", "experts"] = "alike"
    knowledge: float = 0.6
    per_worker: int = 20
    per_task: int = 3
    gold: float = 0.0

    def allowed_error(self, baseline: float) -> float:
        return baseline + (1.0 if self.tasks < _TINY_LOG else 0.5)

    @property
    def workers(self) -> int:
        return max(self.tasks * self.per_task // self.per_worker, self.per_task)

    @property
    def gold_tasks(self) -> int:
        """The tasks are simulated alike, so the first few are a random sample."""
        return round(self.gold * self.tasks)

    def knowledge_by_worker(self, random: np.random.Generator, workers: int) -> Array:
        draw = random.random(workers)
        return {
            "alike": np.full(workers, self.knowledge),
            "varied": random.beta(4 * self.knowledge, 4 * (1 - self.knowledge), workers),
            "spammers": np.where(draw < 1 / 3, 0.0, self.knowledge),
            "experts": np.where(draw < 0.1, 0.95, self.knowledge / 2),
        }[self.crowd]

    def draw_workers(self, random: np.random.Generator, workers: int) -> Array:
        """Draw distinct workers for each task: (tasks, per_task)."""
        return np.argpartition(random.random((self.tasks, workers)), self.per_task - 1)[:, : self.per_task]

    @abstractmethod
    def log(self, seed: int) -> CodedLog:
        """Simulate one log."""

    @abstractmethod
    def written(self, log: CodedLog) -> Trial:
        """Write a log's codes as the answers that workers would give."""

    def trial(self, seed: int) -> Trial:
        return self.written(self.log(seed))

    def tables(self, worker: Array, given: Array, truth: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the log and its truth. `worker` and `given` are (tasks, per_task)."""
        task = np.repeat(np.arange(self.tasks), self.per_task)
        log = pd.DataFrame({"task": task, "worker": worker.ravel(), "answer": given.ravel()})
        return log, pd.DataFrame({"task": np.arange(self.tasks), "answer": truth})

    def results(self, log: CodedLog) -> "pd.Series[Any]":
        """Return the job's result for each task."""
        trial = self.written(log)
        gold = trial.truth.head(self.gold_tasks) if self.gold_tasks else None
        result = aggregate(trial.log, gold=gold, **trial.settings)
        return result.tasks.set_index("task")["answer"].sort_index()


def draw(random: np.random.Generator, probabilities: Array) -> Array:
    """Draw a position along the last axis."""
    below = probabilities.cumsum(axis=-1)[..., :-1] < random.random((*probabilities.shape[:-1], 1))
    return below.sum(axis=-1)


def vote_and_job_errors(posterior: Array, given: Array, results: Array, gold_tasks: int) -> Errors:
    """Return the expected errors of a vote and of the job's results. `posterior` is (tasks, values)."""
    votes = np.eye(posterior.shape[1])[given].sum(axis=1)
    is_leader = votes == votes.max(axis=1, keepdims=True)
    vote_is_right = (posterior * is_leader).sum(axis=1) / is_leader.sum(axis=1)
    job_is_right = posterior[np.arange(len(results)), results]
    return Errors(*(100 * (1 - each[gold_tasks:].mean()) for each in (vote_is_right, job_is_right)))
