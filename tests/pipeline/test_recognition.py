"""Which tasks, answers and units are taken to be those of the history."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hrrasa_spark import InputError, SettingsError, aggregate
from hrrasa_spark.pipeline.history.reused_ids import SharedTasks
from scripts.raters import Panel, joined_by
from tests.logs import column, log_of
from tests.pipeline.test_history_rules import rescaled, with_ids_used_again


@pytest.mark.parametrize(
    ("earlier", "today", "answers"), [("xy", "zw", 4), ("xxy", "xy", 5), ("xy", "xz", 4), ("xy", "yxz", 3)]
)
def test_anonymous_answers_are_new_unless_today_repeats_every_earlier_one(days, earlier, today, answers):
    days(pd.DataFrame({"task": "t", "label": list(earlier)}), anonymous=True)
    later = days(pd.DataFrame({"task": "t", "label": list(today)}), anonymous=True)
    assert later.tasks["n_answers"].item() == answers


def test_integer_worker_ids_stay_integers_through_a_history(days):
    days(log_of(("t", 1, "x"), ("t", 2, "x")))
    assert sorted(days(log_of(("u", 2, "x"), ("u", 3, "x"))).workers["worker"]) == [1, 2, 3]


def test_a_history_is_refused_only_if_both_runs_state_a_scale_and_the_two_differ(tmp_path):
    log, _ = Panel(tasks=30, raters=5).log()
    aggregate(log, ratings="value", scale=(-50, 50)).write(tmp_path / "earlier")
    settings = {"ratings": "value", "history": tmp_path / "earlier"}
    aggregate(rescaled(log), **settings)
    aggregate(rescaled(log), scale=(-50, 50), **settings)
    with pytest.raises(SettingsError, match="the scale -50,50"):
        aggregate(rescaled(log), scale=(-60, 60), **settings)


@pytest.mark.parametrize("scales", [((-500, 500), None), (None, (-500, 500))])
def test_with_a_scale_on_one_side_only_the_unit_is_still_questioned(days, scales):
    log, _ = Panel(tasks=30, raters=5).log()
    days(log, ratings="value", scale=scales[0])
    with pytest.raises(SettingsError, match="another unit"):
        days(rescaled(log, 10), ratings="value", scale=scales[1])


def test_a_change_of_unit_is_noticed_however_small_the_values_are(days):
    log, _ = Panel(tasks=30, raters=5).log()
    days(log.assign(value=log["value"] / 10_000), ratings="value")
    with pytest.raises(SettingsError, match="about 10 times"):
        days(rescaled(log, 1 / 1000), ratings="value")


@pytest.mark.parametrize(("new_ids", "is_asked"), [(9, True), (10, False)])
def test_lone_unrelated_answers_are_asked_about_only_if_over_half_of_the_tasks_have_earlier_ids(
    days, new_ids, is_asked
):
    days(with_ids_used_again(0, 10))
    today = with_ids_used_again(1, 10 + new_ids).drop_duplicates("task")
    with pytest.raises(InputError, match="--rejoin never") if is_asked else nullcontext():
        days(today)


@pytest.mark.parametrize(("with_several", "are_new"), [(10, False), (11, True)])
def test_tasks_can_be_found_to_be_new_only_if_over_half_of_them_have_several_answers_today(
    days, with_several, are_new
):
    """Twenty tasks have earlier ids. As many again have new ones, so that the run does not stop to ask."""
    days(with_ids_used_again(0, 20))
    today = with_ids_used_again(1, 40)
    today = today[(today["task"] < with_several) | ~today.duplicated("task")]
    assert days(today).answers["is_earlier"].any() != are_new


def shared_tasks(tasks, today, earlier):
    """Sample tasks that each have so many answers from today and from the history."""
    task = np.repeat(tasks, today + earlier).astype(np.uint64)
    is_earlier = np.tile(np.arange(today + earlier) >= today, len(tasks))
    answers = pa.table({"task": task, "is_earlier": is_earlier})
    return SharedTasks.of(answers, task, np.arange(len(task), dtype=np.uint64), is_earlier)


@pytest.mark.parametrize(("today", "earlier", "kept"), [(6, 6, [4, 4]), (1, 6, [1, 4]), (0, 3, [0, 0])])
def test_the_test_for_reused_ids_takes_four_answers_from_each_side_of_a_task_that_has_both(
    today, earlier, kept
):
    is_earlier = shared_tasks([7], today, earlier).rows["is_earlier"].to_pylist()
    assert [is_earlier.count(False), is_earlier.count(True)] == kept


def test_the_test_for_reused_ids_takes_the_1000_least_task_keys_however_they_are_batched():
    batches = [shared_tasks(np.arange(first, 1200, 2), 1, 1) for first in (1, 0)]
    merged = SharedTasks.merge(batches)
    assert merged.rows["task"].to_pylist() == np.repeat(np.arange(1000), 2).tolist()
    pieces = merged.split(3)
    assert len(pieces) == 3
    assert SharedTasks.merge(pieces).rows.equals(merged.rows)


def test_a_result_without_a_name_goes_on_the_trend_under_that_of_its_folder(days):
    days(with_ids_used_again(0, 2))
    assert [entry["name"] for entry in days(with_ids_used_again(1, 2)).manifest["trend"]] == ["day0"]


@pytest.mark.parametrize(("unchanged", "is_asked"), [(14, True), (30, False)])
def test_lone_answers_are_asked_about_only_if_they_are_far_less_like_the_earlier_ones_than_those_were_alike(
    days, unchanged, is_asked
):
    first, second = with_ids_used_again(0, 100), with_ids_used_again(1, 100)
    second["output"] = second["output"].mask(second["task"] < unchanged, first["output"])
    days(first)
    with pytest.raises(InputError, match="--rejoin never") if is_asked else nullcontext():
        days(second.drop_duplicates("task"))


@pytest.mark.parametrize(("agreeing", "are_new"), [(4, False), (7, True)])
def test_tasks_are_new_only_if_todays_answers_are_alike_by_two_and_a_half_standard_errors(
    days, agreeing, are_new
):
    """Four agreeing tasks in 20 make 2.2 standard errors, and seven make 3.2."""
    days(with_ids_used_again(0, 20))
    today = with_ids_used_again(1, 20)
    today["output"] = today["output"].where(today["task"] < agreeing, "noise" + today.index.astype(str))
    assert days(today).answers["is_earlier"].any() != are_new


def test_the_refusal_of_other_lambdas_names_the_historys_own(days):
    days(with_ids_used_again(0, 2), lambda_emb=0.9)
    with pytest.raises(SettingsError, match=r"lambda_emb 0\.9"):
        days(with_ids_used_again(1, 2))


def test_a_late_rating_counts_in_full_though_its_task_has_an_earlier_one_that_was_screened_out(days):
    log, truth = Panel(tasks=30, raters=5).log()
    first = days(joined_by(log, 1, np.full(30, 5.0), name="idle"), ratings="value")
    assert column(first.workers, "reason", "worker")["idle-0"] == "never_varies"
    late = pd.DataFrame({"task": truth.index, "worker": "late", "value": truth.to_numpy()})
    assert column(days(late, ratings="value").workers, "n_judged", "worker")["late"] == 30
