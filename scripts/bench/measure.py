"""Running one process, and what it cost."""

import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_DAEMONS = {"pyspark.daemon", "hrrasa_spark.engines.spark.daemon"}


class Cost(NamedTuple):
    seconds: float  # the whole process
    call: float | None  # the one call that it timed itself, if it did
    worker_megabytes: int  # the peak of its largest Python worker
    megabytes: int  # its own


def measure(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        started, peak, own = time.monotonic(), 0, 0
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, env=environment
        )
        while True:
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.25)
                break
            peak, own = max(peak, _largest_worker(process)), max(own, _peak(process))
        seconds = time.monotonic() - started
        output.seek(0)
        printed = output.read()
    if status:
        raise RuntimeError(f"{command} failed:\n{printed[-3000:]}")
    calls = [float(line.split()[1]) for line in printed.splitlines() if line.startswith("CALL ")]
    return Cost(seconds, min(calls, default=None), peak, own)


def _largest_worker(process: psutil.Process) -> int:
    peaks = [0]
    with suppress(psutil.Error):
        for child in process.children(recursive=True):
            with suppress(psutil.Error):  # it may have ended since
                peaks += [_peak(child)] if _DAEMONS & set(child.cmdline()) else []
    return max(peaks)


def _peak(process: psutil.Process) -> int:
    """Linux keeps each process's high-water mark, so a peak between two looks is not missed."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    return 0
