"""Finding the columns that a run needs among those that a file or frame has."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hrrasa_spark.core.settings import KINDS, Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers.columns.header import Header, Kinds, refusal
from hrrasa_spark.readers.columns.mapping import FILE, ColumnMapping, folded
from hrrasa_spark.readers.platforms.known import PLATFORMS
from hrrasa_spark.readers.platforms.platform import Platform

_IDS = ("task", "worker", "time")
_NEVER_ITEMS = ("", "timestamp", "email address", "username", FILE)  # what Google Forms adds to a sheet


def result_name(column: str) -> str:
    """A column's name in a result: its own, without a platform's prefix or a *."""
    prefixes = "|".join(re.escape(prefix) for platform in PLATFORMS for prefix in platform.prefixes)
    return re.sub(rf"^(?:{prefixes})|[_.-]?\*", "", column) or "value"


def id_inputs(settings: Settings, *roles: str) -> list[Input]:
    return [Input(role, getattr(settings, f"{role}_col"), (role,), f"--{role}-col") for role in roles]


@dataclass(frozen=True)
class ColumnRequest:
    """The columns that a caller needs."""

    inputs: Sequence[Input]
    settings: Settings = field(default_factory=Settings)
    is_log: bool = False  # only a log is filtered by `where`, and can be a platform's export
    may_lack_header: bool = False

    @classmethod
    def for_log(cls, settings: Settings, fields: Sequence[Field]) -> "ColumnRequest":
        ids = ["task", *["worker"] * (not settings.anonymous), *["time"] * bool(settings.time_col)]
        kept = [Input(f"keep{i}", name, (), "--keep-cols") for i, name in enumerate(settings.keep_cols)]
        answers = [each for one in fields for each in one.inputs]
        return cls([*id_inputs(settings, *ids), *kept, *answers], settings, is_log=True)

    @classmethod
    def beside_log(cls, settings: Settings, inputs: Sequence[Input]) -> "ColumnRequest":
        """For gold and the like, whose columns may have the log's names or the usual ones."""

        def either(each: Input) -> Input:
            given = (each.given,) if each.given and (each.holds == "options" or "*" not in each.given) else ()
            # Of a form, gold may have only some fields. One field may go by the usual name for an answer.
            is_in_form = each.flag == "--fields"
            usual = (
                given + each.usual + (("output", "truth") if is_in_form and len(settings.fields) == 1 else ())
            )
            return replace(
                each,
                given=None,
                usual=usual,
                is_optional=each.is_optional or (is_in_form and len(settings.fields) > 1),
            )

        return cls(list(map(either, inputs)), settings)

    @property
    def where(self) -> str | None:
        return self.settings.where if self.is_log else None

    def recognises(self, cells: Iterable[str]) -> int:
        """How many of a line's cells are names that a header would have."""
        known = {part for each in self.inputs for name in each.names for part in (name, *name.split(","))}
        known.update(name for platform in PLATFORMS for name in platform.signature if name != "id")
        return len(set(map(folded, known)) & set(map(folded, cells)))

    def resolve(self, columns: Sequence[str], origin: str, kinds: Kinds | None = None) -> ColumnMapping:
        header = Header(columns, origin, kinds or {}, self.is_log)
        platform, single, patterns, options = header.platform, {}, {}, {}
        more: list[str] = []
        answers = [each for each in self.inputs if each.role not in _IDS and each.flag != "--keep-cols"]
        for wanted in self.inputs:
            names = header.find(wanted)
            if names:
                single[wanted.role], *rest = names
                more += rest
            elif wanted.holds == "options" and (ticks := header.options(wanted)):
                options[wanted.role] = ticks
            elif pattern := header.pattern(wanted):
                patterns[wanted.role] = pattern
            elif not (wanted.is_optional or self._lacks_tasks(wanted, header, answers)):
                raise header.missing(wanted)
        for name in (single[each.role] for each in answers if each.role in single):
            if (kind := header.kinds.get(name)) and kind not in KINDS:
                raise refusal(name, kind)
        if self.is_log and more and self.settings.task_col:
            single |= {f"part{i}": name for i, name in enumerate([single["task"], *more])}
        if platform:
            single = (
                self._platform_roles(platform, header, single, answers, [single.get("task"), *more]) | single
            )

        numeric = [each.role for each in answers if each.holds == "numbers"]
        no_items = {*single.values(), *more, *(name for name in columns if folded(name) in _NEVER_ITEMS)}
        if platform and "task" not in {*single, *patterns}:
            no_items |= set(columns) - set(header.candidates())
        mapping = ColumnMapping(
            single,
            platform,
            patterns,
            options,
            tuple(more),
            tuple(each.role for each in answers),
            (*numeric, *(f"true_{role}" for role in numeric)),
            frozenset(no_items),
            self.is_log and self.settings.anonymous,
        )
        return replace(mapping, unused=tuple(sorted(set(columns) - {*mapping.used(columns), FILE})))

    def _lacks_tasks(self, wanted: Input, header: Header, answers: Sequence[Input]) -> bool:
        """Whether this is a sheet with a column for each task, which needs no task column."""
        return wanted.role == "task" and not wanted.given and any(map(header.pattern, answers))

    def _platform_roles(
        self,
        platform: Platform,
        header: Header,
        found: Mapping[str, str],
        answers: Sequence[Input],
        task: list[str | None],
    ) -> dict[str, str]:
        roles = {"time": header.first(platform.time), "assignment": header.first([platform.assignment])}
        roles["heading"] = header.first(platform.heading[:1] if platform.heading else ())
        if (section := header.first([platform.section])) not in task:
            roles["section"] = section
        if self.settings.platform_status:
            roles["status"] = header.first([platform.status])
        if self.settings.platform_gold and platform.gold:
            for role in (each.role for each in answers if each.role in found and each.holds != "vectors"):
                bare = found[role].strip()[len(platform.prefix) :]
                roles[f"true_{role}"] = header.first([platform.gold.format(bare)])
        return {role: name for role, name in roles.items() if name}
