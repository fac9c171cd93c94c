"""The report's last sections, for whoever wants to know how the run went."""

from collections.abc import Iterator

from hrrasa_spark.report import summary
from hrrasa_spark.report.markup import Html, table, tag
from hrrasa_spark.storage.folder import Manifest


def agreement(manifest: Manifest) -> Iterator[Html]:
    if found := manifest.get("agreement"):
        rows = (
            (name, summary.interval(each["before_screening"]), summary.interval(each))
            for name, each in found.items()
        )
        yield table(("field", "α before screening", "α after"), rows)
        about = (
            "Krippendorff's α is 1 where workers always agree, and 0 where they might as well be guessing."
        )
        yield tag("p", tag("small", about))
    if spreads := manifest["highlights"]["tasks"].get("spreads"):
        header = ("rating", "mean", "spread between tasks", "spread within a task")
        yield table(
            header, ((name, each["mean"], each["between"], each["within"]) for name, each in spreads.items())
        )


def run(manifest: Manifest) -> Iterator[Html]:
    from hrrasa_spark.report import charts  # Matplotlib is slow to import

    yield tag(
        "table", *(tag("tr", tag("th", name), tag("td", value)) for name, value in summary.facts(manifest))
    )
    workers, threshold = manifest["highlights"]["workers"], manifest["settings"]["min_correlation"]
    drawn = [charts.reliability(workers["volume"], workers["skill"])] if workers["skill"] else []
    if workers.get("correlation"):
        drawn.append(charts.correlations(workers["correlation"], None if threshold == "auto" else threshold))
    yield tag("div", *drawn, class_="row")


def convergence(manifest: Manifest) -> Iterator[Html]:
    from hrrasa_spark.report import charts

    if manifest["loss_history"]:
        yield charts.convergence(
            manifest["loss_history"], manifest.get("tolerance", manifest["settings"]["tol"])
        )


def removed_in_format_1(manifest: Manifest) -> Iterator[Html]:
    if removed := manifest["highlights"]["workers"]["removed"]:
        yield table(
            ("worker", "removed for"),
            ((each["worker"], each["reason"].replace("_", " ")) for each in removed),
        )
