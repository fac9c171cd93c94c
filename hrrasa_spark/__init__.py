"""One good answer for each task from a crowd's noisy ones, and which workers to trust."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from hrrasa_spark.checkpoints import insert_checkpoints
    from hrrasa_spark.config import Settings
    from hrrasa_spark.errors import HrrasaError
    from hrrasa_spark.estimators import HRRASA, RASA, TextHRRASA, TextRASA
    from hrrasa_spark.evaluation import evaluate
    from hrrasa_spark.pipeline import aggregate
    from hrrasa_spark.result import Result, open_result

__all__ = [
    "HRRASA",
    "RASA",
    "HrrasaError",
    "Result",
    "Settings",
    "TextHRRASA",
    "TextRASA",
    "aggregate",
    "evaluate",
    "insert_checkpoints",
    "open_result",
]

_HOMES = {
    "insert_checkpoints": "checkpoints",
    "Settings": "config",
    "HrrasaError": "errors",
    "evaluate": "evaluation",
    "aggregate": "pipeline",
    **dict.fromkeys(("HRRASA", "RASA", "TextHRRASA", "TextRASA"), "estimators"),
    **dict.fromkeys(("Result", "open_result"), "result"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use: Spark's workers import this package for the kernels alone, and the command
    # line checks its flags and starts the JVM before it pays for pandas.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
