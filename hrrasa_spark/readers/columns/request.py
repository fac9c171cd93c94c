"""Find the columns that a run needs among those that a file or frame has."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from hrrasa_spark.core.settings import KINDS, Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers.columns.header import ColumnKinds, Header, unsupported_kind_error
from hrrasa_spark.readers.columns.mapping import BY_PREFIX, FILE, GOLD_PREFIX, ColumnMapping, normalized_name
from hrrasa_spark.readers.platforms.known import PLATFORMS
from hrrasa_spark.readers.platforms.platform import Platform

_ID_ROLES = ("task", "worker", "time")
_CARRIED = ("--keep-cols", "--by")  # These flags name columns that are neither ids nor answers.
# No `*` matches a column without a name, those that Google Forms adds to a sheet, or the file's name.
_NEVER_ITEMS = ("", "timestamp", "email address", "username", FILE)


def result_name(column: str) -> str:
    """Return a column's name in a result, which is its own without a platform's prefix or a `*`."""
    prefixes = "|".join(re.escape(prefix) for platform in PLATFORMS for prefix in platform.prefixes)
    return re.sub(rf"^(?:{prefixes})|[_.-]?\*", "", column) or "value"


def id_inputs(settings: Settings, *roles: str) -> list[Input]:
    """Return the inputs for some of the roles `task`, `worker` and `time`."""
    given = {"task": settings.task_col, "worker": settings.worker_col, "time": settings.time_col}
    return [Input(role, given[role], (role,), f"--{role}-col") for role in roles]


@dataclass(frozen=True)
class ColumnRequest:
    """The columns that a caller needs.

    Attributes:
        inputs: The columns, each with its role.
        settings: The settings of the run.
        is_log: Whether the request is for the log. Only a log is filtered, or can be a platform's export.
        may_lack_header: Whether a text file without a header may be read as the inputs, in their order.
    """

    inputs: Sequence[Input]
    settings: Settings = field(default_factory=Settings)
    is_log: bool = False
    may_lack_header: bool = False

    @classmethod
    def for_log(cls, settings: Settings, fields: Sequence[Field]) -> "ColumnRequest":
        """Ask for the ids, the columns that the user wants kept or sliced by, and the fields' inputs."""
        id_roles = ["task"]
        if not settings.anonymous:
            id_roles.append("worker")
        if settings.time_col:
            id_roles.append("time")
        kept = [Input(f"keep{i}", name, (), "--keep-cols") for i, name in enumerate(settings.keep_cols)]
        by = [Input(f"{BY_PREFIX}{i}", name, (), "--by") for i, name in enumerate(settings.by)]
        answers = [wanted for answer_field in fields for wanted in answer_field.parser.inputs]
        return cls([*id_inputs(settings, *id_roles), *kept, *by, *answers], settings, is_log=True)

    @classmethod
    def beside_log(cls, settings: Settings, inputs: Sequence[Input]) -> "ColumnRequest":
        """Ask for the columns of gold and the like, which may have the log's names or the usual ones."""
        return cls([_for_side_file(wanted, len(settings.fields)) for wanted in inputs], settings)

    @property
    def where(self) -> str | None:
        """The SQL condition that the rows must meet, if any."""
        return self.settings.where if self.is_log else None

    def count_known_names(self, cells: Iterable[str]) -> int:
        """Count the cells of a line that are names which its header would have."""
        known = set()
        for wanted in self.inputs:
            for name in wanted.names:
                known.update([name, *name.split(",")])
        # The name `id` is too common to be a sign of a platform.
        known.update(name for platform in PLATFORMS for name in platform.signature if name != "id")
        return len(set(map(normalized_name, known)) & set(map(normalized_name, cells)))

    def resolve(self, columns: Sequence[str], origin: str, kinds: ColumnKinds | None = None) -> ColumnMapping:
        """Give each input its column or columns.

        Args:
            columns: The names of the columns that the file or frame has.
            origin: What error messages call the file or frame.
            kinds: The kind of each column, if the export states it.

        Raises:
            InputError: A column that is needed is missing, or holds something that cannot be aggregated.
        """
        header = Header(columns, origin, kinds or {}, self.is_log)
        mapping = self._match_inputs(header)
        _refuse_unsupported_kinds(mapping, header)
        roles = {**self._platform_roles(mapping, header), **mapping.columns, **self._task_parts(mapping)}
        mapping = replace(mapping, columns=roles)
        mapping = replace(mapping, reserved_columns=_reserved_columns(mapping, header))
        unused = set(columns) - {*mapping.used_columns(columns), FILE}
        return replace(mapping, unused=tuple(sorted(unused)))

    @property
    def _answer_inputs(self) -> list[Input]:
        return [each for each in self.inputs if each.role not in _ID_ROLES and each.flag not in _CARRIED]

    def _match_inputs(self, header: Header) -> ColumnMapping:
        """Match each input to one column, or else to check boxes, or else to a pattern."""
        columns: dict[str, str] = {}
        check_boxes: dict[str, dict[str, str]] = {}
        patterns: dict[str, str] = {}
        more_task_columns: list[str] = []
        for wanted in self.inputs:
            if names := header.find(wanted):
                columns[wanted.role] = names[0]
                more_task_columns += names[1:]
            elif wanted.holds == "options" and (boxes := header.find_check_boxes(wanted)):
                check_boxes[wanted.role] = boxes
            elif pattern := header.find_pattern(wanted):
                patterns[wanted.role] = pattern
            elif not self._may_be_missing(wanted, header):
                raise header.missing_column_error(wanted)

        answers = self._answer_inputs
        number_roles = [wanted.role for wanted in answers if wanted.holds == "numbers"]
        return ColumnMapping(
            columns=columns,
            platform=header.platform,
            patterns=patterns,
            check_boxes=check_boxes,
            more_task_columns=tuple(more_task_columns),
            answer_roles=tuple(wanted.role for wanted in answers),
            number_roles=(*number_roles, *(GOLD_PREFIX + role for role in number_roles)),
            vector_roles=tuple(wanted.role for wanted in answers if wanted.holds == "vectors"),
            is_anonymous=self.is_log and self.settings.anonymous,
        )

    def _may_be_missing(self, wanted: Input, header: Header) -> bool:
        """Tell whether an input is optional. A sheet with a column for each task needs no task column."""
        if wanted.is_optional:
            return True
        is_unnamed_task = wanted.role == "task" and not wanted.given
        return is_unnamed_task and any(map(header.find_pattern, self._answer_inputs))

    def _task_parts(self, mapping: ColumnMapping) -> dict[str, str]:
        """Give a role to each column that the user joined into a task's id, so that results can show it."""
        if not (self.is_log and mapping.more_task_columns and self.settings.task_col):
            return {}
        parts = [mapping.columns["task"], *mapping.more_task_columns]
        return {f"part{i}": name for i, name in enumerate(parts)}

    def _platform_roles(self, mapping: ColumnMapping, header: Header) -> dict[str, str]:
        """Find the columns that an export has beside those that were asked for."""
        platform = header.platform
        if platform is None:
            return {}
        roles = {"time": header.first(platform.time), "assignment": header.first([platform.assignment])}
        if platform.heading:
            roles["heading"] = header.first([platform.heading.column])
        section = header.first([platform.section])
        if section not in (mapping.columns.get("task"), *mapping.more_task_columns):
            roles["section"] = section
        if self.settings.platform_status:
            roles["status"] = header.first([platform.status])
        if self.settings.platform_gold:
            roles |= _gold_roles(platform, mapping, header)
        return {role: name for role, name in roles.items() if name}


