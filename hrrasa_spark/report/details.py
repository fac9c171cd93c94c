"""The report's last sections, for whoever wants to know how the run went.

`charts` is imported where it is used, because Matplotlib is slow to import and the summary does not need it.
"""

from collections.abc import Iterator

from hrrasa_spark.pipeline.names import fields_in
from hrrasa_spark.report import summary
from hrrasa_spark.report.markup import Html, footnote, side_by_side, table, tag
from hrrasa_spark.report.wording import interval
from hrrasa_spark.storage.manifest import Manifest


def agreement(manifest: Manifest) -> Iterator[Html]:
    """Tabulate Krippendorff's α for each column, and each rating's intraclass correlations and spread."""
    if alphas := manifest["agreement"]:
        rows = [
            (column, interval(alpha["before_screening"]), interval(alpha)) for column, alpha in alphas.items()
        ]
        yield table(("field", "α before screening", "α after"), rows)
        yield footnote(
            "Krippendorff's α is 1 where workers always agree, and 0 where they might as well be guessing."
        )
    yield from _intraclass_correlations(manifest)
    if spreads := manifest["highlights"]["tasks"]["spreads"]:
        rows_by_rating = [
            (rating, spread["mean"], spread["between"], spread["within"])
            for rating, spread in spreads.items()
        ]
        yield table(("rating", "mean", "spread between tasks", "spread within a task"), rows_by_rating)


def _intraclass_correlations(manifest: Manifest) -> Iterator[Html]:
    rows = [
        (column, name, f"{alpha['icc']['k']:.3g}", interval(figure))
        for column, alpha in manifest["agreement"].items()
        if "icc" in alpha
        for name, figure in alpha["icc"]["forms"].items()
    ]
    if rows:
        yield table(("rating", "form", "k", "intraclass correlation"), rows)
        yield footnote(
            "An intraclass correlation is the share of the variance that lies between tasks. "
            "A form that ends in k is for the plain mean of k ratings, and the others are for one rating."
        )


def run(manifest: Manifest) -> Iterator[Html]:
    """Tabulate the summary's facts, and chart the workers' skills and correlations."""
    from hrrasa_spark.report import charts

    facts = [tag("tr", tag("th", label), tag("td", text)) for label, text in summary.facts(manifest)]
    yield tag("table", *facts)

    workers = manifest["highlights"]["workers"]
    drawn = []
    if workers["skill"]:
        drawn.append(charts.reliability(workers["volume"], workers["skill"]))
    screen = fields_in(manifest)[0].screen
    if workers["correlation"] and screen is not None:
        drawn.append(charts.correlations(workers["correlation"], screen.fixed_threshold))
    yield side_by_side(drawn)


def convergence(manifest: Manifest) -> Iterator[Html]:
    """Chart how much each round changed the estimates, if there was more than one round."""
    from hrrasa_spark.report import charts

    if manifest["loss_history"]:
        tolerance = manifest["tolerance"]
        yield charts.convergence(manifest["loss_history"], tolerance)
