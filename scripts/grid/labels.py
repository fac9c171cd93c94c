"""The grid of labels. The baseline is a majority vote, in which a tie is shared.

The simulation knows each task's exact posterior. A result is scored by its probability of being wrong under
that posterior, which has the same mean as counting wrong results, and far less noise.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hrrasa_spark.core.arrays import Array
from scripts.grid.cells import Errors, Scenario, Trial
from scripts.grid.crowds import CodedLog, ExactScenario, draw, vote_and_job_errors

_MOST_QUEUES = 5
_TEAMS = 10


@dataclass(frozen=True)
class Labels(ExactScenario):
    """A worker who does not know the true class guesses one.

    Attributes:
        commonest: The share of the tasks that have the first class, or None if the classes are even.
        routing: With `queues`, each class has its own workers. With `teams`, each batch of tasks has its own
            workers and its own mix of classes.
        guesses: They are `even`, or follow the classes' `shares`, each worker's own `habits`, or the `near`
            classes. With `lures`, each task has its own difficulty and its own tempting answers.
    """

    classes: int = 2
    commonest: float | None = None
    routing: Literal["random", "queues", "teams"] = "random"
    guesses: Literal["even", "shares", "habits", "near", "lures"] = "even"

    @property
    def shares(self) -> Array:
        commonest = self.commonest or 1 / self.classes
        return np.append(commonest, np.full(self.classes - 1, (1 - commonest) / (self.classes - 1)))

    def log(self, seed: int) -> CodedLog:
        random = np.random.default_rng(seed)
        priors, worker = self._routed(random)
        truth = draw(random, priors)
        knows = self.knowledge_by_worker(random, worker.max() + 1)[worker]
        if self.guesses == "lures":
            knows = knows ** random.lognormal(0, 0.8, (self.tasks, 1))
        # This is the probability of each answer: (tasks, per_task, true class, given class).
        knows = knows[:, :, None, None]
        confusions = knows * np.eye(self.classes) + (1 - knows) * self._guesses(random, worker)
        given = draw(random, confusions[np.arange(self.tasks), :, truth])
        likelihoods = np.take_along_axis(confusions, given[:, :, None, None], axis=3)[..., 0].prod(axis=1)
        joint = priors * likelihoods
        return CodedLog(worker, given, truth, joint / joint.sum(axis=1, keepdims=True))

    def written(self, log: CodedLog) -> Trial:
        return Trial(*self.tables(log.worker, log.given, log.truth), {"fields": {"answer": "label"}})

    def errors(self, seed: int) -> Errors:
        log = self.log(seed)
        results = self.results(log).to_numpy(int)
        return vote_and_job_errors(log.posterior, log.given, results, self.gold_tasks)

    def _routed(self, random: np.random.Generator) -> tuple[Array, Array]:
        """Return each task's prior, which is (tasks, classes), and its workers."""
        if self.routing == "random":
            return np.tile(self.shares, (self.tasks, 1)), self.draw_workers(random, self.workers)
        if self.routing == "queues":
            queue_of_class = np.arange(self.classes) % _MOST_QUEUES
            mixes = self.shares * (queue_of_class == np.unique(queue_of_class)[:, None])
        else:
            mixes = random.dirichlet(self.classes * self.shares, _TEAMS) / _TEAMS
        group_sizes = mixes.sum(axis=1)
        group = random.choice(len(mixes), self.tasks, p=group_sizes)
        workers_in_group = max(self.workers // len(mixes), self.per_task)
        worker = self.draw_workers(random, workers_in_group) + workers_in_group * group[:, None]
        return (mixes / group_sizes[:, None])[group], worker

    def _guesses(self, random: np.random.Generator, worker: Array) -> Array:
        """Return the probability of each guess, in a shape that broadcasts to that of the confusions."""
        ones = np.ones(self.classes)
        if self.guesses == "habits":
            return random.dirichlet(ones, worker.max() + 1)[worker][:, :, None, :]
        if self.guesses == "lures":
            return random.dirichlet(2 * ones / self.classes, self.tasks)[:, None, None, :]
        if self.guesses == "near":
            nearness = 0.2 ** np.maximum(np.abs(np.subtract.outer(*[np.arange(self.classes)] * 2)), 1)
            return nearness / nearness.sum(axis=1, keepdims=True)
        return self.shares if self.guesses == "shares" else ones / self.classes


_CROWDS = ("alike", "varied", "spammers", "experts")
_SHAPES = {"per_worker": (3, 20, 180), "per_task": (2, 3, 7), "classes": (2, 5), "commonest": (None, 0.88)}

GRIDS: dict[str, list[Scenario]] = {
    "Labels": [
        *Labels().crossed(crowd=_CROWDS, routing=("random", "queues"), gold=(0.0, 0.15), **_SHAPES),
    ],
    "Labels, weak workers": [
        *Labels(knowledge=0.3).crossed(crowd=("alike", "varied"), gold=(0.0, 0.15), **_SHAPES),
    ],
    "Labels, uneven guesses": [
        *Labels(crowd="alike").crossed(guesses=("shares", "habits", "near", "lures"), **_SHAPES),
    ],
    "Labels, quizzes": [
        *Labels(tasks=60, per_worker=40, per_task=25).crossed(
            crowd=_CROWDS, knowledge=(0.3, 0.6), classes=(2, 5), guesses=("even", "lures")
        )
    ],
    "Labels, teams": [*Labels(routing="teams").crossed(crowd=("alike", "varied"), **_SHAPES)],
    "Labels, 40 classes": [
        *Labels(classes=40).crossed(
            crowd=("alike", "varied"),
            per_worker=(3, 180),
            per_task=(3, 7),
            commonest=(None, 0.5),
            routing=("random", "queues"),
            guesses=("even", "near"),
        )
    ],
    "Labels, tiny logs": [
        cell
        for tasks in (10, 40)
        for cell in replace(Labels(), tasks=tasks).crossed(
            crowd=("alike", "varied"),
            per_worker=(3, 40),
            per_task=(3, 7),
            classes=(2, 5),
            commonest=(None, 0.88),
            gold=(0.0, 0.2),
        )
    ],
}
