"""A block of sets. Each option that anyone ticked in a task is a yes-or-no *question* of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, owners
from hrrasa_spark.fields.block import LastValue
from hrrasa_spark.fields.exact.block import ValueBlock


class GivenSets(NamedTuple):
    """The distinct sets that each task's workers gave, in order of task and then of hash.

    Attributes:
        task: Each set's task.
        answer: One answer that gives the set.
        of_answer: The set that each answer gives.
    """

    task: Array  # (sets,)
    answer: Array  # (sets,)
    of_answer: Array  # (answers,)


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

    @cached_property
    def given_sets(self) -> GivenSets:
        _, answer, of_answer = np.unique(self.task << 32 | self.value, return_index=True, return_inverse=True)
        return GivenSets(self.task[answer], answer, of_answer)

    @cached_property
    def grouping_cache(self) -> LastValue[Any]:
        """Where the questions and the ticks fall among the model's groups of options."""
        return LastValue()

    def sum_over_ticks(self, by_tick: Array) -> Array:
        """Sum a value of each of the workers' ticks by answer."""
        return np.bincount(self.answer_of_tick, by_tick, len(self.worker))
