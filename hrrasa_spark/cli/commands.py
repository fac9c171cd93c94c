"""The commands `aggregate` and `evaluate`.

A command takes the flags that were typed, and returns the text to print. Starting Spark takes seconds, so
whatever can be refused without Spark is refused first. Modules that need pandas are imported late, where
they are used, for the same reason.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import hrrasa_spark
from hrrasa_spark.cli.engine import parse_spark_conf, session_for, spark_needs
from hrrasa_spark.cli.job import Job, job_and_settings
from hrrasa_spark.cli.output import show
from hrrasa_spark.core.errors import BatchFailedError, InputError
from hrrasa_spark.core.settings import EngineName, Settings
from hrrasa_spark.decisions.verdict import is_sound
from hrrasa_spark.engines.spark.session import is_given
from hrrasa_spark.readers.files.listing import looks_like_table
from hrrasa_spark.storage.chain import earlier_in_series
from hrrasa_spark.storage.contents import REPORT, SLICES, TABLES
from hrrasa_spark.storage.filesystems import is_remote, storage_for
from hrrasa_spark.storage.folder import ResultFolder


def aggregate(flags: dict[str, Any]) -> str:
    """Aggregate a log, write the result, and return its summary.

    Raises:
        BatchFailedError: The result is written, and is not shown to be within the limits that were set.
    """
    started = time.monotonic()
    spark_conf = parse_spark_conf(flags.pop("spark_conf", ()))
    config = flags.pop("config", None)
    job, settings = job_and_settings(flags, config)
    if not is_given():
        _check_local_paths(job, settings)
        _check_text_models(settings)

    other_paths = (job.out, settings.history, *_side_files(settings))
    needs = spark_needs(job.inputs, other_paths, spark_conf, save_as=job.save_as, where=settings.where)
    slow_imports = ("hrrasa_spark.api.aggregation", "hrrasa_spark.report.charts")
    with session_for(settings, needs, job.inputs, spark_conf, slow_imports) as spark:
        if job.out and job.series:
            settings = replace(settings, history=_history_in_series(job.out, settings, spark))
        _check_destinations(job, settings, spark)
        with hrrasa_spark.aggregate(list(job.inputs), spark, settings) as result:
            lines = [repr(result), f"Engine    {'local' if spark is None else 'spark'}"]
            lines += _write(result, job)
    outcome = "\n".join([*lines, f"Took      {time.monotonic() - started:.1f} s"])

    verdict = result.manifest["verdict"]
    if verdict and not verdict["passed"]:
        from hrrasa_spark.report.verdict import message

        show(outcome)
        raise BatchFailedError(message(result.manifest, job.out))
    return outcome


@dataclass(frozen=True)
class _EvaluateFlags:
    """The flags of `evaluate`, which `cli/parser.py` describes."""

    result: str
    truth: str
    json: bool = False
    task_col: str | None = None
    output_col: str | None = None
    encoding: str = Settings.encoding
    engine: EngineName = Settings.engine
    spark_conf: Sequence[str] = ()


def evaluate(flags: dict[str, Any]) -> str:
    """Score a result against known answers, and return the scores as a table or as JSON."""
    given = _EvaluateFlags(**flags)
    spark_conf = parse_spark_conf(given.spark_conf)
    settings = Settings(engine=given.engine)
    if not is_given():
        _find_local_files([given.truth])
        _check_local_result(given.result)

    needs = spark_needs([given.truth], [given.result], spark_conf)
    inputs = [given.truth, f"{given.result}/tasks"]
    with session_for(settings, needs, inputs, spark_conf, ["hrrasa_spark.api.evaluation"]) as spark:
        evaluation = hrrasa_spark.evaluate(
            given.result,
            given.truth,
            spark,
            task_col=given.task_col,
            output_col=given.output_col,
            encoding=given.encoding,
        )
    return evaluation.as_json() if given.json else repr(evaluation)


def _side_files(settings: Settings) -> list[str]:
    """List the files that the settings name beside the log."""
    values = (settings.gold, settings.checkpoints, settings.banned_file)
    return [value for value in values if isinstance(value, str)]


def _check_local_paths(job: Job, settings: Settings) -> None:
    """Refuse a missing input or history, and a result folder that must not be written.

    This is for a process that was given no session, where a path without a scheme is on this machine.
    """
    _find_local_files(_side_files(settings))
    inputs = _find_local_files(job.inputs)
    folders = [path for path in (job.out, settings.history, settings.scratch) if path]
    if job.out and not any(map(is_remote, folders)):
        ResultFolder(job.out, None).check(job.overwrite, inputs, settings.as_json())
    if settings.history:
        _check_local_result(settings.history)


def _check_local_result(path: str) -> None:
    """Refuse a folder on this machine that holds no complete result."""
    if not is_remote(path):
        ResultFolder(path, None).manifest()


def _check_text_models(settings: Settings) -> None:
    """Refuse an encoder, a word list or a language model that cannot be found."""
    if settings.encoder or settings.language or settings.language_model:
        import pyarrow as pa

        from hrrasa_spark.pipeline.names import fields_for

        # Preparing a field for a log, even for one with no columns, makes it look for them.
        for field in fields_for(settings):
            field.for_log(pa.schema([]), is_typed=False)


def _history_in_series(out: str, settings: Settings, spark: Any) -> str | None:
    """Find the latest result before `out`, in the same parent folder, that is sound enough to build on."""
    for path, manifest in earlier_in_series(ResultFolder(out, spark), spark):
        if is_sound(manifest, settings.max_damaged):
            return path
    return None


def _check_destinations(job: Job, settings: Settings, spark: Any) -> None:
    """Refuse a folder or catalog tables that could not be written, before the work is done."""
    if job.out:
        ResultFolder(job.out, spark).check(job.overwrite, _find_files(job.inputs, spark), settings.as_json())
    if job.save_as:
        from hrrasa_spark.pipeline.results.publish import check_tables

        names = [*TABLES, *([SLICES] if settings.by else [])]
        check_tables(job.save_as, names, job.inputs, job.overwrite, spark)


def _write(result: "hrrasa_spark.Result[Any]", job: Job) -> list[str]:
    """Write the folder and the catalog tables that the job names, and return a line about each."""
    lines = []
    if job.out:
        result.write(job.out, job.overwrite)
        tables = [*result.manifest["tables"], *result.manifest["summary_tables"]]
        lines.append(f"Written   {job.out}: {', '.join(tables)} and {REPORT}")
    if job.save_as:
        saved = result.save_as_tables(job.save_as, job.overwrite)
        lines.append(f"Saved     {', '.join(saved)}")
    return lines


def _find_local_files(names: Sequence[str]) -> list[str]:
    return _find_files([name for name in names if not is_remote(name)], None)


def _find_files(names: Sequence[str], spark: Any) -> list[str]:
    """List the files and folders that the names match. Only a catalog table's name may match none."""
    paths = []
    for name in names:
        storage = storage_for(name, spark)
        matches = storage.matches(storage.resolve(name))
        if not matches and not looks_like_table(name):
            raise InputError(f"There is no file or folder {name}.")
        paths += matches
    return paths
