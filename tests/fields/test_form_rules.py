"""How a form's cells are read and its fields are decided, as docs/forms.md states it."""

from datetime import date

import pandas as pd
import pytest

from hrrasa_spark import InputError, aggregate
from scripts.forms import labels
from tests.logs import column, reasons


def one_task_each(kind, *cells, **settings):
    log = pd.DataFrame({"task": range(len(cells)), "worker": "a", "value": list(cells)})
    return aggregate(log, fields={"value": kind}, **settings)


def read_as(kind, *cells, **settings):
    """Return the value that each cell is read as, or None where it is not one."""
    values = column(one_task_each(kind, *cells, **settings).tasks, "value")
    return [values[task] for task in range(len(cells))]


DAY_FIRST, MONTH_FIRST = "25/06/2024", "06/25/2024"


@pytest.mark.parametrize(
    ("usual", "stray", "expected"),
    [(DAY_FIRST, MONTH_FIRST, date(2024, 6, 3)), (MONTH_FIRST, DAY_FIRST, date(2024, 3, 6))],
)
@pytest.mark.parametrize("strays", [1, 3])
def test_it_takes_over_nine_in_ten_of_the_telling_dates_to_settle_the_order(usual, stray, expected, strays):
    nine_in_ten = [usual] * (9 * strays) + [stray] * strays
    assert read_as("date", "03/06/2024", usual, *nine_in_ten)[0] == expected
    with pytest.raises(InputError, match="--date-order"):
        read_as("date", "03/06/2024", *nine_in_ten)


def test_dates_that_can_each_be_read_only_one_way_need_no_order():
    assert read_as("date", DAY_FIRST, MONTH_FIRST) == [date(2024, 6, 25)] * 2


def test_the_setting_overrules_what_the_column_shows_of_the_order():
    assert read_as("date", "03/06/2024", DAY_FIRST, date_order="mdy")[0] == date(2024, 3, 6)


def test_a_date_with_points_has_its_day_first():
    assert read_as("date", "03.06.2024", MONTH_FIRST)[0] == date(2024, 6, 3)


def test_a_two_digit_year_is_from_1969_to_2068():
    assert read_as("date", "25/06/69", "25/06/68") == [date(1969, 6, 25), date(2068, 6, 25)]


@pytest.mark.parametrize("cell", ["June 2024", "3 June", "2024"])
def test_a_date_with_no_day_or_no_year_is_not_one(cell):
    assert reasons(one_task_each("date", cell, "3 June 2024")) == {"not_a_date": 1}


def test_a_comma_before_three_digits_marks_thousands_and_a_point_does_not():
    cells = ("1250", "1,250.00", "$1 250", "1,250", "1.250")
    assert read_as("number", *cells) == [1250, 1250, 1250, 1250, 1.25]


def test_decimal_commas_need_the_setting_only_if_the_column_has_mostly_those():
    assert read_as("number", "1,250", "2,5", "3.5")[0] == 1250
    with pytest.raises(InputError, match="--decimal"):
        read_as("number", "1,250", "2,5", "4,5", "3.5")


def test_a_number_too_long_to_hold_exactly_is_not_one():
    assert read_as("number", str(2**53 - 1), str(2**53 + 1)) == [2**53 - 1, None]


def test_1_and_1_point_0_and_true_are_one_label():
    log = pd.DataFrame({"task": "t", "worker": range(5), "label": ["1", "1.0", "true", "other", "other"]})
    probabilities = aggregate(log, probabilities=True).tasks["label_probabilities"][0]
    assert len(probabilities) == 2
    assert probabilities[0]["label"] != "other"


def test_a_sets_options_may_be_on_lines_of_their_own_or_in_columns_named_with_an_underscore():
    columns = pd.DataFrame({"task": [0], "worker": "a", "value_x": True, "value_y": False, "value_z": True})
    for result in (one_task_each("set", "x\nz"), aggregate(columns, fields="value:set")):
        assert list(result.tasks["value"][0]) == ["x", "z"]


@pytest.mark.parametrize(
    ("kind", "cell", "expected"),
    [("text", "x", "x"), ("number", "7", None), ("date", "2024-06-03", None), ("rating", "7", 7)],
)
def test_an_empty_field_is_an_answer_beside_a_filled_one_except_for_a_rating(kind, cell, expected):
    log = pd.DataFrame({"task": "t", "worker": range(4), "value": [cell, "", "", ""], "other": "filled"})
    tasks = aggregate(log, fields={"value": kind, "other": "label"}).tasks
    assert column(tasks, "value") == {"t": expected}


