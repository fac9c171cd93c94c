"""From the settings to a run's fields. A new kind is added here, and to `settings.KINDS`."""

from collections.abc import Callable
from dataclasses import replace

from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.date.field import Date
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.label.field import Label
from hrrasa_spark.fields.number.field import Number
from hrrasa_spark.fields.rating.field import Ratings
from hrrasa_spark.fields.set.field import Set
from hrrasa_spark.fields.text.field import Text


def fields_of(settings: Settings, result_name: Callable[[str], str]) -> list[Field]:
    """`result_name` gives the name that a column of the log has in a result."""
    given = settings.ratings or [column for column, _ in settings.fields]
    names = list(map(result_name, given))
    if len({name.lower() for name in (*names, "task", "worker")}) < len(names) + 2:
        raise SettingsError(
            f"The columns {', '.join(names)} need different names, other than task and worker."
        )
    if settings.ratings:
        columns = (
            Input(f"rating{i}", each, (names[i],), "--ratings", "numbers") for i, each in enumerate(given)
        )
        return [Ratings.of(settings, tuple(columns))]
    return [
        _field(kind, Input(f"field{i}", column, (names[i],), "--fields"), names[i], settings)
        for i, (column, kind) in enumerate(settings.fields)
    ] or [Text.of(settings)]


def _field(kind: str, column: Input, name: str, settings: Settings) -> Field:
    prefix = f"{name}_"
    if kind == "text":
        has_blanks = len(settings.fields) > 1 or settings.blank == "answer"
        return replace(
            Text.of(settings), column=column, embedding=None, name=name, prefix=prefix, has_blanks=has_blanks
        )
    if kind == "rating":
        return replace(Ratings.of(settings, (replace(column, holds="numbers"),)), name=name, prefix=prefix)
    if settings.method != "guarded":
        raise SettingsError(f"The method {settings.method} is for text and ratings, and {name} is a {kind}.")
    if kind == "label":
        return Label(column, name, prefix, clean=settings.clean, shows_probabilities=settings.probabilities)
    if kind == "set":
        return Set(replace(column, holds="options"), name, prefix, clean=settings.clean)
    if kind == "number":
        return Number(replace(column, holds="numbers"), name, prefix, decimal=settings.decimal)
    return Date(column, name, prefix, order=settings.date_order)
