"""The options of `hrrasa-spark aggregate`, put together from a config file and the flags."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hrrasa_spark.core import parsers
from hrrasa_spark.core.declarations import Group, declarations_of, setting, switch
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.settings import DECLARATIONS, Settings


@dataclass(frozen=True)
class Job:
    """What the command reads and where it writes. These options are no part of `Settings`."""

    inputs: tuple[str, ...] = setting(
        (), parsers.paths, "INPUT", Group.COMMON, "Read these files, folders or globs, or one catalog table."
    )
    out: str | None = setting(None, parsers.text, "DIR", Group.COMMON, "Write the result to this folder.")
    overwrite: bool = switch(False, Group.COMMON, "Replace a complete result, or tables that exist.")
    series: bool = switch(
        False,
        Group.HISTORY,
        "Find the history among the folders beside `out`. It is the last result that sorts before `out`, "
        "converged, and is within `max_damaged`.",
    )
    save_as: str | None = setting(
        None,
        parsers.text,
        "PREFIX",
        Group.OUTPUT,
        "Also save catalog tables, named by this prefix and then `tasks`, `workers` and so on.",
    )


JOB_DECLARATIONS = declarations_of(Job)


def job_and_settings(flags: Mapping[str, object], config: str | None) -> tuple[Job, Settings]:
    """Parse the flags that were given, on top of the config file if one is named."""
    values = {} if config is None else read_config(config)
    # argparse may give an empty list for INPUT when none was typed, which must not hide the file's inputs.
    values |= {name: value for name, value in flags.items() if value != []}
    parsers.refuse_unknown(values, [declared.name for declared in (*JOB_DECLARATIONS, *DECLARATIONS)])

    job = Job(**_take_job_options(values))
    settings = Settings.of(values)
    if not job.inputs:
        raise SettingsError("Name the log: one or more files, folders or globs, or a catalog table.")
    if not (job.out or job.save_as):
        raise SettingsError("Name the result folder with --out.")
    if job.series and (settings.history or not job.out):
        raise SettingsError("series finds the history beside --out, so it needs that and no --history.")
    return job, settings


def read_config(path: str) -> dict[str, object]:
    """Read a TOML file whose keys are the names of flags, written with either `-` or `_`."""
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the config file {path}: {error}") from None
    return {key.replace("-", "_"): value for key, value in values.items()}


def _take_job_options(values: dict[str, object]) -> dict[str, Any]:
    """Remove the options of `Job` from the values, and return them parsed."""
    options = {}
    for declared in JOB_DECLARATIONS:
        if declared.name in values:
            value = values.pop(declared.name)
            options[declared.name] = parsers.parse_value(declared.name, declared.parse, value)
    return options
