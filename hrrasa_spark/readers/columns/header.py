"""The column names of a file or frame, and the ways in which a wanted name can match them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from hrrasa_spark.core.errors import InputError, suggest
from hrrasa_spark.core.settings import KINDS
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers.columns.mapping import FILE, normalized_name, wildcard_matches
from hrrasa_spark.readers.platforms.known import PLATFORMS
from hrrasa_spark.readers.platforms.platform import Platform

# This gives each column the kind of its `Control`, or None where the export does not say.
ColumnKinds = Mapping[str, str | None]

# An error message lists no more columns than this, so that it stays readable for a wide table.
_MOST_LISTED = 60
# One of these separates a question from an option in the name of a check box, as in `boxes.paid`.
_OPTION_SEPARATORS = "._:/ "
_OTHER_REMEDIES = {
    "worker": f", or pass --anonymous if there is none, or --worker-col {FILE} for a file each",
    "task": ", or if each task has a column of its own, name those with a *, as in --output-col 'Q*'",
}


class Header:
    """The columns of one file or frame.

    Attributes:
        columns: The columns' names.
        origin: What error messages call the file or frame.
        kinds: The kind of each column, as far as an export states it.
        is_log: Whether this is the log, as opposed to a file that goes with it, such as gold.
        platform: The platform whose export these columns are. Only a log can be an export.
    """

    def __init__(self, columns: Sequence[str], origin: str, kinds: ColumnKinds, is_log: bool) -> None:
        self.columns = columns
        self.origin = origin
        self.kinds = kinds
        self.is_log = is_log
        self.platform = self._recognised_platform() if is_log else None

    def first(self, names: Iterable[str | None]) -> str | None:
        """Return the column for the first of these names that has one.

        An exact match wins over one that differs in case or in surrounding spaces.

        Raises:
            InputError: Several columns match a name equally well.
        """
        for name in filter(None, names):
            similar = [column for column in self.columns if normalized_name(column) == normalized_name(name)]
            matches = [column for column in similar if column == name] or similar
            if len(matches) > 1:
                raise InputError(
                    f"{self.origin} has {len(matches)} columns named {name!r}. Rename the others."
                )
            if matches:
                return matches[0]
        return None

    def find(self, wanted: Input) -> list[str]:
        """Return the column for an input, or the several columns that make a task's id, or none.

        A name that the user gave wins over the platform's own.
        """
        platform = None if wanted.given else self.platform
        # In an export, a second choice such as `text` is what the workers were shown, and not their answer.
        names = wanted.names[:1] if platform else wanted.names
        for name in names:
            if found := self._find_by_name(wanted, name):
                return found
        if platform is None or wanted.is_optional:
            return []
        return self._find_in_export(wanted, platform)

    def find_pattern(self, wanted: Input) -> str | None:
        """Return the user's name with a `*`, prefixed if need be, if it matches any column."""
        if wanted.holds == "options":
            return None
        for spelling in self._spellings(wanted.given or ""):
            if "*" in spelling and wildcard_matches(spelling, self.columns):
                return spelling
        return None

    def find_check_boxes(self, wanted: Input) -> dict[str, str]:
        """Return true/false columns by option, such as `boxes.paid` or `boxes_paid` for the name `boxes`."""
        spellings = [spelling for name in wanted.names for spelling in self._spellings(name)]
        for spelling in spellings:
            for separator in _OPTION_SEPARATORS:
                pattern = spelling if "*" in spelling else f"{spelling}{separator}*"
                if matches := wildcard_matches(pattern, self.columns):
                    return matches
        return {}

    def answer_candidates(self) -> list[str]:
        """Return the columns of an export that may hold an answer.

        A column that cannot be aggregated, such as one of drawings, is returned only if there is no other, so
        that the user is told why it is refused.
        """
        assert self.platform
        status = self.platform.status
        if status and self.kinds.get(status):
            return [status]  # In Prodigy's binary recipes, the status is itself the answer.
        regex = re.compile(self.platform.answer_regex, re.IGNORECASE | re.DOTALL)
        candidates = [name for name in self.columns if name != FILE and regex.fullmatch(name.strip())]
        usable = [name for name in candidates if self.kinds.get(name) in (None, *KINDS)]
        return usable or candidates[:1]

    def missing_column_error(self, wanted: Input) -> InputError:
        names = wanted.names
        if wanted.role == "task" and "," in names[0]:
            missing_parts = [part for part in names[0].split(",") if not self.first(self._spellings(part))]
            names = tuple(missing_parts[:1])
        message = (
            f"{self.origin} has no column {' or '.join(map(repr, dict.fromkeys(names)))}."
            f"{suggest(names[0], self.columns)} Its columns are {listed(self.columns)}."
        )
        if self.is_log:
            message += f" Name the right one with {wanted.flag}{_OTHER_REMEDIES.get(wanted.role, '')}."
        return InputError(message)

    def _recognised_platform(self) -> Platform | None:
        for platform in PLATFORMS:
            if all(self.first([name]) for name in platform.signature):
                return platform
        return None

    def _spellings(self, name: str) -> list[str]:
        """Return the name as it is, and then with each of the platform's prefixes."""
        prefixes = self.platform.prefixes if self.platform else ()
        return [prefix + name.strip() for prefix in ("", *prefixes)]

    def _find_by_name(self, wanted: Input, name: str) -> list[str]:
        """Look for one name. That of a task may list several columns, as in `book,page`."""
        if column := self.first(self._spellings(name) if wanted.given else [name]):
            return [column]
        parts = [self.first(self._spellings(part)) for part in name.split(",")]
        if wanted.role == "task" and all(parts):
            return list(filter(None, parts))
        return []

    def _find_in_export(self, wanted: Input, platform: Platform) -> list[str]:
        """Look for an input where the platform puts it."""
        if wanted.role == "task":
            return self._task_columns(platform)
        if wanted.role == "worker":
            column = self.first(platform.worker)
            return [column] if column else []
        return [self._only_answer(platform, wanted.usual)]

    def _task_columns(self, platform: Platform) -> list[str]:
        if column := self.first(platform.task):
            return [column]
        for name in platform.task:
            if "*" in name:
                return sorted(wildcard_matches(name, self.columns).values(), key=normalized_name)
        return []

    def _only_answer(self, platform: Platform, usual_names: Sequence[str]) -> str:
        """Return the one column of an export that holds answers, or refuse to choose among several."""
        candidates = self.answer_candidates()
        if len(candidates) > 1:
            raise InputError(
                f"{self.origin} is an export from {platform.name}, and its answer could be in any of "
                f"{listed(candidates)}. Name them with --fields, one with --output-col, or the items of a "
                f"row with a *, as in '{platform.answer_prefix}line*'."
            )
        if candidates:
            return candidates[0]
        # An export in which all the work was cancelled has no such column. One that is absent reads as blank.
        return self.first(usual_names) or platform.answer_prefix or usual_names[0]


def listed(names: Sequence[str]) -> str:
    """List column names for an error message."""
    names = [name for name in names if name != FILE]
    shown = ", ".join(f"{name!r:.60}" for name in names[:_MOST_LISTED]) or "none"
    if len(names) > _MOST_LISTED:
        return f"{shown} and {len(names) - _MOST_LISTED} more"
    return shown


def unsupported_kind_error(name: str, kind: str) -> InputError:
    return InputError(
        f"{name!r} holds {kind}, which cannot be aggregated. This takes text, ratings, "
        "choices, numbers and dates that are given for a whole task."
    )
