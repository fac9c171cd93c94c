"""Which fields a log has when the user names none. readers/infer_fields.py finds the columns to go by.

Two cases need no flag: a column named `label`, and an export that states the kinds of its controls. Any other
log is taken for free text.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.settings import KINDS, Settings
from hrrasa_spark.fields.inputs import Input

# These names help to find a file's header before it is known which of them holds the answer.
ANY_ANSWER = Input("output", None, ("output", "text", "label"), "")


def has_chosen_fields(settings: Settings) -> bool:
    """Tell whether some setting names the fields, or makes sense only for free text."""
    names_columns = settings.fields or settings.ratings or settings.output_col or settings.embedding_col
    return bool(names_columns or settings.encoder or settings.method != "guarded")


def with_exported_fields(settings: Settings, stated_kinds: Mapping[str, str | None]) -> Settings:
    """Take a platform's controls as the fields, if each has a known kind and they are not just one text."""
    fields = {name: kind for name, kind in stated_kinds.items() if kind is not None and kind in KINDS}
    kinds = list(fields.values())
    has_nothing_to_fuse = settings.fuse and "text" not in kinds
    if len(fields) < len(stated_kinds) or kinds == ["text"] or has_nothing_to_fuse:
        return settings
    return replace(settings, fields=fields)


def with_label_field(settings: Settings, find_column: Callable[[str], str | None]) -> Settings:
    """Take a column named `label` as the field. `find_column` gives the log's own spelling of a name."""
    label = None if settings.fuse else find_column("label")
    if not label:
        return settings
    if text := find_column("text"):
        raise InputError(
            f"The answer could be in {label!r} or in {text!r}. "
            f"Pass --fields {label}:label or --output-col {text}."
        )
    return replace(settings, fields={label.strip(): "label"})
