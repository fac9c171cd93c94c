"""What each command does. All that can be refused without Spark is refused before Spark starts."""

import importlib
import json
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import hrrasa_spark
from hrrasa_spark import config
from hrrasa_spark.config import Settings
from hrrasa_spark.errors import InputError, ResultError, SettingsError
from hrrasa_spark.io.folder import REPORT, ResultFolder
from hrrasa_spark.io.listing import looks_like_table
from hrrasa_spark.io.storage import is_remote, storage_for
from hrrasa_spark.session import is_given, job_session

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The keys that a config file or the flags may have beside the settings."""

    inputs: Sequence[str] = ()
    out: str | None = None
    overwrite: bool = False
    save_as: str | None = None


def aggregate(given: dict[str, Any]) -> None:
    started = time.monotonic()
    spark_conf = _pairs("--spark-conf", given.pop("spark_conf", ()))
    job, settings = _job(given)
    if not is_given():
        _check_locally(job, settings)
    with _session(spark_conf, "hrrasa_spark.pipeline", "hrrasa_spark.report.charts") as spark:
        if job.out:
            inputs = _named(job.inputs, spark)
            ResultFolder(job.out, spark).check(job.overwrite, inputs, settings.as_json())
        with hrrasa_spark.aggregate(list(job.inputs), spark, **vars(settings)) as result:
            if job.out:
                result.write(job.out, job.overwrite)
            tables = result.save_as_tables(job.save_as, job.overwrite) if job.save_as else []
        print(result)
        if job.out:
            print(f"Written   {job.out}: {', '.join(result.manifest['tables'])} and {REPORT}")
        if tables:
            print(f"Saved     {', '.join(tables)}")
        print(f"Took      {time.monotonic() - started:.1f} s", flush=True)


def evaluate(given: dict[str, Any]) -> None:
    spark_conf, as_json = (_pairs("--spark-conf", given.pop("spark_conf", ())), given.pop("json", False))
    if not is_given():
        _named([] if is_remote(given["truth"]) else [given["truth"]], None)
        if not is_remote(given["result"]):
            ResultFolder(given["result"], None).manifest()
    with _session(spark_conf, "hrrasa_spark.evaluation") as spark:
        evaluation = hrrasa_spark.evaluate(spark=spark, **given)
        print(json.dumps(asdict(evaluation), indent=1) if as_json else evaluation, flush=True)


def insert_checkpoints(given: dict[str, Any]) -> None:
    folder, overwrite = Path(given.pop("out")), given.pop("overwrite", False)
    paths = (folder / "items.csv", folder / "checkpoints.csv")
    for path in paths:
        if path.resolve() == Path(given["items"]).resolve():
            raise ResultError(f"{path} is the input. Choose another --out.")
        if path.exists() and not overwrite:
            raise ResultError(f"{path} exists. Pass --overwrite to replace it.")
    if "expect" in given:
        values = _pairs("--expect", config.names(given.pop("expect")))
        expected: Any = {
            name: config.parse_value(name, config.NUMBER, value) for name, value in values.items()
        }
    else:
        expected = given.pop("expect_text")
    tables = hrrasa_spark.insert_checkpoints(expected=expected, **given)
    folder.mkdir(parents=True, exist_ok=True)
    for table, path in zip(tables, paths, strict=True):
        table.to_csv(path, index=False, float_format="%.15g")
    print(f"{paths[0]} has {len(tables[0]):,} items, {len(tables[1]):,} of them checkpoints.")
    print(f"Collect the answers, then aggregate them with --checkpoints {paths[1]}")


def _job(given: dict[str, Any]) -> tuple[Job, Settings]:
    values = config.read_config(given.pop("config")) if "config" in given else {}
    values |= {name: value for name, value in given.items() if value != []}
    config.refuse_unknown(values, [each.name for each in (*fields(Job), *fields(Settings))])
    parsers = {"inputs": config.paths, "out": config.text, "overwrite": config.switch, "save_as": config.text}
    job = Job(
        **{
            name: config.parse_value(name, parse, values.pop(name))
            for name, parse in parsers.items()
            if name in values
        }
    )
    settings = Settings.of(values)
    if not job.inputs:
        raise SettingsError("Name the log: one or more files, folders or globs, or a catalog table.")
    if not (job.out or job.save_as):
        raise SettingsError("Name the result folder with --out.")
    return job, settings


def _check_locally(job: Job, settings: Settings) -> None:
    """With a session of our own, a path without a scheme is on this machine."""
    side_files = (settings.gold, settings.checkpoints, settings.banned_file)
    _named([name for name in side_files if name and not is_remote(name)], None)
    inputs = _named([name for name in job.inputs if not is_remote(name)], None)
    if job.out and not any(is_remote(path or "") for path in (job.out, settings.history, settings.scratch)):
        ResultFolder(job.out, None).check(job.overwrite, inputs, settings.as_json())
    if settings.history and not is_remote(settings.history):
        ResultFolder(settings.history, None).manifest()
    if settings.encoder:
        from hrrasa_spark.encoders import encoder_of

        encoder_of(settings)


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


def _pairs(flag: str, items: Sequence[str]) -> dict[str, str]:
    for item in items:
        if "=" not in item:
            raise SettingsError(f"{flag} has {item!r}, but it takes NAME=VALUE.")
    return {name.strip(): value for name, _, value in (item.partition("=") for item in items)}


@contextmanager
def _session(conf: dict[str, str], *modules: str) -> Iterator[Any]:
    """Import the slow modules while the JVM starts."""
    log.info("Starting Spark")
    importing = threading.Thread(
        target=lambda: [importlib.import_module(name) for name in modules], daemon=True
    )
    with job_session(conf, meanwhile=importing.start) as spark:
        importing.join()
        yield spark
