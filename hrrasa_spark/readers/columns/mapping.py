"""The record of which column of a file or frame plays which role.

A role is the name that a column has inside a run:

- `task` and `worker` are the ids, and each of the fields' inputs has a role of its own.
- `time`, `status` and `assignment` say when the work was done, how the platform judged it, and its id there.
- `keep0`, `keep1` and so on are the columns of `--keep-cols`.
- `by0`, `by1` and so on are the columns of `--by`.
- `part0`, `part1` and so on are the columns that the user joined to make a task's id.
- `true_` before an answer's role marks a platform's gold for that answer.
- `section` and `heading` are described in `Platform`.

A *wide* table has several answers in a row. A name with a `*`, such as `line*`, then matches a column for
each of them, and the text that the `*` stands for is called the *item*: `line1` has the item `1`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from hrrasa_spark.readers.platforms.platform import Platform

# The readers give every file this column, which holds the file's name.
FILE = "_file"
# A reader may add this column, to say something about a row in the run's summary.
NOTE = "_note"
# The role of a platform's gold is that of its answer after this prefix.
GOLD_PREFIX = "true_"
# The role of a column of `--by` is its position after this prefix.
BY_PREFIX = "by"


def normalized_name(name: str) -> str:
    """Return the form in which column names are compared, which ignores case and surrounding spaces."""
    return name.strip().casefold()


def wildcard_matches(pattern: str, columns: Iterable[str]) -> dict[str, str]:
    """Return the columns that a name with a `*` matches, by item: `line*` gives `{"1": "line1", ...}`."""
    before, _, after = pattern.strip().partition("*")
    regex = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE | re.DOTALL)
    return {match[1]: name for name in columns if (match := regex.fullmatch(name.strip()))}


@dataclass(frozen=True)
class ColumnMapping:
    """The columns of one file or frame that a run reads, and what it must do to them.

    Attributes:
        columns: The column of each role that has exactly one.
        platform: The platform whose export this is, if any.
        patterns: The name with a `*` of each role that has a column for each item.
        check_boxes: For each role that has a true/false column for each option, those columns by option.
        more_task_columns: The columns that join `columns["task"]` to make a task's id.
        answer_roles: The roles of the fields' inputs.
        number_roles: The roles that hold numbers, where present.
        vector_roles: The roles that hold vectors, where present.
        reserved_columns: The columns that no `*` may match.
        is_anonymous: Whether the log has no workers' ids.
        unused: The columns that have no role.
    """

    columns: Mapping[str, str]
    platform: Platform | None = None
    patterns: Mapping[str, str] = field(default_factory=dict)
    check_boxes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    more_task_columns: tuple[str, ...] = ()
    answer_roles: tuple[str, ...] = ()
    number_roles: tuple[str, ...] = ()
    vector_roles: tuple[str, ...] = ()
    reserved_columns: frozenset[str] = frozenset()
    is_anonymous: bool = False
    unused: tuple[str, ...] = ()

    @property
    def only_renames(self) -> bool:
        """Whether renaming the columns is all that there is to do."""
        is_reshaped = self.platform or self.patterns or self.check_boxes or self.more_task_columns
        return not is_reshaped and not self.is_anonymous

    @property
    def id_columns(self) -> list[str]:
        """The columns that hold the ids of the task and of the worker."""
        return [self.columns[role] for role in ("task", "worker") if role in self.columns]

    @property
    def vector_columns(self) -> list[str]:
        """The columns that hold vectors."""
        return [self.columns[role] for role in self.vector_roles if role in self.columns]

    def item_columns(self, role: str, columns: Iterable[str]) -> dict[str, str]:
        """Return, by item, the columns that the pattern of this role matches."""
        available = (name for name in columns if name not in self.reserved_columns)
        return wildcard_matches(self.patterns[role], available)

    def used_columns(self, columns: Sequence[str]) -> list[str]:
        """Return the columns that have a role, in their given order."""
        used = {*self.columns.values(), *self.more_task_columns}
        for role in self.patterns:
            used.update(self.item_columns(role, columns).values())
        for column_of_option in self.check_boxes.values():
            used.update(column_of_option.values())
        return [name for name in columns if name in used]
