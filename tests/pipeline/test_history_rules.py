"""What goes on from one day's result to the next, as docs/history.md states it."""

import json

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import SettingsError, aggregate
from scripts.raters import Panel
from tests.logs import chosen, column, generated, log_of, reasons


def batch(day, workers="abc", tasks=16):
    """Return a day's own tasks. The last worker gets one word of four wrong in each."""
    rows = []
    for number in range(tasks):
        for worker in workers:
            last_word = "slip" if worker == workers[-1] else "end"
            rows.append((f"{day}/{number}", worker, f"day{day} clip{number} says {last_word}"))
    return log_of(*rows)


def gold_for(log):
    return log.drop_duplicates("task").set_index("task")["output"]


def record_of(result, worker):
    return result.workers.set_index("worker").loc[worker]


def test_an_absent_workers_record_is_multiplied_by_the_decay_on_every_day(days):
    first = record_of(days(batch(0), gold=gold_for(batch(0))), "c")
    sums = ["evidence", "residuals", "n_judged", "gold_seen"]
    assert (first[sums] > 0).all()
    for age in (1, 2, 3):
        later = record_of(days(batch(age, "xyz"), history_decay=0.5), "c")
        assert later[sums].tolist() == pytest.approx((first[sums] * 0.5**age).tolist())
        assert (later["error"], later["gold_agreement"]) == pytest.approx((0.25, first["gold_agreement"]))


def test_each_days_answers_count_by_the_decay_to_the_power_of_their_age(days):
    """The worker `c` errs on the first day alone."""
    for log in (batch(0), batch(1, "cab"), batch(2, "cab")):
        record = record_of(days(log, gold=gold_for(log), history_decay=0.5), "c")
    assert record["evidence"] == 16 * (0.25 + 0.5 + 1)
    assert record["error"] == pytest.approx(0.25 * 0.25 / (0.25 + 0.5 + 1))


@pytest.mark.parametrize("age", [1, 2, 3])
@pytest.mark.parametrize("kind", ["text", "label"])
def test_an_answer_that_is_sent_again_days_later_adds_only_what_has_decayed_since(days, kind, age):
    settings = {"fields": {"output": kind}, "gold": gold_for(batch(0)).head(8), "history_decay": 0.5}
    days(batch(0), **settings)
    for day in range(1, age):
        days(batch(day, "xyz"), **settings)
    record = record_of(days(batch(0), **settings), "c")
    assert record[["output_evidence", "output_n_judged", "output_gold_seen"]].tolist() == pytest.approx(
        [16, 16, 8]
    )


def test_an_answer_that_was_sent_twice_has_decayed_only_since_the_second_time(days):
    for log in (batch(0), batch(1, "xyz"), batch(0), batch(2, "xyz")):
        days(log, history_decay=0.5)
    assert record_of(days(batch(0), history_decay=0.5), "c")["evidence"] == pytest.approx(16)


@pytest.mark.parametrize("decay", [1, 0])
def test_failed_checkpoints_stand_whatever_the_decay_until_the_worker_is_reinstated(days, decay):
    days(batch(0), checkpoints=gold_for(batch(0)).head(1))
    days(batch(1, "ab"), history_decay=decay)
    later = days(batch(2), history_decay=decay)
    assert (record_of(later, "c")["reason"], reasons(later)) == ("failed_checkpoint", {"removed_earlier": 16})
    assert column(later.review(), "decision", "worker")["c"] == "block"
    assert reasons(days(batch(3), reinstated="c")) == {}
    assert reasons(days(batch(4))) == {}


@pytest.mark.parametrize(("earlier", "brought_back"), [(10, 10), (11, 0)])
def test_over_ten_earlier_answers_to_a_gold_task_are_recognised_but_not_brought_back(
    days, earlier, brought_back
):
    gold = pd.Series({"g": "known"})
    days(log_of(*(("g", f"worker {i}", "known") for i in range(earlier))), gold=gold)
    assert days(log_of(("g", "late", "known")), gold=gold).answers["is_earlier"].sum() == brought_back
    assert record_of(days(log_of(("g", "worker 0", "known")), gold=gold), "worker 0")["gold_seen"] == 1


def test_any_number_of_earlier_answers_rejoin_a_task_that_is_not_gold(days):
    gold = pd.Series({"g": "known"})
    days(log_of(*(("t", f"worker {i}", "said") for i in range(11))))
    later = days(log_of(("t", "late", "said"), ("g", "late", "known")), gold=gold)
    assert later.answers["is_earlier"].sum() == 11


