"""The WER to expect of a chosen answer: a logistic function of how far the task's other answers are from it.

scripts/fit_text.py fits its weights, on transcriptions with from one to seven answers a task.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from hrrasa_spark.core.arrays import Array, offsets_of, ratio
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.reliability import entering
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.fitted import fitted

_IMAGINED_PAIRS, _USUAL_GAP = 3, 0.2


def gap_sums(block: TextBlock, coded: CodedTexts) -> dict[str, float]:
    """How far apart two answers to a task are, from one pair in each."""
    tasks = np.flatnonzero(block.overlap > 1)
    first, size = offsets_of(block.overlap)[tasks], block.overlap[tasks]
    one, step = ((block.task_keys[tasks] >> np.uint64(shift)).astype(np.int64) for shift in (8, 36))
    pair = (block.variant[first + each % size] for each in (one, one + 1 + step % (size - 1)))
    return {"gaps": float(np.minimum(coded.error_rates(*pair), 1).sum()), "gap pairs": len(tasks)}


def usual_gap(totals: Mapping[Any, float]) -> float:
    return (totals["gaps"] + _IMAGINED_PAIRS * _USUAL_GAP) / (totals["gap pairs"] + _IMAGINED_PAIRS)


def distances_from_result(block: TextBlock, coded: CodedTexts, winners: Array) -> Array:
    """By answer: its WER if the known answer, or else the chosen one, is right."""
    result = np.where(block.truth >= 0, block.truth, block.variant[winners])
    return np.minimum(coded.error_rates(np.arange(len(block.gamma)), result[block.variant_task]), 1)[
        block.variant
    ]


def features(
    block: TextBlock, coded: CodedTexts, winners: Array, distances: Array, parameters: Parameters
) -> Array:
    """Tasks × features. The others are the voices but the winner's, as the defences have them."""
    task, beta = block.task, entering(parameters)
    skill = np.clip(np.log(beta / parameters.crowd["usual beta"]), -2.5, 2.5)[block.worker]
    speaker = block.voices.speaker if block.voices else np.arange(len(task))
    voice = (block.voices.weight if block.voices else 1.0) * (speaker != speaker[winners][task])
    voice = voice * (voice > 1e-6)
    others = np.bincount(task, voice)
    has_others, few = others > 0, 1 / (1 + others)

    def mean(values: Array, weights: Array = voice) -> Array:
        return ratio(np.bincount(task, values * weights), np.bincount(task, weights))

    nearest = (
        np.minimum.reduceat(np.where(voice > 0, distances, 1), offsets_of(block.overlap)[:-1]) * has_others
    )
    rooted = np.sqrt(distances)
    apart = [
        mean(rooted),
        mean(rooted, voice * block.weights(beta)),
        np.sqrt(nearest),
        mean(distances == 0),
        mean(distances),
    ]
    gap = np.full(len(others), np.log(parameters.crowd["usual gap"] / _USUAL_GAP))
    shortness = 1 / np.sqrt(np.maximum(coded.lengths[block.variant[winners]], 4))
    plain = [np.ones(len(others)), *apart, skill[winners], mean(skill), shortness]
    lone = [~has_others, ~has_others * skill[winners]]
    return np.column_stack([*plain, *(each * few for each in plain), *lone, gap * few])


def expected_errors(found: Array) -> Array:
    """The last feature has a weight of 1: with few answers, a task is as hard as its log's usually are."""
    return expit(found[:, :-1] @ fitted()["expected error"] + found[:, -1])
