"""Recognise folders in which not every file counts, because deleted and replaced rows stay on disk.

Delta, Hudi and Iceberg tables are refused, since only their own readers know which files count. Databricks
also writes plain folders with marker files beside the data, and those markers are simple enough to follow.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.storage.filesystems import Storage

_METADATA_PATHS = {
    "Delta": r"/_delta_log/",
    "Hudi": r"/\.hoodie/",
    "Iceberg": r"/metadata/[^/]*\.metadata\.json",
}


def refuse_tables(name: str, matches: Sequence[str], paths: Sequence[str], storage: Storage) -> None:
    """Refuse a table's folder, a folder above it, or any Parquet inside it.

    Args:
        name: What the user named.
        matches: The files and folders that the name matches.
        paths: Every file in or among those.
        storage: The file system that they are on.
    """
    table_format = _table_among(paths)
    if not table_format and any(path.endswith(".parquet") for path in paths):
        table_format = _table_above(matches, storage)
    if table_format:
        raise InputError(
            f"{name} is in a {table_format} table, whose folders also hold deleted rows. Name it as a "
            "catalog table, and choose its partitions with --where. Or read it yourself, and pass the "
            "DataFrame."
        )


def _table_among(paths: Sequence[str]) -> str | None:
    """Return the format of a table whose metadata is among the files, if there is one."""
    listing = "\n".join(paths)
    for table_format, regex in _METADATA_PATHS.items():
        if re.search(regex, listing):
            return table_format
    return None


def _table_above(matches: Sequence[str], storage: Storage) -> str | None:
    """Return the format of a table whose root is a folder above the matches, if there is one."""
    ancestors = {match[: slash.start()] for match in matches for slash in re.finditer(r"(?<![:/])/", match)}
    for folder in sorted(ancestors):
        # A partition is never a table's root, and there may be thousands of them to ask about.
        is_partition = "=" in folder.rpartition("/")[2]
        if folder and not is_partition and (table_format := _table_at(folder, matches, storage)):
            return table_format
    return None


def _table_at(root: str, matches: Sequence[str], storage: Storage) -> str | None:
    # A folder above the log may be closed to the user, and each file system fails in its own way.
    with suppress(Exception):
        if storage.exists(f"{root}/_delta_log"):
            return "Delta"
        if storage.exists(f"{root}/.hoodie"):
            return "Hudi"
        is_in_data = any(f"{match}/".startswith(f"{root}/data/") for match in matches)
        if is_in_data and any(".metadata.json" in name for name in storage.children(f"{root}/metadata")):
            return "Iceberg"
    return None


def stale_part_files(paths: Sequence[str], storage: Storage) -> set[str]:
    """Return the part files that Databricks has not finished writing, or has replaced.

    A part file has `-tid-N-` in its name, where N is its transaction. The transaction writes `_started_N`
    when it starts. When it ends it writes `_committed_N`, which lists the files that it replaces.
    """
    stale: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in paths if "-tid-" in path}:
        names = storage.children(folder)
        for name in names:
            if _is_unfinished(name, names):
                stale.add(f"{folder}/{name}")
            if name.startswith("_committed_"):
                stale.update(_replaced_by(folder, name, storage))
    return stale


def _is_unfinished(name: str, names_in_folder: Sequence[str]) -> bool:
    match = re.search(r"-tid-(\d+)-", name)
    if not match:
        return False
    return f"_started_{match[1]}" in names_in_folder and f"_committed_{match[1]}" not in names_in_folder


def _replaced_by(folder: str, commit_name: str, storage: Storage) -> list[str]:
    with storage.open(f"{folder}/{commit_name}") as stream:
        try:
            return [f"{folder}/{name}" for name in json.load(stream).get("removed", ())]
        except (ValueError, AttributeError):
            raise InputError(f"Cannot tell from {folder}/{commit_name} which part files count.") from None
