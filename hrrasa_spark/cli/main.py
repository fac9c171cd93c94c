"""The command line's entry point, which runs a command and turns its failure into an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from hrrasa_spark.cli.output import show
from hrrasa_spark.cli.parser import make_parser
from hrrasa_spark.cli.progress import showing_progress
from hrrasa_spark.core.errors import BatchFailedError, HrrasaError, SettingsError
from hrrasa_spark.core.machine import skip_last_collection
from hrrasa_spark.core.spark_errors import cause_of

# These are the exit statuses. By convention, 2 is for wrong usage and 130 for Ctrl-C.
_FAILED = 1
_BAD_SETTING = 2
_BATCH_FAILED = 3
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that the arguments name.

    On success it returns and does not exit, because Databricks takes any `SystemExit` for a failure.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Workers write in any script, which the terminal's encoding may lack.
        sys.stdout.reconfigure(errors="backslashreplace")
    skip_last_collection()
    try:
        flags = vars(make_parser().parse_args(argv))
        command = flags.pop("run")
        with showing_progress(quiet=flags.pop("quiet", False)):
            outcome = command(flags)
        if outcome:
            show(outcome)
    except KeyboardInterrupt:
        _fail("Interrupted.", _INTERRUPTED)
    except Exception as error:
        message = str(error) if isinstance(error, HrrasaError | OSError) else cause_of(error)
        if message is None or _wants_stack_trace():
            raise
        _fail(message, _status_for(error))


def _wants_stack_trace() -> bool:
    """Tell whether to raise even an expected failure: on Databricks, or when the user is debugging."""
    return "DATABRICKS_RUNTIME_VERSION" in os.environ or "HRRASA_SPARK_DEBUG" in os.environ


def _status_for(error: Exception) -> int:
    if isinstance(error, SettingsError):
        return _BAD_SETTING
    if isinstance(error, BatchFailedError):
        return _BATCH_FAILED
    return _FAILED


def _fail(message: str, status: int) -> NoReturn:
    print(f"hrrasa-spark: {message}", file=sys.stderr)
    raise SystemExit(status)
