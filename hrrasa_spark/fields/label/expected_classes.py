"""The errors that the model expects of each class of a label."""

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.class_counts import (
    MOST_PAIRED_CLASSES,
    NO_CLASS,
    ClassCounts,
    ClassErrors,
    Memberships,
)

# With many classes, a less likely confusion is not listed, or the driver would be sent most pairs of classes.
_LEAST_LISTED_PROBABILITY = 0.01


def expected_label_counts(
    classes: int, candidates: Array, probabilities: Array, place: Array, expected_error: Array, is_open: Array
) -> ClassCounts:
    """Share each task's expected error among its other candidates. What they leave has no true class.

    `candidates` and `probabilities` are (tasks, candidates), and `place` has the column of each result.
    """
    tasks = np.arange(len(place))
    result = candidates[tasks, place]
    is_listed = probabilities > (0 if classes <= MOST_PAIRED_CLASSES else _LEAST_LISTED_PROBABILITY)
    is_listed[tasks, place] = False
    task, column = np.nonzero(is_listed)
    listed = probabilities[task, column]
    unlisted = np.maximum(expected_error - np.bincount(task, listed, len(tasks)), 0)
    errors = ClassErrors(
        np.append(task, tasks),
        np.append(result[task], result),
        np.append(candidates[task, column], np.full(len(tasks), NO_CLASS)),
        np.append(listed, unlisted),
    )
    return ClassCounts.of(classes, expected_error, is_open, Memberships(tasks, result), errors)
