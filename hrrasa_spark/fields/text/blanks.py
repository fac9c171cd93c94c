"""Whether a form's text field is truly empty in a task, or was only skipped by those who left it blank.

This is the model of Dawid and Skene (1979) with two classes, which sees only whether each cell is filled:

    P(the field is empty) = π        P(blank | not empty, worker w) = s_w        P(filled | empty, w) = f_w

    log odds of empty = logit π + Σ log((1 − f_w) / s_w) over blanks + Σ log(f_w / (1 − s_w)) over the rest

Each term is multiplied by the answer's weight from the defences. EM raises the posterior of π, s and f, where
a worker's rates are shrunk toward the crowd's. One task is taken off the count of empty ones, so that a task
cannot show by itself that the field may be empty.

A task is known not to be empty if it is gold, or if two of its cells agree on a text that is not agreed on in
many other tasks, as `none` might be. Without such tasks, a field that is always empty looks like one that
nearly everyone skips. So unless they are most of the tasks with two filled cells, the crowd's s is at most ½.

Where the log has no sign of empty fields, π is near 0 and no blank wins. A worker who skips everything has
s_w near 1, so their blank is no evidence. With π = 0.3, s = 0.1 and f = 0.05, two blanks beside one filled
cell give odds of 0.43 × 9.5² × 0.056 = 2.1, and the field is empty.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import expit, gammainc, logit

from hrrasa_spark.core.arrays import Array, scramble
from hrrasa_spark.core.statistics import KeyedSums, Sums
from hrrasa_spark.fields.reliability import prior_strength
from hrrasa_spark.fields.text.block import TextBlock

# The crowd's two rates have a prior with this mean and strength, which matters only in a tiny log.
_PRIOR_RATE = 0.1
_PRIOR_STRENGTH = 10
_MOST_FILL_RATE = 0.5  # A field that most workers fill is not empty.
_LEAST_EMPTY_SHARE = 1e-12  # This keeps the logit finite.
# The crowd's rates are fitted on the driver, where a round costs next to nothing.
_CROWD_ROUNDS = 200
# Agreed texts are counted in this many buckets, which bounds what is sent to the driver.
_BUCKETS = 256
_NO_AGREEMENT = -1
_AGREEING_COSINE = 0.5


def with_skippable_blanks(block: TextBlock, is_blank: Array) -> TextBlock:
    """Mark a block's blanks, and the tasks in which two filled cells agree."""
    filled = np.bincount(block.variant, ~is_blank, len(block.gamma))  # (variants,)
    first, second, pair = block.pairs_of(np.flatnonzero(filled))
    norms = block.squared_norms
    twice_dot_product = norms[first] + norms[second] - block.distances[pair]
    is_near = twice_dot_product > 2 * _AGREEING_COSINE * np.sqrt(norms[first] * norms[second])
    agreed = np.union1d(np.flatnonzero(filled > 1), first[is_near & (filled[second] > 0)])
    bucket = np.full(len(block.sizes), _NO_AGREEMENT, np.int16)
    buckets = scramble(block.sketches[agreed]) % np.uint64(_BUCKETS)
    np.maximum.at(bucket, block.variant_task[agreed], buckets.astype(np.int16))

    # Each task's blank gets a sketch of its own, so that blanks are not taken for a pasted text.
    sketches = block.sketches.copy()
    sketches[block.variant[is_blank]] = block.task_keys[block.task[is_blank]]
    return replace(block, is_blank=is_blank, agreed_bucket=bucket, sketches=sketches)


@dataclass(frozen=True)
class BlankPatterns(Sums):
    """The number of open tasks with each pattern: (blank cells, filled cells, bucket of an agreed text)."""

    tasks: Counter[tuple[int, int, int]] = field(default_factory=Counter)

    @classmethod
    def of(cls, block: TextBlock) -> Self:
        if block.is_blank is None or block.agreed_bucket is None:
            return cls()
        blanks = np.bincount(block.task, block.is_blank).astype(int)
        patterns = np.stack([blanks, block.overlap - blanks, block.agreed_bucket])[:, ~block.is_gold]
        return cls(Counter(zip(*patterns.tolist(), strict=True)))

    @property
    def has_blanks(self) -> bool:
        return any(blanks for blanks, _, _ in self.tasks)


@dataclass(frozen=True)
class BlankCounts(KeyedSums):
    """The expected numbers of each worker's answers, by whether the field was empty and what they gave.

    Attributes:
        skipped: Blanks where it was not empty, out of the `not_empty` answers.
        invented: Filled cells where it was empty, out of the `empty` answers.
    """

    skipped: Array  # (workers,)
    not_empty: Array  # (workers,)
    invented: Array  # (workers,)
    empty: Array  # (workers,)


@dataclass(frozen=True)
class BlankSums(Sums):
    """What an E-step sends back: the workers' counts, the open tasks, and how many of those are empty."""

    workers: BlankCounts
    tasks: int
    empty_tasks: float


