"""The words and number formats that the summary and the report share."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.pipeline.names import fields_in
from hrrasa_spark.storage.manifest import Bounded, EstimatedError, Manifest


class Line(NamedTuple):
    """A line of the summary, or an item in one of the report's lists."""

    label: str
    text: str


def error_name(manifest: Manifest, column: str) -> str:
    """Spell out how a column's error is measured, as in "word error rate"."""
    return error_scales(manifest)[column].name


def error_scales(manifest: Manifest) -> dict[str, ErrorScale]:
    """Find the scale of each column whose error is estimated. A scale names and formats those errors."""
    return {
        column.name: field.metric.scale
        for field in fields_in(manifest)
        for column in field.model.layout.estimated
    }


def interval(estimate: Bounded, format_number: Callable[[float], str] = "{:.2f}".format) -> str:
    """Write an estimate's `value`, `low` and `high`, as in "0.80 (0.75 to 0.85)"."""
    if estimate["value"] is None:
        return "unknown"
    return f"{format_number(estimate['value'])} ({bounds(estimate, format_number)})"


def bounds(estimate: Bounded, format_number: Callable[[float], str]) -> str:
    low, high = estimate["low"], estimate["high"]
    return "unknown" if low is None or high is None else f"{format_number(low)} to {format_number(high)}"


def bases_of_estimates(manifest: Manifest) -> list[str]:
    """Say what the estimates of error rest on. Columns that have the same basis share a sentence."""
    sentences = map(_basis, manifest["estimated_error"].values())
    return list(dict.fromkeys(sentences))


def _basis(estimate: EstimatedError) -> str:
    if estimate["why"]:
        return estimate["why"]
    if estimate["basis"] == "model":
        return "With no gold, this comes from the model, which cannot see errors that all workers share."
    gold = counted(estimate["gold_tasks"], "gold task")
    if estimate["earlier_gold_tasks"]:
        gold += f" and {estimate['earlier_gold_tasks']:,} of earlier days"
    basis = f"From {gold}, scored as if unknown. The interval is 95%."
    if bias := estimate["gold_bias"]:
        return f"{basis} It is wide because the gold {bias}. Use an audit's tasks as gold instead."
    return basis


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 round" or "2 rounds"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def breakdown(counts: Mapping[str, int]) -> str:
    """Write counts as a bracket that can follow their total, as in " (4 missing id, 1 blank)"."""
    if not counts:
        return ""
    listed = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items())
    return f" ({listed})"


def cell_text(value: object) -> object:
    """Format a number, a truth value or None for a reader. Any other value is returned as it is."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        # Three significant digits would need an exponent from 1,000 on.
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return value
