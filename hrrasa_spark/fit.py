"""The driver loop: broadcast β, reduce the residuals per worker, update β, until ê stops moving."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hrrasa_spark.config import Settings
from hrrasa_spark.errors import InputError
from hrrasa_spark.kernels.arrays import Array
from hrrasa_spark.kernels.blocks import TextBlock
from hrrasa_spark.kernels.ratings import RatingsBlock, biases
from hrrasa_spark.kernels.reliability import (
    IMAGINED_ANSWERS,
    Skills,
    chi_squared,
    guarded_update,
    published_update,
)
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.runners.base import Parts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    skills: Skills  # `beta` is what the last round produced, and `previous` is what entered it
    evidence: Array  # by worker: the answers in the fit, with the history's
    residuals: Array  # by worker: their Σ residuals, with the history's
    prior: Array  # by worker: the numerator of β
    rounds: int
    losses: list[float]
    converged: bool

    @property
    def typical_residual(self) -> float:
        return float(self.residuals.sum() / (self.evidence.sum() or 1))


def fit(blocks: Parts, roster: Tally, settings: Settings) -> Fit:
    """Estimate β for the workers in `roster`, which has their evidence and any history."""
    keys = roster.keys
    today, earlier = roster.at(keys, "evidence"), roster.at(keys, "earlier_residuals")
    evidence = today + roster.at(keys, "earlier_evidence")
    update: Callable[[Array], Array]
    skills = Skills(keys, np.ones(len(keys)))
    if settings.method == "guarded":
        prior, update = evidence + IMAGINED_ANSWERS, partial(guarded_update, evidence)
        if settings.history:
            skills = Skills(keys, guarded_update(evidence - today, earlier))
        if settings.ratings:
            skills = replace(skills, bias=biases(roster))
    else:
        prior = chi_squared(evidence, settings.alpha)
        update = partial(published_update, prior)

    residuals, rounds, converged = earlier, 0, not today.any()
    losses: list[float] = []
    while rounds < settings.n_iter and not converged:
        sums = blocks.reduce(partial(_round, skills), "block")
        rounds += 1
        residuals = earlier + sums.at(keys, "residuals")
        if not np.isfinite(residuals).all():
            raise InputError("The residuals overflowed. Scale the embeddings or the ratings down.")
        if skills.previous is not None:
            losses.append(sums.totals["moved"] / (sums.totals["size"] or 1))
            converged = losses[-1] < settings.tol
        log.info("Round %d%s", rounds, f": loss {losses[-1]:.1e}" if losses else "")
        skills = replace(skills, beta=update(residuals), previous=skills.beta)
    if not rounds:
        evidence = evidence - today  # no residuals were measured, so a later run must not count these
    return Fit(skills, evidence, residuals, prior, rounds, losses, converged)


def _round(skills: Skills, block: TextBlock | RatingsBlock | None) -> Tally:
    if block is None:
        return Tally()
    sums = block.round(skills.of(block.keys))
    totals = Counter({"moved": sums.moved, "size": sums.size})
    # A copy, since a view of the keys would keep the whole block in memory.
    return Tally(block.keys.copy(), {"residuals": sums.residuals}, totals)
