"""The few tasks that the summary and the report show. Their number does not grow with the log."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.layout import CONFIDENCE, WEIGHT
from hrrasa_spark.pipeline.names import Names
from hrrasa_spark.pipeline.parts import BatchRows
from hrrasa_spark.pipeline.results.doubts import Doubt
from hrrasa_spark.pipeline.results.schemas import Schemas
from hrrasa_spark.pipeline.results.tables import DecidedTasks
from hrrasa_spark.storage.manifest import ShownAnswer, ShownTask

_FIRST_TASKS = 3
_DOUBTFUL_TASKS = 10
_TASKS_FOR_EACH_DOUBT = 3
_ANSWERS_SHOWN = 8
_CHARACTERS_SHOWN = 500
_DIGITS = 9  # Figures are rounded, so that the order in which sums were added cannot change the sample.


@dataclass(frozen=True)
class SampledTask:
    """One task, with its values made fit for JSON.

    Attributes:
        confidence: The least confidence among the fields in which that measures agreement, or 1.
        results: Each estimated result.
        expected_errors: Their expected errors by name, before calibration. One is NaN if there is no result.
        known: The names of the results that are known answers.
        right_or_wrong: The names of those whose confidence is 1 less their expected error.
        greatest_error: The greatest expected error among the results that stand for the whole task.
        is_split: Whether it is in doubt and its answers differ. Others show a reader little, and come last.
        kept: The task's own columns, by name, if the report shows them.
        answers: The heaviest answers, if the report shows them.
    """

    id: str
    confidence: float
    answer_count: int
    results: list[Any]
    expected_errors: dict[str, float]
    known: frozenset[str]
    right_or_wrong: frozenset[str]
    greatest_error: float
    doubt: Doubt
    is_split: bool
    kept: dict[str, str] = field(default_factory=dict)
    answers: list[ShownAnswer] = field(default_factory=list)

    def as_json(self, calibrated: Callable[[str, float], float]) -> ShownTask:
        """Describe the task for the manifest. `calibrated` takes a result's name and its expected error."""
        errors: dict[str, float | None] = {}
        for name, error in self.expected_errors.items():
            if name in self.known:
                errors[name] = 0.0
            else:
                errors[name] = None if np.isnan(error) else calibrated(name, error)
        probabilities = [0.0 if (own := errors[name]) is None else 1 - own for name in self.right_or_wrong]
        return {
            "task": self.id,
            "confidence": min([self.confidence, *probabilities]),
            "expected_errors": errors,
            "n_answers": self.answer_count,
            "doubt": self.doubt.label,
            "kept": self.kept,
            "answer": self.results,
            "answers": self.answers,
        }


@dataclass(frozen=True)
class ReportSample:
    """A few tasks to show, and the number of the tasks that are in doubt for each reason.

    Attributes:
        first: The tasks whose ids sort first.
        doubtful: Open tasks with several answers. A few that seem most wrong stand for each reason for doubt,
            and the rest are those that seem most wrong of all.
    """

    first: list[SampledTask] = field(default_factory=list)
    doubtful: list[SampledTask] = field(default_factory=list)
    doubts: Counter[Doubt] = field(default_factory=Counter)

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        first = sorted((task for value in values for task in value.first), key=lambda task: task.id)
        doubtful = [task for value in values for task in value.doubtful]
        doubts = sum((value.doubts for value in values), Counter[Doubt]())
        return cls(first[:_FIRST_TASKS], _most_doubtful(doubtful), doubts)

    def doubts_as_json(self) -> dict[str, int]:
        return {label: self.doubts[doubt] for doubt in reversed(Doubt) if (label := doubt.label)}

    def split(self, pieces: int) -> list[Self]:
        return [self, *[type(self)()] * (pieces - 1)]


def _most_doubtful(tasks: Sequence[SampledTask]) -> list[SampledTask]:
    """Choose the tasks to show. Choosing again among several such choices gives the choice of them all."""
    worst_first = sorted(
        tasks, key=lambda task: (not task.doubt, not task.is_split, -task.greatest_error, task.id)
    )
    seen, stands_for_its_doubt = Counter[Doubt](), []
    for task in worst_first:
        seen[task.doubt] += 1
        stands_for_its_doubt.append(bool(task.doubt) and seen[task.doubt] <= _TASKS_FOR_EACH_DOUBT)
    chosen = sorted(range(len(tasks)), key=lambda rank: not stands_for_its_doubt[rank])[:_DOUBTFUL_TASKS]
    return [worst_first[rank] for rank in sorted(chosen)]


