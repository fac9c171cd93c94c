"""Results that are built on one another. Each manifest lists those before it, whose answers stay put."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hrrasa_spark.core.errors import ResultError, SetupError
from hrrasa_spark.storage.folder import MANIFEST, ResultFolder


@dataclass(frozen=True)
class Link:
    path: str
    created: str
    folder: ResultFolder | None = None  # None if it is gone
    manifest: Mapping[str, Any] | None = None

    def as_json(self) -> dict[str, str]:
        return {"path": self.path, "created": self.created}


def chain_from(folder: ResultFolder, manifest: Mapping[str, Any], spark: Any) -> list[Link]:
    """A result and those that it was built on, the latest first."""
    links = {folder.path: Link(folder.path, manifest["created"], folder, manifest)}
    chain = list(links.values())
    for entry in manifest.get("history", {}).get("chain", ()):
        link = _found(entry, folder, manifest["model"], spark)
        # A folder that comes twice has been written over by a later result of this same chain.
        chain.append(
            link if links.setdefault(link.path, link) is link else Link(entry["path"], entry["created"])
        )
    return chain


def earlier_in_series(folder: ResultFolder, spark: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The complete results beside a folder whose names sort before its own, the latest first."""
    parent, _, name = folder.path.rpartition("/")
    before = (each for each in folder.storage.children(parent) if _in_order(each) < _in_order(name))
    for other in sorted(before, key=_in_order, reverse=True):
        if folder.storage.exists(f"{parent}/{other}/{MANIFEST}"):
            earlier = ResultFolder(folder.storage.uri(f"{parent}/{other}"), spark)
            yield earlier.path, earlier.manifest()


def _in_order(name: str) -> str:
    """`day9` comes before `day10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _found(entry: Mapping[str, str], latest: ResultFolder, model: Mapping[str, Any], spark: Any) -> Link:
    """Beside the latest result, if they were moved together, or else where it was, even if run again."""
    beside = f"{latest.path.rpartition('/')[0]}/{entry['path'].rpartition('/')[2]}"
    for path in dict.fromkeys([latest.storage.uri(beside), entry["path"]]):
        with suppress(SetupError, ResultError):
            folder = ResultFolder(path, spark)
            manifest = folder.manifest()
            is_alike = all(model.get(name, each) == each for name, each in manifest["model"].items())
            if is_alike and (manifest["created"] == entry["created"] or path == entry["path"]):
                return Link(folder.path, entry["created"], folder, manifest)
    return Link(entry["path"], entry["created"])
