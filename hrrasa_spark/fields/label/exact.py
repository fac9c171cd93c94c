"""What every kind shares whose answer is either right or wrong."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ratio, run_heads
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.field import Field, WorkerModel
from hrrasa_spark.fields.handover import Answers, Assessment, Columns, Decision, Packed
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.label.block import Posterior, ValueBlock
from hrrasa_spark.fields.label.model import Accuracies
from hrrasa_spark.fields.voices import best_in_task

# Workers err together on hard tasks, which no model of them alone can see. A strong rival is the sign of
# one, so this much of its share of the two leaders' votes is shared between them.
_HARDNESS = 0.9


class Choice(NamedTuple):
    place: Array  # by task: the winner among the candidates
    chances: Array  # tasks × candidates, as they are stated


@dataclass(frozen=True)
class Exact(Field):
    column: Input
    name: str
    prefix: str
    is_defended: bool = True

    @property
    @abstractmethod
    def kind(self) -> str: ...

    @property
    @abstractmethod
    def value_type(self) -> pa.DataType: ...

    @abstractmethod
    def values(self, column: Column) -> pa.Array:
        """Cells as values, with null for one that is empty or invalid."""

    def hashes(self, values: pa.Array) -> Array:
        """Equal for equal answers."""
        return cells.id_keys(values)

    @property
    def role(self) -> str:
        return self.column.role

    @property
    def inputs(self) -> list[Input]:
        return [self.column]

    @property
    def names(self) -> dict[str, str]:
        return {self.role: self.name}

    @property
    def task_types(self) -> dict[str, pa.DataType]:
        return {self.role: self.value_type, "confidence": pa.float64()}

    @property
    def answer_types(self) -> dict[str, pa.DataType]:
        return {self.role: self.value_type, "weight": pa.float64(), "probability": pa.float64()}

    def signature(self, stats: Tally) -> dict[str, Any]:
        return {"kind_of_answer": self.kind}

    def known(self, role: str, column: Column) -> tuple[Column, Array]:
        values = self.values(column)
        return values, np.asarray(values.is_null()) & ~cells.is_blank(cells.as_text(column))

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        wanted = cells.whole(expected[self.role])
        return (self.hashes(self.values(rows[self.role])) == self.hashes(wanted)) | np.asarray(
            wanted.is_null()
        )

    def pack(self, answers: Answers) -> Packed:
        values = self.values(answers.table[self.role])
        block = self.block_of(answers, values)
        return Packed(block, values, np.arange(len(values)), stats_of(block, answers))

    def block_of(self, answers: Answers, values: pa.Array) -> ValueBlock:
        hashes, gold_tasks = self.hashes(values), np.zeros(0, np.int64)
        if answers.gold is not None:
            hashes = np.append(hashes, self.hashes(cells.whole(answers.gold[self.role])))
            gold_tasks = np.asarray(answers.gold["number"])
        block = ValueBlock.of(answers.keys, answers.task, answers.task_keys, hashes, gold_tasks)
        return replace(block, novelty=answers.fit_shares())

    def model(self, today: Tally, earlier: Tally, settings: Settings) -> WorkerModel:
        return Accuracies(today, earlier)

    def coincidence(self, parameters: Parameters) -> float:
        return 0.4 if "slot" in parameters.by_worker else 0.2

    def decide(self, block: ValueBlock, details: Any, parameters: Parameters) -> Decision:
        block = block.under(parameters)
        now = block.posterior(parameters)
        choice, every = choose(now), np.arange(len(block.overlap))
        winners = np.flatnonzero(now.own == choice.place[block.task])
        chosen = np.full(len(every), -1)
        chosen[block.task[winners]] = winners
        values = self.given(block, details, np.maximum(chosen, 0), parameters)[self.role]
        return Decision(
            {self.role: values, "confidence": choice.chances[every, choice.place]},
            weights_of(block, now.voice, parameters),
            working=(now, choice),
        )

    def given(self, block: Any, details: Any, at: Array, parameters: Parameters) -> Columns:
        return {self.role: details.take(at)}

    def describe(
        self, block: ValueBlock, details: Any, parameters: Parameters, decision: Decision
    ) -> Columns:
        now, choice = decision.working
        is_known = block.is_gold[block.task]
        chances = np.where(is_known, now.chances[block.task, now.own], choice.chances[block.task, now.own])
        return {"weight": decision.weights, "probability": chances * (now.own >= 0)}

    def assess(
        self, block: Any, details: Any, parameters: Parameters, decision: Decision, described: Columns
    ) -> Assessment:
        accuracy = parameters.by_worker.get("accuracy", np.full(len(block.keys), 0.75))
        # Even where a log has but one class, all of a task's workers may be wrong.
        all_wrong = np.exp(np.bincount(block.task, np.log1p(-accuracy)[block.worker]))
        return Assessment(
            {"expected_error": np.maximum(1 - decision.columns["confidence"], all_wrong)},
            1 - described["probability"],
        )

    def disagreements(self, values: pa.Array, group: Array) -> Array:
        same = pd.factorize(self.hashes(values) + group.astype(np.uint64))[0]
        return 1.0 * (np.bincount(group)[group] - np.bincount(same)[same])

    def errors(self, given: pa.Array, true: pa.Array) -> Array:
        return 1.0 * (self.hashes(self.values(given)) != self.hashes(self.values(true)))

    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> dict[str, float]:
        is_right = 1 - self.errors(given, true)
        starts = np.flatnonzero(run_heads(task))
        return {"tasks": len(starts), "right": float(np.maximum.reduceat(is_right, starts).sum())}

    def scores(self, sums: Mapping[str, float]) -> dict[str, float | None]:
        return {"accuracy": sums["right"] / sums["tasks"] if sums["tasks"] else None}

    def explain(self, task: Mapping[str, Any], answers: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        result, given = cells.from_values([task[self.role]]), cells.from_pandas(answers[self.role])
        answers = answers.assign(chosen=self.hashes(self.values(given)) == self.hashes(self.values(result)))
        share = answers["weight"][answers["chosen"]].sum() / answers["weight"].sum()
        reason = (
            f"{answers['chosen'].sum()} of {len(answers)} workers, with {share:.0%} of the weight, gave the "
            f"result. By their records it is right with a chance of {task['confidence']:.0%}."
        )
        return reason, answers.sort_values(["chosen", "weight", "worker"], ascending=[False, False, True])

    def compared(self, values: Any) -> list[list[tuple[Any, bool]]]:
        return [[(value, str(value).casefold() != str(values[0]).casefold())] for value in values]


def stats_of(block: ValueBlock, answers: Answers) -> Tally:
    sums = block.evidence(block.fitted[block.task])
    if (is_gold := block.is_gold[block.task]).any():
        is_right = np.where(is_gold, block.value == block.truth[block.task], np.nan)
        sums |= answers.gold_sums(block, is_right, best_in_task(is_right, block.task))
    return block.tally({}, **sums)


def choose(now: Posterior) -> Choice:
    """The likeliest of the answers that were given. A tie goes to the most votes, and then by hash."""
    is_given = now.votes > 0
    merit = np.where(is_given, now.chances.round(9) + 1e-12 * now.votes.round(3), -1)
    place, every = merit.argmax(axis=1), np.arange(len(merit))
    rivals = now.votes.copy()
    rivals[every, place] = 0
    rival = rivals.max(axis=1)
    doubt = (_HARDNESS * ratio(rival, rival + now.votes[every, place]))[:, None]
    leaders = (rivals == rival[:, None]) & is_given
    leaders[every, place] = True
    # A class that nobody gave cannot win, so half of what it has above the winner goes to the winner.
    excess = np.maximum(now.chances - now.chances[every, place, None], 0) / 2
    chances = now.chances - excess
    chances[every, place] += excess.sum(axis=1)
    return Choice(place, (1 - doubt) * chances + doubt * leaders / leaders.sum(axis=1, keepdims=True))


def weights_of(block: ValueBlock, voice: Array, parameters: Parameters) -> Array:
    """For showing: an answer's voice times its worker's accuracy."""
    return voice * parameters.by_worker.get("accuracy", np.ones(len(block.keys)))[block.worker]
