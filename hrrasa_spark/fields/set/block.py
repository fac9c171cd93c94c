"""A block of sets. Each option that anyone ticked in a task is a yes-or-no question of its own.

    log odds = log odds of the option + Σ_ticks log(hit / false tick) + Σ_others log(miss / true blank)

A worker has a rate of hits and of false ticks for each *group*: each common option, and all the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from hrrasa_spark.core.arrays import Array, find, offsets_of, owners, ratio
from hrrasa_spark.core.tally import Bundle
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.label.block import ValueBlock


class Questions(NamedTuple):
    """In order of task."""

    task: Array
    option: Array
    chance: Array
    of_tick: Array  # by tick: its question


@dataclass(frozen=True)
class SetBlock(ValueBlock):
    """Its values are whole sets, for telling rings and scoring against gold."""

    options: Array  # the hashes of the block's options
    ticks: Array  # each answer's options, then each gold task's, as positions in `options`
    sizes: Array  # of each answer, then each gold task

    def questions(self, parameters: Parameters) -> Questions:
        """Until the model has rates, it is a vote."""
        crowd, voice = parameters.crowd, self.voice(parameters)[0]
        task, own_option, of_tick, known = self._asked
        option, answer = find(crowd["options"], self.options)[own_option], self._tickers
        group = crowd["group"][option]

        if "tick" in parameters.by_worker:
            by_task = sparse.csr_matrix(
                (voice, self.worker, offsets_of(self.overlap)), (len(self.overlap), len(self.keys))
            )
            gains = voice[answer] * parameters["tick"][self.worker[answer], group[of_tick]]
            odds = (by_task @ parameters["blank"])[task, group] + np.bincount(of_tick, gains, len(task))
            chance = expit(odds + crowd["log odds"][group])
        else:
            chance = np.bincount(of_tick, voice[answer], len(task)) / np.bincount(self.task, voice)[task]
        chance[self.truth[task] >= 0] = 0
        chance[known] = 1
        return Questions(task, option, chance, of_tick)

    def settled(self, parameters: Parameters) -> Questions:
        """The questions, with half the say given to a vote on whole sets.

        Someone who misreads a task gets several options wrong at once, which is one error and not several.
        """
        now, whole = self.questions(parameters), self.posterior(parameters)
        cell = self.task * whole.votes.shape[1] + whole.own
        shares = ratio(whole.chances, whole.votes).ravel()[cell] * whole.voice * (whole.own >= 0)
        backed = np.bincount(now.of_tick, shares[self._tickers], len(now.chance))
        mean = (now.chance + backed + now.chance * (1 - np.bincount(self.task, shares))[now.task]) / 2
        return now._replace(chance=np.where(self.truth[now.task] < 0, mean, now.chance))

    def round(self, parameters: Parameters) -> Bundle:
        """By worker and group: the options that applied, those ticked, and those that were both."""
        now, counted = self.questions(parameters), self.voice(parameters)[1]
        group, groups = parameters.crowd["group"][now.option], parameters.crowd["group"].max(initial=0) + 1
        answer = self._tickers
        cell, shape = (
            self.worker[answer].astype(np.int64) * groups + group[now.of_tick],
            (len(self.keys), groups),
        )
        applying = np.bincount(now.task * groups + group, now.chance, len(self.overlap) * groups).reshape(
            -1, groups
        )
        by_worker = sparse.csc_matrix(
            (counted * 1.0, self.worker, offsets_of(self.overlap)), (len(self.keys), len(applying))
        )
        sums = {
            "answers": self.recorded(counted),
            "compared": np.bincount(self.worker, counted),
            "right": self.recorded(counted * self.chance_of_each(now)),
            "applied": by_worker @ applying,
            "ticked": np.bincount(cell, counted[answer], shape[0] * groups).reshape(shape),
            "hit": np.bincount(cell, counted[answer] * now.chance[now.of_tick], shape[0] * groups).reshape(
                shape
            ),
        }
        return Bundle(workers=self.tally(**sums))

    def chance_of_each(self, now: Questions) -> Array:
        """By answer: that it is the true set, whole."""
        chance = np.clip(now.chance, 1e-9, 1 - 1e-9)
        none = np.bincount(now.task, np.log1p(-chance), len(self.overlap))
        gains = (np.log(chance) - np.log1p(-chance))[now.of_tick]
        return np.exp(none[self.task] + np.bincount(self._tickers, gains, len(self.worker)))

    @cached_property
    def _tickers(self) -> Array:
        """By a worker's tick: its answer."""
        return owners(self.sizes[: len(self.worker)])

    @cached_property
    def _asked(self) -> tuple[Array, Array, Array, Array]:
        """Each question's task and option, and the question of each worker's tick and of each of gold's."""
        task = np.repeat(np.append(self.task, np.flatnonzero(self.truth >= 0)), self.sizes)
        pairs, of_tick = np.unique(task << 32 | self.ticks, return_inverse=True)
        return pairs >> 32, pairs & (2**32 - 1), of_tick[: len(self._tickers)], of_tick[len(self._tickers) :]
