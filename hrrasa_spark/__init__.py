"""One good answer for each task from a crowd's noisy ones, and which workers to trust."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from hrrasa_spark.api.aggregation import aggregate
    from hrrasa_spark.api.checkpoints import insert_checkpoints
    from hrrasa_spark.api.crowdkit.hrrasa import HRRASA, RASA, TextHRRASA, TextRASA
    from hrrasa_spark.api.crowdkit.labels import DawidSkene, MajorityVote
    from hrrasa_spark.api.crowdkit.rover import ROVER
    from hrrasa_spark.api.evaluation import Evaluation, evaluate
    from hrrasa_spark.api.result import Result, open_result
    from hrrasa_spark.core.errors import HrrasaError, InputError, ResultError, SettingsError, SetupError
    from hrrasa_spark.core.settings import Settings
    from hrrasa_spark.report.explanation import Explanation

__all__ = [
    "HRRASA",
    "RASA",
    "ROVER",
    "DawidSkene",
    "Evaluation",
    "Explanation",
    "HrrasaError",
    "InputError",
    "MajorityVote",
    "Result",
    "ResultError",
    "Settings",
    "SettingsError",
    "SetupError",
    "TextHRRASA",
    "TextRASA",
    "aggregate",
    "evaluate",
    "insert_checkpoints",
    "open_result",
]

# These are the modules that define the public names.
_NAMES_BY_MODULE = {
    "api.aggregation": ("aggregate",),
    "api.checkpoints": ("insert_checkpoints",),
    "api.crowdkit.hrrasa": ("HRRASA", "RASA", "TextHRRASA", "TextRASA"),
    "api.crowdkit.labels": ("DawidSkene", "MajorityVote"),
    "api.crowdkit.rover": ("ROVER",),
    "api.evaluation": ("Evaluation", "evaluate"),
    "api.result": ("Result", "open_result"),
    "core.errors": ("HrrasaError", "InputError", "ResultError", "SettingsError", "SetupError"),
    "core.settings": ("Settings",),
    "report.explanation": ("Explanation",),
}


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, so that importing the package itself is quick.

    Spark's Python workers import the package for its kernels alone. The command line checks its flags and
    starts the JVM before it spends time on importing pandas.
    """
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
