"""The model of sets. Each option that anyone ticked in a task is a yes-or-no *question* of its own.

An option that nobody ticked is taken not to apply, so it counts among the opportunities to tick falsely.

Every question follows Dawid and Skene's model with two classes (Applied Statistics, 1979). A worker misses an
option that applies at the rate m, and falsely ticks one that does not at the rate f:

    log odds = log prior odds + Σ_ticked log((1 − m) / f) + Σ_not ticked log(m / (1 − f))

Each term is multiplied by the weight that the defences give its answer. A worker has their own m and f for
each *group* of options: each of the commonest options is a group, and the last group holds all the rest.

The M-step takes the posterior mean of each rate, under a beta prior that is centred on the crowd's rate for
the group and moved by the worker's record on all the groups. So each round is a step of EM for the log
posterior of the rates, with the priors estimated afresh. The accuracy on whole sets, the loss and the rule
for stopping are those of exact/one_coin.py.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array, find, offsets_of, owners
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.block import Posterior, ValueBlock
from hrrasa_spark.fields.exact.one_coin import Accuracies, AccuracyLearner, AccuracySums, ExactParameters
from hrrasa_spark.fields.label.classes import Classes
from hrrasa_spark.fields.learner import StartingPoint

_MOST_GROUPS = 32
_MOST_RATES = 4_000_000  # The rates are broadcast, so workers × groups is at most this.
_WORKER_PRIOR_STRENGTH = 4  # This pseudo-count draws a worker's overall rate toward the crowd's.
_GROUP_PRIOR_STRENGTH = 10  # This one draws a rate in one group toward what the overall rate predicts.
# The crowd's overall rates start from these guesses.
_PRIOR_MISS_RATE = 0.2
_PRIOR_FALSE_TICK_RATE = 0.1


class Questions(NamedTuple):
    """A block's questions, in order of task.

    Attributes:
        task: Each question's task.
        option: Each question's option, as a position in the block's `option_hashes`.
        of_tick: The question that each of the workers' ticks answers.
        ticked_by_gold: The questions whose known answer is yes.
    """

    task: Array  # (questions,)
    option: Array  # (questions,)
    of_tick: Array  # (ticks,)
    ticked_by_gold: Array


@dataclass(frozen=True)
class SetBlock(ValueBlock):
    """A block whose values are whole sets, and which also lists the options in each.

    Attributes:
        option_hashes: The sorted hashes of the block's options.
        ticks: The options of each answer and then of each gold task, as positions in `option_hashes`.
        sizes: The number of options in each answer, and then in each gold task.
    """

    option_hashes: Array
    ticks: Array
    sizes: Array

    @cached_property
    def answer_of_tick(self) -> Array:
        return owners(self.sizes[: len(self.worker)])

    @cached_property
    def questions(self) -> Questions:
        task_of_tick = np.repeat(np.append(self.task, np.flatnonzero(self.is_gold)), self.sizes)
        task_and_option, question = np.unique(task_of_tick << 32 | self.ticks, return_inverse=True)
        workers_ticks = len(self.answer_of_tick)
        return Questions(
            task=task_and_option >> 32,
            option=task_and_option & (2**32 - 1),
            of_tick=question[:workers_ticks],
            ticked_by_gold=question[workers_ticks:],
        )

    def whole_set_probabilities(self, applies: Array) -> Array:
        """Return the probability that each answer is the true set, given that of each question's option."""
        applies = np.clip(applies, 1e-9, 1 - 1e-9)
        log_of_empty_set = np.bincount(self.questions.task, np.log1p(-applies), len(self.overlap))
        gain_of_tick = (np.log(applies) - np.log1p(-applies))[self.questions.of_tick]
        gain_of_answer = np.bincount(self.answer_of_tick, gain_of_tick, len(self.worker))
        return np.exp(log_of_empty_set[self.task] + gain_of_answer)


