"""The terms of exact/difficulty.py, as the confusion matrices have them."""

from dataclasses import replace

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.exact.block import ValueBlock
from hrrasa_spark.fields.exact.difficulty import ExactDifficulty
from hrrasa_spark.fields.label.confusion_matrices import ConfusionMatrices


def label_difficulty(
    bound: BoundBlock[ValueBlock, ConfusionMatrices], is_result: Array, commonest: int
) -> ExactDifficulty | None:
    """`commonest` is the number of the commonest class. A plain vote has no matrices, and gives None.

    The posterior is that of independent answers. A correlation between them is what slices of unequal ease
    look like when they are pooled, so to keep it would count that twice.
    """
    block, fitted = bound.block, bound.parameters.fitted
    if fitted is None:
        return None
    independent = replace(bound.parameters, fitted=replace(fitted, correlation=0.0, full_correlation=0.0))
    posterior = independent.posterior(block, bound.weights)
    matrix, task = bound.parameters.matrix[block.worker], block.task

    accuracies, shares = np.einsum("mkk->mk", fitted.confusions), fitted.class_shares
    others = np.arange(shares.shape[1]) != commonest
    on_others = ratio((accuracies * shares)[:, others].sum(axis=1), shares[:, others].sum(axis=1), 0.5)
    prior = np.bincount(task, shares[matrix, commonest]) / block.overlap
    probability = posterior.of_answers(task)
    return ExactDifficulty(
        task_id=task,
        value=block.value,
        weight=posterior.candidates.weight,
        probability=probability,
        accuracy=on_others[matrix],
        is_result=is_result,
        result_probability=np.zeros(len(task)),  # Some answer always gives the result.
        is_commonest=posterior.candidates.given == commonest,
        commonest_accuracy=accuracies[matrix, commonest],
        commonest_prior=prior[task],
        commonest_probability=posterior.probabilities[task, commonest],
    )
