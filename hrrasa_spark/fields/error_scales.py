"""The two scales on which errors are measured, and 95% intervals for a mean error on each.

Errors are skewed, and often all zero, so that the usual mean ± 2 standard errors fails. The intervals here
start from the *widest variance*: the most that errors with a given mean can be expected to vary.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
from scipy.special import betainc, chdtrc, expit, logit

from hrrasa_spark.core.arrays import Array, ratio

Errors = TypeVar("Errors", float, Array)

Z_95 = 1.96  # A normal variable is within this many standard deviations of its mean 95% of the time.
# A sample's variance is shrunk toward the widest by this pseudo-count, so a few equal errors prove little.
_PRIOR_STRENGTH = 2
_LEAST_COUNT = 1e-3  # This keeps the interval of an empty sample finite.
# The links keep errors this far from the ends of their scales. Gold could not move a task that is surer.
_LEAST_SHARE, _LEAST_SQUARED_ERROR = 1e-5, 1e-60
# The squared residuals of shares have this pseudo-count of a whole error, so a few small ones prove little.
_PSEUDO_ERRORS = 0.2


class Interval(NamedTuple):
    """An estimate, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ErrorScale(ABC):
    """How a metric's errors are bounded, averaged and shown.

    Attributes:
        name: What a mean error is called in a sentence.
        unit: Its short name, which the manifest has.
    """

    name: str
    unit: str
    upper_bound: ClassVar[float]
    error_of_no_answer: ClassVar[float]  # It is NaN if a task without an answer has no error to speak of.

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.upper_bound)

    @abstractmethod
    def to_reported(self, errors: Errors) -> Errors:
        """Convert from the errors that are averaged to those that users are shown."""

    @abstractmethod
    def from_reported(self, errors: Errors) -> Errors:
        """Undo `to_reported`."""

    @abstractmethod
    def format(self, reported: float) -> str:
        """Write a reported error for a person to read."""

    @abstractmethod
    def least_guessing_error(self, typical: Array) -> Array:
        """Return the least error that is taken for guessing, given the error of a typical worker."""

    @abstractmethod
    def blind_error(self, chance: float) -> float:
        """Return the error of results that ignore the tasks. `chance` is the mean distance of two answers."""

    @abstractmethod
    def widest_variance(self, mean: Array) -> Array:
        """Return the variance of one error, at the most, given the mean error."""

    @abstractmethod
    def interval(self, mean: Array, count: Array) -> tuple[Array, Array]:
        """Return the 95% interval for a mean of `count` errors that have the widest variance."""

    @abstractmethod
    def upper_tail(self, mean: Array, count: Array, expected: Array) -> Array:
        """Return the probability that `count` errors with the widest variance average this much or more."""

    @abstractmethod
    def score_interval(self, mean: float, variance: float, count: float, gross: float) -> tuple[float, float]:
        """Return the 95% interval for a weighted mean of errors that has this variance.

        Were all the errors to have the widest variance at one mean, it would be worth `count` of them.
        `gross` is the size of a rare and gross error, on a scale that has no bound to give one.
        """

    @abstractmethod
    def link(self, errors: Array) -> Array:
        """Map errors to the whole line of numbers, as the link of a generalised linear model does."""

    @abstractmethod
    def inverse_link(self, linked: Array) -> Array:
        """Undo `link`."""

    @abstractmethod
    def inverse_link_derivative(self, errors: Array) -> Array:
        """Return how fast `inverse_link` rises where it gives these errors."""

    def variances_about(self, means: Array) -> Array:
        """Return the variance that each of some tasks' errors has about its own mean, up to a dispersion."""
        return self.widest_variance(means)

    @abstractmethod
    def dispersion_about(self, errors: Array, means: Array) -> float:
        """Return how much errors vary about their own means, as a multiple of `variances_about`."""

    def dispersion(self, count: Array, mean: Array, squared_deviations: Array) -> Array:
        """Return a sample's variance as a multiple of the widest. The sample counts more as it grows."""
        widest = self.widest_variance(mean)
        degrees_of_freedom = np.maximum(count - 1, 0)
        relative_variance = ratio(
            squared_deviations + _PRIOR_STRENGTH * widest,
            (degrees_of_freedom + _PRIOR_STRENGTH) * widest,
            otherwise=1.0,
        )
        # Bounded errors cannot vary more widely than the widest.
        return np.minimum(relative_variance, 1) if self.is_bounded else relative_variance


