import pytest

from hrrasa_spark import aggregate, open_result
from hrrasa_spark.cli import main
from tests.logs import CASES, generated


def test_a_series_takes_the_latest_sound_result_before_its_own(tmp_path):
    def history_of(day):
        main(["aggregate", str(CASES / "tie.csv"), f"--out={tmp_path}/day={day}", "--series", "--overwrite"])
        return open_result(tmp_path / f"day={day}").manifest["settings"]["history"]

    assert (history_of(10), history_of(1), history_of(2)) == (None, None, str(tmp_path / "day=1"))
    aggregate(generated()[0], n_iter=1).write(tmp_path / "day=3")  # did not converge
    (tmp_path / "day=4").mkdir()  # is incomplete
    assert history_of(5) == history_of(5) == str(tmp_path / "day=2")
    assert history_of(11) == str(tmp_path / "day=10")


def test_a_damaged_batch_is_written_and_fails_and_is_no_history(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("task,worker,output\nt,a,x\nt,b,x\nbroken\n")
    limits = ["--series", "--max-damaged=0.3"]
    with pytest.raises(SystemExit, match="3"):
        main(["aggregate", str(tmp_path / "log.csv"), f"--out={tmp_path}/days/1", *limits])
    assert "1 of its 3 rows are unreadable" in capsys.readouterr().err
    assert open_result(tmp_path / "days/1").manifest["verdict"]["passed"] is False
    main(["aggregate", str(CASES / "tie.csv"), f"--out={tmp_path}/days/2", *limits])
    assert open_result(tmp_path / "days/2").manifest["settings"]["history"] is None
