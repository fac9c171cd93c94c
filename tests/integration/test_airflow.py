"""The DAG under real Airflow, which submits to real Spark."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from hrrasa_spark import aggregate, open_result
from hrrasa_spark.cli import main
from scripts.servers import free_port, server, spark_environment
from tests.logs import PROJECT, assert_same_result, generated


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    (folder / "dags").mkdir()
    shutil.copy(PROJECT / "jobs" / "airflow_dag.py", folder / "dags")
    for day in (1, 2, 3):
        (folder / f"log/day=2026-03-0{day}").mkdir(parents=True)
        generated(300, seed=day)[0].to_csv(folder / f"log/day=2026-03-0{day}/answers.csv", index=False)
    assert airflow(folder, "db", "migrate").returncode == 0
    return folder


def environment(home, results="results", flags="", submit=Path(sys.executable).parent, **more):
    return spark_environment(
        PATH=f"{submit}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        AIRFLOW_HOME=str(home),
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        AIRFLOW_CONN_SPARK_DEFAULT=json.dumps({"conn_type": "spark", "host": "local[2]"}),
        AIRFLOW_VAR_HRRASA_APPLICATION=str(PROJECT / "jobs" / "aggregate.py"),
        AIRFLOW_VAR_HRRASA_LOG=str(home / "log"),
        AIRFLOW_VAR_HRRASA_RESULTS=str(home / results),
        AIRFLOW_VAR_HRRASA_ARGUMENTS=flags,
        JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -Dspark.ui.enabled=false -Dspark.log.level=WARN",
        **more,
    )


def airflow(home, *arguments, **options):
    return subprocess.run(
        [os.environ["AIRFLOW_BIN"], *arguments],
        cwd=home,
        env=environment(home, **options),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def run_day(home, day, **options):
    return airflow(home, "dags", "test", "hrrasa_daily", f"2026-03-0{day}", **options)


def test_a_retry_and_a_rerun_succeed_on_the_latest_good_history(home, tmp_path):
    log, results = (lambda day: home / f"log/day=2026-03-0{day}"), home / "results"
    aggregate(log(1)).write(results / "day=2026-03-01")
    aggregate(log(2), n_iter=1).write(results / "day=2026-03-02")  # did not converge
    aggregate(log(1)).write(results / "day=2026-03-04")  # is later
    expected = aggregate(log(3), history=results / "day=2026-03-01")

    # The first attempt dies and leaves tables without a manifest.
    aggregate(log(1)).write(tmp_path / "half")
    (tmp_path / "half" / "manifest.json").unlink()
    (tmp_path / "spark-submit").write_text(
        f'#!/bin/sh\nrm "$0"\nmv {tmp_path}/half {results}/day=2026-03-03\nexit 137\n'
    )
    (tmp_path / "spark-submit").chmod(0o755)

    created = set()
    for _ in ("retried", "cleared and run again"):
        done = run_day(home, 3, submit=tmp_path)
        assert done.returncode == 0, done.stdout[-4000:]
        assert_same_result(result := open_result(results / "day=2026-03-03"), expected)
        created.add(result.manifest["created"])
    assert (len(created), (tmp_path / "half").exists()) == (2, False)


def test_a_day_that_does_not_pass_fails_without_a_retry(home):
    done = run_day(home, 1, results="unconverged", flags="--n-iter 2")
    assert done.returncode != 0
    assert "the fit did not converge in 2 rounds" in done.stdout
    assert "UP_FOR_RETRY" not in done.stdout.upper()


def assert_as_one_by_one(home, results, days, folder):
    for day in days:
        history = folder / str(day - 1) if day > 1 else None
        (expected := aggregate(home / f"log/day=2026-03-0{day}", history=history)).write(folder / str(day))
        assert_same_result(open_result(home / results / f"day=2026-03-0{day}"), expected)


def test_a_backfill_equals_the_days_run_one_by_one(home, tmp_path):
    # In-process, to spare three JVMs, and slow enough for the days to overlap if nothing held them back.
    (tmp_path / "spark-submit").write_text(
        '#!/bin/sh\nwhile [ "${1##*/}" != aggregate.py ]; do shift; done; shift; sleep 8\n'
        'exec hrrasa-spark aggregate "$@"\n'
    )
    (tmp_path / "spark-submit").chmod(0o755)
    port = free_port()
    options = {
        "results": "backfill",
        "submit": tmp_path,
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "false",
    }
    home = shutil.copytree(home, tmp_path / "home", ignore=shutil.ignore_patterns("airflow.*"))
    dates = ["--from-date=2026-03-01", "--to-date=2026-03-03"]
    for command in (
        ["db", "migrate"],
        ["dags", "reserialize"],
        ["dags", "unpause", "hrrasa_daily"],
        ["backfill", "create", "--dag-id=hrrasa_daily", *dates],
    ):
        done = airflow(home, *command, **options)
        assert done.returncode == 0, done.stdout[-4000:]

    def daemon(ready, *command):
        log = tmp_path / f"{command[0]}.log"
        return server(
            [os.environ["AIRFLOW_BIN"], *command], log, ready, env=environment(home, **options), cwd=home
        )

    with (
        daemon("startup complete", "api-server", "--host=127.0.0.1", f"--port={port}", "--workers=1"),
        daemon("Starting the scheduler", "scheduler", "--skip-serve-logs"),
    ):
        deadline = time.monotonic() + 400
        while len(list(home.glob("backfill/*/manifest.json"))) < 3:
            assert time.monotonic() < deadline, (tmp_path / "scheduler.log").read_text()[-4000:]
            time.sleep(1)
    assert_as_one_by_one(home, "backfill", (1, 2, 3), tmp_path)


class Workspace(BaseHTTPRequestHandler):
    """A stand-in for Databricks' Jobs API, which runs the wheel's entry point here."""

    def do_GET(self):
        job = {"job_id": 1, "settings": {"name": "hrrasa-spark aggregate"}}
        state = {"life_cycle_state": "TERMINATED", "result_state": "SUCCESS", "state_message": ""}
        self.reply(
            {"jobs": [job]} if "/list" in self.path else {"state": state, "run_page_url": "", "job_id": 1}
        )

    def do_POST(self):
        main(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["python_params"])
        self.reply({"run_id": 1})

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_on_databricks_each_day_builds_on_the_one_before(home, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Workspace) as workspace, ThreadPoolExecutor() as pool:
        pool.submit(workspace.serve_forever)
        connection = {"conn_type": "databricks", "host": "127.0.0.1", "schema": "http", "password": "dummy"}
        options = {
            "results": "databricks",
            "HRRASA_PLATFORM": "databricks",
            "AIRFLOW_CONN_DATABRICKS_DEFAULT": json.dumps(connection | {"port": workspace.server_port}),
        }
        try:
            runs = [run_day(home, day, **options) for day in (1, 2)]
        finally:
            workspace.shutdown()
    assert [done.returncode for done in runs] == [0, 0], runs[-1].stdout[-4000:]
    assert_as_one_by_one(home, "databricks", (1, 2), tmp_path)
