"""The rules by which `review` keeps, watches or blocks a worker, as docs/decisions.md states them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from hrrasa_spark import aggregate
from scripts.forms import labels
from scripts.raters import Panel, joined_by
from tests.logs import column, log_of

TASKS = 200


def numbers(worker, answers=TASKS, wrong=0, offset=1000):
    """Return a worker's answers to the first tasks, of which the first `wrong` are off by `offset`.

    A task's true answer is its own id. A guess is therefore nearly always wrong, and beside workers who
    never err the bar for a block is an error of about 0.25.
    """
    task = np.arange(answers)
    value = np.where(task < wrong, task + offset, task)
    return pd.DataFrame({"task": task, "worker": worker, "value": value})


def beside_perfect_workers(*logs):
    return pd.concat([*(numbers(f"perfect {i}") for i in range(5)), *logs], ignore_index=True)


def honest_workers():
    """Return the answers of five workers, who each err on a tenth of the tasks in a way of their own."""
    logs = [numbers(f"honest {i}") for i in range(5)]
    for i, log in enumerate(logs):
        log.loc[log["task"] % 10 == i, "value"] += 5000
    return logs


def judged_on_gold(log, **settings):
    return aggregate(log, fields="value:number", gold=pd.Series(np.arange(TASKS)), **settings)


def decisions(result):
    return column(result.review(), "decision", "worker")


@pytest.mark.parametrize(("answers", "decision"), [(4, "too_few"), (5, "block")])
def test_it_takes_five_answers_to_judge_a_worker(answers, decision):
    log = beside_perfect_workers(numbers("wrong", answers, wrong=answers))
    assert decisions(judged_on_gold(log))["wrong"] == decision


@pytest.mark.parametrize(("wrong", "decision"), [(33, "watch"), (34, "block")])
def test_a_worker_is_blocked_only_if_their_whole_interval_is_over_the_bar(wrong, decision):
    """The interval starts at 0.246 for 33 errors in 100, and at 0.255 for 34."""
    log = beside_perfect_workers(numbers("doubtful", 100, wrong))
    assert decisions(judged_on_gold(log))["doubtful"] == decision


@pytest.mark.parametrize(("wrong", "decision"), [(18, "keep"), (20, "watch")])
def test_a_worker_whose_interval_is_over_halfway_to_the_bar_is_watched(wrong, decision):
    """The interval starts at 0.117 for 18 errors in 100, and at 0.133 for 20."""
    log = beside_perfect_workers(numbers("doubtful", 100, wrong))
    assert decisions(judged_on_gold(log))["doubtful"] == decision


@pytest.mark.parametrize(("answers", "decision"), [(9, "keep"), (7, "watch")])
def test_a_worker_whose_error_is_over_the_bar_is_watched_however_wide_their_interval(answers, decision):
    log = beside_perfect_workers(numbers("doubtful", answers, wrong=2))
    assert decisions(judged_on_gold(log))["doubtful"] == decision


def test_a_workers_share_of_wrong_answers_has_wilsons_95_percent_interval():
    reviewed = judged_on_gold(beside_perfect_workers(numbers("doubtful", 40, wrong=10))).review()
    found = reviewed.set_index("worker").loc["doubtful", ["error", "error_low", "error_high"]]
    interval = binomtest(10, 40).proportion_ci(0.95, method="wilson")
    assert found.tolist() == pytest.approx([0.25, interval.low, interval.high], abs=1e-4)


def test_the_bar_is_a_quarter_of_the_way_from_the_typical_error_to_that_of_guessing():
    result = aggregate(labels(2400, workers=240)[0])
    workers = result.workers.set_index("worker")
    guessing = result.manifest["agreement"]["label"]["chance"]
    typical = np.maximum(workers["label_error"].median(), workers["label_peers_error"])
    bar = typical + (guessing - typical) / 4
    is_blocked = workers["label_error_low"] > bar
    is_watched = (workers["label_error"] > bar) | (workers["label_error_low"] > (typical + bar) / 2)
    expected = np.select([is_blocked, is_watched], ["block", "watch"], "keep")
    assert set(expected) == {"block", "watch", "keep"}
    assert decisions(result) == dict(zip(workers.index, expected, strict=True))


@pytest.mark.parametrize(("others", "decision"), [(0, "block"), (9, "keep")])
def test_a_worker_who_errs_as_much_as_the_median_worker_is_kept_though_their_peers_are_perfect(
    others, decision
):
    elsewhere = [
        numbers(f"other {i}", 100, wrong=40, offset=2000 + 1000 * i).assign(
            task=lambda log: log["task"] + 500
        )
        for i in range(others)
    ]
    log = beside_perfect_workers(numbers("doubtful", 100, wrong=40), *elsewhere)
    gold = pd.Series(np.tile(np.arange(500), 2))
    assert decisions(aggregate(log, fields="value:number", gold=gold))["doubtful"] == decision


def test_a_workers_peers_error_is_that_of_the_others_on_the_same_tasks():
    log = pd.concat([numbers("a", 10), numbers("b", 20, wrong=4), numbers("c", 20, wrong=20, offset=2000)])
    peers_error = column(judged_on_gold(log).workers, "value_peers_error", "worker")
    assert peers_error["a"] == pytest.approx((4 + 10) / 20)


@pytest.mark.parametrize(("is_gold", "judged"), [(False, 3), (True, 10)])
def test_a_lone_answer_is_judged_only_against_a_known_one(is_gold, judged):
    log = pd.concat([numbers("alone", 10), numbers("company", 3)])
    result = judged_on_gold(log) if is_gold else aggregate(log, fields="value:number")
    assert column(result.review(), "n_judged", "worker")["alone"] == judged


def test_a_workers_error_is_against_the_known_answer_or_else_the_tasks_result():
    texts = {"a": "one two three four", "b": "one two three four", "c": "one two three five"}
    log = log_of(*(("t", worker, text) for worker, text in texts.items()))
    open_task = aggregate(log)
    gold_task = aggregate(log, gold=pd.Series({"t": texts["c"]}))
    errors = column(open_task.workers, "error", "worker")
    assert (errors["a"] < 0.1, errors["c"]) == (True, 0.25)
    assert column(gold_task.workers, "error", "worker") == {"a": 0.25, "b": 0.25, "c": 0}


def form_with_bad_fields(fields, bad, unreadable=0):
    """Return a log of forms and its fields.

    The worker `doubtful` is always wrong in the first `bad` fields, and types no number in the last
    `unreadable` ones.
    """
    log = beside_perfect_workers(numbers("doubtful", 40))
    is_doubtful = log["worker"] == "doubtful"
    names = [f"field{i}" for i in range(fields)]
    for name in names:
        log[name] = log["value"].astype(str)
    for name in names[:bad]:
        log.loc[is_doubtful, name] = "-1"
    for name in names[fields - unreadable :]:
        log.loc[is_doubtful, name] = "unreadable"
    return log, dict.fromkeys(names, "number")


@pytest.mark.parametrize(
    ("fields", "bad", "decision"), [(3, 1, "block"), (4, 1, "watch"), (6, 2, "block"), (7, 2, "watch")]
)
def test_in_a_form_it_takes_a_third_of_the_fields_to_block_a_worker(fields, bad, decision):
    log, kinds = form_with_bad_fields(fields, bad)
    assert decisions(aggregate(log, fields=kinds))["doubtful"] == decision


def test_a_field_with_too_few_of_a_workers_answers_is_not_counted_in_the_third():
    log, kinds = form_with_bad_fields(4, bad=1, unreadable=1)
    assert decisions(aggregate(log, fields=kinds))["doubtful"] == "block"


@pytest.mark.parametrize(("second_offset", "decision"), [(1000, "watch"), (2000, "keep")])
def test_a_worker_who_would_be_kept_is_watched_if_they_are_in_a_ring(second_offset, decision):
    """Both accounts err on a tenth of the tasks. They are a ring only if their errors are the same ones."""
    pair = [numbers("x", wrong=20), numbers("y", wrong=20, offset=second_offset)]
    result = aggregate(pd.concat([*honest_workers(), *pair]), fields="value:number")
    found = decisions(result)
    assert result.workers["ring"].notna().sum() == (2 if decision == "watch" else 0)
    assert (found["x"], found["y"], found["honest 0"]) == (decision, decision, "keep")


def test_being_in_a_ring_spares_nobody_a_block():
    log = beside_perfect_workers(numbers("x", wrong=TASKS), numbers("y", wrong=TASKS))
    result = aggregate(log, fields="value:number")
    assert column(result.workers, "ring", "worker")["x"] is not None
    assert decisions(result)["x"] == "block"


@pytest.mark.parametrize("answers", [1, 50])
def test_a_banned_worker_is_blocked_whatever_their_answers(answers):
    log = beside_perfect_workers(numbers("banned", answers))
    assert decisions(judged_on_gold(log, banned="banned"))["banned"] == "block"


@pytest.mark.parametrize(("threshold", "decision"), [("auto", "block"), (0.4, "watch")])
def test_the_default_correlation_screen_blocks_a_rater_whom_a_fixed_threshold_only_has_watched(
    threshold, decision
):
    """The rater keeps so near the middle of the scale that their error alone would not block them."""
    log, _ = Panel(tasks=150, raters=6, bias=0, slope=0, log_noise_sd=0, spread=1.2).log()
    log = joined_by(log, 1, np.random.default_rng(1).normal(5, 0.2, 150), name="idle")
    result = aggregate(log, ratings="value", min_correlation=threshold)
    assert column(result.workers, "reason", "worker")["idle-0"] == "low_correlation"
    assert decisions(result)["idle-0"] == decision


def test_a_raters_bias_is_not_counted_as_error():
    log, truth = Panel(tasks=200, raters=10, bias=0, slope=0, log_noise_sd=0).log()
    generous = truth.to_numpy() + 4 + np.random.default_rng(1).normal(size=200)
    result = aggregate(joined_by(log, 1, generous, name="generous"), ratings="value")
    assert column(result.workers, "error", "worker")["generous-0"] == pytest.approx(1, abs=0.2)
    assert decisions(result)["generous-0"] == "keep"


def test_workers_are_listed_worst_first_with_the_tasks_of_those_to_block_or_watch():
    log = beside_perfect_workers(
        numbers("a newcomer", 2), numbers("b watched", 7, wrong=3), numbers("c blocked", 9, 9, offset=2000)
    )
    result = judged_on_gold(log)
    reviewed = result.review()
    assert reviewed["decision"].tolist() == ["block", "watch", *["keep"] * 5, "too_few"]
    assert reviewed["tasks"].map(len).tolist() == [9, 7, 0, 0, 0, 0, 0, 0]
