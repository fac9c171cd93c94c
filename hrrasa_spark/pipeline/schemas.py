"""The columns of a result's tables, and their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Columns
from hrrasa_spark.readers.columns.request import result_name


@dataclass(frozen=True)
class Names:
    """An answer keeps the user's name for it, and a column of ours that has that name gets a trailing `_`."""

    fields: Sequence[Field]

    def own(self, name: str) -> str:
        return name + "_" * (name.lower() in self._theirs)

    def of(self, field: Field, role: str) -> str:
        if role in field.names:
            return field.names[role]
        answer, _, rest = role.partition("_")
        return self.own(f"{field.names[answer]}_{rest}" if answer in field.names else field.prefix + role)

    def named(self, field: Field, columns: Mapping[str, object]) -> Columns:
        return {self.of(field, role): column for role, column in columns.items()}

    @cached_property
    def leading(self) -> list[str]:
        """The columns whose errors speak for a whole task: those that are shares, if any are."""
        shares = [field for field in self.fields if field.unit.most == 1]
        return [each.name for field in shares or self.fields for each in field.assessed]

    @cached_property
    def _theirs(self) -> set[str]:
        return {name.lower() for field in self.fields for name in field.names.values()}


@dataclass(frozen=True)
class Schemas(Names):
    log: pa.Schema
    kept: Mapping[str, str]  # by role: the names of the tasks' own columns
    is_assessed: bool = True  # unlike a run for crowd-kit's classes, which estimates no errors
    has_gold: bool = False

    @cached_property
    def tasks(self) -> pa.Schema:
        """The answers come first, then how sure they are, then the rest."""
        first: Columns = {}
        rest: Columns = {}
        for field in self.fields:
            types = {role: kind or self.log.field(role).type for role, kind in field.task_types.items()}
            first |= self.named(
                field, {role: types[role] for role in (*field.delivered, "worker") if role in types}
            )
            if self.is_assessed:
                types |= {each.error: pa.float64() for each in field.assessed}
                types |= {unaided(role): types[role] for role in field.delivered if self.has_gold}
            rest |= self.named(field, types)
        sureness = dict.fromkeys(["confidence", *["expected_error"] * self.is_assessed], pa.float64())
        counts = self._own({"n_answers": pa.int64(), **sureness, "is_gold": pa.bool_()})
        ours = first | counts | rest | self._ids("row")
        kept = {name: self.log.field(role).type for role, name in self.kept.items()}
        if taken := {name.lower() for name in kept} & {name.lower() for name in ("task", *ours)}:
            raise SettingsError(
                f"The column {min(taken)!r} cannot be kept, since the tasks table has one. Rename it."
            )
        return pa.schema(self._ids("task") | kept | ours)

    @cached_property
    def answers(self) -> pa.Schema:
        error = {"error": pa.float64()} if self.is_assessed else {}
        types = {
            name: kind
            for field in self.fields
            for name, kind in self.named(field, {**field.answer_types, **error}).items()
        }
        time = {"time": pa.string()} if "time" in self.log.names else {}
        more = self._own(time | {"is_gold": pa.bool_(), "is_earlier": pa.bool_()})
        return pa.schema(
            self._ids("task", "worker") | self._own(self._ids("assignment")) | types | more | self._ids("row")
        )

    @cached_property
    def rejected(self) -> pa.Schema:
        texts = self._own(dict.fromkeys(("reason", "detail", "source"), pa.string()))
        answers = (name for field in self.fields for name in field.names.values())
        return pa.schema(
            texts
            | self._ids("task", "worker")
            | self._own(self._ids("assignment"))
            | dict.fromkeys(answers, pa.string())
        )

    def _own(self, types: Mapping[str, pa.DataType]) -> dict[str, pa.DataType]:
        return {self.own(name): kind for name, kind in types.items()}

    def _ids(self, *roles: str) -> dict[str, pa.DataType]:
        return {role: self.log.field(role).type for role in roles if role in self.log.names}


def unaided(role: str) -> str:
    """The role of what a gold task would have got had its answer not been known."""
    return f"{role}_unaided"


def kept_names(settings: Settings, log: pa.Schema) -> dict[str, str]:
    """The columns of a task of several, and then those of `keep_cols`."""
    names = {f"part{i}": name.strip() for i, name in enumerate((settings.task_col or "").split(","))}
    names = {role: "task_" if name == "task" else name for role, name in names.items()}
    names |= {f"keep{i}": name for i, name in enumerate(settings.keep_cols)}
    return {role: result_name(name) for role, name in names.items() if role in log.names}
