"""A run's figures for the classes of each field, and the few of them that the manifest keeps to show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.classes.biased_gold import allowing_for_bias
from hrrasa_spark.decisions.classes.gold_cases import GoldCases
from hrrasa_spark.decisions.classes.posterior import StratumSizes
from hrrasa_spark.decisions.classes.scores import ClassScores, class_scores
from hrrasa_spark.decisions.classes.tables import FieldClasses
from hrrasa_spark.fields.class_counts import ClassCounts
from hrrasa_spark.fields.class_list import HasClasses
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.results.class_sums import ClassSums
from hrrasa_spark.storage.manifest import ClassHighlights, ConfusedPair, EstimatedError, Manifest, ShownClass

_SHOWN_CLASSES = 20
_CLASSES_IN_MATRIX = 12
_SHOWN_PAIRS = 8
_LABEL_CHARACTERS = 60
# A class with fewer tasks is often a stray spelling, so it is called the weakest only if all are as small.
_LEAST_CASES = 5


def estimated_classes(
    fields: Sequence[Field], sums: Sequence[ClassSums | None] | None, manifest: Manifest
) -> list[FieldClasses]:
    """Score each field that has classes. The manifest must have the batch's estimated errors."""
    estimated = []
    for field, own in zip(fields, sums or [None] * len(fields), strict=True):
        if own is None or not len(own.known):
            continue
        assert isinstance(field.parser, HasClasses)
        is_set, gold = field.parser.is_set, GoldCases.of(own)
        scores = _scores(own, gold, is_set, manifest["estimated_error"][field.name])
        tasks = StratumSizes.of(own.expected, len(own.known)).delivered.sum(axis=1) + own.known
        labels = field.parser.class_names()
        estimated.append(FieldClasses(field.name, is_set, labels, tasks, scores, gold, own.unanswered_tasks))
    return estimated


def _scores(sums: ClassSums, gold: GoldCases, is_set: bool, estimate: EstimatedError) -> ClassScores:
    error, error_high = estimate["value"], estimate["high"]
    if error is None or error_high is None or not (sums.expected.tasks.any() or sums.gold.tasks.any()):
        return ClassScores.unknown(len(sums.known))
    scores = class_scores(sums, is_set, error, error_high)
    is_biased = gold.is_skewed | bool(estimate["gold_bias"])
    if gold.is_whole_batch or not is_biased.any():
        return scores
    by_model = class_scores(replace(sums, gold=ClassCounts.none()), is_set, error, error_high)
    return allowing_for_bias(scores, by_model, gold, is_biased)


def class_highlights(field: FieldClasses) -> ClassHighlights:
    scores = field.scores
    is_small = ~(scores.cases >= _LEAST_CASES)
    weakest_first = np.lexsort((-field.tasks, scores.recall.value.round(6), is_small))
    pairs = [] if field.is_set else _confused_pairs(field)
    in_matrix = _most_confused_classes(field) if pairs else np.zeros(0, np.int64)
    return {
        "classes": len(field.labels),
        "weakest": [_shown_class(field, number) for number in weakest_first[:_SHOWN_CLASSES]],
        "confused": pairs,
        "matrix_labels": [label_text(field, number) for number in in_matrix.tolist()],
        "matrix": _matrix(field, in_matrix).round(2).tolist(),
    }


def label_text(field: FieldClasses, number: int) -> str:
    """Write a class for a reader. The empty label gives the empty text."""
    text = cells.as_text(field.labels[number : number + 1])[0].as_py() or ""
    return text if len(text) <= _LABEL_CHARACTERS else text[:_LABEL_CHARACTERS] + "…"


def _shown_class(field: FieldClasses, number: int) -> ShownClass:
    return {
        "label": label_text(field, number),
        "tasks": int(field.tasks[number]),
        "precision": field.scores.precision.of_class(number),
        "recall": field.scores.recall.of_class(number),
    }


def _confused_pairs(field: FieldClasses) -> list[ConfusedPair]:
    """List the commonest errors, of those that round to a task or more."""
    top = field.confused.where(np.flatnonzero(field.confused.amount > 0.5)[:_SHOWN_PAIRS])
    return [
        {
            "true_label": label_text(field, true),
            "label": label_text(field, delivered),
            "tasks": round(float(tasks), 2),
            "share": round(float(tasks / field.scores.cases[true]), 4),
        }
        for true, delivered, tasks in zip(top.true, top.delivered, top.amount, strict=True)
    ]


def _most_confused_classes(field: FieldClasses) -> Array:
    """Pick the classes of the commonest errors, and then any others, and put them in the labels' order."""
    by_confusion = np.column_stack([field.confused.true, field.confused.delivered]).ravel()
    picked = list(dict.fromkeys(np.append(by_confusion, field.in_order).tolist()))[:_CLASSES_IN_MATRIX]
    return field.in_order[np.isin(field.in_order, picked)]


def _matrix(field: FieldClasses, shown: Array) -> Array:
    """Return the tasks of the classes that are shown, as (true class, delivered class)."""
    position = np.full(len(field.labels), -1)
    position[shown] = np.arange(len(shown))
    confused = field.confused
    confused = confused.where(np.isin(confused.true, shown) & np.isin(confused.delivered, shown))
    matrix = np.diag(field.scores.right[shown])
    matrix[position[confused.true], position[confused.delivered]] = confused.amount
    return matrix
