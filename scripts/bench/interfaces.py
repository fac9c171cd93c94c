"""Each feature through each interface, on logs of another shape and seed than the rest of the benchmark's."""

from dataclasses import replace
from pathlib import Path

from scripts.bench.quality import Rows
from scripts.bench.runs import Runs
from scripts.forms import FORM
from scripts.synthetic import EMOTIONS

_SMALL = 10_000


def small(runs: Runs) -> Rows:
    return _table(runs, min(_SMALL, runs.logs.answers))


def large(runs: Runs) -> Rows:
    return _table(runs, runs.logs.answers)


def _table(usual: Runs, answers: int) -> Rows:
    runs = Runs(replace(usual.logs, answers=answers, seed=usual.logs.seed + 1), usual.repeat)
    yield f"{answers:,} answers", "The command", "pandas", "Spark", "Spark Connect"
    for name, (log, settings) in _features(runs).items():
        flags = [
            f"--{key.replace('_', '-')}" + f"={value}" * (value is not True)
            for key, value in settings.items()
        ]
        times = (
            runs.default(log, *flags).seconds,
            runs.call("aggregate", log, **settings).call,
            runs.job(log, *flags).seconds,
            runs.connected(log, *flags).seconds,
        )
        yield name, *(f"{each:.1f} s" for each in times)


def _features(runs: Runs) -> dict[str, tuple[str | Path, dict[str, object]]]:
    logs, text = runs.logs, "uneven"
    lenient = {"checkpoint_tolerance": 0.9, "checkpoint_failures": 0.5}
    return {
        "text": (text, {}),
        "256 floats": ("uneven, 256 floats", {}),
        "`--fuse`": (text, {"fuse": True}),
        "`--method hrrasa`": (text, {"method": "hrrasa"}),
        "`--gold`, a tenth of the tasks": (text, {"gold": logs.known(text, 10)}),
        "`--checkpoints`, a fiftieth": (text, {"checkpoints": logs.known(text, 50), **lenient}),
        "`--history`, all of it sent again": (text, {"history": runs.result(text)}),
        "labels, 10 classes": (logs.labels(10, logs.answers // 100), {}),
        "six ratings, screened": ("ratings", {"ratings": ",".join(EMOTIONS)}),
        "a form of six fields": (logs.forms(), {"fields": ",".join(map(":".join, FORM.items()))}),
    }
