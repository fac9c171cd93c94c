"""The report's charts, drawn with Matplotlib and embedded as SVG images.

They use `Figure` and not pyplot, so they touch no global state in a caller's notebook. A logarithmic axis is
drawn by plotting logarithms and labelling the ticks, because Matplotlib's own takes longer to lay out than
all the rest of the report.
"""

import base64
import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hrrasa_spark.report.markup import Html, tag

_BLUE = "#2b6cb0"
_RED = "#c53030"
_FIGURE_INCHES = (4.2, 2.7)
# The axes' left, bottom, width and height, as shares of the figure, leave room for the labels.
_AXES_BOX = (0.18, 0.18, 0.78, 0.78)
# A logarithmic axis has room for this many powers of ten, and skips some if it spans more.
_MOST_POWERS = 7
# An axis with fewer powers of ten than this also has ticks at 2 and 5 times each power.
_FEW_POWERS = 5


def convergence(changes: Sequence[float], tolerance: float) -> Html:
    """Chart how much each round, from the second on, changed the estimates."""
    axes = _new_axes("round", "change")
    # A change of 0 has no logarithm, so it is drawn a power of ten below everything else.
    least_positive = min([value for value in (*changes, tolerance) if value > 0], default=1e-16)
    logarithms = [math.log10(max(change, least_positive / 10)) for change in changes]
    axes.plot(range(2, len(changes) + 2), logarithms, ".-", color=_BLUE)
    if tolerance:
        _draw_limit(axes, math.log10(tolerance))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(lambda power, _: f"1e{power:.0f}")
    return _as_image(axes, "How much each round changed the estimates, and the level at which the fit stops")


def reliability(answer_counts: Sequence[int], skills: Sequence[float]) -> Html:
    """Chart each worker's skill against their number of answers, on logarithmic axes."""
    axes = _new_axes("answers used", "skill")
    across = [math.log10(count) for count in answer_counts]
    up = [math.log10(skill) for skill in skills]
    axes.plot(across, up, ".", color=_BLUE, alpha=0.5, markersize=5, markeredgewidth=0)
    _label_logarithms(axes.xaxis, min(answer_counts), max(answer_counts))
    _label_logarithms(axes.yaxis, min(skills), max(skills))
    return _as_image(axes, "Reliability against volume, by worker")


def trend(estimates: Sequence[Mapping[str, Any]], name: str, format_error: Callable[[float], str]) -> Html:
    """Chart the estimated error of each batch, oldest first, with a band for its interval."""
    axes = _new_axes("batches before this one", "")
    # This batch is at 0 on the axis, and the earlier ones are at negative positions.
    known = {
        position: estimate
        for position, estimate in enumerate(estimates, start=1 - len(estimates))
        if estimate["value"] is not None
    }
    lows = [estimate["low"] for estimate in known.values()]
    highs = [estimate["high"] for estimate in known.values()]
    values = [estimate["value"] for estimate in known.values()]
    axes.fill_between(list(known), lows, highs, color=_BLUE, alpha=0.15, linewidth=0)
    axes.plot(list(known), values, ".-", color=_BLUE)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(lambda position, _: f"{abs(position):.0f}")
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(lambda error, _: format_error(error))
    return _as_image(axes, f"Estimated {name}, with its interval")


def correlations(values: Sequence[float], threshold: float | None) -> Html:
    """Chart each rater's correlation with the others in ascending order, in red if under the threshold."""
    axes = _new_axes("workers, from worst to best", "correlation with the others")
    ascending = sorted(values)
    ranks = range(1, len(ascending) + 1)
    failing = 0 if threshold is None else sum(value < threshold for value in ascending)
    axes.plot(ranks[failing:], ascending[failing:], ".", color=_BLUE)
    axes.plot(ranks[:failing], ascending[:failing], ".", color=_RED)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if threshold is None:
        return _as_image(axes, "Each worker's correlation")
    _draw_limit(axes, threshold)
    return _as_image(axes, "Each worker's correlation, and the threshold")


def _draw_limit(axes: Axes, level: float) -> None:
    axes.axhline(level, color=_RED, linestyle="--", linewidth=1)


def _label_logarithms(axis: Axis, low: float, high: float) -> None:
    """Put ticks at round values from about `low` to `high`, on an axis that shows their logarithms."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    multiples = (1, 2, 5) if len(powers) < _FEW_POWERS else (1,)
    stride = len(powers) // _MOST_POWERS + 1
    round_values = [multiple * 10.0**power for power in powers[::stride] for multiple in multiples]
    ticks = [value for value in round_values if low / 2 <= value <= high * 2]
    axis.set_ticks([math.log10(tick) for tick in ticks], [f"{tick:g}" for tick in ticks])


def _new_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=_FIGURE_INCHES).add_axes(_AXES_BOX)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    return axes


def _as_image(axes: Any, caption: str) -> Html:
    """Embed the axes' figure in a captioned image, so that the page needs no other file."""
    svg = io.BytesIO()
    FigureCanvasSVG(axes.figure).print_svg(svg, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return tag("figure", tag("figcaption", caption), tag("img", src=source, alt=caption))
