"""What the summary and the report show of the tasks. Its size does not grow with the log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.kernels.arrays import Array, offsets_of
from hrrasa_spark.kernels.reliability import Skills
from hrrasa_spark.stages.kind import Answers

BINS = 20
_DOUBTFUL = 10
_FIRST = 3
_ANSWERS_SHOWN = 8
_CHARACTERS_SHOWN = 500

Task = dict[str, Any]


@dataclass(frozen=True)
class Digest:
    confidence: Array = field(default_factory=lambda: np.zeros(BINS, np.int64))  # a histogram
    first: list[Task] = field(default_factory=list)  # by id, as text
    doubtful: list[Task] = field(default_factory=list)  # the least confident that have two answers
    # For each rating: the tasks with two raters, and their Σ mean, Σ mean² and Σ spread².
    agreement: Array | int = 0

    @classmethod
    def merge(cls, values: Sequence["Digest"]) -> "Digest":
        first = sorted((task for each in values for task in each.first), key=lambda task: task["task"])
        doubtful = [task for each in values for task in each.doubtful]
        doubtful.sort(key=lambda task: (task["confidence"], task["task"]))
        confidence = np.sum([each.confidence for each in values], axis=0)
        return cls(confidence, first[:_FIRST], doubtful[:_DOUBTFUL], sum(each.agreement for each in values))

    def split(self, pieces: int) -> list["Digest"]:
        return [self]

    def as_json(self, dimensions: Sequence[str]) -> dict[str, Any]:
        sums = np.broadcast_to(self.agreement, (len(dimensions), 4)).tolist()
        agreement = {
            name: {"mean": x / n, "between": max(xx / n - (x / n) ** 2, 0) ** 0.5, "within": (ss / n) ** 0.5}
            for name, (n, x, xx, ss) in zip(dimensions, sums, strict=True)
            if n
        }
        return {
            "confidence": self.confidence.tolist(),
            "first": self.first,
            "doubtful": self.doubtful,
            "agreement": agreement,
        }


def digest(names: Mapping[str, str], tasks: pa.Table, block: Any, answers: Answers, skills: Skills) -> Digest:
    if block is None:
        return Digest()
    tasks = tasks.drop([role for role in tasks.column_names if role.endswith("embedding")])
    tasks = tasks.filter(pc.greater(tasks["n_answers"], 0))  # now in the block's order
    confidence = np.asarray(tasks["confidence"]).round(9)
    ids = tasks["task"].cast(pa.string())
    is_open = ~np.asarray(tasks["is_gold"])
    contested = is_open & (block.overlap > 1)

    def least(count: int, among: Array, **by: Any) -> list[int]:
        at = np.flatnonzero(among)
        if not len(at):
            return []
        return list(
            at[
                np.asarray(
                    pc.select_k_unstable(pa.table(by).take(at), count, [(name, "ascending") for name in by])
                )
            ]
        )

    def task(at: int) -> Task:
        answer = [shortened(tasks[role][at].as_py()) for role in names]
        return {
            "task": shortened(ids[at].as_py()),
            "confidence": confidence[at],
            "n_answers": int(block.overlap[at]),
            "answer": answer,
        }

    weights, starts = block.weights(skills.entering), offsets_of(block.overlap)

    def answers_to(at: int) -> list[dict[str, Any]]:
        own = weights[starts[at] : starts[at + 1]]
        shown = []
        for row in starts[at] + np.argsort(-own, kind="stable")[:_ANSWERS_SHOWN]:
            given = [answers.table["output"][row].as_py()] if answers.forms else block.values[row].tolist()
            worker = shortened(str(answers.table["worker"][row].as_py()))
            shown.append(
                {"worker": worker, "share": weights[row] / own.sum(), "answer": list(map(shortened, given))}
            )
        return shown

    return Digest(
        np.histogram(confidence[is_open], BINS, (0, 1))[0],
        [task(at) for at in least(_FIRST, np.ones(len(tasks), bool), task=ids)],
        [
            task(at) | {"answers": answers_to(at)}
            for at in least(_DOUBTFUL, contested, confidence=confidence, task=ids)
        ],
        0 if answers.forms else np.array([_agreement(tasks.filter(contested), role) for role in names]),
    )


def shortened(value: Any) -> Any:
    """A value that is fit for JSON and for a page."""
    if isinstance(value, str) and len(value) > _CHARACTERS_SHOWN:
        return value[:_CHARACTERS_SHOWN] + "…"
    return None if isinstance(value, float) and np.isnan(value) else value


def _agreement(tasks: pa.Table, role: str) -> list[float]:
    means, spreads = (np.asarray(tasks[name].drop_null()) for name in (role, f"{role}_spread"))
    return [len(means), means.sum(), means @ means, spreads @ spreads]
