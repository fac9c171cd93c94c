"""Results that are built on one another.

A result does not copy the answers of the results before it. Its manifest lists those results instead, as its
*chain*, and a later run reads their answers where they are.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hrrasa_spark.core.errors import ResultError, SetupError
from hrrasa_spark.storage.contents import MANIFEST
from hrrasa_spark.storage.folder import ResultFolder
from hrrasa_spark.storage.manifest import ChainEntry, Manifest


@dataclass(frozen=True)
class Link:
    """One result of a chain. `folder` and `manifest` are None if it can no longer be found."""

    path: str
    created: str
    folder: ResultFolder | None = None
    manifest: Manifest | None = None

    def as_json(self) -> ChainEntry:
        return {"path": self.path, "created": self.created}


def chain_from(folder: ResultFolder, manifest: Manifest, spark: Any) -> list[Link]:
    """Return a result and those that it was built on, the latest first."""
    chain = [Link(folder.path, manifest["created"], folder, manifest)]
    paths = {folder.path}
    history = manifest["history"]
    for entry in [] if history is None else history["chain"]:
        link = _find(entry, folder, manifest["model"], spark)
        if link.path in paths:
            # A folder that comes twice has been written over by a later result of this same chain.
            link = Link(entry["path"], entry["created"])
        paths.add(link.path)
        chain.append(link)
    return chain


def earlier_in_series(folder: ResultFolder, spark: Any) -> Iterator[tuple[str, Manifest]]:
    """Yield the path and manifest of each complete result that sorts before a folder, the latest first."""
    parent, _, name = folder.path.rpartition("/")
    earlier = [other for other in folder.storage.children(parent) if _sort_key(other) < _sort_key(name)]
    for other in sorted(earlier, key=_sort_key, reverse=True):
        if folder.storage.exists(f"{parent}/{other}/{MANIFEST}"):
            result = ResultFolder(folder.storage.uri(f"{parent}/{other}"), spark)
            yield result.path, result.manifest()


def _sort_key(name: str) -> str:
    """Pad the numbers in a name with zeros, so that `day9` sorts before `day10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _find(entry: ChainEntry, latest: ResultFolder, model: Mapping[str, Any], spark: Any) -> Link:
    """Look for a result beside the latest one, in case they were moved together, and then where it was.

    A folder in the first place must be the very same result. One in the second may have been run again.
    """
    beside_latest = latest.storage.uri(f"{latest.path.rpartition('/')[0]}/{entry['path'].rpartition('/')[2]}")
    for path in dict.fromkeys([beside_latest, entry["path"]]):
        with suppress(SetupError, ResultError):
            folder = ResultFolder(path, spark)
            manifest = folder.manifest()
            has_same_model = all(model.get(name, value) == value for name, value in manifest["model"].items())
            if has_same_model and (manifest["created"] == entry["created"] or path == entry["path"]):
                return Link(folder.path, entry["created"], folder, manifest)
    return Link(entry["path"], entry["created"])
