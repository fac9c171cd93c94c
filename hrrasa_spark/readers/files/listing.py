"""Expand the files, folders and globs that the user named into the files of a log."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.files import lakehouse
from hrrasa_spark.storage.filesystems import Storage

# To estimate a log's size, gzipped text is taken to unpack to this many times its bytes.
GZIP_RATIO = 4

_DATA_ENDINGS = (
    *(".csv", ".tsv", ".tab", ".txt"),
    *(".json", ".jsonl", ".ndjson"),
    *(".parquet", ".pq", ".gz", ".xlsx"),
)
_NOT_DATA_ENDINGS = (".md", ".html", ".pdf", ".crc", "/readme", "/readme.txt")
# Spark passes over names that start with `_` or `.`. Excel's lock files start with `~$`.
_HIDDEN_PREFIXES = ("_", ".", "~$")
_TABLE_NAME = re.compile(r"(?:(?:\w+|`[^`]+`)\.){1,2}(?:\w+|`[^`]+`)")
# Hive and Spark write this in a folder's name for a null.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class LogFile:
    """One file of a log.

    Attributes:
        path: Its full path.
        size: Its size in bytes.
        named_path: The file or folder that the user named, or that their glob matched.
        root: The folder below which `key=value` folders are partitions. A file that was named is its own.
    """

    path: str
    size: int
    named_path: str
    root: str

    @property
    def name(self) -> str:
        """The path below the folder that was named, or the whole path if the file itself was named."""
        return self.path[len(self.root) + 1 :] or self.path

    @property
    def partition(self) -> dict[str, str]:
        """The values of the file's `key=value` folders, by key."""
        values = {}
        for folder in self.path[len(self.root) :].split("/")[:-1]:
            if "=" in folder:
                key, _, value = unquote(folder).partition("=")
                values[key] = "" if value == _NULL_PARTITION else value
        return values


def looks_like_table(name: str) -> bool:
    """Tell whether a name that matches no file could be `schema.table` or `catalog.schema.table`."""
    return bool(_TABLE_NAME.fullmatch(name)) and not name.lower().endswith(_DATA_ENDINGS)


def list_files(name: str, storage: Storage) -> list[LogFile]:
    """Return the files with data that a file's name, a folder's name or a glob covers.

    Raises:
        InputError: There are none, or they are the files of a Delta, Hudi or Iceberg table.
    """
    pattern = storage.resolve(name)
    matches = storage.matches(pattern)
    if not matches:
        raise InputError(f"There is no file or folder {name}.")
    is_glob = matches != [pattern]
    root = _folder_before_wildcards(pattern) if is_glob else pattern
    try:
        files = [LogFile(path, size, match, root) for match in matches for path, size in storage.files(match)]
    except OSError as error:
        raise InputError(f"Cannot list {name}: {error}") from error

    paths = [file.path for file in files]
    lakehouse.refuse_tables(name, matches, paths, storage)
    stale_paths = lakehouse.stale_part_files(paths, storage)
    data_files = [file for file in files if _holds_data(file) and file.path not in stale_paths]
    if not data_files:
        raise InputError(f"{name} is empty.")
    return data_files


def _folder_before_wildcards(pattern: str) -> str:
    return re.sub(r"/[^/]*[*?\[{].*", "", pattern)


def _holds_data(file: LogFile) -> bool:
    """Tell whether a file is not empty, hidden or documentation. What the user spelt out is never hidden."""
    below_root = file.path[len(file.root) :]
    is_hidden = any(part.startswith(_HIDDEN_PREFIXES) and "=" not in part for part in below_root.split("/"))
    return bool(file.size) and not is_hidden and not below_root.lower().endswith(_NOT_DATA_ENDINGS)
