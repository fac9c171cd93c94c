"""A run's result: its tables, how it shows itself, and its folder."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, Self

import pandas as pd

from hrrasa_spark.api.typing import Path, SparkSession, Table
from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.core.parsers import COUNT, one_of, parse_value, text
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.decisions import export, reading
from hrrasa_spark.engines.engine import Engine, Frame
from hrrasa_spark.engines.selection import engine_for
from hrrasa_spark.pipeline import publish
from hrrasa_spark.pipeline.manifest import fields_in
from hrrasa_spark.pipeline.schemas import Names
from hrrasa_spark.report import page, summary
from hrrasa_spark.report.explanation import Explanation, explain
from hrrasa_spark.storage.folder import TABLES, ResultFolder
from hrrasa_spark.storage.tables import read_table


class Result(Generic[Table]):
    """What `aggregate` and `open_result` return. docs/results.md describes every column.

    The tables are pandas DataFrames for a run in-process, and Spark DataFrames for one on Spark.

    On Spark they are computed from cached blocks. Call `release`, or use `with`, when done with them.

    Attributes:
        manifest: The run's settings, counts and outcome.
    """

    def __init__(
        self,
        manifest: dict[str, Any],
        makers: Mapping[str, Callable[[], Frame]],
        engine: Engine,
        read_columns: reading.Read | None = None,
    ) -> None:
        self._read_columns = read_columns
        self.manifest = manifest
        self._makers = dict(makers)
        self._frames: dict[str, Frame] = {}
        self._natives: dict[str, Any] = {}
        self._engine = engine

    @property
    def tasks(self) -> Table:
        """A row for every task, with its answer and the confidence in it."""
        return self._native("tasks")

    @property
    def workers(self) -> Table:
        """A row for every worker, with their skill, or why they were removed."""
        return self._native("workers")

    @property
    def answers(self) -> Table:
        """A row for every answer used, with its weight and its distance from the consensus."""
        return self._native("answers")

    @property
    def rejected(self) -> Table:
        """A row for every answer not used, with the reason."""
        return self._native("rejected")

    @property
    def converged(self) -> bool:
        """Whether the loss fell under `tol` within `n_iter` rounds."""
        return bool(self.manifest["converged"])

    def frame(self, name: str, columns: Sequence[str] | None = None) -> Frame:
        """A table in the engine's own form, which in-process is Arrow. It may have only the given columns."""
        if name not in self._held():
            raise ResultError(f"This result has format 1, and no table {name!r}. Run its job again.")
        if name not in self._frames and columns is not None and self._read_columns:
            return self._read_columns(name, columns)
        if name not in self._frames:
            self._frames[name] = self._makers[name]()
        return self._frames[name]

    @property
    def engine(self) -> Engine:
        """Where the tables are."""
        return self._engine

    def explain(self, task: Any) -> Explanation:
        """One task's answers, each with its γ, β and weight, and why the winner won."""
        task = cells.from_pandas(pd.Series([task]))
        task = cells.as_text(task)[0].as_py()
        row, given = (self._engine.task_rows(self.frame(name), task) for name in ("tasks", "answers"))
        return explain(task, row, given, fields_in(self.manifest))

    def review(self) -> Table:
        """A row for each worker, the worst first: a `decision`, `why`, and their `error` with an interval.

        The decision is `keep`, `watch`, `block` or `too_few`. For `watch` and `block`, `tasks` and
        `assignments` list the work behind it.
        """
        return self._engine.native(reading.reviewed(self.manifest, self.frame, self._engine))

    def relabel(self, budget: int) -> Table:
        """The tasks on which `budget` more answers would remove the most error, and who has answered them."""
        budget = parse_value("budget", COUNT, budget)
        return self._engine.native(reading.planned(self.manifest, self.frame, self._engine, budget))

    def export(self, to: Path, table: str = "tasks", overwrite: bool = False) -> None:
        """Write a table to a `.csv` or `.xlsx` file on the driver. No text in it can become a formula."""
        to, table = parse_value("to", text, to), parse_value("table", one_of(*TABLES), table)
        export.check_target(to, overwrite, self.manifest["tables"].get(table, 0))
        export.write_file(to, self._engine.pieces(self._written(table)), table)

    def write(self, path: Path, overwrite: bool = False) -> None:
        """Write the result folder. An earlier result there stays whole until this one is finished."""
        path = parse_value("path", text, path)
        report = page.document(self.manifest, path.rstrip("/").rpartition("/")[2])
        publish.write_folder(
            path, overwrite, self.manifest, self._held(), self._unwritten, report, self._engine
        )

    def save_as_tables(self, prefix: str, overwrite: bool = False) -> list[str]:
        """Save each table in the catalog as `prefix` and its name, such as `main.crowd.run_tasks`."""
        names = list(self.manifest["tables"])
        publish.check_tables(prefix, names, self.manifest["inputs"], overwrite, self._engine.spark)
        for name in names:
            publish.save_table(self._engine.native(self._written(name)), prefix + name, overwrite)
        return [prefix + name for name in names]

    def release(self) -> None:
        """Free Spark's cache, the broadcasts and the scratch data. The tables cannot be used after this."""
        self._makers, self._frames, self._natives = {}, {}, {}
        self._engine.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return summary.text(self.manifest)

    def _repr_html_(self) -> str:
        return page.fragment(self.manifest)

    def _held(self) -> dict[str, Callable[[], Frame]]:
        if not self._makers:
            raise ResultError("This result has been released. Write it first, and open the folder.")
        return self._makers

    @property
    def _unwritten(self) -> dict[str, set[str]]:
        fields = [] if self.manifest["settings"]["ranks"] else fields_in(self.manifest)
        return {"answers": {Names(fields).of(field, role) for field in fields for role in field.ranking}}

    def _written(self, name: str) -> Frame:
        frame, left_out = self.frame(name), self._unwritten.get(name)
        return self._engine.without(frame, left_out) if left_out else frame

    def _native(self, name: str) -> Any:
        if name not in self._natives:
            self._natives[name] = self._engine.native(self.frame(name))
        return self._natives[name]


def open_result(path: Path, spark: SparkSession[Table] | None = None) -> Result[Table]:
    """Open a result folder, with Spark DataFrames if given a session and pandas ones if not."""
    with engine_for(None, spark, Settings()) as engine:
        folder = ResultFolder(parse_value("path", text, path), spark)
        manifest = folder.manifest()
        read = partial(_read_unchanged, folder, manifest, spark)
        return Result(
            manifest, {name: partial(read, name, None) for name in manifest["tables"]}, engine, read
        )


def _read_unchanged(
    folder: ResultFolder, manifest: dict[str, Any], spark: Any, name: str, columns: Sequence[str] | None
) -> Frame:
    table = read_table(folder.storage, f"{folder.path}/{name}", spark, columns)
    if folder.manifest() != manifest:
        raise ResultError(f"{folder.path} has been replaced since it was opened. Open it again.")
    return table
