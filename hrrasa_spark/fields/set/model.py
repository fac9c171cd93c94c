"""Connects the model of sets, which is in ticks.py, to the pipeline, and decides which options apply."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of, owners, run_heads
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.class_counts import ExpectedClasses
from hrrasa_spark.fields.exact.decision import ExactDecision
from hrrasa_spark.fields.exact.model import ExactModel, statistics_of
from hrrasa_spark.fields.features import Features, indicators
from hrrasa_spark.fields.layout import EXPECTED_ERROR
from hrrasa_spark.fields.learner import StartingPoint, Statistics
from hrrasa_spark.fields.model import Decision, Errors, Packed
from hrrasa_spark.fields.set.block import SetBlock
from hrrasa_spark.fields.set.expected_classes import expected_options
from hrrasa_spark.fields.set.parser import SetParser, set_sizes
from hrrasa_spark.fields.set.tick_learner import TickRateLearner
from hrrasa_spark.fields.set.ticks import SetPosterior, TickParameters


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
    """Each task gets its most probable set. No worker need have given that set."""

    bound: BoundBlock[SetBlock, TickParameters]
    option_names: pa.Array

    @cached_property
    def _sets(self) -> SetPosterior:
        return self.bound.parameters.posterior(self.bound.block, self.bound.weights)

    @cached_property
    def _winners(self) -> tuple[Array, Array]:
        """Whether each question's option is in its task's result, and the probability of each result."""
        block, posterior = self.bound.block, self._sets
        sets, questions = block.given_sets, block.questions
        likeliest_first = np.lexsort((-posterior.given.round(9), sets.task))
        best_set = likeliest_first[run_heads(sets.task)]
        is_best_answer = np.zeros(len(block.worker))
        is_best_answer[sets.answer[best_set]] = 1
        in_best_set = np.bincount(
            questions.of_tick, is_best_answer[block.answer_of_tick], len(questions.task)
        )
        is_given = posterior.given[best_set].round(9) >= posterior.of_assembled.round(9)
        is_chosen = np.where(is_given[questions.task], in_best_set > 0, posterior.is_in_assembled)
        return is_chosen, np.maximum(posterior.given[best_set], posterior.of_assembled)

    @cached_property
    def confidence(self) -> Array:
        return np.minimum(self._winners[1], 1 - self.all_wrong)

    @cached_property
    def answer_probability(self) -> Array:
        block = self.bound.block
        of_sets = self._sets.given[block.given_sets.of_answer]
        return np.where(block.is_gold[block.task], of_sets, np.minimum(of_sets, self.confidence[block.task]))

    def class_counts(self, errors: Errors) -> ExpectedClasses:
        block, parameters, is_chosen = self.bound.block, self.bound.parameters, self._winners[0]
        return expected_options(block, parameters, self._sets, is_chosen, errors.of_tasks[EXPECTED_ERROR])

    def results(self) -> pa.Array:
        """List each task's options in alphabetical order."""
        block = self.bound.block
        chosen = np.flatnonzero(self._winners[0])
        task, option = block.questions.task[chosen], self.bound.parameters.options_of(block)[chosen]
        alphabetical_rank = np.argsort(np.asarray(pc.sort_indices(pc.utf8_lower(self.option_names))))
        option = option[np.lexsort((alphabetical_rank[option], task))]
        offsets = offsets_of(np.bincount(task, minlength=len(block.overlap))).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, self.option_names.take(option))
