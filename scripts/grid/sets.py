"""The grid of sets. The baseline is the better of two votes: one on each option, and one on whole sets.

A result is right only if it is the true set exactly. As in labels.py, it is scored by its probability of
being wrong under the simulation's own posterior. A set is written here as a number, with a bit for each
option.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hrrasa_spark.core.arrays import Array
from scripts.grid.cells import Errors, Scenario, Trial
from scripts.grid.crowds import CodedLog, ExactScenario, draw, vote_and_job_errors


@dataclass(frozen=True)
class Sets(ExactScenario):
    """Each option applies independently of the others.

    Attributes:
        share: The probability that an option applies.
        slips: A worker who does not know guesses one `option` at a time, or the `whole` set at once, or only
            `misses` options.
    """

    options: int = 3
    share: float = 0.3
    slips: Literal["option", "whole", "misses"] = "option"

    @property
    def _bits(self) -> Array:
        """Whether each set has each option: (sets, options)."""
        return np.arange(2**self.options)[:, None] >> np.arange(self.options) & 1

    def log(self, seed: int) -> CodedLog:
        random, sets, bits = np.random.default_rng(seed), np.arange(2**self.options), self._bits
        prior = np.where(bits, self.share, 1 - self.share).prod(axis=1)
        truth = random.choice(sets, self.tasks, p=prior)
        worker = self.draw_workers(random, self.workers)
        knows = self.knowledge_by_worker(random, self.workers)[worker][:, :, None]
        given = draw(random, self._probabilities(knows, truth[:, None, None], sets, bits, prior))
        joint = prior * self._probabilities(knows, sets, given[:, :, None], bits, prior).prod(axis=1)
        return CodedLog(worker, given, truth, joint / joint.sum(axis=1, keepdims=True))

    def written(self, log: CodedLog) -> Trial:
        names = np.array([";".join(map(str, np.flatnonzero(ticks))) for ticks in self._bits])
        return Trial(
            *self.tables(log.worker, names[log.given], names[log.truth]), {"fields": {"answer": "set"}}
        )

    def errors(self, seed: int) -> Errors:
        log, bits = self.log(seed), self._bits
        given, posterior, results = log.given, log.posterior, self.results(log)
        chosen = np.array([sum(1 << int(option) for option in result) for result in results])
        whole_vote, job = vote_and_job_errors(posterior, given, chosen, self.gold_tasks)

        # A tied option is ticked half of the time.
        ticked = (np.sign(2 * bits[given].sum(axis=1) - self.per_task)[:, None] + 1) / 2
        is_right = (posterior * np.where(bits, ticked, 1 - ticked).prod(axis=2)).sum(axis=1)
        return Errors(min(whole_vote, 100 * (1 - is_right[self.gold_tasks :].mean())), job)

    def _probabilities(self, knows: Array, true: Array, given: Array, bits: Array, prior: Array) -> Array:
        """Return the probability of giving each set. The first three arguments broadcast together."""
        if self.slips == "whole":
            return knows * (true == given) + (1 - knows) * prior[given]
        knows = knows[..., None]
        ticks = knows * bits[true] + (1 - knows) * (self.share if self.slips == "option" else bits[true] / 2)
        return np.where(bits[given], ticks, 1 - ticks).prod(axis=-1)


_SLIPS = ("option", "whole", "misses")

GRIDS: dict[str, list[Scenario]] = {
    "Sets": [
        *Sets().crossed(
            crowd=("alike", "varied", "spammers"),
            per_worker=(3, 180),
            per_task=(2, 3, 7),
            options=(2, 5),
            slips=_SLIPS,
        )
    ],
    "Sets, with rare options or gold": [
        *Sets(options=5).crossed(
            crowd=("alike", "varied"), per_task=(3, 7), share=(0.05, 0.3), slips=_SLIPS, gold=(0.0, 0.15)
        )
    ],
    "Sets, tiny logs": [
        *replace(Sets(), tasks=20).crossed(crowd=("alike", "varied"), per_worker=(3, 20), slips=_SLIPS)
    ],
}
