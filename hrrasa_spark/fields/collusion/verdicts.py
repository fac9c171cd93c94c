"""Whether a group of accounts is a ring, a careful minority or a copier.

Workers have honest reasons to share errors, so a group is a *ring* only if all of these hold. The workers
beside it are *outsiders*, and groups.py defines the sums.

1. It is not merely right. If the outsiders' answers have the correlation r with each other, then a worker
   like them has the correlation r with them, and one who is always right has √r (Spearman's attenuation). The
   group's correlation must be under two thirds of the way from r to √r. That ignores any constant bias.
2. It is not merely of one mind. Its members must differ from each other far less than outsiders do, each
   relative to the variance of their own answers, so that always giving the common answer is not copying.
3. It is not alone in checking. Where most workers accept a suggested answer, those who check it seem to share
   errors. But then an outsider who breaks away from the rest has checked too, and lands beside the group.

A group that is no ring is a *careful minority* if its answers follow the tasks, the outsiders agree well with
each other, and those who break away from them often land beside it.

A *copier* takes some other answer to each task, and not always the same worker's, so it never stands alone.
Nor does an expert. But an expert's answer is the right one, and a copier's is that of an outsider picked at
random: it is as far from the rest as theirs are, and as often one that nobody else gave.
"""

from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.broadcast import EQUAL
from hrrasa_spark.fields.collusion.groups import Company, Disagreements, GroupEvidence, Moments
from hrrasa_spark.fields.collusion.pairs import COPIERS_DISAGREEMENT
from hrrasa_spark.fields.collusion.shared_errors import shortfall_log_odds

_NEARLY_RIGHT = 2 / 3
# The null hypothesis is that a group's members differ at least this share as much as outsiders do.
_HONEST_DISAGREEMENT = 1 / 2
# Outsiders are as good as unanimous if they are this many times nearer to each other than to the group.
_UNANIMOUS = 20
# A group is taken to check if it is beside this share of the outsiders who break away. An honest worker is
# beside a third of them at most, since it takes three outsiders to have a breakaway.
_CHECKERS_SHARE = 0.4
_CAREFUL_SHARE = 1 / 4  # This is enough to give a usual weight to a group that is not a ring anyway.
_OUTVOTED = 1.5  # A careful minority's 1 − r with the outsiders is at least this many times their own.
_ACCEPTERS_CORRELATION = 1 / 2  # Outsiders who accept a suggestion agree with each other at least this well.
# A copier stands alone at most this share as often as it would after a shuffle. An expert among three
# poor workers stands alone a seventh as often, whenever they are all wrong.
_COPIERS_ALONE = 1 / 20
# Its distance from the rest, as a multiple of theirs from each other, is at least this. The multiple is
# 1 for an answer that is picked at random, and 1/2 for the truth.
_LEAST_COPIERS_DISTANCE = 0.75


class _Correlations(NamedTuple):
    """`variance_ratio` is the variance of the group's answers over that of the outsiders'."""

    with_outsiders: Array
    between_outsiders: Array
    standard_error: Array
    variance_ratio: Array


def is_ring(evidence: GroupEvidence, groups: Array, least_log_odds: float, has_free_answers: bool) -> Array:
    """Judge the groups that have these sorted ids, on the evidence from the whole log."""
    if evidence.moments is None or evidence.disagreements is None:
        return np.zeros(len(groups), bool)
    keys = groups.astype(np.uint64)
    moments, disagreements = evidence.moments.for_keys(keys), evidence.disagreements.for_keys(keys)
    correlations = _correlations(moments)
    if has_free_answers:
        is_copied = disagreements.between_outsiders > EQUAL
        reliability = np.ones(len(groups))  # A ring may also work honestly, so all its errors count.
    else:
        is_copied = _agreement_log_odds(disagreements, correlations.variance_ratio) > least_log_odds
        reliability = _reliability(disagreements, correlations)
    is_copied |= _is_outnumbered_by_unanimous(moments, disagreements)
    verdict: Array = is_copied & _errs(correlations, reliability)
    if evidence.company is not None:
        verdict &= ~_checks(evidence.company.for_keys(keys), correlations)
    return verdict


def is_careful_minority(evidence: GroupEvidence, groups: Array, corrects_bias: bool) -> Array:
    """Judge the groups that have these sorted ids, on the evidence from the whole log."""
    if evidence.moments is None:
        return np.zeros(len(groups), bool)
    keys = groups.astype(np.uint64)
    correlations = _correlations(evidence.moments.for_keys(keys))
    verdict: Array = (correlations.between_outsiders > _ACCEPTERS_CORRELATION) & _follows_tasks(correlations)
    if corrects_bias:
        # Raters who merely share a bias follow the outsiders about as well as those follow each other.
        verdict &= 1 - correlations.with_outsiders > _OUTVOTED * (1 - correlations.between_outsiders)
    if evidence.company is not None:
        company = evidence.company.for_keys(keys)
        verdict &= company.joined_breakaways > _CAREFUL_SHARE * company.breakaways
    return verdict


