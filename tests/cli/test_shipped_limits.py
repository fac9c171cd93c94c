"""The limits that the DAG and the bundle set need no gold."""

import re

import pytest

from hrrasa_spark.cli import main
from tests.logs import PROJECT, generated


@pytest.mark.parametrize(
    ("job", "line"), [("airflow_dag.py", r"^LIMITS = .*"), ("databricks.yml", r"^ +- --m(?:ax|in)-.*")]
)
def test_a_good_day_passes_and_one_with_the_same_answer_everywhere_does_not(tmp_path, capsys, job, line):
    lines = re.findall(line, (PROJECT / "jobs" / job).read_text(), re.MULTILINE)
    limits = re.findall(r"--[\w-]+=[\d.]+", " ".join(lines))
    log, _ = generated(300)
    log.to_csv(tmp_path / "good.csv", index=False)
    log.assign(output="asdf").to_csv(tmp_path / "broken.csv", index=False)

    main(["aggregate", f"{tmp_path}/good.csv", f"--out={tmp_path}/good", *limits])
    assert "Verdict   passes" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="3"):
        main(["aggregate", f"{tmp_path}/broken.csv", f"--out={tmp_path}/broken", *limits])
