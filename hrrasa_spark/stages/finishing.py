"""The last pass: from a block and the fitted β to the rows of a result's tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.io import cells
from hrrasa_spark.io.picking import conform
from hrrasa_spark.kernels.fusion import Ballot, Constants
from hrrasa_spark.kernels.reliability import Skills
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.runners.base import Frame, Part, Parts
from hrrasa_spark.stages.digest import Digest, digest
from hrrasa_spark.stages.kind import Answers, Kind
from hrrasa_spark.stages.packing import Roll

BLOCK = ("block", "answers", "roll")
DECIDED = ("tasks", "digest", "ballot", "votes")


@dataclass(frozen=True)
class Shape:
    """The columns of a result's tables: by role while they are made, by name when they are handed out."""

    kind: Kind
    log: pa.Schema
    source: str | None
    fuse: bool
    gold_wins: bool  # the job returns a known answer; the estimators return the nearest worker's

    @cached_property
    def tasks(self) -> pa.Schema:
        fields = self.kind.task_fields
        answer = {role: fields[role] for role in self.kind.names}
        if "output" in answer:
            answer |= ({"fused": pa.string()} if self.fuse else {}) | self._ids("worker")
        counts = {"n_answers": pa.int64(), "confidence": pa.float64(), "is_gold": pa.bool_()}
        return pa.schema(self._ids("task") | answer | counts | dict(fields) | self._ids("row"))

    @cached_property
    def answers(self) -> pa.Schema:
        return pa.schema(self._ids("task", "worker") | dict(self.kind.answer_fields) | self._ids("row"))

    @cached_property
    def rejected(self) -> pa.Schema:
        texts = dict.fromkeys(("reason", "detail", "source"), pa.string())
        return pa.schema(texts | self._ids("task", "worker") | dict.fromkeys(self.kind.names, pa.string()))

    def named(self, schema: pa.Schema) -> pa.Schema:
        """A rating keeps its own name, and a column of ours that has that name gets a trailing `_`."""
        theirs = dict(self.kind.names)
        spreads = {f"{role}_spread": f"{name}_spread" for role, name in theirs.items()}

        def name_of(role: str) -> str:
            name = spreads.get(role, role)
            return theirs.get(role) or name + "_" * (name in map(str.lower, theirs.values()))

        return pa.schema([field.with_name(name_of(field.name)) for field in schema])

    def table(self, columns: Mapping[str, Any], schema: pa.Schema) -> pa.Table:
        return conform(pa.table(dict(columns)), schema).rename_columns(self.named(schema).names)

    def _ids(self, *roles: str) -> dict[str, pa.DataType]:
        return {role: self.log.field(role).type for role in roles if role in self.log.names}


def decide(
    shape: Shape, skills: Skills, typical: float, block: Any, answers: Answers, roll: Roll | None
) -> Part:
    if roll is None:
        return {"tasks": None, "digest": Digest(), "ballot": None, "votes": Tally()}
    decided: dict[str, Any] = {"n_answers": np.zeros(0, np.int64)}
    if block is not None:
        skills = skills.of(block.keys)
        decided = shape.kind.decide(block, answers, skills, typical) | {"n_answers": block.overlap}
    ballot: Ballot | None = decided.pop("ballot", None)

    table = pa.table(decided)
    if not roll.answered.all():
        table = table.take(pa.array(np.cumsum(roll.answered) - 1, mask=~roll.answered))
    tasks = cells.columns_of(conform(table, shape.tasks))
    tasks |= {"task": roll.ids, "is_gold": np.zeros(len(roll.ids), bool)}
    tasks |= {role: pc.fill_null(tasks[role], 0) for role in ("n_answers", "confidence")}
    if roll.gold is not None and shape.gold_wins:
        tasks |= _known(shape, tasks, roll.gold)
    table = pa.table(tasks)
    return {
        "tasks": table,
        "digest": digest(shape.kind.names, table, block, answers, skills),
        "ballot": ballot,
        "votes": ballot.tally() if ballot else Tally(),
    }


