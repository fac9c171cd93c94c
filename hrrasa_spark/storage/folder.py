"""The result folder: claimed before it is written, staged in full, and published manifest last.

    DIR/_hrrasa-spark/RUN/        one run's staging
    DIR/_hrrasa-spark/RUN.files   the files that the run put in DIR, which are all that may be deleted
    DIR/_hrrasa-spark/RUN.lock    held while it takes the folder over, and while it publishes

A folder is complete exactly when it has a manifest. The old manifest goes before any old table does, and
the new one comes after every new table, so no moment shows a mix of two runs as complete.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.storage import lock
from hrrasa_spark.storage.contents import (
    FORMAT_VERSION,
    KNOWN_ANSWERS,
    MANIFEST,
    REPORT,
    SUMMARY_TABLES,
    TABLES,
)
from hrrasa_spark.storage.filesystems import storage_for
from hrrasa_spark.storage.manifest import Manifest
from hrrasa_spark.storage.migrations.manifests import upgraded_manifest

_STORED_TABLES = (*TABLES, *SUMMARY_TABLES, KNOWN_ANSWERS)
_MARK = "_hrrasa-spark"
# Only files with such names are ever deleted, whatever a list of published files says.
_OWN_FILE = re.compile(rf"{MANIFEST}|{REPORT}|({'|'.join(_STORED_TABLES)})/(?!\.*$)[^/\\]+")


class ResultFolder:
    """A folder that holds a result, or is to hold one. It may be on any file system that Spark can reach."""

    def __init__(self, path: str, spark: Any) -> None:
        self.storage = storage_for(path, spark)
        self.path = self.storage.resolve(path)
        self._spark = spark
        self._mark = f"{self.path}/{_MARK}"

    def _is_complete(self) -> bool:
        return self.storage.exists(f"{self.path}/{MANIFEST}")

    def manifest(self) -> Manifest:
        """Read the manifest of a complete result, with any older format migrated."""
        if not self._is_complete():
            if self.storage.exists(self._mark):
                raise ResultError(f"{self.path} is incomplete: it has no {MANIFEST}. Run its job again.")
            raise ResultError(f"There is no result in {self.path}: it has no {MANIFEST}.")
        try:
            with self.storage.open(f"{self.path}/{MANIFEST}") as stream:
                stored = json.load(stream)
            version = int(stored["format_version"])
            manifest = upgraded_manifest(stored)
        except OSError as error:
            raise ResultError(f"Cannot read {self.path}/{MANIFEST}: {error}") from error
        except (ValueError, KeyError, TypeError):
            raise ResultError(f"{self.path}/{MANIFEST} is not the manifest of a result.") from None
        if version > FORMAT_VERSION:
            raise ResultError(
                f"{self.path} has format {version}, and this release reads {FORMAT_VERSION}. Upgrade it."
            )
        return manifest

    def check(self, overwrite: bool, inputs: Iterable[str], settings: Mapping[str, Any]) -> None:
        """Refuse, before any work is done, a folder that could not be written without loss."""
        if self._spark is not None and self.path.startswith("/Workspace/"):
            raise ResultError(f"Executors cannot write to {self.path}. Choose a folder in /Volumes.")
        self._refuse_overlap(inputs, settings)
        names = self.storage.children(self.path)
        if _MARK not in names and (names or self.storage.files(self.path)):
            raise ResultError(
                f"{self.path} is not empty, and is not a result folder. Choose a new or empty one."
            )
        self._refuse_complete(overwrite)
        self._refuse_foreign_files()

    def _refuse_overlap(self, inputs: Iterable[str], settings: Mapping[str, Any]) -> None:
        for path in inputs:
            if self._holds(path) or f"{self.path}/".startswith(f"{path}/"):
                raise ResultError(f"The output folder {self.path} overlaps the input {path}. Choose another.")
        for name in ("history", "scratch"):
            path = settings[name]
            if path and self._holds(storage_for(path, self._spark).resolve(path)):
                raise ResultError(f"The {name} {path} is the output folder, or is in it. Choose another.")

    def _refuse_foreign_files(self) -> None:
        """Refuse to replace anything that the user has put where the result's files go."""
        for path in (f"{self.path}/{name}" for name in (_MARK, *_STORED_TABLES)):
            if self.storage.resolve(path) != path:
                raise ResultError(f"{path} is a link, which this job did not make. Move it elsewhere.")
        published = self._published()
        for name in (*_STORED_TABLES, REPORT, MANIFEST):
            for file in self._names_in(self.path, name):
                if file not in published and not file.rpartition("/")[2].startswith("."):
                    raise ResultError(f"{self.path}/{file} was not written by this job. Move it elsewhere.")

    @contextmanager
    def staging(self, overwrite: bool) -> Iterator[str]:
        """Yield a folder to fill, manifest included. If that succeeds, its files replace the old result."""
        run = uuid.uuid4().hex
        stage = f"{self._mark}/{run}"
        try:
            with lock.locked(self.storage, self._mark, run):
                self._refuse_complete(overwrite)
                self._take_over()
                self.storage.write(f"{stage}.running", b"")
            try:
                yield stage
            except Exception:
                self._refuse_taken(stage)
                raise
            with lock.locked(self.storage, self._mark, run) as keep_lock:
                self._refuse_taken(stage)
                self._publish(stage, keep_lock)
        finally:
            self.storage.delete_tree(f"{stage}.running")
            with suppress(OSError):  # A later run may be deleting it too.
                self.storage.delete_tree(stage)

    def _take_over(self) -> None:
        """Earlier runs lose their right to publish, and then their staging, to which they may still write."""
        names = [
            name for name in self.storage.children(self._mark) if not name.endswith((".files", lock.SUFFIX))
        ]
        for name in names:
            if name.endswith(".running"):
                self.storage.delete_tree(f"{self._mark}/{name}")
        for name in names:
            with suppress(OSError):
                self.storage.delete_tree(f"{self._mark}/{name}")

    def _refuse_taken(self, stage: str) -> None:
        if not self.storage.exists(f"{stage}.running"):
            raise ResultError(f"Another run has taken over {self.path}. Give each run its own folder.")

    def _refuse_complete(self, overwrite: bool) -> None:
        if not overwrite and self._is_complete():
            raise ResultError(f"{self.path} holds a complete result. Pass --overwrite to replace it.")

    def _holds(self, path: str) -> bool:
        """Say whether a path is this folder, or is inside it."""
        return f"{path}/".startswith(f"{self.path}/")

    def _publish(self, stage: str, keep_lock: Callable[[], None]) -> None:
        """Replace the old files with the staged ones. The new ones are listed first, in case of a crash."""
        new = [name for name in self._names_in(stage, "") if not name.endswith(".crc")]
        old, old_lists = self._published(), self._lists()
        self.storage.write(f"{stage}.partial", "\n".join(new).encode())
        self.storage.move(f"{stage}.partial", f"{stage}.files")
        for name in sorted(old, key=lambda name: name != MANIFEST):
            keep_lock()
            self.storage.delete_tree(f"{self.path}/{name}")
        for table in _STORED_TABLES:
            if not self.storage.files(f"{self.path}/{table}"):
                self.storage.delete_tree(f"{self.path}/{table}")
        for path in old_lists:
            self.storage.delete_tree(path)
        for name in sorted(new, key=lambda name: name == MANIFEST):
            keep_lock()
            self.storage.move(f"{stage}/{name}", f"{self.path}/{name}")

    def _names_in(self, root: str, name: str) -> list[str]:
        """List the files at or under `root/name`, as paths relative to `root`."""
        return [file.path[len(root) + 1 :] for file in self.storage.files(f"{root}/{name}".rstrip("/"))]

    def _lists(self) -> list[str]:
        """Return the paths of the lists in which runs have recorded the files that they published."""
        return [
            f"{self._mark}/{name}" for name in self.storage.children(self._mark) if name.endswith(".files")
        ]

    def _published(self) -> set[str]:
        """Return the files that any run has put in the folder."""
        names: set[str] = set()
        for path in self._lists():
            with self.storage.open(path) as stream:
                names.update(stream.read().decode().splitlines())
        return set(filter(_OWN_FILE.fullmatch, names))
