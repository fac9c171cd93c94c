from dataclasses import replace

import pandas as pd
import pytest

from hrrasa_spark import Settings, aggregate, open_result
from hrrasa_spark.cli.main import main
from hrrasa_spark.core.errors import SettingsError
from scripts.grid.classes import RareClass

GOOD = RareClass(tasks=3_000, rare=0.1, accuracy=0.97, per_task=5)
HIDDEN = RareClass(tasks=3_000, rare=0.1, accuracy=0.97, per_task=5, hidden=0.4)
SMALL = RareClass(tasks=200).log_and_truth(0)[0]
NAMED = SMALL.assign(label=SMALL["label"].map({0: "fine", 1: "Violation"}))


def verdict(cell, gold_tasks, limit):
    log, truth = cell.log_and_truth(0)
    return judged(log, truth.head(gold_tasks) if gold_tasks else None, limit)


def judged(log, gold, limit):
    return aggregate(log, fields="label:label", gold=gold, min_recall={1: limit}).manifest["verdict"]


@pytest.mark.parametrize(
    ("cell", "gold_tasks", "outcome"),
    [
        (GOOD, 0, "unproven"),
        (GOOD, 10, "unproven"),
        (GOOD, 600, "pass"),
        (HIDDEN, 0, "unproven"),
        (HIDDEN, 600, "fail"),
    ],
)
def test_only_enough_gold_tells_a_good_batch_from_one_with_shared_misses(cell, gold_tasks, outcome):
    found = verdict(cell, gold_tasks, 0.8)
    assert (found["outcome"], found["passed"]) == (outcome, outcome == "pass")
    assert (found["gold_needed"] is not None) == (outcome == "unproven")


def test_the_gold_that_is_asked_for_settles_it():
    outcomes = []
    for seed in range(10):
        log, truth = GOOD.log_and_truth(seed)
        needed = judged(log, truth.head(50), 0.8)["gold_needed"]
        outcomes.append(judged(log, truth.head(50 + needed), 0.8)["outcome"])
        assert needed < 400
    assert outcomes.count("pass") >= 8


@pytest.mark.parametrize(("cell", "outcome"), [(GOOD, "pass"), (HIDDEN, "fail")])
def test_an_audit_that_takes_many_found_cases_of_a_class_does_not_change_the_outcome(cell, outcome):
    log, truth = cell.log_and_truth(0)
    gold = aggregate(log, fields="label:label").audit(1_000)[["task"]].merge(truth)
    assert judged(log, gold, 0.8)["outcome"] == outcome


def test_gold_that_was_chosen_by_class_cannot_pass():
    log, truth = GOOD.log_and_truth(0)
    found = judged(log, truth.groupby("label").head(100), 0.3)
    assert found["limits"][0]["low"] > 0.3 and found["outcome"] == "unproven" and found["gold_needed"]
    assert found["faults"][0].endswith("but the gold has another mix of classes than the batch")


def test_gold_with_no_case_of_the_class_cannot_pass():
    log, truth = replace(HIDDEN, rare=0.07).log_and_truth(0)
    found = judged(log, truth.query("label == 0").head(300), 0.7)
    assert found["outcome"] == "unproven"
    assert found["faults"][0].endswith("but the gold has another share of that class than the batch")


@pytest.mark.parametrize(("cases", "outcome"), [(5, "unproven"), (6, "pass")])
def test_a_pass_needs_enough_cases_to_show_the_recall(cases, outcome):
    """Five cases would all be found 3.1% of the time at a recall of a half, and six 1.6% of the time."""
    log, truth = GOOD.log_and_truth(0)
    gold = pd.concat([truth.query("label == 0").head(50), truth.query("label == 1").head(cases)])
    found = judged(log, gold, 0.5)
    assert found["limits"][0]["low"] > 0.5 and found["outcome"] == outcome
    if outcome == "unproven":
        assert found["faults"][0].endswith("but the gold has 5 of that class, where a pass needs 6")
        assert found["gold_needed"] >= 20


@pytest.mark.parametrize(("margin", "outcome"), [(0, "pass"), (0.001, "fail")])
def test_with_every_task_gold_the_unaided_results_settle_it(margin, outcome):
    log, truth = RareClass(tasks=600, rare=0.1, accuracy=0.85).log_and_truth(0)
    recall = (
        aggregate(log, fields="label:label", gold=truth).tasks.query("label == 1")["label_unaided"].mean()
    )
    found = judged(log, truth, float(recall) + margin)
    assert found["outcome"] == outcome and found["limits"][0]["value"] == pytest.approx(recall)


