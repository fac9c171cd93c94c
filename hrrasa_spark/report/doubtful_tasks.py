"""The report's section on the tasks whose results are most likely to be wrong."""

from collections.abc import Iterator, Mapping, Sequence

from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.metric import Piece
from hrrasa_spark.pipeline.names import fields_in
from hrrasa_spark.report import wording
from hrrasa_spark.report.doubts import WORDINGS, why_in_doubt
from hrrasa_spark.report.markup import Html, joined, side_by_side, table, tag
from hrrasa_spark.storage.manifest import Manifest, ShownTask


def doubtful_tasks(manifest: Manifest) -> Iterator[Html]:
    """Count the tasks in doubt, and show a few, each as a table with its result above its answers."""
    yield from _counts(manifest)
    field_by_column = {
        column.name: field for field in fields_in(manifest) for column in field.model.layout.estimated
    }
    header = ("worker", "weight", *field_by_column)
    tables = []
    for task in manifest["highlights"]["tasks"]["doubtful"]:
        heading = tag("h3", task["task"], tag("small", _subheading(manifest, task, field_by_column)))
        answers = table(header, _rows(task, field_by_column))
        tables.append(tag("div", heading, *_why(manifest, task), *_kept(task), answers, class_="task"))
    if tables:
        yield side_by_side(tables)


def _counts(manifest: Manifest) -> Iterator[Html]:
    """A result of an older format has no reasons to count."""
    highlights, tasks = manifest["highlights"]["tasks"], manifest["counts"]["tasks"]
    if highlights["doubt_column"] is None:
        return
    rows = [
        (WORDINGS[doubt].finding, count, f"{count / tasks:.1%}", WORDINGS[doubt].remedy)
        for doubt, count in highlights["doubts"].items()
        if count
    ]
    if not rows:
        yield tag("p", "No task is in doubt.")
        return
    yield table(("why a task is in doubt", "tasks", "share", "what it needs"), rows)
    yield tag(
        "p",
        "In the tasks table, the column ",
        tag("code", highlights["doubt_column"]),
        " has each one's reason.",
    )


def _why(manifest: Manifest, task: ShownTask) -> Iterator[Html]:
    if task["doubt"]:
        yield tag("p", why_in_doubt(task["doubt"]), class_="why")
    elif manifest["highlights"]["tasks"]["doubt_column"]:
        yield tag("p", "It is not in doubt, but is among the least sure.", class_="why")


def _kept(task: ShownTask) -> Iterator[Html]:
    """Show the task's own columns, such as the text that was to be labelled."""
    for name, value in task["kept"].items():
        yield tag("p", tag("small", f"{name}: "), tag("bdi", value), class_="kept")


def _subheading(manifest: Manifest, task: ShownTask, field_by_column: Mapping[str, Field]) -> str:
    """Give the task's count of answers, and the expected error of its worst column."""
    text = f" {task['n_answers']:,} answers"
    errors = {column: error for column, error in task["expected_errors"].items() if error}
    columns = [column for column in field_by_column if column in errors]
    if not columns:
        return text
    # An error that has no upper bound cannot be compared with a rate, so any rate goes first.
    worst = max(columns, key=lambda column: (field_by_column[column].metric.scale.is_bounded, errors[column]))
    error = field_by_column[worst].metric.scale.format(errors[worst])
    text += f", expected {wording.error_name(manifest, worst)} {error}"
    if len(field_by_column) > 1:
        text += f" in {worst}"
    return text


def _rows(task: ShownTask, field_by_column: Mapping[str, Field]) -> list[list[str]]:
    """Make a row for the result and one for each answer, marking whatever differs from the result."""
    rows: list[list[str]] = [[tag("b", "result"), ""]]
    values_by_row = [task["answer"]]
    for answer in task["answers"]:
        rows.append([answer["worker"], f"{answer['share']:.0%}"])
        values_by_row.append(answer["answer"])

    values_by_column = zip(*values_by_row, strict=True)
    for field, values in zip(field_by_column.values(), values_by_column, strict=True):
        for row, pieces in zip(rows, field.metric.marked_differences(values), strict=True):
            row.append(_marked(pieces))
    return rows


def _marked(pieces: Sequence[Piece]) -> Html:
    """Join the pieces of an answer, such as its words, and highlight those that differ."""
    parts = []
    for value, differs in pieces:
        text = wording.cell_text(value)
        parts.append(tag("mark", text) if differs else text)
    return joined(parts)
