"""A run's result: its tables, how it shows itself, and its folder."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, Self

import pandas as pd
import pyarrow as pa

from hrrasa_spark.api.typing import SparkSession
from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.core.parsers import COUNT, one_of, parse_value, text
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.typing import Path, Table
from hrrasa_spark.decisions import export, reading
from hrrasa_spark.decisions.slices import table as slices
from hrrasa_spark.decisions.soft_labels import with_class_columns
from hrrasa_spark.engines.engine import Engine, Frame
from hrrasa_spark.engines.selection import engine_for
from hrrasa_spark.pipeline.names import Names, fields_in
from hrrasa_spark.pipeline.results import publish
from hrrasa_spark.report import page, summary
from hrrasa_spark.report.explanation import Explanation, explain
from hrrasa_spark.storage.class_tables import class_schemas
from hrrasa_spark.storage.contents import CLASSES, CONFUSION, SLICES, SUMMARY_TABLES, TABLES, stored_tables
from hrrasa_spark.storage.folder import ResultFolder
from hrrasa_spark.storage.manifest import Manifest
from hrrasa_spark.storage.tables import read_table


class Result(Generic[Table]):
    """The tables and the manifest of a run. `aggregate` and `open_result` return one.

    The tables are pandas DataFrames for a run in-process, and Spark DataFrames for one on Spark. There they
    are computed from cached data, so call `release`, or use `with`, when you are done with them.
    docs/results.md describes every column.

    Attributes:
        manifest: The run's settings, counts and outcome.
    """

    def __init__(
        self,
        manifest: Manifest,
        makers: Mapping[str, Callable[[], Frame]],
        engine: Engine,
        read_columns: reading.Read | None = None,
    ) -> None:
        self.manifest = manifest
        self._makers = dict(makers)
        self._engine = engine
        self._read_columns = read_columns
        self._frames: dict[str, Frame] = {}
        self._data_frames: dict[str, Any] = {}
        self._is_released = False

    @property
    def tasks(self) -> Table:
        """A row for every task, with its answer and the confidence in it."""
        return self._data_frame("tasks")

    @property
    def workers(self) -> Table:
        """A row for every worker, with their skill, or the reason that they were removed."""
        return self._data_frame("workers")

    @property
    def answers(self) -> Table:
        """A row for every answer that was used, with its weight and how wrong it seems to be."""
        return self._data_frame("answers")

    @property
    def rejected(self) -> Table:
        """A row for every answer that was not used, with the reason."""
        return self._data_frame("rejected")

    @property
    def classes(self) -> Table:
        """A row for every class of a label and every option of a set, with its precision and recall."""
        return self._data_frame(CLASSES)

    @property
    def confusion(self) -> Table:
        """The estimated `tasks` for each `true_label` and delivered `label`, the commonest errors first."""
        return self._data_frame(CONFUSION)

    @property
    def slices(self) -> Table:
        """A row for every field and every value of the columns of `by`, with its error and its agreement."""
        return self._data_frame(SLICES)

    @property
    def converged(self) -> bool:
        """Whether the fit finished within `n_iter` rounds.

        It finishes when a round changes the estimates by less than `tol`.
        """
        return bool(self.manifest["converged"])

    @property
    def engine(self) -> Engine:
        """The engine that holds the tables."""
        return self._engine

    def frame(self, name: str, columns: Sequence[str] | None = None) -> Frame:
        """Return a table in the engine's own form, which is an Arrow table in-process.

        If `columns` is given, the table may have only those, which saves reading the others from a folder.
        """
        self._refuse_if_released()
        if name not in self._makers:
            raise ResultError(f"This result has no table {name!r}. Run its job again.")
        if name not in self._frames:
            if columns is not None and self._read_columns is not None:
                return self._read_columns(name, columns)
            self._frames[name] = self._makers[name]()
        return self._frames[name]

    def explain(self, task: Any) -> Explanation:
        """Show one task's answers with their weights, and say why the task got its result."""
        task_id = cells.as_text(cells.from_pandas(pd.Series([task])))[0].as_py()
        task_rows = self._engine.task_rows(self.frame("tasks"), task_id)
        answer_rows = self._engine.task_rows(self.frame("answers"), task_id)
        return explain(task_id, task_rows, answer_rows, self.manifest)

    def review(self) -> Table:
        """Return a row for each worker, the worst first, with a `decision`, `why`, and their `error`.

        The decision is `keep`, `watch`, `block` or `too_few`. For `watch` and `block`, the columns `tasks`
        and `assignments` list the work behind it.
        """
        return self._engine.native(reading.reviewed(self.manifest, self.frame, self._engine))

    def relabel(self, budget: int) -> Table:
        """Return the tasks on which `budget` more answers would remove the most error.

        Each row lists the workers who have answered the task already, so that others can be asked.
        """
        budget = parse_value("budget", COUNT, budget)
        return self._engine.native(reading.planned(self.manifest, self.frame, self._engine, budget))

    def audit(self, size: int) -> Table:
        """Return the `size` tasks that an expert should answer, with their kept columns.

        Passed back as `gold`, their answers give a valid estimate of the batch's error, and a narrower one
        than as many random tasks would.
        """
        size = parse_value("size", COUNT, size)
        return self._engine.native(reading.audited(self.manifest, self.frame, self._engine, size))

    def export(self, to: Path, table: str = "tasks", overwrite: bool = False) -> None:
        """Write a table to a `.csv` or `.xlsx` file on the driver. No text in it can become a formula."""
        to, table = parse_value("to", text, to), parse_value("table", one_of(*TABLES, *SUMMARY_TABLES), table)
        export.check_target(to, overwrite, stored_tables(self.manifest).get(table, 0))
        export.write_file(to, with_class_columns(self._engine, self._as_written(table)), table)

    def write(self, path: Path, overwrite: bool = False) -> None:
        """Write the result folder. An earlier result there stays whole until this one is finished."""
        self._refuse_if_released()
        path = parse_value("path", text, path)
        report = page.document(self.manifest, path.rstrip("/").rpartition("/")[2])
        unwritten = self._unwritten_columns()
        publish.write_folder(path, overwrite, self.manifest, self._makers, unwritten, report, self._engine)

    def save_as_tables(self, prefix: str, overwrite: bool = False) -> list[str]:
        """Save the tables in Spark's catalog, and return their names, such as `main.crowd.run_tasks`."""
        names = [*self.manifest["tables"], *([SLICES] if self.manifest["slices"] else [])]
        publish.check_tables(prefix, names, self.manifest["inputs"], overwrite, self._engine.spark)
        for name in names:
            publish.save_table(self._engine.native(self._as_written(name)), prefix + name, overwrite)
        return [prefix + name for name in names]

    def release(self) -> None:
        """Free Spark's cache, the broadcasts and the scratch data. The tables cannot be used after this."""
        self._is_released = True
        self._makers, self._frames, self._data_frames = {}, {}, {}
        self._engine.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return summary.text(self.manifest)

    def _repr_html_(self) -> str:
        return page.fragment(self.manifest)

    def _refuse_if_released(self) -> None:
        if self._is_released:
            raise ResultError("This result has been released. Write it first, and open the folder.")

    def _unwritten_columns(self) -> dict[str, set[str]]:
        """The ranks are always there for `explain`, but are written only if the setting `ranks` is on."""
        if self.manifest["settings"]["ranks"]:
            return {}
        names = Names(fields_in(self.manifest))
        return {
            "answers": {
                names.of(field, role) for field in names.fields for role in field.model.layout.ranking
            }
        }

    def _as_written(self, name: str) -> Frame:
        frame, left_out = self.frame(name), self._unwritten_columns().get(name)
        return self._engine.without(frame, left_out) if left_out else frame

    def _data_frame(self, name: str) -> Any:
        if name not in self._data_frames:
            self._data_frames[name] = self._engine.native(self.frame(name))
        return self._data_frames[name]


def open_result(path: Path, spark: SparkSession[Table] | None = None) -> Result[Table]:
    """Open a result folder. Its tables are Spark DataFrames if a session is given, and pandas ones if not."""
    with engine_for(None, spark, Settings()) as engine:
        folder = ResultFolder(parse_value("path", text, path), spark)
        manifest = folder.manifest()
        read = partial(_read_unchanged, folder, manifest, spark)
        empty = {name: schema.empty_table for name, schema in class_schemas(pa.string()).items()}
        empty[SLICES] = slices.SCHEMA.empty_table
        stored = {name: partial(read, name, None) for name in stored_tables(manifest)}
        return Result(manifest, empty | stored, engine, read)


def _read_unchanged(
    folder: ResultFolder, manifest: Manifest, spark: Any, name: str, columns: Sequence[str] | None
) -> Frame:
    """Read a table, and make sure that it belongs to the result that was opened."""
    table = read_table(folder.storage, f"{folder.path}/{name}", spark, columns)
    if folder.manifest() != manifest:
        raise ResultError(f"{folder.path} has been replaced since it was opened. Open it again.")
    return table