def _for_side_file(wanted: Input, form_size: int) -> Input:
    """Relax an input of the log for a file such as gold. `form_size` is the number of names in `--fields`."""
    names = wanted.usual
    # Gold has a row for each task, so a `*` means something there only if it stands for check boxes.
    if wanted.given and (wanted.holds == "options" or "*" not in wanted.given):
        names = (wanted.given, *names)
    is_in_form = wanted.flag == "--fields"
    if is_in_form and form_size == 1:
        names = (*names, "output", "truth")
    # Gold may give only some of the fields of a form.
    is_optional = wanted.is_optional or (is_in_form and form_size > 1)
    return replace(wanted, given=None, usual=names, is_optional=is_optional)


def _refuse_unsupported_kinds(mapping: ColumnMapping, header: Header) -> None:
    for role in mapping.answer_roles:
        if role in mapping.columns:
            name = mapping.columns[role]
            kind = header.kinds.get(name)
            if kind and kind not in KINDS:
                raise unsupported_kind_error(name, kind)


def _gold_roles(platform: Platform, mapping: ColumnMapping, header: Header) -> dict[str, str | None]:
    """Look for the column in which the platform gives the right value of each answer."""
    if not platform.gold_name:
        return {}
    roles = {}
    for role in mapping.answer_roles:
        if role in mapping.columns and role not in mapping.vector_roles:
            unprefixed = mapping.columns[role].strip()[len(platform.answer_prefix) :]
            roles[GOLD_PREFIX + role] = header.first([platform.gold_name.format(unprefixed)])
    return roles


def _reserved_columns(mapping: ColumnMapping, header: Header) -> frozenset[str]:
    """Return the columns that no `*` may match, because they hold something other than an item's answer."""
    reserved = {*mapping.columns.values(), *mapping.more_task_columns}
    reserved.update(name for name in header.columns if normalized_name(name) in _NEVER_ITEMS)
    has_task_column = "task" in mapping.columns or "task" in mapping.patterns
    if header.platform and not has_task_column:
        # Every column that a `*` matches will be a task, so it must not match the platform's own columns.
        reserved |= set(header.columns) - set(header.answer_candidates())
    return frozenset(reserved)
