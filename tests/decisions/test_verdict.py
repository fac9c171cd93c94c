"""The rules of a batch's verdict, as docs/decisions.md states them."""

import json
import math
import shutil

import pandas as pd
import pytest

from hrrasa_spark import SettingsError, aggregate, open_result
from hrrasa_spark.cli import main
from hrrasa_spark.decisions.gold_needed import Gold
from hrrasa_spark.decisions.limits import Limit
from scripts.forms import forms, labels
from tests.logs import CASES, PROJECT, column, log_of

FIELDS = {"amount": "number", "type": "label", "stars": "rating"}


def verdict_of(log, **settings):
    return aggregate(log, **settings).manifest["verdict"]


def outcome(log, **settings):
    verdict = verdict_of(log, **settings)
    assert verdict["passed"] == (verdict["outcome"] == "pass") == (not verdict["faults"])
    return verdict["outcome"]


@pytest.mark.parametrize(
    ("is_upper", "outcomes"),
    [
        (True, ["fail", "unproven", "unproven", "pass", "pass"]),
        (False, ["pass", "pass", "unproven", "unproven", "fail"]),
    ],
)
def test_a_limit_is_settled_only_by_the_whole_interval(is_upper, outcomes):
    figure = {"value": 0.3, "low": 0.2, "high": 0.4}
    limits = [Limit("limit", None, "it", figure, limit, is_upper) for limit in (0.1, 0.2, 0.3, 0.4, 0.5)]
    assert [limit.outcome for limit in limits] == outcomes


def test_an_unknown_figure_is_unproven_and_says_why():
    unknown = {"value": None, "low": None, "high": None}
    limit = Limit("limit", None, "it", unknown, 0.05, True, gold=Gold(5, 9000), why_unknown="Nobody knows.")
    judged = limit.judged()
    assert (judged["outcome"], 100 < judged["gold_needed"] < 1000) == ("unproven", True)
    assert judged["statement"] == "it is unknown (nobody knows), and the upper limit is 5%"


def test_with_gold_a_batch_passes_fails_or_is_unproven_by_its_interval():
    log, truth = labels(600, overlap=3)
    gold = truth.head(100)
    result = aggregate(log, gold=gold)
    estimate = result.manifest["estimated_error"]["label"]
    assert result.manifest["verdict"] is None
    limits = [
        estimate["low"] - 1e-9,
        estimate["low"] + 1e-9,
        estimate["high"] - 1e-9,
        estimate["high"] + 1e-9,
    ]
    verdicts = [verdict_of(log, gold=gold, max_error=limit) for limit in limits]
    assert [each["outcome"] for each in verdicts] == ["fail", "unproven", "unproven", "pass"]
    assert [each["gold_needed"] is None for each in verdicts] == [True, False, False, True]


def test_without_gold_a_limit_on_error_can_fail_but_not_pass():
    log, _ = labels(600, overlap=3)
    verdict = verdict_of(log, max_error=0.9)
    assert (verdict["outcome"], verdict["gold_needed"] > 0) == ("unproven", True)
    assert "needs gold in this batch" in verdict["faults"][0]
    assert outcome(log, max_error=0.001) == "fail"


def test_the_gold_of_earlier_days_does_not_pass_a_day_whose_workers_all_err_alike(tmp_path):
    log, truth = labels(600, overlap=3)
    first = aggregate(log, gold=truth.head(300), max_error=0.4)
    first.write(tmp_path)
    classes = sorted(set(log["label"]))
    shifted = log["label"].map(dict(zip(classes, classes[1:] + classes[:1], strict=True)))
    today = log.assign(task="new " + log["task"].astype(str), label=shifted)
    assert first.manifest["verdict"]["passed"]
    assert outcome(today, history=tmp_path, max_error=0.4) == "unproven"


def test_a_limit_on_agreement_needs_no_gold_and_gold_cannot_settle_it():
    log, _ = labels(300, overlap=3)
    alpha = aggregate(log).manifest["agreement"]["label"]
    limits = (alpha["low"] - 1e-9, alpha["value"], alpha["high"] + 1e-9)
    verdicts = [verdict_of(log, min_agreement=limit) for limit in limits]
    assert [each["outcome"] for each in verdicts] == ["pass", "unproven", "fail"]
    assert [each["gold_needed"] for each in verdicts] == [None] * 3


