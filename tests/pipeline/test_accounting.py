"""What the manifest counts and notes about a log, and what a run says when it refuses one."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hrrasa_spark import InputError, aggregate
from hrrasa_spark.core import limits
from hrrasa_spark.engines import engine
from tests.logs import column, log_of, reasons
from tests.pipeline.test_intake_rules import with_repeats

HISTORY_COUNTS = ("tasks_met_before", "answers_met_before", "answers_rejoined")
SLOTS = {"ratings": "Answer.joy*", "task_col": "Input.id*"}


def test_tasks_are_counted_by_whether_they_have_one_answer_or_none_and_no_known_answer():
    rows = [("two", "a", "x"), ("two", "b", "x"), ("gold", "a", "")]
    rows += [(f"one {i}", "a", "x") for i in range(3)] + [(f"none {i}", "a", "") for i in range(2)]
    rows += [(f"three {i}", worker, "x") for i in range(4) for worker in "abc"]
    counts = aggregate(log_of(*rows), gold=pd.Series({"gold": "known"})).manifest["counts"]
    names = ["tasks", "tasks_with_one_answer", "tasks_with_no_answer", "gold_tasks"]
    assert [counts[name] for name in names] == [11, 3, 2, 1]


def test_the_history_counts_the_tasks_and_answers_met_before_and_the_answers_that_rejoin(days):
    days(log_of(*((task, worker, "x") for task in "tu" for worker in "abcd")))
    later = days(log_of(("t", "a", "x"), ("t", "late", "x"), ("v", "a", "x"), ("w", "a", "x")))
    assert [later.manifest["history"][name] for name in HISTORY_COUNTS] == [1, 1, 3]
    assert (later.manifest["tables"]["answers"], later.answers["is_earlier"].sum()) == (7, 3)


def with_unused_slots():
    """Each row has slots for two items, and only the first item of the first HIT is rated."""
    rows = [(f"H{i}", worker, f"first {i}", f"second {i}") for i in range(4) for worker in "ab"]
    log = pd.DataFrame(rows, columns=["HITId", "WorkerId", "Input.id1", "Input.id2"])
    log["Answer.joy1"], log["Answer.joy2"] = ["3", "4", *[""] * 6], ""
    return log


def test_a_batch_of_nothing_but_unused_slots_adds_to_no_count(monkeypatch):
    monkeypatch.setattr(engine, "BATCH_ROWS", 2)
    with pytest.raises(InputError, match="None of the checkpoints"):
        aggregate(with_unused_slots(), checkpoints=pd.Series({"absent": 1}), **SLOTS)
    counts = aggregate(with_unused_slots(), **SLOTS).manifest["counts"]
    assert {name: count for name, count in counts.items() if count} == {
        "answers_read": 2,
        "answers_used": 2,
        "tasks": 1,
        "workers": 2,
    }


def test_an_id_that_is_not_a_number_is_missing():
    log = pa.table({"task": ["t", "t"], "worker": [1.0, np.nan], "output": ["x", "y"]})
    assert reasons(aggregate(log)) == {"missing_id": 1}


def test_a_log_may_have_as_many_workers_as_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "WORKERS", 2)
    aggregate(log_of(*(("t", worker, "x") for worker in "ab")))
    with pytest.raises(InputError, match="has 3 workers"):
        aggregate(log_of(*(("t", worker, "x") for worker in "abc")))


def test_it_takes_20_differing_repeats_to_stop_a_run_if_no_column_tells_them_apart():
    assert reasons(aggregate(with_repeats(19, rows=50).drop(columns="page"))) == {"repeat": 19}
    with pytest.raises(InputError, match="No other column tells them apart"):
        aggregate(with_repeats(20, rows=50).drop(columns="page"))


def test_the_remedy_for_differing_repeats_names_the_logs_own_task_column():
    with pytest.raises(InputError, match="--task-col 'HITId,page'"):
        aggregate(with_repeats(25).set_axis(["HITId", "WorkerId", "Answer.text", "page"], axis=1))


@pytest.mark.parametrize(("workers", "remedy"), [("a", "different files"), ("ab", "'page'")])
def test_files_are_taken_for_workers_before_any_column_only_if_the_log_names_one_worker(
    tmp_path, workers, remedy
):
    for page in (1, 2):
        rows = [(task, worker, f"text {page}") for task in range(5) for worker in workers]
        log_of(*rows).assign(page=page).to_csv(tmp_path / f"{page}.csv", index=False)
    with pytest.raises(InputError, match=remedy):
        aggregate(tmp_path)


def test_a_repeat_that_is_blank_or_replaces_an_earlier_days_answer_does_not_count_as_differing(days):
    first = log_of(*((task, "a", f"first {task}") for task in range(30)))
    assert reasons(days(pd.concat([first, first.assign(output="")]))) == {"repeat": 30}
    assert reasons(days(first.assign(output="mended"), rejoin="always")) == {}


def test_each_field_of_a_form_has_its_screen_whatever_comes_before_it():
    random = np.random.default_rng(0)
    ratings = random.normal(50, 10, (40, 1)) + random.normal(0, 2, (40, 5))
    ratings[:, 0] = 50
    log = pd.DataFrame([(*place, value) for place, value in np.ndenumerate(ratings)])
    log = log.set_axis(["task", "worker", "joy"], axis=1).assign(kind="x")
    result = aggregate(log, fields="kind:label,joy:rating")
    assert column(result.workers, "reason", "worker")[0] == "never_varies"


def test_a_result_is_named_after_its_first_three_files_unless_it_is_given_a_name(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in "abcd"]
    for path in paths:
        log_of((path.stem, "w", "x")).to_csv(path, index=False)
    assert aggregate(paths).manifest["name"] == "a.csv, b.csv, c.csv"
    assert aggregate(paths, name="Monday").manifest["name"] == "Monday"


@pytest.mark.parametrize(
    ("settings", "notes"),
    [
        ({}, []),
        ({"gold": pd.Series({"t": "x"})}, []),
        ({"gold": pd.Series({"absent": "x"})}, ["None of the gold tasks is in the log."]),
    ],
)
def test_gold_that_matches_no_task_is_noted(settings, notes):
    assert aggregate(log_of(("t", "a", "x")), **settings).manifest["notes"] == notes


def test_a_log_with_embeddings_and_no_platform_gold_gets_no_note():
    assert aggregate(log_of(("t", "a", "x", [1.0]))).manifest["notes"] == []


@pytest.mark.parametrize("present", ["a", "b"])
def test_only_the_bans_of_workers_who_are_not_in_the_log_are_noted_and_carried_on(present):
    manifest = aggregate(log_of(("t", "a", "x"), ("t", "b", "x")), banned=[present, "away"]).manifest
    assert manifest["absent_bans"] == ["away"]
    assert [("away" in note, "," in note) for note in manifest["notes"]] == [(True, False)]


def test_tasks_that_the_history_never_had_add_to_none_of_its_counts(days, monkeypatch):
    """The later log also has batches that hold nothing but unused slots."""
    days(log_of(("earlier", "a", 3), columns=("task", "worker", "joy")), ratings="joy")
    monkeypatch.setattr(engine, "BATCH_ROWS", 2)
    history = days(with_unused_slots(), **SLOTS).manifest["history"]
    assert [history[name] for name in HISTORY_COUNTS] == [0, 0, 0]
