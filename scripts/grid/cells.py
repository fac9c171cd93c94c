"""Cross the axes of a scenario into cells, score each cell, and lay the scores out as a table.

A quarter of the cells are *held back*: they are chosen by a hash of their names, and are left out while a
model is being changed. A model that does worse on them than on the rest has been fitted to the grid.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from scripts.bench.tables import Rows

_HELD_BACK_ONE_IN = 4
_LEAST_SEEDS, _MOST_SEEDS = 2, 40


class Errors(NamedTuple):
    """The errors of the plain baseline and of the job, on the same log and in the same unit."""

    baseline: float
    job: float


class Trial(NamedTuple):
    """A simulated log, the truth of all its tasks as gold, and the settings that name its fields."""

    log: pd.DataFrame
    truth: pd.DataFrame
    settings: dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """One way in which a log can come about. A subclass's fields are the axes of its grid."""

    @property
    def is_possible(self) -> bool:
        """Whether the axes' values can go together."""
        return True

    @property
    def name(self) -> str:
        return ", ".join(f"{axis.name}={getattr(self, axis.name)}" for axis in fields(self))

    @property
    def is_held_back(self) -> bool:
        return zlib.crc32(self.name.encode()) % _HELD_BACK_ONE_IN == 0

    def crossed(self, **axes: Sequence[Any]) -> list[Self]:
        """Return a copy of this scenario for every possible combination of the axes' values."""
        cells = (replace(self, **dict(zip(axes, values, strict=True))) for values in product(*axes.values()))
        return [cell for cell in cells if cell.is_possible]


@dataclass(frozen=True)
class Scenario(Cell, ABC):
    """A cell in which the job is scored beside a plain baseline."""

    # A cell is simulated again and again until it has about this many tasks, which averages out luck.
    tasks_in_a_cell: ClassVar[int] = 6_000

    tasks: int = 600

    @abstractmethod
    def trial(self, seed: int) -> Trial:
        """Simulate one log."""

    @abstractmethod
    def errors(self, seed: int) -> Errors:
        """Simulate one log, and score the baseline and the job on it."""

    @abstractmethod
    def allowed_error(self, baseline: float) -> float:
        """Return the greatest error with which the job is still taken not to lose to the baseline."""

    def mean_errors(self, seeds: int | None = None) -> Errors:
        """Average the errors over several logs. Each cell has seeds of its own."""
        seeds = seeds or min(max(self.tasks_in_a_cell // self.tasks, _LEAST_SEEDS), _MOST_SEEDS)
        first_seed = zlib.crc32(self.name.encode())
        return Errors(*np.mean([self.errors(first_seed + seed) for seed in range(seeds)], axis=0).tolist())


def summary(grids: Mapping[str, Sequence[Scenario]]) -> Rows:
    """Give each grid a row for its open cells, and another for those that are held back."""
    yield "Grid", "Cells", "Baseline's error", "The job's", "Cells lost", "Worst cell: baseline, job"
    for name, cells in grids.items():
        for is_held_back in (False, True):
            scores = {cell: cell.mean_errors() for cell in cells if cell.is_held_back == is_held_back}
            if scores:
                yield f"{name}, held back" if is_held_back else name, *_summarised(scores)


def _summarised(scores: Mapping[Scenario, Errors]) -> tuple[str, ...]:
    excess = {cell: errors.job - cell.allowed_error(errors.baseline) for cell, errors in scores.items()}
    baseline, job = np.mean(list(scores.values()), axis=0)
    worst = scores[max(excess, key=excess.__getitem__)]
    lost = sum(each > 0 for each in excess.values())
    return (
        str(len(scores)),
        f"{baseline:.3g}",
        f"{job:.3g}",
        str(lost),
        f"{worst.baseline:.3g}, {worst.job:.3g}",
    )


def every_cell(grids: Mapping[str, Sequence[Scenario]]) -> Rows:
    """Give each cell a row."""
    yield "Grid", "Cell", "Baseline's error", "The job's", "Lost"
    for name, cells in grids.items():
        for cell in cells:
            baseline, job = cell.mean_errors()
            is_lost = job > cell.allowed_error(baseline)
            yield name, cell.name, f"{baseline:.3g}", f"{job:.3g}", "yes" if is_lost else ""