def sample_of(
    names: Schemas, decided: DecidedTasks, answers: pa.Table, rows: BatchRows, doubts: Array, is_split: Array
) -> ReportSample:
    """Sample one batch, given its rows of `tasks` and of `answers`, and each task's `Doubt`."""
    tasks = decided.table
    ids, answer_counts = cells.as_text(tasks["task"]), np.asarray(tasks[names.added("n_answers")])
    by_agreement = [field for field in names.fields if field.model.layout.even_probability is None]
    agreements = [np.asarray(tasks[names.of(field, CONFIDENCE)]) for field in by_agreement]
    confidence = np.min([np.ones(len(tasks)), *agreements], axis=0).round(_DIGITS)
    right_or_wrong = frozenset(
        column.name for field, column in names.estimated if field.model.layout.even_probability is not None
    )
    errors = {
        column.name: np.asarray(tasks[names.of(field, column.error)]).round(_DIGITS)
        for field, column in names.estimated
    }
    greatest_error = np.nan_to_num(np.fmax.reduce([errors[name] for name in names.leading]))

    def sampled(task: int) -> SampledTask:
        results = [tasks[names.of(field, column.result)][task].as_py() for field, column in names.estimated]
        return SampledTask(
            id=shortened(ids[task].as_py()),
            confidence=confidence[task],
            answer_count=int(answer_counts[task]),
            results=list(map(shortened, results)),
            expected_errors={name: float(own_errors[task]) for name, own_errors in errors.items()},
            known=frozenset(name for name, is_known in decided.is_known.items() if is_known[task]),
            right_or_wrong=right_or_wrong,
            greatest_error=greatest_error[task],
            doubt=Doubt(doubts[task]),
            is_split=bool(is_split[task]),
        )

    def in_full(task: int) -> SampledTask:
        own_answers = answers[slice(*np.searchsorted(rows.task, [task, task + 1]))]
        kept = {name: _short_text(tasks[name][task].as_py()) for name in names.kept.values()}
        return replace(candidates[task], kept=kept, answers=_heaviest_answers(names, own_answers))

    first = _least(_FIRST_TASKS, answer_counts > 0, pa.table({"id": ids}))
    may_be_shown = ~np.asarray(tasks[names.added("is_gold")]) & (answer_counts > 1)
    worst_first = pa.table(
        {
            "is sure": doubts == Doubt.NONE,
            "is not split": ~is_split,
            "negated error": -greatest_error,
            "id": ids,
        }
    )
    positions = _least(_DOUBTFUL_TASKS, may_be_shown, worst_first)
    for doubt in filter(None, Doubt):
        positions += _least(_TASKS_FOR_EACH_DOUBT, may_be_shown & (doubts == doubt), worst_first)
    candidates = {task: sampled(task) for task in positions}
    chosen = {task.id for task in _most_doubtful(list(candidates.values()))}
    return ReportSample(
        first=list(map(sampled, first)),
        doubtful=_most_doubtful([in_full(task) for task in candidates if candidates[task].id in chosen]),
        doubts=Counter(dict(zip(Doubt, np.bincount(doubts).tolist(), strict=False))),
    )


def _heaviest_answers(names: Names, answers: pa.Table) -> list[ShownAnswer]:
    """Describe one task's heaviest answers. An answer's share of the weight is its mean over the fields."""
    weights = np.nan_to_num([np.asarray(answers[names.of(field, WEIGHT)]) for field in names.fields])
    shares = ratio(weights, weights.sum(axis=1, keepdims=True)).sum(axis=0)
    shares = (shares / (shares.sum() or 1)).round(_DIGITS)
    workers = cells.as_text(answers["worker"]).to_pylist()
    heaviest_first = sorted(range(len(answers)), key=lambda row: (-shares[row], workers[row]))
    return [
        {
            "worker": shortened(workers[row]),
            "share": shares[row],
            "answer": [shortened(answers[column.name][row].as_py()) for _, column in names.estimated],
        }
        for row in heaviest_first[:_ANSWERS_SHOWN]
    ]


def shortened(value: Any) -> Any:
    """Make a value fit for JSON and for a page: a number or None stays, and anything else is short text."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return None if np.isnan(value) else value
    return _short_text(value)


def _short_text(value: Any) -> str:
    text = cells.text_of(value) or ""
    return text if len(text) <= _CHARACTERS_SHOWN else text[:_CHARACTERS_SHOWN] + "…"


def _least(count: int, is_candidate: Array, sort_keys: pa.Table) -> list[int]:
    """Return the positions of the first few candidates, in the order of the table's columns."""
    candidates = np.flatnonzero(is_candidate)
    if not len(candidates):
        return []
    order = [(name, "ascending") for name in sort_keys.column_names]
    return candidates[np.asarray(pc.select_k_unstable(sort_keys.take(candidates), count, order))].tolist()
