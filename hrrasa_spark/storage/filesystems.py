"""File operations on the driver, behind one interface for local and remote file systems.

`LocalStorage` uses Python's own file functions. `HadoopStorage` reaches any file system that Spark can,
such as HDFS or S3, through the Hadoop client in the driver's JVM. It needs classic Spark, because a Spark
Connect session has no JVM on this side. `storage_for` chooses between the two.
"""

import glob
import io
import os
import re
import shutil
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from hrrasa_spark.core.errors import SetupError

# A scheme has at least two characters, so that a Windows drive such as C:/ is not taken for one.
_SCHEME = re.compile(r"[A-Za-z][\w+.-]+:/")
# When one of these prefixes is taken off a path, what is left is a path that Python can open.
_LOCAL_SCHEME = re.compile(r"^(file:(//)?|dbfs:(?=/Volumes/))")
# Databricks mounts these folders on the driver, so Python can open them.
_DATABRICKS_MOUNTS = ("/Volumes/", "/Workspace/", "/dbfs/")
# Every read from Hadoop is a round trip to the JVM, so small reads are served from a buffer of this size.
_HADOOP_BUFFER_BYTES = 2**18


class File(NamedTuple):
    """A file's full path, and its size in bytes."""

    path: str
    size: int


class Storage(Protocol):
    """The operations that reading a log and writing a result need from a file system."""

    def resolve(self, path: str) -> str:
        """Return the canonical, absolute form of a path, which is what every other method takes."""

    def uri(self, path: str) -> str:
        """Return the path in the form that Spark's writers take."""

    def pattern(self, path: str) -> str:
        """Return the path in the form that Spark's readers take, which is with `[`, `*` and so on escaped."""

    def matches(self, path: str) -> list[str]:
        """Return the path itself if it exists, and otherwise the sorted paths that it matches as a glob."""

    def files(self, path: str) -> list[File]:
        """Return the file itself, or every file at any depth in the folder, sorted by path."""

    def children(self, path: str) -> list[str]:
        """Return the sorted names in a folder. A file or an absent path has none."""

    def exists(self, path: str) -> bool:
        """Say whether there is anything at the path."""

    def open(self, path: str, size: int | None = None) -> IO[bytes]:
        """Open a file for reading and seeking. Giving its size, if known, saves a remote request."""

    def write(self, path: str, data: bytes) -> None:
        """Create or replace a file, and create any missing folders above it."""

    def make_private(self, path: str) -> None:
        """Create a folder that only its owner can enter."""

    def move(self, source: str, target: str) -> None:
        """Rename a file or a folder, and create any missing folders above the target."""

    def delete_tree(self, path: str) -> None:
        """Delete a file or a whole folder, if it exists."""


def is_connect(spark: Any) -> bool:
    """Say whether a session is a Spark Connect session, and not a classic one."""
    # The class decides, because on Spark 3.5 even asking a Connect session for its `sparkContext` raises.
    return any(".connect." in base.__module__ for base in type(spark).__mro__)


def is_remote(path: str) -> bool:
    """Say whether a path has a scheme that Python cannot open, such as s3:// or hdfs://."""
    return bool(_SCHEME.match(path)) and not _LOCAL_SCHEME.match(path)


def storage_for(path: str, spark: Any) -> Storage:
    """Choose the storage for a path. `spark` is the session, or None for a run in this process.

    With classic Spark, a path without a scheme means what it does to Spark: it is on the cluster's default
    file system, which need not be the local one.
    """
    if spark is None or is_connect(spark):
        if is_remote(path):
            raise SetupError(
                f"Only classic Spark can list and write {path}. Here the path must be one that "
                "Python can open, such as a Databricks volume. Or read it yourself and pass the frame."
            )
        return LocalStorage()
    if _LOCAL_SCHEME.match(path) or path.startswith(_DATABRICKS_MOUNTS):
        return LocalStorage()
    hadoop = HadoopStorage(spark, path)
    return LocalStorage() if hadoop.scheme == "file" else hadoop


