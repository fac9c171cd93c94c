"""What Spark's own event log says about a run: what was scanned, shuffled and sent to the driver."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any


def event_conf(folder: Path) -> dict[str, str]:
    folder.mkdir(parents=True, exist_ok=True)
    return {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder.resolve().as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.taskMetrics.trackUpdatedBlockStatuses": "true",
    }


def read_metrics(folder: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """The jobs that collect: the census, round one, the rings, the other rounds, the sums, the tables."""
    newest = max(folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime)
    jobs: dict[int, Counter[str]] = defaultdict(Counter)
    job_of_stage: dict[int, int] = {}
    collecting: list[int] = []
    scanning: set[int] = set()
    for event in map(json.loads, newest.read_text().splitlines()):
        if event["Event"] == "SparkListenerJobStart":
            job = event["Job ID"]
            job_of_stage |= dict.fromkeys(event["Stage IDs"], job)
            jobs[job]["milliseconds"] -= event["Submission Time"]
            stages = event["Stage Infos"]
            collecting += [job] * (len(stages) > 1)  # every pass descends from the shuffle
            scanning |= {
                stage["Stage ID"]
                for stage in stages
                if any(rdd["Name"] == "FileScanRDD" for rdd in stage["RDD Info"])
            }
        elif event["Event"] == "SparkListenerJobEnd":
            jobs[event["Job ID"]]["milliseconds"] += event["Completion Time"]
        elif event["Event"] == "SparkListenerTaskEnd":
            sums, metrics = jobs[job_of_stage[event["Stage ID"]]], event["Task Metrics"]
            sums["scanned"] += metrics["Input Metrics"]["Records Read"] * (event["Stage ID"] in scanning)
            sums["shuffled"] += metrics["Shuffle Write Metrics"]["Shuffle Records Written"]
            sums["shuffled bytes"] += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            sums["to the driver"] += metrics["Result Size"]
            sums["cached"] += sum(
                block["Status"]["Memory Size"] + block["Status"]["Disk Size"]
                for block in metrics["Updated Blocks"]
                if block["Block ID"].startswith("rdd")
            )
    written = sum(bool(rows) for name, rows in manifest["tables"].items() if name != "workers")
    census, *passes, _ = (jobs[job] for job in collecting[:-written])
    rounds = passes[1 - manifest["rounds"] :]
    answers, workers = manifest["counts"]["answers_read"], manifest["counts"]["workers"]
    first = sum(each["milliseconds"] for each in passes[: -len(rounds)])
    total = sum(jobs.values(), Counter[str]())
    return {
        "answers": f"{answers:,}",
        "workers": f"{workers:,}",
        "rows scanned, for each answer": f"{total['scanned'] / answers:.3f}",
        "rows shuffled, for each answer": f"{total['shuffled'] / answers:.3f}",
        "bytes shuffled, for each answer": f"{census['shuffled bytes'] / answers:.0f}",
        "bytes cached or spilt, for each answer": f"{total['cached'] / answers:.0f}",
        "bytes to the driver in a round, for each worker": f"{rounds[-1]['to the driver'] / workers:.0f}",
        "read, shuffle and pack": f"{census['milliseconds'] / 1000:.1f} s",
        "the first round, and rings": f"{first / 1000:.1f} s",
        "second round": f"{rounds[0]['milliseconds'] / 1000:.2f} s",
        "last round": f"{rounds[-1]['milliseconds'] / 1000:.2f} s",
    }
