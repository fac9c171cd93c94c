"""Global reliability β: the published update, and the guarded one."""

import numpy as np
import pyarrow as pa
from scipy.special import chdtri

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.handover import Columns

RECORD = ("evidence", "residuals")  # the answers in the fit, and their Σ residuals
DOUBT = 0.25  # of an imagined dissenting answer, so that seven who agree count for more than two
IMAGINED_ANSWERS = 2.0  # ν
_RESIDUAL_FLOOR = 1e-5
_TYPICAL_FLOOR = 1e-12
_OTHERS_FLOOR = 1e-6


class Reliability:
    """The worker model in which a worker is one number, β.

    Its parameters are `beta`, which the last round produced, and `previous`, which entered that round.
    A defended model also has each worker's `trust`, and its β is in units of the median worker's.
    """

    tolerance, most_rounds = 1e-9, None

    def __init__(
        self, today: Tally, earlier: Tally, settings: Settings, trust: Array | None = None, **crowd: object
    ) -> None:
        self._earlier, self._trust, self._crowd = earlier, trust, crowd
        self._guard, self._keys = settings.method == "guarded", today.keys
        self._evidence = today["evidence"] + earlier["evidence"]
        self.has_evidence = bool(today["compared"].any())
        self.prior = (  # the numerator of β
            self._evidence + IMAGINED_ANSWERS if self._guard else chi_squared(self._evidence, settings.alpha)
        )
        self._record = {name: earlier[name] for name in RECORD}
        self.parameters = self._parameters(
            beta=self._guarded() if settings.history else np.ones(len(self._keys))
        )

    def update(self, sums: Tally) -> float:
        residuals = self._earlier["residuals"] + sums.at(self._keys, "residuals")
        if not np.isfinite(residuals).all():
            raise InputError("The residuals overflowed. Scale the embeddings or the ratings down.")
        self._record = {"evidence": self._evidence - sums.at(self._keys, "unopposed"), "residuals": residuals}
        beta = self._guarded() if self._guard else published_update(self.prior, residuals)
        self.parameters = self._parameters(beta=beta, previous=self.parameters["beta"])
        return sums.totals["moved"] / (sums.totals["size"] or 1)

    def columns(self) -> Columns:
        skill = (
            self.parameters["beta"]
            if self._trust is None
            else readable(self.parameters["beta"] * self._trust)
        )
        return {"skill": pa.array(skill, mask=self._evidence == 0)} | {
            name: each.astype(float) for name, each in self._record.items()
        }

    def _guarded(self) -> Array:
        beta = guarded_update(*self._record.values())
        is_known = self._record["evidence"] > 0
        return (
            beta
            if self._trust is None
            else readable(beta / np.median(beta[is_known] if is_known.any() else beta))
        )

    def _parameters(self, **by_worker: Array) -> Parameters:
        if self._trust is not None and (self._trust < 1).any():
            by_worker["trust"] = self._trust
        typical = float(self._record["residuals"].sum() / (self._record["evidence"].sum() or 1))
        is_known = self._evidence > 0
        usual = (
            float(np.median(by_worker.get("previous", by_worker["beta"])[is_known]))
            if is_known.any()
            else 1.0
        )
        return Parameters(
            self._keys, by_worker, {"typical residual": typical, "usual beta": usual, **self._crowd}
        )


def readable(skill: Array) -> Array:
    """A skill is 1 for an ordinary worker, and stays within a range that a person can read."""
    return np.clip(skill, 0.001, 100)


def entering(parameters: Parameters) -> Array:
    """The β that entered the last round, which makes the choice."""
    return parameters.by_worker.get("previous", parameters["beta"])


def without_self_influence(residual: Array, share: Array) -> Array:
    """residual / (1 − w): an answer with share w of its task's weight has pulled ê toward itself."""
    return residual / np.maximum(1 - share, _OTHERS_FLOOR)


def chi_squared(evidence: Array, alpha: float) -> Array:
    """The upper α/2 quantile of χ² with n degrees of freedom, and 0 for n = 0."""
    degrees, which = np.unique(evidence, return_inverse=True)
    return np.where(degrees > 0, chdtri(np.maximum(degrees, 1), alpha / 2), 0.0)[which]


def published_update(prior: Array, residuals: Array) -> Array:
    """β = χ² / max(Σ residuals, 1e-5). A worker who was never compared stays at 1."""
    return np.where(prior > 0, prior / np.maximum(residuals, _RESIDUAL_FLOOR), 1.0)


def guarded_update(evidence: Array, residuals: Array) -> Array:
    """β = (n + ν) / (Σ residuals + ν r̄): each worker also has ν imagined answers of typical quality."""
    imagined = IMAGINED_ANSWERS * _typical_residual(evidence, residuals)
    return (evidence + IMAGINED_ANSWERS) / (residuals + imagined)


def _typical_residual(evidence: Array, residuals: Array) -> float:
    """r̄: the mean residual, with the worst twentieth of the workers capped so that none swamps it."""
    erring = (evidence > 0) & (residuals > 0)
    if not erring.any():
        return 1.0  # a unanimous log: any r̄ will do, and this one gives β near 1
    means = residuals[erring] / evidence[erring]
    cap = np.quantile(means, 0.95, method="lower")
    return max(float((np.minimum(means, cap) * evidence[erring]).sum() / evidence.sum()), _TYPICAL_FLOOR)