def _escape_glob(uri: str) -> str:
    """Put a backslash before each character that Hadoop would expand as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", uri)


class LocalStorage:
    """The `Storage` for paths that Python can open."""

    def resolve(self, path: str) -> str:
        return os.path.realpath(os.path.expanduser(_LOCAL_SCHEME.sub("", path)))

    def uri(self, path: str) -> str:
        # Spark knows a Databricks volume by its bare path. Any other path needs the scheme, or Spark would
        # look for it on the default file system.
        return path if path.startswith("/Volumes/") else f"file:{path}"

    def pattern(self, path: str) -> str:
        return _escape_glob(self.uri(path))

    def matches(self, path: str) -> list[str]:
        return [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))

    def files(self, path: str) -> list[File]:
        if os.path.isfile(path):
            return [File(path, os.path.getsize(path))]
        if not os.path.isdir(path):
            return []
        walk = os.walk(path, followlinks=True, onerror=_raise)
        paths = sorted(f"{folder}/{name}" for folder, _, names in walk for name in names)
        return [File(file_path, os.path.getsize(file_path)) for file_path in paths]

    def children(self, path: str) -> list[str]:
        return sorted(os.listdir(path)) if os.path.isdir(path) else []

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def open(self, path: str, size: int | None = None) -> IO[bytes]:
        return Path(path).open("rb")

    def write(self, path: str, data: bytes) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)

    def make_private(self, path: str) -> None:
        os.makedirs(path, 0o700)

    def move(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        os.rename(source, target)

    def delete_tree(self, path: str) -> None:
        # A link is deleted itself, and what it points to is left alone.
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)


def _raise(error: OSError) -> None:
    """Raise an error for `os.walk`, which by default skips a folder that it may not read."""
    raise error


class HadoopStorage:
    """The `Storage` for the Hadoop file system that holds a given path, with the session's configuration.

    Attributes:
        scheme: The file system's scheme, such as "hdfs", "s3a" or "file".
    """

    def __init__(self, spark: Any, path: str) -> None:
        self._apache = spark.sparkContext._jvm.org.apache
        self._hadoop_path = self._apache.hadoop.fs.Path
        configuration = spark._jsparkSession.sessionState().newHadoopConf()
        self._file_system = self._hadoop_path(path).getFileSystem(configuration)
        self.scheme = str(self._file_system.getUri().getScheme())

    def resolve(self, path: str) -> str:
        return str(self._file_system.makeQualified(self._hadoop_path(path)).toString())

    def uri(self, path: str) -> str:
        return path

    def pattern(self, path: str) -> str:
        return _escape_glob(path)

    def matches(self, path: str) -> list[str]:
        if self.exists(path):
            return [path]
        statuses = self._file_system.globStatus(self._hadoop_path(path)) or ()
        return sorted(status.getPath().toString() for status in statuses)

    def files(self, path: str) -> list[File]:
        if not self.exists(path):
            return []
        recursive = True  # Java takes no keyword arguments.
        listing = self._file_system.listFiles(self._hadoop_path(path), recursive)
        found = []
        while listing.hasNext():
            status = listing.next()
            found.append(File(status.getPath().toString(), status.getLen()))
        return sorted(found)

    def children(self, path: str) -> list[str]:
        if not self._file_system.isDirectory(self._hadoop_path(path)):
            return []
        statuses = self._file_system.listStatus(self._hadoop_path(path))
        return sorted(status.getPath().getName() for status in statuses)

    def exists(self, path: str) -> bool:
        return bool(self._file_system.exists(self._hadoop_path(path)))

    def open(self, path: str, size: int | None = None) -> IO[bytes]:
        size = size or self._file_system.getFileStatus(self._hadoop_path(path)).getLen()
        java_stream = self._file_system.open(self._hadoop_path(path))
        stream = _HadoopStream(java_stream, size, self._apache.commons.io.IOUtils)
        return io.BufferedReader(stream, _HADOOP_BUFFER_BYTES)

    def write(self, path: str, data: bytes) -> None:
        overwrite = True
        stream = self._file_system.create(self._hadoop_path(path), overwrite)
        try:
            stream.write(bytearray(data))
        finally:
            stream.close()

    def make_private(self, path: str) -> None:
        # The parents are made first, so that they get the usual permissions.
        self._file_system.mkdirs(self._hadoop_path(path).getParent())
        owner_only = self._apache.hadoop.fs.permission.FsPermission("700")
        self._file_system.mkdirs(self._hadoop_path(path), owner_only)

    def move(self, source: str, target: str) -> None:
        self._file_system.mkdirs(self._hadoop_path(target).getParent())
        if not self._file_system.rename(self._hadoop_path(source), self._hadoop_path(target)):
            raise OSError(f"Cannot move {source} to {target}.")

    def delete_tree(self, path: str) -> None:
        recursive = True
        if self.exists(path) and not self._file_system.delete(self._hadoop_path(path), recursive):
            raise OSError(f"Cannot delete {path}.")


class _HadoopStream(io.RawIOBase):
    """A Java input stream from Hadoop, as a Python file that supports reading and seeking."""

    def __init__(self, stream: Any, size: int, io_utils: Any) -> None:
        self._stream = stream
        self._size = size
        self._io_utils = io_utils
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Note the new position. The Java stream is moved only when something is read."""
        if whence == os.SEEK_CUR:
            offset += self._position
        elif whence == os.SEEK_END:
            offset += self._size
        self._position = offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, or as much of it as the file has left, and return the number of bytes read."""
        count = max(0, min(len(buffer), self._size - self._position))
        if count:
            self._stream.seek(self._position)
            # Java cannot fill a Python buffer, so a Java utility reads the bytes and returns them.
            buffer[:count] = self._io_utils.toByteArray(self._stream, count)
            self._position += count
        return count

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()
