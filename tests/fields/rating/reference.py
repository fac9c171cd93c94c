"""The equations of docs/ratings.md in plain loops, for one column. Nothing here comes from the package.

A task is a list of (rater, rating) pairs, and `raters` maps each rater to (bias, slope, noise variance).
"""

import math

import numpy as np
from scipy import integrate, optimize, stats


def log_likelihood(tasks, raters, prior_mean, prior_variance):
    """Return L with V = 1. With its truth integrated out, a task's ratings are multivariate normal."""
    total = 0.0
    for task in tasks:
        bias, slope, noise = np.array([raters[rater] for rater, _ in task]).T
        covariance = prior_variance * np.outer(slope, slope) + np.diag(noise)
        ratings = [rating for _, rating in task]
        total += stats.multivariate_normal.logpdf(ratings, bias + slope * prior_mean, covariance)
    return total


def variance_function(knots, log_values):
    """Return V, and V as it is at the nearest end of the usual range."""

    def within_range(t):
        t = min(max(t, knots[0]), knots[-1])
        k = max(k for k in range(len(knots) - 1) if knots[k] <= t)
        share = (t - knots[k]) / (knots[k + 1] - knots[k])
        return math.exp((1 - share) * log_values[k] + share * log_values[k + 1])

    def anywhere(t):
        return within_range(t) * max(((2 * t - knots[0] - knots[-1]) / (knots[-1] - knots[0])) ** 2, 1)

    return anywhere, within_range


def truth_given(task, factors, raters, prior_mean, prior_variance, variance_at):
    """Return u, ρ, V, and the posterior's mean and variance. `factors` multiply the ratings' weights."""
    weight = evidence = 0.0
    for (rater, rating), factor in zip(task, factors, strict=True):
        bias, slope, noise = raters[rater]
        weight += factor * slope**2 / noise
        evidence += factor * slope * (rating - bias) / noise
    u = evidence / weight
    v = variance_at(u)
    rho = weight / (weight + min(v, 1) / prior_variance)
    return u, rho, v, prior_mean + rho * (u - prior_mean), rho * v / weight


def outlier_factors(task, raters, prior_mean, prior_variance, variance_at, within_range):
    """Reweight until nothing changes, starting from the ratings that are near the task's median."""
    median = np.median([rating for _, rating in task])
    factors = [1 / (1 + (rating - median) ** 4) for _, rating in task]
    for _ in range(50):
        updated = []
        for left_out, (rater, rating) in enumerate(task):
            others = [0 if each == left_out else factor for each, factor in enumerate(factors)]
            _, _, v, mean, variance = truth_given(
                task, others, raters, prior_mean, prior_variance, variance_at
            )
            bias, slope, noise = raters[rater]
            residual = rating - bias - slope * mean
            widening = max(within_range(mean + residual / 2) / v, 1)
            updated.append(min(1, 4.5**2 * (noise * v + slope**2 * variance) * widening / residual**2))
        factors = updated
    return factors


def mixture_weights(likelihoods, pseudo_counts):
    """Maximise Σ_w log Σ_k π_k likelihoods[w][k] + Σ_k c_k log π_k with a general optimiser."""

    def weights(logits):
        return np.exp(logits) / np.exp(logits).sum()

    def negated(logits):
        pi = weights(logits)
        return -sum(math.log(np.dot(pi, row)) for row in likelihoods) - np.dot(pseudo_counts, np.log(pi))

    return weights(optimize.minimize(negated, np.zeros(len(pseudo_counts))).x)


def shrunk_effects(estimates, precisions, components, pseudo_counts):
    """Return each rater's posterior mean and variance. A component is a normal's (mean, variance)."""
    likelihoods = [
        [stats.norm.pdf(estimate, mean, math.sqrt(variance + 1 / precision)) for mean, variance in components]
        for estimate, precision in zip(estimates, precisions, strict=True)
    ]
    pi, posteriors = mixture_weights(likelihoods, pseudo_counts), []
    for estimate, precision, row in zip(estimates, precisions, likelihoods, strict=True):
        first = second = 0.0
        for (mean, variance), probability in zip(components, pi * row / np.dot(pi, row), strict=True):
            own_variance = 1 / (precision + 1 / variance) if variance else 0
            own_mean = own_variance * (precision * estimate + mean / variance) if variance else mean
            first += probability * own_mean
            second += probability * (own_variance + own_mean**2)
        posteriors.append((first, second - first**2))
    return posteriors


def shrunk_variances(freedoms, squares, strengths):
    """Return each rater's 1 / E[1 / σ²] and E[σ²], by numerical integration over log σ²."""
    noise = np.exp(np.linspace(-6, 12, 4001))
    priors = [stats.invgamma.pdf(noise, strength / 2, scale=strength / 2) for strength in strengths]
    joints = [
        [prior * stats.chi2.pdf(square / noise, freedom) for prior in priors]
        for freedom, square in zip(freedoms, squares, strict=True)
    ]
    likelihoods = [[integrate.trapezoid(each) for each in joint] for joint in joints]
    pi = mixture_weights(likelihoods, np.ones(len(strengths)))
    posteriors = [np.dot(pi, joint) for joint in joints]
    return [(1 / np.average(1 / noise, weights=each), np.average(noise, weights=each)) for each in posteriors]