def _correlations(moments: Moments) -> _Correlations:
    panels = np.maximum(moments.panels, 1)
    mean, outsiders_mean = moments.point / panels[:, None], moments.outsiders_point / panels[:, None]
    variance = moments.squared_length / panels - (mean**2).sum(axis=1)
    variance *= variance > EQUAL
    outsiders_variance = np.maximum(
        moments.outsiders_squared_length / panels - (outsiders_mean**2).sum(axis=1), 0
    )
    variance_of_difference = moments.to_outsiders / panels - ((mean - outsiders_mean) ** 2).sum(axis=1)
    covariance = (variance + outsiders_variance - variance_of_difference) / 2
    outsiders_covariance = outsiders_variance - moments.between_outsiders / panels / 2

    mean_gap = (moments.to_outsiders - moments.between_outsiders) / panels
    gap_variance = np.maximum(moments.squared_gap / panels - mean_gap**2, 0)
    return _Correlations(
        with_outsiders=ratio(covariance, np.sqrt(np.abs(variance) * outsiders_variance)),
        between_outsiders=ratio(outsiders_covariance, outsiders_variance * (outsiders_variance > EQUAL), 1.0),
        standard_error=ratio(np.sqrt(gap_variance / panels), variance + outsiders_variance),
        variance_ratio=ratio(variance, outsiders_variance),
    )


def _reliability(sums: Disagreements, correlations: _Correlations) -> Array:
    """Return the correlation between two of the group's members."""
    relative_disagreement = ratio(sums.within, sums.between_outsiders * correlations.variance_ratio)
    return np.maximum(1 - relative_disagreement * (1 - correlations.between_outsiders), 0)


def _errs(correlations: _Correlations, reliability: Array) -> Array:
    """Judge only what the members have in common, and allow a standard error on each side."""
    between = correlations.between_outsiders
    if_right = np.sqrt(np.maximum(between - correlations.standard_error, 0))
    bar = between + _NEARLY_RIGHT * (if_right - between)
    return correlations.with_outsiders + correlations.standard_error < bar * np.sqrt(reliability)


def _agreement_log_odds(sums: Disagreements, variance_ratio: Array) -> Array:
    """Test whether the members differ less than copiers may, counting in disagreements of the usual size."""
    usual_size = ratio(sums.squared_between, sums.between_outsiders * (sums.between_outsiders > EQUAL))
    if_honest = _HONEST_DISAGREEMENT * sums.between_outsiders * np.minimum(variance_ratio, 1)
    log_odds = shortfall_log_odds(ratio(sums.within, usual_size), ratio(if_honest, usual_size))
    return log_odds * (sums.within < COPIERS_DISAGREEMENT / _HONEST_DISAGREEMENT * if_honest)


def _is_outnumbered_by_unanimous(moments: Moments, sums: Disagreements) -> Array:
    """If neither side ever differs within itself, only numbers can tell. It takes two to one."""
    is_unanimous = _UNANIMOUS * moments.between_outsiders < moments.to_outsiders
    return is_unanimous & (sums.within < EQUAL) & (sums.outsiders >= 2 * sums.members) & (sums.members > 0)


def _follows_tasks(correlations: _Correlations) -> Array:
    return correlations.with_outsiders - correlations.standard_error > correlations.between_outsiders / 3


def _checks(company: Company, correlations: _Correlations) -> Array:
    """With two classes, a group that guesses is beside half of the breakaways too, but ignores the tasks."""
    return _follows_tasks(correlations) & (company.joined_breakaways > _CHECKERS_SHARE * company.breakaways)


def seldom_stands_alone(alone: Array, expected_alone: Array, least_log_odds: float) -> Array:
    """Say who stands alone far less than an honest worker with half the usual errors would."""
    is_significant = shortfall_log_odds(alone, expected_alone / 2) > least_log_odds
    return is_significant & (alone <= _COPIERS_ALONE * expected_alone)


def is_copier(evidence: GroupEvidence, groups: Array, least_log_odds: float) -> Array:
    """Judge the groups that have these sorted ids, on the evidence from the whole log."""
    if evidence.company is None:
        return np.zeros(len(groups), bool)
    keys = groups.astype(np.uint64)
    company = evidence.company.for_keys(keys)
    distance = ratio(company.twin_to_rest, company.between_rest)
    isolation = ratio(company.twins_isolation, company.outsiders_isolation)
    is_like_outsiders = (distance > _LEAST_COPIERS_DISTANCE) & (isolation > 1 / 2)
    # An honest worker who is seldom the twin of a lone answer makes few errors, and is seldom alone either.
    expected_alone = company.expected_alone * np.minimum(isolation, 1)
    return is_like_outsiders & seldom_stands_alone(company.alone, expected_alone, least_log_odds)
