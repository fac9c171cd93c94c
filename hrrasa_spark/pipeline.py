"""A run from end to end: read → screen → pack → fit → choose."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from hrrasa_spark import screening
from hrrasa_spark.config import Settings
from hrrasa_spark.fit import fit
from hrrasa_spark.history import History
from hrrasa_spark.io.layout import Request
from hrrasa_spark.io.log import Log, open_log
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.manifest import check_census, make_manifest
from hrrasa_spark.result import Result
from hrrasa_spark.rules import make_rules, model_of
from hrrasa_spark.runners.base import Frame, Parts, Runner, itself
from hrrasa_spark.runners.choosing import runner_for
from hrrasa_spark.stages import finishing, packing
from hrrasa_spark.stages.intake import Rules, keep_batch
from hrrasa_spark.stages.reasons import Reason
from hrrasa_spark.stages.text import Text, usual_size
from hrrasa_spark.workers import skills_table, workers_table

log = logging.getLogger(__name__)


def aggregate(data: pd.DataFrame | Any, spark: Any = None, **settings: Any) -> Result:
    """Find one answer for each task of a log, and each worker's reliability.

    `data` is a DataFrame, or one or more files, folders, globs or tables. A Spark DataFrame, or any log
    with a session as `spark`, runs distributed; the rest runs in this process. The keywords are those
    of `Settings`, which are the command line's flags.
    """
    chosen = Settings.of(settings)
    with runner_for(data, spark, chosen) as runner:
        return run(open_log(data, Request.for_log(chosen), runner), chosen, runner)


def run(source: Log, settings: Settings, runner: Runner, for_estimator: bool = False) -> Result:
    schema = runner.schema(source.frame)
    model, history = model_of(settings, schema), History.read(settings, runner.spark)
    history.check(model)
    rules = make_rules(settings, schema, history, runner.spark, strict=for_estimator)

    packed, census, verdicts = _pack(source, rules, settings, runner)
    if sizes := census.labelled("size"):
        model["embedding_size"] = size = usual_size(sizes)
        history.check(model)
        if set(census.labelled("size taken")) != {size} and isinstance(rules.kind, Text):
            # Some batch had mostly odd embeddings, and took their size for the log's.
            rules = replace(rules, kind=replace(rules.kind, embedding_size=size))
            packed, census, verdicts = _pack(source, rules, settings, runner)
    check_census(census)

    roster = history.joined(census)
    packed = packed.sized_for(census.totals[Reason.USED])
    fitted = fit(packed, roster, settings)
    removals = [history.removed, rules.banned, verdicts.removed]
    workers = workers_table(roster, fitted, verdicts, removals, settings)

    log.info("Choosing")
    shape = finishing.Shape(rules.kind, schema, source.source, settings.fuse, gold_wins=not for_estimator)
    makers: dict[str, Callable[[], Frame]] = {"workers": partial(itself, workers)}
    if for_estimator and isinstance(rules.kind, Text):
        makers |= finishing.embedded_makers(shape, packed, fitted.skills)
        makers["skills"] = partial(skills_table, roster, fitted)
        shape = replace(shape, kind=replace(rules.kind, vector_type=None))
    decide = partial(finishing.decide, shape, fitted.skills, fitted.typical_residual)
    decided = packed.map(decide, finishing.BLOCK, finishing.DECIDED)
    manifest = make_manifest(
        settings, source, model, census, fitted, workers, decided.reduce(itself, "digest")
    )
    votes = decided.reduce(itself, "votes") if settings.fuse else Tally()
    makers |= finishing.table_makers(shape, packed, decided, fitted.skills, votes)
    return Result(manifest, makers, runner)


def _pack(
    source: Log, rules: Rules, settings: Settings, runner: Runner
) -> tuple[Parts, Tally, screening.Verdicts]:
    """Shuffle the log by task, the only time that it moves, and reduce it to blocks."""
    log.info("Reading the log and comparing its answers")
    if screening.is_needed(settings):
        batches = runner.by_task(source.frame, partial(keep_batch, rules), ["batch"], source.size)
        verdicts = screening.screen(batches, settings)
        packed = batches.map(partial(packing.pack, rules.kind, verdicts.removed), ["batch"], packing.PACKED)
    else:
        verdicts = screening.Verdicts()
        packed = runner.by_task(
            source.frame, partial(packing.take_in_and_pack, rules), packing.PACKED, source.size
        )
    return packed, packed.reduce(itself, "census"), verdicts
