"""The driver's side of a model: it holds what is known about the workers, and does the M-step."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.statistics import KeyedSums, Sums
from hrrasa_spark.fields.block import AnswerCounts
from hrrasa_spark.fields.broadcast import P, R
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.layout import Columns


@dataclass(frozen=True)
class Statistics(Sums):
    """What a model gathers once, as it packs the blocks. A model that needs more extends this class."""

    counts: AnswerCounts = field(default_factory=AnswerCounts.none)
    gold: GoldSums = field(default_factory=GoldSums.none)


S = TypeVar("S", bound=Statistics)


@dataclass(frozen=True)
class WorkerRecords(KeyedSums):
    """What a model keeps about each worker, in the `workers` table, for a later run to start from.

    Attributes:
        evidence: The number of answers that the model has learnt from.
        residuals: The sum of those answers' residuals, or their expected number of errors.
        model_sums: Any further sums, which are stored in the column `record`.
    """

    evidence: Array  # (workers,)
    residuals: Array  # (workers,)
    model_sums: Array  # (workers, Model.record_width)

    @classmethod
    def of(cls, keys: Array, evidence: Array, residuals: Array) -> Self:
        """Make the records of a model that has no further sums."""
        return cls(keys, evidence.astype(float), residuals.astype(float), np.zeros((len(keys), 0)))


@dataclass(frozen=True)
class StartingPoint(Generic[S]):
    """All that is known before the first round. `counts`, `gold` and `earlier` follow `keys`.

    Attributes:
        keys: The sorted hashes of every worker, in today's log or in the history.
        counts: Today's answers.
        gold: The answers to gold, today and in the history.
        earlier: The records from the history, which are zeros if there is none.
        statistics: The model's own statistics of today's log.
    """

    keys: Array
    counts: AnswerCounts
    gold: GoldSums
    earlier: WorkerRecords
    statistics: S
    settings: Settings


@dataclass(frozen=True)
class WorkerEstimates:
    """What a model reports about each worker.

    Attributes:
        skill: 1 for a typical worker, and null for one of whom nothing is known.
        columns: The model's other columns of the `workers` table.
        typical_error: About the error of a worker whose skill is 1, in the metric's terms, if it is known.
    """

    skill: pa.Array
    records: WorkerRecords
    columns: Columns = field(default_factory=dict)
    typical_error: float | None = None


class Learner(ABC, Generic[P, R]):
    """Updates a model's parameters from the statistics that the E-step sums over the whole log.

    Attributes:
        tolerance: The loss under which it has converged, unless the setting `tol` says otherwise.
        starts_from_vote: Whether its first round is a vote, which a ring or a pasted answer could win.
        has_evidence: Whether a round could learn anything. If not, none is run.
        gold_trust: Each worker's trust, from their answers to gold.
    """

    tolerance: float
    starts_from_vote = False

    def __init__(self, start: StartingPoint[Any]) -> None:
        self.keys = start.keys
        self.has_evidence = bool(start.counts.compared.any())
        self.gold_trust = self.trust_from(start.gold)

    @property
    @abstractmethod
    def parameters(self) -> P:
        """The parameters to broadcast for the next E-step."""

    @property
    def final_parameters(self) -> P:
        """The parameters to broadcast for the decision, which may need more than a round does."""
        return self.parameters

    @abstractmethod
    def m_step(self, sums: R) -> float:
        """Update the parameters, and return the loss, which measures how far they have moved."""

    @abstractmethod
    def estimates(self) -> WorkerEstimates:
        """Describe the workers as the parameters now stand."""

    def trust_from(self, gold: GoldSums) -> Array:
        """Return each worker's trust, from 0 to 1, given their answers to gold."""
        return np.ones(len(gold.keys))

    def held_out_copy(self, fold: Any, gold_left: GoldSums) -> Self:
        """Return a copy to be fitted without one fold of the gold, given the `Statistics` of that fold.

        `gold_left` has the workers' results on the rest of the gold. A learner that takes anything straight
        from gold, other than trust, must forget the fold's part here.
        """
        return copy.deepcopy(self)

    def tables(self) -> dict[str, pa.Table]:
        """Return any result tables of the kind's own, by name. They are made on the driver."""
        return {}


def bounded_skill(skill: Array) -> Array:
    """Keep skills, which are 1 for a typical worker, within a range that a person can read."""
    return np.clip(skill, 0.001, 100)
