"""The report's charts, drawn with Matplotlib as SVG images. It uses no pyplot, so no global state."""

import base64
import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hrrasa_spark.report.markup import Html, tag

_BLUE, _RED = "#2b6cb0", "#c53030"


def convergence(losses: Sequence[float], tol: float) -> Html:
    axes = _axes("round", "loss")
    floor = min([each for each in (*losses, tol) if each > 0], default=1e-16) / 10
    axes.plot(range(2, len(losses) + 2), [math.log10(max(loss, floor)) for loss in losses], ".-", color=_BLUE)
    if tol:
        axes.axhline(math.log10(tol), color=_RED, linestyle="--", linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(lambda power, _: f"1e{power:.0f}")
    return _image(axes, "The loss in each round, and the tolerance")


def reliability(volume: Sequence[int], skill: Sequence[float]) -> Html:
    axes = _axes("answers used", "skill")
    axes.plot(
        list(map(math.log10, volume)),
        list(map(math.log10, skill)),
        ".",
        color=_BLUE,
        alpha=0.5,
        markersize=5,
        markeredgewidth=0,
    )
    for axis, values in ((axes.xaxis, volume), (axes.yaxis, skill)):
        _log_ticks(axis, min(values), max(values))
    return _image(axes, "Reliability against volume, by worker")


def trend(estimates: Sequence[Mapping[str, Any]], name: str, written: Callable[[float], str]) -> Html:
    axes = _axes("batches before this one", "")
    known = [(i + 1 - len(estimates), each) for i, each in enumerate(estimates) if each["value"] is not None]
    ago = [i for i, _ in known]
    value, low, high = ([each[bound] for _, each in known] for bound in ("value", "low", "high"))
    axes.fill_between(ago, low, high, color=_BLUE, alpha=0.15, linewidth=0)
    axes.plot(ago, value, ".-", color=_BLUE)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(lambda i, _: f"{abs(i):.0f}")
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(lambda error, _: written(error))
    return _image(axes, f"Estimated {name}, with its interval")


def correlations(values: Sequence[float], threshold: float | None) -> Html:
    axes = _axes("workers, from worst to best", "r with the others")
    ordered = list(enumerate(sorted(values), 1))
    for color, below in ((_BLUE, False), (_RED, True)):
        own = [(i, r) for i, r in ordered if (threshold is not None and r < threshold) == below]
        axes.plot([i for i, _ in own], [r for _, r in own], ".", color=color)
    if threshold is not None:
        axes.axhline(threshold, color=_RED, linestyle="--", linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _image(axes, "Each worker's r" + ", and the threshold" * (threshold is not None))


def _log_ticks(axis: Any, low: float, high: float) -> None:
    """For values plotted as their logarithms. Matplotlib's own log axis takes longer than all the rest."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1, 2, 5) if len(powers) < 5 else (1,)
    ticks = [step * 10.0**power for power in powers[:: len(powers) // 7 + 1] for step in steps]
    ticks = [tick for tick in ticks if low / 2 <= tick <= high * 2]
    axis.set_ticks(list(map(math.log10, ticks)), [f"{tick:g}" for tick in ticks])


def _axes(across: str, up: str) -> Any:
    axes = Figure(figsize=(4.2, 2.7)).add_axes((0.18, 0.18, 0.78, 0.78))
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    return axes


def _image(axes: Any, caption: str) -> Html:
    svg = io.BytesIO()
    FigureCanvasSVG(axes.figure).print_svg(svg, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return tag("figure", tag("figcaption", caption), tag("img", src=source, alt=caption))
