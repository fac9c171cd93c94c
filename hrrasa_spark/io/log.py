"""Opening a log, whatever it comes as, as one frame with columns named by role."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.errors import InputError, SettingsError
from hrrasa_spark.io import cells
from hrrasa_spark.io.inspection import common_schema, inspect
from hrrasa_spark.io.layout import Layout, Request
from hrrasa_spark.io.listing import LogFile, list_files
from hrrasa_spark.io.picking import pick
from hrrasa_spark.io.sources import Source
from hrrasa_spark.io.storage import is_remote, storage_for
from hrrasa_spark.runners.base import Frame, Runner, is_spark_frame


@dataclass(frozen=True)
class Log:
    frame: Frame
    layouts: Sequence[Layout]
    inputs: Sequence[str] = ()  # the files, folders and tables that it came from, in full
    source: str | None = None  # where every row is from, or what comes before its `source` column
    size: int | None = None  # in bytes of plain text, where Spark cannot tell

    @property
    def platforms(self) -> list[str]:
        return sorted({layout.platform.name for layout in self.layouts if layout.platform})


def open_log(data: Any, request: Request, runner: Runner) -> Log:
    """`data` is a pandas or Spark DataFrame, or one or more files, folders, globs or tables."""
    if runner.spark is not None:
        from hrrasa_spark.io import spark_log

        if is_spark_frame(data):
            return spark_log.from_frame(data, request, runner)
        if not isinstance(data, pd.DataFrame):
            return spark_log.from_names(as_names(data), request, runner)
    if request.is_log and request.settings.where:
        raise SettingsError("where is Spark SQL, and this run is in-process. Filter the frame itself.")
    if isinstance(data, pd.DataFrame):
        layout = request.resolve([str(name) for name in data.columns], "The DataFrame")
        log = Log(pick(layout, _from_pandas(data, layout)), [layout])
        return log if runner.spark is None else Log(runner.native(log.frame), [layout])
    files = find_files(as_names(data), None)
    sources = inspect_all(files, request, None)
    schema = common_schema(sources)
    frame = pa.concat_tables([schema.empty_table(), *read_on_driver(sources, schema, None)])
    return Log(frame, [source.layout for source in sources], named(files))


def as_names(data: Any) -> list[str]:
    names = [data] if isinstance(data, str | os.PathLike) or not isinstance(data, list | tuple) else data
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(f"Expected a DataFrame, a path or a list of paths, and got {type(data).__name__}.")
    return [os.fspath(name) for name in names]


def find_files(names: Iterable[str], spark: Any) -> list[LogFile]:
    """Each file once, however many of the names cover it."""
    files = (file for name in names for file in list_files(name, storage_for(name, spark)))
    return list({file.path: file for file in files}.values())


def named(files: Iterable[LogFile]) -> list[str]:
    return sorted({file.named for file in files})


def inspect_all(files: Sequence[LogFile], request: Request, spark: Any) -> list[Source]:
    sources = []
    for file in files:
        with open_file(file, spark) as stream:
            if source := inspect(file, stream, request):
                sources.append(source)
    if not sources:
        raise InputError(f"{files[0].named} is empty.")
    return sources


def read_on_driver(
    sources: Iterable[Source], schema: pa.Schema, spark: Any, carried: Mapping[str, str] | None = None
) -> Iterator[pa.Table]:
    for source in sources:
        with open_file(source.file, spark) as stream:
            yield from source.read(stream, schema, carried or {})


def open_file(file: LogFile, spark: Any) -> IO[bytes]:
    # A resolved path without a scheme is a local one, whatever Spark's default file system.
    return storage_for(file.path, spark if is_remote(file.path) else None).open(file.path)


def _from_pandas(data: pd.DataFrame, layout: Layout) -> pa.Table:
    names = [str(name) for name in data.columns]
    series = {name: data.iloc[:, names.index(name)] for name in layout.used(names)}
    embedding = layout.columns.get("embedding")
    table = pa.table(
        {name: cells.from_pandas(values) for name, values in series.items() if name != embedding}
    )
    if embedding is None:
        return table
    # Grouping by task now moves pointers. Later it would copy every embedding a second time.
    task = (
        table[layout.columns["task"]]
        if layout.columns["task"] in series
        else pa.nulls(len(table), pa.string())
    )
    order = np.argsort(cells.codes(task), kind="stable")
    return table.take(order).append_column(embedding, cells.vectors(series[embedding].to_numpy()[order]))
