"""Each worker's rates of hits and of false ticks, learnt on the driver. Arrays are workers × groups."""

import numpy as np
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.label.classes import Classes
from hrrasa_spark.fields.label.model import Accuracies

_MOST_GROUPS = 32
_CELLS = 4_000_000  # workers × groups
_IMAGINED = 4  # chances at the crowd's rate, added to each worker's own
_IMAGINED_IN_GROUP = 10  # at the worker's rate, added to their own for each group


class Tickers(Accuracies):
    def __init__(self, today: Tally, earlier: Tally, options: Classes) -> None:
        super().__init__(today, earlier)
        groups = int(np.clip(_CELLS // len(today.keys), 1, _MOST_GROUPS))
        group = np.minimum(np.argsort(np.argsort(-options.counts, kind="stable")), groups - 1)
        self._sizes = np.maximum(np.bincount(group, minlength=1), 1)
        self.parameters = self.parameters.plus(
            Parameters(today.keys, {}, {"options": options.hashes, "group": group})
        )

    def update(self, sums: Bundle) -> float:
        today = sums["workers"].aligned(self._keys)
        loss, absent = super().update(sums), today["compared"][:, None] * self._sizes - today["applied"]
        # What the history says of a worker's whole sets tilts both of their rates.
        usual = 1 - self._usual
        tilt = logit(
            np.clip(
                (self._earlier["residuals"] + _IMAGINED * usual) / (self._earlier["evidence"] + _IMAGINED),
                1e-3,
                0.999,
            )
        )
        tilt = (tilt - logit(np.clip(usual, 1e-3, 0.999))) * _IMAGINED / (_IMAGINED + today["compared"])
        missed = _rates(today["applied"] - today["hit"], today["applied"], 0.2, tilt)
        false = _rates(today["ticked"] - today["hit"], absent, 0.1, tilt)
        blank = np.log(missed) - np.log1p(-false)
        odds = np.log((today["applied"].sum(axis=0) + 2) / (absent.sum(axis=0) + 2))
        rates = {"blank": blank, "tick": np.log1p(-missed) - np.log(false) - blank}
        self.parameters = self.parameters.plus(Parameters(self._keys, rates, {"log odds": odds}))
        return loss


def _rates(errors: Array, chances: Array, guess: float, tilt: Array) -> Array:
    """Shrunk toward the worker's rate on all groups, and that toward the crowd's on each."""
    errors, chances = np.maximum(errors, 0), np.maximum(chances, 0)
    overall = (errors.sum() + _IMAGINED * guess) / (chances.sum() + _IMAGINED)
    crowd = (errors.sum(axis=0) + _IMAGINED_IN_GROUP * overall) / (chances.sum(axis=0) + _IMAGINED_IN_GROUP)
    own, expected = (
        (each + _IMAGINED * overall) / (chances.sum(axis=1) + _IMAGINED)
        for each in (errors.sum(axis=1), chances @ crowd)
    )
    guesses = expit(logit(crowd) + (logit(own) - logit(expected) + tilt)[:, None])
    return np.clip((errors + _IMAGINED_IN_GROUP * guesses) / (chances + _IMAGINED_IN_GROUP), 1e-6, 1 - 1e-6)
