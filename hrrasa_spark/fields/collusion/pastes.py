"""Whether an answer that recurs is pasted, which is whether it goes with the worker and not with the task.

An answer that rightly recurs, such as "[no speech]", says something about its task: where one worker gives
it, the others are likely to. A pasted one does not, however many paste it. So take each use of a suspect
answer, and average over the other answers in its panel, which are its *neighbours*:

    O = the share of neighbours that are the same answer
    E = the share to expect, from how often the neighbours' workers give it in any task
    κ = (O − E) / (1 − E)

This is Cohen's kappa. The answer is pasted if κ < 1/3, and its other neighbours are mostly unrelated to it.

An answer that one worker gives in three tasks or more is a *habit*. Each habit has a κ of its own, shrunk
toward that of the answer, so those who give "[no speech]" rightly lose nothing when others paste it.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, find, ratio
from hrrasa_spark.core.statistics import KeyCounts, KeyedSums, Sums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.collusion.nomination import LEAST_TASKS
from hrrasa_spark.fields.collusion.panels import best_for_each_first, pair_keys, pair_members, panels_of
from hrrasa_spark.fields.defences import habit_keys

_LEAST_KAPPA = 1 / 3
# Among labels, which recur by their nature, even weak agreement is honest.
_LEAST_KAPPA_OF_LABELS = 1 / 10
_NEARLY_ALL = 0.98  # One worker in 50 who never gives an answer is enough to cast doubt on it.
_RIGHTFUL_KAPPA = 1 / 2  # A habit with this κ keeps its weight, even if others paste the same answer.
_PRIOR_STRENGTH = 3  # A habit's κ is shrunk toward its answer's by this many uses.
_ANSWERS_FOR_A_REPEAT = 100  # A very short habit needs one more use for every so many answers.
_MOST_HABITS = 32  # Each worker keeps this many, so that the driver's traffic grows with the workers alone.


@dataclass(frozen=True)
class Uses(KeyedSums):
    """Sums over the uses of suspect answers. All but `uses` are sums of shares of the neighbours.

    Attributes:
        same: O.
        expected: E.
        with_habit: The neighbours whose workers have this answer as a habit.
        unrelated: Those that have nothing in common with it.
        related: Those that have something in common with it, and are not suspects themselves.
    """

    uses: Array
    same: Array
    expected: Array
    with_habit: Array
    unrelated: Array
    related: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.uint64), *np.zeros((6, 0)))

    def kappa(self, prior: Array | float = 0.0, strength: float = 0.0) -> Array:
        return ratio(self.same - self.expected + strength * prior, self.uses - self.expected + strength)


@dataclass(frozen=True)
class WorkerAnswers(KeyedSums):
    """How many of each worker's answers have neighbours, and how many of those are suspects."""

    compared: Array
    suspect: Array


@dataclass(frozen=True)
class PasteEvidence(Sums):
    """What a pass finds in one field.

    Attributes:
        answers: The uses of each suspect, by its fingerprint.
        habits: The uses by one worker, by the `pair_keys` of the worker's number and the suspect's.
    """

    workers: WorkerAnswers
    answers: Uses = field(default_factory=Uses.none)
    habits: Uses = field(default_factory=Uses.none)

    def shortlisted(self) -> Self:
        """Keep the uses that are habits. The executors do this to each piece once it is wholly merged."""
        habits = self.habits.where(self.habits.uses >= LEAST_TASKS)
        return replace(self, habits=habits.where(best_for_each_first(habits.keys, habits.uses, _MOST_HABITS)))

    def habit_rates(self, worker_keys: Array) -> KeyCounts:
        """Return the share of its worker's answers that each habit makes up."""
        worker, _ = pair_members(self.habits.keys)
        return KeyCounts(
            self.habits.keys, self.habits.uses / self.workers.for_keys(worker_keys).compared[worker]
        )


def paste_evidence(bound: BoundBlock[Block, Any], suspects: Array, rates: KeyCounts) -> PasteEvidence:
    """Gather one block's evidence on these sorted fingerprints. `rates` are the `habit_rates`, if known."""
    block = bound.block
    worker_number, suspect = bound.worker_numbers[block.worker], find(suspects, block.fingerprints())
    has_suspect = (np.bincount(block.task, suspect >= 0) > 0)[block.task]
    found = [Uses.none()]
    for panels in panels_of(block, np.flatnonzero(has_suspect)):
        found.append(_uses(suspect[panels], worker_number[panels], block.unrelated(panels), rates))
    by_worker = Uses.merge(found)

    is_compared = (block.overlap > 1)[block.task]
    workers = WorkerAnswers(
        block.own_keys(),
        compared=np.bincount(block.worker, is_compared),
        suspect=np.bincount(block.worker, is_compared & (suspect >= 0)),
    )
    by_answer = replace(by_worker, keys=suspects[pair_members(by_worker.keys)[1]]).summed()
    return PasteEvidence(workers, by_answer, by_worker)


