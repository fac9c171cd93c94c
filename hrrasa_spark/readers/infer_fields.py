"""The fields that need no flag: a column named `label`, and the controls that an export describes."""

import os
from dataclasses import replace
from typing import Any

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.parsers import is_table
from hrrasa_spark.core.settings import KINDS, Settings
from hrrasa_spark.engines.engine import is_spark_frame
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers.columns.request import ColumnRequest, id_inputs
from hrrasa_spark.readers.files.listing import looks_like_table
from hrrasa_spark.readers.frames import frame_kinds
from hrrasa_spark.readers.columns.header import Header, Kinds
from hrrasa_spark.readers.log import as_names, find_files, look_at
from hrrasa_spark.readers.formats.records import widest

_FILES = 200  # that are looked at, since a platform may write a file for each answer
_USUAL = Input("output", None, ("output", "text", "label"), "")


def with_evident_fields(data: Any, settings: Settings, spark: Any) -> Settings:
    is_for_text = settings.output_col or settings.embedding_col or settings.encoder
    if is_for_text or settings.fields or settings.ratings or settings.method != "guarded":
        return settings
    kinds = _columns(data, settings, spark)
    header = Header(list(kinds), "The log", kinds, is_log=True)
    if header.first(["output"]):
        return settings
    if header.platform:
        found = {name: kinds[name] for name in header.candidates()}
        is_described = set(found.values()) <= set(KINDS) and list(found.values()) != ["text"]
        is_described &= "text" in found.values() or not settings.fuse
        return replace(settings, fields=found) if is_described else settings
    label = None if settings.fuse else header.first(["label"])
    if label and (text := header.first(["text"])):
        raise InputError(
            f"The answer could be in {label!r} or in {text!r}. "
            f"Pass --fields {label}:label or --output-col {text}."
        )
    return replace(settings, fields={label.strip(): "label"}) if label else settings


def _columns(data: Any, settings: Settings, spark: Any) -> Kinds:
    if is_spark_frame(data):
        return dict.fromkeys(data.columns)
    if is_table(data):
        return frame_kinds(data)
    names = as_names(data)
    if spark is not None and looks_like_table(names[0]) and not os.path.exists(names[0]):
        return dict.fromkeys(spark.table(names[0]).columns) if spark.catalog.tableExists(names[0]) else {}
    request = ColumnRequest([*id_inputs(settings, "task", "worker"), _USUAL], settings, is_log=True)
    files = find_files(names, spark)
    sources = look_at(files[:1], request, spark)
    if not sources or sources[0].nesting:
        sources += look_at(files[1:_FILES], request, spark)
    names = [name for source in sources for name in source.columns.names]
    return {name: widest(source.kinds.get(name) for source in sources) for name in dict.fromkeys(names)}
