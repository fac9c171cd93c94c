"""The report's section on how the error and the agreement have moved over a series of batches."""

from collections.abc import Iterator

from hrrasa_spark.decisions.assessment import trend_entry
from hrrasa_spark.report import wording
from hrrasa_spark.report.markup import Html, side_by_side, table, tag
from hrrasa_spark.storage.manifest import Bounded, Manifest, TrendEntry

# The table has a week of daily batches. The charts go back as far as the manifest does.
_TABLE_ROWS = 7
# This many charts fit across the page, so only a form's first columns get one.
_MOST_CHARTS = 3


def trend(manifest: Manifest) -> Iterator[Html]:
    """Chart the estimated error by batch, and tabulate the latest batches, if there is a history."""
    # Matplotlib is slow to import, and the summary does not need it.
    from hrrasa_spark.report import charts

    if not manifest["trend"]:
        return
    batches = [*manifest["trend"], trend_entry(manifest, "this batch")]
    scales = wording.error_scales(manifest)

    drawn = []
    for column in list(scales)[:_MOST_CHARTS]:
        estimates = [_estimate(batch, column) for batch in batches]
        title = f"{wording.error_name(manifest, column)} of {column}"
        drawn.append(charts.trend(estimates, title, scales[column].format))
    yield side_by_side(drawn)

    rows = []
    for batch in reversed(batches[-_TABLE_ROWS:]):
        errors = [
            wording.interval(_estimate(batch, column), scale.format) for column, scale in scales.items()
        ]
        rows.append((batch["name"], batch["tasks"], *errors, _least_alpha(batch), batch["workers_removed"]))
    error_headings = [f"{column}: {wording.error_name(manifest, column)}" for column in scales]
    alpha_heading = "lowest α of any field" if len(scales) > 1 else "α"
    header = ("batch", "tasks", *error_headings, alpha_heading, "workers removed")
    yield tag("div", table(header, rows), class_="trend")


def _estimate(batch: TrendEntry, column: str) -> Bounded:
    """Return a batch's estimated error in a column. An earlier batch may not have one."""
    unknown: Bounded = {"value": None, "low": None, "high": None}
    return batch["estimated_error"].get(column) or unknown


def _least_alpha(batch: TrendEntry) -> float | None:
    """Return Krippendorff's α for the column on which the batch's workers agree least."""
    return min((alpha for alpha in batch["agreement"].values() if alpha is not None), default=None)