@dataclass(frozen=True)
class TickSums(AccuracySums):
    """What an E-step sends back, beside the sums for whole sets.

    Attributes:
        compared: The worker's answers that can be checked, whether or not a history has counted them.
        applying: The expected number of options that applied in the worker's tasks.
        ticked: The number of options that the worker ticked.
        hits: The expected number that did both.
    """

    compared: Array  # (workers,)
    applying: Array  # (workers, groups)
    ticked: Array  # (workers, groups)
    hits: Array  # (workers, groups)


@dataclass(frozen=True)
class TickLogOdds:
    """The terms of a question's log odds.

    Attributes:
        unticked: log(m / (1 − f)), which every answer to the task adds.
        ticked: What a tick adds on top of that, to make log((1 − m) / f).
    """

    prior: Array  # (groups,)
    unticked: Array  # (workers, groups)
    ticked: Array  # (workers, groups)

    def take(self, workers: Array) -> Self:
        return type(self)(self.prior, self.unticked.take(workers, axis=0), self.ticked.take(workers, axis=0))


@dataclass(frozen=True)
class TickParameters(ExactParameters[TickSums]):
    """What the driver broadcasts. `log_odds` holds the rates, and is None for the first round's vote."""

    option_hashes: Array  # (options,), sorted
    group_of_option: Array  # (options,)
    log_odds: TickLogOdds | None

    def take(self, workers: Array) -> Self:
        log_odds = None if self.log_odds is None else self.log_odds.take(workers)
        return replace(super().take(workers), log_odds=log_odds)

    @property
    def shared_error_rate(self) -> float:
        return 0.4

    def posterior(self, block: SetBlock, weights: AnswerWeights | None) -> Posterior:
        """Treat each whole set as one value, as the one-coin model does."""
        return Accuracies(self.accuracy).posterior(block, weights)

    def options_of(self, block: SetBlock) -> Array:
        """Return each question's option, numbered as in the whole log."""
        return find(self.option_hashes, block.option_hashes)[block.questions.option]

    def option_probabilities(self, block: SetBlock, weights: AnswerWeights | None) -> Array:
        """Return the probability that each question's option applies."""
        questions, weight = block.questions, block.weight(weights)
        tick_weight, count = weight[block.answer_of_tick], len(questions.task)
        if self.log_odds is None:
            votes = np.bincount(questions.of_tick, tick_weight, count)
            applies = votes / np.bincount(block.task, weight)[questions.task]
        else:
            group = self.group_of_option[self.options_of(block)]
            shape = (len(block.overlap), len(block.keys))
            workers_by_task = sparse.csr_matrix((weight, block.worker, offsets_of(block.overlap)), shape)
            if_nobody_ticked = (workers_by_task @ self.log_odds.unticked)[questions.task, group]
            gains = self.log_odds.ticked[block.worker[block.answer_of_tick], group[questions.of_tick]]
            evidence = if_nobody_ticked + np.bincount(questions.of_tick, tick_weight * gains, count)
            applies = expit(evidence + self.log_odds.prior[group])
        applies[block.is_gold[questions.task]] = 0
        applies[questions.ticked_by_gold] = 1
        return applies

    def e_step(self, block: SetBlock, weights: AnswerWeights | None) -> TickSums:
        questions, is_compared = block.questions, block.is_compared(weights)
        applies = self.option_probabilities(block, weights)
        group = self.group_of_option[self.options_of(block)]
        tasks, workers, groups = len(block.overlap), len(block.keys), self.group_of_option.max(initial=0) + 1

        def sum_over_ticks(values: Array) -> Array:
            cell = block.worker[block.answer_of_tick].astype(np.int64) * groups + group[questions.of_tick]
            return np.bincount(cell, values, workers * groups).reshape(workers, groups)

        applying_by_task = np.bincount(questions.task * groups + group, applies, tasks * groups)
        tasks_by_worker = sparse.csc_matrix(
            (is_compared * 1.0, block.worker, offsets_of(block.overlap)), (workers, tasks)
        )
        is_counted_tick = is_compared[block.answer_of_tick]
        return TickSums(
            block.own_keys(),
            answers=block.sum_new_by_worker(is_compared),
            expected_correct=block.sum_new_by_worker(is_compared * block.whole_set_probabilities(applies)),
            compared=np.bincount(block.worker, is_compared),
            applying=tasks_by_worker @ applying_by_task.reshape(tasks, groups),
            ticked=sum_over_ticks(is_counted_tick),
            hits=sum_over_ticks(is_counted_tick * applies[questions.of_tick]),
        )


