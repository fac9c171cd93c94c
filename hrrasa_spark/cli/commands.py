"""What each command does, and the text that it ends with.

All that can be refused without Spark is refused before Spark starts.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import hrrasa_spark
from hrrasa_spark.cli.engine import session_for, spark_needs
from hrrasa_spark.cli.output import show
from hrrasa_spark.core import parsers
from hrrasa_spark.core.errors import BatchFailedError, InputError, ResultError, SettingsError
from hrrasa_spark.core.settings import Settings, read_config, refuse_unknown
from hrrasa_spark.decisions.verdict import unsoundness
from hrrasa_spark.engines.spark.session import is_given
from hrrasa_spark.readers.files.listing import looks_like_table
from hrrasa_spark.storage.chain import earlier_in_series
from hrrasa_spark.storage.filesystems import is_remote, storage_for
from hrrasa_spark.storage.folder import REPORT, TABLES, ResultFolder


@dataclass(frozen=True)
class Job:
    """The keys that a config file or the flags may have beside the settings."""

    inputs: Sequence[str] = ()
    out: str | None = None
    overwrite: bool = False
    series: bool = False
    save_as: str | None = None


def aggregate(given: dict[str, Any]) -> str:
    started = time.monotonic()
    spark_conf = parsers.pairs("--spark-conf", given.pop("spark_conf", ()))
    job, settings = _job(given)
    if not is_given():
        _check_locally(job, settings)
    others = (job.out, settings.history, settings.gold, settings.checkpoints, settings.banned_file)
    needs = spark_needs(job.inputs, others, settings.where, save_as=job.save_as, spark_conf=spark_conf)
    slow = ("hrrasa_spark.api.aggregation", "hrrasa_spark.report.charts")
    with session_for(settings, needs, job.inputs, spark_conf, *slow) as spark:
        if job.out and job.series:
            settings = _in_series(job.out, settings, spark)
        if job.out:
            ResultFolder(job.out, spark).check(job.overwrite, _named(job.inputs, spark), settings.as_json())
        if job.save_as:
            from hrrasa_spark.pipeline.publish import check_tables  # the pipeline is slow to import

            check_tables(job.save_as, TABLES, job.inputs, job.overwrite, spark)
        with hrrasa_spark.aggregate(list(job.inputs), spark, settings) as result:
            lines = [repr(result), f"Engine    {'local' if spark is None else 'spark'}"]
            if job.out:
                result.write(job.out, job.overwrite)
                lines.append(f"Written   {job.out}: {', '.join(result.manifest['tables'])} and {REPORT}")
            if job.save_as:
                lines.append(f"Saved     {', '.join(result.save_as_tables(job.save_as, job.overwrite))}")
    outcome = "\n".join([*lines, f"Took      {time.monotonic() - started:.1f} s"])
    if (verdict := result.manifest["verdict"]) and not verdict["passed"]:
        show(outcome)
        raise BatchFailedError(f"The result is written, and does not pass: {'; '.join(verdict['faults'])}.")
    return outcome


def evaluate(given: dict[str, Any]) -> str:
    spark_conf, as_json = parsers.pairs("--spark-conf", given.pop("spark_conf", ())), given.pop("json", False)
    settings, result, truth = Settings(engine=given.pop("engine", "auto")), given["result"], given["truth"]
    if not is_given():
        _named([] if is_remote(truth) else [truth], None)
        if not is_remote(result):
            ResultFolder(result, None).manifest()
    needs = spark_needs([truth], [result], spark_conf=spark_conf)
    with session_for(
        settings, needs, [truth, f"{result}/tasks"], spark_conf, "hrrasa_spark.api.evaluation"
    ) as spark:
        evaluation = hrrasa_spark.evaluate(spark=spark, **given)
    return json.dumps(asdict(evaluation), indent=1) if as_json else repr(evaluation)


def insert_checkpoints(given: dict[str, Any]) -> str:
    folder, overwrite = Path(given.pop("out")), given.pop("overwrite", False)
    paths = (folder / "items.csv", folder / "checkpoints.csv")
    for path in paths:
        if path.resolve() == Path(given["items"]).resolve():
            raise ResultError(f"{path} is the input. Choose another --out.")
        if path.exists() and not overwrite:
            raise ResultError(f"{path} exists. Pass --overwrite to replace it.")
    if "expect" in given:
        values = parsers.pairs("--expect", parsers.names(given.pop("expect")))
        expected: Any = {
            name: parsers.parse_value(name, parsers.NUMBER, value) for name, value in values.items()
        }
    else:
        expected = given.pop("expect_text")
    tables = hrrasa_spark.insert_checkpoints(expected=expected, **given)
    folder.mkdir(parents=True, exist_ok=True)
    for table, path in zip(tables, paths, strict=True):
        table.to_csv(path, index=False, float_format="%.15g")
    return (
        f"{paths[0]} has {len(tables[0]):,} items, {len(tables[1]):,} of them checkpoints.\n"
        f"Collect the answers, then aggregate them with --checkpoints {paths[1]}"
    )


def _job(given: dict[str, Any]) -> tuple[Job, Settings]:
    values = read_config(given.pop("config")) if "config" in given else {}
    values |= {name: value for name, value in given.items() if value != []}
    refuse_unknown(values, [each.name for each in (*fields(Job), *fields(Settings))])
    keys = {
        "inputs": parsers.paths,
        "out": parsers.text,
        "overwrite": parsers.switch,
        "series": parsers.switch,
        "save_as": parsers.text,
    }
    job = Job(
        **{
            name: parsers.parse_value(name, parse, values.pop(name))
            for name, parse in keys.items()
            if name in values
        }
    )
    settings = Settings.of(values)
    if not job.inputs:
        raise SettingsError("Name the log: one or more files, folders or globs, or a catalog table.")
    if not (job.out or job.save_as):
        raise SettingsError("Name the result folder with --out.")
    if job.series and (settings.history or not job.out):
        raise SettingsError("series finds the history beside --out, so it needs that and no --history.")
    return job, settings


def _in_series(out: str, settings: Settings, spark: Any) -> Settings:
    earlier = earlier_in_series(ResultFolder(out, spark), spark)
    sound = (path for path, manifest in earlier if not unsoundness(manifest, settings.max_damaged))
    return replace(settings, history=next(sound, None))


def _check_locally(job: Job, settings: Settings) -> None:
    """With a session of our own, a path without a scheme is on this machine."""
    side_files = (settings.gold, settings.checkpoints, settings.banned_file)
    _named([name for name in side_files if name and not is_remote(name)], None)
    inputs = _named([name for name in job.inputs if not is_remote(name)], None)
    if job.out and not any(is_remote(path or "") for path in (job.out, settings.history, settings.scratch)):
        ResultFolder(job.out, None).check(job.overwrite, inputs, settings.as_json())
    if settings.history and not is_remote(settings.history):
        ResultFolder(settings.history, None).manifest()
    if settings.encoder or settings.language or settings.language_model:
        import pyarrow as pa

        from hrrasa_spark.pipeline.rules import fields_for

        for field in fields_for(settings):
            field.for_log(pa.schema([]), is_typed=False)  # which finds its encoder and word list


def _named(names: Sequence[str], spark: Any) -> list[str]:
    """The files and folders that these names match. One that could be a table need not match any."""
    paths = []
    for name in names:
        storage = storage_for(name, spark)
        matches = storage.matches(storage.resolve(name))
        if not matches and not looks_like_table(name):
            raise InputError(f"There is no file or folder {name}.")
        paths += matches
    return paths
