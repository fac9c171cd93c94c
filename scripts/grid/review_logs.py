"""Simulate crowds of honest workers who are all alike, in any kind of answer, with a few odd ones added.

There are two families of kinds. In the first, a worker gives the true value or else a wrong one at random. In
the second, which is *graded*, a worker sees a task's hidden score through noise, and reports the grade in
which it falls. A strict or a lenient worker has the same noise, and adds a constant to what they see.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hrrasa_spark.core.arrays import Array, scramble
from scripts.grid.cells import Cell

ODD_WORKERS = 2
_SPECIAL_SHARE = 0.2  # This share of the tasks, and of the workers, is set apart by some routings.
_OPTIONS = np.array(["paid", "signed", "stamped", "urgent", "void"])
_WORDS_IN_A_TEXT = 6
_OPEN_VALUES = 50_000  # A number, a date or a text is one of this many.
_FORM_KINDS = ("label", "number", "set", "date", "rating", "text")


class SimulatedLog(NamedTuple):
    """The odd workers' ids start with `odd`. `settings` has the keywords with which to aggregate the log."""

    log: pd.DataFrame
    settings: dict[str, Any]


@dataclass(frozen=True)
class Crowd(Cell):
    """A crowd, and the tasks that it gets.

    Attributes:
        kind: A field's kind, `grade` for graded labels, or `form` for `fields` fields of every kind.
        accuracy: The share of answers that are right. For graded kinds, it is the share that would be right
            with two grades of equal size.
        answers: About how many answers each worker gives.
        overlap: The answers to each task.
        classes: The number of labels, or of grades.
        common: The share of the tasks that have the commonest value, or 0 if all values are equally common.
        routing: `even`; `queues`, where the tasks with the first value and the rest have workers of their
            own; `one queue`, where some workers get only tasks with the first value; or `hard`, where some
            workers get only tasks on which everyone's accuracy is halfway to that of guessing.
        gold: The share of the tasks whose answers are known.
        odd: What the odd workers do, if there are any: `strict`, `lenient`, `constant`, `random` or
            `flawless`. They are among the workers whom the routing sets apart.
        shift: What a strict worker adds to a task's score, in standard deviations of what workers see.
    """

    kind: str = "label"
    accuracy: float = 0.8
    answers: int = 20
    overlap: int = 3
    classes: int = 2
    common: float = 0.0
    routing: str = "even"
    gold: float = 0.0
    fields: int = 1
    odd: str = ""
    shift: float = 0.7
    workers: int = 0  # By default there are as many as give about 6,000 answers.

    @property
    def is_possible(self) -> bool:
        return self.common == 0 or self.common > 1 / self.classes

    def simulate(self, seed: int) -> SimulatedLog:
        random = np.random.default_rng(seed)
        workers = self.workers or max(6_000 // self.answers, 10 * self.overlap)
        tasks = workers * self.answers // self.overlap
        kinds = [self.kind]
        if self.kind == "form":
            kinds = [_FORM_KINDS[number % len(_FORM_KINDS)] for number in range(self.fields)]
        scores = random.normal(size=(len(kinds), tasks))
        is_apart = self._tasks_set_apart(random, self._values(kinds[0], scores[0]) == 0)
        worker = self._assigned_workers(random, is_apart, workers).ravel()
        task = np.repeat(np.arange(tasks), self.overlap)
        is_odd = (worker < ODD_WORKERS) & bool(self.odd)
        is_hard = is_apart[task] & (self.routing == "hard")

        ids = np.char.add(np.where(is_odd, "odd", "w"), worker.astype(str))
        log, truth = pd.DataFrame({"task": task, "worker": ids}), pd.DataFrame({"task": np.arange(tasks)})
        fields = {}
        for number, (kind, score) in enumerate(zip(kinds, scores, strict=True)):
            name = f"answer{number}"
            log[name] = _written(kind, self._answers(random, kind, score[task], is_odd, is_hard))
            truth[name] = _written(kind, self._values(kind, score))
            fields[name] = "label" if kind == "grade" else kind
        gold = truth[random.random(tasks) < self.gold] if self.gold else None
        return SimulatedLog(log, {"fields": fields, "gold": gold})

    def _value_count(self, kind: str) -> int:
        if kind == "set":
            return 2 ** len(_OPTIONS)
        return _OPEN_VALUES if kind in ("number", "date", "text") else self.classes

    def _values(self, kind: str, scores: Array) -> Array:
        """Cut standard normal scores into values, which are numbered from 0. The first is the commonest."""
        count = self._value_count(kind)
        first_share = self.common or 1 / count
        return np.searchsorted(ndtri(np.linspace(first_share, 1, count)[:-1]), scores)

    def _tasks_set_apart(self, random: np.random.Generator, has_first_value: Array) -> Array:
        is_drawn = random.random(len(has_first_value)) < _SPECIAL_SHARE
        by_routing = {"queues": has_first_value, "one queue": has_first_value & is_drawn, "hard": is_drawn}
        return by_routing.get(self.routing, np.zeros_like(is_drawn))

    def _assigned_workers(self, random: np.random.Generator, is_apart: Array, workers: int) -> Array:
        """Return each task's workers: (tasks, overlap). The first workers get the tasks that are apart."""
        apart = int(np.clip(workers * is_apart.mean(), self.overlap, workers - self.overlap)) * is_apart.any()
        is_eligible = (np.arange(workers) < apart) == is_apart[:, None]
        return np.argsort(random.random(is_eligible.shape) - is_eligible, axis=1)[:, : self.overlap]

    def _answers(
        self, random: np.random.Generator, kind: str, score: Array, is_odd: Array, is_hard: Array
    ) -> Array:
        """Return the value of each answer, given the score of its task."""
        size, count, true = len(score), self._value_count(kind), self._values(kind, score)
        is_graded = kind in ("grade", "rating")
        guessing = 1 / 2 if is_graded else 1 / count
        accuracy = np.where(is_hard, (self.accuracy + guessing) / 2, self.accuracy)
        if is_graded:
            # By Sheppard's formula, this correlation puts that share of the answers on the right side of 0.
            correlation = np.cos(np.pi * (1 - accuracy))
            seen = correlation * score + np.sqrt(1 - correlation**2) * random.normal(size=size)
            shift = {"strict": self.shift, "lenient": -self.shift}.get(self.odd, 0)
            given = self._values(kind, seen + shift * is_odd)
        else:
            wrong = (true + random.integers(1, count, size)) % count
            given = np.where(random.random(size) < accuracy, true, wrong)
        by_odd_workers = {
            "constant": np.zeros_like(true),
            "random": random.permutation(true),
            "flawless": true,
        }
        return np.where(is_odd, by_odd_workers.get(self.odd, given), given)


def _written(kind: str, values: Array) -> Any:
    """Turn the numbers of values into cells of this kind."""
    if kind in ("label", "grade"):
        return np.char.add("class ", values.astype(str))
    if kind == "date":
        return (np.datetime64("2000-01-01") + values).astype(str)
    if kind == "set":
        return [";".join(_OPTIONS[(value >> np.arange(len(_OPTIONS))) % 2 == 1]) for value in values]
    if kind == "text":
        # A text's words are mixed from its number, so that different texts share none.
        places = values[:, None] * _WORDS_IN_A_TEXT + np.arange(_WORDS_IN_A_TEXT)
        return [
            " ".join(map("{:x}".format, words))
            for words in scramble(places.astype(np.uint64)) >> np.uint64(40)
        ]
    return values
