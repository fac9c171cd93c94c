"""The word error rate (WER) to expect of a chosen answer, by a logistic regression.

    expected WER = logistic(features · coefficients + log(log's disagreement / 0.2) / (1 + other answers))

The features say how far the task's other answers are from the chosen one, and how reliable their workers
are. The last term is a fixed offset: a task with few answers is about as hard as its log usually is.

scripts/fit_text.py fits the coefficients to the real WER of the CrowdSpeech transcriptions, thinned to
between one and seven answers a task. They are shipped in fitted.json.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from hrrasa_spark.core.arrays import Array, offsets_of, ratio
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.consensus import DefendedBlock
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.fitted import fitted
from hrrasa_spark.fields.text.hrrasa import NEGLIGIBLE_WEIGHT, TextParameters

# A log's disagreement has a prior with this mean, and with the strength of this many pairs of answers.
_PRIOR_DISAGREEMENT = 0.2
_PRIOR_STRENGTH = 3
_MOST_LOG_SKILL = 2.5


@dataclass(frozen=True)
class DisagreementSums(Sums):
    """The summed WER between two answers to a task, over one pair from each task that has a pair."""

    error_rates: float = 0.0
    pairs: int = 0

    @classmethod
    def of(cls, block: TextBlock, coded: CodedTexts) -> Self:
        """Two stretches of the task's hash pick the pair, so the pick is the same in every run."""
        tasks = np.flatnonzero(block.overlap > 1)
        start, size, keys = offsets_of(block.overlap)[tasks], block.overlap[tasks], block.task_keys[tasks]
        first = (keys >> np.uint64(8)).astype(np.int64)
        second = first + 1 + (keys >> np.uint64(36)).astype(np.int64) % (size - 1)
        rates = coded.error_rates(block.variant[start + first % size], block.variant[start + second % size])
        return cls(float(np.minimum(rates, 1).sum()), len(tasks))

    @property
    def mean(self) -> float:
        return (self.error_rates + _PRIOR_STRENGTH * _PRIOR_DISAGREEMENT) / (self.pairs + _PRIOR_STRENGTH)


def error_rates_against_result(block: TextBlock, coded: CodedTexts, winners: Array) -> Array:
    """Return each answer's WER, up to 1, if the known answer is right, or else if the chosen one is."""
    result = np.where(block.is_gold, block.truth, block.variant[winners])
    by_variant = coded.error_rates(np.arange(len(block.gamma)), result[block.variant_task])
    return np.minimum(by_variant, 1)[block.variant]


def features(
    defended: DefendedBlock, coded: CodedTexts, winners: Array, error_rates: Array, parameters: TextParameters
) -> Array:
    """Return a row of features for each task, with the offset as the last one.

    `error_rates` is the result of `error_rates_against_result`. Every mean is over the task's other sources,
    with the weights that the defences give them.
    """
    block, beta = defended.block, parameters.workers.previous_beta
    weight = defended.defence_weight * defended.is_from_other_source(winners)
    weight = weight * (weight > NEGLIGIBLE_WEIGHT) * ~defended.is_set_aside
    others = np.bincount(block.task, weight)
    is_alone = others <= 0

    def mean(values: Array, weights: Array = weight) -> Array:
        return ratio(np.bincount(block.task, values * weights), np.bincount(block.task, weights))

    log_skill = np.log(beta / parameters.workers.median_beta)
    log_skill = np.clip(log_skill, -_MOST_LOG_SKILL, _MOST_LOG_SKILL)[block.worker]
    least_error_rate = np.minimum.reduceat(
        np.where(weight > 0, error_rates, 1), offsets_of(block.overlap)[:-1]
    )
    root_error_rates = np.sqrt(error_rates)
    main_effects = [
        np.ones(len(others)),
        mean(root_error_rates),
        mean(root_error_rates, weight * defended.answer_weights(beta)),
        np.sqrt(least_error_rate * ~is_alone),
        mean(error_rates == 0),
        mean(error_rates),
        log_skill[winners],
        mean(log_skill),
        1 / np.sqrt(np.maximum(coded.lengths[block.variant[winners]], 4)),
    ]
    scarcity = 1 / (1 + others)
    interactions = [feature * scarcity for feature in main_effects]
    for_lone_answers = [is_alone, is_alone * log_skill[winners]]
    offset = np.log(parameters.mean_disagreement / _PRIOR_DISAGREEMENT) * scarcity
    return np.column_stack([*main_effects, *interactions, *for_lone_answers, offset])


def expected_errors(task_features: Array) -> Array:
    return expit(task_features[:, :-1] @ fitted()["expected error"] + task_features[:, -1])
