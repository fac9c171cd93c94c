"""A run from end to end. `results/publish.py` writes what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import Engine, Parts, itself
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.fitting.loop import Fit, fit
from hrrasa_spark.pipeline.gold_folds import fit_without_each_fold
from hrrasa_spark.pipeline.history.earlier import History
from hrrasa_spark.pipeline.intake.pack import REJECTED
from hrrasa_spark.pipeline.intake.read import PackedLog, read_and_pack
from hrrasa_spark.pipeline.mode import JOB, Mode
from hrrasa_spark.pipeline.named_classes import named_class, refuse_recall_without_classes
from hrrasa_spark.pipeline.results.decide import ANSWERS, SUMS, TASKS, Decider, ResultSums
from hrrasa_spark.pipeline.results.doubts import DoubtRule
from hrrasa_spark.pipeline.results.manifest import make_manifest
from hrrasa_spark.pipeline.results.schemas import Schemas, refuse_taken_names
from hrrasa_spark.pipeline.results.slice_sample import Slicing
from hrrasa_spark.pipeline.results.tables import (
    DecidedAnswers,
    DecidedTasks,
    Makers,
    TableInParts,
    known_answers_table,
    rejected_table,
)
from hrrasa_spark.pipeline.results.workers import workers_table
from hrrasa_spark.pipeline.start import starting_points
from hrrasa_spark.readers.log import Log
from hrrasa_spark.storage.contents import KNOWN_ANSWERS
from hrrasa_spark.storage.manifest import Manifest


def run(log: Log, fields: Sequence[Field], settings: Settings, engine: Engine, mode: Mode = JOB) -> "Run":
    # Refuse whatever can be refused before the log is read.
    schema = engine.schema(log.frame)
    fields = [field.for_log(schema, log.is_typed) for field in fields]
    refuse_taken_names(fields, schema, settings, mode)
    refuse_recall_without_classes(settings, fields)
    history = History.open(settings, fields, engine.spark)

    # Shuffle the log by task, set bad rows and workers aside, and reduce the rest to blocks.
    packed = read_and_pack(log, fields, history, settings, engine, mode)
    for name, _ in settings.min_recall:
        named_class(name, packed.fields)  # This refuses a misspelt class before the fit.

    # Fit each field's model in the driver loop, and again without each fold of the gold.
    starts = starting_points(packed, settings)
    fitted = fit(packed.parts, packed.fields, starts, settings)
    held_out = fit_without_each_fold(packed.parts, fitted, starts, packed.fold_statistics)

    # Give every task its result.
    schemas = Schemas.for_log(packed, settings, mode)
    decider = Decider(
        schemas,
        fitted.broadcasts,
        held_out,
        packed.counts,
        packed.usual_answers,
        packed.busy_workers,
        DoubtRule.of(packed, fitted),
        [Slicing.of(counts) for counts in packed.statistics.slices or ()],
    )
    decided = decider.decide_all(packed.parts)
    sums = decided.reduce(itself, SUMS)

    # Describe the workers and the run, on the driver.
    summaries = sums.summaries(packed.fields, len(packed.workers.keys))
    workers = workers_table(packed, starts, fitted, sums, summaries, settings, mode)
    manifest = make_manifest(log, packed, fitted, summaries, workers, settings)
    return Run(manifest, workers, packed, fitted, decider, decided, sums, log.source)


@dataclass(frozen=True)
class Run:
    """A finished run. Its large tables are still in the engine's parts.

    Attributes:
        source: The file or table that every row comes from, if the rows do not say so themselves.
    """

    manifest: Manifest
    workers: pa.Table
    packed: PackedLog
    fitted: Fit
    decider: Decider
    decided: Parts
    sums: ResultSums
    source: str | None

    def tables(
        self,
        finish_tasks: Callable[[DecidedTasks], pa.Table],
        finish_answers: Callable[[DecidedAnswers], pa.Table],
    ) -> Makers:
        """Return a maker for each table. The two functions turn one batch's decisions into their rows."""
        schemas = self.decider.schemas
        known_answers = partial(known_answers_table, schemas)
        rejected = partial(rejected_table, schemas, self.source)
        makers: Makers = {
            "tasks": TableInParts(self.decided, finish_tasks, schemas.tasks, TASKS),
            "workers": partial(itself, self.workers),
            "answers": TableInParts(self.decided, finish_answers, schemas.answers, ANSWERS),
            "rejected": TableInParts(self.packed.parts, rejected, schemas.rejected, REJECTED),
            KNOWN_ANSWERS: TableInParts(self.decided, known_answers, schemas.known_answers, TASKS),
        }
        return makers | {name: partial(itself, table) for name, table in self.fitted.own_tables.items()}
