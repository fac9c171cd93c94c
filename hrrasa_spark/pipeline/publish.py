"""Writing a run's tables: as a result folder, or in Spark's catalog."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from hrrasa_spark.core import progress
from hrrasa_spark.core.errors import HrrasaError, ResultError
from hrrasa_spark.core.spark_errors import cause_of, plain_errors
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.engines.engine import Engine
from hrrasa_spark.pipeline.tables import Makers, TableInParts
from hrrasa_spark.storage.folder import MANIFEST, REPORT, ResultFolder
from hrrasa_spark.storage.tables import keep_parts, write_part, write_table

_TABLE_NAME = re.compile(r"(?:(?:\w+|`[^`]+`)\.){0,2}\w+")


def write_folder(
    path: str,
    overwrite: bool,
    manifest: Mapping[str, Any],
    makers: Makers,
    unwritten: Mapping[str, Collection[str]],
    report: str,
    engine: Engine,
) -> None:
    """`unwritten` has some tables' columns that are to be left out."""
    with _writing(path):
        folder = ResultFolder(path, engine.spark)
        folder.check(overwrite, manifest["inputs"], manifest["settings"])
        with folder.staging(overwrite) as stage:
            for name, rows in manifest["tables"].items():
                progress.step(f"Writing {name}")
                maker, target, left_out = makers[name], f"{stage}/{name}", unwritten.get(name, ())
                if (
                    rows
                    and engine.spark
                    and isinstance(maker, TableInParts)
                    and folder.storage.uri(target).startswith("file:")
                ):
                    os.makedirs(target)
                    write = partial(_write_part, maker.function, left_out, target)
                    keep_parts(target, maker.parts.reduce(write, maker.reads).labelled("file"))
                    continue
                frame = engine.without(maker(), left_out) if left_out else maker()
                write_table(
                    frame if rows else engine.schema(frame).empty_table(), folder.storage, target, rows
                )
            folder.storage.write(f"{stage}/{REPORT}", report.encode())
            folder.storage.write(
                f"{stage}/{MANIFEST}", json.dumps(manifest, indent=1, ensure_ascii=False).encode()
            )


def _write_part(
    function: Callable[..., pa.Table], left_out: Collection[str], folder: str, value: Any
) -> Tally:
    """Where Python can open the folder, its workers write several times faster than the JVM does."""
    table = function(value)
    table = table.select([name for name in table.column_names if name not in left_out])
    return Tally(totals=Counter({("file", write_part(table, folder)): len(table)} if len(table) else {}))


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
    """A full disk or a missing permission, whether Python or Spark meets it, is for the user to mend."""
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
