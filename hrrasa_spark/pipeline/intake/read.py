"""The pass that reads the log: shuffle it by task, screen its workers, and pack each batch into blocks.

The shuffle is the only time that the answers move. The pass is repeated only if the first one shows that it
was made on a wrong assumption: about whether task ids are reused, or about how a field is to be parsed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells, progress
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import Engine, Parts, itself
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.learner import Statistics
from hrrasa_spark.fields.worker_errors import LEAST_ANSWERS
from hrrasa_spark.pipeline.gold_folds import FoldId
from hrrasa_spark.pipeline.history import compatibility
from hrrasa_spark.pipeline.history.earlier import History, Removed, keys_of
from hrrasa_spark.pipeline.history.rejoin import with_earlier_rows
from hrrasa_spark.pipeline.intake import checks
from hrrasa_spark.pipeline.intake.batch import take_in
from hrrasa_spark.pipeline.intake.counts import LogCounts, Workers
from hrrasa_spark.pipeline.intake.pack import STATISTICS, FieldStatistics, LogStatistics, PackedBatch, pack
from hrrasa_spark.pipeline.intake.rules import Rules, banned_ids, make_rules
from hrrasa_spark.pipeline.intake.screen import BATCH, KeptBatch, Screened, needs_screening, screen
from hrrasa_spark.pipeline.mode import Mode
from hrrasa_spark.readers.log import Log


@dataclass(frozen=True)
class PackedLog:
    """A log that is ready to be fitted.

    Attributes:
        parts: A `PackedBatch` for each batch.
        fields: The fields, with their parsers settled.
        schema: The log's columns, by role.
        history: The history, without its answers if those turned out to belong to other tasks.
        banned: The ids of the workers whom this run's settings ban.
    """

    parts: Parts
    fields: Sequence[Field]
    schema: pa.Schema
    statistics: LogStatistics
    screened: Screened
    history: History
    banned: pa.Array
    vector_roles: Sequence[str]

    @property
    def counts(self) -> LogCounts:
        return self.statistics.counts

    @property
    def model_statistics(self) -> list[Statistics]:
        return [each.model for each in self.statistics.fields]

    @property
    def usual_answers(self) -> list[int | None]:
        votes = [each.bit_votes for each in self.statistics.fields]
        return [None if each is None else each.usual_answer() for each in votes]

    @property
    def fold_statistics(self) -> dict[FoldId, Statistics]:
        """The statistics of each fold of the gold that has any tasks."""
        return {
            FoldId(field, fold): statistics
            for field, own in enumerate(self.statistics.fields)
            for fold, statistics in enumerate(own.folds)
            if statistics is not None
        }

    @property
    def todays_workers(self) -> Workers:
        assert self.statistics.workers is not None, "A log with no rows has been refused."
        return self.statistics.workers

    @cached_property
    def workers(self) -> Workers:
        """Today's workers, and those who are only in the history."""
        today, history = self.todays_workers, self.history
        if not len(history.keys):
            return today
        earlier_ids = cells.whole(cells.exactly_as(history.workers["worker"], today.ids.type))
        return today + Workers(history.keys, np.zeros(len(history.keys)), earlier_ids)

    @property
    def busy_workers(self) -> Array:
        """The sorted keys of today's workers who, with their history, may have enough answers to judge."""
        today = self.todays_workers
        earlier = [self.history.error_records(field).for_keys(today.keys).answers for field in self.fields]
        return today.keys[np.ceil(today.answers + np.max(earlier, axis=0)) >= LEAST_ANSWERS]

    @property
    def removals(self) -> list[Removed]:
        """Everyone who is removed: by an earlier run, by a ban or by today's screening."""
        return [self.history.removed, {Reason.BANNED: keys_of(self.banned)}, self.screened.removed]

    def signature(self, settings: Settings) -> dict[str, Any]:
        return compatibility.signature(self.fields, self.model_statistics, settings)

    @property
    def units(self) -> dict[str, list[float]]:
        return compatibility.units(self.fields, self.model_statistics)


