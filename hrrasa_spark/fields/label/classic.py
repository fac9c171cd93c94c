"""The textbook models, with no priors and no defences, for the classes that have crowd-kit's names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, find, group_sums, numbered, offsets_of
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.field import WorkerModel
from hrrasa_spark.fields.handover import Answers, Columns, Decision, Parsed
from hrrasa_spark.fields.label.block import ValueBlock, normalised
from hrrasa_spark.fields.label.field import Label

LEAST = 1e-10  # of a count or a prior, so that it has a logarithm

# Changes the first counts. It gets the workers' keys, the field, the pairs and their counts.
Start = Callable[[Array, Label, Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class ClassicBlock(ValueBlock):
    """A *pair* is a worker and a label that they gave: the worker's number × the class count + the label."""

    own_pairs: Array  # the block's distinct ones, in order, by its own numbers for workers and labels
    pair: Array  # by answer: a position in those

    def pairs(self, parameters: Parameters) -> Array:
        """The block's distinct ones, in order."""
        number, classes = parameters["number"], parameters.crowd["classes"]

        def make() -> Array:
            worker, value = np.divmod(self.own_pairs, len(self.hashes))
            return number[worker] * len(classes) + find(classes, self.hashes)[value]

        return self.remembered(make, "pairs", number, classes)

    def chances(self, parameters: Parameters, pairs: Array) -> Array:
        """Tasks × classes."""
        crowd, size = parameters.crowd, len(parameters.crowd["classes"])
        if "log errors" in crowd:
            at = self.remembered(
                partial(np.searchsorted, crowd["pairs"], pairs), "places", crowd["pairs"], pairs
            )
            chances = normalised(self._by_pair @ crowd["log errors"].take(at, axis=0) + crowd["log priors"])
        else:
            cell = self.task * size + (pairs % size)[self.pair]
            votes = np.bincount(cell, parameters["vote"][self.worker], len(self.truth) * size).reshape(
                -1, size
            )
            if not votes.any(axis=1).all():
                raise InputError("A task has no worker with a skill. Give one, or change on_missing_skill.")
            chances = votes / votes.sum(axis=1, keepdims=True)
        known = self.truth >= 0
        chances[known] = find(crowd["classes"], self.hashes)[self.truth[known], None] == np.arange(size)
        return chances

    def round(self, parameters: Parameters) -> Tally:  # type: ignore[override]
        chances = self.chances(parameters, pairs := self.pairs(parameters))
        found = Tally(pairs.astype(np.uint64), {"counts": self._by_pair.T @ chances})
        floored = np.maximum(chances, LEAST)
        found.totals.update({"entropy": -(floored * np.log(floored)).sum()})
        found.totals["classes"] = np.einsum("ij->j", chances)
        return found

    @cached_property
    def _by_pair(self) -> sparse.csr_matrix:
        """Tasks × pairs."""
        return sparse.csr_matrix((np.ones(len(self.pair)), self.pair, offsets_of(self.overlap)))


