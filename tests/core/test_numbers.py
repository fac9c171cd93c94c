import numpy as np
import pyarrow as pa
import pytest

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import DecimalMarks, NumberFormat


@pytest.mark.parametrize(
    ("decimal", "ratings", "amounts"),
    [
        ("point", [1250, 1.25], [1250, 1.25]),
        ("comma", [1.25, 1250], [1.25, 1250]),
        ("auto", [np.inf, 1.25], [1250, 1.25]),
    ],
)
def test_the_setting_settles_only_ambiguous_cells(decimal, ratings, amounts):
    cells = pa.array(["1,250", "1.250", "3,5", "1.250,5", "1 250.5", "n/a", None, "many"])
    others = [3.5, 1250.5, 1250.5, np.nan, np.nan, np.inf]
    np.testing.assert_array_equal(NumberFormat(decimal).parse(cells), ratings + others)
    np.testing.assert_array_equal(NumberFormat(decimal).parse_amounts(cells), amounts + others)


def test_amounts_may_have_signs_around_them_but_may_not_lose_digits():
    cells = pa.array(["($1,000)", "- 5", "12 %", "9007199254740993", "1e20"])
    assert NumberFormat().parse_amounts(cells).tolist() == [-1000, -5, 12, np.inf, 1e20]


@pytest.mark.parametrize("decimal", ["auto", "point", "comma"])
def test_written_numbers_are_read_back(decimal):
    number_format = NumberFormat(decimal)
    assert number_format.parse(number_format.write(pa.array([1.125, 1250.0]))).tolist() == [1.125, 1250]


def test_a_rejected_rating_is_noted_only_if_the_setting_would_mend_it():
    (note,) = NumberFormat().ambiguity_notes(pa.array(["1,250"]))
    assert "--decimal" in note
    assert not NumberFormat().ambiguity_notes(pa.array(["many"]))
    assert not NumberFormat("comma").ambiguity_notes(pa.array(["1,250"]))


def test_ambiguous_amounts_are_refused_where_commas_outnumber_points():
    cells = pa.array(["3,5", "3,5 €", "3.5", "1.250", None])
    marks = NumberFormat().count_marks(cells)
    assert marks == DecimalMarks(commas=2, points=1, ambiguous=1)
    assert NumberFormat("comma").count_marks(cells) == DecimalMarks()
    with pytest.raises(InputError, match="total has decimal commas"):
        marks.refuse_ambiguous("total")
    (marks + DecimalMarks(points=1)).refuse_ambiguous("total")
    DecimalMarks(commas=5).refuse_ambiguous("total")
