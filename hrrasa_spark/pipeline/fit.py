"""The driver loop: broadcast the workers' parameters, reduce the sums by worker, update, and again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Bundle
from hrrasa_spark.engines.engine import Parts
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.field import Field, WorkerModel
from hrrasa_spark.pipeline.pack import Blocks
from hrrasa_spark.pipeline.rings import Rings, find_rings
from hrrasa_spark.pipeline.standing import trust_from_other_fields


@dataclass(frozen=True)
class Fit:
    parameters: list[Parameters]  # by field
    rings: Rings
    rounds: int
    losses: list[float]  # from the second round on, of the field that moved most
    converged: bool
    tolerance: float  # the strictest of the fields'
    last: dict[int, tuple[Parameters, Any]]  # by field: what its last round was told, and what it summed
    trust: dict[int, Array]  # by field: from the form's other fields


def fit(blocks: Parts, fields: Sequence[Field], models: Sequence[WorkerModel], settings: Settings) -> Fit:
    """Update the models, which are by field. One that has converged costs nothing more."""
    moving = {number: model for number, model in enumerate(models) if model.has_evidence}
    tolerances = [model.tolerance if settings.tol is None else settings.tol for model in models]
    rounds, losses, rings = 0, [], Rings.none(models[0].parameters.keys)
    trust: dict[int, Array] = {}
    last: dict[int, tuple[Parameters, Any]] = {}

    def told(number: int) -> Parameters:
        return defended(models[number].parameters, number, rings, trust)

    while moving and rounds < settings.n_iter:
        parameters = {number: told(number) for number in moving}
        sums = blocks.reduce(partial(_round, parameters), "blocks")
        last |= {number: (parameters[number], sums[number]) for number in moving}
        loss = {number: model.update(sums[number]) for number, model in moving.items()}
        rounds += 1
        if rounds > 1:
            losses.append(max(loss.values()))
            moving = {
                number: model
                for number, model in moving.items()
                if loss[number] >= tolerances[number] and rounds != model.most_rounds
            }
        progress.step(f"Round {rounds}" + (f": loss {losses[-1]:.1e}" if losses else ""))
        if rounds == 1:  # by now a model knows how its workers lean, which is no sign of copying
            rings = find_rings(blocks, fields, [model.parameters for model in models])
            trust = trust_from_other_fields(fields, models)
    final = list(map(told, range(len(models))))
    return Fit(final, rings, rounds, losses, not moving, min(tolerances), last, trust)


def defended(parameters: Parameters, number: int, rings: Rings, trust: Mapping[int, Array]) -> Parameters:
    """A field's own parameters, with what is known of its workers from elsewhere."""
    parameters = rings.added_to(parameters, number)
    if number not in trust:
        return parameters
    return parameters.plus(
        Parameters(parameters.keys, {"trust": parameters.by_worker.get("trust", 1) * trust[number]})
    )


def _round(parameters: Mapping[int, Parameters], blocks: Blocks) -> Bundle:
    return Bundle(
        {
            number: block.round(parameters[number].of(block.keys))
            for number, block in blocks.items()
            if number in parameters
        }
    )
