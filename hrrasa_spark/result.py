"""A run's result: its tables, how it shows itself, and its folder."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import pyarrow as pa

from hrrasa_spark.config import Settings
from hrrasa_spark.errors import ResultError
from hrrasa_spark.explanation import Explanation, explain
from hrrasa_spark.io import cells
from hrrasa_spark.io.folder import MANIFEST, REPORT, ResultFolder
from hrrasa_spark.io.tables import read_table, write_table
from hrrasa_spark.report import page, summary
from hrrasa_spark.runners.base import Frame, Runner
from hrrasa_spark.runners.choosing import runner_for

log = logging.getLogger(__name__)


class Result:
    """The tables are pandas DataFrames for a run in-process, and Spark DataFrames for one on Spark.

    On Spark they are computed from cached blocks. Call `release`, or use `with`, when done with them.
    """

    def __init__(
        self, manifest: dict[str, Any], makers: Mapping[str, Callable[[], Frame]], runner: Runner
    ) -> None:
        self.manifest = manifest
        self._makers = dict(makers)
        self._frames: dict[str, Frame] = {}
        self._natives: dict[str, Any] = {}
        self._runner = runner

    @property
    def tasks(self) -> Any:
        """A row for every task, with its answer and the confidence in it."""
        return self._native("tasks")

    @property
    def workers(self) -> Any:
        """A row for every worker, with their skill, or why they were removed."""
        return self._native("workers")

    @property
    def answers(self) -> Any:
        """A row for every answer used, with its weight and its distance from the consensus."""
        return self._native("answers")

    @property
    def rejected(self) -> Any:
        """A row for every answer not used, with the reason."""
        return self._native("rejected")

    @property
    def converged(self) -> bool:
        return bool(self.manifest["converged"])

    def frame(self, name: str) -> Frame:
        """A table in the runner's own form, which in-process is an Arrow table."""
        if not self._makers:
            raise ResultError("This result has been released. Write it first, and open the folder.")
        if name not in self._makers:
            raise ResultError(f"This result was written without the table {name!r}. Run it with --ranks.")
        if name not in self._frames:
            self._frames[name] = self._makers[name]()
        return self._frames[name]

    @property
    def runner(self) -> Runner:
        return self._runner

    def explain(self, task: Any) -> Explanation:
        """One task's answers, each with its γ, β and weight, and why the winner won."""
        task = cells.id_text(pa.array([task]))[0].as_py()
        row, given = (self._runner.task_rows(self.frame(name), task) for name in ("tasks", "answers"))
        return explain(task, row, given, self.manifest["highlights"]["dimensions"])

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the result folder. An earlier result there stays whole until this one is finished."""
        folder = ResultFolder(os.fspath(path), self._runner.spark)
        folder.check(overwrite, self.manifest["inputs"], self.manifest["settings"])
        with folder.staging() as stage:
            for name, rows in self.manifest["tables"].items():
                log.info("Writing %s", name)
                frame = self.frame(name) if rows else self._runner.schema(self.frame(name)).empty_table()
                write_table(frame, folder.storage, f"{stage}/{name}", rows)
            folder.storage.write(f"{stage}/{REPORT}", page.document(self.manifest).encode())
            text = json.dumps(self.manifest, indent=1, ensure_ascii=False)
            folder.storage.write(f"{stage}/{MANIFEST}", text.encode())

    def save_as_tables(self, prefix: str, overwrite: bool = False) -> list[str]:
        """Save each table in the catalog as `prefix` and its name, such as `main.crowd.run_tasks`."""
        spark = self._runner.spark
        if spark is None:
            raise ResultError("Catalog tables need Spark. Pass a Spark DataFrame, or the session as `spark`.")
        names = {name: prefix + name for name in self.manifest["tables"]}
        _check_table_names(list(names.values()), self.manifest["inputs"], overwrite, spark)
        for name, table in names.items():
            log.info("Saving %s", table)
            writer = self._native(name).write.option("overwriteSchema", True)
            writer.saveAsTable(table, mode="overwrite" if overwrite else "error")
        return list(names.values())

    def release(self) -> None:
        """Free Spark's cache, the broadcasts and the scratch data. The tables cannot be used after this."""
        self._makers, self._frames, self._natives = {}, {}, {}
        self._runner.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return summary.text(self.manifest)

    def _repr_html_(self) -> str:
        return page.fragment(self.manifest)

    def _native(self, name: str) -> Any:
        if name not in self._natives:
            self._natives[name] = self._runner.native(self.frame(name))
        return self._natives[name]


def open_result(path: str | os.PathLike[str], spark: Any = None) -> Result:
    """Open a result folder, with Spark DataFrames if given a session and pandas ones if not."""
    folder = ResultFolder(os.fspath(path), spark)
    manifest = folder.manifest()
    makers = {name: partial(_read_unchanged, folder, manifest, name, spark) for name in manifest["tables"]}
    with runner_for(None, spark, Settings()) as runner:
        return Result(manifest, makers, runner)


def _read_unchanged(folder: ResultFolder, manifest: dict[str, Any], name: str, spark: Any) -> Frame:
    table = read_table(folder.storage, f"{folder.path}/{name}", spark)
    if folder.manifest() != manifest:
        raise ResultError(f"{folder.path} has been replaced since it was opened. Open it again.")
    return table


def _check_table_names(tables: list[str], inputs: list[str], overwrite: bool, spark: Any) -> None:
    for table in tables:
        if table.lower() in map(str.lower, inputs):
            raise ResultError(f"The table {table} is the input. Choose another prefix.")
        if not overwrite and spark.catalog.tableExists(table):
            raise ResultError(f"The table {table} exists. Pass --overwrite to replace it.")
