"""Preparing a collection: hiding one checkpoint in each group of items."""

import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from hrrasa_spark.api.typing import Path
from hrrasa_spark.core import parsers
from hrrasa_spark.core.errors import InputError, SettingsError
from hrrasa_spark.core.parsers import parse_value
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers import log
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.columns.mapping import FILE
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
    """Return the items with a checkpoint at a random place in each group, and the checkpoints' answers.

    `items` is a pandas DataFrame or a file. `expected` is the right text, or the right value of each
    rating. A checkpoint takes the values that all of its group share, so that no blank gives it away.
    Its place depends on the seed and its own group alone.
    """
    given = {"task": task_col, "group": group_col, "text": text_col}
    given = {role: parse_value(f"{role}_col", parsers.text, name) for role, name in given.items()}
    if not isinstance(expected, str | Mapping):
        raise SettingsError(
            f"expected is {expected!r}, but it must be a text, or a dict with each rating's value."
        )
    request = ColumnRequest([Input(role, name, (), f"--{role}-col") for role, name in given.items()])
    frame = (
        items
        if isinstance(items, pd.DataFrame)
        else _read(items, replace(request, settings=Settings(encoding=encoding)))
    )
    task, group, text = request.resolve(list(frame.columns), "The list of items").columns.values()
    ids = frame[task].astype(str)
    for column in (task, group):
        if (frame[column].isna() | (frame[column].astype(str).str.strip() == "")).any():
            raise InputError(f"An item has no {column}. Every item needs one.")
    if ids.duplicated().any():
        raise InputError(f"Two items have the {task} {ids[ids.duplicated()].iloc[0]!r}. Each needs its own.")

    groups: dict[Any, list[dict[str, Any]]] = {}
    for row in frame.to_dict("records"):
        groups.setdefault(row[group], []).append(row)
    names = [f"check-{name}" for name in groups]
    if taken := set(names) & set(ids):
        raise InputError(f"An item has the {task} {min(taken)!r}, so these items have checkpoints already.")
    for name, rows in zip(names, groups.values(), strict=True):
        shared = {key: value for key, value in rows[0].items() if all(row[key] == value for row in rows)}
        place = random.Random(f"{seed} {name}").randint(0, len(rows))
        rows.insert(place, shared | {task: name, text: wording})

    mixed = pd.DataFrame(
        [row for rows in groups.values() for row in rows], columns=frame.columns, dtype=object
    )
    answers = {"output": expected} if isinstance(expected, str) else dict(expected)
    return mixed, pd.DataFrame({"task": names, **answers})


def _read(path: Any, request: ColumnRequest) -> pd.DataFrame:
    """Every column of the file, as text."""
    sources = log.inspect_all(log.find_files(log.as_names(path), None), request, None)
    names = list(dict.fromkeys(name for source in sources for name in source.columns.names if name != FILE))
    carried = {f"column{i}": name for i, name in enumerate(names)}
    schema = pa.schema(dict.fromkeys((*carried, "source", "fault"), pa.string()))
    tables = map(refuse_faults, log.read_on_driver(sources, schema, None, carried))
    table = pa.concat_tables([schema.empty_table(), *tables])
    if not len(table):
        raise InputError(f"{path} holds no items.")
    return table.select(list(carried)).rename_columns(names).to_pandas()
