"""What the command line refuses before Spark starts."""

import re
import sys

import pandas as pd
import pytest

from hrrasa_spark import Settings, aggregate
from hrrasa_spark.cli import commands, main
from hrrasa_spark.cli.job import read_config
from hrrasa_spark.core.errors import InputError, SettingsError
from hrrasa_spark.engines.spark import session
from tests.logs import CASES, PROJECT

LOG = str(CASES / "tie.csv")


@pytest.fixture
def refusal(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for module in (commands, session):
        monkeypatch.setattr(module, "is_given", lambda: False)

    def run(*arguments, starts_spark=False):
        if starts_spark:
            arguments = (*arguments, "--engine", "spark")
        else:
            monkeypatch.setattr(session, "job_session", lambda *_, **__: pytest.fail("Spark was started"))
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments)])
        assert ended.value.code
        (message,) = [
            line
            for line in capsys.readouterr().err.splitlines()
            if not line.startswith(("Starting", "Running"))
        ]
        return message

    return run


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metod", "rasa"], "no flag --metod. Did you mean '--method'?"),
        (["--method", "gaurded"], "Did you mean 'guarded'?"),
        (["--n-iter", "1.5"], "n_iter is '1.5', but it must be a whole number"),
        (["--tol", "nan"], "tol is 'nan'"),
        (["--lambda-emb", "2"], "must be from 0 to 1"),
        (["--ratings", "a", "--fuse"], "fuse is for text"),
        (["--ratings", "a", "--scale", "10,0"], "the lesser first"),
        (["--encoding", "latin-99"], "must name a text encoding"),
        (["--gold", "absent.csv"], "no file or folder absent.csv"),
        (["--history", "absent"], "There is no result in"),
        (["--encoder", "absent:encode"], "Cannot import the encoder"),
        (["--config", "absent.toml"], "Cannot read the config file"),
    ],
)
def test_a_bad_flag(refusal, flags, message):
    assert message in refusal("aggregate", LOG, "--out", "out", *flags)


def test_a_bad_config_key_or_value(refusal, tmp_path):
    (tmp_path / "job.toml").write_text("lamda_emb = 1\n")
    assert "no setting 'lamda_emb'. Did you mean 'lambda_emb'?" in refusal(
        "aggregate", "--config", "job.toml"
    )
    (tmp_path / "job.toml").write_text('ranks = "no"\n')
    assert "must be true or false" in refusal("aggregate", "--config", "job.toml")


def test_a_missing_file_folder_or_result(refusal, tmp_path):
    assert "no file or folder absent.csv" in refusal("aggregate", "absent.csv", "--out", "out")
    assert "--out" in refusal("aggregate", LOG)
    assert "no result in" in refusal("evaluate", "absent", "--truth", LOG)
    aggregate(LOG).write(tmp_path / "done")
    assert "Pass --overwrite" in refusal("aggregate", LOG, "--out", "done")


def test_missing_spark(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    assert "the extra [spark]" in refusal("aggregate", LOG, "--out", "out", starts_spark=True)


def test_missing_java(refusal, monkeypatch, tmp_path):
    pytest.importorskip("pyspark")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert "Spark needs Java" in refusal("aggregate", LOG, "--out", "out", starts_spark=True)


def test_on_databricks_a_failure_is_raised_and_never_an_exit(monkeypatch, tmp_path):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "client.3")
    with pytest.raises(SettingsError):
        main(["aggregate", "--tol", "x"])
    with pytest.raises(InputError):
        main(
            [
                "insert-checkpoints",
                "absent.csv",
                "--group-col=g",
                "--text-col=t",
                "--wording=w",
                "--expect-text=x",
                f"--out={tmp_path}",
            ]
        )


@pytest.mark.parametrize(
    ("given", "lambdas"),
    [
        ({}, (0.5, 0.5)),
        ({"lambda_emb": 0.25}, (0.25, 0.75)),
        ({"lambda_out": 1}, (0, 1)),
        ({"lambda_emb": 3, "lambda_out": 1}, (0.75, 0.25)),
    ],
)
def test_lambdas_sum_to_one(given, lambdas):
    assert Settings(**given).lambdas == lambdas


def test_every_key_in_the_example_config_is_real(tmp_path):
    uncommented = re.sub(r"(?m)^# (\w+ = )", r"\1", (PROJECT / "conf" / "text.toml").read_text())
    (tmp_path / "all.toml").write_text(uncommented)
    values = read_config(str(tmp_path / "all.toml"))
    assert Settings.of(
        {key: values[key] for key in values.keys() - {"inputs", "out", "overwrite"}}
    ).banned == ("worker-13",)


def test_insert_checkpoints_keeps_every_cell_and_replaces_nothing(refusal, tmp_path):
    (tmp_path / "lines.csv").write_text("task;song;line\n007;1;NA\n7;1;- la, la\n")
    command = [
        "insert-checkpoints",
        "lines.csv",
        "--group-col=song",
        "--text-col=line",
        "--wording=Give 7",
        "--expect=joy=7",
        "--out=hits",
    ]
    main(command)
    items = pd.read_csv("hits/items.csv", dtype=str, keep_default_na=False)
    assert sorted(items.to_numpy().tolist()) == [
        ["007", "1", "NA"],
        ["7", "1", "- la, la"],
        ["check-1", "1", "Give 7"],
    ]
    assert (tmp_path / "hits" / "checkpoints.csv").read_text() == "task,joy\ncheck-1,7\n"
    assert "exists" in refusal(*command)
