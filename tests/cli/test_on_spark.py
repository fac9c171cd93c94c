"""The command line, the notebook and the documents' examples, on a session that they are given."""

import json
import re
import shlex
import shutil
import sys
from types import SimpleNamespace

import pytest

from hrrasa_spark import open_result
from hrrasa_spark.cli import commands, main
from scripts import rate_lyrics
from tests.logs import CASES, PROJECT, chosen, column


@pytest.fixture
def command(spark, scratch, capsys):
    def run(name, *arguments):
        main(
            [name, *map(str, arguments), *(["--scratch", scratch] if scratch and name == "aggregate" else [])]
        )
        return capsys.readouterr()

    assert commands.is_given()
    return run


def test_flags_override_the_config_and_the_session_is_left_running(spark, command, tmp_path):
    (tmp_path / "job.toml").write_text(
        f'inputs = ["{CASES}/quotes.csv"]\nout = "{tmp_path}/out"\n'
        'method = "rasa"\nn-iter = 1\nranks = true\n'
    )
    (tmp_path / "truth.csv").write_text("task,output\nt2,first line second line\n")
    printed = command("aggregate", "--config", tmp_path / "job.toml", "--n-iter", "2", "--no-ranks")
    assert "rasa, NOT converged after 2 rounds" in printed.out
    assert "Round 2: change" in printed.err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "_hrrasa-spark",
        "answers",
        "manifest.json",
        "rejected",
        "report.html",
        "tasks",
        "workers",
    ]
    scored = json.loads(
        command("evaluate", tmp_path / "out", "--truth", tmp_path / "truth.csv", "--json").out
    )
    assert (scored["tasks_without_truth"], scored["scores"]["output"]["wer"]) == (2, 0)
    assert spark.range(1).count() == 1


def test_the_worked_example_of_ratings_runs(command, tmp_path, monkeypatch):
    shutil.copytree(PROJECT / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)
    section = (PROJECT / "docs" / "ratings.md").read_text().partition("## A worked example")[2]
    example = "".join(re.findall(r"```sh\n(.*?)```", section, re.S))
    for line in example.replace("\\\n", "").splitlines():
        words = shlex.split(line.partition(" | ")[0], comments=True)
        if words[:1] == ["hrrasa-spark"]:
            command(*words[1:])
        elif words:
            monkeypatch.setattr(sys, "argv", words[2:])
            rate_lyrics.main()
    result = open_result("out/lyrics/result")
    removed = column(result.workers.query("removed"), "reason", "worker")
    assert removed == {"skimming": "failed_checkpoint", "random": "low_correlation", "flat": "never_varies"}
    assert len(result.tasks) == 18


def test_the_databricks_notebook(spark, scratch):
    spark.read.csv(str(CASES / "symbols.csv"), header=True).toDF(
        "item", "worker", "output"
    ).write.saveAsTable("default.symbols")
    values = {
        "table": "default.symbols",
        "save_as": "default.notebook_",
        "task_col": "item",
        "min_agreement": "0.1",
        "scratch": scratch or "",
    }
    declared, displayed = {}, []

    def declare(name, default, *_):
        declared[name] = values.pop(name, default)

    widgets = SimpleNamespace(text=declare, dropdown=declare, get=declared.__getitem__)
    scope = {
        "spark": spark,
        "dbutils": SimpleNamespace(widgets=widgets),
        "display": lambda each: displayed.append(
            each.collect() if hasattr(each, "collect") else each._repr_html_()
        ),
    }
    source = (PROJECT / "jobs" / "databricks_notebook.py").read_text()
    assert source.startswith("# Databricks notebook source\n")
    for cell in source.split("# COMMAND ----------"):
        exec(cell, scope)
    assert ("12 read, 12 used" in displayed[0], len(displayed[1]), values) == (True, 4, {})
    assert "the lower limit is 0.1" in displayed[0]
    assert chosen(SimpleNamespace(tasks=spark.table("default.notebook_tasks"))) == {
        "t1": "3.5",
        "t2": "-4",
        "t3": "👍",
        "t4": "C++",
    }
