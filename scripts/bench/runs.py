"""The runs that the benchmark's tables compare. Each is measured once, however many rows use it."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow.parquet as pq

from hrrasa_spark.engines.spark.session import local_conf
from scripts.bench import scaling
from scripts.bench.logs import Logs
from scripts.bench.measure import Cost, measure
from scripts.servers import connect_server, spark_environment, spark_home

CROWD_KIT = Path(".venvs/crowd-kit/bin/python")
_BASELINE_RUNS = 3  # many ratios rest on the default jobs and the floors
_TURNS = 3
_COMMAND = (sys.executable, "-m", "hrrasa_spark")
_CALLS = "scripts/bench/calls.py"


class Runs:
    def __init__(self, logs: Logs, repeat: int) -> None:
        self.logs, self.repeat = logs, repeat
        self._turn = 0
        self._costs: dict[str, list[Cost]] = {}

    def by_turns(self, *runs: Callable[[], Cost]) -> list[Cost]:
        """Each in turn, and again, so that a slow spell of the machine falls on all of them."""
        for turn in range(max(self.repeat, _TURNS)):
            self._turn = turn + 1
            costs = [run() for run in runs]
        self._turn = 0
        return costs

    def job(self, log: str | Path, *flags: object) -> Cost:
        """The command line, on Spark."""
        is_plain = all(str(flag).startswith("--spark-conf") for flag in flags)
        least = _BASELINE_RUNS * (log in ("text", "384 floats", "small") and is_plain)
        return self._run(*_COMMAND, "aggregate", *self._arguments(log, *flags, "--engine=spark"), least=least)

    def default(self, log: str | Path, *flags: object) -> Cost:
        """The command line, on the engine that it chooses."""
        return self._run(
            *_COMMAND,
            "aggregate",
            *self._arguments(log, *flags),
            least=_BASELINE_RUNS * (log == "text" and not flags),
        )

    def on_result(self, command: str, *flags: object) -> Cost:
        return self._run(*_COMMAND, command, self.result("text"), *flags)

    def result(self, log: str) -> Path:
        self.default(log)
        return self._out(log)

    def floor(self, *arguments: object) -> Cost:
        return self._run(sys.executable, "-m", "scripts.bench.floor", *arguments, least=_BASELINE_RUNS)

    def submitted(self, conf: Mapping[str, str]) -> Cost:
        options = [word for name, value in conf.items() for word in ("--conf", f"{name}={value}")]
        arguments = self._arguments("text", "--quiet")
        environment = spark_environment(SPARK_SCALA_VERSION="2.13")
        return self._run(
            spark_home() / "bin/spark-submit",
            *options,
            "jobs/aggregate.py",
            *arguments,
            environment=environment,
        )

    def connected(self, log: str | Path, *flags: object) -> Cost:
        """With the start of a new server, tuned like the local session, as part of the process."""
        return self._run(sys.executable, "-m", "scripts.bench.runs", *self._arguments(log, "--quiet", *flags))

    def call(self, name: str, log: str | Path, **settings: object) -> Cost:
        """A call of under a second is at the mercy of the machine, so `HRRASA` is repeated more."""
        return self._run(
            sys.executable,
            _CALLS,
            "hrrasa_spark",
            name,
            self._path(log),
            json.dumps(settings, default=str),
            least=7 * (name == "HRRASA"),
        )

    def crowd_kit(self, name: str, log: str | Path) -> Cost:
        return self._run(CROWD_KIT, _CALLS, "crowdkit.aggregation", name, self._path(log))

    def embedded(self, transcriptions: Path) -> Path:
        path = self.logs.folder / f"{transcriptions.stem}.parquet"
        if not path.exists():
            measure([CROWD_KIT, _CALLS, "", "embed", transcriptions, path])
        return path

    def traced(self, log: str) -> tuple[Cost, dict[str, str]]:
        """With a 4 GB JVM that keeps an event log."""
        events = self._out(log).with_name(f"events {self._path(log).name}".replace(" ", "-"))
        conf = scaling.event_conf(events) | {"spark.driver.memory": "4g"}
        flags = [f"--spark-conf={name}={value}" for name, value in conf.items()]
        cost = self.job(log, *flags)
        return cost, scaling.read_metrics(events, self.manifest(log, *flags))

    def manifest(self, log: str | Path, *flags: object) -> Any:
        """Of the last run on this log."""
        return json.loads((self._out(log, *flags) / "manifest.json").read_text())

    def rows(self, log: str | Path) -> int:
        return int(pq.read_table(self._path(log), columns=["task"]).num_rows)

    def _path(self, log: str | Path) -> Path:
        return log if isinstance(log, Path) else self.logs.parquet(log)

    def _out(self, log: str | Path, *flags: object) -> Path:
        return self.logs.folder / "results" / (self._path(log).name + "-with-flags" * bool(flags))

    def _arguments(self, log: str | Path, *flags: object) -> list[object]:
        return [self._path(log), "--out", self._out(log, *flags), "--overwrite", *flags]

    def _run(self, *command: object, environment: Mapping[str, str] | None = None, least: int = 0) -> Cost:
        key = " ".join(map(str, command))
        costs = self._costs.setdefault(key, [])
        while len(costs) < (self._turn or max(self.repeat, least)):
            costs.append(measure(command, environment))
        calls = [cost.call for cost in costs if cost.call]
        seconds, _, workers, own = zip(*costs, strict=True)
        return Cost(median(seconds), median(calls) if calls else None, max(workers), max(own))


def _through_connect(arguments: list[str]) -> None:
    out = Path(arguments[arguments.index("--out") + 1]).parent
    out.mkdir(parents=True, exist_ok=True)
    with connect_server(local_conf(), out) as address:
        measure(
            [*_COMMAND, "aggregate", *arguments],
            spark_environment(SPARK_REMOTE=address),
        )


if __name__ == "__main__":
    _through_connect(sys.argv[1:])
