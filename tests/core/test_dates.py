from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from hrrasa_spark.core.dates import OrderEvidence, instants, read_dates
from hrrasa_spark.core.errors import InputError

AMBIGUOUS = frozenset({"03/05/21"})


def test_only_an_ambiguous_cell_has_two_readings():
    cells = ["03/05/21", "25/03/69", "03/25/68", "3.5.1921", "3 May 1921", "May 1921", None]
    readings = read_dates(pa.array(cells))
    others = [date(1969, 3, 25), date(2068, 3, 25), date(1921, 5, 3), date(1921, 5, 3), None, None]
    assert readings.in_order("dmy").to_pylist() == [date(2021, 5, 3), *others]
    assert readings.in_order("mdy").to_pylist() == [date(2021, 3, 5), *others]
    assert np.flatnonzero(readings.is_ambiguous).tolist() == [0]
    assert np.flatnonzero(readings.is_blank).tolist() == [6]
    assert readings.order_evidence() == OrderEvidence(1, 1, AMBIGUOUS)


def test_an_order_needs_more_than_nine_cells_in_ten():
    assert OrderEvidence(10, 1, AMBIGUOUS).settle("auto", "born") == "dmy"
    assert OrderEvidence(1, 10, AMBIGUOUS).settle("auto", "born") == "mdy"
    for evidence in (OrderEvidence(9, 1, AMBIGUOUS), OrderEvidence(1, 9, AMBIGUOUS)):
        with pytest.raises(InputError, match="The born '03/05/21' could have the day or the month first"):
            evidence.settle("auto", "born")


def test_evidence_is_not_needed_if_the_order_is_set_or_no_cell_is_ambiguous():
    assert OrderEvidence(10, 0, AMBIGUOUS).settle("mdy", "born") == "mdy"
    assert OrderEvidence(5, 5).settle("auto", "born") == "dmy"


def test_known_answers_can_be_rewritten_instead():
    with pytest.raises(InputError, match=r"among the known answers.*or write them as 2024-05-31\.$"):
        OrderEvidence(0, 0, AMBIGUOUS).settle("auto", "born", is_known_answers=True)


def test_instants_follow_zones_and_the_order_of_day_and_month():
    cells = pa.array(["2026-03-05 08:00", "Thu Mar 05 00:00:00 PST 2026", "05/03/2026 8:00", None])
    first, *others = instants(cells, day_first=True)
    assert others == [first, first, -np.inf]
    assert instants(cells, day_first=False)[2] > first
