"""The documents' examples run, and their reference is whole."""

import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest

from hrrasa_spark import Settings
from hrrasa_spark.core.reasons import Reason
from tests.logs import PROJECT


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (PROJECT / page).read_text(), re.S)
    assert examples
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings.md", [each.name for each in fields(Settings)]),
        ("input.md", [each.label for each in Reason if each != Reason.USED]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (PROJECT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_guides_commands_run(tmp_path):
    commands = "".join(re.findall(r"```sh\n(.*?)```", (PROJECT / "docs/guide.md").read_text(), re.S))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(PROJECT),
    }
    done = subprocess.run(
        ["bash", "-ec", commands], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert re.findall(r"Verdict +(\w+)", done.stdout) == ["FAILS", "passes"]
    assert len(pd.read_excel(tmp_path / "out/delivery.xlsx")) == 60
    assert "block" in set(pd.read_csv(tmp_path / "out/workers.csv")["decision"])
