"""Writing a run's tables: as a result folder, or in Spark's catalog."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from hrrasa_spark.core import progress
from hrrasa_spark.core.errors import HrrasaError, ResultError
from hrrasa_spark.core.spark_errors import cause_of, plain_errors
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.engines.engine import Engine, Frame
from hrrasa_spark.pipeline.results.tables import Makers, TableInParts
from hrrasa_spark.storage.contents import MANIFEST, REPORT, stored_tables
from hrrasa_spark.storage.filesystems import Storage
from hrrasa_spark.storage.folder import ResultFolder
from hrrasa_spark.storage.manifest import Manifest
from hrrasa_spark.storage.tables import keep_parts, write_part, write_table

# A catalog table's name has up to three parts. The first two may be in backticks.
_TABLE_NAME = re.compile(r"(?:(?:\w+|`[^`]+`)\.){0,2}\w+")


@dataclass(frozen=True)
class _WrittenFiles(Sums):
    names: frozenset[str] = frozenset()


def write_folder(
    path: str,
    overwrite: bool,
    manifest: Manifest,
    makers: Makers,
    unwritten: Mapping[str, Collection[str]],
    report: str,
    engine: Engine,
) -> None:
    """Stage the tables, report and manifest, and publish them. `unwritten` has columns to leave out."""
    with _writing(path):
        folder = ResultFolder(path, engine.spark)
        folder.check(overwrite, manifest["inputs"], manifest["settings"])
        with folder.staging(overwrite) as stage:
            for name, rows in stored_tables(manifest).items():
                progress.step(f"Writing {name}")
                _write(makers[name], rows, unwritten.get(name, ()), folder.storage, f"{stage}/{name}", engine)
            folder.storage.write(f"{stage}/{REPORT}", report.encode())
            folder.storage.write(
                f"{stage}/{MANIFEST}", json.dumps(manifest, indent=1, ensure_ascii=False).encode()
            )


def _write(
    maker: Callable[[], Frame],
    rows: int,
    left_out: Collection[str],
    storage: Storage,
    folder: str,
    engine: Engine,
) -> None:
    """Write one table. Where Python can open the folder, Spark's Python workers write faster than its JVM."""
    if (
        rows
        and engine.spark is not None
        and isinstance(maker, TableInParts)
        and storage.uri(folder).startswith("file:")
    ):
        os.makedirs(folder)
        written = maker.parts.reduce(partial(_write_part, maker.function, left_out, folder), maker.reads)
        keep_parts(folder, written.names)
        return
    frame = engine.without(maker(), left_out) if left_out else maker()
    write_table(frame if rows else engine.schema(frame).empty_table(), storage, folder, rows)


def _write_part(
    function: Callable[[Any], pa.Table], left_out: Collection[str], folder: str, value: Any
) -> _WrittenFiles:
    table = function(value)
    if not len(table):
        return _WrittenFiles()
    table = table.select([name for name in table.column_names if name not in left_out])
    return _WrittenFiles(frozenset([write_part(table, folder)]))


def check_tables(
    prefix: str, names: Sequence[str], inputs: Sequence[str], overwrite: bool, spark: Any
) -> None:
    """Refuse, before any work is done, catalog tables that could not be saved without loss."""
    if spark is None:
        raise ResultError("Catalog tables need Spark. Pass a Spark DataFrame, or the session as `spark`.")
    if not isinstance(prefix, str) or not _TABLE_NAME.fullmatch(prefix + names[0]):
        raise ResultError(
            f"{prefix!r} cannot start a table's name. Use letters, digits and _, as in main.crowd.result_."
        )
    schema = prefix.rpartition(".")[0]
    with _writing(f"the tables {prefix}*"):
        if schema and not spark.catalog.databaseExists(schema):
            raise ResultError(f"There is no schema {schema} for the tables {prefix}*. Create it first.")
        for table in (prefix + name for name in names):
            if table.lower() in map(str.lower, inputs):
                raise ResultError(f"The table {table} is the input. Choose another prefix.")
            if not overwrite and spark.catalog.tableExists(table):
                raise ResultError(f"The table {table} exists. Pass --overwrite to replace it.")


def save_table(frame: Any, name: str, overwrite: bool) -> None:
    progress.step(f"Saving {name}")
    with _writing(f"the table {name}"):
        frame.write.option("overwriteSchema", True).saveAsTable(
            name, mode="overwrite" if overwrite else "error"
        )


@contextmanager
def _writing(target: str) -> Iterator[None]:
    """Turn a full disk or a missing permission, whether Python or Spark meets it, into a `ResultError`."""
    try:
        with plain_errors():
            yield
    except HrrasaError:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, OSError) else cause_of(error)
        if cause is None:
            raise
        raise ResultError(f"Cannot write {target}: {cause}") from error