@dataclass(frozen=True)
class Share(ErrorScale):
    """Errors from 0 to 1, such as an error rate or a word error rate. They are reported as they are."""

    upper_bound = 1.0
    error_of_no_answer = 1.0

    def to_reported(self, errors: Errors) -> Errors:
        return errors

    def from_reported(self, errors: Errors) -> Errors:
        return errors

    def format(self, reported: float) -> str:
        return f"{reported:.1%}"

    def least_guessing_error(self, typical: Array) -> Array:
        """A guesser gets at least three tenths of what a typical worker gets right wrong as well."""
        return typical + 0.3 * (1 - typical)

    def blind_error(self, chance: float) -> float:
        """Results that favour one answer may favour a wrong one, so this is halfway from `chance` to 1."""
        return (1 + chance) / 2

    def widest_variance(self, mean: Array) -> Array:
        """Errors vary most when each is 0 or 1, which gives the variance of a Bernoulli variable."""
        return mean * (1 - mean)

    def interval(self, mean: Array, count: Array) -> tuple[Array, Array]:
        """This is Wilson's score interval."""
        count = np.maximum(count, _LEAST_COUNT)
        centre = mean + Z_95**2 / (2 * count)
        margin = Z_95 * np.sqrt(mean * (1 - mean) / count + Z_95**2 / (4 * count**2))
        divisor = 1 + Z_95**2 / count
        return np.clip((centre - margin) / divisor, 0, mean), np.clip((centre + margin) / divisor, mean, 1)

    def upper_tail(self, mean: Array, count: Array, expected: Array) -> Array:
        return binomial_tail(mean * count, count, expected)

    def score_interval(self, mean: float, variance: float, count: float, gross: float) -> tuple[float, float]:
        """As in Wilson's interval, an end is the mean from which the estimate is 1.96 standard errors off.

        The variance at such a mean is the greater of two: `variance` scaled as the widest is, or `variance`
        plus what the widest gains. The second covers errors in tasks that have shown none.

        Wilson's interval is too short toward the nearer bound, so that end moves out by half an error.
        """
        widest = mean * (1 - mean)
        ends = [*_wilson_ends(mean, variance, count)]
        if widest > 0:
            ends += _wilson_ends(mean, variance, max(widest / variance, count))
        low, high = min(ends) - (mean <= 0.5) * 0.5 / count, max(ends) + (mean > 0.5) * 0.5 / count
        return max(low, 0), min(high, 1)

    def link(self, errors: Array) -> Array:
        return np.asarray(logit(np.clip(errors, _LEAST_SHARE, 1 - _LEAST_SHARE)))

    def inverse_link(self, linked: Array) -> Array:
        return np.asarray(expit(np.clip(linked, -30, 30)))

    def inverse_link_derivative(self, errors: Array) -> Array:
        return errors * (1 - errors)

    def dispersion_about(self, errors: Array, means: Array) -> float:
        """The widest variance is the real one plus the mean of e (1 − e). So errors of 0 or 1 give 1."""
        squared_residuals = ((errors - means) ** 2).sum() + _PSEUDO_ERRORS
        return float(squared_residuals / (squared_residuals + errors @ (1 - errors)))


@dataclass(frozen=True)
class ErrorRate(Share):
    """The share of answers that are wrong, where each answer is either right or wrong."""

    def dispersion(self, count: Array, mean: Array, squared_deviations: Array) -> Array:
        """An answer's estimated error is a probability, but its real error is 0 or 1, which varies more."""
        return np.ones_like(mean)


