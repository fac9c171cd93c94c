"""How many options a set may have."""

import pytest

from hrrasa_spark import InputError, aggregate
from hrrasa_spark.core import limits
from hrrasa_spark.engines import engine
from tests.logs import log_of


@pytest.mark.parametrize("batch_rows", [2, 1000])
def test_a_set_may_have_as_many_options_as_the_limit_and_no_more(monkeypatch, batch_rows):
    monkeypatch.setattr(limits, "CLASSES", 30)
    monkeypatch.setattr(engine, "BATCH_ROWS", batch_rows)
    log = log_of(*((task, "a", f"option {task}") for task in range(31)))
    assert len(aggregate(log.head(30), fields="output:set").tasks) == 30
    with pytest.raises(InputError, match="over 30 options"):
        aggregate(log, fields="output:set")
