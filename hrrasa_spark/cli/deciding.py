"""The commands that act on a result: review, relabel and export."""

import io
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import hrrasa_spark
from hrrasa_spark.cli.engine import session_for, spark_needs
from hrrasa_spark.core import parsers
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.spark.session import is_given
from hrrasa_spark.storage.filesystems import is_remote
from hrrasa_spark.storage.folder import ResultFolder

_SHOWN = 20


def review(given: dict[str, Any]) -> str:
    from hrrasa_spark.decisions.reading import reviewed

    with _opened(given, "workers") as result:
        table = reviewed(result.manifest, result.frame, result.engine)
    counts = Counter(table["decision"].to_pylist())
    summary = f"{len(table):,} workers: " + ", ".join(f"{n:,} {name}" for name, n in counts.items())
    return _delivered(table, given, "review", summary, ["worker", "decision", "why"])


def relabel(given: dict[str, Any]) -> str:
    from hrrasa_spark.decisions.reading import planned

    budget = parsers.parse_value("budget", parsers.COUNT, given["budget"])
    with _opened(given, "tasks") as result:
        table = planned(result.manifest, result.frame, result.engine, budget)
    spent, gain = (table[name].to_numpy().sum() for name in ("extra_answers", "expected_gain"))
    summary = (
        f"{spent:,} of {budget:,} answers, on {len(table):,} tasks, should lower the mean error by about "
        f"{gain / result.manifest['counts']['tasks']:.2g}."
    )
    return _delivered(table, given, "relabel", summary, ["task", "extra_answers", "expected_gain"])


def export(given: dict[str, Any]) -> str:
    name = given.get("table", "tasks")
    with _opened(given, name) as result:
        result.export(given["to"], name, given.get("overwrite", False))
    return f"Written   {given['to']}: {result.manifest['tables'][name]:,} rows of {name}"


@contextmanager
def _opened(given: dict[str, Any], table: str) -> Iterator[Any]:
    from hrrasa_spark.decisions.export import check_target

    path, conf = given["result"], parsers.pairs("--spark-conf", given.get("spark_conf", ()))
    if "to" in given:
        check_target(given["to"], given.get("overwrite", False))
    sized = []
    if not is_given() and not is_remote(path) and table in ResultFolder(path, None).manifest()["tables"]:
        sized = [f"{path}/{table}"]
    settings, needs = Settings(engine=given.get("engine", "auto")), spark_needs([], [path], spark_conf=conf)
    with session_for(settings, needs, sized, conf) as spark, hrrasa_spark.open_result(path, spark) as result:
        yield result


def _delivered(table: Any, given: dict[str, Any], name: str, summary: str, brief: list[str]) -> str:
    """To any file that is named. Or else a terminal gets the first rows, and a pipe all of them as CSV."""
    from hrrasa_spark.decisions.export import check_target, write_csv, write_file

    if "to" in given:
        check_target(given["to"], given.get("overwrite", False), len(table))
        write_file(given["to"], [table], name)
        return f"{summary}\nWritten   {given['to']}"
    if not sys.stdout.isatty():
        print(summary, file=sys.stderr)
        write_csv(stream := io.BytesIO(), [table])
        return stream.getvalue().decode().removesuffix("\n")
    rows = [brief, *(row.values() for row in table.select(brief)[:_SHOWN].to_pylist())]
    texts = [
        [f"{each:.3g}" if isinstance(each, float) else repr(str(each))[1:-1] for each in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in texts]
    return "\n".join([summary, *lines, "Pass --to FILE for every row and column."])