class TickRateLearner(AccuracyLearner[TickParameters, TickSums]):
    def __init__(self, start: StartingPoint[Any], options: Classes) -> None:
        super().__init__(start)
        groups = int(np.clip(_MOST_RATES // len(self.keys), 1, _MOST_GROUPS))
        rank_by_count = np.argsort(np.argsort(-options.counts, kind="stable"))
        self._option_hashes = options.hashes
        self._group_of_option = np.minimum(rank_by_count, groups - 1)
        self._group_sizes = np.maximum(np.bincount(self._group_of_option, minlength=1), 1)
        self._log_odds: TickLogOdds | None = None

    @property
    def parameters(self) -> TickParameters:
        return TickParameters(
            self.accuracy_if_known, self._option_hashes, self._group_of_option, self._log_odds
        )

    def m_step(self, sums: TickSums) -> float:
        today = sums.for_keys(self.keys)
        loss = self.update_accuracies(today)
        not_applying = today.compared[:, None] * self._group_sizes - today.applying
        shift = self._shift_from_history(today.compared)
        miss = _shrunk_rates(today.applying - today.hits, today.applying, _PRIOR_MISS_RATE, shift)
        false_tick = _shrunk_rates(today.ticked - today.hits, not_applying, _PRIOR_FALSE_TICK_RATE, shift)
        unticked = np.log(miss) - np.log1p(-false_tick)
        self._log_odds = TickLogOdds(
            prior=np.log((today.applying.sum(axis=0) + 2) / (not_applying.sum(axis=0) + 2)),
            unticked=unticked,
            ticked=np.log1p(-miss) - np.log(false_tick) - unticked,
        )
        return loss

    def _shift_from_history(self, answers_today: Array) -> Array:
        """Return how much more often than the crowd each worker got whole sets wrong before, in log odds.

        A history keeps no rates by option, so this shifts the priors of both. It fades with today's answers.
        """
        crowd_rate, strength = 1 - self.crowd_accuracy, _WORKER_PRIOR_STRENGTH
        own_rate = (self.earlier.residuals + strength * crowd_rate) / (self.earlier.evidence + strength)
        difference = logit(np.clip(own_rate, 1e-3, 0.999)) - logit(np.clip(crowd_rate, 1e-3, 0.999))
        return difference * strength / (strength + answers_today)


def _shrunk_rates(errors: Array, trials: Array, prior_rate: float, shift: Array) -> Array:
    """Estimate a rate for each worker and group from the counts, which are both (workers, groups)."""
    errors, trials = np.maximum(errors, 0), np.maximum(trials, 0)
    overall = _posterior_mean(errors.sum(), trials.sum(), prior_rate, _WORKER_PRIOR_STRENGTH)
    crowd = _posterior_mean(errors.sum(axis=0), trials.sum(axis=0), overall, _GROUP_PRIOR_STRENGTH)
    # A worker's overall rate is set against the rate that the crowd would have had on the same trials.
    own = _posterior_mean(errors.sum(axis=1), trials.sum(axis=1), overall, _WORKER_PRIOR_STRENGTH)
    expected = _posterior_mean(trials @ crowd, trials.sum(axis=1), overall, _WORKER_PRIOR_STRENGTH)
    predicted = expit(logit(crowd) + (logit(own) - logit(expected) + shift)[:, None])
    return np.clip(_posterior_mean(errors, trials, predicted, _GROUP_PRIOR_STRENGTH), 1e-6, 1 - 1e-6)


def _posterior_mean(errors: Array, trials: Array, prior_mean: Array | float, strength: float) -> Array:
    return (errors + strength * prior_mean) / (trials + strength)
