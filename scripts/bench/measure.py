"""Running one process, and what it cost."""

import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float  # the whole process
    call: float | None  # the one call that it timed itself, if it did
    worker_megabytes: int  # the peak of its largest Python worker


def measure(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.monotonic(), 0
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, env=environment
        )
        while True:
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.5)
                break
            peak = max(peak, _largest_worker(process))
        seconds = time.monotonic() - started
        output.seek(0)
        printed = output.read()
    if status:
        raise RuntimeError(f"{command} failed:\n{printed[-3000:]}")
    calls = [float(line.split()[1]) for line in printed.splitlines() if line.startswith("CALL ")]
    return Cost(seconds, min(calls, default=None), peak)


def _largest_worker(process: psutil.Process) -> int:
    """Linux keeps each process's high-water mark, so a peak between two looks is not missed."""
    peaks = [0]
    with suppress(psutil.Error):
        for child in process.children(recursive=True):
            with suppress(psutil.Error, OSError, IndexError):  # it may have ended since
                if "pyspark.daemon" in child.cmdline():
                    status = Path(f"/proc/{child.pid}/status").read_text()
                    peaks.append(int(status.split("VmHWM:")[1].split()[0]) // 1024)
    return max(peaks)
