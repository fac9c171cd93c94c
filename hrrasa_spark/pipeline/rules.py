"""From the settings, and the small files that they name, to the rules that every batch is held to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.kinds import fields_of
from hrrasa_spark.pipeline.history import History, keys_of
from hrrasa_spark.readers.columns.request import id_inputs, result_name
from hrrasa_spark.readers.side_files import ReferenceAnswers, read_reference, read_small

Removed = Mapping[Reason, Array]  # the sorted keys of the workers who are removed for each reason


@dataclass(frozen=True)
class Rules:
    fields: Sequence[Field]
    removed: Removed
    bans: pa.Array  # the ids of all who are banned, by this run or while absent from earlier ones
    worker_type: pa.DataType
    decay: float  # of the history
    gold: ReferenceAnswers | None
    checkpoints: ReferenceAnswers | None
    tolerance: float
    blanks_vote: bool
    anonymous: bool
    strict: bool  # raise on a row that cannot be used, as crowd-kit's classes do

    @property
    def banned(self) -> Removed:
        return {why: keys for why, keys in self.removed.items() if why == Reason.BANNED}


def fields_for(settings: Settings) -> list[Field]:
    return fields_of(settings, result_name)


def make_rules(
    settings: Settings, fields: Sequence[Field], log: pa.Schema, history: History, spark: Any, strict: bool
) -> Rules:
    if settings.blank == "answer" and not any(field.takes_blanks for field in fields):
        raise SettingsError("blank is 'answer', but a blank cannot vote among ratings, or beside embeddings.")
    gold = checkpoints = None
    if settings.gold is not None:
        gold = read_reference(settings.gold, fields, settings, spark, "gold", "embedding" in log.names)
    if settings.checkpoints is not None:
        checkpoints = read_reference(settings.checkpoints, fields, settings, spark, "list of checkpoints")
    named = pa.array(settings.banned, pa.string())
    if settings.banned_file is not None:
        worker = id_inputs(settings, "worker")
        listed = read_small(settings.banned_file, worker, settings, spark, "list of banned workers")
        ids = cells.whole(cells.as_text(listed["worker"])).drop_null()
        exported = pc.replace_substring_regex(
            ids, "^'([-=+@])", r"\1"
        )  # as `review` writes such an id in CSV
        named = pa.concat_arrays([named, ids, exported]).unique()
    banned = keys_of(named)
    earlier = np.sort(np.concatenate([banned[:0], *history.removed.values()]))
    removed = {Reason.BANNED: banned, Reason.REMOVED_EARLIER: earlier}
    removed = {why: keys for why, keys in removed.items() if len(keys)}
    return Rules(
        fields,
        removed,
        pa.concat_arrays([named, pa.array(history.absent_bans, pa.string())]),
        history.worker_type(log.field("worker").type),
        settings.history_decay,
        gold,
        checkpoints,
        settings.checkpoint_tolerance,
        settings.blank == "answer",
        settings.anonymous,
        strict,
    )
