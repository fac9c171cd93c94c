"""What `evaluate` gives for each class: precision, recall and the confusion matrix, against a truth.

The intervals are Wilson's. They are for other tasks like the ones that were scored.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, run_heads, unique_inverse
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.decisions.classes.intervals import Intervals
from hrrasa_spark.decisions.classes.posterior import sums_by_class
from hrrasa_spark.decisions.classes.scores import ClassScores
from hrrasa_spark.decisions.classes.tables import FieldClasses
from hrrasa_spark.fields.class_counts import NO_CLASS, Cells, Memberships, real_errors
from hrrasa_spark.fields.class_list import HasClasses
from hrrasa_spark.fields.field import Field

_PRINTED_CLASSES = 20
_PRINTED_PAIRS = 3
_LABEL_CHARACTERS = 24


@dataclass(frozen=True)
class TruthCounts(Sums):
    """One field's results against its truth. A class goes by its hash, and None stands for no class.

    Attributes:
        spellings: Each class's hash, whether the spelling is only the truth's, and the spelling.
        delivered: The results that have each class.
        errors: The errors, by delivered class and true class.
        batches_over_limit: The batches that had too many classes to send.
    """

    spellings: frozenset[tuple[int, bool, str]] = frozenset()
    delivered: Counter[int] = field(default_factory=Counter)
    errors: Counter[tuple[int | None, int | None]] = field(default_factory=Counter)
    batches_over_limit: int = 0

    @classmethod
    def of(cls, field: Field, given: pa.Array, true: pa.Array, task: Array) -> Self | None:
        """Count one batch, or return None if the field has no classes. A task has a row for each truth."""
        if not isinstance(parser := field.parser, HasClasses):
            return None
        if not (is_first := run_heads(task)).all():
            # A task is judged by a truth that it matches, if there is one.
            nearest = np.lexsort((cells.ranks(cells.as_text(true)), field.metric.errors(given, true), task))
            given, true = given.take(nearest[is_first]), true.take(nearest[is_first])
        (given_rows, given_names), (true_rows, true_names) = parser.spellings(given), parser.spellings(true)
        keys, numbers = unique_inverse(parser.class_keys(pa.concat_arrays([given_names, true_names])))
        if len(keys) > limits.CLASSES:
            return cls(batches_over_limit=1)
        results = Memberships(given_rows, numbers[: len(given_rows)])
        errors = real_errors(
            results, Memberships(true_rows, numbers[len(given_rows) :]), len(keys), parser.is_set
        )
        spellings = {
            (key, is_truths, name)
            for is_truths, names in ((False, pc.unique(given_names)), (True, pc.unique(true_names)))
            for key, name in zip(parser.class_keys(names).tolist(), names.to_pylist(), strict=True)
        }
        key_of = np.array([*keys.tolist(), None], object)  # `NO_CLASS` picks the last entry.
        delivered = dict(zip(keys.tolist(), np.bincount(results.number).tolist(), strict=False))
        pairs = zip(key_of[errors.delivered], key_of[errors.true], strict=True)
        return cls(frozenset(spellings), Counter(delivered), Counter(pairs))

    def scored(self, name: str, result_type: pa.DataType) -> FieldClasses | None:
        """Return the figures, or None if the field has no class, or too many."""
        # A class is written as the result spells it. A task with no result is a miss, and has no class.
        spelling_of = {key: spelling for key, _, spelling in sorted(self.spellings, reverse=True) if spelling}
        if self.batches_over_limit or not 0 < len(spelling_of) <= limits.CLASSES:
            return None
        number_of: dict[int | None, int] = {key: number for number, key in enumerate(spelling_of)}
        pairs = [[number_of.get(key, NO_CLASS) for key in pair] for pair in self.errors]
        delivered_as, true = np.array(pairs, np.int64).reshape(-1, 2).T
        errors = Cells(delivered_as, true, np.zeros_like(true), np.array(list(self.errors.values()), float))

        delivered = np.array([self.delivered[key] for key in spelling_of], float)
        right = delivered - sums_by_class(errors.delivered, errors.amount, len(delivered))
        cases = right + sums_by_class(errors.true, errors.amount, len(delivered))
        recall = Intervals.wilson(right, cases)
        scores = ClassScores(Intervals.wilson(right, delivered), recall, recall, right, cases, errors)
        is_set = pa.types.is_list(result_type)
        labels = pa.array([spelling.strip() for spelling in spelling_of.values()], pa.string())
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # The truth may have text among numbers.
            labels = labels if is_set else labels.cast(result_type)
        return FieldClasses(name, is_set, labels, delivered, scores)


def class_lines(
    classes: Sequence[Mapping[str, Any]], confusion: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    """Write each field's classes, the weakest recall first, and its commonest confusions."""
    for name in dict.fromkeys(row["field"] for row in classes):
        own = [row for row in classes if row["field"] == name]
        own.sort(key=lambda row: (row["recall"] is None, row["recall"]))
        rows = [(f"{name}, by class", "tasks", "precision", "recall")]
        for row in own[:_PRINTED_CLASSES]:
            rows.append(
                (_shown(row["label"]), f"{row['tasks']:,}", _figure(row, "precision"), _figure(row, "recall"))
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield ""
        yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        if len(own) > _PRINTED_CLASSES:
            yield f"Those have the weakest recall of {len(own):,} classes. --json prints them all."
        pairs = [
            f"{_shown(row['true_label'])} as {_shown(row['label'])} ({row['tasks']:,.0f})"
            for row in confusion
            if row["field"] == name and None not in (row["true_label"], row["label"])
            if row["true_label"] != row["label"]
        ]
        if pairs:
            yield f"Most often confused: {', '.join(pairs[:_PRINTED_PAIRS])}"


def _shown(label: object) -> str:
    """`repr` stops a worker's control characters reaching the terminal. The slice drops its quotes."""
    text = cells.text_of(label) or ""
    return repr(text[:_LABEL_CHARACTERS])[1:-1] + "…" * (len(text) > _LABEL_CHARACTERS)


def _figure(row: Mapping[str, Any], name: str) -> str:
    if row[name] is None:
        return "-"
    return f"{row[name]:.3f} ({row[f'{name}_low']:.3f} to {row[f'{name}_high']:.3f})"
