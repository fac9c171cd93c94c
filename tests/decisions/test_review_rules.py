"""The rules by which `review` keeps, watches or blocks a worker, as docs/decisions.md states them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from hrrasa_spark import aggregate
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


@pytest.mark.parametrize(("wrong", "decision"), [(12, "keep"), (13, "watch")])
def test_a_significant_error_is_watched_only_if_it_is_over_halfway_to_the_bar(wrong, decision):
    log = beside_perfect_workers(numbers("doubtful", 100, wrong))
    assert decisions(judged_on_gold(log))["doubtful"] == decision


@pytest.mark.parametrize(("wrong", "decision"), [(3, "keep"), (5, "watch"), (6, "watch"), (7, "block")])
def test_an_error_over_the_bar_counts_only_if_a_typical_worker_would_seldom_have_it(wrong, decision):
    """The typical error is 0.1, and the bar is 0.325.

    A typical worker gets three of ten wrong with a probability of 0.07, and five with 0.002. Six are
    significant enough for a block, but their interval starts at 0.31.
    """
    log = pd.concat([*honest_workers(), numbers("doubtful", 10, wrong)])
    assert decisions(judged_on_gold(log))["doubtful"] == decision


def test_an_interval_that_is_wholly_over_the_bar_does_not_block_at_a_level_that_chance_often_reaches():
    """One typical worker in 400 gets all five wrong. Their interval starts at 0.57, and the bar is 0.48."""
    crowd = [numbers(f"careless {i}") for i in range(10)]
    for i, log in enumerate(crowd):
        log.loc[(log["task"] + i) % 10 < 3, "value"] += 5000 * (i + 1)
    log = pd.concat([*crowd, numbers("unlucky", 5, wrong=5)])
    assert decisions(judged_on_gold(log))["unlucky"] == "watch"


def test_on_gold_a_workers_share_of_wrong_answers_has_wilsons_95_percent_interval():
    reviewed = judged_on_gold(beside_perfect_workers(numbers("doubtful", 40, wrong=10))).review()
    found = reviewed.set_index("worker").loc["doubtful", ["error", "error_low", "error_high"]]
    interval = binomtest(10, 40).proportion_ci(0.95, method="wilson")
    assert found.tolist() == pytest.approx([0.25, interval.low, interval.high], abs=1e-4)


@pytest.mark.parametrize(("wrong", "decision"), [(84, "watch"), (96, "block")])
def test_the_bar_is_a_quarter_of_the_way_from_the_typical_error_to_that_of_guessing(wrong, decision):
    """A guesser among four classes errs on 75%, so beside perfect workers the bar is 0.19.

    The interval starts at 0.17 for 84 errors in 400, and at 0.20 for 96. The errors favour no class.
    """
    task = np.arange(400)
    answers = {f"perfect {i}": task % 4 for i in range(5)} | {"doubtful": (task + (task < wrong)) % 4}
    log = pd.DataFrame(answers).assign(task=task).melt("task", var_name="worker", value_name="label")
    assert decisions(aggregate(log, gold=pd.Series(task % 4)))["doubtful"] == decision


@pytest.mark.parametrize(("tasks", "decision"), [(5, "keep"), (TASKS, "watch")])
def test_the_others_perfect_record_is_a_yardstick_only_if_it_is_long(tasks, decision):
    log = pd.concat([numbers("a", tasks), numbers("b", tasks), numbers("doubtful", 5, wrong=3)])
    assert decisions(judged_on_gold(log))["doubtful"] == decision


def test_tasks_that_seem_hard_are_allowed_to_be_harder_still():
    """Forty errors in 100 have p = 0.0007 where 25% is typical, and p = 0.014 a standard error higher."""
    apart = [numbers("doubtful", 100, wrong=40), numbers("peer", 100, wrong=25, offset=2000)]
    log = pd.concat([*honest_workers(), *(each.assign(task=each["task"] + TASKS) for each in apart)])
    gold = pd.Series(np.tile(np.arange(TASKS), 2))
    assert decisions(aggregate(log, fields="value:number", gold=gold))["doubtful"] == "keep"


@pytest.mark.parametrize(("fields", "decision"), [(1, "watch"), (10, "keep")])
def test_the_more_fields_a_form_has_the_more_evidence_a_watch_takes(fields, decision):
    """Five errors in ten have p = 0.002, which some field of ten would show for one worker in 50."""
    log = pd.concat([*honest_workers(), numbers("doubtful", 10, wrong=5)])
    others = {f"other{i}": log["task"] for i in range(1, fields)}
    kinds = dict.fromkeys(["value", *others], "number")
    gold = pd.DataFrame({name: np.arange(TASKS) for name in ("task", *kinds)})
    assert decisions(aggregate(log.assign(**others), fields=kinds, gold=gold))["doubtful"] == decision


def test_a_majority_of_spammers_does_not_set_the_typical_error():
    spammers = [numbers(f"spam {i}", wrong=TASKS, offset=1000 * (i + 1)) for i in range(8)]
    apart = [log.assign(task=log["task"] + TASKS * (i + 1)) for i, log in enumerate(spammers)]
    gold = pd.Series(np.tile(np.arange(TASKS), 9))
    found = decisions(aggregate(beside_perfect_workers(*apart), fields="value:number", gold=gold))
    assert (found["spam 0"], found["perfect 0"]) == ("block", "keep")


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
        numbers("a newcomer", 2), numbers("b watched", 20, wrong=8), numbers("c blocked", 9, 9, offset=2000)
    )
    result = judged_on_gold(log)
    reviewed = result.review()
    assert reviewed["decision"].tolist() == ["block", "watch", *["keep"] * 5, "too_few"]
    assert reviewed["tasks"].map(len).tolist() == [9, 20, 0, 0, 0, 0, 0, 0]