@pytest.mark.parametrize("kind", ["text", "label"])
@pytest.mark.parametrize("limit", [{"min_agreement": 0}, {"max_error": 0.02}])
def test_one_answer_everywhere_or_one_answer_a_task_passes_no_limit(kind, limit):
    same = log_of(*((task, worker, "asdf") for task in range(200) for worker in "abc"))
    lone = log_of(*((task, task % 7, f"class {task % 3}") for task in range(200)))
    nearly = same.assign(output=same["output"].mask(same["task"] == 0, "a real answer"))
    for log in (same, nearly, lone):
        assert outcome(log, fields={"output": kind}, **limit) != "pass"


def test_one_number_is_for_every_field_but_for_the_error_of_a_mixed_forms_ratings():
    log, _ = forms(100, overlap=3)

    def limited(**settings):
        return {each["field"]: each["limit"] for each in verdict_of(log, **settings)["limits"]}

    assert limited(fields=FIELDS, max_error=0.1) == {"amount": 0.1, "type": 0.1}
    assert limited(ratings="stars", max_error=2) == {"stars": 2}
    assert limited(fields=FIELDS, min_agreement=0.1) == dict.fromkeys(FIELDS, 0.1)
    assert limited(fields=FIELDS, max_error={"type": 1, "stars": 2}) == {"type": 1, "stars": 2}
    assert limited(fields=FIELDS, min_agreement="stars=0.5") == {"stars": 0.5}


def test_one_limit_that_fails_decides_and_the_one_that_needs_most_gold_sets_the_need():
    log, _ = forms(400, overlap=3)
    unproven = verdict_of(log, fields=FIELDS, max_error={"type": 0.9, "amount": 0.3}, min_agreement=0.01)
    needs = [each["gold_needed"] for each in unproven["limits"] if each["setting"] == "max_error"]
    assert (unproven["outcome"], len(unproven["faults"])) == ("unproven", 2)
    assert unproven["gold_needed"] == max(needs) > min(needs)
    failed = verdict_of(log, fields=FIELDS, max_error={"type": 0.9}, min_agreement=0.999)
    assert (failed["outcome"], failed["gold_needed"]) == ("fail", None)


@pytest.mark.parametrize(("limit", "expected"), [(0.25, "pass"), (0.24, "fail")])
def test_a_batch_passes_if_its_share_of_damaged_rows_is_at_most_the_limit(limit, expected):
    """Two of the eight rows are damaged. The blank one is not."""
    given = ["3", "3", "3", "3", "3", "", "lots", "11"]
    log = pd.DataFrame({"task": "t", "worker": range(8), "joy": given})
    assert outcome(log, ratings="joy", scale=(0, 10), max_damaged=limit) == expected


def test_a_fit_that_did_not_converge_is_unproven():
    result = aggregate(CASES / "spam_pair.csv", n_iter=1, max_damaged=1)
    assert result.manifest["verdict"]["outcome"] == "unproven"
    assert "UNPROVEN: the fit did not converge" in repr(result)
    assert "greater --n-iter" in repr(result)


def test_a_pass_states_each_limit_in_the_unit_of_its_figure():
    log, truth = forms(200, overlap=3)
    limits = {
        "max_error": {"type": 0.755, "stars": 2.5},
        "min_agreement": {"type": 0.05},
        "max_damaged": 0.0001,
    }
    result = aggregate(log, fields=FIELDS, gold=truth.head(60)[["task", *FIELDS]], **limits)
    assert result.manifest["verdict"]["outcome"] == "pass"
    for shown in (repr(result), result._repr_html_(), json.dumps(result.manifest["verdict"])):
        assert "%), and the upper limit is 75.5%" in shown
        assert "which is 0.0%, and the upper limit is 0.01%" in shown
        assert "upper limit is 2.5" in shown and "lower limit is 0.05" in shown


def test_an_unproven_batch_is_written_and_the_message_names_the_audit(tmp_path, capsys):
    labels(2000, overlap=3)[0].to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(SystemExit, match="3"):
        main(["aggregate", str(tmp_path / "log.csv"), "--max-error=0.5", f"--out={tmp_path}/out"])
    needed = open_result(tmp_path / "out").manifest["verdict"]["gold_needed"]
    printed = capsys.readouterr()
    assert f"About {needed} gold tasks should settle it" in printed.out
    assert "upper limit is 50%" in printed.err
    assert f"hrrasa-spark audit {tmp_path}/out --size {needed}" in printed.err
    assert "Unproven" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"max_error": 5}, "For 5%, write 0.05"),
        ({"max_error": {"outptu": 0.1}}, "Did you mean 'output'"),
        ({"min_agreement": "outptu=0.1"}, "min_agreement names 'outptu'"),
        ({"min_agreement": 60}, "from 0 to 1"),
    ],
)
def test_a_limit_that_cannot_be_meant_is_refused(limit, message):
    with pytest.raises(SettingsError, match=message):
        aggregate(CASES / "tie.csv", **limit)


