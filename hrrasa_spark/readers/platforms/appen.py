"""Appen's full report, which is also the format of CrowdFlower. Appen's own columns start with `_`."""

from hrrasa_spark.readers.platforms.platform import Platform

PLATFORM = Platform(
    name="Appen",
    signature=("_unit_id", "_worker_id"),
    task=("_unit_id",),
    worker=("_worker_id",),
    answer_regex="(?!_|.*_gold(_reason)?$).*",
    status="_tainted",
    excluded_statuses=("true",),
    assignment="_id",
    time=("_created_at",),
    time_format="%m/%d/%Y %H:%M:%S",
    gold_name="{}_gold",
    gold_separator="\n",
)
