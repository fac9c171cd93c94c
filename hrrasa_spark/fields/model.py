"""The second part of a kind: a model, which infers each task's result and each worker's reliability.

Every model is fitted by expectation and maximisation (EM), or by a loop of the same shape:

    executors                                   driver
    Model.pack         answers → Block          Model.start     Statistics → Learner
    Parameters.e_step  Block → sums             Learner.m_step  sums → Parameters       (each round)
    Model.decide       Block → Decision         Model.summarise Decision.sums → Summary
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import pandas as pd
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.broadcast import B, BoundBlock, P
from hrrasa_spark.fields.class_counts import ExpectedClasses
from hrrasa_spark.fields.difficulty import Difficulty
from hrrasa_spark.fields.features import Features
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.layout import Columns, Layout
from hrrasa_spark.fields.learner import Learner, S, StartingPoint
from hrrasa_spark.fields.parser import Parser

OwnParser = TypeVar("OwnParser", bound=Parser[Any, Any])
Details = TypeVar("Details")


@dataclass(frozen=True)
class Packed(Generic[B, Details, S]):
    """What a model makes of one batch's answers.

    Attributes:
        block: What every round reads.
        details: What only `decide` reads, such as the answers as they were typed.
        order: For each of the block's answers, its position among the `Answers`.
        statistics: What the driver needs before the first round.
    """

    block: B
    details: Details
    order: Array
    statistics: S


class Errors(NamedTuple):
    """The errors that a model expects in one block.

    Attributes:
        of_tasks: The column for each `Estimated.error`, as errors are reported, before gold calibrates it.
        of_answers: How wrong each answer seems to be, in the terms of `Metric.errors`.
    """

    of_tasks: Columns
    of_answers: Array


class SecondPass(Protocol):
    """The part of a decision that has to wait for statistics of the whole log. It must be picklable."""

    def sums(self) -> Sums | None:
        """Return this block's part of those statistics."""

    def revised(self, task_columns: Columns, log_sums: Any) -> Columns:
        """Return the columns of `tasks` that change, given the statistics of the whole log."""


class Decision(ABC):
    """The results of one block's tasks. Whatever a run does not ask for is not computed."""

    @abstractmethod
    def task_columns(self) -> Columns:
        """Return the `Layout.task_types`, with a row for each of the block's tasks."""

    @abstractmethod
    def answer_columns(self) -> Columns:
        """Return the `Layout.answer_types`, with a row for each of the block's answers."""

    @abstractmethod
    def errors(self) -> Errors:
        """Estimate how wrong each result and each answer is."""

    def winners(self) -> Array:
        """Return the position of each task's winning answer. Only a layout that `names_winner` needs it."""
        raise NotImplementedError

    def sums(self) -> Sums | None:
        """Return the statistics, if there are any, that `Model.summarise` gets for the whole log."""
        return None

    def class_counts(self, errors: Errors) -> ExpectedClasses | None:
        """Count the open tasks and their expected errors by class, if the parser `HasClasses`."""
        return None

    def second_pass(self) -> SecondPass | None:
        """Return what is left to do, if the model `has_second_pass`."""
        return None


@dataclass(frozen=True)
class Summary:
    """What a model has to say about its decisions over the whole log.

    Attributes:
        worker_columns: More columns for the `workers` table.
        spreads: Figures for the report, by the name of the column that they describe.
        pasted_answers: How many answers were given no weight for being pasted.
        outliers: How many values were given next to no weight for being far from all the others.
    """

    worker_columns: Columns = field(default_factory=dict)
    spreads: dict[str, dict[str, float]] = field(default_factory=dict)
    pasted_answers: int = 0
    outliers: int = 0


@dataclass(frozen=True)
class Model(ABC, Generic[OwnParser, B, Details, S, P]):
    """One field's model. It holds settings alone: what is learnt from the log is in its `Learner`."""

    parser: OwnParser

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """Its columns in the result."""

    @property
    @abstractmethod
    def is_defended(self) -> bool:
        """Whether it allows for rings, pasted answers and blanks. If so, it has `DefendedParameters`."""

    @property
    def result_settings(self) -> tuple[str, ...]:
        """The names of any settings that change its results, and not the workers' records."""
        return ()

    @property
    def has_second_pass(self) -> bool:
        """Whether its decisions have a `SecondPass`."""
        return False

    @property
    def assumes_shared_errors(self) -> bool:
        """Whether its expected errors were fitted to real crowds, which err together, and not to the log."""
        return False

    @property
    def record_width(self) -> int:
        """How many `WorkerRecords.model_sums` it keeps for each worker."""
        return 0

    def loaded(self) -> Self:
        """Find whatever the model needs from outside, such as an encoder, or raise before any work starts."""
        return self

    @abstractmethod
    def pack(self, answers: Answers, values: Any) -> Packed[B, Details, S]:
        """Reduce one or more answers to a block. `values` is what `Parser.values` made of them."""

    @abstractmethod
    def empty_statistics(self) -> S:
        """Return the statistics of a batch in which this field has no usable answer."""

    def gold_sums(self, statistics: S) -> GoldSums:
        """Return the workers' results on gold, as they stand now that the parser is settled."""
        return statistics.gold

    @abstractmethod
    def signature(self, statistics: S) -> dict[str, Any]:
        """Describe what gives the workers' records their meaning. A history must have the same."""

    def units(self, statistics: S) -> dict[str, list[float]]:
        """Measure each column in ways that grow with its unit, to refuse a history that has another unit."""
        return {}

    @abstractmethod
    def start(self, start: StartingPoint[S]) -> Learner[P, Any]:
        """Make the learner, with the parameters for the first round."""

    @abstractmethod
    def decide(self, bound: BoundBlock[B, P], details: Details) -> Decision:
        """Give each task of a block its result, under the fitted parameters."""

    def difficulties(self, bound: BoundBlock[B, P], decision: Decision) -> Sequence[Difficulty | None]:
        """Return, for each estimated result, any terms by which `--by` refits the model to each slice."""
        return [None] * len(self.layout.estimated)

    def features(self, block: B, details: Details) -> list[Features]:
        """Return any features of the answers, on which `review` compares each worker with their peers."""
        return []

    def answer_hashes(self, block: B) -> Array | None:
        """Hash each answer so that equal ones agree, if `review` is to look for the log's usual answer."""
        return None

    def summarise(self, sums: Any, workers: int) -> Summary:
        """Report on the merged `Decision.sums`, which are None if no block had any."""
        return Summary()

    def gold_columns(self, gold: GoldSums) -> Columns:
        """Return what the `workers` table says about each worker's answers to gold."""
        mean_score = ratio(gold.score, gold.answers, otherwise=float("nan"))
        return {"gold_agreement": pa.array(mean_score, from_pandas=True)}

    def explain_revision(self, task: Mapping[str, Any], answers: pd.DataFrame) -> list[str]:
        """Say, a line at a time, what a `SecondPass` made of a task's result. See `explain`."""
        return []

    @abstractmethod
    def explain(self, task: Mapping[str, Any], answers: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        """Say why a task got its result, and put its answers in the order in which to show them.

        The task's row and its one or more answers have their columns named by role.
        """
