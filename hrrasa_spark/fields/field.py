"""What a kind of answer has to do. Everything else in a run is the same for all kinds.

    parse → screen → pack → model ⇄ Block.round → decide → finish

`screen` and `model` run on the driver, and the rest wherever a batch of whole tasks is. A *role* is the
name that a column has inside a run, whatever the user calls it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.cells import Column, as_text
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.handover import Answers, Assessed, Assessment, Columns, Decision, ErrorUnit, Packed, Parsed, Piece, Reduce, Screening
from hrrasa_spark.fields.inputs import Input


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
