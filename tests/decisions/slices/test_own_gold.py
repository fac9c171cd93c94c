"""Slices of which the rest of the batch can say nothing: those with one answer, and those without gold."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from scripts.grid.slices import Slices

TASKS = np.arange(2000)
IS_SWAHILI = TASKS % 5 == 0
TRUTH = pd.DataFrame({"task": TASKS, "label": TASKS % 2 == 0})


def two_languages(accuracy=0.9, misled=0.0):
    """English workers are 90% right. The arguments are Swahili's."""
    random, task = np.random.default_rng(0), np.repeat(TASKS, 3)
    seen = TRUTH["label"].to_numpy() ^ (IS_SWAHILI & (random.random(len(TASKS)) < misled))
    is_wrong = random.random(len(task)) > np.where(IS_SWAHILI[task], accuracy, 0.9)
    worker = random.random((len(TASKS), 30)).argsort(axis=1)[:, :3].ravel()
    language = np.where(IS_SWAHILI[task], "sw", "en")
    return pd.DataFrame(
        {"task": task, "worker": worker, "label": seen[task] ^ is_wrong, "language": language}
    )


def slices_of(result):
    return result.slices.set_index("value")


@pytest.mark.parametrize("slips", [0, 4])
def test_a_slice_with_one_answer_gets_no_figure_and_is_the_one_that_is_named(slips):
    log = two_languages()
    is_swahili = log["language"] == "sw"
    log.loc[is_swahili, "label"] = True
    log.loc[log.index[is_swahili][: 30 * slips : 30], "label"] = False
    result = aggregate(log, by="language")
    assert slices_of(result)["error"].isna().to_dict() == {"en": False, "sw": True}
    for shown in (repr(result), result._repr_html_().replace("&#x27;", "'")):
        assert "'sw' has one answer everywhere" in shown and "'en' stands out" not in shown
    assert "None stands out" not in repr(result)
    with_gold = slices_of(aggregate(log, by="language", gold=TRUTH[:50])).loc["sw"]
    assert 0.1 < with_gold["error_low"] < 0.5 < with_gold["error_high"]


@pytest.mark.parametrize("kind", ["rating", "text", "number", "set"])
def test_that_holds_for_every_kind(kind):
    scenario = Slices(kind, difference="none", tasks=200)
    log = scenario.simulated(0).log
    log["answer"] = [
        log["answer"][0] if is_first else each
        for is_first, each in zip(log["slice"] == 0, log["answer"], strict=True)
    ]
    assert aggregate(log, **scenario.settings).slices["error"].isna().tolist() == [True, False, False, False]


def test_gold_from_a_good_slice_does_not_pass_the_batch():
    settings = {"data": two_languages(misled=0.3), "gold": TRUTH[~IS_SWAHILI][:300], "max_error": 0.07}
    assert aggregate(**settings).manifest["verdict"]["outcome"] == "pass"
    result = aggregate(by="language", **settings)
    assert result.manifest["verdict"]["outcome"] == "unproven"
    assert "another mix of 'language'" in result.manifest["verdict"]["faults"][0]
    assert "in place of this gold" in repr(result)


def test_gold_from_a_bad_slice_fails_neither_the_batch_nor_the_other_slice():
    settings = {"data": two_languages(0.65), "gold": TRUTH[IS_SWAHILI][:200], "max_error": 0.1}
    assert aggregate(**settings).manifest["verdict"]["outcome"] == "fail"
    result = aggregate(by="language", **settings)
    assert result.manifest["verdict"]["outcome"] == "unproven"
    english, swahili = (slices_of(result).loc[value] for value in ("en", "sw"))
    assert english["error_low"] < 0.028 and english["error"] < 0.15 < swahili["error_low"]


@pytest.mark.parametrize("by", ["language", "worker"])
def test_random_gold_and_an_audit_are_not_uneven(by):
    log = two_languages(0.6)
    for gold in (TRUTH.sample(400, random_state=0), aggregate(log).audit(600)[["task"]].merge(TRUTH)):
        assert aggregate(log, by=by, gold=gold).manifest["estimated_error"]["label"]["gold_bias"] is None


def test_a_slice_without_gold_does_not_borrow_a_narrow_interval_from_earlier_gold(tmp_path):
    log = two_languages()
    aggregate(log, gold=TRUTH[:1000]).write(tmp_path)
    today = log.assign(task=log["task"] + len(TASKS))
    alone, helped = (aggregate(today, by="language", history=history) for history in (None, tmp_path))
    assert helped.manifest["estimated_error"]["label"]["high"] < 0.06
    assert (helped.slices["error_high"] > 0.9 * alone.slices["error_high"]).all()
