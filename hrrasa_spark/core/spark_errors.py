"""Recover a readable error from a failure inside Spark.

An error that is raised on an executor reaches the driver as text, deep in a stack trace, inside one of
Spark's own exceptions. This file works on that text, so it does not import pyspark.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hrrasa_spark.core import errors

# This matches the last line of a Python traceback that ends in one of this package's errors.
_PACKAGE_ERROR = re.compile(r"hrrasa_spark\.core\.errors\.(?P<class_name>\w+Error): (?P<message>.*)")
# This matches a line that names a Java or Python exception. The last such line is the root cause.
_CAUSE = re.compile(r"^(?:Caused by)?:? ?([\w.$]+(?:Exception|Error): .*)", re.MULTILINE)
# Spark's messages can quote a whole query plan, so they are cut to a few lines of a terminal.
_LONGEST_CAUSE = 600


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise one of this package's errors as itself, if Spark has wrapped it. Other errors pass unchanged."""
    try:
        yield
    except errors.HrrasaError:
        raise
    except Exception as error:
        wrapped = _PACKAGE_ERROR.search(str(error))
        if wrapped is None:
            raise
        error_class = getattr(errors, wrapped["class_name"])
        raise error_class(wrapped["message"]) from None


def cause_of(error: Exception) -> str | None:
    """Describe a failure inside Spark in one line, or return None if the error is not Spark's."""
    if not type(error).__module__.startswith(("py4j", "pyspark")):
        return None
    return f"Spark failed: {_root_cause(error)[:_LONGEST_CAUSE]} (HRRASA_SPARK_DEBUG=1 shows the trace.)"


def _root_cause(error: Exception) -> str:
    """Return the innermost exception in the message, or else its first line, or else the error's class."""
    message = str(error)
    causes = _CAUSE.findall(message)
    if causes:
        return causes[-1]
    lines = message.strip().splitlines()
    return lines[0] if lines else type(error).__name__
