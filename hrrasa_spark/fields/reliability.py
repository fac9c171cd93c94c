"""Global reliability β, the one number that HRRASA keeps for each worker.

Source: Jiyi Li, "Crowdsourced Text Sequence Aggregation based on Hybrid Reliability and Representation",
SIGIR 2020, doi:10.1145/3397271.3401239.

Each answer is a vector e, and each task has a consensus ê. The E-step, which belongs to the kind, computes ê
and each answer's residual, which is ‖e − ê‖² divided by the answer's local reliability. This file has the
M-step, whose objective is to estimate β as the precision of a worker's residuals. For a worker with n
answers:

    published    β = χ² / Σ residuals               χ² is the upper α/2 quantile with n degrees of freedom
    guarded      β = (n + ν) / (Σ residuals + ν r̄)    r̄ is the log's mean residual

The published β is the upper confidence bound of the worker's precision. It feeds on itself, since a heavy
worker pulls ê toward their own answer, which makes them heavier still. The guarded β is the posterior mean of
the precision under a gamma prior of strength ν, from residuals that leave out the worker's own pull.
The strength is ν = (1 − ρ) / ρ, and at least 2, where ρ is the intraclass correlation of the residuals: the
share of their variance that lies between workers. Where workers are alike, ρ is near 0 and the β are equal.

The loss is Σ ‖ê − ê_before‖² / Σ ‖ê‖² over the tasks.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.special import chdtri

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.statistics import KeyCounts, Sums
from hrrasa_spark.fields.broadcast import P
from hrrasa_spark.fields.learner import Learner, StartingPoint, WorkerEstimates, WorkerRecords, bounded_skill

# A task's confidence counts this much of one more answer that dissents, so that seven workers who agree give
# more confidence than two.
DISSENT_PSEUDO_COUNT = 0.25
_LEAST_STRENGTH = 2.0  # This is ν where workers differ most, and where the log cannot show whether they do.
_MOST_STRENGTH = 1e4  # Under this bound, β still breaks a tie in favour of the better record.
# The estimate of ρ is shrunk toward that of the least ν, as if by this many further answers.
_CORRELATION_PSEUDO_COUNT = 10
_LEAST_RESIDUAL_SUM = 1e-5  # The published method has this floor.
_LEAST_MEAN_RESIDUAL = 1e-12
_LEAST_OTHERS_SHARE = 1e-6


@dataclass(frozen=True)
class ResidualSums(Sums):
    """What an E-step sends back.

    Attributes:
        residuals: The sum of each worker's residuals.
        squared_step: Σ ‖ê − ê_before‖², the numerator of the loss.
        squared_norm: Σ ‖ê‖², its denominator.
        unopposed: Each worker's answers that turn out to have no other source in their task. They are taken
            out of the worker's n.
        squares_within_tasks: The sum of the squared differences of the residuals from their task's mean.
        degrees_within_tasks: The degrees of freedom of that sum. Only the guard needs these two.
    """

    residuals: KeyCounts
    squared_step: float
    squared_norm: float
    unopposed: KeyCounts
    squares_within_tasks: float = 0.0
    degrees_within_tasks: float = 0.0


@dataclass(frozen=True)
class Reliabilities:
    """The workers' β, for a kind's parameters to hold.

    Attributes:
        beta: The β that the last M-step produced.
        previous_beta: The β that went into the last E-step. As in the published method, it makes the choice.
        mean_residual: The mean residual of an answer.
        median_beta: The median of `previous_beta`, among the workers who have been compared with another.
    """

    beta: Array  # (workers,)
    previous_beta: Array  # (workers,)
    mean_residual: float
    median_beta: float

    def take(self, workers: Array) -> Self:
        return replace(self, beta=self.beta.take(workers), previous_beta=self.previous_beta.take(workers))


class ReliabilityLearner(Learner[P, ResidualSums]):
    """Learns β. A subclass puts `reliabilities` into the parameters of its own kind.

    Attributes:
        numerator: The numerator of each worker's β, which crowd-kit calls the prior skill.
    """

    tolerance = 1e-9

    def __init__(self, start: StartingPoint[Any], is_relative: bool) -> None:
        """If `is_relative`, β is divided by the median worker's, and skill includes the trust from gold."""
        super().__init__(start)
        self._is_relative = is_relative
        self._is_guarded = start.settings.method == "guarded"
        self._earlier = self._records = start.earlier
        self._compared = start.counts.newly_compared + start.earlier.evidence
        if self._is_guarded:
            self.numerator = self._compared + _LEAST_STRENGTH
        else:
            self.numerator = chi_squared(self._compared, start.settings.alpha)
        self._strength = _LEAST_STRENGTH
        beta = self._guarded_beta() if start.settings.history else np.ones(len(self.keys))
        self.reliabilities = self._reliabilities(beta, previous_beta=beta)

    def m_step(self, sums: ResidualSums) -> float:
        residuals = self._earlier.residuals + sums.residuals.for_keys(self.keys).count
        if not np.isfinite(residuals).all():
            raise InputError("The residuals overflowed. Scale the embeddings or the ratings down.")
        evidence = self._compared - sums.unopposed.for_keys(self.keys).count
        self._records = WorkerRecords.of(self.keys, evidence, residuals)
        if self._is_guarded:
            variance = sums.squares_within_tasks / max(sums.degrees_within_tasks, 1)
            self._strength = prior_strength(evidence, residuals, variance)
        beta = self._guarded_beta() if self._is_guarded else published_update(self.numerator, residuals)
        self.reliabilities = self._reliabilities(beta, previous_beta=self.reliabilities.beta)
        return sums.squared_step / (sums.squared_norm or 1)

    def estimates(self) -> WorkerEstimates:
        skill = self.reliabilities.beta
        if self._is_relative:
            skill = bounded_skill(skill * self.gold_trust)
        return WorkerEstimates(pa.array(skill, mask=self._compared == 0), self._records)

    def _guarded_beta(self) -> Array:
        beta = guarded_update(self._records.evidence, self._records.residuals, self._strength)
        if not self._is_relative:
            return beta
        has_evidence = self._records.evidence > 0
        return bounded_skill(beta / np.median(beta[has_evidence] if has_evidence.any() else beta))

    def _reliabilities(self, beta: Array, previous_beta: Array) -> Reliabilities:
        mean_residual = float(self._records.residuals.sum() / (self._records.evidence.sum() or 1))
        was_compared = self._compared > 0
        median_beta = float(np.median(previous_beta[was_compared])) if was_compared.any() else 1.0
        return Reliabilities(beta, previous_beta, mean_residual, median_beta)


