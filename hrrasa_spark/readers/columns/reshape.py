"""From a table with a user's or a platform's columns to one answer a row, with columns named by role."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.cells import Column, as_text, is_blank
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.columns.mapping import NOTE, ColumnMapping
from hrrasa_spark.readers.platforms.platform import Platform

ANONYMOUS = "anonymous"  # the one worker of a log that has none
_TICKED, _UNTICKED = (
    ("true", "1", "yes", "y", "x", "on", "checked"),
    ("false", "0", "no", "n", "off", "unchecked", ""),
)


def pick(mapping: ColumnMapping, table: pa.Table, carried: Mapping[str, str] | None = None) -> pa.Table:
    """`carried` names further columns to bring along, by the name that they are to have."""
    if "heading" in mapping.columns and mapping.platform and mapping.platform.heading:
        first = as_text(table[mapping.columns["heading"]])
        table = table.filter(
            pc.invert(pc.match_substring_regex(first, mapping.platform.heading[1]).fill_null(False))
        )
    names = {**mapping.columns, **(carried or {}), **({"note": NOTE} if NOTE in table.column_names else {})}
    single = {role: _column(table, name) for role, name in names.items() if role != "heading"}
    single |= {role: _ticked(table, options) for role, options in mapping.options.items()}
    if mapping.more_task_columns:
        single["task"] = _composite(
            [single["task"], *(_column(table, name) for name in mapping.more_task_columns)]
        )
    if mapping.is_anonymous:
        single["worker"] = pa.repeat(ANONYMOUS, len(table))
    if mapping.platform:
        single |= _platform_columns(mapping.platform, mapping, single)
    rows = _unstacked(mapping, table, single) if mapping.patterns else pa.table(single)
    if mapping.platform and mapping.platform.empty:
        for role in (
            role for role in mapping.answers if role in rows.column_names and cells.is_text(rows[role].type)
        ):
            emptied = pc.if_else(pc.equal(rows[role], mapping.platform.empty), "", rows[role])
            rows = rows.set_column(rows.column_names.index(role), role, emptied)
    return rows


def refuse_faults(table: pa.Table) -> pa.Table:
    """For a file that has no `rejected` table for its unreadable rows to go to."""
    if "fault" in table.column_names and (faulty := table.filter(table["fault"].is_valid())):
        raise InputError(f"In {faulty['source'][0]}, {faulty['fault'][0]}.")
    return table


def _unstacked(mapping: ColumnMapping, table: pa.Table, single: dict[str, Column]) -> pa.Table:
    """A row for each item of each row. An item is another task, or with a * in the worker another worker."""
    wide = {role: mapping.items(role, table.column_names) for role in mapping.patterns}
    answers = [role for role in wide if role in mapping.answers]
    is_sheet = "task" not in {*single, *wide}
    pieces = []
    for item in sorted({item for role in answers or wide for item in wide[role]}) or [""]:
        row = single | {role: as_text(_column(table, found.get(item))) for role, found in wide.items()}
        if is_sheet:
            row["task"] = pa.repeat(
                wide[answers[0]].get(item, item) if len(answers) == 1 else item, len(table)
            )
        elif "task" not in wide and "worker" not in wide:
            task = as_text(single["task"])
            row["task"] = pc.if_else(is_blank(task), None, pc.binary_join_element_wise(task, item, "/"))
        if is_sheet or "worker" in wide:  # an empty cell there is a task that the worker was never given
            is_empty = np.all([is_blank(row[role]) for role in wide if role != "task"], axis=0)
            pieces.append(pa.table(row).filter(~is_empty))
        else:  # `slot` marks an answer that exists only if somebody filled this item in
            pieces.append(pa.table(row | {"slot": np.ones(table.num_rows, bool)}))
    return pa.concat_tables(pieces)


def _column(table: pa.Table, name: str | None) -> Column:
    if name not in table.column_names:
        return pa.nulls(table.num_rows, pa.string())
    return table.column(table.column_names.index(name))


def _composite(parts: list[Column]) -> Column:
    """`a | b`, and null if every part is empty. A bar between spaces in a part is doubled."""
    texts = [pc.utf8_trim_whitespace(pc.fill_null(as_text(part), "")) for part in parts]
    joined = pc.binary_join_element_wise(
        *(pc.replace_substring(each, " | ", " || ") for each in texts), " | "
    )
    return pc.if_else(np.all(list(map(is_blank, texts)), axis=0), None, joined)


def _ticked(table: pa.Table, options: Mapping[str, str]) -> Column:
    """The options that are ticked, one to a line. A cell may have its option's own name for a tick."""
    lines = []
    for option, name in options.items():
        cell = pc.utf8_lower(pc.utf8_trim_whitespace(pc.fill_null(as_text(_column(table, name)), "")))
        is_ticked = pc.is_in(cell, pa.array([*_TICKED, option.lower()]))
        if len(odd := cell.filter(pc.invert(pc.or_(is_ticked, pc.is_in(cell, pa.array(_UNTICKED)))))):
            raise InputError(f"The column {name!r} is taken for a check box, and has {odd[0].as_py()!r:.60}.")
        lines.append(pc.if_else(is_ticked, option + "\n", ""))
    return reduce(lambda a, b: pc.binary_join_element_wise(a, b, ""), lines)


def _platform_columns(
    platform: Platform, mapping: ColumnMapping, columns: Mapping[str, Column]
) -> dict[str, Column]:
    changed = {}
    if "status" in columns:
        status = pc.utf8_trim_whitespace(as_text(columns["status"]))
        is_answer = mapping.columns["status"] in map(mapping.columns.get, mapping.answers)
        statuses = [each for each in platform.left_out if not (is_answer and each in platform.verdicts)]
        said = pc.binary_join_element_wise(mapping.columns["status"].strip(), status, " is ")
        changed["status"] = pc.if_else(pc.is_in(pc.utf8_lower(status), pa.array(statuses)), said, None)
        if "assignment" in columns:  # an approval is final, even after a rejection
            changed["is_approved"] = pc.fill_null(pc.equal(pc.utf8_lower(status), "approved"), False)
    if "assignment" in columns:
        changed["assignment"] = as_text(columns["assignment"])
    if "time" in columns and platform.time_format and cells.is_text(columns["time"].type):
        parsed = pc.strptime(columns["time"], platform.time_format, "s", error_is_null=True)
        changed["time"] = pc.coalesce(parsed.cast(pa.string()), columns["time"])
    for role in (role for role in columns if role.startswith("true_") and platform.gold_alternatives):
        gold = pc.utf8_trim_whitespace(as_text(columns[role]))
        changed[role] = pc.if_else(pc.match_substring(gold, platform.gold_alternatives), None, gold)
    return changed
