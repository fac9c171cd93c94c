"""A blank text field of a form wins only where the log shows that field to be often empty."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.engines import engine
from scripts.grid.texts import Texts, simulate
from tests.fields.text.reference_blanks import empty_probabilities
from tests.logs import assert_same_result, column

FIELDS = {"note": "text", "kind": "text"}


def form(empty=0.0, skipped=0.15, invented=0.0, lazy=(), seed=0, **shape):
    """Return a form whose `note` is empty in a share of the tasks, and the true notes."""
    log, truth = simulate(Texts(tasks=400, **shape), seed)
    random = np.random.default_rng(seed)
    is_empty = random.random(len(truth)) < empty
    draw = random.random(len(log))
    is_blank = np.where(is_empty[log["task"]], draw >= invented, draw < skipped) | log["worker"].isin(lazy)
    invention = log["output"].sample(frac=1, random_state=seed).to_numpy()
    note = log["output"].mask(is_empty[log["task"]], invention).mask(is_blank, "")
    log = log.assign(note=note, kind=log["task"] % 3).drop(columns="output")
    return log, pd.Series(truth).mask(is_empty, "")


def notes(log, name="note", **settings):
    return aggregate(log, fields=FIELDS, **settings).tasks.set_index("task")[name].sort_index()


def blanks_by_task(log):
    return (log["note"] == "").groupby(log["task"]).sum()


@pytest.mark.parametrize("skipped", [0.05, 0.3, 0.5])
@pytest.mark.parametrize("overlap", [2, 3, 5])
def test_in_a_field_that_is_never_empty_no_blank_beats_a_text(skipped, overlap):
    log, _ = form(skipped=skipped, answers_per_task=overlap)
    assert ((notes(log) == "") == (blanks_by_task(log) == overlap)).all()


@pytest.mark.parametrize("empty", [0.15, 0.5, 0.9, 1.0])
def test_in_an_optional_field_blanks_that_agree_win_and_a_lone_skip_does_not(empty):
    log, _ = form(empty, skipped=0.04, invented=0.12)
    blanks, is_blank = blanks_by_task(log), notes(log) == ""
    assert is_blank[blanks == 2].mean() == 1
    if empty < 0.9:
        assert is_blank[blanks == 1].mean() == 0


def test_workers_who_skip_everything_outvote_nobody_and_have_no_skill():
    lazy = range(0, 30, 3)
    log, truth = form(0.4, skipped=0.02, invented=0.02, lazy=[*lazy, 1, 4, 7], answers_per_worker=40)
    result = aggregate(log, fields=FIELDS)
    found = result.tasks.set_index("task")["note"].sort_index()
    has_text = (truth != "") & (blanks_by_task(log) < 3)
    assert (blanks_by_task(log)[has_text] == 2).sum() > 40
    assert (found[has_text] != "").mean() > 0.98
    assert result.workers.set_index("worker").loc[lazy, "note_skill"].max() < 0.2


def test_two_workers_who_agree_beat_three_who_skip_every_task():
    log, _ = form(skipped=0.02, lazy=[0, 1, 2], answers_per_task=5, answers_per_worker=400)
    assert ((notes(log) == "") == (blanks_by_task(log) == 5)).all()


def test_two_workers_who_write_none_do_not_show_that_a_field_has_a_text():
    log, truth = form(0.7, skipped=0.05, invented=0.15, answers_per_task=5)
    log["note"] = log["note"].mask((log["note"] != "") & (truth[log["task"]] == "").to_numpy(), "none")
    has_two = (truth == "") & (blanks_by_task(log) == 3)
    assert has_two.sum() > 20 and (notes(log)[has_two] == "").all()


def test_skips_cost_a_worker_no_weight_where_they_do_type():
    log, _ = form(skipped=0.0, answers_per_worker=400, answers_per_task=4, crowd="varied")
    with_skips = log.assign(note=log["note"].mask((log["worker"] == 0) & (log["task"] % 2 == 0), ""))
    before, after = (
        aggregate(each, fields=FIELDS).answers.query("worker == 0 and task % 2 == 1")["note_weight"].mean()
        for each in (log, with_skips)
    )
    assert after == pytest.approx(before, rel=0.3)


def one_task(*texts):
    return pd.DataFrame({"task": "t", "worker": range(len(texts)), "note": texts, "kind": "x"})


@pytest.mark.parametrize("texts", [("", "red door", "blue gate"), ("", "", "red door")])
def test_one_task_cannot_show_that_a_field_is_often_empty(texts):
    assert notes(one_task(*texts)).item() != ""


def test_blank_answer_lets_every_blank_vote():
    assert notes(one_task("", "", "red door"), blank="answer").item() == ""


def test_skips_do_not_vote_words_out_of_a_fused_text():
    log = one_task("", "", "", "", "the fairy leaves", "the ferry leafs", "a ferry leaves")
    assert notes(log, "note_fused", fuse=True).item() == "the ferry leaves"


def test_the_expected_error_of_a_blank_agrees_with_the_reference():
    log, _ = form(0.4, skipped=0.1, invented=0.1, lazy=[0, 4], text="code", mistakes="wrong words")
    tasks = aggregate(log, fields=FIELDS, n_iter=1).tasks.query("note == ''")
    expected = {task: 1 - probability for task, probability in empty_probabilities(log, rounds=1).items()}
    found = column(tasks, "note_expected_error")
    assert found == pytest.approx({task: expected[task] for task in found}, rel=1e-4)


def test_blanks_are_judged_alike_in_any_order_and_batches_and_with_gold(monkeypatch):
    log, truth = form(0.3, invented=0.1)
    gold = pd.DataFrame({"task": truth.index, "note": truth, "kind": truth.index % 3}).head(60)
    expected = aggregate(log, fields=FIELDS, gold=gold)
    monkeypatch.setattr(engine, "BATCH_ROWS", 50)
    assert_same_result(aggregate(log[::-1], fields=FIELDS, gold=gold), expected, ["tasks"])


def test_spark_judges_blanks_as_pandas_does(on_spark):
    log, _ = form(0.3, invented=0.1)
    settings = {"fields": FIELDS, "fuse": True, "n_iter": 3}
    assert_same_result(on_spark(log, **settings), aggregate(log, **settings), ["tasks"])
