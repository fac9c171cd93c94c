"""The errors that users see. Each message names the value, the rule and the fix."""

import difflib
from collections.abc import Iterable


class HrrasaError(Exception):
    """A fault that the user can mend. The command line prints it without a stack trace."""


class SettingsError(HrrasaError, ValueError):
    """A flag, keyword or config key is unknown or has a bad value."""


class InputError(HrrasaError, ValueError):
    """A log, or a file that goes with it, cannot be used as it is."""


class ResultError(HrrasaError):
    """A result folder cannot be written or opened."""


class SetupError(HrrasaError):
    """Something that the job needs is not installed or not allowed here."""


class BatchFailedError(HrrasaError):
    """The command wrote its result, which is not within the limits that were set."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    by_lower = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.55)
    return f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
