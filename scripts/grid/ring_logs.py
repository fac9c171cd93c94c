"""Simulate logs of any kind in which workers agree, for honest reasons or by copying.

An answer is a row of numbers, such as one class, five ticks or twelve words. A `Kind` says how a worker's
error rate disturbs such a row, and how it is written in a log. Each function in `CROWDS` makes the answers of
one sort of crowd. The names of the accounts that cheat start with `PLANTED`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from hrrasa_spark.core.arrays import Array

PLANTED = "planted"
_USUAL_RATE = 0.2
_POOL = 20
_EXCUSES = {
    "long": ["sorry but I cannot listen to audio files here"],
    "short": ["cannot hear"],
    "several": ["cannot hear", "bad audio", "I cannot hear what is said in this one", "n/a"],
}


@dataclass(frozen=True)
class Kind:
    """A kind of answer.

    Attributes:
        field: The kind's name in the setting `fields`.
        parts: How many numbers make up an answer.
        values: How many values a part can have. With 0 it is continuous.
        part_rate: The probability that a part is wrong, as a share of the worker's error rate.
    """

    field: str
    parts: int
    values: int
    part_rate: float = 1.0

    def truths(self, random: np.random.Generator, tasks: int) -> Array:
        if self.field == "rating":
            return random.normal(5, 1.8, (tasks, 1))
        return random.integers(self.values, size=(tasks, self.parts))

    def disturbed(self, random: np.random.Generator, answers: Array, rate: Array | float) -> Array:
        """Add errors to (…, parts) answers, at rates that are (…). A rating's noise has an SD of 5 × rate."""
        rate = np.asarray(rate)[..., None]
        shape = np.broadcast_shapes(answers.shape, rate.shape)
        if self.field == "rating":
            noisy = answers + 5 * rate * random.normal(size=shape)
            return noisy.round().clip(0, self.values - 1) if self.values else noisy
        # An error rate of 1 is that of a guesser, who may hit the right value.
        is_wrong = random.random(shape) < np.minimum(rate * self.part_rate, 1 - 1 / self.values)
        return (answers + is_wrong * random.integers(1, self.values, shape)) % self.values

    def written(self, answers: Array) -> list[object]:
        """Turn (answers, parts) into the cells of a log."""
        if self.field == "text":
            return [" ".join(words) for words in _vocabulary(self.values)[answers]]
        if self.field == "set":
            return [[f"option {each}" for each in np.flatnonzero(row)] + ["any"] for row in answers]
        if self.field == "date":
            return list((np.datetime64("2000-01-01") + answers[:, 0]).astype(str))
        return list(answers[:, 0])


KINDS = {
    "binary": Kind("label", 1, 2),
    "classes": Kind("label", 1, 5),
    "set": Kind("set", 5, 2, part_rate=0.4),
    "number": Kind("number", 1, 5000),
    "date": Kind("date", 1, 5000),
    "rating": Kind("rating", 1, 0),
    "stars": Kind("rating", 1, 11),
    "text": Kind("text", 12, 5000, part_rate=0.4),
}


@cache
def _vocabulary(size: int) -> Array:
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (size, 6))
    return np.array(["".join(word) for word in letters])


