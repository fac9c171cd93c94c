"""Which engine the command runs on."""

import importlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from hrrasa_spark.core import progress
from hrrasa_spark.core.errors import SettingsError, SetupError
from hrrasa_spark.core.machine import keep_freed_memory
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.spark import session
from hrrasa_spark.readers.files.listing import list_files, looks_like_table
from hrrasa_spark.readers.files.memory import memory_shortfall
from hrrasa_spark.storage.filesystems import LocalStorage, is_connect, is_remote


def spark_needs(
    inputs: Sequence[str], others: Sequence[str | None], where: str | None = None, **flags: object
) -> str | None:
    """What only Spark can do for this command, if anything. `others` are the other paths that it names."""
    for flag, value in flags.items():
        if value:
            return f"--{flag.replace('_', '-')} needs it"
    for path in (*inputs, *others):
        if path and is_remote(path):
            return f"{path} is not on a local disk"
    storage = LocalStorage()
    for name in inputs:
        if looks_like_table(name) and not storage.matches(storage.resolve(name)):
            return f"{name} is no file, so it may be a catalog table"
    if where:
        from hrrasa_spark.readers.where.condition import Condition  # its SQL parser is slow to import

        if Condition(where).needs_spark:
            return "--where has SQL that only Spark can work out"
    return None


@contextmanager
def session_for(
    settings: Settings, needs: str | None, inputs: Sequence[str], conf: Mapping[str, str], *modules: str
) -> Iterator[Any]:
    """The session to run on, or None for in-process. The slow `modules` are imported while a JVM starts."""
    why = _why_spark(settings, needs, inputs)
    if why is None:
        progress.step("Running in-process")
        keep_freed_memory()
        yield None
        return
    if not session.is_installed():
        raise SetupError(
            f"This run needs Spark, since {why}, and Spark is not installed. Install the extra [spark]: "
            "run `pip install '.[spark]'` in the project's folder."
            + " To try it in-process all the same, pass --engine local."
            * (settings.engine == "auto" and not needs)
        )
    progress.step(f"Starting Spark, since {why}")
    importing = threading.Thread(
        target=lambda: [importlib.import_module(name) for name in modules], daemon=True
    )
    with session.job_session(conf, meanwhile=importing.start) as spark:
        importing.join()
        with _watching(spark):
            yield spark


def _why_spark(settings: Settings, needs: str | None, inputs: Sequence[str]) -> str | None:
    if settings.engine == "spark":
        return "it was asked for"
    if settings.engine == "local":
        if needs:
            raise SettingsError(f"engine is 'local', but this run needs Spark: {needs}.")
        return None
    if session.is_given():
        return "this process was given a session"
    if needs:
        return needs
    return memory_shortfall((file for name in inputs for file in list_files(name, LocalStorage())), settings)


@contextmanager
def _watching(spark: Any) -> Iterator[None]:
    """Pass the count of Spark's finished tasks on to the progress bar. Spark Connect does not tell it."""
    if not progress.is_watched() or is_connect(spark):
        yield
        return
    ended, tracker = threading.Event(), spark.sparkContext.statusTracker()

    def watch() -> None:
        with suppress(Exception):  # the JVM goes first on Ctrl-C
            while not ended.wait(0.25):
                if stages := list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))):
                    progress.advance(
                        sum(each.numCompletedTasks for each in stages), sum(each.numTasks for each in stages)
                    )

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
