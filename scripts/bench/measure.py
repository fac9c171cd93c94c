"""Run one process, and measure its time and its peak memory. Memory is measured only on Linux."""

import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Self

import psutil

# Spark's Python workers are forked from one of these modules, so they have it on their command line.
_WORKER_DAEMONS = {"pyspark.daemon", "hrrasa_spark.engines.spark.daemon"}
_POLL_SECONDS = 0.25
# An error message quotes this many characters from the end of the process's output.
_QUOTED_CHARACTERS = 3000


@dataclass(frozen=True)
class Cost:
    """What a process cost.

    Attributes:
        seconds: The wall-clock time of the whole process.
        reported_seconds: The time of one call within it, if it printed a line such as "CALL 1.25".
        worker_megabytes: The peak resident memory of the largest of Spark's Python workers.
        megabytes: The peak resident memory of the process itself.
    """

    seconds: float
    reported_seconds: float | None
    worker_megabytes: int
    megabytes: int

    @property
    def call_seconds(self) -> float:
        """The time of the call within a process that is known to report one."""
        if self.reported_seconds is None:
            raise ValueError("The process did not report the time of a call.")
        return self.reported_seconds

    @classmethod
    def of_repeats(cls, costs: Sequence[Self]) -> Self:
        """Summarise several runs of one command by their median times and their largest memory."""
        reported = [cost.reported_seconds for cost in costs if cost.reported_seconds is not None]
        return cls(
            seconds=median(cost.seconds for cost in costs),
            reported_seconds=median(reported) if reported else None,
            worker_megabytes=max(cost.worker_megabytes for cost in costs),
            megabytes=max(cost.megabytes for cost in costs),
        )


def measure(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end and return its cost. If it fails, raise an error that quotes its output."""
    megabytes = 0
    worker_megabytes = 0
    with tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, env=environment
        )
        while (status := _exit_status(process)) is None:
            worker_megabytes = max(worker_megabytes, _largest_worker_megabytes(process))
            megabytes = max(megabytes, _peak_megabytes(process))
        seconds = time.monotonic() - started
        output.seek(0)
        printed = output.read()
    if status != 0:
        raise RuntimeError(f"{command} failed:\n{printed[-_QUOTED_CHARACTERS:]}")
    reported = [float(line.split()[1]) for line in printed.splitlines() if line.startswith("CALL ")]
    return Cost(seconds, min(reported, default=None), worker_megabytes, megabytes)


def _exit_status(process: psutil.Popen) -> int | None:
    """Wait a moment for the process to end. Return None if it is still running."""
    try:
        return int(process.wait(_POLL_SECONDS))
    except psutil.TimeoutExpired:
        return None


def _largest_worker_megabytes(process: psutil.Process) -> int:
    largest = 0
    # The process, or any of its descendants, may end while it is being inspected.
    with suppress(psutil.Error):
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                if _WORKER_DAEMONS.intersection(child.cmdline()):
                    largest = max(largest, _peak_megabytes(child))
    return largest


def _peak_megabytes(process: psutil.Process) -> int:
    """Read the high-water mark that Linux keeps, so that a peak between two polls is not missed."""
    with suppress(OSError):
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                kilobytes = int(line.split()[1])
                return kilobytes // 1024
    return 0
