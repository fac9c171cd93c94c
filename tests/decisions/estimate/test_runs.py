"""The estimated error of whole runs."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate, evaluate
from scripts.forms import FORM, forms, labels
from scripts.synthetic import EMOTIONS
from tests.logs import assert_same_table, column, generated_ratings, log_of


def test_gold_sees_an_error_that_all_workers_share_and_later_days_remember_it(tmp_path):
    log, truth = labels(1500)
    truth["label"] = np.where(truth["task"] % 2, truth["label"], 9)
    blind, sighted = aggregate(log), aggregate(log, gold=truth.head(200))
    real = 1 - evaluate(sighted, truth).scores["label"]["accuracy"]
    found = sighted.manifest["estimated_error"]["label"]
    assert blind.manifest["estimated_error"]["label"]["high"] < real
    assert found["low"] < real < found["high"]
    assert "cannot see errors that all workers share" in repr(blind)
    assert "From 200 gold tasks" in repr(sighted)
    by_gold = sighted.tasks.groupby("is_gold")["expected_error"].mean()
    assert by_gold.tolist() == pytest.approx([found["value"], 0], abs=0.01)

    sighted.write(tmp_path / "day")
    later = aggregate(log.assign(task=log["task"] + 9000), history=tmp_path / "day")
    assert (
        later.manifest["estimated_error"]["label"]["low"]
        < real
        < later.manifest["estimated_error"]["label"]["high"]
    )
    assert "200 of earlier days" in repr(later)


@pytest.mark.parametrize("kind", ["text", "label", "number", "set"])
def test_a_gold_task_is_scored_without_what_it_taught_about_its_workers(kind):
    """Each pair of workers meets once, so only the task's own gold could tell which of the two is right."""
    values = np.random.default_rng(0).permutation(400).astype(str)
    log = log_of(*((i // 2, i, value) for i, value in enumerate(values)))
    truth = log.groupby("task").sample(1, random_state=0)[["task", "output"]]
    result = aggregate(log, fields={"output": kind}, gold=truth)
    assert result.manifest["estimated_error"]["output"]["low"] > 0.35
    scored = evaluate(result, truth)
    assert (scored.is_unaided, scored.tasks_scored) == (True, 200)
    assert scored.scores["output"].get("accuracy", scored.scores["output"].get("exact_match")) < 0.65


@pytest.mark.parametrize(("gold", "slack"), [(0, 0.7), (150, 0.8)])
def test_every_field_of_a_form_has_an_estimate_near_its_real_error(gold, slack):
    log, truth = forms(900, overlap=3)
    result = aggregate(log, fields=FORM, gold=truth.head(gold) if gold else None)
    for name, scores in evaluate(result, truth).scores.items():
        real = scores.get("rmse") or (scores["wer"] / 100 if "wer" in scores else 1 - scores["accuracy"])
        found = result.manifest["estimated_error"][name]
        assert slack * found["low"] <= real <= found["high"] / slack, name
    shares = result.tasks[[f"{name}_expected_error" for name in FORM if name != "stars"]]
    assert result.tasks["expected_error"].equals(shares.max(axis=1))


@pytest.mark.parametrize("method", ["guarded", "hrrasa"])
def test_ratings_have_an_rmse_for_each_column(method):
    log, truth = generated_ratings(3000)
    result = aggregate(log, ratings=EMOTIONS, gold=truth.head(150), method=method)
    scores, found = evaluate(result, truth).scores, result.manifest["estimated_error"]
    assert sum(found[name]["low"] < scores[name]["rmse"] < found[name]["high"] for name in EMOTIONS) >= 5


def test_an_unanswered_task_is_all_error_and_a_lone_answer_is_in_doubt():
    agreed = [(task, worker, f"it is {task} by everyone") for task in ("agreed", "known") for worker in "abc"]
    result = aggregate(log_of(*agreed, ("lone", "a", "the bus leaves at ten"), ("empty", "a", "")))
    errors = column(result.tasks, "expected_error")
    assert errors["agreed"] < errors["lone"] < errors["empty"] == 1
    assert result.manifest["estimated_error"]["output"]["value"] == pytest.approx(
        np.mean(list(errors.values()))
    )


def test_spark_comes_to_the_same_decisions(on_spark, tmp_path):
    log, truth = forms(300, overlap=3)
    settings = {"fields": FORM, "gold": truth.head(40), "fuse": True, "banned": "3", "n_iter": 3}
    ours, theirs = on_spark(log, **settings), aggregate(log, **settings)
    for key in ("estimated_error", "agreement"):
        pd.testing.assert_frame_equal(*(pd.json_normalize(each.manifest[key]) for each in (ours, theirs)))
    for call in (lambda result: result.review(), lambda result: result.relabel(50)):
        assert_same_table(call(ours), call(theirs))
    for name, result in {"ours": ours, "theirs": theirs}.items():
        result.export(tmp_path / f"{name}.csv")
    assert_same_table(*(pd.read_csv(tmp_path / f"{name}.csv") for name in ("ours", "theirs")))
