"""The errors that the model expects of each class of a label."""

import numpy as np

from hrrasa_spark.core.arrays import Array, group_sums
from hrrasa_spark.fields.class_counts import (
    BANDS,
    NO_CLASS,
    Cells,
    ClassCounts,
    ExpectedClasses,
    band_of,
)
from hrrasa_spark.fields.exact.decision import ExactDecision
from hrrasa_spark.fields.label.confusion_matrices import MOST_CLASSES

# With many classes, a less likely confusion is not listed, or the driver would be sent most pairs of classes.
_LEAST_LISTED_PROBABILITY = 0.01


def expected_labels(classes: int, decision: ExactDecision, expected_error: Array) -> ExpectedClasses:
    """Share each task's expected error among its other candidates. What they leave has no true class."""
    block, candidates, place = decision.block, decision.posterior.candidates, decision.choice.place
    agreeing = np.bincount(block.task, candidates.place == place[block.task])
    band, tasks = band_of(agreeing, block.overlap, expected_error), np.arange(len(place))
    result, is_open = candidates.values[tasks, place], ~block.is_gold

    rivals = decision.choice.probabilities * is_open[:, None]
    rivals[tasks, place] = 0
    if classes <= MOST_CLASSES:
        # Every class is a candidate in every task, so each stratum's probabilities are summed in one step.
        by_stratum = group_sums(result * BANDS + band, rivals)
        stratum, true = np.nonzero(by_stratum)
        listed = Cells(stratum // BANDS, true, stratum % BANDS, by_stratum[stratum, true])
    else:
        rivals[rivals <= _LEAST_LISTED_PROBABILITY] = 0
        task, column = np.nonzero(rivals)
        listed = Cells(result[task], candidates.values[task, column], band[task], rivals[task, column])

    strata = Cells(result, np.full(len(tasks), NO_CLASS), band, is_open)
    unlisted = strata._replace(amount=np.maximum(expected_error - np.einsum("tk->t", rivals), 0) * is_open)
    errors = Cells.joined(listed, unlisted).summed(classes)
    return ExpectedClasses(
        ClassCounts(np.bincount(band, is_open, BANDS), strata.summed(classes), errors), band
    )