def without_self_influence(residual: Array, share: Array) -> Array:
    """Return residual / (1 − w). An answer with the share w of its task's weight has pulled ê to itself."""
    return residual / np.maximum(1 - share, _LEAST_OTHERS_SHARE)


def chi_squared(answers: Array, alpha: float) -> Array:
    """Return the upper α/2 quantile of χ² with as many degrees of freedom as answers, and 0 for none."""
    degrees, position = np.unique(answers, return_inverse=True)
    return np.where(degrees > 0, chdtri(np.maximum(degrees, 1), alpha / 2), 0.0)[position]


def published_update(quantiles: Array, residuals: Array) -> Array:
    """Return β = χ² / max(Σ residuals, 1e-5). A worker who was never compared stays at 1."""
    return np.where(quantiles > 0, quantiles / np.maximum(residuals, _LEAST_RESIDUAL_SUM), 1.0)


def prior_strength(answers: Array, residuals: Array, variance: float) -> float:
    """Estimate ν by a one-way analysis of variance, given the variance V of the residuals within a task.

    With N answers from W workers, the sum of squares between workers is expected to be
    V (W − 1) + V ρ (N − Σ n² / N − (W − 1)).
    """
    has_answers = answers > 0
    answers, residuals = answers[has_answers], residuals[has_answers]
    if variance <= _LEAST_MEAN_RESIDUAL or len(answers) < 2:
        return _LEAST_STRENGTH
    total, degrees = answers.sum(), len(answers) - 1
    between_workers = answers @ (residuals / answers - residuals.sum() / total) ** 2
    excess = between_workers / variance - degrees + _CORRELATION_PSEUDO_COUNT / (1 + _LEAST_STRENGTH)
    repeats = max(total - answers @ answers / total - degrees, 0) + _CORRELATION_PSEUDO_COUNT
    correlation = np.clip(excess / repeats, 1 / (1 + _MOST_STRENGTH), 1 / (1 + _LEAST_STRENGTH))
    return float((1 - correlation) / correlation)


def guarded_update(answers: Array, residuals: Array, strength: float) -> Array:
    """Return β = (n + ν) / (Σ residuals + ν r̄), as if each worker had given ν more, typical, answers."""
    prior_residuals = strength * _capped_mean_residual(answers, residuals)
    return (answers + strength) / (residuals + prior_residuals)


def _capped_mean_residual(answers: Array, residuals: Array) -> float:
    """Return r̄. The worst twentieth of the workers are capped, so that none of them can swamp it."""
    has_erred = (answers > 0) & (residuals > 0)
    if not has_erred.any():
        return 1.0  # Any r̄ will do for a unanimous log, and this one gives a β near 1.
    means = residuals[has_erred] / answers[has_erred]
    cap = np.quantile(means, 0.95, method="lower")
    capped_sum = (np.minimum(means, cap) * answers[has_erred]).sum()
    return max(float(capped_sum / answers.sum()), _LEAST_MEAN_RESIDUAL)
