"""The commands that act on a result: `review`, `relabel`, `audit` and `export`.

The modules of `decisions/` are slow to import, so each is imported by the command that uses it.
"""

import io
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import hrrasa_spark
from hrrasa_spark.cli.engine import parse_spark_conf, session_for, spark_needs
from hrrasa_spark.core import parsers
from hrrasa_spark.core.settings import EngineName, Settings
from hrrasa_spark.engines.spark.session import is_given
from hrrasa_spark.storage.contents import stored_tables
from hrrasa_spark.storage.filesystems import is_remote
from hrrasa_spark.storage.folder import ResultFolder

if TYPE_CHECKING:
    import pyarrow as pa

# With its heading and last line, a preview of this many rows fits a terminal of 24 lines.
_PREVIEW_ROWS = 20
_PREVIEW_COLUMNS = 3


@dataclass(frozen=True)
class _Flags:
    """The flags that these commands share, which `cli/parser.py` describes."""

    result: str
    to: str | None = None
    overwrite: bool = False
    engine: EngineName = Settings.engine
    spark_conf: Sequence[str] = ()


def review(flags: dict[str, Any]) -> str:
    """Decide which workers to keep, watch or block."""
    from hrrasa_spark.decisions.reading import reviewed

    given = _Flags(**flags)
    with _open_result(given, "workers") as result:
        table = reviewed(result.manifest, result.frame, result.engine)
    decisions = Counter(table["decision"].to_pylist())
    counts = ", ".join(f"{count:,} {decision}" for decision, count in decisions.items())
    summary = f"{len(table):,} workers: {counts}"
    return _deliver(table, given, "review", summary, ["worker", "decision", "why"])


def relabel(flags: dict[str, Any]) -> str:
    """Choose the tasks on which a budget of extra answers would remove the most error."""
    from hrrasa_spark.decisions.reading import planned

    budget = parsers.parse_value("budget", parsers.COUNT, flags.pop("budget"))
    given = _Flags(**flags)
    with _open_result(given, "tasks") as result:
        plan = planned(result.manifest, result.frame, result.engine, budget)
    spent = plan["extra_answers"].to_numpy().sum()
    mean_gain = plan["expected_gain"].to_numpy().sum() / result.manifest["counts"]["tasks"]
    summary = (
        f"{spent:,} of {budget:,} answers, on {len(plan):,} tasks, should lower the mean error by about "
        f"{mean_gain:.2g}."
    )
    return _deliver(plan, given, "relabel", summary, ["task", "extra_answers", "expected_gain"])


def audit(flags: dict[str, Any]) -> str:
    """Choose the tasks that an expert should answer, to come back as gold."""
    from hrrasa_spark.decisions.reading import audited

    size = parsers.parse_value("size", parsers.COUNT, flags.pop("size"))
    given = _Flags(**flags)
    with _open_result(given, "tasks") as result:
        tasks = audited(result.manifest, result.frame, result.engine, size)
    summary = f"{len(tasks):,} tasks. Add an expert's answers, and run the job again with them as --gold."
    return _deliver(tasks, given, "audit", summary, tasks.column_names[:_PREVIEW_COLUMNS])


def export(flags: dict[str, Any]) -> str:
    """Write one of a result's tables to a CSV file or a workbook."""
    name = flags.pop("table", "tasks")
    given = _Flags(**flags)
    assert given.to is not None, "The parser requires --to."
    with _open_result(given, name) as result:
        result.export(given.to, name, given.overwrite)
    return f"Written   {given.to}: {stored_tables(result.manifest).get(name, 0):,} rows of {name}"


@contextmanager
def _open_result(given: _Flags, table: str) -> Iterator["hrrasa_spark.Result[Any]"]:
    """Open the result on the engine that suits the size of the `table` that the command will read."""
    from hrrasa_spark.decisions.export import check_target

    path = given.result
    spark_conf = parse_spark_conf(given.spark_conf)
    if given.to is not None:
        check_target(given.to, given.overwrite)
    inputs = []
    is_local = not is_given() and not is_remote(path)
    if is_local and table in ResultFolder(path, None).manifest()["tables"]:
        inputs.append(f"{path}/{table}")

    settings = Settings(engine=given.engine)
    needs = spark_needs([], [path], spark_conf)
    with (
        session_for(settings, needs, inputs, spark_conf) as spark,
        hrrasa_spark.open_result(path, spark) as result,
    ):
        yield result


def _deliver(table: "pa.Table", given: _Flags, sheet: str, summary: str, main_columns: list[str]) -> str:
    """Write the table to the file that `--to` names, and return the text to print.

    With no file, a pipe gets the whole table as CSV, and a terminal gets a preview of the main columns.
    """
    from hrrasa_spark.decisions.export import check_target, write_csv, write_file

    if given.to is not None:
        check_target(given.to, given.overwrite, len(table))
        write_file(given.to, [table], sheet)
        return f"{summary}\nWritten   {given.to}"
    if sys.stdout.isatty():
        lines = _preview(table.select(main_columns))
        return "\n".join([summary, *lines, "Pass --to FILE for every row and column."])
    print(summary, file=sys.stderr)
    stream = io.BytesIO()
    write_csv(stream, [table])
    return stream.getvalue().decode().removesuffix("\n")


def _preview(table: "pa.Table") -> list[str]:
    """Lay out the table's header and first rows in aligned columns."""
    rows = [table.column_names]
    for row in table[:_PREVIEW_ROWS].to_pylist():
        rows.append([_cell_text(value) for value in row.values()])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    # `repr` escapes the control characters that a terminal would obey. The slice drops its quotes.
    return repr(str(value))[1:-1]
