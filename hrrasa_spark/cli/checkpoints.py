"""The command `insert-checkpoints`, which prepares the items before any answers are collected."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hrrasa_spark
from hrrasa_spark.core import parsers
from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.core.settings import Settings

# A float holds any decimal of 15 digits exactly, and this format writes the rating 7.0 as 7.
_FLOAT_FORMAT = "%.15g"


@dataclass(frozen=True)
class _Flags:
    """The command's flags, which `cli/parser.py` describes. Just one of the two `expect` flags is given."""

    items: str
    group_col: str
    text_col: str
    wording: str
    out: str
    expect: str | None = None
    expect_text: str = ""
    seed: int = 0
    overwrite: bool = False
    task_col: str = "task"
    encoding: str = Settings.encoding


def insert_checkpoints(flags: dict[str, Any]) -> str:
    """Write the items with a checkpoint hidden in each group, and the checkpoints' right answers."""
    given = _Flags(**flags)
    items_path = Path(given.out) / "items.csv"
    checkpoints_path = Path(given.out) / "checkpoints.csv"
    for path in (items_path, checkpoints_path):
        if path.resolve() == Path(given.items).resolve():
            raise ResultError(f"{path} is the input. Choose another --out.")
        if path.exists() and not given.overwrite:
            raise ResultError(f"{path} exists. Pass --overwrite to replace it.")

    items, checkpoints = hrrasa_spark.insert_checkpoints(
        given.items,
        group_col=given.group_col,
        text_col=given.text_col,
        wording=given.wording,
        expected=given.expect_text if given.expect is None else _expected_ratings(given.expect),
        task_col=given.task_col,
        seed=given.seed,
        encoding=given.encoding,
    )
    Path(given.out).mkdir(parents=True, exist_ok=True)
    items.to_csv(items_path, index=False, float_format=_FLOAT_FORMAT)
    checkpoints.to_csv(checkpoints_path, index=False, float_format=_FLOAT_FORMAT)
    return (
        f"{items_path} has {len(items):,} items, {len(checkpoints):,} of them checkpoints.\n"
        f"Collect the answers, then aggregate them with --checkpoints {checkpoints_path}"
    )


def _expected_ratings(expect: str) -> dict[str, float]:
    """Parse the right value of each rating from a text such as `joy=7,anger=0`."""
    values = parsers.pairs("--expect", parsers.names(expect))
    return {name: parsers.parse_value(name, parsers.NUMBER, value) for name, value in values.items()}
