"""Look at the columns of a log for which the user has named no fields. fields/defaults.py chooses them."""

import os
from typing import Any

from hrrasa_spark.core.parsers import is_table
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import is_spark_frame
from hrrasa_spark.fields import defaults
from hrrasa_spark.readers.columns.header import ColumnKinds, Header
from hrrasa_spark.readers.columns.request import ColumnRequest, id_inputs
from hrrasa_spark.readers.files.listing import looks_like_table
from hrrasa_spark.readers.formats.records import widest_kind
from hrrasa_spark.readers.frames import frame_kinds
from hrrasa_spark.readers.log import as_names, find_files, inspect_files

# A platform may write a file for each answer, and one answer need not show every control. So up to this many
# files are inspected.
_MOST_FILES = 200


def with_inferred_fields(data: Any, settings: Settings, spark: Any) -> Settings:
    """Return the settings with `fields` filled in, if the log shows them and the user has not chosen.

    Raises:
        InputError: The log has both a `label` and a `text` column, and either could be the answer.
    """
    if defaults.has_chosen_fields(settings):
        return settings
    kinds = _column_kinds(data, settings, spark)
    header = Header(list(kinds), "The log", kinds, is_log=True)
    if header.first(["output"]):
        return settings
    if header.platform:
        return defaults.with_exported_fields(
            settings, {name: kinds[name] for name in header.answer_candidates()}
        )
    return defaults.with_label_field(settings, lambda name: header.first([name]))


def _column_kinds(data: Any, settings: Settings, spark: Any) -> ColumnKinds:
    """Return the log's columns, with the kinds that an export states."""
    if is_spark_frame(data):
        return dict.fromkeys(data.columns)
    if is_table(data):
        return frame_kinds(data)
    names = as_names(data)
    if spark is not None and looks_like_table(names[0]) and not os.path.exists(names[0]):
        return dict.fromkeys(spark.table(names[0]).columns) if spark.catalog.tableExists(names[0]) else {}
    return _column_kinds_of_files(names, settings, spark)


def _column_kinds_of_files(names: list[str], settings: Settings, spark: Any) -> ColumnKinds:
    request = ColumnRequest(
        [*id_inputs(settings, "task", "worker"), defaults.ANY_ANSWER], settings, is_log=True
    )
    files = find_files(names, spark)
    sources = inspect_files(files[:1], request, spark)
    if not sources or sources[0].nesting_platform:
        sources += inspect_files(files[1:_MOST_FILES], request, spark)
    columns = dict.fromkeys(name for source in sources for name in source.columns.names)
    return {name: widest_kind(source.kinds.get(name) for source in sources) for name in columns}
