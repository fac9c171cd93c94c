"""A run from end to end: intake → screen → pack → fit → decide. `publish` writes what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import progress
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.engines.engine import Engine, Parts, itself
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.field import Field, WorkerModel
from hrrasa_spark.pipeline import screen
from hrrasa_spark.pipeline.blind import blind_parameters
from hrrasa_spark.pipeline.checks import check_repeats, check_usable
from hrrasa_spark.pipeline.decide import Decider
from hrrasa_spark.pipeline.fit import fit
from hrrasa_spark.pipeline.history import History
from hrrasa_spark.pipeline.intake import keep_batch
from hrrasa_spark.pipeline.manifest import carried_on, make_manifest, units_of
from hrrasa_spark.pipeline.measures import WORKERS
from hrrasa_spark.pipeline.pack import LOG, PACKED, pack, take_in_and_pack
from hrrasa_spark.pipeline.rejoin import with_earlier
from hrrasa_spark.pipeline.reuse import SHARED
from hrrasa_spark.pipeline.rules import Rules, make_rules
from hrrasa_spark.pipeline.schemas import Schemas, kept_names
from hrrasa_spark.pipeline.tables import Makers, TableInParts, rejected_table
from hrrasa_spark.pipeline.workers import workers_table
from hrrasa_spark.readers.log import Log


@dataclass(frozen=True)
class Run:
    manifest: dict[str, Any]
    workers: pa.Table
    packed: Parts
    decided: Parts
    sums: Bundle  # of the last pass
    models: Sequence[WorkerModel]
    decider: Decider
    history: History
    source: str | None

    def tables(self, finish_tasks: Callable[[pa.Table], pa.Table] = itself) -> Makers:
        schemas = self.decider.schemas
        rejected = partial(rejected_table, schemas, self.source)
        return {
            "tasks": TableInParts(self.decided, finish_tasks, schemas.tasks, "tasks"),
            "workers": partial(itself, self.workers),
            "answers": TableInParts(self.decided, itself, schemas.answers, "answers"),
            "rejected": TableInParts(self.packed, rejected, schemas.rejected, "rejected"),
        }


def run(log: Log, fields: Sequence[Field], settings: Settings, engine: Engine, strict: bool = False) -> Run:
    """A `strict` run is one for crowd-kit's classes: a bad row is an error, and gold only guides."""
    schema = engine.schema(log.frame)
    fields = [field.for_log(schema, log.is_typed) for field in fields]
    kept = kept_names(settings, schema)
    _ = Schemas(fields, schema, kept, not strict, has_gold=True).tasks  # which refuses a name that is taken
    history = History.read(settings, fields, engine.spark)
    history.check(_signature(fields, Bundle(), settings))
    rules = make_rules(settings, fields, schema, history, engine.spark, strict)
    schema = schema.set(schema.get_field_index("worker"), pa.field("worker", rules.worker_type))

    if settings.rejoin == "never":
        history = replace(history, chain=())
    packed, stats, verdicts, fields = _read(log, rules, history, settings, engine)
    share = stats[LOG].totals["earlier tasks"] / max(stats[LOG].totals["tasks"], 1)
    if settings.rejoin == "auto" and SHARED in stats and stats[SHARED].are_other_tasks(fields, share):
        history = replace(history, chain=())
        packed, stats, verdicts, fields = _read(log, rules, history, settings, engine)
    history.check(signature := _signature(fields, stats, settings))
    history.check_units(units_of(fields, stats), stats[LOG].totals["tasks"], settings)
    if not strict:
        check_repeats(stats[LOG], log, settings, engine)

    everyone: Tally = history.joined(stats[LOG])
    today = [
        history.with_gold(field, field.in_force(stats[number]).aligned(everyone.keys))
        for number, field in enumerate(fields)
    ]

    def new_model(number: int, own: Tally) -> WorkerModel:
        return fields[number].model(own, history.record(fields[number], everyone.keys), settings)

    models = list(map(new_model, range(len(fields)), today))
    packed = packed.sized_for(everyone.totals[Reason.USED] + everyone.totals["rejoined"])
    fitted = fit(packed, fields, models, settings)
    folds = {
        key: fields[key[0]].in_force(each)
        for key, each in stats.items()
        if isinstance(key, tuple) and not strict
    }
    blind = blind_parameters(packed, fitted, models, today, folds, new_model)

    numbers = Parameters(
        everyone.keys, {"number": np.arange(len(everyone.keys))} if settings.probabilities else {}
    )
    schemas = Schemas(fields, schema, kept, not strict, bool(everyone.totals["gold tasks"]))
    decider = Decider(
        schemas,
        [each.plus(numbers) for each in fitted.parameters],
        {key: each.plus(numbers.of(each.keys)) for key, each in blind.items()},
        everyone.totals,
    )
    decided = decider.run(packed)
    sums = decided.reduce(itself, "sums")

    errors = (
        None
        if strict
        else [history.with_errors(field, sums[WORKERS, i], everyone.keys) for i, field in enumerate(fields)]
    )
    removals = [history.removed, rules.banned, verdicts.removed]
    workers = workers_table(
        everyone, fields, today, models, verdicts, removals, fitted.rings, errors, settings
    )
    for number, field in enumerate(fields):
        for name, column in field.decided_columns(sums[number], len(workers)).items():
            workers = workers.append_column(field.prefix + name, column)
    manifest = make_manifest(settings, log, fields, signature, stats, fitted, workers, sums)
    manifest |= carried_on(history, rules.bans, everyone)
    return Run(manifest, workers, packed, decided, sums, models, decider, history, log.source)


def _read(
    log: Log, rules: Rules, history: History, settings: Settings, engine: Engine
) -> tuple[Parts, Bundle, screen.Verdicts, list[Field]]:
    """The blocks, and the fields as the whole log shows them to be."""
    if history.chain:
        log = replace(log, frame=with_earlier(log.frame, history.chain, rules.fields, engine))
    packed, stats, verdicts = _pack(log, rules, history, settings, engine)
    fields = [field.reparsed(stats[number]) for number, field in enumerate(rules.fields)]
    if any(ours is not first for ours, first in zip(fields, rules.fields, strict=True)):
        packed, stats, verdicts = _pack(log, replace(rules, fields=fields), history, settings, engine)
    check_usable(stats[LOG])
    return packed, stats, verdicts, [field.for_stats(stats[number]) for number, field in enumerate(fields)]


def _pack(
    log: Log, rules: Rules, history: History, settings: Settings, engine: Engine
) -> tuple[Parts, Bundle, screen.Verdicts]:
    """Shuffle the log by task, the only time that it moves, and reduce it to blocks."""
    progress.step("Reading the log and comparing its answers")
    if screen.is_needed(rules.fields, settings):
        batches = engine.by_task(log.frame, partial(keep_batch, rules), ["batch"], log.size)
        verdicts = screen.screen(batches, rules.fields, history, settings)
        packed = batches.map(partial(pack, rules.fields, verdicts.removed), ["batch"], PACKED)
    else:
        verdicts = screen.Verdicts.none(rules.fields)
        packed = engine.by_task(log.frame, partial(take_in_and_pack, rules), PACKED, log.size)
    return packed, packed.reduce(itself, "stats"), verdicts


def _signature(fields: Sequence[Field], stats: Bundle, settings: Settings) -> dict[str, Any]:
    """What gives the workers' records their meaning, and so must match in a history."""
    return {"method": settings.method} | {
        field.prefix + name: value
        for number, field in enumerate(fields)
        for name, value in field.signature(stats[number]).items()
    }
