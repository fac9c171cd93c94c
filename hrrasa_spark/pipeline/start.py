"""Bringing together what each field's model starts from: today's statistics and the history's records."""

from typing import Any

from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.learner import StartingPoint
from hrrasa_spark.pipeline.intake.read import PackedLog


def starting_points(packed: PackedLog, settings: Settings) -> list[StartingPoint[Any]]:
    keys, history = packed.workers.keys, packed.history
    starts = []
    for field, statistics in zip(packed.fields, packed.model_statistics, strict=True):
        gold_today = field.model.gold_sums(statistics).for_keys(keys)
        start = StartingPoint(
            keys=keys,
            counts=statistics.counts.for_keys(keys),
            gold=gold_today.plus_rows(history.gold_records(field).for_keys(keys)),
            earlier=history.worker_records(field).for_keys(keys),
            statistics=statistics,
            settings=settings,
        )
        starts.append(start)
    return starts
