"""The benchmark's tables, as Markdown. Every ratio is of two runs from this one invocation."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.spark.session import local_conf
from scripts.bench import deciding, interfaces, quality
from scripts.bench.logs import Logs
from scripts.bench.measure import Cost
from scripts.bench.quality import Rows
from scripts.bench.runs import Runs
from scripts.forms import FORM

DATA = Path(os.environ.get("HRRASA_DATA", "../shared/data")).resolve()  # the public data sets
REAL = DATA / "crowdspeech/crowdspeech-dev-clean-crowd.tsv"


_RATES = ("Work", "Time", "Answers a second", "crowd-kit's", "Ratio")


def _rate(runs: Runs, work: str, seconds: float | None, log: str, name: str, small: str) -> tuple[str, ...]:
    """crowd-kit is timed on a small log, and without its imports and reading."""
    ours = runs.logs.crowd(log).answers / (seconds or 0)
    theirs = runs.logs.crowd(small).answers / (runs.crowd_kit(name, small).call or 0)
    return work, f"{seconds:.1f} s", f"{ours:,.0f}", f"{name}: {theirs:,.0f}", f"{ours / theirs:.0f}×"


def crowd_kit(runs: Runs) -> Rows:
    yield "Work", "crowd-kit's answers a second", "The command", "Ratio", "Its memory", "On Spark", "Ratio"
    cases: dict[str, tuple[str | Path, tuple[str, ...], str, str | Path]] = {  # ours, then theirs
        "generated, 384 floats": ("384 floats", (), "HRRASA", "small, 384 floats"),
        "generated, `--fuse`": ("text", ("--fuse",), "ROVER", "small, 384 floats"),
    }
    if REAL.exists():
        small = runs.embedded(REAL)
        embedded = runs.logs.real(small, True)
        cases |= {
            "real text, 384 floats": (embedded, (), "HRRASA", small),
            "the same, shuffled in one file": (runs.logs.shuffled(embedded), (), "HRRASA", small),
            "real text, `--fuse`": (runs.logs.real(small, False), ("--fuse",), "ROVER", small),
        }
    for name, (log, flags, peer, peers) in cases.items():
        theirs, ours = runs.by_turns(partial(runs.crowd_kit, peer, peers), partial(runs.default, log, *flags))
        rate, spark = runs.rows(peers) / (theirs.call or 0), runs.job(log, *flags)
        local, on_spark = (
            (f"{each.seconds:.1f} s", f"{runs.logs.answers / each.seconds / rate:.0f}×")
            for each in (ours, spark)
        )
        yield name, f"{peer}: {rate:,.0f}", *local, f"{ours.megabytes / 1024:.1f} GB", *on_spark


def decisions(runs: Runs) -> Rows:
    yield "On the text log's result", "Time", "Against the run that made it"
    to = ("--overwrite", "--to", runs.logs.folder / "decided.csv")
    cases: dict[str, tuple[Any, ...]] = {
        "`review`": ("review", *to),
        "`relabel`, 50,000 answers": ("relabel", "--budget=50000", *to),
        "`export` as CSV": ("export", *to),
        "`export` for Excel": ("export", *to[:2], runs.logs.folder / "decided.xlsx"),
        "`evaluate`": ("evaluate", "--truth", runs.logs.truth("text")),
    }
    for name, arguments in cases.items():
        seconds = runs.on_result(*arguments).seconds
        yield name, f"{seconds:.1f} s", f"{seconds / runs.default('text').seconds:.2f}×"


def fusion(runs: Runs) -> Rows:
    yield "The command", "Answers", "Time", "Answers a second"
    cases: dict[str, tuple[Any, ...]] = {
        f"`--fuse`, texts of {log}": (log,) for log in ("2,000 words", "50,000 words")
    }
    if REAL.exists():
        for name in ("clean", "other"):
            log = REAL.with_name(REAL.name.replace("clean", name))
            cases[f"dev-{name}, `--language en`"] = (log, "--language=en")
            cases[f"dev-{name}, `--language-model`"] = (log, "--language-model=HuggingFaceTB/SmolLM2-135M")
    for name, (log, *flags) in cases.items():
        seconds = runs.default(log, "--fuse", *flags).seconds
        answers = runs.manifest(log, "--fuse")["counts"]["answers_read"]
        yield name, f"{answers:,}", f"{seconds:.1f} s", f"{answers / seconds:,.0f}"


def engines(runs: Runs) -> Rows:
    yield "The command", "By default", "`--engine spark`", "Ratio"
    form = ",".join(map(":".join, FORM.items()))
    cases: dict[str, tuple[Any, ...]] = {
        "the text log": ("text",),
        "1,000,000 labels": (runs.logs.labels(4, 40_000),),
        "1,000,000 forms of six fields": (runs.logs.forms(), "--fields", form),
        "their text field alone": (runs.logs.forms(), "--fields", "name:text"),
        "the text log as one CSV": (runs.logs.saved_as(".csv"),),
    }
    if REAL.exists():
        cases["CrowdSpeech dev-clean"] = (REAL,)
    for name, arguments in cases.items():
        ours, spark = runs.default(*arguments).seconds, runs.job(*arguments).seconds
        yield name, f"{ours:.1f} s", f"{spark:.1f} s", f"{spark / ours:.1f}×"


def label_speed(runs: Runs) -> Rows:
    yield "Labels, on pandas", "Time", "Against crowd-kit's `DawidSkene` on the first"
    usual = runs.logs.labels(4, 40_000)
    for name, call, log in (
        ("`aggregate()`, 4 classes", "aggregate", usual),
        ("`DawidSkene`, 4 classes", "DawidSkene", usual),
        ("`aggregate()`, 5,000 classes", "aggregate", runs.logs.labels(5_000, 40_000)),
        (
            "`aggregate()`, 4 classes, a pool of a million workers",
            "aggregate",
            runs.logs.labels(4, 1_000_000),
        ),
    ):
        peer = partial(runs.crowd_kit, "DawidSkene", usual)
        theirs, ours = (each.call or 0 for each in runs.by_turns(peer, partial(runs.call, call, log)))
        yield name, f"{ours:.1f} s", f"{theirs / ours:.1f}×"


def pandas(runs: Runs) -> Rows:
    yield _RATES
    for work, cost, theirs, small in (
        ("`TextHRRASA().fit_predict`", runs.call("TextHRRASA", "text"), "TextHRRASA", "tiny"),
        ("`aggregate()`", runs.call("aggregate", "text"), "TextHRRASA", "tiny"),
        ("`aggregate(fuse=True)`", runs.call("aggregate", "text", fuse=True), "ROVER", "small, 384 floats"),
    ):
        yield _rate(runs, work, cost.call, "text", theirs, small)


def in_process(runs: Runs) -> Rows:
    yield "`HRRASA().fit_predict`, 384 floats", "Ours", "crowd-kit's", "Ratio"
    logs: dict[str, str | Path] = {"20,000 generated answers": "small, 384 floats"}
    if REAL.exists():
        logs["CrowdSpeech dev-clean"] = runs.embedded(REAL)
    for name, log in logs.items():
        ours, theirs = runs.call("HRRASA", log).call or 0, runs.crowd_kit("HRRASA", log).call or 0
        yield name, f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}×"


def floors(runs: Runs) -> Rows:
    yield "Log", "Job", "Spark's floor", "Ratio"
    for log in ("text", "384 floats", "small"):
        read = [] if log == "small" else [runs.logs.parquet(log)]
        job, least = (
            each.seconds for each in runs.by_turns(partial(runs.job, log), partial(runs.floor, *read))
        )
        yield (
            f"{runs.logs.crowd(log).answers:,}, {log}",
            f"{job:.1f} s",
            f"{least:.1f} s",
            f"{job / least:.2f}×",
        )


def variations(runs: Runs) -> Rows:
    logs = runs.logs
    cases: dict[str, Callable[[], Cost]] = {
        "`--method hrrasa`": lambda: runs.job("text", "--method", "hrrasa"),
        "`--scratch`": lambda: runs.job("text", "--scratch", logs.folder / "scratch"),
        "one gzipped CSV": lambda: runs.job(logs.saved_as(".csv.gz")),
        "one JSON Lines file": lambda: runs.job(logs.saved_as(".jsonl")),
        "spark-submit": lambda: runs.submitted(local_conf()),
    }
    yield "The text log on Spark", "Time", "Against the default job"
    usual = runs.job("text").seconds
    for name, case in cases.items():
        seconds = case().seconds
        yield name, f"{seconds:.1f} s", f"{seconds / usual:.2f}×"
    least = usual + (Settings().n_iter - runs.manifest("text")["rounds"]) * (runs.floor("rounds").call or 0)
    yield "the default job, made up to 100 rounds with empty ones", f"{least:.1f} s", f"{least / usual:.2f}×"


def shapes(runs: Runs) -> Rows:
    yield "Log", "Answers", "Time", "Against the text log", "Largest Python worker"
    for log in (
        *("text", "384 floats", "overlap 2", "overlap 2 to 50", "200 words", "one worker has a fifth"),
        *("a worker an answer", "768 floats", "one task", "one task, 384 floats", "50,000 words"),
    ):
        cost = runs.job(log)
        against = f"{cost.seconds / runs.job('text').seconds:.2f}×"
        yield (
            log,
            f"{runs.logs.crowd(log).answers:,}",
            f"{cost.seconds:.1f} s",
            against,
            f"{cost.worker_megabytes} MB",
        )


def scale(runs: Runs) -> Rows:
    (small, few), (large, many) = runs.traced("text"), runs.traced("text x10, a ring")
    yield "With a 4 GB JVM", "The text log", "Ten times its answers, with a ring and a million workers"
    yield (
        "whole process",
        f"{small.seconds:.1f} s",
        f"{large.seconds:.1f} s ({large.seconds / small.seconds:.1f}×)",
    )
    yield "largest Python worker", f"{small.worker_megabytes} MB", f"{large.worker_megabytes} MB"
    yield from ((name, few[name], many[name]) for name in few)


def executors(runs: Runs) -> Rows:
    yield "Executors of one core, each a JVM of its own", "Time"
    for count in (1, 2):
        conf = local_conf() | {
            "spark.master": f"local-cluster[{count},1,3072]",
            "spark.executor.memory": "3g",
        }
        conf["spark.executor.extraJavaOptions"] = conf["spark.driver.extraJavaOptions"]
        yield str(count), f"{runs.submitted(conf).seconds:.1f} s"


TABLES: dict[str, Callable[[Runs], Rows]] = {
    table.__name__.replace("_", "-"): table
    for table in (
        floors,
        crowd_kit,
        engines,
        label_speed,
        pandas,
        in_process,
        decisions,
        fusion,
        variations,
        shapes,
        scale,
        executors,
    )
}
TABLES |= {"small-interfaces": interfaces.small, "large-interfaces": interfaces.large}
TABLES["raters"] = lambda _: quality.raters()
if DATA.is_dir():
    TABLES["attacks"] = lambda _: quality.attacks(DATA)
    TABLES["transcriptions"] = lambda _: quality.transcriptions(DATA)
    TABLES["translations"] = lambda _: quality.translations(DATA)
    TABLES["estimates"] = lambda _: deciding.estimates(DATA)
    TABLES["relabelling"] = lambda _: deciding.relabelling(DATA)
    TABLES["reviews"] = lambda _: deciding.reviews(DATA)
    TABLES["labels"] = lambda _: quality.labels(DATA)
    TABLES["ratings"] = lambda _: quality.ratings(DATA)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--answers", type=int, default=1_000_000, help="the size of the usual log")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=1, help="take the median of this many runs")
    parser.add_argument("--folder", type=Path, default=Path("out/benchmark"), help="for the logs and results")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"there is no table {min(unknown)!r}")
    runs = Runs(Logs(options.folder.resolve(), options.answers, options.seed), options.repeat)
    for name in options.tables or TABLES:
        print(f"\n{name}\n")
        for number, row in enumerate(TABLES[name](runs)):
            print(f"| {' | '.join(row)} |" + f"\n{'|---' * len(row)}|" * (number == 0), flush=True)


if __name__ == "__main__":
    main()
