"""The textbook models behind the classes `MajorityVote` and `DawidSkene`. They have no priors or defences.

Source: A. P. Dawid and A. M. Skene, "Maximum Likelihood Estimation of Observer Error-Rates Using the EM
Algorithm", Applied Statistics, 1979.

    E-step    T_tk ∝ π_k Π_answers θ_w[answer | k]             the probability that task t has class k
    M-step    θ_w[j | k] ∝ Σ T_tk over w's answers of j        π_k = mean T_tk

EM starts from a vote, which is all that `MajorityVote` does, and raises the likelihood of the answers. It
stops when a lower bound on that stops rising. The bound is computed as crowd-kit computes it.

θ is kept only for the *rows* (worker, label) that occur. A row's number is worker × classes + label.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, find, group_sums, offsets_of, unique_inverse
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.statistics import KeyCounts, KeyedSums, Sums
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.block import LastValue
from hrrasa_spark.fields.broadcast import BoundBlock, Parameters
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.block import ValueBlock, softmax
from hrrasa_spark.fields.label.model import LabelModel
from hrrasa_spark.fields.label.parser import LabelParser
from hrrasa_spark.fields.layout import CONFIDENCE, WEIGHT, Columns
from hrrasa_spark.fields.learner import Learner, StartingPoint, WorkerEstimates, WorkerRecords
from hrrasa_spark.fields.model import Decision, Errors, Summary

_FLOOR = 1e-10  # Counts and probabilities are at least this, so that they have logarithms.

# Changes the counts of the first M-step, given the workers' keys and the settled parser.
AdjustCounts = Callable[[Array, LabelParser, KeyCounts], KeyCounts]


@dataclass(frozen=True)
class VerbatimLabelParser(LabelParser):
    """Takes labels as crowd-kit does: without clean-up, and with the empty text as a label like any other."""

    clean: bool = False
    needs_classes: bool = True

    def read(self, column: Column) -> pa.Array:
        return cells.whole(cells.as_text(column))

    def labels(self, class_numbers: Array) -> pa.Array:
        labels = super().labels(class_numbers)
        return labels.fill_null("") if cells.is_text(labels.type) else labels


@dataclass(frozen=True)
class RowBlock(ValueBlock):
    """A block that knows which row of θ each answer uses.

    Attributes:
        local_rows: The block's distinct rows, sorted, and numbered by its own workers and values.
        row: Each answer's row, as a position in `local_rows`.
    """

    local_rows: Array
    row: Array  # (answers,)

    @cached_property
    def rows_by_task(self) -> sparse.csr_matrix:
        """The (tasks, rows) matrix that counts each task's answers in each row."""
        return sparse.csr_matrix((np.ones(len(self.row)), self.row, offsets_of(self.overlap)))

    @cached_property
    def row_numbers_cache(self) -> LastValue[Array]:
        return LastValue()

    @cached_property
    def row_positions_cache(self) -> LastValue[Array]:
        return LastValue()


@dataclass(frozen=True)
class RowSums(Sums):
    """What an E-step sends back: Σ T for each row, Σ T over all the tasks, and −Σ T log T."""

    rows: KeyCounts  # (rows, classes)
    tasks_by_class: Array  # (classes,)
    entropy: float


@dataclass(frozen=True)
class LogErrorRates:
    rows: Array  # (rows,), sorted
    log_errors: Array  # (rows, true class)
    log_priors: Array  # (classes,)


