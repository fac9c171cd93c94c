"""Reshape a table that has a user's or a platform's columns to one answer a row, with columns named by role.

With `--output-col 'line*'`, for example, one wide row becomes two:

    task  worker  line1  line2          task  worker  output
    p7    ann     Dear   Sir     ->     p7/1  ann     Dear
                                        p7/2  ann     Sir
"""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.cells import Column, as_text, is_blank
from hrrasa_spark.core.dates import as_iso_times
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.columns.mapping import BY_PREFIX, GOLD_PREFIX, NOTE, ColumnMapping
from hrrasa_spark.readers.platforms.platform import Platform

# Every answer of a log without workers' ids is given to this one worker.
ANONYMOUS = "anonymous"
_TICKED = ("true", "1", "yes", "y", "x", "on", "checked")
_UNTICKED = ("false", "0", "no", "n", "off", "unchecked", "")


def to_roles(mapping: ColumnMapping, table: pa.Table, extra: Mapping[str, str] | None = None) -> pa.Table:
    """Return the table's answers, one to a row, with a column for each role.

    Args:
        mapping: The role of each of the table's columns.
        table: Some rows of a file or frame, under their own column names.
        extra: Further columns to bring along, by the role that each is to have.
    """
    table = _without_heading_rows(mapping, table)
    columns = _columns_by_role(mapping, table, extra or {})
    if mapping.platform:
        columns |= _platform_columns(mapping.platform, mapping, columns)
    rows = _unpivoted(mapping, table, columns) if mapping.patterns else pa.table(columns)
    if mapping.platform and mapping.platform.empty_answer:
        rows = _with_empty_answers(rows, mapping.answer_roles, mapping.platform.empty_answer)
    return rows


def refuse_faults(table: pa.Table) -> pa.Table:
    """Raise for the first unreadable row. This is for a file that has no `rejected` table to put it in."""
    if "fault" in table.column_names:
        faulty = table.filter(table["fault"].is_valid())
        if len(faulty):
            raise InputError(f"In {faulty['source'][0]}, {faulty['fault'][0]}.")
    return table


def _without_heading_rows(mapping: ColumnMapping, table: pa.Table) -> pa.Table:
    """Drop the further header rows that some platforms write under the first."""
    heading = mapping.platform.heading if mapping.platform else None
    if heading is None or "heading" not in mapping.columns:
        return table
    is_heading = pc.match_substring_regex(as_text(table[mapping.columns["heading"]]), heading.regex)
    return table.filter(pc.invert(is_heading.fill_null(False)))


def _columns_by_role(mapping: ColumnMapping, table: pa.Table, extra: Mapping[str, str]) -> dict[str, Column]:
    """Make the column of each role that has one value in a row, which is every role without a pattern."""
    names = {**mapping.columns, **extra}
    if NOTE in table.column_names:
        names["note"] = NOTE
    columns = {role: _column(table, name) for role, name in names.items() if role != "heading"}
    for role, column_of_option in mapping.check_boxes.items():
        columns[role] = _ticked_options(table, column_of_option)
    if mapping.more_task_columns:
        other_parts = [_column(table, name) for name in mapping.more_task_columns]
        columns["task"] = _composite_id([columns["task"], *other_parts])
    if mapping.is_anonymous:
        columns["worker"] = pa.repeat(ANONYMOUS, len(table))
    return columns


def _column(table: pa.Table, name: str | None) -> Column:
    """Return the first column with this name, or nulls if there is none."""
    if name not in table.column_names:
        return pa.nulls(table.num_rows, pa.string())
    return table.column(table.column_names.index(name))


def _trimmed_text(column: Column) -> Column:
    return pc.utf8_trim_whitespace(pc.fill_null(as_text(column), ""))


def _composite_id(parts: list[Column]) -> Column:
    """Join the parts of an id as `a | b`. The id is null if every part is blank."""
    texts = list(map(_trimmed_text, parts))
    # Doubling a bar inside a part keeps ("a | b", "c") apart from ("a", "b | c").
    escaped = [pc.replace_substring(text, " | ", " || ") for text in texts]
    are_all_blank = np.all(list(map(is_blank, texts)), axis=0)
    return pc.if_else(are_all_blank, None, pc.binary_join_element_wise(*escaped, " | "))


def _ticked_options(table: pa.Table, column_of_option: Mapping[str, str]) -> Column:
    """List each row's ticked options, one to a line. A cell that has its option's own name is ticked."""
    lines = []
    for option, name in column_of_option.items():
        texts = pc.utf8_lower(_trimmed_text(_column(table, name)))
        is_ticked = pc.is_in(texts, pa.array([*_TICKED, option.lower()]))
        is_unticked = pc.is_in(texts, pa.array(_UNTICKED))
        unknown = texts.filter(pc.invert(pc.or_(is_ticked, is_unticked)))
        if len(unknown):
            raise InputError(
                f"The column {name!r} is taken for a check box, and has {unknown[0].as_py()!r:.60}."
            )
        lines.append(pc.if_else(is_ticked, option + "\n", ""))
    return reduce(lambda text, line: pc.binary_join_element_wise(text, line, ""), lines)


