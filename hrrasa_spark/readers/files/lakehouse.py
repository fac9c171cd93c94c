"""Folders in which not every file counts, since deleted and replaced rows stay on disk."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.storage.filesystems import Storage

_MARKS = {"Delta": r"/_delta_log/", "Hudi": r"/\.hoodie/", "Iceberg": r"/metadata/[^/]*\.metadata\.json"}


def refuse_tables(name: str, matches: Sequence[str], paths: Sequence[str], storage: Storage) -> None:
    """Refuse a table's folder, one above it, or any Parquet inside it."""
    listing = "\n".join(paths)
    kind = next((kind for kind, mark in _MARKS.items() if re.search(mark, listing)), None)
    if not kind and any(path.endswith(".parquet") for path in paths):
        above = {match[: slash.start()] for match in matches for slash in re.finditer(r"(?<![:/])/", match)}
        # A partition is never a table's root, and there may be thousands of them.
        roots = sorted(folder for folder in above if folder and "=" not in folder.rpartition("/")[2])
        kind = next(filter(None, (_table_at(root, matches, storage) for root in roots)), None)
    if kind:
        raise InputError(
            f"{name} is in a {kind} table, whose folders also hold deleted rows. Name it as a catalog table, "
            "and choose its partitions with --where. Or read it yourself, and pass the DataFrame."
        )


def uncommitted(paths: Sequence[str], storage: Storage) -> set[str]:
    """The part files that are unfinished or replaced, by Databricks' `_started_*` and `_committed_*`."""
    stale: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in paths if "-tid-" in path}:
        names = storage.children(folder)
        for name in names:
            written_by = re.search(r"-tid-(\d+)-", name)
            if (
                written_by
                and f"_started_{written_by[1]}" in names
                and f"_committed_{written_by[1]}" not in names
            ):
                stale.add(f"{folder}/{name}")
            if name.startswith("_committed_"):
                with storage.open(f"{folder}/{name}") as stream:
                    try:
                        stale.update(f"{folder}/{each}" for each in json.load(stream).get("removed", ()))
                    except (ValueError, AttributeError):
                        raise InputError(
                            f"Cannot tell from {folder}/{name} which part files count."
                        ) from None
    return stale


def _table_at(root: str, matches: Sequence[str], storage: Storage) -> str | None:
    with suppress(Exception):  # a folder above the log need not be one that may be looked into
        if storage.exists(f"{root}/_delta_log"):
            return "Delta"
        if storage.exists(f"{root}/.hoodie"):
            return "Hudi"
        is_in_data = any(f"{match}/".startswith(f"{root}/data/") for match in matches)
        if is_in_data and any(".metadata.json" in name for name in storage.children(f"{root}/metadata")):
            return "Iceberg"
    return None
