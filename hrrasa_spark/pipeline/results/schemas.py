"""The columns of a result's tables, in their order and with their types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa

from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.layout import CONFIDENCE, EXPECTED_ERROR
from hrrasa_spark.pipeline.intake.read import PackedLog
from hrrasa_spark.pipeline.mode import Mode
from hrrasa_spark.pipeline.names import Names, unaided
from hrrasa_spark.readers.columns.request import result_name

Types = dict[str, pa.DataType]


@dataclass(frozen=True)
class Schemas(Names):
    """The schema of each table that is made a batch at a time.

    Attributes:
        log: The log's columns, by role. Ids keep the types that they have there.
        kept: The names of the tasks' own columns that are carried to `tasks`, by role.
    """

    log: pa.Schema
    kept: Mapping[str, str]
    mode: Mode
    has_gold: bool

    @classmethod
    def for_log(cls, packed: PackedLog, settings: Settings, mode: Mode) -> Self:
        kept = _kept_names(settings, packed.schema)
        return cls(packed.fields, packed.schema, kept, mode, has_gold=packed.counts.gold_tasks > 0)

    def of(self, field: Field, role: str) -> str:
        name = super().of(field, role)
        return self._yielding(name) if role in field.model.layout.yields_to_kept else name

    @cached_property
    def doubt(self) -> str:
        """The name of the column that says why a task is in doubt."""
        return self._yielding("doubt")

    def _yielding(self, name: str) -> str:
        """Add `_` to a name for as long as an answer or a kept column has it."""
        taken = self._answer_names | {kept.lower() for kept in self.kept.values()}
        while name.lower() in taken:
            name += "_"
        return name

    @cached_property
    def tasks(self) -> pa.Schema:
        kept = {name: self.log.field(role).type for role, name in self.kept.items()}
        return pa.schema(self._ids("task") | kept | self.decided_types)

    @cached_property
    def decided_types(self) -> Types:
        """The columns that the run gives `tasks`: the results, then how sure they are, then the rest."""
        results: Types = {}
        details: Types = {}
        for field in self.fields:
            layout = field.model.layout
            delivered = {role: layout.task_types[role] for role in layout.delivered}
            results |= self.renamed(
                field, delivered | self._ids("worker") if layout.names_winner else delivered
            )
            details |= self.renamed(field, layout.task_types)
            if self.mode.estimates_errors:
                details |= self.renamed(field, {column.error: pa.float64() for column in layout.estimated})
                if self.has_gold:
                    details |= self.renamed(field, {unaided(role): kind for role, kind in delivered.items()})

        overall = {"n_answers": pa.int64(), CONFIDENCE: pa.float64()}
        if self.mode.estimates_errors:
            overall[EXPECTED_ERROR] = pa.float64()
        overall["is_gold"] = pa.bool_()
        doubt = {self.doubt: pa.string()} if self.mode.estimates_errors else {}
        return results | self._added(overall) | doubt | details | self._ids("row")

    @cached_property
    def answers(self) -> pa.Schema:
        types = self._ids("task", "worker") | self._added(self._ids("assignment"))
        for field in self.fields:
            types |= self.renamed(field, field.model.layout.answer_types)
            if self.mode.estimates_errors:
                types[self.of(field, "error")] = pa.float64()
        if "time" in self.log.names:
            types[self.added("time")] = pa.string()
        types |= self._added({"is_gold": pa.bool_(), "is_earlier": pa.bool_()})
        return pa.schema(types | self._ids("row"))

    @cached_property
    def rejected(self) -> pa.Schema:
        """A rejected answer is kept as text, since it may not be a valid value."""
        why = self._added(dict.fromkeys(("reason", "detail", "source"), pa.string()))
        ids = self._ids("task", "worker") | self._added(self._ids("assignment"))
        answers = {name: pa.string() for field in self.fields for name in field.parser.names.values()}
        return pa.schema(why | ids | answers)

    @cached_property
    def known_answers(self) -> pa.Schema:
        return pa.schema(map(self.tasks.field, ["task", *(column.name for _, column in self.estimated)]))

    def _added(self, types: Types) -> Types:
        return {self.added(name): kind for name, kind in types.items()}

    def _ids(self, *roles: str) -> Types:
        """Return the types of those of these columns that the log has."""
        return {role: self.log.field(role).type for role in roles if role in self.log.names}


def refuse_taken_names(fields: Sequence[Field], log: pa.Schema, settings: Settings, mode: Mode) -> None:
    """Refuse to carry a column to `tasks` under a name that the run may give one of its own."""
    schemas = Schemas(fields, log, _kept_names(settings, log), mode, has_gold=True)
    taken = {name.lower() for name in ("task", *schemas.decided_types)}
    if clashing := taken & {name.lower() for name in schemas.kept.values()}:
        raise SettingsError(
            f"The column {min(clashing)!r} cannot be kept, since the tasks table has one. Rename it."
        )


def _kept_names(settings: Settings, log: pa.Schema) -> dict[str, str]:
    names = kept_names(settings.task_col, settings.keep_cols)
    return {role: name for role, name in names.items() if role in log.names}


def kept_names(task_col: str | None, keep_cols: Sequence[str]) -> dict[str, str]:
    """Name the columns that make up a task's id, if there are several, and then those of `keep_cols`."""
    id_columns = [name.strip() for name in (task_col or "").split(",")]
    names = {f"part{number}": "task_" if name == "task" else name for number, name in enumerate(id_columns)}
    names = names if len(names) > 1 else {}
    names |= {f"keep{number}": name for number, name in enumerate(keep_cols)}
    return {role: result_name(name) for role, name in names.items()}
