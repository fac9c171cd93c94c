"""Bringing the history's answers back to today's tasks, so that none stands alone and none counts twice.

They travel through the one shuffle in columns of their own, as text, since their types may not be today's.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import MIXER, Array, find, ranges, run_heads, run_lengths, scramble
from hrrasa_spark.core.reasons import STATISTICAL
from hrrasa_spark.engines.engine import Engine, Frame, task_heads
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Novelty
from hrrasa_spark.pipeline.schemas import Names
from hrrasa_spark.storage.chain import Link
from hrrasa_spark.storage.tables import read_table

# Where an earlier row is from. A result of format 1 may have no answers, and then its tasks stand in.
_ORIGINS = ("answers", "rejected", "tasks", "tasks")
_ANSWERS, _REJECTED, _TASKS, _GOLD = range(4)
_SCREENED = pa.array([reason.label for reason in STATISTICAL])


def with_earlier(log: Frame, chain: Sequence[Link], fields: Sequence[Field], engine: Engine) -> Frame:
    """The log, and the rows that the chain has for its tasks. Only those have an `age`, from 1."""
    today, tasks = engine.schema(log), engine.task_ids(log)
    task_type = today.field("task").type
    roles = [*(role for role in ("worker", "assignment", "time") if role in today.names), *_roles(fields)]
    schema = pa.schema(
        {"task": task_type, "age": pa.int32(), "origin": pa.int32(), "was gold": pa.bool_()}
        | {f"earlier {role}": pa.string() for role in roles}
    )
    frames = []
    for age, origin, frame in _tables(chain, tasks, task_type, engine):
        convert = partial(_earlier_rows, fields, schema, age, origin)
        if engine.schema(frame).field("task").type == task_type:
            frames.append(engine.map_rows(engine.matching(frame, tasks), convert, schema))
        else:
            frames.append(engine.matching(engine.map_rows(frame, convert, schema), tasks))
    return engine.union([log, *frames])


def _tables(
    chain: Sequence[Link], tasks: Frame, task_type: pa.DataType, engine: Engine
) -> Iterator[tuple[int, int, Frame]]:
    for age, link in enumerate(chain, 1):
        if link.folder is None or link.manifest is None:
            continue
        storage, path = link.folder.storage, link.folder.path
        if engine.spark is None:  # most results share no task with the log, as one column shows
            ids = cells.exactly_as(read_table(storage, f"{path}/tasks", None, ["task"])["task"], task_type)
            if not len(engine.matching(pa.table({"task": ids}), tasks)):
                continue
        origins = [_ANSWERS if "answers" in link.manifest["tables"] else _TASKS]
        origins += [_GOLD] * bool(link.manifest["counts"]["gold_tasks"])
        was_screened = set(_SCREENED.to_pylist()) & set(link.manifest["counts"]["rejected_by_reason"])
        for origin in origins + [_REJECTED] * bool(was_screened and link.manifest["format_version"] > 1):
            yield age, origin, read_table(storage, f"{path}/{_ORIGINS[origin]}", engine.spark)


def _earlier_rows(
    fields: Sequence[Field], schema: pa.Schema, age: int, origin: int, rows: pa.Table
) -> pa.Table:
    names = Names(fields)
    if origin == _REJECTED:
        rows = rows.filter(pc.is_in(rows[names.own("reason")], _SCREENED))
    if origin == _GOLD:
        rows = _known_only(rows.filter(rows[names.own("is_gold")]), names)
    own = {
        "earlier worker": "worker",
        "earlier assignment": names.own("assignment"),
        "earlier time": names.own("time"),
    }
    columns = {
        role: rows[name]
        for role, name in (own | {"was gold": names.own("is_gold")}).items()
        if name in rows.column_names
    }
    for field in fields:
        columns |= {f"earlier {role}": field.as_cells(rows[name]) for role, name in field.names.items()}
    columns["task"] = cells.exactly_as(rows["task"], schema.field("task").type)
    columns |= {"age": np.full(len(rows), age), "origin": np.full(len(rows), origin)}
    return cells.conform(pa.table(columns), schema)


def _known_only(tasks: pa.Table, names: Names) -> pa.Table:
    """A form's gold may have only some fields, and those are the ones with no expected error."""
    columns = {"task": tasks["task"]}
    for field, each in ((one, column) for one in names.fields for column in one.assessed):
        error = names.of(field, each.error)
        is_open = np.asarray(tasks[error]) != 0 if error in tasks.column_names else np.zeros(len(tasks), bool)
        columns[each.name] = tasks[each.name].take(pa.array(np.arange(len(tasks)), mask=is_open))
    return pa.table(columns)