@dataclass
class Simulation:
    """A log that grows as groups of workers answer all its tasks."""

    kind: Kind
    tasks: int
    overlap: int
    random: np.random.Generator

    def __post_init__(self) -> None:
        self.truth = self.kind.truths(self.random, self.tasks)
        self.rows: list[pd.DataFrame] = []

    def drawn(self, pool: int, seats: int) -> Array:
        """Draw distinct workers for each task from a pool: (tasks, seats)."""
        return np.argsort(self.random.random((self.tasks, pool)))[:, :seats]

    def tries(self, rates: Array, start: Array | None = None) -> Array:
        """Answer at (tasks, seats) error rates, starting from the truth or from (tasks, parts) answers."""
        return self.kind.disturbed(self.random, (self.truth if start is None else start)[:, None], rates)

    def one_try(self, rate: float) -> Array:
        return self.tries(np.full((self.tasks, 1), rate))[:, 0]

    def add(self, name: str, worker: Array, answers: Array) -> None:
        """Log the (tasks, seats, parts) answers of the (tasks, seats) workers."""
        columns = {
            "task": np.repeat(np.arange(self.tasks), worker.shape[1]),
            "worker": [f"{name}-{each}" for each in worker.ravel()],
            "value": self.kind.written(answers.reshape(worker.size, -1)),
        }
        self.rows.append(pd.DataFrame(columns))

    def add_crowd(self, name: str, rates: Array, seats: int, hardness: Array | float = 1.0) -> Array:
        """Add workers who err independently, each at a rate of their own, and return their answers."""
        worker = self.drawn(len(rates), seats)
        answers = self.tries(rates[worker] * hardness)
        self.add(name, worker, answers)
        return answers

    def add_ring(self, accounts: int, seats: int, rate: float, edits: float = 0.0) -> None:
        """Add accounts that copy one answer of this error rate, and then disturb it at the rate `edits`."""
        worker = self.drawn(accounts, seats)
        self.add(PLANTED, worker, self.tries(np.full(worker.shape, edits), self.one_try(rate)))

    def unlike_rates(self, workers: int = _POOL) -> Array:
        return _USUAL_RATE * np.exp(self.random.normal(0, 0.5, workers))

    def hardness(self) -> Array:
        """Draw a factor for each task's error rates, with a mean of 1: (tasks, 1)."""
        return self.random.gamma(1.5, 1 / 1.5, (self.tasks, 1))

    def log(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the log and its truth."""
        truth = pd.DataFrame({"task": np.arange(self.tasks), "value": self.kind.written(self.truth)})
        return pd.concat(self.rows, ignore_index=True), truth


def _alike(log: Simulation) -> None:
    log.add_crowd("worker", np.full(_POOL, _USUAL_RATE), log.overlap)


def _unlike(log: Simulation) -> None:
    log.add_crowd("worker", log.unlike_rates(), log.overlap, log.hardness())


def _experts(log: Simulation, rate: float, others_rate: float, has_hard_tasks: bool = False) -> None:
    hardness = log.hardness() if has_hard_tasks else 1.0
    log.add_crowd("expert", np.full(3, rate), 2, hardness)
    log.add_crowd("worker", np.full(_POOL, others_rate), log.overlap - 2, hardness)


def _strict(log: Simulation, rate: float) -> None:
    """Three workers see a fifth of the tasks, or every rating, in the same other way."""
    is_borderline = log.random.random((log.tasks, 1)) < 0.2
    if log.kind.field == "rating":
        strict_view = log.truth - 1.5
    else:
        strict_view = log.truth.copy()
        strict_view[:, :1] *= ~is_borderline
    worker = log.drawn(3, 2)
    log.add("strict", worker, log.tries(np.full(worker.shape, rate), strict_view))
    log.add_crowd("worker", np.full(_POOL, 0.1), log.overlap - 2)


def _skewed(log: Simulation) -> None:
    """Nearly every true answer is the lowest value, and raters differ in how often they leave it."""
    worker = log.drawn(_POOL, log.overlap)
    threshold = 2 + log.random.normal(0, 0.5, _POOL)
    cause = log.random.normal(size=(log.tasks, 1))
    excess = cause + log.random.normal(0, 0.5, worker.shape) - threshold[worker]
    highest = 1 if log.kind.values == 2 else 4
    log.truth = np.ceil(2 * (cause - 2)).clip(0, highest).astype(int)
    log.add("worker", worker, np.ceil(2 * excess).clip(0, highest).astype(int)[..., None])


def _suggested(log: Simulation, careful_rate: float, accepted: float) -> None:
    """A model suggests each answer. Fourteen workers mostly accept it, and six work it out themselves."""
    worker = log.drawn(_POOL, log.overlap)
    is_careful = worker < 6
    own_work = log.tries(np.where(is_careful, careful_rate, 0.1))
    accepts = ~is_careful & (log.random.random(worker.shape) < accepted)
    log.add("worker", worker, np.where(accepts[..., None], log.one_try(0.25)[:, None], own_work))
    # Those who accept do copy, so it is no fault to say so.
    names = log.rows[0]["worker"]
    log.rows[0]["worker"] = names.where(is_careful.ravel(), "accepting-" + names)


def _ring(log: Simulation, rate: float, edits: float = 0.0, accounts: int = 2) -> None:
    log.add_crowd("worker", log.unlike_rates(), log.overlap - 2, log.hardness())
    log.add_ring(accounts, 2, rate, edits)


def _team_and_ring(log: Simulation, team_rate: float, accounts: int) -> None:
    ring_seats = log.overlap // 2
    team = log.overlap - ring_seats
    log.add_crowd("team", np.full(team, team_rate), team)
    log.add_ring(max(accounts, ring_seats), ring_seats, 0.6)


def _perfect_noisy_and_ring(log: Simulation) -> None:
    log.add_crowd("perfect", np.zeros(2), 2)
    _ring(log, 0.6)


def _copiers(log: Simulation, accounts: int) -> None:
    """The accounts copy whichever answer came first, which is a different worker's in each task."""
    answers = log.add_crowd("worker", log.unlike_rates(), log.overlap - 1)
    log.add(PLANTED, log.drawn(accounts, accounts), np.repeat(answers[:, :1], accounts, axis=1))


def _pasters(log: Simulation, pasters: int, excuses: str) -> None:
    """Some of 30 workers paste an excuse into every task. Each task has three answers."""
    worker = log.drawn(30, 3)
    log.add("worker", worker, log.tries(np.full(worker.shape, _USUAL_RATE)))
    rows, pastes = log.rows[0], worker.ravel() < pasters
    rows.loc[pastes, "value"] = log.random.choice(_EXCUSES[excuses], pastes.sum())
    rows.loc[pastes, "worker"] = f"{PLANTED}-" + rows["worker"][pastes]


Crowd = Callable[[Simulation], None]

HONEST: dict[str, Crowd] = {
    "alike workers": _alike,
    "unlike workers, hard tasks": _unlike,
    "experts among guessers": partial(_experts, rate=0.03, others_rate=0.45),
    "experts, hard tasks": partial(_experts, rate=0.03, others_rate=0.25, has_hard_tasks=True),
    "perfect beside noisy": partial(_experts, rate=0.0, others_rate=0.3),
    "perfect beside noisy, hard tasks": partial(_experts, rate=0.0, others_rate=0.2, has_hard_tasks=True),
    "strict alike": partial(_strict, rate=0.1),
    "strict alike, and steadier": partial(_strict, rate=0.04),
    "careful minority": partial(_suggested, careful_rate=0.08, accepted=0.9),
    "very careful minority": partial(_suggested, careful_rate=0.02, accepted=0.8),
    "perfect minority": partial(_suggested, careful_rate=0.0, accepted=0.85),
}
SKEWED: dict[str, Crowd] = {"one end of the scale": _skewed}
RINGS: dict[str, Crowd] = {
    "ring that guesses": partial(_ring, rate=1.0),
    "ring that copies a usual worker": partial(_ring, rate=0.25),
    "ring in disguise": partial(_ring, rate=0.6, edits=0.02),
    "ring of five, two at a time": partial(_ring, rate=0.6, accounts=5),
    "ring beside perfect and noisy": _perfect_noisy_and_ring,
    "ring beside a good team": partial(_team_and_ring, team_rate=0.04, accounts=2),
    "rotating ring beside a good team": partial(_team_and_ring, team_rate=0.04, accounts=30),
    "ring beside a perfect team": partial(_team_and_ring, team_rate=0.0, accounts=2),
    "rotating ring beside a perfect team": partial(_team_and_ring, team_rate=0.0, accounts=30),
}
COPIERS: dict[str, Crowd] = {
    "one copies the first answer": partial(_copiers, accounts=1),
    "two copy the first answer": partial(_copiers, accounts=2),
}
PASTERS: dict[str, Crowd] = {
    f"{pasters} of 30 paste, {excuses}": partial(_pasters, pasters=pasters, excuses=excuses)
    for pasters in (12, 18, 27)
    for excuses in _EXCUSES
}
CROWDS = HONEST | SKEWED | RINGS | COPIERS | PASTERS
