"""How often the interval of the estimated error holds the real one, over the scenarios of every kind.

The real error is that of the tasks that are not gold, by the field's own metric.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hrrasa_spark import Result, aggregate
from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.pipeline.names import Names, fields_in
from scripts.bench.tables import Rows
from scripts.grid.cells import Scenario, Trial
from scripts.grid.crowds import CodedLog
from scripts.grid.labels import Labels
from scripts.grid.ratings import SCALES, Ratings
from scripts.grid.sets import Sets
from scripts.grid.texts import FusedTexts, Texts
from scripts.grid.values import Numbers

GOLD_TASKS = 100
_FIRST_DRAWS, _MORE_DRAWS = range(10), range(10, 60)
_TARGET = 0.9
_HARD_SHARE = 0.2
_KNOWLEDGE = (1e-6, 0.2, 0.6, 1 - 1e-6)  # These run from guessers to flawless workers.


class Score(NamedTuple):
    """One run's estimate beside its real error."""

    real: float
    estimate: float
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def holds(self) -> bool:
        return self.low <= self.real <= self.high


def real_errors(result: Result[Any], truth: pd.DataFrame) -> Array:
    """Return the error of a result's first column, on each open task that the truth has."""
    names = Names(fields_in(result.manifest))
    field, column = names.estimated[0]
    tasks = result.tasks[~result.tasks["is_gold"]].merge(truth, on="task", suffixes=("", " truth"))
    given, true = (
        cells.whole(field.parser.parse_known(column.answer, cells.from_pandas(tasks[name])).values)
        for name in (names.of(field, column.result), f"{column.name} truth")
    )
    return field.metric.errors(given, true)


def scored(result: Result[Any], truth: pd.DataFrame) -> Score:
    field, column = Names(fields_in(result.manifest)).estimated[0]
    real = field.metric.scale.to_reported(float(np.nanmean(real_errors(result, truth))))
    found = result.manifest["estimated_error"][column.name]
    if found["value"] is None or found["low"] is None or found["high"] is None:
        raise ValueError(f"The error of {column.name} is unknown.")
    return Score(real, found["value"], found["low"], found["high"])


def without_gold(trial: Trial) -> Score:
    return scored(aggregate(trial.log, **trial.settings), trial.truth)


def with_first_gold(trial: Trial) -> Score:
    """The first tasks are a random sample, except in `HardFifth`."""
    return scored(aggregate(trial.log, gold=trial.truth.head(GOLD_TASKS), **trial.settings), trial.truth)


def with_audited_gold(trial: Trial) -> Score:
    audited = aggregate(trial.log, **trial.settings).audit(GOLD_TASKS)
    gold = trial.truth[trial.truth["task"].isin(audited["task"])]
    return scored(aggregate(trial.log, gold=gold, **trial.settings), trial.truth)


@dataclass(frozen=True)
class HardFifth(Labels):
    """On the last fifth of the tasks the workers know little, so the first tasks are the easier."""

    knowledge_if_hard: float = 0.15

    def log(self, seed: int) -> CodedLog:
        easy, hard = super().log(seed), Labels.log(replace(self, knowledge=self.knowledge_if_hard), seed + 1)
        easy_tasks = round((1 - _HARD_SHARE) * self.tasks)
        return CodedLog(
            *(np.concatenate([a[:easy_tasks], b[easy_tasks:]]) for a, b in zip(easy, hard, strict=True))
        )


INDEPENDENT: dict[str, list[Scenario]] = {
    "Labels": [
        *Labels().crossed(
            knowledge=_KNOWLEDGE, per_task=(2, 3, 9), classes=(2, 6, 40), commonest=(None, 0.88)
        ),
        *Labels().crossed(crowd=("varied", "spammers", "experts"), per_worker=(3, 180), per_task=(3, 25)),
    ],
    "Sets and numbers": [
        *Sets().crossed(knowledge=_KNOWLEDGE, per_task=(3, 9), slips=("option", "whole", "misses")),
        *Numbers().crossed(knowledge=_KNOWLEDGE, per_task=(3, 9), slips=("any", "near", "few")),
    ],
    "Text": [
        cell
        for base in (Texts(), FusedTexts())
        for cell in base.crossed(
            answers_per_task=(2, 3, 9), text=("code", "sentence"), crowd=("alike", "spammers")
        )
    ],
    "Ratings": [*Ratings().crossed(scale=list(SCALES), raters=("alike", "varied"), overlap=(3, 12))],
}
SHARED: dict[str, list[Scenario]] = {
    "Errors that are shared": [
        *Labels(guesses="lures").crossed(knowledge=(0.3, 0.7), per_task=(3, 9), classes=(2, 6)),
        *Texts(mistakes="shared").crossed(answers_per_task=(3, 9)),
    ],
    "A hard fifth": [*HardFifth(tasks=2_000).crossed(knowledge=(0.8, 0.9), per_task=(3, 5), classes=(2, 4))],
}
GOLDS: dict[str, tuple[Callable[[Trial], Score], Mapping[str, Sequence[Scenario]]]] = {
    "none": (without_gold, INDEPENDENT),
    "the first tasks": (with_first_gold, INDEPENDENT | SHARED),
    "an audit": (with_audited_gold, INDEPENDENT | SHARED),
}


def coverage(cell: Scenario, score: Callable[[Trial], Score], draws: range) -> float:
    """Return the share of simulated logs in which the interval holds. Each cell has seeds of its own."""
    first_seed = zlib.crc32(cell.name.encode())
    return float(np.mean([score(cell.trial(first_seed + 2 * draw)).holds for draw in draws]))


def summary() -> Rows:
    """Give a row to each grid and choice of gold. A cell that falls short is measured again on more logs."""
    yield "Grid", "Gold", "Cells", "The interval holds", "Cells under 90% on 50 more logs"
    for gold, (score, grids) in GOLDS.items():
        for name, grid in grids.items():
            held = {cell: coverage(cell, score, _FIRST_DRAWS) for cell in grid}
            again = {cell: coverage(cell, score, _MORE_DRAWS) for cell in grid if held[cell] < _TARGET}
            short = [f"{_changes(cell)}: {share:.0%}" for cell, share in again.items() if share < _TARGET]
            yield name, gold, str(len(held)), f"{np.mean(list(held.values())):.1%}", "; ".join(short)


def _changes(cell: Scenario) -> str:
    """Name a cell by the axes on which it differs from the default."""
    default = vars(type(cell)())
    return ", ".join(f"{axis}={value}" for axis, value in vars(cell).items() if value != default[axis])
