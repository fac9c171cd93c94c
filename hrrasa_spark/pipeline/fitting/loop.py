"""The driver loop: broadcast the workers' parameters, reduce the E-step's sums, do the M-step, and repeat.

All the fields share each pass over the blocks. A field whose model has converged costs nothing more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import pyarrow as pa

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.statistics import Several, Sums
from hrrasa_spark.engines.engine import Parts
from hrrasa_spark.fields.broadcast import Broadcast
from hrrasa_spark.fields.defences import NO_RING, Defences
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.learner import Learner, StartingPoint
from hrrasa_spark.pipeline.fitting.form_trust import trust_from_other_fields
from hrrasa_spark.pipeline.fitting.rings import Rings, find_rings
from hrrasa_spark.pipeline.parts import BLOCKS, Blocks


@dataclass(frozen=True)
class RunDefences:
    """What the first round shows about all the fields. `form_trust` has an array or a 1 for each field."""

    rings: Rings
    form_trust: Sequence[Array | float]

    def of_field(self, field: int, gold_trust: Array) -> Defences:
        return self.rings.defences(field, gold_trust * self.form_trust[field])


class Round(NamedTuple):
    """What one field's E-step was sent, and what it sent back."""

    broadcast: Broadcast[Any]
    sums: Sums


@dataclass(frozen=True)
class Fit:
    """The outcome of the loop.

    Attributes:
        last_rounds: Each field's last round, or None for a field that needed none.
        losses: The greatest loss of any field, in each round from the second on.
        tolerance: The strictest of the fields' tolerances.
    """

    fields: Sequence[Field]
    learners: Sequence[Learner[Any, Any]]
    defences: RunDefences
    last_rounds: Sequence[Round | None]
    rounds: int
    losses: list[float]
    converged: bool
    tolerance: float

    @property
    def broadcasts(self) -> list[Broadcast[Any]]:
        """Each field's final parameters."""
        rings = self.defences.rings
        return [
            replace(
                _broadcast(number, learner, self.defences), parameters=rings.final_parameters(number, learner)
            )
            for number, learner in enumerate(self.learners)
        ]

    @cached_property
    def own_tables(self) -> dict[str, pa.Table]:
        """The result tables that the kinds make for themselves."""
        return {name: table for learner in self.learners for name, table in learner.tables().items()}


def fit(
    parts: Parts, fields: Sequence[Field], starts: Sequence[StartingPoint[Any]], settings: Settings
) -> Fit:
    learners = [field.model.start(start) for field, start in zip(fields, starts, strict=True)]
    tolerances = [learner.tolerance if settings.tol is None else settings.tol for learner in learners]
    defences = RunDefences(Rings.none(len(starts[0].keys), len(fields)), [1.0] * len(fields))
    last_rounds: list[Round | None] = [None] * len(fields)
    unconverged = [number for number, learner in enumerate(learners) if learner.has_evidence]
    rounds, losses, is_starting = 0, [], True

    while unconverged and rounds < settings.n_iter:
        broadcasts = {number: _broadcast(number, learners[number], defences) for number in unconverged}
        sums = parts.reduce(partial(_e_steps, broadcasts), BLOCKS)
        loss = {}
        for number in unconverged:
            last_rounds[number] = Round(broadcasts[number], sums[number])
            loss[number] = learners[number].m_step(sums[number])
        rounds += 1

        if is_starting:
            # The first loss is measured from an arbitrary start, so it cannot show convergence.
            progress.step(f"Round {rounds}")
            rings = find_rings(parts, fields, learners) if rounds == 1 else defences.rings
            # A vote that a ring may have won is taken again, or EM would go on from the ring's answers.
            voted = [number for number in unconverged if learners[number].starts_from_vote]
            is_starting = rounds == 1 < settings.n_iter and bool(voted) and (rings.ring != NO_RING).any()
            if is_starting:
                for number in voted:
                    learners[number] = fields[number].model.start(starts[number])
            trust = defences.form_trust if is_starting else trust_from_other_fields(fields, learners)
            defences = RunDefences(rings, trust)
        else:
            losses.append(max(loss.values()))
            progress.step(f"Round {rounds}: change {losses[-1]:.1e}")
            unconverged = [number for number in unconverged if loss[number] >= tolerances[number]]
    return Fit(fields, learners, defences, last_rounds, rounds, losses, not unconverged, min(tolerances))


def _broadcast(field: int, learner: Learner[Any, Any], defences: RunDefences) -> Broadcast[Any]:
    return Broadcast(learner.keys, learner.parameters, defences.of_field(field, learner.gold_trust))


def _e_steps(broadcasts: dict[int, Broadcast[Any]], blocks: Blocks) -> Several[Sums]:
    """Run on the executors, for each batch. `broadcasts` has the fields that take part, by number."""
    sums: list[Sums | None] = [None] * len(blocks)
    for number, broadcast in broadcasts.items():
        if (block := blocks[number]) is not None:
            sums[number] = broadcast.bind(block).e_step()
    return Several(tuple(sums))
