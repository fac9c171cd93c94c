"""The command line in a process of its own, where it chooses its engine and may start Spark."""

import os
import pty
import re
import subprocess
import sys
import termios

import pytest

from hrrasa_spark import open_result
from tests.logs import CASES, PROJECT, chosen

ENGINES = ["local", pytest.param("spark", marks=pytest.mark.spark)]


def job(folder, *arguments):
    command = [sys.executable, "-m", "hrrasa_spark", "aggregate", *map(str, arguments), "--out", "out"]
    return subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": str(PROJECT)}, capture_output=True, text=True
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_a_run_shows_only_its_own_progress_and_leaves_only_its_result(tmp_path, engine):
    (tmp_path / "mine.py").write_text("def encode(text):\n    return [len(text), 1]\n")
    done = job(tmp_path, CASES / "missing_ids.csv", "--encoder", "mine:encode", "--engine", engine)
    assert done.returncode == 0, done.stderr
    assert {line.split()[0] for line in done.stderr.splitlines()} == {
        "Running" if engine == "local" else "Starting",
        "Reading",
        "Round",
        "Looking",
        "Choosing",
        "Writing",
    }
    assert "6 read, 2 used, 4 rejected (4 missing id)" in done.stdout
    assert set(os.listdir(tmp_path)) - {"__pycache__"} == {"mine.py", "out"}
    assert chosen(open_result(tmp_path / "out")) == {"t1": "green tea"}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_failure_in_a_batch_is_one_line(tmp_path, engine):
    (tmp_path / "mine.py").write_text("def encode(text):\n    raise KeyError('no such word')\n")
    done = job(tmp_path, CASES / "tie.csv", "--encoder", "mine:encode", "--quiet", "--engine", engine)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, "KeyError: 'no such word'" in message) == (1, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.spark
def test_the_jobs_own_session_forks_its_workers_from_the_installed_pyspark(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import pyspark\ndef encode(text):\n    assert '.zip' not in pyspark.__file__\n    return [1, 1]\n"
    )
    done = job(tmp_path, CASES / "tie.csv", "--encoder", "mine:encode", "--engine", "spark")
    assert done.returncode == 0, done.stderr


def test_by_default_a_small_log_needs_neither_java_nor_pyspark(tmp_path):
    (tmp_path / "pyspark.py").write_text("raise SystemExit('pyspark was imported')")
    command = [sys.executable, "-m", "hrrasa_spark", "aggregate", CASES / "blanks.csv", "--out", "out"]
    environment = {"PYTHONPATH": f"{tmp_path}:{PROJECT}", "PATH": "", "HOME": os.environ["HOME"]}
    done = subprocess.run(
        [*command, "--where", "task = 't1'"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "Engine    local" in done.stdout, done.stderr
    assert chosen(open_result(tmp_path / "out")) == {"t1": "formal"}


def test_on_a_terminal_long_work_shows_a_bar_that_is_gone_at_the_end(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\ndef encode(text):\n    time.sleep(0.6)\n    return [len(text)]\n"
    )
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = [
        sys.executable,
        "-m",
        "hrrasa_spark",
        "aggregate",
        CASES / "tie.csv",
        "--out=out",
        "--encoder=slow:encode",
    ]
    environment = {"PYTHONPATH": str(PROJECT), "HOME": os.environ["HOME"]}
    subprocess.run(command, cwd=tmp_path, env=environment, stderr=terminal, check=True)
    shown = os.read(screen, 2**16).decode()
    assert re.search(r"\rReading the log and comparing its answers +0%\|", shown)
    assert "\n" not in shown
    assert shown.endswith("  \r")


@pytest.mark.parametrize(("limit", "status"), [("--max-error=0.0001", 3), ("--max-damaged=1", 0)])
def test_the_verdict_sets_the_status_though_nobody_reads_the_output(tmp_path, limit, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "hrrasa_spark", "aggregate", CASES / "spam_pair.csv", "--out", "out"]
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}
    done = subprocess.run([*command, limit], cwd=tmp_path, env=environment, stdout=writer)
    os.close(writer)
    assert done.returncode == status