@dataclass(frozen=True)
class SquaredError(ErrorScale):
    """Squared differences, which have no bound. Their mean is reported as its square root."""

    upper_bound = math.inf
    error_of_no_answer = math.nan

    def to_reported(self, errors: Errors) -> Errors:
        return errors**0.5

    def from_reported(self, errors: Errors) -> Errors:
        return errors**2

    def format(self, reported: float) -> str:
        return f"{reported:,.0f}" if reported >= 1000 else f"{reported:.3g}"

    def least_guessing_error(self, typical: Array) -> Array:
        """A guesser has at least six times the squared error of a typical worker."""
        return 6 * typical

    def blind_error(self, chance: float) -> float:
        """Results that are as spread as the answers, and unrelated to the tasks, are this far off."""
        return chance

    def widest_variance(self, mean: Array) -> Array:
        """This is the variance of the square of a normal error."""
        return 2 * mean**2

    def interval(self, mean: Array, count: Array) -> tuple[Array, Array]:
        """The logarithm of the mean is taken to be normal, with the variance 2 / count."""
        count = np.maximum(count, _LEAST_COUNT)
        factor = np.exp(np.minimum(Z_95 * np.sqrt(2 / count), 10))
        return mean / factor, mean * factor

    def upper_tail(self, mean: Array, count: Array, expected: Array) -> Array:
        """A sum of squares of normal errors follows the chi-squared distribution."""
        count = np.maximum(count, _LEAST_COUNT)
        return np.asarray(chdtrc(count, count * ratio(mean, expected)))

    def score_interval(self, mean: float, variance: float, count: float, gross: float) -> tuple[float, float]:
        """The top is a score bound, as Wilson's is, and the bottom takes the mean to be normal.

        A mean that is d higher has more variance, by 4 d mean / count if all its errors are that much larger,
        and by d gross / count if it has gross errors of which the sample met none.
        """
        half_rise = Z_95**2 * (4 * mean + gross) / count / 2
        high = mean + half_rise + math.sqrt(half_rise**2 + Z_95**2 * variance)
        return max(mean - Z_95 * math.sqrt(variance), 0), high

    def link(self, errors: Array) -> Array:
        return np.asarray(np.log(np.maximum(errors, _LEAST_SQUARED_ERROR)))

    def inverse_link(self, linked: Array) -> Array:
        return np.asarray(np.exp(np.clip(linked, *np.log([_LEAST_SQUARED_ERROR, 1 / _LEAST_SQUARED_ERROR]))))

    def inverse_link_derivative(self, errors: Array) -> Array:
        return errors

    def variances_about(self, means: Array) -> Array:
        """Half is that of the average task, or one large error where a tiny one was expected would rule."""
        return (self.widest_variance(means) + self.widest_variance(means.mean())) / 2

    def dispersion_about(self, errors: Array, means: Array) -> float:
        """This is Pearson's estimate. It is at least 1, since a sample seldom shows all of a heavy tail."""
        return max(float(((errors - means) ** 2 / self.variances_about(means)).mean()), 1)


def _wilson_ends(mean: float, variance: float, count: float) -> tuple[float, float]:
    """Solve d² = z² (variance + (V(mean + d) − V(mean)) / count) for mean + d, where V(m) = m (1 − m)."""
    spread = Z_95**2 / count
    centre = spread * (1 - 2 * mean) / (2 * (1 + spread))
    margin = math.sqrt(centre**2 + Z_95**2 * variance / (1 + spread))
    return mean + centre - margin, mean + centre + margin


def binomial_tail(successes: Array, trials: Array, probability: Array) -> Array:
    """Return the probability of at least this many successes. The counts need not be whole."""
    failures = np.maximum(trials - successes, 0)
    tail = betainc(np.maximum(successes, _LEAST_COUNT), failures + 1, np.clip(probability, 0, 1))
    return np.where(successes > _LEAST_COUNT, tail, 1.0)
