"""Which column of a file or frame plays which role.

The roles are `task`, `worker`, the answer (`output`, or `rating0`, `rating1`, ...) and, where a log has
them, `embedding`, `time`, `status`, `attempt`, and `true_` before an answer's role for a platform's gold.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from hrrasa_spark.config import Settings
from hrrasa_spark.errors import InputError, suggest
from hrrasa_spark.io.platforms import PLATFORMS, Platform

_USUAL = {"task": ("task",), "worker": ("worker",), "output": ("output", "text"), "embedding": ("embedding",)}
_MOST_LISTED = 60


def answer_roles(settings: Settings) -> list[str]:
    return [f"rating{i}" for i in range(len(settings.ratings))] or ["output"]


def dimensions(settings: Settings) -> list[str]:
    """The ratings' names in a result: the columns' own, without a platform's prefix or a *."""
    prefixes = "|".join(re.escape(platform.prefix) for platform in PLATFORMS if platform.prefix)
    return [re.sub(rf"^(?:{prefixes})|[_.-]?\*", "", name) for name in settings.ratings]


def folded(name: str) -> str:
    return name.strip().casefold()


def items(pattern: str, columns: Iterable[str]) -> dict[str, str]:
    """The columns that a name with a * matches, by what the * stands for."""
    before, _, after = map(re.escape, pattern.strip().partition("*"))
    matches = ((re.fullmatch(f"{before}(.+){after}", name.strip(), re.I), name) for name in columns)
    return {match[1]: name for match, name in matches if match}


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str]  # by role; a name with a * has one column for each item of a row
    platform: Platform | None = None
    more_task_columns: tuple[str, ...] = ()  # which join the first to make the id

    @property
    def is_wide(self) -> bool:
        return any("*" in name for name in self.columns.values())

    @property
    def is_plain(self) -> bool:
        """Whether renaming the columns is all that there is to do."""
        return not (self.platform or self.is_wide)

    def used(self, columns: Sequence[str]) -> list[str]:
        """Those of the columns that have a role."""
        names = {*self.columns.values(), *self.more_task_columns}
        names.update(*(items(name, columns).values() for name in list(names) if "*" in name))
        return [name for name in columns if name in names]


@dataclass(frozen=True)
class Request:
    """The roles that a caller needs, and the names that each may go by, best first."""

    names: Mapping[str, tuple[str, ...]]
    optional: tuple[str, ...] = ()
    flagged: tuple[str, ...] = ()  # roles that the user named, which a platform does not override
    settings: Settings = field(default_factory=Settings)
    is_log: bool = False
    may_lack_header: bool = False

    @classmethod
    def for_log(cls, settings: Settings) -> "Request":
        given = _given(settings)
        names = {
            role: given.get(role) or _USUAL[role] for role in ("task", "worker", *answer_roles(settings))
        }
        names |= given
        optional: tuple[str, ...] = ()
        if not (settings.ratings or settings.encoder or settings.embedding_col):
            names["embedding"], optional = _USUAL["embedding"], ("embedding",)
        return cls(names, optional, tuple(given), settings, is_log=True)

    @classmethod
    def beside_log(cls, settings: Settings, roles: Sequence[str]) -> "Request":
        """For gold and the like, whose columns may have the log's names or the usual ones."""
        given = {role: names for role, names in _given(settings).items() if "*" not in names[0]}
        usual = _USUAL | {f"rating{i}": (name,) for i, name in enumerate(dimensions(settings))}
        return cls(
            {role: given.get(role, ()) + usual[role] for role in roles}, ("embedding",), settings=settings
        )

    def recognises(self, cells: Iterable[str]) -> int:
        """How many of a line's cells are names that a header would have."""
        known = {name for names in self.names.values() for name in names}
        known.update(name for platform in PLATFORMS for name in platform.signature)
        return len(set(map(folded, known)) & set(map(folded, cells)))

    def resolve(self, columns: Sequence[str], origin: str) -> Layout:
        header = _Header(columns, origin)
        platform = next((each for each in PLATFORMS if self.is_log and header.has(each.signature)), None)
        found: dict[str, str] = {}
        more: list[str] = []
        for role, names in self.names.items():
            name = header.first(names)
            if platform and role in self.flagged:
                name = name or header.first([platform.prefix + names[0]])
            elif platform and role == "task":
                name, *more = header.task_id(platform) or [name or ""]
            elif platform and role == "worker":
                name = header.first([platform.worker])
            elif platform and role == "output":
                name = header.only_answer(platform)
            if name:
                found[role] = name
            elif role not in self.optional:
                raise header.missing(role, names, self.is_log)
        if platform:
            found = self._platform_roles(platform, header, found) | found
        return Layout(found, platform, tuple(more))

    def _platform_roles(
        self, platform: Platform, header: "_Header", found: Mapping[str, str]
    ) -> dict[str, str]:
        roles = {"time": header.first(platform.time)}
        if self.settings.platform_status:
            roles["status"] = header.first([platform.status])
            roles["attempt"] = roles["status"] and header.first([platform.attempt])
        if self.settings.platform_gold and platform.gold:
            for role in answer_roles(self.settings):
                bare = found[role].strip()[len(platform.prefix) :]
                roles[f"true_{role}"] = header.first([platform.gold.format(bare)])
        return {role: name for role, name in roles.items() if name}


def _given(settings: Settings) -> dict[str, tuple[str, ...]]:
    flags = {
        role: getattr(settings, f"{role}_col") for role in ("task", "worker", "output", "embedding", "time")
    }
    flags |= {f"rating{i}": name for i, name in enumerate(settings.ratings)}
    return {role: (name,) for role, name in flags.items() if name}


@dataclass(frozen=True)
class _Header:
    columns: Sequence[str]
    origin: str

    def first(self, names: Iterable[str]) -> str | None:
        """The first of the names that is there, exactly or but for case and stray spaces."""
        for name in names:
            if "*" in name and items(name, self.columns):
                return name
            alike = [column for column in self.columns if folded(column) == folded(name)]
            alike = [column for column in alike if column == name] or alike
            if len(alike) > 1:
                raise InputError(f"{self.origin} has {len(alike)} columns named {name!r}. Rename the others.")
            if alike:
                return alike[0]
        return None

    def has(self, names: Iterable[str]) -> bool:
        return all(self.first([name]) for name in names)

    def task_id(self, platform: Platform) -> list[str]:
        name = self.first(platform.task)
        if name and "*" in name:
            return sorted(items(name, self.columns).values(), key=folded)
        return [name] if name else []

    def only_answer(self, platform: Platform) -> str | None:
        candidates = [name for name in self.columns if re.fullmatch(platform.answers, name.strip(), re.I)]
        if len(candidates) > 1:
            raise InputError(
                f"{self.origin} is an export from {platform.name}, and its answer could be in any of "
                f"{_listed(candidates)}. Name one with --output-col, or the items of a row with a *, "
                f"as in '{platform.prefix}line*'."
            )
        # With no candidate, as where every annotation was cancelled, every answer is blank.
        return candidates[0] if candidates else self.first(_USUAL["output"]) or platform.prefix

    def missing(self, role: str, names: Sequence[str], has_flag: bool) -> InputError:
        flag = "--ratings" if role.startswith("rating") else f"--{role}-col"
        return InputError(
            f"{self.origin} has no column {' or '.join(map(repr, dict.fromkeys(names)))}."
            f"{suggest(names[0], self.columns)} Its columns are {_listed(self.columns)}."
            + (f" Name the right one with {flag}." if has_flag else "")
        )


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:_MOST_LISTED]) or "none"
    return shown + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")