def test_a_class_that_no_task_truly_has_is_unproven_with_advice():
    gold = SMALL[["task"]].drop_duplicates().assign(label=0)
    result = aggregate(SMALL, fields="label:label", gold=gold, min_recall={1: 0.5})
    assert result.manifest["verdict"]["outcome"] == "unproven"
    assert "Remove it for this batch." in " ".join(repr(result).split())


def test_misses_that_the_model_sees_fail_without_gold():
    found = verdict(RareClass(accuracy=0.7), 0, 0.975)
    assert found["outcome"] == "fail"
    assert "the recall of '1' in label is" in found["faults"][0] and "limit is 97.5%" in found["faults"][0]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("a=0.9, b = .8", (("a", 0.9), ("b", 0.8))),
        ("yes, but=0.9,x>=3=0.5", (("yes, but", 0.9), ("x>=3", 0.5))),
        (["a=0.9", "b=1"], (("a", 0.9), ("b", 1.0))),
        ({True: 0.9, 2.0: 0.5}, (("true", 0.9), ("2", 0.5))),
        ({"kind": {"a": 0.9}}, (("kind:a", 0.9),)),
    ],
)
def test_the_ways_to_give_limits(given, stored):
    assert Settings(min_recall=given).min_recall == Settings(min_recall=stored).min_recall == stored


@pytest.mark.parametrize("given", [0.9, "0.9", "a", "a=90", "a=0.9,b", "a=high", {"a": True}])
def test_a_limit_needs_a_class_and_a_share(given):
    with pytest.raises(SettingsError, match="CLASS=X"):
        Settings(min_recall=given)


@pytest.mark.parametrize(
    ("log", "name"),
    [
        (NAMED, "VIOLATION"),
        (NAMED, "Label: violation"),
        (SMALL, "1.0"),
        (SMALL.assign(label=SMALL["label"] == 1), "True"),
        (SMALL.assign(label=SMALL["label"].map({0: "no", 1: "label:yes"})), "label:yes"),
    ],
)
def test_a_class_is_found_however_it_is_typed(log, name):
    result = aggregate(log, fields="label:label", min_recall={name: 0.5})
    named = log["label"][SMALL["label"] == 1].iloc[0]
    (limit,) = result.manifest["verdict"]["limits"]
    assert limit["value"] == result.classes.set_index("label")["recall"].to_dict()[named]


@pytest.mark.parametrize(
    ("fields", "name", "message"),
    [
        ("label:label", "violaton", "no class in the log. Did you mean 'Violation'"),
        ("label:label", "zzz", "Its classes are 'Violation', 'fine'"),
        ("label:label,tags:set", "fine", "Name the field too, as in label:fine="),
        ("label:label,tags:set", "tag:fine", "Did you mean 'tags:fine'"),
        ("label:text", "fine", "is for labels and sets"),
    ],
)
def test_a_class_that_cannot_be_found_is_refused(fields, name, message):
    with pytest.raises(SettingsError, match=message):
        aggregate(NAMED.assign(tags=NAMED["label"]), fields=fields, min_recall={name: 0.5})


@pytest.mark.parametrize("in_config", [False, True])
def test_the_command_keeps_every_limit(tmp_path, in_config):
    pd.DataFrame(NAMED.assign(tags=NAMED["label"])).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "job.toml").write_text("[min-recall]\nlabel.fine = 0.5\ntags.violation = 0.6\n")
    flags = ["--min-recall", "label:fine=0.5", "--min-recall", "tags:violation=0.6"]
    flags = ["--config", str(tmp_path / "job.toml")] if in_config else flags
    job = [str(tmp_path / "log.csv"), "--out", str(tmp_path / "out"), "--fields", "label:label,tags:set"]
    with pytest.raises(SystemExit, match="3"):
        main(["aggregate", *job, *flags])
    limits = open_result(tmp_path / "out").manifest["verdict"]["limits"]
    assert [(each["field"], each["limit"]) for each in limits] == [("label", 0.5), ("tags", 0.6)]