@dataclass(frozen=True)
class ErrorRates(Parameters[RowBlock, RowSums]):
    """What the driver broadcasts: the weights of a vote, and then the fitted error rates.

    Attributes:
        worker_number: Each worker's position among all the workers.
        vote_weight: The weight of each worker's vote.
        fitted: The logarithms of θ and π, or None for a vote.
    """

    class_hashes: Array  # (classes,)
    worker_number: Array  # (workers,)
    vote_weight: Array  # (workers,)
    fitted: LogErrorRates | None = None

    def take(self, workers: Array) -> Self:
        return replace(
            self, worker_number=self.worker_number.take(workers), vote_weight=self.vote_weight.take(workers)
        )

    def row_numbers(self, block: RowBlock) -> Array:
        """Number the block's distinct rows as the whole log does. That keeps them in order."""

        def compute() -> Array:
            worker, value = np.divmod(block.local_rows, len(block.hashes))
            label = find(self.class_hashes, block.hashes)[value]
            return self.worker_number[worker] * len(self.class_hashes) + label

        return block.row_numbers_cache.get((self.worker_number, self.class_hashes), compute)

    def probabilities(self, block: RowBlock) -> Array:
        """Return T, which is (tasks, classes)."""
        rows = self.row_numbers(block)
        if self.fitted is None:
            probabilities = self._vote_shares(block, rows)
        else:
            look_up: Callable[[], Any] = partial(np.searchsorted, self.fitted.rows, rows)
            positions = block.row_positions_cache.get((self.fitted.rows, rows), look_up)
            log_likelihoods = block.rows_by_task @ self.fitted.log_errors.take(positions, axis=0)
            probabilities = softmax(log_likelihoods + self.fitted.log_priors)
        true_class = find(self.class_hashes, block.hashes)[block.truth[block.is_gold]]
        probabilities[block.is_gold] = true_class[:, None] == np.arange(len(self.class_hashes))
        return probabilities

    def e_step(self, block: RowBlock, weights: AnswerWeights | None) -> RowSums:
        probabilities = self.probabilities(block)
        floored = np.maximum(probabilities, _FLOOR)
        return RowSums(
            rows=KeyCounts(self.row_numbers(block).astype(np.uint64), block.rows_by_task.T @ probabilities),
            tasks_by_class=np.einsum("ij->j", probabilities),
            entropy=-(floored * np.log(floored)).sum(),
        )

    def _vote_shares(self, block: RowBlock, rows: Array) -> Array:
        tasks, classes = len(block.overlap), len(self.class_hashes)
        cell = block.task * classes + (rows % classes)[block.row]
        votes = np.bincount(cell, self.vote_weight[block.worker], tasks * classes).reshape(tasks, classes)
        if not votes.any(axis=1).all():
            raise InputError("A task has no worker with a skill. Give one, or change on_missing_skill.")
        return votes / votes.sum(axis=1, keepdims=True)


class DawidSkeneLearner(Learner[ErrorRates, RowSums]):
    """Its loss is the rise of the lower bound.

    Attributes:
        rows: The numbers of the rows of θ.
        errors: θ, as (rows, true class).
        priors: π.
        bounds: The lower bound for one answer, after each round but the first.
    """

    tolerance = 1e-5

    def __init__(self, start: StartingPoint[Any], model: "TextbookModel") -> None:
        super().__init__(start)
        classes = model.parser.classes
        if classes is None:
            raise InputError(f"There are over {limits.CLASSES:,} labels, which is the limit.")
        self.has_evidence = model.learns_errors
        self.bounds: list[float] = []
        self._model, self._settings, self._rounds = model, start.settings, 0
        vote_weight = model.vote_weights(self.keys) if model.vote_weights else np.ones(len(self.keys))
        self._parameters = ErrorRates(classes.hashes, np.arange(len(self.keys)), vote_weight)

    @property
    def parameters(self) -> ErrorRates:
        return self._parameters

    def m_step(self, sums: RowSums) -> float:
        self._rounds += 1
        rows = sums.rows
        if self._rounds == 1 and self._model.adjust_first_counts:
            rows = self._model.adjust_first_counts(self.keys, self._model.parser, rows)
        self.rows = rows.keys.astype(np.int64)
        worker, floored = self.rows // len(sums.tasks_by_class), np.maximum(rows.count, _FLOOR)
        self.errors = floored / group_sums(worker, floored).take(worker, axis=0)
        self.priors = np.maximum(sums.tasks_by_class / sums.tasks_by_class.sum(), _FLOOR)
        fitted = LogErrorRates(self.rows, np.log(self.errors), np.log(self.priors))

        if self._rounds > 1:
            expected_log_likelihood = (rows.count * (fitted.log_errors + fitted.log_priors)).sum()
            self.bounds.append(float((expected_log_likelihood + sums.entropy) / rows.count.sum()))
        rise = self.bounds[-1] - self.bounds[-2] if len(self.bounds) > 1 else np.inf
        # As in crowd-kit, the result is the T that the last M-step used, so that step's θ is not sent.
        if rise >= (self._settings.tol or 0) and self._rounds < self._settings.n_iter:
            self._parameters = replace(self._parameters, fitted=fitted)
        return rise

    def estimates(self) -> WorkerEstimates:
        nothing = np.zeros(len(self.keys))
        no_records = WorkerRecords.of(self.keys, nothing, nothing)
        return WorkerEstimates(pa.array(self._parameters.vote_weight), no_records)


