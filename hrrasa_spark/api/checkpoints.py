"""Prepare items for a crowd job, by hiding one checkpoint in each group of them.

A checkpoint is an item whose right answer is known, such as "Please rate this one 5".
"""

import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from hrrasa_spark.core import parsers
from hrrasa_spark.core.errors import InputError, SettingsError
from hrrasa_spark.core.parsers import parse_value
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.typing import Path
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers import log
from hrrasa_spark.readers.columns.mapping import FILE
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.columns.reshape import refuse_faults


def insert_checkpoints(
    items: pd.DataFrame | Path,
    *,
    group_col: str,
    text_col: str,
    wording: str,
    expected: str | Mapping[str, float],
    task_col: str = "task",
    seed: int = 0,
    encoding: str = "utf-8",
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Insert a checkpoint at a random place in each group of items.

    A checkpoint takes the values that all the items of its group share, so that no blank gives it away. Its
    place depends only on the seed and on its own group.

    Args:
        items: A pandas DataFrame or a file, with a row for each item.
        group_col: The column that says which items are shown together.
        text_col: The column with the text that workers are shown.
        wording: The text of every checkpoint.
        expected: The right text, or the right value of each rating by name.
        task_col: The column with the items' ids.
        seed: The seed from which the places are drawn.
        encoding: The encoding of the file, if `items` is one.

    Returns:
        The items with the checkpoints among them, and the checkpoints' answers, for `checkpoints=`.

    Raises:
        SettingsError: An argument has the wrong type.
        InputError: An item lacks its id or group, two share an id, or there are checkpoints already.
    """
    request = ColumnRequest([_input("task", task_col), _input("group", group_col), _input("text", text_col)])
    if not isinstance(expected, str | Mapping):
        raise SettingsError(
            f"expected is {expected!r}, but it must be a text, or a dict with each rating's value."
        )
    if not isinstance(items, pd.DataFrame):
        items = _read_items(items, replace(request, settings=Settings(encoding=encoding)))
    columns = request.resolve(list(items.columns), "The list of items").columns
    task_column = columns["task"]
    _check_ids(items, task_column, columns["group"])

    groups = _rows_by_group(items, columns["group"])
    checkpoint_ids = [f"check-{group}" for group in groups]
    if taken := set(checkpoint_ids) & set(items[task_column].astype(str)):
        raise InputError(
            f"An item has the {task_column} {min(taken)!r}, so these items have checkpoints already."
        )
    all_rows = []
    for checkpoint_id, rows in zip(checkpoint_ids, groups.values(), strict=True):
        checkpoint = _shared_values(rows) | {task_column: checkpoint_id, columns["text"]: wording}
        place = random.Random(f"{seed} {checkpoint_id}").randint(0, len(rows))
        all_rows += [*rows[:place], checkpoint, *rows[place:]]

    with_checkpoints = pd.DataFrame(all_rows, columns=items.columns, dtype=object)
    answers = {"output": expected} if isinstance(expected, str) else dict(expected)
    return with_checkpoints, pd.DataFrame({"task": checkpoint_ids, **answers})


def _input(role: str, name: str) -> Input:
    return Input(role, parse_value(f"{role}_col", parsers.text, name), (), f"--{role}-col")


def _check_ids(items: pd.DataFrame, task_column: str, group_column: str) -> None:
    """Refuse items that lack an id or a group, or that share an id."""
    for column in (task_column, group_column):
        is_blank = items[column].isna() | (items[column].astype(str).str.strip() == "")
        if is_blank.any():
            raise InputError(f"An item has no {column}. Every item needs one.")
    ids = items[task_column].astype(str)
    repeated = ids[ids.duplicated()]
    if len(repeated):
        raise InputError(f"Two items have the {task_column} {repeated.iloc[0]!r}. Each needs its own.")


def _rows_by_group(items: pd.DataFrame, group_column: str) -> dict[Any, list[dict[str, Any]]]:
    """Collect the rows of each group. Groups and rows stay in order of first appearance."""
    groups: dict[Any, list[dict[str, Any]]] = {}
    for row in items.to_dict("records"):
        groups.setdefault(row[group_column], []).append(row)
    return groups


def _shared_values(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the value of each column in which all the rows agree."""
    return {name: value for name, value in rows[0].items() if all(row[name] == value for row in rows)}


def _read_items(path: Any, request: ColumnRequest) -> pd.DataFrame:
    """Read every column of the file as text."""
    sources = log.mapped_sources(log.find_files(log.as_names(path), None), request, None)
    names = list(dict.fromkeys(name for source in sources for name in source.columns.names if name != FILE))
    # Each column is read under a role of its own, because its name could be that of another role.
    name_of_role = {f"column{i}": name for i, name in enumerate(names)}
    schema = pa.schema(dict.fromkeys((*name_of_role, "source", "fault"), pa.string()))
    chunks = map(refuse_faults, log.read_on_driver(sources, schema, None, name_of_role))
    table = pa.concat_tables([schema.empty_table(), *chunks])
    if not len(table):
        raise InputError(f"{path} holds no items.")
    return table.select(list(name_of_role)).rename_columns(names).to_pandas()
