import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.logs import PROJECT


def pytest_itemcollected(item):
    item.add_marker("integration")


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What scripts/package builds."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([PROJECT / "scripts" / "package", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def python_without_the_package(tmp_path_factory):
    """Makes a Python that has this one's libraries, or none, and never hrrasa_spark."""

    def make(libraries=True):
        folder = tmp_path_factory.mktemp("python")
        venv.create(folder, symlinks=True)
        site = folder / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
        for entry in Path(sysconfig.get_path("purelib")).iterdir() if libraries else ():
            if "hrrasa" not in entry.name:
                (site / entry.name).symlink_to(entry)
        python = folder / "bin" / "python"
        assert subprocess.run(
            [python, "-c", "import hrrasa_spark"], cwd=folder, capture_output=True
        ).returncode
        return python

    return make
