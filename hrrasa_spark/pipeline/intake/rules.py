"""From the settings, and the small files that they name, to the rules that every batch is held to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells, formulas
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.history.earlier import History, Removed, keys_of
from hrrasa_spark.pipeline.mode import Mode
from hrrasa_spark.readers.columns.request import id_inputs
from hrrasa_spark.readers.side_files import ReferenceAnswers, read_reference, read_small


@dataclass(frozen=True)
class Rules:
    """What the executors need in order to take a batch in.

    Attributes:
        removed: The workers who are removed before the log is read: by a ban, or by an earlier run.
        worker_type: The type that worker ids are given.
        vector_roles: The roles of the log's columns that hold vectors.
        blanks_vote: Whether a wholly empty answer is an answer.
        by: The names of the columns of `--by`.
    """

    fields: Sequence[Field]
    mode: Mode
    removed: Removed
    worker_type: pa.DataType
    vector_roles: Sequence[str]
    gold: ReferenceAnswers | None
    checkpoints: ReferenceAnswers | None
    checkpoint_tolerance: float
    history_decay: float
    blanks_vote: bool
    anonymous: bool
    by: Sequence[str]


def make_rules(
    settings: Settings,
    fields: Sequence[Field],
    log: pa.Schema,
    history: History,
    banned: pa.Array,
    spark: Any,
    mode: Mode,
) -> Rules:
    if settings.blank == "answer" and not any(field.parser.accepts_blanks for field in fields):
        raise SettingsError("blank is 'answer', but a blank cannot vote among ratings, or beside embeddings.")
    inputs = [column for field in fields for column in field.parser.inputs]
    vector_roles = [
        column.role for column in inputs if column.holds == "vectors" and column.role in log.names
    ]

    gold = checkpoints = None
    if settings.gold is not None:
        gold = read_reference(settings.gold, fields, settings, spark, "gold", bool(vector_roles))
    if settings.checkpoints is not None:
        checkpoints = read_reference(settings.checkpoints, fields, settings, spark, "list of checkpoints")
    removed_earlier = np.sort(np.concatenate([np.zeros(0, np.uint64), *history.removed.values()]))
    removed = {Reason.BANNED: keys_of(banned), Reason.REMOVED_EARLIER: removed_earlier}
    return Rules(
        fields=fields,
        mode=mode,
        removed={reason: keys for reason, keys in removed.items() if len(keys)},
        worker_type=history.worker_type(log.field("worker").type),
        vector_roles=vector_roles,
        gold=gold,
        checkpoints=checkpoints,
        checkpoint_tolerance=settings.checkpoint_tolerance,
        history_decay=settings.history_decay,
        blanks_vote=settings.blank == "answer",
        anonymous=settings.anonymous,
        by=settings.by,
    )


def banned_ids(settings: Settings, spark: Any) -> pa.Array:
    """Return the ids, as text, of the workers whom this run's settings ban."""
    named = pa.array(settings.banned, pa.string())
    if settings.banned_file is None:
        return named
    worker = id_inputs(settings, "worker")
    listed = read_small(settings.banned_file, worker, settings, spark, "list of banned workers")
    ids = cells.whole(cells.as_text(listed["worker"])).drop_null()
    # A table may have been read from a CSV export, whose ids are escaped, so both spellings are banned.
    return pa.concat_arrays([named, ids, formulas.unescaped(ids)]).unique()
