"""The description of a platform's export, which each platform's file fills in."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

# A record is one JSON object, or one row of a table by column name.
Record = dict[str, Any]


class Control(NamedTuple):
    """An answer together with the kind of form control that it came from, where the export states that.

    Attributes:
        kind: One of `settings.KINDS`, or else the platform's name for something that cannot be aggregated.
        text: The answer, as it would be written in a cell.
    """

    kind: str
    text: str | None = None


class Heading(NamedTuple):
    """How to recognise further header rows under the first: their cell in `column` matches `regex`."""

    column: str
    regex: str


@dataclass(frozen=True)
class Nesting:
    """How to read an export that nests its answers, with several to a record or as JSON in a cell.

    Attributes:
        applies_to: Tells from the keys of the records whether they are nested in this way.
        flatten: Turns one record into a flat record for each worker's response. It raises ValueError,
            TypeError, KeyError or AttributeError if the record is malformed.
    """

    applies_to: Callable[[Collection[str]], bool]
    flatten: Callable[[Record], Iterable[Record]]


@dataclass(frozen=True)
class Platform:
    """Where a platform's export keeps each thing. The names are those of the columns once they are flat.

    Attributes:
        name: The platform's name, for messages.
        signature: The columns by which the export is recognised.
        task: The names to try, in order, for the task's id. All the columns that a `*` matches make one id.
        worker: The names to try, in order, for the worker's id.
        answer_regex: A regular expression for the columns that may hold an answer.
        prefixes: The prefixes that the user may leave off a column's name. Answers have the first.
        status: The column that says whether the work counts.
        excluded_statuses: The statuses, in lower case, of work that does not count.
        answer_statuses: The excluded statuses that do count if the status is itself the answer.
        assignment: The column with the id of one piece of work, which a later export may give another status.
        time: The names to try, in order, for the time at which the work was done.
        time_format: The `strptime` format of that time, if it could otherwise be misread.
        gold_name: The name of an answer's gold column, with `{}` for the answer's name without its prefix.
        gold_separator: The text that separates several right answers in a gold cell.
        empty_answer: The text that the platform writes for a box that was left empty.
        heading: How to recognise further header rows, if the export has any.
        section: A column, such as a workflow's id, whose values each give the answers another meaning.
        nesting: How to flatten the export, if it may nest its answers.
    """

    name: str
    signature: tuple[str, ...]
    task: tuple[str, ...]
    worker: tuple[str, ...]
    answer_regex: str
    prefixes: tuple[str, ...] = ()
    status: str | None = None
    excluded_statuses: tuple[str, ...] = ()
    answer_statuses: tuple[str, ...] = ()
    assignment: str | None = None
    time: tuple[str, ...] = ()
    time_format: str | None = None
    gold_name: str | None = None
    gold_separator: str | None = None
    empty_answer: str | None = None
    heading: Heading | None = None
    section: str | None = None
    nesting: Nesting | None = None

    @property
    def answer_prefix(self) -> str:
        return self.prefixes[0] if self.prefixes else ""


def json_value(cell: Any) -> Any:
    """Return a nested cell as Python values, whether it is JSON text, a NumPy array or Python already."""
    if isinstance(cell, str):
        return json.loads(cell, strict=False) if cell.strip() else None
    return cell.tolist() if hasattr(cell, "tolist") else cell


def choices(options: Iterable[Any], is_multiple: bool = False) -> Control:
    """Write the chosen options one to a line. They are sorted, so that equal choices have equal text."""
    names = sorted(map(str, options))
    return Control("set" if is_multiple or len(names) > 1 else "label", "\n".join(names))
