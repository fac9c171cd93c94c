"""Refusing a history whose records mean something other than today's, and so cannot be added to them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.learner import Statistics
from hrrasa_spark.storage.manifest import Manifest

# In large batches, values that are this many times greater or smaller than the history's have another unit.
_OTHER_UNIT = 1.6
_START_AFRESH = "Use the same, or start without --history."


def signature(
    fields: Sequence[Field], statistics: Sequence[Statistics], settings: Settings
) -> dict[str, Any]:
    """Describe the models, such as their method and encoder. The manifest keeps this as `model`."""
    described: dict[str, Any] = {"method": settings.method}
    for field, own_statistics in zip(fields, statistics, strict=True):
        for name, value in field.model.signature(own_statistics).items():
            described[field.prefix + name] = value
    return described


def units(fields: Sequence[Field], statistics: Sequence[Statistics]) -> dict[str, list[float]]:
    """Measure each column in ways that grow with its unit. The manifest keeps this as `units`."""
    measures: dict[str, list[float]] = {}
    for field, own_statistics in zip(fields, statistics, strict=True):
        measures |= field.model.units(own_statistics)
    return measures


def refuse_other_model(history: Manifest, today: Mapping[str, Any]) -> None:
    """Compare the signatures where both have an entry. A form may gain a field, or lose one."""
    for name, value in today.items():
        earlier = history["model"].get(name, value)
        if earlier != value:
            raise SettingsError(
                f"The history was made with the {name.replace('_', ' ')} {earlier!r}, "
                f"and this run has {value!r}. {_START_AFRESH}"
            )


def refuse_other_settings(history: Manifest, today: Settings) -> None:
    """These settings change what counts as an error, and by how much."""
    stored = history["settings"]
    earlier = Settings(
        clean=stored["clean"], lambda_emb=stored["lambda_emb"], lambda_out=stored["lambda_out"]
    )
    if earlier.clean != today.clean or not np.allclose(earlier.lambdas, today.lambdas):
        raise SettingsError(
            f"The history was made with clean {'on' if earlier.clean else 'off'} and lambda_emb "
            f"{earlier.lambdas[0]:g}. {_START_AFRESH}"
        )
    if stored["scale"] and today.scale and tuple(stored["scale"]) != today.scale:
        low, high = stored["scale"]
        raise SettingsError(f"The history was made with the scale {low:g},{high:g}. {_START_AFRESH}")


def refuse_other_units(
    history: Manifest, today: Mapping[str, Sequence[float]], tasks: int, settings: Settings
) -> None:
    """A change of unit shows in every measure of a column at once.

    The limit is widened by exp(3 / √tasks), since a small batch may differ that much by chance. If both runs
    state their scale, `refuse_other_settings` has already compared the two.
    """
    if settings.scale and history["settings"]["scale"]:
        return
    earlier = history["units"]
    limit = _OTHER_UNIT * math.exp(3 / math.sqrt(max(min(tasks, history["counts"]["tasks"]), 1)))
    for name in sorted(today.keys() & earlier.keys()):
        factors = np.maximum(today[name], 1e-300) / np.maximum(earlier[name], 1e-300)
        if min(earlier[name]) > 0 and ((factors > limit).all() or (factors < 1 / limit).all()):
            raise SettingsError(
                f"The values of {name} are about {factors[-1]:.2g} times those in the history, so they "
                f"are in another unit. {_START_AFRESH}"
            )
