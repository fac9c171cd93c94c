"""Run the processes that the tables of speed compare.

The costs of each command are remembered, so it is not run again when another row or table asks for it.
"""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from scripts.bench import event_log
from scripts.bench.logs import Logs
from scripts.bench.measure import Cost, measure
from scripts.servers import spark_environment, spark_submit

# A log is given by its path, or by a name that `Logs.crowd` knows.
Log = str | Path

_COMMAND = (sys.executable, "-m", "hrrasa_spark")
_CALL_SCRIPT = "scripts/bench/calls.py"
# scripts/benchmark installs crowd-kit in a virtualenv of its own.
_CROWD_KIT_PYTHON = Path(".venvs/crowd-kit/bin/python")

# Many ratios rest on the floors and on the default jobs on these logs, so those are run several times.
_BASELINE_LOGS = ("text", "384 floats", "small")
_BASELINE_RUNS = 3
_ALTERNATING_RUNS = 3
# A call of `HRRASA` takes under a second, so the machine's noise affects it most.
_SHORT_CALL_RUNS = 7


class Runs:
    """The ways to run the job. Each returns the cost of its runs, as `Cost.of_repeats` summarises them.

    Attributes:
        logs: The logs to run on.
        repeat: The fewest times that any command is run.
    """

    def __init__(self, logs: Logs, repeat: int) -> None:
        self.logs = logs
        self.repeat = repeat
        self._costs: dict[str, list[Cost]] = {}
        # While `alternately` is at work, this is the number of runs that each command should have so far.
        self._turn: int | None = None

    def alternately(self, first: Callable[[], Cost], second: Callable[[], Cost]) -> tuple[Cost, Cost]:
        """Run two commands in turn, several times, so that a slow spell of the machine affects both."""
        for turn in range(1, max(self.repeat, _ALTERNATING_RUNS) + 1):
            self._turn = turn
            costs = first(), second()
        self._turn = None
        return costs

    def command(self, log: Log, *flags: object) -> Cost:
        """Run `aggregate` from the command line, on the engine that it chooses."""
        is_baseline = log == "text" and not flags
        command = [*_COMMAND, "aggregate", *self._arguments(log, *flags)]
        return self._run(command, min_runs=_BASELINE_RUNS if is_baseline else 1)

    def on_spark(self, log: Log, *flags: object) -> Cost:
        """Run `aggregate` from the command line, on a local Spark session."""
        has_default_settings = all(str(flag).startswith("--spark-conf") for flag in flags)
        is_baseline = log in _BASELINE_LOGS and has_default_settings
        command = [*_COMMAND, "aggregate", *self._arguments(log, *flags, "--engine=spark")]
        return self._run(command, min_runs=_BASELINE_RUNS if is_baseline else 1)

    def with_event_log(self, log: str) -> tuple[Cost, dict[str, str]]:
        """Run on Spark with a 4 GB JVM. Return the cost, and the metrics from Spark's event log."""
        folder = self.logs.folder / "results" / f"events-{self._path(log).name}"
        folder.mkdir(parents=True, exist_ok=True)
        conf = event_log.recording_conf(folder) | {"spark.driver.memory": "4g"}
        flags = [f"--spark-conf={name}={value}" for name, value in conf.items()]
        cost = self.on_spark(log, *flags)
        return cost, event_log.read_metrics(folder, self.manifest(log, *flags))

    def submitted(self, conf: Mapping[str, str]) -> Cost:
        """Run the job on the text log through spark-submit."""
        command = [*spark_submit(conf), "jobs/aggregate.py", *self._arguments("text", "--quiet")]
        return self._run(command, environment=spark_environment(SPARK_SCALA_VERSION="2.13"))

    def through_connect(self, log: Log, *flags: object) -> Cost:
        """Run `aggregate` through Spark Connect. The time includes starting the server."""
        arguments = self._arguments(log, "--quiet", *flags)
        return self._run([sys.executable, "-m", "scripts.bench.connect", *arguments])

    def floor(self, *arguments: object) -> Cost:
        """Run `floor.py`, which measures Spark's own overhead."""
        return self._run([sys.executable, "-m", "scripts.bench.floor", *arguments], min_runs=_BASELINE_RUNS)

    def on_result(self, subcommand: str, *flags: object) -> Cost:
        """Run a command such as `review` on the result of the text log."""
        return self._run([*_COMMAND, subcommand, self.result("text"), *flags])

    def call(self, name: str, log: Log, **settings: object) -> Cost:
        """Call `aggregate` or one of the package's classes on a pandas frame."""
        settings_json = json.dumps(settings, default=str)
        command = [sys.executable, _CALL_SCRIPT, "hrrasa_spark", name, self._path(log), settings_json]
        return self._run(command, min_runs=_SHORT_CALL_RUNS if name == "HRRASA" else 1)

    def crowd_kit(self, name: str, log: Log) -> Cost:
        """Call one of crowd-kit's classes on a pandas frame."""
        return self._run([_CROWD_KIT_PYTHON, _CALL_SCRIPT, "crowdkit.aggregation", name, self._path(log)])

    def embedded(self, transcriptions: Path) -> Path:
        """Return a CrowdSpeech log as a Parquet file that has an embedding for each answer."""
        path = self.logs.folder / f"{transcriptions.stem}.parquet"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            measure([_CROWD_KIT_PYTHON, _CALL_SCRIPT, "embed", transcriptions, path])
        return path

    def result(self, log: str) -> Path:
        """Return the folder of a log's result with the default settings, after making it if need be."""
        self.command(log)
        return self._result_folder(log)

    def manifest(self, log: Log, *flags: object) -> Any:
        """Read the manifest of the run on this log that has just been made with these flags."""
        return json.loads((self._result_folder(log, *flags) / "manifest.json").read_text())

    def count_rows(self, log: Log) -> int:
        return int(pq.read_table(self._path(log), columns=["task"]).num_rows)

    def _path(self, log: Log) -> Path:
        return log if isinstance(log, Path) else self.logs.parquet(log)

    def _result_folder(self, log: Log, *flags: object) -> Path:
        """Return where a run writes. Runs with flags share a folder, apart from the default result."""
        name = self._path(log).name
        if flags:
            name += "-with-flags"
        return self.logs.folder / "results" / name

    def _arguments(self, log: Log, *flags: object) -> list[object]:
        return [self._path(log), "--out", self._result_folder(log, *flags), "--overwrite", *flags]

    def _run(
        self, command: Sequence[object], environment: Mapping[str, str] | None = None, min_runs: int = 1
    ) -> Cost:
        """Run a command until it has been measured often enough, counting its earlier runs."""
        wanted_runs = max(self.repeat, min_runs) if self._turn is None else self._turn
        costs = self._costs.setdefault(" ".join(map(str, command)), [])
        while len(costs) < wanted_runs:
            costs.append(measure(command, environment))
        return Cost.of_repeats(costs)