def test_todays_gold_replaces_an_earlier_known_answer(days):
    days(log_of(("g", "a", "typed")), gold=pd.Series({"g": "first"}))
    assert chosen(days(log_of(("g", "b", "typed")), gold=pd.Series({"g": "second"}))) == {"g": "second"}
    assert chosen(days(log_of(("g", "c", "typed")))) == {"g": "second"}


def test_an_earlier_known_answer_does_not_stand_in_a_log_with_embeddings(days):
    gold = pd.DataFrame({"task": ["g"], "output": "known", "embedding": [[0.0, 1.0]]})
    days(log_of(("g", "a", "typed", [1.0, 0.0])), gold=gold)
    later = days(log_of(("g", "b", "typed", [1.0, 0.0])))
    assert (chosen(later), later.tasks["is_gold"].item()) == ({"g": "typed"}, False)


def with_ids_used_again(day, tasks):
    rows = [(task, f"{day} {i}", f"day{day}clip{task}") for task in range(tasks) for i in range(3)]
    return log_of(*rows)


@pytest.mark.parametrize(("tasks", "is_noticed"), [(2, False), (3, True)])
def test_it_takes_three_tasks_to_notice_that_ids_are_used_again(days, tasks, is_noticed):
    days(with_ids_used_again(0, tasks))
    assert days(with_ids_used_again(1, tasks)).answers["is_earlier"].any() != is_noticed


@pytest.mark.parametrize(("unchanged", "are_new"), [(45, True), (55, False)])
def test_tasks_are_new_if_their_answers_agree_under_half_as_much_with_the_earlier_ones(
    days, unchanged, are_new
):
    first, second = with_ids_used_again(0, 100), with_ids_used_again(1, 100)
    second["output"] = second["output"].mask(second["task"] < unchanged, first["output"])
    days(first)
    later = days(second)
    assert later.answers["is_earlier"].any() != are_new
    assert len(later.manifest["history"]["chain"]) == (0 if are_new else 1)


def test_a_result_of_the_chain_that_was_written_over_by_a_later_one_is_counted_as_gone(days, tmp_path):
    days(batch(0))
    days(batch(1))
    aggregate(batch(2), history=tmp_path / "day1").write(tmp_path / "day0", overwrite=True)
    history = aggregate(batch(0), history=tmp_path / "day0").manifest["history"]
    assert (history["gone"], history["answers_met_before"]) == (1, 0)


def test_a_history_with_other_fields_is_refused(days):
    log = batch(0).assign(other="x")
    days(log, fields="output:label,other:label")
    with pytest.raises(SettingsError, match="history"):
        days(log, fields="output:label,other:set")


def rescaled(log, factor=1.0, shift=0.0):
    """Return the same ratings in another unit, as new tasks."""
    return log.assign(task=log["task"] + 1000, value=log["value"] * factor + shift)


@pytest.mark.parametrize("tasks", [25, 400])
@pytest.mark.parametrize("power", [1, -1])
def test_ratings_are_in_another_unit_past_a_factor_that_falls_with_the_number_of_tasks(
    tmp_path, tasks, power
):
    log, _ = Panel(tasks=tasks, raters=5).log()
    aggregate(log, ratings="value").write(tmp_path / "earlier")
    limit = 1.6 * np.exp(3 / np.sqrt(tasks))
    aggregate(rescaled(log, (0.98 * limit) ** power), ratings="value", history=tmp_path / "earlier")
    with pytest.raises(SettingsError, match="another unit"):
        aggregate(rescaled(log, (1.02 * limit) ** power), ratings="value", history=tmp_path / "earlier")


def test_ratings_that_differ_in_size_and_not_in_spread_are_not_in_another_unit(days):
    log, _ = Panel(tasks=50, raters=5).log()
    days(log, ratings="value")
    assert days(rescaled(log, shift=100), ratings="value").manifest["history"]


def test_with_a_scale_on_both_sides_the_unit_is_not_questioned(days):
    log, _ = Panel(tasks=50, raters=5).log()
    days(log, ratings="value", scale=(-200, 200))
    assert days(rescaled(log, 10), ratings="value", scale=(-200, 200)).manifest["history"]


def test_the_trend_has_up_to_60_earlier_results_with_the_oldest_first(days, tmp_path):
    log, _ = generated(20)
    days(log, name="first")
    assert [entry["name"] for entry in days(log, name="second").manifest["trend"]] == ["first"]
    path = tmp_path / "day1" / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["trend"] = [manifest["trend"][0] | {"name": str(number)} for number in range(60)]
    path.write_text(json.dumps(manifest))
    names = [entry["name"] for entry in days(log).manifest["trend"]]
    assert names == [*map(str, range(1, 60)), "second"]
