"""What a model would have concluded had some answers been easier or harder to give than it took them to be.

A model has one reliability for each worker, over all of their tasks. If the same workers do well in one
language and badly in another, it is wrong about both. So `--by` fits two more parameters to each slice, with
the workers' own held fixed:

- Its *ease* δ is added to the log odds that each of its answers is right, or to the log of its precision.
- Its *prevalence* η is added to the log odds that a task's truth is the log's commonest class.

A `Difficulty` has what that takes for some answers. decisions/slices/refit.py fits the parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, run_heads


class Shifted(NamedTuple):
    """What follows from given values of δ and η. A *score* is a derivative of the log likelihood.

    The errors are expected ones, in the terms of the field's metric. The results are those that were
    delivered, whatever the shifted model would choose.
    """

    ease_scores: Array  # (answers,)
    prevalence_scores: Array  # (tasks,)
    answer_errors: Array  # (answers,)
    result_errors: Array  # (tasks,)


@dataclass(frozen=True)
class Difficulty(ABC):
    """Every field is (answers,). A figure that belongs to a task is repeated for each of its answers.

    Attributes:
        task_id: Any number that tells the tasks apart. The answers to one task must be next to each other.
    """

    task_id: Array

    @abstractmethod
    def shifted(self, ease: Array, prevalence: Array) -> Shifted:
        """`ease` is (answers,), and `prevalence` is (tasks,)."""

    @cached_property
    def task(self) -> Array:
        """The number of each answer's task, counted from 0."""
        return np.cumsum(run_heads(self.task_id)) - 1

    def take(self, answers: Array) -> Self:
        return type(self)(**{each.name: getattr(self, each.name)[answers] for each in fields(self)})

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        """Lay the answers end to end."""
        names = [each.name for each in fields(cls)]
        return cls(**{name: np.concatenate([getattr(value, name) for value in values]) for name in names})

    def split(self, pieces: int) -> list[Self]:
        return [self, *[self.take(np.zeros(0, int))] * (pieces - 1)]
