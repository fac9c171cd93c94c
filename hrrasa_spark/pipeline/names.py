"""A run's fields, and the names that their columns have in a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.kinds import fields_of
from hrrasa_spark.fields.layout import Columns, Estimated
from hrrasa_spark.readers.columns.request import result_name
from hrrasa_spark.storage.manifest import Manifest

# These settings decide which fields a result has, and how their values are read and compared.
_SHAPING_SETTINGS = (
    "task_col",
    "output_col",
    "ratings",
    "fields",
    "date_order",
    "method",
    "clean",
    "fuse",
    "min_correlation",
    "decimal",
)


def fields_for(settings: Settings) -> list[Field]:
    return fields_of(settings, result_name)


def settings_in(manifest: Manifest) -> Settings:
    """Rebuild the settings that shaped a result's fields. Some of the others are stored only by name."""
    return Settings(**{name: manifest["settings"][name] for name in _SHAPING_SETTINGS})


def fields_in(manifest: Manifest) -> list[Field]:
    return fields_for(settings_in(manifest))


def unaided(role: str) -> str:
    """Return the role of the result that a gold task would have got had its answer not been known."""
    return f"{role}_unaided"


@dataclass(frozen=True)
class Names:
    """Names the columns of a result.

    An answer's column keeps the name that the user gave it. If that is also the name of a column that the
    run adds, such as `confidence`, the added column gets a trailing `_`.
    """

    fields: Sequence[Field]

    def added(self, name: str) -> str:
        """Name a column that the run adds."""
        return f"{name}_" if name.lower() in self._answer_names else name

    def of(self, field: Field, role: str) -> str:
        """Name a field's column. The role `field0_low` is named after its answer, as in `stars_low`."""
        answer_names = field.parser.names
        if role in answer_names:
            return answer_names[role]
        answer, _, suffix = role.partition("_")
        return self.added(
            f"{answer_names[answer]}_{suffix}" if answer in answer_names else field.prefix + role
        )

    def renamed(self, field: Field, columns: Mapping[str, Any]) -> Columns:
        """Rename a field's columns from their roles to their names."""
        return {self.of(field, role): column for role, column in columns.items()}

    @cached_property
    def estimated(self) -> list[tuple[Field, Estimated]]:
        """Every result whose error is estimated, with its field."""
        return [(field, column) for field in self.fields for column in field.model.layout.estimated]

    @cached_property
    def leading_fields(self) -> list[Field]:
        """The fields whose errors stand for a whole task: those whose errors are shares, if there are any.

        Shares can be compared with each other, and an error in a column's own units cannot.
        """
        return [field for field in self.fields if field.metric.scale.is_bounded] or list(self.fields)

    @cached_property
    def leading(self) -> list[str]:
        """The names of the estimated results of those fields."""
        return [column.name for field in self.leading_fields for column in field.model.layout.estimated]

    @cached_property
    def _answer_names(self) -> set[str]:
        return {name.lower() for field in self.fields for name in field.parser.names.values()}
