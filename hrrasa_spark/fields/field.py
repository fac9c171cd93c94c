"""What a kind of answer has to do. Everything else in a run is the same for all kinds.

    parse → screen → pack → model ⇄ Block.round → decide → finish

`screen` and `model` run on the driver, and the rest wherever a batch of whole tasks is. A *role* is the
name that a column has inside a run, whatever the user calls it.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.cells import Column, as_text
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Block, Parameters

Columns = dict[str, Any]  # NumPy or Arrow arrays of one length, by role
GOLD = ("gold seen", "gold score", "gold best")  # a worker's answers to gold, their scores, and the best ones
Piece = tuple[Any, bool]  # some of an answer, and whether to mark it as differing from the result


@dataclass(frozen=True)
class Input:
    """A column that a field reads."""

    role: str
    given: str | None  # the name that the user gave it
    usual: tuple[str, ...]  # the names that it goes by otherwise
    flag: str  # which names it
    holds: Literal["text", "numbers", "vectors", "options"] = "text"
    is_optional: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return (self.given,) if self.given else self.usual


@dataclass(frozen=True)
class Parsed:
    values: Array | None  # by row: the numbers that its cells hold, if any
    fault: Array  # by row: the `Reason` that its answer is unusable, or USED
    totals: Counter[Any] = field(default_factory=Counter)


class Novelty(NamedTuple):
    """By answer. A share is the part of it that its worker's record does not have yet."""

    is_earlier: Array  # whether it comes from the history, and not from the log
    is_seen: Array  # whether the history has it
    fit: Array  # a lone answer was never counted
    gold: Array  # a task may have become gold since

    def take(self, at: Array) -> "Novelty":
        return Novelty(*(each[at] for each in self))


@dataclass(frozen=True)
class Answers:
    """The answers of a batch that go into one field's fit, in order of task."""

    table: pa.Table  # `worker` and the field's roles
    task: Array  # by answer: numbered from 0
    keys: Array  # by answer: its worker's hash
    task_keys: Array  # by task: a hash of its id
    values: Array | None  # `Parsed.values` of the whole batch, since embeddings are too large to copy
    at: Array  # by answer: its row in `values`
    gold: pa.Table | None  # with the tasks' `number`, in order
    novelty: Novelty | None = None  # None unless the history has some of these tasks

    def of_tasks(self, is_kept: Array) -> tuple["Answers", Array]:
        """Those of some tasks, and their positions."""
        at, number, gold = np.flatnonzero(is_kept[self.task]), np.cumsum(is_kept) - 1, self.gold
        if gold is not None:
            gold = gold.filter(is_kept[np.asarray(gold["number"])])
            gold = gold.drop(["number"]).append_column("number", [number[np.asarray(gold["number"])]])
        novelty = self.novelty and self.novelty.take(at)
        parts = (number[self.task[at]], self.keys[at], self.task_keys[is_kept], self.values, self.at[at])
        return Answers(self.table.take(at), *parts, gold, novelty), at

    def fit_shares(self, order: Array | slice = slice(None)) -> Array | None:
        return self.novelty and self.novelty.fit[order]

    def gold_sums(
        self, block: Block, score: Array, best: Array, order: Array | slice = slice(None)
    ) -> Columns:
        """By worker: their `GOLD` sums, from scores that are by the block's answer and NaN off gold."""
        seen = ~np.isnan(score) * (self.novelty.gold[order] if self.novelty else 1.0)
        terms = (seen, seen * np.nan_to_num(score), seen * best)
        return {name: np.bincount(block.worker, each) for name, each in zip(GOLD, terms, strict=True)}


@dataclass(frozen=True)
class Packed:
    block: Block  # what every round reads
    details: Any  # what only the last pass reads
    order: Array  # for each of the block's answers: its position among the `Answers`
    stats: Tally  # by worker: the sums from which the model starts


@dataclass(frozen=True)
class Decision:
    columns: Columns  # by the block's task: the `task_types`
    weights: Array  # by the block's answer
    chosen: Array | None = None  # by task: the answer that won, if the result is one worker's
    sums: Tally = field(default_factory=Tally)  # over the whole log, for `finish` and `highlights`
    pending: Any = None  # what `finish` needs, if a choice has to wait for those sums
    working: Any = None  # what `describe` and `assess` would otherwise work out again


