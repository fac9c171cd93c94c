"""What the summary and the report show of the tasks. Its size does not grow with the log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.pipeline.pack import BatchRows
from hrrasa_spark.pipeline.schemas import Names

SAMPLE = "sample"  # among the sums, which are otherwise by the number of a field
_DOUBTFUL = 10
_FIRST = 3
_ANSWERS_SHOWN = 8
_CHARACTERS_SHOWN = 500

Task = dict[str, Any]


@dataclass(frozen=True)
class ReportSample:
    first: list[Task] = field(default_factory=list)  # by id, as text
    doubtful: list[Task] = field(
        default_factory=list
    )  # with the most expected error, of those that have two answers

    @classmethod
    def merge(cls, values: Sequence["ReportSample"]) -> "ReportSample":
        first = sorted((task for each in values for task in each.first), key=lambda task: task["task"])
        doubtful = [task for each in values for task in each.doubtful]
        doubtful.sort(key=lambda task: (-task["doubt"], task["task"]))
        return cls(first[:_FIRST], doubtful[:_DOUBTFUL])

    def split(self, pieces: int) -> list["ReportSample"]:
        return [self]

    def as_json(self) -> dict[str, Any]:
        return {"first": self.first, "doubtful": self.doubtful}


def sample_of(names: Names, tasks: pa.Table, answers: pa.Table, rows: BatchRows) -> ReportSample:
    confidence = np.asarray(tasks[names.own("confidence")]).round(9)
    counts, ids = np.asarray(tasks[names.own("n_answers")]), cells.as_text(tasks["task"])
    is_open = ~np.asarray(tasks[names.own("is_gold")]) & (counts > 0)
    assessed = [(each, column) for each in names.fields for column in each.assessed]
    errors = {
        column.name: np.asarray(tasks[names.of(each, column.error)]).round(9) for each, column in assessed
    }
    doubt = np.nan_to_num(np.fmax.reduce([errors[name] for name in names.leading]))

    def task(at: int) -> Task:
        return {
            "task": shortened(ids[at].as_py()),
            "confidence": confidence[at],
            "doubt": doubt[at],
            "expected_errors": {name: shortened(float(each[at])) for name, each in errors.items()},
            "n_answers": int(counts[at]),
            "answer": [
                shortened(tasks[names.of(each, column.result)][at].as_py()) for each, column in assessed
            ],
        }

    def answers_to(at: int) -> list[dict[str, Any]]:
        """The heaviest. An answer's share of the weight is its mean over the fields."""
        own = answers[slice(*np.searchsorted(rows.task, [at, at + 1]))]
        weights = np.nan_to_num([np.asarray(own[names.of(each, "weight")]) for each in names.fields])
        shares = ratio(weights, weights.sum(axis=1, keepdims=True)).sum(axis=0)
        shares, workers = (shares / (shares.sum() or 1)).round(9), cells.as_text(own["worker"]).to_pylist()
        return [
            {
                "worker": shortened(workers[row]),
                "share": shares[row],
                "answer": [shortened(own[column.name][row].as_py()) for _, column in assessed],
            }
            for row in sorted(range(len(own)), key=lambda row: (-shares[row], workers[row]))[:_ANSWERS_SHOWN]
        ]

    doubtful = _least(_DOUBTFUL, is_open & (counts > 1), sureness=-doubt, task=ids)
    return ReportSample(
        [task(at) for at in _least(_FIRST, counts > 0, task=ids)],
        [task(at) | {"answers": answers_to(at)} for at in doubtful],
    )


def shortened(value: Any) -> Any:
    """A value that is fit for JSON and for a page."""
    if not (value is None or isinstance(value, int | float)):
        value = cells.text_of(value) or ""
        return value[:_CHARACTERS_SHOWN] + "…" * (len(value) > _CHARACTERS_SHOWN)
    return None if isinstance(value, float) and np.isnan(value) else value


def _least(count: int, among: Array, **by: Any) -> list[int]:
    at = np.flatnonzero(among)
    if not len(at):
        return []
    order = [(name, "ascending") for name in by]
    return at[np.asarray(pc.select_k_unstable(pa.table(by).take(at), count, order))].tolist()