def _unpivoted(mapping: ColumnMapping, table: pa.Table, shared: dict[str, Column]) -> pa.Table:
    """Make a row for each item of each wide row. `shared` has the columns that a row's items have in common.

    What an item is depends on where the user put a `*`:

    - With one in the task or the worker, each item has a column for its own task or worker.
    - With no task column at all, the table is a *sheet*, in which each answer's column is a task.
    - Otherwise an item is a part of the row's task, and becomes the task `task/item`.
    """
    item_columns = {role: mapping.item_columns(role, table.column_names) for role in mapping.patterns}
    answer_roles = [role for role in item_columns if role in mapping.answer_roles]
    items = sorted({item for role in answer_roles or item_columns for item in item_columns[role]})
    is_sheet = "task" not in shared and "task" not in item_columns

    tables = []
    for item in items or [""]:  # A chunk without any item's column still needs every role in its schema.
        columns = dict(shared)
        for role, column_of_item in item_columns.items():
            columns[role] = as_text(_column(table, column_of_item.get(item)))

        if is_sheet:
            # A task is named after its column if it has just one, and otherwise after the item.
            task = item_columns[answer_roles[0]].get(item, item) if len(answer_roles) == 1 else item
            columns["task"] = pa.repeat(task, len(table))
        elif "task" not in item_columns and "worker" not in item_columns:
            columns["task"] = _item_task(shared["task"], item)

        if is_sheet or "worker" in item_columns:
            # Here an empty cell is a task that the worker was never given, and not a blank answer.
            filled_in = [role for role in item_columns if role != "task" and not role.startswith(BY_PREFIX)]
            is_empty = np.all([is_blank(columns[role]) for role in filled_in or item_columns], axis=0)
            tables.append(pa.table(columns).filter(~is_empty))
        else:
            # The column `slot` marks an answer that counts only if some worker filled this item in.
            tables.append(pa.table(columns | {"slot": np.ones(table.num_rows, bool)}))
    return pa.concat_tables(tables)


def _item_task(tasks: Column, item: str) -> Column:
    texts = as_text(tasks)
    return pc.if_else(is_blank(texts), None, pc.binary_join_element_wise(texts, item, "/"))


def _with_empty_answers(rows: pa.Table, answer_roles: tuple[str, ...], empty_answer: str) -> pa.Table:
    """Replace the text that a platform writes for an empty box with the empty text."""
    for role in answer_roles:
        if role in rows.column_names and cells.is_text(rows[role].type):
            emptied = pc.if_else(pc.equal(rows[role], empty_answer), "", rows[role])
            rows = cells.with_column(rows, role, emptied)
    return rows


def _platform_columns(
    platform: Platform, mapping: ColumnMapping, columns: Mapping[str, Column]
) -> dict[str, Column]:
    """Convert a platform's statuses, ids, times and gold to the forms that all platforms share."""
    converted = {}
    if "status" in columns:
        statuses = pc.utf8_trim_whitespace(as_text(columns["status"]))
        converted["status"] = _exclusion_reasons(platform, mapping, statuses)
        if "assignment" in columns:
            # An approval is final, even if another export has the same assignment as rejected.
            converted["is_approved"] = pc.fill_null(pc.equal(pc.utf8_lower(statuses), "approved"), False)
    if "assignment" in columns:
        converted["assignment"] = as_text(columns["assignment"])
    if "time" in columns and platform.time_format and cells.is_text(columns["time"].type):
        converted["time"] = as_iso_times(columns["time"], platform.time_format)
    if platform.gold_separator:
        for role in columns:
            if role.startswith(GOLD_PREFIX):
                converted[role] = _single_gold(columns[role], platform.gold_separator)
    return converted


def _exclusion_reasons(platform: Platform, mapping: ColumnMapping, statuses: Column) -> Column:
    """Return text such as `AssignmentStatus is Rejected` for a row to leave out, and null for any other."""
    status_column = mapping.columns["status"]
    excluded = list(platform.excluded_statuses)
    if any(mapping.columns.get(role) == status_column for role in mapping.answer_roles):
        excluded = [status for status in excluded if status not in platform.answer_statuses]
    reasons = pc.binary_join_element_wise(status_column.strip(), statuses, " is ")
    return pc.if_else(pc.is_in(pc.utf8_lower(statuses), pa.array(excluded)), reasons, None)


def _single_gold(gold: Column, separator: str) -> Column:
    """Set to null the gold that lists several right answers, since a task can have only one."""
    texts = pc.utf8_trim_whitespace(as_text(gold))
    return pc.if_else(pc.match_substring(texts, separator), None, texts)