class Assessed(NamedTuple):
    """A column whose error is estimated. All but its name are roles."""

    name: str
    answer: str
    result: str  # what is delivered for it
    error: str  # its expected error


class Assessment(NamedTuple):
    tasks: Columns  # by the block's task: each `Assessed.error`, before gold has calibrated it
    answers: Array  # by the block's answer: how wrong it seems to be, as `Field.errors` has it


class ErrorUnit(NamedTuple):
    words: str
    power: int = 1  # an error is this root of a mean of `Field.errors`
    most: float = 1.0

    def shown(self, error: float) -> str:
        return f"{error:.1%}" if self.most == 1 else f"{error:,.0f}" if error >= 1000 else f"{error:.3g}"


@dataclass(frozen=True)
class Screening:
    removed: Mapping[Reason, Array] = field(default_factory=dict)  # the workers' sorted keys
    sums: Tally = field(default_factory=Tally)  # for `screening_columns`


# Sums a function of (task, worker's key, values, `Novelty.fit`) over the usable answers of every batch.
Reduce = Callable[[Callable[[Array, Array, Array, Array], Tally]], Tally]


class WorkerModel(Protocol):
    """What is known about the workers, on the driver. Every array follows the keys of all the workers."""

    @property
    def parameters(self) -> Parameters:
        """What a round is told."""

    @property
    def has_evidence(self) -> bool:
        """Whether a round could learn anything."""

    @property
    def tolerance(self) -> float:
        """The loss under which it has converged, unless `tol` says otherwise."""

    @property
    def most_rounds(self) -> int | None:
        """After which it is done whatever its loss, if stopping early is part of the model."""

    def update(self, sums: Any) -> float:
        """Learn from what `Block.round` summed. The loss is the squared step, as a share of the whole."""

    def columns(self) -> Columns:
        """For the `workers` table: `skill`, whatever else describes a worker, and the `record_names`."""


