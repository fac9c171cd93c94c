"""The columns that a file or frame has, and the ways in which a name can match them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from hrrasa_spark.core.errors import InputError, suggest
from hrrasa_spark.core.settings import KINDS
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers.columns.mapping import FILE, folded, items
from hrrasa_spark.readers.platforms.known import PLATFORMS
from hrrasa_spark.readers.platforms.platform import Platform

Kinds = Mapping[str, str | None]  # every column, with the kind of its control where an export says

_MOST_LISTED = 60


class Header:
    def __init__(self, columns: Sequence[str], origin: str, kinds: Kinds, is_log: bool) -> None:
        self.columns, self.origin, self.kinds, self.is_log = columns, origin, kinds, is_log
        exports = (
            each for each in PLATFORMS if is_log and all(self.first([name]) for name in each.signature)
        )
        self.platform = next(exports, None)

    def first(self, names: Iterable[str]) -> str | None:
        """The first of the names that is there, exactly or but for case and stray spaces."""
        for name in filter(None, names):
            alike = [column for column in self.columns if folded(column) == folded(name)]
            alike = [column for column in alike if column == name] or alike
            if len(alike) > 1:
                raise InputError(f"{self.origin} has {len(alike)} columns named {name!r}. Rename the others.")
            if alike:
                return alike[0]
        return None

    def find(self, wanted: Input) -> list[str]:
        """One column, or several that make a task's id. The user's own names win over a platform's."""
        platform = None if wanted.given else self.platform
        # An export's `text` is what the workers were shown.
        for name in wanted.names[:1] if platform else wanted.names:
            if found := self.first(self._spellings(name) if wanted.given else [name]):
                return [found]
            parts = [self.first(self._spellings(part)) for part in name.split(",")]
            if wanted.role == "task" and all(parts):
                return list(filter(None, parts))
        if platform is None or wanted.is_optional:
            return []
        if wanted.role == "task":
            joined = (
                sorted(items(name, self.columns).values(), key=folded)
                for name in platform.task
                if "*" in name
            )
            return list(filter(None, [self.first(platform.task)])) or next(joined, [])
        if wanted.role == "worker":
            return list(filter(None, [self.first(platform.worker)]))
        return [self._only_answer(platform, wanted.usual)]

    def pattern(self, wanted: Input) -> str | None:
        names = self._spellings(wanted.given or "") if wanted.holds != "options" else []
        return next((name for name in names if "*" in name and items(name, self.columns)), None)

    def options(self, wanted: Input) -> dict[str, str]:
        """By option, a set's true/false columns: `boxes.paid` or `boxes_paid` for `boxes`."""
        names = (spelling for name in wanted.names for spelling in self._spellings(name))
        patterns = (name if "*" in name else f"{name}{mark}*" for name in names for mark in "._:/ ")
        return next(filter(None, (items(pattern, self.columns) for pattern in patterns)), {})

    def candidates(self) -> list[str]:
        """The columns of an export that may hold an answer. One that cannot be used comes only alone."""
        assert self.platform
        found = [
            name for name in self.columns if re.fullmatch(self.platform.answers, name.strip(), re.I | re.S)
        ]
        found = [name for name in found if name != FILE]
        if self.kinds.get(self.platform.status):
            return [self.platform.status]
        return [name for name in found if self.kinds.get(name) in (None, *KINDS)] or found[:1]

    def missing(self, wanted: Input) -> InputError:
        names = wanted.names
        if wanted.role == "task" and "," in names[0]:
            names = tuple(part for part in names[0].split(",") if not self.first(self._spellings(part)))[:1]
        hints = {
            "worker": f", or pass --anonymous if there is none, or --worker-col {FILE} for a file each",
            "task": ", or if each task has a column of its own, name those with a *, as in --output-col 'Q*'",
        }
        return InputError(
            f"{self.origin} has no column {' or '.join(map(repr, dict.fromkeys(names)))}."
            f"{suggest(names[0], self.columns)} Its columns are {listed(self.columns)}."
            + (f" Name the right one with {wanted.flag}{hints.get(wanted.role, '')}." if self.is_log else "")
        )

    def _spellings(self, name: str) -> list[str]:
        return [prefix + name.strip() for prefix in ("", *(self.platform.prefixes if self.platform else ()))]

    def _only_answer(self, platform: Platform, usual: Sequence[str]) -> str:
        if len(candidates := self.candidates()) > 1:
            raise InputError(
                f"{self.origin} is an export from {platform.name}, and its answer could be in any of "
                f"{listed(candidates)}. Name them with --fields, one with --output-col, or the items of a "
                f"row with a *, as in '{platform.prefix}line*'."
            )
        # With no candidate, as where every annotation was cancelled, every answer is blank.
        return candidates[0] if candidates else self.first(usual) or platform.prefix or usual[0]


def listed(names: Sequence[str]) -> str:
    names = [name for name in names if name != FILE]
    shown = ", ".join(f"{name!r:.60}" for name in names[:_MOST_LISTED]) or "none"
    return shown + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")


def refusal(name: str, kind: str) -> InputError:
    return InputError(
        f"{name!r} holds {kind}, which cannot be aggregated. This takes text, ratings, "
        "choices, numbers and dates that are given for a whole task."
    )
