"""Running review, relabel and audit on a result's tables. Only the needed rows and columns are fetched."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.decisions import audit, relabel
from hrrasa_spark.decisions.review import table as review
from hrrasa_spark.engines.engine import Engine, Frame
from hrrasa_spark.fields.layout import EXPECTED_ERROR
from hrrasa_spark.pipeline.names import Names, fields_in
from hrrasa_spark.pipeline.results.schemas import kept_names
from hrrasa_spark.pipeline.results.strata import class_numbers
from hrrasa_spark.storage.manifest import Manifest

# Returns the table that has this name. Given the names of some columns, it may leave the others out.
Read = Callable[[str, Sequence[str] | None], Frame]


def reviewed(manifest: Manifest, read: Read, engine: Engine) -> pa.Table:
    """Review the workers, and list the work of those who are to be blocked or watched."""
    names = _names(manifest)
    workers = pa.concat_tables(engine.pieces(read("workers", None)))
    table = review.review(workers, names.fields, manifest)
    suspects = table.filter(pc.is_in(table["decision"], pa.array(["block", "watch"]))).select(["worker"])
    error_columns = [names.of(field, "error") for field in names.leading_fields]
    assignment = names.added("assignment")
    answers = _answers_with(suspects, ["worker", "task", assignment, *error_columns], read, engine)

    evidence = {"worker": answers["worker"], "task": answers["task"]}
    if assignment in answers.column_names:
        evidence["assignment"] = answers[assignment]
    evidence["error"] = np.nansum([np.asarray(answers[name]) for name in error_columns], axis=0)
    return review.with_evidence(table, pa.table(evidence))


def planned(manifest: Manifest, read: Read, engine: Engine, budget: int) -> pa.Table:
    """Choose the tasks that are to get more answers, and list who has answered each already."""
    names = _names(manifest)
    columns = ["task", names.added("n_answers"), names.added(EXPECTED_ERROR)]
    pieces = engine.pieces(read("tasks", columns), columns)
    plan = relabel.allocate((piece.rename_columns(["task", "answers", "error"]) for piece in pieces), budget)
    return relabel.with_workers(plan, _answers_with(plan.select(["task"]), ["task", "worker"], read, engine))


def audited(manifest: Manifest, read: Read, engine: Engine, size: int) -> pa.Table:
    """Choose the tasks that an expert should answer, and list them with their kept columns."""
    names = _names(manifest)
    drawn = audit.draw(lambda: _audit_pieces(names, read, engine), size)
    kept = kept_names(manifest["settings"]["task_col"], manifest["settings"]["keep_cols"]).values()
    frame = read("tasks", ["task", *kept])
    columns = [name for name in ("task", *kept) if name in engine.schema(frame).names]
    rows = pa.concat_tables(engine.pieces(engine.matching(frame, pa.table({"task": drawn})), columns))
    return rows.take(pc.index_in(drawn, cells.whole(rows["task"])))


def _audit_pieces(names: Names, read: Read, engine: Engine) -> Iterator[audit.Piece]:
    """Read what the draw needs. Gold tasks are left out, and so are those that have no answer."""
    is_gold, answers = names.added("is_gold"), names.added("n_answers")
    columns = ["task", is_gold, answers]
    for field, column in names.estimated:
        columns.append(names.of(field, column.error))
        columns += [names.of(field, column.result)] if field.metric.has_classes else []
    for piece in engine.pieces(read("tasks", columns), columns):
        tasks = piece.filter(pc.and_not(pc.greater(piece[answers], 0), piece[is_gold]))
        results = []
        for field, column in names.estimated:
            metric, result_class = field.metric, np.zeros(len(tasks), np.int64)
            if metric.has_classes:
                result_class = class_numbers(metric.class_hashes(tasks[names.of(field, column.result)]))
            expected = metric.scale.from_reported(np.asarray(tasks[names.of(field, column.error)], float))
            results.append(audit.Column(expected, result_class, metric.scale))
        yield audit.Piece(cells.whole(tasks["task"]), results)


def _names(manifest: Manifest) -> Names:
    if not manifest["estimated_error"]:
        raise ResultError(
            f"This result has format {manifest['format_version']}, which has no estimates of error. "
            "Run its job again."
        )
    return Names(fields_in(manifest))


def _answers_with(ids: pa.Table, columns: Sequence[str], read: Read, engine: Engine) -> pa.Table:
    """Fetch the answers, used or rejected, whose task or worker is in the one column of `ids`."""
    pieces: list[pa.Table] = []
    for table in ("answers", "rejected"):
        frame = read(table, columns)
        present = [name for name in columns if name in engine.schema(frame).names]
        pieces += engine.pieces(engine.matching(frame, ids), present)
    return pa.concat_tables(pieces, promote_options="default")