@dataclass(frozen=True)
class BlankRates:
    """The parameters π, s and f.

    Attributes:
        may_be_empty: Whether a task with each bucket may be empty. The last item is for no agreement.
        most_skip_rate: The bound on the crowd's s.
    """

    empty_share: float
    skip_rate: Array  # (workers,)
    fill_rate: Array  # (workers,)
    may_be_empty: Array  # (buckets + 1,)
    most_skip_rate: float

    @classmethod
    def of_crowd(cls, patterns: BlankPatterns, workers: int) -> Self:
        """Fit the model as if all workers were alike. Their own rates start from there."""
        blanks, filled, bucket, tasks = np.array([(*key, n) for key, n in sorted(patterns.tasks.items())]).T
        may_be_empty = np.append(_is_recurring(bucket, tasks), True)
        is_open = may_be_empty[bucket]
        most_skip_rate = 1.0 if 2 * tasks[~is_open].sum() > tasks[filled > 1].sum() else 0.5

        empty_share, skip_rate, fill_rate = 0.5, _PRIOR_RATE, _PRIOR_RATE
        for _ in range(_CROWD_ROUNDS):
            of_blank, of_filled = _evidence(skip_rate, fill_rate)
            empty = tasks * is_open * expit(logit(empty_share) + blanks * of_blank + filled * of_filled)
            not_empty, cells = tasks - empty, blanks + filled
            empty_share = _empty_share(empty.sum(), tasks.sum())
            skip_rate = _crowd_rate(not_empty @ blanks, not_empty @ cells, most_skip_rate)
            fill_rate = _crowd_rate(empty @ filled, empty @ cells, _MOST_FILL_RATE)
        rates = np.full(workers, skip_rate), np.full(workers, fill_rate)
        return cls(empty_share, *rates, may_be_empty, most_skip_rate)

    def updated(self, sums: BlankSums, keys: Array) -> Self:
        """Do the M-step."""
        counts = sums.workers.for_keys(keys)
        return replace(
            self,
            empty_share=_empty_share(sums.empty_tasks, sums.tasks),
            skip_rate=_worker_rates(counts.skipped, counts.not_empty, self.most_skip_rate),
            fill_rate=_worker_rates(counts.invented, counts.empty, _MOST_FILL_RATE),
        )

    def take(self, workers: Array) -> Self:
        return replace(self, skip_rate=self.skip_rate.take(workers), fill_rate=self.fill_rate.take(workers))

    def empty_probabilities(self, block: TextBlock, weight: Array) -> Array:
        """Return the probability that each task's field is empty."""
        assert block.is_blank is not None
        of_blank, of_filled = _evidence(self.skip_rate, self.fill_rate)
        evidence = weight * np.where(block.is_blank, of_blank[block.worker], of_filled[block.worker])
        is_open = self.may_be_empty[block.agreed_bucket] & ~block.is_gold
        return is_open * expit(logit(self.empty_share) + np.bincount(block.task, evidence))


def blank_sums(block: TextBlock, empty_probability: Array) -> BlankSums:
    assert block.is_blank is not None
    empty = empty_probability[block.task]
    counts = BlankCounts(
        block.own_keys(),
        skipped=np.bincount(block.worker, (1 - empty) * block.is_blank),
        not_empty=np.bincount(block.worker, 1 - empty),
        invented=np.bincount(block.worker, empty * ~block.is_blank),
        empty=np.bincount(block.worker, empty),
    )
    return BlankSums(counts, int((~block.is_gold).sum()), float(empty_probability.sum()))


def _is_recurring(bucket: Array, tasks: Array) -> Array:
    """Say which buckets hold more tasks than chance would put in any, were all their texts different.

    The incomplete gamma function is the upper tail of the Poisson distribution.
    """
    has_bucket = bucket != _NO_AGREEMENT
    counts = np.bincount(bucket[has_bucket], tasks[has_bucket], _BUCKETS)
    return (counts > 1) & (gammainc(np.maximum(counts, 1), counts.mean()) < _BUCKETS**-2.0)


def _evidence(skip_rate: Array | float, fill_rate: Array | float) -> tuple[Array, Array]:
    """Return the log likelihood ratios for an empty field of a blank cell, and of a filled one."""
    return np.log((1 - fill_rate) / skip_rate), np.log(fill_rate / (1 - skip_rate))


def _empty_share(empty_tasks: float, tasks: int) -> float:
    return max((empty_tasks - 1) / max(tasks, 1), _LEAST_EMPTY_SHARE)


def _crowd_rate(events: float, answers: float, most: float) -> float:
    return min((events + _PRIOR_STRENGTH * _PRIOR_RATE) / (answers + _PRIOR_STRENGTH), most)


def _worker_rates(events: Array, answers: Array, most_crowd_rate: float) -> Array:
    """Shrink each worker's rate toward the crowd's, the more so the less the workers are seen to differ."""
    # A subtraction of sums may have left rounding error on either side of the counts' range.
    answers = np.maximum(answers, 0)
    events = np.clip(events, 0, answers)
    crowd_rate = _crowd_rate(events.sum(), answers.sum(), most_crowd_rate)
    has_answer = answers >= 1
    strength = prior_strength(answers[has_answer], events[has_answer], crowd_rate * (1 - crowd_rate))
    return (events + strength * crowd_rate) / (answers + strength)