@pytest.mark.parametrize(("limit", "expected"), [(0.5, "pass"), (0.3, "unproven"), (0.1, "fail")])
def test_a_verdict_of_format_2_gets_an_outcome(tmp_path, limit, expected):
    folder = shutil.copytree(PROJECT / "tests/formats/2", tmp_path / "old")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["settings"]["max_error"] = limit
    manifest["estimated_error"]["output"] |= {"value": 0.3, "low": 0.2, "high": 0.4}
    faults = (
        [] if expected == "pass" else [f"the error of output may be as high as 0.4, and the limit is {limit}"]
    )
    manifest["verdict"] = {"passed": not faults, "faults": faults}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    opened = open_result(folder)
    assert opened.manifest["verdict"]["outcome"] == expected
    assert f"30.0% (20.0% to 40.0%), and the upper limit is {limit:.0%}" in repr(opened)
    opened.write(tmp_path / "again")
    assert open_result(tmp_path / "again").manifest == opened.manifest


@pytest.mark.parametrize(("field", "limit"), [("type", 0.25), ("stars", 0.7), ("stars", 5)])
def test_earlier_gold_helps_only_a_day_with_enough_gold_to_notice_a_break(tmp_path, field, limit):
    log, truth = forms(1500, overlap=5)
    truth, is_first = truth[["task", field]], log["task"].isin(truth["task"][:1000])
    settings = {"fields": {field: FIELDS[field]}, "max_error": limit}
    aggregate(log[is_first], gold=truth[:1000], **settings).write(tmp_path)

    def today(gold_tasks):
        gold = truth[1000 : 1000 + gold_tasks]
        return aggregate(log[~is_first], gold=gold, history=tmp_path, **settings).manifest

    manifest = today(1)
    chance = manifest["agreement"][field]["chance"]
    least = 4 if field == "type" else max(math.ceil(chance / limit**2), 8)
    assert manifest["estimated_error"][field]["high"] < limit
    assert f"a pass needs {least} gold tasks in this batch" in manifest["verdict"]["faults"][0]
    assert manifest["verdict"]["gold_needed"] >= least - 1
    assert [today(tasks)["verdict"]["outcome"] for tasks in (least - 1, least)] == ["unproven", "pass"]


def test_a_batch_of_nothing_but_gold_is_judged_by_its_real_error():
    log, truth = labels(200, overlap=3)
    tasks = aggregate(log, gold=truth).tasks.sort_values("task")
    real = (tasks["label_unaided"].to_numpy() != truth["label"].to_numpy()).mean()
    assert [outcome(log, gold=truth, max_error=real + step) for step in (-1e-3, 1e-3)] == ["fail", "pass"]


def test_the_verdict_has_the_same_interval_of_agreement_as_the_manifest():
    log = log_of(*((task, worker, "b" if task < 2 else "a") for task in range(200) for worker in "abc"))
    manifest = aggregate(log, fields="output:label", min_agreement=0.5).manifest
    alpha = manifest["agreement"]["output"]
    assert manifest["verdict"]["limits"][0]["low"] == alpha["low"]
    assert alpha["low"] == pytest.approx(1 - 3 / (200 * alpha["chance"]))


def test_the_report_of_an_unproven_batch_asks_for_attention_and_gives_a_command_that_runs(tmp_path):
    result = aggregate(labels(2000, overlap=3)[0], max_error=0.5)
    result.write(tmp_path)
    page, needed = (tmp_path / "report.html").read_text(), result.manifest["verdict"]["gold_needed"]
    assert "the batch is unproven" in page and f"hrrasa-spark audit . --size {needed}" in page
    assert f"result.audit({needed})" in result._repr_html_()


@pytest.mark.parametrize("method", [{}, {"method": "hrrasa"}])
def test_rounding_is_not_taken_for_a_difference_between_equal_ratings(method):
    log = pd.DataFrame({"task": range(30)}).merge(pd.DataFrame({"worker": range(6)}), how="cross")
    log = log.assign(stars=-1.0553958516716062).sample(frac=0.6, random_state=0)
    gold = pd.DataFrame({"task": [0, 1, 2], "stars": [-0.7, 2.4, 0.1]})
    first, second = (aggregate(rows, ratings="stars", gold=gold, **method) for rows in (log, log[::-1]))
    assert first.manifest["agreement"]["stars"]["value"] is None
    assert first.manifest["estimated_error"]["stars"] == pytest.approx(
        second.manifest["estimated_error"]["stars"]
    )
    assert column(first.tasks, "confidence") == pytest.approx(column(second.tasks, "confidence"))
