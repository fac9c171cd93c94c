"""The model of sets, and its E-step. tick_learner.py has the M-step.

Each option applies to a task independently of the others. With the probability a, a worker takes in the whole
task and gives its true set z. Otherwise they go through the options one by one, as in Dawid and Skene's model
with two classes: they tick one that applies at the *hit rate* h, and pass over one that does not at the
*rejection rate* r. With N(x | z) for the product of those rates and their complements over all the options,

    P(answer = x | truth = z) = a [x = z] + (1 − a) N(x | z)

The first term lets one misreading spoil several options without counting as several errors. Without it the
posterior would be a product over the options, Q(z). With it, each set that somebody gave gets a *boost*:

    P(truth = z | answers) ∝ Q(z) Π_{answers that give z} (1 + a / ((1 − a) N(z | z)))

So the posterior is exact, although there are too many sets to list. A worker has their own h and r for each
*group* of options: each of the commonest options is a group, and the last group holds all the rest.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from hrrasa_spark.core.arrays import Array, find, log_expit, offsets_of, run_heads
from hrrasa_spark.core.statistics import KeyedSums, Sums
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.accuracy import AccuracySums, ExactParameters
from hrrasa_spark.fields.set.block import SetBlock

_CERTAIN = 40.0  # These log odds stand for certainty, in a vote and in a gold task.


@dataclass(frozen=True)
class TickCounts(KeyedSums):
    """Each worker's expected counts, whether or not a history has them. The last three are by option.

    Attributes:
        whole: The answers that took in the whole task.
        by_option: The other answers that can be checked.
        applying: The options that applied in those.
        ticked: The options that the worker ticked in them.
        hits: The options that did both.
    """

    whole: Array  # (workers,)
    by_option: Array  # (workers,)
    applying: Array  # (workers, groups)
    ticked: Array  # (workers, groups)
    hits: Array  # (workers, groups)


@dataclass(frozen=True)
class TickSums(Sums):
    """What an E-step sends back. `applying` is the expected number of options that apply in the `tasks`."""

    workers: AccuracySums
    ticks: TickCounts
    tasks: int
    applying: Array  # (groups,)


@dataclass(frozen=True)
class TickRates:
    """The parameters, as the terms of sums of logarithms.

    Attributes:
        prior: The log odds that an option applies.
        unticked: log((1 − h) / r), which every answer to a task adds to an option's log odds.
        ticked: What a tick adds on top of that, to make log(h / (1 − r)).
        whole_if_empty: log(a / ((1 − a) N(z | z))) for the empty set.
        whole_by_tick: log(r / h), which each option in z adds to that.
    """

    prior: Array  # (groups,)
    unticked: Array  # (workers, groups)
    ticked: Array  # (workers, groups)
    whole_if_empty: Array  # (workers,)
    whole_by_tick: Array  # (workers, groups)

    def take(self, workers: Array) -> Self:
        by_worker = (self.unticked, self.ticked, self.whole_if_empty, self.whole_by_tick)
        return type(self)(self.prior, *(array.take(workers, axis=0) for array in by_worker))


class SetPosterior(NamedTuple):
    """The posterior of a block's true sets. The *assembled* set has the options that Q favours.

    Attributes:
        given: The probability of each of the block's `given_sets`.
        applies: The probability that each question's option applies.
        applying_unticked: The expected number of options that apply although nobody ticked them.
        is_whole: The probability that each answer took in the whole task.
    """

    given: Array  # (sets,)
    applies: Array  # (questions,)
    applying_unticked: Array  # (tasks, groups)
    is_whole: Array  # (answers,)
    is_in_assembled: Array  # (questions,)
    of_assembled: Array  # (tasks,)


class _Grouping(NamedTuple):
    """Where a block's questions and ticks fall among the groups of options. It is the same in every round.

    Attributes:
        cell_of_question: Each question's position in a flattened (tasks, groups) array.
        cell_of_tick: Each tick's position in a flattened (workers, groups) array.
        unticked_options: The number of options that nobody ticked.
    """

    cell_of_question: Array  # (questions,)
    cell_of_tick: Array  # (ticks,)
    unticked_options: Array  # (tasks, groups)

    def by_task_and_group(self, by_question: Array) -> Array:
        sums = np.bincount(self.cell_of_question, by_question, self.unticked_options.size)
        return sums.reshape(self.unticked_options.shape)


class _Evidence(NamedTuple):
    """The log odds under Q of each question and of any unticked option, and those of the boosts' terms."""

    of_questions: Array  # (questions,)
    of_unticked: Array  # (tasks, groups)
    of_whole: Array  # (answers,)


