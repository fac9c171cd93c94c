"""From the settings to a run's fields. A new kind is named here, and in `KINDS` in core/settings.py."""

from collections.abc import Callable, Sequence

from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.date.field import date_field
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.label.field import label_field
from hrrasa_spark.fields.number.field import number_field
from hrrasa_spark.fields.rating.field import rating_field, ratings_field
from hrrasa_spark.fields.set.field import set_field
from hrrasa_spark.fields.text.field import text_field, text_log_field

# Each function makes one field of a form, given its column, its name in the result and the settings.
FIELD_MAKERS: dict[str, Callable[[Input, str, Settings], Field]] = {
    "text": text_field,
    "rating": rating_field,
    "label": label_field,
    "set": set_field,
    "number": number_field,
    "date": date_field,
}


def fields_of(settings: Settings, result_name: Callable[[str], str]) -> list[Field]:
    """Make the fields that the settings describe. `result_name` gives a column's name in the result."""
    columns = settings.ratings or [column for column, _ in settings.fields]
    names = [result_name(column) for column in columns]
    _refuse_clashing_names(names)
    if settings.ratings:
        inputs = [
            Input(f"rating{number}", column, (name,), "--ratings", "numbers")
            for number, (column, name) in enumerate(zip(columns, names, strict=True))
        ]
        return [ratings_field(inputs, settings)]
    if not settings.fields:
        return [text_log_field(settings)]
    return [
        FIELD_MAKERS[kind](Input(f"field{number}", column, (name,), "--fields"), name, settings)
        for number, ((column, kind), name) in enumerate(zip(settings.fields, names, strict=True))
    ]


def _refuse_clashing_names(names: Sequence[str]) -> None:
    """Spark ignores the case of a column's name, so names must differ by more than that."""
    every_name = [name.lower() for name in (*names, "task", "worker")]
    if len(set(every_name)) < len(every_name):
        raise SettingsError(
            f"The columns {', '.join(names)} need different names, other than task and worker."
        )
