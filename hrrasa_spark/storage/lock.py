"""A short-lived lock on a folder, for file systems that have no locks of their own.

It needs only that a listing of the folder is up to date.

1. A run writes a lock file, `<run>.lock`, and then lists the folder. If it sees no other lock file, it has
   the lock. Two runs cannot both see none, because each writes before it lists.
2. If it sees others, it waits and looks again. So that two runs do not wait for each other for ever, a run
   that sees a name that sorts before its own removes its file while it waits.
3. A lock file holds its owner's host, process id and the time, and the owner rewrites it as a heartbeat.
   The file of a run that was killed is stale, and any run deletes it. It is known to be stale at once if
   its process was on this host and has gone, and otherwise when it has not changed for a minute.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hrrasa_spark.storage.filesystems import Storage

SUFFIX = ".lock"
# A lock file that stays the same for this long is stale. No step of a holder's work may take longer.
_STALE_SECONDS = 60.0
# The owner rewrites its file at most this many times in that period, since a remote write is slow.
_HEARTBEATS_PER_PERIOD = 10
# A waiting run looks again after this long.
_POLL_SECONDS = 0.05


@contextmanager
def locked(storage: Storage, folder: str, run: str) -> Iterator[Callable[[], None]]:
    """Hold the folder's lock under the unique name `run`, after waiting for it if need be.

    This yields a heartbeat function. The holder must call it between steps, to show that it is alive.
    """
    lock = _FolderLock(storage, folder, run)
    try:
        lock.acquire()
        yield lock.heartbeat
    finally:
        lock.release()


class _FolderLock:
    """One run's lock file, and what the run has seen of the others."""

    def __init__(self, storage: Storage, folder: str, run: str) -> None:
        self._storage = storage
        self._folder = folder
        self._path = f"{folder}/{run}{SUFFIX}"
        self._written_at: float | None = None
        # This maps another lock file's path and contents to when this run first saw them. Only this
        # machine's clock is used, so the clocks of two machines need not agree.
        self._first_seen: dict[tuple[str, str], float] = {}

    def acquire(self) -> None:
        """Wait until this run's lock file is the only live one."""
        while True:
            self.heartbeat()
            rivals = self._live_rivals()
            if not rivals:
                return
            if min(rivals) < self._path:
                # Give way, and wait longer than the rival does, so that it looks while the file is gone.
                self.release()
                time.sleep(_POLL_SECONDS)
            time.sleep(_POLL_SECONDS)

    def heartbeat(self) -> None:
        """Write the lock file, unless it was written a moment ago."""
        now = time.time()
        if self._written_at is None or now - self._written_at > _STALE_SECONDS / _HEARTBEATS_PER_PERIOD:
            self._written_at = now
            self._storage.write(self._path, f"{socket.gethostname()} {os.getpid()} {now}".encode())

    def release(self) -> None:
        """Remove the lock file, if it is there."""
        self._storage.delete_tree(self._path)
        self._written_at = None

    def _live_rivals(self) -> list[str]:
        """Return the paths of the other runs' lock files, after deleting those that are stale."""
        rivals = []
        for name in self._storage.children(self._folder):
            path = f"{self._folder}/{name}"
            if not name.endswith(SUFFIX) or path == self._path:
                continue
            if self._is_stale(path):
                self._storage.delete_tree(path)
            else:
                rivals.append(path)
        return rivals

    def _is_stale(self, path: str) -> bool:
        """Say whether another lock file has stopped changing, or its owner is known to have ended."""
        contents = ""
        # The owner may be rewriting or removing the file, in which case it counts as empty.
        with suppress(Exception), self._storage.open(path) as stream:
            contents = stream.read().decode()
        now = time.monotonic()
        first_seen = self._first_seen.setdefault((path, contents), now)
        return now - first_seen > _STALE_SECONDS or _owner_has_ended(contents)


def _owner_has_ended(contents: str) -> bool:
    """Say whether a lock file names a process of this host that has gone. This needs Linux's /proc."""
    words = contents.split()
    if len(words) < 2:
        return False
    host, process_id = words[:2]
    can_check = host == socket.gethostname() and process_id.isdigit() and os.path.isdir("/proc/self")
    return can_check and not os.path.exists(f"/proc/{process_id}")
