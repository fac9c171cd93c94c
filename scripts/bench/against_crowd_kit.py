"""These tables compare the package's speed with crowd-kit's.

crowd-kit is always timed on one call, without its imports or the reading of the log. For texts it gets a
smaller log than the package does, so those tables compare the answers that each handles in a second.
"""

from dataclasses import dataclass
from functools import partial

from scripts.bench.data import DEV_CLEAN
from scripts.bench.logs import USUAL_CLASSES, USUAL_LABELLERS
from scripts.bench.measure import Cost
from scripts.bench.runs import Log, Runs
from scripts.bench.tables import Rows

_SMALL_LOG = "small, 384 floats"


@dataclass(frozen=True)
class _Comparison:
    """The command's log and flags, and the class of crowd-kit that does the same work on a smaller log."""

    name: str
    log: Log
    crowd_kit_class: str
    crowd_kit_log: Log
    flags: tuple[str, ...] = ()


def the_command(runs: Runs) -> Rows:
    """Time the whole command, on the engine that it chooses and on Spark."""
    yield "Work", "crowd-kit's answers a second", "The command", "Ratio", "Its memory", "On Spark", "Ratio"
    for case in _comparisons(runs):
        crowd_kit, command = runs.alternately(
            partial(runs.crowd_kit, case.crowd_kit_class, case.crowd_kit_log),
            partial(runs.command, case.log, *case.flags),
        )
        on_spark = runs.on_spark(case.log, *case.flags)
        crowd_kit_rate = runs.count_rows(case.crowd_kit_log) / crowd_kit.call_seconds
        yield (
            case.name,
            f"{case.crowd_kit_class}: {crowd_kit_rate:,.0f}",
            f"{command.seconds:.1f} s",
            f"{runs.logs.answers / command.seconds / crowd_kit_rate:.0f}×",
            f"{command.megabytes / 1024:.1f} GB",
            f"{on_spark.seconds:.1f} s",
            f"{runs.logs.answers / on_spark.seconds / crowd_kit_rate:.0f}×",
        )


def _comparisons(runs: Runs) -> list[_Comparison]:
    generated = [
        _Comparison("generated, 384 floats", "384 floats", "HRRASA", _SMALL_LOG),
        _Comparison("generated, `--fuse`", "text", "ROVER", _SMALL_LOG, flags=("--fuse",)),
    ]
    if not DEV_CLEAN.exists():
        return generated
    one_copy = runs.embedded(DEV_CLEAN)
    with_embeddings = runs.logs.copies_of(one_copy, with_embeddings=True)
    shuffled = runs.logs.shuffled(with_embeddings)
    texts_alone = runs.logs.copies_of(one_copy, with_embeddings=False)
    return [
        *generated,
        _Comparison("real text, 384 floats", with_embeddings, "HRRASA", one_copy),
        _Comparison("the same, shuffled in one file", shuffled, "HRRASA", one_copy),
        _Comparison("real text, `--fuse`", texts_alone, "ROVER", one_copy, flags=("--fuse",)),
    ]


def label_calls(runs: Runs) -> Rows:
    """Time calls on a pandas frame of labels."""
    yield "Labels, on pandas", "Time", "Against crowd-kit's `DawidSkene` on the first"
    usual = runs.logs.labels(USUAL_CLASSES, USUAL_LABELLERS)
    many_classes = runs.logs.labels(5_000, USUAL_LABELLERS)
    many_workers = runs.logs.labels(USUAL_CLASSES, 1_000_000)
    cases = (
        ("`aggregate()`, 4 classes", "aggregate", usual),
        ("`DawidSkene`, 4 classes", "DawidSkene", usual),
        ("`aggregate()`, 5,000 classes", "aggregate", many_classes),
        ("`aggregate()`, 4 classes, a pool of a million workers", "aggregate", many_workers),
    )
    for name, call, log in cases:
        crowd_kit, package = runs.alternately(
            partial(runs.crowd_kit, "DawidSkene", usual), partial(runs.call, call, log)
        )
        yield name, f"{package.call_seconds:.1f} s", f"{crowd_kit.call_seconds / package.call_seconds:.1f}×"


def text_calls(runs: Runs) -> Rows:
    """Time calls on a pandas frame of texts, for which each library uses its own encoder."""
    yield "Work", "Time", "Answers a second", "crowd-kit's", "Ratio"
    text_hrrasa = runs.call("TextHRRASA", "text")
    plain = runs.call("aggregate", "text")
    fused = runs.call("aggregate", "text", fuse=True)
    yield _rates(runs, "`TextHRRASA().fit_predict`", text_hrrasa, "TextHRRASA", "tiny")
    yield _rates(runs, "`aggregate()`", plain, "TextHRRASA", "tiny")
    yield _rates(runs, "`aggregate(fuse=True)`", fused, "ROVER", _SMALL_LOG)


def _rates(runs: Runs, name: str, cost: Cost, crowd_kit_class: str, crowd_kit_log: str) -> tuple[str, ...]:
    """Return a row that compares a call on the text log with a call of crowd-kit's on a smaller log."""
    rate = runs.logs.crowd("text").answers / cost.call_seconds
    crowd_kit = runs.crowd_kit(crowd_kit_class, crowd_kit_log)
    crowd_kit_rate = runs.logs.crowd(crowd_kit_log).answers / crowd_kit.call_seconds
    return (
        name,
        f"{cost.call_seconds:.1f} s",
        f"{rate:,.0f}",
        f"{crowd_kit_class}: {crowd_kit_rate:,.0f}",
        f"{rate / crowd_kit_rate:.0f}×",
    )


def same_embeddings(runs: Runs) -> Rows:
    """Time both libraries' `HRRASA` on the same log, which already has its embeddings."""
    yield "`HRRASA().fit_predict`, 384 floats", "hrrasa-spark", "crowd-kit", "Ratio"
    logs: dict[str, Log] = {"20,000 generated answers": _SMALL_LOG}
    if DEV_CLEAN.exists():
        logs["CrowdSpeech dev-clean"] = runs.embedded(DEV_CLEAN)
    for name, log in logs.items():
        seconds = runs.call("HRRASA", log).call_seconds
        crowd_kit_seconds = runs.crowd_kit("HRRASA", log).call_seconds
        yield name, f"{seconds:.2f} s", f"{crowd_kit_seconds:.1f} s", f"{crowd_kit_seconds / seconds:.0f}×"
