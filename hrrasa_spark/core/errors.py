"""The errors that users see. Each message names the value, the rule and the fix."""

import difflib
from collections.abc import Iterable

# A name is suggested if difflib finds it this similar, which is a little looser than its default of 0.6.
_LEAST_SIMILARITY = 0.55


class HrrasaError(Exception):
    """The base of all errors that the user can fix. The command line prints them without a stack trace."""


class SettingsError(HrrasaError, ValueError):
    """A flag, keyword or config key is unknown or has a bad value."""


class InputError(HrrasaError, ValueError):
    """A log, or a file that goes with it, cannot be used as it is."""


class ResultError(HrrasaError):
    """A result folder cannot be written or opened."""


class SetupError(HrrasaError):
    """Something that the job needs is not installed or not allowed here."""


class BatchFailedError(HrrasaError):
    """The command wrote its result, which is not shown to be within the limits that were set."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known name that is most like `name`, or "" if none is like it."""
    known_by_lower_case = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), known_by_lower_case, n=1, cutoff=_LEAST_SIMILARITY)
    if not nearest:
        return ""
    return f" Did you mean {known_by_lower_case[nearest[0]]!r}?"
