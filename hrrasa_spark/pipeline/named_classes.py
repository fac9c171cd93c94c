"""Finding the class that a user names in `min_recall`, as `CLASS` or as `FIELD:CLASS`."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import find
from hrrasa_spark.core.errors import SettingsError, suggest
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.class_list import HasClasses
from hrrasa_spark.fields.field import Field
from hrrasa_spark.readers.columns.header import listed


def refuse_recall_without_classes(settings: Settings, fields: Sequence[Field]) -> None:
    """Refuse, before the log is read, a limit on recall where no field can have classes."""
    if settings.min_recall and not any(isinstance(field.parser, HasClasses) for field in fields):
        raise SettingsError("min_recall is for labels and sets. Name one with fields, as in label:label.")


def named_class(name: str, fields: Sequence[Field]) -> tuple[Field, int]:
    """Return the field and the number of a class. The parsers must be settled.

    Raises:
        SettingsError: No field has the class, or several have.
    """
    parsers = {field.name: field.parser for field in fields if isinstance(field.parser, HasClasses)}
    # A class may have a colon in its own name, so both readings are tried.
    in_named_field = {
        field: name[len(field) + 1 :] for field in parsers if name.lower().startswith(f"{field.lower()}:")
    }
    for reading in (in_named_field, dict.fromkeys(parsers, name)):
        numbers = {field: _number_of(label.strip(), parsers[field]) for field, label in reading.items()}
        found = [field for field in fields if numbers.get(field.name, -1) >= 0]
        if len(found) == 1:
            return found[0], numbers[found[0].name]
        if found:
            raise SettingsError(
                f"min_recall names {name!r}, which is a class of {listed([each.name for each in found])}. "
                f"Name the field too, as in {found[0].name}:{name}=0.9."
            )
    raise SettingsError(f"min_recall names {name!r}, which is no class in the log.{_hint(name, parsers)}")


def _number_of(label: str, parser: HasClasses) -> int:
    keys = parser.known_class_keys
    return -1 if keys is None else int(find(keys, parser.class_keys(pa.array([label])))[0])


def _hint(name: str, parsers: Mapping[str, HasClasses]) -> str:
    plain, with_field = [], []
    for field, parser in parsers.items():
        if parser.known_class_keys is None:
            return f" {field} has over {limits.CLASSES:,} labels, which is the limit for recall."
        labels = sorted(cells.as_text(parser.class_names()).drop_null().to_pylist())
        plain += labels
        with_field += [f"{field}:{label}" for label in labels]
    if ":" in name and (near := suggest(name, plain + with_field)):
        return near
    return suggest(name, plain) or f" Its classes are {listed(with_field if len(parsers) > 1 else plain)}."
