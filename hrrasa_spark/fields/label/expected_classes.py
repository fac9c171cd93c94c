"""The errors that the model expects of each class of a label."""

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.class_counts import (
    MOST_PAIRED_CLASSES,
    NO_CLASS,
    ClassCounts,
    ClassErrors,
    ExpectedClasses,
    Memberships,
    band_of,
)
from hrrasa_spark.fields.exact.decision import ExactDecision

# With many classes, a less likely confusion is not listed, or the driver would be sent most pairs of classes.
_LEAST_LISTED_PROBABILITY = 0.01


def expected_labels(classes: int, decision: ExactDecision, expected_error: Array) -> ExpectedClasses:
    """Share each task's expected error among its other candidates. What they leave has no true class."""
    block, candidates, (place, probabilities) = decision.block, decision.posterior.candidates, decision.choice
    tasks = np.arange(len(place))
    result = candidates.values[tasks, place]
    is_listed = probabilities > (0 if classes <= MOST_PAIRED_CLASSES else _LEAST_LISTED_PROBABILITY)
    is_listed[tasks, place] = False
    task, column = np.nonzero(is_listed)
    listed = probabilities[task, column]
    unlisted = np.maximum(expected_error - np.bincount(task, listed, len(tasks)), 0)
    errors = ClassErrors(
        np.append(task, tasks),
        np.append(result[task], result),
        np.append(candidates.values[task, column], np.full(len(tasks), NO_CLASS)),
        np.append(listed, unlisted),
    )
    agreeing = np.bincount(block.task, candidates.place == place[block.task])
    band = band_of(agreeing, block.overlap, expected_error)
    return ExpectedClasses(
        ClassCounts.of(classes, band, ~block.is_gold, Memberships(tasks, result), errors), band
    )