@dataclass(frozen=True)
class TickParameters(ExactParameters[TickSums]):
    """What the driver broadcasts. `rates` is None in the first round, which is a vote on each option."""

    option_hashes: Array  # (options,), sorted
    group_of_option: Array  # (options,)
    group_sizes: Array  # (groups,)
    rates: TickRates | None

    def take(self, workers: Array) -> Self:
        return replace(super().take(workers), rates=None if self.rates is None else self.rates.take(workers))

    def options_of(self, block: SetBlock) -> Array:
        """Return each question's option, numbered as in the whole log."""
        return find(self.option_hashes, block.option_hashes)[block.questions.option]

    def posterior(self, block: SetBlock, weights: AnswerWeights | None) -> SetPosterior:
        questions, sets, weight = block.questions, block.given_sets, block.weight(weights)
        log_odds, unticked_log_odds, whole_log_odds = self._evidence(block, weight)
        unticked_options = self._grouping(block).unticked_options

        log_of_empty = np.bincount(questions.task, log_expit(-log_odds), len(block.overlap))
        log_of_empty = log_of_empty + np.einsum("tg,tg->t", unticked_options, log_expit(-unticked_log_odds))
        log_of_given = (
            log_of_empty[sets.task] + block.sum_over_ticks(log_odds[questions.of_tick])[sets.answer]
        )
        log_boost = (
            np.bincount(sets.of_answer, -weight * log_expit(-whole_log_odds)) * ~block.is_gold[sets.task]
        )

        # The posterior is a mixture of Q and of what the boosts add. All is scaled down, lest it overflow.
        log_boosted = log_of_given + log_boost
        log_scale = np.maximum(np.maximum.reduceat(log_boosted, np.flatnonzero(run_heads(sets.task))), 0)
        boosted = np.exp(log_boosted - log_scale[sets.task])
        added = -boosted * np.expm1(-log_boost)
        total = np.exp(-log_scale) + np.bincount(sets.task, added)
        share_of_q, given = np.exp(-log_scale) / total, boosted / total[sets.task]

        added_by_answer = np.zeros(len(block.worker))
        added_by_answer[sets.answer] = added / total[sets.task]
        added_by_question = np.bincount(
            questions.of_tick, added_by_answer[block.answer_of_tick], len(log_odds)
        )
        gain_of_assembled = np.bincount(questions.task, np.maximum(log_odds, 0), len(block.overlap))
        return SetPosterior(
            given,
            applies=share_of_q[questions.task] * expit(log_odds) + added_by_question,
            applying_unticked=share_of_q[:, None] * unticked_options * expit(unticked_log_odds),
            is_whole=given[sets.of_answer] * expit(whole_log_odds),
            is_in_assembled=log_odds.round(9) > 0,
            of_assembled=share_of_q * np.exp(log_of_empty + gain_of_assembled),
        )

    def e_step(self, block: SetBlock, weights: AnswerWeights | None) -> TickSums:
        posterior, is_compared = self.posterior(block, weights), block.is_compared(weights)
        grouping, is_tick_compared = self._grouping(block), is_compared[block.answer_of_tick]
        workers, groups = len(block.keys), len(self.group_sizes)

        def sum_ticks(by_tick: Array | float) -> Array:
            sums = np.bincount(grouping.cell_of_tick, by_tick * is_tick_compared, workers * groups)
            return sums.reshape(workers, groups)

        applying = grouping.by_task_and_group(posterior.applies) + posterior.applying_unticked
        # An answer that took in the whole task ticked just the options that apply, and says nothing of h or
        # r.
        in_whole_answers = sum_ticks(posterior.is_whole[block.answer_of_tick])
        ticks = TickCounts(
            block.own_keys(),
            whole=np.bincount(block.worker, is_compared * posterior.is_whole),
            by_option=np.bincount(block.worker, is_compared * (1 - posterior.is_whole)),
            applying=_workers_by_task(block, 1.0 * is_compared).T @ applying - in_whole_answers,
            ticked=sum_ticks(1.0) - in_whole_answers,
            hits=sum_ticks(posterior.applies[block.questions.of_tick]) - in_whole_answers,
        )
        accuracies = AccuracySums.of(block, is_compared, posterior.given[block.given_sets.of_answer])
        return TickSums(accuracies, ticks, len(block.overlap), np.einsum("tg->g", applying))

    def _evidence(self, block: SetBlock, weight: Array) -> _Evidence:
        questions, tick_weight = block.questions, weight[block.answer_of_tick]
        if self.rates is None:
            votes = np.bincount(questions.of_tick, tick_weight, len(questions.task))
            lead = 2 * votes - np.bincount(block.task, weight)[questions.task]
            of_questions = _CERTAIN * np.sign(lead.round(12))
            of_unticked = np.full((len(block.overlap), len(self.group_sizes)), -_CERTAIN)
            of_whole = np.zeros(len(block.worker))
        else:
            cell_of_question, cell_of_tick, _ = self._grouping(block)
            of_unticked = self.rates.prior + _workers_by_task(block, weight) @ self.rates.unticked
            of_ticks = tick_weight * self.rates.ticked.take(cell_of_tick)
            of_questions = of_unticked.take(cell_of_question)
            of_questions += np.bincount(questions.of_tick, of_ticks, len(questions.task))
            of_whole = block.sum_over_ticks(self.rates.whole_by_tick.take(cell_of_tick))
            of_whole = of_whole + self.rates.whole_if_empty[block.worker]
        of_unticked[block.is_gold] = of_questions[block.is_gold[questions.task]] = -_CERTAIN
        of_questions[questions.ticked_by_gold] = _CERTAIN
        return _Evidence(of_questions, of_unticked, of_whole)

    def _grouping(self, block: SetBlock) -> _Grouping:
        inputs = (self.option_hashes, self.group_of_option)
        grouping: _Grouping = block.grouping_cache.get(inputs, partial(self._find_grouping, block))
        return grouping

    def _find_grouping(self, block: SetBlock) -> _Grouping:
        questions, group = block.questions, self.group_of_option[self.options_of(block)]
        tasks, groups = len(block.overlap), len(self.group_sizes)
        cell_of_question = questions.task * groups + group
        cell_of_tick = block.worker[block.answer_of_tick].astype(np.int64) * groups + group[questions.of_tick]
        ticked_options = np.bincount(cell_of_question, minlength=tasks * groups).reshape(tasks, groups)
        return _Grouping(cell_of_question, cell_of_tick, 1.0 * (self.group_sizes - ticked_options))


def _workers_by_task(block: SetBlock, weight: Array) -> sparse.csr_matrix:
    """Return the (tasks, workers) matrix that has each answer's weight."""
    shape = (len(block.overlap), len(block.keys))
    return sparse.csr_matrix((weight, block.worker, offsets_of(block.overlap)), shape)
