"""Global reliability β: the published update, and the guarded one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from hrrasa_spark.kernels.arrays import Array

IMAGINED_ANSWERS = 2.0  # ν
_RESIDUAL_FLOOR = 1e-5
_TYPICAL_FLOOR = 1e-12
_OTHERS_FLOOR = 1e-6


@dataclass(frozen=True)
class Skills:
    """What a round is told about the workers. Every array is in the order of `keys`, sorted hashes."""

    keys: Array
    beta: Array
    previous: Array | None = None  # the β of the round before, for the loss
    bias: Array | None = None  # for ratings: how far above the crowd each worker rates

    @property
    def entering(self) -> Array:
        """The β that entered the last round, which makes the choice."""
        return self.beta if self.previous is None else self.previous

    def of(self, keys: Array) -> "Skills":
        """The same for just these workers."""
        if len(keys) == len(self.keys):
            return self
        at = np.searchsorted(self.keys, keys)
        previous, bias = (None if each is None else each[at] for each in (self.previous, self.bias))
        return Skills(keys, self.beta[at], previous, bias)


class RoundSums(NamedTuple):
    residuals: Array  # by worker
    moved: float  # Σ ‖ê − ê_before‖²
    size: float  # Σ ‖ê‖²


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
