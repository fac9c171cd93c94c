"""Recognising the answers that a history has counted, so that no answer counts twice in a worker's record.

An answer is identified by its task and its worker. If the history counted it `age` results ago, its record
still holds the share decay^age of it, so only 1 − decay^age is new. With the default decay of 1,
that is nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import HASH_MULTIPLIER, Array, find, ranges, run_heads, run_lengths, scramble
from hrrasa_spark.fields.answers import AGE, Novelty
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.history.rejoin import WAS_GOLD, Origin, origins


class Recognised(NamedTuple):
    """What the history says of each row of a batch.

    Attributes:
        is_left_out: Whether the row is an earlier one that is not to be an answer. It may be an older copy
            of an answer, a screened answer or a known answer.
    """

    novelty: Novelty
    is_left_out: Array


def recognise(
    rows: pa.Table, task: Array, worker_keys: Array, fields: Sequence[Field], decay: float, anonymous: bool
) -> Recognised:
    """Look through a batch that has earlier rows. `task` and `worker_keys` have an entry for each row."""
    age, origin = np.asarray(rows[AGE].fill_null(0)), origins(rows)
    is_earlier, is_answer, is_result = (
        origin != Origin.TODAY,
        origin == Origin.ANSWER,
        origin == Origin.RESULT,
    )
    if anonymous:
        worker_keys = _stand_in_worker_keys(rows, task, age, origin, fields)
    answer_id = _answer_ids(worker_keys, task)
    is_latest_copy = np.zeros(len(rows), bool)
    is_latest_copy[_latest(is_answer, answer_id, age)] = True

    # A folder that kept only a task's result is taken to have counted every answer to that task.
    share_by_result = _new_share(is_result, task, age, decay)

    def new_share(was_counted: Array) -> Array:
        is_on_record = (is_answer & was_counted) | (origin == Origin.SCREENED)
        return np.minimum(_new_share(is_on_record, answer_id, age, decay), share_by_result)

    # The model counted an answer only if it could compare it with another answer, or with gold. Where a
    # result does not say whether a task was gold, the model's record is taken not to have the answer, and the
    # gold record to have it.
    had_other_answers = np.bincount(task, is_latest_copy)[task] > 1
    was_gold, may_have_been_gold = (
        np.asarray(rows[WAS_GOLD].fill_null(False)),
        np.asarray(rows[WAS_GOLD].fill_null(True)),
    )
    novelty = Novelty(
        is_earlier=is_earlier,
        is_seen=np.isin(answer_id, answer_id[is_earlier]) | np.isin(task, task[is_result]),
        fit_share=new_share(had_other_answers | was_gold),
        gold_share=new_share(may_have_been_gold),
    )

    is_left_out = is_earlier & ~is_latest_copy & ~is_result
    if anonymous:
        # Anonymous logs skip the check for repeats, so the stored copy of a re-sent answer is dropped here.
        is_left_out |= is_earlier & np.isin(answer_id, answer_id[~is_earlier])
    return Recognised(novelty, is_left_out)


def _answer_ids(worker_keys: Array, task: Array) -> Array:
    return scramble(worker_keys) + task.astype(np.uint64)


def _new_share(is_on_record: Array, ids: Array, age: Array, decay: float) -> Array:
    """Return, for each row, 1 − decay^age of the latest row on record with the same id, or else 1."""
    latest = _latest(is_on_record, ids, age)
    # An id that is not found has the position -1, which picks the appended 1.
    return np.append(1 - decay ** age[latest], 1.0)[find(ids[latest], ids)]


def _latest(is_candidate: Array, ids: Array, age: Array) -> Array:
    """Return the position of the youngest candidate row for each id, in order of id."""
    positions = np.flatnonzero(is_candidate)
    positions = positions[np.lexsort((age[positions], ids[positions]))]
    return positions[run_heads(ids[positions])]


def _stand_in_worker_keys(
    rows: pa.Table, task: Array, age: Array, origin: Array, fields: Sequence[Field]
) -> Array:
    """Identify the answers of an anonymous log by their content.

    Two equal answers might come from two workers. So a task is taken to be sent again only if today's log has
    every one of its earlier answers, as many times as before. Otherwise today's answers to it are all new.
    """
    keys = np.zeros(len(rows), np.uint64)
    for field in fields:
        for role in field.parser.names:
            values = field.parser.parse_known(role, rows[role]).values
            keys = keys * HASH_MULTIPLIER + cells.id_keys(cells.as_text(values))
    # Equal answers to one task on one day are numbered 0, 1, 2 and so on, which makes their keys differ.
    order = np.lexsort((origin, keys, age, task))
    starts_run = run_heads(task[order]) | run_heads(age[order]) | run_heads(keys[order])
    keys[order] += ranges(0, run_lengths(starts_run)).astype(np.uint64)

    answer_id, is_today = _answer_ids(keys, task), origin == Origin.TODAY
    is_missing_today = (origin == Origin.ANSWER) & ~np.isin(answer_id, answer_id[is_today])
    is_topped_up = np.bincount(task, is_missing_today) > 0
    # Inverting the bits of today's keys keeps them from matching any earlier key.
    return np.where(is_topped_up[task] & is_today, ~keys, keys)
