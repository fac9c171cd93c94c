"""Review and relabel on a result's tables, wherever those are. Only the rows that matter are fetched."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.decisions import relabel, review
from hrrasa_spark.engines.engine import Engine, Frame
from hrrasa_spark.pipeline.manifest import fields_in
from hrrasa_spark.pipeline.schemas import Names
from hrrasa_spark.storage.folder import Manifest

Read = Callable[
    [str, Sequence[str] | None], Frame
]  # a table, with at least those of some columns that it has


def reviewed(manifest: Manifest, read: Read, engine: Engine) -> pa.Table:
    names = _names(manifest)
    table = review.review(pa.concat_tables(engine.pieces(read("workers", None))), names.fields, manifest)
    doubted = table.filter(pc.is_in(table["decision"], pa.array(["block", "watch"]))).select(["worker"])
    errors = [names.of(field, "error") for field in names.fields if field.assessed[0].name in names.leading]
    answers = _answers(read, engine, doubted, ["worker", "task", names.own("assignment"), *errors])
    error = np.nansum([np.asarray(answers[name]) for name in errors], axis=0)
    ids = {"worker": "worker", "task": "task", "assignment": names.own("assignment")}
    columns = {role: answers[name] for role, name in ids.items() if name in answers.column_names}
    return review.with_evidence(table, pa.table(columns | {"error": error}))


def planned(manifest: Manifest, read: Read, engine: Engine, budget: int) -> pa.Table:
    names = _names(manifest)
    columns = ["task", names.own("n_answers"), names.own("expected_error")]
    tasks = engine.pieces(read("tasks", columns), columns)
    plan = relabel.allocate((each.rename_columns(["task", "answers", "error"]) for each in tasks), budget)
    return relabel.with_workers(plan, _answers(read, engine, plan.select(["task"]), ["task", "worker"]))


def _names(manifest: Manifest) -> Names:
    if "estimated_error" not in manifest:
        raise ResultError("This result has format 1, which has no estimates of error. Run its job again.")
    return Names(fields_in(manifest))


def _answers(read: Read, engine: Engine, ids: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Those with these ids, used or not."""
    found: list[pa.Table] = []
    for frame in (read(table, columns) for table in ("answers", "rejected")):
        present = [name for name in columns if name in engine.schema(frame).names]
        found += engine.pieces(engine.matching(frame, ids), present)
    return pa.concat_tables(found, promote_options="default")
