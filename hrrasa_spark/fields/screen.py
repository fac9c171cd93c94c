"""An optional part of a kind: a screen, which removes workers before the model is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol, TypeVar

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.statistics import KeyedSums, Mergeable
from hrrasa_spark.fields.layout import Columns

M = TypeVar("M", bound=Mergeable)


@dataclass(frozen=True)
class ScreenedAnswers:
    """The usable answers of one batch, as a screen sees them.

    Attributes:
        task: The number of each answer's task.
        worker_keys: The hash of each answer's worker.
        matrix: Each answer's row of `Parsed.matrix`.
        new_share: The share of each answer that a history has not counted yet.
    """

    task: Array  # (answers,)
    worker_keys: Array  # (answers,)
    matrix: Array  # (answers, dimensions)
    new_share: Array  # (answers,)


class ReduceAnswers(Protocol):
    def __call__(self, function: Callable[[ScreenedAnswers], M], /) -> M | None:
        """Merge a function's values over all the batches. Return None if no batch has a usable answer."""


@dataclass(frozen=True)
class ScreenRecords(KeyedSums):
    """What a screen keeps about each worker for a later run, in the column `screen_record`."""

    sums: Array  # (workers, Screen.record_width)


@dataclass(frozen=True)
class ScreenErrors(KeyedSums):
    """The errors that a screen saw. They stand in for the model's, which never sees a removed worker."""

    answers: Array  # (workers,)
    error_sum: Array  # (workers,)


@dataclass(frozen=True)
class Screening(ABC):
    """What a screen found.

    Attributes:
        removed: The sorted keys of the workers to remove, for each reason.
    """

    removed: Mapping[Reason, Array]
    records: ScreenRecords
    errors: ScreenErrors

    @abstractmethod
    def worker_columns(self, keys: Array) -> Columns:
        """Return the screen's columns of the `workers` table, for the workers with these keys."""


class Screen(ABC):
    """Judges workers on their answers alone.

    Attributes:
        statistic_column: The column of `workers` that has the figure on which it judges them.
        explanations: A sentence about the worker for each reason that it may remove one for.
    """

    statistic_column: ClassVar[str]
    explanations: ClassVar[Mapping[Reason, str]]

    @property
    @abstractmethod
    def fixed_threshold(self) -> float | None:
        """The threshold on its statistic, if the user has set one in place of a test of significance."""

    @property
    @abstractmethod
    def record_width(self) -> int:
        """How many sums it keeps for each worker."""

    @property
    @abstractmethod
    def reported_reasons(self) -> tuple[Reason, ...]:
        """The reasons for removal that the summary counts even if nobody was removed for them."""

    @abstractmethod
    def run(self, reduce: ReduceAnswers, earlier: ScreenRecords) -> Screening:
        """Judge every worker on today's answers, and on the records from the history. The driver calls it."""