@dataclass(frozen=True)
class Classic(Label):
    """A vote, or with `is_learnt` Dawid and Skene's model (Applied Statistics, 1979)."""

    is_defended: bool = False
    clean: bool = False
    shows_probabilities: bool = True
    is_learnt: bool = False
    votes: Callable[[Array], Array] | None = None  # from the workers' keys
    start: Start | None = None

    @property
    def record_names(self) -> tuple[str, ...]:
        return ()

    def values(self, column: Column) -> pa.Array:
        """An empty text is a label like any other."""
        return cells.whole(cells.as_text(column))

    def parse(self, rows: pa.Table) -> Parsed:
        return Parsed(None, np.where(self.values(rows[self.role]).is_null(), Reason.BLANK, Reason.USED))

    def named(self, classes: Array) -> pa.Array:
        labels = super().named(classes)
        return labels.fill_null("") if cells.is_text(labels.type) else labels

    def block_of(self, answers: Answers, values: pa.Array) -> ClassicBlock:
        block = super().block_of(answers, values)
        own_pairs, pair = numbered(block.worker.astype(np.int64) * len(block.hashes) + block.value)
        return ClassicBlock(**block.parts(), own_pairs=own_pairs, pair=pair.astype(np.int32))

    def model(self, today: Tally, earlier: Tally, settings: Settings) -> WorkerModel:
        return Expectations(self, today.keys, settings)

    def decide(self, block: ClassicBlock, details: pa.Array, parameters: Parameters) -> Decision:  # type: ignore[override]
        """A tie goes to the least label."""
        chances = block.chances(parameters, pairs := block.pairs(parameters))
        every = np.arange(chances.shape[1])
        order = np.asarray(pc.sort_indices(self.named(every)), np.int64)
        winner = order[chances[:, order].argmax(axis=1)]
        columns = {
            self.role: self.named(winner),
            "confidence": chances.max(axis=1),
            "probabilities": self.listed(np.broadcast_to(every, chances.shape), chances),
        }
        worker, given = np.divmod(pairs[block.pair], len(every))
        sums = Tally.by_key(
            worker.astype(np.uint64), answers=np.ones(len(given)), won=given == winner[block.task]
        )
        return Decision(columns, parameters["vote"][block.worker], sums=sums)

    def describe(self, block: Any, details: pa.Array, parameters: Parameters, decision: Decision) -> Columns:
        return {"weight": decision.weights}

    def decided_columns(self, sums: Tally, workers: int) -> Columns:
        sums = sums.aligned(np.arange(workers, dtype=np.uint64))
        return {"won": pa.array(sums["won"] / np.maximum(sums["answers"], 1))}


class Expectations:
    """Expectation and maximisation, from a vote, until the lower bound on the likelihood stops rising."""

    tolerance = 1e-5
    most_rounds = None

    def __init__(self, field: Classic, keys: Array, settings: Settings) -> None:
        if field.classes is None:
            raise InputError(f"There are over {limits.CLASSES:,} labels, which is the limit.")
        self.has_evidence = field.is_learnt
        self.bounds: list[float] = []  # for each answer, after each round but the first
        self._field, self._settings, self._rounds = field, settings, 0
        by_worker = {
            "number": np.arange(len(keys)),
            "vote": field.votes(keys) if field.votes else np.ones(len(keys)),
        }
        self.parameters = Parameters(keys, by_worker, {"classes": field.classes.hashes})

    def update(self, sums: Tally) -> float:
        """The last round's parameters are not sent, so that the result is the expectation that it summed."""
        self._rounds += 1
        self.pairs, counts, tasks = (
            sums.keys.astype(np.int64),
            sums["counts"],
            np.asarray(sums.totals["classes"]),
        )
        if self._rounds == 1 and self._field.start:
            self.pairs, counts = self._field.start(self.parameters.keys, self._field, self.pairs, counts)
        worker, floored = self.pairs // len(tasks), np.maximum(counts, LEAST)
        self.errors = floored / group_sums(worker, floored).take(worker, axis=0)  # pairs × true classes
        self.priors = np.maximum(tasks / tasks.sum(), LEAST)
        logs = {"log errors": np.log(self.errors), "log priors": np.log(self.priors)}

        gain = np.inf
        if self._rounds > 1:
            expected = (counts * (logs["log errors"] + logs["log priors"])).sum()
            self.bounds.append(float((expected + sums.totals["entropy"]) / counts.sum()))
            gain = self.bounds[-1] - self.bounds[-2] if len(self.bounds) > 1 else np.inf
        if gain >= (self._settings.tol or 0) and self._rounds < self._settings.n_iter:
            self.parameters = self.parameters.plus(
                Parameters(self.parameters.keys, {}, logs | {"pairs": self.pairs})
            )
        return gain

    def columns(self) -> Columns:
        return {"skill": pa.array(self.parameters["vote"])}
