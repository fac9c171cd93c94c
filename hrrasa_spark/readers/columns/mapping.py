"""Which column of a file or frame plays which role.

The roles are `task`, `worker`, those of the fields' inputs and, where a log has them, `time`, `status`,
`assignment`, `keep0` and so on, and `true_` before an answer's role for a platform's gold.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from hrrasa_spark.readers.platforms.platform import Platform

FILE = "_file"  # a column that every file has, with its own name
NOTE = "_note"  # a column in which a reader may say something about a row, for the summary


def folded(name: str) -> str:
    return name.strip().casefold()


def items(pattern: str, columns: Iterable[str]) -> dict[str, str]:
    """The columns that a name with a * matches, by what the * stands for."""
    before, _, after = map(re.escape, pattern.strip().partition("*"))
    matches = ((re.fullmatch(f"{before}(.+){after}", name.strip(), re.I | re.S), name) for name in columns)
    return {match[1]: name for match, name in matches if match}


@dataclass(frozen=True)
class ColumnMapping:
    columns: Mapping[str, str]  # by role
    platform: Platform | None = None
    patterns: Mapping[str, str] = field(default_factory=dict)  # by role: a name with a * for a row's items
    options: Mapping[str, Mapping[str, str]] = field(
        default_factory=dict
    )  # by role: a true/false column each
    more_task_columns: tuple[str, ...] = ()  # which join the first to make the id
    answers: tuple[str, ...] = ()  # the roles of the fields' inputs
    numeric: tuple[str, ...] = ()  # those that hold numbers
    no_items: frozenset[str] = frozenset()  # the columns that no * matches
    is_anonymous: bool = False
    unused: tuple[str, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether renaming the columns is all that there is to do."""
        is_reshaped = self.platform or self.patterns or self.options or self.more_task_columns
        return not is_reshaped and not self.is_anonymous

    def items(self, role: str, columns: Iterable[str]) -> dict[str, str]:
        return items(self.patterns[role], (name for name in columns if name not in self.no_items))

    def used(self, columns: Sequence[str]) -> list[str]:
        """Those of the columns that have a role."""
        names = {*self.columns.values(), *self.more_task_columns}
        names.update(*(self.items(role, columns).values() for role in self.patterns))
        names.update(*(each.values() for each in self.options.values()))
        return [name for name in columns if name in names]
