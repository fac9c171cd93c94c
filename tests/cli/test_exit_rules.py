"""The command's exit status, as docs/settings.md states it."""

import pytest

from hrrasa_spark import open_result
from hrrasa_spark.cli import main
from tests.logs import generated


@pytest.fixture
def status(tmp_path):
    """Return a function that runs the job on a small log and gives its exit status."""
    generated(200)[0].to_csv(tmp_path / "log.csv", index=False)

    def run(*flags):
        try:
            main(["aggregate", str(tmp_path / "log.csv"), f"--out={tmp_path}/out", "--engine=local", *flags])
        except SystemExit as ended:
            return ended.code
        return 0

    return run


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--min-agreement=0.2", 0),
        ("--worker-col=absent", 1),
        ("--tol=x", 2),
        ("--min-agreement=0.99", 3),
        ("--max-error=1", 3),
    ],
)
def test_the_status_is_2_for_a_bad_setting_3_without_a_pass_and_1_for_any_other_failure(
    status, tmp_path, flag, expected
):
    assert status(flag) == expected
    assert (tmp_path / "out" / "manifest.json").exists() == (expected in (0, 3))


@pytest.mark.parametrize(
    ("limits", "expected"), [((), 0), (("--min-agreement=0.2",), 3), (("--max-damaged=1",), 3)]
)
def test_a_fit_that_does_not_converge_has_status_3_only_if_a_limit_is_set(status, tmp_path, limits, expected):
    assert status("--n-iter=1", *limits) == expected
    assert not open_result(tmp_path / "out").converged