def _uses(suspect: Array, worker_number: Array, unrelated: Array, rates: KeyCounts) -> Uses:
    """Sum the uses in some panels by worker and suspect. `suspect` is (panels, m), with -1 for none."""
    size = suspect.shape[1]
    panel, place = np.nonzero(suspect >= 0)
    own = suspect[panel, place]
    neighbours = panel[:, None], (place[:, None] + np.arange(1, size)) % size  # Each is (uses, m − 1).
    habit = find(rates.keys, pair_keys(worker_number[neighbours], own[:, None]).ravel()).reshape(-1, size - 1)
    is_unrelated = unrelated[panel[:, None], place[:, None], neighbours[1]]
    return Uses(
        pair_keys(worker_number[panel, place], own),
        uses=np.ones(len(own)),
        same=(suspect[neighbours] == own[:, None]).mean(axis=1),
        expected=np.append(rates.count, 0.0)[habit].mean(axis=1),
        with_habit=(habit >= 0).mean(axis=1),
        unrelated=is_unrelated.mean(axis=1),
        related=(~is_unrelated & (suspect[neighbours] < 0)).mean(axis=1),
    ).summed()


def depends_on_habits(evidence: PasteEvidence, suspects: Array, has_free_answers: bool) -> bool:
    """Say whether E could change a verdict. It can only lower a κ, and only that of a habit's answer."""
    answers = evidence.answers
    is_habit = np.isin(answers.keys, suspects[pair_members(evidence.habits.keys)[1]])
    return bool(
        (
            is_habit & _is_doubted(evidence, has_free_answers) & (answers.kappa() >= _LEAST_KAPPA_OF_LABELS)
        ).any()
    )


def _is_doubted(evidence: PasteEvidence, has_free_answers: bool) -> Array:
    """Say which of `evidence.answers` could be pasted, whatever their κ."""
    answers, workers = evidence.answers, evidence.workers
    # A log that is mostly excuses looks like one of labels, except that some workers write freely.
    writes_freely = (workers.compared >= LEAST_TASKS) & (2 * workers.suspect < workers.compared)
    return (answers.unrelated > answers.related) & (has_free_answers or writes_freely.any())


def pasted(evidence: PasteEvidence, suspects: Array, worker_keys: Array, has_free_answers: bool) -> Array:
    """Return the sorted fingerprints of the pasted answers, and the `habit_keys` of the pasted habits."""
    answers, habits = evidence.answers, evidence.habits
    # Accounts that answer too little to have habits are expected to be like the whole log.
    share_of_log = answers.uses / evidence.workers.compared.sum()
    kappa = replace(answers, expected=np.maximum(answers.expected, share_of_log * answers.uses)).kappa()
    is_unconfirmed = kappa < (_LEAST_KAPPA if has_free_answers else _LEAST_KAPPA_OF_LABELS)
    is_doubted = _is_doubted(evidence, has_free_answers)
    is_unconfirmed &= is_doubted & ~_is_confirmed_by_habits(answers)

    worker, suspect = pair_members(habits.keys)
    fingerprint = suspects[suspect]
    answer = find(answers.keys, fingerprint)
    own_kappa = habits.kappa(kappa[answer], _PRIOR_STRENGTH)
    is_rightful = own_kappa >= _RIGHTFUL_KAPPA
    is_misused = is_doubted[answer] & (own_kappa < _LEAST_KAPPA) & ~_is_confirmed_by_habits(habits)
    worker_answers = evidence.workers.for_keys(worker_keys).compared[worker]
    # With a common answer, a low κ is often luck. It is no misuse to give it about as often as others do.
    usual_rate = share_of_log[answer]
    is_used_as_usual = habits.uses / worker_answers < np.minimum(2 * usual_rate, (1 + usual_rate) / 2)
    is_usually_right = (usual_rate > 1 / 2) & _is_confirmed_by_habits(answers)[answer]
    is_misused &= ~is_used_as_usual & ~is_usually_right
    # Anyone may type a few words by chance, and a busy worker may do so several times.
    is_short = (answers.keys & np.uint64(1)).astype(bool)
    may_be_chance = is_short[answer] & (habits.uses < LEAST_TASKS + worker_answers // _ANSWERS_FOR_A_REPEAT)
    is_pasted_habit = (is_unconfirmed[answer] & ~is_rightful | is_misused & has_free_answers) & ~may_be_chance

    pasters, rightful_users = (
        np.bincount(answer, mask, len(kappa)) for mask in (is_pasted_habit, is_rightful)
    )
    is_pasted_by_all = is_unconfirmed & (rightful_users == 0) & (~is_short | (pasters >= LEAST_TASKS))
    pasted_habits = habit_keys(fingerprint, worker_keys[worker])[is_pasted_habit]
    return np.sort(np.append(answers.keys[is_pasted_by_all], pasted_habits))


def _is_confirmed_by_habits(answers: Uses) -> Array:
    """Say whether most neighbours give the answer too, and those who ever give it agree on where.

    An answer that is right in nearly every task has a low κ if a few workers never give it, or if
    errors outnumber the other tasks. In that second case every worker gives it, so it goes with no worker.
    """
    kappa = ratio(answers.same - answers.expected, answers.with_habit - answers.expected)
    is_everyones_habit = answers.with_habit > _NEARLY_ALL * answers.uses
    return (2 * answers.same > answers.uses) & ((kappa > _LEAST_KAPPA) | is_everyones_habit)
