"""From the files, folders and globs that the user named to the files of a log."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.files import lakehouse
from hrrasa_spark.storage.filesystems import Storage

_DATA = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".gz", ".xlsx")
_NOT_DATA = (".md", ".html", ".pdf", ".crc", "/readme", "/readme.txt")
_TABLE = re.compile(r"(?:(?:\w+|`[^`]+`)\.){1,2}(?:\w+|`[^`]+`)")


@dataclass(frozen=True)
class LogFile:
    path: str
    size: int
    named: str  # the file or folder that the user named, or that their glob matched
    root: str  # the folder that its partitions are counted from

    @property
    def name(self) -> str:
        """Its path below the folder that was named, or as it was named itself."""
        return self.path[len(self.root) + 1 :] or self.path

    @property
    def partition(self) -> dict[str, str]:
        """The values of its `key=value` folders."""
        folders = self.path[len(self.root) :].split("/")[:-1]
        pairs = (unquote(folder).partition("=") for folder in folders if "=" in folder)
        return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, _, value in pairs}


def looks_like_table(name: str) -> bool:
    """Whether a name that matches no file could be `schema.table` or `catalog.schema.table`."""
    return bool(_TABLE.fullmatch(name)) and not name.lower().endswith(_DATA)


def list_files(name: str, storage: Storage) -> list[LogFile]:
    """The files that hold data. Like Spark, it passes over names that start with `_` or `.`."""
    pattern = storage.resolve(name)
    matches = storage.matches(pattern)
    if not matches:
        raise InputError(f"There is no file or folder {name}.")
    is_glob = matches != [pattern]
    root = re.sub(r"/[^/]*[*?\[{].*", "", pattern) if is_glob else pattern
    found = []
    try:
        listed = [(match, file) for match in matches for file in storage.files(match)]
    except OSError as error:
        raise InputError(f"Cannot list {name}: {error}") from error
    paths = [file.path for _, file in listed]
    lakehouse.refuse_tables(name, matches, paths, storage)
    stale = lakehouse.uncommitted(paths, storage)
    for named, (path, size) in listed:
        below = path[len(root) :]
        hidden = any(part.startswith(("_", ".", "~$")) and "=" not in part for part in below.split("/"))
        if size and not hidden and path not in stale and not below.lower().endswith(_NOT_DATA):
            found.append(LogFile(path, size, named, root))
    if not found:
        raise InputError(f"{name} is empty.")
    return found
