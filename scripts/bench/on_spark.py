"""These tables time the job on Spark: against Spark's own overhead, and as the log and the settings vary."""

from collections.abc import Callable
from functools import partial

from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.spark.session import local_conf
from scripts.bench.measure import Cost
from scripts.bench.runs import Runs
from scripts.bench.tables import Rows

# `Logs.crowd` defines the logs that have these names.
_SHAPES = (
    "text",
    "384 floats",
    "overlap 2",
    "overlap 2 to 50",
    "200 words",
    "one worker has a fifth",
    "a worker an answer",
    "768 floats",
    "one task",
    "one task, 384 floats",
    "50,000 words",
)


def floors(runs: Runs) -> Rows:
    """Compare the job with its floor, which is what Spark takes to move the log and compute nothing."""
    yield "Log", "Job", "Spark's floor", "Ratio"
    for log in ("text", "384 floats", "small"):
        # The small log's floor reads nothing. It only starts Spark and runs one empty UDF.
        floor_arguments = [] if log == "small" else [runs.logs.parquet(log)]
        job, floor = runs.alternately(partial(runs.on_spark, log), partial(runs.floor, *floor_arguments))
        yield (
            f"{runs.logs.crowd(log).answers:,}, {log}",
            f"{job.seconds:.1f} s",
            f"{floor.seconds:.1f} s",
            f"{job.seconds / floor.seconds:.2f}×",
        )


def variations(runs: Runs) -> Rows:
    """Time the text log with other settings, in other formats, and through spark-submit."""
    yield "The text log on Spark", "Time", "Against the default job"
    cases: dict[str, Callable[[], Cost]] = {
        "`--method hrrasa`": lambda: runs.on_spark("text", "--method", "hrrasa"),
        "`--scratch`": lambda: runs.on_spark("text", "--scratch", runs.logs.folder / "scratch"),
        "one gzipped CSV": lambda: runs.on_spark(runs.logs.text_as_gzipped_csv()),
        "one JSON Lines file": lambda: runs.on_spark(runs.logs.text_as_json_lines()),
        "spark-submit": lambda: runs.submitted(local_conf()),
    }
    usual_seconds = runs.on_spark("text").seconds

    def row(name: str, seconds: float) -> tuple[str, ...]:
        return name, f"{seconds:.1f} s", f"{seconds / usual_seconds:.2f}×"

    for name, run in cases.items():
        yield row(name, run().seconds)

    # The published methods may use all the rounds that are allowed, and even an empty round takes time.
    runs.command("text")  # This writes the manifest, unless another table has done so.
    unused_rounds = Settings().n_iter - runs.manifest("text")["rounds"]
    padded_seconds = usual_seconds + unused_rounds * runs.floor("rounds").call_seconds
    yield row("the default job, made up to 100 rounds with empty ones", padded_seconds)


def shapes(runs: Runs) -> Rows:
    """Measure the time and the memory that logs of unusual shapes take."""
    yield "Log", "Answers", "Time", "Against the text log", "Largest Python worker"
    for log in _SHAPES:
        cost = runs.on_spark(log)
        yield (
            log,
            f"{runs.logs.crowd(log).answers:,}",
            f"{cost.seconds:.1f} s",
            f"{cost.seconds / runs.on_spark('text').seconds:.2f}×",
            f"{cost.worker_megabytes} MB",
        )


def scale(runs: Runs) -> Rows:
    """Compare the text log with one that is ten times its size, in figures from Spark's event log."""
    small, small_metrics = runs.with_event_log("text")
    large, large_metrics = runs.with_event_log("text x10, a ring")
    yield "With a 4 GB JVM", "The text log", "Ten times its answers, with a ring and a million workers"
    growth = large.seconds / small.seconds
    yield "whole process", f"{small.seconds:.1f} s", f"{large.seconds:.1f} s ({growth:.1f}×)"
    yield "largest Python worker", f"{small.worker_megabytes} MB", f"{large.worker_megabytes} MB"
    for name in small_metrics:
        yield name, small_metrics[name], large_metrics[name]


def executors(runs: Runs) -> Rows:
    """Time the text log on a local cluster of one executor, and of two."""
    yield "Executors of one core, each a JVM of its own", "Time"
    for count in (1, 2):
        conf = local_conf()
        # The three numbers are the executors, the cores of each, and the megabytes of each.
        conf["spark.master"] = f"local-cluster[{count},1,3072]"
        conf["spark.executor.memory"] = "3g"
        conf["spark.executor.extraJavaOptions"] = conf["spark.driver.extraJavaOptions"]
        yield str(count), f"{runs.submitted(conf).seconds:.1f} s"
