import pytest

from hrrasa_spark import aggregate


@pytest.fixture
def days(tmp_path):
    """Return a function that runs a log with the previous call's result as its history."""
    folders = []

    def run(log, **settings):
        result = aggregate(log, history=folders[-1] if folders else None, **settings)
        folders.append(tmp_path / f"day{len(folders)}")
        result.write(folders[-1])
        return result

    return run
