"""A result's tables in the shapes that crowd-kit's attributes have."""

from collections.abc import Callable, Sequence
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
from hrrasa_spark.engines.engine import Frame, Parts
from hrrasa_spark.fields.reliability import Reliability
from hrrasa_spark.fields.text.field import Text
from hrrasa_spark.fields.text.vectors import BUCKET_BITS
from hrrasa_spark.pipeline.decide import Decider
from hrrasa_spark.pipeline.pack import BatchRows, Blocks
from hrrasa_spark.pipeline.run import Run
from hrrasa_spark.pipeline.tables import Makers, answer_table, task_table


@dataclass(frozen=True)
class SparkFitted:
    """Spark has no index, so what pandas would index by comes first among the columns."""

    result: Result[Any]

    def frame(self, table: str, index: Sequence[str], columns: Sequence[str]) -> Any:
        return self.result.engine.native(_table(self.result, table, columns)).select(*index, *columns)

    def series(self, table: str, index: str, column: str, name: str) -> Any:
        return self.frame(table, [index], [column]).toDF(index, name)


@dataclass(frozen=True)
class PandasFitted:
    """Ids, outputs and embeddings are the caller's own objects. Answers are in the caller's order."""

    result: Result[Any]
    data: pd.DataFrame

    def frame(self, table: str, index: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
        rows = _table(self.result, table, [name for name in columns if name not in self.data.columns])
        if table == "answers":
            rows = rows.take(np.argsort(np.asarray(rows["row"])))
        frame = pd.DataFrame({name: self.column(rows, name) for name in (*index, *columns)})
        frame = frame.set_index(list(index)) if index else frame
        if table != "answers":
            with suppress(TypeError):  # ids of mixed types have no order
                frame = frame.sort_index()
        return frame

    def series(self, table: str, index: str, column: str, name: str) -> "pd.Series[Any]":
        return self.frame(table, [index], [column])[column].rename(name)

    def column(self, rows: pa.Table, name: str) -> Any:
        if name in ("task", "worker"):
            ids = self.data[name].drop_duplicates()
            return ids.array.take(np.asarray(pc.index_in(rows[name], cells.from_pandas(ids))))
        if name in self.data.columns:
            return self.data[name].array.take(np.asarray(pc.fill_null(rows["row"], -1)), allow_fill=True)
        return _sparse_rows(rows[name]) if pa.types.is_struct(rows[name].type) else rows[name].to_pandas()


Fitted = PandasFitted | SparkFitted


def more_tables(run: Run) -> Makers:
    """The skills, which are never null here, and the embeddings, which few callers will look at."""
    (model,), (text,) = run.models, run.decider.schemas.fields
    assert isinstance(model, Reliability) and isinstance(text, Text)
    schemas = replace(run.decider.schemas, fields=[replace(text, shows_vectors=True)])
    decider = replace(run.decider, schemas=schemas)
    skills = {
        "worker": run.workers["worker"],
        "skill": model.parameters["beta"],
        "prior_skill": model.prior,
    }
    return {
        "skills": partial(pa.table, skills),
        **{f"embedded {name}": on_demand(run.packed, decider, name) for name in ("tasks", "answers")},
    }


def on_demand(packed: Parts, decider: Decider, name: str) -> Callable[[], Frame]:
    """A table that is made only if it is asked for."""
    return partial(
        packed.rows, partial(_rows, decider, name), getattr(decider.schemas, name), "blocks", "rows"
    )


def _rows(decider: Decider, name: str, blocks: Blocks, rows: BatchRows | None) -> pa.Table:
    make = task_table if name == "tasks" else answer_table
    return make(decider.schemas, decider.outcomes(blocks, rows, (), describes=name == "answers"), rows)


def _table(result: Result[Any], name: str, wanted: Sequence[str]) -> Any:
    """The form with embeddings is made only for a caller who wants them."""
    return result.frame(f"embedded {name}" if any("embedding" in column for column in wanted) else name)


def _sparse_rows(column: pa.ChunkedArray) -> Any:
    """The built-in encoder's vectors, each as a SciPy matrix of one row."""
    indices, values = (part.to_numpy() for part in column.flatten())
    rows = np.full(len(column), None)
    for i in np.flatnonzero(column.is_valid()):
        rows[i] = sparse.csr_matrix((values[i], indices[i], [0, len(values[i])]), (1, 2**BUCKET_BITS))
    return rows
