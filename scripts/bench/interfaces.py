"""These tables time each feature through each interface.

Their logs have another shape and another seed than those of the other tables.
"""

from collections.abc import Mapping
from dataclasses import replace

from scripts.bench.logs import FORM_FIELDS
from scripts.bench.runs import Log, Runs
from scripts.bench.tables import Rows
from scripts.synthetic import EMOTIONS

_SMALL_ANSWERS = 10_000


def small(runs: Runs) -> Rows:
    return _table(runs, min(_SMALL_ANSWERS, runs.logs.answers))


def large(runs: Runs) -> Rows:
    return _table(runs, runs.logs.answers)


def _table(usual_runs: Runs, answers: int) -> Rows:
    logs = replace(usual_runs.logs, answers=answers, seed=usual_runs.logs.seed + 1)
    runs = Runs(logs, usual_runs.repeat)
    yield f"{answers:,} answers", "The command", "pandas", "Spark", "Spark Connect"
    for name, (log, settings) in _features(runs).items():
        flags = _as_flags(settings)
        yield (
            name,
            f"{runs.command(log, *flags).seconds:.1f} s",
            f"{runs.call('aggregate', log, **settings).call_seconds:.1f} s",
            f"{runs.on_spark(log, *flags).seconds:.1f} s",
            f"{runs.through_connect(log, *flags).seconds:.1f} s",
        )


def _features(runs: Runs) -> dict[str, tuple[Log, dict[str, object]]]:
    """Return the log and the settings for each row."""
    logs = runs.logs
    text_log = "uneven"
    lenient = {"checkpoint_tolerance": 0.9, "checkpoint_failures": 0.5}
    gold = logs.known_answers(text_log, one_in=10)
    checkpoints = logs.known_answers(text_log, one_in=50)
    return {
        "text": (text_log, {}),
        "256 floats": ("uneven, 256 floats", {}),
        "`--fuse`": (text_log, {"fuse": True}),
        "`--method hrrasa`": (text_log, {"method": "hrrasa"}),
        "`--gold`, a tenth of the tasks": (text_log, {"gold": gold}),
        "`--checkpoints`, a fiftieth": (text_log, {"checkpoints": checkpoints, **lenient}),
        "`--history`, all of it sent again": (text_log, {"history": runs.result(text_log)}),
        "labels, 10 classes": (logs.labels(classes=10, workers=logs.answers // 100), {}),
        "six ratings, screened": ("ratings", {"ratings": ",".join(EMOTIONS)}),
        "a form of six fields": (logs.forms(), {"fields": FORM_FIELDS}),
    }


def _as_flags(settings: Mapping[str, object]) -> list[str]:
    """Turn keywords into flags: {"fuse": True, "n_iter": 5} → ["--fuse", "--n-iter=5"]."""
    flags = []
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        flags.append(flag if value is True else f"{flag}={value}")
    return flags
