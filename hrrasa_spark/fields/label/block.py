"""A block of exact answers. In a task, P(class k) ∝ prior_k Π P(answer | k, its worker)^voice.

With few classes, every class is a candidate in every task and a worker has a confusion matrix. With many,
or with values that are no classes, a task's candidates are its commonest answers and *something else*, and
a worker is one accuracy. So nothing costs the square of a large class count.
"""

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import (
    Array,
    find,
    group_sums,
    numbered,
    offsets_of,
    ranges,
    ratio,
    run_heads,
    run_lengths,
)
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.fields.blocks import Block, Parameters
from hrrasa_spark.fields.voices import Voices, defences

FEW_CLASSES = 32
CLASS_BITS = np.uint64(16)
_CANDIDATES = 8
_SHARPNESS = 4  # of the first vote: as plain shares, stray answers would make a rare class seem common
_COINCIDENCE = 0.05  # that a wrong value is one particular wrong value


class Posterior(NamedTuple):
    """The first three are tasks × candidates."""

    candidates: Array  # classes, or with no classes the block's own values; -1 for none
    chances: Array  # the rest is that of something else
    votes: Array
    own: Array  # by answer: its place among the candidates, or -1
    voice: Array  # by answer


@dataclass(frozen=True)
class ValueBlock(Block):
    hashes: Array  # of the block's distinct values, sorted
    value: Array  # by answer: a position in `hashes`
    truth: Array  # by task: the same for its true answer, or -1

    @classmethod
    def of(cls, worker_keys: Array, task: Array, task_keys: Array, hashes: Array, gold_tasks: Array) -> Self:
        """`hashes` goes on past the answers with one for each gold task."""
        keys, worker = numbered(worker_keys)
        distinct, value = numbered(hashes)
        truth = np.full(len(task_keys), -1, np.int32)
        truth[gold_tasks] = value[len(task) :]
        return cls(
            keys,
            worker.astype(np.int32),
            np.bincount(task),
            task_keys,
            distinct,
            value[: len(task)].astype(np.int32),
            truth,
        )

    def under(self, parameters: Parameters) -> "ValueBlock":
        """The block as the whole log shows that it is to be read."""
        return self

    def distances(self, stack: Array, parameters: Parameters) -> Array:
        value = self.under(parameters).value[stack]
        return (value[:, :, None] != value[:, None, :]).astype(float)

    @property
    def is_gold(self) -> Array:
        return self.truth >= 0

    @cached_property
    def fitted(self) -> Array:
        """By task. A lone answer says nothing about its worker, unless there is gold for it."""
        return (self.overlap > 1) | (self.truth >= 0)

    def voice(self, parameters: Parameters) -> tuple[Array, Array]:
        """By answer: its voice, and whether anything but its own ring can confirm it."""
        return self.remembered(partial(self._voice, parameters), "voice", *defences(parameters))

    def _voice(self, parameters: Parameters) -> tuple[Array, Array]:
        if voices := Voices.of(self, parameters):
            return voices.weight, ((voices.counts(self.task) > 1) | (self.truth >= 0))[self.task]
        return np.ones(len(self.worker)), self.fitted[self.task]

    def round(self, parameters: Parameters) -> Bundle:
        """By worker: their answers, and how many are right. And the expected counts of confusions."""
        block, crowd = self.under(parameters), parameters.crowd
        now, counted = block.posterior(parameters), block.voice(parameters)[1]
        chances = np.repeat(now.chances, self.overlap, axis=0)
        chances[~counted] = 0
        right = np.where(now.own >= 0, np.take_along_axis(chances, now.own[:, None], axis=1)[:, 0], 0)
        found = Bundle()
        if "slot" in parameters.by_worker:
            slots, slot = numbered(parameters["slot"])
            size = chances.shape[1]
            counts = group_sums(slot[self.worker] * size + now.own, chances, len(slots) * size)
            found["counts"] = Tally(
                slots.astype(np.uint64), {"given by true": counts.reshape(-1, size, size)}
            )
            found["counts"].totals["classes"] = np.einsum("ij->j", now.chances)
        elif "classes" in crowd:
            found["counts"] = block.confusions(
                now, parameters, np.zeros(len(right), np.uint64), chances, errors_only=True
            )
        found["workers"] = self.tally(answers=self.recorded(counted), right=self.recorded(right))
        return found

    def posterior(self, parameters: Parameters) -> Posterior:
        """Until a model has parameters, it is a vote."""
        crowd, voice = parameters.crowd, self.voice(parameters)[0]
        names = find(crowd["classes"], self.hashes) if "classes" in crowd else np.arange(len(self.hashes))
        given, truth = names[self.value], np.where(self.truth >= 0, names[self.truth], -1)
        if "slot" in parameters.by_worker:
            candidates, own = (
                np.broadcast_to(np.arange(len(crowd["classes"])), (len(truth), len(crowd["classes"]))),
                given,
            )
        else:
            candidates = np.append(names, -1)[self._commonest]
            own = self._places
        width = candidates.shape[1]
        votes = np.bincount(self.task * width + own % width, voice * (own >= 0), candidates.size).reshape(
            -1, width
        )

        by_task = sparse.csr_matrix((voice, np.arange(len(voice), dtype=np.int32), offsets_of(self.overlap)))
        if "log confusions" in crowd:
            logs = crowd["log confusions"].reshape(-1, width)
            rows = parameters["slot"].take(self.worker) * width + given
            scores = by_task @ logs.take(rows, axis=0) + crowd["log priors"]
            chances = normalised(scores)
        elif "accuracy" in parameters.by_worker:
            chances = normalised(self._scores(parameters, candidates, given, by_task))[:, :-1]
        else:
            sharp = ratio(votes, votes.max(axis=1, keepdims=True)) ** _SHARPNESS
            chances = ratio(sharp, sharp.sum(axis=1, keepdims=True))
        chances[truth >= 0] = candidates[truth >= 0] == truth[truth >= 0, None]
        return Posterior(candidates, chances, votes, own, voice)

    def confusions(
        self, now: Posterior, parameters: Parameters, owner: Array, chances: Array, errors_only: bool
    ) -> Tally:
        """Expected counts, by the key owner | true | given. Those too slight to matter are left out."""
        given = find(parameters.crowd["classes"], self.hashes)[self.value]
        true = now.candidates[self.task]
        answer, place = at = np.nonzero((chances > 0.01) & ((true != given[:, None]) | (not errors_only)))
        keys = (owner[answer] << CLASS_BITS | true[answer, place].astype(np.uint64)) << CLASS_BITS
        return Tally.by_key(keys | given[answer].astype(np.uint64), count=chances[at])

    def _scores(
        self, parameters: Parameters, candidates: Array, given: Array, by_task: sparse.csr_matrix
    ) -> Array:
        """Log chances, with a last column for something else."""
        crowd = parameters.crowd
        true = np.hstack([candidates, np.full((len(candidates), 1), -1)])
        if "classes" in crowd:
            shares, errors = np.append(crowd["shares"], 0), crowd["errors"]
            accuracy = parameters["accuracy"][self.worker, None]
            priors, by_answer = shares[true], true[self.task]
            keys = (by_answer.astype(np.uint64) << CLASS_BITS | given[:, None].astype(np.uint64)).ravel()
            seen = errors.at(keys, "count").reshape(by_answer.shape)
            wrong = (seen + crowd["unseen"][by_answer] * shares[given, None]) / crowd["all"][by_answer]
            scores = by_task @ np.log(np.where(by_answer == given[:, None], accuracy, (1 - accuracy) * wrong))
        else:  # an answer is as likely under every value but its own, so only that one gains
            gains = np.log(parameters["accuracy"] / (1 - parameters["accuracy"]) / _COINCIDENCE)[self.worker]
            cell = self.task * true.shape[1] + np.maximum(self._places, 0)
            scores = np.bincount(cell, by_task.data * gains * (self._places >= 0), true.size).reshape(
                true.shape
            )
            priors = _COINCIDENCE * (true >= 0)
        priors[:, -1] = np.maximum(1 - priors.sum(axis=1), 1e-9)
        return scores + np.where(priors > 0, np.log(np.maximum(priors, 1e-300)), -np.inf)

    @cached_property
    def _places(self) -> Array:
        """By answer: its place among `_commonest`, or -1."""
        is_own = self._commonest[self.task] == self.value[:, None]
        return np.where(is_own.any(axis=1), is_own.argmax(axis=1), -1).astype(np.int8)

    @cached_property
    def _commonest(self) -> Array:
        """Tasks × candidates: any true answer, then the values with the most votes, then -1."""
        known = np.flatnonzero(self.truth >= 0)
        pairs = np.append(self.task, known) << 32 | np.append(self.value, self.truth[known])
        pairs, counts = np.unique(pairs, return_counts=True)
        task, value = pairs >> 32, pairs & (2**32 - 1)
        order = np.lexsort((-counts, value != self.truth[task], task))
        place = ranges(0, run_lengths(run_heads(task)))
        found = np.full((len(self.truth), min(place.max() + 1, _CANDIDATES)), -1)
        found[task[place < _CANDIDATES], place[place < _CANDIDATES]] = value[order][place < _CANDIDATES]
        return found


def normalised(scores: Array) -> Array:
    odds = np.exp(scores - reduce(np.maximum, scores.T)[:, None])  # `max` is slow along a short axis
    return odds / np.einsum("ij->i", odds)[:, None]
