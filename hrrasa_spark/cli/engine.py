"""Choosing between running a command in this process and running it on Spark, and starting Spark."""

import importlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from hrrasa_spark.core import parsers, progress
from hrrasa_spark.core.errors import SettingsError, SetupError
from hrrasa_spark.core.machine import keep_freed_memory
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.spark import session
from hrrasa_spark.readers.files.listing import list_files, looks_like_table
from hrrasa_spark.readers.files.memory import memory_shortfall
from hrrasa_spark.storage.filesystems import LocalStorage, is_connect, is_remote

# Spark's progress is polled this often, which keeps the bar moving at little cost in calls to the JVM.
_POLL_SECONDS = 0.25


def parse_spark_conf(items: Sequence[str]) -> dict[str, str]:
    """Parse each `KEY=VALUE` that was given to `--spark-conf`."""
    return parsers.pairs("--spark-conf", items)


def spark_needs(
    inputs: Sequence[str],
    other_paths: Sequence[str | None],
    spark_conf: Mapping[str, str],
    *,
    save_as: str | None = None,
    where: str | None = None,
) -> str | None:
    """Say what the command asks for that only Spark can do, or return None if there is nothing.

    The answer is a clause that can follow "since". An input may be a catalog table, and the other paths
    that the command names may not.
    """
    if save_as:
        return "--save-as needs it"
    if spark_conf:
        return "--spark-conf needs it"
    for path in (*inputs, *other_paths):
        if path and is_remote(path):
            return f"{path} is not on a local disk"
    storage = LocalStorage()
    for name in inputs:
        if looks_like_table(name) and not storage.matches(storage.resolve(name)):
            return f"{name} is no file, so it may be a catalog table"
    if where:
        # The SQL parser is slow to import, and most runs do not need it.
        from hrrasa_spark.readers.where.condition import Condition

        if Condition(where).needs_spark:
            return "--where has SQL that only Spark can work out"
    return None


@contextmanager
def session_for(
    settings: Settings,
    needs: str | None,
    inputs: Sequence[str],
    spark_conf: Mapping[str, str],
    slow_imports: Sequence[str] = (),
) -> Iterator[Any]:
    """Yield the Spark session to run on, or None to run in this process.

    Args:
        settings: The run's settings, whose `engine` may settle the choice.
        needs: What `spark_needs` returned.
        inputs: The files that must fit in memory for the command to run in this process.
        spark_conf: The configuration of a session that has to be started.
        slow_imports: The modules to import on another thread while the JVM starts.
    """
    reason = _reason_for_spark(settings, needs, inputs)
    if reason is None:
        progress.step("Running in-process")
        keep_freed_memory()
        yield None
        return

    if not session.is_installed():
        message = (
            f"This run needs Spark, since {reason}, and Spark is not installed. Install the extra [spark]: "
            "run `pip install '.[spark]'` in the project's folder."
        )
        if settings.engine == "auto" and not needs:
            message += " To try it in-process all the same, pass --engine local."
        raise SetupError(message)

    progress.step(f"Starting Spark, since {reason}")
    importing = threading.Thread(target=_import_all, args=(slow_imports,), daemon=True)
    with session.job_session(spark_conf, meanwhile=importing.start) as spark:
        importing.join()
        with _reporting_progress(spark):
            yield spark


def _reason_for_spark(settings: Settings, needs: str | None, inputs: Sequence[str]) -> str | None:
    """Say why the command is to run on Spark, or return None if it is to run in this process."""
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
    files = (file for name in inputs for file in list_files(name, LocalStorage()))
    return memory_shortfall(files, settings)


def _import_all(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)


@contextmanager
def _reporting_progress(spark: Any) -> Iterator[None]:
    """Feed the progress bar with the count of Spark's finished tasks, which Spark Connect does not give."""
    if not progress.is_watched() or is_connect(spark):
        yield
        return
    ended = threading.Event()
    tracker = spark.sparkContext.statusTracker()
    threading.Thread(target=_poll_stages, args=(tracker, ended), daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _poll_stages(tracker: Any, ended: threading.Event) -> None:
    """Report the progress of the active stages until `ended` is set."""
    # On Ctrl-C the JVM ends before this thread does, and then any call to it fails.
    with suppress(Exception):
        while not ended.wait(_POLL_SECONDS):
            stages = [stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage]
            if stages:
                done = sum(stage.numCompletedTasks for stage in stages)
                total = sum(stage.numTasks for stage in stages)
                progress.advance(done, total)
