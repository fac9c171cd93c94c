"""The command line in a process of its own, where it starts Spark itself."""

import os
import subprocess
import sys

import pytest

from hrrasa_spark import open_result
from tests.logs import CASES, PROJECT, chosen

pytestmark = pytest.mark.spark


def job(folder, *arguments):
    command = [sys.executable, "-m", "hrrasa_spark", "aggregate", *map(str, arguments), "--out", "out"]
    return subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": str(PROJECT)}, capture_output=True, text=True
    )


def test_a_run_shows_only_its_own_progress_and_leaves_only_its_result(tmp_path):
    (tmp_path / "mine.py").write_text("def encode(text):\n    return [len(text), 1]\n")
    done = job(tmp_path, CASES / "missing_ids.csv", "--encoder", "mine:encode")
    assert done.returncode == 0, done.stderr
    assert {line.split()[0] for line in done.stderr.splitlines()} == {
        "Starting",
        "Reading",
        "Round",
        "Choosing",
        "Writing",
    }
    assert "6 read, 2 used, 4 rejected (4 missing id)" in done.stdout
    assert set(os.listdir(tmp_path)) - {"__pycache__"} == {"mine.py", "out"}
    assert chosen(open_result(tmp_path / "out")) == {"t1": "green tea"}


def test_a_failure_on_an_executor_is_one_line(tmp_path):
    (tmp_path / "mine.py").write_text("def encode(text):\n    raise KeyError('no such word')\n")
    done = job(tmp_path, CASES / "tie.csv", "--encoder", "mine:encode", "--quiet")
    (message,) = done.stderr.splitlines()
    assert (done.returncode, "KeyError: 'no such word'" in message) == (1, True)
    assert not (tmp_path / "out").exists()
