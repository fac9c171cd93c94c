"""Empirical Bayes for the slices' offsets from a common figure, by adaptive shrinkage (Stephens, 2017).

Errors are compared under the scale's link. There, the prior of a slice's offset u is a mixture of normals:

    u ~ Σ_k w_k Normal(0, σ_k² + v)

The σ_k are fixed, and v is any variance that the slice has already. EM finds the weights w that maximise the
marginal likelihood of all the slices, with pseudo-counts. So slices that are alike pull each other together,
and one that is far from the rest is left where its own evidence puts it. The integrals are sums over a grid.
"""

from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array

STEP = 0.04
OFFSETS = (
    np.arange(-200, 201) * STEP
)  # The grid reaches from a 3,000th of the common odds to 3,000 times them.
_SCALES = np.array([0.05, 0.3, 1.0, 2.0])
_PSEUDO_COUNTS = np.array(
    [1.0, 0.5, 0.5, 0.25]
)  # With few slices, most of the weight stays on small offsets.
_ROUNDS = 50


class Offsets(NamedTuple):
    """The posterior of each slice's offset."""

    probabilities: Array  # (slices, offsets)

    @property
    def mean(self) -> Array:
        return self.probabilities @ OFFSETS

    @property
    def variance(self) -> Array:
        return np.maximum(self.probabilities @ OFFSETS**2 - self.mean**2, 0)

    def quantile(self, share: float) -> Array:
        """Each point of the grid stands for a cell, over which its probability is spread evenly."""
        below = np.cumsum(self.probabilities, axis=1) - self.probabilities
        share_of_cells = np.clip((share - below) / (self.probabilities + 1e-300), 0, 1)
        return OFFSETS[0] + STEP * (share_of_cells.sum(axis=1) - 0.5)


def shrunk(log_likelihoods: Array, variances: Array) -> Offsets:
    """`log_likelihoods` is (slices, offsets), and `variances` is v."""
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)) + 1e-200
    priors = np.exp(-(OFFSETS**2) / (2 * (_SCALES[:, None] ** 2 + variances[:, None, None])))
    joint = priors / priors.sum(axis=2, keepdims=True) * likelihoods[:, None, :]  # (slices, scales, offsets)
    marginals, weights = joint.sum(axis=2), _PSEUDO_COUNTS
    for _ in range(_ROUNDS):
        memberships = marginals * weights
        weights = (memberships / memberships.sum(axis=1, keepdims=True)).sum(axis=0) + _PSEUDO_COUNTS
    posterior = np.einsum("k,sko->so", weights, joint)
    return Offsets(posterior / posterior.sum(axis=1, keepdims=True))
