"""How the command starts and ends."""

import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from hrrasa_spark.cli.output import show
from hrrasa_spark.cli.parser import make_parser
from hrrasa_spark.cli.progress import showing_progress
from hrrasa_spark.core.errors import BatchFailedError, HrrasaError, SettingsError
from hrrasa_spark.core.spark_errors import cause_of

_STATUSES: dict[type, int] = {SettingsError: 2, BatchFailedError: 3}


def main(argv: Sequence[str] | None = None) -> None:
    """Return on success and raise on failure, since Databricks takes any SystemExit for a failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # workers write in any script
    try:
        given = vars(make_parser().parse_args(argv))
        with showing_progress(given.pop("quiet", False)):
            outcome = given.pop("run")(given)
        if outcome:
            show(outcome)
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)
    except Exception as error:
        cause = str(error) if isinstance(error, HrrasaError | OSError) else cause_of(error)
        if cause is None or {"DATABRICKS_RUNTIME_VERSION", "HRRASA_SPARK_DEBUG"} & set(os.environ):
            raise
        _fail(cause, _STATUSES.get(type(error), 1))


def _fail(message: str, status: int) -> NoReturn:
    print(f"hrrasa-spark: {message}", file=sys.stderr)
    raise SystemExit(status)