def test_a_row_with_no_field_filled_is_no_answer():
    log = pd.DataFrame({"task": "t", "worker": range(3), "sum": ["7", "", ""], "kind": ["x", "", ""]})
    result = aggregate(log, fields="sum:number,kind:label")
    assert (column(result.tasks, "sum"), reasons(result)) == ({"t": 7}, {"blank": 2})


def test_a_cell_that_is_no_number_costs_its_worker_that_field_and_a_row_with_nothing_else_is_rejected():
    log = pd.DataFrame(
        {"task": "t", "worker": list("abcd"), "sum": ["7", "7", "lots", "lots"], "kind": ["x", "x", "x", ""]}
    )
    result = aggregate(log, fields="sum:number,kind:label")
    assert column(result.workers, "kind_n_judged", "worker")["c"] == 1
    assert column(result.workers, "sum_n_judged", "worker")["c"] == 0
    assert result.manifest["counts"]["values_invalid"] == {"sum": 1}
    assert column(result.rejected, "reason", "worker") == {"d": "not_a_number"}


@pytest.fixture
def form():
    cells = {"kind": "x", "sum": "7", "day": "2024-06-03", "boxes": "paid"}
    return pd.DataFrame({"task": list("ttuu"), "worker": list("abab")} | cells)


FIELDS = "kind:label,sum:number,day:date,boxes:set"


def test_an_empty_cell_of_gold_says_nothing_but_for_a_set(form):
    gold = pd.DataFrame({"task": ["t"], "kind": "y", "sum": "", "day": "", "boxes": ""})
    task = aggregate(form, fields=FIELDS, gold=gold).tasks.set_index("task").loc["t"]
    assert (task["kind"], task["sum"], task["day"], list(task["boxes"])) == ("y", 7, date(2024, 6, 3), [])


@pytest.mark.parametrize("empty", ["kind", "sum", "day"])
def test_an_empty_cell_of_a_checkpoint_fails_nobody(form, empty):
    checkpoints = form.head(1).drop(columns="worker").assign(**{empty: ""})
    assert not aggregate(form, fields=FIELDS, checkpoints=checkpoints).workers["removed"].any()


@pytest.mark.parametrize(("name", "wrong"), [("kind", "y"), ("boxes", "")])
def test_a_checkpoint_is_failed_by_any_one_of_its_fields(form, name, wrong):
    checkpoints = form.head(1).drop(columns="worker")
    form.loc[1, name] = wrong
    workers = aggregate(form, fields=FIELDS, checkpoints=checkpoints).workers
    assert column(workers, "removed", "worker") == {"a": False, "b": True}


@pytest.mark.parametrize("kind", ["label", "number", "set"])
def test_a_model_of_exact_answers_has_converged_only_once_its_loss_is_under_the_tolerance(kind):
    result = aggregate(labels(200, overlap=3)[0], fields={"label": kind}, tol=0, n_iter=12)
    assert (result.manifest["rounds"], result.converged) == (12, False)


@pytest.mark.parametrize(("classes", "listed"), [(32, 32), (33, 8)])
def test_past_32_classes_a_task_lists_the_probabilities_of_only_its_eight_commonest_answers(classes, listed):
    given = [*range(classes), *range(8)]
    log = pd.DataFrame({"task": "t", "worker": range(len(given)), "label": given})
    probabilities = aggregate(log, probabilities=True).tasks["label_probabilities"][0]
    assert len(probabilities) == listed
    assert {entry["label"] for entry in probabilities[:8]} == set(range(8))


def test_a_poor_record_on_other_fields_lowers_a_workers_weight_less_as_they_answer_this_one():
    def weight_factor(answers):
        """Return the share of their weight that is left to a worker who is always wrong in `other`."""
        rows = [(task, f"good {i}", task, task) for task in range(200) for i in range(3)]
        rows += [(task, "poor", task if task < answers else "unreadable", -1 - task) for task in range(200)]
        log = pd.DataFrame(rows, columns=["task", "worker", "sum", "other"]).astype({"sum": str})
        result = aggregate(log, fields="sum:number,other:number")
        weight = result.answers.query("worker == 'poor'")["sum_weight"].max()
        return weight / column(result.workers, "sum_accuracy", "worker")["poor"]

    assert weight_factor(1) < 0.5 < 0.9 < weight_factor(200)