def _known(shape: Shape, tasks: Mapping[str, Any], gold: pa.Table) -> dict[str, Any]:
    is_gold = gold["number"].is_valid()
    known = {"is_gold": is_gold, "confidence": pc.if_else(is_gold, 1.0, tasks["confidence"])}
    for role in shape.kind.names:
        truth = pa.array(gold[role].to_numpy(), shape.tasks.field(role).type, from_pandas=True)
        known[role] = pc.coalesce(truth, tasks[role])
    return known | ({"worker": pc.if_else(is_gold, None, tasks["worker"])} if "worker" in tasks else {})


def table_makers(
    shape: Shape, packed: Parts, decided: Parts, skills: Skills, votes: Tally
) -> dict[str, Callable[[], Frame]]:
    """For each table, a function that makes it, so that none costs anything until it is wanted."""
    tasks, rejected = partial(_task_rows, shape, votes), partial(_rejected_rows, shape)
    return {
        "tasks": partial(decided.rows, tasks, shape.named(shape.tasks), "tasks", "ballot"),
        "answers": _block_table(packed, _answer_rows, shape, shape.answers, skills),
        "rejected": partial(packed.rows, rejected, shape.named(shape.rejected), "rejected"),
    }


def embedded_makers(shape: Shape, packed: Parts, skills: Skills) -> dict[str, Callable[[], Frame]]:
    """For the estimators, which must offer embeddings that few callers will look at."""
    return {
        "embedded tasks": _block_table(packed, _decided_rows, shape, shape.tasks, skills),
        "embedded answers": _block_table(packed, _answer_rows, shape, shape.answers, skills),
    }


def _block_table(
    packed: Parts, function: Callable[..., pa.Table], shape: Shape, schema: pa.Schema, skills: Skills
) -> Callable[[], Frame]:
    return partial(packed.rows, partial(function, shape, skills), shape.named(schema), *BLOCK)


def _decided_rows(shape: Shape, skills: Skills, block: Any, answers: Answers, roll: Roll) -> pa.Table:
    return _task_rows(shape, Tally(), decide(shape, skills, 0.0, block, answers, roll)["tasks"], None)


def _task_rows(shape: Shape, votes: Tally, tasks: pa.Table | None, ballot: Ballot | None) -> pa.Table:
    if tasks is None:
        return shape.named(shape.tasks).empty_table()
    columns = cells.columns_of(tasks)
    if shape.fuse:
        columns["fused"] = chosen = cells.whole(tasks["output"])
        if ballot:
            answered = pc.greater(cells.whole(tasks["n_answers"]), 0)
            columns["fused"] = pc.replace_with_mask(
                chosen, answered, ballot.fuse(votes, chosen.filter(answered), Constants())
            )
    return shape.table(columns, shape.tasks)


def _answer_rows(shape: Shape, skills: Skills, block: Any, answers: Answers, roll: Roll) -> pa.Table:
    if block is None:
        return shape.named(shape.answers).empty_table()
    skills = skills.of(block.keys)
    columns = cells.columns_of(answers.table) | shape.kind.describe(block, answers, skills)
    columns["task"] = roll.ids.filter(pa.array(roll.answered)).take(block.task)
    columns |= {"skill": skills.beta[block.worker], "weight": block.weights(skills.beta)}
    return shape.table(columns, shape.answers)


def _rejected_rows(shape: Shape, rejected: pa.Table | None) -> pa.Table:
    if rejected is None:
        return shape.named(shape.rejected).empty_table()
    columns = cells.columns_of(rejected)
    if shape.source:
        own = columns.get("source", pa.repeat("", len(rejected)))
        columns["source"] = pc.binary_join_element_wise(shape.source, own, "")
    return shape.table(columns, shape.rejected)
