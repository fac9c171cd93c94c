"""Stack traces from the command, as docs/settings.md states it."""

import pytest

from hrrasa_spark import InputError
from hrrasa_spark.cli import main


def test_an_expected_failure_is_a_message_unless_hrrasa_spark_debug_asks_for_the_stack_trace(
    monkeypatch, tmp_path, capsys
):
    command = ["aggregate", str(tmp_path / "absent.csv"), f"--out={tmp_path}/out", "--engine=local"]
    monkeypatch.delenv("HRRASA_SPARK_DEBUG", raising=False)
    monkeypatch.delenv("DATABRICKS_RUNTIME_VERSION", raising=False)
    with pytest.raises(SystemExit):
        main(command)
    assert "absent.csv" in capsys.readouterr().err

    monkeypatch.setenv("HRRASA_SPARK_DEBUG", "1")
    with pytest.raises(InputError, match=r"absent\.csv"):
        main(command)