def gold_rows(rows: pa.Table) -> Array:
    """Those of a merged batch that hold what was known of a task, the latest first."""
    at = np.flatnonzero(np.asarray(rows["origin"].fill_null(-1)) == _GOLD)
    return at[np.argsort(np.asarray(rows["age"].take(at)), kind="stable")]


def merged(rows: pa.Table, fields: Sequence[Field]) -> pa.Table:
    """A batch with its earlier rows in the log's own columns, and with no `age` if it has none."""
    columns = cells.columns_of(rows)
    earlier = {
        name.removeprefix("earlier "): columns.pop(name)
        for name in rows.column_names
        if name.startswith("earlier ")
    }
    if not earlier or rows["age"].null_count == len(rows):
        return pa.table({name: each for name, each in columns.items() if name != "age"})
    writers = {role: field.as_cells for field in fields for role in field.names}
    for role, column in earlier.items():
        if role == "worker":
            columns[role] = pc.coalesce(columns[role], cells.exactly_as(column, columns[role].type))
        else:
            columns[role] = pc.coalesce(writers.get(role, cells.as_text)(columns[role]), column)
    return pa.table(columns)


def recognise(
    rows: pa.Table, keys: Array, fields: Sequence[Field], decay: float, anonymous: bool
) -> tuple[Novelty, Array]:
    """What is new of each row, and which of the earlier rows are not to be answers.

    An answer is known by its task and its worker. One that the history has counted is new only by as much
    as it has decayed since.
    """
    task, age = np.cumsum(task_heads(rows["task"])) - 1, np.asarray(rows["age"].fill_null(0))
    origin, is_earlier = np.asarray(rows["origin"].fill_null(-1)), age > 0
    if anonymous:
        keys = _identities(rows, task, age, fields)
    pair, faded = scramble(keys) + task.astype(np.uint64), 1 - decay**age

    def novelty(among: Array, by: Array) -> Array:
        """By row: that of the latest of these rows that shares its `by`, or 1."""
        at = _latest(among, by, age)
        return np.append(faded[at], 1.0)[find(by[at], by)]

    is_answer, was_screened = origin == _ANSWERS, origin == _REJECTED
    latest = np.zeros(len(rows), bool)
    latest[_latest(is_answer, pair, age)] = True
    was_gold, may_have_been = (np.asarray(rows["was gold"].fill_null(unsaid)) for unsaid in (False, True))
    was_compared, whole_task = (
        (np.bincount(task, latest)[task] > 1) | was_gold,
        novelty(origin == _TASKS, task),
    )
    fit, gold = (
        np.minimum(novelty(is_answer & was_counted | was_screened, pair), whole_task)
        for was_counted in (was_compared, may_have_been)
    )
    is_spent = is_earlier & ~latest & (origin != _TASKS)
    if anonymous:  # which has no repeats, by which a copy would go
        is_spent |= is_earlier & np.isin(pair, pair[~is_earlier])
    is_seen = np.isin(pair, pair[is_earlier]) | np.isin(task, task[origin == _TASKS])
    return Novelty(is_earlier, is_seen, fit, gold), is_spent


def _latest(among: Array, by: Array, age: Array) -> Array:
    """The youngest of these rows for each value of `by`, in order of that."""
    at = np.flatnonzero(among)
    at = at[np.lexsort((age[at], by[at]))]
    return at[run_heads(by[at])]


def _identities(rows: pa.Table, task: Array, age: Array, fields: Sequence[Field]) -> Array:
    """Without workers, a task is sent again only if today has all of its answers, as often as before."""
    content = np.zeros(len(rows), np.uint64)
    for field in fields:
        for role in field.names:
            content = content * MIXER + cells.id_keys(cells.as_text(field.known(role, rows[role])[0]))
    order = np.lexsort((np.asarray(rows["origin"].fill_null(-1)), content, age, task))
    heads = run_heads(task[order]) | run_heads(age[order]) | run_heads(content[order])
    content[order] += ranges(0, run_lengths(heads)).astype(np.uint64)
    pair = scramble(content) + task.astype(np.uint64)
    is_answer = np.asarray(rows["origin"].fill_null(-1)) == _ANSWERS
    is_late = np.bincount(task, is_answer & ~np.isin(pair, pair[age == 0])) > 0
    return np.where(is_late[task] & (age == 0), ~content, content)


def _roles(fields: Sequence[Field]) -> list[str]:
    return [role for field in fields for role in field.names]