class Field(ABC):
    """One part of an answer. It is sent to the executors, so it holds no more than settings."""

    name: str
    prefix: str = ""  # of its own columns in a result, such as `confidence`
    is_defended: bool = False  # whether rings, pasted answers and blanks are allowed for
    unit = ErrorUnit("error rate")
    compared_answers = 100_000  # about as many as agreement is measured on
    ranking: tuple[str, ...] = ()  # those of its `answer_types` that are written only with `ranks`
    is_screened: bool = False  # whether `screen` does anything, for which the batches have to be kept

    @property
    @abstractmethod
    def inputs(self) -> Sequence[Input]: ...

    @property
    @abstractmethod
    def names(self) -> Mapping[str, str]:
        """The answer's roles, and their names in a result."""

    @property
    def delivered(self) -> Mapping[str, str]:
        """The columns of `tasks` that hold a result, each with the role that it is a result for."""
        return {role: role for role in self.names}

    @property
    @abstractmethod
    def task_types(self) -> Mapping[str, pa.DataType | None]:
        """Its columns of `tasks`. None is for a column of the chosen answer's own row."""

    @property
    @abstractmethod
    def answer_types(self) -> Mapping[str, pa.DataType]:
        """Its columns of `answers`."""

    @property
    def assessed(self) -> list[Assessed]:
        return [
            Assessed(self.name, answer, result, "expected_error") for result, answer in self.delivered.items()
        ][-1:]

    @property
    def record_names(self) -> tuple[str, ...]:
        """The columns of `workers` that a later run starts from."""
        return ("evidence", "residuals")

    @property
    def screens_for(self) -> tuple[Reason, ...]:
        """The removals that a summary counts even if there are none."""
        return ()

    @property
    def takes_blanks(self) -> bool:
        """Whether an empty cell can be an answer."""
        return True

    def for_log(self, schema: pa.Schema, is_typed: bool) -> Self:
        """The field, made ready for a log with these roles. A text file is not `is_typed`."""
        return self

    def for_stats(self, stats: Tally) -> Self:
        """The field, with what only the whole log shows, such as its classes."""
        return self

    def in_force(self, stats: Tally) -> Tally:
        """The stats that hold, where batches were packed in more than one way."""
        return stats

    def units(self, stats: Tally) -> dict[str, list[float]]:
        """For each column, some measures that all grow with the unit that its values are in."""
        return {}

    @abstractmethod
    def signature(self, stats: Tally) -> dict[str, Any]:
        """What gives a worker's record its meaning, and so must match in a history."""

    @abstractmethod
    def parse(self, rows: pa.Table) -> Parsed: ...

    def reparsed(self, stats: Tally) -> Self:
        """Another field, if the whole log shows that some batch was parsed wrongly."""
        return self

    @abstractmethod
    def known(self, role: str, column: Column) -> tuple[Column, Array]:
        """The cells of gold or a truth as values, with null for none, and which of them are invalid."""

    def as_cells(self, values: Column) -> Column:
        """As text that `parse` reads as the same values."""
        return as_text(values)

    def as_result(self, known: Column) -> Column:
        """Known values, for a column of `tasks`."""
        return known

    @abstractmethod
    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        """Whether each row matches its checkpoint."""

    def screen(self, reduce: Reduce, earlier: Tally) -> Screening:
        """The workers whose answers alone condemn them, with the `screen_record` of a history."""
        return Screening()

    def screening_columns(self, screening: Screening, keys: Array) -> Columns:
        """What the `workers` table says of that."""
        return {}

    @abstractmethod
    def pack(self, answers: Answers) -> Packed: ...

    @abstractmethod
    def model(self, today: Tally, earlier: Tally, settings: Settings) -> WorkerModel:
        """`today` has the `Packed.stats`, with all the gold so far, and `earlier` a history's records."""

    def coincidence(self, parameters: Parameters) -> float:
        """About how often two workers who both err make the same error by chance."""
        return 0.25

    def gold_columns(self, today: Tally) -> Columns:
        """What the `workers` table says of each worker's answers to gold tasks."""
        mean = ratio(today["gold score"], today["gold seen"], np.nan)
        return {"gold_agreement": pa.array(mean, from_pandas=True)}

    @abstractmethod
    def decide(self, block: Any, details: Any, parameters: Parameters) -> Decision: ...

    @property
    def finishes_later(self) -> bool:
        """Whether its decisions have anything `pending`."""
        return False

    def finish(self, columns: Columns, pending: Any, sums: Tally) -> Columns:
        """Those of a decision's columns that change once its `sums` are known for the whole log."""
        return {}

    def decided_columns(self, sums: Tally, workers: int) -> Columns:
        """What the `workers` table gets from the decisions' sums."""
        return {}

    def highlights(self, sums: Tally) -> dict[str, Any]:
        """For the report: figures for each of its columns, from the decisions' sums."""
        return {}

    @abstractmethod
    def given(self, block: Any, details: Any, at: Array, parameters: Parameters) -> Columns:
        """These answers of the block, by role."""

    @abstractmethod
    def describe(self, block: Any, details: Any, parameters: Parameters, decision: Decision) -> Columns:
        """The rest of the `answer_types`, for every answer of the block."""

    @abstractmethod
    def assess(
        self, block: Any, details: Any, parameters: Parameters, decision: Decision, described: Columns
    ) -> Assessment: ...

    def errors_of_removed(self, screening: Screening, keys: Array) -> tuple[Array, Array]:
        """By worker: the answers on which its screen judged them, and the sum of their errors."""
        return np.zeros(len(keys)), np.zeros(len(keys))

    @abstractmethod
    def disagreements(self, values: pa.Array, group: Array) -> Array:
        """For Krippendorff's α: each known value's summed distance from the others of its group, in order."""

    @abstractmethod
    def errors(self, given: pa.Array, true: pa.Array) -> Array:
        """How wrong each of these known values is: a text's WER as a share, a squared error, or 0 or 1."""

    @abstractmethod
    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> dict[str, float]:
        """Sums from which `scores` works. A task has a pair for each of its truths."""

    @abstractmethod
    def scores(self, sums: Mapping[str, float]) -> dict[str, float | None]: ...

    @abstractmethod
    def explain(self, task: Mapping[str, Any], answers: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        """Why a task got its result, and its answers, of which it has some, in the order to show them.

        Both go by role.
        """

    def compared(self, values: Sequence[Any]) -> list[list[Piece]]:
        """For the report: each value of a column, marked where it differs from the first."""
        return [[(value, False)] for value in values]
