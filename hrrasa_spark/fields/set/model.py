"""Connects the model of sets, which is in ticks.py, to the pipeline, and decides which options apply."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of, owners, ratio
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.exact.block import NONE
from hrrasa_spark.fields.exact.decision import ExactDecision
from hrrasa_spark.fields.exact.model import ExactModel, statistics_of
from hrrasa_spark.fields.features import Features, indicators
from hrrasa_spark.fields.learner import StartingPoint, Statistics
from hrrasa_spark.fields.model import Decision, Packed
from hrrasa_spark.fields.set.parser import SetParser, set_sizes
from hrrasa_spark.fields.set.ticks import SetBlock, TickParameters, TickRateLearner

_MOST_ACCURATE = 0.95  # No one worker is trusted to have missed nothing more often than this.


@dataclass(frozen=True)
class SetModel(ExactModel[SetParser]):
    kind: str = "set"

    def pack(self, answers: Answers, values: pa.Array) -> Packed[SetBlock, pa.Array, Statistics]:
        in_gold = values[:0] if answers.gold is None else cells.whole(answers.gold[self.parser.role])
        every_set = pa.concat_arrays([values, in_gold])
        option_hashes, ticks = np.unique(self.parser.option_hashes(every_set), return_inverse=True)
        block = SetBlock(
            **self.value_block(answers, values).field_values(),
            option_hashes=option_hashes,
            ticks=ticks.astype(np.int32),
            sizes=set_sizes(every_set),
        )
        return Packed(block, values, np.arange(len(values)), statistics_of(block, answers))

    def start(self, start: StartingPoint[Any]) -> TickRateLearner:
        assert self.parser.options is not None
        return TickRateLearner(start, self.parser.options)

    def features(self, block: SetBlock, details: pa.Array) -> list[Features]:
        options = self.parser.options
        assert options is not None
        answers, ticked = owners(set_sizes(details)), self.parser.option_hashes(details)
        return [indicators(options.names, options.hashes, options.counts, answers, ticked)]

    def decide(self, bound: BoundBlock[SetBlock, TickParameters], details: pa.Array) -> Decision:
        assert self.parser.options is not None
        return SetDecision(bound, self.parser.role, details, pa.array(self.parser.options.names, pa.string()))


@dataclass(frozen=True)
class SetDecision(ExactDecision):
    """Each task gets the options whose probability is over a half. No worker need have given that set."""

    bound: BoundBlock[SetBlock, TickParameters]
    option_names: pa.Array

    @cached_property
    def applies(self) -> Array:
        """The probability that each question's option applies: the mean of two models' probabilities.

        One model takes each option alone, and the other takes whole sets. Someone who misreads a task gets
        several options wrong at once, and the second model counts that as one error and not as several.
        """
        block = self.bound.block
        questions, candidates = block.questions, self.posterior.candidates
        by_option = self.bound.parameters.option_probabilities(block, self.bound.weights)

        # Each whole set's probability is shared among the answers that gave it.
        per_vote = ratio(self.posterior.probabilities, candidates.votes)[block.task, candidates.place]
        answer_share = per_vote * candidates.weight * (candidates.place != NONE)
        in_given_sets = np.bincount(questions.of_tick, answer_share[block.answer_of_tick], len(by_option))
        in_other_sets = by_option * (1 - np.bincount(block.task, answer_share))[questions.task]
        mean = (by_option + in_given_sets + in_other_sets) / 2
        return np.where(block.is_gold[questions.task], by_option, mean)

    @cached_property
    def confidence(self) -> Array:
        block = self.bound.block
        log_sureness = np.log(np.maximum(self.applies, 1 - self.applies))
        every_question_right = np.exp(np.bincount(block.questions.task, log_sureness, len(block.overlap)))
        # All the workers may be wrong together, as when an option applies that nobody ticked.
        log_wrong = np.log1p(-np.minimum(self.answer_weight, _MOST_ACCURATE))
        return every_question_right * (1 - np.exp(np.bincount(block.task, log_wrong)))

    @cached_property
    def answer_probability(self) -> Array:
        return self.bound.block.whole_set_probabilities(self.applies)

    def results(self) -> pa.Array:
        """List each task's options in alphabetical order."""
        block = self.bound.block
        chosen = np.flatnonzero(self.applies.round(9) > 0.5)
        task, option = block.questions.task[chosen], self.bound.parameters.options_of(block)[chosen]
        alphabetical_rank = np.argsort(np.asarray(pc.sort_indices(pc.utf8_lower(self.option_names))))
        option = option[np.lexsort((alphabetical_rank[option], task))]
        offsets = offsets_of(np.bincount(task, minlength=len(block.overlap))).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, self.option_names.take(option))
