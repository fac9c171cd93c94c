"""Toloka's TSV, in which a prefix such as `INPUT:` or `OUTPUT:` says what each column is."""

from hrrasa_spark.readers.platforms.platform import Platform

PLATFORM = Platform(
    name="Toloka",
    signature=("ASSIGNMENT:worker_id",),
    task=("ASSIGNMENT:task_id", "INPUT:*"),
    worker=("ASSIGNMENT:worker_id",),
    answer_regex="OUTPUT:.*",
    prefixes=("OUTPUT:", "INPUT:"),
    status="ASSIGNMENT:status",
    excluded_statuses=("rejected", "expired", "skipped"),
    assignment="ASSIGNMENT:assignment_id",
    time=("ASSIGNMENT:submitted", "ASSIGNMENT:started"),
    gold_name="GOLDEN:{}",
)
