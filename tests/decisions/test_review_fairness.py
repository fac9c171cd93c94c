"""`review` on simulated crowds: it keeps the honest, spares the strict, and blocks the idle."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from scripts.grid.review_logs import Crowd
from scripts.grid.reviews import reviewed
from tests.logs import column, log_of

BUSY = Crowd(accuracy=0.95, answers=400, workers=12)
NOTHING = "Their answers say little or nothing about the tasks."


def review_of(log, **settings):
    return aggregate(log, **settings).review().set_index("worker")


@pytest.mark.parametrize(
    "cell",
    [
        Crowd(workers=450),
        Crowd(accuracy=0.99, answers=5, classes=6),
        Crowd(accuracy=0.9, answers=40, routing="queues"),
        Crowd(kind="text", accuracy=0.7, overlap=2, answers=60, workers=120, routing="hard"),
        Crowd(accuracy=0.95, overlap=2, answers=200, workers=120, routing="hard"),
        Crowd(kind="rating", accuracy=0.7, answers=8, overlap=5),
        Crowd(kind="text", accuracy=0.95, answers=8, overlap=2, common=0.9, routing="hard"),
        Crowd(kind="set", common=0.9, overlap=2),
        Crowd(kind="rating", common=0.95, overlap=2),
        Crowd(kind="form", fields=4, classes=4, answers=10, workers=200),
    ],
    ids=lambda cell: cell.name,
)
def test_of_honest_workers_who_are_alike_none_is_blocked_and_few_are_watched(cell):
    decision = reviewed(cell)["decision"]
    assert len(decision) > 100 and not (decision == "block").any()
    assert (decision == "watch").mean() <= 0.02


def test_of_honest_workers_who_get_the_hard_tasks_at_most_one_in_a_thousand_is_blocked():
    cell = Crowd(accuracy=0.9, routing="hard", gold=0.2)
    logs = (cell.simulate(seed) for seed in range(10))
    decision = pd.concat(aggregate(log, **settings).review()["decision"] for log, settings in logs)
    assert (decision == "block").mean() <= 0.001 and (decision == "watch").mean() <= 0.02


@pytest.mark.parametrize(
    ("changes", "direction"),
    [
        ({"kind": "grade", "odd": "strict"}, "give 'class 1' more often"),
        ({"kind": "grade", "odd": "lenient"}, "give 'class 0' more often"),
        ({"kind": "grade", "odd": "strict", "classes": 3, "common": 0.8}, "give 'class [12]' more often"),
        # Nearly every answer is the next grade up, so this worker agrees with a peer no more than by chance.
        ({"kind": "grade", "odd": "strict", "classes": 8}, "give 'class 7' more often"),
        ({"kind": "rating", "odd": "strict", "common": 0.9}, "rate answer0 higher"),
        ({"kind": "rating", "odd": "lenient", "common": 0.7}, "rate answer0 lower"),
        ({"kind": "rating", "odd": "lenient", "classes": 5}, "rate answer0 lower"),
    ],
)
def test_a_strict_or_lenient_worker_is_not_blocked_and_the_reason_gives_the_direction(changes, direction):
    rows = reviewed(replace(BUSY, **changes))
    assert set(rows["decision"]) <= {"watch", "keep"}
    assert all(
        re.search(f"{direction} than their peers.*stricter or more lenient", why) for why in rows["why"]
    )


@pytest.mark.parametrize("habit", ["sloppy", "careless", "contrary"])
def test_a_bias_excuses_nobody_who_is_also_inconsistent(habit):
    """Where one class is common, errors at random favour the rare one, and so does the opposite answer."""
    log, settings = replace(BUSY, common=0.85, answers=3000).simulate(0)
    share = {"sloppy": 0.28, "careless": 0.35, "contrary": 1}[habit]
    is_flipped = (log["worker"] == "w0") & (np.random.default_rng(0).random(len(log)) < share)
    log.loc[is_flipped, "answer0"] = log["answer0"].map({"class 0": "class 1", "class 1": "class 0"})
    row = review_of(log, **settings).loc["w0"]
    assert row["decision"] == "block" and "give 'class 1' more often" in row["why"]
    assert "stricter" not in row["why"] and NOTHING not in row["why"]


def test_the_workers_beside_a_strict_one_are_not_called_lenient():
    log, settings = replace(BUSY, kind="grade", odd="strict", answers=2000).simulate(0)
    assert review_of(log, **settings)["why"].str.contains("more often").sum() == 2


@pytest.mark.parametrize("odd", ["constant", "random"])
@pytest.mark.parametrize(
    "changes",
    [
        {"common": 0.88},
        {"common": 0.97, "answers": 800},
        {"common": 0.9, "kind": "set"},
        {"common": 0.95, "kind": "number", "answers": 600},
        {"common": 0.95, "kind": "text", "answers": 600},
        {"kind": "date", "answers": 30},
    ],
    ids=str,
)
def test_a_worker_whose_answers_say_nothing_about_the_tasks_is_blocked_for_that(odd, changes):
    rows = reviewed(replace(BUSY, odd=odd, **changes))
    assert set(rows["decision"]) == {"block"} and all(NOTHING in why for why in rows["why"])


@pytest.mark.parametrize(("kind", "classes"), [("label", 2), ("rating", 2), ("rating", 5)])
def test_always_the_common_answer_is_blocked_even_with_two_answers_to_a_task(kind, classes):
    cell = replace(BUSY, kind=kind, classes=classes, odd="constant", common=0.88, overlap=2)
    assert set(reviewed(cell)["decision"]) == {"block"}


def test_a_queue_whose_peers_err_more_than_the_crowd_is_not_taken_for_one_of_several_classes():
    """A slip turns the usual number into another, and hardly ever another into the usual one."""
    cell = Crowd(
        "number", 0.9, answers=400, overlap=2, common=0.6, routing="queues", odd="flawless", workers=20
    )
    assert "block" not in set(reviewed(cell)["decision"])


@pytest.mark.parametrize("overlap", [2, 3, 5])
@pytest.mark.parametrize("kind", ["label", "number"])
def test_one_answer_throughout_is_no_fault_in_a_queue_of_one_class(kind, overlap):
    crowd = Crowd(kind, accuracy=0.8, answers=400, overlap=overlap, common=0.8, workers=30)
    cell = replace(crowd, routing="one queue", odd="constant")
    assert set(reviewed(cell)["decision"]) == {"keep"}


@pytest.mark.parametrize("label", ["class 0", "class 1"])
def test_either_class_throughout_is_blocked_in_a_crowd_too_noisy_for_errors_to_show_it(label):
    log, settings = Crowd(accuracy=0.65, overlap=15, answers=80, workers=30).simulate(0)
    log.loc[log["worker"] == "w0", "answer0"] = label
    row = review_of(log, **settings).loc["w0"]
    assert row["decision"] == "block" and NOTHING in row["why"]


def test_a_few_missed_tasks_lead_to_a_watch_and_more_to_a_block():
    """Three workers agree on every task, and a tenth of the tasks have the rare class."""
    rows = [(task, worker, int(task % 10 == 0)) for task in range(300) for worker in "abc"]
    for worker, first, answers in (("one", 0, 10), ("seven", 10, 70), ("twenty", 100, 200)):
        rows += [(task, worker, 0) for task in range(first, first + answers)]
    found = review_of(log_of(*rows, columns=("task", "worker", "label")))
    assert found["decision"][["one", "seven", "twenty"]].tolist() == ["keep", "watch", "block"]
    assert "may say little or nothing" in found["why"]["seven"]


def test_the_evidence_that_answers_say_nothing_adds_up_over_days(tmp_path):
    decisions, history = [], None
    for day in range(8):
        log, settings = replace(BUSY, odd="constant", common=0.95, answers=40).simulate(day)
        result = aggregate(log.assign(task=log["task"] + 1000 * day), history=history, **settings)
        result.write(history := tmp_path / str(day))
        decisions.append(column(result.review(), "decision", "worker")["odd0"])
    assert decisions[0] != "block" and decisions[-1] == "block"


@pytest.mark.parametrize(("pasters", "answers"), [(18, 40), (27, 20)])
def test_where_most_workers_paste_it_is_they_who_are_blocked(pasters, answers):
    log, _ = Crowd(kind="text", accuracy=0.9, workers=30, answers=answers).simulate(0)
    pastes = log["worker"].str[1:].astype(int) < pasters
    log["output"] = log.pop("answer0").mask(pastes, "I am sorry but the recording would not play")
    rows = review_of(log)
    is_paster = pd.Series(rows.index.isin(log["worker"][pastes]), rows.index)
    assert set(rows["decision"][is_paster]) == {"block"} and set(rows["decision"][~is_paster]) <= {
        "keep",
        "too_few",
    }
    assert rows["why"][is_paster].str.contains("They pasted").all()


def test_a_text_that_is_right_in_most_tasks_is_not_held_against_those_who_give_it():
    log, settings = Crowd(kind="text", common=0.9, answers=60, workers=40).simulate(0)
    result = aggregate(log, **settings)
    assert set(result.review()["decision"]) == {"keep"}
    assert (result.tasks["answer0"] == log["answer0"].mode()[0]).mean() > 0.8
