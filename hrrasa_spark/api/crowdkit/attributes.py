"""A result's tables in the shapes that crowd-kit's attributes have."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.api.result import Result
from hrrasa_spark.core import cells
from hrrasa_spark.fields.text.model import TextLearner, TextModel
from hrrasa_spark.fields.text.vectors import BUCKET_BITS
from hrrasa_spark.pipeline.parts import BLOCKS, ROWS
from hrrasa_spark.pipeline.results.decide import Decider
from hrrasa_spark.pipeline.results.tables import Makers
from hrrasa_spark.pipeline.run import Run


@dataclass(frozen=True)
class SparkFitted:
    """A fit on Spark. Spark has no index, so the columns that pandas would index by come first instead."""

    result: Result[Any]

    def frame(self, table: str, index: Sequence[str], columns: Sequence[str]) -> Any:
        return self.result.engine.native(_table(self.result, table, columns)).select(*index, *columns)

    def series(self, table: str, index: str, column: str, name: str) -> Any:
        return self.frame(table, [index], [column]).toDF(index, name)


@dataclass(frozen=True)
class PandasFitted:
    """A fit on pandas.

    Ids, outputs and embeddings are the caller's own objects, taken from `data` by the column `row`. Answers
    are in the caller's order, and tasks and workers are sorted.
    """

    result: Result[Any]
    data: pd.DataFrame

    def frame(self, table: str, index: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
        rows = _table(self.result, table, [name for name in columns if name not in self.data.columns])
        if table == "answers":
            rows = rows.take(np.argsort(np.asarray(rows["row"])))
        frame = pd.DataFrame({name: self.column(rows, name) for name in (*index, *columns)})
        frame = frame.set_index(list(index)) if index else frame
        if table != "answers":
            with suppress(TypeError):  # Ids of mixed types have no order.
                frame = frame.sort_index()
        return frame

    def series(self, table: str, index: str, column: str, name: str) -> "pd.Series[Any]":
        return self.frame(table, [index], [column])[column].rename(name)

    def column(self, rows: pa.Table, name: str) -> Any:
        """Return a column of the result, with the caller's own objects wherever `data` has them."""
        if name in ("task", "worker"):
            ids = self.data[name].drop_duplicates()
            return ids.array.take(np.asarray(pc.index_in(rows[name], cells.from_pandas(ids))))
        if name in self.data.columns:
            return self.data[name].array.take(np.asarray(pc.fill_null(rows["row"], -1)), allow_fill=True)
        return _sparse_rows(rows[name]) if pa.types.is_struct(rows[name].type) else rows[name].to_pandas()


Fitted = PandasFitted | SparkFitted


def text_tables(run: Run) -> Makers:
    """Return the further tables of the text classes: the skills, and the tables with embeddings.

    Unlike the job's, these skills are never null. Few callers look at the embeddings, so those tables are
    made only when they are asked for.
    """
    (learner,), (field,) = run.fitted.learners, run.packed.fields
    assert isinstance(learner, TextLearner) and isinstance(field.model, TextModel)
    skills = {
        "worker": run.workers["worker"],
        "skill": learner.reliabilities.beta,
        "prior_skill": learner.numerator,
    }
    field = replace(field, model=replace(field.model, shows_vectors=True))
    decider = replace(run.decider, schemas=replace(run.decider.schemas, fields=[field]))
    return {
        "skills": partial(pa.table, skills),
        "embedded tasks": partial(
            run.packed.parts.rows, decider.tasks_of, decider.schemas.tasks, BLOCKS, ROWS
        ),
        "embedded answers": answers_on_demand(run, decider),
    }


def answers_on_demand(run: Run, decider: Decider) -> partial[Any]:
    """Return a maker of the `answers` table that decides each batch afresh, and only if it is called."""
    return partial(run.packed.parts.rows, decider.answers_of, decider.schemas.answers, BLOCKS, ROWS)


def _table(result: Result[Any], name: str, wanted: Sequence[str]) -> Any:
    """Return a table, in its form with embeddings only if one of the wanted columns has those."""
    return result.frame(f"embedded {name}" if any("embedding" in column for column in wanted) else name)


def _sparse_rows(column: pa.ChunkedArray) -> Any:
    """Return the built-in encoder's vectors, each as a SciPy matrix of one row."""
    indices, values = (part.to_numpy() for part in column.flatten())
    rows = np.full(len(column), None)
    for i in np.flatnonzero(column.is_valid()):
        rows[i] = sparse.csr_matrix((values[i], indices[i], [0, len(values[i])]), (1, 2**BUCKET_BITS))
    return rows
