"""Which engine the command chooses."""

from contextlib import contextmanager, suppress

import pytest

from hrrasa_spark import SetupError, aggregate
from hrrasa_spark.cli import commands, main
from hrrasa_spark.engines.spark import session
from hrrasa_spark.readers.files import memory
from tests.logs import CASES, generated

LOG = CASES / "tie.csv"


class Started(Exception):
    pass


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """What the command says, up to the moment that it would start Spark."""

    @contextmanager
    def start(*_, **__):
        raise Started

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(session, "job_session", start)
    monkeypatch.setattr(session, "is_installed", lambda: True)
    for module in (commands, session):
        monkeypatch.setattr(module, "is_given", lambda: False)

    def run(*arguments):
        with suppress(Started, SystemExit):
            main(["aggregate", "--out=out", "--overwrite", *map(str, arguments)])
        return capsys.readouterr().err.splitlines()[0]

    return run


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([LOG], "Running in-process"),
        ([LOG, "--where", "task LIKE 't%'", "--partitions=3", "--scratch=work"], "Running in-process"),
        ([LOG, "--engine=spark"], "Starting Spark, since it was asked for"),
        ([LOG, "--save-as=run_"], "since --save-as needs it"),
        ([LOG, "--spark-conf=a=b"], "since --spark-conf needs it"),
        ([LOG, "--gold=viewfs://test/gold.csv"], "since viewfs://test/gold.csv is not on a local disk"),
        (["crowd.answers"], "may be a catalog table"),
        ([LOG, "--where", "soundex(task) = 'T000'"], "SQL that only Spark can work out"),
        (["crowd.answers", "--engine=local"], "engine is 'local', but this run needs Spark"),
    ],
)
def test_auto_runs_in_process_what_it_can_and_says_why_not(command, arguments, said):
    assert said in command(*arguments)


def test_a_log_that_would_not_fit_goes_to_spark_however_well_it_is_packed(command, monkeypatch, tmp_path):
    generated(5000)[0].assign(output="same").to_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(memory, "memory_bytes", lambda: 20 * (tmp_path / "log.parquet").stat().st_size)
    assert "Starting Spark, since the log would take" in command("log.parquet")
    assert command("log.parquet", "--engine=local") == "Running in-process"
    monkeypatch.setattr(session, "is_installed", lambda: False)
    assert "pass --engine local" in command("log.parquet")
    with pytest.raises(SetupError, match=r"would take .* engine=.spark."):
        aggregate(tmp_path / "log.parquet")


def test_a_process_that_was_given_a_session_uses_it(command, monkeypatch):
    monkeypatch.setattr(session, "is_given", lambda: True)
    assert "given a session" in command(LOG)


@pytest.mark.parametrize("flag", ["--fuse", "--keep-embeddings"])
def test_a_setting_that_takes_more_memory_is_allowed_for(command, monkeypatch, flag):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 15 * LOG.stat().st_size)
    assert command(LOG) == "Running in-process"
    assert "the log would take" in command(LOG, flag)