def read_and_pack(
    log: Log, fields: Sequence[Field], history: History, settings: Settings, engine: Engine, mode: Mode
) -> PackedLog:
    schema, banned = engine.schema(log.frame), banned_ids(settings, engine.spark)
    rules = make_rules(settings, fields, schema, history, banned, engine.spark, mode)
    schema = schema.set(schema.get_field_index("worker"), pa.field("worker", rules.worker_type))

    def read_with(history: History) -> PackedLog:
        parts, statistics, screened, fields = _read_and_settle(log, rules, history, settings, engine)
        return PackedLog(parts, fields, schema, statistics, screened, history, banned, rules.vector_roles)

    packed = read_with(history)
    if settings.rejoin == "auto" and _are_ids_reused(packed):
        packed = read_with(history.without_answers())

    if history.manifest is not None:
        compatibility.refuse_other_model(history.manifest, packed.signature(settings))
        compatibility.refuse_other_units(history.manifest, packed.units, packed.counts.tasks, settings)
    if mode.checks_repeats:
        checks.refuse_differing_repeats(packed.counts, len(packed.todays_workers.keys), log, settings, engine)
    return replace(packed, parts=packed.parts.sized_for(packed.counts.answers_in_fit))


def _are_ids_reused(packed: PackedLog) -> bool:
    shared, counts = packed.statistics.shared_tasks, packed.counts
    share_of_tasks = counts.tasks_met_before / max(counts.tasks, 1)
    return shared is not None and shared.are_other_tasks(packed.fields, share_of_tasks)


def _read_and_settle(
    log: Log, rules: Rules, history: History, settings: Settings, engine: Engine
) -> tuple[Parts, LogStatistics, Screened, list[Field]]:
    """Pack the log, check it, and settle the parsers."""
    if history.chain:
        log = replace(log, frame=with_earlier_rows(log.frame, history.chain, rules.fields, engine))
    parts, screened = _shuffle_and_pack(log, rules, history, settings, engine)
    statistics = parts.reduce(itself, STATISTICS)

    surveyed = list(zip(rules.fields, statistics.fields, strict=True))
    if any(_was_misread(field, own) for field, own in surveyed):
        corrected = [_settled(field, own) if _was_misread(field, own) else field for field, own in surveyed]
        parts, screened = _shuffle_and_pack(log, replace(rules, fields=corrected), history, settings, engine)
        statistics = parts.reduce(itself, STATISTICS)

    checks.refuse_unusable(statistics.counts)
    checks.refuse_too_many_workers(0 if statistics.workers is None else len(statistics.workers.keys))
    checks.refuse_mixed_workflows(statistics.counts)
    return parts, statistics, screened, list(map(_settled, rules.fields, statistics.fields))


def _was_misread(field: Field, statistics: FieldStatistics) -> bool:
    return statistics.survey is not None and field.parser.must_reread(statistics.survey)


def _settled(field: Field, statistics: FieldStatistics) -> Field:
    return field if statistics.survey is None else field.with_parser(field.parser.settled(statistics.survey))


def _shuffle_and_pack(
    log: Log, rules: Rules, history: History, settings: Settings, engine: Engine
) -> tuple[Parts, Screened]:
    progress.step("Reading the log and comparing its answers")
    if not needs_screening(rules.fields, settings):
        parts = engine.by_task(log.frame, partial(_take_in_and_pack, rules), PackedBatch, log.size)
        return parts, Screened.nobody(rules.fields)
    # Screening needs the whole log before any worker can be left out, so the batches are kept until then.
    batches = engine.by_task(log.frame, partial(_take_in_and_keep, rules), KeptBatch, log.size)
    screened = screen(batches, rules.fields, history, settings)
    return batches.map(
        partial(pack, rules.fields, rules.mode, screened.removed), [BATCH], PackedBatch
    ), screened


def _take_in_and_pack(rules: Rules, rows: pa.Table) -> PackedBatch:
    return pack(rules.fields, rules.mode, {}, take_in(rules, rows))


def _take_in_and_keep(rules: Rules, rows: pa.Table) -> KeptBatch:
    return KeptBatch(take_in(rules, rows))
