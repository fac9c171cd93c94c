"""Read from Spark's event log how much a run scanned, shuffled, cached and sent to the driver.

The event log has a line of JSON for the start and the end of each Spark job, and for the end of each of its
tasks. It does not say which step of the run a job belongs to, so that is inferred from their order:

1. One job reads the shuffled log and packs it into blocks.
2. One job runs the first round, and a few more look for rings.
3. One job runs each later round.
4. One job decides the tasks, and sums up their results.
5. One job writes each table that has rows, except for `workers`, which the driver writes.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class _Job:
    """The times of one Spark job in milliseconds, and its metrics summed over its tasks.

    Attributes:
        follows_shuffle: Whether the job has several stages. Every pass over the batches does, because its
            lineage includes the shuffle.
    """

    follows_shuffle: bool = False
    started: int = 0
    ended: int = 0
    rows_scanned: int = 0
    rows_shuffled: int = 0
    bytes_shuffled: int = 0
    bytes_cached: int = 0
    bytes_to_driver: int = 0

    @property
    def seconds(self) -> float:
        return (self.ended - self.started) / 1000

    def add_task(self, metrics: dict[str, Any], scans_files: bool) -> None:
        # Spark also counts reads from the cache as input, so only the stages that scan files are counted.
        if scans_files:
            self.rows_scanned += metrics["Input Metrics"]["Records Read"]
        self.rows_shuffled += metrics["Shuffle Write Metrics"]["Shuffle Records Written"]
        self.bytes_shuffled += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
        self.bytes_to_driver += metrics["Result Size"]
        for block in metrics["Updated Blocks"]:
            if block["Block ID"].startswith("rdd"):
                self.bytes_cached += block["Status"]["Memory Size"] + block["Status"]["Disk Size"]


def recording_conf(folder: Path) -> dict[str, str]:
    """Return the configuration that makes Spark write its event log to this folder, as one plain file."""
    return {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder.resolve().as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.taskMetrics.trackUpdatedBlockStatuses": "true",
    }


def read_metrics(folder: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """Return the cells of the `scale` table, by row, for the newest run in the folder."""
    newest = max(folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime)
    jobs = _read_jobs(newest)

    passes = [job for job in jobs if job.follows_shuffle]
    tables_written = sum(1 for name, rows in manifest["tables"].items() if rows and name != "workers")
    packing, *fitting, _deciding = passes[:-tables_written]
    later_round_count = manifest["rounds"] - 1
    first_round_and_rings = fitting[:-later_round_count]
    later_rounds = fitting[-later_round_count:]

    answers = manifest["counts"]["answers_read"]
    workers = manifest["tables"]["workers"]
    rows_scanned = sum(job.rows_scanned for job in jobs)
    rows_shuffled = sum(job.rows_shuffled for job in jobs)
    bytes_cached = sum(job.bytes_cached for job in jobs)
    last_round = later_rounds[-1]
    return {
        "answers": f"{answers:,}",
        "workers": f"{workers:,}",
        "rows scanned, for each answer": f"{rows_scanned / answers:.3f}",
        "rows shuffled, for each answer": f"{rows_shuffled / answers:.3f}",
        "bytes shuffled, for each answer": f"{packing.bytes_shuffled / answers:.0f}",
        "bytes cached or spilt, for each answer": f"{bytes_cached / answers:.0f}",
        "bytes to the driver in a round, for each worker": f"{last_round.bytes_to_driver / workers:.0f}",
        "read, shuffle and pack": f"{packing.seconds:.1f} s",
        "the first round, and rings": f"{sum(job.seconds for job in first_round_and_rings):.1f} s",
        "second round": f"{later_rounds[0].seconds:.2f} s",
        "last round": f"{last_round.seconds:.2f} s",
    }


def _read_jobs(event_log: Path) -> list[_Job]:
    """Return the Spark jobs in the order in which they started."""
    jobs: dict[int, _Job] = defaultdict(_Job)
    job_of_stage: dict[int, _Job] = {}
    scanning_stages: set[int] = set()
    for line in event_log.read_text().splitlines():
        event = json.loads(line)
        if event["Event"] == "SparkListenerJobStart":
            job = jobs[event["Job ID"]]
            job.started = event["Submission Time"]
            job.follows_shuffle = len(event["Stage Infos"]) > 1
            for stage in event["Stage Infos"]:
                job_of_stage[stage["Stage ID"]] = job
                if any(rdd["Name"] == "FileScanRDD" for rdd in stage["RDD Info"]):
                    scanning_stages.add(stage["Stage ID"])
        elif event["Event"] == "SparkListenerJobEnd":
            jobs[event["Job ID"]].ended = event["Completion Time"]
        elif event["Event"] == "SparkListenerTaskEnd":
            stage_id = event["Stage ID"]
            job_of_stage[stage_id].add_task(event["Task Metrics"], scans_files=stage_id in scanning_stages)
    return list(jobs.values())
