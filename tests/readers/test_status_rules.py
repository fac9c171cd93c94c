"""Which work a platform's statuses and reviews leave out, as docs/input.md states it."""

import json

import pandas as pd
import pytest

from hrrasa_spark import aggregate
from tests.logs import chosen, column, reasons


def annotation(number, author, text="the ferry leaves", **more):
    result = [{"from_name": "answer", "type": "textarea", "value": {"text": [text]}}]
    return {
        "id": number,
        "completed_by": author,
        "result": result,
        "updated_at": "2026-01-01T00:00:00Z",
    } | more


def review(day, accepted, **more):
    return {"id": 10 - day, "created_at": f"2026-01-0{day}T00:00:00Z", "accepted": accepted} | more


def label_studio(folder, *exports):
    """Aggregate exports of one task. Each is a list of annotations, to which worker 9's is added."""
    for number, annotations in enumerate(exports):
        task = {"id": 1, "annotations": [*annotations, annotation(99, 9)]}
        (folder / f"export{number}.json").write_text(json.dumps([task]))
    return aggregate(folder)


def is_used(result, worker):
    return worker in set(result.answers["worker"])


@pytest.mark.parametrize(
    ("last_action", "used"),
    [
        (None, False),
        ("submitted", False),
        ("rejected", False),
        ("updated", True),
        ("accepted", True),
        ("fixed_and_accepted", True),
    ],
)
def test_label_studio_work_that_was_rejected_is_used_only_if_it_was_mended_since(tmp_path, last_action, used):
    result = label_studio(tmp_path, [annotation(1, 1, reviews=[review(1, False)], last_action=last_action)])
    assert is_used(result, "1") == used
    assert reasons(result) == ({} if used else {"platform_status": 1})


def test_label_studio_work_that_its_reviewer_fixed_is_used(tmp_path):
    reviews = [review(1, False, fixed_annotation_history=7)]
    assert is_used(label_studio(tmp_path, [annotation(1, 1, reviews=reviews)]), "1")


@pytest.mark.parametrize("accepted", [True, False])
def test_the_latest_of_label_studios_reviews_stands(tmp_path, accepted):
    reviews = [review(1, not accepted), review(3, accepted), review(2, not accepted)]
    assert is_used(label_studio(tmp_path, [annotation(1, 1, reviews=reviews)]), "1") == accepted


def test_label_studio_work_whose_last_action_is_a_rejection_is_left_out_without_its_reviews(tmp_path):
    assert not is_used(label_studio(tmp_path, [annotation(1, 1, last_action="rejected")]), "1")


def test_a_rejected_label_studio_annotation_is_no_gold(tmp_path):
    result = label_studio(tmp_path, [annotation(1, 1, "wrong", ground_truth=True, last_action="rejected")])
    assert (chosen(result), result.tasks["is_gold"].item()) == ({"1": "the ferry leaves"}, False)


def test_a_label_studio_rejection_holds_for_the_copy_in_an_earlier_export(tmp_path):
    result = label_studio(tmp_path, [annotation(1, 1)], [annotation(1, 1, last_action="rejected")])
    assert not is_used(result, "1")


def test_a_new_label_studio_annotation_is_used_though_its_workers_first_was_rejected(tmp_path):
    result = label_studio(
        tmp_path, [annotation(1, 1, "first", last_action="rejected"), annotation(2, 1, "new")]
    )
    assert column(result.answers, "output", "worker")["1"] == "new"


def mechanical_turk(*rows):
    log = pd.DataFrame(rows, columns=["WorkerId", "AssignmentId", "AssignmentStatus", "Answer.text"])
    return aggregate(log.assign(HITId="H"))


@pytest.mark.parametrize(("status", "used"), [("Submitted", False), ("Approved", True)])
def test_work_that_one_export_rejects_is_used_only_if_another_shows_it_approved(status, used):
    rows = [("a", "A", "Rejected", "x"), ("a", "A", status, "x"), ("b", "B", "Submitted", "x")]
    assert is_used(mechanical_turk(*rows), "a") == used
    assert is_used(mechanical_turk(*reversed(rows)), "a") == used


def test_a_rejection_without_an_assignment_id_takes_no_other_row_with_it():
    result = mechanical_turk(("a", "", "Rejected", "first"), ("a", "", "Submitted", "second"))
    assert chosen(result) == {"H": "second"}


def test_a_rejection_does_not_reach_another_worker_with_the_same_assignment_id():
    result = mechanical_turk(("a", "1", "Rejected", "x"), ("b", "1", "Submitted", "x"))
    assert result.answers["worker"].tolist() == ["b"]


def test_toloka_work_that_is_rejected_expired_or_skipped_is_left_out_with_its_status():
    statuses = ["APPROVED", "SUBMITTED", "REJECTED", "EXPIRED", "SKIPPED"]
    columns = {"ASSIGNMENT:worker_id": statuses, "ASSIGNMENT:status": statuses}
    result = aggregate(pd.DataFrame(columns | {"INPUT:clip": "c", "OUTPUT:text": "x"}))
    details = column(result.rejected, "detail", "worker")
    assert set(details) == {"REJECTED", "EXPIRED", "SKIPPED"}
    assert all(status in detail for status, detail in details.items())


@pytest.mark.parametrize(
    ("later", "used"),
    [
        ({"reviews": [review(1, False)], "last_action": "accepted"}, True),
        ({"reviews": [review(1, False), review(2, True)]}, True),
        ({"reviews": [review(1, False, fixed_annotation_history=7)]}, True),
        ({}, False),
    ],
)
def test_label_studio_work_that_one_export_rejects_is_used_if_another_accepts_it(tmp_path, later, used):
    rejected, mended = annotation(1, 1, "wrong", reviews=[review(1, False)]), annotation(1, 1, **later)
    assert is_used(label_studio(tmp_path, [rejected], [mended]), "1") == used


def test_label_studio_gold_that_a_reviewer_accepted_is_gold(tmp_path):
    result = label_studio(tmp_path, [annotation(1, 1, "known", ground_truth=True, last_action="accepted")])
    assert chosen(result) == {"1": "known"} and result.tasks["is_gold"].all()