@dataclass(frozen=True)
class WinCounts(KeyedSums):
    """By worker's number: their answers, and how many of those are their task's result."""

    answers: Array
    wins: Array


@dataclass(frozen=True)
class TextbookModel(LabelModel):
    """A vote or, if it `learns_errors`, Dawid and Skene's model.

    Attributes:
        vote_weights: A function from the workers' keys to the weights of their votes, if those are not 1.
    """

    shows_probabilities: bool = True
    learns_errors: bool = False
    vote_weights: Callable[[Array], Array] | None = None
    adjust_first_counts: AdjustCounts | None = None

    @property
    def is_defended(self) -> bool:
        return False

    def value_block(self, answers: Answers, values: pa.Array) -> RowBlock:
        block = super().value_block(answers, values)
        local_rows, row = unique_inverse(block.worker.astype(np.int64) * len(block.hashes) + block.value)
        return RowBlock(**block.field_values(), local_rows=local_rows, row=row.astype(np.int32))

    def start(self, start: StartingPoint[Any]) -> DawidSkeneLearner:
        return DawidSkeneLearner(start, self)

    def decide(self, bound: BoundBlock[RowBlock, ErrorRates], details: pa.Array) -> Decision:
        return TextbookDecision(self, bound.block, bound.parameters, details)

    def summarise(self, sums: Any, workers: int) -> Summary:
        counts: WinCounts = sums.for_keys(np.arange(workers, dtype=np.uint64))
        return Summary(worker_columns={"won": pa.array(counts.wins / np.maximum(counts.answers, 1))})


@dataclass(frozen=True)
class TextbookDecision(Decision):
    model: TextbookModel
    block: RowBlock
    parameters: ErrorRates
    typed: pa.Array

    @cached_property
    def _probabilities(self) -> Array:
        return self.parameters.probabilities(self.block)

    @cached_property
    def _winning_class(self) -> Array:
        """A tie goes to the least label."""
        every_label = self.model.parser.labels(np.arange(len(self.parameters.class_hashes)))
        least_first = np.asarray(pc.sort_indices(every_label), np.int64)
        return least_first[self._probabilities[:, least_first].argmax(axis=1)]

    def task_columns(self) -> Columns:
        parser, probabilities = self.model.parser, self._probabilities
        every_class = np.broadcast_to(np.arange(probabilities.shape[1]), probabilities.shape)
        return {
            parser.role: parser.labels(self._winning_class),
            CONFIDENCE: probabilities.max(axis=1),
            "probabilities": parser.ranked_labels(every_class, probabilities),
        }

    def answer_columns(self) -> Columns:
        return {
            self.model.parser.role: self.model.given_labels(self.block, self.typed),
            WEIGHT: self.parameters.vote_weight[self.block.worker],
        }

    def errors(self) -> Errors:
        raise NotImplementedError("The classes that have crowd-kit's names estimate no errors.")

    def sums(self) -> WinCounts:
        rows = self.parameters.row_numbers(self.block)[self.block.row]
        worker, given = np.divmod(rows, len(self.parameters.class_hashes))
        wins = given == self._winning_class[self.block.task]
        return WinCounts(worker.astype(np.uint64), answers=np.ones(len(given)), wins=wins).summed()
